"""Predicting who will reply to a post: what may be known, and who may be named, under each protocol."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import polars as pl

from ppl_models.corpus import Corpus
from ppl_models.corpus.activity import Activity, choose_half_life
from ppl_models.corpus.arrays import Days, Ints, Mask, days, positions
from ppl_models.errors import InputError, check_counts
from ppl_models.evaluation.metrics import CUTOFFS, commenters
from ppl_models.ranking import ranked

PROTOCOLS = ("paper", "live")
_CELLS_A_BATCH = 1_000_000


@dataclass(frozen=True)
class Posts:
    """Posts to predict for: their thread, their author (-1 if unknown), and the moment of the prediction."""

    thread: np.ndarray
    author: Ints
    asked: Days

    def batches(self, num_authors: int) -> Iterator["Posts"]:
        size = max(_CELLS_A_BATCH // num_authors, 1)
        for start in range(0, len(self.thread), size):
            part = slice(start, start + size)
            yield Posts(self.thread[part], self.author[part], self.asked[part])

    def own(self, num_authors: int) -> Mask:
        """(post, author): whether the post is that author's."""
        return self.author[:, None] == np.arange(num_authors)


type Scorer = Callable[[Posts], np.ndarray]


class Record:
    """Who wrote when. Authors are numbered by name, so that ties never depend on who appears later."""

    def __init__(self, events: pl.DataFrame, more_names: pl.Series | None = None) -> None:
        events = events.drop_nulls("author").sort("time", maintain_order=True)
        names = events["author"] if more_names is None else pl.concat([events["author"], more_names])
        self.names = names.drop_nulls().unique().sort()
        self.size = len(self.names)
        self.time: Days = events["time"].to_numpy()
        self.author = positions(events["author"], self.names)
        self.post_author = positions(events["post_author"], self.names)
        self.thread_id = events["thread_id"]
        self.reply: Mask = events["reply"].to_numpy()
        # An author's first reply in a thread.
        first = events.select(pl.struct("thread_id", "author", "reply").is_first_distinct()).to_series()
        self.response: Mask = self.reply & first.to_numpy()

    def activity(self, events: Mask, half_life: float) -> Scorer:
        """Each author's share of the chosen events before each post; 0 while there are none."""
        activity = Activity(self.time[events], self.author[events], half_life, self.size)
        return lambda posts: activity.shares(posts.asked) * (activity.count_before(posts.asked) > 0)[:, None]

    def candidates(self, posts: Posts, protocol: str) -> Mask:
        """(post, author): who had replied before; live, also who had posted, and the post's author."""
        events = self.reply if protocol == "paper" else slice(None)
        since = np.full(self.size, np.inf)
        np.minimum.at(since, self.author[events], self.time[events])
        seen = since < posts.asked[:, None]
        return seen if protocol == "paper" else seen | posts.own(self.size)


class CommenterTask:
    """A training set, test threads and a protocol.

    "paper": the candidates are those who replied in training, and nothing of the test period is known.
    "live": all activity dated strictly before a post is known, and its authors are candidates too, as is the
    post's own. `late` adds messages that are in neither set, such as those of `split_with_late`.
    """

    def __init__(
        self, train: Any, test: Any, protocol: str = "paper", late: pl.DataFrame | None = None
    ) -> None:
        if protocol not in PROTOCOLS:
            raise InputError(f"protocol must be 'paper' or 'live', not {protocol!r}.")
        self.protocol = protocol
        self.train = train if isinstance(train, Corpus) else Corpus.from_messages(train)
        self.test = self.train.encoder.encode(test)
        self._check()
        self._train_time = _times(self.train)
        events = _events(self.train.table, self._train_time)
        self.past = Record(events)

        authors = self.test.table["author"][self.test.threads.post]
        asked = np.full(self.test.num_threads, np.nextafter(self._train_time.max(), np.inf))
        if protocol == "live" and not np.isnan(self.train.messages.time).all():
            events = pl.concat([events, *self._later_events(late)])
            asked = np.where(np.isnan(self.test.threads.time), asked, self.test.threads.time)
        self.record = Record(events, authors)
        self.posts = Posts(np.arange(len(asked)), positions(authors, self.record.names), asked)

    def _check(self) -> None:
        if not self.train.messages.known[self.train.messages.parent >= 0].any():
            raise InputError(
                "no reply in the training data has a named author, so there is nobody to predict."
            )
        if self.train.shares_a_post(self.test):
            raise InputError("the training data holds test threads; divide the messages with split().")

    @cached_property
    def depth(self) -> int:
        """How long rankings must be for every cut-off, the oracle's included, with a place to spare."""
        sizes = commenters(self.test).group_by("thread_id").len()["len"]
        return max([*CUTOFFS, *sizes]) + 1

    @cached_property
    def rehearsal(self) -> Posts:
        """The training posts as test posts: asked as they appear if live, else as their tenth began."""
        post = self.train.threads.post
        asked = self._train_time[post]
        if self.protocol == "paper":
            starts = np.quantile(asked, np.arange(10) / 10, method="lower")
            asked = starts[np.searchsorted(starts, asked, side="right") - 1]
        return Posts(
            np.arange(len(post)), positions(self.train.table["author"][post], self.past.names), asked
        )

    @cached_property
    def responses(self) -> tuple[Ints, Ints]:
        """The training thread, and the author in `past`, of each response."""
        thread = positions(self.past.thread_id, pl.Series(self.train.thread_ids))
        return thread[self.past.response], self.past.author[self.past.response]

    @cached_property
    def half_life(self) -> float:
        """In days, chosen on the training data for the horizon that the protocol sets."""
        thread, author = self.responses
        return choose_half_life(self.past.time[self.past.response], author, self.rehearsal.asked[thread])

    def candidates(self, posts: Posts) -> Mask:
        return self.record.candidates(posts, self.protocol) | self._training_repliers

    def rank(self, scorer: Scorer, n: int | None = None) -> pl.DataFrame:
        """thread_id, rank, author, score: the best `n` candidates with a finite score; ties go by name."""
        n = self.depth if n is None else n
        check_counts(n=n)
        rows = []
        for posts in self.posts.batches(self.record.size):
            scores = np.where(self.candidates(posts), scorer(posts), -np.inf)
            row, rank, author = ranked(scores, n)
            columns = (posts.thread[row], rank, author, scores[row, author])
            rows.append([column[columns[-1] > -np.inf] for column in columns])
        thread, rank, author, score = map(np.concatenate, zip(*rows)) if rows else [np.zeros(0, int)] * 4
        return pl.DataFrame(
            {
                "thread_id": pl.Series(self.test.thread_ids, dtype=pl.String)[thread],
                "rank": rank,
                "author": self.record.names[author],
                "score": score.astype(float),
            }
        )

    @cached_property
    def _training_repliers(self) -> Mask:
        repliers = self.past.names[self.past.author[self.past.reply]]
        return positions(self.record.names, repliers) >= 0

    def _later_events(self, late: pl.DataFrame | None) -> Iterator[pl.DataFrame]:
        messages = self.test.messages
        # This leaves out whatever is undated, and keeps a thread from informing its own prediction.
        in_order = messages.time >= self.test.threads.time[messages.thread]
        yield _events(self.test.table, messages.time).filter(in_order)
        if late is not None:
            events = _events(late, days(late["created"]), posts=self.train.table)
            yield events.filter(pl.col("time").is_not_nan())


def _times(corpus: Corpus) -> Days:
    """Without any dates, the order of the threads stands in for time."""
    time = corpus.messages.time
    return corpus.messages.thread * 1.0 if np.isnan(time).all() else np.nan_to_num(time, nan=np.nanmin(time))


def _events(table: pl.DataFrame, time: Days, posts: pl.DataFrame | None = None) -> pl.DataFrame:
    posts = (table if posts is None else posts).filter(pl.col("parent_id").is_null())
    events = table.select(
        "thread_id", "author", time=pl.Series(time), reply=pl.col("parent_id").is_not_null()
    )
    return events.join(
        posts.select("thread_id", post_author="author"), "thread_id", "left", maintain_order="left"
    )

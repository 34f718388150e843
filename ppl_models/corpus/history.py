"""Who answered whom, and when, in the training data: what new posts are read against."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property
from numbers import Integral

import numpy as np
import polars as pl

from ppl_models.corpus.activity import Activity, choose_half_life
from ppl_models.corpus.arrays import Days, Ints, days, factorise, positions
from ppl_models.corpus.threads import is_post
from ppl_models.errors import InputError

COLUMNS = ("id", "parent_id", "thread_id", "author", "created")

_IS_POST = pl.col("parent_id").is_null()


@dataclass(frozen=True, eq=False, repr=False)
class History:
    """`table` has the `COLUMNS` of the training messages."""

    table: pl.DataFrame
    # Kept, so that reading a new post takes no pass over the training data.
    _era_starts: dict[int, np.ndarray] = field(default_factory=dict, init=False)
    _activities: dict[float, Activity] = field(default_factory=dict, init=False)

    def is_of(self, table: pl.DataFrame) -> bool:
        """Whether these are the training messages, whoever a simulation drew as their authors."""
        return all(self.table[name].equals(table[name]) for name in ("id", "created"))

    def moments(self, table: pl.DataFrame, is_share: bool = False) -> Days:
        """When each post of a table appeared. A new post without a date comes after everything."""
        if self.is_of(table):
            return self._posts["asked"].to_numpy()
        if is_share:  # its threads are some of training's
            rows = positions(table["thread_id"].filter(is_post(table)), self._posts["thread_id"])
            return np.append(self._posts["asked"].to_numpy(), np.inf)[rows]
        time = _post_times(table)
        return np.where(np.isnan(time) | (not self._dated), np.inf, time)

    def eras(self, moments: Days, count: int) -> Ints:
        """The era of each of these `moments`, of `count` that hold equally many training posts. The last has no end."""
        if not isinstance(count, Integral) or count < 1:
            raise InputError(f"the number of eras must be a whole number of at least 1, not {count!r}.")
        if count not in self._era_starts:
            self._era_starts[count] = np.quantile(
                self._posts["asked"].to_numpy(), np.arange(1, count) / count
            )
        return np.searchsorted(self._era_starts[count], moments, side="right").astype(np.int32)

    @cached_property
    def half_life(self) -> float:
        """In days, the one that best predicts who answered each training post from what came before it."""
        answers = self._answers
        return choose_half_life(answers["time"], factorise(answers["author"])[0], answers["asked"])

    def activity(self, authors: Sequence[str], half_life: float) -> Activity:
        """That of the training data, whose named authors are `authors`."""
        if half_life not in self._activities:
            self._activities[half_life] = activity_of(self._answers, authors, half_life)
        return self._activities[half_life]

    def answers(self, table: pl.DataFrame, later: pl.DataFrame) -> pl.DataFrame:
        """author, time: each first reply in somebody else's thread, in training and then among `later`.

        A reply is never dated before its post, so no thread of `table` informs its own prediction.
        """
        posts = [
            self._posts,
            _posts(table, self.moments(table)),
            _posts(later, _post_times(later)),
        ]
        more = _answers(later.drop_nulls("created"), pl.concat(posts).unique("thread_id", keep="first"))
        return pl.concat([self._answers, more]).unique(
            ["thread_id", "author"], keep="first", maintain_order=True
        )

    @cached_property
    def _dated(self) -> bool:
        return bool(self.table.filter(_IS_POST)["created"].is_not_null().any())

    @cached_property
    def _posts(self) -> pl.DataFrame:
        """Undated posts count as the earliest. Without any dates, threads come a day apart, in their order."""
        time = _post_times(self.table)
        return _posts(
            self.table, np.nan_to_num(time, nan=np.nanmin(time)) if self._dated else np.arange(len(time))
        )

    @cached_property
    def _answers(self) -> pl.DataFrame:
        return _answers(self.table, self._posts)


def activity_of(answers: pl.DataFrame, authors: Sequence[str | None], half_life: float) -> Activity:
    author = positions(answers["author"], pl.Series(authors, dtype=pl.String))
    return Activity(answers["time"], author, half_life)


def _post_times(table: pl.DataFrame) -> Days:
    return days(table["created"])[is_post(table)]


def _posts(table: pl.DataFrame, time: np.ndarray) -> pl.DataFrame:
    asked = pl.Series(time, dtype=pl.Float64).fill_nan(None)
    return table.filter(_IS_POST).select("thread_id", post_author="author").with_columns(asked=asked)


def _answers(table: pl.DataFrame, posts: pl.DataFrame) -> pl.DataFrame:
    replies = table.filter(~_IS_POST).drop_nulls("author")
    return (
        replies.select("thread_id", "author", time=pl.Series(days(replies["created"])).fill_nan(None))
        .join(posts, on="thread_id", maintain_order="left")
        .filter(pl.col("author").ne_missing(pl.col("post_author")))
        .with_columns(time=pl.max_horizontal("time", "asked"))
        .sort("time", maintain_order=True)
        .unique(["thread_id", "author"], keep="first", maintain_order=True)
    )

"""Who will comment: the posterior predictive of the author of one more reply (the blog paper's Eq. 2)."""

from collections.abc import Iterable, Iterator
from dataclasses import replace
from typing import Any

import numpy as np
import polars as pl

from ppl_models.corpus import Corpus, building
from ppl_models.corpus.observed import ReplyAuthors
from ppl_models.errors import InputError, check_counts
from ppl_models.prediction import folding, graphs
from ppl_models.prediction.retracing import padded
from ppl_models.ranking import ranked
from ppl_models.record.record import Record

CANDIDATES = ("all", "repliers")

_RANKING = pl.Schema({"thread_id": pl.String, "rank": pl.Int64, "author": pl.String, "score": pl.Float64})
_CELLS_A_BATCH = 4_000_000
# A site that is no table is evaluated for every author and every post of a forecast at once.
_CELLS_A_FORECAST = 25_000_000


class Forecast:
    """For each post, a probability for each of `corpus.active_authors`."""

    def __init__(self, fit: Record, posts: Corpus) -> None:
        self._sites = fit.schema.observing("authors")
        if not self._sites:
            raise InputError(
                f"{fit.name} generates no authors, so it cannot predict commenters. Try link_lda or comment_lda."
            )
        contents = padded(posts, fit.schema.fields).with_placeholders().contents
        # The stand-in replies count as known, so that the graph holds their authors; those are then hidden.
        corpus = Corpus(replace(contents, known=contents.known | (contents.placeholder & ~contents.is_post)))
        self.posts, self.corpus, self.graph = posts, corpus, graphs.graph_on(fit, corpus)
        hidden = folding.all_but_words(fit, self.graph)
        for field in fit.schema.fields:
            hidden |= dict.fromkeys(
                fit.schema.observing(field), corpus.placeholder[getattr(corpus, field).message]
            )
        wanted = {}
        for site, info in fit.schema.sites.items():
            if isinstance(info.observes, ReplyAuthors):
                replies = corpus.replies(info.observes.count_by)
                hidden[site] = np.ones(len(replies), bool)
                wanted[site] = np.searchsorted(replies.thread, np.arange(posts.num_threads))
        units = folding.units_of(fit, corpus, self.graph, posts.num_threads)
        self._chains = [
            chain.distributions(wanted) for chain in folding.folded(fit, self.graph, units, hidden)
        ]

    def probabilities(self, threads: np.ndarray, sites: Iterable[str] | None = None) -> np.ndarray:
        """(thread, author), averaged over chains. With `sites`, the part that comes through those."""
        width = len(self.corpus.active_authors)
        parts = (
            chain[site].probabilities(threads, width)
            for chain in self._chains
            for site in (self._sites if sites is None else sites)
        )
        return sum(parts, np.zeros((len(threads), width), np.float32)) / len(self._chains)

    def batches(self) -> Iterator[np.ndarray]:
        return _batches(self.posts.num_threads, _CELLS_A_BATCH // self.corpus.num_authors)


def posts_of(fit: Record, messages: Any) -> Corpus:
    """The posts alone, encoded."""
    corpus = graphs.encoded(fit, messages)
    return corpus if len(corpus.table) == corpus.num_threads else graphs.encoded(fit, corpus.only_posts())


def predict(fit: Record, messages: Any, n: int, activity: Any, candidates: str) -> pl.DataFrame:
    """The candidates are the training repliers and, with "all", whoever a site that reads no table names."""
    check_counts(n=n)
    if candidates not in CANDIDATES:
        raise InputError(f"candidates must be 'all' or 'repliers', not {candidates!r}.")
    sites = fit.schema.observing("authors")
    tables = [site for site in sites if fit.schema.sites[site].family.startswith("Categorical")]
    others = [site for site in sites if site not in tables]
    frames = [pl.DataFrame(schema=_RANKING)]
    for forecast, batches in _forecasts(fit, posts_of(fit, messages), activity, bool(others)):
        names, known = forecast.corpus.active_authors, len(fit.corpus.encoder.authors)
        named, replied = np.ones(len(names), bool), np.zeros(len(names), bool)
        named[known:], replied[fit.repliers] = [name is not None for name in names[known:]], True
        for threads in batches:
            direct = forecast.probabilities(threads, others)
            allowed = named & (replied | (direct > 0) if candidates == "all" else replied)
            scores = np.where(allowed, direct + forecast.probabilities(threads, tables), -np.inf)
            frames.append(
                _ranking([forecast.posts.thread_ids[thread] for thread in threads], names, scores, n)
            )
    return pl.concat(frames)


def _forecasts(
    fit: Record, posts: Corpus, activity: Any, at_once: bool
) -> Iterator[tuple[Forecast, Iterable[np.ndarray]]]:
    """Each forecast with the batches of its threads."""
    later = None if activity is None else posts.with_activity(activity).contents.later
    if not at_once:
        forecast = Forecast(fit, posts)
        yield forecast, forecast.batches()
        return
    for threads in _batches(posts.num_threads, _CELLS_A_FORECAST // posts.num_authors):
        part = Corpus(replace(building.only_posts(posts.contents, threads), later=later))
        yield Forecast(fit, part), [np.arange(len(threads))]


def _batches(count: int, size: int) -> Iterator[np.ndarray]:
    return (np.arange(start, min(start + max(size, 1), count)) for start in range(0, count, max(size, 1)))


def _ranking(thread_ids: list[str], names: list[str | None], scores: np.ndarray, n: int) -> pl.DataFrame:
    places = np.stack(ranked(scores, n))
    row, rank, author = places[:, scores[places[0], places[2]] >= 0]
    columns = ([thread_ids[post] for post in row], rank, [names[who] for who in author], scores[row, author])
    return pl.DataFrame(dict(zip(_RANKING, columns)), _RANKING)

"""Who will comment: the posterior predictive of the author of one more reply (the blog paper's Eq. 2)."""

from collections.abc import Iterator
from dataclasses import replace
from typing import TYPE_CHECKING, Any

import numpy as np
import polars as pl

from ppl_models.analysis.topics import top
from ppl_models.corpus import Corpus
from ppl_models.errors import InputError
from ppl_models.fitting import folding

if TYPE_CHECKING:
    from ppl_models.fitting.fit import Fit

_CELLS_A_BATCH = 4_000_000


class Forecast:
    """For each post, a probability for each of `corpus.authors`."""

    def __init__(self, fit: "Fit", posts: Corpus) -> None:
        self._sites = fit.schema.observing("authors")
        if not self._sites:
            raise InputError(
                f"{fit.name} generates no authors, so it cannot predict commenters. Try link_lda or comment_lda."
            )
        contents = posts.padded().with_placeholders().contents
        # The stand-in replies count as known, so that the graph holds their authors; those are then hidden.
        corpus = Corpus(replace(contents, known=contents.known | (contents.placeholder & ~contents.is_post)))
        self.posts, self.corpus, self.graph = posts, corpus, folding.graph_on(fit, corpus)
        hidden = folding.all_but_words(fit, self.graph)
        for field in fit.schema.fields:
            hidden |= dict.fromkeys(
                fit.schema.observing(field), corpus.placeholder[getattr(corpus, field).message]
            )
        self._units = {}
        for site in self._sites:
            replies = corpus.replies(fit.schema.sites[site].observes[1])
            hidden[site] = np.ones(len(replies), bool)
            self._units[site] = np.searchsorted(replies.thread, np.arange(posts.num_threads))
        self._predictors = list(folding.predictors(fit, self.graph, hidden))

    def probabilities(self, threads: np.ndarray) -> np.ndarray:
        """(thread, author), averaged over chains."""
        width = self.corpus.num_authors
        parts = (
            p.distribution(site, units[threads], width)
            for p in self._predictors
            for site, units in self._units.items()
        )
        return sum(parts, np.zeros((len(threads), width), np.float32)) / len(self._predictors)

    def batches(self) -> Iterator[np.ndarray]:
        size = max(_CELLS_A_BATCH // self.corpus.num_authors, 1)
        return (
            np.arange(start, min(start + size, self.posts.num_threads))
            for start in range(0, self.posts.num_threads, size)
        )


def posts_of(fit: "Fit", messages: Any) -> Corpus:
    """The posts alone, encoded."""
    corpus = folding.encoded(fit, messages)
    return corpus if len(corpus.table) == corpus.num_threads else corpus.only_posts()


def predict(fit: "Fit", messages: Any, n: int, activity: Any, candidates: Any) -> pl.DataFrame:
    if n < 1:
        raise InputError(f"n must be at least 1, not {n}.")
    forecast, trained = Forecast(fit, posts_of(fit, messages)), fit.corpus.messages
    replied = np.bincount(trained.author[trained.known & (trained.parent >= 0)])
    candidates = np.flatnonzero(replied[: len(fit.corpus.encoder.authors)])
    frames = [
        pl.DataFrame(
            schema={"thread_id": pl.String, "rank": pl.Int64, "author": pl.String, "score": pl.Float64}
        )
    ]
    for threads in forecast.batches() if len(candidates) else ():
        scores = forecast.probabilities(threads)[:, candidates]
        best = top(scores, n)
        row, rank = np.indices(best.shape).reshape(2, -1)
        columns = {
            "thread_id": [forecast.posts.thread_ids[thread] for thread in threads[row]],
            "rank": rank + 1,
            "author": [fit.corpus.encoder.authors[author] for author in candidates[best.ravel()]],
            "score": scores[row, best.ravel()].astype(float),
        }
        frames.append(pl.DataFrame(columns))
    return pl.concat(frames)

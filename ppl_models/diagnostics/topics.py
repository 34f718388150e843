"""Which topics come back in other chains, and which of those are worth reading."""

from functools import cached_property
from typing import Any

import numpy as np
import polars as pl
from scipy.optimize import linear_sum_assignment

from ppl_models.analysis.topics import topic_word
from ppl_models.analysis.words import count_matrix
from ppl_models.diagnostics import assignments, quality, series
from ppl_models.diagnostics.columns import table
from ppl_models.errors import InputError
from ppl_models.ranking import top
from ppl_models.record.record import Record, fields_with_topics

_TOP_WORDS, _SHOWN_WORDS = 10, 5
_MIN_SIMILARITY, _TWIN_SIMILARITY = 0.8, 0.95
_MIN_SIZE = 0.02  # of an equal share
_MAX_CONCENTRATION = 0.5


class Topics:
    """Of a fit with topics over words. Raises `InputError` if their table needs a model that is missing."""

    def __init__(self, fit: Record) -> None:
        self.fit, self.skipped = fit, list[str]()
        fields, chains = fields_with_topics(fit), range(fit.num_chains)
        views = [getattr(fit.corpus, field) for field in fields]
        tables = [[topic_word(fit, field, chain).values for field in fields] for chain in chains]
        counts = [np.bincount(words.id, minlength=table.shape[1]) for words, table in zip(views, tables[0])]
        # Dot products of these are the fields' cosines, averaged by their numbers of tokens.
        weights = np.sqrt([len(words) / sum(map(len, views)) for words in views])
        self._directions = [
            np.hstack([w * quality.directions(t, n / n.sum()) for t, n, w in zip(by_field, counts, weights)])
            for by_field in tables
        ]
        bags = count_matrix(views[0].message, views[0].id, (len(fit.corpus.messages), len(counts[0])))
        self._top = [top(by_field[0], _TOP_WORDS) for by_field in tables]
        self._npmi = quality.npmi(np.vstack(self._top), bags).reshape(fit.num_chains, -1)
        self._exclusivity = np.array(
            [quality.exclusivity(at, by_field[0]) for at, by_field in zip(self._top, tables)]
        )
        self._vocabulary = views[0].vocabulary
        tokens = [series.topic_tokens(fit, chain.usage) for chain in fit.chains]
        if tokens[0] is None:
            tokens = [assignments.topics_by_message(fit, chain).sum(axis=0) for chain in chains]
        self._sizes = np.array(tokens) / np.maximum(np.sum(tokens, axis=1, keepdims=True), 1e-300)
        self._used = (self._sizes >= _MIN_SIZE / fit.num_topics) & (np.array(tokens) >= 0.5)

    def by_chain(self) -> dict[str, list[float]]:
        """Headline quantities, of the topics in use."""
        means = {"mean NPMI": self._npmi, "mean exclusivity": self._exclusivity}
        used = self._used | ~self._used.any(axis=1, keepdims=True)
        return {
            "topics in use": self._used.sum(axis=1).tolist(),
            "largest topic's size": self._sizes.max(axis=1).tolist(),
            **{name: np.mean(values, axis=1, where=used).tolist() for name, values in means.items()},
        }

    def table(self) -> pl.DataFrame:
        best = self.fit.best_chain
        rows = []
        for topic in range(self.fit.num_topics):
            row = {
                "topic": topic,
                "words": " ".join(self._vocabulary[word] for word in self._top[best][topic, :_SHOWN_WORDS]),
                "size": self._sizes[best, topic],
                "npmi": self._npmi[best, topic],
                "exclusivity": self._exclusivity[best, topic],
            }
            faults = ["unused"]
            if self._used[best, topic]:
                row |= self._recurrence(topic)
                faults = ["does not recur"] * (row.get("recurs") is False) + self._twins(topic)
                for owner, (names, shares, dominant) in self._concentration.items():
                    row |= {f"top_{owner}": names[topic], f"{owner}_share": shares[topic]}
                    faults += [f"one {owner}"] * bool(dominant[topic])
            trusted = False if faults else row.get("recurs")
            rows.append(row | {"trusted": trusted, "note": ", ".join(faults) or None})
        return table("topics", rows)

    @cached_property
    def _matches(self) -> tuple[np.ndarray, np.ndarray]:
        """(chain, topic): the similarity and the size of each best topic's match, one to one.

        Matched afresh, since a model that tells its topics apart leaves its chains unaligned.
        """
        similarities, sizes = [], []
        for chain, directions in enumerate(self._directions):
            cosines = self._directions[self.fit.best_chain] @ directions.T * self._used[chain]
            rows, columns = linear_sum_assignment(np.maximum(cosines, 0) ** 4, maximize=True)
            similarities.append(cosines[rows, columns])
            sizes.append(self._sizes[chain, columns])
        return np.array(similarities), np.array(sizes)

    def _recurrence(self, topic: int) -> dict[str, Any]:
        if self.fit.num_chains == 1:
            return {}
        similarities, sizes = (array[:, topic] for array in self._matches)
        others = np.delete(similarities, self.fit.best_chain)
        found = int((others >= _MIN_SIMILARITY).sum())
        row = {"recurs": 2 * found >= len(others), "found_in": found, "similarity": np.median(others)}
        return row | {"size_low": sizes.min(), "size_high": sizes.max()}

    def _twins(self, topic: int) -> list[str]:
        """Of two topics that are nearly the same, the smaller is at fault."""
        directions, sizes = self._directions[self.fit.best_chain], self._sizes[self.fit.best_chain]
        alike = np.flatnonzero(directions @ directions[topic] > _TWIN_SIMILARITY)
        largest = max(alike, key=sizes.__getitem__, default=topic)
        return [] if largest == topic else [f"copy of {largest}"]

    @cached_property
    def _concentration(self) -> dict[str, tuple[list[Any], np.ndarray, np.ndarray]]:
        """For threads and authors, by topic: the one with most of its words, their share, and if that is a fault."""
        corpus = self.fit.corpus
        try:
            tokens = assignments.topics_by_message(self.fit, self.fit.best_chain)
        except InputError:
            self.skipped.append(f"Skipped: the concentration of topics needs the function {self.fit.name!r}.")
            return {}
        messages = corpus.messages
        owners: dict[str, Any] = {
            "thread": (messages.thread, np.arange(len(messages)), corpus.thread_ids),
            "author": (messages.author, np.flatnonzero(messages.known), corpus.authors),
        }
        return {name: _leaders(tokens, *owner) for name, owner in owners.items() if len(owner[1])}


def _leaders(
    tokens: np.ndarray, owner: np.ndarray, counted: np.ndarray, names: list[Any]
) -> tuple[list[Any], np.ndarray, np.ndarray]:
    """`tokens` is (message, topic), of which only the messages `counted` go to their `owner`."""
    held = count_matrix(owner[counted], counted, (len(names), len(tokens))) @ tokens
    leaders, shares = held.argmax(axis=0), held.max(axis=0) / np.maximum(tokens.sum(axis=0), 1e-30)
    # Whoever wrote most of the corpus may also hold most of a topic.
    usual = held.sum(axis=1)[leaders] / tokens.sum()
    dominant = shares > np.maximum(_MAX_CONCENTRATION, 2 * usual)
    return [names[at] if share else None for at, share in zip(leaders, shares)], shares, dominant

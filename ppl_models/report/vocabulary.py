"""Topics' words: the lists on their cards, and the index by which the page is searched."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import polars as pl

from ppl_models.analysis import word_lists, words
from ppl_models.analysis.naming import naming
from ppl_models.analysis.topics import topic_table, topic_word
from ppl_models.ranking import top
from ppl_models.record.record import Record, word_fields
from ppl_models.report.tables import Bar, Column, Number, Table, Word
from ppl_models.report.wording import count, percent
from ppl_models.text import short

_COMMON = 300
# For each order of `word_lists`: its name on the page, and what it is.
ORDERS = {
    "probability": ("Common", "The words that it uses most."),
    "frex": ("Distinctive", "Frequent here, and rare in the others (FREX)."),
    "lift": ("Exclusive", f"Of its {_COMMON} commonest, those most its own (lift)."),
}
_TITLES = {"words": "Words", "post_words": "Words in posts", "comment_words": "Words in replies"}
_WORDS, _WORDS_A_LEVEL, _MAX_LEVELS, _WIDTH = 12, 8, 24, 40
# The index has the commonest words. It lists the topics that hold a fair part of a word's uses, or that use it most.
MAX_INDEXED, _MIN_PART, _MIN_TOPICS, _MAX_TOPICS, _OWN_WORDS = 50_000, 0.05, 3, 8, 50


@dataclass(frozen=True, eq=False)
class Words:
    """`table` is (topic, word). `sizes` counts the words that each topic gave, and `totals` each word's uses."""

    title: str
    table: np.ndarray
    sizes: np.ndarray
    totals: np.ndarray
    vocabulary: np.ndarray

    @classmethod
    def of(cls, fit: Record, field: str) -> "Words":
        """With a row for each topic that is shown."""
        names, fitted, sizes = naming(fit), topic_word(fit, field), words.topic_counts(fit, field)
        totals = getattr(fit.corpus, field).frequencies
        table = names.averaged(fitted.values, sizes)
        return cls(_TITLES[field], table, names.summed(sizes), totals, fitted["word"].values)

    @cached_property
    def uses(self) -> np.ndarray:
        """(topic, word). A prior gives every word some uses, so these are held to the word's true count."""
        uses = self.table * self.sizes[:, None]
        return uses * np.minimum(self.totals / np.maximum(uses.sum(axis=0), 1e-30), 1)

    @cached_property
    def _best(self) -> dict[str, np.ndarray]:
        scores = {order: word_lists.ORDERS[order](self.table, self.totals) for order in ORDERS}
        # Lift alone would list words that occur three times, in the order of the alphabet.
        is_common = np.zeros(self.table.shape, bool)
        np.put_along_axis(is_common, top(self.table, _COMMON), True, axis=1)
        scores["lift"] = np.where(is_common, scores["lift"], -1)
        scores["probability"] = self.uses  # which the bars show
        return {order: top(own, _WORDS) for order, own in scores.items()}

    def lists(self, row: int, noun: str = "topic") -> dict[str, Table]:
        """By order."""
        columns = [
            Word("word", "Word"),
            Bar("uses", "Uses", f"in this {noun}", write=count),
            Number("part", "Part", "its part of all uses of the word", write=percent),
        ]
        return {
            order: Table(
                f"{self.title}: {name.lower()}", self._frame(row, self._best[order][row]), columns, about
            )
            for order, (name, about) in ORDERS.items()
        }

    def _frame(self, row: int, best: np.ndarray) -> pl.DataFrame:
        uses, listed = self.uses[row, best], [short(word, _WIDTH) for word in self.vocabulary[best]]
        part = (uses / np.maximum(self.totals[best], 1)).clip(0, 1)
        return pl.DataFrame(
            {"word": listed, "uses": uses, "part": part, "probability": self.table[row, best]}
        )


def along_further_axes(fit: Record) -> dict[int, list[Table]]:
    """By topic: its words in each era, sentiment or the like, if the model has such an axis."""
    found: dict[int, list[Table]] = {}
    for field in word_fields(fit):
        if not (axes := [str(dim) for dim in topic_table(fit, field).dims[:-2]]):
            continue
        lines = word_lists.lines(word_lists.top_words(fit, _WORDS_A_LEVEL, field=field)).drop("field")
        columns = [
            *(Column(axis, axis, "an axis of the model") for axis in axes),
            Column("words", "Commonest words"),
        ]
        for part in lines.partition_by("topic"):
            table = Table(f"{_TITLES[field]} by {' and '.join(axes)}", part, columns, limit=_MAX_LEVELS)
            found.setdefault(part["topic"][0], []).append(table)
    return found


def search_index(fit: Record, fields: Sequence[Words]) -> list[list[str | int]]:
    """For each word, commonest first: the word, its uses, and then pairs of a topic and its uses of the word."""
    encoder, numbers = fit.corpus.encoder, naming(fit).shown
    uses, totals = (
        np.zeros((len(numbers), len(encoder.vocabulary)), np.float32),
        np.zeros(len(encoder.vocabulary)),
    )
    for field, own in zip(word_fields(fit), fields):
        uses[:, encoder.to_words[field]] += own.uses
        totals[encoder.to_words[field]] += own.totals
    chosen = np.zeros(uses.shape, bool)
    np.put_along_axis(chosen.T, top(uses.T, _MAX_TOPICS), True, axis=1)
    chosen &= uses >= _MIN_PART * totals
    np.put_along_axis(chosen.T, top(uses.T, _MIN_TOPICS), True, axis=1)
    np.put_along_axis(chosen, top(uses, _OWN_WORDS), True, axis=1)
    chosen &= uses >= np.minimum(0.5, uses.max(axis=0))
    indexed = np.argsort(-totals, kind="stable")[: min(MAX_INDEXED, np.count_nonzero(totals))]
    index: list[list[str | int]] = []
    for word in indexed:
        rows = np.flatnonzero(chosen[:, word])
        pairs = np.column_stack([numbers[rows], uses[rows, word].round().clip(1)]).astype(int)
        index.append([short(encoder.vocabulary[word], _WIDTH), int(totals[word]), *pairs.ravel().tolist()])
    return index

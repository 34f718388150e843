"""Changing the values of a corpus while its shape stays, to see whether a model reads them."""

from collections.abc import Callable, Collection, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial

import numpy as np
import polars as pl

from ppl_models.corpus import simulated
from ppl_models.corpus.arrays import Mask, run_starts
from ppl_models.corpus.contents import Contents
from ppl_models.corpus.encoding import FIELDS
from ppl_models.corpus.meaning import Axes
from ppl_models.corpus.observed import ColumnValues, Observed, ReplyAuthors, WordIds
from ppl_models.corpus.plates import Views
from ppl_models.corpus.tokens import joined


@dataclass(frozen=True, eq=False)
class Scramble:
    """`apply` changes the marked ones of some values, which begin at `position` in the order of reading.

    With none marked it still rewrites the text or the column, so two of its results differ in those values alone.
    """

    name: str
    position: np.ndarray
    apply: Callable[[Contents, Mask], Contents]

    def everywhere(self, contents: Contents) -> Contents:
        return self.apply(contents, np.ones(len(self.position), bool))


def of_words(corpus: Views, observations: Sequence[np.ndarray], avoid_real: bool = True) -> Scramble:
    """Those of the fields that are among the observations; if none is, all.

    Without `avoid_real`, the new words tell nothing of the real ones but the fields that each belongs to.
    """
    contents, keys = corpus.contents, [simulated.identify(corpus, array) for array in observations]
    fields = [key.field for key in keys if isinstance(key, WordIds)] or ["words"]
    covered = np.any([contents.covered_by(field) for field in fields], axis=0) & ~contents.placeholder
    tokens = np.flatnonzero(covered[contents.message])
    position = Axes.positions(Axes(corpus).tokens("words"))[tokens]
    in_sentences = "sentence" in corpus.axes()
    return Scramble("the words", position, partial(_words, tokens, in_sentences, avoid_real))


def of_columns(corpus: Views, among: Collection[ColumnValues] | None = None) -> Iterator[Scramble]:
    """One for each of these columns; by default, for each that a model has read."""
    axes, seen = Axes(corpus), set()
    for key in (key for key, _ in simulated.observable(corpus)) if among is None else among:
        if isinstance(key, ColumnValues) and key[:3] not in seen:
            seen.add(key[:3])
            position = Axes.positions(axes.thread if key.scope == "threads" else axes.message)
            position = position[getattr(corpus, key.scope).lists(key.name).row] if key.is_lists else position
            yield Scramble(f"the column {key.name!r}", position, partial(_column, key=key))


def of_authors(corpus: Views, observations: Sequence[np.ndarray]) -> Iterator[Scramble]:
    """One for each array of authors among these."""
    axes, keys = Axes(corpus), [simulated.identify(corpus, array) for array in observations]
    for key in dict.fromkeys(key for key in keys if isinstance(key, ReplyAuthors)):
        position = Axes.positions(axes.replies(key.count_by))
        yield Scramble("the authors of replies", position, partial(_repliers, key=key))
    for array in (array for array, key in zip(observations, keys) if key is None):
        if (rows := simulated.rows_of_authors(corpus, array)) is not None:
            yield Scramble("the authors", Axes.positions(axes.message)[rows], partial(_authors, rows=rows))


def _words(
    tokens: np.ndarray, in_sentences: bool, avoid_real: bool, contents: Contents, marked: Mask
) -> Contents:
    """A word becomes another that is in the same fields, so that each field keeps its tokens."""
    kind = np.sum([contents.encoder.field_words[field] << bit for bit, field in enumerate(FIELDS)], axis=0)
    by_kind, word = np.argsort(kind, kind="stable"), contents.word.copy()
    old = word[tokens[marked]]
    first, size = np.searchsorted(kind[by_kind], kind[old]), np.bincount(kind)[kind[old]]
    rng = np.random.default_rng(0)
    rank = _others(np.argsort(by_kind)[old] - first, size) if avoid_real else rng.integers(size)
    word[tokens[marked]] = by_kind[first + rank]
    text = joined(word, contents.message, contents.encoder.vocabulary, len(contents.table))
    return replace(
        contents,
        word=word,
        table=contents.table.with_columns(title=pl.when(pl.col("title").is_not_null()).then(text), text=text),
        sentence_start=run_starts(contents.sentence if in_sentences else contents.message),
    )


def _others(index: np.ndarray, size: np.ndarray | int) -> np.ndarray:
    """For each index below `size` another, if there is one."""
    return (index + np.random.default_rng(0).integers(1, np.maximum(size, 2), len(index))) % size


def _column(contents: Contents, marked: Mask, key: ColumnValues) -> Contents:
    view = getattr(getattr(Views(contents), key.scope), key.kind)(key.name)
    old = getattr(view, key.attribute)
    if not (key.is_numbers or key.is_vectors):
        new = np.where(marked, _others(old, view.size), old).astype(np.int32)
        # The table cannot hold the items of stand-in rows, which would then come twice.
        return (
            replace(contents, drawn={**contents.drawn, key: new})
            if key.is_lists
            else _with(contents, key, new)
        )
    # 0 and 1 change places, and any other number moves by at least 1 and at least its own size.
    moved = np.where(old == 1, 0, old + np.maximum(np.abs(old), 1))
    return _with(contents, key, np.where(marked, moved.T, old.T).T)


def _repliers(contents: Contents, marked: Mask, key: ReplyAuthors) -> Contents:
    old = Views(contents).replies(key.count_by).author
    return _with(contents, key, np.where(marked, _other_authors(contents, old), old))


def _authors(contents: Contents, marked: Mask, rows: np.ndarray) -> Contents:
    old = contents.author[rows]
    return simulated.with_authors(Views(contents), rows, np.where(marked, _other_authors(contents, old), old))


def _other_authors(contents: Contents, old: np.ndarray) -> np.ndarray:
    return _others(old, max(len(contents.encoder.authors), 1))


def _with(contents: Contents, key: Observed, values: np.ndarray) -> Contents:
    return simulated.with_values(Views(contents), {key: values}, None)

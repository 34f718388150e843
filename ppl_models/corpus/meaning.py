"""What the arrays of a corpus run over, and what their values point to."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from enum import Enum, auto
from functools import cache, cached_property
from typing import Any

import numpy as np

from ppl_models.corpus.arrays import run_starts
from ppl_models.corpus.plates import Views


class Role(Enum):
    """What becomes of an axis on new threads."""

    LOCAL = auto()  # it runs over threads or their parts, and is new
    GROWING = auto()  # it keeps its places, and newcomers follow them: authors, and a model's own groups
    FIXED = auto()  # words, eras, covariates and a column's levels


@dataclass(frozen=True, eq=False)
class Axis:
    """`name` is that of `Corpus.axes`, if the axis is one of those, and else one to use if no plate names it.

    `position` tells where in the order of reading each place begins, for `Axes.threads_at`. It is -1 for the
    places of a growing axis that training knew.
    """

    name: str
    role: Role
    size: int
    labels: tuple[str, ...] | None = None
    position: np.ndarray | None = None
    of_corpus: bool = False

    def part(self, index: Any) -> "Axis | None":
        """The places that a slice or a mask picks."""
        if self.role is Role.LOCAL and self.position is not None:
            position = self.position[index]
            return Axis("", Role.LOCAL, len(position), position=position)
        if self.labels is not None:
            labels = tuple(np.array(self.labels, object)[index])
            return replace(self, size=len(labels), labels=labels)
        return None


# What an integer points to once arithmetic has been done on the index of a thread or of one of its parts.
SOMETHING_LOCAL = Axis("", Role.LOCAL, -1)


@dataclass(frozen=True)
class Meaning:
    """The axes of an array, the axis that its values index, and the column that it is. None where unknown."""

    axes: tuple[Axis | None, ...]
    values: Axis | None = None
    column: str | None = None

    @property
    def is_local_index(self) -> bool:
        return self.values is not None and self.values.role is Role.LOCAL


class Size(int):
    """The length of an axis, which a plate or `expand` passes on as it is."""

    axis: Axis

    @classmethod
    def of(cls, axis: Axis) -> "Size":
        size = cls(axis.size)
        size.axis = axis
        return size


class Axes:
    """The axes of one corpus. Each is made on first use."""

    def __init__(self, corpus: Views) -> None:
        self._corpus, self._contents = corpus, corpus.contents
        self.tokens, self.vocabulary = cache(self._tokens), cache(self._vocabulary)
        self.replies = cache(self._replies)

    @cached_property
    def message(self) -> Axis:
        """A message begins where its first token does, and one without tokens still has a position of its own."""
        rows = np.arange(len(self._contents.table))
        return _local("message", np.searchsorted(self._contents.message, rows) + rows)

    @cached_property
    def thread(self) -> Axis:
        return _local("thread", self.positions(self.message)[self._contents.is_post])

    @cached_property
    def sentence(self) -> Axis:
        return _local("sentence", self.positions(self.tokens("words"))[run_starts(self._contents.sentence)])

    @cached_property
    def author(self) -> Axis:
        position = np.full(self._contents.num_authors, -1)
        position[self._contents.author] = self.positions(self.message)
        position[: self._contents.encoder.num_author_slots] = -1
        return Axis("author", Role.GROWING, len(position), position=position, of_corpus=True)

    def items(self, name: str, rows: Axis, row: np.ndarray) -> Axis:
        """The items of a column of lists."""
        return _local(f"{rows.name}s_lists_{name}", self.positions(rows)[row])

    def threads_at(self, position: np.ndarray) -> np.ndarray:
        """The thread at each position, and -1 for -1."""
        return np.searchsorted(self.positions(self.thread), position, side="right") - 1

    @staticmethod
    def positions(axis: Axis) -> np.ndarray:
        assert axis.position is not None
        return axis.position

    def _tokens(self, field: str) -> Axis:
        message = self._contents.message
        return _local(field, (np.arange(len(message)) + message)[self._contents.in_field(field)])

    def _vocabulary(self, field: str) -> Axis:
        size = len(self._contents.encoder.to_words[field])
        return Axis(f"{field}_vocabulary", Role.FIXED, size, of_corpus=True)

    def _replies(self, count_by: str) -> Axis:
        if count_by == "verbosity":
            return _local("replies_verbosity", self.positions(self.tokens("comment_words")))
        return _local(
            f"replies_{count_by}", self.positions(self.message)[self._corpus.replies(count_by).message]
        )


def labelled(name: str, labels: Sequence[str]) -> Axis:
    return Axis(name, Role.FIXED, len(labels), tuple(labels))


def _local(name: str, position: np.ndarray) -> Axis:
    return Axis(name, Role.LOCAL, len(position), position=position, of_corpus=True)

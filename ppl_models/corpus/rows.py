"""The views over messages and over threads, with their extra columns."""

from collections.abc import Iterable
from dataclasses import replace
from functools import cached_property
from typing import Any

import numpy as np
import polars as pl

from ppl_inference import depths
from ppl_models.corpus import columns, derived, threads
from ppl_models.corpus.arrays import Days, Ints, Mask, days
from ppl_models.corpus.contents import Contents
from ppl_models.corpus.terms import Edition
from ppl_models.corpus.vectors import Vectors, vectors
from ppl_models.errors import InputError

_READERS: dict[str, Any] = {
    "numbers": columns.numbers,
    "categories": columns.categories,
    "lists": columns.lists,
    "vectors": vectors,
}


class Rows:
    """Rows of the message table, with their extra columns. `asked` holds the column views made so far."""

    scope: str

    def __init__(self, contents: Contents, rows: Ints) -> None:
        self._contents = contents
        self._rows = rows
        self.asked: dict[tuple[str, str], Any] = {}
        self._designs: dict[tuple[str, ...], columns.Design] = {}
        self.author: Ints = contents.author[rows]
        self.known: Mask = contents.known[rows]

    def __len__(self) -> int:
        return len(self._rows)

    @cached_property
    def time(self) -> Days:
        """Days since the Unix epoch; NaN if missing."""
        return days(self._contents.table["created"])[self._rows]

    def numbers(self, name: str) -> columns.Numbers:
        """A column of numbers, truth values or dates (as days since the Unix epoch)."""
        statistics = self._statistics(name)
        if statistics.mean is None:
            labels = f" but {', '.join(map(repr, statistics.levels[:4]))}" if statistics.levels else ""
            raise InputError(
                statistics.stray
                or f"column {name!r} does not hold numbers{labels}. Write them as numbers or as yes and no, "
                "or read the column with categories() or lists()."
            )
        return self._view("numbers", name, statistics.mean, statistics.sd)

    def binary(self, name: str) -> columns.Numbers:
        """A column of 0 and 1, of truth values, or of yes and no."""
        column = self.numbers(name)
        self._refuse(name, column, (column.value != 0) & (column.value != 1), "0 and 1, or yes and no")
        return column

    def counts(self, name: str) -> columns.Numbers:
        """A column of whole numbers from 0 up."""
        column = self.numbers(name)
        wrong = (column.value < 0) | (column.value != np.floor(column.value))
        self._refuse(name, column, wrong, "counts, which are whole numbers from 0 up")
        return column

    def _refuse(self, name: str, column: columns.Numbers, wrong: Mask, expected: str) -> None:
        if len(rows := np.flatnonzero(wrong)):
            message = self._contents.table["id"][int(self._rows[rows[0]])]
            others = f", and {len(rows) - 1:,} more do not fit" if len(rows) > 1 else ""
            raise InputError(
                f"column {name!r} must hold {expected}, but message {message!r} has {column.value[rows[0]]:g}"
                f"{others}. Mend or empty those cells, or model the column as a measurement (family=normal)."
            )

    def categories(self, name: str) -> columns.Categories:
        """A column with one label a row."""
        return self._view("categories", name, self._usable(name, self._statistics(name).levels))

    def labels(self, name: str) -> columns.Categories:
        """As `categories`, for a model that cannot do without: every row must have a label that training saw."""
        column = self.categories(name)
        if len(rows := self._rows[~(column.known | self._contents.placeholder[self._rows])]):
            others = f", nor do {len(rows) - 1:,} more" if len(rows) > 1 else ""
            raise InputError(
                f"column {name!r} must hold one of its labels from training, such as {column.levels[0]!r}, but "
                f"message {self._contents.table['id'][int(rows[0])]!r} does not{others}. "
                f"Fill in those cells, or leave those {self.scope} out."
            )
        return column

    def lists(self, name: str) -> columns.Lists:
        """A column of lists, or of comma-separated text."""
        return self._view("lists", name, self._usable(name, self._statistics(name).items))

    def vectors(self, name: str) -> Vectors:
        """A column with a list of numbers for each row, such as a sentence embedding."""
        statistics = self._contents.encoder.columns[self.scope].get(name)
        if statistics is None or not statistics.width:
            lacks = "the corpus has no column {!r}" if statistics is None else "column {!r} holds no vectors"
            raise InputError(
                f"{lacks.format(name)}. This model needs a list of numbers for each message, all of one length. "
                "Add sentence embeddings with ppl.embed or `ppl-models embed`, or name your own column."
            )
        if name not in self._contents.table.columns:
            raise InputError(
                f"these messages lack the column {name!r}, which the fit has. Embed them with the same encoder."
            )
        return self._view("vectors", name, statistics.width)

    def periods(self, count: int) -> np.ndarray:
        """(row, period): weights that interpolate between `count` evenly spaced dates.

        The dates span 1.75 standard deviations either side of the training mean: all of a steady forum's life.
        """
        if count < 2:
            raise InputError(f"a drift needs at least 2 periods, not {count}.")
        place = (self.numbers("created").standard.clip(-1.75, 1.75) + 1.75) / 3.5 * (count - 1)
        return np.maximum(1 - np.abs(place[:, None] - np.arange(count)), 0).astype(np.float32)

    def date_range(self) -> tuple[float, float]:
        """The first and the last date of these rows in training, on the scale of `numbers("created").standard`."""
        history, statistics = self._contents.encoder.history, self._statistics("created")
        table = self._contents.table if history is None else history.table
        time = days(table["created"])[threads.is_post(table) | (self.scope == "messages")]
        if not len(time := time[~np.isnan(time)]) or not np.ptp(time):
            raise InputError(f"this model needs {self.scope} of several dates. Give it a column 'created'.")
        first, last = (np.array([time.min(), time.max()]) - statistics.mean) / statistics.sd
        return float(first), float(last)

    @property
    def designs(self) -> list[columns.Design]:
        """Those made so far."""
        return list(self._designs.values())

    def design(self, *wanted: str | Iterable[str]) -> columns.Design:
        """An intercept, standardised numbers and dates, and an indicator for each level but the first.

        A column of 0 and 1 is its own indicator. Missing labels have one of theirs.
        """
        names = tuple(name for part in wanted for name in ([part] if isinstance(part, str) else part))
        if names not in self._designs:
            terms: list[tuple[str, np.ndarray]] = [("intercept", np.ones(len(self), np.float32))]
            for name in names:
                terms += self._terms(name)
            labels, values = zip(*terms)
            self._designs[names] = columns.Design(np.stack(values, axis=1, dtype=np.float32), labels)
        return self._designs[names]

    def _terms(self, name: str) -> list[tuple[str, np.ndarray]]:
        statistics = self._statistics(name)
        if statistics.is_binary:
            column = self.numbers(name)
            answers = [f"{name}={level}" for level in statistics.levels or () if level.lower() in columns.YES]
            known, terms = column.known, [(answers[0] if answers else name, column.value)]
        elif statistics.mean is not None or statistics.stray:
            return [(name, self.numbers(name).standard)]
        else:
            labels = self.categories(name)
            known = labels.known
            terms = [
                (f"{name}={labels.levels[level]}", labels.id == level) for level in range(1, labels.size)
            ]
        if statistics.has_missing:
            return [*terms, (f"{name}={columns.MISSING_LEVEL}", ~known)]
        if self._contents.encoder.rules is Edition.LETTERS:
            return terms
        # Training met no missing label, so a new one, or a missing one, lies midway between the levels.
        return [(label, np.where(known, values, 1 / (len(terms) + 1))) for label, values in terms]

    def _statistics(self, name: str) -> columns.Statistics:
        described = self._contents.encoder.columns[self.scope]
        if name not in described:
            raise InputError(f"the corpus has no column {name!r}; its columns are {', '.join(described)}.")
        return described[name]

    def _usable(self, name: str, levels: tuple[str, ...] | None) -> tuple[str, ...]:
        if levels is None:
            raise InputError(
                f"column {name!r} has no labels but times, measurements, lists, long texts or "
                f"over {columns.MAX_LEVELS:,} values. Use numbers() or lists(), or group the values first."
            )
        if not levels:
            raise InputError(f"column {name!r} is empty for all {self.scope} of the training data.")
        return levels

    def _view(self, kind: str, name: str, *trained: Any) -> Any:
        if (kind, name) not in self.asked:
            cited = pl.Series(self._statistics(name).items or (), dtype=pl.String)
            view = _READERS[kind](derived.column(self._contents.table, name, cited)[self._rows], *trained)
            if kind == "lists":  # a stand-in row has one item, so that a plate over items is never empty
                view = view.with_item_in(np.flatnonzero(self._contents.placeholder[self._rows]))
            drawn = self._contents.drawn
            mine = {key[3]: array for key, array in drawn.items() if key[:3] == (self.scope, kind, name)}
            self.asked[kind, name] = replace(view, **mine)
        return self.asked[kind, name]


class Messages(Rows):
    scope = "messages"

    def __init__(self, contents: Contents) -> None:
        super().__init__(contents, np.arange(len(contents.table), dtype=np.int32))
        self.thread: Ints = contents.thread

    @cached_property
    def parent(self) -> Ints:
        """-1 for a post."""
        return threads.parents(self._contents.table)

    @cached_property
    def depth(self) -> Ints:
        """0 for a post."""
        return np.asarray(depths(self.parent), np.int32)


class Threads(Rows):
    """A thread has the author, the time and the columns of its post."""

    scope = "threads"

    def __init__(self, contents: Contents) -> None:
        self.post: Ints = np.flatnonzero(contents.is_post).astype(np.int32)
        super().__init__(contents, self.post)

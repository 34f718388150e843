"""Extra columns of the message table as covariates and outcomes."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np
import polars as pl

from ppl_models.corpus.arrays import Floats, Ints, Mask, days, owners, positions
from ppl_models.reading.columns import SCHEMA

_NOT_COVARIATES = [name for name in SCHEMA if name != "created"]
MAX_LEVELS = 100_000
_MAX_LEVEL_BYTES = 200
_MAX_FRACTIONS = 100


@dataclass(frozen=True)
class Statistics:
    """What training saw in a column. A part is None if the column cannot be read that way."""

    mean: float | None
    sd: float | None
    levels: tuple[str, ...] | None
    items: tuple[str, ...] | None


@dataclass(frozen=True, eq=False)
class Numbers:
    value: Floats
    standard: Floats
    known: Mask


@dataclass(frozen=True, eq=False)
class Categories:
    """`id` is 0 where `known` is False: the value is missing, or training never saw it."""

    id: Ints
    known: Mask
    levels: tuple[str, ...]

    @property
    def size(self) -> int:
        return len(self.levels)


@dataclass(frozen=True, eq=False)
class Lists:
    """Item i is `levels[id[i]]` and belongs to `row[i]`; `unseen` counts items that training never saw."""

    id: Ints
    row: Ints
    levels: tuple[str, ...]
    unseen: int

    def __len__(self) -> int:
        return len(self.id)

    @property
    def size(self) -> int:
        return len(self.levels)

    def find(self, labels: Sequence[str]) -> Ints:
        """The id of each label, or -1."""
        return positions(pl.Series(labels, dtype=pl.String), pl.Series(self.levels, dtype=pl.String))

    def indicator(self, num_rows: int) -> Mask:
        """(row, level): whether the row lists it."""
        present = np.zeros((num_rows, self.size), bool)
        present[self.row, self.id] = True
        return present

    def with_item_in(self, rows: np.ndarray) -> "Lists":
        at = np.searchsorted(self.row, rows)
        return replace(self, id=np.insert(self.id, at, 0), row=np.insert(self.row, at, rows))


@dataclass(frozen=True, eq=False)
class Design:
    matrix: Floats
    names: tuple[str, ...]


def describe(table: pl.DataFrame) -> Mapping[str, Statistics]:
    return {column.name: _describe(column) for column in table.drop(_NOT_COVARIATES)}


def prose(table: pl.DataFrame) -> list[str]:
    """The extra columns whose values mostly differ and often run to four words, as an HTML copy of the text does."""

    def is_prose(values: pl.Series) -> bool:
        wordy = values.str.contains(r"(?:[^\s,]+\s+){3}[^\s,]")
        return values.n_unique() > len(values) / 2 and wordy.sum() > len(values) / 10

    extras = table.drop(_NOT_COVARIATES).select(pl.col(pl.String))
    return [column.name for column in extras if is_prose(column.drop_nulls())]


def numbers(column: pl.Series, mean: float, sd: float) -> Numbers:
    value = _as_numbers(column)
    known = np.isfinite(value)
    standard = np.where(known, (value - mean) / sd, 0)
    return Numbers(np.where(known, value, 0).astype(np.float32), standard.astype(np.float32), known)


def categories(column: pl.Series, levels: tuple[str, ...]) -> Categories:
    ids = positions(_as_labels(column), pl.Series(levels, dtype=pl.String))
    return Categories(np.maximum(ids, 0), ids >= 0, levels)


def lists(column: pl.Series, levels: tuple[str, ...]) -> Lists:
    items, row = _as_items(column)
    ids = positions(items, pl.Series(levels, dtype=pl.String))
    return Lists(ids[ids >= 0], row[ids >= 0], levels, int((ids < 0).sum()))


def _describe(column: pl.Series) -> Statistics:
    value = _as_numbers(column)
    fractions = column.dtype.is_float() and np.any(np.modf(np.nan_to_num(value))[0])
    if column.dtype in (pl.Datetime, pl.Duration) or (fractions and column.n_unique() > _MAX_FRACTIONS):
        return Statistics(*_moments(value), None, None)
    if not column.dtype.is_nested() and column.dtype != pl.Object:
        column = column.unique()
    labels = _as_labels(column)
    textual = column.dtype == pl.String or column.dtype.is_nested()
    numeric = not column.dtype.is_nested() and np.all(
        ~np.isnan(_as_numbers(column)) | labels.is_null().to_numpy()
    )
    mean, sd = _moments(value) if numeric else (None, None)
    levels = None if column.dtype.is_nested() else _levels(labels)
    return Statistics(mean, sd, levels, _levels(_as_items(column)[0]) if textual or not numeric else levels)


def _moments(value: np.ndarray) -> tuple[float, float]:
    known = value[np.isfinite(value)]
    if not len(known):
        return 0.0, 1.0
    return float(known.mean()), float(known.std()) if np.ptp(known) > 0 else 1.0


def _levels(labels: pl.Series) -> tuple[str, ...] | None:
    """Distinct labels, numbers in numeric order; None for what looks like free text or identifiers."""
    distinct = labels.drop_nulls().unique().alias("label")
    if len(distinct) > MAX_LEVELS or distinct.str.len_bytes().sum() > _MAX_LEVEL_BYTES * len(distinct):
        return None
    return tuple(distinct.to_frame().sort(pl.col("label").cast(pl.Float64, strict=False), "label")["label"])


def _as_numbers(column: pl.Series) -> np.ndarray:
    if column.dtype in (pl.Date, pl.Datetime):
        return days(column)
    if column.dtype == pl.Duration:
        return days(column.dt.total_microseconds().cast(pl.Datetime("us")))
    if not (column.dtype.is_numeric() or column.dtype == pl.Boolean):
        column = _as_labels(column).str.to_lowercase().replace({"true": "1", "false": "0"})
    return column.cast(pl.Float64, strict=False).to_numpy()


def _as_labels(column: pl.Series) -> pl.Series:
    if column.dtype.is_nested() or column.dtype in (pl.Object, pl.Binary, pl.Duration):
        return pl.repeat(None, len(column), dtype=pl.String, eager=True)
    if column.dtype.is_float():  # A frame with a missing value turns 2020 into 2020.0.
        return column.fill_nan(None).cast(pl.String).str.strip_suffix(".0")
    return column.cast(pl.String).str.strip_chars().replace("", None)


def _as_items(column: pl.Series) -> tuple[pl.Series, Ints]:
    if column.dtype == pl.Array:
        column = column.arr.to_list()
    rows = column if column.dtype == pl.List else _as_labels(column).str.split(",")
    lengths = rows.list.len().fill_null(0)
    items = _as_labels(rows.filter(lengths > 0).explode())
    present = items.is_not_null()
    return items.filter(present), owners(lengths.to_numpy())[present.to_numpy()]

"""Extra columns of the message table as covariates and outcomes."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np
import polars as pl

from ppl_models.corpus import vectors
from ppl_models.corpus.arrays import Floats, Ints, Mask, days, owners, positions
from ppl_models.reading.columns import SCHEMA
from ppl_models.reading.numbers import ERROR_CELL, Cells, looks_numeric, why_not_numbers
from ppl_models.reading.records import present

_NOT_COVARIATES = [name for name in SCHEMA if name != "created"]
MAX_LEVELS = 100_000
_MAX_LEVEL_BYTES = 200
_MAX_FRACTIONS = 100
# Lists that all hold more numbers than this are vectors, and no labels.
_MAX_ITEMS = 32
# A scale such as 1, 2, 3, "4+" has no more levels than this, and none of them is as rare as a slip.
_MAX_SCALE_LEVELS, _MAX_SLIP_SHARE = 12, 0.1

MISSING_LEVEL = "(missing)"
YES = ("yes", "y", "ja", "oui", "sí", "si", "sim", "да", "t", "wahr", "vrai", "verdadero")
_NO = ("no", "n", "nein", "nee", "non", "não", "нет", "f", "falsch", "faux", "falso")
_TRUTH = {"true": "1", "false": "0"}
_ANSWERS = _TRUTH | dict.fromkeys((*YES, "1"), "1") | dict.fromkeys((*_NO, "0"), "0")


@dataclass(frozen=True)
class Statistics:
    """What training saw in a column. A part is None if the column cannot be read that way."""

    mean: float | None
    sd: float | None
    levels: tuple[str, ...] | None
    items: tuple[str, ...] | None
    is_binary: bool = False
    has_missing: bool = False
    # For a column that is mostly numbers, a sentence that names the cell that is none.
    stray: str | None = None
    # For a column of lists of numbers, their one length.
    width: int | None = None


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
    width = vectors.width_of(column)
    if width and width > _MAX_ITEMS:
        return Statistics(None, None, None, None, width=width)
    return replace(_describe_cells(column), width=width)


def _describe_cells(column: pl.Series) -> Statistics:
    value = _as_numbers(column)
    fractions = column.dtype.is_float() and np.any(np.modf(np.nan_to_num(value))[0])
    if column.dtype in (pl.Datetime, pl.Duration) or (fractions and column.n_unique() > _MAX_FRACTIONS):
        return Statistics(*_moments(value), None, None)
    distinct = column if column.dtype.is_nested() or column.dtype == pl.Object else column.unique()
    labels = _as_labels(distinct)
    levels = None if column.dtype.is_nested() else _levels(labels)
    textual = column.dtype == pl.String or column.dtype.is_nested()
    if column.dtype.is_nested() or np.any(np.isnan(_as_numbers(distinct)) & _filled(labels)):
        items = _levels(_as_items(distinct)[0])
        return Statistics(None, None, levels, items, False, labels.has_nulls(), _stray(column, len(labels)))
    items = _levels(_as_items(distinct)[0]) if textual else levels
    missing = np.isnan(value)
    is_binary = bool(
        np.any(value == 0) and np.any(value == 1) and np.all(missing | (value == 0) | (value == 1))
    )
    return Statistics(*_moments(value), levels, items, is_binary, bool(missing.any()))


def _filled(labels: pl.Series) -> Mask:
    """The cells that hold neither a word for no value, such as NA, nor a formula's error."""
    return present(labels).str.contains(ERROR_CELL).not_().fill_null(False).to_numpy()


def _stray(column: pl.Series, num_labels: int) -> str | None:
    if column.dtype != pl.String or not (complaint := why_not_numbers(column)):
        return None
    others = column.filter(np.isnan(_as_numbers(column)) & _filled(column))
    slips = others.unique_counts() <= max(1, _MAX_SLIP_SHARE * column.count())
    is_scale = num_labels <= _MAX_SCALE_LEVELS and not slips.any()
    return None if is_scale and len(others) < column.count() / 2 else complaint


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
    return tuple(
        distinct.to_frame().sort(pl.col("label").cast(pl.Float64, strict=False), "label", nulls_last=True)[
            "label"
        ]
    )


def _as_numbers(column: pl.Series) -> np.ndarray:
    if column.dtype in (pl.Date, pl.Datetime):
        return days(column)
    if column.dtype == pl.Duration:
        return days(column.dt.total_microseconds().cast(pl.Datetime("us")))
    if not (column.dtype.is_numeric() or column.dtype == pl.Boolean):
        column = _read_numbers(_as_labels(column))
    return column.cast(pl.Float64, strict=False).to_numpy()


def _read_numbers(labels: pl.Series) -> pl.Series:
    """Yes and no are 1 and 0 only among their like, and not as a stray word among numbers."""
    words = labels.str.to_lowercase()
    numbers = words.replace(_TRUTH).cast(pl.Float64, strict=False)
    if numbers.null_count() == labels.null_count():
        return numbers
    if words.filter(_filled(labels)).is_in(list(_ANSWERS)).all():
        return words.replace(_ANSWERS)
    spelt = Cells(labels).numbers() if looks_numeric(labels) else None
    return numbers if spelt is None else spelt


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

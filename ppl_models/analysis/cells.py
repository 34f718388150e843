"""Sorting a fit's messages into cells, by their columns and by periods."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace
from numbers import Integral
from typing import Any

import numpy as np
import polars as pl

from ppl_models.corpus import Corpus, derived
from ppl_models.errors import InputError
from ppl_models.reading.plain import plain_table
from ppl_models.record.record import Record

type By = str | Sequence[str] | None

_DATE = pl.col("created").dt
PERIODS = {
    "year": _DATE.year(),
    "quarter": pl.format("{}-Q{}", _DATE.year(), _DATE.quarter()),
    "month": _DATE.strftime("%Y-%m"),
    "week": _DATE.truncate("1w").dt.date(),
    "day": _DATE.date(),
}
_DERIVED = ("depth", "replies")
_KEYS = ("id", "thread_id", "author")
# A measurement with more values than this is cut into ranges.
_MAX_VALUES, _BINS = 20, 5


@dataclass(frozen=True, eq=False)
class Cells:
    """`levels` has a row for each cell, in order. `message` and `cell` pair each message with every cell it is in.

    `place` is where that message stands among those that were to be counted.
    """

    levels: pl.DataFrame
    place: np.ndarray
    message: np.ndarray
    cell: np.ndarray

    @classmethod
    def of(
        cls,
        fit: Record,
        by: By,
        counted: np.ndarray,
        taken: Collection[str],
        data: Any = None,
        bins: int | None = None,
    ) -> "Cells":
        """Of the messages `counted`. A column whose name is `taken` by the result gets `_value` after it."""
        names = list(
            dict.fromkeys(map(str, [] if by is None else by if isinstance(by, list | tuple) else [by]))
        )
        if bins is not None and not (isinstance(bins, Integral) and bins >= 2):
            raise InputError(f"bins must be a whole number of at least 2, not {bins!r}.")
        if not names:
            return cls(pl.DataFrame(), np.arange(len(counted)), counted, np.zeros(len(counted), int))
        table = fit.corpus.table if data is None else _joined(fit.corpus.table, data)
        post = fit.corpus.threads.post[fit.corpus.messages.thread]
        rows = pl.DataFrame({"place": np.arange(len(counted))})
        keys = [f"level_{place}" for place in range(len(names))]
        for key, name in zip(keys, names):
            column = _with_posts_value(_column(fit, table, name), post)[counted]
            if column.null_count() == len(column):
                raise InputError(f"none of the messages that are counted has a value for {name!r}.")
            rows = rows.with_columns(_in_ranges(column, None if name in PERIODS else bins).alias(key))
        for key in keys:
            if rows[key].dtype == pl.List:
                rows = rows.with_columns(pl.col(key).list.unique().fill_null([None])).explode(
                    key, empty_as_null=True
                )
        levels = rows.select(keys).unique().sort(keys, nulls_last=True)
        rows = rows.join(levels.with_row_index("cell"), keys, nulls_equal=True, maintain_order="left")
        shown = {key: f"{name}_value" if name in taken else name for key, name in zip(keys, names)}
        levels = levels.cast({pl.Enum: pl.String}).rename(shown)
        place = rows["place"].to_numpy()
        return cls(levels, place, counted[place], rows["cell"].to_numpy().astype(int))

    def __len__(self) -> int:
        return max(len(self.levels), 1)

    def columns(self, cells: np.ndarray) -> dict[str, pl.Series]:
        return {column.name: column[cells] for column in self.levels}


def _column(fit: Record, table: pl.DataFrame, name: str) -> pl.Series:
    options = [column for column in table.columns if column not in ("id", "parent_id", "title", "text")]
    options += [column for column in (*PERIODS, *_DERIVED) if column not in options]
    # A header is often typed in another case than it has.
    found = [name] if name in options else [o for o in options if o.casefold() == name.strip().casefold()]
    if len(found) != 1:
        withheld = fit.corpus.counts.get("withheld_columns")
        prose = " Columns of prose were left out when the fit was saved without its text." if withheld else ""
        raise InputError(f"there is no column {name!r} to group by. Choose from {', '.join(options)}.{prose}")
    (name,) = found
    if name not in table.columns and name in PERIODS:
        if table["created"].null_count() == len(table):
            raise InputError(f"the messages have no dates, so they cannot be grouped by {name}.")
        return _period(table["created"], name)
    column = derived.column(table, name)
    if column.dtype == pl.Datetime:
        return _period(column, "month")
    inner = column.dtype.inner if isinstance(column.dtype, pl.List) else column.dtype
    if inner.is_nested() or inner in (pl.Binary, pl.Object):
        raise InputError(f"the column {name!r} holds neither labels nor numbers, so it cannot make groups.")
    if column.dtype == pl.List:
        return column.to_frame().select(pl.when(pl.first().list.len() > 0).then(pl.first())).to_series()
    if column.dtype in (pl.String, pl.Categorical):
        return column.cast(pl.String).str.strip_chars().replace("", None)
    return column.fill_nan(None) if column.dtype.is_float() else column


def _period(dates: pl.Series, period: str) -> pl.Series:
    return dates.to_frame("created").select(PERIODS[period]).to_series()


def _with_posts_value(column: pl.Series, post: np.ndarray) -> pl.Series:
    """What only posts have, such as a flair, holds for their whole threads."""
    is_reply = post != np.arange(len(post))
    return column[post] if column.filter(is_reply).is_null().all() else column


def _in_ranges(column: pl.Series, bins: int | None) -> pl.Series:
    """Numbers cut into ranges of about equally many messages, if that was asked or they are measurements."""
    if not column.dtype.is_numeric():
        return column
    values = column.drop_nulls().cast(pl.Float64).to_numpy()
    is_measured = (values != values.round()).any() and len(np.unique(values)) > _MAX_VALUES
    if bins is None and not is_measured:
        return column
    tops = np.unique(np.quantile(values, np.linspace(0, 1, (bins or _BINS) + 1)[1:], method="inverted_cdf"))
    ordered = np.sort(values)
    bottoms = ordered[np.r_[0, np.searchsorted(ordered, tops[:-1], "right")]]
    for digits in (4, 17):
        ends = [dict.fromkeys(_number(end, digits) for end in pair) for pair in zip(bottoms, tops)]
        labels = [" to ".join(pair) for pair in ends]
        if len(set(labels)) == len(labels):
            break
    place = pl.Series(np.searchsorted(tops, column.cast(pl.Float64).fill_null(tops[0]).to_numpy()))
    return pl.Series(labels, dtype=pl.Enum(labels)).gather(place.set(column.is_null(), None))


def _number(value: float, digits: int) -> str:
    return f"{value:.0f}" if value.is_integer() or abs(value) >= 10**digits else f"{value:.{digits}g}"


def with_columns[R: Record](fit: R, data: Any) -> R:
    """A fit whose messages also have the columns of a user's own table."""
    return replace(fit, corpus=Corpus(replace(fit.corpus.contents, table=_joined(fit.corpus.table, data))))


def _joined(table: pl.DataFrame, data: Any) -> pl.DataFrame:
    """With the columns of a user's own table, which has a row for each message, thread or author."""
    own = plain_table(data, _KEYS)
    key = next((key for key in _KEYS if key in own.columns), None)
    if key is None:
        raise InputError(
            f"to join your table to the messages, give it a column {' or '.join(_KEYS)}; "
            f"it has {', '.join(own.columns)}."
        )
    own = own.drop_nulls(key).drop({*_KEYS} - {key}, strict=False)
    own = own.unique(maintain_order=True)
    if len(twice := own.filter(pl.col(key).is_duplicated())):
        raise InputError(f"your table has two different rows for the {key} {twice[key][0]!r}. Keep one.")
    if not table[key].is_in(own[key].implode()).any():
        example = table[key].drop_nulls().first()
        raise InputError(f"no {key} of your table is among the fit's, which look like {example!r}.")
    table = table.drop(set(own.columns) - {key}, strict=False)
    return table.join(own, key, "left", maintain_order="left")

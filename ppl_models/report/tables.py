"""The page's tables. Each column says what it means, and each table carries its own CSV."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import KW_ONLY, dataclass
from functools import partial
from typing import Any, ClassVar
from urllib.parse import quote

import numpy as np
import polars as pl
from markupsafe import Markup, escape

from ppl_models.analysis.export import csv_text
from ppl_models.report.wording import MISSING, fixed, plain
from ppl_models.text import short, visible

type Row = Mapping[str, Any]

MAX_ROWS = 200
_MAX_AUTHOR = 100


def topic_link(number: int, name: str, prefix: str = "topic") -> Markup:
    link = Markup('<a class="topic" href="#{}-{}"><i>{}</i> <bdi>{}</bdi></a>')
    return link.format(prefix, number, number, visible(name))


def author_link(name: str | None) -> Markup:
    if name is None:
        return Markup('<span class="unknown">unknown author</span>')
    return Markup('<a class="author" href="#people"><bdi>{}</bdi></a>').format(author_name(name))


def author_name(name: str) -> str:
    return short(name, _MAX_AUTHOR)


@dataclass(frozen=True)
class Column:
    """The frame's column `key`. An empty `meaning` is for a heading that says it all."""

    key: str
    heading: str
    meaning: str = ""
    style: ClassVar[str] = "text"

    def cells(self, rows: Sequence[Row]) -> list[Markup]:
        return [self.cell(row) for row in rows]

    def cell(self, row: Row) -> Markup:
        return escape(plain(row[self.key]))


@dataclass(frozen=True)
class Word(Column):
    style = "word"


@dataclass(frozen=True)
class Author(Column):
    def cell(self, row: Row) -> Markup:
        return author_link(row[self.key])


@dataclass(frozen=True)
class Topic(Column):
    """Links to the cards whose addresses begin with `prefix`. `name` is the column that has their names."""

    _: KW_ONLY
    name: str = "name"
    prefix: str = "topic"

    def cell(self, row: Row) -> Markup:
        number = row[self.key]
        return Markup(MISSING) if number is None else topic_link(number, row[self.name], self.prefix)


@dataclass(frozen=True)
class Drawn(Column):
    """Cells that a function makes from the whole row."""

    _: KW_ONLY
    draw: Callable[[Row], Markup]

    def cell(self, row: Row) -> Markup:
        return self.draw(row)


@dataclass(frozen=True)
class Number(Column):
    """With its interval below it, if `bounds` names the columns that hold one."""

    _: KW_ONLY
    write: Callable[[Any], str] = plain
    bounds: tuple[str, str] | None = None
    style = "number"

    def cell(self, row: Row) -> Markup:
        if row[self.key] is None:
            return Markup(MISSING)
        value = escape(self.write(row[self.key]))
        if (ends := self.ends(row)) is None:
            return value
        return value + Markup(" <small>{} to {}</small>").format(*map(self.write, ends))

    def ends(self, row: Row) -> tuple[float, float] | None:
        low, high = (row[key] for key in self.bounds) if self.bounds else (None, None)
        return None if low is None or high is None else (low, high)


@dataclass(frozen=True)
class Bar(Number):
    """A number that is also drawn, as a bar from 0 with a whisker for its interval."""

    style = "drawn"

    def cells(self, rows: Sequence[Row]) -> list[Markup]:
        values = [value for row in rows for value in (row[self.key], *(self.ends(row) or ()))]
        finite = [value for value in values if value is not None and np.isfinite(value)]
        least, most = min([0, *finite]), max([0, *finite])

        def place(value: float) -> float:
            return round(3 + 94 * (min(max(value, least), most) - least) / (most - least or 1), 1)

        cell = Markup('<span>{}</span><svg class="mark" aria-hidden="true">{}</svg>')
        return [
            cell.format(self.cell(row), Markup("" if row[self.key] is None else self._mark(row, place)))
            for row in rows
        ]

    def _mark(self, row: Row, place: Callable[[float], float]) -> str:
        start, end = sorted([place(0), place(row[self.key])])
        return f'<rect x="{start}%" y="2" width="{end - start:.1f}%" height="10"/>{self._whisker(row, place)}'

    def _whisker(self, row: Row, place: Callable[[float], float]) -> str:
        ends = self.ends(row)
        return "" if ends is None else f'<line x1="{place(ends[0])}%" x2="{place(ends[1])}%" y1="7" y2="7"/>'


@dataclass(frozen=True)
class Difference(Bar):
    """Drawn as a dot, which is filled if its interval keeps clear of 0."""

    def _mark(self, row: Row, place: Callable[[float], float]) -> str:
        low, high = self.ends(row) or (0, 0)
        zero = f'<line class="zero" x1="{place(0)}%" x2="{place(0)}%" y1="-2" y2="16"/>'
        fill = "" if low > 0 or high < 0 else ' class="open"'
        return f'{zero}{self._whisker(row, place)}<circle{fill} cx="{place(row[self.key])}%" cy="7" r="4"/>'


@dataclass(frozen=True, eq=False)
class Table:
    """The page shows the first `limit` rows of `frame`. The CSV is of the whole frame, or else of `exported`."""

    title: str
    frame: pl.DataFrame
    columns: Sequence[Column]
    note: str = ""
    limit: int = MAX_ROWS
    exported: pl.DataFrame | None = None

    @property
    def rows(self) -> list[tuple[Markup, ...]]:
        rows = self.frame.head(self.limit).fill_nan(None).to_dicts()
        return list(zip(*(column.cells(rows) for column in self.columns)))

    @property
    def csv_frame(self) -> pl.DataFrame:
        return self.frame if self.exported is None else self.exported

    @property
    def is_figure(self) -> bool:
        return any(isinstance(column, Bar) for column in self.columns)


def csv_address(frame: pl.DataFrame) -> str:
    """The frame as an address that a browser downloads, even if it runs no script."""
    rounded = frame.with_columns(pl.selectors.float().cast(pl.Float64).round_sig_figs(7))
    return "data:text/csv;charset=utf-8," + quote(
        csv_text(rounded, tidy=True), safe=",:/@=", errors="replace"
    )


def explained(title: str, frame: pl.DataFrame, meanings: Mapping[str, tuple[str, str]], **more: Any) -> Table:
    """Of the frame's columns that have a heading and a meaning in `meanings`, in that order."""
    columns = [_column(frame, key, *meanings[key]) for key in meanings if key in frame.columns]
    return Table(title, frame, columns, **more)


def _column(frame: pl.DataFrame, key: str, heading: str, meaning: str) -> Column:
    column = frame[key]
    if key == "topic" and "name" in frame.columns:
        return Topic(key, heading, meaning)
    if not column.dtype.is_float():
        return (Number if column.dtype.is_numeric() else Column)(key, heading, meaning)
    return Number(key, heading, meaning, write=writer_for(column))


def writer_for(column: pl.Series) -> Callable[[float], str]:
    """Three digits of the largest number, and as many decimals in the others, so that they line up."""
    largest = max(column.filter(column.is_finite()).abs(), default=0) or 1
    return partial(fixed, decimals=int(np.clip(2 - np.floor(np.log10(largest)), 0, 6)))

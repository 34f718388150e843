"""Figures, tables and text in the forms that the templates take."""

import base64
from dataclasses import dataclass
from typing import Any

import polars as pl
from matplotlib.figure import Figure

from ppl_models import plot_style
from ppl_models.text import short

_MAX_ROWS = 200


@dataclass(frozen=True)
class Picture:
    source: str
    width: int
    title: str
    caption: str

    @classmethod
    def of(cls, figure: Figure, title: str, caption: str = "") -> "Picture":
        source = "data:image/svg+xml;base64," + base64.b64encode(plot_style.svg(figure).encode()).decode()
        return cls(source, round(figure.get_figwidth() * 100), title, caption)


@dataclass(frozen=True)
class Table:
    """`kinds` has a class for each column, and `more` counts the rows left out."""

    columns: list[str]
    kinds: list[str]
    rows: list[list[str]]
    more: int

    @classmethod
    def of(cls, frame: pl.DataFrame) -> "Table":
        rows = [[cell(value) for value in row] for row in frame.head(_MAX_ROWS).rows()]
        kinds = [
            "number" if column.dtype.is_numeric() else "prose" if _longest(rows, n) > 40 else "word"
            for n, column in enumerate(frame)
        ]
        return cls([name.replace("_", " ") for name in frame.columns], kinds, rows, len(frame) - len(rows))


def _longest(rows: list[list[str]], column: int) -> int:
    return max((len(row[column]) for row in rows), default=0)


def cell(value: Any) -> str:
    if isinstance(value, bool):
        return "yes" if value else "no"
    if isinstance(value, float):
        return (
            f"{value:,.0f}" if abs(value) >= 1000 else f"{value:.1f}" if abs(value) >= 100 else f"{value:.3g}"
        )
    if isinstance(value, int):
        return f"{value:,}"
    return "–" if value is None else short(str(value), 300)


def percent(value: float | None) -> str:
    if value is None or value != value:
        return "–"
    return f"{value:.1%}" if value < 0.0995 else f"{value:.0%}"

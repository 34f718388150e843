"""The result of `diagnose`."""

import html
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from typing import Any

import polars as pl

from ppl_models.html_tables import html_table
from ppl_models.text import printable, table_lines, without_empty_columns

TITLES = {
    "variants": "Variants",
    "chains": "Within each chain",
    "moves": "Moves of the assignments",
    "rhat": "Between aligned chains",
    "ranges": "Range across chains",
    "topics": "Topics",
    "predictive": "Posterior predictive checks",
}


@dataclass(frozen=True, eq=False, repr=False)
class Diagnosis:
    """The tables, whose columns are in `columns.COLUMNS`, and `passed` are about the first fit.

    `variants` has a row for every fit, and `others` holds the later fits' own diagnoses by name.
    """

    verdict: str
    passed: bool
    chains: pl.DataFrame
    rhat: pl.DataFrame
    moves: pl.DataFrame
    topics: pl.DataFrame
    ranges: pl.DataFrame
    predictive: pl.DataFrame
    variants: pl.DataFrame
    skipped: tuple[str, ...] = ()  # a sentence for each check that could not be made
    others: Mapping[str, "Diagnosis"] = field(default_factory=dict)

    def tables(self) -> Iterator[tuple[str, pl.DataFrame]]:
        """Each table that has something to say, with its title and without its empty columns."""
        for name, title in TITLES.items():
            frame = getattr(self, name)
            if len(frame) > (name == "variants"):
                yield title, without_empty_columns(frame)

    def __str__(self) -> str:
        parts = ["\n  ".join([title, *table_lines(frame, _cell)]) for title, frame in self.tables()]
        closing = [*self.skipped, *self.verdict.splitlines()]
        return "\n\n".join([*parts, "\n".join(map(printable, closing))])

    __repr__ = __str__

    def _repr_html_(self) -> str:
        parts = [
            html_table(title, ([*map(_cell, row)] for row in frame.rows()), frame.columns)
            for title, frame in self.tables()
        ]
        parts += [f"<p>{html.escape(line)}</p>" for line in (*self.skipped, *self.verdict.splitlines())]
        return f"<div>{''.join(parts)}</div>"


def _cell(value: Any) -> str:
    if isinstance(value, bool):
        return "yes" if value else "no"
    if isinstance(value, float):
        return f"{value:.0f}" if abs(value) >= 100 else f"{value:.3g}"
    return "" if value is None else printable(str(value))

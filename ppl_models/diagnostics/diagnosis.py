"""The result of `diagnose`."""

import html
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from typing import Any

import polars as pl

from ppl_models.diagnostics.statuses import Outcome
from ppl_models.html_tables import html_table
from ppl_models.text import printable, table_lines, without_empty_columns

TITLES = {
    "variants": "Variants",
    "chains": "Within each chain",
    "moves": "Moves of the assignments",
    "rhat": "Between aligned chains",
    "ranges": "Range across chains",
    "topics": "Topics",
    "matches": "Matched topics",
    "predictive": "Posterior predictive checks",
    "disagreements": "Disagreements",
    "sites": "What can be quoted",
}
_SHOWN_DISAGREEMENTS = 10  # of each site


@dataclass(frozen=True, eq=False, repr=False)
class Diagnosis:
    """The outcome, its reason and the tables, whose columns are in `columns.COLUMNS`, are about the first fit.

    `reason` says why it has failed or was not checked, or what a pass leaves out.
    `variants` has a row for every fit, and `others` holds the later fits' own diagnoses by name.
    """

    verdict: str
    outcome: Outcome
    reason: str
    chains: pl.DataFrame
    rhat: pl.DataFrame
    moves: pl.DataFrame
    topics: pl.DataFrame
    ranges: pl.DataFrame
    predictive: pl.DataFrame
    sites: pl.DataFrame
    disagreements: pl.DataFrame
    matches: pl.DataFrame
    variants: pl.DataFrame
    skipped: tuple[str, ...] = ()  # a sentence for each check that could not be made
    others: Mapping[str, "Diagnosis"] = field(default_factory=dict)

    def __post_init__(self) -> None:
        object.__setattr__(self, "outcome", Outcome(self.outcome))

    @property
    def passed(self) -> bool:
        """False for a fit that has failed, and also for one that could not be checked."""
        return self.outcome is Outcome.PASSED

    def tables(self) -> Iterator[tuple[str, pl.DataFrame]]:
        """Each table that has something to say, with its title and without its empty columns."""
        for name, title in TITLES.items():
            frame = getattr(self, name)
            if name == "disagreements":
                frame = frame.filter(pl.int_range(pl.len()).over("site") < _SHOWN_DISAGREEMENTS)
                title += ", the worst of each site" * (len(frame) < len(self.disagreements))
            if len(frame) > (name == "variants"):
                yield title, without_empty_columns(frame)

    def __str__(self) -> str:
        parts = ["\n  ".join([title, *table_lines(frame, _cell)]) for title, frame in self.tables()]
        closing = [*self.skipped, *self.verdict.splitlines()]
        return "\n\n".join([*parts, "\n".join(map(printable, closing))])

    __repr__ = __str__

    def _repr_html_(self) -> str:
        parts = [f"<p>{html.escape(line)}</p>" for line in (*self.verdict.splitlines(), *self.skipped)]
        parts += [
            html_table(title, ([*map(_cell, row)] for row in frame.rows()), frame.columns)
            for title, frame in self.tables()
        ]
        return f"<div>{''.join(parts)}</div>"


def _cell(value: Any) -> str:
    if isinstance(value, bool):
        return "yes" if value else "no"
    if isinstance(value, float):
        return f"{value:.0f}" if abs(value) >= 100 else f"{value:.3g}"
    return "" if value is None else printable(str(value))

"""Each topic's share over time, and where to draw it."""

from dataclasses import dataclass
from datetime import date
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
import polars as pl
from markupsafe import Markup
from matplotlib.ticker import MaxNLocator

from ppl_models.analysis import assignments
from ppl_models.analysis.cells import PERIODS
from ppl_models.analysis.intervals import MIN_THREADS
from ppl_models.analysis.prevalence import prevalence
from ppl_models.record.record import Record
from ppl_models.report.wording import counted, percent

_LENGTHS = {"day": "1d", "week": "1w", "month": "1mo", "quarter": "1q", "year": "1y"}
_MIN_PERIODS, _MAX_PERIODS, _AMPLE_THREADS, _MOST = 3, 40, 50, 0.8


class Point(NamedTuple):
    """`x` and `y` are in percent of the plot, from its top left."""

    x: float
    y: float
    text: str


@dataclass(frozen=True, eq=False)
class Trend:
    """One topic's rows of `prevalence` by `period`. Thin periods are not drawn."""

    period: str
    frame: pl.DataFrame
    places: dict[Any, float]

    @cached_property
    def _drawn(self) -> pl.DataFrame:
        return self.frame.filter(pl.col(self.period).is_in(list(self.places)))

    @cached_property
    def _ticks(self) -> np.ndarray:
        return MaxNLocator(4, steps=[1, 2, 5, 10]).tick_values(0, max(*self._drawn["high"], 0.001))

    def _heights(self, column: str) -> list[float]:
        return (100 - 100 * self._drawn[column].to_numpy() / self._ticks[-1]).round(1).tolist()

    def _corners(self, column: str) -> list[str]:
        return [f"{x},{y}" for x, y in zip(self.places.values(), self._heights(column))]

    @property
    def line(self) -> str:
        return " ".join(self._corners("share"))

    @property
    def band(self) -> str:
        return " ".join(self._corners("high") + self._corners("low")[::-1])

    @property
    def points(self) -> list[Point]:
        rows = self._drawn.select(self.period, "share", "low", "high", "threads").rows()
        return [
            Point(
                x,
                y,
                f"{self._written(when)}: {percent(share)} ({percent(low)} to {percent(high)}), {threads:,} threads",
            )
            for x, y, (when, share, low, high, threads) in zip(
                self.places.values(), self._heights("share"), rows
            )
        ]

    @property
    def grid(self) -> list[Point]:
        return [
            Point(0, round(100 - 100 * at / self._ticks[-1], 1), f"{100 * at:.4g}%") for at in self._ticks
        ]

    @property
    def labels(self) -> list[Point]:
        """The first period, the last, and between them all of a few years, or else the one in the middle."""
        first, *between, last = (Point(x, 100, self._written(level)) for level, x in self.places.items())
        if self.period == "year" and min(np.diff(list(self.places.values()))) >= 20:
            return [first, *between, last]
        middle = sorted((p for p in between if 42 <= p.x <= 58), key=lambda point: abs(point.x - 50))
        return [first, *middle[:1], last]

    @property
    def summary(self) -> str:
        ordered = self._drawn.sort("share").select("share", self.period)
        (least, then), (most, when) = ordered.row(0), ordered.row(-1)
        return f"Highest: {percent(most)} ({self._written(when)}). Lowest: {percent(least)} ({self._written(then)})."

    def _written(self, level: Any) -> str:
        if self.period == "month":
            return f"{date.fromisoformat(f'{level}-01'):%b %Y}"
        return f"{level.day} {level:%b %Y}" if isinstance(level, date) else str(level).replace("-", " ")

    @property
    def note(self) -> str:
        threads = self._drawn["threads"]
        text = (
            f"The band is a 90% interval. Each point rests on {min(threads):,} to {max(threads):,} threads."
        )
        if left_out := len(self.frame) - len(self.places):
            part = 1 - sum(self._drawn["messages"]) / sum(self.frame["messages"])
            text += f" Not drawn, for too few threads: {counted(left_out, self.period)}"
            text += f", with {percent(part)} of the messages."
        return text

    @property
    def spark(self) -> Markup:
        """The line alone, for the list of topics."""
        return Markup(
            '<svg class="spark" viewBox="0 0 100 100" preserveAspectRatio="none" role="img" aria-label="{}">'
            '<polygon points="0,100 {} 100,100"/><polyline points="{}"/></svg>'
        ).format(self.summary, self.line, self.line)


def trends(fit: Record) -> dict[int, Trend]:
    """By topic. There is none unless two periods have enough threads."""
    dated = fit.corpus.table.filter(assignments.lengths(fit) > 0).select("created", "thread_id").drop_nulls()
    if (chosen := _division(fit, dated)) is None:
        return {}
    period, frame = chosen.period, chosen.frame
    start = pl.col("created").dt.truncate(_LENGTHS[period]).dt.epoch("s")
    starts = dated.select(level=PERIODS[period], start=start).unique().sort("start")
    levels, seconds = starts.filter(pl.col("level").is_in(chosen.solid[period].implode()))
    places = dict(zip(levels, (100 * (seconds - seconds[0]) / (seconds[-1] - seconds[0])).round(1)))
    return {part["topic"][0]: Trend(period, part, places) for part in frame.partition_by("topic")}


class _Division(NamedTuple):
    """`solid` has a row for each period that is not thin. They hold the part `coverage` of the messages."""

    period: str
    frame: pl.DataFrame
    solid: pl.DataFrame
    coverage: float


def _division(fit: Record, dated: pl.DataFrame) -> _Division | None:
    """By the shortest period that gives most messages ample company, or else by the one that leaves out fewest."""
    tried = []
    for period, length in _LENGTHS.items():
        threads = dated.group_by(pl.col("created").dt.truncate(length)).agg(n=pl.n_unique("thread_id"))["n"]
        # A table's own column of that name comes before the period.
        if period in fit.corpus.table.columns or not 2 <= (threads >= MIN_THREADS).sum() <= _MAX_PERIODS:
            continue
        frame = prevalence(fit, period).drop_nulls(period)
        solid = frame.unique(period).filter(~pl.col("thin"))
        if len(solid) >= 2:
            tried.append(_Division(period, frame, solid, float(solid["messages"].sum()) / len(dated)))
            ample = solid.filter(pl.col("threads") >= _AMPLE_THREADS)["messages"].sum()
            if len(solid) >= _MIN_PERIODS and ample >= _MOST * len(dated):
                return tried[-1]
    return max(tried, key=lambda one: (len(one.solid) >= _MIN_PERIODS, one.coverage), default=None)

"""Where to draw the changes of topic: a ribbon from each topic on the left to those that follow it on the right.

Heights are in pixels and the ribbons stretch to any width, so the figure fits a phone while its text keeps its size.
"""

import textwrap
import unicodedata
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import polars as pl

from ppl_models.report.wording import count, counted
from ppl_models.text import visible

MAX_RIBBONS, _MAX_NODES = 24, 14
_THICKEST, _LINE, _GAP, _CHARACTERS, _SWEEPS = 26, 14, 9, 15, 4


class Change(NamedTuple):
    source: int
    target: int
    times: float
    is_clear: bool


class Node(NamedTuple):
    """Its bar begins at `top`, and its first line of text stands at `baseline`."""

    number: int
    lines: list[str]
    top: float
    height: float
    baseline: float


class Ribbon(NamedTuple):
    """`start` and `end` are the heights of its upper edge."""

    change: Change
    start: float
    end: float
    thickness: float
    text: str

    @property
    def path(self) -> str:
        """Over a width of 100."""
        left, right, more = self.start, self.end, self.thickness
        upper = f"M0,{left:.1f}C55,{left:.1f} 45,{right:.1f} 100,{right:.1f}"
        return f"{upper}v{more:.1f}C45,{right + more:.1f} 55,{left + more:.1f} 0,{left + more:.1f}z"

    @property
    def label(self) -> str:
        """The count, if it has room."""
        return count(self.change.times) if self.thickness >= 10 else ""


class Ribbons(NamedTuple):
    sources: list[Node]
    targets: list[Node]
    ribbons: list[Ribbon]
    height: float

    @classmethod
    def of(cls, frame: pl.DataFrame, names: Sequence[str]) -> "Ribbons":
        """`frame` has source, target, count and clear, with the changes that matter most first."""
        changes: list[Change] = []
        for row in frame.select("source", "target", "count", "clear").iter_rows():
            wider = [*changes, Change(*row)]
            if len(changes) < MAX_RIBBONS and all(
                len({c[side] for c in wider}) <= _MAX_NODES for side in (0, 1)
            ):
                changes = wider
        if not changes:
            return cls([], [], [], 0)
        scale = _THICKEST / max(change.times for change in changes)
        sides = [{k: scale * total for k, total in totals.items()} for totals in _untangled(changes)]
        lines = {k: _wrapped(f"{k} {visible(names[k])}") for side in sides for k in side}
        rooms = [{k: max(bar, _LINE * len(lines[k]), 24) + _GAP for k, bar in side.items()} for side in sides]
        height = round(max(sum(room.values()) for room in rooms))
        sources, targets = (_column(side, room, lines, height) for side, room in zip(sides, rooms))
        return cls(sources, targets, _ribbons(changes, sources, targets, scale, names), height)


def _wrapped(name: str) -> list[str]:
    is_wide = any(unicodedata.east_asian_width(character) in "WF" for character in name)
    return textwrap.wrap(name, _CHARACTERS // 2 + 1 if is_wide else _CHARACTERS)


def _untangled(changes: list[Change]) -> list[dict[int, float]]:
    """Each side's topics with their totals, in an order in which few ribbons cross (Sugiyama's barycentres)."""
    sources, targets = (sorted({change[side] for change in changes}) for side in (0, 1))
    counts = np.zeros((len(sources), len(targets)))
    for change in changes:
        counts[sources.index(change.source), targets.index(change.target)] = change.times
    rows = np.argsort(-counts.sum(axis=1), kind="stable")
    for _ in range(_SWEEPS):
        columns = np.argsort(np.argsort(rows) @ counts / counts.sum(axis=0), kind="stable")
        rows = np.argsort(counts @ np.argsort(columns) / counts.sum(axis=1), kind="stable")
    return [
        {sources[at]: counts[at].sum() for at in rows},
        {targets[at]: counts[:, at].sum() for at in columns},
    ]


def _column(
    bars: dict[int, float], rooms: dict[int, float], lines: dict[int, list[str]], height: float
) -> list[Node]:
    nodes, y, stretch = [], 0.0, height / sum(rooms.values())
    for number, bar in bars.items():
        middle, y = y + rooms[number] * stretch / 2, y + rooms[number] * stretch
        baseline = middle + 4 - _LINE * (len(lines[number]) - 1) / 2
        nodes.append(
            Node(number, lines[number], round(middle - bar / 2, 1), round(bar, 1), round(baseline, 1))
        )
    return nodes


def _ribbons(
    changes: list[Change], sources: list[Node], targets: list[Node], scale: float, names: Sequence[str]
) -> list[Ribbon]:
    """Along each bar they lie in the order of their other ends. Those that stand out come last, and so lie on top."""
    starts, ends = ({node.number: node.top for node in side} for side in (sources, targets))
    left, right, ribbons = dict(starts), dict(ends), []
    for change in sorted(changes, key=lambda one: (starts[one.source], ends[one.target])):
        source, target, thickness = change.source, change.target, change.times * scale
        text = visible(f"{names[source]} → {names[target]}: {counted(change.times, 'time')}")
        ribbons.append(Ribbon(change, left[source], right[target], thickness, text))
        left[source] += thickness
        right[target] += thickness
    return sorted(ribbons, key=lambda ribbon: ribbon.change.is_clear)

"""Estimates as lines with bands, along periods or numbers."""

from collections.abc import Sequence
from datetime import date

import numpy as np
import polars as pl
from matplotlib.axes import Axes
from matplotlib.dates import AutoDateLocator, ConciseDateFormatter
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from ppl_models import plot_style
from ppl_models.paper.print_style import (
    FONT_SIZE,
    GREYS,
    LINES,
    MARKERS,
    add_legend,
    blank_figure,
    label_scale,
    legend_keys,
    make_plain,
    marks,
)

PANEL = 0.95  # inches


def axis_places(column: pl.Series) -> np.ndarray | None:
    """Where numbers, dates, months and quarters lie on an axis."""
    if column.dtype.is_numeric() or column.dtype == pl.Date:
        return column.to_numpy()
    if column.dtype != pl.String or not column.str.contains(r"^[1-9]\d{3}-(Q[1-4]|0[1-9]|1[0-2])$").all():
        return None
    months = (3 * int(text[6]) - 1 if text[5] == "Q" else int(text[5:]) for text in column)
    return np.array([date(int(text[:4]), month, 15) for text, month in zip(column, months)], "datetime64[D]")


def trend_plot(
    table: pl.DataFrame, along: str, levels: Sequence[str], value: str, label: str, width: float
) -> Figure:
    """A panel for each topic, on a scale of its own. Margins are set by hand, since solving for them takes seconds."""
    table = marks(table, levels, value, place=axis_places(table[along])).sort(
        "topic", "place", maintain_order=True
    )
    series, panels = sorted(set(table["series"])), table.partition_by("topic")
    keys = legend_keys(series if levels else [], table["thin"].any(), lines=True)
    across = min(max(int(width / 1.6), 1), len(panels))
    down, above = -(-len(panels) // across), 0.2 + 0.15 * -(-len(keys) // 2)
    each = PANEL if across > 1 else 1.6 * PANEL
    height = above + each * down
    figure = blank_figure(width, height, False)
    cell = (width - 0.17) / across
    for place, panel in enumerate(panels):
        left, bottom = 0.5 + cell * (place % across), height - above - each * (place // across + 1) + 0.36
        axes = figure.add_axes((left / width, bottom / height, (cell - 0.45) / width, (each - 0.36) / height))
        make_plain(axes)
        axes.set_title(
            plot_style.label(panel["name"][0], int(15 * cell)), size=FONT_SIZE, pad=3, loc="right", y=1
        )
        _panel(axes, panel, series, value)
    figure.text(0.02 / width, 0.5, label, size=FONT_SIZE, rotation=90, va="center")
    figure.text(0.55, 0.04 / height, plot_style.label(along), size=FONT_SIZE, ha="center")
    add_legend(figure, keys, "upper right")
    return figure


def _panel(axes: Axes, panel: pl.DataFrame, series: Sequence[str], value: str) -> None:
    for name, grey, line, marker in zip(series, GREYS, LINES, MARKERS):
        rows = panel.filter(series=name)
        x, y, low, high, thin = (
            rows[column].to_numpy() for column in ("place", value, "low", "high", "thin")
        )
        axes.fill_between(x, low, high, color=grey, alpha=0.2, linewidth=0)
        axes.plot(x, y, color=grey, linestyle=line, linewidth=0.9)
        axes.plot(
            x[thin], y[thin], marker, color=grey, markerfacecolor="1", markersize=2.5, markeredgewidth=0.5
        )
    # The wide bands of thin cells would flatten the rest.
    sure = panel if panel["thin"].all() else panel.filter(~pl.col("thin"))
    low, high = min(0, sure["low"].to_numpy().min()), max(1e-4, sure["high"].to_numpy().max())
    axes.set_ylim(1.1 * low, 1.1 * high)
    axes.margins(x=0.02)
    axes.yaxis.set_major_locator(MaxNLocator(4, steps=[1, 2, 5, 10]))
    label_scale(axes.yaxis, value)
    if value != "share":
        axes.axhline(0, color="0.5", linewidth=0.5, zorder=0)
    if panel["place"].dtype == pl.Date:
        locator = AutoDateLocator(minticks=2, maxticks=4)
        axes.xaxis.set(
            major_locator=locator, major_formatter=ConciseDateFormatter(locator, show_offset=False)
        )
    else:
        axes.xaxis.set_major_locator(MaxNLocator(3, integer=panel["place"].dtype.is_integer()))
        axes.xaxis.set_major_formatter("{x:g}")

"""Estimates as dots with bars, in a row for each topic."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import polars as pl
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.ticker import MaxNLocator

from ppl_models.paper.print_style import (
    FONT_SIZE,
    GREYS,
    MARKERS,
    add_legend,
    blank_figure,
    label_scale,
    legend_keys,
    make_plain,
    marks,
)

ROW = 0.135  # inches
_TICK: dict[str, Any] = {"color": "0", "linestyle": "", "marker": "|", "markersize": 6, "mew": 0.6}


def rows_a_topic(series: int) -> float:
    return series + 1.3 if series > len(MARKERS) else max(1.0, 0.3 + 0.55 * series)


def dot_plot(
    table: pl.DataFrame,
    levels: Sequence[str],
    value: str,
    label: str,
    width: float,
    fitted: Callable[[str], str],
    baseline: str | None = None,
) -> Figure:
    """A row for each topic, with a mark for each series; with many series, a row for each under the topic's name.

    `baseline` names a column to draw as a tick beside each mark.
    """
    table = marks(table, levels, value, baseline=pl.col(baseline) if baseline else None)
    series = table["series"].unique(maintain_order=True).to_list()
    order = (
        table.group_by("topic", "name", maintain_order=True).agg(pl.mean(value)).sort(value, descending=True)
    )
    step, stacked = rows_a_topic(len(series)), len(series) > len(MARKERS)
    tops = {topic: step * place for place, topic in enumerate(order["topic"])}
    offsets = (
        np.arange(len(series)) + 1.0 if stacked else 0.55 * (np.arange(len(series)) - (len(series) - 1) / 2)
    )
    keys = legend_keys([] if stacked or not levels else series, table["thin"].any(), lines=False)
    keys += [Line2D([], [], **_TICK, label=baseline)] if baseline else []
    figure = blank_figure(width, 0.55 + ROW * step * max(len(tops), 1) + 0.15 * -(-len(keys) // 2), True)
    axes = figure.add_subplot()
    make_plain(axes)
    ticks = [(tops[topic], fitted(name)) for topic, name in order.select("topic", "name").rows()]
    for number, name in enumerate(series):
        rows, style = table.filter(series=name), 0 if stacked else number
        y = np.array([tops[topic] for topic in rows["topic"]]) + offsets[number]
        axes.hlines(y, rows["low"].to_numpy(), rows["high"].to_numpy(), color=GREYS[style], linewidth=0.8)
        faces = np.where(rows["thin"], "1", GREYS[style]).tolist()
        axes.scatter(
            rows[value],
            y,
            9,
            faces,
            marker=MARKERS[style],
            edgecolors=GREYS[style],
            linewidths=0.6,
            zorder=3,
        )
        if baseline:
            axes.plot(rows["baseline"].to_numpy(), y, **_TICK)
        ticks += [(at, fitted(name)) for at in y] * stacked
    axes.set_yticks([at for at, _ in ticks], [text for _, text in ticks])
    for heading in axes.get_yticklabels()[: len(tops) * stacked]:
        heading.set_fontweight("bold")
    axes.tick_params(axis="y", length=0)
    last = step * max(len(tops) - 1, 0) + offsets.max(initial=0)
    axes.set_ylim(last + 0.7, offsets.min(initial=0) - 0.7)
    axes.xaxis.set_major_locator(MaxNLocator(4))
    label_scale(axes.xaxis, value)
    if value == "share":
        axes.set_xlim(left=0)
    else:
        axes.axvline(0, color="0.5", linewidth=0.5, zorder=0)
    axes.set_xlabel(label, size=FONT_SIZE, loc="right")
    add_legend(figure, keys, "outside upper right")
    return figure

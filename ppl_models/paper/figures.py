"""A study's tables as figures for print, as wide as a journal's column."""

from collections.abc import Sequence

import numpy as np
import polars as pl
from matplotlib.figure import Figure

from ppl_models import plot_style
from ppl_models.errors import InputError
from ppl_models.paper.dot_plots import ROW, dot_plot, rows_a_topic
from ppl_models.paper.print_style import FONT_SIZE, LINES, blank_figure, level_text, make_plain
from ppl_models.paper.trend_plots import PANEL, axis_places, trend_plot

COLUMN, _PAGE = 3.4, 8.0  # inches


def shares(table: pl.DataFrame, width: float = COLUMN) -> Figure:
    """A table from `prevalence`: trends with bands if it is by a period or by numbers, and otherwise dots with bars."""
    return _drawn(table, "share", "share of the talk", width)


def differences(table: pl.DataFrame, width: float = COLUMN) -> Figure:
    """A table from `contrast`, as a forest plot, or as trends if it is within periods."""
    reference = plot_style.label(level_text(table.columns[2], table["reference"][0]), 24)
    return _drawn(table, "difference", f"difference from {reference}, in points", width)


def edges(table: pl.DataFrame, n: int = 20, width: float = COLUMN) -> Figure:
    """Of `Flow.edges`, the `n` commonest changes of topic: their shares, with a tick at that of shuffled replies.

    Shuffling keeps a thread's topics together, so even a true change may not exceed its tick.
    """
    number = pl.struct("source", "target").rank("dense")
    names = [
        f"{plot_style.label(a, 17)} → {plot_style.label(b, 17)}"
        for a, b in table.select("source_name", "target_name").rows()
    ]
    levels = table.columns[4 : table.columns.index("probability")]
    rows = table.select(
        *levels,
        *("shuffled", "count", "low", "high", "thin"),
        topic=number,
        name=pl.Series(names, dtype=pl.String),
        share="counted",
    ).drop_nulls("share")
    best = (
        rows.sort(pl.sum("count").over("topic"), descending=True)["topic"].unique(maintain_order=True).head(n)
    )
    rows = rows.filter(pl.col("topic").is_in(best.implode()))
    return dot_plot(rows, levels, "share", "of the replies to the first topic", width, str, "shuffled")


def pages(table: pl.DataFrame) -> list[pl.DataFrame]:
    """A table from `prevalence` or `contrast`, cut by topic into parts whose figures each fit on a page."""
    value = "share" if "share" in table.columns else "difference"
    levels, topics = _levels(table, value), table["topic"].unique(maintain_order=True)
    each = PANEL / 2 if _along(table, levels, value) else ROW * rows_a_topic(len(table) // len(topics))
    if each > _PAGE:
        return []
    parts = np.array_split(topics.to_numpy(), -(-len(topics) // int(_PAGE / each)))
    return [table.filter(pl.col("topic").is_in(part.tolist())) for part in parts]


def _levels(table: pl.DataFrame, value: str) -> list[str]:
    return [name for name in table.columns[2 : table.columns.index(value)] if name != "reference"]


def _drawn(table: pl.DataFrame, value: str, label: str, width: float) -> Figure:
    if not 2 <= width <= 20:
        raise InputError(f"width is in inches, from 2 to 20, not {width}.")
    levels = _levels(table, value)
    if along := _along(table, levels, value):
        return trend_plot(
            table.drop_nulls(along), along, [n for n in levels if n != along], value, label, width
        )
    return dot_plot(table, levels, value, label, width, lambda name: plot_style.label(name, int(8 * width)))


def _along(table: pl.DataFrame, levels: Sequence[str], value: str) -> str | None:
    """The column of periods or numbers, if there is one, along which few enough lines can be drawn."""
    for name in levels[value == "difference" :]:
        column, others = table[name].drop_nulls(), [other for other in levels if other != name]
        lines = table.select(others).n_unique() if others else 1
        if column.n_unique() > 2 and axis_places(column) is not None and lines <= len(LINES):
            return name
    return None


def plot_choice(table: pl.DataFrame, width: float = COLUMN) -> Figure:
    """A table from `choose_topics`: a panel for each measure, with a ring round the recommended number of topics."""
    titles = {
        "perplexity": "held-out perplexity (low is good)",
        "coherence": "coherence",
        "exclusivity": "exclusivity",
        "agreement": "agreement between seeds",
    }
    figure, best = blank_figure(width, 0.85 * width, True), table.filter("recommended")
    for axes, (measure, title) in zip(figure.subplots(2, 2).ravel(), titles.items()):
        make_plain(axes)
        axes.plot(
            table["num_topics"].to_numpy(),
            table[measure].to_numpy(),
            "o-",
            color="0",
            linewidth=0.9,
            markersize=2.5,
        )
        axes.scatter(
            best["num_topics"].to_numpy(),
            best[measure].to_numpy(),
            60,
            "none",
            edgecolors="0",
            linewidths=0.6,
        )
        axes.set_title(title, size=FONT_SIZE, loc="right")
        axes.set_xticks(table["num_topics"].gather_every(-(-len(table) // 5)).to_list())
        axes.margins(0.12)
    figure.supxlabel("number of topics", size=FONT_SIZE)
    return figure

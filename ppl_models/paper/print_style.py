"""What the figures for print share: small type, and lines and dots that differ without colour."""

from collections.abc import Sequence
from typing import Any

import polars as pl
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D

from ppl_models import plot_style
from ppl_models.analysis.cells import PERIODS
from ppl_models.errors import InputError

FONT_SIZE = 7  # points
MARKERS = "osD^"
LINES: tuple[Any, ...] = ("-", "--", ":", "-.")
GREYS = ("0", "0.45", "0.15", "0.55")
_MAX_HEIGHT = 60  # inches


def level_text(column: str, value: Any) -> str:
    """What would say nothing by itself, such as a number, comes with its column's name."""
    speaks = value is not None and (column in PERIODS or (isinstance(value, str) and not value[0].isdigit()))
    return str(value) if speaks else f"{column} {'missing' if value is None else value}"


def marks(table: pl.DataFrame, levels: Sequence[str], value: str, **more: Any) -> pl.DataFrame:
    """The columns that are drawn, with what each row's line or dot is called as `series`."""
    rows = table.select(levels).rows() if levels else [()] * len(table)
    series = pl.Series([", ".join(map(level_text, levels, row)) for row in rows], dtype=pl.String)
    return table.select("topic", "name", value, "low", "high", "thin", series=series, **more)


def blank_figure(width: float, height: float, constrained: bool) -> Figure:
    if height > _MAX_HEIGHT:
        raise InputError(
            "that is too much for one figure. Choose some topics, or a column with fewer values."
        )
    return plot_style.blank(width, height, constrained)


def make_plain(axes: Axes) -> None:
    axes.spines[["top", "right"]].set_visible(False)
    axes.spines[["left", "bottom"]].set_linewidth(0.5)
    axes.tick_params(labelsize=FONT_SIZE, width=0.5, length=2, pad=1.5)


def label_scale(axis: Any, value: str) -> None:
    if value == "share":
        plot_style.in_percent(axis)
    else:
        axis.set_major_formatter(
            lambda share, _: f"{round(100 * share, 6) + 0:+g}".replace("-", "−") if share else "0"
        )


def legend_keys(series: Sequence[str], has_thin: bool, lines: bool) -> list[Artist]:
    keys: list[Artist] = [
        Line2D(
            [],
            [],
            color=grey,
            linewidth=0.9,
            markersize=3,
            label=plot_style.label(name, 22),
            linestyle=line if lines else "-",
            marker="" if lines else marker,
        )
        for name, grey, line, marker in zip(series, GREYS, LINES, MARKERS)
    ]
    hollow = Line2D(
        [], [], color="0", linestyle="", marker="o", markersize=3, markerfacecolor="1", label="few threads"
    )
    return keys + [hollow] * has_thin


def add_legend(figure: Figure, keys: Sequence[Artist], place: Any) -> None:
    if keys:
        labels = [
            f" {key.get_label()}" for key in keys
        ]  # Matplotlib would skip one that starts with an underscore
        figure.legend(
            keys,
            labels,
            loc=place,
            ncols=2,
            frameon=False,
            fontsize=FONT_SIZE,
            borderaxespad=0,
            handletextpad=0.2,
        )

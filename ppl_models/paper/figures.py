"""Figures for print. They are as wide as a journal's column, and tell lines and dots apart without colour."""

from collections.abc import Callable, Sequence
from datetime import date
from typing import Any

import numpy as np
import polars as pl
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.dates import AutoDateLocator, ConciseDateFormatter
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.ticker import MaxNLocator

from ppl_models import plot_style
from ppl_models.analysis.cells import PERIODS
from ppl_models.errors import InputError

COLUMN = 3.4  # inches
_SIZE, _ROW, _PANEL, _PAGE = 7, 0.135, 0.95, 8.0  # points, then inches
_MARKERS = "osD^"
_LINES: tuple[Any, ...] = ("-", "--", ":", "-.")
_GREYS = ("0", "0.45", "0.15", "0.55")
_TICK: dict[str, Any] = {"color": "0", "linestyle": "", "marker": "|", "markersize": 6, "mew": 0.6}
_MAX_HEIGHT = 60


def shares(table: pl.DataFrame, width: float = COLUMN) -> Figure:
    """A table from `prevalence`: trends with bands if it is by a period or by numbers, and otherwise dots with bars."""
    return _drawn(table, "share", "share of the talk", width)


def differences(table: pl.DataFrame, width: float = COLUMN) -> Figure:
    """A table from `contrast`, as a forest plot, or as trends if it is within periods."""
    reference = plot_style.label(_text(table.columns[2], table["reference"][0]), 24)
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
    return _dots(rows, levels, "share", "of the replies to the first topic", width, str, "shuffled")


def pages(table: pl.DataFrame) -> list[pl.DataFrame]:
    """A table from `prevalence` or `contrast`, cut by topic into parts whose figures each fit on a page."""
    value = "share" if "share" in table.columns else "difference"
    levels, topics = _levels(table, value), table["topic"].unique(maintain_order=True)
    each = _PANEL / 2 if _along(table, levels, value) else _ROW * _rows_a_topic(len(table) // len(topics))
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
        return _trends(table.drop_nulls(along), along, [n for n in levels if n != along], value, label, width)
    return _dots(table, levels, value, label, width, lambda name: plot_style.label(name, int(8 * width)))


def _along(table: pl.DataFrame, levels: Sequence[str], value: str) -> str | None:
    """The column of periods or numbers, if there is one, along which few enough lines can be drawn."""
    for name in levels[value == "difference" :]:
        column, others = table[name].drop_nulls(), [other for other in levels if other != name]
        lines = table.select(others).n_unique() if others else 1
        if column.n_unique() > 2 and _places(column) is not None and lines <= len(_LINES):
            return name
    return None


def _places(column: pl.Series) -> np.ndarray | None:
    """Where numbers, dates, months and quarters lie on an axis."""
    if column.dtype.is_numeric() or column.dtype == pl.Date:
        return column.to_numpy()
    if column.dtype != pl.String or not column.str.contains(r"^[1-9]\d{3}-(Q[1-4]|0[1-9]|1[0-2])$").all():
        return None
    months = (3 * int(text[6]) - 1 if text[5] == "Q" else int(text[5:]) for text in column)
    return np.array([date(int(text[:4]), month, 15) for text, month in zip(column, months)], "datetime64[D]")


def _text(column: str, value: Any) -> str:
    """What would say nothing by itself, such as a number, comes with its column's name."""
    speaks = value is not None and (column in PERIODS or (isinstance(value, str) and not value[0].isdigit()))
    return str(value) if speaks else f"{column} {'missing' if value is None else value}"


def _series(table: pl.DataFrame, levels: Sequence[str]) -> list[str]:
    """What each row's line or dot is called."""
    rows = table.select(levels).rows() if levels else [()] * len(table)
    return [", ".join(map(_text, levels, row)) for row in rows]


def _rows_a_topic(series: int) -> float:
    return series + 1.3 if series > len(_MARKERS) else max(1.0, 0.3 + 0.55 * series)


def _figure(width: float, height: float, constrained: bool) -> Figure:
    if height > _MAX_HEIGHT:
        raise InputError(
            "that is too much for one figure. Choose some topics, or a column with fewer values."
        )
    return plot_style.blank(width, height, constrained)


def _plain(axes: Axes) -> None:
    axes.spines[["top", "right"]].set_visible(False)
    axes.spines[["left", "bottom"]].set_linewidth(0.5)
    axes.tick_params(labelsize=_SIZE, width=0.5, length=2, pad=1.5)


def _dots(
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
    table = table.select(
        "topic",
        "name",
        value,
        "low",
        "high",
        "thin",
        series=pl.Series(_series(table, levels), dtype=pl.String),
        baseline=pl.col(baseline) if baseline else pl.lit(None, pl.Float64),
    )
    series = table["series"].unique(maintain_order=True).to_list()
    order = (
        table.group_by("topic", "name", maintain_order=True).agg(pl.mean(value)).sort(value, descending=True)
    )
    step, stacked = _rows_a_topic(len(series)), len(series) > len(_MARKERS)
    tops = {topic: step * place for place, topic in enumerate(order["topic"])}
    offsets = (
        np.arange(len(series)) + 1.0 if stacked else 0.55 * (np.arange(len(series)) - (len(series) - 1) / 2)
    )
    keys = _keys([] if stacked or not levels else series, table["thin"].any(), lines=False)
    keys += [Line2D([], [], **_TICK, label=baseline)] if baseline else []
    figure = _figure(width, 0.55 + _ROW * step * max(len(tops), 1) + 0.15 * -(-len(keys) // 2), True)
    axes = figure.add_subplot()
    _plain(axes)
    ticks = [(tops[topic], fitted(name)) for topic, name in order.select("topic", "name").rows()]
    for number, name in enumerate(series):
        rows, style = table.filter(series=name), 0 if stacked else number
        y = np.array([tops[topic] for topic in rows["topic"]]) + offsets[number]
        axes.hlines(y, rows["low"].to_numpy(), rows["high"].to_numpy(), color=_GREYS[style], linewidth=0.8)
        faces = np.where(rows["thin"], "1", _GREYS[style]).tolist()
        axes.scatter(
            rows[value],
            y,
            9,
            faces,
            marker=_MARKERS[style],
            edgecolors=_GREYS[style],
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
    _scale(axes.xaxis, value)
    if value == "share":
        axes.set_xlim(left=0)
    else:
        axes.axvline(0, color="0.5", linewidth=0.5, zorder=0)
    axes.set_xlabel(label, size=_SIZE, loc="right")
    _legend(figure, keys, "outside upper right")
    return figure


def _scale(axis: Any, value: str) -> None:
    if value == "share":
        plot_style.in_percent(axis)
    else:
        axis.set_major_formatter(
            lambda share, _: f"{round(100 * share, 6) + 0:+g}".replace("-", "−") if share else "0"
        )


def _trends(
    table: pl.DataFrame, along: str, levels: Sequence[str], value: str, label: str, width: float
) -> Figure:
    """A panel for each topic, on a scale of its own. Margins are set by hand, since solving for them takes seconds."""
    table = table.select(
        "topic",
        "name",
        value,
        "low",
        "high",
        "thin",
        place=_places(table[along]),
        series=pl.Series(_series(table, levels)),
    ).sort("topic", "place", maintain_order=True)
    series, panels = sorted(set(table["series"])), table.partition_by("topic")
    keys = _keys(series if levels else [], table["thin"].any(), lines=True)
    across = min(max(int(width / 1.6), 1), len(panels))
    down, above = -(-len(panels) // across), 0.2 + 0.15 * -(-len(keys) // 2)
    each = _PANEL if across > 1 else 1.6 * _PANEL
    height = above + each * down
    figure = _figure(width, height, False)
    cell = (width - 0.17) / across
    for place, panel in enumerate(panels):
        left, bottom = 0.5 + cell * (place % across), height - above - each * (place // across + 1) + 0.36
        axes = figure.add_axes((left / width, bottom / height, (cell - 0.45) / width, (each - 0.36) / height))
        _plain(axes)
        axes.set_title(
            plot_style.label(panel["name"][0], int(15 * cell)), size=_SIZE, pad=3, loc="right", y=1
        )
        _panel(axes, panel, series, value)
    figure.text(0.02 / width, 0.5, label, size=_SIZE, rotation=90, va="center")
    figure.text(0.55, 0.04 / height, plot_style.label(along), size=_SIZE, ha="center")
    _legend(figure, keys, "upper right")
    return figure


def _panel(axes: Axes, panel: pl.DataFrame, series: Sequence[str], value: str) -> None:
    for name, grey, line, marker in zip(series, _GREYS, _LINES, _MARKERS):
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
    _scale(axes.yaxis, value)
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


def _keys(series: Sequence[str], has_thin: bool, lines: bool) -> list[Artist]:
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
        for name, grey, line, marker in zip(series, _GREYS, _LINES, _MARKERS)
    ]
    hollow = Line2D(
        [], [], color="0", linestyle="", marker="o", markersize=3, markerfacecolor="1", label="few threads"
    )
    return keys + [hollow] * has_thin


def _legend(figure: Figure, keys: Sequence[Artist], place: Any) -> None:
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
            fontsize=_SIZE,
            borderaxespad=0,
            handletextpad=0.2,
        )


def plot_choice(table: pl.DataFrame, width: float = COLUMN) -> Figure:
    """A table from `choose_topics`: a panel for each measure, with a ring round the recommended number of topics."""
    titles = {
        "perplexity": "held-out perplexity (low is good)",
        "coherence": "coherence",
        "exclusivity": "exclusivity",
        "agreement": "agreement between seeds",
    }
    figure, best = _figure(width, 0.85 * width, True), table.filter("recommended")
    for axes, (measure, title) in zip(figure.subplots(2, 2).ravel(), titles.items()):
        _plain(axes)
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
        axes.set_title(title, size=_SIZE, loc="right")
        axes.set_xticks(table["num_topics"].gather_every(-(-len(table) // 5)).to_list())
        axes.margins(0.12)
    figure.supxlabel("number of topics", size=_SIZE)
    return figure

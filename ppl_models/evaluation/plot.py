"""A comparison as a figure."""

import polars as pl
from matplotlib.figure import Figure

from ppl_models import plot_style
from ppl_models.errors import InputError
from ppl_models.evaluation.columns import PRECISION, Role, metric_of, row_labels


def plot_comparison(table: pl.DataFrame, metric: str | None = None) -> Figure:
    """Each row of a table from `compare` as a dot with its 95% interval; by default, of the first metric.

    The ceiling is a dashed line, since it is no contestant.
    """
    metrics = [name for name in table.columns if f"{name}_low" in table.columns]
    metric = metric or next(iter(metrics), None)
    if metric not in metrics:
        raise InputError(
            f"the table has no intervals for {metric!r}; it has them for {', '.join(metrics) or 'nothing'}."
        )
    main = metric_of(table)
    in_percent, ceilings = main is PRECISION, table.clear()
    if in_percent:
        ceilings, table = table.filter(kind=Role.CEILING), table.filter(pl.col("kind") != Role.CEILING)
    table = table.with_columns(label=pl.Series(row_labels(table)))
    place = {label: number for number, label in enumerate(table["label"].unique(maintain_order=True))}
    groups = table.partition_by("protocol") if in_percent else [table]
    xlabel = metric.replace("_", " ") + main.axis
    figure, axes = plot_style.chart(6.4, 1.1 + (0.2 + 0.1 * len(groups)) * len(place), xlabel=xlabel)
    for number, rows in enumerate(groups):
        y = [place[label] + 0.28 * (number - (len(groups) - 1) / 2) for label in rows["label"]]
        mean, low, high = rows.select(metric, f"{metric}_low", f"{metric}_high").to_numpy().T * main.scale
        axes.hlines(y, low, high, color=plot_style.colour(number))
        name = f"{rows['protocol'][0]} protocol" if in_percent else None
        axes.plot(mean, y, "o", color=plot_style.colour(number), markersize=4.5, label=name)
    for number, ceiling in enumerate(ceilings[metric].drop_nulls()):
        label = "ceiling: reads the answers"
        axes.axvline(100 * ceiling, color=plot_style.colour(number), linestyle="--", linewidth=1, label=label)
    axes.set_yticks(range(len(place)), [plot_style.label(label, 44) for label in place])
    axes.set_ylim(len(place) - 0.5, -0.5)
    axes.grid(axis="x", color=plot_style.FAINT)
    axes.set_axisbelow(True)
    if in_percent:
        figure.legend(loc="outside upper right", ncols=2, frameon=False, fontsize=9)
    return figure

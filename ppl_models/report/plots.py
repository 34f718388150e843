"""Each plot of the report, as a Matplotlib figure."""

from functools import cached_property
from typing import Any

import numpy as np
import polars as pl
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from ppl_models import plot_style
from ppl_models.analysis import prevalence, words
from ppl_models.analysis.cells import By
from ppl_models.analysis.flow import Flow
from ppl_models.analysis.flow_plots import FlowPlots
from ppl_models.analysis.naming import naming, only
from ppl_models.analysis.topics import topic_word
from ppl_models.evaluation.plot import plot_comparison
from ppl_models.paper import figures
from ppl_models.record.record import Record, word_fields
from ppl_models.record.settings import Method
from ppl_models.report import model_graph


class Plots(FlowPlots):
    """The plots of topic flow need a model with a MarkovTree; the others suit any."""

    def __init__(self, fit: Record) -> None:
        self.fit = fit

    @cached_property
    def flow(self) -> Flow:
        return Flow(self.fit)

    def model(self) -> Figure:
        """The sites, and which depends on which."""
        return model_graph.draw(self.fit.schema)

    def topics(self, field: str | None = None, n: int = 5) -> Figure:
        """Each topic's share of a field's words, under its given name or else the `n` words that set it apart."""
        field, named = field or word_fields(self.fit)[0], naming(self.fit)
        table = topic_word(self.fit, field)
        names = words.names(table.values, table[table.dims[1]].values, n)
        shares = named.summed(words.normalised(words.topic_counts(self.fit, field)))
        order, rows = np.argsort(shares, kind="stable"), range(len(shares))
        topics = named.shown[order].tolist()
        figure, axes = plot_style.chart(
            7.5, 0.9 + 0.23 * len(shares), xlabel=f"share of {field.replace('_', ' ')}"
        )
        axes.barh(rows, shares[order], color=[plot_style.colour(topic) for topic in topics])
        axes.set_yticks(
            rows, [plot_style.label(f"{k} {self.fit.names.get(k) or names[k]}", 48) for k in topics]
        )
        plot_style.in_percent(axes.xaxis)
        axes.margins(y=0.01)
        return figure

    def prevalence(
        self, by: By = None, topics: Any = None, width: float = figures.COLUMN, **options: Any
    ) -> Figure:
        """`Fit.prevalence` for print, `width` inches wide: trends with bands, or dots with their intervals.

        `topics` are the numbers or names of those to draw; by default, all.
        """
        return figures.shares(only(self.fit, prevalence.prevalence(self.fit, by, **options), topics), width)

    def contrast(self, by: By, topics: Any = None, width: float = figures.COLUMN, **options: Any) -> Figure:
        """`Fit.contrast` as a forest plot for print. The options are as in `prevalence`."""
        return figures.differences(
            only(self.fit, prevalence.contrast(self.fit, by, **options), topics), width
        )

    def edges(self, n: int = 20, width: float = figures.COLUMN, **options: Any) -> Figure:
        """The `n` commonest changes of topic, each with its share, interval and shuffled share, for print."""
        return figures.edges(self.flow.edges(**options), n, width)

    def comparison(self, table: pl.DataFrame, metric: str | None = None) -> Figure:
        """A table from `compare`, as dots with their intervals."""
        return plot_comparison(table, metric)

    def trace(self) -> Figure:
        """Each chain's log joint by sweep, or EM's objective by step."""
        name, step = ("objective", "step") if self.fit.method is Method.EM else ("log joint", "sweep")
        figure, axes = plot_style.chart(7.5, 2.8, xlabel=step, ylabel=name)
        for number, chain in enumerate(self.fit.chains):
            values, best = chain.scores, " (best)" * (number == self.fit.best_chain)
            marker = "." if len(values) < 30 else None
            axes.plot(
                values, label=f"chain {number}{best}", color=plot_style.colour(number), lw=1, marker=marker
            )
        axes.xaxis.set_major_locator(MaxNLocator(integer=True))
        axes.ticklabel_format(axis="y", style="plain", useOffset=False)
        if 1 < self.fit.num_chains <= 10:
            figure.legend(frameon=False, fontsize=9, loc="outside right upper")
        return figure

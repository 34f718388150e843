"""The analyses of topic flow as Matplotlib figures."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
import polars as pl
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.font_manager import FontProperties
from matplotlib.textpath import text_to_path
from matplotlib.ticker import MaxNLocator

from ppl_models import plot_style
from ppl_models.analysis import network_plot
from ppl_models.analysis.flow_tables import THRESHOLD, FlowTables
from ppl_models.errors import InputError
from ppl_models.text import short

_MAX_BARS = 30
_PAGE, _LINE, _INDENT = 8.0, 0.2, 0.25  # inches
_FONTS: tuple[dict[str, Any], ...] = ({}, {"style": "italic"}, {"weight": "bold"})


class FlowPlots:
    def __init__(self, flow: FlowTables) -> None:
        self._flow = flow

    @property
    def flow(self) -> FlowTables:
        return self._flow

    def network(self, threshold: float = THRESHOLD) -> Figure:
        """Figure 2b. A larger topic is likelier to follow itself."""
        return network_plot.draw(self.flow.network(threshold))

    def leaving(self) -> Figure:
        """Figure 2a: topics by the share of answers that leave them."""
        figure, axes = plot_style.chart(xlabel="answers that change the topic", ylabel="topics")
        frame = self.flow.topics()
        _histograms(axes, frame["leaving"], frame["leaving_shuffled"], np.linspace(0, 1, 21))
        plot_style.in_percent(axes.xaxis)
        return figure

    def topics_per_user(self, conversations: int = 10) -> Figure:
        """Figure 3."""
        figure, axes = plot_style.chart(xlabel=f"topics in {conversations} conversations", ylabel="users")
        frame = self.flow.topics_per_user(conversations)
        most = frame.select("topics", "shuffled").to_numpy().max(initial=1)
        _histograms(axes, frame["topics"], frame["shuffled"], np.arange(0.5, most + 1))
        axes.xaxis.set_major_locator(MaxNLocator(integer=True))
        return figure

    def roots(self) -> Figure:
        """How often each topic opens a conversation, against how deep those go."""
        figure, axes = plot_style.chart(xlabel="chance of opening a conversation", ylabel="mean depth")
        frame = self.flow.topics().drop_nulls("depth")
        self._discs(axes, frame, "root", "depth")
        plot_style.in_percent(axes.xaxis)
        return figure

    def endings(self) -> Figure:
        """The topics that end conversations."""
        figure, axes = plot_style.chart(xlabel="unanswered if shuffled", ylabel="replies left unanswered")
        frame = self.flow.topics().drop_nulls(["ending", "ending_shuffled"])
        self._discs(axes, frame, "ending_shuffled", "ending")
        if len(frame):
            middle = float(frame["ending"].to_numpy().mean())
            axes.axline((middle, middle), slope=1, color=plot_style.SHUFFLED, linewidth=1, zorder=0)
        plot_style.in_percent(axes.xaxis, axes.yaxis)
        return figure

    def hubs(self, threshold: float = THRESHOLD) -> Figure:
        """The edges into each topic."""
        frame = self.flow.hubs(threshold).sort("incoming", descending=True, maintain_order=True)
        figure, axes = self._bars(frame, "incoming", "incoming_shuffled", "edges into the topic")
        axes.xaxis.set_major_locator(MaxNLocator(integer=True))
        return figure

    def next_reply(
        self, message_id: str | None = None, text: str | None = None, author: str | None = None
    ) -> Figure:
        """The ten likeliest topics of one more reply."""
        frame = self.flow.next_reply(message_id, text, author).head(10)
        return self._bars(frame, "probability", "shuffled", "probability")[0]

    def groups(self) -> Figure:
        """Users by the probability of their likeliest group."""
        figure, axes = plot_style.chart(xlabel="probability of the likeliest group", ylabel="users")
        axes.hist(
            self.flow.groups()["confidence"].to_numpy(),
            np.linspace(0, 1, 21),
            color=plot_style.ACCENT,
            rwidth=0.9,
        )
        axes.axvline(0.5, color=plot_style.MUTED, linewidth=1, linestyle=":")
        plot_style.in_percent(axes.xaxis)
        return figure

    def word_strength(self, topic: int = 0, n: int = 15) -> Figure:
        """p(topic | word) for one topic's words."""
        if not 0 <= topic < self.flow.tree.size:
            raise InputError(f"topic must be from 0 to {self.flow.tree.size - 1}, not {topic}.")
        topic = int(self.flow.tree.naming.into[topic])
        frame = self.flow.word_strength(n).filter(topic=topic).sort("strength")
        figure, axes = plot_style.chart(
            height=0.9 + 0.22 * len(frame), xlabel=f"p({plot_style.label(self.flow.names[topic])} | word)"
        )
        axes.barh(range(len(frame)), frame["strength"].to_numpy(), color=plot_style.colour(topic))
        axes.set_yticks(range(len(frame)), [plot_style.label(word) for word in frame["word"]])
        return figure

    def conversation(self, thread_id: str | None = None, most: int = 15) -> Figure:
        """Figure 1, of a thread's first `most` messages: related words in italics, strong ones in bold."""
        frame = self.flow.conversation(thread_id).head(most)
        said = pl.concat_list("strong_words", "related_words").list.join(" ")
        texts = frame.select(pl.when(pl.col("text") != "").then("text").otherwise(said))["text"]
        marked = self.flow.annotator.marked([short(text, 400) for text in texts], frame["topic"].to_list())
        figure, axes = plot_style.canvas(_PAGE, 1)
        y = 0.0
        for row, pieces in zip(frame.iter_rows(named=True), marked):
            left, start, colour = 0.3 + _INDENT * min(row["depth"], 8), y, plot_style.colour(row["topic"])
            heading = f"{row['confidence']:.0%}  {row['topic']} {self.flow.names[row['topic']]}"
            heading = plot_style.label(f"{heading}  ·  {row['author'] or 'unknown'}", 70)
            axes.text(left, y := y + _LINE, heading, color=colour, size=9, weight="bold")
            y = _paragraph(axes, pieces, left, y + _LINE) + _LINE
            axes.plot([left - 0.1] * 2, [start + 0.07, y - 0.16], color=colour, linewidth=2.5)
        axes.set(xlim=(0, _PAGE), ylim=(y, -0.1))
        figure.set_figheight(y + 0.1)
        return figure

    def _bars(self, frame: pl.DataFrame, value: str, shuffled: str, xlabel: str) -> tuple[Figure, Axes]:
        frame = frame.head(_MAX_BARS).reverse()
        figure, axes = plot_style.chart(height=1.1 + 0.2 * len(frame), xlabel=xlabel)
        rows = np.arange(len(frame))
        axes.barh(rows, frame[value].to_numpy(), color=[plot_style.colour(topic) for topic in frame["topic"]])
        axes.scatter(
            frame[shuffled].to_numpy(), rows, marker="|", color=plot_style.INK, label="shuffled", zorder=3
        )
        axes.set_yticks(
            rows, [plot_style.label(f"{k} {name}") for k, name in frame.select("topic", "name").rows()]
        )
        axes.legend(frameon=False, fontsize=9, loc="lower right")
        return figure, axes

    def _discs(self, axes: Axes, frame: pl.DataFrame, x: str, y: str) -> None:
        axes.scatter(frame[x].to_numpy(), frame[y].to_numpy(), alpha=0)  # sets the limits
        for topic, across, up in frame.select("topic", x, y).rows():
            disc = {"boxstyle": "circle,pad=0.25", "fc": plot_style.colour(topic), "ec": "white", "lw": 0.5}
            axes.text(across, up, str(topic), ha="center", va="center", size=7.5, color="white", bbox=disc)
        axes.margins(0.08)


def every_plot(plot: FlowPlots, threshold: float) -> dict[str, Callable[[], Figure]]:
    """A way to draw each, by its name."""
    return {
        "network": partial(plot.network, threshold),
        "hubs": partial(plot.hubs, threshold),
        "leaving": plot.leaving,
        "roots": plot.roots,
        "endings": plot.endings,
        "conversation": plot.conversation,
        "users": plot.topics_per_user,
        "groups": plot.groups,
    }


def _histograms(axes: Axes, real: pl.Series, shuffled: pl.Series, bins: np.ndarray) -> None:
    axes.hist(real.drop_nulls().to_numpy(), bins, color=plot_style.ACCENT, rwidth=0.88, label="as written")
    outline = shuffled.drop_nulls().to_numpy()
    axes.hist(outline, bins, histtype="step", color=plot_style.SHUFFLED, linewidth=1.8, label="shuffled")
    axes.yaxis.set_major_locator(MaxNLocator(integer=True))
    axes.legend(frameon=False, fontsize=9)


def _paragraph(axes: Axes, pieces: list[tuple[str, int]], left: float, y: float) -> float:
    """Set words one by one, since a Matplotlib text has a single font. Gives the height of the last line."""
    x = left
    for piece, level in pieces:
        if piece.isspace():
            continue
        font, word = FontProperties(size=9, **_FONTS[level]), short(piece, 50)
        width = text_to_path.get_text_width_height_descent(word, font, ismath=False)[0] / 72
        if x + width > _PAGE - 0.2 and x > left:
            x, y = left, y + _LINE
        axes.text(x, y, plot_style.label(word, 50), fontproperties=font, color=plot_style.INK)
        x += width + 0.055
    return y

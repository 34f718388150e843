"""Drawing the flow network (Crawford and Sen, Figure 2b)."""

import math
from functools import partial

import networkx as nx
import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.patches import Circle, FancyArrowPatch
from scipy.cluster import hierarchy
from scipy.spatial.distance import squareform

from ppl_models import plot_style

MAX_EDGES = 300


def draw(graph: nx.DiGraph) -> Figure:
    """Topics on a ring, where no label can cover another."""
    rows = (len(graph) + 1) // 2
    height = max(5.0, 0.48 * rows + 0.5)
    figure, axes = plot_style.canvas(8.4, height)
    places = dict(zip(_ring_order(graph), _ring(len(graph), 2.0, height / 2 - 0.45)))
    largest = min(0.3, 0.4 * (height - 0.9) / rows)
    discs = {}
    for topic, about in graph.nodes(data=True):
        discs[topic] = Circle(places[topic], largest * (0.55 + 0.45 * about["stay"]))
        _add_node(axes, discs[topic], topic, about["label"].partition(" ")[2], crowded=rows > 6)
    edges = sorted(graph.edges(data="weight"), key=lambda edge: edge[2])[-MAX_EDGES:]
    for source, target, weight in edges:
        arrow = _arrow(discs[source], discs[target], weight / edges[-1][2])
        arrow.set(color=plot_style.colour(source))
        axes.add_artist(arrow)
    return figure


def _add_node(axes: Axes, disc: Circle, topic: int, name: str, crowded: bool) -> None:
    """With its number inside, and its name on the outer side."""
    x, y = disc.center
    disc.set(color=plot_style.colour(topic), zorder=3)
    axes.add_patch(disc)
    write = partial(axes.text, va="center_baseline", zorder=4)
    write(x, y, str(topic), ha="center", color="white", weight="bold", size=8 if crowded else 11)
    beside, side = (x + disc.radius + 0.07, "left") if x > 0 else (x - disc.radius - 0.07, "right")
    write(beside, y, plot_style.label(name, 26), ha=side, color=plot_style.INK, size=9.5 if crowded else 11)


def _arrow(source: Circle, target: Circle, boldness: float) -> FancyArrowPatch:
    return FancyArrowPatch(
        source.center,
        target.center,
        shrinkA=72 * source.radius + 1,
        shrinkB=72 * target.radius + 2,
        arrowstyle="-|>",
        connectionstyle=f"arc3,rad={_bend(source.center, target.center)}",
        mutation_scale=7 + 10 * boldness,
        linewidth=0.4 + 3.6 * boldness,
        alpha=0.18 + 0.72 * boldness**0.7,
    )


def _bend(start: tuple[float, float], end: tuple[float, float]) -> float:
    """Towards the centre, and more between neighbours, so that no arrow runs under the discs between them.

    An arrow and its reverse bend by different amounts.
    """
    clockwise = start[0] * end[1] - start[1] * end[0] < 0
    bend = min(0.5 / math.dist(start, end), 0.9)
    return 0.6 * bend if clockwise else -1.3 * bend


def _ring_order(graph: nx.DiGraph) -> list[int]:
    """Topics that lead to each other stand together."""
    if len(graph) < 4:
        return list(graph)
    weights = np.sqrt(nx.to_numpy_array(graph))
    distances = squareform(2 - weights - weights.T, checks=False)
    order = hierarchy.leaves_list(hierarchy.linkage(distances, "average", optimal_ordering=True))
    return np.array(graph)[order].tolist()


def _ring(count: int, width: float, height: float) -> list[tuple[float, float]]:
    """Down the right of an ellipse and up its left, at even heights."""
    places = []
    for side, size in ((1, (count + 1) // 2), (-1, count // 2)):
        heights = np.linspace(side, -side, size) if size > 1 else np.zeros(size)
        squeeze = 1 - 0.5 / max(size, 1)
        places += [
            (side * width * float(np.sqrt(1 - (y * squeeze) ** 2)), float(height * y)) for y in heights
        ]
    return places

"""Drawing a model's sites, and which depends on which."""

import networkx as nx
import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.patches import FancyArrowPatch, FancyBboxPatch

from ppl_models import plot_style
from ppl_models.analysis.fitted_tree import site_graph
from ppl_models.record.schema import Schema, SiteInfo

_WIDTH, _HEIGHT, _ACROSS, _DOWN = 1.65, 0.66, 1.9, 1.15
_FILL = {"observed": "#c9ced8", "latent": "#fdeccf", "deterministic": "white"}


def draw(schema: Schema) -> Figure:
    """Observed sites are grey, discrete latents yellow, and tables and other parameters blue."""
    graph = site_graph(schema)
    # Layers counted from the data upwards, so that a table stands just above the site that reads it.
    layers = [list(layer) for layer in nx.topological_generations(graph.reverse())]
    places = _places(graph, layers)
    figure, axes = plot_style.canvas(max(map(len, layers)) * _ACROSS + 0.4, len(layers) * _DOWN - 0.3)
    boxes = {name: _add_box(axes, name, schema.sites[name], *place) for name, place in places.items()}
    for parent, child in graph.edges:
        start, end = places[parent], places[child]
        bend = 0.35 if start[1] - end[1] > 1.5 * _DOWN else 0
        arrow = FancyArrowPatch(start, end, patchA=boxes[parent], patchB=boxes[child], arrowstyle="-|>")
        arrow.set(connectionstyle=f"arc3,rad={bend}", mutation_scale=12, color=plot_style.MUTED)
        axes.add_artist(arrow)
    return figure


def _places(graph: nx.DiGraph, layers: list[list[str]]) -> dict[str, tuple[float, float]]:
    """Each layer is centred, and ordered as the sites below it are."""
    places: dict[str, tuple[float, float]] = {}
    for level, layer in enumerate(layers):
        order = sorted(layer, key=lambda name: np.mean([places[child][0] for child in graph[name]] or [0]))
        y = (level - (len(layers) - 1) / 2) * _DOWN
        places |= {name: ((column - (len(layer) - 1) / 2) * _ACROSS, y) for column, name in enumerate(order)}
    return places


def _add_box(axes: Axes, name: str, site: SiteInfo, x: float, y: float) -> FancyBboxPatch:
    box = FancyBboxPatch((x - _WIDTH / 2, y - _HEIGHT / 2), _WIDTH, _HEIGHT, "round,pad=0,rounding_size=0.12")
    box.set(facecolor=_FILL.get(site.kind, "#e2ebfb"), edgecolor=plot_style.MUTED, linewidth=0.7, zorder=2)
    axes.add_patch(box)
    axes.text(
        x, y + 0.15, plot_style.label(name, 16), ha="center", va="center", weight="bold", color=plot_style.INK
    )
    about = f"{plot_style.label(site.family, 26)}\n{plot_style.label(' × '.join(site.dims), 28)}"
    axes.text(x, y - 0.13, about, ha="center", va="center", size=7.5, color=plot_style.MUTED)
    return box

"""Drawing a model's sites, and which depends on which."""

from typing import Any

import networkx as nx
import numpy as np
from matplotlib.figure import Figure
from matplotlib.patches import FancyArrowPatch, FancyBboxPatch

from ppl_models.analysis.fitted_tree import site_graph
from ppl_models.fitting.schema import Schema
from ppl_models.report import style

_WIDTH, _HEIGHT, _ACROSS, _DOWN = 1.65, 0.66, 1.9, 1.15
_FILL = {"observed": "#c9ced8", "latent": "#fdeccf", "deterministic": "white"}


def draw(schema: Schema) -> Figure:
    """Observed sites are grey, discrete latents yellow, and tables and other parameters blue."""
    graph = site_graph(schema)
    # Layers counted from the data upwards, so that a table stands just above the site that reads it.
    layers = [list(layer) for layer in nx.topological_generations(graph.reverse())]
    places: dict[str, tuple[float, float]] = {}
    for level, layer in enumerate(layers):
        layer.sort(key=lambda name: np.mean([places[child][0] for child in graph[name]] or [0]))
        for column, name in enumerate(layer):
            places[name] = (
                (column - (len(layer) - 1) / 2) * _ACROSS,
                (level - (len(layers) - 1) / 2) * _DOWN,
            )
    figure, axes = style.canvas(max(map(len, layers)) * _ACROSS + 0.4, len(layers) * _DOWN - 0.3)
    boxes = {}
    for name, (x, y) in places.items():
        site, corner = schema.sites[name], (x - _WIDTH / 2, y - _HEIGHT / 2)
        look: dict[str, Any] = {
            "facecolor": _FILL.get(site.kind, "#e2ebfb"),
            "edgecolor": style.MUTED,
            "linewidth": 0.7,
        }
        boxes[name] = FancyBboxPatch(
            corner, _WIDTH, _HEIGHT, "round,pad=0,rounding_size=0.12", zorder=2, **look
        )
        axes.add_patch(boxes[name])
        axes.text(
            x, y + 0.15, style.label(name, 16), ha="center", va="center", weight="bold", color=style.INK
        )
        about = f"{style.label(site.family, 26)}\n{style.label(' × '.join(site.dims), 28)}"
        axes.text(x, y - 0.13, about, ha="center", va="center", size=7.5, color=style.MUTED)
    for parent, child in graph.edges:
        start, end = places[parent], places[child]
        bend = 0.35 if start[1] - end[1] > 1.5 * _DOWN else 0
        ends: dict[str, Any] = {
            "patchA": boxes[parent],
            "patchB": boxes[child],
            "connectionstyle": f"arc3,rad={bend}",
        }
        axes.add_artist(
            FancyArrowPatch(start, end, arrowstyle="-|>", mutation_scale=12, color=style.MUTED, **ends)
        )
    return figure

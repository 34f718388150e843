"""Which sites and latents are small enough for a fit to keep."""

from typing import NamedTuple

import numpy as np

from ppl_inference.graph import expression
from ppl_inference.graph.factor_graph import Graph

# Beliefs about a latent, and deterministic sites, are kept up to this many numbers.
_MAX_BELIEFS = 50_000_000
_MAX_TOKEN_BELIEFS = 200_000
_MAX_DETERMINISTIC = 20_000_000
_MAX_USAGE_ROWS = 1024
# A chain halves its draws when they pass this many bytes, unless there are no more than `MAX_UNTHINNED`.
DRAW_BYTES, MAX_UNTHINNED = 48 * 2**20, 8
# Sites of up to this many numbers are also kept at every sweep.
MAX_TRACED = 4096


class Recorded(NamedTuple):
    """What a chain keeps: beliefs about `latents`, the usage of `short` tables, and sites of these `sizes`."""

    latents: list[str]
    short: tuple[str, ...]
    sizes: dict[str, int]

    @classmethod
    def of(cls, graph: Graph) -> "Recorded":
        names = (*graph.tables, *graph.continuous, *kept_deterministic(graph))
        short = tuple(name for name, table in graph.tables.items() if table.rows <= _MAX_USAGE_ROWS)
        return cls(
            kept_latents(graph), short, {name: int(np.prod(graph.trace.shape(name))) for name in names}
        )


def kept_latents(graph: Graph) -> list[str]:
    """Token-level beliefs are left out: they are large, and follow from the tables."""

    def limit(name: str) -> int:
        per_token = graph.latents[name].tree is None and all(
            term.is_aligned for _, term in graph.touching(name)
        )
        return _MAX_TOKEN_BELIEFS if per_token else _MAX_BELIEFS

    return [name for name, latent in graph.latents.items() if latent.size * latent.num_values <= limit(name)]


def kept_deterministic(graph: Graph) -> list[str]:
    nodes = graph.trace.deterministic
    return [
        name
        for name, node in nodes.items()
        if max(expression.largest([node]), np.prod(node.shape)) <= _MAX_DETERMINISTIC
        and node.inputs <= {*graph.trace.sites, *graph.sources}
    ]

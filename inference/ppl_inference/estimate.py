"""What one chain, or one run of EM, has found."""

from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from ppl_inference import dependence
from ppl_inference.graph import Graph

if TYPE_CHECKING:
    from ppl_inference.sweep import State

# Beliefs about a latent, and deterministic sites, are kept up to this many numbers.
_MOST_BELIEFS = 50_000_000
_MOST_LEAF_BELIEFS = 200_000
_MOST_DETERMINISTIC = 20_000_000
_MOST_USAGE_ROWS = 1024

type Arrays = dict[str, Any]


@dataclass
class Estimate:
    """Sites have their declared shapes, and the beliefs about a latent are (element, value).

    Every field but `state` holds NumPy arrays by name, so that a caller can store it without knowing more.
    """

    # Posterior means, or EM's point estimates. A table's is the mean of its normalised counts plus prior.
    means: Arrays = field(default_factory=dict)
    beliefs: Arrays = field(default_factory=dict)
    # For each table, the mean number of draws from each row.
    usage: Arrays = field(default_factory=dict)
    # By sweep or step: "log_joint" or "objective", "moved <latent>", and "usage <table>" for short tables.
    statistics: Arrays = field(default_factory=dict)
    # Draws from every `thin`-th sweep, and for small sites from every sweep.
    draws: Arrays = field(default_factory=dict)
    traces: Arrays = field(default_factory=dict)
    # For each latent in `beliefs`, how many sweeps changed each element.
    moves: Arrays = field(default_factory=dict)
    thin: int = 1
    num_warmup: int = 0
    num_draws: int = 0
    state: "State | None" = None

    @property
    def score(self) -> float:
        """For choosing among chains."""
        if "objective" in self.statistics:
            return float(self.statistics["objective"][-1])
        return float(np.mean(self.statistics["log_joint"]))


class Recorded(NamedTuple):
    """What a chain keeps: beliefs about `latents`, the usage of `short` tables, and sites of these `sizes`."""

    latents: list[str]
    short: tuple[str, ...]
    sizes: dict[str, int]

    @classmethod
    def of(cls, graph: Graph) -> "Recorded":
        names = (*graph.tables, *graph.continuous, *kept_deterministic(graph))
        short = tuple(name for name, table in graph.tables.items() if table.rows <= _MOST_USAGE_ROWS)
        return cls(
            kept_latents(graph), short, {name: int(np.prod(graph.trace.shape(name))) for name in names}
        )


def kept_latents(graph: Graph) -> list[str]:
    """Token-level beliefs are left out: they are large, and follow from the tables."""

    def limit(name: str) -> int:
        per_token = graph.latents[name].tree is None and all(
            term.is_aligned for _, term in graph.touching(name)
        )
        return _MOST_LEAF_BELIEFS if per_token else _MOST_BELIEFS

    return [name for name, latent in graph.latents.items() if latent.size * latent.num_values <= limit(name)]


def kept_deterministic(graph: Graph) -> list[str]:
    nodes = graph.trace.deterministic
    return [
        name
        for name, node in nodes.items()
        if max(dependence.largest([node]), np.prod(node.shape)) <= _MOST_DETERMINISTIC
        and node.inputs <= {*graph.trace.sites, *graph.sources}
    ]

"""The M step for continuous sites: in closed form or on sufficient statistics where it can be, else by L-BFGS."""

from collections.abc import Callable, Collection, Iterable, Mapping
from typing import Any

from ppl_inference.compiler.conjugacy import conjugacies
from ppl_inference.graph.factor_graph import Graph
from ppl_inference.updates import blocks, continuous
from ppl_inference.updates.conjugate import OnStatistics

type Arrays = Mapping[str, Any]


class Maximiser:
    """Of the named sites. Those that are `partly_fixed` have some entries that must not change."""

    def __init__(self, graph: Graph, names: Collection[str], partly_fixed: Collection[str] = ()) -> None:
        chosen = [
            one for name, one in conjugacies(graph).items() if name in names and name not in partly_fixed
        ]
        self.graph, self.on_statistics = graph, OnStatistics(chosen)
        self._blocks = blocks.continuous_blocks(
            graph, [n for n in names if n not in self.on_statistics.sites]
        )

    def __call__(
        self, positions: Arrays, known: Arrays, counts: Callable[[Iterable[str]], Arrays], steps: int = 15
    ) -> dict[str, Any]:
        """All positions, with a density that is no lower. `counts` gives those of the named sources."""
        step, positions = self.on_statistics, dict(positions)
        positions |= step.best(self.graph.structure, positions, known, counts(step.sources))
        for block in self._blocks:
            positions |= continuous.maximise(block, positions, known, counts(block.sources), steps)
        return positions

"""EM on several processes. Each takes the E step on its own share, and all make the same M step from the sums."""

from collections.abc import Iterable
from typing import Any

import numpy as np
from jax import Array

from ppl_inference.graph import density
from ppl_inference.graph.factor_graph import Graph
from ppl_inference.runtime.cluster import Sharing
from ppl_inference.updates import shared
from ppl_inference.variational.mean_field import MeanField, Scores


class SharedField(MeanField):
    """Its counts of shared tables, its scores and its bound are those of all processes together."""

    def __init__(self, graph: Graph, sharing: Sharing, product_edges: bool) -> None:
        super().__init__(graph, product_edges=product_edges)
        self.sharing = sharing

    def expect(self, leave_out: bool = False, update_without: bool = True) -> tuple[dict[str, Any], Scores]:
        counts, own = super().expect(leave_out, update_without)
        summed, left_out, change = self.sharing.each([own.summed, own.left_out, own.change]).T
        terms: Any = [[summed, left_out]]
        return self.sharing.counts(counts), Scores(terms, change.max())

    def bound(self, scores: Scores) -> float:
        own = super().bound(Scores([], 0)) - (self._common_part() if self.sharing.index else 0)
        return scores.summed + self.sharing.total(own)

    def maximise(self, steps: int = 15) -> None:
        def counts(names: Iterable[str]) -> dict[str, Any]:
            return {name: self.count(name) for name in names}

        graph, known = self.graph, self.known
        self.positions |= shared.maximise(
            graph, self.free_sites, self.sharing, self.positions, known, counts, steps
        )
        self.set_counts(self.counts)

    def _all_messages(self, name: str, messages: list[Array]) -> list[Array]:
        return [self.sharing.summed(sum(messages))] if name in self.sharing.sites else messages

    def _common_part(self) -> float:
        """The terms of the bound that every process has whole: shared sites' priors, and their beliefs' entropy."""
        graph, tables = self.graph, self.sharing.tables
        priors = {
            name: np.broadcast_to(self.prior(name), graph.tables[name].matrix).ravel() for name in tables
        }
        logs = {name: self.logs(name) for name in tables}
        parts = density.log_joint_parts(graph.structure, self.positions, self.known, priors, logs)
        return density.total(
            term for name, term in (parts | self._local_terms).items() if name in self.sharing.sites
        )

"""Reading a fitted field, in NumPy: its values and its beliefs."""

from collections.abc import Iterator
from functools import cache
from typing import Any

import jax
import numpy as np
from scipy import special

from ppl_inference.graph.factor_graph import Factor, Term
from ppl_inference.graph.families.dirichlet import as_declared
from ppl_inference.variational.mean_field import MeanField

_ENTRIES_A_BATCH = 4_000_000


class Predictor:
    def __init__(self, field: MeanField) -> None:
        self.field, self.graph = field, field.graph
        self._logs = cache(lambda name: np.asarray(field.logs(name)))
        self._probabilities = cache(lambda name: np.exp(self._logs(name)))
        self._needed = cache(field.graph.needed)

    def probabilities(self, source: str) -> np.ndarray:
        """(row, value)."""
        return self._probabilities(source).reshape(-1, self.graph.sources[source].width)

    def values(self) -> dict[str, Any]:
        """Data, summaries, continuous sites and tables, in their declared shapes."""
        tables = {name: as_declared(t, self.probabilities(name)) for name, t in self.graph.tables.items()}
        return {**self.graph.data, **jax.device_get(self.field.values), **tables}

    def beliefs(self, name: str, elements: np.ndarray | None = None) -> np.ndarray:
        """(element, value). An element that nothing seen depends on has its prior predictive."""
        latent = self.graph.latents[name]
        elements = np.arange(latent.size) if elements is None else elements
        if latent.tree is not None:
            return np.asarray(self.field.beliefs[name])[elements]
        result = np.empty((len(elements), latent.num_values), np.float32)
        seen = self._needed(name)[elements]
        if seen.any():
            stored = name in self.field.beliefs
            result[seen] = (
                np.asarray(self.field.beliefs[name])[elements[seen]]
                if stored
                else self._leaf(name, elements[seen])
            )
        if not seen.all():
            weights = self.prior_predictive(name, elements[~seen])
            totals = weights.sum(axis=1, keepdims=True)
            result[~seen] = np.divide(
                weights, totals, np.full_like(weights, 1 / latent.num_values), where=totals > 0
            )
        if name in self.field.fixed:
            fixed = self.field.fixed[name][elements]
            result = np.where(np.isnan(fixed), result, fixed)
        return result

    def prior_predictive(self, name: str, elements: np.ndarray) -> np.ndarray:
        """(element, value), not normalised."""
        total = np.zeros((len(elements), self.graph.latents[name].num_values), np.float32)
        for factor, places in self._cases(name, elements):
            cells, weights = self._mixture(factor, factor.offset, factor.terms[:-1])
            rows = self._probabilities(factor.source)[cells[..., None] + factor.terms[-1].step]
            total[places] += np.einsum("ec,ecv->ev", weights, rows)
        return total

    def _cases(self, site: str, positions: np.ndarray) -> Iterator[tuple[Factor, np.ndarray]]:
        """The site's factors at these positions, a batch at a time, with their places in `positions`."""
        for factor in self.graph.factors:
            if factor.site == site:
                index = np.searchsorted(factor.position, positions).clip(max=len(factor) - 1)
                places = np.flatnonzero(factor.position[index] == positions)
                size = max(_ENTRIES_A_BATCH // int(np.prod([len(term.step) for term in factor.terms])), 1)
                for start in range(0, len(places), size):
                    yield factor.take(index[places[start : start + size]]), places[start : start + size]

    def _mixture(
        self, factor: Factor, offset: np.ndarray, terms: tuple[Term, ...]
    ) -> tuple[np.ndarray, np.ndarray]:
        """(element, combination of values): the cell that would be read, and the chance of that."""
        cells, weights = offset[:, None], np.ones((len(factor), 1), np.float32)
        for term in terms:
            belief = self.beliefs(term.latent, term.element) * (1 if term.allowed is None else term.allowed)
            step, belief = (
                (term.step, belief) if term.moves else (term.step[:1], belief.sum(axis=1, keepdims=True))
            )
            cells = (cells[:, :, None] + step).reshape(len(factor), -1)
            weights = (weights[:, :, None] * belief[:, None, :]).reshape(len(factor), -1)
        return cells, weights

    def _leaf(self, name: str, elements: np.ndarray) -> np.ndarray:
        logs = np.zeros((len(elements), self.graph.latents[name].num_values), np.float32)
        for factor, term in self.field.graph.touching(name):
            index = np.full(self.graph.latents[name].size, -1, np.int32)
            index[term.element] = np.arange(len(factor))
            present = index[elements] >= 0
            logs[present] += self._logs(factor.source)[
                factor.offset[index[elements[present]], None] + term.step
            ]
        return special.softmax(np.maximum(logs, -1e30), axis=1)

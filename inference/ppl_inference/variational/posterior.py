"""Reading a fitted field, in NumPy: its values, its beliefs, and the probability of what it did not see."""

import math
from collections.abc import Iterator, Sequence
from functools import cache
from typing import Any

import jax
import numpy as np
import numpyro
from scipy import sparse, special

from ppl_inference.compiler import factors
from ppl_inference.errors import refusal
from ppl_inference.graph.factor_graph import Factor, Graph, Outcome, Term
from ppl_inference.graph.families.dirichlet import as_declared
from ppl_inference.variational.mean_field import MeanField

_ENTRIES_A_BATCH = 4_000_000


class Predictor:
    """`graph` is the whole graph, if the field saw only part of it."""

    def __init__(self, field: MeanField, graph: Graph | None = None) -> None:
        self.field, self.graph = field, graph or field.graph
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

    def mean(self, name: str) -> np.ndarray:
        """The predictive mean of each element of an observed site, masked or not."""
        site, values = self.graph.trace.sites[name], self.values()
        shapes = {node.value: node.shape for node in site.input_nodes if node.value in self.graph.latents}
        elements, total = factors.elements_read(site, tuple(shapes)), np.zeros(site.size)
        beliefs = [self.beliefs(latent, elements[latent]) for latent in shapes]
        for choice in np.ndindex(*(belief.shape[1] for belief in beliefs)):
            given = {latent: np.full(shapes[latent], k, np.int32) for latent, k in zip(shapes, choice)}
            mean = np.broadcast_to(site.distribution(values | given).mean, site.shape).ravel()
            total += mean * math.prod(belief[:, k] for belief, k in zip(beliefs, choice))
        return total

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
            weights = self.distribution(name, elements[~seen], latent.num_values)
            totals = weights.sum(axis=1, keepdims=True)
            result[~seen] = np.divide(
                weights, totals, np.full_like(weights, 1 / latent.num_values), where=totals > 0
            )
        if name in self.field.fixed:
            fixed = self.field.fixed[name][elements]
            result = np.where(np.isnan(fixed), result, fixed)
        return result

    def likelihood(self, sites: Sequence[str], positions: np.ndarray) -> np.ndarray:
        """The predictive probability of elements that these sites observe between them; NaN where none does."""
        total, covered = np.zeros((2, len(positions)))
        for factor, places in (case for site in sites for case in self._cases(site, positions)):
            cells, weights = self._mixture(factor, factor.offset, factor.terms)
            total[places] += (weights * self._probabilities(factor.source)[cells]).sum(axis=1)
            covered[places] += weights.sum(axis=1)
        if covered.max(initial=0) > 1.01:
            raise refusal(
                sites[-1],
                f"observes the same elements as {sites[0]!r}, so they have no one probability",
                "Mask the sites so that each element has one",
            )
        return np.divide(total, covered, np.full(len(total), np.nan), where=covered > 0)

    def distribution(self, site: str, positions: np.ndarray, width: int) -> np.ndarray:
        """(position, value): the predictive probability of each of the values from 0 to `width` - 1."""
        total = np.zeros((len(positions), width), np.float32)
        is_latent = site in self.graph.latents
        for factor, places in self._cases(site, positions):
            source, terms = (
                self.graph.sources[factor.source],
                factor.terms[:-1] if is_latent else factor.terms,
            )
            if isinstance(source, Outcome) and is_latent:
                cells, weights = self._mixture(factor, factor.offset, terms)
                rows = self._probabilities(source.name)[cells[..., None] + factor.terms[-1].step]
                total[places] += np.einsum("ec,ecv->ev", weights, rows)
            elif isinstance(source, Outcome):
                total[places] += self._other_values(factor, width)
            else:
                cells, weights = self._mixture(factor, factor.offset, terms)
                starts = np.arange(len(cells) + 1) * cells.shape[1]
                mixing = sparse.csr_array(
                    (weights.ravel(), cells.ravel() // source.width, starts), (len(cells), source.rows)
                )
                total[places, : source.width] += (mixing @ self.probabilities(source.name))[:, :width]
        return total

    def _other_values(self, factor: Factor, width: int) -> np.ndarray:
        """For a site whose density was only tabulated at its observed values."""
        source = self.graph.sources[factor.source]
        if not isinstance(source, Outcome) or source.latents or source.site.event_shape:
            raise refusal(
                factor.site, "cannot be predicted over all of its values", "Declare it as a Categorical"
            )
        values = np.arange(width).reshape(-1, *[1] * len(source.site.shape))
        with numpyro.validation_enabled(False):
            logs = source.site.distribution({**self.graph.data, **self.field.values}).log_prob(values)
        logs = np.broadcast_to(logs, (width, *source.site.shape))
        weights = self._mixture(factor, factor.offset, factor.terms)[1].sum(axis=1, keepdims=True)
        return weights * np.exp(logs.reshape(width, -1)[:, factor.position].T)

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

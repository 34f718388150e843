"""Passes over a relaxed model that leave each token's own count out, as CVB0 does."""

from collections.abc import Callable, Collection, Mapping
from functools import partial
from typing import Any, Protocol

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from ppl_inference.graph.factor_graph import Graph
from ppl_inference.kernels import dirichlet, left_out
from ppl_inference.runtime.cluster import Sharing
from ppl_inference.runtime.compiling import compiled, is_nested
from ppl_inference.runtime.threads import spread
from ppl_inference.updates.stacking import Stacking
from ppl_inference.variational.mean_field import MeanField
from ppl_inference.variational.stacked_passes import StackedPasses

type Progress = Callable[[str], None]


_MIN_PASSES, _MAX_PASSES, _WINDOW = 20, 200, 5
_TRACED_PASSES = 100
# Passes stop once they gain less than this share of the leave-one-out log-likelihood.
_TOLERANCE = 1e-4
# With fewer draws than this for each cell, as with short documents or many topics, the last gains come slowly.
_FEW_DRAWS, _FINE_TOLERANCE = 2, 3e-5
# With fewer draws than this from each row of shares, as in single messages, they come more slowly still.
_SHORT_ROW, _FINEST_TOLERANCE = 40, 3e-6
# Small problems start several times, as long as all starts together stay below this many tokens x topics.
_RESTART_WORK, _MAX_STARTS = 8_000_000, 6


class _Passes(Protocol):
    """A graph's passes, on counts in a form of their own. `work` is in merged elements x lanes."""

    work: int

    def held(self, counts: Mapping[str, Any]) -> Any: ...

    def by_table(self, counts: Any) -> dict[str, Any]: ...

    def expected(self, counts: Any) -> tuple[Any, float]:
        """The next counts, and the leave-one-out log-likelihood."""

    def extrapolated(self, old: Any, last: Any, new: Any) -> Any: ...


class _FieldPasses:
    """For a graph of any size. The `fixed` tables keep their counts."""

    def __init__(self, graph: Graph, sharing: Sharing, fixed: Collection[str]) -> None:
        self._graph, self._sharing, self._fixed = graph, sharing, fixed
        self._priors = jax.device_put(graph.priors)
        # While the field's elements are sorted, another core compiles the extrapolation.
        ones = {name: np.ones(table.size, np.float32) for name, table in graph.tables.items()}
        calls: list[Callable[[], Any]] = [
            partial(MeanField, graph),
            partial(self.extrapolated, ones, ones, ones),
        ]
        self._field, _ = spread(calls, not is_nested())
        self.work = int(sharing.total(sum(latent.work for latent in self._field.summed.values())))

    def held(self, counts: Mapping[str, Any]) -> dict[str, Any]:
        return dict(counts)

    by_table = held

    def expected(self, counts: Mapping[str, Any]) -> tuple[dict[str, Any], float]:
        self._field.set_counts(counts)
        new, score = self._field.expect(leave_out=True)
        new = self._sharing.counts(new) | {name: counts[name] for name in self._fixed}
        return new, self._sharing.total(score.left_out)

    def extrapolated(self, old: Any, last: Any, new: Any) -> dict[str, Array]:
        shapes = tuple((name, self._graph.tables[name].matrix) for name in sorted(new))
        return _extrapolated({name: self._priors[name] for name in new}, old, last, new, shapes)


def _passes(graph: Graph, sharing: Sharing, fixed: Collection[str] = ()) -> _Passes:
    stacking = None if fixed or sharing.cluster else Stacking.of(graph)
    return StackedPasses(stacking) if stacking else _FieldPasses(graph, sharing, fixed)


def from_random_counts(
    graph: Graph, rng: np.random.Generator, progress: Progress, sharing: Sharing, is_rough: bool = False
) -> dict[str, Any]:
    """The counts from the best of a few random starts. A graph `is_rough` if it only resembles the model's own."""
    passes, runs = _passes(graph, sharing), []
    for _ in range(np.clip(_RESTART_WORK // max(passes.work, 1), 1, _MAX_STARTS)):
        noise = {
            name: rng.standard_exponential(table.size, np.float32) for name, table in graph.tables.items()
        }
        runs.append(_converge(passes, random_counts(graph, jax.device_get(sharing.counts(noise))), progress))
    best = max(runs, key=lambda run: run[0])[1]
    draws, cells = sum(z.size for z in graph.latents.values()), sum(t.size for t in graph.tables.values())
    if is_rough or not sharing.total(draws < _FEW_DRAWS * cells):
        return best
    is_short = sharing.total(draws < _SHORT_ROW * sum(graph.sources[name].rows for name in _shares(graph)))
    return _converge(passes, best, progress, _FINEST_TOLERANCE if is_short else _FINE_TOLERANCE)[1]


def _shares(graph: Graph) -> set[str]:
    return {factor.source for factor in graph.factors if factor.site in graph.latents}


def random_counts(graph: Graph, noise: Mapping[str, Any]) -> dict[str, Any]:
    """Sparse shares set the topics apart at once; mild noise elsewhere leaves seeded priors in charge."""
    return {n: e**3 if n in _shares(graph) else e * np.median(graph.priors[n]) for n, e in noise.items()}


def from_traced_key(graph: Graph, key: Array) -> dict[str, Array]:
    """Counts after a fixed number of plain passes, for a caller whose key is being traced."""
    with jax.core.eval_context():
        field = MeanField(graph)
    keys = jax.random.split(key, len(graph.tables))
    noise = {
        name: jax.random.exponential(k, (table.size,)) for k, (name, table) in zip(keys, graph.tables.items())
    }

    def one_pass(_: int, counts: dict[str, Array]) -> dict[str, Array]:
        field.set_counts(counts)
        return field.expect(leave_out=True)[0]

    return jax.lax.fori_loop(0, _TRACED_PASSES, one_pass, random_counts(graph, noise))


def converged(
    graph: Graph, counts: Mapping[str, Any], progress: Progress, sharing: Sharing, held: Collection[str] = ()
) -> dict[str, Any]:
    """The counts once passes gain little. `held` tables stay as they are."""
    return _converge(_passes(graph, sharing, held), counts, progress)[1]


def _converge(
    passes: _Passes, start: Mapping[str, Any], progress: Progress, tolerance: float = _TOLERANCE
) -> tuple[float, dict[str, Any]]:
    """The last leave-one-out log-likelihood, and the counts."""
    scores: list[float] = []
    current = last = passes.held(start)
    while True:
        counts, score = passes.expected(current)
        scores.append(score)
        progress("warm-up")
        gain = (scores[-1] - scores[-1 - _WINDOW]) / _WINDOW if len(scores) >= _MIN_PASSES else np.inf
        if len(scores) >= _MAX_PASSES or not gain > tolerance * abs(scores[-1]):
            return score, passes.by_table(counts)
        improved = len(scores) > 1 and scores[-1] > scores[-2]
        current, last = passes.extrapolated(current, last, counts) if improved else counts, counts


@compiled(static_argnames="shapes")
def _extrapolated(priors: Any, old: Any, last: Any, new: Any, shapes: Any) -> dict[str, Array]:
    """Counts beyond those of a pass. The rows keep their new totals."""

    def beyond(name: str, shape: tuple[int, int]) -> Array:
        prior = priors[name].ravel() if priors[name].ndim else priors[name]
        masses = [dirichlet.posterior(prior, counts[name]) for counts in (old, last, new)]
        mass = jax.lax.optimization_barrier(left_out.extrapolated(*masses)).reshape(shape)
        mass *= masses[-1].reshape(shape).sum(axis=1, keepdims=True) / mass.sum(axis=1, keepdims=True)
        return jnp.maximum(mass - priors[name], 0).ravel()

    return {name: beyond(name, shape) for name, shape in shapes}

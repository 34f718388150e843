"""Passes over a relaxed model that leave each token's own count out, as CVB0 does."""

from collections.abc import Callable, Collection, Mapping
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from ppl_inference.graph.factor_graph import Graph
from ppl_inference.kernels import dirichlet
from ppl_inference.kernels.admixture import MOMENTUM, OVERSHOOT
from ppl_inference.kernels.chunks import flatwise
from ppl_inference.runtime.cluster import Sharing
from ppl_inference.runtime.compiling import compiled
from ppl_inference.variational.mean_field import MeanField

type Progress = Callable[[str], None]


_MIN_PASSES, _MAX_PASSES, _WINDOW = 20, 200, 5
_TRACED_PASSES = 100
# Passes stop once they gain less than this share of the leave-one-out log-likelihood.
_TOLERANCE = 1e-4
# Small problems start several times, as long as all starts together stay below this many tokens x topics.
_RESTART_WORK, _MAX_STARTS = 8_000_000, 6


def from_random_counts(
    field: MeanField, rng: np.random.Generator, progress: Progress, sharing: Sharing
) -> None:
    """Set the field's counts to those of the best of a few random starts."""
    work = int(sharing.total(sum(latent.work for latent in field.summed.values())))
    runs = [
        _one_start(field, rng, progress, sharing)
        for _ in range(np.clip(_RESTART_WORK // work, 1, _MAX_STARTS))
    ]
    field.set_counts(max(runs, key=lambda run: run[0])[1])


def random_counts(graph: Graph, noise: Mapping[str, Any]) -> dict[str, Any]:
    """Sparse shares set the topics apart at once; mild noise elsewhere leaves seeded priors in charge."""
    shares = {factor.source for factor in graph.factors if factor.site in graph.latents}
    return {n: e**3 if n in shares else e * np.median(graph.priors[n]) for n, e in noise.items()}


def _one_start(
    field: MeanField, rng: np.random.Generator, progress: Progress, sharing: Sharing
) -> tuple[float, dict[str, Any]]:
    noise = {
        name: rng.standard_exponential(table.size, np.float32) for name, table in field.graph.tables.items()
    }
    field.set_counts(random_counts(field.graph, jax.device_get(sharing.counts(noise))))
    return converge(field, progress, sharing), field.counts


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


def converge(field: MeanField, progress: Progress, sharing: Sharing, held: Collection[str] = ()) -> float:
    """Run passes until they gain little, and give the leave-one-out log-likelihood. `held` tables stay as they are."""
    graph = field.graph
    scores: list[float] = []
    last: dict[str, Any] = {}
    while True:
        counts, score = field.expect(leave_out=True)
        counts = sharing.counts(counts) | {name: field.counts[name] for name in held}
        scores.append(sharing.total(score.left_out))
        progress("warm-up")
        gain = (scores[-1] - scores[-1 - _WINDOW]) / _WINDOW if len(scores) >= _MIN_PASSES else np.inf
        if len(scores) >= _MAX_PASSES or not gain > _TOLERANCE * abs(scores[-1]):
            field.set_counts(counts)
            return scores[-1]
        improved = len(scores) > 1 and scores[-1] > scores[-2]
        shapes = tuple((name, graph.tables[name].matrix) for name in counts)
        priors = {name: field.prior(name) for name in counts}
        field.set_counts(_extrapolated(priors, field.counts, last, counts, shapes) if improved else counts)
        last = counts


@compiled(static_argnames="shapes")
def _extrapolated(priors: Any, old: Any, last: Any, new: Any, shapes: Any) -> dict[str, Array]:
    """Over-relaxation and momentum, applied to the log counts. The rows keep their new totals."""

    def beyond(name: str, shape: tuple[int, int]) -> Array:
        masses = [
            dirichlet.posterior(priors[name], counts[name].reshape(shape)) for counts in (old, last, new)
        ]
        mass = flatwise(further, *masses)
        mass *= masses[-1].sum(axis=1, keepdims=True) / mass.sum(axis=1, keepdims=True)
        return jnp.maximum(mass - priors[name], 0).ravel()

    def further(old: Array, last: Array, new: Array) -> Array:
        step = OVERSHOOT * jnp.log(new / old) + MOMENTUM * jnp.log(new / last)
        return jnp.where(new > 0, new * jnp.exp(step), 0)

    return {name: beyond(name, shape) for name, shape in shapes}

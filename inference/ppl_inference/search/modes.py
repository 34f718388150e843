"""Judging rival starts by the declared model: how much of the posterior does the mode of each one hold?"""

from collections.abc import Iterator

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from ppl_inference.graph import density
from ppl_inference.graph.factor_graph import Graph
from ppl_inference.runtime.compiling import compiled
from ppl_inference.sampling.plan import Plan
from ppl_inference.search.leave_one_out import Progress
from ppl_inference.search.switches import switches
from ppl_inference.updates.elements import Conditional
from ppl_inference.updates.sweep import Sweep

_SWEEPS, _JUDGED_SWEEPS = 20, 4
# These sweeps are numbered apart from all others, to have random numbers of their own.
_FIRST_SWEEP = 2**30
_MAX_ENTRIES = 60_000_000


def log_mass(plan: Plan, work: Sweep, progress: Progress) -> float:
    """Run a few sweeps, and estimate the log of the posterior mass of their mode, up to a constant.

    That is the log joint of a state less its log posterior (Chib 1995), for which the latents' conditionals given
    the tables stand. The log joint alone would favour a mode in which the latents are certain.
    """
    graph, masses = plan.graph, []
    small = [n for n, z in graph.latents.items() if z.tree is None and z.size * z.num_values <= _MAX_ENTRIES]
    conditionals = {name: Conditional(graph, name) for name in small}
    for number in range(_SWEEPS):
        work.begin(_FIRST_SWEEP + number, adapt=True)
        plan.run(work)
        if number >= _SWEEPS - _JUDGED_SWEEPS:
            work.forget(graph.tables)
            masses.append(
                work.log_joint() - plan.sharing.total(density.total(_log_posteriors(work, conditionals)))
            )
        progress("search")
    return float(np.nan_to_num(np.mean(masses), nan=-np.inf))


def _log_posteriors(work: Sweep, conditionals: dict[str, Conditional]) -> Iterator[Array]:
    """By element. A word's switch and its topic may only change together, so they are taken as a pair."""
    partners = {name: _partner(work.graph, name) for name in switches(work.graph) if name in conditionals}
    for name, conditional in conditionals.items():
        current, partner = work.latents[name], partners.get(name)
        if partner in conditionals:
            logs, given = conditional.log_weights(work), []
            for value in range(conditional.shape[1]):
                work.latents[name] = jnp.full_like(current, value)
                given.append(_log_chances(conditionals[partner].log_weights(work), work.latents[partner]))
            work.latents[name] = current
            yield _log_pair(logs, current, given)
        elif name not in partners.values():
            yield _log_chances(conditional.log_weights(work), current)


def _partner(graph: Graph, switch: str) -> str | None:
    """A latent with an element for each of the switch's, which picks the row in one of its cases."""
    size = graph.latents[switch].size
    found = (
        term.latent
        for factor, gate in graph.touching(switch)
        for term in factor.terms
        if term is not gate
        and graph.latents[term.latent].size == size
        and np.array_equal(term.element, gate.element)
    )
    return next(found, None)


@compiled
def _log_chances(log_weights: Array, values: Array) -> Array:
    return jnp.take_along_axis(jax.nn.log_softmax(log_weights), values[:, None], axis=1)[:, 0]


@compiled
def _log_pair(log_weights: Array, values: Array, given: list[Array]) -> Array:
    """1 / p(x, z) is the sum over v of p(v | z) / p(x | z) / p(z | v), and `given` holds each log p(z | v)."""
    ratios = log_weights[:, : len(given)] - jnp.take_along_axis(log_weights, values[:, None], axis=1)
    return -jax.nn.logsumexp(jnp.nan_to_num(ratios - jnp.stack(given, axis=1), nan=-jnp.inf), axis=1)

"""Finding a good place to start. Nothing here needs to be exact, and none of it becomes a draw."""

from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from ppl_inference.errors import refusal
from ppl_inference.graph import density
from ppl_inference.graph.factor_graph import Factor, Graph
from ppl_inference.graph.families.dirichlet import log_mean
from ppl_inference.kernels import dirichlet, streams
from ppl_inference.kernels.chunks import flatwise
from ppl_inference.runtime.cluster import Sharing
from ppl_inference.runtime.compiling import compiled
from ppl_inference.sampling.gibbs import Chain
from ppl_inference.sampling.plan import Plan
from ppl_inference.search.relaxed import relax
from ppl_inference.updates import blocks, continuous, lookups
from ppl_inference.updates.elements import Elements
from ppl_inference.updates.sweep import Layout, State, Sweep
from ppl_inference.updates.tree import WholeTree
from ppl_inference.variational.mean_field import MeanField

type Progress = Callable[[str], None]

_MIN_PASSES, _MAX_PASSES, _WINDOW = 20, 200, 5
# Passes stop once they gain less than this share of the leave-one-out log-likelihood.
_TOLERANCE = 1e-4
# Past a pass's result, the shares to go on of its own step, and of the move since the last result. Together they
# reach a perplexity in a third of the passes; a momentum of 1 oscillates.
_OVERSHOOT, _MOMENTUM = 0.5, 0.9
# Small problems start several times, as long as all starts together stay below this many tokens x topics.
_RESTART_WORK, _MAX_STARTS = 8_000_000, 6
_SWEEPS_BEFORE_EM = 7


def leave_one_out(field: MeanField, rng: np.random.Generator, progress: Progress, sharing: Sharing) -> None:
    """Set the counts of a field of leaves, by leave-one-out passes with momentum, from random counts."""
    work = int(sharing.total(sum(latent.work for latent in field.summed.values())))
    runs = [
        _one_start(field, rng, progress, sharing)
        for _ in range(np.clip(_RESTART_WORK // work, 1, _MAX_STARTS))
    ]
    field.set_counts(max(runs, key=lambda run: run[0])[1])


def _one_start(
    field: MeanField, rng: np.random.Generator, progress: Progress, sharing: Sharing
) -> tuple[float, dict[str, Any]]:
    graph = field.graph
    proportions = {factor.source for factor in graph.factors if factor.site in graph.latents}
    noise = {name: rng.standard_exponential(table.size, np.float32) for name, table in graph.tables.items()}
    noise = jax.device_get(sharing.counts(noise))
    # Sparse proportions set the topics apart at once; mild noise elsewhere leaves seeded priors in charge.
    field.set_counts(
        {n: e**3 if n in proportions else e * np.median(graph.priors[n]) for n, e in noise.items()}
    )
    scores: list[float] = []
    last: dict[str, Any] = {}
    while True:
        counts, score = field.expect(leave_out=True)
        counts = sharing.counts(counts)
        scores.append(sharing.total(score.left_out))
        progress("warm-up")
        gain = (scores[-1] - scores[-1 - _WINDOW]) / _WINDOW if len(scores) >= _MIN_PASSES else np.inf
        if len(scores) >= _MAX_PASSES or not gain > _TOLERANCE * abs(scores[-1]):
            return scores[-1], counts
        improved = len(scores) > 1 and scores[-1] > scores[-2]
        shapes = tuple((name, graph.tables[name].matrix) for name in counts)
        priors = {name: field.prior(name) for name in counts}
        field.set_counts(_extrapolated(priors, field.counts, last, counts, shapes) if improved else counts)
        last = counts


def start(plan: Plan, rng: np.random.Generator, progress: Progress, given: Any = None) -> State:
    """Latents drawn from the tables of the relaxed graph, and continuous sites that suit them."""
    graph, relaxed, stream = plan.graph, relax(plan.graph), streams.root(rng)
    latents = {
        name: rng.integers(z.num_values, size=z.size, dtype=np.int32) for name, z in graph.latents.items()
    }
    work = Sweep(
        plan.layout, State(jax.device_put(latents), first_positions(graph, rng), {}), stream, given=given
    )
    logs, drawn = {}, {}
    if relaxed.soft.latents:
        field = MeanField(relaxed.soft)
        leave_one_out(field, rng, progress, plan.sharing)
        logs = {name: field.logs(name) for name in relaxed.soft.tables}
        zeros = {name: np.zeros(latent.size, np.int32) for name, latent in relaxed.start.latents.items()}
        first = Sweep(Layout(relaxed.start), State(jax.device_put(zeros), {}, {}), stream)
        first.begin(1)
        first.set_logs(logs)
        for name in relaxed.start.latents:
            Elements(relaxed.start, name)(first)
        drawn = relaxed.declared(first.latents)
        work.latents |= drawn
        for factor in graph.factors:
            if factor.source in logs and any(t.moves and t.latent in drawn for t in factor.terms):
                work.latents |= _switches(graph, factor, np.asarray(logs[factor.source]), work.latents, rng)

    # The other latents follow from those. Tables that have seen no data cannot judge a switch.
    for name, latent in reversed(graph.latents.items()):
        picks_rows = any(term.moves and factor.site != name for factor, term in graph.touching(name))
        if name not in drawn and picks_rows:
            unseen = [table for table in graph.tables.values() if table.name not in logs]
            work.set_logs(
                {t.name: log_mean(work.prior(t.name), np.zeros(t.size, np.float32), t.matrix) for t in unseen}
            )
            work.set_logs({table: log for table, log in logs.items() if table in graph.tables})
            (WholeTree if latent.tree else Elements)(graph, name)(work)
    for block in blocks.continuous_blocks(graph, list(work.positions)):
        work.set_positions(continuous.maximise(block, work.positions, work.known, work.counts(block.sources)))
    return work.state


def _switches(
    graph: Graph, factor: Factor, logs: np.ndarray, latents: Any, rng: np.random.Generator
) -> dict[str, Any]:
    """Turn a factor off for the part of each value's probability that all of its rows share.

    The relaxed rows have absorbed whatever the other cases explain, and sweeps would take long to wash that out.
    """
    moving = [term for term in factor.terms if term.moves]
    switches = [t for t in factor.terms if not t.moves and t.allowed is not None and not t.allowed.all()]
    gates = [term for term in switches if term.is_aligned]
    if len(moving) != 1 or len(gates) != 1 or factor.value is None:
        return {}
    (term,), (gate,), (base, row) = moving, gates, lookups.rows_of(factor, graph.sources[factor.source])
    log_probability = logs[factor.offset + term.step[np.asarray(latents[term.latent])[term.element]]]
    with np.errstate(invalid="ignore"):
        stays = rng.random(len(factor)) > np.exp(
            logs[base[:, None] + term.step].min(axis=1)[row] - log_probability
        )
    on, off = (rng.choice(np.flatnonzero(gate.allowed == side), len(factor)) for side in (True, False))
    values = np.array(latents[gate.latent])
    values[gate.element] = np.where(stays, on, off)
    return {gate.latent: jax.device_put(values)}


def first_positions(graph: Graph, rng: np.random.Generator) -> dict[str, Any]:
    positions = {}
    for name, site in graph.continuous.items():
        if site.is_param:
            positions[name] = density.unconstrain(
                jax.random.key(0), site, jnp.asarray(site.start(rng), float), {}
            )
        elif name not in graph.given:
            positions[name] = jnp.asarray(rng.normal(0, 0.1, density.position_shape(site)), float)
    return positions


@compiled(static_argnames="shapes")
def _extrapolated(priors: Any, old: Any, last: Any, new: Any, shapes: Any) -> dict[str, Array]:
    """Counts beyond the `new` ones in logs, away from the `old` and the `last`, with the new row totals."""

    def beyond(name: str, shape: tuple[int, int]) -> Array:
        masses = [
            dirichlet.posterior(priors[name], counts[name].reshape(shape)) for counts in (old, last, new)
        ]
        mass = flatwise(further, *masses)
        mass *= masses[-1].sum(axis=1, keepdims=True) / mass.sum(axis=1, keepdims=True)
        return jnp.maximum(mass - priors[name], 0).ravel()

    def further(old: Array, last: Array, new: Array) -> Array:
        step = _OVERSHOOT * jnp.log(new / old) + _MOMENTUM * jnp.log(new / last)
        return jnp.where(new > 0, new * jnp.exp(step), 0)

    return {name: beyond(name, shape) for name, shape in shapes}


def start_chain(plan: Plan, seed: int, number: int, progress: Progress) -> State:
    """The start of the `number`-th chain."""
    return start(plan, np.random.default_rng([seed, number, 0, plan.sharing.index]), progress)


def start_em(plan: Plan, seed: int, number: int, product_edges: bool, progress: Progress) -> MeanField:
    """A field whose counts were found with each element's own count left out."""
    graph, rng = plan.graph, np.random.default_rng([seed, number])
    for name in graph.latents:
        if graph.summary_of(name):
            raise refusal(name, "enters proportions, whose expectations EM cannot take", 'Use method="gibbs"')
    field = MeanField(graph, product_edges=product_edges)
    soft = relax(graph).soft
    if soft.latents and soft.latents.keys() == graph.latents.keys() == field.summed.keys():
        same = soft.priors.keys() == graph.priors.keys() and len(soft.factors) == len(graph.factors)
        same = same and not graph.continuous and all(soft.priors[n] is p for n, p in graph.priors.items())
        relaxed = field if same else MeanField(soft)
        leave_one_out(relaxed, rng, progress, plan.sharing)
        field.positions = first_positions(graph, rng)
        field.set_counts({name: counts for name, counts in relaxed.counts.items() if name in graph.sources})
    else:  # the collapsed scan is what leaves a whole message out
        first = start_chain(plan, seed, number, progress)
        state = Chain(plan, seed, number, progress).warm_up(first, _SWEEPS_BEFORE_EM).state
        assert state is not None
        counts = Sweep(plan.layout, state, None).counts(graph.sources)
        field.positions = dict(state.positions)
        field.set_counts({name: np.asarray(tally, np.float32) for name, tally in counts.items()})
        for name, belief in field.beliefs.items():
            field.beliefs[name] = np.eye(belief.shape[1], dtype=np.float32)[state.latents[name]]
    field.maximise()
    return field

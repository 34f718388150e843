"""A chain's first state, or EM's first counts. Where there are several ways to start, they compete."""

from collections.abc import Iterator, Mapping
from dataclasses import replace
from functools import partial
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from ppl_inference.compiler.topic_tables import topic_table_sites
from ppl_inference.errors import refusal
from ppl_inference.graph import density
from ppl_inference.graph.factor_graph import Graph
from ppl_inference.graph.families.dirichlet import log_mean
from ppl_inference.kernels import streams
from ppl_inference.runtime.compiling import is_nested
from ppl_inference.sampling.estimate import Estimate
from ppl_inference.sampling.plan import Plan
from ppl_inference.sampling.stacked_chain import chain_for
from ppl_inference.search import first_draw, nesting, numbers, repeats, switches
from ppl_inference.search.leave_one_out import Progress
from ppl_inference.search.modes import log_mass
from ppl_inference.search.relaxed import Relaxed, relax
from ppl_inference.search.tables import Guidance, find_tables
from ppl_inference.updates import shared
from ppl_inference.updates.elements import Elements
from ppl_inference.updates.label_swaps import LabelSwap
from ppl_inference.updates.maximising import Maximiser
from ppl_inference.updates.nested_swaps import NestedSwap
from ppl_inference.updates.stacking import Stacking
from ppl_inference.updates.sweep import Layout, State, Sweep
from ppl_inference.updates.tree import WholeTree
from ppl_inference.variational.mean_field import MeanField
from ppl_inference.variational.shared_field import SharedField

_SWEEPS_BEFORE_EM = 7


class Start(NamedTuple):
    """`recurrence` is as in `Estimate`."""

    state: State
    recurrence: dict[str, np.ndarray]


def warmed_up(
    plan: Plan, guidance: Guidance, seed: int, number: int, num_sweeps: int | None, progress: Progress
) -> Estimate:
    """The `number`-th chain, ready to draw."""
    first = start(plan, guidance, np.random.default_rng([seed, number, 0, plan.sharing.index]), progress)
    estimate = chain_for(plan, seed, number, progress).warm_up(first.state, num_sweeps)
    return replace(estimate, recurrence=first.recurrence)


def start(
    plan: Plan, guidance: Guidance, rng: np.random.Generator, progress: Progress, given: Any = None
) -> Start:
    """`given` holds the values of the sites that something else updates."""
    graph, stream = plan.graph, streams.root(rng)
    latents = {
        name: rng.integers(z.num_values, size=z.size, dtype=np.int32) for name, z in graph.latents.items()
    }
    in_step = plan.sharing.in_step
    at_random = State(in_step(jax.device_put(latents)), in_step(first_positions(graph, rng)), {})
    guidance, recurrence = numbers.guided(graph, guidance, at_random.positions, given, rng, progress)
    found = find_tables(plan, guidance, rng, progress)
    competes = guidance.search and not guidance.values.keys() & {*graph.latents, *graph.tables}
    sparse = repeats.sparse_switches(graph)

    def states() -> Iterator[Sweep]:
        for counts in found.rivals:
            work = Sweep(plan.layout, at_random, stream, plan.maximised, given=given)
            _draw_latents(work, found.relaxed, counts, stream, rng)
            for name in (name for name in graph.latents if name in plan.sharing.sites):
                work.set_latent(name, in_step({name: work.latents[name]})[name])
            _follow(work, guidance)
            for nested in (update for update in plan.updates if isinstance(update, NestedSwap)):
                if not guidance.values.keys() & {*nested.sites, *nested.tables, *graph.continuous}:
                    nesting.group_topics(work, nested, rng)
            repeats.open_cells(
                plan, work, {n: case for n, case in sparse.items() if n not in guidance.values}, rng
            )
            yield work
            for name in [n for n in switches.switches(graph) if competes and n not in sparse]:
                for values in switches.divisions(work, name, rng):
                    rival = Sweep(plan.layout, work.state, stream, plan.maximised, given=given)
                    rival.set_latent(name, jax.device_put(values))
                    yield rival

    rivals = list(states())
    for work in rivals:
        free = [name for name in work.positions if name not in guidance.values]
        if plan.sharing.cluster:
            _settle_together(work, free, [name for name in graph.latents if name in guidance.values])
        else:
            work.set_positions(Maximiser(graph, free)(work.positions, work.known, work.counts))
        for update in plan.updates if competes and not guidance.tables else ():
            if isinstance(update, LabelSwap):
                update.try_all(work, progress)
    best = rivals[0] if len(rivals) == 1 else max(rivals, key=partial(log_mass, plan, progress=progress))
    return Start(best.state, found.recurrence | recurrence)


def start_em(
    plan: Plan, guidance: Guidance, seed: int, number: int, product_edges: bool, progress: Progress
) -> tuple[MeanField, dict[str, np.ndarray]]:
    """A field whose counts were found with each element's own count left out, and the search's recurrence."""
    graph, rng = plan.graph, np.random.default_rng([seed, number, 0, plan.sharing.index])
    for name in graph.latents:
        if graph.summary_of(name):
            raise refusal(name, "enters proportions, whose expectations EM cannot take", 'Use method="gibbs"')
    copies = relax(graph).soft.latents.keys()
    plain = copies and copies == graph.latents.keys() and all(map(graph.can_sum_out, copies))
    # The relaxed model has counts for only one slice of a computed table.
    plain = plain and not topic_table_sites(graph)
    # The field is made last, so that it is never in memory together with the start's own field.
    new_field = (
        partial(SharedField, graph, plan.sharing) if plan.sharing.cluster else partial(MeanField, graph, None)
    )
    if not plan.sharing.total(not plain) and not guidance.values.keys() - graph.tables.keys():
        (counts, *_), recurrence = find_tables(plan, guidance, rng, progress)[1:]
        field = new_field(product_edges)
        field.positions = plan.sharing.in_step(first_positions(graph, rng))
        field.set_counts({name: tally for name, tally in counts.items() if name in graph.sources})
    else:  # the collapsed scan is what leaves a whole message out
        estimate = warmed_up(plan, guidance, seed, number, _SWEEPS_BEFORE_EM, progress)
        state, recurrence = estimate.state, estimate.recurrence
        assert state is not None
        counts, field = Sweep(plan.layout, state, None).counts(graph.sources), new_field(product_edges)
        field.positions = dict(state.positions)
        field.set_counts({name: np.asarray(tally, np.float32) for name, tally in counts.items()})
        for name, belief in field.beliefs.items():
            field.beliefs[name] = np.eye(belief.shape[1], dtype=np.float32)[state.latents[name]]
    field.maximise()
    return field, recurrence


def drawn_from(
    relaxed: Relaxed, counts: Mapping[str, Any], stream: Any
) -> tuple[dict[str, Array], dict[str, Array]]:
    """The values of the latents that were relaxed, drawn from the tables with these counts, and those tables."""
    graph = relaxed.start
    if stacking := Stacking.of(graph):
        drawn, logs = stacking.draw_at_means(streams.for_use(streams.apart(stream, 1), 1, 1), counts)
        return relaxed.declared(drawn), logs
    logs = {
        name: log_mean(graph.priors[name], counts[name], table.matrix) for name, table in graph.tables.items()
    }
    if first_draw.suits(graph):
        drawn = first_draw.drawn(graph, logs, np.random.default_rng(np.asarray(stream)))
        return jax.device_put(relaxed.declared(drawn)), logs
    zeros = {name: np.zeros(latent.size, np.int32) for name, latent in graph.latents.items()}
    work = Sweep(Layout(graph), State(jax.device_put(zeros), {}, {}), stream, threaded=not is_nested())
    work.begin(1)
    work.set_logs(logs)
    for name in graph.latents:
        Elements(graph, name)(work)
    return relaxed.declared(work.latents), logs


def _draw_latents(
    work: Sweep, relaxed: Relaxed, counts: Mapping[str, Any], stream: Any, rng: np.random.Generator
) -> None:
    graph, (drawn, logs) = work.graph, drawn_from(relaxed, counts, stream) if counts else ({}, {})
    work.latents |= drawn
    for factor in graph.factors:
        if factor.source in logs and any(term.moves and term.latent in drawn for term in factor.terms):
            work.latents |= switches.common_part_off(
                graph, factor, np.asarray(logs[factor.source]), work.latents, rng
            )
    # The other latents follow from those. Tables that have seen no data cannot judge a switch.
    for name in reversed(graph.latents):
        if name not in drawn and any(
            term.moves and factor.site != name for factor, term in graph.touching(name)
        ):
            unseen = [table for table in graph.tables.values() if table.name not in logs]
            work.set_logs(
                {t.name: log_mean(work.prior(t.name), np.zeros(t.size, np.float32), t.matrix) for t in unseen}
            )
            work.set_logs({table: log for table, log in logs.items() if table in graph.tables})
            _redraw(work, name)


def _follow(work: Sweep, guidance: Guidance) -> None:
    """Take the given values, and draw the other latents from the given tables."""
    graph, values = work.graph, guidance.values
    for name in [name for name in graph.continuous if name in values and name in work.positions]:
        site, value = graph.continuous[name], jnp.asarray(values[name], float)
        work.set_positions({name: density.unconstrain(streams.key(work.stream()), site, value, work.values)})
    for name in graph.latents.keys() & values.keys():
        work.set_latent(name, jnp.ravel(values[name]).astype(jnp.int32))
    with np.errstate(divide="ignore"):
        logs = {name: np.log(rows) for name, rows in guidance.rows(graph).items() if name in values}
    for name in graph.latents:
        if name not in values and any(factor.source in logs for factor, _ in graph.touching(name)):
            work.forget(graph.tables)
            work.set_logs(jax.device_put(logs))
            _redraw(work, name)


def _settle_together(work: Sweep, free: list[str], clustered: list[str]) -> None:
    """Maximise on several processes. Each has `clustered` its own numbers, and takes over the first one's labels."""
    if clustered:
        counts = work.counts(work.graph.sources)
        own = Maximiser(work.graph, free)(
            work.positions, work.known, lambda names: {n: counts[n] for n in names}
        )
        work.set_positions(work.layout.sharing.in_step(own))
        for name in clustered:
            _redraw(work, name)
    shared.SharedMaximise(free)(work)


def _redraw(work: Sweep, name: str) -> None:
    (WholeTree if work.graph.latents[name].tree else Elements)(work.graph, name)(work)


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

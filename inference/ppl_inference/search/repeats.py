"""Starting values for a switch of which one case reads a sparse table.

A cell without counts is drawn as next to 0, so sweeps seldom open one, however well it would explain a word that its
thread repeats. Here all elements of a cell decide together, with the table integrated out.
"""

from collections.abc import Mapping

import jax
import numpy as np
from scipy import special

from ppl_inference.graph.factor_graph import Factor, Graph
from ppl_inference.sampling.plan import Plan
from ppl_inference.search.switches import switches
from ppl_inference.updates.elements import Conditional
from ppl_inference.updates.sweep import Sweep

_ROUNDS = 8
# These sweeps are numbered apart from all others, to have random numbers of their own.
_FIRST_SWEEP = 2**28


def sparse_switches(graph: Graph) -> dict[str, Factor]:
    """Each such switch, with that case."""
    return {
        name: factor
        for name in switches(graph)
        for factor, _ in graph.touching(name)
        if factor.source in graph.sparse_tables and len(factor.terms) == 1
    }


def open_cells(plan: Plan, work: Sweep, cases: Mapping[str, Factor], rng: np.random.Generator) -> None:
    """Between the rounds, a sweep of the discrete latents lets the other cases give way."""
    for number in range(_ROUNDS if cases else 0):
        work.begin(_FIRST_SWEEP + number)
        for name, case in cases.items():
            _redraw(work, name, case, rng)
        work.forget(work.graph.sources)
        for update in plan.updates:
            if {*update.sites} <= work.latents.keys():
                update(work)


def _redraw(work: Sweep, name: str, case: Factor, rng: np.random.Generator) -> None:
    graph, (gate,), cell = work.graph, case.terms, case.offset
    table, allowed = graph.sparse_tables[case.source], gate.allowed
    assert allowed is not None
    others = Conditional(graph, name, skip=lambda factor: factor is case)
    logs = np.asarray(others.log_weights(work))[gate.element, : len(allowed)]
    weights = np.exp(logs - logs.max(axis=1, keepdims=True)) + np.float32(1e-30)
    row, prior = graph.data[table.row], graph.data[table.prior].astype(float)
    counts, offered = (
        np.asarray(work.counts([table.name])[table.name]),
        np.bincount(cell, minlength=table.size),
    )
    # Each of a cell's draws divides by the row's total, which here holds half of them.
    totals = np.bincount(row, prior + counts)[row] - counts + (offered - 1).clip(0) / 2
    odds = np.bincount(cell, np.log(weights @ allowed) - np.log(weights @ ~allowed), table.size)
    odds += special.gammaln(prior + offered) - special.gammaln(prior) - offered * np.log(totals)
    is_open = rng.random(table.size) < special.expit(odds)
    sums = (weights * (is_open[cell, None] == allowed)).cumsum(axis=1)
    values = np.array(work.latents[name])
    values[gate.element] = (sums[:, :-1] <= sums[:, -1:] * rng.random((len(cell), 1))).sum(axis=1)
    work.set_latent(name, jax.device_put(values))

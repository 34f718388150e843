"""Every sampling rule against the exact posterior."""

from dataclasses import replace

import jax
import numpy as np
import pytest

from ppl_inference.compiler.trace import trace
from ppl_inference.graph import density
from ppl_inference.runtime.compiling import nested
from ppl_inference.sampling.plan import Directives, plan
from ppl_inference.updates import collapsed
from ppl_inference.updates.sweep import State, Sweep
from tests.inference import oracle, tiny

DRAWS = 20_000


def sampled(model, **directives):
    own = plan(trace(model), Directives(**directives))
    layout, stream = own.layout, np.array([1, 2], np.uint32)

    def one_sweep(latents, number):
        work = Sweep(layout, State(latents, {}, {}), stream, threaded=False)
        work.begin(number)
        own.run(work)
        return work.latents, (work.latents, work.counts(own.graph.sources))

    start = {name: np.ones(latent.size, np.int32) for name, latent in own.graph.latents.items()}
    with nested():
        return own.graph, *jax.device_get(jax.lax.scan(one_sweep, start, np.arange(DRAWS))[1])


@pytest.mark.parametrize(
    ("model", "collapse"),
    [
        (tiny.lda, None),
        (tiny.lda, ("theta", "beta")),
        (tiny.mixture, None),
        (tiny.mixture, ()),
        (tiny.two_emissions, None),
        (tiny.switch, None),
        (tiny.switch, ("share", "beta", "background")),
        (tiny.two_indices, ("theta", "beta")),
        (tiny.two_indices, ()),
        (tiny.sliced, None),
        (tiny.weighted, None),
        (tiny.bags, None),
        (tiny.outcomes, None),
        (tiny.tree, ("A", "beta")),
        (tiny.grouped_tree, None),
        (tiny.tree_by_data, None),
        (tiny.supervised, None),
    ],
    ids=lambda value: getattr(value, "__name__", str(value)),
)
def test_draws_and_log_joint_match_enumeration(model, collapse):
    values, log_joint = oracle.enumerated(model)
    graph, draws, counts = sampled(model, collapse=collapse)
    assert oracle.distance(values, log_joint, draws) < 0.05

    for number in (10, 20, 30):
        own = {name: tally[number] for name, tally in counts.items()}
        parts = density.log_joint_parts(graph.structure, {}, graph.inputs, own, graph.constants)
        (row,) = oracle.rows(values, {name: draw[number : number + 1] for name, draw in draws.items()})
        total = sum(np.sum(part) for part in jax.device_get(parts).values()) + graph.log_constant
        assert total == pytest.approx(log_joint[row], abs=2e-3)


def test_a_scan_without_its_metropolis_test_would_be_caught(monkeypatch):
    arrange = collapsed._arrange

    def untested(*arguments):
        scan, spans = arrange(*arguments)
        return replace(scan, tested=False), spans

    monkeypatch.setattr(collapsed, "_arrange", untested)
    values, log_joint = oracle.enumerated(tiny.two_emissions)
    assert oracle.distance(values, log_joint, sampled(tiny.two_emissions)[1]) > 0.05

"""What small models do on the host gives what the kernels give."""

import threading

import jax
import numpy as np
import pytest
from scipy.special import softmax

from ppl_inference.compiler.trace import trace
from ppl_inference.runtime import host
from ppl_inference.sampling import rehearsal
from ppl_inference.sampling.gibbs import Chain
from ppl_inference.sampling.plan import Directives, plan
from ppl_inference.search import first_draw
from ppl_inference.updates import sweep
from ppl_inference.updates.sweep import State
from tests.inference import tiny


@pytest.fixture(scope="module")
def drawn_tables():
    return plan(trace(tiny.two_emissions), Directives(collapse=()))


def chain_results(own):
    chain = Chain(own, seed=3)
    return vars(chain.sample(chain.warm_up(State({"y": np.ones(4, np.int32)}, {}, {}), 1), 12))


def test_a_chain_is_the_same_on_the_host_and_compiled(drawn_tables, monkeypatch):
    on_host = chain_results(drawn_tables)
    for module in (host, sweep):
        monkeypatch.setattr(module, "are_small", lambda *_: False)

    def compare(first, second):
        assert np.asarray(first).dtype == np.asarray(second).dtype
        np.testing.assert_allclose(first, second, rtol=1e-4)

    jax.tree.map(compare, on_host, chain_results(drawn_tables))


def test_a_rehearsal_runs_beside_the_block_and_changes_no_draw(drawn_tables, monkeypatch):
    expected, rehearsed, sample = chain_results(drawn_tables), threading.Event(), Chain.sample

    def noted(*arguments):
        result = sample(*arguments)
        rehearsed.set()
        return result

    monkeypatch.setattr(Chain, "sample", noted)
    monkeypatch.setattr(rehearsal, "_SIZES", range(100))
    monkeypatch.setattr(rehearsal, "num_cores", lambda: 2)
    with rehearsal.rehearsing(drawn_tables):
        assert rehearsed.wait(60)
    np.testing.assert_equal(chain_results(drawn_tables), expected)


def test_the_first_draw_follows_the_conditional():
    graph, rng = plan(trace(tiny.mixture), Directives()).graph, np.random.default_rng(0)
    pi, beta = np.log(rng.dirichlet([3] * 3)), np.log(rng.dirichlet([3] * 3, 3))
    draws = np.array(
        [first_draw.drawn(graph, {"pi": pi, "beta": beta.ravel()}, rng)["z"] for _ in range(2000)]
    )
    expected = softmax(
        [pi + beta[:, tiny.TOKEN[message == tiny.MESSAGE]].sum(axis=1) for message in range(4)], axis=1
    )
    np.testing.assert_allclose(np.eye(3)[draws].mean(axis=0), expected, atol=0.04)

"""The collapsed scan of tokens against enumeration, and the chain for thin tables against the plain one."""

import threading
from concurrent.futures import ThreadPoolExecutor
from dataclasses import asdict

import jax
import jax.numpy as jnp
import numpy as np
import numpyro.distributions as dist
import pytest
from numpyro import sample

from ppl_inference.compiler.trace import trace
from ppl_inference.kernels import native
from ppl_inference.runtime import compiling
from ppl_inference.runtime.cluster import Cluster, Sharing
from ppl_inference.sampling import gibbs
from ppl_inference.sampling.gibbs import Chain
from ppl_inference.sampling.plan import Directives, plan
from ppl_inference.sampling.stacked_chain import chain_for
from ppl_inference.sampling.thin_chain import ThinChain
from ppl_inference.updates import meetings, stacked_scan, stacking, thin_tables
from ppl_inference.updates.sweep import Layout, State, Sweep
from ppl_inference.updates.token_scan import TokenScan
from tests.inference import oracle, tiny
from tests.inference.tiny import DOC, WORD, table

needs_native_loops = pytest.mark.skipif(not native.is_available(), reason="the scan is not used")

COPIES = 20
# Each copy has two topics of its own. Some pairs lie in one lane, and the others in two.
TOPICS = np.array([(n, n + 16) for n in range(8)] + np.reshape(np.r_[8:16, 24:40], (-1, 2)).tolist())


def copies():
    """Priors of 0 keep the copies of `tiny.lda` apart, so that each sweep gives a draw for each of them."""
    own = np.eye(2 * COPIES)[TOPICS]
    shares = np.repeat(np.array([0.3, 0.9]) @ own, 2, axis=0)
    theta = table("theta", 2 * COPIES, 2 * COPIES, prior=shares)
    beta = table("beta", 2 * COPIES, 3 * COPIES, prior=np.repeat(0.5 * own.sum(axis=1).T, 3, axis=1))
    z = sample("z", dist.Categorical(theta[np.add.outer(2 * np.arange(COPIES), DOC).ravel()]))
    sample("w", dist.Categorical(beta[z]), obs=np.add.outer(3 * np.arange(COPIES), WORD).ravel())


def scanned(model, shards, slots, start, sweeps):
    own = plan(trace(model), Directives())
    scan = TokenScan(own.graph, "z", meetings.sides_of(own.graph, "z"), shards, slots)
    scan._is_even = True  # so few tokens leave most places empty
    work = Sweep(own.layout, State({"z": jnp.array(start, np.int32)}, {}, {}), np.array([1, 2], np.uint32))
    draws = []
    for number in range(sweeps):
        work.begin(number)
        if number == sweeps // 2:  # as another update might
            work.set_latent("z", jnp.array(start, np.int32))
        scan(work)
        draws.append(np.array(work.latents["z"]))
    for name, counts in work.counts(scan.tables).items():
        (factor,) = own.graph.reading(name)
        cells = factor.offset + factor.terms[0].step[draws[-1]]
        np.testing.assert_array_equal(counts, np.bincount(cells, minlength=len(counts)))
    return np.array(draws)


def stacked_chain(model, monkeypatch):
    monkeypatch.setattr(stacked_scan, "_MIN_TOKENS", 0)
    monkeypatch.setattr(stacked_scan, "_TOKENS_A_SWEEP", 10)
    monkeypatch.setattr(meetings, "MAX_EMPTY", np.inf)
    own = plan(trace(model), Directives())
    assert isinstance(own.updates[0], stacked_scan.StackedScan)
    return chain_for(own, seed=0)


def scanned_on_a_stack(chain, start, sweeps):
    work, draws = chain._workspace(State({"z": np.array(start, np.int32)}, {}, {})), []
    for number in range(sweeps):
        work.begin(number)
        chain.plan.run(work)
        draws.append(work.latents["z"])
    assert work.log_joint() == pytest.approx(Sweep(chain.plan.layout, work.state, None).log_joint(), rel=1e-5)
    return np.array(draws)


@needs_native_loops
def test_a_stacked_scan_that_draws_long_documents_follows_the_posterior(monkeypatch):
    chain = stacked_chain(tiny.lda, monkeypatch)
    assert "most used rows" in chain._first.description
    values, log_joint = oracle.enumerated(tiny.lda)
    assert oracle.distance(values, log_joint, {"z": scanned_on_a_stack(chain, np.ones(5), 8000)}) < 0.04


@needs_native_loops
def test_a_stacked_scan_goes_on_as_if_unbroken_and_serves_other_corpora(monkeypatch):
    monkeypatch.setattr(stacking, "_MIN_THREADED", 0)
    kernels = []
    for model in (tiny.lda, thin_lda):
        chain = stacked_chain(model, monkeypatch)
        warm = chain.warm_up(State({"z": np.ones(5, np.int32)}, {}, {}), 3)
        whole = chain.sample(warm, 300)
        np.testing.assert_equal(asdict(chain.sample(chain.sample(warm, 7), 300)), asdict(whole))
        np.testing.assert_allclose(whole.draws["beta"].mean(axis=0), whole.means["beta"], atol=0.05)
        kernels.append(compiling._num_kernels)
    assert kernels[0] == kernels[1]


class Threads(Cluster):
    """Threads that stand for processes."""

    def __init__(self, index, barrier, parts):
        self.size, self.index, self._barrier, self._parts = len(parts), index, barrier, parts

    def stacked(self, array):
        self._parts[self.index] = np.array(array)
        self._barrier.wait()
        parts = np.stack(self._parts)
        self._barrier.wait()
        return parts

    def total(self, array):
        return jnp.asarray(self.stacked(array).sum(axis=0))


@needs_native_loops
def test_a_scan_on_three_processes_follows_the_posterior():
    barrier, parts, document = threading.Barrier(3, timeout=60), [0] * 3, np.array([0, 0, 1, 1, 2])

    def run(index):
        def share():
            z = sample("z", dist.Categorical(table("theta", 1, 2)[np.zeros((document == index).sum(), int)]))
            sample("w", dist.Categorical(table("beta", 2, 3)[z]), obs=WORD[document == index])

        graph, sharing = (
            plan(trace(share), Directives()).graph,
            Sharing(Threads(index, barrier, parts), ["beta"]),
        )
        sides = meetings.sides_of(graph, "z")
        sides[1].weights = np.bincount(WORD)
        scan = TokenScan(graph, "z", sides, 1, 2, sharing)
        scan._is_even = True
        start = State({"z": jnp.ones(graph.latents["z"].size, np.int32)}, {}, {})
        work, draws = Sweep(Layout(graph, sharing), start, np.array([1, 2], np.uint32)), []
        for number in range(1200):
            work.begin(number)
            scan(work)
            draws.append(np.array(work.latents["z"]))
        return np.array(draws), work.counts(["beta"])["beta"]

    with ThreadPoolExecutor(3) as pool:
        shares, counts = zip(*pool.map(run, range(3)))
    draws = np.hstack(shares)
    np.testing.assert_array_equal(counts, [np.bincount(3 * draws[-1] + WORD, minlength=6)] * 3)

    def whole():
        z = sample("z", dist.Categorical(table("theta", 3, 2)[document]))
        sample("w", dist.Categorical(table("beta", 2, 3)[z]), obs=WORD)

    assert oracle.distance(*oracle.enumerated(whole), {"z": draws}) < 0.07


@pytest.mark.parametrize("seed", range(5))
def test_no_step_has_a_group_twice_and_none_is_wasted(seed):
    rng, shards, slots = np.random.default_rng(seed), 1 + seed % 2, 4
    documents, words = (
        rng.choice(shards * slots, 300, p=rng.dirichlet(np.ones(shards * slots))) for _ in "dw"
    )
    met = meetings.Meetings(documents, words, (shards, shards), slots)
    position = met.positions(met.longest)
    block, step, slot = np.unravel_index(position, (shards**2, met.longest, slots))
    assert len({*position}) == len({*zip(block, step, documents)}) == 300
    np.testing.assert_array_equal(
        [block, slot], [documents // slots * shards + words // slots, words % slots]
    )
    assert met.longest == max(np.bincount(block * shards * slots + side).max() for side in (documents, words))


@needs_native_loops
def test_a_narrow_scan_follows_the_posterior():
    values, log_joint = oracle.enumerated(tiny.lda)
    assert oracle.distance(values, log_joint, {"z": scanned(tiny.lda, 1, 2, np.ones(5), 4000)}) < 0.05


@needs_native_loops
@pytest.mark.parametrize("on_a_stack", [False, True])
def test_a_wide_scan_follows_the_posterior(on_a_stack, monkeypatch):
    start = np.repeat(TOPICS[:, 1], 5)
    if on_a_stack:
        draws = scanned_on_a_stack(stacked_chain(copies, monkeypatch), start, 800)
    else:
        draws = scanned(copies, 2, 2, start, 800)
    draws = draws.reshape(-1, COPIES, 5)
    is_second = draws == TOPICS[:, 1:]
    assert (is_second | (draws == TOPICS[:, :1])).all()
    values, log_joint = oracle.enumerated(tiny.lda)
    for group in np.split(is_second.astype(int), [8], axis=1):
        assert oracle.distance(values, log_joint, {"z": group.reshape(-1, 5)}) < 0.04


@pytest.mark.parametrize(("documents", "expected"), [(500, True), (3, False)])
def test_the_scan_is_chosen_where_its_slots_can_be_filled(documents, expected):
    rng = np.random.default_rng(0)

    def lda():
        z = sample("z", dist.Categorical(table("theta", documents, 70)[rng.integers(documents, size=40_000)]))
        sample("w", dist.Categorical(table("beta", 70, 300)[z]), obs=rng.integers(300, size=40_000))

    traced = trace(lda)
    assert isinstance(plan(traced, Directives()).updates[0], TokenScan) == (
        expected and native.is_available()
    )
    for options in ({"collapse": ()}, {"maximize": "beta"}, {"sequential": False}, {"is_traced": True}):
        assert not isinstance(plan(traced, Directives(**options)).updates[0], TokenScan)


def thin_lda():
    z = sample("z", dist.Categorical(table("theta", 2, 2)[DOC]))
    sample("w", dist.Categorical(table("beta", 2, 12, prior=0.1)[z]), obs=WORD)


def test_a_thin_table_gives_the_results_of_a_dense_one(monkeypatch):
    monkeypatch.setattr(thin_tables, "MIN_CELLS", 0)
    own, results = plan(trace(thin_lda), Directives()), []
    for chain in (Chain(own, 0), ThinChain(own, 0)):
        warm = chain.warm_up(State({"z": np.ones(5, np.int32)}, {}, {}), 3)
        found = chain.sample(chain.sample(warm, 7), 20)
        results.append((found.means, found.usage, found.scores, found.usage_traces, found.draws))
    assert chain._kept_apart == {"beta"}
    jax.tree.map(lambda *pair: np.testing.assert_allclose(*pair, rtol=1e-5), *results)


def test_recording_behind_the_chain_changes_nothing(monkeypatch):
    own, results = plan(trace(thin_lda), Directives()), []
    own.layout.is_large = True
    for length in (0, 4):
        monkeypatch.setattr(gibbs, "_MAX_BACKLOG", length)
        chain = Chain(own, 0)
        found = chain.sample(chain.warm_up(State({"z": np.ones(5, np.int32)}, {}, {}), 3), 20)
        results.append((found.means, found.scores, found.move_rates, found.draws, found.state))
    jax.tree.map(np.testing.assert_array_equal, *results)

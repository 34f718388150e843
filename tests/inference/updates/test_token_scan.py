"""The collapsed scan of tokens against enumeration, and the chain for thin tables against the plain one."""

import jax
import jax.numpy as jnp
import numpy as np
import numpyro.distributions as dist
import pytest
from numpyro import sample

from ppl_inference.compiler.trace import trace
from ppl_inference.kernels import native
from ppl_inference.sampling import gibbs
from ppl_inference.sampling.gibbs import Chain
from ppl_inference.sampling.plan import Directives, plan
from ppl_inference.sampling.thin_chain import ThinChain
from ppl_inference.updates import thin_tables, token_scan
from ppl_inference.updates.sweep import State, Sweep
from ppl_inference.updates.token_scan import TokenScan
from tests.inference import oracle, tiny
from tests.inference.tiny import DOC, WORD, table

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
    scan = TokenScan(own.graph, "z", token_scan._sides(own.graph, "z"), shards, slots)
    scan._meetings.are_even = True  # so few tokens leave most places empty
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


def test_a_narrow_scan_follows_the_posterior():
    values, log_joint = oracle.enumerated(tiny.lda)
    assert oracle.distance(values, log_joint, {"z": scanned(tiny.lda, 1, 2, np.ones(5), 4000)}) < 0.05


def test_a_wide_scan_in_shards_follows_the_posterior():
    draws = scanned(copies, 2, 2, np.repeat(TOPICS[:, 1], 5), 800).reshape(-1, COPIES, 5)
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
    for directives in (Directives(collapse=()), Directives(maximize="beta"), Directives(sequential=False)):
        assert not isinstance(plan(traced, directives).updates[0], TokenScan)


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

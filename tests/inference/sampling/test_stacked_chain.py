"""The chain and the passes that serve every small corpus, against enumeration and against the general ones."""

from dataclasses import asdict
from functools import partial

import jax
import jax.numpy as jnp
import numpy as np
import numpyro.distributions as dist
import pytest
from numpyro import deterministic, sample

from ppl_inference.compiler.trace import trace
from ppl_inference.runtime import compiling
from ppl_inference.sampling.gibbs import Chain
from ppl_inference.sampling.plan import Directives, plan
from ppl_inference.sampling.stacked_chain import chain_for
from ppl_inference.updates import stacking
from ppl_inference.updates.sweep import State
from ppl_inference.variational.mean_field import MeanField
from ppl_inference.variational.stacked_passes import StackedPasses
from tests.inference import oracle, tiny

COPIES = 250
WORD_PRIOR = np.array([[0.5, 0.2, 0.0], [0.3, 0.5, 1.5]], np.float32)


def copies(count):
    """Independent copies of a model with two latents, a masked word, a structural zero and a Beta table."""
    copy = np.arange(count)[:, None]
    theta = tiny.table("theta", count, 2, 2, prior=jnp.array([0.3, 0.9]))
    beta = sample("beta", dist.Dirichlet(jnp.broadcast_to(WORD_PRIOR, (count, 2, 3))))
    chance = sample("chance", dist.Beta(jnp.full((count, 2), 2.0), 0.5))
    z, y = (
        sample(n, dist.Categorical(theta[copy, doc])) for n, doc in [("z", tiny.DOC), ("y", np.arange(2))]
    )
    is_seen = np.array([True, False, True, True, True])
    sample("w", dist.Categorical(beta[copy, z]).mask(is_seen), obs=np.tile(tiny.WORD, (count, 1)))
    sample("vote", dist.Bernoulli(chance[copy, y]), obs=np.tile([1, 0], (count, 1)))


def chain_and_start(count):
    own = plan(trace(partial(copies, count)), Directives())
    chain = chain_for(own, seed=0)
    assert type(chain) is not Chain
    return chain, State({name: np.ones(z.size, np.int32) for name, z in own.graph.latents.items()}, {}, {})


def test_draws_and_log_joint_match_enumeration(monkeypatch):
    monkeypatch.setattr(stacking, "_MIN_THREADED", 0)
    values, log_joint = oracle.enumerated(partial(copies, 1))
    chain, start = chain_and_start(COPIES)
    work, found = chain._workspace(start), []
    for number in range(110):
        work.begin(number)
        chain.plan.run(work)
        score = work.log_joint()
        found.append({name: value.reshape(COPIES, -1) for name, value in work.latents.items()})
    assert score == pytest.approx(log_joint[oracle.rows(values, found[-1])].sum(), rel=1e-5)
    draws = {name: np.concatenate([each[name] for each in found[10:]]) for name in values}
    assert oracle.distance(values, log_joint, draws) < 0.03


def test_what_is_kept_follows_from_the_draws_and_a_chain_goes_on_as_if_unbroken():
    chain, start = chain_and_start(COPIES)
    warm = chain.warm_up(start, 10)
    whole = chain.sample(warm, 30)
    np.testing.assert_equal(asdict(chain.sample(chain.sample(warm, 7), 30)), asdict(whole))

    for name, draws in whole.draws.items():
        np.testing.assert_allclose(draws.mean(axis=(0, 1)), whole.means[name].mean(axis=0), atol=0.015)
    np.testing.assert_allclose(whole.draws["beta"].sum(axis=-1), 1, atol=1e-5)
    assert ((whole.draws["beta"] > 0) == (WORD_PRIOR > 0)).all()
    seen = whole.beliefs["z"].reshape(COPIES, 5, 2)[:, [0, 2, 3, 4]]
    np.testing.assert_allclose(whole.usage["beta"].reshape(COPIES, 2), seen.sum(axis=1), atol=1e-4)
    assert whole.move_rates["z"].sum() == pytest.approx(whole.moves["z"].mean(), rel=1e-5)


def test_other_sizes_trace_and_compile_nothing():
    def run(count):
        chain, start = chain_and_start(count)
        chain.sample(chain.warm_up(start, 1), 1)
        return compiling._num_kernels

    assert run(3) == run(41)


def test_a_pass_is_that_of_the_general_field():
    graph = plan(trace(partial(copies, COPIES)), Directives()).graph
    rng = np.random.default_rng(0)
    counts = {name: rng.standard_exponential(table.size, np.float32) for name, table in graph.tables.items()}
    field, passes = MeanField(graph), StackedPasses(stacking.Stacking.of(graph))
    field.set_counts(counts)
    expected, scores = field.expect(leave_out=True)
    found, score = passes.expected(passes.held(counts))
    assert score == pytest.approx(scores.left_out, rel=1e-5)
    jax.tree.map(partial(np.testing.assert_allclose, atol=1e-5), passes.by_table(found), expected)


def with_a_deterministic_site():
    deterministic("doubled", 2 * tiny.table("unread", 2))
    tiny.lda()


@pytest.mark.parametrize(
    ("model", "directives"),
    [
        (tiny.mixture, {"collapse": ()}),
        (tiny.weighted, {}),
        (tiny.lda, {"collapse": ["beta"]}),
        (tiny.lda, {"maximize": ["beta"]}),
        (with_a_deterministic_site, {}),
    ],
)
def test_other_plans_get_the_general_chain(model, directives):
    assert type(chain_for(plan(trace(model), Directives(**directives)), 0)) is Chain

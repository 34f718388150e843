"""The paths that only large data take (shards, threads, many chunks, several lanes), against exact answers.

Many copies of a tiny model, each with tables of its own, make one large model. The copies are independent, so one
state of its chain is a large sample from the tiny model's posterior.
"""

import jax
import jax.numpy as jnp
import numpy as np
import numpyro.distributions as dist
import pytest
from numpyro import sample

from ppl_inference.compiler.trace import trace
from ppl_inference.declare.markov_tree import MarkovTree
from ppl_inference.runtime.threads import num_shards
from ppl_inference.sampling.gibbs import Chain
from ppl_inference.sampling.plan import Directives, plan
from ppl_inference.updates.sweep import State
from ppl_inference.variational.mean_field import MeanField
from tests.inference import oracle, tiny
from tests.inference.tiny import DOC, MESSAGE, PARENTS, TOKEN, WORD, table

COPIES = 25_001  # so that the last shard and the last chunk are not full


def repeated(indices, stride):
    """The indices of each copy, among those of all copies."""
    return (np.arange(COPIES)[:, None] * stride + indices).ravel()


def owner(size):
    return np.repeat(np.arange(COPIES), size)


def lda():
    theta, beta = table("theta", 2 * COPIES, 2, prior=jnp.array([0.3, 0.9])), table("beta", COPIES, 2, 3)
    z = sample("z", dist.Categorical(theta[repeated(DOC, 2)]))
    sample("w", dist.Categorical(beta[owner(5), z]), obs=np.tile(WORD, COPIES))


def mixture():
    pi = table("pi", COPIES, 3, prior=jnp.array([0.5, 1.0, 2.0]))
    beta = table("beta", COPIES, 3, 3, prior=0.2)
    z = sample("z", dist.Categorical(pi[owner(4)]))
    sample("w", dist.Categorical(beta[owner(9), z[repeated(MESSAGE, 4)]]), obs=np.tile(TOKEN, COPIES))


def one_tree():
    z = sample("z", MarkovTree(jnp.array([0.2, 0.8]), jnp.array([[0.7, 0.3], [0.4, 0.6]]), PARENTS))
    sample("w", dist.Categorical(table("beta", 2, 3)[z[MESSAGE]]), obs=TOKEN)


def trees():
    parents = np.where(np.tile(PARENTS, COPIES) < 0, -1, repeated(PARENTS, 4))
    z = sample("z", MarkovTree(jnp.array([0.2, 0.8]), jnp.array([[0.7, 0.3], [0.4, 0.6]]), parents))
    beta = table("beta", COPIES, 2, 3)
    sample("w", dist.Categorical(beta[owner(9), z[repeated(MESSAGE, 4)]]), obs=np.tile(TOKEN, COPIES))


def last_state(model, sweeps, **directives):
    own = plan(trace(model), Directives(**directives))
    size = own.graph.latents["z"].size
    assert own.layout.is_large and num_shards(size) > 1
    start = State(jax.device_put({"z": np.ones(size, np.int32)}), {}, {})
    return Chain(own, seed=0).warm_up(start, sweeps).state.latents["z"]


@pytest.mark.parametrize(
    ("large", "small", "collapse"),
    [(lda, tiny.lda, None), (mixture, tiny.mixture, None), (trees, one_tree, None), (trees, one_tree, ())],
    ids=["tokens", "collapsed messages", "collapsed tree", "whole tree"],
)
def test_copies_of_a_tiny_model_follow_its_posterior(large, small, collapse):
    z = last_state(large, 30, collapse=collapse).reshape(COPIES, -1)
    values, log_joint = oracle.enumerated(small)
    for half in np.array_split(z, 2):  # one for each shard
        assert oracle.distance(values, log_joint, {"z": half}) < 0.04


@pytest.mark.parametrize("num_topics", [15, 40])
def test_draws_and_expected_counts_are_right_for_many_topics(num_topics):
    """With known shares, a token's topic has a closed form. Rows of 40 take several lanes, and are not unrolled."""
    rng, size = np.random.default_rng(0), 120_001
    theta, beta = rng.dirichlet(np.ones(num_topics), 3), rng.dirichlet(np.ones(4), num_topics)
    doc, word = np.sort(rng.integers(3, size=size)), rng.integers(4, size=size)
    exact = theta[doc] * beta.T[word]
    exact /= exact.sum(axis=1, keepdims=True)
    expected = np.stack([exact[word == w].sum(axis=0) for w in range(4)], axis=1)

    def model(beta=beta):
        z = sample("z", dist.Categorical(jnp.asarray(theta)[doc]))
        sample("w", dist.Categorical(jnp.asarray(beta)[z]), obs=word)

    drawn = np.zeros_like(expected)
    np.add.at(drawn, (last_state(model, 1), word), 1)
    assert ((drawn - expected) ** 2 / expected).mean() < 1.4

    field = MeanField(plan(trace(lambda: model(table("beta", num_topics, 4))), Directives()).graph)
    field.set_counts({"beta": (1e7 * beta).astype(np.float32).ravel()})
    field.maximise()
    np.testing.assert_allclose(np.reshape(field.expect()[0]["beta"], expected.shape), expected, rtol=2e-3)

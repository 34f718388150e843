"""Softmax tables that are updated by columns: which declarations are, and what their steps converge to."""

import jax
import jax.numpy as jnp
import numpy as np
import numpyro
import numpyro.distributions as dist
import pytest
from scipy import special, stats

from ppl_inference import Directives, ModelError, plan, trace
from ppl_inference.kernels import streams
from ppl_inference.updates.blocks import ColumnBlock, continuous_blocks
from ppl_inference.updates.sweep import State, Sweep

ERAS, TOPICS, WORDS = 3, 4, 5
ERA = np.arange(12) % ERAS


def normal(name, *shape):
    return numpyro.sample(name, dist.Normal(0, 1).expand(shape).to_event(len(shape)))


def topics(row, words=WORDS):
    """`row(z, words)` gives the keywords of each word's distribution."""

    def model():
        z = numpyro.sample("z", dist.Categorical(jnp.ones(TOPICS) / TOPICS).expand([len(ERA)]))
        numpyro.sample("w", dist.Categorical(**row(z, words)), obs=ERA)

    return plan(trace(model, (), {}), Directives())


def deviations(z, words):
    return {"logits": np.arange(words) + normal("deviation", TOPICS, words)[z]}


def embeddings(z, words):
    return {"probs": jax.nn.softmax(normal("topic", TOPICS, 2) @ normal("word", words, 2).T)[z]}


def centred_walk(z, words):
    sigma = numpyro.sample("sigma", dist.HalfNormal(1))
    walk = numpyro.sample("walk", dist.GaussianRandomWalk(sigma, ERAS).expand([TOPICS, words]))
    return {"logits": jnp.moveaxis(walk, -1, 0)[ERA, z]}


def crossed(z, words):
    scale = numpyro.sample("scale", dist.HalfNormal(1))
    main = normal("topic", TOPICS, words) + scale * normal("era", ERAS, 1, words)
    return {"logits": (main + normal("both", ERAS, TOPICS, words))[ERA, z]}


def smoothed(z, words):
    raw = normal("raw", TOPICS, words)
    return {"logits": (raw + jnp.roll(raw, 1, axis=1))[z]}


@pytest.mark.parametrize(
    ("row", "expected"),
    [
        (deviations, [(("deviation",), (TOPICS, 1, WORDS), ())]),
        (embeddings, [(("word",), (1, 2, WORDS), ("topic",))]),
        (centred_walk, [(("walk",), (TOPICS, ERAS, WORDS), ("sigma",))]),
        (
            crossed,
            [
                (("era", "topic"), (1, ERAS + TOPICS, WORDS), ()),
                (("era", "both"), (ERAS, 1 + TOPICS, WORDS), ("scale",)),
                (("topic", "both"), (TOPICS, 1 + ERAS, WORDS), ()),
            ],
        ),
        (smoothed, []),
    ],
)
def test_the_blocks_follow_from_the_declaration(row, expected):
    graph = topics(row).graph
    blocks = [b for b in continuous_blocks(graph, list(graph.continuous)) if isinstance(b, ColumnBlock)]
    assert [(c.columns.names, c.columns.shape, c.sites) for b in blocks for c in b.carriers] == expected


def test_only_a_table_whose_words_are_coupled_is_too_large():
    assert "120,000 independent blocks of 1" in topics(deviations, 30_000).updates[0].description
    with pytest.raises(ModelError, match="too large for NUTS"):
        topics(smoothed, 30_000)


# By era, topic and word. The last topic is never seen.
COUNTS = np.array([[[30, 2], [0, 1], [0, 0]], [[5, 9], [2, 1], [0, 0]]])


def drifting(era, word):
    """Sigma enters both the logits and the prior of the steps, which has a kink."""
    sigma = numpyro.sample("sigma", dist.LogNormal(0, 0.5))
    start = normal("start", 3, 2)
    step = numpyro.sample("step", dist.Laplace(0, sigma).expand([3, 2]).to_event(2))
    z = numpyro.sample("z", dist.Categorical(jnp.ones(3) / 3).expand([len(era)]))
    logits = sigma**0.5 * start + jnp.array([0.0, 1.0])[:, None, None] * step
    numpyro.sample("w", dist.Categorical(logits=logits[era, z]), obs=word)


def by_quadrature():
    """The posterior's mean and deviation of log sigma, and of each topic's difference between the words' steps."""
    grids = (np.linspace(-2.5, 2.5, 41), np.linspace(-8, 8, 129), np.linspace(-30, 30, 481))
    log_sigma, start, step = np.meshgrid(*grids, indexing="ij", sparse=True)
    sigma = np.exp(log_sigma)
    # These are the densities of the differences of two draws.
    prior = stats.norm.pdf(start, 0, 2**0.5) * (1 + abs(step) / sigma) * np.exp(-abs(step) / sigma) / sigma
    odds = (sigma**0.5 * start, sigma**0.5 * start + step)
    joints = [
        prior
        * np.exp(sum(a * special.log_expit(x) + b * special.log_expit(-x) for (a, b), x in zip(rows, odds)))
        for rows in COUNTS.swapaxes(0, 1)
    ]
    evidences = [joint.sum(axis=(1, 2), keepdims=True) for joint in joints]
    marginal = stats.norm.pdf(log_sigma, 0, 0.5) * np.prod(evidences, axis=0)
    weighted = [(log_sigma, marginal), *((step, marginal * j / e) for j, e in zip(joints, evidences))]
    first, second = (np.array([(x**power * w).sum() / w.sum() for x, w in weighted]) for power in (1, 2))
    return first, np.sqrt(second - first**2)


def test_the_steps_give_the_posterior_that_quadrature_does():
    era, topic, word = np.repeat(np.indices(COUNTS.shape, np.int32).reshape(3, -1), COUNTS.ravel(), axis=1)
    derived = plan(trace(drifting, (era, word), {}), Directives())
    zeros = {name: jnp.zeros(site.value_shape) for name, site in derived.graph.continuous.items()}
    sweep = Sweep(derived.layout, State({"z": topic}, zeros, {}), streams.root(np.random.default_rng(0)))
    draws = []
    for number in range(2100):
        sweep.begin(number, adapt=number < 100)
        for update in derived.updates[:2]:
            update(sweep)
        log_sigma, start, step = (np.asarray(sweep.positions[name]) for name in ("sigma", "start", "step"))
        draws.append([log_sigma, *(step[:, 0] - step[:, 1]), start[0].sum()])
    # The softmax hides the sum of a topic's starts, which keeps its prior.
    mean, deviation = (np.append(moments, unseen) for moments, unseen in zip(by_quadrature(), (0, 2**0.5)))
    np.testing.assert_allclose((np.mean(draws[100:], axis=0) - mean) / deviation, 0, atol=0.12)
    np.testing.assert_allclose(np.std(draws[100:], axis=0), deviation, rtol=0.1)

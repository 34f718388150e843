"""The updates of a learned concentration, and of a latent that picks another's shares."""

import itertools

import jax
import jax.numpy as jnp
import numpy as np
import numpyro.distributions as dist
import pytest
from numpyro import sample
from scipy import special, stats

import ppl_models as ppl
from ppl_inference.graph import seatings
from ppl_inference.kernels import streams
from ppl_inference.updates import nested_swaps

ROWS = 20_000
STREAM = streams.root(np.random.default_rng(0))


def test_seatings_have_the_means_of_a_chinese_restaurant_and_a_beta():
    prior, counts = np.array([[0.3, 2.0, 0.1], [1.0, 0.5, 4.0]], np.float32), np.array([[5, 0, 2], [0, 0, 0]])
    rows = (np.tile(array, (ROWS, 1)) for array in (prior, counts.astype(np.int32)))
    tables, exposure = jax.jit(seatings._seated, static_argnums=3)(STREAM, *rows, 8 * ROWS)
    expected = prior * (special.digamma(prior + counts) - special.digamma(prior))
    np.testing.assert_allclose(np.reshape(tables, (-1, 2, 3)).mean(axis=0), expected, atol=0.02)
    assert not np.any(exposure[1::2])
    assert stats.kstest(np.exp(-np.asarray(exposure[::2])), stats.beta(2.4, 7).cdf).pvalue > 0.001


@pytest.mark.parametrize(
    ("concentration", "is_conjugate"),
    [
        (lambda weights: weights / 0.5, True),
        (lambda weights: weights * jnp.arange(1.0, 4.0), False),  # a row's total moves with the weights
        (lambda weights: weights + 1, False),
    ],
)
def test_a_dirichlet_concentration_is_conjugate_only_up_to_one_factor(concentration, is_conjugate):
    def model(corpus):
        weights = sample("weights", dist.Dirichlet(jnp.ones(3)))
        theta = sample("theta", dist.Dirichlet(concentration(weights)).expand([corpus.num_threads]))
        sample("w", dist.Categorical(theta[corpus.words.thread]), obs=corpus.words.id % 3)

    assert ("Chinese-restaurant" in ppl.explain(model)) == is_conjugate


def test_nested_swaps_keep_the_posterior_and_move():
    upper, lower = np.float32([0.3, 1, 0.5]), np.float32([[0.1, 2], [1, 0.2], [0.4, 0.4]])
    topics = np.array([0, 0, 1], np.int32)
    states = np.array(list(itertools.product(range(3), repeat=3)), np.int32)
    counts = np.eye(6, dtype=np.int32)[2 * states + topics].sum(axis=1).reshape(-1, 3, 2)
    totals = counts.sum(axis=2)
    mass = special.poch(lower, counts).prod(axis=2) * special.poch(upper, totals)
    mass = (mass / special.poch(lower.sum(axis=1), totals)).prod(axis=1).astype(float)
    start = np.random.default_rng(0).choice(len(states), ROWS, p=mass / mass.sum())

    elements = (np.repeat(3 * np.arange(ROWS), 3), states[start].ravel(), np.tile(topics, ROWS))
    priors = (upper, np.tile(lower, (ROWS, 1)))
    labels, (_, after) = nested_swaps._swapped(STREAM, *priors, counts[start], elements, (ROWS, 3, 2))
    end = np.asarray(labels).reshape(-1, 3) @ [9, 3, 1]
    assert np.array_equal(after, counts[end].ravel()) and np.mean(end != start) > 0.2
    assert stats.chisquare(np.bincount(end, minlength=27), ROWS * mass / mass.sum()).pvalue > 0.001

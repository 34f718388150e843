"""The array kernels against SciPy."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from scipy import special, stats

from ppl_inference.graph.families.dirichlet import log_draw
from ppl_inference.kernels import categorical, dirichlet, streams

STREAM = np.array([3, 5], np.uint32)
log_gamma = jax.jit(lambda stream, shapes: dirichlet.log_gamma(stream, shapes, len(shapes)))


@pytest.mark.parametrize("shape", [0.001, 0.01, 0.5, 1.0, 3.7, 40.0, 1e4, 1e7])
def test_gamma_draws_have_the_right_distribution(shape):
    logs = np.asarray(log_gamma(STREAM, np.full(200_000, shape, np.float32)), float)[:200_000]
    assert stats.kstest(logs, stats.loggamma(shape).cdf).statistic < (0.004 if shape < 1e7 else 0.008)
    assert abs(np.corrcoef(logs[:-1], logs[1:])[0, 1]) < 0.01


def test_a_gamma_of_nan_or_zero_ends():
    logs = log_gamma(STREAM, np.resize(np.array([np.nan, 0, 1], np.float32), 200_000))
    assert np.isnan(logs[0]) and logs[1] == -np.inf and np.isfinite(logs[2])


def test_tiny_priors_leave_no_row_empty():
    logs = log_draw(STREAM, np.float32(0.001), np.zeros(200_000, np.int32), (2000, 100), True).reshape(
        2000, 100
    )
    assert np.isfinite(logs).all()
    np.testing.assert_allclose(np.exp(logs).sum(axis=1), 1, atol=1e-5)


def test_a_table_drawn_in_pieces_is_dirichlet_and_its_pieces_are_unrelated():
    rows, counts = 66_667, np.array([0, 3, 1], np.int32)  # the last piece is short, and a row is cut in two
    draws = np.exp(log_draw(STREAM, np.float32(0.5), np.tile(counts, rows), (rows, 3), True)).reshape(rows, 3)
    for column, mass in zip(draws.T, counts + 0.5):
        assert stats.kstest(column, stats.beta(mass, 5.5 - mass).cdf).statistic < 0.008
    flat = np.exp(log_draw(STREAM, np.float32(1), np.zeros(120_000, np.int32), (1, 120_000), True))
    assert abs(np.corrcoef(flat.reshape(2, -1))[0, 1]) < 0.02


def test_the_rising_factorial_keeps_its_precision():
    start, count = np.meshgrid([1e-6, 0.01, 0.7, 5, 300, 1e5, 3e7], [0, 0.3, 1, 2, 17, 4000, 2e6])
    exact = special.gammaln(start + count) - special.gammaln(start)
    found = jax.jit(dirichlet.log_rising)(start.astype(np.float32), count.astype(np.float32))
    np.testing.assert_allclose(found, exact, rtol=3e-6, atol=5e-6)


def test_the_marginal_has_a_gradient_at_empty_and_impossible_cells():
    prior, counts = jnp.array([[0.5, 0.0, 2.0]]), jnp.array([[3.0, 0.0, 0.0]])
    gradient = jax.grad(lambda own: dirichlet.log_marginal(own, counts).sum())(prior)
    total = special.digamma(2.5) - special.digamma(5.5)
    np.testing.assert_allclose(
        gradient[0], [special.digamma(3.5) - special.digamma(0.5) + total, total, total], 1e-4
    )


@pytest.mark.parametrize("size", [1, 3, 15, 40, 600])
def test_categorical_draws_follow_the_product_of_rows(size):
    rng, number = np.random.default_rng(size), 100_001
    first, second = rng.gamma(1, size=(2, 2, size)) * (rng.random((2, 2, size)) < 0.8)
    first[:, 0] = second[:, 0] = 1
    with np.errstate(divide="ignore"):
        tables = [categorical.weights_from_logs(np.log(table, dtype=np.float32)) for table in (first, second)]
    rows = [np.ones(number, np.int32), np.zeros(number, np.int32)]
    counts = np.bincount(jax.jit(categorical.draw)(STREAM, tables, rows, rows[1]), minlength=size)
    weights = first[1] * second[0]
    assert len(counts) == size and not counts[weights == 0].any()
    expected = number * weights[weights > 0] / weights.sum()
    assert ((counts[weights > 0] - expected) ** 2 / (expected + 1)).sum() < stats.chi2(size).isf(1e-4)


@pytest.mark.parametrize("width", [4, 32])
def test_extreme_uniforms_never_pick_an_impossible_value(width):
    weights = np.zeros((2, width), np.float32)
    weights[:, 1:3] = 0.1
    uniforms = jnp.array([0, 1 - 2**-23], jnp.float32)
    assert categorical.pick(weights, [uniforms, uniforms])[0].tolist() == [1, 2]


def test_neighbouring_streams_are_unrelated():
    own = [streams.for_use(STREAM, 0, 1), streams.for_use(STREAM, 1, 1), streams.for_use(STREAM, 0, 2)]
    draws = [
        streams.uniform(jnp.asarray(s), (50_000,)) for s in (*own, streams.inner(jnp.asarray(own[0]), 1))
    ]
    assert np.abs(np.corrcoef(draws) - np.eye(4)).max() < 0.02

"""Moves along the directions that the data cannot see, and the centred form of a hierarchy."""

import jax
import jax.numpy as jnp
import numpy as np
import numpyro
import numpyro.distributions as dist
import pytest

from ppl_inference import Directives, plan, trace
from ppl_inference.graph.offsets import offset_axes
from ppl_inference.kernels import streams
from ppl_inference.updates.blocks import continuous_blocks, other_form
from ppl_inference.updates.continuous import Hamiltonian
from ppl_inference.updates.offsets import ShiftOffsets
from ppl_inference.updates.sweep import State, Sweep

ROWS = 40
DESIGN = np.stack([np.ones(ROWS), np.linspace(-1, 1, ROWS)], axis=1).astype(np.float32)
MIXING = np.array([[1, 0.5, 0], [0, 2, 0], [0.3, 0, 1]], np.float32)


def regression(link):
    effect = numpyro.sample("effect", dist.Normal(0.5, 2).expand([2, 3]).to_event(2))
    numpyro.deterministic("total", effect.sum(axis=0))
    with numpyro.plate("row", ROWS):
        logits = numpyro.sample("logits", dist.Normal(DESIGN @ effect, 1).to_event(1))
        numpyro.sample("y", dist.Categorical(logits=link(logits)), obs=np.arange(ROWS) % 3)


def started(derived, **positions):
    zeros = {name: jnp.zeros(site.value_shape) for name, site in derived.graph.continuous.items()}
    return Sweep(derived.layout, State({}, zeros | positions, {}), streams.root(np.random.default_rng(0)))


def draws_of(name, updates, sweep, count, num_warmup=0):
    draws = []
    for number in range(num_warmup + count):
        sweep.begin(number, adapt=number < num_warmup)
        for update in updates:
            update(sweep)
        draws.append(np.asarray(sweep.positions[name]))
    return np.array(draws[num_warmup:])


def test_an_offset_under_a_softmax_is_found_and_drawn_from_its_prior():
    derived = plan(trace(regression, (lambda logits: logits,), {}), Directives())
    assert offset_axes(derived.graph) == {"effect": 1, "logits": 1, "total": 0}
    sweep = started(derived)
    offsets = draws_of("effect", [ShiftOffsets(derived.graph, {"effect": 1})], sweep, 1000).mean(axis=2)
    np.testing.assert_allclose(offsets.mean(axis=0), 0.5, atol=0.15)
    np.testing.assert_allclose(offsets.std(axis=0), 2 / 3**0.5, rtol=0.1)
    np.testing.assert_allclose(sweep.positions["logits"], DESIGN @ sweep.positions["effect"], atol=1e-3)


def test_effects_against_a_fixed_reference_have_no_offset():
    with_reference = trace(regression, (lambda logits: jnp.pad(logits, ((0, 0), (1, 0))),), {})
    derived = plan(with_reference, Directives())
    assert offset_axes(derived.graph) == {}
    assert not any(isinstance(update, ShiftOffsets) for update in derived.updates)


def test_an_offset_that_is_seen_after_all_is_not_moved_freely():
    """Beyond 6 the data object, which no trial near 0 can tell."""
    walled = trace(
        regression, (lambda logits: logits.at[:, 0].add(-1e3 * jax.nn.relu(logits[:, 0] - 6)),), {}
    )
    derived = plan(walled, Directives())
    sweep = started(derived, effect=jnp.zeros((2, 3)), logits=jnp.full((ROWS, 3), 5.0))
    logits = draws_of("logits", [ShiftOffsets(derived.graph, {"effect": 1})], sweep, 200)
    assert logits[:, ::3, 0].max() < 6.1 and logits.min() < 3


def hierarchy(data):
    """Each row is seen almost exactly, so the truth is that of a normal sample."""
    mean = numpyro.sample("mean", dist.Normal(0, 10).expand([3]).to_event(1))
    scale = numpyro.sample("scale", dist.LogNormal(0, 10))
    with numpyro.plate("row", ROWS):
        noise = numpyro.sample("noise", dist.Normal(0, 1).expand([3]).to_event(1))
        numpyro.sample("y", dist.Normal(mean + ((scale * MIXING) @ noise.T).T, 0.01).to_event(1), obs=data)


def test_a_non_centred_hierarchy_gets_its_true_posterior():
    noise = np.random.default_rng(0).normal(size=(ROWS, 3)).astype(np.float32)
    derived = plan(trace(hierarchy, (noise @ MIXING.T,), {}), Directives())
    blocks = continuous_blocks(derived.graph, list(derived.graph.continuous))
    form = other_form(derived.graph, blocks[-1], blocks)
    assert set(form.parts) == {"mean", "scale", "noise"}
    sweep = started(derived, noise=jnp.asarray(noise))
    logs = draws_of("scale", [Hamiltonian(form)], sweep, 1000, num_warmup=100)
    # With flat priors on the mean and the log scale, the squares over the variance are chi-squared.
    freedom, squares = 3 * (ROWS - 1), ((noise - noise.mean(axis=0)) ** 2).sum()
    assert logs.mean() == pytest.approx(np.log(squares / (freedom - 1)) / 2, abs=0.012)
    assert logs.std() == pytest.approx((2 * freedom) ** -0.5, rel=0.15)
    mean, scale, now = (np.asarray(sweep.values[name]) for name in ("mean", "scale", "noise"))
    np.testing.assert_allclose(mean + scale * now @ MIXING.T, noise @ MIXING.T, atol=2e-3)


def faint(data):
    """The rows are seen so dimly that their scale keeps its prior, and their mean is that of the data's noise."""
    mean = numpyro.sample("mean", dist.Normal(0, 100))
    scale = numpyro.sample("scale", dist.LogNormal(-3, 0.5))
    with numpyro.plate("row", ROWS):
        numpyro.sample("y", dist.Normal(numpyro.sample("level", dist.Normal(mean, scale)), 10), obs=data)


def test_a_centred_hierarchy_with_faint_data_gets_its_true_posterior():
    derived = plan(trace(faint, (np.full(ROWS, 2.0),), {}), Directives())
    blocks = continuous_blocks(derived.graph, list(derived.graph.continuous))
    updates = [Hamiltonian(other_form(derived.graph, blocks[-1], blocks))]
    sweep = started(derived, level=jnp.linspace(-1, 1, ROWS))
    means = draws_of("mean", updates, sweep, 1000, num_warmup=100)
    assert (means.mean(), means.std()) == pytest.approx((2, 10 / ROWS**0.5), abs=0.25)
    logs = draws_of("scale", updates, sweep, 1000)
    assert (logs.mean(), logs.std()) == pytest.approx((-3, 0.5), abs=0.08)


def correlated_pairs():
    sigma = numpyro.sample("sigma", dist.LogNormal(0, 0.5).expand([2]).to_event(1))
    covariance = jnp.outer(sigma, sigma) * jnp.array([[1, 0.5], [0.5, 1]])
    with numpyro.plate("row", ROWS):
        logits = numpyro.sample("logits", dist.MultivariateNormal(jnp.zeros(2), covariance))
        numpyro.sample("y", dist.Categorical(jax.nn.softmax(logits)), obs=np.arange(ROWS) % 2)


def test_a_covariance_is_told_by_the_differences_of_its_rows_and_not_by_their_offsets():
    derived, differences = plan(trace(correlated_pairs, (), {}), Directives()), np.linspace(-3, 3, ROWS)
    block = continuous_blocks(derived.graph, list(derived.graph.continuous))[-1]
    sweep = started(derived, logits=jnp.asarray(np.outer(differences, [0.5, -0.5]), float))
    logs = draws_of("sigma", [Hamiltonian(block)], sweep, 1000, num_warmup=100)
    np.testing.assert_allclose(-np.diff(sweep.positions["logits"])[:, 0], differences, atol=1e-3)

    first, second = np.meshgrid(*[np.linspace(-2.5, 2.5, 201)] * 2)
    variance = np.exp(2 * first) + np.exp(2 * second) - np.exp(first + second)
    log_weights = (
        -2 * (first**2 + second**2) - (ROWS * np.log(variance) + differences @ differences / variance) / 2
    )
    weights = np.exp(log_weights - log_weights.max())
    mean = np.average(first, weights=weights)
    assert logs.mean() == pytest.approx(mean, abs=0.04)
    assert logs.std() == pytest.approx(np.average((first - mean) ** 2, weights=weights) ** 0.5, rel=0.12)

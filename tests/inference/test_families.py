"""Normal, Gamma and Poisson rules, against SciPy's densities, enumeration and quadrature."""

import itertools

import jax
import jax.numpy as jnp
import numpy as np
import numpyro.distributions as dist
import pytest
from numpyro import deterministic, sample
from scipy import special, stats

from ppl_inference import (
    Directives,
    FoldIn,
    Guidance,
    MarkovTree,
    ModelError,
    Units,
    build,
    explain_plan,
    host_logs,
    labels,
    plan,
    trace,
)
from ppl_inference.compiler.conjugacy import conjugacies
from ppl_inference.graph.factor_graph import Measured, RateSum
from ppl_inference.kernels import streams
from ppl_inference.runtime.compiling import compiled
from ppl_inference.search import numbers
from ppl_inference.updates.maximising import Maximiser
from ppl_inference.updates.sweep import State, Sweep

X = np.array([[0.3, 1.0], [-1.2, 0.1], [2.0, 1.7], [np.nan, np.nan]], np.float32)
KNOWN = ~np.isnan(X[:, 0])
EXPOSURE = np.array([1.0, 2.0, 0.5, np.nan], np.float32)
COUNTS, WAITS = np.array([0, 5, 2, 0]), np.array([1.5, 0.2, 0.7, 0.4], np.float32)
PARENTS, SHARES = np.array([-1, 0, 1, 1]), np.array([0.3, 0.7], np.float32)
STAY = np.array([[0.8, 0.2], [0.4, 0.6]], np.float32)
ALL_Z = np.array(list(itertools.product(range(2), repeat=4)))


def chain(model, count=6000, **directives):
    """Draws of the latents and the continuous sites, from sweeps that are compiled as one loop."""
    derived = plan(trace(model), Directives(**directives))
    graph, stream, layout = derived.graph, streams.root(np.random.default_rng(0)), derived.layout

    def step(state, number):
        sweep = Sweep(layout, state, stream, threaded=False)
        sweep.begin(number)
        derived.run(sweep)
        return sweep.state, {**sweep.latents, **{name: sweep.values[name] for name in graph.continuous}}

    latents = {name: jnp.zeros(latent.size, jnp.int32) for name, latent in graph.latents.items()}
    start = State(latents, {name: jnp.zeros(site.value_shape) for name, site in graph.continuous.items()}, {})
    return jax.device_get(compiled(lambda: jax.lax.scan(step, start, jnp.arange(count))[1])())


def assert_frequencies(z, log_joint):
    frequencies = np.bincount(z @ 2 ** np.arange(4)[::-1], minlength=16) / len(z)
    assert np.abs(frequencies - special.softmax(log_joint)).sum() / 2 < 0.035


def normal_gamma():
    tau = sample("tau", dist.Gamma(2.0, np.array([1.0, 3.0])))
    mu = sample("mu", dist.Normal(0.5, 1 / jnp.sqrt(0.4 * tau[:, None])).expand([2, 2]))
    z = sample("z", MarkovTree(SHARES, STAY, PARENTS))
    scale = 1 / jnp.sqrt(tau[z] * EXPOSURE)
    sample("x", dist.Normal(mu[z], scale[:, None]).to_event(1).mask(KNOWN), obs=X)


@pytest.mark.parametrize("collapse", [None, ("mu", "tau")])
def test_a_normal_gamma_tree_has_its_enumerated_posterior(collapse):
    log_joint = np.log(SHARES[ALL_Z[:, 0]] * STAY[ALL_Z[:, PARENTS[1:]], ALL_Z[:, 1:]].prod(axis=1))
    first_mean = np.full(16, 0.5)
    for (number, z), (k, rate) in itertools.product(enumerate(ALL_Z), enumerate([1.0, 3.0])):
        if len(rows := np.flatnonzero(KNOWN & (z == k))):
            shape = np.kron(np.diag(1 / EXPOSURE[rows]) + 1 / 0.4, np.eye(2)) * rate / 2
            log_joint[number] += stats.multivariate_t(np.full(len(shape), 0.5), shape, 4).logpdf(
                X[rows].ravel()
            )
        if k == 0:
            first_mean[number] = (0.2 + EXPOSURE[rows] @ X[rows, 0]) / (0.4 + EXPOSURE[rows].sum())
    draws = chain(normal_gamma, collapse=collapse)
    assert_frequencies(draws["z"], log_joint)
    assert draws["mu"][:, 0, 0].mean() == pytest.approx(special.softmax(log_joint) @ first_mean, abs=0.05)


def test_rates_of_counts_and_waits_and_a_sliced_scale_agree_with_quadrature():
    def model():
        rate = sample("rate", dist.Gamma(1.5, np.array([1.0, 0.4])))
        sigma = sample("sigma", dist.LogNormal(np.array([0.0, 0.5]), 0.6))
        z = sample("z", dist.Categorical(SHARES).expand([4]))
        sample("n", dist.Poisson(rate[z] * EXPOSURE).mask(KNOWN), obs=COUNTS)
        sample("t", dist.Exponential(2 * rate[z]), obs=WAITS)
        sample("x", dist.Normal(0, sigma[z]).mask(KNOWN), obs=X[:, 0])

    grid = np.exp(np.linspace(-9, 4, 800))[:, None]
    counts = np.where(KNOWN, stats.poisson.logpmf(COUNTS, grid * np.nan_to_num(EXPOSURE, nan=1)), 0)
    by_row = {
        "rate": counts + stats.expon.logpdf(WAITS, scale=0.5 / grid),
        "sigma": np.where(KNOWN, stats.norm.logpdf(X[:, 0], scale=grid), 0),
    }
    priors = {"rate": stats.gamma(1.5, scale=[1, 2.5]), "sigma": stats.lognorm(0.6, scale=np.exp([0, 0.5]))}
    log_joint, means = np.log(SHARES[ALL_Z]).sum(axis=1), {}
    for name, logs in by_row.items():
        joint = np.einsum("gn,znk->zgk", logs, np.eye(2)[ALL_Z]) + priors[name].logpdf(grid) + np.log(grid)
        log_joint = log_joint + special.logsumexp(joint, axis=1).sum(axis=1)
        means[name] = (special.softmax(joint, axis=1) * grid).sum(axis=1)
    draws = chain(model)
    assert_frequencies(draws["z"], log_joint)
    for name, mean in means.items():
        np.testing.assert_allclose(draws[name].mean(axis=0), special.softmax(log_joint) @ mean, rtol=0.05)


def test_split_counts_agree_with_importance_sampling():
    """One count is too large to be split a unit at a time, and one cell is masked."""
    counts, seen = np.array([[70, 0], [3, 9]]), np.array([[True, True], [True, False]])
    shapes = np.array([[6.0, 0.7], [0.7, 2.0]], np.float32)

    def model():
        theta, beta = sample("theta", dist.Gamma(shapes, 0.7)), sample("beta", dist.Gamma(shapes, 1.0))
        sample("x", dist.Poisson(theta @ beta).mask(seen), obs=counts)

    rng = np.random.default_rng(0)
    theta, beta = (rng.gamma(shapes, scale, (300_000, 2, 2)) for scale in (1 / 0.7, 1))
    rates = theta @ beta
    weights = special.softmax(((counts * np.log(rates) - rates) * seen).sum(axis=(1, 2)))
    draws = chain(model, 10_000)
    for name, values in (("theta", theta), ("beta", beta)):
        np.testing.assert_allclose(draws[name].mean(axis=0), np.tensordot(weights, values, 1), rtol=0.1)

    graph = build(trace(model))
    (source,) = graph.sources.values()
    assert isinstance(source, RateSum) and "x" not in graph.inputs
    logs = host_logs(source, {**graph.data, "theta": np.float32(theta[0]), "beta": np.float32(beta[0])})
    np.testing.assert_allclose(logs, (stats.poisson.logpmf(counts, rates[0]) * seen).sum(axis=1), rtol=1e-4)


def test_the_amounts_of_a_new_unit_agree_with_importance_sampling():
    shape, rate, words = 0.2, np.array([0.1, 0.8], np.float32), np.array([0, 0, 1])

    def model():
        amount = sample("amount", dist.Gamma(shape, rate).expand([1, 2]))
        sample("length", dist.Poisson(amount.sum(-1)), obs=np.array([5]))
        theta = deterministic("theta", amount / amount.sum(-1, keepdims=True))
        z = sample("z", dist.Categorical(theta[np.zeros(3, int)]))
        sample("w", dist.Categorical(jnp.asarray(STAY)[z]), obs=words)

    amount = np.random.default_rng(0).gamma(shape, 1 / rate, (200_000, 2))
    theta = amount / amount.sum(axis=1, keepdims=True)
    weights = stats.poisson.pmf(5, amount.sum(axis=1)) * (theta @ STAY)[:, words].prod(axis=1)
    graph = build(trace(model))
    of = {name: np.zeros(graph.trace.shape(name)[0], int) for name in ("amount", "length", "theta", "w")}
    units = Units(of, np.array([7], np.uint32))
    np.testing.assert_allclose(
        FoldIn(graph, {}, units).mean("theta")[0], weights @ theta / weights.sum(), atol=0.03
    )


def embedded(x):
    mu = sample("mu", dist.Normal(1000, 10).expand([4, x.shape[1]]))
    sigma = sample("sigma", dist.LogNormal(0, 1).expand([4]))
    z = sample("z", dist.Categorical(np.full(4, 0.25)).expand([len(x)]))
    sample("x", dist.Normal(mu[z], sigma[z][:, None]).to_event(1), obs=x)


def test_long_vectors_far_from_zero_are_tabulated_searched_and_maximised_by_rows():
    rng = np.random.default_rng(0)
    z, sigma = rng.choice(4, 400, p=[0.6, 0.25, 0.1, 0.05]), np.array([0.5, 0.7, 0.9, 0.6], np.float32)
    mu = np.float32(1000 + rng.normal(size=(4, 32)))
    x = np.float32(mu[z] + sigma[z, None] * rng.normal(size=(400, 32)))
    graph = build(trace(embedded, (x,)))
    source = graph.sources["x density"]
    assert isinstance(source, Measured) and source.shape == (400, 4, 1)
    logs = host_logs(source, {**graph.data, "mu": mu, "sigma": sigma}).reshape(400, 4)
    np.testing.assert_allclose(logs, stats.norm.logpdf(x[:, None], mu, sigma[:, None]).sum(axis=2), atol=2e-3)

    positions = {"mu": jnp.zeros((4, 32)), "sigma": jnp.zeros(4)}
    guidance, recurrence = numbers.guided(graph, Guidance(), positions, None, rng, lambda _: None)
    assert len(set(zip(guidance.values["z"], z))) == 4 == len(set(guidance.values["z"]))
    assert recurrence["z"].min() > 0.99

    best = Maximiser(graph, ["mu", "sigma"])(
        positions, graph.inputs, lambda _: {source.name: np.eye(4)[z].ravel()}
    )
    np.testing.assert_allclose(best["mu"], [x[z == k].mean(axis=0) for k in range(4)], atol=0.01)
    np.testing.assert_allclose(
        np.exp(best["sigma"]), [x[z == k].var(axis=0).mean() ** 0.5 for k in range(4)], 0.01
    )


def mixture(spell, prior):
    a, z = sample("a", prior.expand([2])), sample("z", dist.Categorical(SHARES).expand([4]))
    sample("x", spell(a, z), obs=np.float32(COUNTS + 1))


POSITIVE, REAL = dist.Gamma(2.0, 2.0), dist.Normal(0, 1)


@pytest.mark.parametrize(
    ("spell", "prior", "family"),
    [
        (lambda a, z: dist.Normal(0, a[z] ** -0.5), POSITIVE, "Gamma"),
        (lambda a, z: dist.Normal(0, jax.lax.rsqrt(a)[z] * WAITS), dist.Exponential(1.0), "Gamma"),
        (lambda a, z: dist.LogNormal(0, jnp.sqrt(a[z])), dist.InverseGamma(2.0, 2.0), "InverseGamma"),
        (lambda a, z: dist.Poisson(jnp.where(z == 1, a[z] * WAITS, 0.1)), POSITIVE, "Gamma"),
        (lambda a, z: dist.Normal(2 * a[z] - WAITS, 1), REAL, "Normal"),
        (lambda a, z: dist.Normal(0, a[z]), POSITIVE, "sliced"),
        (lambda a, z: dist.Poisson(a[z] + 1), POSITIVE, "sliced"),
        (lambda a, z: dist.Normal(a[z] ** 2, 1), REAL, None),
        (lambda a, z: dist.Normal(a[z] - a[1 - z], 1), REAL, None),
        (lambda a, z: dist.Normal(a[z], a[z]), POSITIVE, None),
    ],
)
def test_only_conjugate_spellings_are_taken_for_such(spell, prior, family):
    found = conjugacies(build(trace(mixture, (spell, prior)))).get("a")
    assert (found and (found.family.__name__ if found.family else "sliced")) == family


def test_terms_that_may_be_negative_are_not_split():
    def model(prior):
        sample(
            "x", dist.Poisson(5 + np.eye(4, 2, dtype=np.float32) @ sample("a", prior.expand([2]))), obs=COUNTS
        )

    graphs = [build(trace(model, (prior,))) for prior in (POSITIVE, REAL)]
    assert [isinstance(graph.sources["x density"], RateSum) for graph in graphs] == [True, False]


def test_the_terms_of_a_product_have_labels():
    def model():
        theta, beta = (
            sample("theta", POSITIVE.expand([4, 3])),
            sample("beta", dist.Dirichlet(np.ones((3, 2)))),
        )
        sample("x", dist.Poisson(theta @ beta), obs=np.ones((4, 2), int))

    derived = plan(trace(model), Directives())
    assert [set(group.axes) for group in labels(derived.graph)] == [{("theta", 1), ("beta", 0)}]
    assert "Dirichlet(prior + its share of the counts of x)" in explain_plan(derived)


def test_the_plan_names_each_posterior_and_says_why_a_site_cannot_be_collapsed():
    text = explain_plan(plan(trace(normal_gamma), Directives(collapse=["mu"])))
    assert (
        "Gamma(prior shape + half the number of x + half the number of mu, prior rate + half the sq" in text
    )
    assert "collapsed scan without mu" in text
    with pytest.raises(ModelError, match="conjugate mean or rate"):
        plan(trace(embedded, (X[:3],)), Directives(collapse=["sigma"]))

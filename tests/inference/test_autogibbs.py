"""`AutoGibbs` inside NumPyro, and continuous sites against quadrature."""

import jax
import jax.numpy as jnp
import numpy as np
import numpyro
import numpyro.distributions as dist
import pytest
from numpyro import plate, sample
from numpyro.infer import MCMC, NUTS
from numpyro.infer.util import log_density
from scipy import special, stats

from ppl_inference.autogibbs import AutoGibbs
from ppl_inference.updates.elements import Elements
from tests.inference import oracle, tiny

COUNTS = np.array([[5, 0, 1], [0, 7, 0], [2, 2, 3], [6, 1, 0]])
ROW, VALUE = (np.repeat(index.ravel(), COUNTS.ravel()) for index in np.indices(COUNTS.shape))


def run(kernel, *args, draws=4000, **options):
    mcmc = MCMC(kernel, num_warmup=200, num_samples=draws, progress_bar=False, **options)
    mcmc.run(jax.random.key(1), *args)
    return mcmc


def textbook(doc, word, num_docs, num_words):
    with plate("topic", 2):
        beta = sample("beta", dist.Dirichlet(jnp.full(num_words, 0.01)))
    with plate("doc", num_docs):
        theta = sample("theta", dist.Dirichlet(jnp.full(2, 0.1)))
    numpyro.deterministic("overall", theta.mean(axis=0) @ beta)
    with plate("token", len(doc)):
        z = sample("z", dist.Categorical(theta[doc]))
        sample("w", dist.Categorical(beta[z]), obs=word)


@pytest.mark.parametrize("chain_method", ["sequential", "vectorized"])
def test_textbook_lda_runs_under_mcmc(chain_method):
    doc = np.repeat(np.arange(20), 30)
    word = 5 * (doc % 2) + np.random.default_rng(0).integers(5, size=len(doc))
    mcmc = run(
        AutoGibbs(textbook), jnp.asarray(doc), word, 20, 10, draws=30, num_chains=2, chain_method=chain_method
    )
    samples = mcmc.get_samples(group_by_chain=True)
    assert {name: value.shape[2:] for name, value in samples.items()} == {
        "beta": (2, 10),
        "theta": (20, 2),
        "overall": (10,),
    }
    for chain in samples["beta"]:
        np.testing.assert_allclose(np.sort(chain.mean(axis=0)[:, :5].sum(axis=1)), [0, 1], atol=0.02)
    assert not np.array_equal(*samples["overall"])
    last = {"beta": samples["beta"][0, -1], "theta": samples["theta"][0, -1], "z": np.zeros(len(doc), int)}
    assert np.isfinite(log_density(textbook, (doc, word, 20, 10), {}, last)[0])


def test_a_second_run_uses_its_own_data():
    def model(values):
        sample("w", dist.Categorical(tiny.table("t", 3)), obs=values)

    mcmc = MCMC(AutoGibbs(model), num_warmup=1, num_samples=200, progress_bar=False)
    for value in (0, 2):
        mcmc.run(jax.random.key(0), np.full(50, value))
        assert mcmc.get_samples()["t"].mean(axis=0)[value] == pytest.approx(50.5 / 51.5, abs=0.01)

    mcmc.warmup(jax.random.key(0), np.zeros(50, int))
    runs = [(mcmc.run(jax.random.key(n), np.zeros(50, int)), mcmc.get_samples()["t"])[1] for n in (1, 2)]
    assert not np.array_equal(*runs)
    with pytest.raises(ValueError, match="jit_model_args"):
        run(AutoGibbs(model), np.zeros(50, int), jit_model_args=True)


def learned_prior():
    alpha = sample("alpha", dist.Gamma(2.0, 2.0))
    with plate("row", 4):
        theta = sample("theta", dist.Dirichlet(alpha * jnp.ones(3)))
    sample("w", dist.Categorical(theta[ROW]), obs=VALUE)


def exact_alpha():
    grid = np.linspace(0.005, 8, 2000)
    marginal = [
        stats.dirichlet_multinomial.logpmf(COUNTS, np.full(3, a), COUNTS.sum(axis=1)).sum()
        for a in grid[::10]
    ]
    weights = special.softmax(marginal + stats.gamma(2, scale=0.5).logpdf(grid[::10]))
    return weights @ grid[::10], weights @ ((5 + grid[::10]) / (6 + 3 * grid[::10]))


def walk(key, position, log_density):
    step, test = jax.random.split(key)
    proposal = position + jax.random.normal(step, position.shape)
    return jnp.where(
        jnp.log(jax.random.uniform(test)) < log_density(proposal) - log_density(position), proposal, position
    )


def as_block():
    pytest.importorskip("numpyro", "0.22")
    return numpyro.infer.Gibbs([(AutoGibbs(learned_prior), ["theta"]), (NUTS(learned_prior), ["alpha"])])


@pytest.mark.parametrize(
    "kernel",
    [lambda: AutoGibbs(learned_prior), lambda: AutoGibbs(learned_prior, kernels={"alpha": walk}), as_block],
    ids=["nuts", "own kernel", "block of Gibbs"],
)
def test_a_learned_concentration_matches_quadrature(kernel):
    samples, (alpha, theta) = run(kernel(), draws=8000).get_samples(), exact_alpha()
    assert samples["alpha"].mean() == pytest.approx(alpha, abs=0.04)
    assert samples["theta"][:, 0, 0].mean() == pytest.approx(theta, abs=0.015)


def test_independent_rows_are_batched_and_match_quadrature():
    heads = np.arange(40) % 5

    def model():
        with plate("row", 40):
            odds = sample("odds", dist.Normal(0, 1.5))
        sample(
            "flip",
            dist.Bernoulli(logits=odds[np.repeat(np.arange(40), 4)]),
            obs=(np.arange(4) < heads[:, None]).ravel() * 1,
        )

    kernel, grid = AutoGibbs(model), np.linspace(-9, 9, 2000)
    assert "40 independent rows" in kernel.explain()
    draws = run(kernel, draws=2000).get_samples()["odds"]
    for count in range(5):
        weights = special.softmax(
            stats.norm(0, 1.5).logpdf(grid) + stats.binom.logpmf(count, 4, special.expit(grid))
        )
        assert draws[:, heads == count].mean() == pytest.approx(weights @ grid, abs=0.04)
        assert (draws[:, heads == count] ** 2).mean() == pytest.approx(weights @ grid**2, rel=0.05)


def test_a_rule_comes_before_the_built_in_ones():
    def twice(graph, name, directives):
        return [Elements(graph, name)] * 2 if name == "z" else None

    kernel = AutoGibbs(tiny.mixture, keep="z", rules=[twice])
    assert "collapsed" not in kernel.explain() and "updates z, z" in kernel.explain()


def test_an_own_kernel_gets_a_latent_s_conditional():
    kernel = AutoGibbs(
        tiny.lda, keep="z", kernels={"z": lambda key, _, logs: jax.random.categorical(key, logs)}
    )
    assert oracle.distance(*oracle.enumerated(tiny.lda), run(kernel, draws=30_000).get_samples()) < 0.035


def test_parallel_chains_each_start_from_their_own_key():
    from tests.inference.search import test_starts as planted

    @jax.jit  # as under `pmap`, the key is traced
    def first_topics(key):
        return AutoGibbs(planted.two_priors).init(key, 0, None, (), {}).chain.latents["z"]

    tables = [
        np.histogram2d(planted.TOPIC, first_topics(jax.random.key(n)), 4, [(0, 4)] * 2)[0] for n in range(4)
    ]
    assert len({tuple(table.argmax(axis=1)) for table in tables}) > 2
    assert np.median([table.max(axis=0).sum() for table in tables]) > 0.9 * len(planted.WORD)

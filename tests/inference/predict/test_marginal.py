"""Each unit's likelihood against the sum, over every assignment, of NumPyro's own density."""

import itertools

import jax
import jax.numpy as jnp
import numpy as np
import numpyro
import numpyro.distributions as dist
import pytest
from numpyro.infer.util import log_density
from scipy.special import logsumexp

from ppl_inference.compiler.build import build
from ppl_inference.compiler.trace import trace
from ppl_inference.predict.marginal import Marginal, NotExact
from ppl_models import MarkovTree

# Two threads; message 1 has no words.
PARENT, THREAD = np.array([-1, 0, 1, -1]), np.array([0, 0, 0, 1])
MESSAGE, WORD = np.array([0, 0, 2, 3, 3]), np.array([0, 2, 1, 2, 2])
BAGS = np.array([[2, 0, 1], [0, 0, 0], [1, 1, 1], [0, 3, 1]])
UNITS = {"w": THREAD[MESSAGE], "bag": THREAD, "y": THREAD}
RNG = np.random.default_rng(0)
TABLES = {
    name: RNG.dirichlet(np.ones(shape[-1]), shape[:-1]).astype(np.float32)
    for name, shape in {"pi": (2,), "A": (2, 2), "beta": (2, 3), "common": (3,)}.items()
}


def table(name):
    value = TABLES[name]
    return numpyro.sample(name, dist.Dirichlet(jnp.ones(value.shape)).to_event(value.ndim - 1))


def topics():
    with numpyro.plate("message", 4):
        return numpyro.sample("z", dist.Categorical(TABLES["pi"]))


def mixture():
    beta, z = table("beta"), topics()
    with numpyro.plate("word", 5), numpyro.handlers.scale(scale=np.array([1, 2, 1, 0.5, 1])):
        numpyro.sample("w", dist.Categorical(beta[z[MESSAGE]]).mask(WORD != 1), obs=WORD)


def counts_and_outcomes():
    beta, z = table("beta"), topics()
    with numpyro.plate("observed", 4):
        numpyro.sample("bag", dist.Multinomial(BAGS.sum(axis=1), beta[z]), obs=BAGS)
        numpyro.sample("y", dist.Normal(jnp.array([-1.0, 2.0])[z]), obs=np.array([0.3, 1.0, -2.0, 0.0]))


def tree_with_switches():
    beta, common = table("beta"), table("common")
    z = numpyro.sample("z", MarkovTree(table("pi"), table("A"), PARENT))
    with numpyro.plate("word", 5):
        x = numpyro.sample("x", dist.Bernoulli(0.7))
        numpyro.sample("w", dist.Categorical(jnp.where(x[:, None] == 1, beta[z[MESSAGE]], common)), obs=WORD)


def mixture_of_admixtures():
    beta, theta, z = table("beta"), table("A"), topics()
    with numpyro.plate("word", 5):
        x = numpyro.sample("x", dist.Categorical(theta[z[MESSAGE]]))
        numpyro.sample("w", dist.Categorical(beta[x]), obs=WORD)


def enumerated(model):
    """The log-likelihood of all the data."""
    sites = trace(model).sites
    sizes = {name: site.size if name == "x" else 4 for name, site in sites.items() if name in "zx"}
    tables = {name: jnp.asarray(value) for name, value in TABLES.items() if name in sites}

    def density(flat):
        latents = dict(zip(sizes, jnp.split(flat, [4])))
        total, model_trace = log_density(model, (), {}, tables | latents)
        return total - sum(model_trace[name]["fn"].log_prob(value) for name, value in tables.items())

    every = np.array(list(itertools.product((0, 1), repeat=sum(sizes.values()))))
    with numpyro.validation_enabled(False):
        return logsumexp(np.asarray(jax.jit(jax.vmap(density))(every), float))


@pytest.mark.parametrize("model", [mixture, counts_and_outcomes, tree_with_switches, mixture_of_admixtures])
def test_the_units_add_up_to_the_enumerated_likelihood(model):
    each = Marginal(build(trace(model)), UNITS, 2)(TABLES)
    assert each.sum() == pytest.approx(enumerated(model), abs=1e-4)


def test_each_unit_gets_its_own_likelihood():
    marginal = Marginal(build(trace(mixture)), {"w": np.array([2, 2, 1, 0, 0])}, 3)
    pi, beta = TABLES["pi"], TABLES["beta"]
    expected = [pi @ beta[:, 2] ** 1.5, 1, pi @ (beta[:, 0] * beta[:, 2] ** 2)]
    np.testing.assert_allclose(marginal(TABLES), np.log(expected), atol=1e-5)
    assert marginal.has_data.tolist() == [True, False, True]


def test_a_latent_shared_by_two_units_is_refused():
    with pytest.raises(NotExact, match="share elements of 'z'"):
        Marginal(build(trace(mixture)), {"w": np.array([0, 1, 0, 1, 1])}, 2)
    with pytest.raises(NotExact, match="share elements of 'z'"):  # a tree across units
        Marginal(build(trace(tree_with_switches)), {"w": np.array([0, 0, 1, 2, 2])}, 3)


def test_two_latents_that_pick_a_row_together_are_refused():
    def model():
        rows, z = numpyro.sample("rows", dist.Dirichlet(jnp.ones((2, 2, 3))).to_event(2)), topics()
        with numpyro.plate("stance", 4):
            s = numpyro.sample("s", dist.Bernoulli(0.5))
        with numpyro.plate("word", 5):
            numpyro.sample("w", dist.Categorical(rows[z[MESSAGE], s[MESSAGE]]), obs=WORD)

    with pytest.raises(NotExact, match="depend on each other"):
        Marginal(build(trace(model)), UNITS, 2)

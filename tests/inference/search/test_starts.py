"""The start finds the topics, however the prior and the word table are wired."""

import jax.numpy as jnp
import numpy as np
import numpyro.distributions as dist
import pytest
from numpyro import sample

from ppl_inference.compiler.trace import trace
from ppl_inference.sampling.plan import Directives, plan
from ppl_inference.search import starts
from ppl_inference.search.tables import Guidance

DOCUMENTS, WORDS = 80, 40
DOCUMENT = np.repeat(np.arange(DOCUMENTS), 30)
TOPIC = DOCUMENT % 4
WORD = 10 * TOPIC + np.random.default_rng(0).integers(10, size=len(TOPIC))


def table(name, *shape):
    return sample(name, dist.Dirichlet(jnp.full(shape, 0.1)))


def pick(name, probabilities, obs=None):
    return sample(name, dist.Categorical(probabilities), obs=obs)


def two_priors():
    is_title = (np.arange(len(WORD)) % 3 == 0)[:, None]
    prior = jnp.where(is_title, table("psi", DOCUMENTS, 4)[DOCUMENT], table("theta", DOCUMENTS, 4)[DOCUMENT])
    pick("w", table("beta", 4, WORDS)[pick("z", prior)], WORD)


def switched_prior():
    s = sample("s", dist.Bernoulli(0.5).expand([len(WORD)]))
    prior = jnp.where(s[:, None] == 1, table("theta", DOCUMENTS, 4)[DOCUMENT], table("pi", 4))
    pick("w", table("beta", 4, WORDS)[pick("z", prior)], WORD)


def two_levels():
    s = pick("s", table("theta", DOCUMENTS, 3)[DOCUMENT])
    pick("w", table("beta", 4, WORDS)[pick("z", table("below", 3, 4)[s])], WORD)


def nested_pair():
    s = pick("s", table("pi", DOCUMENTS, 2)[DOCUMENT])
    z = pick("z", table("theta", DOCUMENTS, 2, 2)[DOCUMENT, s])
    pick("w", table("beta", 2, 2, WORDS)[s, z], WORD)


def crossed_pair():
    s, z = pick("s", table("pi", DOCUMENTS, 2)[DOCUMENT]), pick("z", table("theta", DOCUMENTS, 4)[DOCUMENT])
    pick("w", table("beta", 2, 4, WORDS)[s, z], WORD)


@pytest.mark.parametrize("model", [two_priors, switched_prior, two_levels, nested_pair, crossed_pair])
@pytest.mark.parametrize("search", [False, True])
def test_the_start_finds_planted_topics(model, search):
    latents = starts.start(
        plan(trace(model), Directives()), Guidance(search=search), np.random.default_rng(0), lambda _: None
    ).state.latents
    found = np.asarray(latents["z"] + (2 * latents["s"] if model is nested_pair else 0))
    agreement = np.histogram2d(TOPIC, found, 4, [(0, 4)] * 2)[0]
    assert agreement.max(axis=0).sum() > 0.9 * len(WORD)

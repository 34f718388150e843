"""Poisson factorisation.

Canny (2004), "GaP: a factor model for discrete data".
"""

import jax.numpy as jnp
import numpy as np
import numpyro
import numpyro.distributions as dist

from ppl_models.corpus import Corpus


def poisson_factorisation(
    corpus: Corpus, num_topics: int = 15, alpha: float = 0.1, eta: float = 0.01
) -> None:
    """A thread has an amount of each topic, and each word's count is Poisson in the sum of what those give it.

    The counts are `Poisson(amount @ beta)`. That is the same as a Poisson number of words, each from a topic in
    proportion to its amount, and so it is written here without a threads x words array. Each topic's `rate`, the
    inverse scale of its amounts, is learned.
    """
    words = corpus.words
    with numpyro.plate("topic", num_topics):
        beta = numpyro.sample("beta", dist.Dirichlet(jnp.full(words.vocab_size, eta)))
        rate = numpyro.sample("rate", dist.Gamma(3.0, 100.0))
    with numpyro.plate("thread", corpus.num_threads):
        amount = numpyro.sample("amount", dist.Gamma(alpha, rate).to_event(1))
        length = np.bincount(words.thread, minlength=corpus.num_threads)
        numpyro.sample("length", dist.Poisson(amount.sum(-1)), obs=length)
    theta = numpyro.deterministic("theta", amount / amount.sum(-1, keepdims=True))
    with numpyro.plate("word", len(words)):
        z = numpyro.sample("z", dist.Categorical(theta[words.thread]))
        numpyro.sample("w", dist.Categorical(beta[z]), obs=words.id)

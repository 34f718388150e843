"""Topic models for threads that repeat their own words."""

import jax.numpy as jnp
import numpyro
import numpyro.distributions as dist

from ppl_models.corpus import Corpus


def special_words_lda(
    corpus: Corpus, num_topics: int = 15, alpha: float = 0.1, eta: float = 0.01, spread: float = 10.0
) -> None:
    """A word comes from one of its thread's topics, from the background, or from the thread's own special words.

    Chemudugunta, Smyth and Steyvers (2006), "Modeling General and Specific Aspects of Documents with a
    Probabilistic Topic Model". `spread` is the prior's weight on a thread's whole table: the smaller it is, the fewer
    special words a thread has.
    """
    words = corpus.words
    background = numpyro.sample("background", dist.Dirichlet(jnp.full(words.vocab_size, 0.1)))
    with numpyro.plate("topic", num_topics):
        beta = numpyro.sample("beta", dist.Dirichlet(jnp.full(words.vocab_size, eta)))
    with numpyro.plate("thread", corpus.num_threads):
        theta = numpyro.sample("theta", dist.Dirichlet(jnp.full(num_topics, alpha)))
        special = numpyro.sample(
            "special", dist.Dirichlet(jnp.full(words.vocab_size, spread / words.vocab_size))
        )
        mix = numpyro.sample("mix", dist.Dirichlet(jnp.full(3, 5.0)))
    with numpyro.plate("word", len(words)):
        x = numpyro.sample("x", dist.Categorical(mix[words.thread]))[:, None]
        z = numpyro.sample("z", dist.Categorical(theta[words.thread]))
        source = jnp.where(x == 0, beta[z], jnp.where(x == 1, background, special[words.thread]))
        numpyro.sample("w", dist.Categorical(source), obs=words.id)

"""Sequences of acts and of sentences."""

import jax.numpy as jnp
import numpyro
import numpyro.distributions as dist

from ppl_inference import MarkovTree
from ppl_models.corpus import Corpus


def conversation_model(
    corpus: Corpus, num_topics: int = 15, num_acts: int = 8, alpha: float = 1.0, eta: float = 0.1
) -> None:
    """Replies follow a tree of acts; a word is from its message's act, its thread's topic or the background.

    Ritter, Cherry and Dolan (2010), "Unsupervised Modeling of Twitter Conversations". There each conversation
    has a word table of its own; here threads share `num_topics` of them, so memory is not threads x words.
    """
    words = corpus.words
    sparse = dist.Dirichlet(jnp.full(words.vocab_size, eta))
    pi = numpyro.sample("pi", dist.Dirichlet(jnp.full(num_acts, alpha)))
    rho = numpyro.sample("rho", dist.Dirichlet(jnp.full(num_topics, alpha)))
    background = numpyro.sample("background", sparse)
    with numpyro.plate("act", num_acts):
        A = numpyro.sample("A", dist.Dirichlet(jnp.full(num_acts, alpha)))
        phi = numpyro.sample("phi", sparse)
    with numpyro.plate("topic", num_topics):
        beta = numpyro.sample("beta", sparse)
    with numpyro.plate("thread", corpus.num_threads):
        z = numpyro.sample("z", dist.Categorical(rho))
        mix = numpyro.sample("mix", dist.Dirichlet(jnp.full(3, 5.0)))
    a = numpyro.sample("a", MarkovTree(pi, A, corpus.messages.parent))
    with numpyro.plate("word", len(words)):
        x = numpyro.sample("x", dist.Categorical(mix[words.thread]))[:, None]
        source = jnp.where(
            x == 0, phi[a[words.message]], jnp.where(x == 1, beta[z[words.thread]], background)
        )
        numpyro.sample("w", dist.Categorical(source), obs=words.id)


def content_model(corpus: Corpus, num_topics: int = 15, alpha: float = 0.1, eta: float = 0.1) -> None:
    """Each sentence has one topic, which depends on that of the sentence before it.

    Barzilay and Lee (2004), "Catching the Drift", with unigram topics in place of their bigram models.
    """
    words = corpus.words
    pi = numpyro.sample("pi", dist.Dirichlet(jnp.full(num_topics, alpha)))
    with numpyro.plate("topic", num_topics):
        A = numpyro.sample("A", dist.Dirichlet(jnp.full(num_topics, alpha)))
        beta = numpyro.sample("beta", dist.Dirichlet(jnp.full(words.vocab_size, eta)))
    z = numpyro.sample("z", MarkovTree(pi, A, corpus.sentences.parent))
    with numpyro.plate("word", len(words)):
        numpyro.sample("w", dist.Categorical(beta[z[words.sentence]]), obs=words.id)

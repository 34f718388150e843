"""The classic topic models, with threads or messages as documents."""

import jax.numpy as jnp
import numpyro
import numpyro.distributions as dist
from numpyro.distributions import constraints

from ppl_models.corpus import Corpus


def lda(corpus: Corpus, num_topics: int = 15, alpha: float = 0.1, eta: float = 0.01) -> None:
    """Each thread mixes topics, and each word comes from one of them.

    Blei, Ng and Jordan (2003), "Latent Dirichlet Allocation".
    """
    words = corpus.words
    with numpyro.plate("topic", num_topics):
        beta = numpyro.sample("beta", dist.Dirichlet(jnp.full(words.vocab_size, eta)))
    with numpyro.plate("thread", corpus.num_threads):
        theta = numpyro.sample("theta", dist.Dirichlet(jnp.full(num_topics, alpha)))
    with numpyro.plate("word", len(words)):
        z = numpyro.sample("z", dist.Categorical(theta[words.thread]))
        numpyro.sample("w", dist.Categorical(beta[z]), obs=words.id)


def mixture_of_unigrams(corpus: Corpus, num_topics: int = 15, alpha: float = 1.0, eta: float = 0.1) -> None:
    """Each message has one topic, from which all its words come.

    Nigam, McCallum, Thrun and Mitchell (2000), "Text Classification from Labeled and Unlabeled Documents
    using EM".
    """
    words = corpus.words
    pi = numpyro.sample("pi", dist.Dirichlet(jnp.full(num_topics, alpha)))
    with numpyro.plate("topic", num_topics):
        beta = numpyro.sample("beta", dist.Dirichlet(jnp.full(words.vocab_size, eta)))
    with numpyro.plate("message", len(corpus.messages)):
        z = numpyro.sample("z", dist.Categorical(pi))
    with numpyro.plate("word", len(words)):
        numpyro.sample("w", dist.Categorical(beta[z[words.message]]), obs=words.id)


def plsa(corpus: Corpus, num_topics: int = 15) -> None:
    """LDA without priors: the topics and each thread's mixture are parameters.

    Hofmann (1999), "Probabilistic Latent Semantic Analysis". Only `simulate` uses the starting values.
    """
    words = corpus.words
    topics = dist.Dirichlet(jnp.full(words.vocab_size, 0.05)).expand([num_topics])
    mixtures = dist.Dirichlet(jnp.full(num_topics, 0.1)).expand([corpus.num_threads])
    beta = numpyro.param("beta", topics.sample, constraint=constraints.simplex)
    theta = numpyro.param("theta", mixtures.sample, constraint=constraints.simplex)
    with numpyro.plate("word", len(words)):
        z = numpyro.sample("z", dist.Categorical(theta[words.thread]))
        numpyro.sample("w", dist.Categorical(beta[z]), obs=words.id)


def author_topic(corpus: Corpus, num_topics: int = 15, alpha: float = 0.1, eta: float = 0.01) -> None:
    """Each author mixes topics, and each word comes from one of its author's.

    Rosen-Zvi, Griffiths, Steyvers and Smyth (2004), "The Author-Topic Model for Authors and Documents", with
    one author for each message.
    """
    words = corpus.words
    with numpyro.plate("topic", num_topics):
        beta = numpyro.sample("beta", dist.Dirichlet(jnp.full(words.vocab_size, eta)))
    with numpyro.plate("author", corpus.num_authors):
        theta = numpyro.sample("theta", dist.Dirichlet(jnp.full(num_topics, alpha)))
    with numpyro.plate("word", len(words)):
        z = numpyro.sample("z", dist.Categorical(theta[corpus.messages.author[words.message]]))
        numpyro.sample("w", dist.Categorical(beta[z]), obs=words.id)

"""LDA whose topics the user steers, by words or by labels."""

from collections.abc import Sequence

import jax.numpy as jnp
import numpyro
import numpyro.distributions as dist

from ppl_models.corpus import Corpus


def seeded_lda(
    corpus: Corpus,
    num_topics: int = 15,
    seeds: Sequence[Sequence[str]] = (),
    weight: float = 0.05,
    alpha: float = 0.1,
    eta: float = 0.01,
) -> None:
    """LDA in which the first topics each favour a list of seed words.

    Lu, Ott, Cardie and Tsou (2011), "Multi-aspect Sentiment Analysis with Topic Models". A seed's prior count
    is `weight` times the size of the vocabulary. There are at least as many topics as lists.
    """
    words, prior = corpus.words, jnp.full((max(num_topics, len(seeds)), corpus.words.vocab_size), eta)
    for topic, seed_words in enumerate(seeds):
        prior = prior.at[topic].add(weight * words.vocab_size * words.matching(seed_words))
    with numpyro.plate("topic", len(prior)):
        beta = numpyro.sample("beta", dist.Dirichlet(prior))
    with numpyro.plate("thread", corpus.num_threads):
        theta = numpyro.sample("theta", dist.Dirichlet(jnp.full(len(prior), alpha)))
    with numpyro.plate("word", len(words)):
        z = numpyro.sample("z", dist.Categorical(theta[words.thread]))
        numpyro.sample("w", dist.Categorical(beta[z]), obs=words.id)


def labelled_lda(
    corpus: Corpus, labels: str = "year", num_shared: int = 0, alpha: float = 0.1, eta: float = 0.01
) -> None:
    """One topic for each label in a column, and a thread uses only those of its own labels.

    Ramage, Hall, Nallapati and Manning (2009), "Labeled LDA". Topics follow the sorted labels. A thread without
    labels may use them all, and any thread may use the last `num_shared`.
    """
    words, has = corpus.words, corpus.threads.lists(labels).indicator(corpus.num_threads)
    allowed = jnp.pad(has | ~has.any(axis=1, keepdims=True), ((0, 0), (0, num_shared)), constant_values=True)
    with numpyro.plate("topic", allowed.shape[1]):
        beta = numpyro.sample("beta", dist.Dirichlet(jnp.full(words.vocab_size, eta)))
    with numpyro.plate("thread", corpus.num_threads):
        theta = numpyro.sample("theta", dist.Dirichlet(alpha * allowed))
    with numpyro.plate("word", len(words)):
        z = numpyro.sample("z", dist.Categorical(theta[words.thread]))
        numpyro.sample("w", dist.Categorical(beta[z]), obs=words.id)

"""The extensions that topic flow invites.

Crawford and Sen, "Learning Topic Flows in Social Conversations".
"""

from collections.abc import Sequence

import jax.numpy as jnp
import numpyro
import numpyro.distributions as dist

from ppl_inference import MarkovTree
from ppl_models.corpus import Corpus

SENTIMENTS = (
    ("good", "great", "love", "best", "nice", "happy", "thanks", "agree", "awesome", "helpful"),
    ("bad", "hate", "worst", "wrong", "terrible", "awful", "stupid", "sad", "disagree", "fail"),
)


def mixed_topic_flow(
    corpus: Corpus, num_topics: int = 30, focus: float = 10.0, alpha: float = 0.1, eta: float = 0.01
) -> None:
    """A message's leading topic depends on its parent's, and its words mix the topics that go with that one.

    `focus` is the prior's extra weight on the leading topic itself.
    """
    words = corpus.words
    pi = numpyro.sample("pi", dist.Dirichlet(jnp.full(num_topics, alpha)))
    with numpyro.plate("topic", num_topics):
        A = numpyro.sample("A", dist.Dirichlet(jnp.full(num_topics, alpha)))
        theta = numpyro.sample("theta", dist.Dirichlet(alpha + focus * jnp.eye(num_topics)))
        beta = numpyro.sample("beta", dist.Dirichlet(jnp.full(words.vocab_size, eta)))
    s = numpyro.sample("s", MarkovTree(pi, A, corpus.messages.parent))
    with numpyro.plate("word", len(words)):
        z = numpyro.sample("z", dist.Categorical(theta[s[words.message]]))
        numpyro.sample("w", dist.Categorical(beta[z]), obs=words.id)


def background_topic_flow(corpus: Corpus, num_topics: int = 30, alpha: float = 0.1, eta: float = 0.1) -> None:
    """Topic flow in which a learned share of the words is topical, and the rest is background."""
    words = corpus.words
    pi = numpyro.sample("pi", dist.Dirichlet(jnp.full(num_topics, alpha)))
    topical = numpyro.sample("topical", dist.Beta(1.0, 1.0))
    background = numpyro.sample("background", dist.Dirichlet(jnp.full(words.vocab_size, eta)))
    with numpyro.plate("topic", num_topics):
        A = numpyro.sample("A", dist.Dirichlet(jnp.full(num_topics, alpha)))
        beta = numpyro.sample("beta", dist.Dirichlet(jnp.full(words.vocab_size, eta)))
    z = numpyro.sample("z", MarkovTree(pi, A, corpus.messages.parent))
    with numpyro.plate("word", len(words)):
        x = numpyro.sample("x", dist.Bernoulli(topical))
        source = jnp.where(x[:, None] == 1, beta[z[words.message]], background)
        numpyro.sample("w", dist.Categorical(source), obs=words.id)


def stance_topic_flow(
    corpus: Corpus,
    num_topics: int = 30,
    seeds: Sequence[Sequence[str]] = SENTIMENTS,
    alpha: float = 0.1,
    eta: float = 0.1,
) -> None:
    """Beside its topic a message has a stance, which depends on its parent's, and each word is from either.

    `seeds` has a list of words for each stance. A stance favours its own list, and never uses another's.
    """
    words, parents, num_stances = corpus.words, corpus.messages.parent, len(seeds)
    seeded = jnp.array([words.matching(stance) for stance in seeds])
    prior = jnp.where(
        seeded, 0.1 * len(seeded[0]) * eta / seeded.sum(axis=1, keepdims=True), eta * ~seeded.any(axis=0)
    )
    topical = numpyro.sample("topical", dist.Beta(8.0, 2.0))
    pi = numpyro.sample("pi", dist.Dirichlet(jnp.full(num_topics, alpha)))
    pi_stance = numpyro.sample("pi_stance", dist.Dirichlet(jnp.ones(num_stances)))
    with numpyro.plate("topic", num_topics):
        A = numpyro.sample("A", dist.Dirichlet(jnp.full(num_topics, alpha)))
        beta = numpyro.sample("beta", dist.Dirichlet(jnp.full(words.vocab_size, eta)))
    with numpyro.plate("stance", num_stances):
        A_stance = numpyro.sample("A_stance", dist.Dirichlet(jnp.ones(num_stances)))
        phi = numpyro.sample("phi", dist.Dirichlet(prior))
    z = numpyro.sample("z", MarkovTree(pi, A, parents))
    s = numpyro.sample("s", MarkovTree(pi_stance, A_stance, parents))
    with numpyro.plate("word", len(words)):
        x = numpyro.sample("x", dist.Bernoulli(topical))
        source = jnp.where(x[:, None] == 1, beta[z[words.message]], phi[s[words.message]])
        numpyro.sample("w", dist.Categorical(source), obs=words.id)

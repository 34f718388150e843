"""Topic flow in reply trees.

Crawford and Sen, "Learning Topic Flows in Social Conversations".
"""

import jax.numpy as jnp
import numpyro
import numpyro.distributions as dist

from ppl_inference import MarkovTree
from ppl_models.corpus import Corpus


def topic_flow(corpus: Corpus, num_topics: int = 30, alpha: float = 0.1, eta: float = 0.1) -> None:
    """Each message has one topic, which depends on the topic of the message that it answers."""
    words = corpus.words
    pi = numpyro.sample("pi", dist.Dirichlet(jnp.full(num_topics, alpha)))
    with numpyro.plate("topic", num_topics):
        A = numpyro.sample("A", dist.Dirichlet(jnp.full(num_topics, alpha)))
        beta = numpyro.sample("beta", dist.Dirichlet(jnp.full(words.vocab_size, eta)))
    z = numpyro.sample("z", MarkovTree(pi, A, corpus.messages.parent))
    with numpyro.plate("word", len(words)):
        numpyro.sample("w", dist.Categorical(beta[z[words.message]]), obs=words.id)


def group_topic_flow(
    corpus: Corpus, num_topics: int = 30, num_groups: int = 3, alpha: float = 0.1, eta: float = 0.1
) -> None:
    """Topic flow in which each user belongs to a group, with its own ways of opening and of answering."""
    words, messages = corpus.words, corpus.messages
    rho = numpyro.sample("rho", dist.Dirichlet(jnp.ones(num_groups)))
    with numpyro.plate("group", num_groups):
        pi = numpyro.sample("pi", dist.Dirichlet(jnp.full(num_topics, alpha)))
        A = numpyro.sample("A", dist.Dirichlet(jnp.full((num_topics, num_topics), alpha)).to_event(1))
    with numpyro.plate("topic", num_topics):
        beta = numpyro.sample("beta", dist.Dirichlet(jnp.full(words.vocab_size, eta)))
    with numpyro.plate("author", corpus.num_authors):
        g = numpyro.sample("g", dist.Categorical(rho))
    z = numpyro.sample("z", MarkovTree(pi, A, messages.parent, group=g[messages.author]))
    with numpyro.plate("word", len(words)):
        numpyro.sample("w", dist.Categorical(beta[z[words.message]]), obs=words.id)

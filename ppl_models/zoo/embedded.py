"""Topic flow over sentence embeddings.

After Crawford and Sen, "Learning Topic Flows in Social Conversations", with topics that are Normal in a space of
embeddings, as in Das, Zaheer and Dyer (2015), "Gaussian LDA for topic models with word embeddings".
"""

import jax.numpy as jnp
import numpyro
import numpyro.distributions as dist

from ppl_inference import MarkovTree
from ppl_models.corpus import Corpus


def embedding_flow(
    corpus: Corpus, num_topics: int = 30, column: str = "embedding", alpha: float = 0.1, eta: float = 0.1
) -> None:
    """Topic flow in which a message's topic gives its sentence embedding, as well as its words.

    The embedding says what a reply is about even if it has few words, or none that are kept. Only its direction
    counts. The words are in the model so that each topic can be read.
    """
    words, embedding = corpus.words, corpus.messages.vectors(column)
    pi = numpyro.sample("pi", dist.Dirichlet(jnp.full(num_topics, alpha)))
    tau = numpyro.sample("tau", dist.Gamma(4.0, 3.0))
    with numpyro.plate("topic", num_topics):
        A = numpyro.sample("A", dist.Dirichlet(jnp.full(num_topics, alpha)))
        mu = numpyro.sample("mu", dist.Normal(0.0, 0.5).expand([embedding.size]).to_event(1))
        beta = numpyro.sample("beta", dist.Dirichlet(jnp.full(words.vocab_size, eta)))
    z = numpyro.sample("z", MarkovTree(pi, A, corpus.messages.parent))
    with numpyro.plate("message", len(corpus.messages)):
        around = dist.Normal(mu[z], tau**-0.5).to_event(1)
        numpyro.sample("e", around.mask(embedding.known), obs=embedding.standard)
    with numpyro.plate("word", len(words)):
        numpyro.sample("w", dist.Categorical(beta[z[words.message]]), obs=words.id)

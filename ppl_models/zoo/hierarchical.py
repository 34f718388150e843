"""Topic models with a level above the threads' topic shares."""

import jax.numpy as jnp
import numpyro
import numpyro.distributions as dist

from ppl_models.corpus import Corpus


def hdp(corpus: Corpus, num_topics: int = 50, gamma: float = 5.0, eta: float = 0.01) -> None:
    """LDA that learns how many topics it needs: `num_topics` is an upper bound, and the rest stay empty.

    Teh, Jordan, Beal and Blei (2006), "Hierarchical Dirichlet Processes", in the finite form that tends to the
    process as the bound grows. Each thread's shares vary around the corpus's `weights`, the less the larger `alpha`.
    """
    words = corpus.words
    weights = numpyro.sample("weights", dist.Dirichlet(jnp.full(num_topics, gamma / num_topics)))
    alpha = numpyro.sample("alpha", dist.Gamma(2.0, 1.0))
    with numpyro.plate("topic", num_topics):
        beta = numpyro.sample("beta", dist.Dirichlet(jnp.full(words.vocab_size, eta)))
    with numpyro.plate("thread", corpus.num_threads):
        theta = numpyro.sample("theta", dist.Dirichlet(alpha * weights))
    with numpyro.plate("word", len(words)):
        z = numpyro.sample("z", dist.Categorical(theta[words.thread]))
        numpyro.sample("w", dist.Categorical(beta[z]), obs=words.id)


def pachinko(
    corpus: Corpus, num_topics: int = 15, num_super_topics: int = 4, alpha: float = 0.3, eta: float = 0.01
) -> None:
    """A word takes one of its thread's super-topics, and then one of the topics that go together under it.

    Li and McCallum (2006), "Pachinko Allocation: DAG-Structured Mixture Models of Topic Correlations", with four
    levels. Each super-topic's row of `affinity` is the prior of every thread's topic shares under it. The paper
    estimates those by their moments, and here they are sampled.
    """
    words = corpus.words
    with numpyro.plate("super_topic", num_super_topics):
        affinity = numpyro.sample("affinity", dist.Gamma(jnp.full(num_topics, 0.5), 2.0).to_event(1))
    with numpyro.plate("topic", num_topics):
        beta = numpyro.sample("beta", dist.Dirichlet(jnp.full(words.vocab_size, eta)))
    with numpyro.plate("thread", corpus.num_threads):
        root = numpyro.sample("root", dist.Dirichlet(jnp.full(num_super_topics, alpha)))
        theta = numpyro.sample("theta", dist.Dirichlet(affinity).to_event(1))
    with numpyro.plate("word", len(words)):
        s = numpyro.sample("s", dist.Categorical(root[words.thread]))
        z = numpyro.sample("z", dist.Categorical(theta[words.thread, s]))
        numpyro.sample("w", dist.Categorical(beta[z]), obs=words.id)

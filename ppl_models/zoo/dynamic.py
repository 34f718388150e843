"""Topics whose words change over time."""

import jax
import jax.numpy as jnp
import numpyro
import numpyro.distributions as dist

from ppl_models.corpus import Corpus


def dynamic_topics(corpus: Corpus, num_topics: int = 15, num_eras: int = 5, alpha: float = 0.1) -> None:
    """Each topic's words drift from one era to the next, by a random walk in their log-odds.

    Blei and Lafferty (2006), "Dynamic Topic Models". The eras hold equally many threads, and later threads belong
    to the last. The size of a step, `sigma`, is learned, and the prior on a thread's shares is the same in all eras.
    """
    words, era = corpus.words, corpus.eras(num_eras)
    spread = numpyro.sample("spread", dist.LogNormal(0.9, 0.2))
    sigma = numpyro.sample("sigma", dist.LogNormal(-1.2, 0.7))
    noise = dist.Normal(0, 1).expand([words.vocab_size]).to_event(1)
    with numpyro.plate("topic", num_topics):
        start = numpyro.sample("start", noise)
        with numpyro.plate("interval", num_eras - 1):
            step = numpyro.sample("step", noise)
    walk = jnp.cumsum(jnp.pad(step, ((1, 0), (0, 0), (0, 0))), axis=0)
    beta = numpyro.deterministic("beta", jax.nn.softmax(spread * start + sigma * walk))
    with numpyro.plate("thread", corpus.num_threads):
        theta = numpyro.sample("theta", dist.Dirichlet(jnp.full(num_topics, alpha)))
    with numpyro.plate("word", len(words)):
        z = numpyro.sample("z", dist.Categorical(theta[words.thread]))
        numpyro.sample("w", dist.Categorical(beta[era[words.thread], z]), obs=words.id)

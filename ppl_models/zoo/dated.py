"""Topics that have their seasons."""

import jax.numpy as jnp
import numpyro
import numpyro.distributions as dist
from numpyro.distributions import constraints, transforms

from ppl_models.corpus import Corpus


def topics_over_time(corpus: Corpus, num_topics: int = 15, alpha: float = 0.1, eta: float = 0.01) -> None:
    """A thread's topics give its words and its date, so that each topic rises and falls over the forum's life.

    Wang and McCallum (2006), "Topics over Time: A Non-Markov Continuous-Time Model of Topical Trends", in their form
    with one date for each document. A topic's dates are Beta(`a`, `b`) over the period of training, with a margin of
    1% at either end. A date outside that period counts as unknown.
    """
    words, date = corpus.words, corpus.threads.numbers("created")
    first, last = corpus.threads.date_range()
    margin = 0.01 * (last - first)
    period = transforms.AffineTransform(first - margin, last - first + 2 * margin, constraints.unit_interval)
    is_inside = date.known & (date.standard > first - margin) & (date.standard < last + margin)
    with numpyro.plate("topic", num_topics):
        beta = numpyro.sample("beta", dist.Dirichlet(jnp.full(words.vocab_size, eta)))
        a = numpyro.sample("a", dist.LogNormal(1.0, 1.0))
        b = numpyro.sample("b", dist.LogNormal(1.0, 1.0))
    with numpyro.plate("thread", corpus.num_threads):
        theta = numpyro.sample("theta", dist.Dirichlet(jnp.full(num_topics, alpha)))
        y = numpyro.sample("y", dist.Categorical(theta))
        dates = dist.TransformedDistribution(dist.Beta(a[y], b[y]), period)
        numpyro.sample("t", dates.mask(is_inside), obs=date.standard)
    with numpyro.plate("word", len(words)):
        z = numpyro.sample("z", dist.Categorical(theta[words.thread]))
        numpyro.sample("w", dist.Categorical(beta[z]), obs=words.id)

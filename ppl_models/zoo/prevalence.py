"""LDA with a richer story of how much of each topic a thread has."""

from collections.abc import Sequence

import jax
import jax.numpy as jnp
import numpyro
import numpyro.distributions as dist

from ppl_models.corpus import Corpus
from ppl_models.corpus.columns import Categories
from ppl_models.corpus.views import Words


def _words_given(theta: jax.Array, words: Words, eta: float) -> None:
    with numpyro.plate("topic", theta.shape[1]):
        beta = numpyro.sample("beta", dist.Dirichlet(jnp.full(words.vocab_size, eta)))
    with numpyro.plate("word", len(words)):
        z = numpyro.sample("z", dist.Categorical(theta[words.thread]))
        numpyro.sample("w", dist.Categorical(beta[z]), obs=words.id)


def _words_by_level(theta: jax.Array, words: Words, level: Categories) -> None:
    """A word's log-odds are its background, a part for the topic, and sparse parts for the level and for both."""

    def by_word(name: str, prior: dist.Distribution) -> jax.Array:
        return numpyro.sample(name, prior.expand([words.vocab_size]).to_event(1))

    spread = numpyro.sample("spread", dist.LogNormal(0.9, 0.2))
    interaction_scale = numpyro.sample("interaction_scale", dist.LogNormal(-1.5, 0.7))
    background = by_word("background", dist.Normal(0, 2))
    with numpyro.plate("level", level.size):
        kappa_level = by_word("kappa_level", dist.Laplace(0, 0.2))
    with numpyro.plate("topic", theta.shape[1]):
        kappa_topic = by_word("kappa_topic", dist.Normal(0, spread))
        with numpyro.plate("level", level.size):
            kappa_interaction = by_word("kappa_interaction", dist.Laplace(0, interaction_scale))
    odds = background + kappa_topic + kappa_level[:, None] + kappa_interaction
    beta = numpyro.deterministic("beta", jax.nn.softmax(odds))
    with numpyro.plate("word", len(words)):
        z = numpyro.sample("z", dist.Categorical(theta[words.thread]))
        numpyro.sample("w", dist.Categorical(beta[level.id[words.thread], z]), obs=words.id)


def _correlated_normal(mean: jax.Array, sigma: jax.Array) -> dist.Distribution:
    correlation = numpyro.sample("correlation", dist.LKJ(len(sigma), 2.0))
    return dist.MultivariateNormal(mean, correlation * jnp.outer(sigma, sigma))


def asymmetric_lda(corpus: Corpus, num_topics: int = 15, eta: float = 0.01) -> None:
    """LDA that learns how common each topic is, as its own entry of `alpha`.

    Wallach, Mimno and McCallum (2009), "Rethinking LDA: Why Priors Matter".
    """
    with numpyro.plate("topic", num_topics):
        alpha = numpyro.sample("alpha", dist.LogNormal(-1.5, 1))
    with numpyro.plate("thread", corpus.num_threads):
        theta = numpyro.sample("theta", dist.Dirichlet(alpha))
    _words_given(theta, corpus.words, eta)


def dmr(
    corpus: Corpus,
    num_topics: int = 15,
    covariates: str | Sequence[str] = "year",
    alpha: float = 0.1,
    eta: float = 0.01,
) -> None:
    """The log of a thread's Dirichlet prior is a regression on its covariates.

    Mimno and McCallum (2008), "Topic Models Conditioned on Arbitrary Features with Dirichlet-multinomial
    Regression".
    """
    design = corpus.threads.design(covariates).matrix
    with numpyro.plate("covariate", design.shape[1]):
        effect = numpyro.sample("effect", dist.Normal(jnp.zeros(num_topics), 1).to_event(1))
    with numpyro.plate("thread", corpus.num_threads):
        theta = numpyro.sample("theta", dist.Dirichlet(alpha * jnp.exp(design @ effect)))
    _words_given(theta, corpus.words, eta)


def correlated_topics(corpus: Corpus, num_topics: int = 15, eta: float = 0.01) -> None:
    """A thread's topic shares are the softmax of a correlated normal, so that topics go together.

    Blei and Lafferty (2007), "A Correlated Topic Model of Science". The softmax hides what all topics share, so the
    data tell only the differences within `mu`, and `sigma` and `correlation` rest in part on their priors.
    """
    with numpyro.plate("topic", num_topics):
        mu = numpyro.sample("mu", dist.Normal(0, 1))
        sigma = numpyro.sample("sigma", dist.LogNormal(0.7, 0.3))
    around = _correlated_normal(mu, sigma)
    with numpyro.plate("thread", corpus.num_threads):
        logits = numpyro.sample("logits", around)
    _words_given(numpyro.deterministic("theta", jax.nn.softmax(logits)), corpus.words, eta)


def structural_topics(
    corpus: Corpus,
    num_topics: int = 15,
    covariates: str | Sequence[str] = (),
    num_periods: int = 6,
    eta: float = 0.01,
    correlated: bool = True,
    content: str | None = None,
) -> None:
    """A thread's topic shares are logistic-normal, around a regression on covariates and a drift over time.

    Roberts, Stewart and Airoldi (2016), "A Model of Text for Experimentation in the Social Sciences". `drift` is a
    random walk over evenly spaced dates, with straight lines between them. The softmax hides what all topics share,
    so effects are reported less their mean over the topics. Unless `correlated`, the covariance is diagonal.
    `content` names a column of labels that also changes the topics' words, and `eta` then has no part.
    """
    design, periods = corpus.threads.design(covariates).matrix, corpus.threads.periods(num_periods)
    with numpyro.plate("covariate", design.shape[1]):
        effect = numpyro.sample("effect", dist.Normal(jnp.zeros(num_topics), 1).to_event(1))
    with numpyro.plate("interval", num_periods - 1):
        step = numpyro.sample("step", dist.Normal(jnp.zeros(num_topics), 0.5).to_event(1))
    drift = numpyro.deterministic("drift", jnp.cumsum(jnp.pad(step, ((1, 0), (0, 0))), axis=0))
    with numpyro.plate("topic", num_topics):
        sigma = numpyro.sample("sigma", dist.LogNormal(0.7, 0.3))
    mean = design @ effect + periods @ drift
    around = _correlated_normal(mean, sigma) if correlated else dist.Normal(mean, sigma).to_event(1)
    with numpyro.plate("thread", corpus.num_threads):
        theta = numpyro.deterministic("theta", jax.nn.softmax(numpyro.sample("logits", around)))
    if content is None:
        _words_given(theta, corpus.words, eta)
    else:
        _words_by_level(theta, corpus.words, corpus.threads.labels(content))

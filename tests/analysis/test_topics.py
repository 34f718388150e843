"""Topics keep every axis that the model gives them."""

from dataclasses import replace

import jax
import jax.numpy as jnp
import numpy as np
import numpyro.distributions as dist
import polars as pl
import pytest
from numpyro import plate, sample

import ppl_models as ppl
from ppl_inference import Directives, Estimate, plan
from ppl_models.analysis import topics
from ppl_models.analysis.word_lists import lines
from ppl_models.api.handle import Fit
from ppl_models.fitting.describing import describe
from ppl_models.models import resolve
from ppl_models.record.settings import Settings
from tests.prediction.declared import K, forum, table


def by_sentiment(corpus):
    words = corpus.words
    with plate("topic", K, dim=-2), plate("sentiment", 3, dim=-1):
        beta = table("beta", words.vocab_size)
    mood = sample("mood", dist.Categorical(table("pi", corpus.num_threads, 3)[words.thread]))
    z = sample("z", dist.Categorical(table("theta", corpus.num_threads, K)[words.thread]))
    sample("w", dist.Categorical(beta[z, mood]), obs=words.id)


def by_era(corpus):
    words = corpus.words
    steps = sample("steps", dist.Normal(jnp.zeros((3, K, words.vocab_size))))
    z = sample("z", dist.Categorical(table("theta", corpus.num_threads, K)[words.thread]))
    beta = jax.nn.softmax(jnp.cumsum(steps, 0))
    sample("w", dist.Categorical(beta[corpus.eras(3)[words.thread], z]), obs=words.id)


def by_year(corpus):
    words, year = corpus.words, corpus.threads.categories("year")
    z = sample("z", dist.Categorical(table("theta", corpus.num_threads, K)[words.thread]))
    beta = table("beta", year.size, K, words.vocab_size)
    sample("w", dist.Categorical(beta[year.id[words.thread], z]), obs=words.id)


def planted(model, site, value):
    """A fit whose one chain found this value of the site."""
    corpus, declared = ppl.Corpus(forum()[0].contents), resolve(model)
    schema = describe(declared, corpus, plan(declared.trace(corpus), Directives()))
    settings = Settings.of(declared, Directives(), "em", 0, None, None, "exact", False)
    chain = replace(Estimate(), means={site: value.astype(np.float32)}, scores=np.zeros(1))
    return Fit(settings, corpus, schema, [chain], declared=declared)


@pytest.mark.parametrize(
    ("model", "dim", "labels"),
    [
        (by_sentiment, "sentiment", [0, 1, 2]),
        (by_era, "era", [0, 1, 2]),
        (by_year, "year", ["2021", "2022", "2023"]),
    ],
)
def test_each_row_of_a_table_with_further_axes_is_listed_under_its_labels(model, dim, labels):
    vocabulary = forum()[0].words.vocabulary
    # The row of (place, topic) favours word number 2 * place + topic.
    rows = 0.9 * np.eye(len(vocabulary))[: 3 * K].reshape(3, K, -1) + 0.1 / len(vocabulary)
    site, value = ("beta", rows.swapaxes(0, 1) if model is by_sentiment else rows)
    if model is by_era:
        site, value = "steps", np.diff(np.log(rows), axis=0, prepend=0)
    fit = planted(model, site, value)

    assert fit.topic_word().dims == (dim, "topic", "word")
    np.testing.assert_allclose(fit.topic_word(), rows, rtol=1e-4)
    found = fit.topics(1)
    expected = [(k, label, vocabulary[K * place + k]) for k in range(K) for place, label in enumerate(labels)]
    assert found.select("topic", dim, "word").rows() == expected
    assert lines(fit.topics(2)).select("topic", dim).rows() == [row[:2] for row in expected]
    assert fit.summary(site).select(pl.col(dim).unique(maintain_order=True))[dim].to_list() == labels
    np.testing.assert_allclose(topics.topic_word(fit), rows.mean(axis=0), rtol=1e-4)

"""Which axes run over what, when sizes and names coincide."""

import json

import jax.numpy as jnp
import numpy as np
import numpyro.distributions as dist
import polars as pl
import pytest
from numpyro import plate, sample

import ppl_models as ppl
from ppl_inference.sampling.plan import Directives, plan
from ppl_models.corpus.observed import ColumnValues, WordIds
from ppl_models.examples import tiny_corpus
from ppl_models.fitting.describing import describe
from ppl_models.models import resolve
from ppl_models.record.schema import Schema
from tests.inference.tiny import table
from tests.zoo import planted


def schema(model, corpus, **keywords):
    declared = resolve(model, keywords)
    return describe(declared, corpus, plan(declared.trace(corpus), Directives()))


def test_only_sites_over_threads_and_their_parts_are_inferred_afresh():
    def model(corpus):
        table("by_author", corpus.num_authors + 1, 2)
        table("by_word", 2, corpus.words.vocab_size + 1)
        table("by_depth", int(corpus.messages.depth.max()) + 1, 2)
        table("by_thread", corpus.num_threads + 1, 2)
        table("twice", 2 * corpus.num_threads, 2)
        sample("some", dist.Bernoulli(0.5).expand([int((corpus.words.id % 2 == 0).sum())]))

    local = {name for name, site in schema(model, tiny_corpus()).sites.items() if site.local}
    assert local == {"by_thread", "twice", "some"}


def test_as_many_topics_as_threads_under_a_prior_for_this_very_vocabulary():
    corpus = tiny_corpus()
    sites = schema(
        "lda", corpus, num_topics=corpus.num_threads, eta=np.full(corpus.words.vocab_size, 0.1)
    ).sites
    assert (sites["beta"].dims, sites["theta"].dims) == (("topic", "word"), ("thread", "topic"))
    assert not sites["beta"].local


def test_axes_of_one_length_are_told_apart():
    """Three threads, words, tokens, authors, levels, covariates and topics."""
    columns = {"text": ["rain", "sun", "snow"], "author": ["a", "b", "c"], "kind": ["x", "y", "z"]}
    corpus = ppl.Corpus.from_messages(pl.DataFrame(columns), stop_words=False)

    def model(corpus):
        words, threads = corpus.words, corpus.threads
        kind, design = threads.categories("kind"), threads.design("kind")
        effect = sample("effect", dist.Normal(jnp.zeros((design.matrix.shape[1], 3))))
        habit = sample("habit", dist.Normal(jnp.zeros((corpus.num_authors, 3))))
        theta = sample("theta", dist.Dirichlet(jnp.exp(design.matrix @ effect + habit[threads.author])))
        beta = table("beta", kind.size, 3, words.vocab_size)
        z = sample("z", dist.Categorical(theta[words.thread]))
        sample("w", dist.Categorical(beta[kind.id[words.thread], z]), obs=words.id)

    found = schema(model, corpus)
    assert {name: (site.dims, site.local) for name, site in found.sites.items()} == {
        "effect": (("covariate", "topic"), False),
        "habit": (("author", "topic"), False),
        "theta": (("thread", "topic"), True),
        "beta": (("kind", "topic", "word"), False),
        "z": (("token",), True),
        "w": (("token",), True),
    }
    assert found.coords == {"covariate": ("intercept", "kind=y", "kind=z"), "kind": ("x", "y", "z")}


def test_axes_are_found_through_copies_and_under_any_plate():
    def model(corpus):
        words, threads = corpus.words, corpus.threads
        columns = np.stack([threads.numbers("score").standard, np.log1p(threads.numbers("replies").value)], 1)
        with plate("predictor", 2):
            slope = sample("slope", dist.Normal())
        sample("y", dist.Normal(columns @ slope), obs=np.zeros(corpus.num_threads))
        theta = table("theta", corpus.num_authors, 2)
        z = sample("z", dist.Categorical(theta[np.asarray(corpus.messages.author)[words.message]]))
        sample("w", dist.Categorical(table("beta", 2, words.vocab_size)[z]), obs=np.array(words.id, np.int64))

    found = schema(model, tiny_corpus())
    assert found.coords == {"predictor": ("score", "replies")}
    dims = [found.sites[name].dims for name in ("y", "theta", "beta", "z")]
    assert dims == [("thread",), ("author", "topic"), ("topic", "word"), ("token",)]


def test_what_a_site_observes_is_saved_as_plain_lists():
    found = schema("link_plsa_lda", tiny_corpus(), num_topics=2)
    saved = json.loads(json.dumps(found.to_dict()))
    assert saved["sites"]["cited"]["observes"] == ["threads", "lists", "links", "id"]
    restored = Schema.from_dict(saved)
    assert restored == found
    assert [type(restored.sites[name].observes) for name in ("w", "cited", "home")] == [
        WordIds,
        ColumnValues,
        tuple,
    ]


def test_as_many_topics_as_periods():
    found = schema("structural_topics", tiny_corpus(), num_topics=3, num_periods=3).labels["topic"]
    assert ("drift", 1) in found.axes and ("drift", 0) not in found.axes and ("step", 0) not in found.axes
    assert found.classes == (0, 0, 0)


def test_seeded_topics_are_never_swapped():
    found = schema("seeded_lda", tiny_corpus(), num_topics=4, seeds=[["rain"], ["bread"]])
    assert found.labels["topic"].classes == (0, 1, 2, 2)


def test_sites_named_like_dimensions_and_masked_words(corpus, new, tmp_path):
    def model(corpus, eta):
        words, replies = corpus.post_words, corpus.replies("response")
        theta, rows = (
            table("thread", corpus.num_threads, planted.K),
            table("topic", planted.K, words.vocab_size),
        )
        gamma = sample("gamma", dist.Dirichlet(jnp.full((planted.K, corpus.num_authors), eta[0] + eta.sum())))
        z, y = (
            sample(name, dist.Categorical(theta[own.thread])) for name, own in (("z", words), ("y", replies))
        )
        sample("word", dist.Categorical(rows[z]).mask(words.id > 0), obs=words.id)
        sample("author", dist.Categorical(gamma[y]).mask(replies.known), obs=replies.author)

    ppl.fit(model, corpus, num_draws=2, eta=np.array([0.01, 0.02])).save(tmp_path / "fit.nc")
    fit = ppl.load(tmp_path / "fit.nc", model)
    assert fit.topic_word().dims == ("topic", "word") and len(fit.predict_commenters(new, 2)) == 40
    words = fit.encode(new).post_words
    assert fit.score(new)["tokens"].sum() == (words.hidden(0) & (words.id > 0)).sum()
    assert 1 < fit.perplexity(new) < planted.V
    with pytest.raises(ppl.InputError, match="does not have the sites"):
        ppl.load(tmp_path / "fit.nc", "lda:eta=0.1").transform(new)

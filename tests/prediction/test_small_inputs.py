"""One post at a time: a trace that is used again, and padding, must change no result."""

import jax
import jax.numpy as jnp
import numpy as np
import numpyro
import numpyro.distributions as dist
import polars as pl
import pytest

from ppl_inference.compiler.build import build
from ppl_models.models import resolve
from ppl_models.prediction import retracing
from tests.zoo import planted


def post(length, **columns):
    words = np.random.default_rng(length).choice(planted.WORDS, length)
    return pl.DataFrame({"text": " ".join(words), **columns})


def test_a_post_of_a_new_length_is_neither_traced_nor_compiled(fit, monkeypatch):
    fit.predict_commenters(post(15))
    events = []

    def listen(event, seconds, **_):
        events.append(event)

    jax.monitoring.register_event_duration_secs_listener(listen)
    try:
        quick = [fit.predict_commenters(post(length)) for length in (1, 30, 700)]
        assert events == []
        monkeypatch.setattr(retracing, "_LENGTHS", (0,))
        plain = [fit.predict_commenters(post(length)) for length in (1, 30, 700)]
        assert events
    finally:
        jax.monitoring.unregister_event_duration_listener(listen)
    for own, expected in zip(quick, plain):
        np.testing.assert_allclose(own["score"], expected["score"], rtol=1e-4)


def by_numpy(corpus):
    words = corpus.words
    beta = numpyro.sample("beta", dist.Dirichlet(jnp.ones((2, words.vocab_size))).to_event(1))
    numpyro.sample("w", dist.Categorical(beta[np.asarray(words.id) % 2]), obs=words.id)


def by_name(corpus):
    beta = numpyro.sample("beta", dist.Dirichlet(jnp.ones((2, corpus.words.vocab_size))).to_event(1))
    numpyro.sample("w", dist.Categorical(beta[int(corpus.thread_ids[0] == "a")]), obs=corpus.words.id)


@pytest.mark.parametrize("model", ["author_topic", "topic_flow", "correspondence_lda", by_numpy, by_name])
def test_a_second_corpus_gets_its_own_graph(model):
    declared, encoder = resolve(model), planted.shape().encoder
    traces = retracing.Traces(declared)
    for length, name, author in ((4, "a", "user1"), (9, "b", "user2")):
        corpus = encoder.encode(post(length, id=name, author=author))
        corpus = retracing.padded(corpus, ["words"] if model != "correspondence_lda" else ["post_words"])
        found, expected = (build(trace).factors for trace in (traces.on(corpus), declared.trace(corpus)))
        assert len(found) == len(expected)
        for own, other in zip(found, expected):
            np.testing.assert_array_equal(own.offset, other.offset)
            np.testing.assert_equal([t.element for t in own.terms], [t.element for t in other.terms])

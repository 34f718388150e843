"""A thread's terms are those of training statistics, whatever threads come with it, or the model is refused."""

import dataclasses
from contextlib import nullcontext

import jax.numpy as jnp
import numpy as np
import numpyro.distributions as dist
import polars as pl
import pytest
from numpyro import plate, sample

import ppl_models as ppl
from ppl_inference import build
from ppl_models.models import resolve
from ppl_models.prediction.company import settled
from ppl_models.prediction.graphs import Target, check_predictable, fixed_sites, graph_on, threads_of
from ppl_models.prediction.peeking import check_hidden
from ppl_models.prediction.retracing import padded
from tests.prediction import declared
from tests.prediction.declared import K, forum, grouped, leaning, table, words_from


def score(corpus):
    return corpus.threads.numbers("score").value


def length(corpus):
    return np.bincount(corpus.words.thread, minlength=corpus.num_threads)


def time(corpus):
    return corpus.threads.time


def posts_by_author(corpus):
    return np.bincount(corpus.threads.author, minlength=corpus.num_authors)


def depth_by_jumps(corpus):
    parent, depth = corpus.messages.parent, np.zeros(len(corpus.messages))
    above = parent
    while (above >= 0).any():
        depth, above = depth + (above >= 0), np.where(above >= 0, parent[above], -1)
    return np.bincount(corpus.messages.thread, depth)


# Each is a function of the corpus at hand, and of the one that its statistics come from.
FEATURES = {
    "standardised": lambda c, s: (score(c) - score(s).mean()) / score(s).std(),
    "python float": lambda c, s: score(c) - float(score(s).mean()),
    "median": lambda c, s: score(c) > np.median(score(s)),
    "of some": lambda c, s: score(c) / score(s)[length(s) > 20].max(),
    "quantiles": lambda c, s: np.digitize(length(c), np.quantile(length(s), [0.3, 0.6])),
    "date range": lambda c, s: (time(c) - time(s).min()) / np.ptp(time(s)),
    "first date": lambda c, s: (time(c) - time(s)[0]) / 365,
    "longest": lambda c, s: length(c) / length(s).max(),
    "share of tokens": lambda c, s: length(c) / length(s).sum(),
    "jax": lambda c, s: (score(c) - jnp.mean(score(s))) / jnp.std(score(s)),
    "jax median": lambda c, s: length(c) / jnp.median(length(s)),
    "polars, then jax": lambda c, s: jnp.asarray(score(c)) - s.table["score"].mean(),
    "size, then jax": lambda c, s: jnp.asarray(score(c)) / s.num_threads,
    "by author": lambda c, s: np.pad(posts_by_author(s), (0, c.num_authors - s.num_authors))[
        c.threads.author
    ],
    "own length": lambda c, _: np.log1p(length(c)),
    "own mean": lambda c, _: np.array(
        [c.messages.depth[c.messages.thread == t].mean() for t in range(c.num_threads)]
    ),
    "loop until done": lambda c, _: depth_by_jumps(c),
    "own text": lambda c, _: (
        c.table["text"].str.count_matches(r"\. ").fill_null(0).to_numpy()[c.threads.post]
    ),
    "eras": lambda c, _: c.eras(3),
}


@pytest.mark.parametrize("name", FEATURES)
def test_statistics_keep_their_training_values(name):
    (train, new), feature = forum(), FEATURES[name]
    model = settled(resolve(leaning(lambda corpus: feature(corpus, corpus))), train)
    for messages in (new, declared.first_threads(new, 1)):
        corpus = train.encoder.encode(messages).padded()
        expected = 1 + np.abs(np.asarray(feature(corpus, train), np.float32)[:, None] + np.arange(K))
        found = build(model.trace(corpus)).priors["theta"]
        np.testing.assert_allclose(found[:-1], expected[:-1], rtol=1e-5)


HIDDEN = {
    "asarray": lambda c: score(c) - np.asarray(score(c)).mean(),
    "list": lambda c: length(c) > np.median(length(c).tolist()),
    "median of a list": lambda c: score(c) > np.median(score(c).tolist()),
    "polars": lambda c: score(c) / c.table["score"].max(),
    "polars by author": lambda c: (
        c.table.select(pl.len().over("author")).to_series().to_numpy()[c.threads.post]
    ),
    "rank": lambda c: np.argsort(np.argsort(score(c))),
    "place": lambda c: np.arange(c.num_threads),
    "size": lambda c: score(c) / c.num_threads,
    "thread before": lambda c: np.diff(time(c), prepend=time(c)[:1]),
}


@pytest.mark.parametrize("name", HIDDEN)
def test_a_statistic_of_hidden_origin_is_refused_before_any_fit(name):
    train, new = forum()
    with pytest.raises(ppl.ModelError, match=r"site 'theta' changes for a thread.*keyword"):
        check_predictable(resolve(leaning(HIDDEN[name])), train, train.encoder.encode(new))


def flat_pairs(corpus):
    messages = corpus.messages
    keys, pair = np.unique(
        messages.author * corpus.num_authors + declared.recipients(messages), return_inverse=True
    )
    return len(keys), pair


def by_dict(corpus):
    numbers = {}
    group = np.array([numbers.setdefault(author, len(numbers)) for author in corpus.messages.author.tolist()])
    return len(numbers), group


def with_spare_author(corpus):
    messages = corpus.messages
    return corpus.num_authors + 1, np.where(messages.parent >= 0, messages.author, corpus.num_authors)


@pytest.mark.parametrize("groups", [flat_pairs, by_dict, with_spare_author])
def test_groups_that_new_threads_would_renumber_are_refused(groups):
    train, new = forum()
    with pytest.raises(ppl.ModelError, match=r"site '(theta|z)'.*np\.unique"):
        check_predictable(resolve(grouped(groups)), train, train.encoder.encode(new))


def test_threads_that_follow_each_other_are_refused():
    def model(corpus):
        previous = np.arange(corpus.num_threads) - 1
        era = sample("era", ppl.MarkovTree(table("first", K), table("next", K, K), previous))
        words_from(table("theta", K, K)[era[corpus.words.thread]], corpus.words)

    with pytest.raises(ppl.ModelError, match="site 'era' changes for a thread"):
        settled(resolve(model), forum()[0])


def test_an_array_for_the_training_threads_alone_is_refused():
    own = np.ones(forum()[0].num_threads)
    with pytest.raises(ppl.ModelError, match=r"not on a part of it.*columns"):
        settled(resolve(leaning(lambda corpus: own + score(corpus))), forum()[0])


@pytest.mark.parametrize("clipped", [False, True])
def test_dates_past_the_training_range_must_stay_within_the_support(clipped):
    def model(corpus):
        age = 1 + time(corpus).max() - time(corpus)
        rate = sample("rate", dist.Exponential())
        sample("t", dist.Exponential(rate), obs=np.clip(age, 1, None) if clipped else age)

    train, new = forum()
    with nullcontext() if clipped else pytest.raises(ppl.ModelError, match=r"site 't' observes.*np\.clip"):
        check_predictable(resolve(model), train, train.encoder.encode(new))


def copies_a_view(corpus):
    replies = dataclasses.replace(corpus.replies("comment"))
    shares = table("shares", corpus.num_threads, corpus.num_authors)
    sample("u", dist.Categorical(shares[replies.thread]), obs=replies.author)


def searched(corpus):
    levels = np.unique(corpus.messages.author)
    return len(levels), np.searchsorted(levels, corpus.messages.author)


def in_thread(corpus):
    keys, group = np.unique(corpus.messages.thread * 1000 + corpus.messages.author, return_inverse=True)
    return len(keys), group


def replies_only(corpus):
    words, is_reply = corpus.words, corpus.messages.parent >= 0
    words_from(table("theta", corpus.num_threads, K)[words.thread], words)
    chance = sample("chance", dist.Beta(1.0, 1.0))
    with plate("answer", int(is_reply.sum())):
        sample("deep", dist.Bernoulli(chance), obs=corpus.messages.depth[is_reply] > 1)


def posts_first(corpus):
    """Its tokens are not in the order of the threads."""
    words = corpus.words
    order = np.argsort(corpus.messages.depth[words.message] > 0, kind="stable")
    z = sample("z", dist.Categorical(table("theta", corpus.num_threads, K)[words.thread[order]]))
    sample("w", dist.Categorical(table("beta", K, words.vocab_size)[z]), obs=words.id[order])


@pytest.mark.parametrize("model", [grouped(in_thread), replies_only, posts_first, copies_a_view])
def test_other_ways_to_keep_to_one_thread_are_accepted(model):
    train, new = forum()
    check_predictable(resolve(model), train, train.encoder.encode(new))
    assert not settled(resolve(model), train).statistics


@pytest.mark.parametrize("name", ppl.zoo.__all__)
def test_the_zoo_finds_its_statistics_and_reads_nothing_hidden(name):
    """Which is why a zoo model is spared the experiments."""
    train, new = forum()
    model, spared = (
        settled(resolve(function).with_defaults(num_topics=K, sites="tags"), train)
        for function in (declared.as_own(name), name)
    )
    assert bool(spared.statistics) == bool(model.statistics)
    for target in Target:
        check_hidden(model, train.encoder.encode(new).padded(), target)


@pytest.mark.parametrize("model", [grouped(declared.pairs), declared.all_pairs])
def test_a_score_is_the_same_alone_and_among_others(model):
    train, new = forum()
    fit = ppl.fit(resolve(model).with_defaults(num_topics=K), train, method="em", search=False, num_steps=3)
    alone, among = fit.score(declared.first_threads(new, 4)), fit.score(new)[:4]
    assert alone["tokens"].sum() > 10
    np.testing.assert_allclose(alone["log_likelihood"], among["log_likelihood"], rtol=2e-4)


def test_a_known_commenter_is_as_likely_however_many_newcomers_there_are(fit, new):
    def gamma(messages):
        return fixed_sites(fit, graph_on(fit, fit.encode(messages).padded()), fit.chain())["gamma"]

    few, many = gamma(new), gamma(new.with_columns(author=pl.col("id")))
    known = fit.corpus.num_authors
    assert many.shape[1] > few.shape[1] + 20
    np.testing.assert_allclose(few[:, : known + 1], many[:, : known + 1], rtol=1e-6)
    np.testing.assert_allclose(few[:, : known + 1].sum(axis=1), 1, rtol=1e-5)


def test_groups_that_are_searched_for_keep_their_numbers():
    train, new = forum()
    corpus = train.encoder.encode(new)
    (factor,) = build(settled(resolve(grouped(searched)), train).trace(corpus)).reading("theta")
    author, row = corpus.messages.author[corpus.words.message], factor.offset // K
    is_known = author < train.num_authors
    assert np.array_equal(row[is_known], author[is_known]) and row[~is_known].min() >= train.num_authors


def test_known_pairs_keep_their_rows_and_new_ones_get_a_row_in_each_thread():
    train, new = forum()
    fit = ppl.fit(grouped(declared.pairs), train, method="em", search=False, num_steps=3)
    corpus = train.encoder.encode(new)

    def keys(corpus):
        return list(zip(corpus.messages.author.tolist(), declared.recipients(corpus.messages).tolist()))

    known, graph = sorted(set(keys(train))), graph_on(fit, corpus)
    (factor,) = graph.reading("theta")
    owner, seen = threads_of(fit, corpus)["theta"], set()
    for row, message in zip(factor.offset // K, corpus.words.message):
        key = keys(corpus)[message]
        seen.add(key in known)
        assert (row == known.index(key)) if key in known else owner[row] == corpus.messages.thread[message]
    assert seen == {True, False}


@pytest.mark.parametrize("library", [np, jnp])
def test_word_frequencies_are_held_even_if_there_are_as_many_tokens_as_words(library):
    size = 1024  # the length that the tokens of a few new threads are padded to
    words = [f"w{number}" for number in range(size)]
    train = ppl.Corpus.from_tokens([words, words[:50], words[:9], words[:3]])
    keyword = "minlength" if library is np else "length"
    counting = declared.with_frequencies(lambda words: library.bincount(words.id, **{keyword: size}))
    corpus = padded(train.encoder.encode([words[500:520]]), ["words"])
    assert len(corpus.words) == corpus.words.vocab_size == size
    graph = build(settled(resolve(counting), train).trace(corpus))
    (logs,) = graph.constants.values()
    counts = np.bincount(train.words.id) + 1
    np.testing.assert_allclose(np.exp(logs), counts / counts.sum(), rtol=1e-5)
    (factor,) = graph.reading(*graph.constants)
    assert factor.value[:20].tolist() == corpus.words.id[:20].tolist()

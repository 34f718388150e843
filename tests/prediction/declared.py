"""A small forum, and models of it as users write them."""

import functools

import jax.numpy as jnp
import numpy as np
import numpyro.distributions as dist
import polars as pl
from numpyro import plate, sample

import ppl_models as ppl
from ppl_models.examples import skeleton

K = 2
WORDS = ["good", "bad", *(f"w{first}{second}" for first in "abc" for second in "abcd")]


@functools.cache
def forum():
    """The training corpus, and 12 later threads, in which one author is new."""
    messages = skeleton(WORDS, [f"user{number}" for number in range(8)], 42, (0, 4), (0, 9))
    messages = messages.with_columns(embedding=np.random.default_rng(0).normal(size=(len(messages), 2)))
    is_new = pl.col("thread_id").is_in(messages["thread_id"].unique(maintain_order=True)[30:].to_list())
    new = messages.filter(is_new).with_columns(pl.col("author").replace({"user1": "newcomer"}))
    return ppl.Corpus.from_messages(messages.filter(~is_new), stop_words=False, min_count=1), new


def first_threads(messages, count):
    return messages.filter(
        pl.col("thread_id").is_in(messages["thread_id"].unique(maintain_order=True)[:count].to_list())
    )


def table(name, *shape):
    return sample(name, dist.Dirichlet(jnp.full(shape, 0.5)))


def words_from(shares, words):
    """`shares` has each token's topic shares."""
    with plate("topic", K):
        beta = table("beta", words.vocab_size)
    with plate("word", len(words)):
        z = sample("z", dist.Categorical(shares))
        sample("w", dist.Categorical(beta[z]), obs=words.id)


def leaning(feature):
    """LDA in which a feature of each thread tilts its prior."""

    def model(corpus):
        tilt = jnp.asarray(feature(corpus), jnp.float32)
        theta = sample("theta", dist.Dirichlet(1 + jnp.abs(tilt[:, None] + jnp.arange(K))))
        words_from(theta[corpus.words.thread], corpus.words)

    return model


def grouped(groups):
    """LDA with shares for each group of messages. `groups` gives their number, and each message's."""

    def model(corpus):
        count, group = groups(corpus)
        with plate("pair", count):
            theta = table("theta", K)
        words_from(theta[group[corpus.words.message]], corpus.words)

    return model


def recipients(messages):
    return np.where(messages.parent >= 0, messages.author[messages.parent], messages.author)


def pairs(corpus):
    messages = corpus.messages
    keys, pair = np.unique(np.stack([messages.author, recipients(messages)], 1), axis=0, return_inverse=True)
    return len(keys), pair


def all_pairs(corpus):
    words, messages = corpus.words, corpus.messages
    theta = table("theta", corpus.num_authors, corpus.num_authors, K)
    words_from(theta[messages.author[words.message], recipients(messages)[words.message]], words)


def copying(source):
    """A word may be a copy of one from a bag; `source` gives the message whose bag each token reads, or -1."""

    def model(corpus):
        words = corpus.words
        bags = np.full((len(corpus.messages), words.vocab_size), 1e-3, np.float32)
        np.add.at(bags, (words.message, words.id), 1)
        bags, bag = jnp.asarray(bags / bags.sum(1, keepdims=True)), source(corpus)
        copy, common = sample("copy", dist.Beta(1.0, 1.0)), table("common", words.vocab_size)
        with plate("word", len(words)):
            x = sample("x", dist.Bernoulli(jnp.where(bag >= 0, copy, 0.0)))
            sample("w", dist.Categorical(jnp.where(x[:, None] == 1, bags[bag], common)), obs=words.id)

    return model


def with_frequencies(count):
    """Posts take their words by frequency, and replies from topics."""

    def model(corpus):
        words, counts = corpus.words, count(corpus.words) + 1
        theta, beta = table("theta", corpus.num_threads, K), table("beta", K, words.vocab_size)
        z = sample("z", dist.Categorical(theta[words.thread]))
        row = jnp.where(corpus.messages.parent[words.message, None] < 0, counts / counts.sum(), beta[z])
        sample("w", dist.Categorical(row), obs=words.id)

    return model


def as_own(name):
    """A zoo model as a user's function, which gets no trust."""
    function = getattr(ppl.zoo, name)
    return functools.wraps(function)(lambda *args, **keywords: function(*args, **keywords))

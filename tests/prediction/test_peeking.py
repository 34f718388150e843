"""A model never reads what it is to predict or to draw."""

import jax.numpy as jnp
import numpy as np
import numpyro.distributions as dist
import polars as pl
import pytest
from numpyro import sample

import ppl_models as ppl
from ppl_models.models import resolve
from ppl_models.prediction.graphs import Target, check_predictable
from tests.prediction.declared import K, as_own, copying, forum, leaning, table, with_frequencies, words_from

own_bag = copying(lambda corpus: corpus.words.message)
parents_bag = copying(lambda corpus: corpus.messages.parent[corpus.words.message])
frequencies = with_frequencies(lambda words: np.bincount(words.id, minlength=words.vocab_size))
says_good = leaning(
    lambda c: c.table["text"].str.contains("good").fill_null(False).to_numpy()[c.threads.post]
)
asks = leaning(lambda c: c.table["text"].str.count_matches(r"\. ").fill_null(0).to_numpy()[c.threads.post])
by_length = leaning(lambda corpus: np.bincount(corpus.words.thread, minlength=corpus.num_threads))


def neighbours(step):
    def model(corpus):
        words = corpus.words
        other = np.where(np.roll(words.message, step) == words.message, np.roll(words.id, step), 0)
        sample("w", dist.Categorical(table("next", words.vocab_size, words.vocab_size)[other]), obs=words.id)

    return model


def by_class(corpus):
    """The masks tell each site which half of the vocabulary a word is from."""
    words = corpus.words
    for half in (0, 1):
        rows = dist.Categorical(table(f"half{half}", words.vocab_size))
        sample(f"w{half}", rows.mask(words.id % 2 == half), obs=words.id)


def with_count(corpus):
    """It also observes how often each thread has the commonest word."""
    words = corpus.words
    words_from(table("theta", corpus.num_threads, K)[words.thread], words)
    count = np.bincount(words.thread, words.id == 0, corpus.num_threads)
    sample("count", dist.Categorical(table("counts", 50)), obs=count.astype(int))


def outcome_on(covariate):
    def model(corpus):
        is_high = corpus.messages.numbers("score").value > 3
        rate = sample("rate", dist.Beta(1.0, 1.0).expand([2]))
        chosen = rate[jnp.asarray(covariate(corpus, is_high), int)]
        sample("y", dist.Poisson(5 * chosen), obs=corpus.messages.numbers("score").value)

    return model


own_score = outcome_on(lambda _, is_high: is_high)
parents_score = outcome_on(lambda c, is_high: (c.messages.parent >= 0) & is_high[c.messages.parent])


@pytest.mark.parametrize(
    ("model", "target", "site"),
    [
        (own_bag, Target.WORDS, "w"),
        (own_bag, Target.THREADS, "w"),
        (parents_bag, Target.WORDS, "w"),
        (parents_bag, Target.THREADS, None),
        (neighbours(1), Target.WORDS, "w"),
        (neighbours(1), Target.THREADS, None),
        (neighbours(-1), Target.THREADS, "w"),
        (says_good, Target.WORDS, "theta"),
        (says_good, Target.THREADS, "theta"),
        (by_class, Target.WORDS, "w0"),
        (with_count, Target.WORDS, "count"),
        (own_score, Target.OUTCOMES, "y"),
        (own_score, Target.THREADS, "y"),
        (parents_score, Target.THREADS, None),
        (frequencies, Target.WORDS, None),
        (asks, Target.WORDS, None),
        (by_length, Target.WORDS, None),
    ],
)
def test_a_model_is_refused_just_for_the_tasks_in_which_it_peeks(model, target, site):
    train, new = forum()
    arguments = (resolve(model), train, train.encoder.encode(new), target)
    if site is None:
        check_predictable(*arguments)
    else:
        with pytest.raises(ppl.ModelError, match=f"site '{site}' is computed from"):
            check_predictable(*arguments)


def test_a_fit_that_copies_gets_no_score():
    train, new = forum()
    fit = ppl.fit(own_bag, train, method="em", search=False, num_steps=1)
    with pytest.raises(ppl.ModelError, match=r"site 'w' is computed from the words.*task='threads'"):
        fit.score(new)


def test_compare_refuses_before_it_fits(fits):
    train, new = forum()
    with pytest.raises(ppl.ModelError, match="site 'w' is computed from the words"):
        ppl.compare(
            ["lda", parents_bag], pl.concat([train.table, ppl.read(new)], how="diagonal_relaxed"), "heldout"
        )
    assert not fits


def test_an_outcome_may_be_missing_from_new_threads():
    train, new = forum()
    model = resolve(as_own("supervised_lda"), {"outcome": "score", "num_topics": K, "family": "poisson"})
    check_predictable(model, train, train.encoder.encode(new.drop("score")), Target.OUTCOMES)


@pytest.mark.parametrize("model", [parents_bag, neighbours(1), says_good, parents_score])
def test_a_simulation_that_would_read_real_values_is_refused(model):
    with pytest.raises(ppl.ModelError, match=r"from the real values of the (words|column 'score')"):
        ppl.simulate(model, forum()[0])


@pytest.mark.parametrize("model", [frequencies, by_length])
def test_a_simulation_is_the_same_whatever_the_real_words(model):
    real = ppl.Corpus.from_tokens([["rain"] * 9 + ["sun"], ["snow", "rain", "rain"], ["rain"] * 4])
    other = real.with_observed([(real.words.id, 2 - real.words.id)])
    first, second = (ppl.simulate(model, corpus, seed=3).words.id for corpus in (real, other))
    assert first.tolist() == second.tolist() and len(set(first)) > 1

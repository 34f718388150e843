"""Intervals of effects mean what they say."""

import jax
import numpy as np
import numpyro
import numpyro.distributions as dist
import polars as pl
import pytest

import ppl_models as ppl
from ppl_models.zoo.prevalence import _words_given
from tests.zoo import planted

NOISE = [f"noise_{number}" for number in range(16)]


@pytest.mark.slow
def test_noise_covariates_seldom_exclude_zero_and_two_seeds_overlap():
    messages = planted.corpus("structural_topics").table
    noise = np.random.default_rng(0).normal(size=(len(NOISE), len(messages)))
    corpus = ppl.Corpus.from_messages(messages.with_columns(**dict(zip(NOISE, noise))), stop_words=False)
    options = planted.keywords("structural_topics") | {"covariates": ["score", *NOISE], "search": False}
    fit, other = (ppl.fit("structural_topics", corpus, seed=seed, **options) for seed in (0, 1))
    effects = fit.summary("effect")
    excludes_zero = (pl.col("lower") > 0) | (pl.col("upper") < 0)
    assert effects.filter(pl.col("covariate").is_in(NOISE)).select(excludes_zero.mean()).item() <= 0.15
    assert len(effects.filter(excludes_zero, covariate="score")) >= 2
    # An interval that took in the common offset would be about 2 wide.
    assert (effects["upper"] - effects["lower"]).filter(effects["covariate"] == "score").max() < 0.5
    theirs = other.summary("effect").select("covariate", other_topic="topic", low="lower", high="upper")
    both = effects.join(ppl.match(fit, other), on="topic").join(theirs, on=["covariate", "other_topic"])
    assert (
        len(both) == len(effects) and ((both["lower"] < both["high"]) & (both["low"] < both["upper"])).all()
    )


@pytest.mark.parametrize(("model", "repeated"), [("dmr", True), ("asymmetric_lda", False)])
def test_only_topics_that_a_regression_explains_are_drawn_more_often(model, repeated):
    plan = ppl.explain(model, planted.corpus(model), **planted.keywords(model))
    assert ("more times in each sweep" in plan) == repeated


def without_thread_noise(corpus):
    effect = numpyro.sample("effect", dist.Normal(0, 1).expand([2, planted.K]).to_event(2))
    _words_given(jax.nn.softmax(corpus.threads.design("score").matrix @ effect), corpus.words, 0.01)


@pytest.mark.slow
def test_a_regression_without_thread_noise_has_intervals_only_if_the_threads_have_none(caplog):
    given = planted.values("dmr")
    own = ppl.simulate(without_thread_noise, planted.shape(), given=given)
    for corpus, has_intervals in ((own, True), (planted.corpus("dmr"), False)):
        fit = ppl.fit(without_thread_noise, corpus, init=given, num_warmup=10, num_draws=20)
        assert fit.summary("effect")["lower"].is_not_null().to_list() == [has_intervals] * 2 * planted.K
        assert ("fresh evidence" in caplog.text) != has_intervals

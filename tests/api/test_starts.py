"""Where a fit starts: structured models, `init=`, and the options that go with them."""

import jax
import jax.numpy as jnp
import numpy as np
import numpyro.distributions as dist
import polars as pl
import pytest
from numpyro import plate, sample

import ppl_models as ppl
from ppl_models.cli import main
from tests.zoo import planted
from tests.zoo.test_zoo import matched

K = planted.K
QUICK = {"num_warmup": 2, "num_draws": 8}


def tokens(corpus, rows):
    words = corpus.words
    with plate("thread", corpus.num_threads):
        theta = sample("theta", dist.Dirichlet(jnp.full(K, 0.1)))
    with plate("word", len(words)):
        sample("w", dist.Categorical(rows(sample("z", dist.Categorical(theta[words.thread])))), obs=words.id)


def cross_collection(corpus):
    sparse, collection = (
        dist.Dirichlet(jnp.full(corpus.words.vocab_size, 0.01)),
        corpus.eras(2)[corpus.words.thread],
    )
    beta, special = sample("beta", sparse.expand([K])), sample("special", sparse.expand([2, K]))
    psi = sample("psi", dist.Beta(1.0, 1.0).expand([2, K]))

    def rows(z):
        x = sample("x", dist.Bernoulli(psi[collection, z]))
        return jnp.where(x[:, None] == 1, special[collection, z], beta[z])

    tokens(corpus, rows)


def drifting(corpus):
    sigma, size = sample("sigma", dist.HalfNormal(0.5)), corpus.words.vocab_size
    start = sample("start", dist.Normal(0, 2).expand([K, size]).to_event(2))
    steps = sample("steps", dist.Normal(0, 1).expand([3, K, size]).to_event(3))
    beta = jax.nn.softmax(start + sigma * jnp.cumsum(steps, 0))
    tokens(corpus, lambda z: beta[corpus.eras(3)[corpus.words.thread], z])


@pytest.mark.slow
def test_a_switch_between_shared_and_special_words_finds_its_rate():
    special = [[planted.block(first, first + 2) for first in range(start, start + 6, 2)] for start in (0, 6)]
    beta = [planted.block(first, first + 10) for first in (12, 22, 32)]
    given = {"psi": 0.3, "beta": np.stack(beta), "special": np.array(special)}
    corpus = ppl.simulate(cross_collection, planted.shape(), given=given)
    fit = ppl.fit(cross_collection, corpus, num_draws=20)
    np.testing.assert_allclose(fit.posterior_mean("psi"), 0.3, atol=0.04)
    assert matched(fit.posterior_mean("beta").values, beta)[1].min() > 0.98


@pytest.mark.slow
def test_a_chain_of_tables_keeps_each_topic_in_its_place():
    corpus = ppl.simulate(drifting, planted.shape(), given={"sigma": 0.2})
    assert abs(ppl.fit(drifting, corpus, num_draws=40).posterior_mean("sigma") - 0.2) < 0.07


def test_a_topic_s_post_and_comment_words_are_about_one_thing():
    """Threads mix their topics evenly here, so only the words themselves can pair the two tables."""
    topics = planted.values("comment_lda")["beta"]
    shape = planted.shape()
    by_field = [topics[:, shape.encoder.to_words[field]] for field in ("post_words", "comment_words")]
    given = dict(zip(("beta", "beta_comment"), by_field)) | {"theta": planted.EVEN}
    corpus = ppl.simulate("comment_lda", shape, given=given, num_topics=K)
    fit = ppl.fit("comment_lda", corpus, num_topics=K, **QUICK)
    orders = [matched(fit.topic_word(f), t)[0] for f, t in zip(("post_words", "comment_words"), by_field)]
    assert orders[0].tolist() == orders[1].tolist()


@pytest.mark.parametrize(("name", "method"), [("lda", "gibbs"), ("lda", "em"), ("topic_flow", "gibbs")])
def test_init_keeps_the_numbers_and_names_of_topics(name, method):
    corpus = planted.corpus(name)
    earlier = ppl.fit(name, corpus, num_topics=K, method=method, search=False, **QUICK).named({1: "Second"})
    # One word is new, and the others have other places in the vocabulary.
    later = ppl.Corpus.from_messages(
        corpus.table.with_columns(pl.col("text").str.replace_all("daa", "zaa")), stop_words=False
    )
    for seed in (1, 2, 3):
        fit = ppl.fit(name, later, init=earlier, seed=seed, method=method, **QUICK)
        pairs = ppl.match(fit, earlier)
        assert pairs["other_topic"].to_list() == [0, 1, 2] and pairs["name"][1] == "Second"


def test_init_takes_the_values_of_sites():
    corpus = planted.corpus("lda")
    for init in (corpus.truth, {"beta": corpus.truth["beta"]}):
        for seed in (0, 1):
            fit = ppl.fit("lda", corpus, num_topics=K, init=init, seed=seed, **QUICK)
            assert matched(fit.topic_word(), corpus.truth["beta"])[0].tolist() == [0, 1, 2]
            assert not fit.chain().recurrence


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"init": {"gamma": 1.0}}, "Choose from beta, theta, z"),
        ({"init": {"beta": np.ones(7)}}, "of the shape"),
        ({"init": {"z": 3}}, "cannot take"),
        ({"init": {"theta": 0.9}}, "cannot take"),
        ({"init": "fit.nc"}, "Open a saved fit with load"),
        ({"method": "em", "kernels": {"z": lambda *_: 1 / 0}}, "EM draws nothing"),
    ],
)
def test_a_start_that_cannot_be_used_is_refused(options, message):
    with pytest.raises(ppl.InputError, match=message):
        ppl.fit("lda", planted.corpus("lda"), num_topics=K, **options)


def test_em_records_its_own_steps():
    fit = ppl.fit("lda", planted.corpus("lda"), num_topics=K, method="em")
    assert "E step, exact" in fit.schema.plan and "draw" not in fit.schema.plan + str(fit.schema.sites)


def test_the_command_takes_init_and_no_search(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    planted.corpus("lda").table.write_parquet("forum.parquet")
    command = ["fit", "forum.parquet", "--stop-words", "none", "--method", "em"]
    assert main([*command, "--topics", "3", "--no-search", "--out", "first.nc"]) == 0
    assert main([*command, "--init", "first.nc", "--seed", "4", "--out", "second.nc"]) == 0
    first, second = ppl.load("first.nc"), ppl.load("second.nc")
    assert not first.settings.search and ppl.match(first, second)["other_topic"].to_list() == [0, 1, 2]

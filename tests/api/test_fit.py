"""A fit's tables and predictions."""

import copy
import re

import jax.numpy as jnp
import numpy as np
import numpyro
import numpyro.distributions as dist
import polars as pl
import pytest
from polars.testing import assert_frame_equal

import ppl_models as ppl
from ppl_inference.runtime import threads
from ppl_models.fitting import workers
from tests.zoo import planted


def test_topics_are_the_top_of_topic_word(fit):
    table, topics = fit.topic_word(), fit.topics()
    assert (
        topics.columns == ["topic", "name", "field", "rank", "word", "score"]
        and len(topics) == 10 * planted.K
    )
    assert table.dims == ("topic", "word")
    np.testing.assert_allclose(table.sum("word"), 1)
    for topic, word, score in topics.filter(rank=1).select("topic", "word", "score").rows():
        assert float(table.sel(topic=topic, word=word)) == pytest.approx(score) == float(table[topic].max())


def test_the_term_score_is_blei_and_lafferty_s(fit):
    table = fit.topic_word()
    topic, word, score = fit.topics(by="term_score").select("topic", "word", "score").row(0)
    column = table.sel(word=word).values
    assert score == pytest.approx(column[topic] * np.log(column[topic] / column.prod() ** (1 / planted.K)))


def test_any_site_has_a_posterior_mean(fit, corpus):
    assert fit.posterior_mean("theta").dims == ("thread", "topic")
    assert fit.posterior_mean("theta")["thread"].values.tolist() == corpus.thread_ids
    assert fit.posterior_mean("z").shape == (len(corpus.post_words), planted.K)
    with pytest.raises(ppl.InputError, match="no latent site 'w'"):
        fit.posterior_mean("w")


def test_chains_differ_and_share_their_labels(fit):
    first, second = (fit.topic_word(chain=chain).values for chain in range(2))
    assert 0 < np.abs(first - second).max() < 0.02


def test_commenters_are_the_paper_s_equation_2(fit, new):
    posts = new.filter(pl.col("parent_id").is_null())
    predicted = fit.predict_commenters(posts, n=3)
    assert predicted.columns == ["thread_id", "rank", "author", "score"]
    assert_frame_equal(predicted, fit.predict_commenters(new, n=3))
    thread, _, author, score = predicted.row(0)
    shares = [fit.transform(posts, chain=chain).filter(thread_id=thread).row(0)[1:] for chain in range(2)]
    chances = [fit.posterior_mean("gamma", chain).sel(author=author).values for chain in range(2)]
    assert score == pytest.approx(np.mean([np.dot(*pair) for pair in zip(shares, chances)]), rel=0.01)


def test_a_post_by_a_stranger_or_without_known_words_gets_a_prediction(fit):
    posts = pl.DataFrame(
        {"id": ["a", "b"], "author": ["stranger", "[deleted]"], "text": ["baa bee", "zebra"]}
    )
    predicted = fit.predict_commenters(posts, n=100)
    assert predicted.group_by("thread_id").len()["len"].n_unique() == 1
    assert set(predicted["author"]) <= set(fit.corpus.encoder.authors)
    np.testing.assert_allclose(fit.transform(posts).row(1)[1:], 1 / planted.K, atol=0.05)


def test_words_are_matched_by_string_in_any_order_and_unseen_ones_are_counted(fit):
    first, second = (pl.DataFrame({"text": [text]}) for text in ("baa bee daa gaa", "gaa zebra daa bee baa"))
    assert_frame_equal(fit.transform(first), fit.transform(second))
    assert_frame_equal(fit.score(first), fit.score(second))
    assert fit.encode(second).counts["unseen_tokens"] == 1


def test_a_repeated_test_set_has_the_same_perplexity(fit, new):
    again = new.with_columns(pl.col("id", "parent_id", "thread_id") + "'")
    assert fit.perplexity(pl.concat([new, again])) == pytest.approx(fit.perplexity(new), rel=1e-4)


def test_uniform_topics_have_the_perplexity_of_the_vocabulary_size(fit, new):
    chains = copy.deepcopy(fit.as_sampled())
    for chain in chains:
        chain.means["beta"] = np.full_like(chain.means["beta"], 1 / planted.V)
    assert fit.with_estimates(chains).perplexity(new) == pytest.approx(planted.V, rel=1e-4)


def test_a_seed_gives_one_fit_on_any_number_of_cores(fit, corpus, monkeypatch):
    monkeypatch.setattr(workers, "num_cores", lambda: 1)
    again = ppl.fit(ppl.zoo.link_lda, corpus, num_topics=planted.K, num_draws=20, num_chains=2)
    np.testing.assert_array_equal(again.posterior_mean("theta"), fit.posterior_mean("theta"))


def test_shards_cover_every_element_once(monkeypatch):
    monkeypatch.setattr(threads, "_MIN_TO_SHARE", 1)
    docs = [[word] * 33 for word in ("rain", "bread", "chess")] * 7
    fit = ppl.fit("lda", ppl.Corpus.from_tokens(docs), num_topics=3, num_draws=10, alpha=0.01)
    assert fit.chain().usage["beta"] == pytest.approx([231] * 3, abs=1)


def test_a_maximised_table_is_its_counts_plus_prior_and_has_no_draws(corpus):
    fit = ppl.fit(
        "link_lda", corpus, num_topics=planted.K, num_draws=1, maximize=("beta", "gamma"), alpha=0.1
    )
    counts = np.full((planted.K, planted.V), 0.01)
    np.add.at(counts, (fit.chain().state.latents["z"], corpus.post_words.id), 1)
    np.testing.assert_allclose(fit.topic_word(), counts / counts.sum(axis=1, keepdims=True), rtol=1e-4)
    assert set(fit.chain().draws) == {"theta"}
    # Alpha is 0.1 for each topic, and stays so.
    least = 0.1 / (fit.chain().usage["theta"] + 0.1 * planted.K)
    assert (fit.posterior_mean("theta").values.min(axis=1) / least).min() == pytest.approx(1, rel=1e-4)


def test_tiny_priors_and_more_topics_than_messages():
    corpus = ppl.Corpus.from_tokens([["rain", "bread"], [], ["chess", "rain", "rain"]])
    fit = ppl.fit("lda", corpus, num_topics=100, alpha=0.001, eta=0.001, num_draws=5, search=False)
    for draws in fit.chain().draws.values():
        np.testing.assert_allclose(draws.sum(axis=-1), 1, atol=1e-4)
    unused = fit.chain().usage["beta"] == 0
    assert unused.sum() > 70
    np.testing.assert_allclose(fit.topic_word()[unused], 1 / 3, rtol=1e-5)


def test_an_empty_message_stays_in_its_chain_and_one_topic_is_enough():
    chain = pl.DataFrame(
        {"id": ["a", "b", "c"], "parent_id": [None, "a", "b"], "text": ["rain bread", "", "chess"]}
    )
    fit = ppl.fit("topic_flow", chain, num_topics=1, num_draws=8, num_warmup=0)
    assert fit.transform(chain).select("id", "topic_0").rows() == [("a", 1), ("b", 1), ("c", 1)]
    assert fit.chain().usage["A"] == pytest.approx([2])
    with pytest.raises(ppl.InputError, match="generates no authors"):
        fit.predict_commenters(chain)


def test_a_nan_stops_the_run_and_names_its_site(corpus):
    def model(corpus):
        z = numpyro.sample("z", dist.Categorical(jnp.array([0.5, 0.5])).expand([3]))
        numpyro.sample("height", dist.Normal(1.0 * z), obs=np.array([0.0, np.nan, 1.0]))

    for method in ("gibbs", "em"):
        with pytest.raises(FloatingPointError, match="'height'"):
            ppl.fit(model, corpus, method=method, num_warmup=0)


def test_a_job_too_large_for_memory_is_refused_at_once():
    corpus = ppl.Corpus.from_tokens([[f"w{n}"] for n in range(200_000)])
    with pytest.raises(MemoryError, match=r"needs about [\d,.]+ GB.*fewer topics"):
        ppl.fit("lda", corpus, num_topics=10_000, num_chains=64)


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"num_topics": 0}, "num_topics must be"),
        ({"topics": 3}, "no keyword 'topics'"),
        ({"method": "vi"}, "method must be"),
        ({"num_chains": 0}, "num_chains must be"),
        ({"count_by": "word"}, "count_by must be"),
        ({"alpha": -1.0}, "'theta' has a negative"),
        ({"resume": True}, "needs checkpoint"),
    ],
)
def test_a_bad_option_is_named(corpus, options, words):
    with pytest.raises(ValueError, match=words):
        ppl.fit("link_lda", corpus, **options)


def test_a_model_of_replies_says_so_when_there_are_none():
    with pytest.raises(ppl.InputError, match="needs replies"):
        ppl.fit("link_lda", ppl.Corpus.from_tokens([["rain"], ["bread"]]))


def test_a_notebook_shows_words_as_text(fit):
    assert fit.topics(1)["word"][0] in fit._repr_html_() and "link_lda" in repr(fit)
    shares = re.findall(r"<td>([\d.]+)%</td>", fit._repr_html_())
    np.testing.assert_allclose(
        np.array(shares, float) / 100, fit.posterior_mean("z").mean("post_token"), atol=0.02
    )

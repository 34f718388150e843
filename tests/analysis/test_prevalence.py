from dataclasses import replace

import numpy as np
import polars as pl
import pytest
from polars.testing import assert_frame_equal

import ppl_models as ppl
from ppl_models.analysis.intervals import Parts, Shares
from tests.analysis.planted import flow_fit, lda_of, planted, study_fit, threads


def misses(table, truth=0.0):
    return ((table["low"] > truth) | (table["high"] < truth)).to_numpy()


def test_a_share_is_that_of_the_words_and_is_not_shrunk_by_the_prior():
    fit = study_fit()
    table = fit.corpus.table.with_columns(pl.col("flair").forward_fill(), year=pl.col("created").dt.year())
    expected = table.group_by("flair", "year").agg(pl.mean("made"), pl.len()).sort("flair", "year")
    found = fit.prevalence(["flair", "year"])
    assert found.columns[:7] == ["topic", "name", "flair", "year", "share", "low", "high"]
    first = found.filter(topic=0)
    assert first["flair", "year", "messages"].rows() == expected["flair", "year", "len"].rows()
    np.testing.assert_allclose(first["share"], expected["made"], atol=1e-5)
    np.testing.assert_allclose(found.group_by("flair", "year").agg(pl.sum("share"))["share"], 1, atol=1e-5)


def test_threads_messages_or_words_count_once():
    fit = flow_fit()
    assert fit.prevalence(per="message")["share"].to_list() == pytest.approx([0.4, 0.4, 0.2])
    assert fit.prevalence()["share"].to_list() == pytest.approx([4 / 18, 7 / 18, 7 / 18])
    uneven = lda_of(pl.DataFrame({"text": ["au av aw", "bu", "", "cu"]}))
    assert uneven.prevalence(per="word")["share"].to_list() == pytest.approx([0.6, 0.2, 0.2])
    assert uneven.prevalence(per="message")["share", "messages"].row(0) == (pytest.approx(1 / 3), 3)


@pytest.mark.parametrize("key", ["thread_id", "id"])
@pytest.mark.parametrize("rare", [0.5, 0.08])
def test_random_labels_seldom_differ_and_the_intervals_are_not_needlessly_wide(key, rare):
    fit, rng = study_fit(), np.random.default_rng(0)
    ids = fit.corpus.table.select(key).unique(maintain_order=True)
    labels = (ids.with_columns(label=rng.random(len(ids)) < rare) for _ in range(100))
    assert 0.04 < np.mean([misses(fit.contrast("label", data=data)) for data in labels]) <= 0.15


def test_a_planted_difference_is_covered():
    rng = np.random.default_rng(0)
    priors, size = np.array([[0.2, 0.4, 0.4], [0.5, 0.25, 0.25]]), 1600
    fit = lda_of(threads([rng.dirichlet(priors[t % 2]) for t in range(size)], messages=2, length=3))
    labels = pl.DataFrame({"thread_id": fit.corpus.thread_ids, "side": np.arange(size) % 2})
    labels = labels.with_columns(study=np.arange(size) // 40)
    found = fit.contrast(["side", "study"], data=labels)
    assert found["reference"].unique().to_list() == [0] and len(found) == 3 * 40
    assert misses(found, pl.Series(np.repeat(priors[1] - priors[0], 40))).mean() <= 0.15
    whole = fit.contrast("side", data=labels).row(0, named=True)
    assert 0.24 < whole["low"] < 0.3 < whole["high"] < 0.36


def test_more_messages_of_the_same_threads_add_no_certainty():
    mixes = np.eye(3)[np.arange(60) % 3]
    short, long = (lda_of(threads(mixes, messages=size)).prevalence(per="message") for size in (1, 8))
    np.testing.assert_allclose(short["low", "high"], long["low", "high"], atol=1e-3)


def test_the_posteriors_doubt_widens_the_intervals():
    fit = study_fit()
    drifting = replace(fit.chain(), usage_traces={"beta": np.array([[300.0, 300, 300], [500, 200, 200]] * 5)})
    width = pl.col("high") - pl.col("low")
    sure, unsure = (one.prevalence().select(width) for one in (fit, replace(fit, chains=[drifting])))
    assert (unsure.to_numpy() > 2 * sure.to_numpy()).all()
    sizes = drifting.usage_traces["beta"]
    steady = [replace(fit.chain(), usage_traces={"beta": sizes[start::2]}) for start in (0, 1)]
    assert (replace(fit, chains=steady).prevalence().select(width).to_numpy() > 2 * sure.to_numpy()).all()
    # Every message is as likely in one topic as in another, so the threads do not differ at all.
    even = replace(flow_fit().chain(), beliefs={"z": np.full((10, 3), 1 / 3)})
    row = replace(flow_fit(), chains=[even]).prevalence().row(0, named=True)
    assert row["low"] < 0.2 and row["high"] > 0.5


def test_a_topic_that_a_small_cell_lacks_is_not_ruled_out():
    cell = np.repeat([0, 1], [400, 10])
    seen = (np.arange(410) < 20).astype(float)[:, None]
    shares = Shares(Parts(cell, np.arange(410)), np.ones(410), seen, 2)
    assert shares.interval(0.9).high[1, 0] > 0.15 and shares.thin.tolist() == [False, True]
    assert shares.difference(np.array([1]), np.array([0]), 0.9).high[0, 0] > 0


def test_periods_missing_values_lists_and_measurements():
    fit = study_fit()
    assert fit.prevalence("quarter")["quarter"][:2].to_list() == ["2019-Q1", "2019-Q2"]
    months = fit.prevalence("Month")
    assert (
        months["Month"][0] == "2019-01" and months["thin"].all() and not fit.prevalence("year")["thin"].any()
    )
    ids = fit.corpus.thread_ids[:3]
    own = pl.DataFrame({"thread_id": ids, "tags": [["x", "y"], ["x"], []], "name": ["a", "", "a"]})
    tags = fit.prevalence("tags", data=own).filter(topic=0)
    assert tags["tags", "threads"].rows() == [("x", 2), ("y", 1), (None, 238)]
    assert fit.prevalence("name", data=own)["name_value", "threads"].rows()[:2] == [("a", 2), (None, 238)]
    ages = pl.DataFrame({"author": [f"name_{n:02}" for n in range(30)], "age": np.arange(30) * 4 + 0.5})
    ranges = fit.prevalence("age", data=ages).filter(topic=0)
    assert (
        len(ranges) == 5 and ranges["age"][0].startswith("0.5 to") and ranges["age"][-1].endswith("to 116.5")
    )
    assert fit.prevalence(["depth", "year"], bins=2)["depth", "year"].row(4) == ("2 to 3", 2019)


def test_a_contrast_is_the_difference_of_two_shares():
    fit = study_fit()
    shares, found = fit.prevalence("flair"), fit.contrast("flair")
    assert found.columns[:7] == ["topic", "name", "flair", "reference", "difference", "low", "high"]
    assert found["flair", "reference"].row(0) == ("news", "help")
    np.testing.assert_allclose(found["difference"], np.diff(shares["share"].to_numpy().reshape(3, 2))[:, 0])
    np.testing.assert_allclose(fit.contrast("flair", "News")["high"], -found["low"])
    assert (fit.contrast("flair", probability=0.99)["low"] < found["low"]).all()
    assert fit.contrast("year", "2021")["year"][:3].to_list() == [2019, 2020, 2022]


@pytest.mark.parametrize("options", [{"text": False}, {"slim": True}])
def test_a_fit_without_its_words_gives_the_same_answers(fit, options, tmp_path):
    named = fit.named({0: "First"})
    named.save(tmp_path / "fit.nc", **options)
    loaded = ppl.load(tmp_path / "fit.nc")
    for ask in (lambda one: one.prevalence("year"), lambda one: one.contrast("score", bins=2)):
        assert_frame_equal(ask(loaded), ask(named), abs_tol=0.01)
    assert loaded.methods() == named.methods()
    assert loaded.named({1: "Second"}).diagnose().topics["name"][:2].to_list() == ["First", "Second"]


@pytest.mark.parametrize(
    ("ask", "message"),
    [
        (lambda fit: fit.prevalence("flare"), "no column 'flare'.*flair, year, quarter"),
        (lambda fit: flow_fit().prevalence("year"), "no dates"),
        (lambda fit: fit.prevalence(probability=90), "between 0 and 1"),
        (lambda fit: fit.prevalence(per="user"), "thread, message, word"),
        (lambda fit: fit.contrast("flair", "jobs"), "Choose from help, news"),
        (lambda fit: fit.contrast("replies"), "nothing to compare"),
        (lambda fit: fit.contrast(None), "needs a column"),
        (lambda fit: fit.prevalence("x", data=pl.DataFrame({"x": [1]})), "give it a column id"),
        (lambda fit: fit.prevalence("x", data=pl.DataFrame({"id": ["7"], "x": [1]})), "look like 't0.0'"),
        (
            lambda fit: fit.prevalence("x", data=pl.DataFrame({"id": ["t0.0"] * 2, "x": [1, 2]})),
            "two different",
        ),
    ],
)
def test_bad_questions_say_what_is_wrong(ask, message):
    with pytest.raises(ppl.InputError, match=message):
        ask(study_fit())


def test_one_huge_thread_does_not_decide_a_tree_models_shares():
    messages = pl.concat([threads([[1, 0]], messages=60), threads([[0, 1]] * 10, messages=1)[1:]])
    corpus = ppl.Corpus.from_messages(messages, tokenizer=str.split, stop_words=False, min_count=1)
    fit = planted(ppl.zoo.topic_flow, corpus, {"z": (corpus.table["made"] == 0).to_numpy()}, num_topics=2)
    assert fit.prevalence()["share"].to_list() == pytest.approx([0.1, 0.9])

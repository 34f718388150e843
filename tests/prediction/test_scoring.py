"""A fit's scores and shares of new threads: right, seeded, and the same in any company."""

import gc
from dataclasses import replace

import jax
import numpy as np
import polars as pl
import pytest
from polars.testing import assert_frame_equal

from benchmarks.oracles import lda_shares
from ppl_inference.predict.steps import Step
from ppl_models.diagnostics.variants import by_held_out
from ppl_models.prediction import folding


def test_a_score_integrates_theta_out(fit, new):
    one, corpus = replace(fit, chains=fit.chains[:1]), fit.encode(new)
    means, words, replies = one.chain().means, corpus.post_words, corpus.replies("response")
    hidden, known = words.hidden(0), replies.known
    seen = np.concatenate([means["beta"].T[words.id[~hidden]], means["gamma"].T[replies.author[known]]])
    thread = np.concatenate([words.thread[~hidden], replies.thread[known]])
    order = np.argsort(thread, kind="stable")
    shares = lda_shares(seen[order], thread[order], np.full((corpus.num_threads, 3), 0.1), 1500)
    logs = np.log((shares[words.thread] * means["beta"].T[words.id]).sum(axis=1))[hidden]
    assert one.perplexity(new) == pytest.approx(np.exp(-logs.mean()), rel=0.005)


def test_a_thread_gets_the_same_answers_alone(fit, new):
    ids = new["thread_id"].unique(maintain_order=True)[[7, 2]]
    few = pl.concat(new.filter(thread_id=thread) for thread in ids)
    for method in (fit.score, fit.transform, fit.predict_commenters):
        alone = method(few).sort("thread_id", maintain_order=True)
        among = method(new).filter(pl.col("thread_id").is_in(alone["thread_id"].implode()))
        numbers = pl.col(pl.Float64)
        np.testing.assert_allclose(
            alone.select(numbers), among.sort("thread_id", maintain_order=True).select(numbers), 1e-4
        )


def test_scoring_frees_its_arrays_without_a_search_for_cycles(fit, new):
    """The command seldom makes one."""
    gc.collect()
    gc.disable()
    try:
        fit.score(new)
        assert not any(type(thing) in Step.__subclasses__() for thing in gc.get_objects())
    finally:
        gc.enable()


def test_many_threads_are_taken_in_parts(fit, new, monkeypatch):
    whole = fit.score(new), fit.transform(new, by="message")
    monkeypatch.setattr(folding, "_THREADS_A_PART", 7)
    for found, expected in zip((fit.score(new), fit.transform(new, by="message")), whole):
        assert_frame_equal(found, expected, rel_tol=1e-4)


def test_scores_are_seeded_and_the_same_in_float64(fit, new):
    scores = fit.score(new, seed=3)
    assert scores.equals(fit.score(new, seed=3)) and not scores.equals(fit.score(new, seed=4))
    with jax.enable_x64(True):
        np.testing.assert_allclose(
            fit.score(new, seed=3)["log_likelihood"], scores["log_likelihood"], rtol=1e-3
        )


def test_more_chains_do_not_win_a_diagnosis(fit, new):
    renamed = new.with_columns(pl.col("id", "parent_id", "thread_id") + "x", text=pl.col("text") + " good")
    ranking = by_held_out({"two": fit, "one": replace(fit, chains=fit.chains[:1])}, renamed)
    assert ranking.columns["two"]["perplexity"] == ranking.columns["one"]["perplexity"]
    assert "equally well" in ranking.finding

"""Faults that other libraries' users have reported, and that no test of a single part would catch."""

from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import networkx as nx
import numpy as np
import polars as pl
import pytest

import ppl_models as ppl
from ppl_inference.runtime import threads
from tests.analysis.planted import flow_fit, forum, planted


def test_a_post_by_an_unseen_author_is_predicted_from_the_prior():
    given = {"theta": [0.99, 0.01], "beta": np.full(forum().words.vocab_size, 1 / forum().words.vocab_size)}
    fit = planted(ppl.zoo.author_topic, forum(), given, num_topics=2, alpha=5.0)
    shares = fit.transform(pl.DataFrame({"author": ["ann", "stranger"], "text": "apple"}))
    assert shares["topic_0"].to_list() == pytest.approx([0.99, 0.5], abs=0.02)


def test_two_deleted_commenters_are_two_unknown_authors_and_never_predicted():
    authors = ["ann", "[deleted]", "[deleted]", "bob"]
    messages = pl.DataFrame(
        {"id": list("pabc"), "parent_id": [None, *"ppp"], "author": authors, "text": "rye"}
    )
    corpus = ppl.Corpus.from_messages(messages)
    assert len(set(corpus.messages.author)) == 4 and corpus.messages.known.tolist() == [1, 0, 0, 1]
    gamma = [{"ann": 0.04, "bob": 0.06, None: 0.45}[name] for name in corpus.authors]
    fit = planted(ppl.zoo.link_lda, corpus, {"gamma": gamma}, num_topics=2)
    assert set(fit.predict_commenters(messages[:1])["author"]) in ({"bob"}, {"ann", "bob"})


def test_a_seed_gives_one_fit_whether_shards_share_a_core_or_not(monkeypatch):
    monkeypatch.setattr(threads, "_MIN_TO_SHARE", 1)
    corpus = ppl.Corpus.from_tokens([[word] * 33 for word in ("rain", "bread", "chess")] * 7)

    def draws(cores):
        monkeypatch.setattr(threads, "num_cores", lambda: cores)
        with ThreadPoolExecutor(cores) as pool:
            monkeypatch.setattr(threads, "_pool", pool)
            return ppl.fit("lda", corpus, num_topics=3, num_draws=10, alpha=0.01).chain().draws

    np.testing.assert_equal(draws(1), draws(4))


def test_a_topic_has_one_number_in_tables_plots_and_exports(tmp_path):
    """By size they would come in another order."""
    fit = flow_fit().with_estimates(
        [replace(flow_fit().chain(), usage=flow_fit().chain().usage | {"beta": np.array([10.0, 30, 20])})]
    )
    first = fit.topics(1)["word"].to_list()
    (axes,) = fit.plot.topics(n=1).axes
    assert axes.get_yticklabels()[0].get_text() == f"0 {first[0]}"
    assert axes.get_yticklabels()[1].get_text() == f"2 {first[2]}"
    fit.flow.export_graph(tmp_path / "flow.graphml")
    assert nx.read_graphml(tmp_path / "flow.graphml").nodes["2"]["label"].startswith(f"2 {first[2]}")
    arrays = fit.to_pyldavis()
    assert [arrays["vocab"][word] for word in arrays["topic_term_dists"].argmax(axis=1)] == first
    beta = fit.to_arviz().posterior["beta"].isel(chain=0, draw=0)
    assert beta.idxmax("word").sel(topic=[0, 1, 2]).values.tolist() == first

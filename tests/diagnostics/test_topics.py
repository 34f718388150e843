"""Would another run say the same, and which topics are worth reading?"""

from dataclasses import replace

import numpy as np
import polars as pl
import pytest
from scipy import sparse

import ppl_models as ppl
from ppl_models.analysis import assignments
from ppl_models.diagnostics import quality


def with_rows(chain, rows, usage=None):
    """With some topics' words replaced, and a worse log joint."""
    beta = chain.means["beta"].copy()
    for topic, row in rows.items():
        beta[topic] = row / row.sum()
    return replace(
        chain,
        means=chain.means | {"beta": beta},
        usage=chain.usage | ({} if usage is None else {"beta": np.array(usage)}),
        scores=chain.scores - 500,
    )


def test_npmi_by_hand():
    bags = sparse.csr_array(
        np.array([[2, 1, 0, 0, 1], [1, 1, 0, 0, 1], [0, 1, 1, 0, 1], [0, 0, 1, 0, 1], [0] * 5])
    )
    scores = quality.npmi(np.array([[0, 1], [0, 2], [0, 3], [0, 4]]), bags)
    # Together more than by chance; never together; absent from the text; independent.
    np.testing.assert_allclose(scores, [np.log(0.5 / (0.5 * 0.75)) / np.log(2), -1, -1, 0], atol=1e-12)


def test_exclusivity_by_hand():
    table = np.array([[0.6, 0.4, 0.0], [0.2, 0.4, 0.4]])
    np.testing.assert_allclose(quality.exclusivity(np.array([[0, 1], [2, 1]]), table), [0.625, 0.75])


def test_topics_are_numbered_as_in_the_fit(flow, altered):
    topics = altered(flow).diagnose().topics
    assert (
        topics["words"].to_list()
        == flow.topics(5).group_by("topic").agg(pl.col("word").str.join(" ")).sort("topic")["word"].to_list()
    )
    sizes = flow.posterior_mean("z").values[flow.corpus.words.message].mean(axis=0)
    np.testing.assert_allclose(topics["size"], sizes, atol=1e-3)


def test_a_topic_that_other_chains_lack_is_not_trusted(flow, altered):
    best = flow.chain()
    other = with_rows(best, {1: np.arange(24.0) % 3 + 0.01})
    result = altered(flow, [best, other]).diagnose()
    assert result.topics["recurs"].to_list() == result.topics["trusted"].to_list() == [True, False, True]
    assert result.passed and result.verdict.endswith("Next: trust topics 0 and 2 only.")
    # One dissenter among three does not sink it.
    assert altered(flow, [best, other, best, best]).diagnose().topics["found_in"].to_list() == [3, 2, 3]


def test_topics_that_share_only_the_common_words_do_not_recur(flow, altered):
    rng, common = np.random.default_rng(0), np.bincount(flow.corpus.words.id)
    chains = [with_rows(c, {k: common * rng.uniform(0.8, 1.2, 24) for k in range(3)}) for c in flow.chains]
    result = altered(flow, chains).diagnose()
    assert not result.passed and not result.topics["recurs"].any()
    assert "Next: try fewer topics" in result.verdict


def test_an_unused_topic_and_a_copy_call_for_fewer_topics(flow, altered):
    chain = flow.chain()
    spare = with_rows(chain, {1: chain.means["beta"][0], 2: np.ones(24)}, usage=[2000.0, 900.0, 0.0])
    result = altered(flow, [replace(spare, recurrence={"z": np.ones(3)})]).diagnose()
    assert result.topics["note"].to_list() == [None, "copy of 0", "unused"]
    assert result.verdict.endswith("Next: try fewer topics, about 1.")


def test_more_topics_than_messages(altered):
    corpus = ppl.Corpus.from_tokens([["rain", "wind"] * 15, ["pawn", "rook"] * 15])
    fit = ppl.fit(ppl.zoo.mixture_of_unigrams, corpus, num_topics=5, method="em", search=False)
    topics = altered(fit).diagnose().topics
    unused = topics.filter(note="unused")["topic"].to_list()
    assert len(unused) == 3 and topics["npmi"].is_finite().all()
    np.testing.assert_allclose(fit.topic_word()[unused], 0.25, atol=1e-3)


@pytest.mark.parametrize("name", ["<script>bot</script>\x1b[2J", None])
def test_a_bot_is_exposed_but_unknown_authors_are_no_bot(flow, altered, name):
    topic = flow.posterior_mean("z").values.argmax(axis=1)
    smallest = int(np.bincount(topic).argmin())
    author = pl.when(pl.Series(topic == smallest)).then(pl.lit(name, pl.String)).otherwise("author")
    corpus = ppl.Corpus.from_messages(flow.corpus.table.with_columns(author=author), stop_words=False)
    corpus = ppl.Corpus(replace(corpus.contents, word=flow.corpus.contents.word))
    result = altered(flow, corpus=corpus).diagnose()
    flagged = result.topics.filter(note="one author")
    assert flagged.select("topic", "top_author", "trusted").rows() == [(smallest, name, False)] * bool(name)
    assert "<script>" not in result._repr_html_() and "\x1b" not in str(result)
    assert ("&lt;script&gt;bot" in result._repr_html_()) == bool(name)


def test_a_topic_that_lives_in_one_thread_is_exposed(flow, altered):
    chain, thread = flow.chain(), flow.corpus.messages.thread
    beliefs = np.eye(3, dtype=np.float32)[np.where(thread == 5, 2, thread % 2)]
    topics = altered(flow, [replace(chain, beliefs={"z": beliefs})]).diagnose().topics
    assert topics["note"].to_list() == [None, None, "one thread"]
    assert topics.select("top_thread", "thread_share").row(2) == (flow.corpus.thread_ids[5], 1)


def test_token_topics_are_recovered_without_stored_beliefs(lda, altered):
    chain = lda.chain()
    stored = assignments.topics_by_message(lda, 0)
    for lean in (replace(chain, beliefs={}), replace(chain, beliefs={}, state=None)):
        found = assignments.topics_by_message(altered(lda, [lean]), 0)
        assert np.abs(found - stored).sum() < 0.15 * stored.sum()


def test_topics_that_only_the_missing_function_could_compute_are_skipped(flow, altered):
    chains = [
        replace(chain, means={"A": chain.means["A"]}, usage={"A": chain.usage["A"]}, draws={})
        for chain in flow.as_sampled()
    ]
    result = altered(flow, chains).diagnose()
    assert result.topics.is_empty() and "the topics are computed by the function" in result.skipped[0]
    assert not result.passed and result.verdict.endswith("again with the model's function.")

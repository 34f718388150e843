import copy

import jax.numpy as jnp
import numpy as np
import numpyro
import numpyro.distributions as dist
import polars as pl
import pytest
from jax.nn import softmax

import ppl_models as ppl
from ppl_models.analysis.flow import Flow
from ppl_models.analysis.tallies import Forest, Tally
from tests.analysis.planted import FORMULA, MARKUP, PI, A, flow_fit, forum, group_fit, known, planted


def headlines(flow):
    return {
        name: (value, shuffled)
        for name, value, shuffled in flow.summary()["statistic", "value", "shuffled"].rows()
    }


def test_statistics_match_a_count_by_hand():
    flow = flow_fit().flow
    summary, topics = headlines(flow), flow.topics()
    assert summary["keep_topic"][0] == pytest.approx(4 / 7)
    assert summary["a_b_a"][0] == pytest.approx(1 / 3)
    assert topics["messages"].to_list() == [4, 4, 2]
    assert topics["root"].to_list() == pytest.approx(PI)
    assert topics["depth"].to_list() == [3, 1, 0]
    assert topics["ending"].to_list() == pytest.approx([1 / 3, 2 / 3, 1])
    assert topics["leaving"].to_list() == pytest.approx([2 / 4, 1 / 3, None])


def test_the_network_has_changes_above_the_threshold_from_topics_that_were_answered():
    flow = flow_fit().flow
    edges = flow.edges()
    assert edges.select("source", "target").rows() == [(1, 0), (0, 1), (0, 2)]
    assert edges["probability"].to_list() == pytest.approx([0.295, 0.2, 0.1])
    assert edges["counted"].to_list() == pytest.approx([1 / 3, 1 / 4, 1 / 4])
    assert set(flow.network(0.001).edges) == {(1, 0), (0, 1), (0, 2), (1, 2)}
    assert flow.hubs().select("topic", "incoming", "outgoing").rows() == [(0, 1, 2), (1, 1, 1), (2, 1, 0)]
    assert flow.edges(1).is_empty()


def test_word_strength_weighs_topics_by_their_size():
    strength = flow_fit().flow.word_strength(3)
    assert strength.filter(word="so")["strength"].to_list() == pytest.approx([0.4, 0.4, 0.2])
    assert strength.filter(rank=1)["word"].to_list() == ["apple", FORMULA, MARKUP]


def test_a_conversation_comes_in_reading_order_with_its_strong_words():
    flow = flow_fit().flow
    shown = flow.conversation("m0")
    assert shown["id"].to_list() == ["m0", "m1", "m2", "m5", "m3", "m4"]
    assert shown["depth"].to_list() == [0, 1, 2, 3, 1, 2]
    assert shown["topic"].to_list() == [0, 1, 0, 2, 0, 0]
    assert shown["strong_words"].to_list()[:2] == [["apple", "pear"], [FORMULA, "wheel"]]
    (pieces,) = flow.annotator.marked(["so pear  wheel unseen"], [0])
    assert "".join(text for text, _ in pieces) == "so pear  wheel unseen"
    assert [text for text, level in pieces if level] == ["pear"]


def test_topics_per_user_count_a_sample_of_conversations():
    flow = flow_fit().flow
    two = dict(flow.topics_per_user(2).select("author", "topics").rows())
    assert two == {"ann": 2, MARKUP: 1, FORMULA: 1}
    one = flow.topics_per_user(1)
    assert one.filter(author="ann").select("conversations", "topics").row(0) == (2, 1)
    assert flow.topics_per_user().is_empty()


def test_the_next_reply_follows_a_message_or_a_new_text():
    flow = flow_fit().flow
    assert flow.next_reply("m1").sort("topic")["probability"].to_list() == pytest.approx(A[1])
    assert flow.next_reply(text="pear so").sort("topic")["probability"].to_list() == pytest.approx(A[0])
    unseen = flow.next_reply(text="zebra").sort("topic")["probability"]
    assert unseen.to_list() == pytest.approx([0.4, 0.4, 0.2] @ A)


def test_groups_have_their_own_answers_and_pool_by_use():
    fit = copy.deepcopy(group_fit().chain())
    fit.beliefs["g"][forum().authors.index("cy")] = 0.5
    flow = group_fit().with_estimates([fit]).flow
    assert flow.groups().filter(group=1)["author"].to_list() == ["ann"]
    assert flow.share_in_groups() == headlines(flow)["users_above_half"][0] == 3 / 4
    assert headlines(flow)["largest_group"][0] == 2.5 / 4
    assert flow.next_reply("m0", author="ann").select("topic", "probability").row(0) == (1, 1)
    assert flow.tree.transition[0] == pytest.approx(0.75 * A[0] + [0, 0.25, 0])


def test_a_shuffle_moves_replies_within_their_thread_only():
    forest = Forest(np.array([-1, 0, 1, 1, -1, 4, 4, -1]), np.array([0, 0, 0, 0, 1, 1, 1, 2]))
    rng = np.random.default_rng(0)
    seen = {tuple(forest.shuffling(rng)) for _ in range(300)}
    assert len(seen) == 6 * 2
    assert all((forest.tree[list(own)] == forest.tree).all() and own[0] == 0 and own[4] == 4 for own in seen)


def test_mere_thread_membership_is_not_taken_for_flow():
    """Replies are exchangeable and half are empty, so a sticky model's own labels look like flow."""
    rng, rows = np.random.default_rng(0), []
    for thread in range(150):
        mix = rng.dirichlet([1, 1])
        for n in range(12):
            text = f"{rng.choice(['apple', 'wheel'], p=mix)} " * 4 * int(n == 0 or rng.random() < 0.5)
            rows.append((f"{thread}.{n}", f"{thread}.{n - 1}" if n else None, text))
    corpus = ppl.Corpus.from_messages(pl.DataFrame(rows, ["id", "parent_id", "text"], orient="row"))
    given = {"pi": [0.5, 0.5], "A": [[0.9, 0.1], [0.1, 0.9]], "beta": [[0.99, 0.01], [0.01, 0.99]]}
    flow = planted(ppl.zoo.topic_flow, corpus, given, num_topics=2).flow
    real, shuffled = headlines(flow)["keep_topic"]
    assert real == pytest.approx(shuffled, abs=0.025)
    forest, labels = flow.tree.forest, flow.tree.labellings(False, 0)[0]
    pairs = Tally(forest, labels[:, forest.shuffling(rng)], 2).pairs
    assert real - pairs.trace() / pairs.sum() > 0.07


def test_edges_that_only_the_prior_makes_are_there_after_shuffling_too():
    """No thread mixes topics, so shuffling changes nothing."""
    given = {"beta": known()["beta"], "A": 0.7 * np.eye(3) + 0.1}
    corpus = ppl.simulate(
        ppl.zoo.topic_flow, forum(), given=given | {"z": [0] * 6 + [1] * 3 + [2]}, num_topics=3
    )
    flow = planted(ppl.zoo.topic_flow, corpus, given | {"z": corpus.truth["z"]}, num_topics=3).flow
    assert headlines(flow)["edges"] == (4, 4)
    assert flow.hubs()["stay_shuffled"].to_list() == pytest.approx([0.8] * 3)


def test_an_own_model_with_other_names_and_a_computed_table():
    def moods(corpus):
        words = corpus.words
        logits = numpyro.sample("logits", dist.Normal(jnp.zeros((3, 3)), 1).to_event(2))
        with numpyro.plate("kind", 3):
            table = numpyro.sample("table", dist.Dirichlet(jnp.ones(words.vocab_size)))
        mood = numpyro.sample(
            "mood", ppl.MarkovTree(jnp.ones(3) / 3, softmax(logits), corpus.messages.parent)
        )
        with numpyro.plate("token", len(words)):
            numpyro.sample("said", dist.Categorical(table[mood[words.message]]), obs=words.id)

    flow = planted(moods, forum(), {"table": known()["beta"], "mood": known()["z"]}).flow
    assert headlines(flow)["keep_topic"][0] == pytest.approx(4 / 7)
    assert flow.tree.transition[0] == pytest.approx(np.array([2.1, 1.1, 1.1]) / 4.3)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda fit: fit.flow.edges(5), "threshold"),
        (lambda fit: fit.flow.conversation("nope"), "no thread 'nope'"),
        (lambda fit: fit.flow.next_reply("nope"), "no message 'nope'"),
        (lambda fit: fit.flow.next_reply(), "either"),
        (lambda fit: fit.flow.groups(), "no groups"),
        (lambda fit: Flow(fit, tree="beta"), "it has z"),
        (lambda fit: Flow(fit, labels="best"), "most_probable"),
        (lambda fit: planted(ppl.zoo.lda, fit.corpus).flow, "no MarkovTree"),
    ],
)
def test_bad_requests_say_what_is_wrong(call, message):
    with pytest.raises(ppl.InputError, match=message):
        call(flow_fit())

from datetime import timedelta

import numpy as np
import polars as pl
import pytest
from polars.testing import assert_frame_equal
from sklearn.naive_bayes import MultinomialNB

from ppl_models.errors import InputError
from ppl_models.evaluation import baselines
from ppl_models.evaluation.metrics import precision
from ppl_models.evaluation.split import split_with_late
from ppl_models.evaluation.task import CommenterTask
from tests.corpus.forums import START, random_forum, table

TRAIN = table(
    [
        ("p", None, "ann", 0, "cats"),
        ("p1", "p", "bob", 1, "yes"),
        ("p2", "p", "bob", 1, "yes"),
        ("p3", "p", None, 1, "yes"),
        ("q", None, "ann", 2, "dogs"),
        ("q1", "q", "cat", 3, "yes"),
    ]
)
TEST = table(
    [
        ("r", None, "new", 4, "cats"),
        ("r1", "r", "dan", 5, "yes"),
        ("r2", "r", "eve", 6, "yes"),
        ("s", None, "bob", 6, "dogs"),
        ("s1", "s", "dan", 7, "yes"),
        ("s2", "s", "cat", 7, "yes"),
    ]
)


def ranking(frame, thread):
    return {author: round(score, 3) for name, _, author, score in frame.rows() if name == thread and score}


def test_the_paper_protocol_by_hand():
    task = CommenterTask(TRAIN, TEST)
    task.half_life = 1
    assert baselines.freq(task, 1).drop("score").rows() == [("r", 1, "bob"), ("s", 1, "bob")]
    assert ranking(baselines.freq(task), "s") == {"bob": 0.667, "cat": 0.333}
    assert ranking(baselines.recent_freq(task), "s") == {"cat": 0.8, "bob": 0.2}
    assert baselines.author_then_recent(task)["author"].to_list() == ["cat", "bob", "bob", "cat"]
    assert baselines.maximum(task).rows() == [("s", 1, "cat", 1)]


def test_the_live_protocol_by_hand():
    task = CommenterTask(TRAIN, TEST, "live")
    task.half_life = 2
    assert ranking(baselines.freq(task), "s") == {"bob": 0.5, "cat": 0.25, "dan": 0.25}
    assert ranking(baselines.recent_freq(task), "s") == {"dan": 0.571, "cat": 0.286, "bob": 0.143}
    assert ranking(baselines.author_then_recent(task), "r") == {"new": 2, "cat": 0.667, "bob": 0.333}
    assert baselines.maximum(task)["author"].to_list() == ["cat", "dan"]
    late = TRAIN[1].with_columns(
        thread_id=pl.lit("p"), author=pl.lit("fay"), created=START + timedelta(days=5)
    )
    informed = baselines.freq(CommenterTask(TRAIN, TEST, "live", late))
    assert "fay" in ranking(informed, "s") and "fay" not in ranking(informed, "r")


def test_naive_bayes_agrees_with_scikit_learn():
    task = CommenterTask(*split_with_late(random_forum(0, 60))[:2])

    def counts(corpus):
        matrix = np.zeros((corpus.num_threads, corpus.post_words.vocab_size))
        np.add.at(matrix, (corpus.post_words.thread, corpus.post_words.id), 1)
        return matrix

    replies = task.train.replies("response")
    model = MultinomialNB().fit(
        counts(task.train)[replies.thread], np.array(task.train.authors)[replies.author]
    )
    ours = baselines.naive_bayes(task, n=999).pivot("author", index="thread_id", values="score")
    assert np.allclose(ours.select(model.classes_.tolist()), model.predict_log_proba(counts(task.test)))


@pytest.mark.parametrize(("protocol", "day"), [("paper", 0), ("live", 55)])
def test_later_replies_cannot_change_a_prediction(protocol, day):
    forum = random_forum(1, 60)
    later = pl.col("parent_id").is_not_null() & (pl.col("created") >= START + timedelta(days=max(day, 48)))
    changed = forum.with_columns(author=pl.when(later).then("a" + pl.col("id")).otherwise("author"))
    tasks = [
        CommenterTask(train, test, protocol, late)
        for train, test, late in (split_with_late(messages, 0.2) for messages in (forum, changed))
    ]
    earlier = pl.col("thread_id") <= (f"t{day}" if protocol == "live" else "u")
    for name, baseline in baselines.BASELINES.items():
        before, after = (baseline(task, 99) for task in tasks)
        if name != baselines.CEILING:
            assert_frame_equal(before.filter(earlier), after.filter(earlier))
        if name == baselines.CEILING or (protocol == "live" and name != "Naive Bayes"):
            assert not before.equals(after)


def test_recency_and_authorship_help_where_they_are_planted():
    train, test, late = split_with_late(random_forum(2, 300), 0.2)
    task = CommenterTask(train, test, "live", late)
    freq, _, recent, author, ranker, best = (
        precision(baseline(task), test)["p@5"].mean() for baseline in baselines.BASELINES.values()
    )
    assert freq + 0.2 < recent < min(author, ranker) - 0.05
    assert max(author, ranker) <= best


@pytest.mark.parametrize("protocol", ["paper", "live"])
@pytest.mark.parametrize("dated", [True, False])
def test_every_baseline_runs_on_next_to_nothing(protocol, dated):
    task = CommenterTask(*(part if dated else part.drop("created") for part in (TRAIN, TEST)), protocol)
    for baseline in baselines.BASELINES.values():
        ranked = baseline(task)
        assert ranked.columns == ["thread_id", "rank", "author", "score"]
        assert len(ranked) and ranked["score"].is_finite().all()
        assert dated or "dan" not in ranked["author"]


def test_refusals():
    with pytest.raises(InputError, match="protocol"):
        CommenterTask(TRAIN, TEST, "future")
    with pytest.raises(InputError, match="nobody to predict"):
        CommenterTask(TRAIN.drop("author"), TEST)
    with pytest.raises(InputError, match="holds test threads"):
        CommenterTask(pl.concat([TRAIN, TEST]), TEST)

"""Whole threads as a task, the spread between seeds, the random split, and the closing sentence."""

import numpy as np
import numpyro
import numpyro.distributions as dist
import polars as pl
import pytest
from scipy import stats

import ppl_models as ppl
from ppl_models.cli import main
from ppl_models.evaluation.baselines import CEILING
from ppl_models.evaluation.columns import METRICS
from ppl_models.evaluation.conclusion import conclusion
from ppl_models.evaluation.plot import plot_comparison
from ppl_models.evaluation.tables import (
    Scored,
    commenters_table,
    heldout_table,
    legend,
    readable,
    threads_table,
)
from ppl_models.examples import skeleton

FORUM = skeleton(["rain", "bread", "chess"], ["ann", "bob"], 60, (1, 3), (2, 4))
LOGS = np.random.default_rng(0).normal(-50, 5, 200)


def coin(corpus, chance=None):
    """Whether a message has a score above 1, which most have."""
    high = (corpus.messages.numbers("score").value > 1).astype(np.int32)
    learned = numpyro.sample("chance", dist.Beta(1.0, 1.0) if chance is None else dist.Beta(1e6, 1e6))
    with numpyro.plate("message", len(corpus.messages)):
        numpyro.sample("high", dist.Bernoulli(learned), obs=high)


def halved(corpus):
    with numpyro.handlers.scale(scale=0.5):
        numpyro.sample("score", dist.Poisson(3.0), obs=corpus.messages.numbers("score").value)


def posts_only(corpus):
    words = corpus.words
    beta = numpyro.sample("beta", dist.Dirichlet(np.ones(words.vocab_size, np.float32)))
    numpyro.sample("w", dist.Categorical(beta).mask(corpus.messages.parent[words.message] < 0), obs=words.id)


def peeking(corpus):
    words = corpus.words
    bag = np.full((corpus.num_threads, words.vocab_size), 0.01, np.float32)
    np.add.at(bag, (words.thread, words.id), 1)
    numpyro.sample("w", dist.Categorical((bag / bag.sum(1, keepdims=True))[words.thread]), obs=words.id)


def test_models_without_words_are_compared_on_whole_threads(tmp_path, capsys, fits):
    FORUM.write_parquet(forum := tmp_path / "forum.parquet")
    models = ["--model", f"{__file__}:coin", "--model", f"{__file__}:coin:chance=0.5"]
    options = ["--task", "threads", "--test", "30", "--seeds", "2", "--split", "random", "--method", "em"]
    assert main(["compare", str(forum), *models, *options, "--csv", str(tmp_path / "out.csv")]) == 0
    assert [options.get("seed", 0) for _, options in fits] == [0, 1, 0, 1]
    train, test = ((part["score"] > 1).to_numpy() for part in ppl.split(FORUM, 30, by="random"))
    expected = [
        stats.bernoulli((train.sum() + 1) / (len(train) + 2)).logpmf(test).sum(),
        len(test) * np.log(0.5),
    ]
    table = pl.read_csv(tmp_path / "out.csv")
    np.testing.assert_allclose(table["log_likelihood"], expected, rtol=1e-3)
    assert table["monte_carlo_error"].to_list() == [0, 0]
    last = capsys.readouterr().out.splitlines()[-1]
    assert last.startswith("At predicting the whole of 30 test threads") and ":coin is best" in last
    assert f"by {expected[0] - expected[1]:.1f} nats; the lead is real" in last and "2 seeds" in last
    assert "log_likelihood" in ppl.compare(coin, FORUM, "heldout", method="em", search=False).columns


@pytest.mark.parametrize(
    ("models", "keywords", "complaint"),
    [
        (
            ["lda", "link_lda"],
            {},
            "link_lda observes .* words and .* authors, one for each response. Use the task",
        ),
        (["link_lda", "link_lda:count_by=comment"], {}, "the same things"),
        (["lda", posts_only], {}, "the same things"),
        (["lda", coin], {}, "values of its own, in 'high'. Compare them apart"),
        (["lda", "plsa"], {}, "'theta' is a param"),
        ([halved], {}, "is scaled"),
        (["lda", peeking], {}, "in peeking, site 'w'"),
        (["lda", peeking], {"task": "heldout"}, "in peeking, site 'w'"),
        ("lda", {"seeds": 0}, "at least 1"),
        ("lda", {"seeds": [1, 2]}, "number of fits"),
        ("lda", {"split": "author"}, "'time' or 'random'"),
        ("link_lda", {"task": "commenters", "split": "random", "protocol": "live"}, "split by time"),
    ],
)
def test_an_unfair_comparison_is_refused_before_any_fit(models, keywords, complaint, fits):
    with pytest.raises((ppl.InputError, ppl.ModelError), match=complaint):
        ppl.compare(models, FORUM, **{"task": "threads", **keywords})
    assert not fits


def test_a_random_split_takes_whole_threads_from_any_time():
    train, test = ppl.split(FORUM, 0.25, by="random")
    assert len(train) + len(test) == len(FORUM) and test["thread_id"].n_unique() == 15
    assert not set(train["thread_id"]) & set(test["thread_id"])
    assert test["created"].min() < train["created"].median() < test["created"].max()
    assert set(ppl.split(FORUM.reverse(), 0.25, by="random")[1]["id"]) == set(test["id"])


def scored(name, *shifts, ids=None):
    frame = pl.DataFrame({"thread_id": ids or list(map(str, range(len(LOGS)))), "tokens": 10, "error": 0.1})
    frames = (
        frame.with_columns(log_likelihood=LOGS[: len(frame)] + by, seed=n) for n, by in enumerate(shifts)
    )
    return Scored(name, None, pl.concat(frames))


def test_the_spread_between_seeds_gives_welchs_interval():
    """The threads agree on the difference exactly, so only the seeds leave any doubt."""
    shifts = {"a": [0.0, 0.3, 0.9], "b": [-0.2, 0.1, 0.2]}
    table = threads_table([scored(name, *own) for name, own in shifts.items()], 200, None)
    welch = stats.ttest_ind(*(200 * np.array(shifts[name]) for name in "ba"), equal_var=False)
    bounds = table.select("log_likelihood_difference_low", "log_likelihood_difference_high").row(1)
    assert bounds == pytest.approx(tuple(welch.confidence_interval()))
    assert table["monte_carlo_error"][0] == pytest.approx(0.1 * np.sqrt(200 / 3))
    assert "the lead may be chance" in conclusion(table)
    alone = conclusion(threads_table([scored("a", 0.3), scored("b", 0.1)], 200, None))
    assert "a is best" in alone and "by 40.0 nats" in alone and "only more seeds" in alone


def test_the_sentence_sets_the_best_against_the_next_whatever_the_reference():
    rows = [scored("poor", -9, -9), scored("good", 0, 0.01), scored("next", -1, -1.01)]
    assert conclusion(heldout_table(rows, "poor")) == legend(heldout_table(rows, None))[-1]
    said = conclusion(heldout_table(rows, "poor"))
    assert said.startswith("At predicting 2,000 hidden words of 200 test threads, good is best")
    assert "ahead of next by" in said and "or 9.6%; the lead is real" in said
    assert "no other model" in conclusion(heldout_table(rows[:1], None))
    assert "no probability at all" in conclusion(heldout_table([rows[1], scored("never", -np.inf)], None))


def test_data_that_belong_to_no_thread_get_a_score_and_no_interval():
    table = threads_table([scored("network", 0, ids=[None]), scored("other", -1, ids=[None])], 40, None)
    assert table.select("threads", "log_likelihood_se").row(0) == (40, None)
    assert readable(table)["difference"].to_list() == ["+0.0", "-1.0"]
    assert "no telling whether the lead is real" in conclusion(table)


def test_the_ceiling_wins_nothing_and_is_drawn_as_a_line():
    def row(name, values):
        columns = {"thread_id": list("abcd"), **dict.fromkeys(METRICS, values), "third_parties": False}
        return Scored(name, None, pl.DataFrame(columns))

    rows = [row("mine", [0.2, 0.0, 0.4, 0.0]), row("Freq", [0.2, 0.2, 0.2, 0.2]), row(CEILING, [1.0] * 4)]
    table = commenters_table(rows, "paper", None)
    assert table["kind"].to_list() == ["model", "baseline", "ceiling"]
    assert "the baseline Freq is best" in conclusion(table) and "ahead of mine by 5.00 points" in conclusion(
        table
    )
    behind_two = commenters_table([*rows, row("Ranker", [0.2, 0.2, 0.2, 0.1])], "paper", None)
    assert "ahead of mine" in conclusion(behind_two)
    assert "are level" in conclusion(
        commenters_table([rows[0], rows[0]._replace(model="twin")], "paper", None)
    )
    assert not readable(table)["p@5 difference"][2].strip()
    (axes,) = plot_comparison(table).axes
    assert [label.get_text() for label in axes.get_yticklabels()] == ["mine", "Freq"]
    assert list(axes.lines[-1].get_xdata()) == [100, 100]

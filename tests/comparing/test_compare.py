"""Comparisons by held-out words, the parts that all comparisons share, and their refusals."""

from functools import partial

import numpy as np
import polars as pl
import pytest

import ppl_models as ppl
from ppl_models.cli import main
from ppl_models.comparing.cells import Cells
from ppl_models.comparing.compare import _common_fields
from ppl_models.comparing.entries import entries
from ppl_models.comparing.suite import Suite
from ppl_models.evaluation.baselines import CEILING
from ppl_models.evaluation.columns import METRICS
from ppl_models.evaluation.plot import plot_comparison
from ppl_models.evaluation.tables import Scored, commenters_table, heldout_table, readable
from ppl_models.examples import skeleton
from tests.corpus.forums import random_forum

FORUM = random_forum(0, 20)


@pytest.fixture(scope="module")
def corpus():
    return ppl.Corpus.from_messages(FORUM)


@pytest.mark.parametrize("story", ["lda", "mixture_of_unigrams"])
def test_the_model_and_the_number_of_topics_that_drew_the_data_win(story):
    words = [first + second for first in "bcdfg" for second in "aeiouy"]
    shape = ppl.Corpus.from_messages(skeleton(words, ["ann"], 120, (3, 3), (12, 12)), stop_words=False)
    beta = np.kron(np.eye(3), np.full(10, 0.097)) + 0.001
    drawn = ppl.simulate(story, shape, num_topics=3, alpha=1.0, given={"beta": beta})
    models = [partial(ppl.zoo.lda, alpha=1.0), "mixture_of_unigrams:num_topics=3"]
    sweep = {"num_topics": [2, 3]} if story == "lda" else {"num_topics": 3}
    table = ppl.compare(models, drawn, "heldout", test=0.25, method="em", search=False, **sweep)
    best, *others = table.sort("perplexity").rows(named=True)
    assert (best["model"].partition(":")[0], best["num_topics"]) == (story, 3)
    assert len(others) == (2 if story == "lda" else 1)
    assert all(row["perplexity_difference_low"] > 0 and row["tokens"] == 720 for row in others)


def test_heldout_errors_are_over_threads_and_paired():
    rng = np.random.default_rng(0)
    logs = rng.normal(-50, 5, 400)
    rows = [
        Scored(
            "m", topics, pl.DataFrame({"log_likelihood": [*(logs + shift), 0], "tokens": [10] * 400 + [0]})
        )
        for topics, shift in ((2, -1), (3, 0))
    ]
    table = heldout_table(rows, None)
    worse, best = table.rows(named=True)
    assert best["perplexity"] == pytest.approx(np.exp(-logs.mean() / 10))
    assert best["perplexity_se"] == pytest.approx(best["perplexity"] * logs.std() / 10 / 20, 0.06)
    assert worse["perplexity_difference_se"] == pytest.approx(best["perplexity_se"] * np.expm1(0.1))
    assert (best["reference"], best["threads"], best["tokens"]) == ("m:num_topics=3", 400, 4000)
    (axes,) = plot_comparison(table).axes
    assert [label.get_text() for label in axes.get_yticklabels()] == ["m:num_topics=2", "m:num_topics=3"]
    assert axes.lines[0].get_xdata().tolist() == table["perplexity"].to_list()
    with pytest.raises(ppl.InputError, match="no intervals"):
        plot_comparison(table, "p@5")


def test_the_ceiling_is_not_the_reference_and_third_parties_may_be_absent():
    def scored(name, value):
        columns = {"thread_id": ["a", "b"], **dict.fromkeys(METRICS, value), "third_parties": False}
        return Scored(name, None, pl.DataFrame(columns))

    rows = [scored("low", 0.1), scored("high", 0.4), scored(CEILING, 1.0)]
    table = commenters_table(rows, "paper", None)
    assert table["p@5_difference"].to_list() == pytest.approx([-0.3, 0, 0.6])
    assert table.row(0, named=True).items() >= {"third_party_p@5": None, "third_party_threads": 0}.items()
    assert readable(table).select("p@5", "third parties").row(0) == (" 10.00", "")
    assert commenters_table(rows, "paper", "low")["reference"][0] == "low"


def test_each_model_takes_the_keywords_and_sites_that_it_has(corpus):
    keywords = {"num_topics": [2, 3], "count_by": "comment", "maximize": ["beta", "gamma"], "seed": 4}
    own, *swept = found = entries(["lda:num_topics=5", "link_lda"], corpus, keywords)
    assert [entry.num_topics for entry in found] == [5, 2, 3]
    assert (own.options, own.model.keywords) == ({"maximize": ["beta"], "seed": 4}, {"num_topics": 5})
    assert (swept[0].options["maximize"], swept[0].model.keywords["count_by"]) == (
        ["beta", "gamma"],
        "comment",
    )
    assert _common_fields(found) == ["post_words"]
    assert _common_fields(entries(["lda", "comment_lda"], corpus, {})) == ["comment_words", "post_words"]


def test_a_cell_is_reused_only_for_the_same_data_model_and_options(tmp_path):
    source = tmp_path / "mine.py"
    source.write_text("import ppl_models as ppl\ndef model(corpus, k=2):\n    ppl.zoo.lda(corpus, k)\n")

    def is_computed(messages=FORUM, preprocessing=None, **keywords):
        suite, calls = Suite(messages, 0.1, preprocessing or {}, Cells(tmp_path / "cells")), []
        suite.fit = calls.append
        (entry,) = entries(f"{source}:model", suite.train, keywords)
        assert suite.cell(entry, "name", lambda fit: pl.DataFrame({"x": [1]}))["x"].item() == 1
        return bool(calls)

    assert is_computed() and not is_computed()
    (cell,) = (tmp_path / "cells").iterdir()
    cell.write_bytes(cell.read_bytes()[:40])
    assert is_computed() and not is_computed()
    assert is_computed(k=3) and is_computed(seed=1) and is_computed(preprocessing={"stem": True})
    assert is_computed(FORUM.with_columns(pl.col("created").dt.offset_by("1h")))
    assert is_computed(kernels={"z": print}) and is_computed(kernels={"z": print})
    source.write_text(source.read_text().replace("corpus, k)", "corpus, k + 1)"))
    assert is_computed()


@pytest.mark.parametrize(
    ("models", "keywords", "complaint"),
    [
        ("link_lda", {"task": "flow"}, "task must be"),
        ("link_lda", {"protocol": "future"}, "protocol must be"),
        ([], {}, "at least one"),
        (["link_lda", ppl.zoo.link_lda], {}, "two models"),
        ({CEILING: "link_lda"}, {}, "name of a baseline"),
        (["link_lda", "lda"], {}, "lda generates no authors"),
        (["link_lda", "comment_lda:colour=red"], {}, "no keyword 'colour'"),
        ("link_lda", {"colour": "red"}, "no option"),
        ("link_lda", {"num_topics": [2, 0]}, "num_topics"),
        ("link_lda", {"maximize": "beta_comment"}, "none of the models"),
        ("link_lda", {"reference": "lda"}, "reference"),
        ("link_lda", {"resume": True}, "cells="),
        ("link_lda", {"cells": __file__}, "cannot keep cells"),
        ("lda", {"task": "heldout", "shared_vocabulary": False}, "one vocabulary"),
    ],
)
def test_mistakes_are_refused_before_any_fit(models, keywords, complaint, fits):
    with pytest.raises(ppl.InputError, match=complaint):
        ppl.compare(models, FORUM, **keywords)
    assert not fits


def test_the_command_checks_its_outputs_first(tmp_path, capsys):
    FORUM.write_csv(forum := str(tmp_path / "forum.csv"))
    for option, complaint in ((["--csv", forum], "one of the inputs"), (["--plot", "x.doc"], "cannot draw")):
        assert main(["compare", forum, "--model", "lda", *option]) == 1
        assert complaint in capsys.readouterr().err

"""Refitting a model to its own simulations."""

import json
from dataclasses import replace

import numpy as np
import numpyro
import numpyro.distributions as dist
import pytest

import ppl_models as ppl
from ppl_models.api.recovering import recover
from ppl_models.cli import main
from ppl_models.diagnostics.recovery import against_truth
from ppl_models.record.alignment import relabelled

QUICK = {"num_topics": 3, "num_draws": 100, "search": False}


def by_site(rows):
    return {row["site"]: row for row in rows}


def test_a_correct_fit_covers_the_truth_as_often_as_it_says(planted):
    rows = by_site(recover("topic_flow", planted, replicates=3, eta=0.5, alpha=1.0, **QUICK).to_dicts())
    assert list(rows) == ["pi", "A", "beta", "z"]
    assert 0.8 < rows["beta"]["coverage"] < 0.97 and rows["z"]["coverage"] > 0.9
    for site in ("A", "beta", "z"):
        assert rows[site]["error"] == pytest.approx(rows[site]["expected_error"], rel=0.5)


def test_labels_are_paired_with_the_true_ones(flow):
    renumbered = replace(flow, chains=[relabelled(flow.schema, flow.chain(), {"topic": np.array([1, 2, 0])})])
    plain, other = (by_site(against_truth(fit, flow.corpus.truth, 0.9)) for fit in (flow, renumbered))
    assert plain["A"]["error"] < 0.08 and plain["z"]["error"] < 0.03
    for measure in ("coverage", "error"):
        assert [row[measure] for row in other.values()] == pytest.approx(
            [row[measure] for row in plain.values()]
        )


def test_a_wrong_fit_is_exposed(flow):
    row = by_site(against_truth(flow, {**flow.corpus.truth, "A": np.full((3, 3), 1 / 3)}, 0.9))["A"]
    assert row["coverage"] == 0 and row["error"] > 5 * row["expected_error"]


def test_the_fit_sees_simulated_values_that_the_corpus_has_no_place_for(planted):
    def lengths(corpus):
        rate = numpyro.sample("rate", dist.LogNormal(0, 1))
        numpyro.sample("length", dist.Poisson(rate), obs=np.bincount(corpus.words.message) + 1)

    (row,) = recover(lengths, planted, given={"rate": 40.0}, method="em").to_dicts()
    assert row["estimate"] == pytest.approx(40, abs=1)  # the real lengths are about 6
    with pytest.raises(ppl.InputError, match="replicates must be"):
        recover("lda", planted, replicates=0)


def test_the_command(planted, tmp_path, capsys):
    planted.table.write_parquet(tmp_path / "forum.parquet")
    line = ["recover", str(tmp_path / "forum.parquet"), "--model", "mixture_of_unigrams", "--topics", "3"]
    assert main([*line, "--method", "em", "--given", "pi=[0.6,0.3,0.1]", "--json"]) == 0
    pi = by_site(json.loads(capsys.readouterr().out))["pi"]
    assert pi["error"] < 0.08 and pi["coverage"] is None
    assert main([*line, "--given", "pi"]) == 1 and "SITE=VALUE" in capsys.readouterr().err

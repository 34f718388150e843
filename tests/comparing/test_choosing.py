import numpy as np
import polars as pl
import pytest

import ppl_models as ppl
from ppl_models.cli import main
from ppl_models.comparing.choosing import _recommended
from tests.analysis.planted import threads


def test_the_planted_number_is_recommended_and_a_second_run_fits_nothing(fits, tmp_path, capsys):
    messages = threads(np.random.default_rng(0).dirichlet(np.full(4, 0.2), 150))
    messages.write_parquet(tmp_path / "forum.parquet")
    options = {"method": "em", "search": False, "stop_words": False, "cells": tmp_path / "cells"}
    table = ppl.choose_topics("lda", tmp_path / "forum.parquet", [4, 2], **options)
    assert [one.get("seed", 0) for _, one in fits] == [0, 1, 0, 1]
    assert table["num_topics", "recommended"].rows() == [(2, False), (4, True)]
    fewer, planted = table.iter_rows(named=True)
    assert planted["agreement"] > 0.99 and planted["recurring"] == 1
    assert planted["exclusivity"] == pytest.approx(0.6, abs=0.05)  # six of ten top words are a topic's own
    assert "above that of 4 topics" in fewer["reason"]
    flags = ["--method", "em", "--no-search", "--stop-words", "none", "--cells", str(options["cells"])]
    plot = ["--plot", str(tmp_path / "choice.svg")]
    assert main(["choose", str(tmp_path / "forum.parquet"), "--topics", "2,4", *flags, *plot]) == 0
    assert len(fits) == 4 and f"Recommended: {planted['reason']}" in capsys.readouterr().out
    assert "agreement between seeds" in (tmp_path / "choice.svg").read_text("utf-8")


@pytest.mark.parametrize(
    ("perplexity", "recurring", "best", "reason"),
    [
        ([900, 700, 699], [1, 1, 1], 1, "about as well as any number tried"),
        ([900, 800, 700], [1, 0.6, 0.3], 1, "whose topics are as stable"),
        ([900, 800, 700], [1, 1, 0.9], 2, "largest number tried"),
        ([900, 800, 700], [0.4, 0.2, 0.1], 0, "but only 40%"),
        ([900, 800, 800], [None] * 3, 1, "not checked"),
    ],
)
def test_more_topics_must_predict_better_and_come_back(perplexity, recurring, best, reason):
    stability = pl.Series(recurring, dtype=pl.Float64)
    table = pl.DataFrame({"num_topics": [10, 20, 40], "perplexity": perplexity})
    tokens = np.full(50, 10)
    found, reasons = _recommended(
        table.with_columns(agreement=stability, recurring=stability),
        np.outer(np.log(perplexity), tokens),
        tokens,
    )
    assert found == best and reason in reasons[best]


def test_a_model_needs_a_number_of_topics_to_choose():
    with pytest.raises(ppl.InputError, match="num_topics is free"):
        ppl.choose_topics("labelled_lda", "unread.csv", [2, 3])

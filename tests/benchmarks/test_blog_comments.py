"""The benchmark's own logic. A stand-in takes the place of its fits, which other tests cover."""

from types import SimpleNamespace

import polars as pl

from benchmarks import blog_comments
from ppl_models.api import fit as fitting
from ppl_models.evaluation import tables
from ppl_models.evaluation.baselines import freq, maximum
from ppl_models.evaluation.task import CommenterTask
from tests.corpus.forums import random_forum


def test_every_part_from_one_fit_of_each_model(tmp_path, monkeypatch, capsys):
    made = []

    def stand_in(model, corpus, **options):
        made.append(
            (model.name, model.all_keywords()["count_by"], options.get("maximize"), options.get("seed"))
        )
        ranking = maximum if model.name == "forum_lda" else freq
        words = {"topic": 0, "field": ["post_words"] * 2 + ["comment_words"] * 2, "rank": [1, 2, 1, 2]}
        return SimpleNamespace(
            predict_commenters=lambda test, *_: ranking(CommenterTask(corpus, test)),
            topics=lambda *_, by: pl.DataFrame({**words, "word": ["plum", "pear", "pear", "fig"]}),
            summary=lambda site: pl.DataFrame({"mean": 0.5, "lower": 0.4, "upper": 0.6}),
        )

    monkeypatch.setattr(fitting, "fit", stand_in)
    monkeypatch.setattr(tables, "_RESAMPLES", 20)
    forum = random_forum(0, 50).with_columns(pl.col("text") + " and more of it")
    forum.write_parquet(file := tmp_path / "forum.parquet")
    command = [str(file), "--seeds", "2", "--cells", str(tmp_path / "cells")]
    assert blog_comments.main(command) == 0
    lines = [" ".join(line.split()) for line in capsys.readouterr().out.splitlines()]
    assert {"training posts 45", "0 in both pear", "0 in posts plum", "0 in comments fig"} <= set(lines)
    assert any(line.startswith("paper the best of Table 2") and line.endswith("1.35 True") for line in lines)
    assert any(line.endswith("0.500 (0.400 to 0.600)") for line in lines)
    assert ("comment_lda", "verbosity", ["beta", "gamma", "beta_comment"], None) in made
    assert ("link_lda", "response", ["beta", "gamma"], 1) in made
    assert len(made) == 9
    assert blog_comments.main(command) == 0 and len(made) == 9

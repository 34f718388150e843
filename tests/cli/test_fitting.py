"""The commands, from a file to a prediction."""

import json
from pathlib import Path

import pytest

import ppl_models as ppl
from ppl_models.cli import main


def output(capsys, *arguments):
    assert main([*map(str, arguments), "--json"]) == 0
    return json.loads(capsys.readouterr().out)


def failure(capsys, *arguments):
    assert main(list(map(str, arguments))) == 1
    printed = capsys.readouterr()
    assert not printed.out and "Traceback" not in printed.err
    message = printed.err.splitlines()[-1]
    assert message.startswith("ppl-models: ")
    return message


@pytest.fixture
def folder(corpus, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    corpus.table.write_parquet("forum.parquet")
    Path("new.jsonl").write_text('{"id": "p", "text": "baa bee zebra"}\n')
    Path("mine.py").write_text(
        "from pathlib import Path\nfrom ppl_models import zoo\nPath('ran').touch()\n"
        "def model(corpus, num_topics=9, eta=0.5):\n    zoo.link_lda(corpus, num_topics, eta=eta)\n"
    )


def test_a_model_in_the_user_s_file_gets_every_command(folder, capsys):
    model = "mine.py:model:eta=0.02"
    assert (
        output(capsys, "fit", "forum.parquet", "--model", model, "--topics", 3, "--draws", 5)["model"]
        == model
    )
    Path("ran").unlink()
    assert len(output(capsys, "topics", "fit.nc")) == 30
    assert ppl.load("fit.nc").sources == ("forum.parquet",)
    assert "--model file.py:model" in failure(capsys, "predict", "fit.nc", "new.jsonl", "--json")
    assert not Path("ran").exists()

    given = ("fit.nc", "new.jsonl", "--model", "mine.py:model")
    assert [row["rank"] for row in output(capsys, "predict", *given, "-n", 2)] == [1, 2]
    assert list(output(capsys, "transform", *given)[0]) == ["thread_id", "topic_0", "topic_1", "topic_2"]
    assert output(capsys, "score", *given)[0]["tokens"] == 1
    assert output(capsys, "continue", "fit.nc", "--draws", 2, "--model", "mine.py:model")["num_draws"] == 7
    rows = output(capsys, "summary", "fit.nc", "beta")
    assert all(row["mean"] > 0 and row["lower"] is row["upper"] is None for row in rows)  # too few draws


def test_models_and_explain(capsys):
    assert output(capsys, "explain", "lda:num_topics=2:eta=.5:alpha=0.1,0.2")["plan"]
    assert [row["model"] for row in output(capsys, "models")] == ppl.zoo.__all__
    plan = output(capsys, "explain", "comment_lda:count_by=comment", "--maximize", "gamma")["plan"]
    assert "collapsed scan without beta_comment," in plan and "maximised" in plan


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        (["fit", "forum.parquet", "--out", "missing/fit.nc"], "cannot write"),
        (["fit", "forum.parquet", "--out", "forum.parquet"], "would be overwritten"),
        (["fit", "forum.parquet", "--model", "nope"], "no model is called 'nope'"),
        (["fit", "forum.parquet", "--model", "mine.py:nope"], "defines no function"),
        (["fit", "forum.parquet", "--model", "lda:alpha=big"], "alpha must be a number"),
        (["fit", "forum.parquet", "--model", "lda:alpha"], "key=value"),
        (["fit", "forum.parquet", "--min-count", "100000"], "no words are left"),
        (["topics", "forum.parquet"], "not a saved fit"),
        (["topics", "absent.nc"], "absent.nc"),
    ],
)
def test_a_mistake_gets_one_line(folder, capsys, arguments, words):
    assert words in failure(capsys, *arguments)

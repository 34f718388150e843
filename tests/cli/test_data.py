import json
from argparse import Namespace

import numpy as np
import polars as pl

from ppl_models.cli import main
from ppl_models.cli.output import print_rows, print_value
from ppl_models.reading import read


def test_stats(samples, capsys):
    assert main(["stats", str(samples / "reddit.jsonl"), "--json", "--community", "baking,tea"]) == 0
    stats = json.loads(capsys.readouterr().out)
    assert list(stats.items())[:4] == [("threads", 1), ("replies", 2), ("authors", 2), ("max_depth", 2)]
    assert stats["repairs"]["other_communities"] == 1 and stats["preprocessing"]


def test_stats_without_a_word(write, capsys):
    assert (
        main(
            ["stats", str(write('Who,"What, exactly"\na,!\n')), "--columns", "text=What, exactly,author=Who"]
        )
        == 0
    )
    assert capsys.readouterr().out.split()[:6] == ["threads", "1", "replies", "0", "authors", "1"]


def test_convert_writes_what_read_returns(samples, tmp_path, capsys):
    out = tmp_path / "messages.parquet"
    assert main(["convert", str(samples / "stackexchange"), "--out", str(out)]) == 0
    assert pl.read_parquet(out).equals(read(samples / "stackexchange")) and read(out).equals(
        pl.read_parquet(out)
    )
    assert main(["convert", str(out), "--out", str(out)]) == 1
    assert "overwritten" in capsys.readouterr().err


def test_what_was_understood_goes_to_standard_error(write, capsys):
    description = write('id = "nr"\ntext = "inhalt"', "mine.toml")
    arguments = ["--format", str(description), "--source-column", "file", "--json"]
    assert main(["stats", str(write("nr,inhalt\n1,Roggen")), *arguments]) == 0
    printed = capsys.readouterr()
    assert json.loads(printed.out)["threads"] == 1
    assert all(part in printed.err for part in ("id=nr", "text=inhalt", "1 thread,", "Other columns: file."))


def test_an_error_is_one_line(write, capsys):
    assert main(["stats", str(write("id,remark\n1,x"))]) == 1
    printed = capsys.readouterr()
    assert not printed.out and printed.err.count("\n") == 1


def test_rows_are_aligned_and_harmless(capsys):
    frame = pl.DataFrame({"word": ["\x1b[2J", "日本\nx"], "score": [0.5, float("nan")]})
    print_rows(frame, Namespace(json=False))
    assert capsys.readouterr().out.splitlines() == ["word     score", "\\x1b[2J    0.5", "日本 x     nan"]
    print_rows(frame, Namespace(json=True))
    assert json.loads(capsys.readouterr().out)[1] == {"word": "日本\nx", "score": None}


def test_values_take_numpy(capsys):
    print_value({"n": np.int64(2), "inner": {"x": np.array([np.inf, 1.0])}}, Namespace(json=True))
    assert json.loads(capsys.readouterr().out) == {"n": 2, "inner": {"x": [None, 1.0]}}

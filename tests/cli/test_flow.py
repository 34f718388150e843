import csv
import json

import networkx as nx
import numpy as np
import polars as pl
import pytest

from benchmarks import topic_flow
from ppl_models.cli import main
from tests.analysis.planted import FORMULA, MARKUP, flow_fit, forum, group_fit


@pytest.fixture(scope="module")
def saved(tmp_path_factory):
    path = tmp_path_factory.mktemp("flow") / "fit.nc"
    group_fit().save(path)
    return str(path)


def test_a_table_as_json(saved, capsys):
    assert main(["flow", saved, "--message", "m0", "--author", "ann", "--json"]) == 0
    best = json.loads(capsys.readouterr().out)[0]
    assert (best["topic"], best["probability"]) == (1, 1)


def test_a_conversation_on_the_terminal_has_no_control_characters(saved, capsys):
    assert main(["flow", saved, "--thread", "n0"]) == 0
    out = capsys.readouterr().out
    assert len(out.splitlines()) == 4 and "wheel" in out and "\x07" not in out


@pytest.mark.parametrize("options", [["hubs", "--thread", "m0"], ["--graph", "g.doc"], ["next"]])
def test_bad_options_give_one_line(saved, options, capsys, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    assert main(["flow", saved, *options]) == 1
    assert len(capsys.readouterr().err.splitlines()) == 1
    assert not list(tmp_path.iterdir())


@pytest.mark.filterwarnings("ignore:Glyph")
def test_the_export_keeps_formulas_out_of_spreadsheets_and_plots(saved, tmp_path):
    assert main(["flow", saved, "--out", str(tmp_path)]) == 0
    with (tmp_path / "groups.csv").open(encoding="utf-8") as file:
        assert {row["author"] for row in csv.DictReader(file)} == {"ann", "cy", MARKUP, "'" + FORMULA}
    assert pl.read_csv(tmp_path / "edges.csv")["probability"].dtype == pl.Float64
    assert len(list(tmp_path.glob("*.png"))) == 8


@pytest.mark.parametrize(
    ("suffix", "read"),
    [
        ("graphml", nx.read_graphml),
        ("gexf", nx.read_gexf),
        ("json", lambda path: nx.node_link_graph(json.loads(path.read_text()), edges="edges")),
    ],
)
def test_graph_exports_read_back(suffix, read, tmp_path):
    flow_fit().flow.export_graph(path := tmp_path / f"flow.{suffix}")
    graph = nx.relabel_nodes(read(path), int)
    assert graph.edges[1, 0]["weight"] == pytest.approx(0.295)
    assert graph.nodes[2]["label"].startswith(f"2 {MARKUP} 星")
    assert graph.nodes[1]["label"].startswith("1 =$\\bad{$+1 wheel")


def test_the_benchmarks_shuffle_keeps_each_trees_shape():
    real, moved = forum().messages, topic_flow.shuffled(forum()).messages
    assert (moved.parent != real.parent).any()
    assert sorted(zip(moved.thread, moved.depth)) == sorted(zip(real.thread, real.depth))


def test_the_benchmarks_gain_is_paired_by_thread():
    logs = {"exact EM": [-10.0, -30.0], "other": [-9.0, -31.0]}
    threads = pl.DataFrame({"thread_id": ["a", "b"], "tokens": [5, 15], "seed": 0})
    scores = [threads.with_columns(model=pl.lit(n), log_likelihood=pl.Series(own)) for n, own in logs.items()]
    row = topic_flow.held_out(pl.concat(scores)).row(1)
    assert row == ("other", 0, pytest.approx(np.exp(2)), 0, pytest.approx(np.sqrt(2) / 20))


def test_the_benchmarks_statistics():
    found = dict(topic_flow.statistics(flow_fit()).select("statistic", "value").rows())
    assert found["a_b_a_most_probable"] == pytest.approx(1 / 3)
    assert (found["most_root"], found["most_depth"]) == pytest.approx((0.5, 3))
    assert topic_flow.group_statistics(group_fit().flow)["largest_group"] == 3 / 4

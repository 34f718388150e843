from dataclasses import replace

import numpy as np
import polars as pl
import pytest

import ppl_models as ppl
from ppl_models.analysis import flow_intervals
from ppl_models.analysis.flow import Flow
from ppl_models.analysis.groups import Groups
from ppl_models.analysis.tallies import Forest, Tally
from tests.analysis.planted import flow_fit, group_fit


def test_each_edge_and_headline_has_its_count():
    flow = flow_fit().flow
    summary, edges = flow.summary(), flow.edges()
    assert summary["statistic", "count", "of"].rows()[:3] == [
        ("keep_topic", 4, 7),
        ("a_b_a", 1, 3),
        ("edges", 3, 6),
    ]
    assert edges["count", "of"].rows() == [(1, 3), (1, 4), (1, 4)] and edges["thin"].all()
    for table, value in ((summary.head(4), "value"), (edges, "counted")):
        np.testing.assert_allclose(table["excess"], table[value] - table["shuffled"])
        assert (table["low"] <= table[value]).all() and (table[value] <= table["high"]).all()
        assert (table["excess_low"] <= table["excess"]).all() and (
            table["excess"] <= table["excess_high"]
        ).all()


def test_flow_is_split_by_a_column_of_the_replies():
    flow = flow_fit().flow
    kept = flow.summary(by="depth").filter(statistic="keep_topic")
    assert kept["depth", "count", "of"].rows() == [(1, 3, 4), (2, 1, 2), (3, 0, 1)]
    edge = flow.edges(by="depth").filter(source=0, target=2)
    assert edge["depth", "counted"].rows() == [(1, 0), (2, 0), (3, 1)]
    with pytest.raises(ppl.InputError, match="Choose from"):
        flow.edges(by="flair")


def test_the_intervals_cover_known_chances_though_threads_differ():
    """Each cell is a study of 60 chains. A thread's chance of staying is 0.3 or 0.9, whatever its length."""
    rng, studies, size, length = np.random.default_rng(0), 100, 60, 9
    stays = rng.choice([0.3, 0.9], (studies * size, 1))
    labels = np.cumsum(rng.random((len(stays), length)) > stays, axis=1) + rng.integers(2, size=stays.shape)
    node = np.arange(labels.size)
    forest = Forest(np.where(node % length, node - 1, -1), node // length)
    unrelated = rng.integers(2, size=(1, len(node)))
    tallies = [Tally(forest, one, 2) for one in (labels.reshape(1, -1) % 2, unrelated)]
    nodes = flow_intervals.Nodes(node, forest.tree // size, forest.tree, studies)
    kept, changes = (
        count(tallies, nodes, 0.9) for count in (flow_intervals.keeping, flow_intervals.transitions)
    )
    for (_, low, high), rows, truth in (
        (kept.share, slice(None), 0.6),
        (kept.excess, slice(None), 0.1),
        (changes.share, slice(0, None, 2), 0.4),
        (changes.excess, slice(0, None, 2), -0.1),
    ):
        assert 0.83 <= np.mean((low[rows, 1] < truth) & (truth < high[rows, 1])) <= 0.98
    counts = flow_intervals.resampled(tallies[0], forest.tree)
    keep = np.trace(counts.pairs, axis1=1, axis2=2) / counts.pairs.sum(axis=(1, 2))
    error = np.sqrt((0.3**2 + 0.15 / (length - 1)) / len(stays))
    assert flow_intervals.margin(keep, len(stays), 0.9) == pytest.approx(1.645 * error, rel=0.2)


def test_groups_are_described_only_if_there_is_evidence_of_them():
    flow = Flow(group_fit())
    ann = flow.group_profiles().row(1, named=True)
    assert (ann["users"], ann["messages"], ann["members"]) == (1, 3, "ann")
    assert (ann["posts"], ann["keep_topic"]) == pytest.approx((1 / 3, 1 / 2))
    flow.group_recurrence = Groups("g", 4, 0.0)
    described = flow.group_profiles()
    assert described["evidence"][0] == "no evidence of groups" and described["members"].null_count() == 2


def test_a_group_is_told_by_what_sets_it_apart():
    flow = Flow(group_fit().named(["Fruit", "Wheels", "Stars"]))
    is_ann = (flow.fit.corpus.table["author"] == "ann").fill_null(False).to_numpy()
    flow._tallies = [replace(flow._tallies[0], labels=np.where(is_ann, 2, 0)[None])]
    assert flow.group_profiles().filter(pl.col("group") == 1)["more_of", "less_of"].row(0) == (
        "Stars",
        "Fruit",
    )

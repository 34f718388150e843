import numpy as np
import polars as pl
import pytest
from scipy import stats

import ppl_models as ppl
from ppl_models.analysis import name_sheet, naming, users, words
from ppl_models.analysis.export import write_csv
from ppl_models.analysis.word_lists import frex
from tests.analysis.planted import PI, A, flow_fit, study_fit


def tables(fit):
    flow = fit.flow
    yield from (fit.topics(), fit.overview(), fit.typical_messages(), fit.prevalence(), fit.contrast("depth"))
    yield from (users.leading_authors(fit), users.like_minded(fit), flow.topics(), flow.hubs())
    yield from (flow.word_strength(), flow.next_reply("m0"), flow.conversation("n0"))


def test_every_table_has_the_names_and_lacks_what_is_merged_or_set_aside():
    assert all(table.columns[table.columns.index("topic") + 1] == "name" for table in tables(flow_fit()))
    assert flow_fit().topics()["name"][0].startswith("apple pear")
    for table in tables(flow_fit().named({0: "Fruit", 1: " fruit", 2: None})):
        assert set(table["topic", "name"].rows()) == {(0, "Fruit")}
    assert not flow_fit().names


def test_tables_of_the_fitted_topics_keep_a_row_for_each():
    fit = flow_fit().named(["Fruit", "Fruit", None])
    for table in (fit.summary("pi"), ppl.match(fit, flow_fit()), fit.diagnose().topics):
        assert table["name"][:2].to_list() == ["Fruit"] * 2 and table["name"][2].endswith("(set aside)")


def test_merged_topics_add_up_and_the_others_stay_as_they_were():
    fit = study_fit()
    shares = fit.prevalence("flair")["share"].to_numpy().reshape(3, 2)
    merged = fit.named({0: "Both", 2: "Both"}).prevalence("flair")
    np.testing.assert_allclose(merged["share"], [*(shares[0] + shares[2]), *shares[1]], atol=1e-6)
    np.testing.assert_allclose(merged["low"][:2], 1 - merged["high"][2:], atol=1e-4)
    np.testing.assert_allclose(
        fit.named({0: None}).prevalence("flair")["share"], shares[1:].ravel(), atol=1e-6
    )
    both = fit.named({0: "Both", 2: "Both"})
    assert both.transform().columns == ["thread_id", "topic_0", "topic_1"]
    table, fitted = both.topic_word(), fit.topic_word().values
    assert table["name"].values[0] == "Both"
    np.testing.assert_allclose(table[0], (fitted[0] + fitted[2]) / 2, atol=1e-6)


def test_flow_between_merged_topics_is_staying():
    flow = flow_fit().named({0: "Both", 2: "Both"}).flow
    assert flow.summary()["value"][0] == pytest.approx(5 / 7)
    assert flow.topics()["root"].to_list() == pytest.approx([PI[0] + PI[2], PI[1]])
    edges = flow.edges().sort("source")
    assert edges["source_name", "target"].row(0) == ("Both", 1)
    assert edges["probability"].to_list() == pytest.approx([(4 * A[0, 1] + 2 * A[2, 1]) / 6, 0.3])
    assert flow.network().nodes[0]["label"] == "0 Both" and len(flow.network()) == 2


def test_names_build_up_are_saved_and_carry_over(tmp_path):
    automatic = naming.automatic_names(flow_fit())
    fit = flow_fit().named({0: "One", 1: "Two"}).named({"Two": "Zwei", 2: None})
    fit.save(tmp_path / "fit.nc")
    assert ppl.load(tmp_path / "fit.nc").names == {0: "One", 1: "Zwei", 2: None}
    assert naming.carried(flow_fit(), fit).names == fit.names
    assert fit.named({0: "", 2: ""}).names == {1: "Zwei"}
    assert flow_fit().named({2: automatic[0]}).names == {0: automatic[0], 2: automatic[0]}


def test_topics_with_the_same_words_are_not_merged_unasked():
    assert words.names(np.full((2, 2), 0.5), np.array(["a", "b"], object)) == ["a b", "a b (1)"]


def test_frex_and_lift_follow_their_definitions():
    table = np.random.default_rng(0).dirichlet(np.ones(9), 3)
    ranks = [stats.rankdata(scores, axis=1) / 9 for scores in (table, table / table.sum(axis=0))]
    np.testing.assert_allclose(frex(table, np.full(9, 1e12)), stats.hmean(ranks))
    fit = flow_fit()
    assert fit.topics(1, by="lift")["word", "score"].row(0) == ("apple", pytest.approx(0.5 / (8 / 40)))
    assert fit.topics(2, by="FREX").filter(topic=0)["word"].to_list() == ["apple", "pear"]


def test_a_sheet_that_nobody_edited_changes_nothing(tmp_path):
    for fit in (flow_fit(), flow_fit().named({0: "=Geld, 1", 2: None})):
        write_csv(name_sheet.sheet(fit), tmp_path / "names.csv", tidy=True)
        assert flow_fit().named(tmp_path / "names.csv").names == fit.names


@pytest.mark.parametrize(
    "content",
    [
        "topic,name,set_aside\n0,Café,\n1,,x\n".encode(),
        "\ufeffTopic;Name;Set aside;notes\r\n1;old;YES;a, b\r\n;;;\r\n0; Café ;;\r\n".encode(),
        "topic\tname\tset_aside\n0.0\tCafé\t0\n1\t\t1\n2\t\t\n".encode("utf-16"),
        "sep=;\ntopic;name;set_aside\n0;Cafe\u0301;\n1;;TRUE\n".encode(),
    ],
)
def test_a_sheet_is_read_as_spreadsheets_save_it(content, write):
    assert flow_fit().named(write(content)).names == {0: "Café", 1: None}


@pytest.mark.parametrize(
    ("names", "message"),
    [
        ({3: "Money"}, "numbered from 0 to 2"),
        ({0: 5}, "is text"),
        (["a"], "list of 3"),
        ([None] * 3, "every topic aside"),
        (pl.DataFrame({"topic": [0], "label": ["a"]}), "no column 'name'"),
        (pl.DataFrame({"topic": [0, 0], "name": ["a", "b"]}), "two rows"),
        (pl.DataFrame({"topic": ["one"], "name": ["a"]}), "not a topic's number"),
        (pl.DataFrame({"topic": [0], "name": ["a"], "set_aside": ["maybe"]}), "Write x"),
    ],
)
def test_bad_names_say_what_is_wrong(names, message):
    with pytest.raises(ppl.InputError, match=message):
        flow_fit().named(names)

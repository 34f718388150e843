import numpy as np
import polars as pl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from ppl_inference.kernels.tree.ancestry import depths
from ppl_models.reading import read, read_counted
from ppl_models.reading.forest import summary

COLUMNS = {"id": pl.String, "parent_id": pl.String, "thread_id": pl.String, "created": pl.Int64}
IDS = st.sampled_from([None, "0", "1", "1.0", "2", "3", "a", "t1_a", "a/1", "a~1", "row-1"])


def table(*rows):
    frame = pl.DataFrame([(*row, None, None)[:4] for row in rows], COLUMNS, orient="row")
    return frame.with_columns(text=pl.format("m{}", pl.int_range(pl.len())))


def links(messages):
    return messages.select("id", "parent_id", "thread_id").rows()


@settings(max_examples=150, deadline=None, derandomize=True)
@given(st.lists(st.tuples(IDS, IDS, IDS, st.none() | st.integers(1, 9)), min_size=1, max_size=9))
def test_any_links_become_a_forest_and_no_row_is_lost_uncounted(rows):
    messages, counts = read_counted(table(*rows))
    by_id = {row["id"]: row for row in messages.to_dicts()}
    assert len(by_id) == messages.height
    assert messages.height == len(rows) - counts.get("duplicates", 0) + counts.get("missing_posts", 0)
    posts = messages.filter(pl.col("parent_id").is_null())["thread_id"].to_list()
    assert sorted(posts) == sorted(set(messages["thread_id"]))
    for row in by_id.values():
        above, steps = row, 0
        while above["parent_id"] is not None:
            above, steps = by_id[above["parent_id"]], steps + 1
            assert steps < len(by_id) and above["thread_id"] == row["thread_id"]
            assert None in (above["created"], row["created"]) or above["created"] <= row["created"]
    kept = [text for text in messages["text"] if text]
    assert kept == sorted(kept)
    again, repairs = read_counted(messages)
    assert again.equals(messages) and not repairs


@settings(max_examples=30, deadline=None, derandomize=True)
@given(st.lists(st.integers(0, 99), min_size=1, max_size=20), st.randoms(use_true_random=False))
def test_a_sound_forest_in_any_order_keeps_its_links(picks, random):
    rows = [(f"n{i}", None if pick % (i + 1) == i else f"n{pick % (i + 1)}") for i, pick in enumerate(picks)]
    random.shuffle(rows)
    messages, counts = read_counted(table(*rows))
    assert messages.select("id", "parent_id").rows() == rows and not counts


@pytest.mark.parametrize(
    ("rows", "expected", "repairs"),
    [
        ([("p", None, "p"), ("a", "x", "p")], [("p", None, "p"), ("a", "p", "p")], {"orphans": 1}),
        (
            [("a", "x"), ("b", "x")],
            [("a", "x", "x"), ("b", "x", "x"), ("x", None, "x")],
            {"missing_posts": 1},
        ),
        ([("p", None, "p"), ("a", "a", "p")], [("p", None, "p"), ("a", "p", "p")], {"self_replies": 1}),
        ([("b", "a", None, 2), ("a", "b", None, 1)], [("b", "a", "a"), ("a", None, "a")], {"cycles": 1}),
        (
            [("p", None, "p"), ("q", None, "q"), ("a", "p", "q")],
            [("p", None, "p"), ("q", None, "q"), ("a", "q", "q")],
            {"parents_in_other_threads": 1},
        ),
        (
            [("b", None, "t", 2), ("a", None, "t", 1)],
            [("b", "a", "t"), ("a", None, "t")],
            {"replies_without_parent_id": 1},
        ),
        ([("p", None), ("p", None)], [("p", None, "p")], {"duplicates": 1, "duplicates_with_other_text": 1}),
        (
            [("12", "0"), ("a", "12.0")],
            [("12", None, "12"), ("a", "12", "12")],
            {"ids_written_as_decimals": 1},
        ),
        ([("0", "-1"), ("1", "0")], [("0", None, "0"), ("1", "0", "0")], {}),
        (
            [("1", None, "s"), ("1", None, "t"), ("2", "1", "t")],
            [("s/1", None, "s"), ("t/1", None, "t"), ("2", "t/1", "t")],
            {"ids_renamed": 2},
        ),
    ],
)
def test_each_repair_and_its_count(rows, expected, repairs):
    messages, counts = read_counted(table(*rows))
    assert (links(messages), counts) == (expected, repairs)


def test_a_reply_is_moved_up_to_its_ancestors_time():
    messages, counts = read_counted(table(("p", None, None, 5), ("a", "p"), ("b", "a", None, 3)))
    assert messages["created"].dt.epoch("s").to_list() == [5, None, 5]
    assert counts == {"replies_before_parents": 1}


def test_the_copy_with_text_outlives_a_deleted_one():
    assert read(pl.DataFrame({"id": ["a", "a"], "text": ["[deleted]", "kept"]}))["text"].to_list() == ["kept"]


def test_a_column_that_does_not_identify_messages_is_refused(refusal):
    assert "--columns id=" in refusal(table(*[("same", None)] * 30))


def test_depths_of_a_long_chain_and_of_a_cycle():
    assert (depths(np.arange(-1, 999_999)) == np.arange(1_000_000)).all()
    assert depths(np.array([2, -1, 1, -1])).tolist() == [2, 0, 1, 0]
    with pytest.raises(ValueError, match="cycle"):
        depths(np.array([1, 0]))


def test_one_long_cycle_is_cut_once():
    size = 50_000
    messages, counts = read_counted(
        pl.DataFrame({"id": range(size), "parent": np.roll(range(size), 1), "text": "x"})
    )
    assert counts == {"cycles": 1} and summary(messages)["max_depth"] == size - 1

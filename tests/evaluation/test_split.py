import polars as pl
import pytest

from ppl_models.errors import InputError
from ppl_models.evaluation.split import split, split_with_late
from tests.corpus.forums import table

FORUM = table(
    [
        ("new", None, "ann", 10, "x"),
        ("answer", "new", "bob", 20, "x"),
        ("old", None, "ann", 0, "x"),
        ("early", "old", "bob", 9, "x"),
        ("late", "early", "cat", 11, "x"),
        ("below", "late", "dan", None, "x"),
        ("undated", None, "eve", None, "x"),
    ]
)


def test_nothing_later_stays_in_training(caplog):
    train, test, late = (set(part["id"]) for part in split_with_late(FORUM))
    assert (train, test, late) == ({"old", "early", "undated"}, {"new", "answer"}, {"late", "below"})
    assert set(split(FORUM)[0]["id"]) == train
    assert caplog.text.strip().endswith(": 2")


@pytest.mark.parametrize("test", [0.2, 2])
def test_without_dates_the_last_threads_are_held_out(test):
    train, held = split(pl.DataFrame({"text": list("jihgfedcba")}), test)
    assert (len(train), held["text"].to_list()) == (8, ["b", "a"])


@pytest.mark.parametrize("test", [0, 1.0, -0.1, 3, float("nan"), "0.1", True])
def test_bad_sizes(test):
    with pytest.raises(InputError, match="test must be"):
        split(FORUM, test)


def test_one_thread_cannot_be_split():
    with pytest.raises(InputError, match="two threads"):
        split(FORUM[:2])

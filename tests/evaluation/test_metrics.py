import numpy as np
import polars as pl
import pytest

from ppl_models.errors import InputError
from ppl_models.evaluation.metrics import precision
from tests.corpus.forums import table

REPLIERS = {"p": ["ann", "bob", "bob", "cat", None], "q": ["ann"], "r": [None], "s": ["bob"]}
TEST = table(
    [(post, None, "ann", 0, "x") for post in REPLIERS]
    + [(f"{post}{n}", post, name, 1, "x") for post, names in REPLIERS.items() for n, name in enumerate(names)]
)
RANKED = pl.DataFrame(
    [("p", 4, "cat"), ("p", 1, "ann"), ("p", 2, "bob"), ("p", 3, "dan"), ("q", 1, "bob"), ("q", 2, "ann")],
    schema=["thread_id", "rank", "author"],
    orient="row",
)


def test_precision_by_hand():
    scores = precision(RANKED, TEST, cutoffs=(1, 5))
    assert scores.columns == ["thread_id", "p@1", "p@5", "oracle"]
    assert scores["thread_id"].to_list() == ["p", "q", "s"]
    assert np.allclose(scores.drop("thread_id"), [[1, 3 / 5, 2 / 3], [0, 1 / 5, 0], [0, 0, 0]])


def test_third_parties_move_up_past_the_posts_author():
    scores = precision(RANKED, TEST, third_parties=True, cutoffs=(1, 5))
    assert scores.rows() == [("p", 1, 2 / 5, 1 / 2), ("s", 0, 0, 0)]


def test_predictions_for_other_threads_are_refused():
    with pytest.raises(InputError, match="other threads"):
        precision(RANKED.with_columns(thread_id=pl.lit("z")), TEST)

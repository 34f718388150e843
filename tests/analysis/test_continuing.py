from dataclasses import replace

import numpy as np
import pytest
from polars.testing import assert_frame_equal

import ppl_models as ppl
from ppl_models.analysis.matching import continued
from ppl_models.record.alignment import relabelled
from tests.analysis.planted import flow_fit, forum


def overtaken(fit):
    """Two chains with the same topics under other labels: as the first leads, and as the second does."""
    first = fit.chain()
    second = relabelled(fit.schema, first, {"topic": np.array([1, 2, 0])})
    return [fit.with_estimates([first, replace(second, scores=first.scores + gain)]) for gain in (-1, 1)]


def test_names_stay_with_their_topics_when_another_chain_becomes_the_best(caplog):
    earlier, longer = overtaken(flow_fit().named({0: "Fruit", 2: None}))
    kept = continued(longer, earlier)
    assert kept.best_chain == 1 and not caplog.text
    assert_frame_equal(kept.topics(2), earlier.topics(2))
    assert_frame_equal(continued(longer, kept).topics(2), earlier.topics(2))
    np.testing.assert_array_equal(kept.as_sampled()[1].means["A"], longer.as_sampled()[1].means["A"])


def test_new_numbers_of_unnamed_topics_are_announced(caplog):
    earlier, longer = overtaken(flow_fit())
    assert continued(earlier, earlier) is earlier and not caplog.text
    assert continued(longer, earlier) is longer and "new numbers" in caplog.text


def test_held_out_scores_cannot_start_from_an_earlier_fit():
    with pytest.raises(ppl.InputError, match="may have seen the test threads"):
        ppl.compare(["lda"], forum().table, task="heldout", test=1, init=flow_fit())


def test_a_topic_is_found_by_its_name_in_any_case():
    fit = flow_fit().named({1: "Cars"})
    assert fit.named({"cars ": "Bikes"}).names == {1: "Bikes"}
    with pytest.raises(ppl.InputError, match="You have named 'Cars'"):
        fit.typical_messages(topic="Car")

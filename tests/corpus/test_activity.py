import numpy as np
import pytest

from ppl_models.corpus.activity import Activity, choose_half_life
from ppl_models.errors import InputError


def test_shares_by_hand():
    activity = Activity([2, 0, 1], [0, 0, 1], half_life=1)
    expected = [[1 / 2, 1 / 2], [1, 0], [1 / 3, 2 / 3], [5 / 7, 2 / 7], [5 / 7, 2 / 7]]
    assert np.allclose(activity.shares([0, 1, 2, 50, np.nan]), expected)
    assert np.allclose(activity.share([2, 2, 2], [1, 7, -1]), [2 / 3, 0, 0])


@pytest.mark.parametrize("half_life", [1e-3, 5, np.inf])
def test_all_three_forms_agree_with_the_definition(half_life):
    rng = np.random.default_rng(0)
    time, author = 18_000 + rng.integers(0, 60, 300), rng.integers(0, 6, 300)
    asked = 18_001 + rng.permutation(70)
    weights = (time < asked[:, None]) * 1.0
    latest = (weights * time).max(1, keepdims=True)
    weights *= 2 ** (np.minimum(time - latest, 0) / half_life)
    expected = weights @ np.eye(7)[author] / weights.sum(1, keepdims=True)
    activity = Activity(time, author, half_life, num_authors=7)
    assert np.allclose(activity.shares(asked), expected)
    assert np.allclose(activity.share(asked[:, None], np.arange(7)), expected)
    drawn = activity.draw(np.full(20_000, asked[0]), seed=0)
    assert np.allclose(np.bincount(drawn, minlength=7) / 20_000, expected[0], atol=0.015)


def test_without_dates_or_events():
    assert np.allclose(Activity([np.nan] * 3, [0, 0, 1], 1).shares([np.nan, 0]), [2 / 3, 1 / 3])
    nothing = Activity([], [], 1, num_authors=4)
    assert nothing.share([1], [2]) == [0.25] and set(nothing.draw(np.zeros(99), 0)) == {0, 1, 2, 3}
    assert choose_half_life([np.nan] * 3, [0, 0, 1]) == choose_half_life([], []) == np.inf


def test_the_half_life_follows_the_turnover():
    rng = np.random.default_rng(0)
    time = np.arange(3000) / 10
    steady = rng.integers(0, 5, 3000)
    fast, slow = (choose_half_life(time, steady + 5 * (time // stay).astype(int)) for stay in (5, 60))
    assert fast < slow < choose_half_life(time, steady)


def test_bad_events_are_refused():
    for arguments in (([0], [0], 0), ([0], [-1], 1), ([0, 1], [0], 1)):
        with pytest.raises(InputError):
            Activity(*arguments)

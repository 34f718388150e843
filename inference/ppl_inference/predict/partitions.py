"""The exact posterior of a Dirichlet row from which only a few elements pick.

In the Polya urn, the elements fall into tables, and each table picks one value. So the sum over all values of all
elements is a sum over the partitions of the elements, in which a part `b` weighs (|b| - 1)! times the sum over values
of the prior times the part's likelihood. That takes 3^n steps in place of K^n.
"""

from functools import cache

import numpy as np
from scipy.special import factorial

MAX_ELEMENTS = 10
_ROWS_A_BATCH = 64


def predictive(prior: np.ndarray, likelihood: np.ndarray) -> np.ndarray:
    """From the prior (row, value) and the likelihood (row, element, value), which is 1 for padding.

    Gives (row, element and one more, value): the row's mean given all elements but that one, and then given all.
    """
    starts = range(_ROWS_A_BATCH, len(prior), _ROWS_A_BATCH)
    return np.concatenate(
        [_predictive(*pair) for pair in zip(np.split(prior, starts), np.split(likelihood, starts))]
    )


def _predictive(prior: np.ndarray, likelihood: np.ndarray) -> np.ndarray:
    """Sets of elements are numbered by their bits."""
    size, parts = likelihood.shape[1], prior[:, None].astype(float)
    for element in range(size):
        parts = np.concatenate([parts, parts * likelihood[:, element, None]], axis=1)
    sets = np.arange(2**size)
    counts = np.bitwise_count(sets).astype(int)
    weights, totals = (parts.sum(axis=2) * factorial(counts - 1)).T.copy(), np.ones((2**size, len(prior)))
    for whole, first in _splits(size):
        totals[whole] = np.einsum("spr,spr->sr", weights[first], totals[whole[:, None] ^ first])
    # One more element, of a given value, joins any subset of those that are given.
    given = sets[-1] ^ np.append(2 ** np.arange(size), 0)[:, None]
    joined = totals.T[:, given ^ sets] * np.where(given & sets == sets, factorial(counts), 0)
    means = joined @ parts
    return means / means.sum(axis=2, keepdims=True)


@cache
def _splits(size: int) -> list[tuple[np.ndarray, np.ndarray]]:
    """By their number of elements: the sets, and for each its subsets that hold its first element."""
    sets, levels = np.arange(2**size), []
    for count in range(1, size + 1):
        whole = sets[np.bitwise_count(sets) == count][:, None]
        holds = (whole & sets == sets) & (sets & whole & -whole > 0)
        levels.append((whole[:, 0], np.nonzero(holds)[1].reshape(len(whole), -1)))
    return levels

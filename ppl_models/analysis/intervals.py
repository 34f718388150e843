"""Intervals for shares, and for their differences, where the sample is of threads. Knows nothing of fits.

The variance is the jackknife's, which leaves out a thread at a time and so allows for very long ones. A rare topic
is often absent from a small cell, whose own variance is then nearly 0. So each cell borrows some of its dispersion
from the others, and the interval is Wilson's at the effective sample size, as in Korn and Graubard (1998). Intervals
of differences are put together from those of the shares (Newcombe 1998; Zou and Donner 2008).
"""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np
from scipy import sparse, special

from ppl_models.errors import InputError

# A cell's own dispersion counts as much as the pooled one once it has seen a topic in this many threads.
_BORROWED = 10
# A cell is thin with fewer threads than this, or if a few of them hold so much that they count as half as many.
MIN_THREADS = 20
_TINY = 1e-12


class Interval(NamedTuple):
    value: np.ndarray
    low: np.ndarray
    high: np.ndarray


def check_probability(probability: float) -> None:
    if not 0 < probability < 1:
        raise InputError(f"probability must be between 0 and 1, not {probability}.")


def summed(rows: np.ndarray, owner: np.ndarray, size: int, weights: np.ndarray | None = None) -> np.ndarray:
    """The sum of each owner's rows."""
    weights = np.ones(len(owner)) if weights is None else weights
    matrix = sparse.csr_array((weights, (owner, np.arange(len(owner)))), (size, len(owner)))
    return matrix @ rows


class Parts(NamedTuple):
    """The parts into which cells cut threads, sorted by cell and then by thread."""

    cell: np.ndarray
    thread: np.ndarray

    @classmethod
    def of(cls, cell: np.ndarray, thread: np.ndarray) -> tuple["Parts", np.ndarray]:
        """Of items that each have a cell and a thread. Also gives each item's part."""
        keys, part = np.unique(cell.astype(np.int64) << 32 | thread, return_inverse=True)
        return cls(keys >> 32, keys & 0xFFFFFFFF), part


@dataclass(frozen=True, eq=False)
class Shares:
    """For each cell and column: the sum of `amounts` (part, column) over the sum of `weights` (part).

    Args:
        doubt: (cell, column), the posterior variance that is each cell's own.
        drift: (column), the posterior standard deviation of the log odds, which moves all cells together.
    """

    parts: Parts
    weights: np.ndarray
    amounts: np.ndarray
    num_cells: int
    doubt: np.ndarray | float = 0.0
    drift: np.ndarray | float = 0.0

    def _by_cell(self, rows: np.ndarray) -> np.ndarray:
        return summed(rows, self.parts.cell, self.num_cells)

    @cached_property
    def totals(self) -> np.ndarray:
        return self._by_cell(self.weights)

    @cached_property
    def counts(self) -> np.ndarray:
        return self._by_cell(self.amounts)

    @cached_property
    def means(self) -> np.ndarray:
        """0 for an empty cell."""
        return (self.counts / np.maximum(self.totals, _TINY)[:, None]).clip(0, 1)

    @cached_property
    def threads(self) -> np.ndarray:
        return np.bincount(self.parts.cell, minlength=self.num_cells)

    @cached_property
    def _leverage(self) -> np.ndarray:
        return self.weights / np.maximum(self.totals, _TINY)[self.parts.cell]

    @cached_property
    def _effective_threads(self) -> np.ndarray:
        """Kish's: the number of equal threads that would tell as much."""
        return 1 / np.where(self.totals > 0, self._by_cell(self._leverage**2), 1).clip(_TINY, 1)

    @property
    def thin(self) -> np.ndarray:
        return (self.threads < MIN_THREADS) | (self._effective_threads < MIN_THREADS / 2)

    @cached_property
    def _residuals(self) -> np.ndarray:
        """(part, column): by how much its cell's share would fall without each part."""
        cell, rest = self.parts.cell, 1 - self._leverage
        scale = np.divide(1, self.totals[cell] * rest, np.zeros(len(cell)), where=rest > 1e-6)
        return (self.amounts - self.means[cell] * self.weights[:, None]) * scale[:, None]

    @cached_property
    def _sampling(self) -> np.ndarray:
        return self._by_cell(self._residuals**2)

    @cached_property
    def _drifts(self) -> np.ndarray:
        return self.means * (1 - self.means) * self.drift

    @cached_property
    def _inverse_size(self) -> np.ndarray:
        """(cell, column): one over the number of coin flips that would be as uncertain."""
        spread, threads = self.means * (1 - self.means), self._effective_threads[:, None]
        # The variance of a thread's share, relative to the greatest that its mean allows. It is 1 without evidence.
        evidence = ((threads - 1) * spread).sum(axis=0)
        pooled = (((threads - 1) * threads * self._sampling).sum(axis=0) + 1e-6) / (evidence + 1e-6)
        seen = (threads - 1) * spread / np.maximum(pooled, _TINY)
        spread = np.maximum(spread, _TINY)
        own = self._sampling / spread
        # Borrowing never lowers it: a cell whose long threads are all alike would lend too little.
        sampling = np.maximum(own, (seen * own + _BORROWED * pooled / threads) / (seen + _BORROWED))
        return sampling + (self.doubt + self._drifts**2) / spread

    def interval(self, probability: float) -> Interval:
        """(cell, column), and NaN for an empty cell."""
        check_probability(probability)
        quantile = special.stdtrit(self._effective_threads - 1 + _BORROWED, (1 + probability) / 2)
        means, pull = self.means, quantile[:, None] ** 2 * self._inverse_size
        reach = np.sqrt(pull * means * (1 - means) + pull**2 / 4)
        low, high = ((means + pull / 2 + side * reach) / (1 + pull) for side in (-1, 1))
        bounds = means, low.clip(0, means), high.clip(means, 1)
        return Interval(*(np.where(self.totals[:, None] > 0, bound, np.nan) for bound in bounds))

    def difference(self, cells: np.ndarray, references: np.ndarray, probability: float) -> Interval:
        """(pair, column): each cell's shares less those of its reference. The two may have threads in common."""
        means, low, high = self.interval(probability)
        variances = self._sampling + self.doubt + self._drifts**2
        covariance = self._covariance(cells, references) + self._drifts[cells] * self._drifts[references]
        correlation = covariance / np.maximum(np.sqrt(variances[cells] * variances[references]), 1e-30)

        def reach(one: np.ndarray, other: np.ndarray) -> np.ndarray:
            one, other = one[cells], other[references]
            return np.sqrt((one**2 + other**2 - 2 * correlation * one * other).clip(0))

        value, below, above = means[cells] - means[references], means - low, high - means
        return Interval(value, value - reach(below, above), value + reach(above, below))

    def _covariance(self, cells: np.ndarray, references: np.ndarray) -> np.ndarray:
        """No cell may occur twice in `cells`."""
        parts, pair = self.parts, np.full(self.num_cells, -1)
        pair[cells] = np.arange(len(cells))
        ours = np.flatnonzero(pair[parts.cell] >= 0)
        keys = parts.cell << 32 | parts.thread
        wanted = references[pair[parts.cell[ours]]].astype(np.int64) << 32 | parts.thread[ours]
        theirs = np.searchsorted(keys, wanted).clip(max=len(keys) - 1)
        ours, theirs = ours[keys[theirs] == wanted], theirs[keys[theirs] == wanted]
        return summed(self._residuals[ours] * self._residuals[theirs], pair[parts.cell[ours]], len(cells))

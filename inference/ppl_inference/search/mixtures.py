"""A latent that emits numbers, relaxed to a plain mixture on their sufficient statistics, in NumPy.

A solution is the (element, component) array of responsibilities, from which the components' parameters follow.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import Any, NamedTuple, Self

import jax
import numpy as np

from ppl_inference.graph.families.likelihoods import Statistics
from ppl_inference.runtime.compiling import compiled

# Each component has seen so many elements of the whole data's kind, which keeps it from shrinking onto one point.
_PRIOR_ELEMENTS = 0.25
_MIN_COMPILED = 2**18
_TINY = np.float32(1e-30)


@dataclass(frozen=True, eq=False)
class Part:
    """One site's statistics by element, about one centre, for vectors of this `width`.

    `rate_axes` and `mean_axes` are those of (component, coordinate) along which the model has one value for all.
    """

    statistics: Statistics
    width: int
    rate_axes: tuple[int, ...]
    mean_axes: tuple[int, ...]

    def __post_init__(self) -> None:
        # Compiled code reads an array that JAX has aligned without copying it first.
        object.__setattr__(self, "statistics", jax.device_get(jax.device_put(self.statistics)))

    def totals(self, weights: np.ndarray) -> Statistics:
        return jax.tree.map(partial(_summed, weights), self.statistics)

    def fitted(self, totals: Statistics, rate: Any = None) -> tuple[Statistics, Any, Any]:
        """The totals about the components' means, their rates unless those are given, and those means."""
        mean = None
        if totals.pull is not None:
            weight = _pooled(totals.weight, self.mean_axes) + _PRIOR_ELEMENTS * self._typical.weight
            mean = _pooled(totals.pull, self.mean_axes) / weight
            explained = mean * (totals.pull - totals.weight * mean / 2)
            explained = explained.mean(axis=1, keepdims=True) if totals.cost.shape[1] == 1 else explained
            totals = totals._replace(cost=(totals.cost - explained).clip(min=0))
        if rate is None:
            shape, cost = (
                _pooled(own + _PRIOR_ELEMENTS * typical, self.rate_axes) + _TINY
                for own, typical in zip(totals[:2], self._typical)
            )
            rate = shape / cost
        return totals, rate, mean

    def log_likelihoods(self, totals: Statistics, own: np.ndarray | None) -> np.ndarray:
        """(element, component). With the responsibilities behind the totals, no element has a say in its own means.

        In many dimensions that say would hold it in a small component for ever.
        """
        _, rate, mean = self.fitted(totals)
        log_rate, statistics = np.log(rate), self.statistics
        logs = statistics.log_likelihoods(log_rate, rate, mean, self.width, _product)
        if own is not None and mean is not None and 0 not in self.mean_axes:
            peaks = Statistics(statistics.shape, 0 * statistics.shape).log_likelihoods(
                log_rate, rate, None, self.width
            )
            weight = totals.weight.T + _PRIOR_ELEMENTS * self._typical.weight
            logs = peaks + (logs - peaks) / np.square(1 - own * statistics.weight / weight)
        return logs

    def peaks(self, totals: Statistics, rate: Any) -> np.ndarray:
        """Each component's log-likelihood at its best. A rate that all of them share stays as it is given."""
        totals, rate, _ = self.fitted(totals, rate if 0 in self.rate_axes else None)
        return self.width * (totals.shape * np.log(rate) - rate * totals.cost).mean(axis=1)

    @cached_property
    def _typical(self) -> Statistics:
        return jax.tree.map(
            lambda part: part.mean(axis=0, keepdims=True, dtype=float).astype(part.dtype), self.statistics
        )


_multiplied = compiled(lambda left, right: left @ right)
_multiplied_across = compiled(lambda left, right: left.T @ right)


def _product(rows: np.ndarray, columns: np.ndarray) -> np.ndarray:
    """On one core. NumPy's own takes all of them, and then two searches at once are a hundred times as slow."""
    if rows.size * columns.shape[1] < _MIN_COMPILED:
        return rows @ columns
    return np.asarray(_multiplied(rows, _padded(columns)))[:, : columns.shape[1]]


def _summed(weights: np.ndarray, rows: np.ndarray) -> np.ndarray:
    """`weights.T @ rows`, likewise."""
    if rows.shape[1] == 1 or rows.size * weights.shape[1] < _MIN_COMPILED:
        return np.einsum("ek,ed->kd", weights, rows)
    return np.asarray(_multiplied_across(_padded(weights), rows))[: weights.shape[1]]


def _padded(columns: np.ndarray) -> np.ndarray:
    """So that few shapes are compiled."""
    padded = np.zeros((len(columns), -(-columns.shape[1] // 8) * 8), np.float32)
    padded[:, : columns.shape[1]] = columns
    return padded


def _pooled(array: np.ndarray, axes: tuple[int, ...]) -> np.ndarray:
    return array.mean(axis=axes, keepdims=True)


class Solution(NamedTuple):
    """`objective` is the log-likelihood of each element given the others, summed."""

    weights: np.ndarray
    objective: float = -np.inf

    @property
    def size(self) -> int:
        return self.weights.shape[1]


@dataclass(frozen=True, eq=False)
class Mixture:
    parts: Sequence[Part]
    num_components: int

    def __len__(self) -> int:
        return len(self.parts[0].statistics.shape)

    @property
    def width(self) -> int:
        return sum(part.width for part in self.parts)

    def take(self, elements: np.ndarray) -> Self:
        parts = [replace(p, statistics=jax.tree.map(lambda a: a[elements], p.statistics)) for p in self.parts]
        return replace(self, parts=parts)

    def improved(self, weights: np.ndarray, passes: int, tolerance: float = -np.inf) -> Solution:
        """By EM, until a pass gains less than `tolerance` for each element."""
        solution = Solution(weights)
        for _ in range(passes):
            earlier, weights = solution.objective, solution.weights
            solution = _responsibilities(self._logs(self, weights, weights))
            if solution.objective - earlier < tolerance * len(self):
                break
        return solution

    def assigned(self, sample: "Mixture", weights: np.ndarray) -> np.ndarray:
        """The responsibilities of a sample's components for these elements."""
        return _responsibilities(self._logs(sample, weights, None)).weights

    def seeded(self, count: int, rng: np.random.Generator) -> np.ndarray:
        """Components about random elements, each with the elements that are nearest to it."""
        seeds = rng.choice(len(self), count, replace=count > len(self))
        logs = np.zeros((len(self), count), np.float32)
        for part in self.parts:
            if part.statistics.pull is not None:  # one element tells no spread
                part = replace(part, rate_axes=tuple({0, *part.rate_axes}))
            logs += part.log_likelihoods(jax.tree.map(lambda a: a[seeds], part.statistics), None)
        return np.eye(count, dtype=np.float32)[logs.argmax(axis=1)]

    def merged(self, weights: np.ndarray, count: int) -> np.ndarray:
        """With `count` merges, of disjoint pairs that cost the least likelihood."""
        first, second = np.triu_indices(weights.shape[1], 1)
        cost = np.zeros(len(first))
        for part in self.parts:
            totals = jax.tree.map(lambda a: a.astype(float), part.totals(weights))
            rate = part.fitted(totals)[1]
            apart = part.peaks(totals, rate)
            cost += apart[first] + apart[second]
            cost -= part.peaks(jax.tree.map(lambda a: a[first] + a[second], totals), rate)
        weights, is_kept, is_used = (
            weights.copy(),
            np.ones(weights.shape[1], bool),
            np.zeros(weights.shape[1], bool),
        )
        for pair in np.argsort(cost, kind="stable"):
            if (~is_kept).sum() == count:
                break
            if not is_used[members := [first[pair], second[pair]]].any():
                weights[:, members[0]] += weights[:, members[1]]
                is_used[members], is_kept[members[1]] = True, False
        return weights[:, is_kept]

    def _logs(self, fitted_to: "Mixture", weights: np.ndarray, own: np.ndarray | None) -> np.ndarray:
        logs = np.log(weights.sum(axis=0) + _PRIOR_ELEMENTS)
        logs -= np.logaddexp.reduce(logs)
        for part, other in zip(self.parts, fitted_to.parts):
            logs = logs + part.log_likelihoods(other.totals(weights), own)
        return np.broadcast_to(logs, (len(self), weights.shape[1]))


def _responsibilities(logs: np.ndarray) -> Solution:
    peak = logs.max(axis=1, keepdims=True)
    # Subnormal numbers would slow the products of matrices down many times.
    weights = np.exp(np.maximum(logs - peak, -30), dtype=np.float32)
    total = weights.sum(axis=1, keepdims=True)
    weights /= total
    return Solution(weights, float((peak + np.log(total)).sum(dtype=float)))


def overlaps(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """The cosine between each column of one array and each of the other."""
    norms = np.outer(*(np.sqrt(np.einsum("ek,ek->k", side, side)) for side in (first, second)))
    return _summed(first, second) / (norms + _TINY)

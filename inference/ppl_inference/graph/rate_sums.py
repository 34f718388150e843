"""The density of a `RateSum`, and the split of its counts among its terms, from the cells that are not 0.

A Poisson count whose rate is a sum is the sum of a Poisson count for each term. Given the total, those are
multinomial (Cemgil 2009, "Bayesian inference for nonnegative matrix factorisation models").
"""

from collections.abc import Mapping
from functools import partial
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.scipy.special import gammaln, xlogy

from ppl_inference.graph.expression import evaluate
from ppl_inference.graph.factor_graph import RateSum
from ppl_inference.kernels import categorical, streams
from ppl_inference.kernels.chunks import add_at, chunk_size, fold_chunks, take, to_lanes

type Arrays = Mapping[str, Any]

# Up to this count, a cell is split one unit at a time, which is far quicker than a binomial draw for each term.
_MAX_UNITS = 64
_MIN_LENGTH = 256
# Added to a stream, this is past the numbers that the chunks of `categorical.draw` take.
_LARGE_STREAM = 2**19


class Split(NamedTuple):
    """The counts of each term, as (row, term) and as (column, term)."""

    by_row: Array
    by_column: Array


def listed(source: RateSum, counts: np.ndarray) -> dict[str, np.ndarray]:
    """The graph's data for a (row, column) array of counts: lists of row, column and count."""
    row, column = np.nonzero(counts)
    cells = np.stack([row, column, counts[row, column]], dtype=np.int32, casting="unsafe")
    small = cells[:, cells[2] <= _MAX_UNITS]
    units = np.repeat(np.minimum(small, [[2**31 - 1], [2**31 - 1], [1]], dtype=np.int32), small[2], axis=1)
    lists = {source.cells: cells, source.units: units, source.large: cells[:, cells[2] > _MAX_UNITS]}
    return {name: _padded(entries) for name, entries in lists.items()}


def _padded(entries: np.ndarray) -> np.ndarray:
    """With counts of 0, to one of few lengths, so that data of about one size share their compiled kernels."""
    size = entries.shape[1]
    step = (
        2 ** max(size.bit_length() - 4, 0)
        if size > 32 * _MIN_LENGTH
        else max(2 ** size.bit_length(), _MIN_LENGTH)
    )
    return np.pad(entries, ((0, 0), (0, -size % step)))


def matrices(source: RateSum, values: Arrays) -> tuple[Array, Array]:
    """(row, term) and (column, term)."""
    left, *right = (
        jnp.asarray(x, float) for x in evaluate([n for n in (source.left, source.right) if n], values)
    )
    return left, right[0].T if right else jnp.ones((1, left.shape[1]))


def row_exposures(source: RateSum, values: Arrays, right: Array) -> Array:
    """(row or 1, term): what multiplies each entry of the left matrix in the sum of all rates that are seen."""
    return values[source.seen] @ right if source.seen else right.sum(axis=0, keepdims=True)


def row_logs(source: RateSum, values: Arrays) -> Array:
    left, right = matrices(source, values)
    logs = -(left * row_exposures(source, values, right)).sum(axis=1)

    def visit(logs: Array, _: Array, chunk: Any, is_new: Array) -> Array:
        row, column, count = chunk
        count = (count * is_new).astype(float)
        rate = jnp.where(count > 0, (take(left, row) * take(right, column)).sum(axis=1), 1)
        return add_at(logs, row, xlogy(count, rate) - gammaln(count + 1))

    return _folded(visit, logs, values[source.cells], left.shape[1])


def split(stream: Array | None, source: RateSum, values: Arrays) -> Split:
    """A draw, or without a stream its expectation."""
    left, right = (
        side / side.max(axis=1, keepdims=True).clip(min=1e-30) for side in matrices(source, values)
    )
    totals, size = Split(jnp.zeros_like(left), jnp.zeros_like(right)), left.shape[1]

    def by_cells(totals: Split, start: Array, chunk: Any, is_new: Array) -> Split:
        row, column, count = chunk
        own = (
            None
            if stream is None
            else streams.inner(stream, _LARGE_STREAM + (start + len(row) - 1) // len(row))
        )
        parts = divided(own, count * is_new, take(left, row) * take(right, column))
        return Split(add_at(totals.by_row, row, parts), add_at(totals.by_column, column, parts))

    if stream is None:
        return _folded(by_cells, totals, values[source.cells], size)
    if values[source.units].size:
        row, column, count = values[source.units]
        term = categorical.draw(stream, [to_lanes(left), to_lanes(right)], [row, column], jnp.zeros_like(row))
        tally = partial(_tallied, term=term, count=count)
        totals = Split(tally(left, row), tally(right, column))
    return _folded(by_cells, totals, values[source.large], size)


def divided(stream: Array | None, counts: Array, weights: Array) -> Array:
    """Each count among the entries of its row of weights: at random, or without a stream in proportion."""
    chances = weights / weights.sum(axis=1, keepdims=True).clip(min=jnp.finfo(weights.dtype).tiny)
    if stream is None:
        return counts[:, None] * chances
    return jax.random.multinomial(streams.key(stream), counts.astype(chances.dtype), chances)


def _tallied(like: Array, index: Array, term: Array, count: Array) -> Array:
    flat = add_at(jnp.zeros(like.size, jnp.int32), index * like.shape[1] + term, count)
    return flat.reshape(like.shape).astype(like.dtype)


def _folded[Total](visit: Any, total: Total, entries: Array, num_terms: int) -> Total:
    return (
        fold_chunks(visit, total, tuple(jnp.asarray(entries)), chunk_size(num_terms))
        if entries.size
        else total
    )

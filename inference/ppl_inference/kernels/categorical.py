"""Drawing many categorical values at once, by inverse CDF."""

from collections.abc import Sequence
from functools import reduce

import jax.numpy as jnp
from jax import Array, lax

from ppl_inference.kernels import streams
from ppl_inference.kernels.chunks import (
    LANES,
    MAX_UNROLLED,
    chunk_size,
    flatwise,
    lane_sums,
    map_chunks,
    take,
    to_lanes,
)

# Below this total, weights that were flushed to zero could matter.
MIN_TOTAL = 1e-28


def weights_from_logs(logs: Array) -> Array:
    """Rows scaled to a maximum of 1, and padded for `pick`."""
    return flatwise(jnp.exp, centred(to_lanes(logs, -jnp.inf)))


def safe_log(x: Array) -> Array:
    """A log whose gradient at 0 is not NaN."""
    return jnp.where(x == 0, -jnp.inf, jnp.log(jnp.where(x == 0, 1, x)))


def centred(logs: Array) -> Array:
    peak = logs.max(axis=-1, keepdims=True)
    return logs - jnp.where(peak == -jnp.inf, 0, peak)


def draw(stream: Array, tables: Sequence[Array], rows: Sequence[Array], current: Array) -> Array:
    """For each element, a value in proportion to the product of its rows in the tables.

    An element whose product underflows keeps its current value. That depends on the tables alone, so the
    step still leaves the conditional unchanged.
    """
    width = tables[0].shape[1]

    def one_chunk(start: Array, chunk: tuple[Sequence[Array], Array]) -> Array:
        rows, current = chunk
        number = (start + len(current) - 1) // len(current)
        uniforms = streams.uniform(streams.inner(stream, number), (1 + (width > LANES), len(current)))
        value, total = pick(reduce(jnp.multiply, map(take, tables, rows)), list(uniforms))
        return jnp.where(total > MIN_TOTAL, value, current)

    return map_chunks(one_chunk, (list(rows), current), chunk_size(width), jnp.zeros_like(current))


def pick(weights: Array, uniforms: Sequence[Array]) -> tuple[Array, Array]:
    """A column of each row, and the row's total. Wide rows are searched by lane first, then by block."""
    # Fused with the search, the gathers that made `weights` would be repeated for every column.
    weights = lax.optimization_barrier(weights)
    if weights.shape[1] <= LANES:
        return search(weights, uniforms[0])
    blocks = weights.reshape(len(weights), -1, LANES)
    lane, total = lax.optimization_barrier(search(lane_sums(weights), uniforms[0]))
    lane = jnp.minimum(lane, LANES - 1)
    column = blocks.at[jnp.arange(len(lane)), :, lane].get(
        mode="promise_in_bounds", wrap_negative_indices=False
    )
    return search(lax.optimization_barrier(column), uniforms[1])[0] * LANES + lane, total


def search(weights: Array, uniform: Array) -> tuple[Array, Array]:
    """Counts the running sums at or below the target, so that a uniform of 0 skips impossible values."""
    if weights.shape[1] > MAX_UNROLLED:
        sums = jnp.cumsum(weights, axis=1)
        sums = jnp.where(weights > 0, sums, 0)  # a parallel cumsum need not be flat across a zero
        total = sums.max(axis=1)
        return lax.argmax(sums > (uniform * total)[:, None], 1, jnp.int32), total
    running = [weights[:, 0]]
    for column in range(1, weights.shape[1]):
        running.append(running[-1] + weights[:, column])
    target = uniform * running[-1]
    passed = ((partial <= target).astype(jnp.int32) for partial in running[:-1])
    return reduce(jnp.add, passed, jnp.zeros(len(weights), jnp.int32)), running[-1]

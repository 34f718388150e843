"""Working through long arrays a piece at a time, so that no tokens x topics array is ever whole."""

from collections.abc import Callable, Sequence
from typing import Any

import jax
import jax.numpy as jnp
from jax import Array, lax

from ppl_inference.runtime import hardware

# Rows of probabilities are padded to a multiple of this. XLA's loops over 15 take twice as long as over 16.
LANES = 16
# So many columns, or blocks of lanes, are written out one by one.
MAX_UNROLLED = 32


def chunk_size(row_size: int) -> int:
    entries = hardware.current().chunk_entries
    return max(128, min(entries // LANES, 2 ** ((2 * entries) // row_size).bit_length() // 2))


def lanes_for(num_values: int) -> int:
    return num_values if num_values <= LANES // 2 else -(-num_values // LANES) * LANES


def to_lanes(rows: Array, fill: Any = 0) -> Array:
    extra = lanes_for(rows.shape[1]) - rows.shape[1]
    return jnp.pad(rows, ((0, 0), (0, extra)), constant_values=fill)


def lane_sums(rows: Array) -> Array:
    """Rows of several blocks of lanes, with their blocks added up."""
    if rows.shape[1] <= LANES:
        return rows
    blocks = rows.reshape(len(rows), -1, LANES)
    if blocks.shape[1] > MAX_UNROLLED:
        return lax.optimization_barrier(blocks.sum(axis=1))
    return lax.optimization_barrier(pairwise_sum([blocks[:, block] for block in range(blocks.shape[1])]))


def pairwise_sum(terms: Sequence[Array]) -> Array:
    """In a tree, whose additions need not wait for each other."""
    half = len(terms) // 2
    return pairwise_sum(terms[:half]) + pairwise_sum(terms[half:]) if half else terms[0]


def fold_chunks[State](
    visit: Callable[[State, Array, Any, Array], State], state: State, arrays: Any, size: int
) -> State:
    """`visit(state, start, chunk, is_new)` for each chunk. The last overlaps the one before, and nothing is copied."""
    length = len(jax.tree.leaves(arrays)[0])
    size = min(size, length)

    def step(number: Array, state: State) -> State:
        start = jnp.minimum(number * size, length - size)
        chunk = jax.tree.map(
            lambda a: lax.dynamic_slice_in_dim(a, start, size, allow_negative_indices=False), arrays
        )
        return visit(state, start, chunk, start + jnp.arange(size) >= number * size)

    return lax.fori_loop(0, -(-length // size), step, state)


def map_chunks(function: Callable[[Array, Any], Array], arrays: Any, size: int, out: Array) -> Array:
    """`out`, filled with `function(start, chunk)`."""

    def visit(out: Array, start: Array, chunk: Any, _: Array) -> Array:
        return lax.dynamic_update_slice_in_dim(
            out, function(start, chunk).astype(out.dtype), start, 0, allow_negative_indices=False
        )

    return fold_chunks(visit, out, arrays, size)


def flatwise(function: Callable[..., Array], *arrays: Array) -> Array:
    """An elementwise function as one flat loop. Fused with gathers or short rows, its logs are not vectorised."""
    shape = jnp.broadcast_shapes(*(array.shape for array in arrays))
    flat = lax.optimization_barrier([jnp.broadcast_to(array, shape).ravel() for array in arrays])
    return lax.optimization_barrier(function(*flat)).reshape(shape)


def take_lanes(flat: Array, base: Array, step: Array, fill: float) -> Array:
    """`flat[base[:, None] + step]`, padded to whole lanes."""
    lanes = lanes_for(len(step))
    rows = take(flat, base[:, None] + jnp.pad(step, (0, lanes - len(step))))
    return jnp.where(jnp.arange(lanes) < len(step), rows, fill)


def take(array: Array, index: Array) -> Array:
    """Rows by indices that were checked on the host."""
    return array.at[index].get(mode="promise_in_bounds", wrap_negative_indices=False)


def add_at(array: Array, index: Array, values: Any) -> Array:
    """The sum keeps the array's precision, which under `enable_x64` may be less than that of the values."""
    values = jnp.asarray(values, array.dtype)
    return array.at[index].add(values, mode="promise_in_bounds", wrap_negative_indices=False)


def rounded_up(size: int) -> int:
    """To one of eight sizes in each doubling, so that arrays of about one size share their compiled kernels."""
    return size + -size % 2 ** max(size.bit_length() - 4, 0)

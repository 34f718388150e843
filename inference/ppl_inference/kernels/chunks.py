"""Working through long arrays a piece at a time, so that no tokens x topics array is ever whole."""

from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
from jax import Array, lax

# Rows of probabilities are padded to a multiple of this. XLA's loops over 15 take twice as long as over 16.
LANES = 16


def chunk_size(row_size: int) -> int:
    """On a CPU a chunk stays in cache. An accelerator needs enough work to hide each launch."""
    entries = 2**14 if jax.default_backend() == "cpu" else 2**27
    return max(128, min(entries // LANES, 2 ** ((4 * entries) // row_size).bit_length() // 2))


def lanes_for(num_values: int) -> int:
    return num_values if num_values <= LANES // 2 else -(-num_values // LANES) * LANES


def to_lanes(rows: Array, fill: float = 0) -> Array:
    extra = lanes_for(rows.shape[1]) - rows.shape[1]
    return jnp.pad(rows, ((0, 0), (0, extra)), constant_values=fill)


def cut(arrays: Any, size: int) -> Any:
    """Each array as (chunk, size, ...), padded with zeros."""

    def one(array: Array) -> Array:
        width = min(size, max(len(array), 1))
        padded = jnp.pad(array, [(0, -len(array) % width)] + [(0, 0)] * (array.ndim - 1))
        return padded.reshape(-1, width, *array.shape[1:])

    return jax.tree.map(one, arrays)


def map_chunks(function: Callable[[Any], Array], arrays: Any, size: int) -> Array:
    result = lax.map(function, cut(arrays, size))
    return result.reshape(-1, *result.shape[2:])[: len(jax.tree.leaves(arrays)[0])]


def take(array: Array, index: Array) -> Array:
    """Rows by indices that were checked on the host."""
    return array.at[index].get(mode="promise_in_bounds", wrap_negative_indices=False)


def add_at(array: Array, index: Array, values: Any) -> Array:
    return array.at[index].add(values, mode="promise_in_bounds", wrap_negative_indices=False)

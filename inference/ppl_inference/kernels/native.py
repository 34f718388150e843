"""Loops over single elements, which XLA's CPU backend compiles into one native function.

XLA usually runs a loop as a list of small kernels, at some 40 ns each. Marked by `fused`, the whole loop is one
kernel and runs as C would, under three conditions:

- It holds no scatter, sort or sparse product. `at` and `put` read and write instead.
- The body of each loop has at most 8 steps. Arithmetic that writes to no large array is wrapped in `fused` again,
  and then counts as one step.
- Large arrays are written by the loop's own body, since a `fused` function copies any argument that it changes.

Where they fail, and on other devices, the results are the same and only the speed is lost.
"""

import math
from collections.abc import Callable, Sequence
from typing import Any

import jax
import jax.numpy as jnp
from jax import Array, lax
from jax.experimental.xla_metadata import xla_metadata_call

from ppl_inference.kernels.chunks import add_at, pairwise_sum
from ppl_inference.runtime import hardware

_STEP, _QUARTET = 32, 4


def is_available() -> bool:
    """JAX 0.11 aborts on some of these loops."""
    return hardware.current().is_cpu and jax.__version_info__ >= (0, 12)


def fused[Function: Callable[..., Any]](function: Function) -> Function:
    if not is_available():
        return function
    return xla_metadata_call(function, xla_cpu_small_call="true", inlineable="false")


def step_size(chunk: int) -> int:
    """How many of a chunk's elements a step takes: in a native loop, as many as stay in the nearest cache."""
    return math.gcd(chunk, _STEP) if is_available() else chunk


def vectorised(weights: Array) -> Array:
    """Finite weights, unchanged. LLVM would unroll a loop over 16 lanes into scalar code if it did less than this."""
    return jnp.clip(weights, 0, jnp.finfo(weights.dtype).max)


def unsigned(index: Any) -> Array:
    """XLA keeps such an index in bounds with half the instructions."""
    return jnp.asarray(index).astype(jnp.uint32)


def row_sums(rows: Array) -> Array:
    """LLVM would load each number alone to sum short rows, so shifted copies of the flat array are added first."""
    if not is_available() or (width := rows.shape[1]) % _QUARTET:
        return rows.sum(axis=1)
    flat, length = rows.ravel(), rows.size - width + _QUARTET
    sums = lax.optimization_barrier(
        pairwise_sum([flat[shift:][:length] for shift in range(0, width, _QUARTET)])
    )
    return pairwise_sum([sums[column::width] for column in range(_QUARTET)])


def near_maximum(logs: Array) -> Array:
    """Within 1 of the largest along the last axis, if that is above -1e9. A maximum of floats is not vectorised."""
    return jnp.clip(logs, -1e9, 1e9).astype(jnp.int32).max(axis=-1).astype(logs.dtype)


def at(array: Array, index: Any) -> Array:
    return lax.dynamic_index_in_dim(array, unsigned(index), keepdims=False, allow_negative_indices=False)


def run_at(array: Array, start: Any, length: int) -> Array:
    return lax.dynamic_slice_in_dim(array, unsigned(start), length, allow_negative_indices=False)


def put(array: Array, index: Any, value: Any) -> Array:
    value = jnp.asarray(value, array.dtype)
    return lax.dynamic_update_index_in_dim(array, value, unsigned(index), 0, allow_negative_indices=False)


def bump(array: Array, index: Any, amount: Any) -> Array:
    return put(array, index, at(array, index) + jnp.asarray(amount, array.dtype))


def add_rows(
    tallies: Sequence[Any], rows: Sequence[Array], weights: Array, scale: Array | None = None
) -> list[Any]:
    """`weights * scale[:, None]` added to its `rows` of each tally that is not None."""

    def to_each(tallies: Sequence[Any], add: Callable[[Array, Array], Array]) -> list[Any]:
        return [None if tally is None else add(tally, row) for tally, row in zip(tallies, rows)]

    def one(number: Array, tallies: Sequence[Any]) -> list[Any]:
        amounts = vectorised(at(weights, number) * (1 if scale is None else at(scale, number)))
        return to_each(tallies, lambda tally, row: bump(tally, at(row, number), amounts))

    if is_available():
        return lax.fori_loop(0, len(weights), one, list(tallies))
    return to_each(
        tallies, lambda tally, row: add_at(tally, row, weights if scale is None else weights * scale[:, None])
    )


def redraw(weights: Array, old: Array, uniform: Array) -> Array:
    """A value in proportion to its weight. `old` is tried first, which spares most draws the search.

    Whatever rounding leaves over goes to `old` too, and so does a row that is all 0 or NaN.
    """
    others = jnp.where(jnp.arange(len(weights)) == old, 0, weights)
    own = at(weights, old)
    left = uniform * (others.sum() + own) - own
    after, left = lax.while_loop(
        lambda state: (state[1] >= 0) & (state[0] < len(weights)),
        lambda state: (state[0] + 1, state[1] - at(others, state[0])),
        (jnp.zeros_like(old), left),
    )
    return jnp.where((after > 0) & (left < 0), after - 1, old)

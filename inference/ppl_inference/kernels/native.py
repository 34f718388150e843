"""Loops over single elements, which XLA's CPU backend compiles into one native function.

XLA usually runs a loop as a list of small kernels, at some 40 ns each. Marked by `fused`, the whole loop is one
kernel and runs as C would, under three conditions:

- It holds no scatter, sort or sparse product. `at` and `put` read and write instead.
- The body of each loop has at most 8 steps. Arithmetic that writes to no large array is wrapped in `fused` again,
  and then counts as one step.
- Large arrays are written by the loop's own body, since a `fused` function copies any argument that it changes.

Where they fail, and on other devices, the results are the same and only the speed is lost.
"""

from collections.abc import Callable
from typing import Any

import jax.numpy as jnp
from jax import Array, lax
from jax.experimental.xla_metadata import xla_metadata_call


def fused[Function: Callable[..., Any]](function: Function) -> Function:
    return xla_metadata_call(function, xla_cpu_small_call="true", inlineable="false")


def at(array: Array, index: Any) -> Array:
    return lax.dynamic_index_in_dim(array, index, keepdims=False, allow_negative_indices=False)


def run_at(array: Array, start: Any, length: int) -> Array:
    return lax.dynamic_slice_in_dim(array, start, length, allow_negative_indices=False)


def put(array: Array, index: Any, value: Any) -> Array:
    value = jnp.asarray(value, array.dtype)
    return lax.dynamic_update_index_in_dim(array, value, index, 0, allow_negative_indices=False)


def bump(array: Array, index: Any, amount: Any) -> Array:
    return put(array, index, at(array, index) + jnp.asarray(amount, array.dtype))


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

"""Sums of table rows by segment."""

import jax.numpy as jnp
from jax import Array
from jax.experimental import sparse

# Stands for -inf in sparse products, where a weight of 0 must cancel it.
IMPOSSIBLE = -1e28


def sum_rows(table: Array, rows: Array, weights: Array, starts: Array) -> Array:
    """Row `i` is the weighted sum of `table[rows[starts[i]:starts[i + 1]]]`.

    As a sparse product this is ten times as fast on a CPU as a gather and a segment sum.
    """
    shape = (len(starts) - 1, len(table))
    # Rows of whole vectors take less than half the time.
    width = table.shape[1]
    padded = jnp.pad(table, ((0, 0), (0, -width % 8 if width > 4 else 0)))
    return (sparse.BCSR((weights.astype(table.dtype), rows, starts), shape=shape) @ padded)[:, :width]


def finite(logs: Array) -> Array:
    return jnp.maximum(logs, IMPOSSIBLE)

"""Running sums in float64, whether or not `jax_enable_x64` is on.

In float32, adding up the messages of 100,000 near-tied children moves their parent's marginals by 0.48.
Only the totals are wide: every `exp`, `log` and matrix product stays in the caller's precision.
"""

import jax
import jax.numpy as jnp
from jax import Array, lax
from jax.typing import DTypeLike


def zeros(*shape: int) -> Array:
    with jax.enable_x64(True):
        return jnp.zeros(shape, jnp.float64)


def add(totals: Array, values: Array) -> Array:
    with jax.enable_x64(True):
        return totals + values.astype(totals.dtype)


def add_product(totals: Array, left: Array, right: Array) -> Array:
    """Widening the factors, and not their broadcast product, takes a fifth off the time for a chain."""
    with jax.enable_x64(True):
        return totals + left.astype(totals.dtype) * right.astype(totals.dtype)


def add_rows(totals: Array, rows: Array, values: Array) -> Array:
    with jax.enable_x64(True):
        values = values.astype(totals.dtype)
        if len(rows) == 1:  # a scatter would add two kernels to every step along a chain
            row = lax.dynamic_index_in_dim(totals, rows[0], allow_negative_indices=False)
            return lax.dynamic_update_index_in_dim(
                totals, row + values, rows[0], 0, allow_negative_indices=False
            )
        return totals.at[rows].add(values, mode="promise_in_bounds", wrap_negative_indices=False)


def centred_rows(totals: Array, rows: Array, likelihood: Array, prior: Array) -> tuple[Array, Array]:
    """`totals[rows] + own + prior` less each row's maximum, and that maximum, in the precision of `own`."""
    with jax.enable_x64(True):
        received = totals.at[rows].get(mode="promise_in_bounds", wrap_negative_indices=False)
        sums = add(add(received, likelihood), prior)
        peak = sums.max(axis=1)
        centred = sums - jnp.where(peak == -jnp.inf, 0, peak)[:, None]
        return centred.astype(likelihood.dtype), peak.astype(likelihood.dtype)


def rounded(totals: Array, dtype: DTypeLike) -> Array:
    with jax.enable_x64(True):
        return totals.astype(dtype)

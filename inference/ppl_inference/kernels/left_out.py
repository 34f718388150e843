"""The arithmetic of passes that leave each element's own count out of the tables that it reads."""

from collections.abc import Sequence
from functools import reduce

import jax.numpy as jnp
from jax import Array, lax

from ppl_inference.kernels.admixture import MOMENTUM, OVERSHOOT
from ppl_inference.kernels.chunks import lane_sums
from ppl_inference.kernels.native import row_sums, vectorised


def product_and_total(factors: Sequence[Array]) -> tuple[Array, Array]:
    """Of arrays of (element, lane). The total is never 0."""
    product = lax.optimization_barrier(vectorised(reduce(jnp.multiply, factors)))
    total = row_sums(lane_sums(product))
    return product, lax.optimization_barrier(jnp.maximum(total, jnp.finfo(product.dtype).tiny))


def without_own_count(probability: Array, share: Array, unit: Array, prior: Array) -> Array:
    """`unit` is what one count adds to the probability, which never falls below what the prior gives."""
    return jnp.maximum(probability - share * unit, jnp.minimum(prior * unit, probability))


def extrapolated(old: Array, last: Array, new: Array) -> Array:
    """Over-relaxation and momentum, applied to the logs of counts plus prior.

    A pass has led from `old` to `new`, and the one before it had given `last`.
    """
    step = OVERSHOOT * jnp.log(new / old) + MOMENTUM * jnp.log(new / last)
    return jnp.where(new > 0, new * jnp.exp(step), 0)

"""Normal priors on means."""

from collections.abc import Callable
from typing import Any, NamedTuple, Self

import jax
import jax.numpy as jnp
from jax import Array

from ppl_inference.kernels import streams
from ppl_inference.runtime.compiling import compiled


class Normal(NamedTuple):
    """`exp(pull * d - precision * d ** 2 / 2)`, where d is the distance from the present value.

    Measured from there, data that lie far from 0 lose no precision.
    """

    precision: Array
    pull: Array

    @classmethod
    def of_prior(cls, prior: Any, value: Array) -> Self:
        precision = jnp.broadcast_to(jnp.asarray(prior.scale, value.dtype) ** -2, value.shape)
        return cls(precision, precision * (prior.loc - value))

    @classmethod
    def through(cls, likelihood: "Normal", parameter: Callable[[Array], Array], value: Array) -> Self:
        """Each entry is linear in one element."""
        slope = jax.jvp(parameter, [value], [jnp.ones_like(value)])[1]
        return cls(likelihood.precision * slope**2, likelihood.pull * slope)

    def draw(self, stream: Any, position: Array, threaded: bool) -> Array:
        return _draw(stream, self, position)

    def mean(self, position: Array) -> Array:
        return position + self.pull / self.precision


@compiled
def _draw(stream: Array, normal: Normal, position: Array) -> Array:
    noise = streams.normal(streams.uniform(stream, position.shape, position.dtype))
    return normal.mean(position) + noise * jax.lax.rsqrt(normal.precision)

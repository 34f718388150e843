"""What a conjugate family of a continuous site offers."""

from collections.abc import Callable
from typing import Any, Protocol, Self

import jax
import jax.numpy as jnp
from jax import Array


class Family(Protocol):
    """A density for each entry of an array, as a tuple of natural parameters.

    A prior and the likelihood of some observations both take this form, and their product is the sum of the tuples.
    So a likelihood is its own sufficient statistics, and an observation is left out by subtracting it. Draws and
    means are positions, as in `graph.density`.
    """

    @classmethod
    def of_prior(cls, prior: Any, value: Array) -> Self:
        """From a site's distribution and its present value."""

    @classmethod
    def through(cls, likelihood: Any, parameter: Callable[[Array], Array], value: Array) -> Self:
        """The likelihood of each entry of a parameter, as one of the site's element from which it is computed."""

    def draw(self, stream: Any, position: Array, threaded: bool) -> Array: ...

    def mean(self, position: Array) -> Array: ...


def plus[Parameters](first: Parameters, second: Parameters) -> Parameters:
    """The product of two densities."""
    return jax.tree.map(jnp.add, first, second)


def summed_to(array: Any, whole: tuple[int, ...], shape: tuple[int, ...]) -> Array:
    """An array that broadcasts to `whole`, summed over the axes along which a parameter of `shape` stays the same."""
    axes = tuple(axis for axis, size in enumerate(shape) if size == 1)
    return jnp.broadcast_to(array, whole).sum(axis=axes, keepdims=True)

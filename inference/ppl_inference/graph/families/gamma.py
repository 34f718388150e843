"""Gamma priors on rates and precisions, and inverse Gamma priors on variances and scales."""

from collections.abc import Callable
from typing import Any, NamedTuple, Self

import jax
import jax.numpy as jnp
from jax import Array

from ppl_inference.graph.families.dirichlet import log_gammas
from ppl_inference.kernels.dirichlet import log_rising
from ppl_inference.runtime.compiling import compiled

# A vague prior's draw for an empty component may be beyond float32.
_MAX_LOG = 69.0


class Gamma(NamedTuple):
    """`x ** shape * exp(-rate * x)`, as a density of log x."""

    shape: Array
    rate: Array

    @classmethod
    def of_prior(cls, prior: Any, value: Array) -> Self:
        """An exponential distribution has a shape of 1."""
        parameters = (getattr(prior, "concentration", 1), prior.rate)
        return cls(*(jnp.broadcast_to(jnp.asarray(part, value.dtype), value.shape) for part in parameters))

    @classmethod
    def through(cls, likelihood: "Gamma", parameter: Callable[[Array], Array], value: Array) -> Self:
        """Each entry is a multiple of one element, or does not depend on the site."""
        ones = jnp.ones_like(value)
        multiple = jax.jvp(parameter, [ones], [ones])[1]
        return cls(jnp.where(multiple != 0, likelihood.shape, 0), likelihood.rate * multiple)

    def draw(self, stream: Any, position: Array, threaded: bool) -> Array:
        return _scaled(log_gammas(stream, self.shape, threaded), self.rate)

    def mean(self, position: Array) -> Array:
        return jnp.log(self.shape) - jnp.log(self.rate)

    def log_marginal(self, likelihood: "Gamma") -> Array:
        """The log of the likelihood's mean under this distribution."""
        stays = self.shape * jnp.log1p(likelihood.rate / self.rate)
        return (
            log_rising(self.shape, likelihood.shape)
            - stays
            - likelihood.shape * jnp.log(self.rate + likelihood.rate)
        )

    def gain(self, old: Array, new: Array) -> Array:
        """In log density. Both terms take one rounded ratio, so they cancel truly even for millions of observations."""
        ratio = jnp.where(new == old, 1, new / old)
        rise = jnp.where(jnp.isfinite(ratio), (ratio - 1) * old, new)
        return jnp.where(self.shape > 0, self.shape * jnp.log(ratio), 0) - self.rate * rise


class InverseGamma(Gamma):
    """The parameters are those of the reciprocal."""

    @classmethod
    def through(cls, likelihood: Gamma, parameter: Callable[[Array], Array], value: Array) -> Self:
        return super().through(likelihood, lambda reciprocal: parameter(1 / reciprocal), value)

    def draw(self, stream: Any, position: Array, threaded: bool) -> Array:
        return jnp.minimum(-super().draw(stream, position, threaded), _MAX_LOG)

    def mean(self, position: Array) -> Array:
        """The reciprocal of the reciprocal's mean, which exists for any shape."""
        return -super().mean(position)


@compiled
def _scaled(logs: Array, rate: Array) -> Array:
    return logs - jnp.log(rate)

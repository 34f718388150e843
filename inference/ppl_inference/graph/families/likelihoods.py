"""The distributions whose rate, precision or mean has a conjugate prior, and their sufficient statistics.

The arithmetic takes NumPy's arrays as well as JAX's, so that the search can use it without compiling.
"""

import operator
from collections.abc import Callable
from functools import reduce
from itertools import starmap
from typing import Any, NamedTuple, Self

import jax.numpy as jnp
import numpy as np
import numpyro.distributions as dist
from jax.scipy.special import gammaln, xlogy

from ppl_inference.graph.families.gamma import Gamma
from ppl_inference.graph.families.normal import Normal


class Statistics(NamedTuple):
    """The likelihood `rate ** shape * exp(-rate * (cost - pull * d + weight * d ** 2 / 2))`, which add over data.

    For a Normal the rate is the precision, and d is the mean's distance from the centre about which the statistics
    were taken. The other distributions have no mean, and so no `pull` or `weight`. The last axis runs over the
    coordinates of a vector, and has length 1 where they are all alike.
    """

    shape: Any
    cost: Any
    pull: Any = None
    weight: Any = None

    def moved(self, distance: Any) -> Self:
        """About a centre that lies so much further."""
        if self.pull is None:
            return self
        cost = self.cost - distance * (self.pull - self.weight * distance / 2)
        return self._replace(cost=cost.clip(min=0), pull=self.pull - self.weight * distance)

    def of_rate(self) -> Gamma:
        """With the mean at the centre."""
        return Gamma(self.shape, self.cost)

    def of_mean(self, rate: Any) -> Normal:
        return Normal(rate * self.weight, rate * self.pull)

    def log_likelihoods(
        self, log_rate: Any, rate: Any, distance: Any, width: int, product: Any = operator.matmul
    ) -> Any:
        """(row, component), from statistics by row and parameters by component, as products of matrices."""
        pairs = [(self.shape, log_rate), (self.cost, -rate)]
        if self.pull is not None:
            pairs += [(self.pull, rate * distance), (self.weight, -rate * distance**2 / 2)]

        def summed(left: Any, right: Any) -> Any:
            if left.shape[1] == right.shape[1] > 1:
                return product(left, right.T)
            totals = [side.sum(axis=1, keepdims=True) for side in (left, right)]
            return totals[0] * (totals[1].T * (width if left.shape[1] == right.shape[1] else 1))

        return reduce(operator.add, starmap(summed, pairs))


class Likelihood(NamedTuple):
    """A distribution whose rate is an `exposure` times the parameter that is learned.

    `statistics` takes the values, the exposures and the centre. `log_base` takes the first two, and gives the part
    of the log density that no parameter enters. `in_words` says what a Gamma's shape and rate gain.
    """

    rate: Callable[[Any], Any]
    location: Callable[[Any], Any] | None
    statistics: Callable[..., Statistics]
    log_base: Callable[[Any, Any], Any]
    in_words: tuple[str, str]


def _normal(value: Any, exposure: Any, centre: Any) -> Statistics:
    residual = value - centre
    return Statistics(0 * exposure + 0.5, exposure * residual**2 / 2, exposure * residual, exposure)


def _log(value: Any) -> Any:
    return np.log(value) if isinstance(value, np.ndarray) else jnp.log(value)


_NORMAL = Likelihood(
    lambda normal: jnp.asarray(normal.scale, float) ** -2,
    lambda normal: normal.loc,
    _normal,
    lambda value, exposure: jnp.log(exposure / (2 * np.pi)) / 2,
    ("half the number of {}", "half the squared residuals of {}"),
)

LIKELIHOODS: dict[type, Likelihood] = {
    dist.Normal: _NORMAL,
    dist.LogNormal: _NORMAL._replace(
        statistics=lambda value, exposure, centre: _normal(_log(value), exposure, centre),
        log_base=lambda value, exposure: _NORMAL.log_base(value, exposure) - jnp.log(value),
        in_words=("half the number of {}", "half the squared residuals of log {}"),
    ),
    dist.Poisson: Likelihood(
        lambda poisson: poisson.rate,
        None,
        lambda value, exposure, _: Statistics(value, exposure),
        lambda value, exposure: jnp.where(value < 0, -jnp.inf, xlogy(value, exposure) - gammaln(value + 1)),
        ("sum of {}", "exposure of {}"),
    ),
    dist.Exponential: Likelihood(
        lambda exponential: exponential.rate,
        None,
        lambda value, exposure, _: Statistics(0 * exposure + 1, exposure * value),
        lambda value, exposure: jnp.where(value < 0, -jnp.inf, jnp.log(exposure)),
        ("number of {}", "sum of {}"),
    ),
}

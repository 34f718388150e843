"""Dirichlet and Beta tables: their priors, and their log-probabilities given counts, drawn or at the mean."""

import math
from collections.abc import Callable, Mapping
from functools import partial
from typing import Any, NamedTuple, Self

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from scipy.special import gammaln

from ppl_inference.graph.expression import evaluate
from ppl_inference.graph.factor_graph import Table
from ppl_inference.kernels import dirichlet, streams
from ppl_inference.runtime.compiling import compiled, is_nested
from ppl_inference.runtime.host import compiled_unless_small, library
from ppl_inference.runtime.threads import num_shards, spread

# A `numpyro.param` has no prior. This one only keeps an unseen value from being impossible for ever.
PARAM_PRIOR = 1e-6
# The gamma sampler takes a second to compile, so tables are padded to these lengths and share it.
_LENGTHS, _MAX_SHORT_PIECES = (2**12, 2**17, 2**19), 8
# Times a shard's number, this is no process's number.
_SHARD_STREAMS = 2**16
# NumPy takes a millisecond for so many cells, about as long as a kernel would.
_MAX_MEANS_ON_HOST = 2**19


def concentration(table: Table, values: Mapping[str, Any]) -> Any:
    """A table's prior as (row, value)."""
    if table.prior is None:
        return np.broadcast_to(np.float32(PARAM_PRIOR), table.matrix)
    return evaluate([table.prior], values)[0].reshape(table.matrix)


def as_declared(table: Table, probabilities: Any) -> Any:
    """A table's rows in the shape of its site: a Beta site holds only the chance of a 1."""
    assert table.site is not None
    rows = probabilities.reshape(table.shape)
    return rows if table.site.event_shape else rows[..., 1]


def as_rows(table: Table, value: np.ndarray) -> np.ndarray:
    assert table.site is not None
    rows = value if table.site.event_shape else np.stack([1 - value, value], axis=-1)
    return rows.reshape(table.matrix)


class Dirichlet(NamedTuple):
    """As a `Family`, for a site whose rows spread Poisson rates, and which is therefore no table.

    Its position is the logs of gamma draws, whose sum keeps its `prior` whatever the data say.
    """

    concentration: Array
    prior: Array

    @classmethod
    def of_prior(cls, prior: Any, value: Array) -> Self:
        return cls(*[jnp.broadcast_to(prior.concentration, value.shape)] * 2)

    @classmethod
    def through(cls, likelihood: Any, parameter: Callable[[Array], Array], value: Array) -> Self:
        return cls(likelihood.shape, jnp.zeros_like(value))

    def draw(self, stream: Any, position: Array, threaded: bool) -> Array:
        totals = log_gammas(streams.apart(stream, _SHARD_STREAMS // 2), self.prior.sum(axis=-1), threaded)
        return jax.nn.log_softmax(log_gammas(stream, self.concentration, threaded)) + totals[..., None]

    def mean(self, position: Array) -> Array:
        shares = self.concentration / self.concentration.sum(axis=-1, keepdims=True)
        return jnp.log(shares * self.prior.sum(axis=-1, keepdims=True))


def host_log_marginal(prior: np.ndarray, counts: np.ndarray) -> float:
    """The sum of `dirichlet.log_marginal` over a small table. In float64, its terms need no care."""
    prior = np.broadcast_to(prior, counts.shape).astype(float)

    def rising(start: np.ndarray, count: np.ndarray) -> float:
        start, count = start[count > 0], count[count > 0]
        return float(np.sum(gammaln(start + count) - gammaln(start)))

    return rising(prior, counts) - rising(prior.sum(axis=1), counts.sum(axis=1))


def log_draw(stream: Any, prior: Array, counts: Array, shape: tuple[int, int], threaded: bool) -> Array:
    return _normalised(*_log_gamma_pieces(stream, prior, counts, shape, threaded), shape)


def log_gammas(stream: Any, shapes: Array, threaded: bool) -> Array:
    """The log of a gamma draw of rate 1 for each shape."""
    return _joined(*_log_gamma_pieces(stream, np.float32(0), shapes, shapes.shape, threaded), shapes.shape)


def _log_gamma_pieces(
    stream: Any, prior: Any, counts: Array, shape: tuple[int, ...], threaded: bool
) -> tuple[list[Array], int]:
    shards = num_shards(math.prod(shape))
    if shards > 1 and (short := -(-math.prod(shape) // _LENGTHS[1])) <= _MAX_SHORT_PIECES:
        shards = max(shards, short)  # a model's tables then share one length
    size = -(-math.prod(shape) // shards)
    length = size if is_nested() else min((n for n in _LENGTHS if n >= size), default=size)
    calls = [
        partial(_log_gamma, streams.apart(stream, number * _SHARD_STREAMS), piece, size)
        for number, piece in enumerate(_pieces(prior, counts, shape, shards, size, length))
    ]
    return spread(calls, threaded), size


@compiled_unless_small(_MAX_MEANS_ON_HOST, static_argnames="shape")
def log_mean(prior: Array, counts: Array, shape: tuple[int, int]) -> Array:
    """The log of a table's normalised counts plus prior."""
    mass = dirichlet.posterior(prior, counts.reshape(shape))
    return library(mass).log(mass / mass.sum(axis=1, keepdims=True)).ravel()


_log_gamma = compiled(dirichlet.log_gamma)


@compiled_unless_small(static_argnames=("shape", "shards", "size", "length"))
def _pieces(prior: Array, counts: Array, shape: Any, shards: int, size: int, length: int) -> list[Array]:
    mass = dirichlet.posterior(prior, counts.reshape(shape)).ravel().astype(float)
    pieces = (mass[number * size : (number + 1) * size] for number in range(shards))
    return [library(piece).pad(piece, (0, length - len(piece)), constant_values=1) for piece in pieces]


@compiled_unless_small(static_argnames=("shape", "size"))
def _joined(pieces: list[Array], size: int, shape: tuple[int, ...]) -> Array:
    xp = library(*pieces)
    logs = xp.concatenate([piece[:size] for piece in pieces])[: math.prod(shape)]
    return (logs if xp is np else jax.lax.optimization_barrier(logs)).reshape(shape)


@compiled_unless_small(static_argnames=("shape", "size"))
def _normalised(pieces: list[Array], size: int, shape: tuple[int, int]) -> Array:
    logs, xp = _joined(pieces, size, shape), library(*pieces)
    lowered = logs - logs.max(axis=1, keepdims=True)
    return (lowered - xp.log(xp.exp(lowered).sum(axis=1, keepdims=True))).ravel()

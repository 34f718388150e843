"""Dirichlet draws and marginal likelihoods, in logs: nearly half of a Dirichlet(0.01) is 0 in float32."""

from typing import Any

import jax.numpy as jnp
from jax import Array, lax

from ppl_inference.kernels import streams
from ppl_inference.kernels.chunks import add_at, chunk_size, flatwise, take
from ppl_inference.runtime.host import library


def posterior(prior: Array, counts: Array) -> Array:
    """A prior of 0 rules a value out, even if a chain's start has used it."""
    return library(prior, counts).where(prior == 0, 0, prior + counts) if jnp.ndim(prior) else prior + counts


def log_gamma(stream: Array, shapes: Array, size: Any) -> Array:
    """The log of a gamma draw for each of the first `size` shapes. A shape of 0 gives -inf; later entries mean nothing.

    Marsaglia and Tsang's method in lanes: each works through its own entries, and moves on when it accepts.
    """
    lanes = min(len(shapes), 2 * chunk_size(16), max(len(shapes) // 16, 256))

    def one_round(state: tuple[Array, Array, Array]) -> tuple[Array, Array, Array]:
        logs, places, number = state
        shape = lax.optimization_barrier(take(shapes, jnp.minimum(places, size - 1)))
        first, second = streams.uniform(streams.inner(stream, number), (2, lanes), shapes.dtype)
        log, rejected = lax.optimization_barrier(_propose(first, second, shape))
        logs = add_at(logs, jnp.minimum(places, size), jnp.where(rejected, 0, log))
        return logs, jnp.where(rejected | (places >= size), places, places + lanes), number + 1

    start = (jnp.zeros(len(shapes) + 1, shapes.dtype), jnp.arange(lanes), jnp.zeros((), jnp.uint32))
    return lax.while_loop(lambda state: state[1].min() < size, one_round, start)[0]


def _propose(first: Array, second: Array, shape: Array) -> tuple[Array, Array]:
    """A proposal's log, and whether it is rejected. A NaN is passed on, so that the loop always ends."""
    scale = jnp.where(shape < 1, shape + 1, shape) - 1 / 3
    t = lax.optimization_barrier(streams.normal(first) * lax.rsqrt(9 * scale))
    log_cube = 3 * jnp.log(1 + t)
    # The usual bound is normal^2 / 2 + scale * (1 - cube + log_cube), whose terms cancel for a large shape.
    series = -(t**4) * (3 / 4 - t * (3 / 5 - t * (1 / 2 - t * (3 / 7 - t * 3 / 8))))
    bound = scale * jnp.where(jnp.abs(t) < 0.1, series, log_cube - t * (3 - t * (3 / 2 - t)))
    # Given acceptance, `spare` is the log of a fresh uniform, and Gamma(a) is Gamma(a + 1) times U^(1/a).
    spare = jnp.log(1 - second) - bound
    shrink = jnp.where(shape == 0, -jnp.inf, jnp.where(shape < 1, spare / shape, 0))
    return jnp.log(scale) + log_cube + shrink, (t <= -1) | (spare > 0)


def log_rising(start: Array, count: Array) -> Array:
    """lgamma(start + count) - lgamma(start), to float32's relative precision even where both are huge."""
    empty = count == 0
    start = jnp.where(empty & (start < 1e-15), 1, start)  # nearer to 0, the gradient would be NaN
    end = start + count
    # Stirling's series needs arguments above 3: lift both, and take the extra factors off again.
    low, high = start + 3, end + 3
    lifted = (low - 0.5) * jnp.log1p(count / low) + count * (jnp.log(high) - 1) + _tail(high) - _tail(low)
    extra = jnp.log((end / start) * ((end + 1) * (end + 2) / ((start + 1) * (start + 2))))
    return jnp.where(empty, 0, lifted - extra)


def _tail(x: Array) -> Array:
    inverse = 1 / x
    square = inverse * inverse
    return inverse * (1 / 12 - square * (1 / 360 - square * (1 / 1260 - square / 1680)))


def log_marginal(concentration: Array, counts: Array) -> Array:
    """For each row, the log-probability of one sequence with these counts, the row integrated out."""
    concentration = jnp.broadcast_to(concentration, counts.shape)
    cells = flatwise(log_rising, concentration, counts).sum(axis=-1)
    return cells - log_rising(concentration.sum(axis=-1), counts.sum(axis=-1))

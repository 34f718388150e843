"""Dirichlet draws and marginal likelihoods, in logs: nearly half of a Dirichlet(0.01) is 0 in float32."""

import jax
import jax.numpy as jnp
from jax import Array, lax

from ppl_inference.kernels.chunks import take


def posterior(prior: Array, counts: Array) -> Array:
    """A prior of 0 rules a value out, even if a chain's start has used it."""
    return jnp.where(prior == 0, 0, prior + counts)


def sample(key: Array, concentration: Array) -> Array:
    """The log of a draw for each row. A concentration of 0 gives -inf."""
    logs = lax.optimization_barrier(log_gamma(key, concentration.ravel()))
    return jax.nn.log_softmax(logs.reshape(concentration.shape), axis=-1)


def log_gamma(key: Array, shape: Array) -> Array:
    """Marsaglia and Tsang's method on the whole array, and then again on the rejects alone."""
    first, boost, rest = jax.random.split(key, 3)
    raised = jnp.where(shape < 1, shape + 1, shape)  # Gamma(a) is Gamma(a + 1) times U^(1/a)
    batch = len(shape) // 16 + 8  # under 5% are rejected

    def retry(state: tuple[Array, Array, Array]) -> tuple[Array, Array, Array]:
        logs, waiting, round_number = state
        places = jnp.flatnonzero(waiting, size=batch, fill_value=len(shape))
        shapes = take(raised, jnp.minimum(places, len(shape) - 1))

        def again(inner: tuple[Array, Array, Array]) -> tuple[Array, Array, Array]:
            values, rejected, number = inner
            new, still = _propose(jax.random.fold_in(rest, number), shapes)
            return jnp.where(rejected, new, values), rejected & still, number + 1

        start = (jnp.zeros_like(shapes), places < len(shape), round_number)
        values, _, round_number = lax.while_loop(lambda inner: inner[1].any(), again, start)
        return (
            logs.at[places].set(values, mode="drop"),
            waiting.at[places].set(False, mode="drop"),
            round_number,
        )

    logs = lax.while_loop(lambda state: state[1].any(), retry, (*_propose(first, raised), 0))[0]
    shrink = jnp.log1p(-jax.random.uniform(boost, shape.shape, shape.dtype)) / shape
    return jnp.where(shape == 0, -jnp.inf, logs + jnp.where(shape < 1, shrink, 0))


def _propose(key: Array, shape: Array) -> tuple[Array, Array]:
    """A proposal's log, and whether it is rejected. A NaN is passed on, so that the loop always ends."""
    first, second = lax.optimization_barrier(jax.random.uniform(key, (2, len(shape)), shape.dtype))
    # Centred in its cell of the uniform grid, so that the normal is symmetric and finite.
    normal = jnp.sqrt(2) * lax.erf_inv(2 * first - 1 + jnp.finfo(shape.dtype).eps)
    scale = shape - 1 / 3
    t = normal * lax.rsqrt(9 * scale)
    log_cube = 3 * jnp.log1p(t)
    # The usual bound is normal^2 / 2 + scale * (1 - cube + log_cube), whose terms cancel for a large shape.
    series = -(t**4) * (3 / 4 - t * (3 / 5 - t * (1 / 2 - t * 3 / 7)))
    bound = scale * jnp.where(jnp.abs(t) < 0.05, series, log_cube - t * (3 - t * (3 / 2 - t)))
    return jnp.log(scale) + log_cube, (t <= -1) | (jnp.log1p(-second) > bound)


def log_rising(start: Array, count: Array) -> Array:
    """lgamma(start + count) - lgamma(start), to float32's relative precision even where both are huge."""
    empty = count == 0
    start = jnp.where(empty & (start == 0), 1, start)
    end = start + count
    # Stirling's series needs arguments above 3: lift both, and take the extra factors off again.
    low, high = start + 3, end + 3
    lifted = (low - 0.5) * jnp.log1p(count / low) + count * (jnp.log(high) - 1) + _tail(high) - _tail(low)
    extra = jnp.log((end / start) * ((end + 1) / (start + 1)) * ((end + 2) / (start + 2)))
    return jnp.where(empty, 0, lifted - extra)


def _tail(x: Array) -> Array:
    inverse = 1 / x
    square = inverse * inverse
    return inverse * (1 / 12 - square * (1 / 360 - square * (1 / 1260 - square / 1680)))


def log_marginal(concentration: Array, counts: Array) -> Array:
    """For each row, the log-probability of one sequence with these counts, the row integrated out."""
    concentration = jnp.broadcast_to(concentration, counts.shape)
    cells = log_rising(concentration, counts).sum(axis=-1)
    return cells - log_rising(concentration.sum(axis=-1), counts.sum(axis=-1))

"""Moving many independent numbers at once, from a function that gives each one's gain in log density."""

from collections.abc import Callable

import jax.numpy as jnp
from jax import Array, lax

from ppl_inference.kernels import streams

# The numbers are logs of scales and rates, so this spans a factor of 20,000. Each halving costs one evaluation.
_WIDTH = 10.0
# By then an interval is narrower than float32 can tell.
_MAX_SHRINKS = 100
_CLIMBING_STEPS = 60


def draw(stream: Array, start: Array, gain: Callable[[Array], Array]) -> Array:
    """Slice sampling by shrinkage, from an interval that lies at random about the start (Neal 2003)."""

    def uniforms(number: Array | int) -> Array:
        return streams.uniform(streams.inner(stream, number), (2, *start.shape), start.dtype)

    height, place = uniforms(0)
    level, low = jnp.log(1 - height), start - _WIDTH * place

    def shrink(state: tuple[Array, ...]) -> tuple[Array, ...]:
        number, found, is_done, low, high = state
        trial = low + (high - low) * uniforms(number)[0]
        is_inside = ~is_done & (gain(trial) >= level)
        low, high = jnp.where(trial < start, trial, low), jnp.where(trial < start, high, trial)
        return (
            number + 1,
            jnp.where(is_inside, trial, found),
            is_done | is_inside | (trial == start),
            low,
            high,
        )

    first: tuple[Array, ...] = (
        jnp.ones((), jnp.uint32),
        start,
        jnp.zeros(start.shape, bool),
        low,
        low + _WIDTH,
    )
    return lax.while_loop(lambda state: (state[0] < _MAX_SHRINKS) & ~state[2].all(), shrink, first)[1]


def climb(start: Array, gain: Callable[[Array], Array]) -> Array:
    """Towards a maximum: a step that gains is lengthened, and one that does not is halved and turned round."""

    def step(_: int, state: tuple[Array, ...]) -> tuple[Array, ...]:
        best, height, length = state
        new = gain(best + length)
        rises = new > height
        return (
            jnp.where(rises, best + length, best),
            jnp.where(rises, new, height),
            length * jnp.where(rises, 1.5, -0.5),
        )

    return lax.fori_loop(0, _CLIMBING_STEPS, step, (start, jnp.zeros_like(start), jnp.ones_like(start)))[0]

"""Random streams, named by two 32-bit words.

A counter-based generator gives independent numbers for any two distinct keys, so a new stream is an addition.
`jax.random.split` would add the generator's unrolled rounds to every kernel, and seconds to its compilation.
"""

from typing import Any

import jax
import numpy as np
from jax import Array

# Philox makes a uniform in a quarter of the time of the default generator.
_GENERATOR = "philox4x32" if jax.__version_info__ >= (0, 12) else "threefry2x32"
# A kernel may use this many streams from the one that it is given.
_ROOM = 2**20


def root(rng: np.random.Generator) -> np.ndarray:
    return rng.integers(2**32, size=2, dtype=np.uint32)


def for_use(stream: Any, sweep: Any, use: int) -> Any:
    """The stream for the `use`-th kernel of a sweep."""
    sweep = sweep.astype(np.uint32) if isinstance(sweep, Array) else np.uint32(sweep)
    return stream + sweep * np.array([1, 0], np.uint32) + np.array([0, use * _ROOM], np.uint32)


def apart(stream: Any, number: int) -> Any:
    """For a process or a shard: far enough from the others' for any number of sweeps that is ever run."""
    return stream + np.array([number * 0x9E3779B9 % 2**32, number * 0x85EBCA6B % 2**32], np.uint32)


def inner(stream: Array, number: Any) -> Array:
    return stream.at[1].add(jax.numpy.asarray(number, np.uint32))


def key(stream: Array) -> Array:
    """For use with `jax.random`."""
    return jax.random.wrap_key_data(stream, impl=_GENERATOR)


def uniform(stream: Array, shape: tuple[int, ...], dtype: Any = float) -> Array:
    # Without the barrier, the generator would be repeated inside every kernel that reads its numbers.
    return jax.lax.optimization_barrier(jax.random.uniform(key(stream), shape, dtype))


def normal(uniforms: Array) -> Array:
    """Each uniform is centred in its cell of the grid, so that the normal is symmetric and finite."""
    return 2**0.5 * jax.lax.erf_inv(2 * uniforms - 1 + np.finfo(uniforms.dtype).eps)

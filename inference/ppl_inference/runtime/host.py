"""Running a kernel's own code on NumPy arrays, where they are so small that compiling it could never pay."""

from collections.abc import Callable
from functools import wraps
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from ppl_inference.runtime import hardware
from ppl_inference.runtime.compiling import compiled, is_nested

# NumPy passes over so many numbers in a few microseconds.
SMALL = 2**13
_ARRAYS = (np.ndarray, np.generic, jax.Array)


def library(*arrays: Any) -> Any:
    """NumPy, unless one of the arrays is JAX's."""
    return jnp if any(isinstance(array, jax.Array) for array in arrays) else np


def on_host(function: Callable[..., Any], *args: Any) -> Any:
    """The function of NumPy arrays. Its results are as narrow as JAX's would be, and it gives no warning."""
    with np.errstate(all="ignore"):
        result = function(*jax.tree.map(lambda x: np.asarray(x) if isinstance(x, jax.Array) else x, args))
    return jax.tree.map(lambda array: np.asarray(array, jax.dtypes.canonicalize_dtype(array.dtype)), result)


def compiled_unless_small(limit: int = SMALL, **settings: Any) -> Callable[[Callable[..., Any]], Any]:
    """As `compiled`, for a function that takes either `library`, and whose time follows its arguments' size."""

    def decorated(function: Callable[..., Any]) -> Any:
        kernel = compiled(function, **settings)

        @wraps(function)
        def call(*args: Any) -> Any:
            return on_host(function, *args) if are_small(args, limit) else kernel(*args)

        return call

    return decorated


def are_small(arrays: Any, limit: int = SMALL) -> bool:
    """Whether a tree holds at most so many numbers, all of which the host can read at once."""
    if is_nested() or not hardware.current().is_cpu:
        return False
    leaves = [leaf for leaf in jax.tree.leaves(arrays) if isinstance(leaf, _ARRAYS)]
    return sum(leaf.size for leaf in leaves) <= limit and not any(
        isinstance(x, jax.core.Tracer) for x in leaves
    )

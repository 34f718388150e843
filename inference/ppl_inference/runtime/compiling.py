"""`jax.jit`, with the settings under which XLA's CPU backend runs these kernels fastest."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from functools import cache, partial, wraps
from typing import Any

import jax

from ppl_inference.runtime import hardware

# The kernels are loops of small steps. Handing those between threads halves the speed of the collapsed scan,
# so each kernel keeps to one core, and `parallel.spread` runs several kernels at once.
_CPU_OPTIONS = {
    "xla_disable_hlo_passes": "cpu-parallel-task-assigner",
    "xla_cpu_multi_thread_eigen": False,
    "xla_cpu_experimental_ynn_fusion_type": "",
    "xla_cpu_enable_concurrency_optimized_scheduler": False,
    "xla_cpu_prefer_vector_width": 512,
}
_nested = ContextVar("nested", default=False)


@contextmanager
def nested() -> Iterator[None]:
    """For calls that may be part of a caller's `jit`, where JAX allows no settings."""
    token = _nested.set(True)
    try:
        yield
    finally:
        _nested.reset(token)


def is_nested() -> bool:
    return _nested.get()


def compiled(function: Callable[..., Any] | None = None, /, **settings: Any) -> Any:
    """A decorator, with or without the keywords of `jax.jit`."""
    if function is None:
        return partial(compiled, **settings)

    @wraps(function)
    def traced(*args: Any, **kwargs: Any) -> Any:
        with nested():
            return function(*args, **kwargs)

    plain = jax.jit(function, **settings)
    tuned = cache(lambda: jax.jit(traced, compiler_options=_options(), **settings))

    @wraps(function)
    def call(*args: Any, **kwargs: Any) -> Any:
        return (plain if is_nested() else tuned())(*args, **kwargs)

    return call


@cache
def _options() -> dict[str, Any]:
    """XLA adds and retires settings without notice, and these only change the speed."""
    if not hardware.current().is_cpu:
        return {}
    if _are_known(_CPU_OPTIONS):
        return _CPU_OPTIONS
    return {name: value for name, value in _CPU_OPTIONS.items() if _are_known({name: value})}


def _are_known(options: dict[str, Any]) -> bool:
    try:
        jax.jit(lambda: 0, compiler_options=options).lower().compile()
    except jax.errors.JaxRuntimeError:
        return False
    return True

"""`jax.jit`, with the settings under which XLA's CPU backend runs these kernels fastest."""

import inspect
import threading
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from contextvars import ContextVar
from functools import cache, partial, wraps
from typing import Any

import jax

from ppl_inference.runtime import disk_cache, hardware, trace_cache

# The kernels are loops of small steps. Handing those between threads halves the speed of the collapsed scan,
# so each kernel keeps to one core, and `threads.spread` runs several kernels at once.
_CPU_OPTIONS = {
    "xla_disable_hlo_passes": "cpu-parallel-task-assigner",
    "xla_cpu_multi_thread_eigen": False,
    "xla_cpu_experimental_ynn_fusion_type": "",
    "xla_cpu_enable_concurrency_optimized_scheduler": False,
    "xla_cpu_prefer_vector_width": 512,
}
# At its highest level LLVM unrolls a loop over 16 or 32 lanes into scalar code, which halves the speed of a scan.
_SHORT_ROW_OPTIONS = {"xla_backend_optimization_level": 2}
_nested = ContextVar("nested", default=False)

# JAX keeps every kernel that it has compiled, for each set of shapes, and each holds memory mappings, of which
# Linux allows a process 65,530. A fit compiles 10 to 60 kernels.
MAX_KERNELS = 200
_num_kernels = 0


class _Compilation(threading.local):
    """Holds the cache on disk open from a kernel's tracing to the end of its first call. Later calls pay nothing."""

    scope: ExitStack | None = None

    def begin(self) -> None:
        global _num_kernels
        _num_kernels += 1
        if self.scope is None:
            self.scope = ExitStack()
            self.scope.enter_context(disk_cache.kernel_cache())

    def end(self) -> None:
        if self.scope is not None:
            self.scope.close()
            self.scope = None


_compilation = _Compilation()


def release_kernels() -> None:
    """Between jobs, drop the kernels in memory if there are many. Those needed again are read from disk.

    JAX can only drop all, since array operations outside any `jit` are compiled and kept too.
    """
    global _num_kernels
    if _num_kernels > MAX_KERNELS and not disk_cache.is_in_use():
        _num_kernels = 0
        jax.clear_caches()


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


def compiled(function: Callable[..., Any] | None = None, /, short_rows: bool = False, **settings: Any) -> Any:
    """A decorator, with or without the keywords of `jax.jit`. `short_rows` is for loops over single rows."""
    if function is None:
        return partial(compiled, short_rows=short_rows, **settings)

    @wraps(function)
    def traced(*args: Any) -> Any:
        _compilation.begin()
        with nested():
            return trace_cache.call(function, args) if _placement() else function(*args)

    plain = jax.jit(function, **settings)
    tuned = cache(lambda: jax.jit(traced, compiler_options=_options(short_rows), **_placement(), **settings))

    @wraps(function)
    def call(*args: Any, **kwargs: Any) -> Any:
        if is_nested():
            return plain(*args, **kwargs)
        if kwargs:  # JAX places only positional arguments
            (bound := inspect.signature(function).bind(*args, **kwargs)).apply_defaults()
            args = bound.args
        try:
            return tuned()(*args)
        finally:
            _compilation.end()

    return call


@cache
def _placement() -> dict[str, Any]:
    """With one device, every argument is said to lie on it.

    Results from the cache of traces are bound to their device, unlike other arrays, and JAX would compile a
    kernel again for each mixture of the two.
    """
    with jax.ensure_compile_time_eval():
        return {"in_shardings": jax.device_put(0).sharding} if jax.device_count() == 1 else {}


def _options(short_rows: bool) -> dict[str, Any]:
    wanted = _CPU_OPTIONS | (_SHORT_ROW_OPTIONS if short_rows else {})
    return {name: value for name, value in wanted.items() if name in _known_options()}


@cache
def _known_options() -> set[str]:
    """XLA adds and retires settings without notice, and these only change the speed."""
    if not hardware.current().is_cpu:
        return set()
    every = _CPU_OPTIONS | _SHORT_ROW_OPTIONS
    return set(every) if _are_known(every) else {name for name in every if _are_known({name: every[name]})}


def _are_known(options: dict[str, Any]) -> bool:
    try:
        jax.jit(lambda: 0, compiler_options=options).lower().compile()
    except jax.errors.JaxRuntimeError:
        return False
    return True

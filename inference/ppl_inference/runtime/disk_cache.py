"""Keeping compiled kernels on disk, without taking over the user's JAX.

JAX has one cache on disk for the whole process. So it is pointed at our folder only while our own code compiles,
and never if the user has given it a folder.
"""

import threading
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import jax
from jax.experimental.compilation_cache.compilation_cache import reset_cache

_MIN_COMPILE_SECONDS = 0.005

_lock = threading.Lock()
_folder: str | None = None
_num_users = 0
_displaced: dict[str, Any] = {}


def keep_kernels_in(folder: str | None) -> None:
    global _folder
    _folder = folder


@contextmanager
def kernel_cache() -> Iterator[None]:
    """What compiles in this block is kept in the folder. Blocks may nest, and overlap between threads."""
    global _num_users
    with _lock:
        if not _displaced and (wanted := _wanted_settings()):
            _displaced.update(_swap(wanted))
        _num_users += 1
    try:
        yield
    finally:
        with _lock:
            _num_users -= 1
            if _displaced and not _num_users:
                _swap(_displaced)
                _displaced.clear()


def _wanted_settings() -> dict[str, Any]:
    # Processes that share a fit use no folder at all, since they have hung in their sums on kernels loaded from one.
    if jax.distributed.is_initialized():
        return {"jax_enable_compilation_cache": False}
    if _folder is None or jax.config.jax_compilation_cache_dir is not None:
        return {}
    return {
        "jax_compilation_cache_dir": _folder,
        "jax_persistent_cache_min_compile_time_secs": _MIN_COMPILE_SECONDS,
    }


def folder_in_use() -> str | None:
    """Our folder, if what compiles now is kept there."""
    is_ours = jax.config.jax_enable_compilation_cache and jax.config.jax_compilation_cache_dir == _folder
    return _folder if is_ours else None


def is_in_use() -> bool:
    return _num_users > 0


@contextmanager
def settings(values: dict[str, Any]) -> Iterator[None]:
    """JAX has these settings in the block, and the user's own again after it."""
    earlier = _swap(values)
    try:
        yield
    finally:
        _swap(earlier)


def _swap(values: dict[str, Any]) -> dict[str, Any]:
    """Gives the values that the settings had."""
    earlier = {name: getattr(jax.config, name) for name in values}
    for name, value in values.items():
        jax.config.update(name, value)
    reset_cache()  # JAX would otherwise go on with the folder that it opened first
    return earlier

"""The folder in which compiled kernels are kept between runs."""

import os
from contextlib import suppress
from pathlib import Path

import jax

_CACHE_BYTES = 2**29


def use_compilation_cache() -> None:
    """In a folder made for this user alone. One that others can write is not used: loaded code is run.

    PPL_MODELS_CACHE names another folder, or turns the cache off if empty. JAX's own setting comes first.
    """
    chosen = os.environ.get("PPL_MODELS_CACHE")
    if chosen == "" or jax.config.jax_compilation_cache_dir is not None:
        return
    with suppress(OSError, RuntimeError):
        folder = Path(
            chosen or Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache", "ppl-models")
        )
        folder.mkdir(mode=0o700, parents=True, exist_ok=True)
        status = folder.stat()
        if hasattr(os, "getuid") and (status.st_uid != os.getuid() or status.st_mode & 0o022):
            return
        _trim(folder)
        jax.config.update("jax_compilation_cache_dir", str(folder))
        jax.config.update("jax_persistent_cache_min_compile_time_secs", 0.02)


def _trim(folder: Path) -> None:
    """Once a process: JAX's own limit would scan the folder for every new entry."""
    entries = [(path.stat(), path) for path in folder.glob("*-cache")]
    total = sum(status.st_size for status, _ in entries)
    for status, path in sorted(entries, key=lambda entry: entry[0].st_mtime):
        if total > _CACHE_BYTES:
            path.unlink(missing_ok=True)
            total -= status.st_size

"""The folder in which traced and compiled kernels are kept between runs."""

import os
import sys
import zlib
from contextlib import suppress
from functools import cache
from pathlib import Path

from ppl_inference import keep_kernels_in, release_kernels
from ppl_models.forks import check_not_forked

if sys.version_info >= (3, 14):
    from compression import zstd
else:
    from backports import zstd

# Every process looks at each entry's dates, so their number is limited too.
_CACHE_BYTES, _CACHE_ENTRIES = 2**29, 4000
_ZSTD_MAGIC = b"\x28\xb5\x2f\xfd"


def use_compilation_cache() -> None:
    """Call this before any work that may compile. It also lets go of kernels that have piled up in memory.

    PPL_MODELS_CACHE names another folder, or turns the cache off if empty. JAX's own setting comes first.
    """
    check_not_forked()
    release_kernels()
    keep_kernels_in(_folder(os.environ.get("PPL_MODELS_CACHE"), os.environ.get("XDG_CACHE_HOME")))


@cache
def _folder(chosen: str | None, caches: str | None) -> str | None:
    """A folder made for this user alone. One that others can write is not used, since loaded code is run."""
    with suppress(OSError, RuntimeError):
        if chosen != "":
            folder = Path(chosen or Path(caches or Path.home() / ".cache", "ppl-models")).absolute()
            folder.mkdir(mode=0o700, parents=True, exist_ok=True)
            status = folder.stat()
            if not hasattr(os, "getuid") or (status.st_uid == os.getuid() and not status.st_mode & 0o022):
                tidy(folder)
                return str(folder)
    return None


def tidy(folder: Path) -> None:
    """Remove a full folder's least recently used entries, and damaged ones, which JAX would never replace.

    This runs once in a process, and reads only the entries that have changed since it last ran.
    """
    stamp = folder / "checked"
    last_check = stamp.stat().st_mtime if stamp.exists() else 0
    stamp.touch()
    entries = []
    for path in folder.glob("*-cache"):
        with suppress(FileNotFoundError):  # another process is tidying too
            status = path.stat()
            if status.st_ctime < last_check or _is_whole(path.read_bytes()):
                entries.append((max(status.st_atime, status.st_mtime), status.st_size, path))
            else:
                path.unlink()
    total = sum(size for _, size, _ in entries)
    for number, (_, size, path) in enumerate(sorted(entries)):
        if total > _CACHE_BYTES or len(entries) - number > _CACHE_ENTRIES:
            path.unlink(missing_ok=True)
            total -= size


def _is_whole(entry: bytes) -> bool:
    """JAX compresses with Zstandard where that is installed, and otherwise with zlib."""
    try:
        (zstd if entry.startswith(_ZSTD_MAGIC) else zlib).decompress(entry)
    except (zlib.error, zstd.ZstdError):
        return False
    return True

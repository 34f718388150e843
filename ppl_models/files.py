"""Writing output files so that no file of the user's is lost, and an earlier result is never left damaged."""

import errno
import os
import secrets
import shutil
import socket
import tempfile
import time
import zlib
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import NamedTuple

from ppl_models.errors import InputError

type Location = str | os.PathLike[str]

# Figures and graphs carry this in their metadata, so that a later run knows them from the user's own.
SIGNATURE = "written by ppl-models"
FORMAT_ATTRIBUTE = "ppl_models_format"

_PARTIAL = ".ppl-models-partial"
_HOST = f"{zlib.crc32(socket.gethostname().encode()):08x}"
_ABANDONED_SECONDS = 86_400
_BLOCK_BYTES = 4096


class Kind(NamedTuple):
    """A kind of output. A new one may replace an earlier one of its kind, and no other file."""

    name: str
    recognises: Callable[[Path], bool]


def _head(path: Path) -> bytes:
    with path.open("rb") as file:
        return file.read(_BLOCK_BYTES)


def _is_fit(path: Path) -> bool:
    import h5py

    with suppress(OSError), h5py.File(path) as file:
        return FORMAT_ATTRIBUTE in file.attrs
    return False


def _is_message_table(path: Path) -> bool:
    import polars as pl

    with suppress(pl.exceptions.PolarsError), path.open("rb") as file:
        return list(pl.read_parquet_schema(file))[:3] == ["id", "parent_id", "thread_id"]
    return False


def _is_signed(path: Path) -> bool:
    with path.open("rb") as file:
        return any(SIGNATURE.encode() in line for line in file)


def table_starting(*columns: str) -> Kind:
    """A CSV file whose header opens with these columns."""
    wanted = [name.encode() for name in columns]
    return Kind("table", lambda path: _head(path).splitlines()[0].split(b",")[: len(wanted)] == wanted)


FIT = Kind("fit", _is_fit)
MESSAGES = Kind("message table", _is_message_table)
REPORT = Kind("report", lambda path: " · ppl-models</title>".encode() in _head(path))
COMPARISON = table_starting("model")
FIGURE = Kind("figure", _is_signed)
GRAPH = Kind("graph", _is_signed)


def check_replaceable(path: Location, kind: Kind, overwrite: bool = False) -> None:
    """Fail now, rather than after the work, if `path` cannot be written or holds something of another kind."""
    check_writable(path)
    path = Path(path)
    if not overwrite and path.exists() and path.stat().st_size and not kind.recognises(path):
        raise InputError(
            f"{path} exists, and is not a {kind.name} that ppl-models wrote. "
            "Choose another name, or pass --overwrite (overwrite=True in Python)."
        )


def check_writable(path: Location, size: int = _BLOCK_BYTES) -> None:
    """Fail now, rather than after the work, if `size` bytes cannot be written to `path`."""
    if Path(path).is_dir():
        raise InputError(f"{path} is a folder; name a file in it.")
    if Path(path).exists() and not Path(path).is_file():  # `replacing` would put a file in its place
        raise InputError(f"{path} is a pipe or a device; name a file.")
    folder = Path(path).resolve().parent
    try:
        _remove_abandoned(folder)
        free = shutil.disk_usage(folder)
        if free.total and free.free < size:  # some network disks report no sizes
            raise OSError(errno.ENOSPC, f"the disk has only {free.free / 1e6:,.1f} MB free")
        with tempfile.TemporaryFile(dir=folder, buffering=0) as trial:
            # Quotas and limits on a file's size show only when the room is asked for.
            trial.truncate(size)
            trial.write(bytes(_BLOCK_BYTES))
    except OSError as error:
        amount = f"about {size / 1e6:,.1f} MB to " if size > _BLOCK_BYTES else ""
        raise InputError(f"cannot write {amount}{path}: {error.strerror}. Choose another place.") from error


_being_written: set[Path] = set()


@contextmanager
def replacing(path: Location) -> Iterator[Path]:
    """Yield a temporary path that takes the place of `path` once the block has succeeded."""
    check_writable(path)
    target = Path(path).resolve()
    partial = target.with_name(f"{_PARTIAL}-{_HOST}-{os.getpid()}-{secrets.token_hex(4)}{Path(path).suffix}")
    _being_written.add(partial)
    try:
        partial.touch(exist_ok=False)
        if target.exists():  # before the writing, so that a private file is never open to others
            partial.chmod(target.stat().st_mode | 0o600)
        yield partial
        with partial.open("rb+") as written:
            os.fsync(written.fileno())
        if target.exists():
            shutil.copymode(target, partial)
        partial.replace(target)
    except OSError as error:
        if error.errno is None:
            raise
        raise OSError(error.errno, error.strerror, str(path)) from error
    finally:
        partial.unlink(missing_ok=True)
        _being_written.discard(partial)


def discard_partial_files() -> None:
    """For a process that is about to end without unwinding."""
    for partial in list(_being_written):
        with suppress(OSError):
            partial.unlink()


def _remove_abandoned(folder: Path) -> None:
    """What a killed process was writing."""
    for partial in folder.glob(f"{_PARTIAL}-*-*-*"):
        with suppress(OSError, ValueError):
            host, process = partial.name.removeprefix(_PARTIAL).split("-")[1:3]
            written = partial.stat().st_mtime
            stale = time.time() - written > _ABANDONED_SECONDS
            if partial not in _being_written and (stale or (host == _HOST and _has_ended(int(process)))):
                partial.unlink()


def _has_ended(process: int) -> bool:
    import psutil

    try:  # in a container, every run has the same number
        return process == os.getpid() or psutil.Process(process).status() == psutil.STATUS_ZOMBIE
    except psutil.Error as error:
        return isinstance(error, psutil.NoSuchProcess)

"""Keeping the text and the tokens of a large corpus on disk.

They are written to temporary files that have no name, and mapped back, so they stay ordinary columns and arrays. A
mapped page takes memory from when it is read until `release`. A pass over a whole corpus therefore goes through
`pieces`, and holds one piece at a time. Nothing here touches the disk for a corpus of one piece.
"""

import ctypes
import gc
import itertools
import mmap
import tempfile
import threading
import weakref
from collections.abc import Callable, Collection, Iterable, Iterator
from contextlib import contextmanager, suppress
from typing import IO, Any

import numpy as np
import polars as pl
import pyarrow as pa

from ppl_inference import trim_heap
from ppl_models.errors import InputError

PIECE_BYTES = 64 * 2**20
PIECE_ENTRIES = 2**22

_mapped: weakref.WeakSet[mmap.mmap] = weakref.WeakSet()
_loans: list["_Loan"] = []
_lock = threading.Lock()


def release() -> None:
    """Give back the memory of all mapped pages. They are read again when they are needed."""
    with _lock:
        _loans[:] = [loan for loan in _loans if loan.is_open]
        files = list(_mapped) if hasattr(mmap, "MADV_DONTNEED") else []
    for file in files:
        with suppress(OSError):  # locked memory stays where it is
            file.madvise(mmap.MADV_DONTNEED)


def tidy() -> None:
    """Between the stages of work on a large corpus, also give back what the allocators have kept of its pieces."""
    if _mapped:
        gc.collect()
        release()
        pa.default_memory_pool().release_unused()
        trim_heap()


def pieces(size: int) -> Iterator[slice]:
    """Slices that cover an array. There is always at least one."""
    return _slices([*range(0, max(size, 1), PIECE_ENTRIES), size])


def runs(sizes: np.ndarray, limit: int) -> Iterator[slice]:
    """Slices of rows whose `sizes` add up to about `limit`. There is always at least one."""
    if sizes.sum() <= limit:
        return _slices([0, len(sizes)])
    cuts = np.flatnonzero(np.diff(np.cumsum(sizes, dtype=np.int64) // limit)) + 1
    return _slices([0, *cuts.tolist(), len(sizes)])


def is_large(values: pl.Series | pl.DataFrame) -> bool:
    return values.estimated_size() > PIECE_BYTES


def text_pieces(texts: pl.Series) -> Iterator[slice]:
    if texts.dtype != pl.String or not is_large(texts):
        return _slices([0, len(texts)])
    return runs(texts.str.len_bytes().fill_null(0).to_numpy(), PIECE_BYTES)


def pieces_among(texts: pl.Series, rows: np.ndarray) -> Iterator[slice]:
    """Slices of sorted `rows`, for a piece of the texts at a time. Even a few rows may lie on every page."""
    return (slice(*np.searchsorted(rows, [piece.start, piece.stop]).tolist()) for piece in text_pieces(texts))


def frame_pieces(frame: pl.DataFrame) -> Iterator[pl.DataFrame]:
    count = int(frame.estimated_size() // PIECE_BYTES) + 1
    return (frame[rows] for rows in _slices([len(frame) * number // count for number in range(count + 1)]))


def _slices(edges: list[int]) -> Iterator[slice]:
    for start, stop in itertools.pairwise(edges):
        yield slice(start, stop)
        if len(edges) > 2:
            release()


def written(write: Callable[[IO[bytes]], Any]) -> np.ndarray:
    """The bytes that `write` puts in a file, mapped."""
    with _explained(), tempfile.TemporaryFile() as file:
        write(file)
        return _map(file)


@contextmanager
def _explained() -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise InputError(
            f"a corpus of this size is kept on disk, and {tempfile.gettempdir()} cannot take it ({error}). "
            "Set TMPDIR to a folder with more room."
        ) from error


def _map(file: IO[bytes]) -> np.ndarray:
    file.flush()
    mapped = mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ)
    with _lock:
        _mapped.add(mapped)
    return np.frombuffer(mapped, np.uint8)


class Tape:
    """An array that is written a part at a time, within a `with` block. It moves to disk when it passes one piece."""

    def __init__(self) -> None:
        self._parts: list[np.ndarray] = []
        self._file: IO[bytes] | None = None

    def __enter__(self) -> "Tape":
        return self

    def __exit__(self, *_: object) -> None:
        if self._file is not None:
            with suppress(OSError):  # a full disk has been reported already
                self._file.close()

    def add(self, part: np.ndarray) -> None:
        self._parts.append(part)
        if self._file or (len(self._parts) > 1 and sum(map(len, self._parts)) > PIECE_ENTRIES):
            with _explained():
                self._file = self._file or tempfile.TemporaryFile()  # noqa: SIM115
                self._file.writelines(np.ascontiguousarray(waiting).data for waiting in self._parts)
                self._file.flush()
            self._parts = [part[:0].copy()]

    def array(self) -> np.ndarray:
        if self._file is not None:
            return _map(self._file).view(self._parts[0].dtype).reshape(-1, *self._parts[0].shape[1:])
        return self._parts[0] if len(self._parts) == 1 else np.concatenate(self._parts)


def concatenated(parts: Iterable[np.ndarray]) -> np.ndarray:
    """As `np.concatenate`, of parts of one type. A long result lies on disk, and cannot be written to."""
    with Tape() as tape:
        for part in parts:
            tape.add(part)
        return tape.array()


def taken(table: np.ndarray, index: np.ndarray) -> np.ndarray:
    """`table[index]`, for a long index."""
    return concatenated(table.take(index[piece]) for piece in pieces(len(index)))


def tally(index: np.ndarray, size: int) -> np.ndarray:
    """How often each number below `size` occurs. Over a whole array, NumPy would first copy it to twice its size."""
    return np.sum([np.bincount(index[piece], minlength=size) for piece in pieces(len(index))], axis=0)


class Shelf:
    """Frames, whose columns of text move to disk whenever those in memory pass one piece."""

    def __init__(self) -> None:
        self.frames: list[pl.DataFrame] = []
        self._waiting: dict[int, float] = {}

    def add(self, frame: pl.DataFrame, stays: bool = False) -> None:
        if not stays:
            self._waiting[len(self.frames)] = frame.estimated_size()
        self.frames.append(frame)
        if sum(self._waiting.values()) > PIECE_BYTES:
            for number, moved in zip(self._waiting, _on_disk([self.frames[n] for n in self._waiting])):
                self.frames[number] = moved
            self._waiting.clear()


def shelved(frames: Iterable[pl.DataFrame]) -> list[pl.DataFrame]:
    shelf = Shelf()
    for frame in frames:
        shelf.add(frame)
    return shelf.frames


def moved_to_disk(table: pl.DataFrame, but: Collection[str]) -> pl.DataFrame:
    """With all columns of text on disk, `but` for those, if they pass one piece."""
    if not is_large(others := table.drop(but)):
        return table
    return table.with_columns(pl.concat(shelved(frame_pieces(others))))


def _on_disk(frames: list[pl.DataFrame]) -> list[pl.DataFrame]:
    """One file holds them all, since each mapped file stays open."""
    texts = [pl.DataFrame([column for column in frame if column.dtype == pl.String]) for frame in frames]
    edges = [0]

    def write(file: IO[bytes]) -> None:
        for frame in texts:
            frame.write_ipc_stream(file, compat_level=pl.CompatLevel.newest())
            edges.append(file.tell())

    loan = _Loan(pa.py_buffer(written(write)))
    tables = (
        pa.ipc.open_stream(loan.content[start:stop]).read_all() for start, stop in itertools.pairwise(edges)
    )
    moved = [
        frame.with_columns(loan.column(name, table[name]) for name in table.column_names)
        for frame, table in zip(frames, tables)
    ]
    with _lock:
        _loans.append(loan)
    release()
    return moved


class _Loan:
    """Holds a mapped file for as long as Polars has columns in it.

    Whoever lets go of it last needs the interpreter's lock, and a thread of Polars that waited for that could hang
    the program. So each column carries a byte from a pool of this loan's own, which is empty once all are gone.
    """

    def __init__(self, content: pa.Buffer) -> None:
        self.content, self._pool = content, pa.proxy_memory_pool(pa.system_memory_pool())
        ctypes.pythonapi.Py_IncRef(ctypes.py_object(self._pool))  # at exit, a column may outlast this module

    def column(self, name: str, texts: pa.ChunkedArray) -> pl.Series:
        mark = pa.allocate_buffer(1, memory_pool=self._pool)
        chunks = [
            pa.Array.from_buffers(texts.type, len(chunk), [*chunk.buffers(), mark], chunk.null_count)
            for chunk in texts.chunks
        ]
        return pl.Series(name, pa.chunked_array(chunks, texts.type))

    @property
    def is_open(self) -> bool:
        return self._pool.bytes_allocated() > 0

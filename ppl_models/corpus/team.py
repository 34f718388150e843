"""The processes that make one corpus together, each from its own threads.

What preprocessing learns, it learns from counts that are added over the team, so the shares make up the corpus that
one process would make of all the threads. A team of one has nothing to exchange.
"""

import io
import itertools
import json
import os
import zlib
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
import polars as pl

from ppl_models.corpus.arrays import Ints, factorise
from ppl_models.corpus.threads import is_post
from ppl_models.errors import InputError
from ppl_models.reading import spilling
from ppl_models.reading.ids import ID_COLUMNS

if TYPE_CHECKING:
    from ppl_inference import Cluster

_FRAME, _ARRAY, _PLAIN = b"f", b"a", b"p"


@dataclass(frozen=True)
class Team:
    """All members must make the same calls in the same order. Values are arrays, frames or plain JSON."""

    cluster: "Cluster | None" = None

    @property
    def index(self) -> int:
        return self.cluster.index if self.cluster else 0

    @property
    def size(self) -> int:
        return self.cluster.size if self.cluster else 1

    def send(self, value: Any, sender: int, receiver: int | None = None) -> Any:
        """The sender's value on the receiver, or on all, and None elsewhere."""
        if self.cluster is None or sender == receiver:
            return value if self.index == sender else None
        message = self.cluster.send(_packed(value) if self.index == sender else b"", sender, receiver)
        if receiver not in (None, self.index):
            return None
        return value if self.index == sender else _unpacked(message)

    def stream(self, values: Iterable[Any], sender: int, receiver: int) -> Iterator[Any]:
        """The sender's values on the receiver, one at a time. All members must run through the result."""
        waiting = iter(values if self.index == sender else ())
        while self.send((value := next(waiting, None)) is not None, sender):
            if (received := self.send(value, sender, receiver)) is not None:
                yield received

    def each[T](self, value: T) -> list[T]:
        if self.cluster is None:
            return [value]
        messages = enumerate(self.cluster.exchange(_packed(value)))
        return [value if sender == self.index else _unpacked(message) for sender, message in messages]

    def total(self, array: Any) -> Any:
        return array if self.cluster is None else np.sum(self.each(np.asarray(array)), axis=0)

    def joined[T: (np.ndarray, pl.DataFrame, pl.Series)](self, part: T) -> T:
        """The members' rows, in their order."""
        if self.cluster is None:
            return part
        if isinstance(part, pl.Series):
            return self.joined(part.to_frame()).to_series()
        if isinstance(part, pl.DataFrame):
            return pl.concat(self.each(part), how="diagonal_relaxed")
        return np.concatenate(self.each(part))

    def place(self, size: int) -> slice:
        """Where this member's `size` rows stand among all."""
        first = sum(self.each(int(size))[: self.index])
        return slice(first, first + size)

    def coded(self, strings: pl.Series) -> tuple[Ints, pl.Series]:
        """As `factorise`, with one numbering for all members."""
        codes, own = factorise(strings)
        if self.cluster is None:
            return codes, own
        every, distinct = factorise(self.joined(own))
        return np.append(every[self.place(len(own))], np.int32(-1))[codes], distinct

    def merged(self, strings: list[str]) -> tuple[Ints, list[str]]:
        """As `coded`, of a list."""
        codes, distinct = self.coded(pl.Series(strings, dtype=pl.String))
        return codes, distinct.to_list()

    def counted(self, counts: Mapping[str, int]) -> dict[str, int]:
        """The members' counts, added up."""
        totals: Counter[str] = Counter()
        for part in self.each(dict(counts)):
            totals.update(part)
        return dict(totals)

    def agrees(self, fact: object) -> bool:
        """Whether it prints alike on all members."""
        return self.cluster is None or len({*self.each(repr(fact))}) == 1

    def reads(self, source: Any) -> bool:
        """Whether this member has messages of its own to read: not None, and not the files of the first member."""
        if self.cluster is None:
            return True
        given = source if isinstance(source, list | tuple) else [source]
        paths = [Path(item).expanduser() for item in given if isinstance(item, str | os.PathLike)]
        names, sizes = [str(path) for path in paths], [_size(path) for path in paths]
        first_names, first_sizes = self.send([names, sizes], sender=0)
        # Machines may each hold their own part under one name, or lack the files altogether.
        is_same = (
            len(paths) == len(given) and names == first_names and (sizes == first_sizes or not any(sizes))
        )
        return self.index == 0 or not (source is None or is_same)

    def without_copies(self, table: pl.DataFrame) -> pl.DataFrame:
        """Nothing, on a member that has read the same messages as the first."""
        if self.cluster is None:
            return table
        outline = table.select("id", "created", pl.col("text").str.len_bytes()).hash_rows().to_numpy()
        marks = self.each(zlib.crc32(outline))
        return table.clear() if self.index and marks[self.index] == marks[0] else table

    def divided(self, table: pl.DataFrame) -> pl.DataFrame:
        """This member's threads of an ordered table: its own or, if only the first member has any, a share of those."""
        if self.cluster is None:
            return table
        heights = self.each(len(table))
        if not any(heights[1:]):
            return self._dealt(table)
        if not all(heights):
            raise InputError(
                f"process {heights.index(0)} has no threads of its own, and others have. Give all processes the "
                "same input, or each its own."
            )
        return self._apart(pl.concat([self.joined(table.clear()), table], how="diagonal_relaxed"))

    def _dealt(self, table: pl.DataFrame) -> pl.DataFrame:
        posts = np.flatnonzero(is_post(table))
        check_enough_threads(self.send(len(posts), sender=0), self.size)
        shares = [table] * self.size
        if self.index == 0:
            sizes = table["text"].str.len_bytes().fill_null(0).to_numpy()
            edges = even_shares(posts, np.cumsum(sizes, dtype=np.int64), self.size)
            shares = [table[start:stop] for start, stop in itertools.pairwise(edges)]
        received = [
            spilling.shelved(self.stream(spilling.frame_pieces(shares[receiver]), 0, receiver))
            for receiver in range(1, self.size)
        ]
        return pl.concat(received[self.index - 1]) if self.index else shares[0]

    def _apart(self, table: pl.DataFrame) -> pl.DataFrame:
        """Rows that only reading has numbered get their member's position before their ids, as those of files do."""
        if table["id"].str.starts_with("row-").all():
            renamed = ID_COLUMNS if table["thread_id"].equals(table["id"]) else ("id", "parent_id")
            table = table.with_columns((f"{self.index + 1}:" + pl.col(name)).alias(name) for name in renamed)
        for kind, ids in (("thread", table["thread_id"].filter(is_post(table))), ("message", table["id"])):
            every = self.joined(ids)
            if every.n_unique() < len(every):
                raise InputError(
                    f"several processes have read a {kind} with the id {every.filter(every.is_duplicated())[0]!r}. "
                    "Give each whole threads with ids of their own, or give all processes the same input."
                )
        return table


ALONE = Team()


def check_enough_threads(num_threads: int, count: int) -> None:
    if num_threads < count:
        raise InputError(f"{count} processes need as many threads, and there are {num_threads}.")


def even_shares(posts: np.ndarray, ends: np.ndarray, count: int) -> list[int]:
    """The rows that cut a table into `count` runs of whole threads. `ends` is the running total of the rows' sizes."""
    steps = np.arange(count)
    cuts = np.searchsorted(np.append(0, ends)[posts], steps * ends[-1] / count)
    cuts = np.minimum(np.maximum.accumulate(cuts - steps), len(posts) - count) + steps
    return [*posts[cuts].tolist(), len(ends)]


def _size(path: Path) -> int:
    return sum(file.stat().st_size for file in (path, *path.rglob("*")) if file.is_file())


def _packed(value: Any) -> bytes:
    stream = io.BytesIO()
    if isinstance(value, pl.DataFrame):
        stream.write(_FRAME)
        value.write_ipc_stream(stream)
    elif isinstance(value, np.ndarray):
        stream.write(_ARRAY)
        np.save(stream, value, allow_pickle=False)
    else:
        stream.write(_PLAIN + json.dumps(value).encode())
    return stream.getvalue()


def _unpacked(message: bytes) -> Any:
    readers: dict[bytes, Any] = {_FRAME: pl.read_ipc_stream, _ARRAY: np.load, _PLAIN: json.load}
    return readers[message[:1]](io.BytesIO(message[1:]))

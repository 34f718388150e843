"""From paths and frames to a table of messages for each table in them."""

import os
from collections import Counter, deque
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import replace
from itertools import chain
from pathlib import Path
from typing import Any

import polars as pl

from ppl_models.errors import InputError
from ppl_models.reading.columns import key
from ppl_models.reading.fields import to_messages
from ppl_models.reading.formats import file_tables
from ppl_models.reading.formats.frames import frame_table
from ppl_models.reading.markup import TooManyTags
from ppl_models.reading.options import Options
from ppl_models.reading.records import Table
from ppl_models.reading.sources import NoMessages, Source, check_encoding, find_files
from ppl_models.reading.wide import split_posts


def load(
    sources: Iterable[Any], format: str | None, encoding: str | None, options: Options, counts: Counter[str]
) -> list[tuple[str, pl.DataFrame]]:
    check_encoding(encoding)
    paths, frames = _paths_and_frames(sources)
    loaded, passed_over, seen = [], [], set[str]()
    with ExitStack() as opened:
        given = [frame_table(frame, counts) for frame in frames]
        files = [file for path in paths for file in find_files(Source(path, counts, encoding), opened)]
        for table in chain(given, file_tables(files, format, options.columns)):
            try:
                with _errors_in(table.name):
                    frame = _rows(table, options, counts)
                    seen.update(map(key, frame.columns))
                    loaded += [(table.name, part) for part in _messages(table, frame, options, counts)]
            except NoMessages as error:
                if table.named:
                    raise
                passed_over.append(error)
    counts["skipped_files"] += len(passed_over)
    if not loaded and counts["private_files"]:
        raise InputError(f"{paths[0]} holds only private conversations. To read one, name its folder.")
    if not loaded:
        raise passed_over[0] if passed_over else InputError(f"{paths[0]} holds no files. Check the path.")
    if not given and not any(frame.height for _, frame in loaded):
        raise _nothing_left(loaded[0][0], counts)
    _check_choice(loaded[0][0], seen, options)
    return loaded


def _paths_and_frames(sources: Iterable[Any]) -> tuple[list[Path], list[Any]]:
    lists = (source if isinstance(source, list | tuple | Iterator) else [source] for source in sources)
    items = list(chain.from_iterable(lists))
    if not items:
        raise InputError("nothing to read. Pass a file, a folder or a frame.")
    paths = [Path(item).expanduser() for item in items if isinstance(item, str | os.PathLike)]
    return paths, [item for item in items if not isinstance(item, str | os.PathLike)]


@contextmanager
def _errors_in(name: str) -> Iterator[None]:
    """Name the table in the errors of code that does not know it."""
    try:
        yield
    except TooManyTags as error:
        raise InputError(f"{name}: {error}") from error
    except pl.exceptions.PolarsError as error:
        cause = str(error).partition("\n")[0]
        raise InputError(f"{name}: {cause}. Check the types of its columns.") from error


def _rows(table: Table, options: Options, counts: Counter[str]) -> pl.DataFrame:
    batches = (options.select(table.name, batch, counts) for batch in table.batches if batch.width)
    if not table.typed:
        # Held compressed until the file is closed, for the window of a Reddit dump alone takes 2 GB.
        held = deque(batch.write_ipc(None, compression="zstd") for batch in batches)
        batches = (pl.read_ipc(held.popleft().getvalue()) for _ in range(len(held)))
    if frames := list(batches):
        return pl.concat(frames, how="diagonal_relaxed")
    raise NoMessages(f"{table.name} holds no messages. Check that it is the right file, and complete.")


def _messages(
    table: Table, frame: pl.DataFrame, options: Options, counts: Counter[str]
) -> list[pl.DataFrame]:
    parts = None if table.mapped else split_posts(frame, options.columns)
    names = [f"{table.name}, posts", f"{table.name}, comments"] if parts else [table.name]
    return [
        to_messages(replace(table, name=name), part, options.columns, options.date_order, counts)
        for name, part in zip(names, parts or [frame])
    ]


def _check_choice(name: str, seen: set[str], options: Options) -> None:
    for field, columns in options.columns.items():
        for column in columns:
            if key(column) not in seen:
                raise InputError(f"{name}: no column {column!r} for --columns {field}. Check its spelling.")


def _nothing_left(name: str, counts: Counter[str]) -> InputError:
    if filtered := counts["other_communities"] + counts["outside_dates"]:
        return InputError(
            f"{name}: the filters leave none of {filtered:,} messages. Widen --community, --since or --until."
        )
    return InputError(f"{name} has a header but no messages. Export it again.")

"""From paths and frames to a table of messages for each table in them."""

import os
from collections import Counter
from collections.abc import Iterable, Iterator
from contextlib import ExitStack
from dataclasses import replace
from pathlib import Path
from typing import Any

import polars as pl

from ppl_models.errors import InputError
from ppl_models.reading.columns import key
from ppl_models.reading.fields import to_messages
from ppl_models.reading.formats import file_tables
from ppl_models.reading.formats.frames import frame_table
from ppl_models.reading.options import Options
from ppl_models.reading.records import Table
from ppl_models.reading.sources import NoMessages, Source, check_encoding, find_files
from ppl_models.reading.wide import split_posts


def load(
    sources: Iterable[Any], format: str | None, encoding: str | None, options: Options, counts: Counter[str]
) -> list[tuple[str, pl.DataFrame]]:
    check_encoding(encoding)
    items = [
        item
        for source in sources
        for item in (source if isinstance(source, list | tuple | Iterator) else [source])
    ]
    paths = [Path(item).expanduser() for item in items if isinstance(item, str | os.PathLike)]
    given = [frame_table(item, counts) for item in items if not isinstance(item, str | os.PathLike)]
    if not items:
        raise InputError("nothing to read. Pass a file, a folder or a frame.")
    loaded, passed_over, seen = [], [], set[str]()
    with ExitStack() as opened:
        files = [file for path in paths for file in find_files(Source(path, counts, encoding), opened)]
        for tables in (given, file_tables(files, format, options.columns)):
            for table in tables:
                try:
                    frame = _rows(table, options, counts)
                    seen.update(map(key, frame.columns))
                    loaded += [(table.name, part) for part in _messages(table, frame, options, counts)]
                except NoMessages as error:
                    if table.named:
                        raise
                    passed_over.append(error)
    counts["skipped_files"] += len(passed_over)
    if not loaded:
        raise passed_over[0] if passed_over else InputError(f"{paths[0]} holds no files. Check the path.")
    _check_result(loaded, seen, options, counts)
    return loaded


def _rows(table: Table, options: Options, counts: Counter[str]) -> pl.DataFrame:
    batches = [options.select(table.name, batch, counts) for batch in table.batches if batch.width]
    if not batches:
        raise NoMessages(f"{table.name} holds no messages. Check that it is the right file, and complete.")
    return pl.concat(batches, how="diagonal_relaxed")


def _messages(
    table: Table, frame: pl.DataFrame, options: Options, counts: Counter[str]
) -> list[pl.DataFrame]:
    parts = None if table.mapped else split_posts(frame, options.columns)
    names = [f"{table.name}, posts", f"{table.name}, comments"] if parts else [table.name]
    return [
        to_messages(replace(table, name=name), part, options.columns, options.date_order, counts)
        for name, part in zip(names, parts or [frame])
    ]


def _check_result(
    loaded: list[tuple[str, pl.DataFrame]], seen: set[str], options: Options, counts: Counter[str]
) -> None:
    name = loaded[0][0] + (" and the others" if len(loaded) > 1 else "")
    for field, columns in options.columns.items():
        for column in columns:
            if key(column) not in seen:
                raise InputError(f"{name}: no column {column!r} for --columns {field}. Check its spelling.")
    filtered = counts["other_communities"] + counts["outside_dates"]
    if filtered and not any(frame.height for _, frame in loaded):
        raise InputError(
            f"{name}: the filters leave none of {filtered:,} messages. Widen --community, --since or --until."
        )

"""From paths and frames to a table of messages for each table in them."""

import os
from collections import Counter
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import replace
from itertools import chain
from pathlib import Path
from typing import Any

import polars as pl

from ppl_models.errors import InputError
from ppl_models.reading.account import Understood
from ppl_models.reading.columns import SCHEMA, is_message_table, key, match_columns, may_hold_text, spellings
from ppl_models.reading.fields import check_has_text, parents_in_ids, to_messages
from ppl_models.reading.formats import as_described, file_tables, parse_format
from ppl_models.reading.formats.frames import frame_table
from ppl_models.reading.markup import TooManyTags
from ppl_models.reading.options import Options
from ppl_models.reading.records import SOURCE, Table
from ppl_models.reading.sources import (
    NoMessages,
    OnlyPrivate,
    Source,
    check_encoding,
    distinct_names,
    find_files,
)
from ppl_models.reading.spilling import Shelf, is_large, shelved
from ppl_models.reading.wide import split_posts

type Loaded = tuple[Understood, pl.DataFrame]


def load(paths: list[Path], frames: list[Any], options: Options, counts: Counter[str]) -> list[Loaded]:
    check_encoding(options.encoding)
    format = parse_format(options.format)
    understood, shelf, passed_over, seen = list[Understood](), Shelf(), list[NoMessages](), set[str]()
    with ExitStack() as opened:
        given = [(frame_table(frame, counts), None) for frame in frames]
        files = _files(paths, options, counts, opened)
        tables = chain(given, file_tables(files, format, options.columns, options.private))
        for number, (table, source) in enumerate(tables, start=1):
            label = source.label if source else f"frame {number}"
            try:
                with _errors_in(table.name):
                    if not table.mapped:
                        table = as_described(table, source, format, options.columns, counts, options.private)
                    frame = _rows(table, options, counts, in_memory=number <= len(given))
                    seen.update(key(c.name) for c in frame if c.count() or not table.mapped)
                    parts = _messages(table, frame, label if options.source_column else None, options, counts)
                    for account, messages in parts:
                        understood.append(account)
                        # A large table has been shelved as it was read, and a frame is the caller's to hold.
                        shelf.add(messages, stays=number <= len(given) or is_large(frame))
            except OnlyPrivate as error:
                passed_over.insert(0, error)
            except NoMessages as error:
                if table.named:
                    raise
                passed_over.append(error)
                counts["skipped_files"] += 1
    if not (loaded := list(zip(understood, shelf.frames))):
        raise passed_over[0] if passed_over else InputError(f"{paths[0]} holds no files. Check the path.")
    if not given and not any(messages.height for _, messages in loaded):
        raise _nothing_left(loaded[0][0].name, counts)
    _check_choice(loaded[0][0].name, seen, options)
    return loaded


def _files(paths: list[Path], options: Options, counts: Counter[str], opened: ExitStack) -> list[Source]:
    """A file's label is the path that was named. Where only one was, it is the file or folder within that."""
    found = [list(find_files(Source(path, counts, options.encoding), opened)) for path in paths]
    files = list(chain.from_iterable(found))
    if not options.source_column or not files:
        return files
    if len(paths) > 1:
        names = distinct_names([os.path.abspath(path) for path in paths])
        labels = [name for name, within in zip(names, found) for _ in within]
    else:
        labels = [name.partition("/")[0] for name in distinct_names([str(file) for file in files])]
    return [replace(file, label=label) for file, label in zip(files, labels)]


def paths_and_frames(sources: Iterable[Any]) -> tuple[list[Path], list[Any]]:
    lists = (source if isinstance(source, list | tuple | Iterator) else [source] for source in sources)
    items = list(chain.from_iterable(lists))
    if not items:
        raise InputError("nothing to read. Pass a file, a folder or a frame.")
    paths = [Path(item).expanduser() for item in items if isinstance(item, str | os.PathLike)]
    return paths, [item for item in items if not isinstance(item, str | os.PathLike)]


def file_names(paths: Iterable[str | Path]) -> tuple[str, ...]:
    """Without their folders, which would tell a fit's readers of the user's own machine."""
    return tuple(Path(os.path.abspath(path)).name for path in paths)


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


def _rows(table: Table, options: Options, counts: Counter[str], in_memory: bool) -> pl.DataFrame:
    batches = (
        options.select(table, batch, counts)
        for batch in _while_of_use(table, options)
        if batch.height or table.typed
    )
    if frames := list(batches) if in_memory else shelved(batches):
        return pl.concat(frames, how="diagonal_relaxed")
    if table.mapped:
        raise NoMessages(
            f"{table.name}: read as {table.format}, it holds no messages. Choose another --format."
        )
    raise NoMessages(
        f"{table.name} has a header but no messages. Check that it is the right file, and complete."
    )


def _while_of_use(table: Table, options: Options) -> Iterator[pl.DataFrame]:
    """The batches, but no more of a text file whose header shows that it has no text, such as a list of users."""
    for batch in table.batches:
        if not batch.height and not table.typed and not may_hold_text(batch.columns, options.columns):
            check_has_text(table.name, batch, match_columns(table.name, batch, options.columns))
        yield batch


def _messages(
    table: Table, frame: pl.DataFrame, label: str | None, options: Options, counts: Counter[str]
) -> Iterator[Loaded]:
    parts = None if table.mapped else split_posts(frame, options.columns)
    names = [f"{table.name}, posts", f"{table.name}, comments"] if parts else [table.name]
    for name, part in zip(names, parts or [frame]):
        found = match_columns(name, part, options.columns)
        lacks_parents = "id" in found and "parent_id" not in found and "parent_id" not in options.columns
        if lacks_parents and (parents := parents_in_ids(part[found["id"][0]])) is not None:
            part, found["parent_id"] = part.with_columns(parents), [parents.name]
        messages = to_messages(
            replace(table, name=name), part, found, options.date_order, options.decimal, counts
        )
        if label and SOURCE not in messages.columns:
            messages = messages.with_columns(pl.lit(label).alias(SOURCE))
        columns = {field: "|".join(columns) for field, columns in found.items()}
        if table.mapped:
            columns = {f: c for f, c in columns.items() if c not in SCHEMA or part[c].count()}
            origins = dict.fromkeys(SCHEMA, "its place in the file") if is_message_table(part) else {}
            columns = {
                field: {**origins, **table.origins}.get(column, column) for field, column in columns.items()
            }
        elif parts and name == names[0]:
            columns["id"] = spellings(frame.columns, "thread_id", options.columns)[0]
        yield Understood(name, table.format, columns), messages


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

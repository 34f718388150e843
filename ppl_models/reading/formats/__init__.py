"""The tables that a set of files holds, each read as its layout and its platform ask."""

import os
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from itertools import chain
from pathlib import PurePath
from typing import Any, NamedTuple, Never

import polars as pl

from ppl_models.errors import InputError
from ppl_models.reading.columns import SCHEMA, Chosen, may_hold_text
from ppl_models.reading.descriptions import Platform, own_platform, platforms
from ppl_models.reading.formats import delimited, described, frames, json_tables, mail, slack
from ppl_models.reading.formats.recognition import Layout, layout_of, platform_of
from ppl_models.reading.records import Table
from ppl_models.reading.sources import NoMessages, OnlyPrivate, Source

type Format = str | os.PathLike[str] | Mapping[str, Any]

LAYOUTS = {layout.value: layout for layout in Layout if layout is not Layout.XML}
LAYOUTS |= {"jsonl": Layout.JSON, "mbox": Layout.MAIL}
TABLES: dict[Layout, Callable[[Source, Chosen], Iterable[Table]]] = {
    Layout.CSV: delimited.text_tables,
    Layout.TSV: lambda source, chosen: delimited.text_tables(source, chosen, separators="\t"),
    Layout.EXCEL: delimited.workbook_tables,
    Layout.JSON: json_tables.tables,
    Layout.PARQUET: frames.parquet_tables,
}


class _File(NamedTuple):
    """A file as it was recognised, or the reason why it was not."""

    source: Source
    layout: Layout | InputError
    platform: Platform | None = None


def parse_format(format: Format | None) -> Layout | Platform | None:
    if format is None:
        return None
    if not isinstance(format, str) or format.lower().endswith(".toml"):
        return own_platform(format)
    if found := LAYOUTS.get(format) or platforms().get(format):
        return found
    names = ", ".join([*platforms(), *LAYOUTS])
    raise InputError(f"--format: {format!r} is not one of {names}, nor a description that ends in .toml.")


def _recognised(source: Source, format: Layout | Platform | None) -> _File:
    try:
        layout = layout_of(source)
    except InputError as error:
        return _File(source, format if source.named and isinstance(format, Layout) else error)
    return _File(source, layout, platform_of(source, layout, platforms().values()))


def _without_side_files(files: Sequence[_File]) -> Iterator[_File]:
    """An export's lists of users and its attachments are no messages, though they may well be tables."""
    patterns = {str(f.source.folder).rstrip("/"): f.platform.side_files for f in files if f.platform}
    patterns = {folder: pattern for folder, pattern in patterns.items() if pattern}
    for file in files:
        path = PurePath(str(file.source.folder), file.source.path.name)
        exports = (folder for folder in path.parents if str(folder) in patterns) if patterns else ()
        sides = ((patterns[str(folder)], path.relative_to(folder).as_posix()) for folder in exports)
        if not file.platform and any(pattern and pattern.fullmatch(name) for pattern, name in sides):
            file.source.counts["skipped_files"] += 1
        else:
            yield file


def _failing(error: InputError) -> Iterator[Never]:
    yield from ()
    raise error


def as_described(
    table: Table,
    source: Source | None,
    format: Layout | Platform | None,
    chosen: Chosen,
    counts: Counter[str],
    private: bool,
) -> Table:
    """A table whose header and first row are a platform's, as that platform; any other as it is."""
    batches = iter(table.batches)
    top: list[pl.DataFrame] = []
    try:
        while not (top and top[-1].height) and (batch := next(batches, None)) is not None:
            top.append(batch)
    except InputError:
        # Faulty rows are no matter in a file whose header shows that it holds no messages.
        if not top or may_hold_text(top[0].columns, chosen) or isinstance(format, Platform):
            raise
    table = replace(table, batches=chain(top, batches))
    if isinstance(format, Layout) or not top or not top[-1].height:
        return table
    if format is None and set(SCHEMA) <= set(top[-1].columns):
        return table
    rows, place = top[-1].head(delimited.FIRST_ROWS).to_dicts(), described.place_of(source)
    for platform in [format] if format else platforms().values():
        if platform.own or (format and platform.header.paths) or described.has_header(platform, rows, place):
            return described.described_rows(platform, table, source, chosen, counts, private)
    return table


def file_tables(
    sources: Sequence[Source], format: Layout | Platform | None, chosen: Chosen, private: bool
) -> Iterator[tuple[Table, Source | None]]:
    """Each table, with its file if it is a plain one. An export in many files is one, in the place of its first."""
    files = list(_without_side_files([_recognised(source, format) for source in sources]))
    in_slack = [file.source for file in files if file.platform and file.platform.name == "slack"]
    allowed = set(slack.conversations([file.source for file in files], in_slack, private))
    if sources and sources[0].counts["private_files"]:
        yield Table(str(sources[0]), _failing(OnlyPrivate(sources[0].folder)), "slack"), None
    groups: dict[tuple[Layout | Platform, Source | None], list[Source]] = {}
    for source, layout, platform in (file for file in files if file.source in allowed):
        if isinstance(layout, InputError):
            yield Table(str(source), _failing(layout), "", named=source.named), None
            continue
        if isinstance(format, Layout):
            layout, platform = format, None
        elif format and layout in (Layout.JSON, Layout.XML):
            platform = format
        together = not platform.files_apart if platform else layout is Layout.MAIL
        groups.setdefault((platform or layout, None if together else source), []).append(source)
    for (found, _), group in groups.items():
        if isinstance(found, Platform):
            yield described.export_table(found, group, chosen, private), None
        elif found is Layout.MAIL:
            yield mail.table(group), None
        elif found is Layout.XML:
            error = NoMessages(
                f"{group[0]} is XML or HTML, but not a WordPress or Disqus export, nor Stack Exchange's Posts.xml "
                "or Comments.xml. Convert it to CSV or JSON, or describe it for --format."
            )
            yield Table(str(group[0]), _failing(error), "", named=group[0].named), None
        else:
            yield from ((table, group[0]) for table in TABLES[found](group[0], chosen))

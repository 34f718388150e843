"""The account of what was understood, for the user to check."""

import textwrap
from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple

import polars as pl

from ppl_models.reading.columns import SCHEMA
from ppl_models.reading.numbers import why_not_numbers
from ppl_models.text import printable

MAX_LAYOUTS = 4
MAX_COLUMNS_SHOWN = 12
WIDTH = 120


class Understood(NamedTuple):
    """A table's format, and the column behind each field that it has."""

    name: str
    format: str
    columns: dict[str, str]


@dataclass(frozen=True, repr=False)
class Reading:
    """The message table, the count of each repair, and how each table of the input was understood.

    `files` has the names of the files and folders that were given, if all messages came from those.
    """

    messages: pl.DataFrame
    counts: dict[str, int]
    tables: list[Understood]
    files: tuple[str, ...]

    def __repr__(self) -> str:
        lines = [*self._layouts(), self._size(), *self._remarks()]
        wrap = textwrap.TextWrapper(
            WIDTH, subsequent_indent="    ", break_long_words=False, break_on_hyphens=False
        )
        return "\n".join(wrap.fill(printable(line)) for line in lines)

    def _layouts(self) -> Iterator[str]:
        alike: dict[tuple[object, ...], list[Understood]] = {}
        for table in self.tables:
            alike.setdefault((table.format, *table.columns.items()), []).append(table)
        for first, *others in list(alike.values())[:MAX_LAYOUTS]:
            found = ", ".join(f"{field}={first.columns[field]}" for field in SCHEMA if field in first.columns)
            absent = ", ".join(field for field in SCHEMA if field not in first.columns)
            name = first.name + (f" and {len(others):,} more" if others else "")
            yield f"Read {name} as {first.format}: {found}" + (
                f"; no column for {absent}." if absent else "."
            )
        if len(alike) > MAX_LAYOUTS:
            yield f"Read tables of {_counted(len(alike) - MAX_LAYOUTS, 'more layout')}."

    def _size(self) -> str:
        threads, created = self.messages["parent_id"].null_count(), self.messages["created"]
        authors = self.messages["author"].drop_nulls().n_unique()
        first, last = (str(time)[:10] for time in (created.min(), created.max()))
        period = f"from {first} to {last}" if created.count() else "without dates"
        replies = _counted(self.messages.height - threads, "reply", "replies")
        return f"Found {_counted(threads, 'thread')}, {replies} and {_counted(authors, 'author')}, {period}."

    def _remarks(self) -> Iterator[str]:
        if extras := [column for column in self.messages if column.name not in SCHEMA]:
            names = [column.name for column in extras[:MAX_COLUMNS_SHOWN]]
            more = f" and {len(extras) - len(names)} more" if len(extras) > len(names) else ""
            yield f"Other columns: {', '.join(names)}{more}."
        if self.counts:
            yield f"Repaired or left out: {', '.join(f'{kind}={count:,}' for kind, count in self.counts.items())}."
        if self.counts.keys() & {"private_messages", "private_files"}:
            yield "Private messages were left out. To read them, pass --private."
        doubts = filter(None, map(why_not_numbers, extras))
        yield from (f"Kept as text: {doubt}" for doubt, _ in zip(doubts, range(MAX_LAYOUTS)))


def _counted(count: int, one: str, several: str | None = None) -> str:
    return f"{count:,} {one if count == 1 else several or one + 's'}"

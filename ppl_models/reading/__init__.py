"""Reading conversations, in the forms that people have them, into one message table."""

from collections import Counter
from collections.abc import Mapping, Sequence
from datetime import date
from typing import Any

import polars as pl

from ppl_models.errors import InputError
from ppl_models.reading.columns import parse_choice
from ppl_models.reading.combine import combine
from ppl_models.reading.forest import repair
from ppl_models.reading.loading import load
from ppl_models.reading.options import Options, parse_bound

__all__ = ["read", "read_counted"]


def read(
    *sources: Any,
    format: str | None = None,
    columns: Mapping[str, str | Sequence[str] | None] | None = None,
    encoding: str | None = None,
    date_order: str | None = None,
    community: str | Sequence[str] | None = None,
    since: str | float | date | None = None,
    until: str | float | date | None = None,
) -> pl.DataFrame:
    """Read files, folders, zip archives, or pandas or Polars frames into one message table.

    The table has `id, parent_id, thread_id, author, created, title, text`, then the input's other columns.
    Its text is plain, its ids are unique, and each thread is a tree under one post. Reading it again
    changes nothing.

    Args:
        sources: Paths or frames, or lists of them.
        format: The files' format, where it is not recognised.
        columns: The column behind a field, as in `{"text": "Remarks"}`; None reads without that field.
        encoding: The encoding of text files that are not UTF-8.
        date_order: `"day-first"` or `"month-first"`, for dates such as 01/02/2024.
        community: Keep only these subreddits or forums.
        since: Keep only the messages from this time on.
        until: Keep only the messages before this time.
    """
    return read_counted(
        *sources,
        format=format,
        columns=columns,
        encoding=encoding,
        date_order=date_order,
        community=community,
        since=since,
        until=until,
    )[0]


def read_counted(
    *sources: Any,
    format: str | None = None,
    columns: Mapping[str, str | Sequence[str] | None] | None = None,
    encoding: str | None = None,
    date_order: str | None = None,
    community: str | Sequence[str] | None = None,
    since: str | float | date | None = None,
    until: str | float | date | None = None,
) -> tuple[pl.DataFrame, dict[str, int]]:
    """`read`, and how often each kind of repair or omission occurred. Kinds that did not are left out."""
    options = Options(
        parse_choice(columns),
        date_order,
        [community] if isinstance(community, str) else list(community or []),
        parse_bound("--since", since, date_order),
        parse_bound("--until", until, date_order),
    )
    counts: Counter[str] = Counter()
    tables = load(sources, format, encoding, options, counts)
    name = tables[0][0] + (" and the others" if len(tables) > 1 else "")
    frame = combine(tables, counts)
    del tables
    try:
        frame = repair(frame, counts)
    except InputError as error:
        raise InputError(f"{name}: {error}") from error
    return frame, {kind: int(count) for kind, count in counts.items() if count}

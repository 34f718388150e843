"""Reading conversations, in the forms that people have them, into one message table."""

from collections import Counter
from collections.abc import Mapping, Sequence
from datetime import date
from typing import Any

import polars as pl

from ppl_models.errors import InputError
from ppl_models.forks import check_not_forked
from ppl_models.reading.account import Reading
from ppl_models.reading.columns import parse_choice
from ppl_models.reading.combine import combine
from ppl_models.reading.doubts import check_parents, explain_shared_ids
from ppl_models.reading.forest import repair
from ppl_models.reading.formats import Format
from ppl_models.reading.ids import SharedIds
from ppl_models.reading.loading import file_names, load, paths_and_frames
from ppl_models.reading.options import Options, parse_bound, parse_decimal
from ppl_models.reading.records import SOURCE

__all__ = ["Reading", "read", "read_counted", "read_explained"]


def read(
    *sources: Any,
    format: Format | None = None,
    columns: Mapping[str, str | Sequence[str] | None] | None = None,
    encoding: str | None = None,
    date_order: str | None = None,
    community: str | Sequence[str] | None = None,
    since: str | float | date | None = None,
    until: str | float | date | None = None,
    decimal: str | None = None,
    private: bool = False,
    source_column: str | None = None,
) -> pl.DataFrame:
    """Read files, folders, zip archives, or pandas or Polars frames into one message table.

    The table has `id, parent_id, thread_id, author, created, title, text`, then the input's other columns.
    Its text is plain, its ids are unique, and each thread is a tree under one post. Reading it again
    changes nothing.

    Args:
        sources: Paths or frames, or lists of them.
        format: The files' format, where it is not recognised, or your own description of it: a mapping, or
            the path of a TOML file.
        columns: The column behind a field, as in `{"text": "Remarks"}`; None reads without that field.
        encoding: The encoding of text files that are not UTF-8.
        date_order: `"day-first"` or `"month-first"`, for dates such as 01/02/2024.
        community: Keep only these subreddits or forums.
        since: Keep only the messages from this time on.
        until: Keep only the messages before this time.
        decimal: `"point"` or `"comma"`, for numbers such as 1,500.
        private: Also read direct messages and private channels.
        source_column: The name of a column that is to record which file each message came from.
    """
    return read_explained(
        *sources,
        format=format,
        columns=columns,
        encoding=encoding,
        date_order=date_order,
        community=community,
        since=since,
        until=until,
        decimal=decimal,
        private=private,
        source_column=source_column,
    ).messages


def read_counted(*sources: Any, **options: Any) -> tuple[pl.DataFrame, dict[str, int]]:
    """`read`, and how often each kind of repair or omission occurred. Kinds that did not are left out."""
    reading = read_explained(*sources, **options)
    return reading.messages, reading.counts


def read_explained(
    *sources: Any,
    format: Format | None = None,
    columns: Mapping[str, str | Sequence[str] | None] | None = None,
    encoding: str | None = None,
    date_order: str | None = None,
    community: str | Sequence[str] | None = None,
    since: str | float | date | None = None,
    until: str | float | date | None = None,
    decimal: str | None = None,
    private: bool = False,
    source_column: str | None = None,
) -> Reading:
    """`read`, with an account of what was understood. Print the result to see it."""
    check_not_forked()
    options = Options(
        format=format,
        encoding=encoding,
        private=private,
        source_column=source_column,
        decimal=parse_decimal(decimal),
        columns=parse_choice(columns),
        date_order=date_order,
        communities=[community] if isinstance(community, str) else list(community or []),
        since=parse_bound("--since", since, date_order),
        until=parse_bound("--until", until, date_order),
    )
    counts: Counter[str] = Counter()
    paths, frames = paths_and_frames(sources)
    loaded = load(paths, frames, options, counts)
    tables = [table for table, messages in loaded if messages.height]
    frame = combine([(table.name, messages) for table, messages in loaded], counts)
    del loaded
    if source_column in frame.columns:
        raise InputError(f"--source-column: the data have a column {source_column!r}. Choose another name.")
    check_parents(frame, tables, options.columns)
    try:
        frame = repair(frame, counts)
    except SharedIds as error:
        raise explain_shared_ids(error, frame, tables) from error
    if source_column:
        frame = frame.rename({SOURCE: source_column})
    repairs = {kind: int(count) for kind, count in counts.items() if count}
    return Reading(frame, repairs, tables, () if frames else file_names(paths))

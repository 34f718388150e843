"""Refusing results that cannot be what the user meant, with the column and the option that mend them."""

import re
from collections.abc import Sequence

import polars as pl

from ppl_models.errors import InputError
from ppl_models.reading.account import Understood
from ppl_models.reading.columns import SCHEMA, Chosen, key
from ppl_models.reading.ids import NO_PARENT, REDDIT_PREFIX, SharedIds
from ppl_models.reading.records import present
from ppl_models.reading.series import is_blank

LIKE_A_PARENT = re.compile(r"parent|repl(?:y|ie)|respon|answer|ref|antwort|bezug|to(?:id)?$")
# These may name other messages too, or count them, without being what a message answers.
OTHER_LINK = re.compile(
    r"count|num|replies|quot|retweet|repost|cross|dupl|next|prev|accept|best|last|first|edit|child"
)


def _name(tables: Sequence[Understood]) -> str:
    return tables[0].name + (" and the others" if len(tables) > 1 else "")


def _extras(frame: pl.DataFrame) -> list[pl.Series]:
    """The other columns that could hold ids."""
    columns = (frame[name] for name in frame.columns if name not in SCHEMA and not name.startswith("_"))
    return [column for column in columns if column.dtype == pl.String or column.dtype.is_numeric()]


def _as_ids(column: pl.Series) -> pl.Series:
    return column.cast(pl.String).str.strip_suffix(".0").str.replace(REDDIT_PREFIX, "")


def _refers_to(column: pl.Series, ids: pl.Series, threads: pl.Series) -> bool:
    """Whether a column mostly holds the ids of other rows, and says more than their thread does."""
    values = present(_as_ids(column), NO_PARENT)
    others = values.is_not_null() & values.ne_missing(ids) & values.ne_missing(threads)
    references, own = values.filter(others), ids.filter(others)
    known = references.is_in(ids.implode())
    if 2 * known.sum() <= len(references):
        return False
    if not references.filter(known).str.contains("^[0-9]{1,9}$").any():
        return True
    # Counts and scores are small numbers too. Parents are absent for posts, precede their replies, and reach far.
    above, below = (numbers.cast(pl.Int64, strict=False) for numbers in (references, own))
    has_posts = (
        not others.all() if LIKE_A_PARENT.search(key(column.name)) else column.has_nulls() and len(above) > 1
    )
    reaches = (4 * (above - ids.cast(pl.Int64, strict=False).min() + 1) >= len(ids)).any()
    return has_posts and (above < below).all() and reaches


def _unused_parents(frame: pl.DataFrame, has_ids: bool) -> tuple[str, str | None] | None:
    """A column of parents, and that of the ids if none was found."""
    columns = [column for column in _extras(frame) if not OTHER_LINK.search(key(column.name))]
    if has_ids:
        ids = frame["id"].str.replace(REDDIT_PREFIX, "")
        for column in columns:
            sample = _as_ids(column.drop_nulls().head(1000))
            if ids.is_in(sample.implode()).any() and _refers_to(column, ids, frame["thread_id"]):
                return column.name, None
        return None
    unique = [column for column in columns if column.n_unique() == len(column) and not column.has_nulls()]
    pairs = ((column, ids) for ids in unique[:3] for column in columns if column is not ids)
    return next(
        (
            (column.name, ids.name)
            for column, ids in pairs
            if _refers_to(column, _as_ids(ids), frame["thread_id"])
        ),
        None,
    )


def check_parents(frame: pl.DataFrame, tables: Sequence[Understood], chosen: Chosen) -> None:
    parent = next((table.columns["parent_id"] for table in tables if "parent_id" in table.columns), None)
    # A table under the message table's own names has been read before, or says just what it means.
    if "parent_id" in chosen or frame.height < 2 or all(t.columns == {f: f for f in SCHEMA} for t in tables):
        return
    if not is_blank(parents := frame["parent_id"]):
        sample = parents.drop_nulls().head(1000)
        if (
            2 * sample.is_in(frame["author"].implode()).sum() > len(sample)
            and not sample.is_in(frame["id"].implode()).any()
        ):
            raise InputError(
                f"{_name(tables)}: column {parent!r} names authors, such as {sample[0][:40]!r}, and not messages. "
                "Name the parents' ids with --columns parent_id=COLUMN, or pass --columns parent_id= to read without."
            )
    elif found := _unused_parents(frame, has_ids=not is_blank(frame["id"])):
        column, ids = found
        option = f"--columns {f'id={ids},' if ids else ''}parent_id={column}"
        raise InputError(
            f"{_name(tables)}: no message has a parent, yet column {column!r} holds the ids of other messages. "
            f"Pass {option} if they are the parents, or else --columns parent_id= to read without."
        )


def explain_shared_ids(error: SharedIds, frame: pl.DataFrame, tables: Sequence[Understood]) -> InputError:
    column = next((table.columns["id"] for table in tables if "id" in table.columns), "id")
    rows = frame.unique(list(SCHEMA))
    threads = (
        other.name
        for other in sorted(_extras(rows), key=pl.Series.n_unique)
        if other.n_unique() < rows.height and rows.n_unique(["id", other.name]) == rows.height
    )
    thread = next(threads, "COLUMN")
    return InputError(
        f"{_name(tables)}: in column {column!r}, {error}. If ids start again in each thread, pass --columns "
        f"thread_id={thread}. Or name the right column with --columns id=COLUMN, "
        "or pass --columns id= to number the rows."
    )

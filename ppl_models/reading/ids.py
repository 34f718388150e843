"""Giving each message one id of its own, and finding the message that an id refers to."""

from collections import Counter
from difflib import SequenceMatcher

import numpy as np
import polars as pl

from ppl_models.errors import InputError
from ppl_models.reading.records import DELETED, MISSING, REMOVED
from ppl_models.reading.series import is_blank, matching, nulls

REDDIT_PREFIX = r"^(?:t[13]_)+"
WHOLE_NUMBER = r"^(-?[0-9]+)[.,]0+$"
# What tables write for "none"; each counts as such unless a message has that id.
NO_THREAD = [*MISSING, "-", "none", "False"]
NO_PARENT = [*NO_THREAD, "0", "-1"]
ID_COLUMNS = ("id", "parent_id", "thread_id")
IS_REPLY = "__is_reply__"  # a working column: the row comes from a table of comments, so it is no post
MAX_SHARED_IDS = 0.01  # the share of rows up to which an id that recurs is a slip, and not the wrong column
NO_TEXT = ["", DELETED, REMOVED]


def unused(wanted: pl.Series, taken: pl.Series) -> pl.Series:
    """The `wanted` ids, which differ from each other, with a suffix on any that is `taken`."""
    if is_blank(taken) or not (clashes := wanted.is_in(taken.implode())).any():
        return wanted
    every = pl.concat([wanted, taken])
    number = every.str.extract(r"~([0-9]{1,18})$").drop_nulls().cast(pl.Int64).to_numpy().max(initial=0) + 1
    return pl.select(pl.when(clashes).then(wanted + f"~{number}").otherwise(wanted)).to_series()


def without_reddit_prefixes(frame: pl.DataFrame) -> pl.DataFrame:
    """Reddit writes `t1_` or `t3_` before the id that it refers to, but not before a message's own."""
    columns = [frame[name] for name in ID_COLUMNS]
    prefixed = sum(len(matching(column, REDDIT_PREFIX)) for column in columns)
    if prefixed in (0, sum(column.count() for column in columns)):
        return frame
    # For a time, Pushshift wrote a parent's id as a decimal number.
    parents, rows = frame["parent_id"], matching(frame["parent_id"], "^[0-9]{10,19}$")
    if len(rows := rows[matching(frame["thread_id"][rows], "^t3_")]):
        parents = parents.clone().scatter(rows, [np.base_repr(int(n), 36).lower() for n in parents[rows]])
    return frame.with_columns(parents).with_columns(pl.col(ID_COLUMNS).str.replace(REDDIT_PREFIX, ""))


class SharedIds(InputError):
    """Different messages have one id. Whoever knows the id's column adds what to do."""


def _are_other_messages(copies: pl.DataFrame) -> pl.Series:
    """Which rows are not edits of the row that was kept, going by their authors, their times and their words."""
    author, created = (pl.col(name) == pl.col(f"kept_{name}") for name in ("author", "created"))
    verdicts = copies.select(
        pl.when(~author).then(True).when(created).then(False).when(author & ~created).then(True)
    )
    unsure = verdicts.to_series().is_null().arg_true()
    pairs = copies[unsure].select(pl.col("text", "kept_text").str.head(200)).iter_rows()
    unlike = [SequenceMatcher(None, new, old, autojunk=False).ratio() < 0.5 for new, old in pairs]
    return verdicts.to_series().scatter(unsure, pl.Series(unlike, dtype=pl.Boolean))


def unique_ids(frame: pl.DataFrame, counts: Counter[str]) -> pl.DataFrame:
    """Number the rows that have no id, and drop repeats. An id that recurs in another thread is no repeat."""
    if frame["id"].has_nulls():
        rows = np.flatnonzero(nulls(frame["id"]))
        counts["missing_ids"] += len(rows)
        numbered = unused("row-" + pl.Series(rows + 1).cast(pl.String), frame["id"])
        frame = frame.with_columns(frame["id"].clone().scatter(rows, numbered))
    if frame["id"].n_unique() == frame.height:
        return frame
    content = ("text", "author", "created")
    repeats = (
        frame.select("id", "thread_id", *content).with_row_index("row").filter(pl.col("id").is_duplicated())
    )
    thread = pl.col("thread_id").fill_null(pl.col("thread_id").min().over("id"))
    gone = pl.col("text").is_in(NO_TEXT)
    repeats = repeats.with_columns(thread).sort(gone, maintain_order=True)
    kept = pl.col(content).first().over("id", "thread_id").name.prefix("kept_")
    dropped = repeats.with_columns(kept).filter(~pl.struct("id", "thread_id").is_first_distinct())
    differing = dropped.filter(~gone, pl.col("text") != pl.col("kept_text"))
    is_most = differing.height > max(frame.height / 2, 10)
    others = differing if is_most else differing.filter(_are_other_messages(differing))
    if others.height > frame.height * MAX_SHARED_IDS:
        raise SharedIds(
            f"{others.height:,} messages share their id with a different one, such as {others['id'][0][:40]!r}"
        )
    renamed = unused(others["id"] + "/" + others["row"].cast(pl.String), frame["id"])
    counts["ids_renamed"] += others.height
    counts["duplicates"] += dropped.height - others.height
    counts["duplicates_with_other_text"] += differing.height - others.height
    frame = frame.with_columns(frame["id"].clone().scatter(others["row"], renamed))
    rows = dropped.join(others, on="row", how="anti")["row"]
    return frame.filter(~pl.int_range(pl.len(), dtype=pl.UInt32).is_in(rows.implode()))


def _find(frame: pl.DataFrame, on: dict[str, pl.Expr], wanted: dict[str, pl.Expr]) -> pl.Series:
    index = frame.select(**on).with_row_index("row")
    return frame.select(**wanted).join(index, on=list(on), how="left", maintain_order="left")["row"]


def _respelled(references: pl.Series, ids: pl.Series, none: list[str], counts: Counter[str]) -> pl.Series:
    """Undo what spreadsheets do to ids that match no message: `12.0` for 12, a word or 0 for nothing."""
    if is_blank(references):
        return references
    odd = references.filter(references.is_in(none) | references.str.contains(WHOLE_NUMBER)).unique()
    odd = odd.filter(~odd.is_in(ids.implode())) if len(odd) else odd
    if odd.is_empty():
        return references
    plain = odd.str.replace(WHOLE_NUMBER, "${1}")
    plain = pl.select(pl.when(~plain.is_in(none) | plain.is_in(ids.implode())).then(plain)).to_series()
    counts["ids_written_as_decimals"] += int(
        references.is_in(odd.filter(plain.is_not_null()).implode()).sum()
    )
    return references.replace(odd, plain)


def respell(frame: pl.DataFrame, counts: Counter[str]) -> pl.DataFrame:
    """Spell each reference as the message that it means spells its id."""
    ids = frame["id"]
    if ids.count() and ids.str.contains(WHOLE_NUMBER).all():
        ids = ids.str.replace(WHOLE_NUMBER, "${1}")
    threads, parents = _respelled(frame["thread_id"], ids, NO_THREAD, counts), frame["parent_id"]
    parents = _respelled(parents, pl.concat([ids, threads.filter(threads == parents)]), NO_PARENT, counts)
    return frame.with_columns(ids, threads, parents)


def parent_rows(frame: pl.DataFrame, counts: Counter[str]) -> tuple[pl.DataFrame, np.ndarray]:
    """The row of each message's parent, or -1. Ids that several threads use become `thread/id`."""
    identifier, parent, thread = pl.col("id"), pl.col("parent_id"), pl.col("thread_id")
    rows = (
        _find(frame, {"id": identifier}, {"id": parent}) if frame["id"].n_unique() == frame.height else None
    )
    if rows is None:
        shared = frame["id"].is_duplicated()
        rows = _find(frame, {"id": identifier, "thread": thread}, {"id": parent, "thread": thread})
        rows = rows.fill_null(_find(frame, {"id": pl.when(~shared).then(identifier)}, {"id": parent}))
        renamed = (shared & frame["id"].ne_missing(frame["thread_id"])).arg_true()
        counts["ids_renamed"] += len(renamed)
        names = (frame["thread_id"].fill_null("") + "/" + frame["id"]).gather(renamed)
        if names.is_duplicated().any():
            names = names + "/" + renamed.cast(pl.String)
        frame = frame.with_columns(id=frame["id"].clone().scatter(renamed, unused(names, frame["id"])))
    return frame, rows.cast(pl.Int64).fill_null(-1).to_numpy(writable=True)

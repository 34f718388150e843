"""Joining the messages of several tables, whose ids may have been numbered apart."""

from collections import Counter

import numpy as np
import polars as pl

from ppl_models.errors import InputError
from ppl_models.reading.columns import SCHEMA
from ppl_models.reading.ids import ID_COLUMNS, IS_REPLY, NO_TEXT, respell, without_reddit_prefixes
from ppl_models.reading.records import SITE
from ppl_models.reading.sources import distinct_names

TABLE = "__table__"
OWN, PARENT, THREAD = map(pl.col, ID_COLUMNS)


def combine(tables: list[tuple[str, pl.DataFrame]], counts: Counter[str]) -> pl.DataFrame:
    frame = pl.concat([frame for _, frame in tables], how="diagonal_relaxed")
    frame = _sites_apart(respell(without_reddit_prefixes(frame), counts))
    if len(tables) == 1:
        return frame
    numbers = np.repeat(np.arange(len(tables), dtype=np.int32), [frame.height for _, frame in tables])
    frame = _comments_apart(frame.with_columns(pl.Series(TABLE, numbers)), counts)
    return _files_apart(frame, [name for name, _ in tables], counts).drop(TABLE)


def _sites_apart(frame: pl.DataFrame) -> pl.DataFrame:
    """Where several sites or chats number their own messages and users, the site stands before each number."""
    if SITE not in frame.columns:
        return frame
    sites = frame[SITE].drop_nulls().unique().to_list()
    if len(sites) < 2:
        return frame.drop(SITE)
    prefix = (pl.col(SITE).replace(sites, distinct_names(sites)) + "/").fill_null("")
    author = (
        pl.when(pl.col("author").str.contains("^[0-9]+$")).then(prefix + pl.col("author")).otherwise("author")
    )
    return frame.with_columns(author=author, **{name: prefix + pl.col(name) for name in ID_COLUMNS}).drop(
        SITE
    )


def _clashing_tables(frame: pl.DataFrame) -> pl.Series:
    """The tables in which the ids that an earlier table has mostly belong to other messages."""
    shared = frame.select(*SCHEMA, TABLE).filter(OWN.is_not_null() & OWN.is_duplicated())

    def as_first(name: str) -> pl.Expr:
        return pl.col(name).eq_missing(pl.col(name).first().over("id"))

    edited = as_first("created") & as_first("author") & as_first("title") & pl.col("created").is_not_null()
    deleted = (pl.col("text").is_in(NO_TEXT) & pl.col("title").is_null()).any().over("id")
    later = shared.with_columns(same=as_first("text") | edited | deleted).filter(~as_first(TABLE))
    return later.group_by(TABLE).agg(pl.col("same").mean()).filter(pl.col("same") < 0.5)[TABLE]


def _comments_apart(frame: pl.DataFrame, counts: Counter[str]) -> pl.DataFrame:
    """Comment 1 is not post 1: where a table of posts has the id too, the comment's becomes `comment-1`."""
    in_posts = (PARENT.is_null() & THREAD.eq(OWN).fill_null(True) & ~pl.col(IS_REPLY)).all().over(TABLE)
    frame = frame.with_columns(_post=in_posts)
    post_ids = frame["id"].filter(frame["_post"]).implode()
    refers = THREAD.is_in(post_ids).any().over(TABLE) & ~pl.col("_post")
    if not frame.select(refers.any()).item():
        return frame.drop("_post")
    clashing = _clashing_tables(frame.sort("_post", descending=True, maintain_order=True)).implode()
    renamed = (OWN.is_in(post_ids) & refers & (pl.col(IS_REPLY) | pl.col(TABLE).is_in(clashing))).fill_null(
        False
    )
    pairs = frame.filter(renamed).select(parent_id=OWN, thread_id=THREAD)
    counts["ids_renamed"] += pairs.height
    # In a table where every comment names a parent, a parent equal to the thread is the post.
    may_be_comment = (PARENT != THREAD) | PARENT.is_null().any().over(TABLE)
    to_comment = pl.struct(PARENT, THREAD).is_in(pairs.to_struct().implode()) & may_be_comment
    return frame.with_columns(
        id=pl.when(renamed).then("comment-" + OWN).otherwise(OWN),
        parent_id=pl.when(to_comment).then("comment-" + PARENT).otherwise(PARENT),
        thread_id=pl.when("_post").then(OWN).otherwise(THREAD),
        **{IS_REPLY: pl.col(IS_REPLY) | renamed | (refers & (OWN != THREAD)).fill_null(False)},
    ).drop("_post")


def _files_apart(frame: pl.DataFrame, names: list[str], counts: Counter[str]) -> pl.DataFrame:
    """Files of whole threads that each count from 1 get their position before their ids: `2:1`."""
    clashing = pl.col(TABLE).is_in(_clashing_tables(frame).implode())
    rows = frame.filter(clashing)
    if rows.is_empty():
        return frame
    has_posts = (PARENT.is_null() & ~pl.col(IS_REPLY)).any().over(TABLE)
    without_posts = rows.filter(~has_posts)
    if without_posts.height and without_posts["thread_id"].has_nulls():
        raise InputError(
            f"{names[without_posts[TABLE][0]]} numbers its replies as another file does its messages. "
            "Add a thread_id column, or read the files one at a time."
        )
    counts["ids_renamed"] += rows.height - without_posts.height
    prefix = (pl.col(TABLE) + 1).cast(pl.String) + ":"
    return frame.with_columns(
        pl.when(clashing & has_posts).then(prefix + pl.col(name)).otherwise(name).alias(name)
        for name in ID_COLUMNS
    )

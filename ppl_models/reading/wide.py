"""Tables in which every comment's row repeats its post, as scrapers write them."""

import re

import polars as pl

from ppl_models.reading.columns import Chosen, filled, is_message_table, key, spellings

OF_COMMENT = re.compile(r"(comment|reply|answer)(.*)")
OF_POST = re.compile(r"(post|submission|question).*|title|selftext")


def split_posts(frame: pl.DataFrame, chosen: Chosen) -> tuple[pl.DataFrame, pl.DataFrame] | None:
    """The posts and the comments, if the table has columns for both side by side."""
    if is_message_table(frame):
        return None
    thread = spellings(frame.columns, "thread_id", chosen)[:1]
    matches = {column: match for column in frame.columns if (match := OF_COMMENT.fullmatch(key(column)))}
    text = spellings(list(matches), "text", chosen)[:1]
    if not thread or not text or (chosen.get("text") and key(text[0]) not in map(key, chosen["text"])):
        return None
    doubled = {match[2] for match in matches.values()}  # `author` is the post's beside `comment_author`
    of_post = [
        c for c in frame.columns if c not in thread and (OF_POST.fullmatch(key(c)) or key(c) in doubled)
    ]
    content = spellings(of_post, "title", chosen) + spellings(of_post, "text", chosen)
    if not content:
        return None
    posts = (
        frame.select(*thread, *of_post)
        .filter(_filled(frame, content))
        .unique([*thread, *content], maintain_order=True, keep="first")
    )
    if posts.is_empty() or posts[thread[0]].is_duplicated().any():
        return None
    posts = posts.drop(column for column in of_post if key(column) == "id").rename({thread[0]: "id"})
    return posts, frame.filter(_filled(frame, list(matches)) | ~_filled(frame, content)).drop(of_post)


def _filled(frame: pl.DataFrame, columns: list[str]) -> pl.Expr:
    return pl.any_horizontal(filled(frame[column]) for column in columns)

"""Adding stand-in messages, whose author is to be predicted or which only keep a plate from being empty."""

from dataclasses import replace

import numpy as np
import polars as pl

from ppl_models.corpus.arrays import owners
from ppl_models.corpus.contents import Contents

_NAME = "\x00placeholder"


def with_placeholders(contents: Contents) -> Contents:
    posts = contents.table.filter(contents.is_post)
    name = f"{_NAME}{len(contents.table)}"
    replies = posts.select("thread_id", "created", id=pl.col("id") + name, parent_id="id")
    ends = np.searchsorted(contents.thread, np.arange(len(posts)), side="right")
    return _insert(contents, replies, ends)


def padded(contents: Contents) -> Contents:
    name = f"{_NAME}{len(contents.table)}"
    rows = pl.DataFrame({"id": [name, name + "+"], "parent_id": [None, name], "thread_id": name})
    latest = pl.lit(contents.table["created"].max(), contents.table.schema["created"])
    return _insert(contents, rows.with_columns(created=latest), np.full(2, len(contents.table)))


def _insert(contents: Contents, rows: pl.DataFrame, before: np.ndarray) -> Contents:
    """Insert each row, with one token and an unknown author, before the given message."""
    size = len(contents.table)
    order = np.insert(np.arange(size), before, np.arange(size, size + len(rows)))
    table = pl.concat([contents.table, rows.with_columns(text=pl.lit(""))], how="diagonal")[order]
    if contents.placeholder.any():
        slot, new_authors = int(contents.author[contents.placeholder][0]), contents.new_authors
    else:
        slot, new_authors = contents.num_authors, (*contents.new_authors, None)
    at = np.searchsorted(contents.message, before)
    starts, responder, word_author = contents.sentence_start, contents.responder, contents.word_author
    return replace(
        contents,
        table=table,
        author=np.insert(contents.author, before, slot),
        known=np.insert(contents.known, before, False),
        placeholder=np.insert(contents.placeholder, before, True),
        new_authors=new_authors,
        word=np.insert(contents.word, at, 0),
        message=owners(np.insert(np.bincount(contents.message, minlength=size), before, 1)),
        sentence_start=None if starts is None else np.insert(starts, at, True),
        responder=None if responder is None else np.insert(responder, before, slot),
        word_author=None if word_author is None else np.insert(word_author, at, slot),
        drawn={},
    )

"""Columns that follow from any message table. A table's own column of the same name comes first."""

import numpy as np
import polars as pl

from ppl_inference import depths
from ppl_models.corpus import threads
from ppl_models.reading.spilling import text_pieces

NAMES = ("year", "depth", "replies", "links")


def column(table: pl.DataFrame, name: str, cited: pl.Series | None = None) -> pl.Series:
    """`year` and `depth` of each message; the number of `replies` in its thread; and the other threads that
    its thread `links` to, among those in `cited`, by an address with their id in its path."""
    if name in table.columns:
        return table[name]
    if name == "year":
        return table["created"].dt.year().alias(name)
    if name == "depth":
        return pl.Series(name, np.asarray(depths(threads.parents(table)), np.int32))
    if name == "replies":
        return table.select((pl.len().over("thread_id") - 1).alias(name)).to_series()
    if name == "links":
        return _links(table, table["thread_id"] if cited is None else cited)
    return pl.repeat(None, len(table), eager=True).alias(name)


def with_all(table: pl.DataFrame, cited: pl.Series | None = None) -> pl.DataFrame:
    return table.with_columns(column(table, name, cited) for name in NAMES)


def _links(table: pl.DataFrame, cited: pl.Series) -> pl.Series:
    # Only the segment that names a thread on a forum: a bare number also occurs in dates and user pages.
    pattern = r"/(?:comments|questions|q|t(?:/[^/\s]+)?)/\w+|[?&](?:id|p|t)=\w+"
    ids = cited.unique().to_frame("link").with_columns(key=pl.col("link").str.strip_prefix("t3_"))

    def addresses(rows: pl.DataFrame) -> pl.DataFrame:
        text = pl.col("text")
        return (
            rows.select("thread_id", text)
            .filter(text.str.contains("://", literal=True))
            .select("thread_id", key=text.str.extract_all(pattern))
        )

    found = (
        pl.concat(addresses(table[rows]) for rows in text_pieces(table["text"]))
        .explode("key")
        .with_columns(pl.col("key").str.extract(r"(\w+)$"))
        .join(ids, on="key", maintain_order="left")
        .filter(pl.col("link") != pl.col("thread_id"))
        .group_by("thread_id")
        .agg(links="link")
    )
    return table.select("thread_id").join(found, on="thread_id", how="left", maintain_order="left")["links"]

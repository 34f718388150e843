"""Precision of ranked commenters for each test thread, and the bootstrap over threads."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import polars as pl

from ppl_models.corpus import Corpus
from ppl_models.errors import InputError
from ppl_models.reading import read

CUTOFFS = (5, 10, 20, 30)


def commenters(test: Any) -> pl.DataFrame:
    """Each named author who replied in each thread: thread_id, author, and `own` if the post is theirs."""
    table = _table(test)
    replies = table.filter(pl.col("parent_id").is_not_null()).select("thread_id", "author").drop_nulls()
    return (
        replies.unique(maintain_order=True)
        .join(_post_authors(table), on="thread_id", maintain_order="left")
        .select("thread_id", "author", own=pl.col("author").eq_missing(pl.col("post_author")))
    )


def precision(
    predictions: pl.DataFrame, test: Any, *, third_parties: bool = False, cutoffs: Sequence[int] = CUTOFFS
) -> pl.DataFrame:
    """thread_id, p@5, ..., oracle, as shares of 1, for each test thread that has a named commenter.

    `predictions` has the columns thread_id, rank and author. The oracle cut-off is the thread's true number
    of commenters. Places that a short ranking leaves empty are misses. With `third_parties`, a post's own
    author is taken out of both the truth and the ranking, and those below move up.
    """
    if missing := {"thread_id", "rank", "author"} - set(predictions.columns):
        raise InputError(f"the predictions lack the columns {', '.join(sorted(missing))}.")
    if any(cutoff < 1 for cutoff in cutoffs):
        raise InputError(f"cut-offs must be at least 1, not {list(cutoffs)}.")
    table = _table(test)
    truth = commenters(table)
    ranked = predictions.select(pl.col("thread_id", "author").cast(pl.String), "rank")
    if len(ranked) and not ranked["thread_id"].is_in(table["thread_id"].implode()).any():
        raise InputError("the predictions are for other threads than those of the test set.")
    ranked = ranked.sort("rank", maintain_order=True).unique(
        ["thread_id", "author"], keep="first", maintain_order=True
    )
    if third_parties:
        truth = truth.filter(~pl.col("own"))
        post_authors = _post_authors(table).rename({"post_author": "author"})
        ranked = ranked.join(post_authors, on=["thread_id", "author"], how="anti", maintain_order="left")
    ranked = ranked.with_columns(place=pl.int_range(1, pl.len() + 1).over("thread_id"))
    place = pl.col("place")
    return (
        truth.join(ranked, on=["thread_id", "author"], how="left", maintain_order="left")
        .group_by("thread_id", maintain_order=True)
        .agg(
            *(((place <= cutoff).sum() / cutoff).alias(f"p@{cutoff}") for cutoff in cutoffs),
            oracle=(place <= pl.len()).sum() / pl.len(),
        )
    )


def resampled_means(values: np.ndarray, resamples: int) -> np.ndarray:
    """The mean over the first axis in each bootstrap resample of that axis."""
    rng, size = np.random.default_rng(0), len(values)
    flat = values.reshape(size, -1)
    sums = [np.bincount(rng.integers(0, size, size), minlength=size) @ flat for _ in range(resamples)]
    return np.reshape(sums, (resamples, *values.shape[1:])) / size


def _table(test: Any) -> pl.DataFrame:
    return test.table if isinstance(test, Corpus) else read(test)


def _post_authors(table: pl.DataFrame) -> pl.DataFrame:
    return table.filter(pl.col("parent_id").is_null()).select("thread_id", post_author="author")

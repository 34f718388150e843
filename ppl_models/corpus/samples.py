"""Corpora made of some of a corpus's own threads, on which a model can be tried."""

from dataclasses import replace
from typing import Any

import numpy as np
import polars as pl

from ppl_models.corpus import placeholders
from ppl_models.corpus.arrays import owners
from ppl_models.corpus.contents import Contents

_MAX_THREADS, _MAX_TOKENS, _MIN_THREADS = 128, 20_000, 3


def thread_lengths(contents: Contents) -> np.ndarray:
    """In tokens."""
    return np.bincount(contents.thread, contents.lengths, contents.is_post.sum()).astype(np.int64)


def spread(contents: Contents) -> np.ndarray:
    """Few enough threads for a trace to cost little, at even steps from the first to the last."""
    total = int(contents.is_post.sum())
    affordable = _MAX_TOKENS * total // max(len(contents.word), 1)
    count = min(max(min(_MAX_THREADS, affordable), _MIN_THREADS), total)
    return np.linspace(0, total - 1, count).round().astype(int)


def runs(contents: Contents, *threads: np.ndarray) -> Contents:
    """These runs of threads, each followed by a stand-in thread as new threads are. The authors stay the same."""
    chosen = np.concatenate(threads)
    padded = placeholders.padded(_take(contents, chosen))
    author = np.where(padded.placeholder, 0, padded.author).astype(np.int32)
    padded = replace(padded, author=author, new_authors=contents.new_authors, word_author=None)
    ends = np.cumsum([len(run) for run in threads])
    return _take(padded, np.insert(np.arange(len(chosen)), ends, len(chosen)))


def with_more_authors(contents: Contents, count: int) -> Contents:
    """With room for so many newcomers, who write nothing."""
    return replace(contents, new_authors=(*contents.new_authors, *[None] * count))


def split(contents: Contents) -> list[Contents]:
    """The runs that `runs` joined."""
    ends = np.flatnonzero(contents.placeholder[contents.is_post]) + 1
    return [_take(contents, np.arange(start, end)) for start, end in zip([0, *ends], ends)]


def _take(contents: Contents, threads: np.ndarray) -> Contents:
    """A thread that comes again gets ids of its own."""
    rows, thread = _members(contents.thread, threads)
    tokens, message = _members(contents.message, rows)
    table = contents.table[rows]
    is_again = np.ones(len(threads), bool)
    is_again[np.unique(threads, return_index=True)[1]] = False
    if is_again.any():
        suffix = pl.Series([f"\x00{number}" if again else "" for number, again in enumerate(is_again)])
        table = table.with_columns(pl.col("id", "parent_id", "thread_id") + pl.lit(suffix[thread]))
    picks = dict.fromkeys(("author", "known", "placeholder", "responder"), rows)
    picks |= dict.fromkeys(("word", "sentence_start", "word_author"), tokens)
    arrays: dict[str, Any] = {
        name: array[pick] for name, pick in picks.items() if (array := getattr(contents, name)) is not None
    }
    return replace(contents, **arrays, table=table, message=message, drawn={}, truth=None)


def _members(owner: np.ndarray, chosen: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The places in the sorted `owner` of each of those chosen, and which of the chosen each belongs to."""
    starts, ends = (np.searchsorted(owner, chosen.astype(owner.dtype), side) for side in ("left", "right"))
    new_owner = owners(ends - starts)
    return np.arange(len(new_owner)) + (ends - np.cumsum(ends - starts))[new_owner], new_owner

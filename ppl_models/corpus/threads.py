"""The order of messages, and the rules that reshape or drop whole threads."""

import numpy as np
import polars as pl

from ppl_inference import climb, roots
from ppl_models.corpus.arrays import Ints, Mask, days, factorise, positions
from ppl_models.corpus.options import Options
from ppl_models.corpus.tokens import is_deleted, is_left_out
from ppl_models.reading.series import is_blank, nulls


def parents(table: pl.DataFrame) -> Ints:
    """The row of each message's parent; -1 for a post."""
    return positions(table["parent_id"], table["id"])


def is_post(table: pl.DataFrame) -> Mask:
    return nulls(table["parent_id"])


def thread_of(post: Mask) -> Ints:
    """The thread of each message of an ordered table."""
    return np.cumsum(post, dtype=np.int32) - 1


def ordered(table: pl.DataFrame) -> pl.DataFrame:
    """Threads in order of first appearance; in each the post, then replies by time, the undated last."""
    if is_blank(table["parent_id"]):
        return table
    thread, _ = factorise(table["thread_id"])
    order = np.lexsort((days(table["created"]), ~is_post(table), thread))
    # Picking rows from several chunks would copy their text, which may lie on disk.
    return table if np.all(np.diff(order) > 0) else table.rechunk()[order]


def with_descendants(marked: Mask, parent: Ints) -> Mask:
    """The marked messages and all below them."""
    return climb(parent, marked, np.logical_or)[0]


def without_deleted(table: pl.DataFrame) -> pl.DataFrame:
    """Without deleted replies and their descendants."""
    return table.filter(~with_descendants(is_deleted(table) & ~is_post(table), parents(table)))


def comments_as_roots(table: pl.DataFrame, keep_lone_posts: bool) -> pl.DataFrame:
    """Posts go, and each top-level comment starts a thread that bears its id."""
    parent = parents(table)
    post = parent < 0
    root = post | post[parent]
    above = roots(np.where(root, -1, parent))
    keep = ~post
    if keep_lone_posts:
        keep |= np.bincount(parent[~post], minlength=len(parent)) == 0
    was_post = pl.lit(pl.Series(post))
    return table.with_columns(
        parent_id=pl.when(pl.lit(pl.Series(~root))).then("parent_id"),
        thread_id=pl.when(was_post).then("thread_id").otherwise(pl.lit(table["id"][above])),
        title=pl.when(was_post).then("title"),
    ).filter(keep)


def size_rules(table: pl.DataFrame, lengths: np.ndarray, options: Options) -> tuple[Mask, dict[str, int]]:
    """Which messages of an ordered table stay, and how many threads each rule was the first to drop."""
    post = is_post(table)
    thread = thread_of(post)
    answer = ~post & ~is_left_out(table)
    failing = {
        "small_threads": np.bincount(thread, post | answer) < options.min_thread_size,
        "unanswered_threads": _unanswered(table, answer, thread, options.reply_within_days),
        "short_post_threads": lengths[post] < options.min_post_words,
        "short_comment_threads": np.bincount(thread, lengths * ~post) < options.min_comment_words,
    }
    keep = np.ones(post.sum(), bool)
    counts = {}
    for rule, fails in failing.items():
        counts[rule] = int((keep & fails).sum())
        keep &= ~fails
    return keep[thread], counts | {"messages_in_dropped_threads": int((~keep[thread]).sum())}


def _unanswered(table: pl.DataFrame, answer: Mask, thread: Ints, limit: float | None) -> Mask:
    post = is_post(table)
    if limit is None:
        return np.zeros(post.sum(), bool)
    time = days(table["created"])
    late = time - time[post][thread] > limit  # False without dates, so an undated reply is in time.
    return np.bincount(thread, answer & ~late) == 0

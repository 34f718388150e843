"""Holding out the latest threads, or a random share of them."""

import logging
from numbers import Integral, Real
from typing import Any, NamedTuple

import numpy as np
import polars as pl

from ppl_models.corpus.threads import is_post, parents, with_descendants
from ppl_models.errors import InputError
from ppl_models.reading import read

SPLITS = ("time", "random")


class Split(NamedTuple):
    """`late` holds training threads' replies dated after the first test post, with their descendants."""

    train: pl.DataFrame
    test: pl.DataFrame
    late: pl.DataFrame


def split(messages: Any, test: float = 0.1, by: str = "time") -> tuple[pl.DataFrame, pl.DataFrame]:
    """Earlier threads for training and the latest for testing, with nothing later leaking back.

    `test` is a share of the threads, or a whole number of them. Undated threads count as the earliest, and
    ties keep the order of the table. Training loses the replies dated after the first test post; a log line
    says how many, and `split_with_late` returns them.

    `by="random"` holds out threads from the whole period instead, the same ones every time.
    """
    parts = split_with_late(messages, test, by)
    if len(parts.late):
        logging.getLogger(__name__).warning(
            "split: replies left out of training for coming after the first test post: %d", len(parts.late)
        )
    return parts.train, parts.test


def split_with_late(messages: Any, test: float = 0.1, by: str = "time") -> Split:
    """As `split`, with the replies that belong to neither side."""
    if by not in SPLITS:
        raise InputError(f"the split must be 'time' or 'random', not {by!r}.")
    table = read(messages)
    posts = table.filter(is_post(table)).sort("created", maintain_order=True)
    if by == "random":
        posts = posts.sort("thread_id")[np.random.default_rng(0).permutation(len(posts))]
    held = posts.tail(_test_size(test, len(posts)))
    in_test = table["thread_id"].is_in(held["thread_id"].implode()).to_numpy()
    late = np.zeros(len(table), bool)
    if by == "time" and (first := held["created"].min()) is not None:
        after = (table["created"] > first).fill_null(False).to_numpy()
        late = with_descendants(after & ~in_test, parents(table))
    return Split(table.filter(~in_test & ~late), table.filter(in_test), table.filter(late))


def _test_size(test: float, num_threads: int) -> int:
    if num_threads < 2:
        raise InputError(f"a split needs at least two threads, and there is {num_threads}.")
    if isinstance(test, Real) and 0 < test < 1:
        return min(max(round(test * num_threads), 1), num_threads - 1)
    if isinstance(test, Integral) and not isinstance(test, bool) and 0 < test < num_threads:
        return int(test)
    raise InputError(
        f"test must be a share between 0 and 1, or a number of threads below {num_threads:,}, not {test!r}."
    )

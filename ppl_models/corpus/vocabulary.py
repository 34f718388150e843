"""Choosing the vocabularies by frequency."""

from collections.abc import Callable

import numpy as np
import polars as pl

from ppl_models.corpus.arrays import Ints, Mask, factorise, run_starts
from ppl_models.corpus.options import Options
from ppl_models.corpus.team import Team
from ppl_models.corpus.tokens import Tokens
from ppl_models.reading.spilling import tally


def prune(
    tokens: Tokens, keys: Callable[[list[str]], list[str]], num_messages: int, options: Options, team: Team
) -> tuple[Tokens, dict[str, int]]:
    """The tokens that stay, numbered from the most frequent word down, and what each rule dropped.

    Strings with one of the `keys` are one word, which takes the commonest of them as its spelling.
    """
    own, strings = team.merged(tokens.strings)
    uses = team.total(np.bincount(own, tally(tokens.id, len(own)), len(strings)).astype(np.int64))
    word_of = _commonest_spellings(strings, keys(strings), uses)
    frequency = np.bincount(word_of, uses, len(uses)).astype(np.int64)
    keep = frequency > 0
    counts = {}

    def drop(rule: str, fails: Mask) -> None:
        counts[f"{rule}_words"] = int((keep & fails).sum())
        counts[f"{rule}_tokens"] = int(frequency[keep & fails].sum())
        keep[fails] = False

    rare = frequency < min_count(int(uses.sum()), options)
    common = np.zeros_like(rare)
    if options.min_messages > 1 or options.max_share < 1:
        spread = team.total(messages_per_word(tokens.recoded(word_of[own], strings)))
        rare |= spread < options.min_messages
        common = spread > options.max_share * num_messages
    drop("rare", rare)
    drop("common", common)
    order = _commonest_first(np.flatnonzero(keep), strings, frequency)
    excess = np.zeros_like(rare)
    if options.max_vocabulary is not None:
        excess[order[options.max_vocabulary :]] = True
    drop("excess", excess)

    chosen = order[keep[order]]
    codes = np.full(len(keep), -1, np.int32)
    codes[chosen] = np.arange(len(chosen))
    return tokens.recoded(codes[word_of[own]], [strings[word] for word in chosen.tolist()]), counts


def field_frequencies(tokens: Tokens, post: Mask) -> np.ndarray:
    """(2, word): how often each word occurs in the posts, and in the comments."""
    size, comment = len(tokens.strings), ~post
    counts = np.zeros(2 * size, np.int64)
    for ids, message in tokens.pieces():
        counts += np.bincount(ids + np.int32(size) * comment.take(message), minlength=2 * size)
    return counts.reshape(2, size)


def field_vocabulary(frequency: np.ndarray, options: Options) -> tuple[Ints, int]:
    """The words that the posts, or the comments, keep of those that they use, and how many tokens go."""
    if options.shared_vocabulary:
        return np.arange(len(frequency), dtype=np.int32), 0
    keep = frequency >= min_count(int(frequency.sum()), options)
    return np.flatnonzero(keep).astype(np.int32), int(frequency[~keep].sum())


def _commonest_first(among: np.ndarray, strings: list[str], uses: np.ndarray) -> np.ndarray:
    """Equally common ones come in alphabetical order."""
    alphabetical = pl.Series([strings[word] for word in among.tolist()], dtype=pl.String).rank().to_numpy()
    return among[np.lexsort((alphabetical, -uses[among]))]


def _commonest_spellings(strings: list[str], keys: list[str], uses: np.ndarray) -> Ints:
    """For each string, the most used one that has its key."""
    key, distinct = factorise(pl.Series(keys, dtype=pl.String))
    best = np.empty(len(distinct), np.int32)
    best[key] = np.arange(len(key))
    ranked = _commonest_first(np.flatnonzero(np.bincount(key)[key] > 1), strings, uses)
    shared, first = np.unique(key[ranked], return_index=True)
    best[shared] = ranked[first]
    return best[key]


def min_count(num_tokens: int, options: Options) -> int:
    """How often a word must occur among so many tokens."""
    if options.min_count is not None:
        return options.min_count
    return 1 if num_tokens < 10_000 else 2 if num_tokens < 200_000 else 5


def messages_per_word(tokens: Tokens) -> np.ndarray:
    spread = np.zeros(len(tokens.strings), np.int64)
    for ids, message in tokens.pieces():
        pairs = np.sort(message.astype(np.int64) << 32 | ids)
        spread += np.bincount(pairs[run_starts(pairs)] & 0xFFFFFFFF, minlength=len(spread))
    return spread

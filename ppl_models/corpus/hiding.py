"""Choosing the half of each message that a held-out score hides."""

import hashlib
from collections.abc import Sequence

import numpy as np

from ppl_models.corpus.arrays import Ints, Mask, rank_in_run, run_starts


def hidden_half(ids: Ints, message: Ints, vocabulary: Sequence[str], seed: int) -> Mask:
    """A mask whose hidden words depend only on the seed and on each message's bag of strings."""
    if not len(ids):
        return np.zeros(0, bool)
    is_present = np.bincount(ids) > 0
    present, word = np.flatnonzero(is_present), (np.cumsum(is_present) - 1)[ids]
    hashes = np.array([_hash(f"{seed} {vocabulary[index]}") for index in present.tolist()], np.uint64)
    starts = run_starts(message)
    group = np.cumsum(starts) - 1

    # Number the repeats of each word in a message, so that each token has a key of its own.
    by_word = np.argsort(group << 32 | word, kind="stable")
    repeat = rank_in_run(starts | run_starts(word[by_word])).astype(np.uint64)
    token_hash = _mix(hashes[word[by_word]] + repeat)
    bag_hash = _mix(np.add.reduceat(token_hash, np.flatnonzero(starts)))
    # One key sorts several times as fast as two. The leading bits of a hash tell a message's tokens apart.
    bits = np.uint64(len(bag_hash).bit_length())
    keys = group.astype(np.uint64) << np.uint64(64) - bits | _mix(token_hash ^ bag_hash[group]) >> bits
    shuffled = by_word[np.argsort(keys)]

    quota = (np.bincount(group) + (bag_hash & np.uint64(1)).astype(int)) // 2
    hidden = np.empty(len(ids), bool)
    hidden[shuffled] = rank_in_run(starts) < quota[group]
    return hidden


def _hash(text: str) -> int:
    return int.from_bytes(hashlib.blake2b(text.encode(), digest_size=8).digest())


def _mix(bits: np.ndarray) -> np.ndarray:
    """The finaliser of SplitMix64."""
    bits = (bits ^ bits >> np.uint64(30)) * np.uint64(0xBF58476D1CE4E5B9)
    bits = (bits ^ bits >> np.uint64(27)) * np.uint64(0x94D049BB133111EB)
    return bits ^ bits >> np.uint64(31)

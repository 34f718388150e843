"""Arranging tokens, such as LDA's, for the collapsed scan in `kernels.wavefront`.

Documents and words are each dealt into groups of equal weight, and a *shard* has as many groups as a step has slots.
In a round each group of documents meets one part of the vocabulary, and over all rounds every token has its turn.
Shards share no counts, so they run side by side.
"""

import heapq
import math
from collections.abc import Sequence
from functools import cached_property, reduce
from typing import Any

import numpy as np
from scipy.optimize import linear_sum_assignment

from ppl_inference.graph.factor_graph import Graph, Table
from ppl_inference.kernels import native
from ppl_inference.kernels.wavefront import Block
from ppl_inference.updates import lookups

# The scan is not worth its empty places if they add more than this share.
MAX_EMPTY = 0.6
# Meetings are numbered in 16 bits, which NumPy sorts by radix.
MAX_MEETINGS = 2**16
_PIECE = 2**22


class Side:
    """A table seen as (row, topic), in which each token reads one row. The words' table is `transposed`."""

    def __init__(self, table: Table, transposed: bool, offset: np.ndarray) -> None:
        self.table, self.transposed, self._offset = table, transposed, offset

    def row(self, tokens: slice = slice(None)) -> np.ndarray:
        return self._offset[tokens] if self.transposed else self._offset[tokens] // self.table.width

    @cached_property
    def weights(self) -> np.ndarray:
        """The tokens of each row, counted in pieces: a plan is also made for EM, which must stay small in memory."""
        rows = (self.row(slice(start, start + _PIECE)) for start in range(0, len(self._offset), _PIECE))
        return reduce(
            np.add, (np.bincount(row, minlength=self.table.matrix[self.transposed]) for row in rows)
        )


def sides_of(graph: Graph, name: str) -> list[Side]:
    """The documents and the words, if each of the latent's elements reads one row of each and nothing else."""
    latent, pairs = graph.latents[name], sorted(graph.touching(name), key=lambda pair: pair[0].site != name)
    tables = [graph.tables[factor.source] for factor, _ in pairs if factor.source in graph.tables]
    if not (graph.can_sum_out(name) and len({*tables}) == len(pairs) == 2 and 1 < latent.num_values < 2**15):
        return []
    (prior, own), (emission, term), values = *pairs, np.arange(latent.num_values)
    is_plain = (
        tables[0].width == tables[1].rows == latent.num_values
        and np.array_equal(own.step, values)
        and np.array_equal(term.step, values * tables[1].width)
        and all(lookups.is_identity(one.element, latent.size) for one in (own, term))
        and all(factor.weight is None for table in tables for factor in graph.reading(table.name))
    )
    sides = [Side(tables[0], False, prior.offset), Side(tables[1], True, emission.offset)]
    return sides if is_plain and native.is_available() else []


def dealt(weights: np.ndarray, num_groups: int) -> tuple[np.ndarray, np.ndarray]:
    """Each row's group, and its place there. The heaviest go first, each to the group that is lightest so far."""
    heap = [(0, group, 0) for group in range(num_groups)]
    order, found = np.argsort(-weights, kind="stable"), []
    for weight in np.maximum(weights[order], 1).tolist():
        load, group, size = heap[0]
        heapq.heapreplace(heap, (load + weight, group, size + 1))
        found.append((group, size))
    groups, places = (lookups.placed(column, order, len(order), 0) for column in np.array(found).T)
    return groups.astype(np.uint16), places


class Meetings:
    """Which tokens meet in each (block, group of documents, slot), given each token's two groups.

    There are so many `shards` of the documents and of the words, and a block for each pair of those.
    """

    def __init__(self, documents: np.ndarray, words: np.ndarray, shards: tuple[int, int], slots: int) -> None:
        numbers = np.arange(math.prod(shards) * slots**2, dtype=np.uint16).reshape(*shards, slots, slots)
        self._of_token = numbers.swapaxes(1, 2).ravel()[documents * (shards[1] * slots) + words]
        self._sizes = np.bincount(self._of_token, minlength=numbers.size).reshape(-1, slots, slots)
        of_documents, of_words = (self._sizes.sum(axis=axis).max(axis=1) for axis in (2, 1))
        self._steps = np.maximum(of_documents, of_words).astype(np.int32)
        self._slots, self.longest = slots, int(self._steps.max())
        self.are_even = int(self._steps.sum()) * slots <= (1 + MAX_EMPTY) * len(self._of_token)

    def positions(self, length: int) -> np.ndarray:
        """Of each token, in the flat (block, step, slot) of blocks with room for `length` steps."""
        places = [
            _places(sizes, steps) + np.int32(block * length * self._slots)
            for block, (sizes, steps) in enumerate(zip(self._sizes, self._steps))
        ]
        order = np.argsort(self._of_token, kind="stable")
        return lookups.placed(np.concatenate(places), order, len(order), 0)

    def laid_out(self, values: Any, positions: np.ndarray, length: int, fill: int, dtype: Any) -> np.ndarray:
        """(block, step, slot), from a value for each token."""
        blocks = np.full((len(self._steps), length, self._slots), fill, dtype)
        blocks.ravel()[positions] = values
        return blocks

    def blocks(self, documents: np.ndarray, words: np.ndarray) -> list[Block]:
        """From the rows that are `laid_out`, by shard of documents and then of words."""
        return [Block(*block) for block in zip(documents, words, self._steps)]


def _places(sizes: np.ndarray, num_steps: int) -> np.ndarray:
    """Flat (step, slot) for the tokens of one meeting after another, such that no step has a group twice.

    Empty places bring every row and column of the sizes up to `num_steps`. Such a matrix is a sum of permutations
    (Birkhoff 1946), and each of those is a round.
    """
    slot = np.arange(len(sizes))
    rows, columns = (np.append(0, np.cumsum(num_steps - sizes.sum(axis=axis))) for axis in (1, 0))
    padded = sizes + np.diff(np.diff(np.minimum.outer(rows, columns), axis=0), axis=1)
    left, rounds = padded.T.copy(), [np.zeros((0, len(slot)), np.uint16)]
    while left.any():
        groups = linear_sum_assignment(np.where(left > 0, 1 / np.maximum(left, 1), np.inf))[1]
        left[slot, groups] -= (steps := left[slot, groups].min())
        rounds.append(np.tile((groups * len(slot) + slot).astype(np.uint16), (steps, 1)))
    is_taken = np.repeat(
        np.tile([True, False], sizes.size), np.stack([sizes, padded - sizes], axis=-1).ravel()
    )
    return np.argsort(np.concatenate(rounds), axis=None, kind="stable")[is_taken].astype(np.int32)


def description(sides: Sequence[Side]) -> str:
    tables = ", ".join(sorted(side.table.name for side in sides))
    return f"collapsed scan without {tables}, several independent elements at a time"

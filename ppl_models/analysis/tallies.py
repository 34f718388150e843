"""Counting what happens in a labelled forest. Knows nothing of fits."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from ppl_inference import depths


@dataclass(frozen=True)
class Forest:
    """`parent` is -1 for a root. `tree` numbers the trees in order, and each tree's nodes stand together."""

    parent: np.ndarray
    tree: np.ndarray

    @cached_property
    def roots(self) -> np.ndarray:
        return np.flatnonzero(self.parent < 0)

    @cached_property
    def replies(self) -> np.ndarray:
        return np.flatnonzero(self.parent >= 0)

    @cached_property
    def is_leaf(self) -> np.ndarray:
        return np.bincount(self.parent[self.replies], minlength=len(self.parent)) == 0

    @cached_property
    def depth(self) -> np.ndarray:
        """For each root, the replies in the longest chain below it."""
        deepest = np.zeros(self.tree.max(initial=-1) + 1, int)
        np.maximum.at(deepest, self.tree, np.asarray(depths(self.parent)))
        return deepest[self.tree[self.roots]]

    def shuffling(self, rng: np.random.Generator) -> np.ndarray:
        """For each place, the node that moves there: replies change places within a tree, and roots stay."""
        source = np.arange(len(self.parent))
        source[self.replies] = self.replies[
            np.lexsort((rng.random(len(self.replies)), self.tree[self.replies]))
        ]
        return source


def ratio(part: np.ndarray | float, whole: np.ndarray | float) -> np.ndarray:
    """NaN where there is nothing to count."""
    part, whole = np.broadcast_arrays(part, whole)
    return np.divide(part, whole, np.full(part.shape, np.nan), where=whole > 0)


@dataclass(frozen=True)
class Tally:
    """Statistics pooled over `labels`, which holds one or more labellings as (labelling, node)."""

    forest: Forest
    labels: np.ndarray
    size: int

    def _count(self, nodes: np.ndarray, weights: np.ndarray | None = None) -> np.ndarray:
        return np.mean(
            [np.bincount(labelling[nodes], weights, self.size) for labelling in self.labels], axis=0
        )

    @cached_property
    def pairs(self) -> np.ndarray:
        """(parent's label, reply's label): the mean number of such replies."""
        replies = self.forest.replies
        cells = self.labels[:, self.forest.parent[replies]].astype(int) * self.size + self.labels[:, replies]
        return np.bincount(cells.ravel(), minlength=self.size**2).reshape(self.size, -1) / len(self.labels)

    @property
    def sizes(self) -> np.ndarray:
        """The mean number of nodes with each label."""
        return np.bincount(self.labels.ravel(), minlength=self.size) / len(self.labels)

    @property
    def transition(self) -> np.ndarray:
        return ratio(self.pairs, self.pairs.sum(axis=1, keepdims=True))

    @property
    def depth(self) -> np.ndarray:
        """The mean depth of the trees whose root has each label."""
        return ratio(self._count(self.forest.roots, self.forest.depth), self._count(self.forest.roots))

    @property
    def ending(self) -> np.ndarray:
        """The share of each label's replies that nobody answered."""
        replies = self.forest.replies
        return ratio(self._count(replies, self.forest.is_leaf[replies]), self._count(replies))

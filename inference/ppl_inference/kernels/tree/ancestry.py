"""Roots and depths in a forest given by parents. NumPy alone, so that reading a file does not wait for JAX."""

import numpy as np


def climb(parent: np.ndarray, values: np.ndarray, combine: np.ufunc) -> tuple[np.ndarray, np.ndarray]:
    """Combine each node's value with its ancestors', by pointer doubling: log(depth) passes.

    Also returns, for each node that never reaches a root, a node on its cycle, and -1 for the others.
    """
    above, values = parent.astype(np.int64), values.copy()
    active = np.flatnonzero(above >= 0)
    for _ in range(len(parent).bit_length() + 1):
        if not len(active):
            break
        values[active] = combine(values[active], values[above[active]])
        above[active] = above[above[active]]
        active = active[above[active] >= 0]
    return values, above


def depths(parent: np.ndarray) -> np.ndarray:
    """Each node's distance from its root; `parent` is -1 at a root."""
    depth, above = climb(parent, (parent >= 0).astype(np.int64), np.add)
    if (above >= 0).any():
        raise ValueError("the parents form a cycle")
    return depth


def roots(parent: np.ndarray) -> np.ndarray:
    """Each node's root; -1 on or below a cycle."""
    return climb(parent, np.where(parent < 0, np.arange(len(parent)), -1), np.maximum)[0]

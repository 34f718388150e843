"""What `benchmarks.tree` compares with: sum-product in NumPy and SciPy, one level of depth at a time."""

from itertools import pairwise
from typing import NamedTuple

import numpy as np
from scipy import sparse


class Level(NamedTuple):
    nodes: slice
    parents: np.ndarray
    above: slice  # the level that holds the parents
    to_parents: sparse.csr_array  # (above, nodes): adds up the messages of siblings


class Levels(NamedTuple):
    """A forest renumbered by depth, so that each level is a slice. Made once, like a `forest.Schedule`."""

    order: np.ndarray  # the original number of each node
    roots: slice
    replies: list[Level]


def by_depth(parents: np.ndarray) -> Levels:
    depth, ancestor = (parents >= 0).astype(np.int64), parents
    while (ancestor >= 0).any():
        depth = depth + np.where(ancestor >= 0, depth[ancestor], 0)
        ancestor = np.where(ancestor >= 0, ancestor[ancestor], -1)
    order = np.argsort(depth, kind="stable")
    renumbered = np.argsort(order)[parents[order]]
    ends = np.cumsum(np.bincount(depth)).tolist()
    spans = [slice(start, end) for start, end in pairwise([0, *ends])]
    replies = []
    for above, nodes in pairwise(spans):
        size = nodes.stop - nodes.start
        entries = np.ones(size, np.float32), (renumbered[nodes] - above.start, np.arange(size))
        to_parents = sparse.csr_array(entries, shape=(above.stop - above.start, size))
        replies.append(Level(nodes, renumbered[nodes], above, to_parents))
    return Levels(order, spans[0], replies)


def posterior(
    levels: Levels, initial: np.ndarray, transition: np.ndarray, log_likelihood: np.ndarray
) -> tuple[float, np.ndarray, np.ndarray, np.ndarray]:
    """The log evidence, marginals, root counts and transition counts, in the precision of the arguments.

    Rows are in the order `levels.order`. `log_likelihood` is overwritten, and becomes the marginals.
    """
    table, evidence, messages = log_likelihood, 0.0, []

    def exponentiate(nodes: slice) -> float:
        block = table[nodes]
        peak = block.max(axis=1, keepdims=True)
        block -= peak
        np.exp(block, out=block)
        return float(peak.sum(dtype=np.float64))

    for level in reversed(levels.replies):
        evidence += exponentiate(level.nodes)
        messages.append(table[level.nodes] @ transition.T)
        table[level.above] += level.to_parents @ np.log(messages[-1])

    evidence += exponentiate(levels.roots)
    roots = table[levels.roots]
    roots *= initial
    totals = roots.sum(axis=1, keepdims=True)
    roots /= totals
    evidence += float(np.log(totals).sum(dtype=np.float64))

    pairs = np.zeros_like(transition)
    for level, message in zip(levels.replies, reversed(messages)):
        ratio = table.take(level.parents, axis=0)
        ratio /= message
        pairs += ratio.T @ table[level.nodes]
        table[level.nodes] *= ratio @ transition
    return evidence, table, roots.sum(axis=0), pairs * transition


def chain_marginals(initial: np.ndarray, transition: np.ndarray, log_likelihood: np.ndarray) -> np.ndarray:
    """Scaled forward-backward on one chain, which has too many levels for `by_depth`."""
    weights = np.exp(log_likelihood - log_likelihood.max(axis=1, keepdims=True))
    forward, backward = np.empty_like(weights), np.ones_like(weights)
    predicted = initial
    for step, weight in enumerate(weights):
        joint = predicted * weight
        forward[step] = joint / joint.sum()
        predicted = forward[step] @ transition
    for step in range(len(weights) - 1, 0, -1):
        message = transition @ (weights[step] * backward[step])
        backward[step - 1] = message / message.sum()
    marginals = forward * backward
    return marginals / marginals.sum(axis=1, keepdims=True)

"""Schedules: the order in which the tree kernels visit a forest, in blocks of independent nodes.

Nodes of equal height (distance to the deepest leaf below) never depend on each other, and their number
never grows with height. So a forest is a few wide levels followed by narrow ones, and two block widths
cover any shape with little padding.
"""

from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from numpy.typing import ArrayLike

from ppl_inference.runtime import hardware

# Of compiling loops for a second width, in nodes' worth of arithmetic.
_PHASE_COST = 50_000


class Blocks(NamedTuple):
    """Blocks of one width, children before parents. Every field has the shape (block, width).

    A *slot* is a position in the concatenation of all blocks. An *inbox* is a row in which the messages
    from a node's children add up: inbox 0 stays empty, for leaves, and inbox 1 is never read.
    """

    node: Array  # the number of nodes, for padding
    parent_slot: Array  # -1 for roots and padding
    inbox: Array
    parent_inbox: Array


class Schedule(NamedTuple):
    """A forest, arranged for the kernels in `tree`. A pytree of integer arrays: pass it through `jit`."""

    phases: tuple[Blocks, ...]
    slot: Array  # of each node
    roots: Array  # may be padded with the number of nodes
    inboxes: Array  # 0, 1, 2, ...: an array, so that their number is a static shape

    @property
    def num_nodes(self) -> int:
        return self.slot.shape[0]

    @property
    def num_slots(self) -> int:
        return sum(blocks.node.size for blocks in self.phases)


def schedule(parents: ArrayLike) -> Schedule:
    """Arrange a forest given as each node's parent, -1 for a root. Nodes may come in any order."""
    height = heights(parents)
    parents = np.asarray(parents, np.int32)
    sizes = np.bincount(height, minlength=1)
    widths = _level_widths(sizes)
    padded = np.maximum(-(-sizes // widths), 1) * widths

    order = np.argsort(height, kind="stable")
    padding_before = np.cumsum(padded - sizes) - (padded - sizes)
    slot = np.empty_like(parents)
    slot[order] = np.arange(len(parents)) + padding_before[height[order]]
    inbox = np.zeros_like(parents)
    inbox[order[sizes[0] :]] = 2 + np.arange(len(parents) - sizes[0])

    def by_slot(values: np.ndarray, padding: int) -> np.ndarray:
        column = np.full(padded.sum(), padding, np.int32)
        column[slot] = values
        return column

    columns = (
        by_slot(np.arange(len(parents)), len(parents)),
        by_slot(np.where(parents < 0, -1, slot[parents]), -1),
        by_slot(inbox, 0),
        by_slot(np.where(parents < 0, 1, inbox[parents]), 1),
    )
    slot_width = np.repeat(widths, padded)
    phases = tuple(
        Blocks(*(column[slot_width == width].reshape(-1, width) for column in columns))
        for width in np.unique(widths)[::-1]
    )
    roots = np.flatnonzero(parents < 0).astype(np.int32)
    inboxes = np.arange(2 + len(parents) - sizes[0], dtype=np.int32)
    with jax.ensure_compile_time_eval():  # callers cache the result, so it must hold no tracer
        return jax.device_put(Schedule(phases, slot, roots, inboxes))


def traced_schedule(parents: Array) -> Schedule:
    """Arrange a forest whose `parents` are being traced: one node a block, and no checks."""
    num_nodes = len(parents)

    def jump(_: int, state: tuple[Array, Array]) -> tuple[Array, Array]:
        ancestor, depth = state
        return jnp.where(ancestor < 0, -1, ancestor[ancestor]), depth + (ancestor >= 0) * depth[ancestor]

    parents = parents.astype(jnp.int32)
    _, depth = jax.lax.fori_loop(0, num_nodes.bit_length(), jump, (parents, (parents >= 0).astype(jnp.int32)))
    node = jnp.argsort(-depth).astype(jnp.int32)
    slot = jnp.argsort(node).astype(jnp.int32)
    parent = parents[node]
    columns = (node, jnp.where(parent < 0, -1, slot[parent]), node + 2, parent + 2)
    blocks = Blocks(*(column[:, None] for column in columns))
    roots = jnp.where(parent < 0, node, num_nodes)
    return Schedule((blocks,), slot, roots, jnp.arange(num_nodes + 2, dtype=jnp.int32))


def heights(parents: ArrayLike) -> np.ndarray:
    """Each node's height. Raises `ValueError` unless `parents` is a forest."""
    parents = _checked(np.asarray(parents))
    height = np.zeros_like(parents)
    ancestor = parents.copy()  # `distance` generations up
    distance = 1
    nodes = np.flatnonzero(ancestor >= 0)
    while nodes.size:  # pointer doubling: a chain of 100,000 takes 17 rounds
        above = ancestor[nodes]
        if distance >= len(parents):
            raise ValueError(
                f"parents has a cycle: node {above.min()} is its own ancestor. "
                "Give one node of the cycle the parent -1."
            )
        np.maximum.at(height, above, height[nodes] + distance)
        ancestor[nodes] = ancestor[above]
        nodes = nodes[ancestor[nodes] >= 0]
        distance *= 2
    return height


def _checked(parents: np.ndarray) -> np.ndarray:
    if parents.ndim != 1:
        raise ValueError(f"parents must have one entry per node, but has the shape {parents.shape}.")
    if parents.size and not np.issubdtype(parents.dtype, np.integer):
        raise ValueError(f"parents must hold integers, with -1 for a root, but has the type {parents.dtype}.")
    outside = np.flatnonzero((parents < -1) | (parents >= len(parents)))
    if outside.size:
        raise ValueError(
            f"Node {outside[0]} has the parent {parents[outside[0]]}. "
            f"A parent is a node's position, from 0 to {len(parents) - 1}, or -1 for a root."
        )
    return parents.astype(np.int32)


def _level_widths(sizes: np.ndarray) -> np.ndarray:
    """The cheapest choice of one block width for the lower levels and one, no larger, for the rest."""
    device = hardware.current()
    widths = 2 ** np.arange(device.widest_block.bit_length())
    distinct, repeats = (values[::-1] for values in np.unique(sizes, return_counts=True))
    cost = np.ceil(distinct / widths[:, None]) * (device.block_cost + widths[:, None]) * repeats
    below = np.cumsum(cost, axis=1)  # (width, last level of the first phase)
    above = below[:, -1:] - below
    is_split = np.arange(len(distinct)) < len(distinct) - 1
    total = below[:, None] + above[None, :] + _PHASE_COST * is_split
    total[widths[:, None] < widths[None, :]] = np.inf
    first, second, last = np.unravel_index(np.argmin(total), total.shape)
    return np.where(sizes >= distinct[last], widths[first], widths[second])

"""The rules by which `indexing` pulls coordinates down through operations that only move entries about."""

import math
from collections.abc import Callable
from typing import Any, Protocol

import numpy as np
from jax import lax

from ppl_inference.compiler.coordinates import VALUE, ZERO, Coordinates, Index, Opaque, constant, ravel
from ppl_inference.graph.expression import Node


class Reader(Protocol):
    """What a rule may ask of `indexing.Reader`, which documents these."""

    def number(self, node: Node, at: Coordinates) -> Index: ...

    def bounds(self, index: Index) -> tuple[Any, Any]: ...

    def start(self, index: Index, last: int, clip: bool = False) -> Index: ...

    def piece(self, index: Index, starts: np.ndarray) -> int: ...


def broadcast(arg: Node, at: Coordinates) -> Coordinates:
    return tuple(
        ZERO if size == 1 and VALUE not in c.steps else _kept(c, size) for c, size in zip(at, arg.shape)
    )


def _kept(coordinate: Index, size: int) -> Index:
    """The value axis survives a length of 1 only if that is its whole length."""
    return ZERO if size == 1 and len(coordinate.steps[VALUE]) > 1 else coordinate


def _through_broadcast(_: Reader, node: Node, at: Coordinates) -> tuple[Node, Coordinates]:
    return node.args[0], broadcast(node.args[0], tuple(at[d] for d in node.params["broadcast_dimensions"]))


def _through_reshape(reader: Reader, node: Node, at: Coordinates) -> tuple[Node, Coordinates]:
    (arg,) = node.args
    if node.op == "reshape" and node.params["dimensions"] is not None:
        raise Opaque
    if not arg.shape:
        return arg, ()
    if at and arg.shape[-1] == node.shape[-1]:  # a row stays a row
        flat, shape, row = ravel(at[:-1], node.shape[:-1]), arg.shape[:-1], at[-1:]
    else:
        flat, shape, row = ravel(at, node.shape), arg.shape, ()
    coordinates = []
    for axis, size in enumerate(shape):
        stride = math.prod(shape[axis + 1 :])
        if size in (1, math.prod(shape)):
            coordinates.append(ZERO if size == 1 else flat)
            continue
        steps = {name: step // stride % size for name, step in flat.steps.items()}
        coordinate = Index(
            np.asarray(flat.offset // stride % size), {n: s for n, s in steps.items() if s.any()}
        )
        negative = flat.offset.min() < 0 or any(step.min() < 0 for step in flat.steps.values())
        if negative or reader.bounds(coordinate)[1] >= size:  # the parts carry into the next axis
            raise Opaque
        coordinates.append(coordinate)
    return arg, (*coordinates, *row)


def _through_transpose(_: Reader, node: Node, at: Coordinates) -> tuple[Node, Coordinates]:
    return node.args[0], tuple(at[axis] for axis in np.argsort(node.params["permutation"]))


def _through_slice(_: Reader, node: Node, at: Coordinates) -> tuple[Node, Coordinates]:
    starts, strides = node.params["start_indices"], node.params["strides"] or [1] * len(at)
    return node.args[0], tuple(c * stride + constant(start) for c, start, stride in zip(at, starts, strides))


def _through_dynamic_slice(reader: Reader, node: Node, at: Coordinates) -> tuple[Node, Coordinates]:
    arg, *firsts = node.args
    lasts = np.subtract(arg.shape, node.shape)
    starts = [reader.start(reader.number(start, ()), last) for start, last in zip(firsts, lasts)]
    return arg, tuple(
        s if size == 1 and VALUE not in c.steps else s + c for s, c, size in zip(starts, at, node.shape)
    )


def _through_gather(reader: Reader, node: Node, at: Coordinates) -> tuple[Node, Coordinates]:
    (arg, indices), dims = node.args, node.params["dimension_numbers"]
    batch = tuple(c for axis, c in enumerate(at) if axis not in dims.offset_dims)
    coordinates = [ZERO] * len(arg.shape)
    dropped = (*dims.collapsed_slice_dims, *dims.operand_batching_dims)
    for axis, source in zip((a for a in range(len(arg.shape)) if a not in dropped), dims.offset_dims):
        coordinates[axis] = at[source]
    for axis, source in zip(dims.operand_batching_dims, dims.start_indices_batching_dims):
        coordinates[axis] = batch[source]
    for column, axis in enumerate(dims.start_index_map):
        start = reader.start(
            reader.number(indices, (*batch, constant(column))),
            arg.shape[axis] - node.params["slice_sizes"][axis],
            clip=node.params["mode"] == lax.GatherScatterMode.CLIP,
        )
        coordinates[axis] = start + coordinates[axis]
    return arg, tuple(coordinates)


def _through_concatenate(reader: Reader, node: Node, at: Coordinates) -> tuple[Node, Coordinates]:
    axis = node.params["dimension"]
    starts = np.cumsum([0, *(arg.shape[axis] for arg in node.args[:-1])])
    piece = reader.piece(at[axis], starts)
    return node.args[piece], (*at[:axis], at[axis] + constant(-starts[piece]), *at[axis + 1 :])


def _through_stack(reader: Reader, node: Node, at: Coordinates) -> tuple[Node, Coordinates]:
    axis = node.params["axis"]
    return node.args[reader.piece(at[axis], np.arange(len(node.args)))], (*at[:axis], *at[axis + 1 :])


def _through_unstack(_: Reader, node: Node, at: Coordinates) -> tuple[Node, Coordinates]:
    axis = node.params["axis"]
    return node.args[0], (*at[:axis], constant(node.output), *at[axis:])


def _through_split(_: Reader, node: Node, at: Coordinates) -> tuple[Node, Coordinates]:
    axis, start = node.params["axis"], sum(node.params["sizes"][: node.output])
    return node.args[0], (*at[:axis], at[axis] + constant(start), *at[axis + 1 :])


# Each gives the argument and the coordinates of an entry.
INDEX_RULES: dict[str, Callable[[Reader, Node, Coordinates], tuple[Node, Coordinates]]] = {
    "broadcast_in_dim": _through_broadcast,
    "concatenate": _through_concatenate,
    "dynamic_slice": _through_dynamic_slice,
    "gather": _through_gather,
    "reshape": _through_reshape,
    "slice": _through_slice,
    "split": _through_split,
    "squeeze": _through_reshape,
    "stack": _through_stack,
    "transpose": _through_transpose,
    "unstack": _through_unstack,
}

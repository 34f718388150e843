"""Moving arithmetic on looked-up rows in front of the lookup, so that `m + table[z]` is read as `(m + table)[z]`.

The model's spelling has a row for each element. The table has one for each combination of the indices.
"""

from collections.abc import Collection
from dataclasses import dataclass
from functools import lru_cache
from typing import Any, NamedTuple

import jax.numpy as jnp
import numpy as np

from ppl_inference.compiler import recording
from ppl_inference.compiler.coordinates import VALUE, Coordinates, Index, Opaque
from ppl_inference.compiler.dependence import POINTWISE
from ppl_inference.compiler.index_rules import INDEX_RULES, Reader, broadcast
from ppl_inference.graph import expression
from ppl_inference.graph.expression import Node
from ppl_inference.graph.sites import Form


def unnormalised(node: Node, form: Form) -> tuple[Node, Form] | None:
    """The same probabilities without the last step of a softmax or of a division by the row's sum."""
    if node.body:
        return node.body, form
    if form is Form.WEIGHTS and node.op == "exp":
        return node.args[0], Form.LOGITS
    if form is Form.LOGITS and node.op == "sub" and _is_same_along_rows(node.args[1]):
        return (node.args[0], form) if node.args[0].shape == node.shape else None
    if form is Form.PROBS and node.op == "div" and _is_same_along_rows(total := node.args[1]):
        while total.op == "broadcast_in_dim":
            (total,) = total.args
        is_sum = total.op == "reduce_sum" and tuple(total.params["axes"]) == (len(node.shape) - 1,)
        return (node.args[0], Form.WEIGHTS) if is_sum and total.args[0] is node.args[0] else None
    return None


def logits_of(node: Node, form: Form) -> Node | None:
    """The array whose softmax these probabilities are, if the model normalises their rows."""
    while simpler := unnormalised(node, form):
        node, form = simpler
    if form is Form.WEIGHTS:
        return recording.applied(jnp.log, [node])
    return node if form is Form.LOGITS else None


def _is_same_along_rows(node: Node) -> bool:
    if node.shape[-1:] in ((), (1,)):
        return True
    return node.op == "broadcast_in_dim" and (
        len(node.shape) - 1 not in node.params["broadcast_dimensions"] or node.args[0].shape[-1] == 1
    )


class _Operand(NamedTuple):
    """For each axis of the node, `places` has the one entry that is read, or the table's axis that it is.

    The table's axes are numbered as they are found, so its last one, that of the row, is 0.
    """

    node: Node
    places: tuple["_Entry | _Axis", ...]


@dataclass(frozen=True)
class _Entry:
    index: int


@dataclass(frozen=True)
class _Axis:
    number: int


class _Operation(NamedTuple):
    node: Node
    args: tuple["_Operation | _Operand", ...]


def as_table(
    reader: Reader, node: Node, at: Coordinates, latents: Collection[str]
) -> tuple[Node, Coordinates]:
    """A table that no latent enters, and the coordinates at which it has the entries of `node`."""
    if node.op not in POINTWISE or not at[-1].is_value_of(VALUE, node.shape[-1]):
        raise Opaque
    operands: list[_Operand] = []
    axes = [(at[-1], node.shape[-1])]

    def parse(part: Node, at: Coordinates) -> _Operation | _Operand:
        has_latents = bool(part.inputs.intersection(latents))
        if part.op in INDEX_RULES:
            return parse(*INDEX_RULES[part.op](reader, part, at))
        if part.op in POINTWISE and (has_latents or (part.shape and part.shape[0] == node.shape[0])):
            return _Operation(part, tuple(parse(arg, broadcast(arg, at)) for arg in part.args))
        if has_latents:
            raise Opaque
        operands.append(_Operand(part, _places(part, at, axes)))
        return operands[-1]

    tree = parse(node, at)
    coordinates, shape = zip(*axes[1:], axes[0])
    return _table(tree, tuple(operands), shape), coordinates


@lru_cache(maxsize=16)
def _table(tree: _Operation | _Operand, operands: tuple[_Operand, ...], shape: tuple[int, ...]) -> Node:
    """Compiled kernels are found by their nodes, so every graph of one trace must get the same."""

    def compute(*arrays: Any) -> Any:
        values = dict(zip(operands, arrays))

        def of(part: _Operation | _Operand) -> Any:
            if isinstance(part, _Operation):
                return expression.apply(part.node, [of(arg) for arg in part.args])
            picks = (place.index if isinstance(place, _Entry) else slice(None) for place in part.places)
            kept = [(place.number - 1) % len(shape) for place in part.places if isinstance(place, _Axis)]
            ordered = jnp.transpose(values[part][tuple(picks)], np.argsort(kept).tolist())
            return jnp.broadcast_to(jnp.expand_dims(ordered, sorted({*range(len(shape))} - {*kept})), shape)

        return of(tree)

    return recording.applied(compute, [operand.node for operand in operands])


def _places(node: Node, at: Coordinates, axes: list[tuple[Index, int]]) -> tuple[_Entry | _Axis, ...]:
    """Those of an operand. The axes that are new are added to `axes`."""
    places: list[_Entry | _Axis] = []
    for index, size in zip(at, node.shape):
        if not index.steps and not index.offset.ndim:
            places.append(_Entry(int(index.offset)))
            continue
        number = next(
            (n for n, axis in enumerate(axes) if axis[1] == size and _is_equal(axis[0], index)), len(axes)
        )
        if _Axis(number) in places or (number and VALUE in index.steps):
            raise Opaque
        axes += [(index, size)] * (number == len(axes))
        places.append(_Axis(number))
    return tuple(places)


def _is_equal(first: Index, second: Index) -> bool:
    return (
        first.steps.keys() == second.steps.keys()
        and np.array_equal(first.offset, second.offset)
        and all(np.array_equal(step, second.steps[name]) for name, step in first.steps.items())
    )

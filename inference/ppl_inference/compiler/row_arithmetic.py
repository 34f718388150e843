"""Moving arithmetic on looked-up rows in front of the lookup, so that `m + table[z]` is read as `(m + table)[z]`.

The model's spelling has a row for each element. The table has one for each combination of the indices.
"""

from collections.abc import Collection, Sequence
from dataclasses import dataclass
from typing import Any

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


def _is_same_along_rows(node: Node) -> bool:
    if node.shape[-1:] in ((), (1,)):
        return True
    return node.op == "broadcast_in_dim" and (
        len(node.shape) - 1 not in node.params["broadcast_dimensions"] or node.args[0].shape[-1] == 1
    )


@dataclass(frozen=True, eq=False)
class _Operand:
    node: Node
    at: Coordinates


@dataclass(frozen=True, eq=False)
class _Operation:
    node: Node
    args: Sequence["_Operation | _Operand"]


def as_table(
    reader: Reader, node: Node, at: Coordinates, latents: Collection[str]
) -> tuple[Node, Coordinates]:
    """A table that no latent enters, and the coordinates at which it has the entries of `node`."""
    if node.op not in POINTWISE or not at[-1].is_value_of(VALUE, node.shape[-1]):
        raise Opaque
    operands: list[_Operand] = []

    def parse(part: Node, at: Coordinates) -> _Operation | _Operand:
        has_latents = bool(part.inputs.intersection(latents))
        if part.op in INDEX_RULES:
            return parse(*INDEX_RULES[part.op](reader, part, at))
        if part.op in POINTWISE and (has_latents or (part.shape and part.shape[0] == node.shape[0])):
            return _Operation(part, [parse(arg, broadcast(arg, at)) for arg in part.args])
        if has_latents:
            raise Opaque
        operands.append(_Operand(part, at))
        return operands[-1]

    tree, axes = parse(node, at), [(at[-1], node.shape[-1])]
    places = {operand: _places(operand, axes) for operand in operands}
    # The axes were found with the row's first; in the table it comes last.
    order = [*range(1, len(axes)), 0]
    shape = [axes[axis][1] for axis in order]

    def compute(*arrays: Any) -> Any:
        values = dict(zip(operands, arrays))

        def of(part: _Operation | _Operand) -> Any:
            if isinstance(part, _Operation):
                return expression.apply(part.node, [of(arg) for arg in part.args])
            picks = (int(c.offset) if p is None else slice(None) for c, p in zip(part.at, places[part]))
            kept = [order.index(place) for place in places[part] if place is not None]
            ordered = jnp.transpose(values[part][tuple(picks)], np.argsort(kept).tolist())
            return jnp.broadcast_to(jnp.expand_dims(ordered, sorted({*range(len(shape))} - {*kept})), shape)

        return of(tree)

    return recording.applied(compute, [o.node for o in operands]), tuple(axes[axis][0] for axis in order)


def _places(operand: _Operand, axes: list[tuple[Index, int]]) -> list[int | None]:
    """For each axis of the operand, which of `axes` it is, adding those that are new; None for a fixed place."""
    places: list[int | None] = []
    for index, size in zip(operand.at, operand.node.shape):
        if not index.steps and not index.offset.ndim:
            places.append(None)
            continue
        place = next(
            (n for n, axis in enumerate(axes) if axis[1] == size and _is_equal(axis[0], index)), len(axes)
        )
        if place in places or (place and VALUE in index.steps):
            raise Opaque
        axes += [(index, size)] * (place == len(axes))
        places.append(place)
    return places


def _is_equal(first: Index, second: Index) -> bool:
    return (
        first.steps.keys() == second.steps.keys()
        and np.array_equal(first.offset, second.offset)
        and all(np.array_equal(step, second.steps[name]) for name, step in first.steps.items())
    )

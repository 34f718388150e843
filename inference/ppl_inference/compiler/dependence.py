"""Proving which element of an input each entry of an expression depends on."""

from collections.abc import Sequence
from functools import reduce

import numpy as np

from ppl_inference.graph import expression
from ppl_inference.graph.expression import ELEMENTWISE, Node

NONE, MANY = -1, -2

POINTWISE = {*ELEMENTWISE, "add_any", "ceil", "floor", "is_finite", "round", "stop_gradient"}
POINTWISE |= {"acos", "asin", "atan", "atan2", "cos", "cosh", "sin", "sinh", "tan", "tanh"}
POINTWISE |= {"cbrt", "integer_pow", "one_minus_square", "pow", "rsqrt", "sqrt", "square"}
POINTWISE |= {"exp", "exp2", "expm1", "log", "log1p", "logistic"}
POINTWISE |= {"digamma", "erf", "erf_inv", "erfc", "lgamma", "polygamma"}
POINTWISE |= {"acosh", "asinh", "atanh", "cospi", "erfcx", "log2", "nextafter", "polynomial", "sinpi"}
POINTWISE |= {"bessel_i0e", "bessel_i1e", "igamma", "igammac", "regularized_incomplete_beta", "zeta"}
POINTWISE |= {"reduce_precision", "shift_left", "shift_right_arithmetic", "shift_right_logical"}
# Each matrix of a stack is taken alone.
_BY_MATRIX = {"cholesky", "eigh", "lu", "qr", "svd"}
_MOVING = {"broadcast_in_dim", "concatenate", "pad", "reshape", "rev", "slice", "split", "squeeze", "stack"}
_MOVING |= {"tile", "transpose", "unstack"}


def owners(nodes: Sequence[Node], name: str, owner: np.ndarray) -> list[np.ndarray]:
    """For each entry of each node, the one `owner` among the input's entries that it depends on.

    That is `NONE` where it depends on none, and `MANY` where on several, or where this cannot be told.
    """
    found: dict[Node, np.ndarray] = {}

    def of(node: Node) -> np.ndarray:
        return np.broadcast_to(found.get(node, np.int32(NONE)), node.shape)

    for node in expression.ancestors(nodes, through_calls=True):
        if name not in node.inputs:
            continue
        if node.op == "input":
            found[node] = owner.astype(np.int32).reshape(node.shape)
        else:
            args = [of(arg) for arg in node.args]
            known = of(node.body) if node.body else _rule(node, args)
            found[node] = _mixing(args) if known is None else known
    return [of(node) for node in nodes]


def unfollowed(node: Node, name: str) -> str | None:
    """An operation without a rule that the input passes through, and which is assumed to mix all of its entries."""
    for step in expression.ancestors([node], through_calls=True):
        if name not in step.inputs or step.op == "input" or step.body:
            continue
        if _rule(step, [np.broadcast_to(np.int32(NONE), arg.shape) for arg in step.args]) is None:
            return step.op
    return None


def _mixing(args: Sequence[np.ndarray]) -> np.ndarray:
    return reduce(_merge, (_along(arg.ravel(), [0])[0] for arg in args))


def _rule(node: Node, args: list[np.ndarray]) -> np.ndarray | None:
    params = node.params
    if node.op in POINTWISE or (node.op == "bitcast_convert_type" and node.shape == node.args[0].shape):
        return reduce(_merge, map(_compact, args))
    if node.op in _MOVING:
        return np.asarray(expression.apply(node, args))
    if node.op.startswith(("reduce_", "argm")) and "axes" in params:
        return _along(args[0], params["axes"]).squeeze(tuple(params["axes"]))
    if node.op.startswith("cum"):
        return _along(args[0], [params["axis"]])
    if node.op == "dot_general":
        return _product(args, *params["dimension_numbers"])
    if node.op == "gather":
        return _gather(node, *args)
    if node.op == "triangular_solve":  # each right-hand side is solved alone
        matrix, sides = args
        return _merge(_along(matrix, [-2, -1]), _along(sides, [-2 if params["left_side"] else -1]))
    if node.op in _BY_MATRIX:
        stack = _along(args[0], [-2, -1])[..., 0, 0]
        return stack.reshape(stack.shape + (1,) * (len(node.shape) - stack.ndim))
    if node.op.startswith("scatter"):
        return _scatter(node, *args)
    return None


def _scatter(node: Node, operand: np.ndarray, indices: np.ndarray, updates: np.ndarray) -> np.ndarray:
    """The axes that the updates cover whole stay apart. Along the others, an update may land anywhere."""
    dims = node.params["dimension_numbers"]
    dropped = (*dims.inserted_window_dims, *dims.operand_batching_dims)
    windows = zip((axis for axis in range(operand.ndim) if axis not in dropped), dims.update_window_dims)
    whole = {axis: own for axis, own in windows if operand.shape[axis] == updates.shape[own]}
    merged = _along(updates, [own for own in range(updates.ndim) if own not in whole.values()])
    placed = merged.reshape([size if axis in whole else 1 for axis, size in enumerate(operand.shape)])
    return _merge(_merge(operand, placed), _mixing([indices]))


def _compact(array: np.ndarray) -> np.ndarray:
    """Without the copies that broadcasting made."""
    return array[tuple(slice(None) if stride else slice(1) for stride in array.strides)]


def _merge(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    return np.where(first == NONE, second, np.where((second == NONE) | (first == second), first, MANY))


def _along(array: np.ndarray, axes: Sequence[int]) -> np.ndarray:
    """Merged along axes, which keep a length of 1."""
    axes = tuple(axis % array.ndim for axis in axes)
    compact = _compact(array)
    high = compact.max(axes, keepdims=True, initial=NONE)
    agree = ((compact == high) | (compact == NONE)).all(axes, keepdims=True)
    shape = [1 if axis in axes else size for axis, size in enumerate(array.shape)]
    return np.broadcast_to(np.where(agree, high, MANY).astype(np.int32), shape)


def _product(
    args: list[np.ndarray], summed: Sequence[Sequence[int]], batch: Sequence[Sequence[int]]
) -> np.ndarray:
    sides = []
    for array, its_summed, its_batch in zip(args, summed, batch):
        free = [axis for axis in range(array.ndim) if axis not in (*its_summed, *its_batch)]
        merged = _along(array, its_summed).transpose(*its_batch, *free, *its_summed)
        sides.append(merged.reshape(merged.shape[: len(its_batch) + len(free)]))
    (left, right), shared = sides, len(batch[0])
    left_free, right_free = left.ndim - shared, right.ndim - shared
    right = right.reshape(right.shape[:shared] + (1,) * left_free + right.shape[shared:])
    return _merge(left.reshape(left.shape + (1,) * right_free), right)


def _gather(node: Node, operand: np.ndarray, indices: np.ndarray) -> np.ndarray:
    dims = node.params["dimension_numbers"]
    if node.args[1].inputs:  # any place along the indexed axes may be read
        at = np.zeros(indices.shape, np.int32)
        operand = np.broadcast_to(_along(operand, dims.start_index_map), operand.shape)
    else:
        (at,) = expression.evaluate([node.args[1]], {})
    from_indices = np.expand_dims(_along(indices, [-1])[..., 0], dims.offset_dims)
    if (_compact(operand) == NONE).all():
        return from_indices
    return _merge(
        from_indices, np.asarray(node.primitive.bind(operand, at, **{**node.params, "fill_value": MANY}))
    )

"""A traced computation as a graph of nodes, which can be inspected, and evaluated in part."""

import itertools
import math
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np


@dataclass(frozen=True)
class Slot:
    """Stands for an array that is no site, and is supplied after tracing."""

    number: int


# The seed from which a `numpyro.param` draws its initial value.
SEED = Slot(-1)


@dataclass(frozen=True, eq=False, repr=False)
class Node:
    """One array. `op` is "constant", "input" or "slot" (both named by `value`), or the name of a JAX primitive."""

    op: str
    shape: tuple[int, ...]
    dtype: Any
    args: tuple["Node", ...] = ()
    params: Mapping[str, Any] = field(default_factory=dict)
    value: Any = None
    inputs: frozenset[str] = frozenset()
    primitive: Any = None
    output: int = 0
    # For a call with its own derivative: the same array from the inlined body.
    body: "Node | None" = None
    serial: int = field(default_factory=itertools.count().__next__, metadata={"incidental": True})


def ancestors(nodes: Iterable[Node], through_calls: bool = False) -> list[Node]:
    """The nodes and all that they are computed from, arguments first. Inputs end the search."""
    done: dict[Node, None] = {}
    stack = list(nodes)
    while stack:
        node = stack[-1]
        args = () if node.op == "input" else (node.body,) if through_calls and node.body else node.args
        if waiting := [arg for arg in args if arg not in done]:
            stack += waiting
        else:
            done[stack.pop()] = None
    return list(done)


def largest(nodes: Sequence[Node]) -> int:
    """The number of entries in the largest array that computing the nodes would make."""
    steps = [node for node in ancestors(nodes) if node.op != "broadcast_in_dim"]
    return max((math.prod(node.shape) for node in steps), default=0)


def evaluate(nodes: Sequence[Node], inputs: Mapping[Any, Any]) -> list[Any]:
    """The nodes' values. Simple steps on NumPy arrays stay in NumPy, which spares a compilation for each."""
    values: dict[Node, Any] = {}
    # NumPyro orders a distribution's parameters by their hashes, so each process would compile another program.
    for node in ancestors(sorted(nodes, key=lambda node: node.serial)):
        if node.op in ("input", "slot"):
            value = inputs[node.value].reshape(node.shape)
            # Under `enable_x64`, fits, starts and latents still have 32 bits, and primitives do not promote.
            is_narrow = (value.dtype, node.dtype) in ((np.float32, np.float64), (np.int32, np.int64))
            values[node] = value.astype(node.dtype) if is_narrow else value
        else:
            values[node] = (
                node.value if node.op == "constant" else apply(node, [values[a] for a in node.args])
            )
    return [values[node] for node in nodes]


def apply(node: Node, args: Sequence[Any]) -> Any:
    """The node's own operation on these arguments."""
    if all(isinstance(arg, np.ndarray) for arg in args):
        if node.op in ELEMENTWISE:
            with np.errstate(all="ignore"):
                return np.asarray(ELEMENTWISE[node.op](*args), node.dtype)
        if node.op == "broadcast_in_dim":
            sizes = dict(zip(node.params["broadcast_dimensions"], args[0].shape))
            aligned = args[0].reshape([sizes.get(axis, 1) for axis in range(len(node.shape))])
            return np.broadcast_to(aligned, node.shape)
        if node.op == "squeeze" or (node.op == "reshape" and node.params["dimensions"] is None):
            return args[0].reshape(node.shape)
    result = node.primitive.bind(*args, **_bind_params(node))
    return result[node.output] if node.primitive.multiple_results else result


def _bind_params(node: Node) -> Mapping[str, Any]:
    return node.primitive.get_bind_params(dict(node.params))


ELEMENTWISE: dict[str, Callable[..., Any]] = {
    "abs": np.abs,
    "add": np.add,
    "and": np.bitwise_and,
    "clamp": lambda low, x, high: np.clip(x, low, high),
    "convert_element_type": lambda x: x,
    "copy": lambda x: x,
    "div": lambda x, y: x / y if np.result_type(x).kind == "f" else (x - np.fmod(x, y)) // y,
    "eq": np.equal,
    "ge": np.greater_equal,
    "gt": np.greater,
    "le": np.less_equal,
    "lt": np.less,
    "max": np.maximum,
    "min": np.minimum,
    "mul": np.multiply,
    "ne": np.not_equal,
    "neg": np.negative,
    "not": np.invert,
    "or": np.bitwise_or,
    "rem": np.fmod,
    "select_n": lambda which, *cases: np.choose(np.asarray(which, np.intp), cases),
    "sign": np.sign,
    "sub": np.subtract,
    "xor": np.bitwise_xor,
}

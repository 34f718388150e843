"""Tracing a function with JAX, and reading its jaxpr into expression nodes."""

from collections.abc import Callable, Sequence
from typing import Any

import jax
import numpy as np
from jax.extend import core

from ppl_inference.graph.expression import Node, Slot

_input_p = core.Primitive("input")
_input_p.def_abstract_eval(lambda *, name, shape, dtype: jax.core.ShapedArray(shape, dtype))

# The call inside `proportions` is not inlined. Its result becomes an input, which the graph computes from counts.
_SUMMARY = "ppl_proportions"


def placeholder(name: str | Slot, shape: Sequence[int], dtype: Any) -> jax.Array:
    """Under `record`, an array of unknown value that becomes an input or a slot."""
    return _input_p.bind(name=name, shape=tuple(shape), dtype=jax.dtypes.canonicalize_dtype(dtype))


def record(function: Callable[[], Any]) -> Any:
    """Trace `function` without computing anything. Gives its result, with a node for each array."""
    closed, result = jax.make_jaxpr(function, return_shape=True)()
    return jax.tree.unflatten(jax.tree.structure(result), _inline(closed, []))


def applied(function: Callable[..., Any], args: Sequence[Node]) -> Node:
    """The node for a function of nodes."""
    closed = jax.make_jaxpr(function)(*(jax.ShapeDtypeStruct(arg.shape, arg.dtype) for arg in args))
    return _inline(closed, args)[0]


def _inline(closed: Any, args: Sequence[Node]) -> list[Node]:
    jaxpr = getattr(closed, "jaxpr", closed)
    nodes = dict(zip(jaxpr.invars, args))
    nodes |= {var: _constant(value, var.aval) for var, value in zip(jaxpr.constvars, closed.consts)}

    def read(var: Any) -> Node:
        return _constant(var.val, var.aval) if isinstance(var, core.Literal) else nodes[var]

    for equation in jaxpr.eqns:
        nodes |= zip(equation.outvars, _outputs(equation, tuple(map(read, equation.invars))))
    return [read(var) for var in jaxpr.outvars]


def _constant(value: Any, aval: Any) -> Node:
    is_key = jax.dtypes.issubdtype(aval.dtype, jax.dtypes.extended)
    return Node("constant", aval.shape, aval.dtype, value=value if is_key else np.asarray(value, aval.dtype))


def _outputs(equation: Any, args: tuple[Node, ...]) -> list[Node]:
    op, params, avals = equation.primitive.name, equation.params, [var.aval for var in equation.outvars]
    if op == "input" and isinstance(params["name"], Slot):
        return [Node("slot", avals[0].shape, avals[0].dtype, value=params["name"])]
    if op == "input" or (op == "jit" and params["name"] == _SUMMARY):
        name = params["name"] if op == "input" else f"{_SUMMARY} {id(equation)}"
        return [Node("input", avals[0].shape, avals[0].dtype, args, value=name, inputs=frozenset([name]))]
    if op == "jit":
        return _inline(params["jaxpr"], args)
    bodies: Sequence[Node | None] = [None] * len(avals)
    if "call_jaxpr" in params:
        bodies = _inline(params["call_jaxpr"], args)
    inputs = frozenset().union(*(arg.inputs for arg in args))
    return [
        Node(op, aval.shape, aval.dtype, args, params, None, inputs, equation.primitive, output, body)
        for output, (aval, body) in enumerate(zip(avals, bodies))
    ]

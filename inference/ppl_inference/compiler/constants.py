"""Finding the same constant in two traces of one model, by its place in the expressions."""

from dataclasses import replace
from typing import Any

import jax
import numpy as np

from ppl_inference.graph.expression import Node, ancestors
from ppl_inference.graph.sites import Trace

# JAX leaves these out where they would change nothing, so two traces may differ in them.
_ADAPTING = ("broadcast_in_dim", "convert_element_type", "copy", "reshape", "squeeze")


def with_constant_nodes(trace: Trace) -> Trace:
    """With a node also for each real parameter that went to its distribution without a step in JAX."""

    def as_node(leaf: Any) -> Any:
        if not isinstance(leaf, float | np.generic | np.ndarray) or np.result_type(leaf).kind != "f":
            return leaf
        value = np.asarray(leaf, jax.dtypes.canonicalize_dtype(np.result_type(leaf)))
        return Node("constant", value.shape, value.dtype, value=value)

    sites = {n: replace(site, leaves=tuple(map(as_node, site.leaves))) for n, site in trace.sites.items()}
    return replace(trace, sites=sites)


def counterparts(trace: Trace, other: Trace) -> dict[Node, Node]:
    """For the nodes of `trace`, those in the same places of `other`, as far as the two took the same steps."""
    waiting: list[tuple[Any, Any]] = [(x, other.deterministic.get(n)) for n, x in trace.deterministic.items()]
    for name, site in trace.sites.items():
        if (twin := other.sites.get(name)) and not site.is_param:
            waiting += zip(site.leaves, twin.leaves)
            waiting += [(node, twin.parts.get(part)) for part, node in site.parts.items()]
    found: dict[Node, Node] = {}
    while waiting:
        first, second = map(_unadapted, waiting.pop())
        if not (isinstance(first, Node) and isinstance(second, Node)) or first in found:
            continue
        if (first.op, len(first.args)) == (second.op, len(second.args)):
            found[first] = second
            waiting += zip(first.args, second.args)
    return found


def _unadapted(node: Any) -> Any:
    while isinstance(node, Node) and node.op in _ADAPTING:
        node = node.args[0]
    return node


def same_constants(trace: Trace, other: Trace) -> bool:
    """Whether the two differ in nothing but their observations."""
    first, second = (
        [
            *(site.value_shape for site in each.sites.values()),
            *(leaf for site in each.sites.values() for leaf in site.leaves if not isinstance(leaf, Node)),
            *(node.value if node.op == "constant" else node.shape for node in ancestors(each.nodes)),
        ]
        for each in (trace, other)
    )
    return len(first) == len(second) and all(map(_is_same, first, second))


def _is_same(first: Any, second: Any) -> bool:
    is_real = isinstance(first, np.ndarray) and first.dtype.kind == "f"
    return first is second or np.array_equal(first, second, equal_nan=is_real)

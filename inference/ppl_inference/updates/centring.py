"""The centred form of a hierarchy that was declared non-centred.

In `softmax(design @ effect + sigma * noise)`, a thread's many words pin the sum, so `effect` can hardly move while
`noise` stands still. With the sum held instead, `noise` gives way and `effect` moves freely. A step in each form
mixes well whether the data say much of each row or little (Yu and Meng 2011, "To Center or Not to Center").
"""

import math
from collections.abc import Collection, Mapping
from dataclasses import dataclass
from typing import Any

import jax
import jax.numpy as jnp
from jax import Array

from ppl_inference.graph.expression import Node, ancestors, apply, evaluate

_REARRANGING = ("reshape", "squeeze", "transpose", "broadcast_in_dim")
_ARITHMETIC = ("add", "sub", "mul", "div")


@dataclass(frozen=True)
class Held:
    """`path` leads from a site's position to the array that is held, by steps that can be undone."""

    site: str
    path: tuple[Node, ...]

    @classmethod
    def within(cls, term: Node, site: str, moving: Collection[str]) -> "Held | None":
        """The longest such path inside a term of the density, if a `moving` site enters along it."""
        nodes = ancestors([term])
        path = [node for node in nodes if node.op == "input" and node.value == site]
        while path:
            readers = [node for node in nodes if path[-1] in node.args]
            if len(readers) != 1 or not _can_undo(readers[0], path[-1], site):
                return cls(site, tuple(path)) if path[-1].inputs & {*moving} else None
            path += readers
        return None

    def shields(self, term: Node, moving: Collection[str]) -> bool:
        """Whether a term depends on the site and on the moving ones through the held array alone."""
        reached: set[Node] = set()
        for node in ancestors([term]):
            is_moved = node.op == "input" and node.value in (self.site, *moving)
            if node is not self.path[-1] and (is_moved or not reached.isdisjoint(node.args)):
                reached.add(node)
        return term not in reached

    def array(self, values: Mapping[str, Any]) -> Array:
        return evaluate([self.path[-1]], values)[0]

    def position(self, array: Array, values: Mapping[str, Any]) -> tuple[Array, Array]:
        """The site's position that gives the held array at these values, and the log Jacobian of that map."""
        log_jacobian = jnp.zeros(())
        for before, node in zip(self.path[-2::-1], self.path[:0:-1]):
            others = evaluate([arg for arg in node.args if arg is not before], values)
            array, change = _undone(node, before, array, *others)
            log_jacobian += change
        return array, log_jacobian


def _can_undo(node: Node, before: Node, site: str) -> bool:
    others = [arg for arg in node.args if arg is not before]
    if math.prod(node.shape) != math.prod(before.shape) or any(site in arg.inputs for arg in others):
        return False
    if node.op in _REARRANGING or len(others) != 1:
        return node.op in _REARRANGING and not others
    if node.op == "dot_general":
        (summed, _), (batch, _) = node.params["dimension_numbers"]
        return len(others[0].shape) == 2 and len({*others[0].shape}) == len(summed) == 1 and not batch
    return node.op in _ARITHMETIC and (node.args[0] is before or node.op in ("add", "mul"))


def _undone(node: Node, before: Node, result: Array, other: Any = None) -> tuple[Array, Any]:
    """The step's argument from its result, and the log Jacobian of that."""
    if node.op in ("add", "sub"):
        return (result - other if node.op == "add" else result + other), 0
    if node.op in ("mul", "div"):
        scale = 1 / other if node.op == "mul" else other
        return result * scale, jnp.log(jnp.abs(scale)).mean() * result.size
    # A rearrangement is undone by its transpose, and a matrix product by its transpose with the inverse's.
    inverse = None if other is None else jnp.linalg.inv(other).T
    forward = lambda array: apply(node, [array if arg is before else inverse for arg in node.args])  # noqa: E731
    (argument,) = jax.linear_transpose(forward, jax.ShapeDtypeStruct(before.shape, result.dtype))(result)
    return argument, 0 if other is None else -jnp.linalg.slogdet(other)[1] * (result.size // len(other))

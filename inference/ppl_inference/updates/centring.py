"""The other form of a hierarchy: centred if it was declared non-centred, and the reverse.

In `softmax(design @ effect + sigma * noise)`, a thread's many words pin the sum, so `effect` can hardly move while
`noise` stands still. With the sum held instead, `noise` gives way and `effect` moves freely. If threads are short,
it is the sum that pins `effect`, and the noise that should be held. A step in each form mixes well in both cases
(Yu and Meng 2011, "To Center or Not to Center").
"""

import math
from collections.abc import Collection, Mapping
from dataclasses import dataclass
from typing import Any

import jax
import jax.numpy as jnp
import numpyro.distributions as dist
from jax import Array

from ppl_inference.graph import density
from ppl_inference.graph.expression import Node, ancestors, apply, evaluate
from ppl_inference.graph.factor_graph import Structure

type Arrays = Mapping[str, Any]
type Held = HeldSum | HeldNoise | HeldContrasts

_REARRANGING = ("reshape", "squeeze", "transpose", "broadcast_in_dim")
_ARITHMETIC = ("add", "sub", "mul", "div")


@dataclass(frozen=True)
class HeldNoise:
    """A site's distance from its location is held, in units of its scale if it has one."""

    site: str
    structure: Structure

    def array(self, positions: Arrays, inputs: Arrays) -> Array:
        location, scale = self._location_and_scale(positions, inputs)
        return (positions[self.site] - location) / scale

    def position(self, array: Array, positions: Arrays, inputs: Arrays) -> tuple[Array, Array]:
        """The site's position that gives the held array beside the other sites', and the log Jacobian of that map."""
        location, scale = self._location_and_scale(positions, inputs)
        return location + scale * array, jnp.log(scale).mean() * array.size

    def _location_and_scale(self, positions: Arrays, inputs: Arrays) -> tuple[Array, Array]:
        prior = _prior(self.structure, self.site, positions, inputs)
        return prior.loc, jnp.asarray(getattr(prior, "scale", 1.0))


@dataclass(frozen=True)
class HeldContrasts:
    """Of normal rows that only a softmax reads, the differences are held, and each row's offset gives way.

    The data say nothing of the offsets, and yet thousands of them would pin the covariance that they were drawn
    from. Each keeps its standard score under its conditional given the differences, which integrates it out.
    """

    site: str
    structure: Structure

    FAMILIES = (dist.Normal, dist.MultivariateNormal)

    def array(self, positions: Arrays, inputs: Arrays) -> tuple[Array, Array]:
        rows = positions[self.site]
        excess, precision = self._offsets(rows, positions, inputs)
        return rows, excess * jnp.sqrt(precision)

    def position(self, array: tuple[Array, Array], positions: Arrays, inputs: Arrays) -> tuple[Array, Array]:
        """As that of `HeldNoise`."""
        rows, scores = array
        excess, precision = self._offsets(rows, positions, inputs)
        return rows - excess + scores / jnp.sqrt(precision), -jnp.log(precision).mean() * scores.size / 2

    def _offsets(self, rows: Array, positions: Arrays, inputs: Arrays) -> tuple[Array, Array]:
        """How far each row's offset is above its conditional mean, and its conditional precision."""
        prior = _prior(self.structure, self.site, positions, inputs)
        if isinstance(prior, dist.Normal):
            weights = jnp.ones(rows.shape[-1]) / prior.scale**2
        else:
            ones = jnp.ones((*prior.scale_tril.shape[:-1], 1))
            weights = jax.scipy.linalg.cho_solve((prior.scale_tril, True), ones)[..., 0]
        precision = weights.sum(axis=-1, keepdims=True)
        return ((rows - prior.loc) * weights).sum(axis=-1, keepdims=True) / precision, precision


def _prior(structure: Structure, name: str, positions: Arrays, inputs: Arrays) -> Any:
    site = next(site for site in structure.continuous if site.name == name)
    return site.distribution(density.constrain(structure, positions, inputs)[0])


@dataclass(frozen=True)
class HeldSum:
    """`path` leads from a site's position to the array that is held, by steps that can be undone."""

    site: str
    path: tuple[Node, ...]

    @classmethod
    def within(cls, term: Node, site: str, moving: Collection[str]) -> "HeldSum | None":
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

    def array(self, positions: Arrays, inputs: Arrays) -> Array:
        return evaluate([self.path[-1]], {**inputs, **positions})[0]

    def position(self, array: Array, positions: Arrays, inputs: Arrays) -> tuple[Array, Array]:
        """As that of `HeldNoise`."""
        values, log_jacobian = {**inputs, **positions}, jnp.zeros(())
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

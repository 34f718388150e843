"""Recognising a Poisson rate that is a sum of terms, such as `theta @ beta` or `weights.sum(-1)`."""

import math
from collections.abc import Mapping
from functools import lru_cache
from typing import Any

import jax.numpy as jnp
import numpy as np
import numpyro.distributions as dist

from ppl_inference.compiler.cells import parameter
from ppl_inference.compiler.coordinates import Opaque
from ppl_inference.compiler.powers import is_nonnegative
from ppl_inference.compiler.recording import applied
from ppl_inference.graph import expression
from ppl_inference.graph.expression import Node
from ppl_inference.graph.families.likelihoods import LIKELIHOODS
from ppl_inference.graph.sites import Part, Site

type Product = tuple[Node, Node]


@lru_cache(maxsize=16)
def summands(site: Site, positive: frozenset[str]) -> tuple[Node, Node | None] | None:
    """The rate as a product (row, term) @ (term, column), or with no second matrix as the sum along each row.

    `positive` names the sites that cannot be negative, since only terms of 0 or more are rates themselves.
    """
    rate = parameter(site, LIKELIHOODS[dist.Poisson].rate)
    try:
        left, right = _product(rate, site.shape)
    except Opaque:
        left, right = _terms(rate, site.shape), None
    is_sum = left.shape[1] > 1 or (right is not None and bool(left.inputs) and bool(right.inputs))
    return (left, right) if is_sum and all(is_nonnegative(n, positive) for n in (left, right) if n) else None


def seen_cells(site: Site, known: Mapping[str, Any]) -> np.ndarray | None:
    """The site's mask, if it has one. Raises `Opaque` unless it is data."""
    if Part.MASK not in site.parts:
        return None
    if not site.parts[Part.MASK].inputs <= known.keys():
        raise Opaque
    return np.asarray(expression.evaluate([site.parts[Part.MASK]], known)[0])


def _plain(node: Node) -> Node:
    """Without the steps that change neither values nor shape."""
    is_idle = node.op in ("broadcast_in_dim", "copy", "convert_element_type", "reshape")
    return _plain(node.args[0]) if is_idle and node.args[0].shape == node.shape else node


def _product(node: Node, shape: tuple[int, ...]) -> Product:
    node = _plain(node)
    if len(shape) != 2:
        raise Opaque
    if (line := _line(node)) is not None:
        sides = (shape[0], 1), (1, shape[1])
        spread = [
            applied(lambda x, side=side: jnp.broadcast_to(x, side), [line])
            for side in sides
            if _fits(line, side)
        ]
        ones = [applied(lambda side=side: jnp.ones(side), []) for side in sides]
        return (spread[0], ones[1]) if _fits(line, sides[0]) else (ones[0], spread[0])
    if node.op == "transpose":
        left, right = _product(node.args[0], shape[::-1])
        return applied(jnp.transpose, [right]), applied(jnp.transpose, [left])
    if node.op == "dot_general" and all(len(arg.shape) == 2 for arg in node.args):
        (first, second), batch = node.params["dimension_numbers"]
        if len(first) == 1 and not batch[0]:
            left, right = node.args
            left = left if first[0] == 1 else applied(jnp.transpose, [left])
            return left, right if second[0] == 0 else applied(jnp.transpose, [right])
    if node.op == "add":
        lefts, rights = zip(*(_product(arg, shape) for arg in node.args))
        return applied(lambda *x: jnp.hstack(x), lefts), applied(lambda *x: jnp.vstack(x), rights)
    for main, other in _scalings(node):
        if (line := _line(other)) is not None:
            (left, right), scale = _product(main, shape), jnp.multiply if node.op == "mul" else jnp.divide
            if line.shape[1] == 1:
                return applied(scale, [left, line]), right
            return left, applied(scale, [right, line])
    raise Opaque


def _fits(line: Node, side: tuple[int, int]) -> bool:
    return all(size in (1, full) for size, full in zip(line.shape, side))


def _scalings(node: Node) -> list[tuple[Node, ...]]:
    """The ways in which a node is one array scaled by another."""
    return [node.args, node.args[::-1]] if node.op == "mul" else [node.args] if node.op == "div" else []


def _line(node: Node) -> Node | None:
    """A matrix that varies along one axis at most, with length 1 along the other."""
    if node.op == "broadcast_in_dim":
        sizes = dict(zip(node.params["broadcast_dimensions"], node.args[0].shape))
        shape = tuple(sizes.get(axis, 1) for axis in range(2))
        return _line(
            applied(lambda x: x.reshape(shape), node.args) if shape != node.args[0].shape else node.args[0]
        )
    return applied(jnp.atleast_2d, [node]) if not node.shape else node if 1 in node.shape else None


def _terms(node: Node, shape: tuple[int, ...]) -> Node:
    """(element, term)."""
    node, size = _plain(node), math.prod(shape)

    def column(array: Any) -> Any:
        return jnp.broadcast_to(array, shape).reshape(size, 1)

    if node.shape == shape and node.op == "reduce_sum" and len(axes := node.params["axes"]) == 1:
        return applied(lambda x: jnp.moveaxis(x, axes[0], -1).reshape(size, -1), node.args)
    if node.shape == shape and node.op == "dot_general" and [len(a.shape) for a in node.args] == [2, 1]:
        ((axis,), _), _ = node.params["dimension_numbers"]
        return applied(lambda matrix, vector: jnp.moveaxis(matrix, axis, 1) * vector, node.args)
    if node.op == "add":
        return applied(lambda *x: jnp.hstack(x), [_terms(arg, shape) for arg in node.args])
    for main, other in _scalings(node):
        if (terms := _terms(main, shape)).shape[1] > 1:
            scale = jnp.multiply if node.op == "mul" else jnp.divide
            return applied(lambda x, by, scale=scale: scale(x, column(by)), [terms, other])
    return applied(column, [node])

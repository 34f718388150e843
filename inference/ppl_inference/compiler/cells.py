"""Finding the few distinct values that the mean and the rate of a site's many elements can take.

`Normal(mu[z], sigma[z])` has a mean for each element, but only one for each value of `z`. The arithmetic is moved in
front of the lookups, so that it is done once for each such *cell*. Data that only scale the rate of a row, such as
an exposure, are set apart first, or each row would be a cell.
"""

import math
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import lru_cache
from typing import Any

import jax.numpy as jnp
import numpy as np

from ppl_inference.compiler import powers, recording
from ppl_inference.compiler.coordinates import VALUE, Coordinates, Index, Opaque, ravel, varying
from ppl_inference.compiler.dependence import POINTWISE
from ppl_inference.compiler.index_rules import INDEX_RULES, broadcast
from ppl_inference.compiler.indexing import Reader, by_cases
from ppl_inference.errors import ModelError
from ppl_inference.graph import expression
from ppl_inference.graph.expression import Node
from ppl_inference.graph.factor_graph import Cells
from ppl_inference.graph.families.likelihoods import LIKELIHOODS
from ppl_inference.graph.sites import Site

_MAX_CELLS = 30_000_000


@dataclass(frozen=True, eq=False)
class _Operand:
    """An array that no latent enters, and the place in it, flattened, that each element reads."""

    node: Node
    index: Index


@dataclass(frozen=True, eq=False)
class _Operation:
    node: Node
    args: Sequence["_Operation | _Operand"]


type _Tree = _Operation | _Operand


@lru_cache(maxsize=32)
def parameter(site: Site, of_distribution: Callable[[Any], Any]) -> Node:
    """A function of a site's distribution, for each of its elements."""

    def compute(*arrays: Any) -> Any:
        return jnp.broadcast_to(jnp.asarray(of_distribution(site.with_leaves(arrays)), float), site.shape)

    return recording.applied(compute, site.nodes)


@lru_cache(maxsize=16)
def cells_of(site: Site, latents: tuple[tuple[str, int], ...], by_vector: bool) -> Cells | None:
    """`latents` are those that the site reads, with their numbers of values. A vector runs along its last axis."""
    likelihood, sizes = LIKELIHOODS[site.family], dict(latents)
    nodes = [parameter(site, part) for part in (likelihood.rate, likelihood.location) if part]
    shape, width = (site.shape[:-1], site.shape[-1]) if by_vector else (site.shape, 1)

    def read(reader: Reader, at: Coordinates) -> list[_Tree]:
        at = (*at, varying(VALUE, width)) if by_vector else at
        return [_parsed(reader, node, at) for node in nodes]

    try:
        cases = list(by_cases(site.name, shape, sizes, {}, read))
    except (Opaque, ModelError):  # the general rule may accept it, and otherwise says why not
        return None
    if len(cases) != 1 or cases[0][0].elements.keys() != sizes.keys():
        return None
    ((case, (rate, *location)),) = cases
    rate, exposure = _without_exposure(rate, len(case.positions))
    group, members = _groups([rate, *location], len(case.positions))
    whole = (len(members), math.prod(sizes.values()), width)
    if math.prod(whole) > _MAX_CELLS:
        return None
    tables = [_table(tree, members, {**sizes, VALUE: width}) for tree in (rate, *location)]
    return Cells(whole, tables[0], tables[1] if location else None, group, exposure, case.elements)


def _parsed(reader: Reader, node: Node, at: Coordinates) -> _Tree:
    has_latents = bool(node.inputs & reader.latents.keys())
    try:
        if node.op == "input" and has_latents:
            values = np.arange(reader.latents[node.value], dtype=node.dtype)
            return _Operand(_constant(values), reader.number(node, at))
        if node.op in INDEX_RULES and (has_latents or node.op not in ("concatenate", "stack")):
            return _parsed(reader, *INDEX_RULES[node.op](reader, node, at))
        if node.op in POINTWISE and node.inputs:
            return _Operation(node, [_parsed(reader, arg, broadcast(arg, at)) for arg in node.args])
        if node.body and has_latents:
            return _parsed(reader, node.body, at)
    except Opaque:
        pass
    if has_latents:
        raise Opaque
    index = ravel(at, node.shape)
    if node.inputs or index.steps or not index.offset.ndim:
        return _Operand(node, index)
    # Rows with equal data share their cells. What is missing is masked, or else the density will say so.
    values, place = np.unique(np.ravel(expression.evaluate([node], {})[0])[index.offset], return_inverse=True)
    return _Operand(_constant(np.where(np.isfinite(values), values, values.dtype.type(0))), Index(place))


def _constant(value: np.ndarray) -> Node:
    return Node("constant", value.shape, value.dtype, value=value)


def _operands(tree: _Tree) -> Iterator[_Operand]:
    if isinstance(tree, _Operand):
        yield tree
    else:
        for arg in tree.args:
            yield from _operands(arg)


def _without_exposure(tree: _Tree, rows: int) -> tuple[_Tree, np.ndarray | None]:
    """With 1 in the place of each column of data of which the rate is a power, and the product of those powers."""

    def powers_of(part: _Tree, operand: _Operand) -> powers.Powers:
        if isinstance(part, _Operand):
            return powers.FIRST if part is operand else powers.UNRELATED
        return powers.powers_after(part.node, [powers_of(arg, operand) for arg in part.args])

    def without(part: _Tree, operand: _Operand) -> _Tree:
        if isinstance(part, _Operation):
            return replace(part, args=[without(arg, operand) for arg in part.args])
        return (
            _Operand(_constant(np.ones(1, part.node.dtype)), Index(np.asarray(0)))
            if part is operand
            else part
        )

    exposure = None
    for operand in list(_operands(tree)):
        is_column = operand.node.op == "constant" and operand.index.offset.ndim and not operand.index.steps
        if is_column and len(found := powers_of(tree, operand) or ()) == 1:
            with np.errstate(all="ignore"):
                factor = operand.node.value[operand.index.offset].astype(float) ** min(found)
            if factor.min() >= 0:
                factor = np.nan_to_num(factor, posinf=0) * (np.ones(rows) if exposure is None else exposure)
                tree, exposure = without(tree, operand), factor.astype(np.float32)
    return tree, exposure


def _groups(trees: Sequence[_Tree], rows: int) -> tuple[np.ndarray | None, np.ndarray]:
    """The group of each row, where those of a group read the same places; and a row of each group."""
    group, members = np.zeros(rows, np.int64), np.zeros(1, np.int64)
    for operand in (operand for tree in trees for operand in _operands(tree) if operand.index.offset.ndim):
        key = group * math.prod(operand.node.shape) + operand.index.offset
        _, members, group = np.unique(key, return_index=True, return_inverse=True)
    return group.astype(np.int32) if len(members) > 1 else None, members


def _table(tree: _Tree, members: np.ndarray, sizes: Mapping[Any, int]) -> Node:
    """(group, joint value of the latents, coordinate), with length 1 along an axis on which it does not depend."""
    operands, axes = list(_operands(tree)), list(sizes)

    def places(index: Index) -> np.ndarray:
        offset = index.offset[members] if index.offset.ndim else index.offset
        found = offset.reshape(-1, *[1] * len(axes))
        for name, step in index.steps.items():
            found = found + step.reshape(1, *[-1 if axis == name else 1 for axis in axes])
        return found.astype(np.int32)

    def compute(*arrays: Any) -> Any:
        values = dict(zip(operands, arrays))

        def of(part: _Tree) -> Any:
            if isinstance(part, _Operand):
                return jnp.ravel(values[part]).at[places(part.index)].get(mode="promise_in_bounds")
            return expression.apply(part.node, jnp.broadcast_arrays(*map(of, part.args)))

        table = jnp.asarray(of(tree), float)
        joint = [sizes[axis] for axis in axes[:-1]] if math.prod(table.shape[1:-1]) > 1 else table.shape[1:-1]
        groups, width = table.shape[0], table.shape[-1]
        return jnp.broadcast_to(table, (groups, *joint, width)).reshape(groups, -1, width)

    return recording.applied(compute, [operand.node for operand in operands])

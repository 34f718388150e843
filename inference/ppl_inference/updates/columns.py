"""Finding the continuous sites that fall apart by the columns of a softmax table, such as by its words."""

import math
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import combinations
from typing import Any, NamedTuple

import jax.numpy as jnp
import numpy as np
from jax import Array

from ppl_inference.compiler import dependence
from ppl_inference.compiler.row_arithmetic import logits_of
from ppl_inference.graph import density
from ppl_inference.graph.expression import Node, ancestors, evaluate
from ppl_inference.graph.factor_graph import Computed, Graph, Structure
from ppl_inference.graph.offsets import is_real
from ppl_inference.kernels.poisson_columns import Model

type Arrays = Mapping[str, Any]
# For each axis of a table along which an array falls apart, the array's own axis.
type Axes = Mapping[int, int]

# A narrower table whose rows the data pick is an ordinary regression, which NUTS suits better.
_MIN_WIDTH = 32
# Each step factorises a matrix with this many rows at most.
_MAX_COORDINATES = 512


class Part(NamedTuple):
    """An array, with its `axes` that run over the groups, and last the one that runs over the columns."""

    name: str
    shape: tuple[int, ...]
    axes: tuple[int, ...]

    @property
    def blocked_shape(self) -> tuple[int, int, int]:
        *groups, width = (self.shape[axis] for axis in self.axes)
        return math.prod(groups), math.prod(self.shape) // math.prod(groups) // width, width

    @property
    def _order(self) -> list[int]:
        return [*self.axes[:-1], *(a for a in range(len(self.shape)) if a not in self.axes), self.axes[-1]]

    def blocked(self, array: Array) -> Array:
        """As (group, the other axes, column)."""
        return jnp.transpose(array.reshape(self.shape), self._order).reshape(self.blocked_shape)

    def declared(self, blocked: Array) -> Array:
        ordered = blocked.reshape([self.shape[axis] for axis in self._order])
        return jnp.transpose(ordered, np.argsort(self._order).tolist())


@dataclass(frozen=True)
class Columns:
    """The `sites` that move together, the `table` that they enter, and the `priors` that change with them."""

    structure: Structure
    logits: Node
    table: Part
    sites: tuple[Part, ...]
    priors: tuple[Part, ...]
    # Whether a group holds the rows of several values of a latent, among which a column's counts are uneven.
    is_uneven: bool

    @property
    def names(self) -> tuple[str, ...]:
        return tuple(site.name for site in self.sites)

    @property
    def parts(self) -> set[str]:
        """The terms of the density that `model` accounts for."""
        return {self.table.name, *(prior.name for prior in self.priors)}

    @property
    def shape(self) -> tuple[int, int, int]:
        """Of the sites' joined position: (group, coordinate, column)."""
        groups, _, width = self.table.blocked_shape
        return groups, sum(site.blocked_shape[1] for site in self.sites), width

    def joined(self, positions: Arrays) -> Array:
        return jnp.concatenate(
            [site.blocked(jnp.asarray(positions[site.name], float)) for site in self.sites], 1
        )

    def split(self, position: Array) -> dict[str, Array]:
        pieces = jnp.split(position, np.cumsum([site.blocked_shape[1] for site in self.sites])[:-1], axis=1)
        return {site.name: site.declared(piece) for site, piece in zip(self.sites, pieces)}

    def model(self, positions: Arrays, inputs: Arrays) -> Model:
        """The sites' conditional, given the others' positions. Nothing in it depends on their own."""
        zeros = {site.name: jnp.zeros(site.shape) for site in self.sites}
        values, centres, scales = density.constrain(self.structure, {**positions, **zeros}, inputs)[0], {}, {}
        for site in (site for site in self.structure.continuous if site.name in zeros):
            prior = site.distribution(values) if is_real(site) and not site.event_shape else None
            centres[site.name] = zeros[site.name] + getattr(prior, "loc", 0)
            scales[site.name] = zeros[site.name] + getattr(prior, "scale", 1)
        return Model(
            partial(self._terms, positions, inputs), self.joined(centres), self.joined(scales)[..., :1]
        )

    def _terms(self, positions: Arrays, inputs: Arrays, position: Array) -> tuple[Array, Array]:
        """The logits, and the log prior by (group, column), with the sites at their joined `position`."""
        values, terms = density.constrain(self.structure, {**positions, **self.split(position)}, inputs)
        log_priors = [prior.blocked(terms[prior.name]).sum(axis=1) for prior in self.priors]
        return self.table.blocked(evaluate([self.logits], values)[0]), sum(log_priors[1:], log_priors[0])


class SoftmaxTable(NamedTuple):
    """A table that the model computes by a softmax, with the axes of it that latents run along."""

    source: Computed
    latent_axes: frozenset[int]


def softmax_tables(graph: Graph) -> Iterator[SoftmaxTable]:
    """Those from which observations are drawn, if they are wide or if a latent picks their rows."""
    for name, source in graph.sources.items():
        if isinstance(source, Computed) and source.inputs & graph.continuous.keys() and source.width > 1:
            observed = [factor for factor in graph.reading(name) if graph.trace.sites[factor.site].observed]
            terms = [term for factor in observed for term in factor.terms if term.moves]
            if terms or (observed and source.width >= _MIN_WIDTH):
                yield SoftmaxTable(source, frozenset(term.axis for term in terms if term.axis is not None))


def column_sets(
    structure: Structure, table: SoftmaxTable, terms: Mapping[str, Node], names: Collection[str]
) -> list[Columns]:
    """Sets of the named sites, of which each can be updated by columns. `terms` are those of the density.

    Sites that fall apart along the same axes form a set. The data tell only the sum of a coarse effect and a finer
    one, so the smallest site of each next finer set moves with it too.
    """
    source = table.source
    if (logits := logits_of(source.node, source.form)) is None:
        return []
    axes = _separable(structure, source, logits, terms, names)
    shapes = {site.name: site.value_shape for site in structure.continuous}
    by_axes: dict[frozenset[int], list[str]] = {}
    for name in sorted(axes, key=lambda name: (len(axes[name]), math.prod(shapes[name]), name)):
        by_axes.setdefault(frozenset(axes[name]), []).append(name)
    # Crossed effects can trade a part that has only the axes which they share.
    shared: dict[frozenset[int], list[str]] = {
        first & second: [] for first, second in combinations(by_axes, 2)
    }
    found: list[Columns] = []
    for own, members in sorted((shared | by_axes).items(), key=lambda item: len(item[0])):
        finer = [other for other in by_axes if own < other and not any(own < o < other for o in by_axes)]
        if not finer and all(any(name in earlier.names for earlier in found) for name in members):
            continue
        members, order = [*members, *(by_axes[other][0] for other in finer)], sorted(own)

        def part(name: str, shape: tuple[int, ...], order: list[int] = order) -> Part:
            return Part(name, shape, tuple(axes[name][axis] for axis in order))

        columns = Columns(
            structure,
            logits,
            Part(source.name, source.shape, tuple(order)),
            tuple(part(name, shapes[name]) for name in members),
            tuple(part(name, terms[name].shape) for name in axes if terms[name].inputs & {*members}),
            not table.latent_axes <= own,
        )
        found += [columns] * (columns.shape[1] <= _MAX_COORDINATES)
    return found


def best_carrier(sets: Sequence[Columns], terms: Mapping[str, Node], name: str) -> Columns | None:
    """The set with most of the sites that a shared site acts on directly, and of those sets the largest."""
    members = {member for columns in sets for member in columns.names}
    nodes = ancestors([sets[0].logits, *(terms[prior.name] for columns in sets for prior in columns.priors)])
    meetings = (n for n in nodes if any(name in arg.inputs and not arg.inputs & members for arg in n.args))
    partners = members & {partner for node in meetings for partner in node.inputs}
    best = max(sets, key=lambda columns: (len(partners & {*columns.names}), math.prod(columns.shape)))
    return best if partners else None


def _separable(
    structure: Structure, source: Computed, logits: Node, terms: Mapping[str, Node], names: Collection[str]
) -> dict[str, Axes]:
    """The sites of which each slice enters one column alone, in the table and in the priors of other such sites."""
    found: dict[str, Axes] = {}
    of_table = {axis: axis for axis, size in enumerate(source.shape) if size > 1}
    for site in reversed(structure.continuous):
        name = site.name
        if (
            name not in names
            or site.is_param
            or site not in structure.direct
            or source.width not in site.shape
        ):
            continue
        readers = [part for part, term in terms.items() if part != name and name in term.inputs]
        if not readers or not {*readers} <= {source.name, *found}:
            continue
        if density.position_shape(site) != site.value_shape:
            continue
        nodes = [logits if reader == source.name else terms[reader] for reader in readers]
        their_axes = [of_table if reader == source.name else found[reader] for reader in readers]
        shared = [axis for axis in of_table if all(axis in theirs for theirs in their_axes)]
        axes: dict[int, int] = {}
        for own, size in enumerate(site.shape):
            if options := [axis for axis in shared if source.shape[axis] == size and axis not in axes]:
                owners = dependence.owners(nodes, name, _places(site.value_shape, own))
                runs_along = (
                    axis
                    for axis in options
                    if all(_is_along(owner, theirs[axis]) for owner, theirs in zip(owners, their_axes))
                )
                if (axis := next(runs_along, None)) is not None:
                    axes[axis] = own
        if len(source.shape) - 1 in axes:
            found[name] = axes
    return found


def _places(shape: tuple[int, ...], axis: int) -> np.ndarray:
    return np.broadcast_to(np.indices(shape, np.int32, sparse=True)[axis], shape)


def _is_along(owner: np.ndarray, axis: int) -> bool:
    return bool(((owner == _places(owner.shape, axis)) | (owner == dependence.NONE)).all())

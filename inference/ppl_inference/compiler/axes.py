"""Following what the axes of the data stand for through a model's expressions, to the axes of its sites."""

from collections import defaultdict, deque
from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import cache
from typing import Any, Protocol

import numpy as np

from ppl_inference.compiler.dependence import POINTWISE
from ppl_inference.graph.expression import Node, ancestors
from ppl_inference.graph.sites import COUNTING, ROW_FORMS, Part, Site, Trace


class Sized(Protocol):
    """Whatever the caller knows an axis by."""

    @property
    def size(self) -> int: ...


class Described[Axis](Protocol):
    """What an array's axes stand for, and what its values index. None where that is not known."""

    @property
    def axes(self) -> Sequence[Axis | None]: ...

    @property
    def values(self) -> Axis | None: ...


# An axis of a node, or of the site with that name.
type _End = tuple[Node | str, int]

_RESHAPING = ("broadcast_in_dim", "convert_element_type", "copy", "reshape", "squeeze")
_IN_PLACE = ("concatenate", "dynamic_slice", "dynamic_update_slice", "pad", "slice", "split")


def site_axes[Axis: Sized](
    trace: Trace,
    describe: Callable[[np.ndarray], Described[Axis] | None],
    declared: Mapping[Any, Axis],
) -> Callable[[Node | str], tuple[Axis | None, ...]]:
    """For each axis of a site or a node, the nearest known axis that the model lines it up with or indexes it by.

    `describe` is asked about the model's constants and observations. `declared` holds known axes, by (site, axis).
    """
    links = _Links(trace, describe)
    found: dict[_End, Axis] = links.known | dict(declared)
    waiting = deque(found)
    while waiting:
        end = waiting.popleft()
        for other in links.neighbours[end]:
            if other not in found:
                found[other] = found[end]
                waiting.append(other)
    return lambda array: tuple(found.get((array, axis)) for axis in range(len(links.shape(array))))


class _Links:
    """Which axes are one and the same, and what some of them are known to be."""

    def __init__(self, trace: Trace, describe: Callable[[np.ndarray], Any]) -> None:
        self._trace, self._describe = trace, describe
        self._described = cache(self._description)
        self.neighbours: dict[_End, list[_End]] = defaultdict(list)
        self.known: dict[_End, Any] = {}
        for site in trace.sites.values():
            self._add_site(site)
        for name, node in trace.deterministic.items():
            self._align(name, node)
        for node in ancestors(trace.nodes, through_calls=True):
            self._add_node(node)

    def shape(self, array: Node | str) -> tuple[int, ...]:
        return self._trace.shape(array) if isinstance(array, str) else array.shape

    def _link(self, first: _End, second: _End) -> None:
        """An axis of length 1 that is broadcast, or one that is cut or lengthened, is another axis."""
        if self.shape(first[0])[first[1]] == self.shape(second[0])[second[1]]:
            self.neighbours[first].append(second)
            self.neighbours[second].append(first)

    def _align(self, first: Node | str, second: Node | str, shift: int = 0) -> None:
        for axis in range(max(-shift, 0), min(len(self.shape(second)), len(self.shape(first)) - shift)):
            self._link((first, axis + shift), (second, axis))

    def _know(self, end: _End, axis: Any) -> None:
        if axis is not None and axis.size == self.shape(end[0])[end[1]]:
            self.known.setdefault(end, axis)

    def _know_axes(self, array: Node | str, described: Any) -> None:
        for place, axis in enumerate(reversed(described.axes) if described else ()):
            self._know((array, len(self.shape(array)) - 1 - place), axis)

    def _description(self, array: Node | str) -> Any:
        if isinstance(array, str):
            value = self._trace.observations.get(array)
        else:
            value = array.value if array.op == "constant" else None
        return self._describe(value) if isinstance(value, np.ndarray) else None

    def _add_site(self, site: Site) -> None:
        name, parts = site.name, site.parts
        self._know_axes(name, observed := self._described(name))
        for part in (Part.PARAMETER, Part.CONCENTRATION, Part.MASK, Part.PARENTS, Part.GROUP):
            if part in parts:
                self._align(name, parts[part])
        if observed and site.family in COUNTING and COUNTING[site.family][1] in ROW_FORMS:
            self._know((parts[Part.PARAMETER], len(site.shape)), observed.values)
        if Part.GROUP in parts:
            for table, rank in ((parts[Part.INITIAL], 2), (parts[Part.TRANSITION], 3)):
                if len(table.shape) == rank:
                    self._know((table, 0), self._values(parts[Part.GROUP]))
        for leaf in () if site.event_shape else site.leaves:
            if isinstance(leaf, Node):
                self._align(name, leaf, len(site.shape) - len(leaf.shape))
            elif isinstance(leaf, np.ndarray) and leaf.ndim <= len(site.shape):
                self._know_axes(name, self._describe(leaf))

    def _add_node(self, node: Node) -> None:
        self._know_axes(node, self._described(node))
        if node.op == "input" and node.value in self._trace.sites:
            self._align(node.value, node)
        elif node.op == "input" and node.args:  # proportions, by group
            self._know((node, 0), self._values(node.args[1]))
        elif node.body:
            self._align(node, node.body)
        else:
            for pair in _same_axes(node):
                self._link(*pair)
        if node.op == "gather" or node.op.startswith("scatter"):
            dims = node.params["dimension_numbers"]
            indexed = dims.start_index_map if node.op == "gather" else dims.scatter_dims_to_operand_dims
            for column, axis in enumerate(indexed):
                self._know((node.args[0], axis), self._values(node.args[1], column))

    def _values(self, node: Node, column: int = 0) -> Any:
        """What the values of an array index; for a gather's stacked indices, those in one column."""
        if node.op in ("constant", "input"):
            described = self._described(node if node.op == "constant" else node.value)
            return described and described.values
        if node.op == "concatenate" and len(node.args) == node.shape[-1]:
            return self._values(node.args[column])
        if node.op in (*_RESHAPING, "gather", "slice"):
            return self._values(node.args[0], column)
        cases = node.args[1:] if node.op == "select_n" else node.args if node.op in ("max", "min") else ()
        return next(filter(None, map(self._values, cases)), None)


def _same_axes(node: Node) -> Iterator[tuple[_End, _End]]:
    params, rank = node.params, len(node.shape)
    if node.op in POINTWISE or node.op in _IN_PLACE or node.op.startswith(("cum", "scatter")):
        for arg in node.args[:1] if node.op.startswith("scatter") else node.args:
            yield from _paired(node, range(rank), arg, range(rank) if len(arg.shape) == rank else ())
    elif node.op == "broadcast_in_dim":
        yield from _paired(node, params["broadcast_dimensions"], node.args[0], range(rank))
    elif node.op == "transpose":
        yield from _paired(node, range(rank), node.args[0], params["permutation"])
    elif node.op == "squeeze":
        yield from _paired(node, range(rank), node.args[0], _others(node.args[0], params["dimensions"]))
    elif node.op.startswith(("reduce_", "argm")) and "axes" in params:
        yield from _paired(node, range(rank), node.args[0], _others(node.args[0], params["axes"]))
    elif node.op == "unstack":
        yield from _paired(node, range(rank), node.args[0], _others(node.args[0], [params["axis"]]))
    elif node.op == "stack":
        for arg in node.args:
            yield from _paired(node, _others(node, [params["axis"]]), arg, range(rank))
    elif node.op == "reshape" and params["dimensions"] is None:
        yield from _through_reshape(node, node.args[0])
    elif node.op == "dot_general":
        yield from _through_product(node, *node.args)
    elif node.op == "gather":
        yield from _through_gather(node, *node.args)


def _paired(first: Node, axes: Any, second: Node, other_axes: Any) -> Iterator[tuple[_End, _End]]:
    return (((first, axis), (second, other)) for axis, other in zip(axes, other_axes))


def _others(node: Node, axes: Sequence[int]) -> list[int]:
    return [axis for axis in range(len(node.shape)) if axis not in axes]


def _through_reshape(node: Node, arg: Node) -> Iterator[tuple[_End, _End]]:
    """An axis survives if as many entries come before it as did."""
    before = {(np.prod(arg.shape[:axis]), size): axis for axis, size in enumerate(arg.shape) if size > 1}
    for axis, size in enumerate(node.shape):
        if (key := (np.prod(node.shape[:axis]), size)) in before:
            yield (node, axis), (arg, before[key])


def _through_product(node: Node, left: Node, right: Node) -> Iterator[tuple[_End, _End]]:
    summed, batch = node.params["dimension_numbers"]
    yield from _paired(left, (*summed[0], *batch[0]), right, (*summed[1], *batch[1]))
    kept = [(left, axis) for axis in (*batch[0], *_others(left, (*summed[0], *batch[0])))]
    kept += [(right, axis) for axis in _others(right, (*summed[1], *batch[1]))]
    yield from (((node, axis), end) for axis, end in enumerate(kept))


def _through_gather(node: Node, table: Node, indices: Node) -> Iterator[tuple[_End, _End]]:
    dims = node.params["dimension_numbers"]
    dropped = (*dims.collapsed_slice_dims, *dims.operand_batching_dims)
    yield from _paired(node, dims.offset_dims, table, _others(table, dropped))
    yield from _paired(node, _others(node, dims.offset_dims), indices, range(len(indices.shape) - 1))
    yield from _paired(table, dims.operand_batching_dims, indices, dims.start_indices_batching_dims)

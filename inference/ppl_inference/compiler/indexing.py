"""Finding which entry of which table each element of a site reads.

Coordinates are pulled down through gathers, slices and broadcasts, in NumPy, until they reach a table. Each
coordinate is an `Index`: data, plus a function of each latent's value. Where no such sum exists, as under
`where`, the elements or a latent's values are split into cases that each have one.
"""

import math
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from ppl_inference.compiler.coordinates import (
    VALUE,
    ZERO,
    Coordinates,
    Index,
    Opaque,
    Variable,
    ravel,
    varying,
)
from ppl_inference.compiler.index_rules import INDEX_RULES, broadcast
from ppl_inference.compiler.row_arithmetic import as_table, unnormalised
from ppl_inference.errors import refusal
from ppl_inference.graph import expression
from ppl_inference.graph.expression import ELEMENTWISE, Node
from ppl_inference.graph.sites import ROW_FORMS, Form
from ppl_inference.runtime.indices import in_order

MAX_CASES = 256
# An array of fewer entries is not worth rewriting, unless latents enter it.
_LARGE = 1_000_000


@dataclass(frozen=True, eq=False)
class Case:
    """Some of a site's elements, while some latents are held to some of their values."""

    positions: np.ndarray
    allowed: Mapping[Variable, np.ndarray] = field(default_factory=dict)
    # For each latent read so far, which of its elements each position reads.
    elements: Mapping[str, np.ndarray] = field(default_factory=dict)


class _Split(Exception):
    def __init__(self, cases: list[Case]) -> None:
        self.cases = cases


def by_cases[Result](
    site: str,
    shape: tuple[int, ...],
    latents: Mapping[str, int],
    known: Mapping[str, Any],
    read: Callable[["Reader", Coordinates], Result | None],
) -> Iterator[tuple[Case, Result]]:
    """Run `read` on a site's elements, splitting them as needed. Cases for which it gives None are left out.

    `latents` gives the number of values of each discrete latent, and `known` the values of observed sites.
    """
    size = math.prod(shape)
    waiting, made = [Case(in_order(size))], 1
    while waiting:
        case = waiting.pop()
        reader = Reader(site, case, latents, known)
        positions = [case.positions] if len(shape) == 1 else np.unravel_index(case.positions, shape or (1,))
        try:
            result = read(reader, tuple(map(Index, positions))[: len(shape)])
        except _Split as split:
            waiting += reversed(split.cases)
            made += len(split.cases) - 1
            if made > MAX_CASES:
                raise Opaque from None
        else:
            if result is not None:
                yield replace(case, elements=reader.elements), result


class Reader:
    """Reads expressions within one case."""

    def __init__(self, site: str, case: Case, latents: Mapping[str, int], known: Mapping[str, Any]) -> None:
        self.site, self.case, self.latents, self.known = site, case, latents, known
        self.elements = dict(case.elements)
        self._read: dict[tuple[Node, Coordinates], Index] = {}

    def number(self, node: Node, at: Coordinates) -> Index:
        """The value of an index, a predicate or data."""
        if (node, at) not in self._read:
            self._read[node, at] = self._simplified(self._number(node, at))
        return self._read[node, at]

    def choice(self, node: Node, at: Coordinates) -> Any:
        """A value that is the same throughout the case, which is split until it is."""
        return self._single(self.number(node, at))

    def lookup(self, node: Node, at: Coordinates, form: Form) -> tuple[Node, Coordinates, Form]:
        """The deepest array, free of discrete latents, from which a parameter is read, and that array's form.

        The forms in `ROW_FORMS` are read a whole row at a time; the others an entry at a time.
        """
        try:
            if form is Form.LOGITS and node.op == "log":
                return self.lookup(node.args[0], at, Form.WEIGHTS)
            elif node.op == "select_n":
                branch = node.args[1 + int(self.choice(node.args[0], broadcast(node.args[0], at)))]
                return self.lookup(branch, broadcast(branch, at), form)
            elif node.op in ("convert_element_type", "copy") and node.args[0].dtype.kind == "f":
                return self.lookup(node.args[0], at, form)
            elif node.op in INDEX_RULES:
                return self.lookup(*INDEX_RULES[node.op](self, node, at), form)
            elif form in ROW_FORMS:
                return self._before_arithmetic(node, at, form)
        except Opaque:
            pass
        by_value = sum(VALUE in coordinate.steps for coordinate in at)
        is_row = by_value == 1 and at[-1].is_value_of(VALUE, node.shape[-1])
        if node.inputs & self.latents.keys() or (form in ROW_FORMS and not is_row):
            raise Opaque
        return node, at, form

    def _before_arithmetic(self, node: Node, at: Coordinates, form: Form) -> tuple[Node, Coordinates, Form]:
        """A table with fewer rows than a computed array has. One that no latent enters may do as it stands."""
        has_latents, size = bool(node.inputs & self.latents.keys()), math.prod(node.shape)
        if not has_latents and size < _LARGE:
            raise Opaque
        if simpler := unnormalised(node, form):
            found = self.lookup(simpler[0], at, simpler[1])
        else:
            found = (*as_table(self, node, at, self.latents), form)
        if math.prod(found[0].shape) >= (max(size, _LARGE) if has_latents else size):
            raise Opaque
        return found

    def use(self, latent: str, elements: np.ndarray) -> None:
        """Note which of a latent's elements each position reads."""
        elements = np.broadcast_to(elements, self.case.positions.shape)
        if not np.array_equal(self.elements.setdefault(latent, elements), elements):
            raise refusal(
                self.site,
                f"reads two elements of {latent!r} at once, which couples them",
                f"If they form a chain or a tree, declare {latent!r} as a MarkovTree",
            )

    def bounds(self, index: Index) -> tuple[Any, Any]:
        steps = [self._live(name, step) for name, step in index.steps.items()]
        return (
            index.offset.min() + sum(step.min() for step in steps),
            index.offset.max() + sum(step.max() for step in steps),
        )

    def _number(self, node: Node, at: Coordinates) -> Index:
        if node.op == "input" and node.value in self.latents:
            element = ravel(at, node.shape)
            if element.steps:
                raise Opaque
            self.use(node.value, element.offset)
            return varying(node.value, self.latents[node.value])
        if node.op in INDEX_RULES:
            return self.number(*INDEX_RULES[node.op](self, node, at))
        if node.op == "iota":
            return at[node.params["dimension"]]
        if node.op == "select_n":
            return self._select(node, at)
        if node.op in ELEMENTWISE:
            return self._elementwise(node, [self.number(arg, broadcast(arg, at)) for arg in node.args])
        if not node.inputs <= self.known.keys():
            raise Opaque
        array = np.asarray(expression.evaluate([node], self.known)[0])
        return self._map(lambda *coordinates: array[coordinates], at)

    def _select(self, node: Node, at: Coordinates) -> Index:
        which = self.number(node.args[0], broadcast(node.args[0], at))
        if which.steps or np.ptp(which.offset.astype(np.int8)):
            parts = [self.number(arg, broadcast(arg, at)) for arg in node.args]
            if self._is_one_function(parts):
                return self._map(ELEMENTWISE["select_n"], parts)
        branch = node.args[1 + int(self._single(which))]
        return self.number(branch, broadcast(branch, at))

    def _elementwise(self, node: Node, args: list[Index]) -> Index:
        scalars = [not arg.steps and arg.offset.ndim == 0 for arg in args]
        if node.op in ("and", "or") and node.dtype == bool:
            # Settle the data first: where it decides, the latents do not matter.
            for first, second in (args, args[::-1]):
                if not first.steps and second.steps:
                    return first if self._single(first) == (node.op == "or") else second
        if not self._is_one_function(args):
            if node.op in ("add", "sub"):
                return args[0] + args[1] * (1 if node.op == "add" else -1)
            if node.op == "mul" and any(scalars):
                return args[1 - scalars.index(True)] * args[scalars.index(True)].offset
            if node.op == "convert_element_type" and node.dtype.kind == node.args[0].dtype.kind:
                return args[0]
            if node.op == "lt" and self.bounds(args[0])[0] >= self.bounds(args[1])[1]:
                return ZERO  # the test for a negative index

        def compute(*values: np.ndarray) -> np.ndarray:
            return expression.apply(node, [np.asarray(v, arg.dtype) for v, arg in zip(values, node.args)])

        return self._map(compute, args)

    def _is_one_function(self, args: Sequence[Index]) -> bool:
        """Whether all are data, or all are functions of one and the same latent alone."""
        names = {name for arg in args for name in arg.steps}
        return not names or (len(names) == 1 and all(arg.offset.ndim == 0 for arg in args))

    def _map(self, function: Callable[..., Any], args: Sequence[Index]) -> Index:
        names = {name: len(step) for arg in args for name, step in arg.steps.items()}
        if not self._is_one_function(args):
            self._split_values(args)
        values = [arg.offset + sum(arg.steps.values()) if arg.steps else arg.offset for arg in args]
        result = np.asarray(function(*values))
        if not names:
            # Narrow integers would overflow when they are multiplied by a stride.
            wide = np.int8 if result.dtype == bool else np.result_type(result, np.int32)
            return Index(result.astype(wide, copy=False))
        return Index(ZERO.offset, {next(iter(names)): result.astype(np.result_type(result, np.int64))})

    def _single(self, index: Index) -> Any:
        if index.steps:
            self._split_values([index])
        if index.offset.ndim == 0 or not np.ptp(index.offset):
            return index.offset.flat[0]
        distinct = np.unique(index.offset)
        if len(distinct) > MAX_CASES:
            raise Opaque
        raise _Split([self._narrowed(index.offset == value) for value in distinct])

    def _narrowed(self, keep: np.ndarray) -> Case:
        elements = {name: element[keep] for name, element in self.case.elements.items()}
        return Case(self.case.positions[keep], self.case.allowed, elements)

    def _split_values(self, args: Sequence[Index]) -> None:
        """Split on the latent that gives the fewest cases."""
        options = []
        for name in sorted(self.latents.keys() & {name for arg in args for name in arg.steps}):
            steps = np.stack([arg.steps[name] for arg in args if name in arg.steps], axis=1)
            allowed = self.case.allowed.get(name, np.ones(len(steps), bool))
            masks = [allowed & (steps == row).all(axis=1) for row in np.unique(steps[allowed], axis=0)]
            options.append((name, masks))
        if not options or any(name not in self.latents for arg in args for name in arg.steps):
            raise Opaque
        name, masks = min(options, key=lambda option: len(option[1]))
        elements = {**self.case.elements, name: self.elements[name]}
        raise _Split([Case(self.case.positions, {**self.case.allowed, name: m}, elements) for m in masks])

    def _live(self, name: Variable, step: np.ndarray) -> np.ndarray:
        return step[self.case.allowed[name]] if name in self.case.allowed else step

    def _simplified(self, index: Index) -> Index:
        """Without steps that the case holds constant. A value that is not allowed copies one that is."""
        offset, steps = index.offset, {}
        for name, step in index.steps.items():
            live = self._live(name, step)
            only_value = len(step) == 1 and name not in self.case.allowed  # kept, so that its axis is known
            if name in self.latents and not np.ptp(live) and not only_value:
                offset = np.asarray(offset + live[0])
            else:
                steps[name] = np.where(self.case.allowed.get(name, True), step, live[0])
        return Index(offset, steps)

    def start(self, index: Index, last: int, clip: bool = False) -> Index:
        """An index into an axis, which must stay between 0 and `last`: JAX would clamp it in silence."""
        low, high = self.bounds(index)
        if low >= 0 and high <= last:
            return index
        if clip:
            return self._simplified(self._map(lambda value: np.clip(value, 0, last), [index]))
        by = " and ".join(map(repr, index.steps)) or "data"
        raise refusal(
            self.site,
            f"indexes an axis of length {last + 1} with {by} from {low} to {high}",
            "Check the sizes of the plates, which order their axes from the right, and mask missing indices",
        )

    def piece(self, index: Index, starts: np.ndarray) -> int:
        """Which of the pieces that begin at `starts` holds the index."""
        first, last = np.searchsorted(starts, self.bounds(index), side="right") - 1
        if first == last:
            return int(first)
        which = self._map(lambda value: np.searchsorted(starts, value, side="right") - 1, [index])
        return int(self._single(self._simplified(which)))

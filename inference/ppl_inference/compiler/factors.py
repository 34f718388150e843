"""Turning one site into factors."""

import math
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import lru_cache
from typing import Any

import numpy as np
import numpyro.distributions as dist
from scipy.special import gammaln

from ppl_inference.compiler import dependence, rate_sums, recording
from ppl_inference.compiler.cells import cells_of
from ppl_inference.compiler.coordinates import (
    VALUE,
    Coordinates,
    Index,
    Opaque,
    Running,
    Variable,
    ravel,
    varying,
)
from ppl_inference.compiler.indexing import Case, Reader, by_cases
from ppl_inference.errors import refusal
from ppl_inference.graph import expression
from ppl_inference.graph.expression import Node
from ppl_inference.graph.factor_graph import (
    Computed,
    Factor,
    Measured,
    Outcome,
    RateSum,
    Source,
    Summary,
    Term,
    Tree,
)
from ppl_inference.graph.families.likelihoods import LIKELIHOODS
from ppl_inference.graph.rate_sums import listed
from ppl_inference.graph.sites import COUNTING, ROW_FORMS, Form, Part, Site
from ppl_inference.kernels.tree import forest

# The most entries in any one array that a density is computed through, on every sweep.
MAX_ENTRIES = 200_000_000


@dataclass
class Factoriser:
    """Collects factors and their sources. `latents` gives each discrete latent's number of values."""

    latents: Mapping[str, int]
    known: Mapping[str, np.ndarray]
    sources: dict[Any, Source] = field(default_factory=dict)
    log_constant: float = 0.0

    def lookups(self, site: Site) -> list[Factor]:
        """A factor for each case of a categorical site, without its value. Raises `Opaque` if there is none."""
        form, parameter = COUNTING[site.family][1], site.parts[Part.PARAMETER]
        width = parameter.shape[-1] if form in ROW_FORMS else 2

        def read(reader: Reader, at: Coordinates) -> Any:
            if not _is_unmasked(site, reader, at):
                return None
            row = (varying(VALUE, width),) if form in ROW_FORMS else ()
            return reader.lookup(parameter, (*at, *row), form), _weight(site, reader, at)

        factors = []
        for case, (lookup, weight) in list(by_cases(site.name, site.shape, self.latents, self.known, read)):
            source, cell, axes = self._cell(site, *lookup)
            factors.append(_factor(site.name, source, case, cell, axes, weight))
        return factors

    def categorical(self, site: Site) -> list[Factor]:
        factors = self.lookups(site)
        if not site.observed:
            step = np.arange(self.latents[site.name], dtype=np.int32)
            value_terms = (
                Term(site.name, f.position, step, axis=len(self.source_of(f).shape) - 1) for f in factors
            )
            return [replace(f, terms=(*f.terms, term)) for f, term in zip(factors, value_terms)]
        return [self._observed(site, factor) for factor in factors]

    def outcome(self, site: Site) -> list[Factor]:
        """Any other distribution: its log density is tabulated for each value of the latents that it reads."""
        names = tuple(name for name in self.latents if name in site.inputs or name == site.name)
        sizes = tuple(self.latents[name] for name in names)
        name = f"{site.name} density"
        inputs = site.inputs - set(names) | ({site.name} if site.name not in names else set())
        has_vectors = bool(names) and len(site.shape) > 1 and site.shape[-1] > 1
        for by_vector in (
            [True] * has_vectors + [False] if site.observed and site.family in LIKELIHOODS else ()
        ):
            rows = site.size // site.shape[-1] if by_vector else site.size
            is_small = not names or rows * math.prod(sizes) <= MAX_ENTRIES
            if is_small and (cells := cells_of(site, tuple(zip(names, sizes)), by_vector)):
                with suppress(Opaque):  # its mask or its scale varies within a vector
                    return self._rows(
                        Measured(name, (rows, *sizes, 1), inputs, site, names, cells), cells.elements
                    )
        if math.prod(sizes) * max(site.size, expression.largest(site.nodes)) > MAX_ENTRIES:
            raise refusal(
                site.name,
                "computes its distribution anew for each element, and that is too large to tabulate",
                "Index tables by the latents, as in table[z], and write a mixture as a latent switch",
            )
        return self._rows(
            Outcome(name, (site.size, *sizes, 1), inputs, site, names), elements_read(site, names)
        )

    def rate_sum(self, site: Site, positive: frozenset[str]) -> tuple[list[Factor], dict[str, np.ndarray]]:
        """The factor of Poisson counts whose rate is a sum, and the data of its source. Raises `Opaque`."""
        is_plain = site.family is dist.Poisson and site.observed and Part.SCALE not in site.parts
        is_learned = site.inputs - self.known.keys() and not site.inputs & self.latents.keys()
        if not (is_plain and is_learned and (terms := rate_sums.summands(site, positive))):
            raise Opaque
        name, rows = f"{site.name} density", terms[0].shape[0]
        counts, seen = self.known[site.name].reshape(rows, -1), rate_sums.seen_cells(site, self.known)
        seen = np.ones((rows, 1), bool) if seen is None else seen.reshape(rows, -1)
        counts = counts if seen.all() else np.where(seen, counts, 0)
        _check_counts(site, counts, 2**31 - 1)
        keys = [f"{name} {part}" for part in ("cells", "units", "large", "seen")]
        keys[-1] *= bool((seen != seen[:, :1]).any())
        source = RateSum(name, (rows, 1), site.inputs | {*filter(None, keys)}, site, (), *terms, *keys)
        self.sources[site], row = source, np.flatnonzero(seen.any(axis=1))
        data = listed(source, counts) | ({source.seen: seen.astype(np.float32)} if source.seen else {})
        return [Factor(site.name, name, row * counts.shape[1], row.astype(np.int32), ())], data

    def _rows(self, source: Outcome, elements: Mapping[str, np.ndarray]) -> list[Factor]:
        """Where a row is a vector, its position is that of its first coordinate."""
        site, names, sizes = source.site, source.latents, source.shape[1:-1]
        width = 1 if site.size == source.shape[0] else site.shape[-1]

        def read(reader: Reader, at: Coordinates) -> Any:
            at = (*at, varying(VALUE, width)) if width > 1 else at
            if not _is_unmasked(site, reader, at):
                return None
            for name in names:
                reader.use(name, elements[name][reader.case.positions])
            row = Index(reader.case.positions)
            return ravel([row, *map(varying, names, sizes)], source.shape[:-1]), _weight(site, reader, at)

        cases = by_cases(site.name, site.shape[: -1 if width > 1 else None], self.latents, self.known, read)
        axes = {name: 1 + axis for axis, name in enumerate(names)}
        factors = [_factor(site.name, source, case, cell, axes, weight) for case, (cell, weight) in cases]
        self.sources[site] = source
        return [replace(f, position=f.position * np.int64(width)) for f in factors] if width > 1 else factors

    def summary(self, node: Node, site: str) -> Factor:
        """Counts for `proportions`."""

        def read(reader: Reader, at: Coordinates) -> Any:
            value, group = (reader.number(arg, at) for arg in node.args)
            if group.steps or len(value.steps) != 1 or value.offset.ndim:
                raise Opaque
            coordinates = [reader.start(index, size - 1) for index, size in zip((group, value), node.shape)]
            return ravel(coordinates, node.shape), dict.fromkeys(value.steps, 1)

        cases = list(by_cases(site, node.args[0].shape, self.latents, self.known, read))
        if len(cases) != 1:
            raise Opaque
        source = self.sources[node] = Summary(node.value, node.shape, frozenset())
        ((case, (cell, axes)),) = cases
        return _factor(node.value, source, case, cell, axes, None)

    def tree(self, site: Site) -> tuple[Tree, list[Factor]]:
        parts, states = site.parts, self.latents[site.name]
        if site.shape or Part.MASK in parts or not parts[Part.PARENTS].inputs <= self.known.keys():
            raise refusal(
                site.name,
                "is a MarkovTree in a plate, under a mask, or with parents that are not data",
                "Declare one MarkovTree over all nodes, with -1 as the parent of each root",
            )
        parents = np.asarray(expression.evaluate([parts[Part.PARENTS]], self.known)[0])
        try:
            forest.heights(parents)
        except ValueError as error:
            raise refusal(site.name, "is not over a forest", str(error).rstrip(".")) from None
        stacks = parts[Part.INITIAL].shape[:-1] + parts[Part.TRANSITION].shape[:-2]
        num_groups = stacks[0] if stacks else 1
        group = self._group(site, num_groups) if num_groups > 1 else None
        nodes = np.arange(len(parents), dtype=np.int32)
        sources, cells, factors = [], [], []
        for part, members in ((Part.INITIAL, nodes[parents < 0]), (Part.TRANSITION, nodes[parents >= 0])):
            source, cell, axes = self._tree_table(site, parts[part], part is Part.TRANSITION, num_groups)
            by_group = cell.offset + cell.steps.get(Running.GROUP, np.zeros(num_groups, int))
            by_parent, by_state = cell.steps.get(Running.PARENT, np.zeros(states, int)), np.arange(states)
            terms = [Term(site.name, members, by_state, axis=len(source.shape) - 1)]
            if part is Part.TRANSITION:
                terms.insert(0, Term(site.name, parents[members], by_parent, axis=axes.get(Running.PARENT)))
            if isinstance(group, Term):
                plain = np.array_equal(group.step, np.arange(num_groups))
                step, axis = by_group[group.step] - by_group.min(), axes.get(Running.GROUP) if plain else None
                terms.insert(0, Term(group.latent, group.element[members], step, axis=axis))
                offset = np.full(len(members), by_group.min())
            else:
                offset = by_group[np.zeros_like(members) if group is None else group[members]]
            sources.append(source.name)
            within = by_parent[:, None] + by_state if part is Part.TRANSITION else by_state
            cells.append(np.add.outer(by_group, within).astype(np.int32))
            factors.append(Factor(site.name, source.name, members, offset.astype(np.int32), tuple(terms)))
        return Tree(parents, (sources[0], sources[1]), cells[0], cells[1], group), factors

    def _tree_table(self, site: Site, table: Node, by_parent: bool, num_groups: int) -> Any:
        states = self.latents[site.name]
        at = [
            varying(Running.GROUP, num_groups),
            *[varying(Running.PARENT, states)] * by_parent,
            varying(VALUE, states),
        ]
        at = at[len(at) - len(table.shape) :]
        cases = list(
            by_cases(
                site.name, (), self.latents, self.known, lambda r, _: r.lookup(table, tuple(at), Form.PROBS)
            )
        )
        if len(cases) != 1 or cases[0][0].elements:
            raise Opaque
        source, cell, axes = self._cell(site, *cases[0][1])
        return source, replace(cell, offset=cell.offset.reshape(-1)[0]), axes

    def _group(self, site: Site, num_groups: int) -> np.ndarray | Term:
        node = site.parts[Part.GROUP]

        def read(reader: Reader, at: Coordinates) -> Index:
            return reader.start(reader.number(node, at), num_groups - 1)

        cases = list(by_cases(site.name, node.shape, self.latents, self.known, read))
        case, group = cases[0]
        if len(cases) > 1 or len(group.steps) > 1 or (group.steps and group.offset.ndim):
            raise Opaque
        if not group.steps:
            return np.broadcast_to(group.offset, node.shape).astype(np.int32)
        ((name, step),) = group.steps.items()
        return Term(
            str(name), case.elements[str(name)].astype(np.int32), (group.offset + step).astype(np.int32)
        )

    def _cell(
        self, site: Site, node: Node, at: Coordinates, form: Form
    ) -> tuple[Source, Index, dict[Variable, int]]:
        """The source, the first cell of the row that is read, and the axes that latents run along."""
        shape = node.shape if form in ROW_FORMS else (*node.shape, 2)
        if node.op == "input":
            key: Any = (node.value, form)
        else:
            key = (node, form)
            if expression.largest([node]) > MAX_ENTRIES:
                raise refusal(
                    site.name,
                    "computes a row of probabilities for each element, and that is too large",
                    "Compute the table first and index it last, or write a mixture as a latent switch",
                )
        name = f"{site.name} {form} {len(self.sources)}"
        source = self.sources.setdefault(key, Computed(name, shape, node.inputs, form, node))
        row = at[: len(shape) - 1]
        axes = {n: axis for axis, c in enumerate(row) for n in c.steps if c.is_value_of(n, shape[axis])}
        if source.size >= 2**31:
            raise refusal(site.name, "reads a table of over 2 billion entries", "Use fewer topics or words")
        return source, ravel(row, shape[:-1]) * shape[-1], axes

    def source_of(self, factor: Factor) -> Source:
        return next(source for source in self.sources.values() if source.name == factor.source)

    def _observed(self, site: Site, factor: Factor) -> Factor:
        width = self.source_of(factor).width
        value = self.known[site.name].reshape(site.size, -1)
        value = value if len(factor) == site.size else value[factor.position]
        if Part.TOTAL not in site.parts:
            _check_counts(site, value, width - 1)
            value = value[:, 0].astype(np.int32, copy=False)
            # An offset of 0 for all elements is common, and then one long array serves for both.
            return replace(
                factor, offset=factor.offset + value if factor.offset.any() else value, value=value
            )
        if site.parts[Part.TOTAL].inputs - self.known.keys():
            raise Opaque
        total = np.asarray(expression.evaluate([site.parts[Part.TOTAL]], self.known)[0]).ravel()[
            factor.position
        ]
        if issubclass(site.family, dist.BinomialProbs | dist.BinomialLogits):
            value = np.concatenate([total[:, None] - value, value], axis=1)
        _check_counts(site, value, np.inf)
        if any(term.allowed is not None for term in factor.terms) and Part.MASK in site.parts:
            raise Opaque  # the multinomial coefficient would come and go
        element, column = np.nonzero(value)
        repeats, scale = value[element, column], 1 if factor.weight is None else factor.weight
        share = math.prod(np.mean(t.allowed) for t in factor.terms if t.allowed is not None)
        self.log_constant += share * np.sum(scale * (gammaln(total + 1) - gammaln(value + 1).sum(axis=1)))
        factor = factor.take(element)
        weight = (repeats if factor.weight is None else repeats * factor.weight).astype(np.float32)
        column = column.astype(np.int32)
        return replace(factor, offset=factor.offset + column, value=column, weight=weight)


def _check_counts(site: Site, value: np.ndarray, highest: float) -> None:
    whole = value.dtype.kind != "f" or np.array_equal(value, np.floor(value))
    if value.size and not (whole and value.min() >= 0 and value.max() <= highest):
        raise refusal(
            site.name,
            f"observes values from {value.min()} to {value.max()}, but takes whole numbers from 0 to {highest}",
            "Check the size of its table, and mask missing values",
        )


def _is_unmasked(site: Site, reader: Reader, at: Coordinates) -> bool:
    return Part.MASK not in site.parts or bool(reader.choice(site.parts[Part.MASK], at))


def _weight(site: Site, reader: Reader, at: Coordinates) -> np.ndarray | None:
    if Part.SCALE not in site.parts:
        return None
    if not site.parts[Part.SCALE].inputs <= reader.known.keys():
        raise refusal(site.name, "has a scale that depends on latent sites", "Use data as weights")
    if (scale := reader.number(site.parts[Part.SCALE], at)).steps:
        raise Opaque
    weight = np.broadcast_to(scale.offset, reader.case.positions.shape)
    if not (np.isfinite(weight) & (weight >= 0)).all():
        raise refusal(site.name, "has a negative or missing scale", "Use weights of 0 or more")
    return weight.astype(np.float32)


def _factor(
    site: str, source: Source, case: Case, cell: Index, axes: Mapping[Any, int], weight: np.ndarray | None
) -> Factor:
    offset, terms = cell.offset, []
    # A latent's own value comes last.
    for name in sorted(case.elements, key=lambda name: name == site):
        allowed = case.allowed.get(name)
        step = cell.steps.get(name, None if allowed is None else np.zeros(len(allowed), int))
        if step is not None:
            offset = offset + step.min() if step.min() else offset
            element, step = case.elements[name].astype(np.int32, copy=False), step - step.min()
            terms.append(Term(name, element, step.astype(np.int32), allowed, axes.get(name)))
    offset = np.broadcast_to(offset, case.positions.shape).astype(np.int32, copy=False)
    return Factor(site, source.name, case.positions, offset, tuple(terms), weight)


@lru_cache(maxsize=16)
def elements_read(site: Site, latents: tuple[str, ...]) -> dict[str, np.ndarray]:
    """For each latent, the one element of it that each element of the site depends on."""
    if not latents:
        return {}
    shapes = {node.value: (node.shape, node.dtype) for node in site.input_nodes}
    shapes[site.name] = (site.value_shape, site.dtype)

    def log_prob() -> Any:
        values = {name: recording.placeholder(name, *aval) for name, aval in shapes.items()}
        return site.log_prob(values, values[site.name])

    node, elements = recording.record(log_prob), {}
    for name in latents:
        (owner,) = dependence.owners([node], name, np.arange(math.prod(shapes[name][0])))
        if (owner == dependence.MANY).any():
            if operation := dependence.unfollowed(node, name):
                raise refusal(
                    site.name,
                    f"passes {name!r} through JAX's {operation!r}, in which its elements cannot be followed",
                    f"Compute the parameters for each value of {name!r} first, and index them by it last",
                )
            raise refusal(
                site.name,
                f"depends on several elements of {name!r} at once, which couples them",
                "Declare a chain or tree as a MarkovTree, or use proportions() for the shares of a group",
            )
        elements[name] = owner.ravel().clip(0)
    return elements

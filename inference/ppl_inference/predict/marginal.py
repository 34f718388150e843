"""The exact likelihood of each independent unit of the data, with every discrete latent summed out."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import reduce
from typing import Any

import jax
import numpy as np
from jax import Array
from scipy import sparse, special

from ppl_inference.graph import sources
from ppl_inference.graph.factor_graph import Factor, Graph, Latent, Table, Term
from ppl_inference.graph.families.dirichlet import as_rows
from ppl_inference.graph.sites import Part
from ppl_inference.kernels.tree import ancestry, passes
from ppl_inference.updates.tree import Forest, on_device

type Logs = Mapping[str, np.ndarray]

_MAX_ENTRIES = 100_000_000


class NotExact(Exception):
    """Says why the latents cannot be summed out unit by unit."""


@dataclass(frozen=True)
class _Potential:
    """Element `e` adds `weight[e] * table(logs)[row[e]]`, which has an axis for each latent in `elements`."""

    table: Callable[[Logs], np.ndarray]
    num_rows: int
    row: np.ndarray
    weight: np.ndarray
    unit: np.ndarray  # -1 where no observation depends on the element
    elements: Mapping[str, np.ndarray]

    def summing(self, target: np.ndarray, size: int) -> sparse.csr_array:
        keep = (target >= 0) & (self.weight > 0)
        return sparse.csr_array((self.weight[keep], (target[keep], self.row[keep])), (size, self.num_rows))


class Marginal:
    """`units` gives the unit of each element of each observed site. Raises `NotExact`.

    Latents with one element for each draw, such as a word's switch, are summed out first. Each that is left must
    be a mixture or a tree that shares no factor with another.
    """

    def __init__(self, graph: Graph, units: Mapping[str, np.ndarray], num_units: int) -> None:
        _check(graph, units)
        self.graph, self.num_units = graph, num_units
        self._owners = _owners(graph, units)
        self._forests = {name: on_device(z.tree) for name, z in graph.latents.items() if z.tree}
        known = {**units, **self._owners}
        factors = [factor for factor in graph.factors if factor.site not in self._forests]
        potentials = [_potential(factor, known[factor.site][factor.position]) for factor in factors]
        self._left = []
        for name, latent in reversed(graph.latents.items()):
            touching = [one for one in potentials if name in one.elements]
            if summed := _summed_out(graph, latent, touching, self._owners[name]):
                potentials = [*(one for one in potentials if name not in one.elements), summed]
            else:
                self._left.append(name)
        self._parts = []
        for one in potentials:
            if len(one.elements) > 1:
                raise NotExact(f"{' and '.join(map(repr, one.elements))} depend on each other")
            name, target = next(iter(one.elements.items()), ("", one.unit))
            size = graph.latents[name].size if name else num_units
            self._parts.append((name, one.summing(target, size), one.table))
        self._constant = self._constants(units)
        observed = [units[f.site][f.position] for f in graph.factors if f.site in units]
        self.has_data = self._by_unit(np.concatenate(observed), None) > 0

    def __call__(self, values: Mapping[str, Any]) -> np.ndarray:
        """Each unit's log-likelihood, given the tables and continuous sites in their declared shapes."""
        logs = {name: self._logs(name, values) for name in self.graph.sources}
        evidence: dict[str, Any] = {"": self._constant}
        for name in self._left:
            evidence[name] = np.zeros((self.graph.latents[name].size, self.graph.latents[name].num_values))
        for name, summing, table in self._parts:
            evidence[name] = evidence[name] + summing @ table(logs)
        total = evidence.pop("")
        for name, summed in evidence.items():
            if forest := self._forests.get(name):
                # Centred here in float64, so that long messages lose nothing in the kernel's float32.
                shift = np.nan_to_num(summed.max(axis=1), neginf=0)
                tables = {source: logs[source] for source in forest.sources}
                each = shift + np.asarray(_node_log_evidence(forest, tables, summed - shift[:, None]))
            else:
                each = special.logsumexp(summed, axis=1)
            total = total + self._by_unit(self._owners[name], each)
        return total

    def _logs(self, name: str, values: Mapping[str, Any]) -> np.ndarray:
        source = self.graph.sources[name]
        if name in self.graph.constants:
            return np.asarray(self.graph.constants[name], float)
        if not isinstance(source, Table):
            return sources.host_logs(source, {**self.graph.data, **values}).astype(float)
        with np.errstate(divide="ignore"):
            return np.log(as_rows(source, np.asarray(values[name], float))).ravel()

    def _by_unit(self, unit: np.ndarray, values: Any) -> np.ndarray:
        return np.bincount(unit + 1, values, self.num_units + 1)[1:]

    def _constants(self, units: Mapping[str, np.ndarray]) -> np.ndarray:
        """What no factor holds: the uniform prior of a masked latent, and multinomial coefficients."""
        total = np.zeros(self.num_units)
        for name, latent in self.graph.latents.items():
            masked = np.full(latent.size, np.log(latent.num_values))
            for factor in (f for f in self.graph.factors if f.site == name):
                masked[factor.position] = 0
            total -= self._by_unit(self._owners[name], masked)
        for factor in filter(lambda factor: _is_counts(self.graph, factor), self.graph.factors):
            unit, counts = units[factor.site], np.asarray(factor.weight, float)
            total += self._by_unit(unit, special.gammaln(np.bincount(factor.position, counts, len(unit)) + 1))
            total -= self._by_unit(unit[factor.position], special.gammaln(counts + 1))
        return total


def _is_counts(graph: Graph, factor: Factor) -> bool:
    return factor.value is not None and Part.TOTAL in graph.trace.sites[factor.site].parts


def _check(graph: Graph, units: Mapping[str, np.ndarray]) -> None:
    for name, latent in graph.latents.items():
        if graph.summary_of(name):
            raise NotExact(f"the proportions of {name!r} couple its elements")
        if latent.tree and isinstance(latent.tree.group, Term):
            raise NotExact(f"{name!r} and {latent.tree.group.latent!r} depend on each other")
    factored = {factor.site for factor in graph.factors}
    for name, site in graph.trace.sites.items():
        if site.observed and (site in graph.direct or (name in factored and name not in units)):
            raise NotExact(f"{name!r} cannot be split among them")
        if name in graph.continuous and name in factored:
            raise NotExact(f"the prior of {name!r} depends on a discrete latent")
    for factor in graph.factors:
        gated = any(term.allowed is not None for term in factor.terms)
        if _is_counts(graph, factor) and (gated or Part.SCALE in graph.trace.sites[factor.site].parts):
            raise NotExact(f"the counts in {factor.site!r} are scaled or switched")
    if not factored & units.keys():
        raise NotExact("nothing is observed")


def _owners(graph: Graph, units: Mapping[str, np.ndarray]) -> dict[str, np.ndarray]:
    """The unit of each element of each latent: that of the observations that it leads to, or -1."""
    known = dict(units)
    for name, latent in reversed(graph.latents.items()):
        part = ancestry.roots(latent.tree.parents) if latent.tree else np.arange(latent.size)
        owner = np.full(latent.size, -1)
        for factor, term in graph.touching(name):
            if factor.site != name:
                unit = known[factor.site][factor.position]
                if not _agree(owner, part[term.element[unit >= 0]], unit[unit >= 0]):
                    raise NotExact(f"they share elements of {name!r}")
        known[name] = owner[part]
    return {name: known[name] for name in graph.latents}


def _agree(values: np.ndarray, places: np.ndarray, new: np.ndarray) -> bool:
    """Write `new` at the places, and say whether none of them got two values. -1 is no value."""
    old = values[places]
    values[places] = new
    return bool(((values[places] == new) & ((old < 0) | (old == new))).all())


def _potential(factor: Factor, unit: np.ndarray) -> _Potential:
    if len({term.latent for term in factor.terms}) < len(factor.terms):
        raise NotExact(f"{factor.site!r} couples the elements of a latent")
    offsets, row = np.unique(factor.offset, return_inverse=True)
    _check_size(factor.site, len(offsets), [len(term.step) for term in factor.terms])
    steps = reduce(np.add.outer, [term.step for term in factor.terms], np.int32(0))
    gates = [np.ones(len(t.step), bool) if t.allowed is None else t.allowed for t in factor.terms]
    cells, allowed = np.add.outer(offsets, steps), reduce(np.logical_and.outer, gates, np.True_)
    return _Potential(
        lambda logs: np.where(allowed, logs[factor.source][cells], 0),
        len(offsets),
        row,
        np.ones(len(factor)) if factor.weight is None else factor.weight.astype(float),
        unit,
        {term.latent: term.element for term in factor.terms},
    )


def _summed_out(
    graph: Graph, latent: Latent, touching: Sequence[_Potential], unit: np.ndarray
) -> _Potential | None:
    """If no potential reads an element twice, and each element meets one element of one other latent at most."""
    name, others = latent.name, {other for one in touching for other in one.elements} - {latent.name}
    if latent.tree or not touching or len(others) > 1:
        return None
    if any(np.bincount(one.elements[name]).max(initial=0) > 1 or (one.weight != 1).any() for one in touching):
        return None
    met = {other: np.full(latent.size, -1) for other in others}
    for other, elements in met.items():
        for one in touching:
            if other in one.elements and not _agree(elements, one.elements[name], one.elements[other]):
                return None

    # Elements that read the same rows share their sum. A row past the last says nothing.
    rows, key = [], np.zeros(latent.size, np.int64)
    for one in touching:
        rows.append(np.full(latent.size, one.num_rows))
        rows[-1][one.elements[name]] = one.row
        _, first, key = np.unique(key * (one.num_rows + 1) + rows[-1], True, True)
    axes, distinct = [*others, name], [row[first] for row in rows]
    sizes = [graph.latents[axis].num_values for axis in axes]
    _check_size(name, len(first), sizes)

    def table(logs: Logs) -> np.ndarray:
        total = np.zeros((len(first), *sizes))
        for one, row in zip(touching, distinct):
            potential = one.table(logs)
            potential = np.concatenate([potential, np.zeros_like(potential[:1])])
            order = [1 + list(one.elements).index(axis) for axis in axes if axis in one.elements]
            shape = [size if axis in one.elements else 1 for axis, size in zip(axes, sizes)]
            total += potential.transpose(0, *order).reshape(-1, *shape)[row]
        return special.logsumexp(total, axis=-1)

    if any(((elements < 0) & (unit >= 0)).any() for elements in met.values()):
        return None
    kept = np.flatnonzero(unit >= 0)
    elements = {other: elements[kept] for other, elements in met.items()}
    return _Potential(table, len(first), key[kept], np.ones(len(kept)), unit[kept], elements)


def _check_size(name: str, rows: int, sizes: Sequence[int]) -> None:
    if rows * np.prod(sizes, dtype=float) > _MAX_ENTRIES:
        raise NotExact(f"the sum over {name!r} is too large")


@jax.jit
def _node_log_evidence(forest: Forest, logs: Mapping[str, Array], evidence: Array) -> Array:
    return passes.posterior(forest.schedule, *forest.tables(logs), evidence, forest.group).node_log_evidence

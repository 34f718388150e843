"""New data as independent units, such as threads, given the sites that a fit has fixed."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cache
from typing import Any, NamedTuple

import numpy as np

from ppl_inference.graph.factor_graph import Factor, Graph, Summary
from ppl_inference.graph.families.dirichlet import concentration
from ppl_inference.graph.families.sparse_dirichlet import SparseRows
from ppl_inference.graph.sources import host_logs

type Arrays = Mapping[str, Any]

# Stands for the log of 0, so that a weight of 0 cancels it, and so that one impossible observation leaves the others
# their say.
IMPOSSIBLE = -1e9


class Units(NamedTuple):
    """`of` gives, by site, the unit of each place along its first axis; -1 leaves a place out.

    A unit's random numbers depend on its entry in `keys`, and on nothing of the other units.
    """

    of: Arrays
    keys: np.ndarray


@dataclass(frozen=True, eq=False)
class Piece:
    """Elements of a factor, each with its unit.

    `held` has the source's flat logs if they never change. Otherwise a particle has them, and with `redirect` the
    factor's cells are places in that array, which gives the particle's cells.
    """

    factor: Factor
    unit: np.ndarray
    held: np.ndarray | None = None
    redirect: np.ndarray | None = None

    def __len__(self) -> int:
        return len(self.unit)

    def take(self, keep: np.ndarray) -> "Piece":
        if keep.dtype == bool and keep.all():
            return self
        return replace(self, factor=self.factor.take(keep), unit=self.unit[keep])


class Problem:
    """`fixed` holds probabilities (row, value) for a table, beliefs (element, value) for a latent, and the declared
    value for a continuous site. Entries that are NaN are free, as are the sites that it lacks. A table that is
    given as `SparseRows` is free too, with their counts added to its prior.

    If the units of some observation cannot be told, all the data are one unit, and `is_divided` is false.
    """

    def __init__(self, graph: Graph, fixed: Arrays, units: Units, hidden: Arrays | None = None) -> None:
        self.earlier = {name: rows.counts for name, rows in fixed.items() if isinstance(rows, SparseRows)}
        fixed = {name: value for name, value in fixed.items() if name not in self.earlier}
        self.graph, self.fixed = graph, fixed
        settled = {name for name, value in fixed.items() if not np.isnan(value).any()}
        self.free_sites = [name for name in graph.continuous if name not in settled]
        self.free_tables = [name for name in graph.tables if name not in settled]
        self.summaries = {name: s for name, s in graph.sources.items() if isinstance(s, Summary)}
        self.values = {**graph.data, **{n: v for n, v in fixed.items() if n in graph.continuous}}
        self.moving = {*self.free_sites, *self.summaries}
        self.held_logs, self.prior = cache(self._held_logs), cache(self._prior)

        self._units, self.keys, self.is_divided = dict(units.of), units.keys, True
        self._join_if_undivided()
        evidence = [f for f in graph.factors if f.site in graph.data or f.site in self.free_sites]
        self.evidence = [self._seen(factor, (hidden or {}).get(factor.site)) for factor in evidence]

    @property
    def num_units(self) -> int:
        return len(self.keys)

    def units_of(self, site: str, size: int) -> np.ndarray:
        """For each of the `size` elements or entries of a site. A row that is fixed belongs to no unit."""
        first = self._units.get(site, np.zeros(1, np.int64))
        unit = np.repeat(first, size // max(len(first), 1))
        if site in self.free_sites and site in self.fixed:
            is_free = np.isnan(self.fixed[site]).reshape(len(self.fixed[site]), -1).any(axis=1)
            unit = np.where(np.repeat(is_free, size // len(is_free)), unit, -1)
        return unit

    def piece(self, factor: Factor) -> Piece:
        """A factor of a site whose units are known."""
        site = factor.terms[0].latent if factor.source in self.summaries else factor.site
        position = factor.terms[0].element if factor.source in self.summaries else factor.position
        return Piece(factor, self.units_of(site, self._size(site))[position])

    def changes(self, source: str) -> bool:
        """Whether particles differ in a source; for a table, in its prior."""
        return bool(self.graph.sources[source].inputs & self.moving)

    def reads_summary(self, piece: Piece) -> bool:
        source = self.graph.sources.get(piece.factor.source)
        return source is not None and bool(source.inputs & self.summaries.keys())

    def follows_summary(self, sites: Iterable[str]) -> bool:
        """Whether `proportions` is among the ancestors of these sites."""
        trace, names = self.graph.trace, set(sites)
        names = names.union(*(node.inputs for name, node in trace.deterministic.items() if name in names))
        for name, site in reversed(list(trace.sites.items()) if self.summaries else []):
            names |= site.inputs if name in names else set()
        return bool(names & self.summaries.keys())

    def lengths(self) -> np.ndarray:
        """The number of elements in each unit's evidence."""
        units = np.concatenate([np.zeros(0, int), *(piece.unit for piece in self.evidence)])
        return np.bincount(units, minlength=self.num_units)

    def batches(
        self, pieces: Sequence[Piece], entries: float, among: np.ndarray | bool = True
    ) -> Iterator[np.ndarray]:
        """Masks that divide some units, each with about so many entries in the potentials of these pieces."""
        cost = np.zeros(self.num_units + 1)
        for piece in pieces:
            width = np.prod([len(term.step) for term in piece.factor.terms], dtype=float)
            cost += np.bincount(piece.unit + 1, minlength=len(cost)) * max(width, 16)
        cost = cost[1:] * among
        batch = np.where(cost > 0, (np.cumsum(cost) - cost) // entries, -1)
        return (batch == number for number in np.unique(batch[batch >= 0]))

    def _held_logs(self, name: str) -> np.ndarray:
        if name in self.graph.constants:
            logs = self.graph.constants[name]
        elif name in self.fixed:
            with np.errstate(divide="ignore"):
                logs = np.log(self.fixed[name], dtype=np.float32).ravel()
        else:
            logs = host_logs(self.graph.sources[name], self.values)
        return np.maximum(logs, np.float32(IMPOSSIBLE))

    def _prior(self, name: str) -> np.ndarray:
        """(row, value), of a table whose prior does not change."""
        table, known = self.graph.tables[name], self.graph.priors.get(name)
        prior = np.asarray(concentration(table, self.values)) if known is None else known
        return np.broadcast_to(prior, table.matrix)

    def _size(self, site: str) -> int:
        latent = self.graph.latents.get(site)
        return latent.size if latent else self.graph.trace.sites[site].size

    def _seen(self, factor: Factor, hidden: np.ndarray | None) -> Piece:
        piece = self.piece(factor)
        return piece.take((piece.unit >= 0) & (True if hidden is None else ~hidden.ravel()[factor.position]))

    def _join_if_undivided(self) -> None:
        graph = self.graph
        summarised = [factor.terms[0].latent for name in self.summaries for factor in graph.reading(name)]
        observed = {factor.site for factor in graph.factors if factor.site in graph.data}
        if not {*observed, *self.free_sites, *summarised} <= self._units.keys():
            self._units = {name: np.minimum(unit, 0) for name, unit in self._units.items()}
            self.keys, self.is_divided = self.keys.sum(keepdims=True, dtype=np.uint32), False


def can_divide(graph: Graph, fixed: Arrays, units: Units) -> bool:
    """Whether the unit of every observation can be told."""
    return Problem(graph, fixed, units).is_divided

"""Starting values for switches: latents that only choose which case of a site explains an element."""

import itertools
from collections.abc import Iterator
from functools import cached_property
from typing import Any, NamedTuple

import jax
import numpy as np
from scipy import sparse, special
from scipy.sparse import csgraph

from ppl_inference.graph.factor_graph import Factor, Graph, Term
from ppl_inference.graph.families.dirichlet import log_mean
from ppl_inference.updates import lookups
from ppl_inference.updates.sweep import Sweep

_GROWING_STEPS, _PRUNING_STEPS = 20, 30
# In counts taken off a cell in each step, for each nat that its prior charges for using it.
_PRICE = 0.6
# A rival start gives its own case this share of every element, and lets the others grow from there.
_LEADING_SHARE = 0.99


def common_part_off(
    graph: Graph, factor: Factor, logs: np.ndarray, latents: Any, rng: np.random.Generator
) -> dict[str, Any]:
    """Turn a factor off for the part of each value's probability that all of its rows share.

    The relaxed rows have absorbed whatever the other cases explain, and sweeps would take long to wash that out.
    """
    moving = [term for term in factor.terms if term.moves]
    switches = [t for t in factor.terms if not t.moves and t.allowed is not None and not t.allowed.all()]
    gates = [term for term in switches if term.is_aligned]
    if len(moving) != 1 or len(gates) != 1 or factor.value is None:
        return {}
    (term,), (gate,), (base, row) = moving, gates, lookups.rows_of(factor, graph.sources[factor.source])
    log_probability = logs[factor.offset + term.step[np.asarray(latents[term.latent])[term.element]]]
    with np.errstate(invalid="ignore"):
        stays = rng.random(len(factor)) > np.exp(
            logs[base[:, None] + term.step].min(axis=1)[row] - log_probability
        )
    on, off = (rng.choice(np.flatnonzero(gate.allowed == side), len(factor)) for side in (True, False))
    values = np.array(latents[gate.latent])
    values[gate.element] = np.where(stays, on, off)
    return {gate.latent: jax.device_put(values)}


def switches(graph: Graph) -> list[str]:
    """Those with an element for each observation, of which a case reads a table."""

    def is_switch(name: str) -> bool:
        pairs = graph.touching(name)
        cases = [(factor, term) for factor, term in pairs if factor.site != name]
        gates = all(not term.moves and term.allowed is not None for _, term in cases)
        plain = graph.latents[name].tree is None and all(term.is_aligned for _, term in pairs)
        return plain and gates and any(factor.source in graph.tables for factor, _ in cases)

    return [name for name, latent in graph.latents.items() if latent.num_values > 1 and is_switch(name)]


def divisions(work: Sweep, name: str, rng: np.random.Generator) -> Iterator[np.ndarray]:
    """Rival values of a switch, each from EM on it and its tables alone.

    A shared and a special table can divide the words in many ways that predict equally well. EM hands over only what
    the leading case cannot explain, so it finds the division in which that case is largest. Where the tables fall
    into parts that no element ties together, as by topic, one more rival has the best division of each part.
    """
    switch = _Switch(work, name)
    every = np.ones(len(switch.repeats), bool)
    found = [switch.drawn(switch.grown(leading, every), rng) for leading in range(switch.num_values)]
    yield from (values for values, _ in found)
    if switch.part.any():
        for leading, is_common in switch.common_parts():
            found.append(switch.drawn(switch.grown(leading, is_common), rng))
        values, bounds = map(np.array, zip(*found))
        yield values[bounds.argmax(axis=0)[switch.part[switch.element]], np.arange(values.shape[1])]


class _Switch:
    """A switch given all other latents, with one entry for all the elements that read the same cells."""

    def __init__(self, work: Sweep, name: str) -> None:
        graph = work.graph
        cases = [_Case.of(work, factor, term) for factor, term in graph.touching(name)]
        distinct, self.element, self.repeats = _distinct([case.cell for case in cases])
        self.cases = [case._replace(cell=case.cell[distinct]) for case in cases]
        self.num_values, sources = graph.latents[name].num_values, [case.source for case in cases]
        self.tables = {source: graph.tables[source] for source in sources if source in graph.tables}
        self.priors = {table: np.asarray(work.prior(table)) for table in self.tables}
        self.fixed = jax.device_get(work.logs(source for source in sources if source not in self.tables))

    def grown(self, leading: int, where: np.ndarray) -> np.ndarray:
        """Beliefs, from a start at which the `leading` value explains nearly all of these entries, and no others."""
        share = np.where(where, _LEADING_SHARE, 0)[:, None]
        beliefs = np.where(np.arange(self.num_values) == leading, share, (1 - share) / (self.num_values - 1))
        offered = self._counts(np.ones_like(beliefs) * self.repeats[:, None])
        leads = {case.source for case in self.cases if case.allowed[leading]}
        for step in range(_GROWING_STEPS + _PRUNING_STEPS):
            logs = dict(self.fixed)
            for table, counts in self._counts(beliefs * self.repeats[:, None]).items():
                if step >= _GROWING_STEPS and table not in leads:
                    # Under a sparse prior each cell in use has a price, which is worth paying only for more than noise.
                    price = -_PRICE * np.log(np.clip(self.priors[table], 1e-6, 1)).ravel()
                    counts = np.maximum(counts - price * (1 - counts / np.maximum(offered[table], 1e-9)), 0)
                logs[table] = np.asarray(log_mean(self.priors[table], counts, self.tables[table].matrix))
            beliefs = special.softmax(np.sum([c.logs(logs[c.source]) for c in self.cases], axis=0), axis=1)
        return beliefs

    def drawn(self, beliefs: np.ndarray, rng: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
        """The elements' values, and by part their log density with the tables integrated out, less their log chance."""
        below = beliefs.cumsum(axis=1)[self.element, :-1] < rng.random((len(self.element), 1))
        values = below.sum(axis=1, dtype=np.int32)
        tally = np.bincount(self.element * self.num_values + values, minlength=beliefs.size).reshape(
            beliefs.shape
        )
        logs = sum(case.logs(self.fixed[case.source]) for case in self.cases if case.source in self.fixed)
        bounds = np.bincount(self.part, (tally * logs - special.xlogy(tally, beliefs)).sum(axis=1))
        for table, counts in self._counts(tally).items():
            counts = counts.reshape(self.tables[table].matrix).astype(float)
            prior, used = np.broadcast_to(self.priors[table], counts.shape), np.nonzero(counts)
            totals = prior.sum(axis=1, dtype=float)
            by_cell = special.gammaln(prior[used] + counts[used]) - special.gammaln(prior[used])
            by_row = special.gammaln(totals) - special.gammaln(totals + counts.sum(axis=1))
            by_row += np.bincount(used[0], by_cell, len(counts))
            for case in (case for case in self.cases if case.source == table):
                rows, first = np.unique(self._rows(case), return_index=True)
                bounds += np.bincount(self.part[first], np.where(rows < 0, 0, by_row[rows]), len(bounds))
                by_row[rows[rows >= 0]] = 0
        return values, bounds

    @cached_property
    def part(self) -> np.ndarray:
        """Of each entry: those that read one row of a table are in one part."""
        size, links = len(self.repeats), []
        firsts = dict(zip(self.tables, np.cumsum([size, *(table.rows for table in self.tables.values())])))
        for case in (case for case in self.cases if case.source in self.tables):
            read = np.flatnonzero(case.cell >= 0)
            links.append((read, firsts[case.source] + self._rows(case)[read]))
        pairs = np.concatenate(links, axis=1)
        matrix = sparse.coo_array((np.ones(pairs.shape[1]), pairs), (pairs.max() + 1,) * 2)
        return np.unique(csgraph.connected_components(matrix)[1][:size], return_inverse=True)[1]

    def common_parts(self) -> Iterator[tuple[int, np.ndarray]]:
        """For a value whose table has fewer rows than another's: the entries whose cell comes with several of those."""
        cases = [
            c for c in self.cases if c.source in self.tables and c.allowed.sum() == 1 and not c.step.any()
        ]
        for shared, special_case in itertools.permutations(cases, 2):
            if self.tables[shared.source].rows < self.tables[special_case.source].rows:
                cell = np.unique(shared.cell, return_inverse=True)[1]
                met = np.unique(np.stack([cell, self._rows(special_case)]), axis=1)[0]
                yield int(shared.allowed.argmax()), np.bincount(met)[cell] > 1

    def _rows(self, case: "_Case") -> np.ndarray:
        """-1 for an entry that the case does not read."""
        return case.cell // self.tables[case.source].width

    def _counts(self, weights: np.ndarray) -> dict[str, np.ndarray]:
        """Of each table, from those of each entry and value."""
        return {
            name: np.sum(
                [c.counts(weights, table.size) for c in self.cases if c.source == name], 0, np.float32
            )
            for name, table in self.tables.items()
        }


class _Case(NamedTuple):
    """One factor of a switch, given all other latents. `cell` is -1 for an element that it does not read."""

    source: str
    cell: np.ndarray
    step: np.ndarray
    allowed: np.ndarray

    @classmethod
    def of(cls, work: Sweep, factor: Factor, switch: Term) -> "_Case":
        offset, counted = factor.offset, np.ones(len(factor), bool)
        for term in factor.terms:
            if term is not switch:
                value = np.asarray(work.latents[term.latent])[term.element]
                offset = offset + term.step[value]
                counted &= term.allowed is None or term.allowed[value]
        size = work.graph.latents[switch.latent].size
        allowed = np.ones(len(switch.step), bool) if switch.allowed is None else switch.allowed
        return cls(
            factor.source,
            lookups.placed(offset[counted], switch.element[counted], size, -1),
            switch.step,
            allowed,
        )

    def counts(self, weights: np.ndarray, size: int) -> np.ndarray:
        read = self.cell >= 0
        cells = self.cell[read, None] + self.step[self.allowed]
        return np.bincount(cells.ravel(), weights[read][:, self.allowed].ravel(), size)

    def logs(self, logs: np.ndarray) -> np.ndarray:
        """(element, value)."""
        read = (self.cell >= 0)[:, None] & self.allowed
        return np.where(read, np.maximum(logs[self.cell.clip(0)[:, None] + self.step], -1e4), 0)


def _distinct(columns: list[np.ndarray]) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """One element of each distinct row, which of those each element is like, and their numbers."""
    key = np.zeros(len(columns[0]), np.int64)
    for column in columns:
        _, first, key, repeats = np.unique(key * (int(column.max()) + 2) + column, True, True, True)
    return first, key, repeats

"""Starting values for switches: latents that only choose which case of a site explains an element."""

from typing import Any, NamedTuple

import jax
import numpy as np
from jax import Array
from scipy import special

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


def grown_from(work: Sweep, name: str, leading: int, rng: np.random.Generator) -> Array:
    """A switch's values after EM on it and its tables alone, from a start at which one case explains nearly all.

    A shared and a special table can divide the words in many ways that predict equally well. EM hands over only what
    the leading case cannot explain, so it finds the division in which that case is largest.
    """
    graph, latent = work.graph, work.graph.latents[name]
    cases = [_Case.of(work, factor, term) for factor, term in graph.touching(name)]
    distinct, element, repeats = _distinct([case.cell for case in cases])
    cases = [case._replace(cell=case.cell[distinct]) for case in cases]
    beliefs = np.full((len(distinct), latent.num_values), (1 - _LEADING_SHARE) / (latent.num_values - 1))
    beliefs[:, leading] = _LEADING_SHARE
    fixed = {
        c.source: np.asarray(work.logs([c.source])[c.source]) for c in cases if c.source not in graph.tables
    }

    def counted(table: str, beliefs: np.ndarray) -> np.ndarray:
        weights, size = beliefs * repeats[:, None], graph.tables[table].size
        return np.sum(
            [case.counts(weights, size) for case in cases if case.source == table], axis=0, dtype=np.float32
        )

    offered = {
        case.source: counted(case.source, np.ones_like(beliefs)) for case in cases if case.source not in fixed
    }
    leads = {case.source for case in cases if case.allowed[leading]}
    for step in range(_GROWING_STEPS + _PRUNING_STEPS):
        logs = dict(fixed)
        for table, most in offered.items():
            counts, prior = counted(table, beliefs), work.prior(table)
            if step >= _GROWING_STEPS and table not in leads:
                # Under a sparse prior each cell in use has a price, which is worth paying only for more than noise.
                price = -_PRICE * np.log(np.clip(prior, 1e-6, 1)).ravel()
                counts = np.maximum(counts - price * (1 - counts / np.maximum(most, 1e-9)), 0)
            logs[table] = np.asarray(log_mean(prior, counts, graph.tables[table].matrix))
        beliefs = special.softmax(np.sum([case.logs(logs[case.source]) for case in cases], axis=0), axis=1)
    below = beliefs.cumsum(axis=1)[element, :-1] < rng.random((latent.size, 1))
    return jax.device_put(below.sum(axis=1, dtype=np.int32))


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

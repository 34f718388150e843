"""The log density of each element of each site, by which two traces of a model can be told apart."""

from collections.abc import Collection, Mapping
from typing import Any

import jax
import numpy as np
from numpyro.distributions import biject_to, constraints

from ppl_inference.declare.proportions import proportions
from ppl_inference.graph import sources
from ppl_inference.graph.expression import ancestors, evaluate
from ppl_inference.graph.factor_graph import Factor, Graph, Summary
from ppl_inference.graph.families.dirichlet import as_rows, concentration
from ppl_inference.graph.sites import Part, Site
from ppl_inference.runtime.compiling import compiled

type Values = Mapping[str, np.ndarray]

_HOLD_FRACTIONS = (constraints.real, constraints.real_vector, constraints.positive, constraints.unit_interval)


def arbitrary_value(graph: Graph, name: str, shape: tuple[int, ...], rng: np.random.Generator) -> np.ndarray:
    """For a latent site, a value of this shape at which nothing overflows. Tables need not sum to 1."""
    site = graph.trace.sites[name]
    if site.discrete:
        return rng.integers(graph.latents[name].num_values, size=shape).astype(site.dtype)
    value = (0.2 + 0.6 * rng.random(shape, np.float32)).astype(site.dtype, copy=False)
    if name in graph.tables:
        return value
    declared = getattr(site.family, "support", None)
    if any(declared is support for support in _HOLD_FRACTIONS):
        return value
    if declared is constraints.simplex:
        return value / value.sum(axis=-1, keepdims=True)
    stand_ins = {node.value: np.full(node.shape, 0.5, node.dtype) for node in site.input_nodes}
    transform = biject_to(site.distribution(stand_ins).support)
    return np.asarray(transform(rng.normal(0, 0.3, transform.inverse_shape(shape)).astype(site.dtype)))


class Pointwise:
    """Of these sites of a graph. A table's density is without its normalising constant."""

    def __init__(self, graph: Graph, sites: Collection[str]) -> None:
        self._graph, self._sites = graph, sites
        self._factors = [factor for factor in graph.factors if factor.site in sites]
        fixed = {*graph.tables, *graph.constants}
        self._computed = sorted({factor.source for factor in self._factors} - fixed)
        self._direct = [site for site in graph.direct if site.name in sites and not site.is_param]
        self._priors = [n for n in graph.tables if n in sites and n not in graph.priors]
        self._compute = compiled(self._computed_logs)

    def __call__(self, values: Values) -> dict[str, np.ndarray]:
        """Flat, and NaN for an element that is masked."""
        graph = self._graph
        needs_jax = self._computed or self._direct or self._priors
        computed: Any = jax.device_get(self._compute(graph.data, values)) if needs_jax else ({}, {}, {})
        logs, priors, found = computed
        logs = {**graph.constants, **logs}
        for name in graph.tables.keys() & {*self._sites, *(factor.source for factor in self._factors)}:
            logs[name] = np.log(as_rows(graph.tables[name], values[name]))
            if name in self._sites:
                found[name] = ({**graph.priors, **priors}[name] * logs[name]).sum(axis=1)
        for name in set(self._sites) - found.keys():
            total, seen = np.zeros((2, _num_elements(graph.trace.sites[name])))
            for factor in (factor for factor in self._factors if factor.site == name):
                np.add.at(total, factor.position, _factor_logs(factor, logs[factor.source].ravel(), values))
                seen[factor.position] = 1
            found[name] = np.where(seen, total, np.nan)
        return {name: np.ravel(array) for name, array in found.items()}

    def _computed_logs(self, data: Values, latents: Values) -> Any:
        graph, values = self._graph, {**data, **latents}
        for node in ancestors(graph.trace.nodes):
            if node.op == "input" and isinstance(graph.sources.get(node.value), Summary):
                values[node.value] = proportions(*evaluate(node.args, values), *node.shape)
        return (
            {name: sources.log_source(graph.sources[name], values) for name in self._computed},
            {name: concentration(graph.tables[name], values) for name in self._priors},
            {site.name: site.log_prob(values, values[site.name]) for site in self._direct},
        )


def _num_elements(site: Site) -> int:
    return site.event_shape[0] if Part.PARENTS in site.parts and not site.observed else site.size


def _factor_logs(factor: Factor, logs: np.ndarray, values: Values) -> np.ndarray:
    cell, counts = factor.offset, np.ones(len(factor), bool)
    for term in factor.terms:
        value = values[term.latent].ravel()[term.element]
        cell = cell + term.step[value]
        counts = counts if term.allowed is None else counts & term.allowed[value]
    weight = counts if factor.weight is None else counts * factor.weight
    return weight * np.where(weight > 0, logs[cell], 0)

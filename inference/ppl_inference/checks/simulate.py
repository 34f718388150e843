"""Drawing every site from the model, in the order declared, without any tokens x vocabulary array."""

from collections.abc import Mapping
from typing import Any

import jax
import numpy as np
import numpyro
from scipy import special

from ppl_inference.compiler.coordinates import Opaque
from ppl_inference.compiler.factors import Factoriser
from ppl_inference.declare.proportions import proportions
from ppl_inference.errors import refusal
from ppl_inference.graph import sources
from ppl_inference.graph.expression import evaluate
from ppl_inference.graph.families.sparse_dirichlet import SparseRows
from ppl_inference.graph.sites import COUNTING, Part, Site, Trace

type Urns = Mapping[str, SparseRows]


def simulate_sites(
    trace: Trace, rng: np.random.Generator, given: Mapping[str, Any] | None = None
) -> dict[str, np.ndarray]:
    """A value for each site. Masked observations stay as they were; sites that observe one array share it.

    A table that is given as `SparseRows` is integrated out, and has no value.
    """
    values: dict[str, Any] = {}
    urns = {name: rows for name, rows in (given or {}).items() if isinstance(rows, SparseRows)}
    data = trace.data()
    shared: dict[int, np.ndarray] = {}
    for name in (given or {}).keys() - trace.sites.keys():
        raise refusal(name, "is not in this model", f"Choose from {', '.join(trace.sites)}")
    for name, site in trace.sites.items():
        for node in site.input_nodes:
            if node.value not in values and node.value not in urns:
                values[node.value] = np.asarray(proportions(*evaluate(node.args, values), *node.shape))
        shape = site.value_shape
        if name in urns:
            continue
        if given and name in given:
            values[name] = np.broadcast_to(np.asarray(given[name], site.dtype), shape)
        elif site.observed:
            earlier = shared.get(id(trace.observations[name]), data[name])
            values[name] = shared[id(trace.observations[name])] = _draw(site, values, urns, earlier, rng)
        else:
            values[name] = _draw(site, values, urns, np.zeros(shape, site.dtype), rng)
    values |= {name: shared.get(id(array), values[name]) for name, array in trace.observations.items()}
    return {name: values[name] for name in trace.sites if name in values}


def _draw(
    site: Site, values: Mapping[str, Any], urns: Urns, otherwise: np.ndarray, rng: np.random.Generator
) -> np.ndarray:
    if Part.CONCENTRATION in site.parts:
        prior = np.asarray(evaluate([site.parts[Part.CONCENTRATION]], values)[0], float)
        with np.errstate(divide="ignore"):
            logs = np.log(rng.standard_gamma(prior + 1)) - rng.standard_exponential(prior.shape) / prior
        rows = special.softmax(logs, axis=-1).astype(np.float32)
        return rows if site.event_shape else rows[..., 1]
    if site.family in COUNTING and Part.TOTAL not in site.parts:
        try:
            return _from_rows(site, values, urns, otherwise, rng)
        except Opaque:
            pass
    key = jax.random.key(int(rng.integers(2**31)))
    if site.is_param:
        return site.start(rng)
    if site.family is numpyro.distributions.Unit:
        raise refusal(
            site.name, "is a factor, which tells no story to draw from", "Observe a distribution instead"
        )
    with numpyro.validation_enabled(False):
        drawn = _inside_support(site, values, key)
    if Part.MASK not in site.parts:
        return drawn
    mask = np.asarray(evaluate([site.parts[Part.MASK]], values)[0])
    return np.where(mask.reshape(mask.shape + (1,) * len(site.event_shape)), drawn, otherwise)


def _inside_support(site: Site, values: Mapping[str, Any], key: Any) -> np.ndarray:
    """Shifting or scaling can round a draw onto the edge of its support, where it has no density. It is drawn again."""
    distribution = site.distribution(values).expand(site.shape)
    drawn = np.asarray(distribution.sample(key))
    for attempt in range(8 if site.family is numpyro.distributions.TransformedDistribution else 0):
        is_inside = np.isfinite(site.log_prob(values, drawn)).reshape(
            site.shape + (1,) * len(site.event_shape)
        )
        if is_inside.all():
            break
        drawn = np.where(is_inside, drawn, distribution.sample(jax.random.fold_in(key, attempt)))
    return drawn


def _from_rows(
    site: Site, values: Mapping[str, Any], urns: Urns, otherwise: np.ndarray, rng: np.random.Generator
) -> np.ndarray:
    factoriser, drawn = Factoriser({}, values), np.array(otherwise).ravel()
    factors = factoriser.lookups(site)
    for name, urn in urns.items():
        if cases := [factor for factor in factors if name in factoriser.source_of(factor).inputs]:
            position, offset = np.concatenate([(case.position, case.offset) for case in cases], axis=1)
            drawn[position] = urn.draw(offset // len(urn.prior), rng)
    for factor in factors:
        source = factoriser.source_of(factor)
        if source.inputs & urns.keys():
            continue
        if not site.observed and factor is factors[0]:  # a masked latent is uniform
            drawn = rng.integers(source.width, size=site.size).astype(drawn.dtype)
        rows = np.exp(sources.host_logs(source, values), dtype=float).reshape(source.matrix)
        # With each row scaled to end at the next whole number, one search serves all rows.
        sums = np.cumsum(rows, axis=1)
        edges = (sums / sums[:, -1:] + np.arange(source.rows)[:, None]).ravel()
        targets = factor.offset // source.width + rng.random(len(factor)) * (1 - 1e-9)
        drawn[factor.position] = np.searchsorted(edges, targets, side="right") - factor.offset
    return drawn.reshape(site.shape)

"""The joint density as a function of the continuous sites and the counts, with the tables integrated out.

Continuous sites are held as *positions*: unconstrained arrays, as in NumPyro's own HMC.
"""

from collections.abc import Iterable, Mapping
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
import numpyro.distributions as dist
from jax import Array
from jax.scipy.special import gammaln
from numpyro.distributions import biject_to

from ppl_inference.declare.proportions import shares
from ppl_inference.graph import sources
from ppl_inference.graph.expression import evaluate
from ppl_inference.graph.factor_graph import Outcome, SparseTable, Structure, Summary, Table
from ppl_inference.graph.families import sparse_dirichlet
from ppl_inference.graph.families.dirichlet import concentration
from ppl_inference.graph.sites import Part, Site
from ppl_inference.kernels import dirichlet
from ppl_inference.runtime.compiling import compiled

type Arrays = Mapping[str, Any]

_MIN_LOG = -69.0


class Chosen(NamedTuple):
    """In place of the counts of an outcome: the values of its latents, and the weight of each element.

    The density then needs the outcome at those values alone, and not at all of them.
    """

    values: list[Array]
    weight: Array


def _transform(site: Site, values: Arrays) -> Any:
    # Discrete latents may move a prior, but not its support.
    stand_ins = {node.value: np.zeros(node.shape, node.dtype) for node in site.input_nodes}
    return biject_to(site.distribution({**stand_ins, **values}).support)


def position_shape(site: Site) -> tuple[int, ...]:
    shape = site.value_shape
    if site.family is dist.Dirichlet:
        return shape
    return jax.eval_shape(lambda: _transform(site, {}).inv(jnp.zeros(shape))).shape


def unconstrain(key: Array, site: Site, value: Array, values: Arrays) -> Array:
    """A position for a value. A Dirichlet's is the log of the gamma draws that it normalises."""
    if site.family is not dist.Dirichlet:
        return _transform(site, values).inv(value)
    total = evaluate([site.parts[Part.CONCENTRATION]], values)[0].sum(axis=-1, keepdims=True)
    return jnp.log(jnp.maximum(value, jnp.finfo(value.dtype).tiny)) + jax.random.loggamma(key, total)


def constrain(
    structure: Structure, positions: Arrays, inputs: Arrays
) -> tuple[dict[str, Any], dict[str, Array]]:
    """All values, and the log prior density of each site's position, by element.

    A site in `inputs` keeps the value that it has there, wherever that is not NaN.
    """
    values, terms = dict(inputs), {}
    for site in structure.continuous:
        name = site.name
        if name in positions:
            value, terms[name] = constrained(site, positions[name], values, site in structure.direct)
            values[name] = (
                jnp.where(jnp.isnan(inputs[name]), value, inputs[name]) if name in inputs else value
            )
        elif site in structure.direct:
            terms[name] = site.log_prob(values, values[name])
    return values, terms


def constrained(site: Site, position: Array, values: Arrays, with_prior: bool) -> tuple[Array, Array]:
    """One site's value, and the log density of its position by element."""
    position = jnp.asarray(position, float)  # under `enable_x64`, NumPyro's transforms take nothing less
    if site.family is dist.Dirichlet:  # stick-breaking underflows for small concentrations
        shape = evaluate([site.parts[Part.CONCENTRATION]], values)[0]
        least = jnp.finfo(position.dtype).tiny  # 0 has infinite density
        value = jnp.maximum(jax.nn.softmax(position), least)
        return value, (shape * position - jnp.exp(position) - gammaln(shape)).sum(axis=-1)
    if site.family is dist.Gamma and with_prior:  # under a small shape, the value may underflow
        prior: Any = site.distribution(values)
        logs = position + jnp.log(prior.rate)
        log_prior = prior.concentration * logs - jnp.exp(logs) - gammaln(prior.concentration)
        return jnp.exp(jnp.maximum(position, _MIN_LOG)), log_prior
    transform = _transform(site, values)
    value = transform(position)
    if site.is_param:
        return value, jnp.zeros(site.shape)
    jacobian = transform.log_abs_det_jacobian(position, value).reshape(*site.shape, -1).sum(axis=-1)
    return value, jacobian + (site.log_prob(values, value) if with_prior else 0)


def with_summaries(structure: Structure, inputs: Arrays, counts: Arrays) -> dict[str, Any]:
    summaries = [
        source for source in structure.sources if isinstance(source, Summary) and source.name in counts
    ]
    return {**inputs, **{s.name: shares(counts[s.name].reshape(s.shape).astype(float)) for s in summaries}}


def terms(
    structure: Structure, positions: Arrays, inputs: Arrays, counts: Arrays, logs: Arrays
) -> dict[str, Array]:
    """The log density in parts: by element for continuous sites, and by row for each source in `counts`.

    `logs` gives sources that need not be computed. A table among them is conditioned on, not integrated out.
    """
    values, parts = constrain(structure, positions, inputs)
    for source in structure.sources:
        if source.name not in counts or isinstance(source, Summary):
            continue
        if isinstance(source, Outcome) and isinstance(chosen := counts[source.name], Chosen):
            log = sources.log_outcome(source, values, chosen.values)
            parts[source.name] = chosen.weight * jnp.where(chosen.weight > 0, log, 0)
            continue
        if isinstance(source, SparseTable) and source.name not in logs:
            parts[source.name] = sparse_dirichlet.log_marginal(source, values, counts[source.name])
            continue
        tally = counts[source.name].reshape(source.matrix).astype(float)
        if isinstance(source, Table) and source.name not in logs:
            parts[source.name] = dirichlet.log_marginal(concentration(source, values), tally)
            continue
        log = logs[source.name] if source.name in logs else sources.log_source(source, values)
        parts[source.name] = (tally * jnp.where(tally > 0, log.reshape(tally.shape), 0)).sum(axis=1)
    return parts


def all_values(structure: Structure, positions: Arrays, known: Arrays) -> dict[str, Any]:
    """What is `known`, and the continuous sites at these positions."""
    return {**known, **(values_at(structure, positions, known) if positions else {})}


@compiled(static_argnames="structure")
def values_at(structure: Structure, positions: Arrays, inputs: Arrays) -> dict[str, Array]:
    values = constrain(structure, positions, inputs)[0]
    return {site.name: values[site.name] for site in structure.continuous}


@compiled(static_argnames="structure")
def log_joint_parts(
    structure: Structure, positions: Arrays, inputs: Arrays, counts: Arrays, logs: Arrays
) -> Arrays:
    """As `terms`, but of the declared values: without the Jacobians of their positions."""
    values = constrain(structure, positions, with_summaries(structure, inputs, counts))[0]
    return terms(structure, {}, values, counts, logs)


position_terms = compiled(terms, static_argnames="structure")


def total(arrays: Iterable[Any]) -> float:
    """On the host, in float64: a float32 sum over millions of tokens would drown the changes of a sweep."""
    return float(sum(np.sum(np.asarray(array), dtype=np.float64) for array in arrays))

"""Computing the log-probabilities of a source that is no table, from the sites that it depends on."""

from collections.abc import Mapping, Sequence
from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from ppl_inference.graph import measured, rate_sums
from ppl_inference.graph.expression import evaluate
from ppl_inference.graph.factor_graph import Computed, Measured, Outcome, RateSum, Source, Summary
from ppl_inference.graph.sites import Form
from ppl_inference.kernels.categorical import safe_log


def log_source(source: Source, values: Mapping[str, Any]) -> Array:
    """The flat log-probabilities of any source but a table."""
    if isinstance(source, Summary):
        return jnp.zeros(source.size)
    if isinstance(source, RateSum):
        return rate_sums.row_logs(source, values)
    if isinstance(source, Measured) and measured.is_wide(source.cells):
        return measured.wide_logs(source, values).ravel()
    if isinstance(source, Outcome):
        return _outcome(source, values).ravel()
    assert isinstance(source, Computed)
    (array,) = evaluate([source.node], values)
    return _FORMS[source.form](jnp.asarray(array, float)).ravel()


def host_logs(source: Source, values: Mapping[str, Any]) -> np.ndarray:
    """`log_source` of concrete values. Plain probabilities need no compilation."""
    with jax.ensure_compile_time_eval(), np.errstate(divide="ignore", invalid="ignore"):
        if isinstance(source, Computed) and source.form is Form.PROBS:
            return np.log(np.asarray(evaluate([source.node], values)[0], np.float32)).ravel()
        return np.asarray(log_source(source, values), np.float32)


def log_outcome(source: Outcome, values: Mapping[str, Any], choice: Sequence[Any]) -> Array:
    """By row, with each of the source's latents at a flat array of values, or all at one value."""
    site = source.site
    shapes = {node.value: node.shape for node in site.input_nodes} | {site.name: site.shape}
    given = {**values, **{n: _shaped(k, shapes[n]) for n, k in zip(source.latents, choice)}}
    logs = site.log_prob(given, given.get(source.name, given[site.name]))
    return logs.ravel() if logs.size == source.shape[0] else logs.reshape(source.shape[0], -1).sum(axis=1)


def _shaped(value: Array, shape: tuple[int, ...]) -> Array:
    return value.reshape(shape) if value.ndim else jnp.full(shape, value)


def _outcome(source: Outcome, values: Mapping[str, Any]) -> Array:
    """Each element depends on one element of each latent, so all of those can take a value at once."""
    sizes, log_prob = source.shape[1 : 1 + len(source.latents)], partial(log_outcome, source, values)
    if not sizes:
        return log_prob(())
    return jax.lax.map(log_prob, np.indices(sizes, np.int32).reshape(len(sizes), -1).T).T


_FORMS = {
    Form.PROBS: safe_log,
    Form.WEIGHTS: lambda weights: safe_log(weights / weights.sum(axis=-1, keepdims=True)),
    Form.LOGITS: jax.nn.log_softmax,
    Form.CHANCE: lambda chance: safe_log(jnp.stack([1 - chance, chance], axis=-1)),
    Form.ODDS: lambda odds: -jax.nn.softplus(jnp.stack([odds, -odds], axis=-1)),
}

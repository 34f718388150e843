"""The sufficient statistics of a `Measured` source, and its log density where its rows are long vectors.

Rows are taken a chunk at a time, so no array has an entry for each row, value and coordinate.
"""

from collections.abc import Mapping
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from ppl_inference.graph.expression import evaluate
from ppl_inference.graph.factor_graph import Cells, Measured
from ppl_inference.graph.families.likelihoods import LIKELIHOODS, Statistics
from ppl_inference.kernels.categorical import safe_log
from ppl_inference.kernels.chunks import add_at, chunk_size, fold_chunks, map_chunks, take
from ppl_inference.kernels.sparse import finite

type Arrays = Mapping[str, Any]

# From this many coordinates on, products of matrices repay the little precision that expanding the squares costs.
MIN_WIDE = 16
_ROWS_FOR_CENTRE = 1024


class Gathered(NamedTuple):
    """Statistics as (group, joint value of the latents, coordinate), and the means about which they were taken."""

    statistics: Statistics
    centre: Any


def is_wide(cells: Cells) -> bool:
    groups, _, width = cells.shape
    return groups == 1 and width >= MIN_WIDE


def rows_of(source: Measured, values: Arrays) -> tuple[Any, Any]:
    """The observations as (row, coordinate), and the exposures as (row, 1)."""
    observed, exposure = values[source.name].reshape(source.shape[0], -1), source.cells.exposure
    return observed, np.ones((len(observed), 1), np.float32) if exposure is None else exposure[:, None]


def common_centre(source: Measured, observed: Any, exposure: Any) -> Any:
    """(1, coordinate): a point among the data, or 0 for a distribution without a mean."""
    some = LIKELIHOODS[source.site.family].statistics(
        observed[:_ROWS_FOR_CENTRE], 0 * exposure[:_ROWS_FOR_CENTRE] + 1, 0
    )
    return 0 if some.pull is None else some.pull.mean(axis=0, keepdims=True)


def wide_logs(source: Measured, values: Arrays) -> Array:
    """(row, joint value of the latents)."""
    cells, likelihood = source.cells, LIKELIHOODS[source.site.family]
    (_, size, width), rows = cells.shape, _as_floats(source, values)
    centre, rate = common_centre(source, *rows), jnp.asarray(evaluate([cells.rate], values)[0][0], float)
    distance = None if cells.location is None else evaluate([cells.location], values)[0][0] - centre
    log_rate = finite(safe_log(rate))

    def one_chunk(_: Array, chunk: Any) -> Array:
        logs = likelihood.statistics(*chunk, centre).log_likelihoods(log_rate, rate, distance, width)
        base = jnp.broadcast_to(likelihood.log_base(*chunk), chunk[0].shape).sum(axis=1, keepdims=True)
        return jnp.broadcast_to(logs + base, (len(base), size))

    with jax.default_matmul_precision("highest"):
        return map_chunks(one_chunk, rows, chunk_size(width), jnp.zeros((source.shape[0], size)))


def gathered(source: Measured, values: Arrays, counts: Array, is_drawn: bool) -> Gathered:
    """From the source's counts. If its latents are drawn, each row counts for one of their values at most."""
    cells, rows = source.cells, _as_floats(source, values)
    groups, size, _ = cells.shape
    weights = counts.reshape(-1, size).astype(float)
    if is_wide(cells) and not is_drawn:
        return _by_products(source, rows, weights)
    location = jnp.zeros((1, 1, 1)) if cells.location is None else evaluate([cells.location], values)[0]
    centres = jnp.broadcast_to(location, (groups, size, location.shape[2])).reshape(groups * size, -1)
    first = jnp.zeros(len(weights), jnp.int32) if cells.group is None else jnp.asarray(cells.group * size)

    def visit(totals: Statistics, _: Array, chunk: Any, is_new: Array) -> Statistics:
        own, cell, weight = chunk
        weight = (weight * is_new)[:, None]
        statistics = LIKELIHOODS[source.site.family].statistics(*own, take(centres, cell))
        return jax.tree.map(
            lambda t, s: add_at(t, cell, jnp.where(weight > 0, weight * s, 0)), totals, statistics
        )

    def added(totals: Statistics, value: Array, weight: Array) -> Statistics:
        return fold_chunks(visit, totals, (rows, first + value, weight), chunk_size(cells.shape[2]))

    totals = _zeros(source, rows, groups * size)
    if is_drawn:
        totals = added(totals, weights.argmax(axis=1).astype(jnp.int32), weights.sum(axis=1))
    else:
        totals = jax.lax.fori_loop(0, size, lambda k, sums: added(sums, k, weights[:, k]), totals)
    return Gathered(jax.tree.map(lambda total: total.reshape(groups, size, -1), totals), location)


def _by_products(source: Measured, rows: tuple[Array, Array], weights: Array) -> Gathered:
    centre = common_centre(source, *rows)

    def visit(totals: Statistics, _: Array, chunk: Any, is_new: Array) -> Statistics:
        statistics, weight = (
            LIKELIHOODS[source.site.family].statistics(*chunk[0], centre),
            chunk[1].T * is_new,
        )
        return jax.tree.map(lambda t, s: t + jnp.matmul(weight, s, precision="highest"), totals, statistics)

    zeros = _zeros(source, rows, weights.shape[1])
    totals = fold_chunks(visit, zeros, (rows, weights), chunk_size(source.cells.shape[2]))
    return Gathered(jax.tree.map(lambda total: total[None], totals), centre)


def _as_floats(source: Measured, values: Arrays) -> tuple[Array, Array]:
    observed, exposure = rows_of(source, values)
    return jnp.asarray(observed, float), jnp.asarray(exposure, float)


def _zeros(source: Measured, rows: tuple[Array, Array], size: int) -> Statistics:
    shapes = jax.eval_shape(LIKELIHOODS[source.site.family].statistics, *rows, 0.0)
    return jax.tree.map(lambda part: jnp.zeros((size, part.shape[1])), shapes)

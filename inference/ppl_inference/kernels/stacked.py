"""Kernels for small models whose shapes say nothing of the data, so that a new corpus compiles nothing.

All tables of a model lie one under another in a *stack* of `MAX_ROWS` rows, with a lane for each value of the
latents. An element of a latent reads one row for each of its factors. Loops end at the true sizes, which are
traced numbers, so the unused room takes no part in any draw. Each kernel writes its results over `out`, and so
never touches that room either.
"""

from collections.abc import Callable, Sequence
from functools import reduce
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jax import Array, lax

from ppl_inference.kernels import categorical, dirichlet, left_out, streams
from ppl_inference.kernels.chunks import add_at, flatwise, take

MAX_ROWS, MAX_RUNS, MAX_ELEMENTS = 2**15, 2**9, 2**18
# An element without one of the factors reads this row in its place. Its prior is 1 for each value.
SILENT = 0
# The run of the rows that are distributions over the latents' values, as a thread's topic shares are.
ACROSS = 0
_ROWS_A_CHUNK, _ROWS_A_DRAW, _ELEMENTS_A_CHUNK = 2**8, 2**10, 2**10
_STREAMS_A_CHUNK = 2**10
MAX_CHUNKS = MAX_ELEMENTS // _ELEMENTS_A_CHUNK

type Counts = Sequence[Array]  # (row, lane) from each shard, which are to be added up


class Stack(NamedTuple):
    """A `run` is a set of rows whose every lane is one distribution, as the words' rows are for each topic.

    Lanes and rows beyond those in use have a prior of 0.
    """

    prior: Any  # (row, lane)
    run: Any
    run_prior: Any  # (run, lane): the prior's sum
    num_rows: Any


class Shard(NamedTuple):
    """Up to `MAX_ELEMENTS` elements. Those past `size` read the silent row."""

    rows: list[Any]  # for each factor
    size: Any


class Tables(NamedTuple):
    """`weights` are the `probabilities` scaled to a maximum of 1 in each row, so that their products stay large."""

    log_gammas: Any
    probabilities: Any
    weights: Any


class Means(NamedTuple):
    """Normalised counts plus prior, and what one more count would add to each."""

    probabilities: Any
    unit: Any


class Marginal(NamedTuple):
    """The summed counts, and terms of their log-probability with the tables integrated out."""

    counts: Any
    by_row: Any
    by_run: Any


def _scan[State](
    visit: Callable[[State, Array, Any], tuple[State, Any]],
    state: State,
    out: Any,
    arrays: Any,
    length: Array,
    size: int,
) -> tuple[State, Any]:
    """As `lax.scan`, with `visit(state, number, chunk)` for the chunks that hold the first `length` entries."""

    def step(number: Array, carried: tuple[State, Any]) -> tuple[State, Any]:
        def cut(array: Array) -> Array:
            return lax.dynamic_slice_in_dim(array, number * size, size, allow_negative_indices=False)

        def placed(whole: Array, part: Array) -> Array:
            return lax.dynamic_update_slice_in_dim(
                whole, part, number * len(part), 0, allow_negative_indices=False
            )

        state, parts = visit(carried[0], number, jax.tree.map(cut, arrays))
        return state, jax.tree.map(placed, carried[1], parts)

    return lax.fori_loop(jnp.int32(0), lax.div(length + size - 1, jnp.int32(size)), step, (state, out))


def _by_rows[State](
    visit: Callable[..., tuple[State, Any]], state: State, out: Any, stack: Stack, *arrays: Any
) -> tuple[State, Any]:
    """`visit(state, run, prior, *chunks)`."""
    columns = (stack.run, stack.prior, *arrays)
    return _scan(
        lambda state, _, chunk: visit(state, *chunk), state, out, columns, stack.num_rows, _ROWS_A_CHUNK
    )


def _cleared(out: Array, num_rows: Array) -> Array:
    zeros = jnp.zeros_like(out[:_ROWS_A_DRAW])
    return _scan(lambda *_: (None, zeros), None, out, (), num_rows, _ROWS_A_DRAW)[1]


def copied(out: Counts, counts: Counts, num_rows: Array) -> Counts:
    return _scan(lambda _, __, chunk: (None, chunk), None, out, counts, num_rows, _ROWS_A_DRAW)[1]


def _mass(prior: Array, counts: Counts) -> Array:
    return dirichlet.posterior(prior, reduce(jnp.add, counts).astype(prior.dtype))


def draw_tables(out: Tables, stream: Array, stack: Stack, counts: Counts) -> Tables:
    """Every table from its Dirichlet conditional."""
    lanes = stack.prior.shape[1]

    def draw(peaks: Array, number: Array, chunk: Any) -> tuple[Array, Array]:
        run, prior, counts = chunk
        size = jnp.minimum(stack.num_rows - number * len(run), len(run)) * lanes
        own = streams.inner(stream, number * _STREAMS_A_CHUNK)
        flat = dirichlet.log_gamma(own, lax.optimization_barrier(_mass(prior, counts).ravel()), size)
        logs = lax.optimization_barrier(
            jnp.where(prior == 0, -jnp.inf, flat[: prior.size].reshape(prior.shape))
        )
        return peaks.at[run].max(logs, mode="promise_in_bounds", wrap_negative_indices=False), logs

    def add_up(totals: Array, run: Array, _: Array, logs: Array) -> tuple[Array, None]:
        return add_at(totals, run, flatwise(jnp.exp, logs - take(peaks, run))), None

    def normalise(_: None, run: Array, _prior: Array, logs: Array) -> tuple[None, tuple[Array, Array]]:
        logs = lax.optimization_barrier(logs - take(log_totals, run))
        weights = categorical.weights_from_logs(logs)
        scale = jnp.where(run == ACROSS, 1 / jnp.maximum(weights.sum(axis=1), 1), jnp.exp(logs.max(axis=1)))
        return None, (weights * lax.optimization_barrier(scale)[:, None], weights)

    lowest = jnp.full((MAX_RUNS, lanes), jnp.finfo(stack.prior.dtype).min)
    columns = (stack.run, stack.prior, counts)
    peaks, logs = _scan(draw, lowest, out.log_gammas, columns, stack.num_rows, _ROWS_A_DRAW)
    totals, _ = _by_rows(add_up, jnp.zeros_like(peaks), None, stack, logs)
    # A row across the lanes is divided by its own sum, and an unused lane by nothing.
    log_totals = jnp.where(totals > 0, peaks + jnp.log(totals), 0).at[ACROSS].set(0)
    _, (probabilities, weights) = _by_rows(normalise, None, (out.probabilities, out.weights), stack, logs)
    return Tables(logs, probabilities, weights.at[SILENT].set(stack.prior[SILENT]))


def draw_values(
    out: tuple[Array, Array], stream: Array, weights: Array, num_rows: Array, shard: Shard, current: Array
) -> tuple[Array, Array]:
    """New values for the elements of a shard, and how often they read each cell."""

    def visit(counts: Array, number: Array, chunk: Any) -> tuple[Array, Array]:
        rows, current = chunk
        own = streams.inner(stream, number * _STREAMS_A_CHUNK)
        values = categorical.draw(own, [weights] * len(rows), rows, current.astype(jnp.int32))
        values = lax.optimization_barrier(values)
        for row in rows:
            counts = add_at(counts, (row, values), 1)  # type: ignore[arg-type]
        return counts, values.astype(current.dtype)

    start = _cleared(out[1], num_rows)
    counts, values = _scan(visit, start, out[0], (shard.rows, current), shard.size, _ELEMENTS_A_CHUNK)
    return values, counts.at[SILENT].set(0)


def marginal(out: Marginal, stack: Stack, counts: Counts) -> Marginal:
    def visit(run_counts: Array, run: Array, prior: Array, counts: Counts) -> tuple[Array, Any]:
        total = reduce(jnp.add, counts)
        tally = total.astype(prior.dtype)
        cells = flatwise(dirichlet.log_rising, prior, tally).sum(axis=1)
        across = jnp.where(run == ACROSS, tally.sum(axis=1), 0)
        return add_at(run_counts, run, total), (
            total,
            cells - flatwise(dirichlet.log_rising, prior.sum(axis=1), across),
        )

    start = jnp.zeros(stack.run_prior.shape, jnp.int32)
    run_counts, (total, by_row) = _by_rows(visit, start, (out.counts, out.by_row), stack, counts)
    by_run = -flatwise(dirichlet.log_rising, stack.run_prior, run_counts.astype(stack.run_prior.dtype))
    return Marginal(total, by_row, by_run)


def _run_totals(stack: Stack, counts: Counts) -> Array:
    def visit(totals: Array, run: Array, prior: Array, counts: Counts) -> tuple[Array, None]:
        return add_at(totals, run, _mass(prior, counts)), None

    return _by_rows(visit, jnp.zeros_like(stack.run_prior), None, stack, counts)[0]


def _total(run: Array, mass: Array, run_totals: Array) -> Array:
    """For each cell, the sum of its distribution, or 1 where it is in none."""
    total = jnp.where((run == ACROSS)[:, None], mass.sum(axis=1, keepdims=True), take(run_totals, run))
    return lax.optimization_barrier(jnp.where(total > 0, total, 1))


def mean_tables(out: Means, stack: Stack, counts: Counts) -> Means:
    run_totals = _run_totals(stack, counts)

    def visit(_: None, run: Array, prior: Array, counts: Counts) -> tuple[None, Means]:
        mass = _mass(prior, counts)
        unit = 1 / _total(run, mass, run_totals)
        return None, Means(mass * unit, unit)

    probabilities, unit = _by_rows(visit, None, out, stack, counts)[1]
    return Means(probabilities.at[SILENT].set(stack.prior[SILENT]), unit.at[SILENT].set(0))


def expect_left_out(
    out: tuple[Array, Array], stack: Stack, means: Means, shard: Shard, repeats: Array
) -> tuple[Array, Array]:
    """A shard's expected counts and, by chunk, its log-likelihood, with each element's own count left out."""

    def visit(counts: Array, _: Array, chunk: Any) -> tuple[Array, Array]:
        rows, repeats = chunk
        factors = [take(means.probabilities, row) for row in rows]
        product, total = left_out.product_and_total(factors)
        share = product * (1 / total)[:, None]
        product, total = left_out.product_and_total(
            [
                left_out.without_own_count(factor, share, take(means.unit, row), take(stack.prior, row))
                for factor, row in zip(factors, rows)
            ]
        )
        expected = lax.optimization_barrier(product * (repeats / total)[:, None])
        for row in rows:
            counts = add_at(counts, row, expected)
        return counts, (jnp.log(total) * repeats).sum(keepdims=True)

    start, scores = _cleared(out[0], stack.num_rows), out[1]
    counts, scores = _scan(visit, start, scores, (shard.rows, repeats), shard.size, _ELEMENTS_A_CHUNK)
    return counts.at[SILENT].set(0), scores


def extrapolate(
    out: tuple[Array, Array], stack: Stack, old: Counts, last: Counts, new: Counts
) -> tuple[Array, Array]:
    """The masses of `left_out.extrapolated`, and counts from them. The distributions keep their new totals."""

    def beyond(totals: Array, run: Array, prior: Array, *counts: Counts) -> tuple[Array, Array]:
        mass = flatwise(left_out.extrapolated, *(_mass(prior, each) for each in counts))
        return add_at(totals, run, mass), mass

    def rescale(_: None, run: Array, prior: Array, mass: Array, new: Counts) -> tuple[None, Array]:
        scale = _total(run, _mass(prior, new), new_totals) / _total(run, mass, totals)
        return None, jnp.maximum(mass * scale - prior, 0)

    new_totals = _run_totals(stack, new)
    totals, mass = _by_rows(beyond, jnp.zeros_like(new_totals), out[0], stack, old, last, new)
    return mass, _by_rows(rescale, None, out[1], stack, mass, new)[1]

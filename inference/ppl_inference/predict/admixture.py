"""Fast inference for the commonest case, in which each latent picks from one free row and meets nothing else.

That is a topic model's fold-in. Rows with few elements are summed exactly. For the others this is the `Sampler`'s own
sweep, with each row held as unnormalised gamma draws.
"""

from collections.abc import Iterator, Sequence
from functools import reduce
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from ppl_inference.kernels.chunks import take
from ppl_inference.predict import keyed, partitions
from ppl_inference.predict.batch import Batch, own_prior
from ppl_inference.predict.elimination import Elimination
from ppl_inference.predict.potentials import Particles, Reading
from ppl_inference.predict.problem import Piece
from ppl_inference.predict.steps import Independent
from ppl_inference.runtime import hardware
from ppl_inference.runtime.compiling import compiled

# A round is a few sweeps, after which the elements' beliefs are taken.
_SWEEPS_A_ROUND, _WARMUP_ROUNDS, _ROUNDS = 4, 8, 72
# A row's elements fill blocks of this length, and a call takes one of a few numbers of blocks, so little is compiled.
_BLOCK = 16
_MIN_BLOCKS, _ROWS_A_CALL = 64, 16
# The search through a row is unrolled.
_MAX_WIDTH = 256


class Picks(NamedTuple):
    """Elements of a latent that pick from free rows, each with the likelihood (value, element) of what it explains."""

    piece: Piece
    row: np.ndarray
    likelihood: np.ndarray
    keys: np.ndarray


def picks_in(batch: Batch, elimination: Elimination) -> list[Picks] | None:
    """None unless every step that changes is of this kind."""
    if not all(one.is_static for one in elimination.constants):
        return None
    found = []
    for step in elimination.steps:
        if step.is_static:
            step.forward(Particles())
            continue
        links = step.clique.changing
        if not isinstance(step, Independent) or step.scope or step.clique.shape[0] > _MAX_WIDTH:
            return None
        if np.bincount(np.concatenate([link.member for link in links])).max() > 1:
            return None
        (copies,) = step.summed
        for link in links:
            if not isinstance(link.potential, Reading):
                return None
            piece, factor = link.potential.piece, link.potential.piece.factor
            if piece.redirect is None or factor.site != copies.latent.name or len(factor.terms) > 1:
                return None
            logs = np.broadcast_to(step.clique.static[0][0], step.clique.shape).take(link.member, axis=1)
            row = batch.tables[factor.source].copy[piece.redirect[factor.offset]]
            found.append(Picks(piece, row, logs, copies.keys[factor.terms[0].element]))
    return found


def solve(batch: Batch, picks: Sequence[Picks], with_beliefs: bool) -> tuple[Particles, dict[Piece, Piece]]:
    """The free rows at their posterior means.

    With `with_beliefs`, also a stand-in for each piece, under which its elements have their posterior.
    """
    particles, stand_ins = Particles(), {}
    for name, rows in batch.tables.items():
        assert rows.prior is not None
        mass, own = rows.prior.copy(), [one for one in picks if one.piece.factor.source == name]
        if own:
            used, row = np.unique(np.concatenate([one.row for one in own]), return_inverse=True)
            cells = rows.starts[used][:, None] + np.arange(rows.table.width)
            logs = np.concatenate([one.likelihood for one in own], axis=1)
            keys = np.concatenate([one.keys for one in own])
            mass[0, cells], cavity = _solved(mass[0, cells], rows.keys[cells], row, logs, keys, with_beliefs)
            parts = np.split(cavity, np.cumsum([len(one.row) for one in own])[:-1]) if with_beliefs else []
            for (piece, *_), part in zip(own, parts):
                with np.errstate(divide="ignore"):
                    stand_ins[piece] = own_prior(
                        piece.factor.site, piece.factor.terms[0].element, piece.unit, np.log(part)
                    )
        particles.logs[name] = rows.log_mean(mass)
    return particles, stand_ins


def _solved(
    prior: np.ndarray,
    row_keys: np.ndarray,
    row: np.ndarray,
    logs: np.ndarray,
    keys: np.ndarray,
    with_beliefs: bool,
) -> tuple[np.ndarray, np.ndarray]:
    """Each row's posterior mean and, if wanted, each element's posterior divided by its likelihood. Neither is
    normalised.
    """
    if not (prior > 0).all():
        logs = np.where(prior.T[:, row] > 0, logs, -np.inf)
    # The floor keeps products of likelihoods and gamma draws within float32.
    likelihood = np.exp(np.maximum(logs - logs.max(axis=0), -80))
    lengths, means = np.bincount(row), np.empty_like(prior)
    cavity = np.empty((len(row) * with_beliefs, prior.shape[1]), np.float32)
    # The longest rows come first, so that rows of like lengths share a call.
    order = np.argsort(-lengths, kind="stable")
    is_short = lengths[order] <= partitions.MAX_ELEMENTS
    for rows, method in ((order[is_short], _summed), (order[~is_short], _sampled)):
        if len(rows):
            place = np.full(len(lengths), -1)
            place[rows] = np.arange(len(rows))
            own = place[row] >= 0
            elements = (place[row[own]], likelihood.compress(own, axis=1), keys[own])
            means[rows], found = method(prior[rows], row_keys[rows], *elements, with_beliefs)
            if with_beliefs:
                cavity[own] = found
    return means, cavity


def _summed(prior: np.ndarray, _: np.ndarray, row: np.ndarray, likelihood: np.ndarray, *__: Any) -> Any:
    place = keyed.ranks(row, None)
    padded = np.ones((len(prior), place.max() + 1, prior.shape[1]))
    padded[row, place] = likelihood.T
    means = partitions.predictive(prior, padded)
    return means[:, -1], means[row, place]


def _sampled(
    prior: np.ndarray,
    row_keys: np.ndarray,
    row: np.ndarray,
    likelihood: np.ndarray,
    keys: np.ndarray,
    with_beliefs: bool,
) -> Any:
    width, lengths = prior.shape[1], np.bincount(row)
    blocks, order = -(-lengths // _BLOCK), np.argsort(row, kind="stable")
    first_block, first = np.append(0, np.cumsum(blocks)), np.append(0, np.cumsum(lengths))
    slot = np.arange(len(row)) + np.repeat(first_block[:-1] * _BLOCK - first[:-1], lengths)
    counts, cavity = np.zeros_like(prior), np.zeros((len(row) * with_beliefs, width), np.float32)
    for start, end, size in _calls(first_block):
        elements = order[first[start] : first[end]]
        block, lane = np.divmod(slot[first[start] : first[end]] - first_block[start] * _BLOCK, _BLOCK)
        source = np.zeros((_BLOCK, size), np.intp)
        is_real = np.zeros((_BLOCK, size), bool)
        source[lane, block], is_real[lane, block] = elements, True
        owner = np.zeros(size, np.int32)
        owner[block] = row[elements] - start
        kept = np.arange(start, start + _ROWS_A_CALL).clip(max=end - 1)
        tokens = (likelihood.take(source, axis=1), keys[source], is_real, owner)
        mean, beliefs = jax.device_get(_chain(prior[kept], row_keys[kept], *tokens, _ROUNDS, with_beliefs))
        counts[start:end] = mean[: end - start]
        if with_beliefs:
            cavity[elements] = beliefs[:, lane, block].T
    return prior + counts, cavity


def _calls(first_block: np.ndarray) -> Iterator[tuple[int, int, int]]:
    """Ranges of rows, each with the number of blocks to pad it to."""
    start, num_rows = 0, len(first_block) - 1
    while start < num_rows:
        size = _MIN_BLOCKS
        while size < first_block[start + 1] - first_block[start]:
            size *= 4
        fitting = int(np.searchsorted(first_block, first_block[start] + size, side="right")) - 1
        end = min(fitting, start + _ROWS_A_CALL)
        yield start, end, size
        start = end


@compiled(static_argnames="with_beliefs")
def _chain(
    prior: Array,
    row_keys: Array,
    likelihood: Array,
    keys: Array,
    is_real: Array,
    owner: Array,
    num_rounds: int,
    with_beliefs: bool,
) -> tuple[Array, Array]:
    """`likelihood` is (value, place in a block, block), and `owner` gives each block's row."""
    width, values = len(likelihood), jnp.arange(len(likelihood), dtype=jnp.int32)[:, None, None]
    barrier = lax.optimization_barrier
    precision = None if hardware.current().is_cpu else "highest"  # a CPU is exact anyway, and slower if asked
    # With so few rows, products by this in place of a gather and a scatter halve the time of a sweep.
    owns = barrier((owner == jnp.arange(len(prior))[:, None]).astype(prior.dtype))

    def sweep(number: Array, state: Any) -> Any:
        logs, _, _, total = state
        weights = barrier(jnp.exp(jnp.maximum(logs - logs.max(axis=1, keepdims=True), -80)) * (prior > 0))
        weights = barrier(jnp.matmul(weights.T, owns, precision=precision))
        running = [likelihood[0] * weights[0]]
        for value in range(1, width):
            running.append(running[-1] + likelihood[value] * weights[value])
        target = keyed.uniform(keyed.branch(keys, number)) * running[-1]
        passed = ((partial <= target).astype(jnp.int32) for partial in running[:-1])
        picked = barrier(jnp.where(is_real, reduce(jnp.add, passed, jnp.zeros_like(owner)), -1))
        tallies = reduce(jnp.add, ((lane == values[:, 0]).astype(prior.dtype) for lane in picked))
        counts = owns @ barrier(tallies).T  # small whole numbers, which any precision holds
        # Whether a try is rejected does not depend on the old draw, so keeping that one is an exact step too.
        new, rejected = keyed.propose_log_gamma(
            keyed.branch(row_keys, number).ravel(), (prior + counts).ravel()
        )
        logs = jnp.where(rejected, logs.ravel(), new).astype(prior.dtype)
        return barrier(logs).reshape(prior.shape), picked, counts, total + counts

    def one_round(number: Array, state: Any) -> Any:
        (logs, picked, counts, total), cavity = state
        is_kept = (number > _WARMUP_ROUNDS).astype(prior.dtype)
        first = number * _SWEEPS_A_ROUND
        chain = lax.fori_loop(first, first + _SWEEPS_A_ROUND, sweep, (logs, picked, counts, total * is_kept))
        if with_beliefs:
            mass = take(chain[2], owner).T[:, None] - (chain[1] == values) + take(prior, owner).T[:, None]
            cavity = cavity * is_kept + mass / jnp.maximum((mass * likelihood).sum(axis=0), 1e-30)
        return chain, cavity

    zeros = jnp.zeros_like(prior)
    start = (
        (zeros, jnp.zeros(keys.shape, jnp.int32), zeros, zeros),
        jnp.zeros_like(likelihood[: width * with_beliefs]),
    )
    (*_, total), cavity = lax.fori_loop(0, _WARMUP_ROUNDS + num_rounds, one_round, start)
    return total / (num_rounds * _SWEEPS_A_ROUND), cavity / num_rounds

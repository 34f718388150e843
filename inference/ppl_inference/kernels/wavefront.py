"""A collapsed scan of tokens that each have a document and a word, a row of independent tokens at a time.

With both tables integrated out, tokens interact through their document's counts, their word's counts, and the
topics' totals. So the vocabulary is cut into *parts*. A Dirichlet row is the product of its mass on each part, which
is drawn, and of an independent Dirichlet within each part, which is integrated out. Each part then has totals of its
own, and tokens of different documents and different parts can take their exact Gibbs steps at once.
"""

import math
from collections.abc import Sequence
from functools import partial
from typing import Any, NamedTuple

import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from ppl_inference.kernels import categorical, dirichlet, streams
from ppl_inference.kernels.chunks import LANES, lane_sums, pairwise_sum, take
from ppl_inference.kernels.native import at, bump, fused, put, unsigned

_barrier = lax.optimization_barrier
# A token's place in its cumulative distribution is turned by a share of the whole that lies between these.
_TURNS = (0.4, 0.6)
_STEPS_AT_ONCE, _STRIDE = 2**9, 4
_Index = jnp.uint32  # see `native.unsigned`


class Block(NamedTuple):
    """Tokens as (step, slot), of which `num_steps` are in use. A slot's words are all of one part."""

    document: Any
    word: Any
    num_steps: Any


class Counts(NamedTuple):
    """What a scan changes. An empty place in `values` (step, slot) holds -1."""

    documents: Array  # (row, lane)
    words: Array
    totals: Array  # (slot, lane)
    values: Array


class Priors(NamedTuple):
    """Shaped as the counts, or one number for all cells of a table."""

    documents: Array
    words: Array
    totals: Array


class _Noise(NamedTuple):
    uniforms: Array  # (draw, step, slot)
    turn: Array


def scan(stream: Array, block: Block, counts: Counts, priors: Priors, masses: Array) -> Counts:
    """Update each token of the block once. `masses` (slot, lane) are the topics' probabilities of the slots' parts."""
    slots, lanes = counts.totals.shape
    width, dtype = min(lanes, LANES), masses.dtype
    # As constants these would be folded into the code, which LLVM would then not vectorise.
    lane, up_to = _barrier((jnp.arange(lanes), jnp.asarray(np.triu(np.ones((width, width))), dtype)))

    @fused
    def draw(step: Array, noise: _Noise, documents: Array, words: Array, totals: Array, values: Array) -> Any:
        old = at(values, step)
        own = lane == old[:, None]

        def mass(prior: Array, flat: Array, column: Array) -> Array:
            rows = unsigned(at(column, step))
            others = take(flat.reshape(-1, lanes), rows) - own
            return dirichlet.posterior(take(prior, rows) if prior.ndim else prior, others).astype(dtype)

        unit = masses / jnp.maximum(totals - own + priors.totals, jnp.finfo(dtype).tiny)
        weights = mass(priors.documents, documents, block.document) * mass(priors.words, words, block.word)
        uniforms = [at(row, step % _STEPS_AT_ONCE) for row in noise.uniforms]
        new = _drawn(_barrier(weights * unit), old, uniforms, noise.turn, up_to)
        return step * slots, old, _barrier(jnp.where(old < 0, old, new.astype(old.dtype)))

    def visit(step: Array, state: tuple[Array, ...], noise: _Noise) -> tuple[Array, ...]:
        first, old, new = draw(step, noise, *state)

        def move(slot: Array, tables: tuple[Array, ...]) -> tuple[Array, ...]:
            rows = (unsigned(at(column.ravel(), first + slot)) * lanes for column in block[:2])
            before, after = (unsigned(at(values, slot)) for values in (old, new))
            # An empty place takes a count off one cell, and puts it back there.
            return tuple(
                bump(bump(flat, row + before, -1), row + after, 1) for flat, row in zip(tables, rows)
            )

        totals = state[2] + (lane == new[:, None]) - (lane == old[:, None])
        return *lax.fori_loop(_Index(0), _Index(slots), move, state[:2]), totals, put(state[3], step, new)

    def stretch(number: Array, state: tuple[Array, ...]) -> tuple[Array, ...]:
        shape = (1 + (lanes > width), _STEPS_AT_ONCE + 1, slots)
        uniforms = streams.uniform(streams.inner(stream, number), shape, dtype)
        noise = _Noise(uniforms, _TURNS[0] + (_TURNS[1] - _TURNS[0]) * uniforms[0, -1, 0])
        steps = (number * _STEPS_AT_ONCE, jnp.minimum((number + 1) * _STEPS_AT_ONCE, num_steps))
        return fused(lambda *state: lax.fori_loop(*steps, partial(visit, noise=noise), state))(*state)

    num_steps = unsigned(block.num_steps)
    start = (counts.documents.ravel(), counts.words.ravel(), counts.totals, counts.values)
    end = lax.fori_loop(_Index(0), (num_steps + _STEPS_AT_ONCE - 1) // _STEPS_AT_ONCE, stretch, start)
    return Counts(*(new.reshape(old.shape) for new, old in zip(end, counts)))


def _drawn(weights: Array, old: Array, uniforms: Sequence[Array], turn: Array, up_to: Array) -> Array:
    """New values that leave each row's distribution unchanged, and differ from the old more often than fresh draws.

    A uniform place within the old value's share of the total is uniform over the whole total, and stays so when it
    is turned round it as on a dial. Wide rows choose a lane like that, and then draw among the lane's values.
    """
    slots, width = len(weights), len(up_to)
    sums, num_blocks = lane_sums(weights), weights.shape[1] // width
    running = _barrier(pairwise_sum([sums[:, column, None] * up_to[column] for column in range(width)]))
    cell, total = jnp.arange(slots, dtype=_Index) * width + unsigned(old) % width, running[:, -1]
    place = take(running.ravel(), cell) - uniforms[0] * take(sums.ravel(), cell) + turn * total
    new = _barrier(_passed(running, _barrier(jnp.where(place < total, place, place - total))))
    if num_blocks > 1:
        cells = jnp.arange(slots, dtype=_Index) * weights.shape[1] + new
        column = _barrier(
            take(weights.ravel(), cells + width * jnp.arange(num_blocks, dtype=_Index)[:, None])
        )
        new += width * unsigned(categorical.search(column.T, uniforms[1])[0])
    return jnp.where(total > categorical.MIN_TOTAL, new, unsigned(old))


def _passed(running: Array, place: Array) -> Array:
    """How many of a row's running sums, but for its last, lie at or below its place. It looks in strides first."""
    (slots, width), flat = running.shape, running.ravel()
    stride = math.gcd(width, _STRIDE)

    def count(first: Array, columns: range) -> Array:
        return sum(((take(flat, first + column) <= place).astype(_Index) for column in columns), _Index(0))

    first = jnp.arange(slots, dtype=_Index) * width
    near = _barrier(first + stride * count(first, range(stride - 1, width - 1, stride)))
    return near - first + count(near, range(stride - 1))

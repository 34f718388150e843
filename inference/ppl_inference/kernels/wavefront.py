"""A collapsed scan of tokens that each have a document and a word, a row of independent tokens at a time.

With both tables integrated out, tokens interact through their document's counts, their word's counts, and the
topics' totals. So the vocabulary is cut into *parts*. A Dirichlet row is the product of its mass on each part, which
is drawn, and of an independent Dirichlet within each part, which is integrated out. Each part then has totals of its
own, and tokens of different documents and different parts can take their exact Gibbs steps at once.
"""

from collections.abc import Sequence
from typing import Any, NamedTuple

import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from ppl_inference.kernels import categorical, dirichlet, streams
from ppl_inference.kernels.chunks import LANES, lane_sums, pairwise_sum, take
from ppl_inference.kernels.native import at, bump, fused, put

_barrier = lax.optimization_barrier
# A token's place in its cumulative distribution is turned by a share of the whole that lies between these.
_TURNS = (0.4, 0.6)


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


def scan(stream: Array, block: Block, counts: Counts, priors: Priors, masses: Array) -> Counts:
    """Update each token of the block once. `masses` (slot, lane) are the topics' probabilities of the slots' parts."""
    slots, lanes = counts.totals.shape
    width, dtype = min(lanes, LANES), masses.dtype
    uniforms = streams.uniform(stream, (1 + (lanes > width), len(counts.values) + 1, slots), dtype)
    turn = _TURNS[0] + (_TURNS[1] - _TURNS[0]) * uniforms[0, -1, 0]
    # As constants these would be folded into the code, which LLVM would then not vectorise.
    lane, up_to = _barrier((jnp.arange(lanes), jnp.asarray(np.triu(np.ones((width, width))), dtype)))

    @fused
    def draw(step: Array, documents: Array, words: Array, totals: Array, values: Array) -> Any:
        document, word, old = _barrier((at(block.document, step), at(block.word, step), at(values, step)))
        own = lane == old[:, None]

        def mass(prior: Array, flat: Array, rows: Array) -> Array:
            others = take(flat.reshape(-1, lanes), rows) - own
            return dirichlet.posterior(take(prior, rows) if prior.ndim else prior, others).astype(dtype)

        unit = masses / jnp.maximum(totals - own + priors.totals, jnp.finfo(dtype).tiny)
        weights = mass(priors.documents, documents, document) * mass(priors.words, words, word) * unit
        new = _drawn(_barrier(weights), old, [at(row, step) for row in uniforms], turn, up_to)
        new = _barrier(jnp.where(old < 0, old, new.astype(old.dtype)))
        return document * lanes, word * lanes, old, new

    def visit(step: Array, state: tuple[Array, ...]) -> tuple[Array, ...]:
        document, word, old, new = draw(step, *state)

        def move(slot: Array, tables: tuple[Array, ...]) -> tuple[Array, ...]:
            # An empty place takes a count off one cell, and puts it back there.
            return tuple(
                bump(bump(flat, at(row, slot) + at(old, slot), -1), at(row, slot) + at(new, slot), 1)
                for flat, row in zip(tables, (document, word))
            )

        totals = state[2] + (lane == new[:, None]) - (lane == old[:, None])
        return *lax.fori_loop(0, slots, move, state[:2]), totals, put(state[3], step, new)

    start = (counts.documents.ravel(), counts.words.ravel(), counts.totals, counts.values)
    end = fused(lambda *state: lax.fori_loop(0, block.num_steps, visit, state))(*start)
    return Counts(*(new.reshape(old.shape) for new, old in zip(end, counts)))


def _drawn(weights: Array, old: Array, uniforms: Sequence[Array], turn: Array, up_to: Array) -> Array:
    """New values that leave each row's distribution unchanged, and differ from the old more often than fresh draws.

    A uniform place within the old value's share of the total is uniform over the whole total, and stays so when it
    is turned round it as on a dial. Wide rows choose a lane like that, and then draw among the lane's values.
    """
    slots, width = len(weights), len(up_to)
    sums, num_blocks = lane_sums(weights), weights.shape[1] // width
    running = _barrier(pairwise_sum([sums[:, column, None] * up_to[column] for column in range(width)]))
    cell, total = jnp.arange(slots) * width + jnp.maximum(old, 0) % width, running[:, -1]
    place = take(running.ravel(), cell) - uniforms[0] * take(sums.ravel(), cell) + turn * total
    place = _barrier(jnp.where(place < total, place, place - total))
    new = _barrier((running <= place[:, None]).sum(axis=1))
    if num_blocks > 1:
        cells = jnp.arange(slots) * weights.shape[1] + jnp.minimum(new, width - 1)
        column = _barrier(take(weights.ravel(), cells + width * jnp.arange(num_blocks)[:, None]))
        new += width * categorical.search(column.T, uniforms[1])[0]
    return jnp.where(total > categorical.MIN_TOTAL, new, old)

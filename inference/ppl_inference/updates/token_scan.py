"""Arranging tokens, such as LDA's, for the collapsed scan in `kernels.wavefront`.

Documents and words are each dealt into groups of equal weight, and a *shard* has as many groups as a step has slots.
In a round each group of documents meets one part of the vocabulary, and over all rounds it meets every part. Shards
share no counts, so they run side by side.
"""

import heapq
import itertools
import math
from collections.abc import Mapping, Sequence
from functools import cached_property, partial, reduce
from typing import Any, NamedTuple, Self
from weakref import WeakKeyDictionary

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from scipy import special

from ppl_inference.graph.factor_graph import Graph, Table
from ppl_inference.kernels import native, wavefront
from ppl_inference.kernels.chunks import lanes_for, rounded_up, take
from ppl_inference.kernels.wavefront import Block, Counts, Priors
from ppl_inference.runtime.compiling import compiled, is_nested
from ppl_inference.runtime.threads import spread
from ppl_inference.updates import lookups
from ppl_inference.updates.elements import Elements
from ppl_inference.updates.sweep import Sweep
from ppl_inference.updates.thin_tables import is_thin

_SLOTS = (16, 8)
# With fewer tokens where a group meets a part, their numbers differ so much that many places stay empty.
_MIN_MEETING, _MAX_SHARDS = 100, 8
_TOKENS_A_SHARD = 2_000_000
# The scan is not worth its empty places if they add more than this share.
_MAX_EMPTY = 0.6
_PIECE = 2**22


class _Side:
    """A table seen as (row, topic), in which each token reads one row. The words' table is `transposed`."""

    def __init__(self, table: Table, transposed: bool, offset: np.ndarray) -> None:
        self.table, self.transposed, self._offset = table, transposed, offset

    def row(self, tokens: slice = slice(None)) -> np.ndarray:
        return self._offset[tokens] if self.transposed else self._offset[tokens] // self.table.width

    @cached_property
    def weights(self) -> np.ndarray:
        """The tokens of each row, counted in pieces: a plan is also made for EM, which must stay small in memory."""
        rows = (self.row(slice(start, start + _PIECE)) for start in range(0, len(self._offset), _PIECE))
        return reduce(
            np.add, (np.bincount(row, minlength=self.table.matrix[self.transposed]) for row in rows)
        )


class _Dealt(NamedTuple):
    """A side's rows in groups: each has a flat `position` in the `shape` (shard, slot, place)."""

    shape: tuple[int, int, int]
    position: np.ndarray


class _Schedule(NamedTuple):
    blocks: list[Block]  # by shard of documents, and then of words
    position: Any  # of each token, in the flat (block, step, slot)
    row_positions: list[Any]  # those of `_Dealt`, for each side


class _Held(NamedTuple):
    """What a chain keeps between sweeps. It holds for as long as the `latents` are these very arrays."""

    latents: Mapping[str, Array]
    tables: list[list[Array]]  # by side and shard
    totals: list[Array]
    values: list[Array]
    priors: list[tuple[list[Array], list[Array]]]  # by side: each shard's cells, and their totals


class _Meetings:
    """Which tokens meet in each (block, round, slot)."""

    def __init__(self, sides: Sequence[_Side], shards: int, slots: int) -> None:
        self.sides, self.shards, self.slots = sides, shards, slots
        self.dealt = [_dealt(s.weights, shards, slots) for s in sides]
        shard, slot = np.divmod(np.arange(shards * slots), slots)
        block, round = np.add.outer(shard * shards, shard), np.subtract.outer(slot, slot) % slots
        by_groups = ((block * slots + round) * slots + slot).astype(np.uint16)
        documents, words = ((one.position // one.shape[2]).astype(np.uint16) for one in self.dealt)
        self.of_token = by_groups.ravel()[(documents * len(slot))[sides[0].row()] + words[sides[1].row()]]
        self.sizes = np.bincount(self.of_token, minlength=by_groups.size).reshape(-1, slots, slots)
        self.steps = self.sizes.max(axis=2)
        self.are_even = self.steps.sum() * slots <= (1 + _MAX_EMPTY) * len(self.of_token)

    def schedule(self) -> _Schedule:
        ends = np.cumsum(self.steps, axis=1)
        length = rounded_up(int(ends.max()))
        first_steps = np.arange(len(ends))[:, None] * length + ends - self.steps
        firsts, sizes = (
            (first_steps[..., None] * self.slots + np.arange(self.slots)).ravel(),
            self.sizes.ravel(),
        )
        order = np.argsort(self.of_token, kind="stable").astype(np.int32)
        shifts = (firsts - (np.cumsum(sizes) - sizes) * self.slots).astype(np.int32)
        places = np.arange(len(order), dtype=np.int32) * np.int32(self.slots) + np.repeat(shifts, sizes)
        position, shape = lookups.placed(places, order, len(order), 0), (len(ends), length, self.slots)
        rows = [
            lookups.placed(
                (one.position % math.prod(one.shape[1:]))[side.row()], position, math.prod(shape), 0
            )
            for one, side in zip(self.dealt, self.sides)
        ]
        blocks = [
            Block(*block) for block in zip(*(r.reshape(shape) for r in rows), ends[:, -1].astype(np.int32))
        ]
        return _Schedule(blocks, position, [one.position for one in self.dealt])


class TokenScan:
    """Both of the latent's tables are integrated out, so that no sweep needs to draw them."""

    def __init__(self, graph: Graph, name: str, sides: Sequence[_Side], shards: int, slots: int) -> None:
        self.sites, self.graph, self._arrangement = (name,), graph, (sides, shards, slots)
        self.tables = [side.table.name for side in sides]
        self.description = (
            f"collapsed scan without {', '.join(sorted(self.tables))}, several independent elements at a time"
        )
        self._with_tables_drawn = Elements(graph, name)
        self._held: WeakKeyDictionary[Sweep, _Held] = WeakKeyDictionary()

    @classmethod
    def of(cls, graph: Graph, name: str) -> Self | None:
        """None unless the latent is like LDA's, and has enough documents and words to fill the slots."""
        if not (native.is_available() and (sides := _sides(graph, name))):
            return None
        size = graph.latents[name].size
        heaviest = max(side.weights.max() for side in sides)
        most = min(2 * -(-size // (2 * _TOKENS_A_SHARD)), _MAX_SHARDS)
        for shards, slots in itertools.product((*range(most, 0, -2), 1), _SLOTS):
            groups = shards * slots
            if groups * heaviest <= (1 + _MAX_EMPTY) * size and groups**2 * _MIN_MEETING <= size:
                return cls(graph, name, sides, shards, slots)
        return None

    @cached_property
    def _meetings(self) -> _Meetings:
        return _Meetings(*self._arrangement)

    @cached_property
    def _schedule(self) -> _Schedule:
        return jax.device_put(self._meetings.schedule())

    def __call__(self, sweep: Sweep) -> None:
        # A caller's `jit` would trace the work that is done on the host here.
        if is_nested() or not self._meetings.are_even:
            return self._with_tables_drawn(sweep)
        (name,), schedule, shards = self.sites, self._schedule, self._meetings.shards
        _, (documents, words), totals, values, priors = held = self._current(sweep)
        (document_priors, _), (word_priors, prior_totals) = priors
        masses = _masses(sweep.stream(), totals, prior_totals)
        for shift in range(shards):
            pairs = [(d, (d + shift) % shards, d * shards + (d + shift) % shards) for d in range(shards)]
            calls = [
                partial(
                    _scan,
                    sweep.stream(),
                    schedule.blocks[block],
                    Counts(documents[d], words[w], totals[w], values[block]),
                    Priors(document_priors[d], word_priors[w], prior_totals[w]),
                    masses[w],
                )
                for d, w, block in pairs
            ]
            for (d, w, block), new in zip(pairs, spread(calls, sweep.threaded)):
                documents[d], words[w], totals[w], values[block] = new
        # The counts of a thin table are mostly zeros, and are not written out unless something asks for them.
        dense = {
            side.table.name: partial(_unpacked, parts, position, side.table.matrix, side.transposed)
            for side, parts, position in zip(self._meetings.sides, held.tables, schedule.row_positions)
            if not is_thin(self.graph, side.table)
        }
        calls = [partial(_in_order, values, schedule.position), *dense.values()]
        latent, *counts = spread(calls, sweep.threaded)
        sweep.set_latent(name, latent)
        sweep.set_counts(dict(zip(dense, counts)))
        sweep.forget(self.tables)
        self._held[sweep] = held._replace(latents=dict(sweep.latents))

    def _current(self, sweep: Sweep) -> _Held:
        """What the last sweep left, with whatever other updates have changed since then made anew."""
        (name,), schedule, held = self.sites, self._schedule, self._held.pop(sweep, None)
        changed = {n for n, value in sweep.latents.items() if held is None or held.latents[n] is not value}
        tables, priors, totals = [], [], held.totals if held else []
        for number, (side, dealt) in enumerate(zip(self._meetings.sides, self._meetings.dealt)):
            table, factors = side.table, self.graph.reading(side.table.name)
            if held and not any(term.latent in changed for factor in factors for term in factor.terms):
                tables.append(held.tables[number])
            else:
                counts = sweep.counts([table.name])[table.name]
                parts, sums = _packed(side, dealt, counts, self._count_types[number])
                tables.append(parts)
                totals = sums if side.transposed else totals
            if held and table.name in self.graph.priors:
                priors.append(held.priors[number])
            else:
                priors.append(_packed(side, dealt, sweep.prior(table.name), jnp.result_type(float)))
        if held and name not in changed:
            return _Held({}, tables, totals, held.values, priors)
        blocks = np.full((len(schedule.blocks), *schedule.blocks[0].word.shape), -1, np.int16)
        blocks.ravel()[np.asarray(schedule.position)] = sweep.latents[name]
        values = jax.device_put(list(blocks))
        return _Held({}, tables, totals, values, priors)

    @cached_property
    def _count_types(self) -> list[type]:
        """Short counts take half the cache."""
        return [
            np.int16
            if len(self.graph.reading(side.table.name)) == 1 and side.weights.max() < 2**15
            else np.int32
            for side in self._meetings.sides
        ]


def _sides(graph: Graph, name: str) -> list[_Side]:
    """The documents and the words, if each of the latent's elements reads one row of each and nothing else."""
    latent, pairs = graph.latents[name], sorted(graph.touching(name), key=lambda pair: pair[0].site != name)
    tables = [graph.tables[factor.source] for factor, _ in pairs if factor.source in graph.tables]
    if not (graph.can_sum_out(name) and len({*tables}) == len(pairs) == 2 and 1 < latent.num_values < 2**15):
        return []
    (prior, own), (emission, term), values = *pairs, np.arange(latent.num_values)
    is_plain = (
        tables[0].width == tables[1].rows == latent.num_values
        and np.array_equal(own.step, values)
        and np.array_equal(term.step, values * tables[1].width)
        and all(lookups.is_identity(one.element, latent.size) for one in (own, term))
        and all(factor.weight is None for table in tables for factor in graph.reading(table.name))
    )
    sides = [_Side(tables[0], False, prior.offset), _Side(tables[1], True, emission.offset)]
    return sides if is_plain else []


def _dealt(weights: np.ndarray, shards: int, slots: int) -> _Dealt:
    """The heaviest rows first, each to the group that is lightest so far."""
    heap = [(0, group, 0) for group in range(shards * slots)]
    order, found = np.argsort(-weights, kind="stable"), []
    for weight in np.maximum(weights[order], 1).tolist():
        load, group, size = heap[0]
        heapq.heapreplace(heap, (load + weight, group, size + 1))
        found.append((group, size))
    groups, places = np.array(found).T
    room = rounded_up(int(places.max()) + 1)
    position = lookups.placed(groups * room + places, order, len(order), 0)
    return _Dealt((shards, slots, room), position)


_scan = compiled(wavefront.scan, donate_argnames="counts", short_rows=True)


def _masses(stream: np.ndarray, totals: Sequence[Array], prior_totals: Sequence[Array]) -> np.ndarray:
    """(shard, slot, lane): a draw of each topic's probability of each part. So few numbers are not worth a kernel."""
    prior, rng = np.array(prior_totals, float), np.random.default_rng(stream)
    shapes = np.where(prior > 0, prior + np.array(totals), 1)
    # A gamma draw with a small shape underflows, and its log does not.
    logs = np.log(rng.standard_gamma(shapes + 1)) - rng.standard_exponential(shapes.shape) / shapes
    masses = special.softmax(np.where(prior > 0, logs, -1e300), axis=(0, 1)) * (prior > 0)
    return masses.astype(prior_totals[0].dtype)


def _packed(side: _Side, dealt: _Dealt, cells: Array, dtype: Any) -> tuple[list[Array], list[Array]]:
    """Each shard's (row, lane), and each of its groups' totals. One number for all cells stays one number."""
    given, num_values = np.asarray(cells), side.table.matrix[not side.transposed]
    shards, _, room = dealt.shape
    rows = np.zeros((math.prod(dealt.shape), lanes_for(num_values)) if given.ndim else (0, 0), dtype)
    if given.ndim:
        matrix = given.reshape(side.table.matrix)
        rows[dealt.position, :num_values] = matrix.T if side.transposed else matrix
        parts, totals = np.split(rows, shards), rows.reshape(*dealt.shape, -1).sum(axis=2)
    else:
        sizes = np.bincount(dealt.position // room, minlength=math.prod(dealt.shape[:2])).reshape(
            shards, -1, 1
        )
        parts, totals = (
            [given.astype(dtype)] * shards,
            sizes * given * (np.arange(lanes_for(num_values)) < num_values),
        )
    return jax.device_put((parts, list(totals.astype(np.int32 if rows.dtype.kind == "i" else dtype))))


@compiled(static_argnames=("shape", "transposed"))
def _unpacked(parts: list[Array], position: Array, shape: tuple[int, int], transposed: bool) -> Array:
    rows = jax.lax.optimization_barrier(take(jnp.concatenate(parts), position))[:, : shape[not transposed]]
    return (rows.T if transposed else rows).astype(np.int32).ravel()


@compiled
def _in_order(blocks: list[Array], position: Array) -> Array:
    return take(jax.lax.optimization_barrier(jnp.stack(blocks)).ravel(), position).astype(np.int32)

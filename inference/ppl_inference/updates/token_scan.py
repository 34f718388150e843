"""The collapsed scan of a large corpus's tokens, in shards that run side by side."""

import itertools
import math
from collections.abc import Mapping, Sequence
from functools import cached_property, partial
from typing import Any, NamedTuple, Self
from weakref import WeakKeyDictionary

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from scipy import special

from ppl_inference.graph.factor_graph import Graph
from ppl_inference.kernels import wavefront
from ppl_inference.kernels.chunks import lanes_for, rounded_up, take
from ppl_inference.kernels.wavefront import Block, Counts, Priors
from ppl_inference.runtime.cluster import ALONE, Sharing
from ppl_inference.runtime.compiling import compiled
from ppl_inference.runtime.threads import spread
from ppl_inference.updates.elements import Elements
from ppl_inference.updates.meetings import (
    MAX_EMPTY,
    MAX_MEETINGS,
    Meetings,
    Side,
    dealt,
    description,
    sides_of,
)
from ppl_inference.updates.sweep import Sweep
from ppl_inference.updates.thin_tables import is_thin

_SLOTS = (16, 8)
# With fewer tokens where a group meets a part, arranging them takes longer than it saves.
_MIN_MEETING, _MAX_SHARDS = 100, 8
_TOKENS_A_SHARD = 2_000_000


class _Dealt(NamedTuple):
    """A side's rows in groups: each has a flat `position` in the `shape` (shard, slot, place)."""

    shape: tuple[int, int, int]
    position: np.ndarray

    @classmethod
    def of(cls, side: Side, shards: int, slots: int) -> Self:
        groups, places = dealt(side.weights, shards * slots)
        room = rounded_up(int(places.max()) + 1)
        return cls((shards, slots, room), groups.astype(np.int32) * room + places)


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


class TokenScan:
    """Both of the latent's tables are integrated out, so that no sweep needs to draw them.

    Each process has so many `shards` of documents. The vocabulary has as many for each process, and those are passed
    round the processes in every sweep.
    """

    def __init__(
        self,
        graph: Graph,
        name: str,
        sides: Sequence[Side],
        shards: int,
        slots: int,
        sharing: Sharing = ALONE,
    ) -> None:
        self.sites, self.graph, self._sides, self._sharing = (name,), graph, sides, sharing
        self._shards, self._slots = (shards, shards * sharing.size), slots
        self.tables, self.description = [side.table.name for side in sides], description(sides)
        self._with_tables_drawn = Elements(graph, name)
        self._held: WeakKeyDictionary[Sweep, _Held] = WeakKeyDictionary()

    @classmethod
    def of(cls, graph: Graph, name: str, sharing: Sharing = ALONE) -> Self | None:
        """None unless the latent is like LDA's, and has enough documents and words to fill the slots."""
        sides = sides_of(graph, name)
        if sharing.total(not sides) or sides[0].table.name in sharing.tables:
            return None
        documents, words = sides
        words.weights = np.asarray(sharing.summed(words.weights))
        sizes, longest = sharing.each([graph.latents[name].size, documents.weights.max()]).T
        # The most groups that a process can fill on either side.
        room = (1 + MAX_EMPTY) * min((sizes / longest).min(), sizes.mean() / words.weights.max())
        most = min(2 * -(-int(sizes.min()) // (2 * _TOKENS_A_SHARD)), _MAX_SHARDS)
        for shards, slots in itertools.product((*range(most, 0, -2), 1), _SLOTS):
            meetings = (shards * slots) ** 2 * sharing.size
            if shards * slots <= room and meetings <= min(sizes.min() / _MIN_MEETING, MAX_MEETINGS):
                return cls(graph, name, sides, shards, slots, sharing)
        return None

    @cached_property
    def _dealt(self) -> list[_Dealt]:
        return [_Dealt.of(side, shards, self._slots) for side, shards in zip(self._sides, self._shards)]

    @cached_property
    def _meetings(self) -> Meetings:
        documents, words = (
            (one.position // one.shape[2]).astype(np.uint16)[side.row()]
            for one, side in zip(self._dealt, self._sides)
        )
        return Meetings(documents, words, self._shards, self._slots)

    @cached_property
    def _is_even(self) -> bool:
        return not self._sharing.total(not self._meetings.are_even)

    @cached_property
    def _schedule(self) -> _Schedule:
        meetings, length = self._meetings, rounded_up(self._meetings.longest)
        position, rows = meetings.positions(length), []
        for one, side in zip(self._dealt, self._sides):
            room = math.prod(one.shape[1:])
            row = (one.position % room).astype(np.min_scalar_type(max(room, 2**16) - 1))
            rows.append(meetings.laid_out(row[side.row()], position, length, 0, row.dtype))
        blocks = meetings.blocks(*rows)
        return jax.device_put(_Schedule(blocks, position, [one.position for one in self._dealt]))

    def __call__(self, sweep: Sweep) -> None:
        if not self._is_even:
            return self._with_tables_drawn(sweep)
        (name,), schedule, held, sharing = self.sites, self._schedule, self._current(sweep), self._sharing
        masses = _masses(sweep.common_stream(), held.totals, held.priors[1][1])
        for turn in range(sharing.size):
            self._scan_with(sweep, held, masses, (sharing.index + turn) % sharing.size)
            if sharing.cluster:
                self._hand_on(held, turn)
        # The counts of a thin table are mostly zeros, and are not written out unless something asks for them.
        dense = {
            side.table.name: partial(_unpacked, parts, position, side.table.matrix, side.transposed)
            for side, parts, position in zip(self._sides, held.tables, schedule.row_positions)
            if sharing.cluster or not is_thin(self.graph, side.table)
        }
        calls = [partial(_in_order, held.values, schedule.position), *dense.values()]
        latent, *counts = spread(calls, sweep.threaded)
        sweep.set_latent(name, latent)
        sweep.set_counts(dict(zip(dense, counts)))
        sweep.forget(self.tables)
        self._held[sweep] = held._replace(latents=dict(sweep.latents))

    def _scan_with(self, sweep: Sweep, held: _Held, masses: np.ndarray, lot: int) -> None:
        """Every shard of the documents meets each of the vocabulary's shards in one process's `lot`."""
        _, (documents, words), totals, values, ((document_priors, _), (word_priors, prior_totals)) = held
        shards, word_shards = self._shards
        for shift in range(shards):
            partners = [lot * shards + (d + shift) % shards for d in range(shards)]
            pairs = [(d, w, d * word_shards + w) for d, w in enumerate(partners)]
            calls = [
                partial(
                    _scan,
                    sweep.stream(),
                    self._schedule.blocks[block],
                    Counts(documents[d], words[w], totals[w], values[block]),
                    Priors(document_priors[d], word_priors[w], prior_totals[w]),
                    masses[w],
                )
                for d, w, block in pairs
            ]
            for (d, w, block), new in zip(pairs, spread(calls, sweep.threaded)):
                documents[d], words[w], totals[w], values[block] = new

    def _hand_on(self, held: _Held, turn: int) -> None:
        """Every process gets the words' counts as each of the others has left them in this turn."""
        cluster, shards = self._sharing.cluster, self._shards[0]
        assert cluster is not None
        first = (cluster.index + turn) % cluster.size * shards
        # One message, since every exchange makes the processes wait for each other.
        own = [
            np.asarray(array) for arrays in (held.tables[1], held.totals) for array in arrays[first:][:shards]
        ]
        lots = cluster.stacked(np.concatenate([array.ravel().view(np.uint8) for array in own]))
        for index in {*range(cluster.size)} - {cluster.index}:
            parts = np.split(lots[index], np.cumsum([array.nbytes for array in own])[:-1])
            theirs = [part.view(like.dtype).reshape(like.shape).copy() for part, like in zip(parts, own)]
            lot = slice(first := (index + turn) % cluster.size * shards, first + shards)
            held.tables[1][lot], held.totals[lot] = jax.device_put((theirs[:shards], theirs[shards:]))

    def _current(self, sweep: Sweep) -> _Held:
        """What the last sweep left, with whatever other updates have changed since then made anew."""
        (name,), schedule, held = self.sites, self._schedule, self._held.pop(sweep, None)
        changed = {n for n, value in sweep.latents.items() if held is None or held.latents[n] is not value}
        tables, priors, totals = [], [], held.totals if held else []
        for number, (side, layout) in enumerate(zip(self._sides, self._dealt)):
            table, factors = side.table, self.graph.reading(side.table.name)
            if held and not any(term.latent in changed for factor in factors for term in factor.terms):
                tables.append(held.tables[number])
            else:
                counts = sweep.counts([table.name])[table.name]
                parts, sums = _packed(side, layout, counts, self._count_types[number])
                tables.append(parts)
                totals = sums if side.transposed else totals
            if held and table.name in self.graph.priors:
                priors.append(held.priors[number])
            else:
                priors.append(_packed(side, layout, sweep.prior(table.name), jnp.result_type(float)))
        if held and name not in changed:
            return _Held({}, tables, totals, held.values, priors)
        position, length = np.asarray(schedule.position), len(schedule.blocks[0].word)
        blocks = self._meetings.laid_out(sweep.latents[name], position, length, -1, np.int16)
        values = jax.device_put(list(blocks))
        return _Held({}, tables, totals, values, priors)

    @cached_property
    def _count_types(self) -> list[type]:
        """Short counts take half the cache."""
        return [
            np.int16
            if len(self.graph.reading(side.table.name)) == 1 and side.weights.max() < 2**15
            else np.int32
            for side in self._sides
        ]


_scan = compiled(wavefront.scan, donate_argnames="counts", short_rows=True)


def _masses(stream: np.ndarray, totals: Sequence[Array], prior_totals: Sequence[Array]) -> np.ndarray:
    """(shard, slot, lane): a draw of each topic's probability of each part. So few numbers are not worth a kernel."""
    prior, rng = np.array(prior_totals, float), np.random.default_rng(stream)
    shapes = np.where(prior > 0, prior + np.array(totals), 1)
    # A gamma draw with a small shape underflows, and its log does not.
    logs = np.log(rng.standard_gamma(shapes + 1)) - rng.standard_exponential(shapes.shape) / shapes
    masses = special.softmax(np.where(prior > 0, logs, -1e300), axis=(0, 1)) * (prior > 0)
    return masses.astype(prior_totals[0].dtype)


def _packed(side: Side, layout: _Dealt, cells: Array, dtype: Any) -> tuple[list[Array], list[Array]]:
    """Each shard's (row, lane), and each of its groups' totals. One number for all cells stays one number."""
    given, num_values = np.asarray(cells), side.table.matrix[not side.transposed]
    shards, _, room = layout.shape
    rows = np.zeros((math.prod(layout.shape), lanes_for(num_values)) if given.ndim else (0, 0), dtype)
    if given.ndim:
        matrix = given.reshape(side.table.matrix)
        rows[layout.position, :num_values] = matrix.T if side.transposed else matrix
        parts, totals = np.split(rows, shards), rows.reshape(*layout.shape, -1).sum(axis=2)
    else:
        sizes = np.bincount(layout.position // room, minlength=math.prod(layout.shape[:2])).reshape(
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

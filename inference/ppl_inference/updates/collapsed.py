"""Arranging a latent's factors for the collapsed scan in `kernels.collapsed`."""

import math
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from ppl_inference.graph.factor_graph import Factor, Graph, Source, Table, Term
from ppl_inference.kernels import collapsed, streams
from ppl_inference.kernels.chunks import add_at, lanes_for, take, to_lanes
from ppl_inference.kernels.collapsed import Tally
from ppl_inference.kernels.tree import ancestry
from ppl_inference.runtime.compiling import compiled
from ppl_inference.updates import lookups
from ppl_inference.updates.elements import Conditional
from ppl_inference.updates.lookups import Lookup
from ppl_inference.updates.sweep import Sweep

# Elements too long for a window go to windows this many times as wide, one at a time.
_GROWTH = 8
_ROUGH_WINDOWS = 16


def num_windows(cells: int) -> int:
    """Two entries of a window interact if they share a cell, so the test's variance is cells / windows^2."""
    return math.ceil(1.4 * math.sqrt(cells))


class _Packing(NamedTuple):
    """A table transposed, so that a word's counts for all topics are adjacent, each `block` padded to lanes."""

    shape: tuple[int, int]
    block: int

    def packed(self, rows: Array) -> Array:
        return to_lanes(rows.T.reshape(-1, self.block)).ravel()

    def unpacked(self, tally: Array) -> Array:
        return tally.reshape(-1, lanes_for(self.block))[:, : self.block].reshape(self.shape[::-1]).T.ravel()

    def place(self, cell: np.ndarray, total: bool) -> np.ndarray:
        row, value = np.divmod(cell, self.shape[1])
        place = row if total else value * self.shape[0] + row
        return (place // self.block * lanes_for(self.block) + place % self.block).astype(np.int32)


@jax.tree_util.register_dataclass
@dataclass(frozen=True)
class _Part:
    """One factor's entries in one tally. `lookup` runs over the factor's elements, in scan order.

    With `merged`, those elements add up into fewer entries, of which `first` gives each one's first element.
    Otherwise each is an entry, and `first` gives the start of its run in one cell.
    """

    entries: collapsed.Entries
    lookup: Lookup
    first: Any
    merged: Any

    def resolved(self, values: Mapping[str, Array]) -> collapsed.Entries:
        if not self.lookup.terms:
            return self.entries
        cell, weight = self.lookup.resolve(values)
        weight = jnp.ones(len(cell)) if weight is None else weight.astype(float)
        size, repeat = len(self.entries.cell), None
        if self.merged is None:
            earlier = jnp.cumsum(weight.astype(jnp.int32)) - weight.astype(jnp.int32)
            repeat = jnp.pad(earlier - take(earlier, self.first), (0, size - len(cell))).astype(float)
        else:
            cell, weight = take(cell, self.first), add_at(jnp.zeros(len(self.first)), self.merged, weight)
        cell, weight = (jnp.pad(array, (0, size - len(array))) for array in (cell, weight))
        return replace(self.entries, cell=cell, weight=weight, repeat=repeat)


@jax.tree_util.register_dataclass
@dataclass(frozen=True)
class _Scan:
    packings: tuple[tuple[str, _Packing], ...] = field(metadata={"static": True})
    # For each length class: the elements in a window, and its capacity for each part.
    sizes: tuple[tuple[int, tuple[int, ...]], ...] = field(metadata={"static": True})
    corrected: bool = field(metadata={"static": True})
    parts: tuple[_Part, ...]
    order: Any
    rank: Any
    following: Any


class CollapsedScan:
    """`tables` are integrated out. A tree's nodes go by the parity of their depth, so no edge joins two."""

    corrected = True

    def __init__(self, graph: Graph, name: str, tables: Collection[str]) -> None:
        self.sites, self.graph, self.tables = (name,), graph, sorted(tables)
        self.description = f"collapsed scan without {', '.join(self.tables)}, Metropolis-corrected in windows"
        weights = [f.weight for table in tables for f in graph.reading(table) if f.weight is not None]
        self._counts_are_whole = not any((weight % 1).any() for weight in weights)
        self.rest = Conditional(graph, name, skip=lambda factor: factor.source in tables)

    @cached_property
    def _arranged(self) -> tuple[_Scan, list[np.ndarray]]:
        scan, spans = _arrange(self.graph, self.sites[0], self.tables, self.corrected)
        with jax.ensure_compile_time_eval():
            return jax.device_put(scan), spans

    def __call__(self, sweep: Sweep) -> None:
        (name,), (scan, colours) = self.sites, self._arranged
        priors = {table: sweep.prior(table) for table in self.tables}
        for spans in colours:
            base, counts = self.rest.log_weights(sweep), sweep.counts(self.tables)
            needed = {name, *(latent for part in scan.parts for latent in part.lookup.latents)}
            values = {latent: sweep.latents[latent] for latent in needed}
            new, counts = _run(sweep.stream(), scan, spans, name, values, counts, priors, base)
            sweep.set_latent(name, new)
            # Other processes may have changed them too, and fractions would gather rounding errors.
            if sweep.layout.sharing.cluster is None and self._counts_are_whole:
                sweep.set_counts(counts)
        sweep.forget(self.tables)


class RoughScan(CollapsedScan):
    """A few wide windows and no Metropolis test: parallel, but not exact, and so for the warm-up alone."""

    corrected = False


@compiled(static_argnames="name")
def _run(
    stream: Array,
    scan: _Scan,
    spans: Array,
    name: str,
    values: Mapping[str, Array],
    counts: Mapping[str, Array],
    priors: Mapping[str, Array],
    base: Array,
) -> tuple[Array, dict[str, Array]]:
    tallies: dict[Tally, Array] = {}
    masses: dict[Tally, Array] = {}
    for table, packing in scan.packings:
        rows, prior = counts[table].reshape(packing.shape), priors[table]
        tallies |= {
            Tally(table, False): packing.packed(rows),
            Tally(table, True): packing.packed(rows.sum(axis=1, keepdims=True)),
        }
        masses[Tally(table, False)] = packing.packed(prior) if prior.ndim else prior
        masses[Tally(table, True)] = (
            packing.packed(prior.sum(axis=1, keepdims=True)) if prior.ndim else prior * rows.shape[1]
        )
    entries = [part.resolved(values) for part in scan.parts]
    padding = max(width for width, _ in scan.sizes)
    current = jnp.pad(take(values[name], scan.order), (0, padding))
    base = take(base, jax.lax.optimization_barrier(jnp.pad(scan.order, (0, padding))))
    state: Mapping[Tally, Array] = tallies
    for number, (span, sizes) in enumerate(zip(spans, scan.sizes)):
        arguments = (state, masses, entries, base, current, scan.following, (span[0], span[1]), sizes)
        state, current = collapsed.scan(streams.inner(stream, number), *arguments, scan.corrected)
    new_counts = {table: packing.unpacked(state[Tally(table, False)]) for table, packing in scan.packings}
    return take(current, scan.rank), new_counts


def _arrange(
    graph: Graph, name: str, tables: Sequence[str], corrected: bool
) -> tuple[_Scan, list[np.ndarray]]:
    """The scan, and for each colour the span of elements in each length class."""
    latent = graph.latents[name]
    size, pairs = latent.size, [(f, term) for f, term in graph.touching(name) if f.source in tables]
    cells = sum(min(graph.sources[t].size, sum(map(len, graph.reading(t)))) for t in tables)
    width = -(-size // (num_windows(cells) if corrected else _ROUGH_WINDOWS))

    lengths = np.stack([np.bincount(term.element, minlength=size) for _, term in pairs])
    typical = np.ceil(1.1 * width * lengths.mean(axis=1))
    capacity = np.maximum(typical, np.minimum(lengths.max(axis=1), 256)).astype(int)
    ratio = (lengths / capacity[:, None]).max(axis=0).clip(1)
    level = np.ceil(np.log(ratio) / np.log(_GROWTH) - 1e-9).astype(int)
    levels = np.unique(level)
    colour = np.zeros(size, int) if latent.tree is None else ancestry.depths(latent.tree.parents) % 2
    block = colour * len(levels) + np.searchsorted(levels, level)
    shuffle = np.random.default_rng(0).permutation(size)  # neighbours share too many words
    order = shuffle[np.argsort(block[shuffle], kind="stable")].astype(np.int32)
    rank = np.empty_like(order)
    rank[order] = np.arange(size)
    edges = np.searchsorted(block[order], np.arange((colour.max() + 1) * len(levels) + 1)).astype(np.int32)
    spans = np.stack([edges[:-1], edges[1:]], axis=1).reshape(-1, len(levels), 2)

    following = np.arange(size + 1) + np.append(np.where(level[order] == 0, width, 1), 1)
    for length, room in zip(lengths, capacity):
        starts = np.concatenate([[0], np.cumsum(length[order])])
        following = np.minimum(following, np.searchsorted(starts, starts + room, side="right") - 1)
    following = np.maximum(following, np.arange(size + 1) + 1).clip(max=size).astype(np.int32)

    packings = {table: _packing(graph.tables[table], latent.num_values, pairs) for table in tables}
    parts = [
        part for factor, term in pairs for part in _parts(graph, factor, term, rank, packings[factor.source])
    ]
    sizes = []
    for number in range(len(levels)):
        members = np.flatnonzero(np.searchsorted(levels, level[order]) == number)
        needs = [
            (part.entries.starts[following[members]] - part.entries.starts[members]).max() for part in parts
        ]
        sizes.append((width if levels[number] == 0 else 1, tuple(max(int(need), 1) for need in needs)))
    padding = np.max([capacities for _, capacities in sizes], axis=0)
    padded = tuple(_padded(part, int(extra), width) for part, extra in zip(parts, padding))
    return _Scan(tuple(packings.items()), tuple(sizes), corrected, padded, order, rank, following), list(
        spans
    )


def _packing(table: Table, num_values: int, pairs: Sequence[tuple[Factor, Term]]) -> _Packing:
    """In blocks only if, in every factor, the latent alone picks within a block of rows."""
    block = table.width * num_values

    def is_whole(factor: Factor, updated: Term) -> bool:
        rest = [factor.offset, *(term.step for term in factor.terms if term is not updated)]
        return updated.step.max() < block and all((cells % block < table.width).all() for cells in rest)

    whole = table.rows % num_values == 0 and all(
        is_whole(*pair) for pair in pairs if pair[0].source == table.name
    )
    return _Packing(table.matrix, num_values if whole else 1)


def _parts(graph: Graph, factor: Factor, updated: Term, rank: np.ndarray, packing: _Packing) -> list[_Part]:
    source: Source = graph.sources[factor.source]
    sizes = {name: latent.size for name, latent in graph.latents.items()}
    others = [term for term in factor.terms if term is not updated]
    owner = rank[updated.element]
    # Sorted by element, then by whatever else decides the row, then by cell.
    deciding = [term.element for term in others if term.moves]
    order = np.argsort(owner.astype(np.int64) * source.size + factor.offset, kind="stable")
    if deciding:
        order = np.lexsort((factor.offset, *deciding, owner))
    owner, offset = owner[order], factor.offset[order]
    others = [replace(term, element=term.element[order]) for term in others]
    weight = None if factor.weight is None else factor.weight[order]

    def part(tally: Tally, sign: int, merge: bool) -> _Part:
        place = partial(packing.place, total=sign < 0)
        cell, step = place(offset), place(updated.step)
        keys = [owner, cell, *(term.element for term in others if place(term.step).any())]
        begins = np.concatenate([[True], np.any([key[1:] != key[:-1] for key in keys], axis=0)])
        first, run = np.flatnonzero(begins).astype(np.int32), np.cumsum(begins, dtype=np.int32) - 1
        lookup = lookups.lookup(
            cell, [replace(term, step=place(term.step)) for term in others], weight, sizes
        )
        merge = merge and (weight is not None or len(first) < len(cell))  # single counts need only a log
        if merge:
            columns = (owner[first], cell[first], np.bincount(run, weight).astype(np.float32), None)
        else:
            repeat = (np.arange(len(cell)) - first[run]).astype(np.float32)
            columns = (owner, cell, np.ones(len(cell), np.float32), repeat)
        starts = lookups.segments(columns[0], len(rank))[1]
        contiguous = (
            packing.block == len(step)
            and np.array_equal(step, np.arange(len(step)))
            and updated.step.max() >= source.width
        )
        entries = collapsed.Entries(tally, sign, contiguous, starts, *columns, step, updated.allowed)
        if not others:
            return _Part(entries, Lookup(None, (), None), None, None)
        return _Part(entries, lookup, first if merge else first[run], run if merge else None)

    return [part(Tally(source.name, False), 1, weight is not None), part(Tally(source.name, True), -1, True)]


def _padded(part: _Part, extra: int, width: int) -> _Part:
    entries = part.entries
    columns = {name: getattr(entries, name) for name in ("owner", "cell", "weight", "repeat")}
    columns = {name: None if array is None else np.pad(array, (0, extra)) for name, array in columns.items()}
    starts = np.pad(entries.starts, (0, width), mode="edge")
    return replace(part, entries=replace(entries, starts=starts, **columns))

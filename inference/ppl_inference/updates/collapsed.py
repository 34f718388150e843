"""Arranging a latent's factors for the collapsed scans in `kernels.collapsed`."""

from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from ppl_inference.graph.factor_graph import Factor, Graph, Table, Term
from ppl_inference.kernels import collapsed
from ppl_inference.kernels.chunks import add_at, lanes_for, take, to_lanes
from ppl_inference.kernels.collapsed import Entries, Kind, Priors
from ppl_inference.kernels.tree import ancestry
from ppl_inference.runtime.compiling import compiled
from ppl_inference.updates import lookups
from ppl_inference.updates.elements import Conditional
from ppl_inference.updates.lookups import Lookup
from ppl_inference.updates.sweep import Sweep

_ROUGH_WINDOWS = 16
# A product of so many masses stays in the range of float32, if no prior but 0 is smaller than this.
_GROUP, _LEAST_PRIOR = 4, 1e-9


class _Tally(NamedTuple):
    """The counts of a table's cells, or of its row totals."""

    table: str
    of_totals: bool


class _Packing(NamedTuple):
    """A table transposed, so that a word's counts for all topics are adjacent, each `block` padded to lanes."""

    shape: tuple[int, int]
    block: int

    def packed(self, rows: Array) -> Array:
        return to_lanes(rows.T.reshape(-1, self.block)).ravel()

    def unpacked(self, tally: Array) -> Array:
        return tally.reshape(-1, lanes_for(self.block))[:, : self.block].reshape(self.shape[::-1]).T.ravel()

    def size(self, total: bool) -> int:
        return self.shape[0] * (1 if total else self.shape[1]) // self.block * lanes_for(self.block)

    def place(self, cell: np.ndarray, total: bool) -> np.ndarray:
        row, value = np.divmod(cell, self.shape[1])
        place = row if total else value * self.shape[0] + row
        return (place // self.block * lanes_for(self.block) + place % self.block).astype(np.int32)


@jax.tree_util.register_dataclass
@dataclass(frozen=True)
class _Varying:
    """Entries that depend on other latents, at their `places`. `lookup` runs over a factor's elements, in scan order.

    With `merged`, those elements add up into fewer entries, of which `first` gives each one's first element.
    Otherwise each is an entry, and `first` gives the start of its run in one cell.
    """

    lookup: Lookup
    first: Any
    merged: Any
    places: Any = None

    def resolved(self, entries: Entries, values: Mapping[str, Array]) -> Entries:
        cell, weight = self.lookup.resolve(values)
        weight = jnp.ones(len(cell), jnp.int32) if weight is None else weight.astype(entries.weight.dtype)
        if self.merged is None:
            earlier = jnp.cumsum(weight.astype(jnp.int32)) - weight.astype(jnp.int32)
            columns = {"cell": cell, "weight": weight, "repeat": earlier - take(earlier, self.first)}
        else:
            totals = add_at(jnp.zeros(len(self.first), weight.dtype), self.merged, weight)
            columns = {"cell": take(cell, self.first), "weight": totals}
        olds = {name: getattr(entries, name) for name in columns}
        return replace(
            entries, **{n: old.at[self.places].set(columns[n].astype(old.dtype)) for n, old in olds.items()}
        )


class _Part(NamedTuple):
    """One factor's entries in one tally, on the host."""

    tally: _Tally
    kind: Kind
    step: np.ndarray
    allowed: np.ndarray
    owner: np.ndarray
    columns: tuple[Any, Any, Any]  # cell, weight and repeat
    varying: _Varying | None


@jax.tree_util.register_dataclass
@dataclass(frozen=True)
class _Scan:
    packings: tuple[tuple[str, _Packing], ...] = field(metadata={"static": True})
    tallies: tuple[_Tally, ...] = field(metadata={"static": True})  # of each kind of entry
    tested: bool = field(metadata={"static": True})
    window: tuple[int, int] | None = field(metadata={"static": True})  # of a rough scan
    entries: Entries
    varying: list[_Varying]
    order: Any
    rank: Any


class CollapsedScan:
    """`tables` are integrated out. A tree's nodes go by the parity of their depth, so no edge joins two."""

    is_exact = True

    def __init__(self, graph: Graph, name: str, tables: Collection[str]) -> None:
        self.sites, self.graph, self.tables = (name,), graph, sorted(tables)
        self.description = f"collapsed scan without {', '.join(self.tables)}, one element at a time"
        weights = [f.weight for table in tables for f in graph.reading(table) if f.weight is not None]
        self._counts_are_whole = not any((weight % 1).any() for weight in weights)
        self.rest = Conditional(graph, name, skip=lambda factor: factor.source in tables)

    @cached_property
    def _arranged(self) -> tuple[_Scan, np.ndarray]:
        scan, spans = _arrange(self.graph, self.sites[0], self.tables, self.is_exact)
        with jax.ensure_compile_time_eval():
            return jax.device_put(scan), spans

    def __call__(self, sweep: Sweep) -> None:
        (name,), (scan, spans) = self.sites, self._arranged
        priors = {table: sweep.prior(table) for table in self.tables}
        needed = {name, *(latent for part in scan.varying for latent in part.lookup.latents)}
        for span in spans:
            base, counts = self.rest.log_weights(sweep), sweep.counts(self.tables)
            values = {latent: sweep.latents[latent] for latent in needed}
            new, counts = _run(sweep.stream(), scan, span, name, values, counts, priors, base)
            sweep.set_latent(name, new)
            # Other processes may have changed them too, and fractions would gather rounding errors.
            if sweep.layout.sharing.cluster is None and self._counts_are_whole:
                sweep.set_counts(counts)
        sweep.forget(self.tables)


class RoughScan(CollapsedScan):
    """A few wide windows of elements at a time: parallel, but not exact, and so for the warm-up alone."""

    is_exact = False


@compiled(static_argnames="name", short_rows=True)
def _run(
    stream: Array,
    scan: _Scan,
    span: Array,
    name: str,
    values: Mapping[str, Array],
    counts: Mapping[str, Array],
    priors: Mapping[str, Array],
    base: Array,
) -> tuple[Array, dict[str, Array]]:
    tallies: dict[_Tally, Array] = {}
    masses: dict[_Tally, Array] = {}
    for table, packing in scan.packings:
        rows, prior = counts[table].reshape(packing.shape), jnp.asarray(priors[table], base.dtype)
        cells, totals = _Tally(table, False), _Tally(table, True)
        tallies |= {cells: packing.packed(rows), totals: packing.packed(rows.sum(axis=1, keepdims=True))}
        masses[cells] = packing.packed(prior) if prior.ndim else prior
        masses[totals] = (
            packing.packed(prior.sum(axis=1, keepdims=True)) if prior.ndim else prior * rows.shape[1]
        )
    spare = jnp.zeros(base.shape[1], jnp.int32)  # a row of lanes may reach past the last tally
    by_cell = [jnp.broadcast_to(masses[tally], array.shape) for tally, array in tallies.items()]
    by_kind = [None if masses[tally].ndim else masses[tally] for tally in scan.tallies]
    entries = scan.entries
    for part in scan.varying:
        entries = part.resolved(entries, values)
    state = (jnp.concatenate([*tallies.values(), spare]), Priors(jnp.concatenate([*by_cell, spare]), by_kind))
    arguments = (stream, *state, entries, base, scan.order, take(values[name], scan.order), span)
    if scan.window is None:
        flat, current = collapsed.exact_scan(*arguments, scan.tested)
    else:
        flat, current = collapsed.rough_scan(*arguments, scan.window)
    firsts = _firsts(dict(scan.packings))
    new_counts = {
        table: packing.unpacked(flat[firsts[_Tally(table, False)] :][: packing.size(False)])
        for table, packing in scan.packings
    }
    return take(current, scan.rank), {n: new.astype(counts[n].dtype) for n, new in new_counts.items()}


def _firsts(packings: Mapping[str, _Packing]) -> dict[_Tally, int]:
    """Where each tally begins in the array of all counts."""
    sizes = {_Tally(n, total): one.size(total) for n, one in packings.items() for total in (False, True)}
    return dict(zip(sizes, np.cumsum([0, *sizes.values()]).tolist()))


def _arrange(graph: Graph, name: str, tables: Sequence[str], is_exact: bool) -> tuple[_Scan, np.ndarray]:
    """The scan, and the span of elements of each colour."""
    latent = graph.latents[name]
    size, pairs = latent.size, [(f, term) for f, term in graph.touching(name) if f.source in tables]
    colour = np.zeros(size, int) if latent.tree is None else ancestry.depths(latent.tree.parents) % 2
    # Neighbours share words. That keeps their counts in the cache, but would spoil a rough scan's windows.
    order = np.arange(size) if is_exact else np.random.default_rng(0).permutation(size)
    order = order[np.argsort(colour[order], kind="stable")]
    rank = lookups.placed(np.arange(size), order, size, 0)
    edges = np.searchsorted(colour[order], np.arange(colour.max() + 2)).astype(np.int32)
    spans = np.stack([edges[:-1], edges[1:]], axis=1)

    packings = {table: _packing(graph.tables[table], latent.num_values, pairs) for table in tables}
    parts = [part for factor, term in pairs for part in _parts(graph, factor, term, rank, packings)]
    numbers = np.stack([np.bincount(part.owner, minlength=size) for part in parts], axis=1)
    starts = np.append(0, np.cumsum(numbers)).astype(np.int32)
    window = None
    if not is_exact:
        width = -(-size // _ROUGH_WINDOWS)
        cuts = np.concatenate([np.arange(*span, width) for span in spans])
        window = (width, max(int(np.diff(starts[np.append(cuts, size) * len(parts)]).max()), 1))
    more_elements, more_entries = window or (0, _GROUP)
    entries, varying = _interleaved(parts, starts, more_entries)
    # Entries meet unseen if two factors read one table, or if other latents choose their cells.
    tested = len({factor.source for factor, _ in pairs}) < len(pairs) or any(
        other.moves and not _is_one_each(other.element, term.element, size)
        for factor, term in pairs
        for other in factor.terms
        if other is not term
    )
    order = np.pad(order, (0, more_elements)).astype(np.int32)
    tallies = tuple(part.tally for part in parts)
    return _Scan(tuple(packings.items()), tallies, tested, window, entries, varying, order, rank), spans


def _is_one_each(values: np.ndarray, owner: np.ndarray, size: int) -> bool:
    return np.array_equal(lookups.placed(values, owner, size, 0)[owner], values)


def _interleaved(parts: Sequence[_Part], starts: np.ndarray, extra: int) -> tuple[Entries, list[_Varying]]:
    is_whole = all(np.issubdtype(np.result_type(part.columns[1]), np.integer) for part in parts)
    types = (
        np.int8 if len(parts) < 128 else np.int32,
        np.int32,
        np.int32 if is_whole else np.float32,
        np.float32,
    )
    columns, varying = [np.zeros(starts[-1] + extra, dtype) for dtype in types], []
    for number, part in enumerate(parts):
        own = starts[number : -1 : len(parts)]
        lengths = starts[number + 1 :: len(parts)] - own
        shifts = own - (np.cumsum(lengths, dtype=np.int32) - lengths)
        places = np.arange(len(part.owner), dtype=np.int32) + np.repeat(shifts, lengths)
        for column, values in zip(columns, (number, *part.columns)):
            column[places] = values
        varying += [replace(part.varying, places=places)] if part.varying else []
    padding = ((0, 0), (0, lanes_for(len(parts[0].step)) - len(parts[0].step)))
    by_kind = (np.pad(np.stack(rows), padding) for rows in zip(*((p.step, p.allowed) for p in parts)))
    return Entries(tuple(part.kind for part in parts), starts, *columns, *by_kind), varying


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


def _parts(
    graph: Graph, factor: Factor, updated: Term, rank: np.ndarray, packings: Mapping[str, _Packing]
) -> Iterator[_Part]:
    source, prior = graph.tables[factor.source], graph.priors.get(factor.source)
    sizes = {name: latent.size for name, latent in graph.latents.items()}
    others = [term for term in factor.terms if term is not updated]
    owner = rank[updated.element]
    # Sorted by element, then by whatever else decides the row, then by cell.
    if deciding := [term.element for term in others if term.moves]:
        order = np.lexsort((factor.offset, *deciding, owner))
    else:
        order = np.argsort(owner.astype(np.int64) * source.size + factor.offset)
    owner, offset = owner[order], factor.offset[order]
    others = [replace(term, element=term.element[order]) for term in others]
    weight = None if factor.weight is None else factor.weight[order]
    allowed = np.ones(len(updated.step), bool) if updated.allowed is None else updated.allowed
    is_safe = prior is not None and np.min(prior, where=prior > 0, initial=1) >= _LEAST_PRIOR

    for tally in (_Tally(source.name, False), _Tally(source.name, True)):
        place = partial(packings[source.name].place, total=tally.of_totals)
        cell, step = place(offset) + np.int32(_firsts(packings)[tally]), place(updated.step)
        keys = [owner, cell, *(term.element for term in others if place(term.step).any())]
        begins = np.concatenate([[True], np.any([key[1:] != key[:-1] for key in keys], axis=0)])
        first, run = np.flatnonzero(begins).astype(np.int32), np.cumsum(begins, dtype=np.int32) - 1
        # Single counts need only a product, and not a rising factorial.
        merge = weight is not None or (tally.of_totals and len(first) < len(cell))
        group = 0 if merge else _GROUP if is_safe and not updated.is_aligned else 1
        contiguous = np.array_equal(step, np.arange(len(step)))
        has_rows = contiguous and packings[source.name].block == len(step)
        kind = Kind(-1 if tally.of_totals else 1, contiguous, updated.allowed is not None, group, has_rows)
        varying = None
        if others:
            lookup = lookups.lookup(cell, [replace(t, step=place(t.step)) for t in others], weight, sizes)
            varying = _Varying(lookup, first, run) if merge else _Varying(lookup, first[run], None)
        if merge:
            own, columns = owner[first], (cell[first], np.bincount(run, weight), 0)
        else:
            own, columns = owner, (cell, 1, np.arange(len(cell), dtype=np.int32) - first[run])
        yield _Part(tally, kind, step, allowed, own, columns, varying)

"""Summing out a latent of which each element is independent given the tables, as a token's topic is.

Elements that read the same rows are merged, and their posteriors are never stored.
"""

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import partial, reduce
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from ppl_inference.graph.factor_graph import Factor, Graph, Term
from ppl_inference.kernels import dirichlet, native
from ppl_inference.kernels.chunks import add_at, chunk_size, lanes_for, take, to_lanes
from ppl_inference.kernels.left_out import product_and_total, without_own_count
from ppl_inference.runtime.compiling import compiled, is_nested
from ppl_inference.runtime.heap import trim_heap
from ppl_inference.runtime.threads import num_shards, spread
from ppl_inference.updates import lookups

_MIN_ELEMENTS = 512
_MERGED_AT_ONCE = 2**23


@jax.tree_util.register_dataclass
@dataclass(frozen=True)
class _Side:
    """One factor: the cells `base[row] + step[value]`. A row past the last says nothing."""

    source: str = field(metadata={"static": True})
    shape: tuple[int, int] = field(metadata={"static": True})
    counted: bool = field(metadata={"static": True})
    # Whether the source's row changes with the factor's row, and with the value.
    varies: tuple[bool, bool] = field(metadata={"static": True})
    # Where the cells are the whole source: whether they are its transpose. Copying is quicker than indexing.
    transposed: bool | None = field(metadata={"static": True})
    base: Any
    step: Any

    @property
    def cells(self) -> Array:
        return self.base[:, None] + self.step

    def read(self, flat: Array) -> Array:
        """(row, value)."""
        if self.transposed is None:
            return take(flat, self.cells)
        return flat.reshape(self.shape).T if self.transposed else flat.reshape(self.shape)

    def written(self, rows: Array) -> Array:
        """The flat source, with these in its cells."""
        if self.transposed is None:
            return add_at(jnp.zeros(math.prod(self.shape)), self.cells, rows)
        return (rows.T if self.transposed else rows).ravel()


class _Table(NamedTuple):
    probability: Array
    # For a source whose own count is left out: what one count adds, and the prior's share of `probability`.
    unit: Array | None
    prior: Array | None
    shift: Array | None  # the log of what each row was divided by


@jax.tree_util.register_dataclass
@dataclass(frozen=True)
class SummedOut:
    work: int = field(metadata={"static": True})  # in merged elements x lanes, with their padding
    sides: list[_Side]
    shards: list[list[Array]]
    held: list[_Table | None]  # the tables of the sides that are not counted

    @classmethod
    def of(cls, graph: Graph, name: str, held: Mapping[str, Callable[[], Any]]) -> "SummedOut":
        """`held` gives the logs of the sources that never change, and whose counts are not wanted."""
        latent = graph.latents[name]
        trim = trim_heap if latent.size > _MERGED_AT_ONCE else lambda: None
        trim()
        sides, rows = zip(*(_side(graph, *pair, pair[0].source not in held) for pair in graph.touching(name)))
        pieces = _merged_in_pieces(rows, [len(side.base) + 1 for side in sides])
        del rows
        length = sum(len(piece[-1]) for piece in pieces)
        shape = _chunked(length, lanes_for(latent.num_values), sum(len(s.base) for s in sides if s.counted))
        arrays, narrowed = [], list(sides)
        for number in range(len(sides) + 1):  # an array at a time, so that no more than one is held twice
            array = np.concatenate([piece.pop(0) for piece in pieces])
            if number < len(sides):
                narrowed[number], array = _narrowed(sides[number], array, math.prod(shape))
            size = math.prod(shape[1:])
            parts = [array[start : start + size] for start in range(0, math.prod(shape), size)]
            arrays.append([jax.device_put(np.pad(p, (0, size - len(p))).reshape(shape[1:])) for p in parts])
            del array, parts
            trim()
        sides = tuple(narrowed)
        tables = [None if side.counted else _held_table(side, held[side.source]()) for side in sides]
        work = math.prod(shape) * lanes_for(latent.num_values)
        return jax.device_put(cls(work, list(sides), [list(shard) for shard in zip(*arrays)], tables))

    @property
    def sources(self) -> list[str]:
        """Those that are counted."""
        return [side.source for side in self.sides if side.counted]

    def expect(
        self,
        logs: Mapping[str, Array],
        masses: Mapping[str, tuple[Array, Array]],
        update_without: bool = True,
    ) -> tuple[dict[str, Array], list[Array]]:
        """Expected counts, and terms of the log-likelihood: plain, and with each element's own count left out.

        `masses` holds (prior, counts) for the tables to leave it out of. With `update_without`, the counts come
        from those leave-one-out posteriors, as in CVB0, but with the own count estimated from the tables.
        """
        tables = _tables(self.sides, self.held, logs, masses)
        counted = tuple(side.counted for side in self.sides)
        parts = spread(
            [partial(_pass, tables, shard, counted, update_without) for shard in self.shards], not is_nested()
        )
        return _collected(self.sides, tables, parts)


def _side(graph: Graph, factor: Factor, term: Term, counted: bool) -> tuple[_Side, np.ndarray]:
    """With the row of each of the latent's elements."""
    source, size = graph.sources[factor.source], graph.latents[term.latent].size
    base, row = lookups.rows_of(factor, source)
    if not lookups.is_identity(term.element, size):
        row = lookups.placed(row, term.element, size, len(base))
    by_row = len(factor) < size or bool(np.ptp(base // source.width))
    varies = (by_row, bool((term.step >= source.width).any()))
    along = (np.arange(source.rows) * source.width, np.arange(source.width))
    is_whole = [all(map(np.array_equal, pair, along)) for pair in ((base, term.step), (term.step, base))]
    transposed = is_whole[1] if counted and any(is_whole) else None
    return _Side(source.name, source.matrix, counted, varies, transposed, base, term.step), row


def _chunked(length: int, lanes: int, rows: int) -> tuple[int, int, int]:
    """(shard, chunk, element). Small inputs get one of a few shapes, so that a new post compiles nothing."""
    rounded = max(2 ** (length - 1).bit_length(), _MIN_ELEMENTS)
    # Each shard has its own counts of all rows, which must not cost more than its elements do.
    shards = min(num_shards(length * lanes // 16), 2 * max(length // (24 * rows + 1), 1))
    size = min(chunk_size(lanes), max(rounded // 16, _MIN_ELEMENTS))
    return shards, -(-(rounded if rounded <= 16 * _MIN_ELEMENTS else length) // (size * shards)), size


def _narrowed(side: _Side, row: np.ndarray, size: int) -> tuple[_Side, np.ndarray]:
    """A held side with a row for each of `size` elements, if those are fewer than its own rows."""
    if side.counted or len(side.base) <= size:
        return side, row
    base = np.pad(side.base.take(row, mode="clip"), (0, size - len(row)))
    return replace(side, base=base), np.where(row < len(side.base), np.arange(len(row), dtype=np.int32), size)


def _merged_in_pieces(rows: Sequence[np.ndarray], sizes: list[int]) -> list[list[np.ndarray]]:
    """Each piece's rows and repeats. Sorting all elements at once would take 30 bytes for each."""
    starts = range(0, len(rows[0]), _MERGED_AT_ONCE)
    pieces = (_merged([row[start : start + _MERGED_AT_ONCE] for row in rows], sizes) for start in starts)
    return [[*merged, repeats] for merged, repeats in pieces]


def _merged(rows: Sequence[np.ndarray], sizes: list[int]) -> tuple[list[np.ndarray], np.ndarray]:
    """The distinct combinations of rows, and how often each occurs, without the one that says nothing."""
    if math.prod(sizes) >= 2**63:
        columns, repeats = np.unique(np.stack(rows), axis=1, return_counts=True)
        distinct = list(columns)
    else:
        keys = np.zeros(len(rows[0]), np.int32 if math.prod(sizes) < 2**31 else np.int64)
        for row, size in zip(rows, sizes):
            keys *= size
            keys += row
        (keys, repeats), distinct = np.unique(keys, return_counts=True), []
        for size in reversed(sizes):
            keys, row = (rest := keys // size), keys - rest * size
            distinct.insert(0, row)
    silent = all(row[-1] == size - 1 for row, size in zip(distinct, sizes))
    keep = slice(len(repeats) - silent)
    return [row[keep].astype(np.int32) for row in distinct], repeats[keep].astype(np.float32)


def _padded(rows: Array, fill: float) -> Array:
    return to_lanes(jnp.pad(rows, ((0, 1), (0, 0)), constant_values=fill))


def _from_logs(side: _Side, logs: Array) -> _Table:
    rows = side.read(logs)
    shift = jnp.nan_to_num(rows.max(axis=1), neginf=0)
    return _Table(_padded(jnp.exp(rows - shift[:, None]), 1), None, None, shift)


def _from_mass(side: _Side, prior: Array, counts: Array) -> _Table:
    mass = dirichlet.posterior(prior, counts.reshape(side.shape))
    inverse = 1 / mass.sum(axis=1)
    probability = _padded(side.read((mass * inverse[:, None]).ravel()), 1)
    by_row, by_value = side.varies
    unit = take(inverse, side.cells[: None if by_row else 1, : None if by_value else 1] // side.shape[1])
    unit = jnp.pad(unit, ((0, int(by_row)), (0, (probability.shape[1] - len(side.step)) * by_value)))
    prior = _padded(side.read(prior.ravel()), 0) if prior.ndim else prior.reshape(1, 1)
    return _Table(probability, unit, prior, None)


_held_table = compiled(_from_logs)


@compiled
def _tables(
    sides: Sequence[_Side],
    held: Sequence[_Table | None],
    logs: Mapping[str, Array],
    masses: Mapping[str, Any],
) -> list[_Table]:
    def table(side: _Side) -> _Table:
        name = side.source
        return _from_mass(side, *masses[name]) if name in masses else _from_logs(side, logs[name])

    return [table(side) if kept is None else kept for side, kept in zip(sides, held)]


@compiled(static_argnames="counted", short_rows=True)
def _pass(
    tables: Sequence[_Table], shard: Sequence[Array], counted: tuple[bool, ...], update_without: Any
) -> Any:
    columns = [column.reshape(-1, native.step_size(column.shape[1])) for column in shard]

    def rows_at(array: Array, row: Array) -> Array:
        return array if len(array) == 1 else take(array, row)

    def left_out(table: _Table, row: Array, share: Array) -> Array:
        # Without the barrier, XLA would keep the rows from their first use, and copy them cell by cell.
        factor = take(*lax.optimization_barrier((table.probability, row)))
        if table.unit is None or table.prior is None:
            return factor
        return without_own_count(factor, share, rows_at(table.unit, row), rows_at(table.prior, row))

    @native.fused
    def expected_in(step: Array) -> tuple[list[Array], Array, Array, Array]:
        *rows, repeats = [native.at(column, step) for column in columns]
        rows = lax.optimization_barrier([*map(native.unsigned, rows)])
        used = without = plain = product_and_total([take(t.probability, row) for t, row in zip(tables, rows)])
        if any(table.unit is not None for table in tables):
            share = plain[0] * lax.optimization_barrier(1 / plain[1])[:, None]
            without = product_and_total([left_out(*pair, share) for pair in zip(tables, rows)])
            product, total = (jnp.where(update_without, *pair) for pair in zip(without, plain))
            used = native.vectorised(product), total
        scores = (jnp.log(jnp.stack([plain[1], without[1]])) * repeats).sum(axis=1)
        return rows, used[0], repeats / used[1], scores

    def visit(step: Array, state: Any) -> Any:
        rows, weights, scale, scores = expected_in(step)
        return native.add_rows(state[0], rows, weights, scale), native.put(state[1], step, scores)

    counts = [jnp.zeros_like(table.probability) if count else None for table, count in zip(tables, counted)]
    start = (counts, jnp.zeros((len(columns[0]), 2)))
    return native.fused(lambda start: lax.fori_loop(0, len(columns[0]), visit, start))(start)


@compiled
def _collected(sides: Sequence[_Side], tables: Sequence[_Table], parts: Sequence[Any]) -> Any:
    counts: dict[str, Array] = {}
    shifts = []
    for number, (side, table) in enumerate(zip(sides, tables)):
        if side.counted:
            rows = reduce(jnp.add, (part[0][number] for part in parts))[:-1, : len(side.step)]
            counts[side.source] = counts.get(side.source, 0) + side.written(rows)
            shifts += [] if table.shift is None else [rows.sum(axis=1) * table.shift]
    scores = jnp.concatenate([part[1] for part in parts])
    return counts, [jnp.concatenate([scores[:, column], *shifts]) for column in range(2)]

"""Laying a small graph's tables and latents out for `kernels.stacked`."""

import math
from collections import deque
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property, partial
from typing import Any

import jax
import numpy as np
from jax import Array

from ppl_inference.graph.factor_graph import Graph, Table
from ppl_inference.kernels import stacked, streams
from ppl_inference.kernels.chunks import LANES, lanes_for
from ppl_inference.kernels.stacked import MAX_ELEMENTS, MAX_ROWS, MAX_RUNS, SILENT, Shard, Stack
from ppl_inference.runtime import hardware
from ppl_inference.runtime.compiling import compiled, is_nested
from ppl_inference.runtime.threads import spread

# With more values, a fit takes so long that compiling for its own shapes pays. More factors could underflow.
_MAX_VALUES, _MAX_FACTORS = 64, 4
_NUM_SHARDS = 2
_MIN_THREADED = 20_000

mean_tables = compiled(stacked.mean_tables, short_rows=True, donate_argnames="out")
_draw_values = compiled(stacked.draw_values, short_rows=True, donate_argnames="out")


class Recycling:
    """A kernel whose first argument is the memory for its results. The last `kept` results are valid.

    Fresh memory of a stack's size would cost more, in page faults, than the kernel's own work.
    """

    def __init__(self, kernel: Callable[..., Any], like: Any, kept: int = 2) -> None:
        self._kernel, self._like, self._kept = kernel, like, kept
        self._results: deque[Any] = deque()

    def __call__(self, *arguments: Any) -> Any:
        if len(self._results) == self._kept:
            out = self._results.popleft()
        else:
            out = jax.device_put(jax.tree.map(lambda like: np.zeros(like.shape, like.dtype), self._like))
        self._results.append(self._kernel(out, *arguments))
        return self._results[-1]


@dataclass(frozen=True)
class Place:
    """Where a table lies in the stack. Its cells are (before, value, after), and the stack has the value last."""

    table: Table
    shape: tuple[int, int, int]
    first_row: int
    first_run: int

    @property
    def rows(self) -> slice:
        return slice(self.first_row, self.first_row + self.shape[0] * self.shape[2])

    @property
    def runs(self) -> slice:
        """There are none if the table's own rows lie across the lanes."""
        return slice(self.first_run, self.first_run + self.table.rows // self.shape[1] * (not self.is_across))

    @property
    def is_across(self) -> bool:
        return self.shape[2] == 1

    def row_of(self, offset: np.ndarray) -> np.ndarray:
        _, values, after = self.shape
        return self.first_row + offset // (values * after) * after + offset % after

    def stacked(self, cells: Any) -> np.ndarray:
        """(row of the stack, value), from the table's own order."""
        return np.reshape(cells, self.shape).transpose(0, 2, 1).reshape(-1, self.shape[1])

    def cells(self, stack: np.ndarray) -> np.ndarray:
        """The table's part of an array of (row, lane), flat and in its own order."""
        before, values, after = self.shape
        return stack[self.rows, :values].reshape(before, after, values).transpose(0, 2, 1).flatten()


@dataclass(frozen=True, eq=False)
class Stacking:
    """The smallest tables come first. The elements of all latents follow one another, and are then cut into shards."""

    graph: Graph
    places: Mapping[str, Place]
    num_values: int

    @classmethod
    def of(cls, graph: Graph) -> "Stacking | None":
        """None unless the graph is small and like LDA's, with latents independent given tables of fixed priors."""
        sizes = {latent.num_values for latent in graph.latents.values()}
        if is_nested() or not hardware.current().is_cpu or len(sizes) != 1 or not _is_like_lda(graph):
            return None
        if sum(latent.size for latent in graph.latents.values()) > _NUM_SHARDS * MAX_ELEMENTS:
            return None
        (num_values,), places = sizes, {}
        row, run = SILENT + 1, stacked.ACROSS + 1
        for name, table in sorted(graph.tables.items(), key=lambda item: item[1].size):
            if (shape := _around_values(graph, table, num_values)) is None:
                return None
            places[name] = place = Place(table, shape, row, run)
            row, run = place.rows.stop, place.runs.stop
        stacking = cls(graph, places, num_values)
        fits = row <= MAX_ROWS and run <= MAX_RUNS
        return stacking if fits and 1 < num_values <= _MAX_VALUES else None

    @property
    def size(self) -> int:
        return sum(latent.size for latent in self.graph.latents.values())

    @property
    def lanes(self) -> int:
        return max(lanes_for(self.num_values), LANES // 2)

    @property
    def counts_like(self) -> jax.ShapeDtypeStruct:
        return jax.ShapeDtypeStruct((MAX_ROWS, self.lanes), np.int32)

    @property
    def is_large(self) -> bool:
        return self.size > _MIN_THREADED

    @cached_property
    def stack(self) -> Stack:
        priors = self.graph.priors
        prior = self.stacked({n: np.broadcast_to(priors[n], p.table.matrix) for n, p in self.places.items()})
        prior[SILENT, : self.num_values] = 1
        run = np.full(MAX_ROWS, stacked.ACROSS, np.int32)
        run_prior = np.ones((MAX_RUNS, self.lanes), prior.dtype)
        for place in (place for place in self.places.values() if not place.is_across):
            width = place.table.width
            run[place.rows] = np.arange(place.runs.start, place.runs.stop).repeat(width)
            run_prior[place.runs] = prior[place.rows].reshape(-1, width, self.lanes).sum(axis=1, dtype=float)
        num_rows = max(place.rows.stop for place in self.places.values())
        return jax.device_put(Stack(prior, run, run_prior, np.int32(num_rows)))

    @cached_property
    def rows(self) -> np.ndarray:
        """(factor, element): the row of the stack that each element reads."""
        touching = {name: self.graph.touching(name) for name in self.graph.latents}
        rows = np.full((max(map(len, touching.values())), self.size), SILENT, np.int32)
        for name, elements in self._elements.items():
            for number, (factor, term) in enumerate(touching[name]):
                rows[number, elements][term.element] = self.places[factor.source].row_of(factor.offset)
        return rows

    @cached_property
    def shards(self) -> list[Shard]:
        return shards_of(self.rows)

    def stacked(self, tables: Mapping[str, Any]) -> np.ndarray:
        """One array of (row, lane), from the cells of some of the tables."""
        stack = np.zeros((MAX_ROWS, self.lanes), jax.dtypes.canonicalize_dtype(float))
        for name in self.places.keys() & tables.keys():
            place = self.places[name]
            stack[place.rows, : self.num_values] = place.stacked(tables[name])
        return stack

    def sharded(self, latents: Mapping[str, Any]) -> list[Array]:
        values = np.concatenate([latents[name] for name in self._elements])
        return jax.device_put(in_shards(values.astype(np.uint8)))

    def latents(self, sharded: Sequence[Array]) -> dict[str, np.ndarray]:
        parts = [np.asarray(part)[:size] for part, size in zip(sharded, _shard_sizes(self.size))]
        values = np.concatenate(parts, dtype=np.int32)
        return {name: values[elements] for name, elements in self._elements.items()}

    def count(self, latents: Mapping[str, Any]) -> list[Array]:
        values = np.concatenate([latents[name] for name in self._elements])
        counts = np.bincount((self.rows * self.lanes + values).ravel(), minlength=MAX_ROWS * self.lanes)
        counts = counts.reshape(MAX_ROWS, self.lanes).astype(np.int32)
        counts[SILENT] = 0
        return as_parts(counts)

    def draw(self, stream: Any, weights: Any, sharded: Sequence[Array]) -> tuple[list[Array], list[Array]]:
        """Each shard's new values and counts."""
        calls = [
            partial(draw, streams.apart(stream, number), weights, self.stack.num_rows, shard, values)
            for number, (draw, shard, values) in enumerate(zip(self._draws, self.shards, sharded))
        ]
        values, counts = zip(*spread(calls, self.is_large))
        return list(values), list(counts)

    def draw_at_means(self, stream: Any, counts: Mapping[str, Any]) -> tuple[dict[str, Any], dict[str, Any]]:
        """All latents, drawn from the tables' normalised counts plus prior, and the flat logs of those."""
        like = self.stack.prior
        means = Recycling(mean_tables, stacked.Means(like, like))(self.stack, as_parts(self.stacked(counts)))
        zeros = jax.device_put(in_shards(np.zeros(self.size, np.uint8)))
        drawn = self.latents(self.draw(stream, means.probabilities, zeros)[0])
        with np.errstate(divide="ignore"):
            logs = {
                name: np.log(place.cells(np.asarray(means.probabilities)))
                for name, place in self.places.items()
            }
        return jax.device_put(drawn), logs

    @cached_property
    def _draws(self) -> list[Recycling]:
        like = (jax.ShapeDtypeStruct((MAX_ELEMENTS,), np.uint8), self.counts_like)
        return [Recycling(_draw_values, like) for _ in self.shards]

    @cached_property
    def _elements(self) -> dict[str, slice]:
        ends = np.cumsum([latent.size for latent in self.graph.latents.values()])
        return {name: slice(end - z.size, end) for (name, z), end in zip(self.graph.latents.items(), ends)}


def _shard_sizes(size: int) -> list[int]:
    return [len(range(number, size, _NUM_SHARDS)) for number in range(_NUM_SHARDS)]


def in_shards(array: np.ndarray) -> list[np.ndarray]:
    """An array with an entry for each element, cut up and padded with 0."""
    return [np.pad(part, (0, MAX_ELEMENTS - len(part))) for part in np.array_split(array, _NUM_SHARDS)]


def shards_of(rows: np.ndarray) -> list[Shard]:
    by_shard = zip(*map(in_shards, rows))
    sizes = map(np.int32, _shard_sizes(rows.shape[1]))
    return jax.device_put([Shard(list(shard), size) for shard, size in zip(by_shard, sizes)])


def as_parts(counts: Any) -> list[Array]:
    """Whole counts, in the form that the shards give them."""
    return jax.device_put([counts, *[np.zeros(counts.shape, counts.dtype)] * (_NUM_SHARDS - 1)])


def _is_like_lda(graph: Graph) -> bool:
    return (
        not (graph.continuous or graph.direct)
        and graph.sources.keys() == graph.tables.keys() <= graph.priors.keys()
        and all(factor.terms for factor in graph.factors)
        and all(graph.can_sum_out(n) and 0 < len(graph.touching(n)) <= _MAX_FACTORS for n in graph.latents)
    )


def _around_values(graph: Graph, table: Table, num_values: int) -> tuple[int, int, int] | None:
    """The table's shape as (before, value, after), if all its readers' latents run along one whole axis of it."""
    factors = graph.reading(table.name)
    for axis, size in enumerate(table.shape):
        after = math.prod(table.shape[axis + 1 :])
        step = np.arange(size) * after
        if factors and size == num_values and all(np.array_equal(f.terms[0].step, step) for f in factors):
            starts_at_0 = not any((factor.offset // after % size).any() for factor in factors)
            is_plain = after > 1 or axis == len(table.shape) - 1
            return (table.size // (size * after), size, after) if starts_at_0 and is_plain else None
    return None

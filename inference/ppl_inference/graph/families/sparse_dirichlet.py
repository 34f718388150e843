"""Dirichlet tables of which only the cells that the data can read are held.

The rest of each row is lumped into one cell, whose prior is the sum of theirs. By the Dirichlet's aggregation property
that is exact, and a table for each thread or author then costs memory in proportion to the tokens.
"""

from collections.abc import Collection, Mapping
from dataclasses import dataclass, replace
from typing import Any, Self

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from scipy import sparse

from ppl_inference.graph.factor_graph import Graph, SparseTable, Table
from ppl_inference.graph.families import dirichlet as dense
from ppl_inference.kernels import dirichlet
from ppl_inference.kernels.chunks import add_at, flatwise, take
from ppl_inference.runtime.compiling import compiled

type Arrays = Mapping[str, Any]

# A table stays dense, and keeps its draws, unless it has so many entries, and so many for each draw from it.
MIN_ENTRIES, _MIN_ENTRIES_A_DRAW = 2**20, 4
# The prior of the lumped cell of a row that has no other cells.
_NOTHING = 1e-20


def sparse_candidates(graph: Graph, observed: Collection[str]) -> list[str]:
    """The large tables that one of these sites alone reads, in rows which the data choose and which share one prior."""
    computed_from = {name for node in graph.trace.deterministic.values() for name in node.inputs}

    def qualifies(table: Table) -> bool:
        factors, prior = graph.reading(table.name), graph.priors.get(table.name)
        if table.prior is None or prior is None or table.name in computed_from:
            return False
        sites = {factor.site for factor in factors}
        by_data = not any(term.moves for factor in factors for term in factor.terms)
        is_large = table.size >= max(MIN_ENTRIES, _MIN_ENTRIES_A_DRAW * sum(map(len, factors)))
        is_shared = not prior.ndim or not prior.strides[0]
        plain = len(sites) == 1 and sites <= {*observed} and by_data and len(table.shape) == 2
        return plain and is_large and is_shared and row_prior(graph, table.name).min() > 0

    return [name for name, table in graph.tables.items() if qualifies(table)]


def row_prior(graph: Graph, name: str) -> np.ndarray:
    """Of a dense table whose rows all have the same."""
    return np.array(np.broadcast_to(graph.priors[name], graph.tables[name].matrix)[0])


def with_sparse_tables(graph: Graph, names: Collection[str]) -> Graph:
    for name in names:
        graph = _with_sparse_table(graph, graph.tables[name])
    return graph


def _with_sparse_table(graph: Graph, table: Table) -> Graph:
    """The cells are those that are read, then each row's lump, and then padding, which has a row of its own."""
    name, (num_rows, width), prior = table.name, table.matrix, row_prior(graph, table.name)
    readers = graph.reading(name)
    offsets, places = np.unique(np.concatenate([factor.offset for factor in readers]), return_inverse=True)
    row, column = np.divmod(offsets, width)
    rest = prior.sum(dtype=float) - np.bincount(row, prior[column], num_rows)
    rest = np.where(np.bincount(row, minlength=num_rows) < width, rest.clip(_NOTHING), _NOTHING)
    used = len(row) + num_rows
    # Few sizes occur, so that corpora of about one size share their compiled kernels.
    padding = (0, -used % 2 ** max(used.bit_length() - 5, 8))
    size, keys = used + padding[1], (f"{name} row", f"{name} column", f"{name} prior")
    arrays = (
        np.pad(np.append(row, np.arange(num_rows)), padding, constant_values=num_rows).astype(np.int32),
        np.pad(column, (0, size - len(column)), constant_values=-1).astype(np.int32),
        np.pad(np.append(prior[column], rest), padding, constant_values=1).astype(np.float32),
    )
    source = SparseTable(name, (1, size), frozenset(keys), num_rows, *keys)
    cells = dict(zip(readers, np.split(places.astype(np.int32), np.cumsum([*map(len, readers)]))))
    return replace(
        graph,
        data={**graph.data, **dict(zip(keys, arrays))},
        sources={**graph.sources, name: source},
        factors=tuple(
            replace(f, offset=cells[f], value=cells[f]) if f in cells else f for f in graph.factors
        ),
        priors={**graph.priors, name: prior},
    )


def _row_sums(table: SparseTable, inputs: Arrays, values: Array) -> Array:
    return add_at(jnp.zeros(table.num_rows + 1), inputs[table.row], values)


def _totals(table: SparseTable, inputs: Arrays, values: Array) -> Array:
    """For each cell, the sum over its row."""
    return take(_row_sums(table, inputs, values), inputs[table.row])


def log_marginal(table: SparseTable, inputs: Arrays, counts: Array) -> Array:
    """By row, as `kernels.dirichlet.log_marginal`."""
    prior, counts = jnp.asarray(inputs[table.prior], float), counts.ravel().astype(float)
    cells = _row_sums(table, inputs, flatwise(dirichlet.log_rising, prior, counts))
    priors, totals = (_row_sums(table, inputs, values) for values in (prior, counts))
    return cells - dirichlet.log_rising(priors, totals)


def log_draw(stream: Any, table: SparseTable, inputs: Arrays, counts: Array, threaded: bool) -> Array:
    """The parts of one Dirichlet draw over all cells are independent Dirichlet draws, once each is normalised."""
    logs = dense.log_draw(stream, inputs[table.prior][None], counts, table.matrix, threaded)
    return _normalised(logs, inputs[table.row], table.num_rows + 1)


@compiled(static_argnames="num_rows")
def _normalised(logs: Array, row: Array, num_rows: int) -> Array:
    logs -= take(jax.ops.segment_max(logs, row, num_rows), row)
    return logs - take(jnp.log(add_at(jnp.zeros(num_rows), row, flatwise(jnp.exp, logs))), row)


@compiled(static_argnames="table")
def log_mean(table: SparseTable, inputs: Arrays, counts: Array) -> Array:
    mass = inputs[table.prior] + counts
    return jnp.log(mass / _totals(table, inputs, mass))


@compiled(static_argnames="table")
def excess(table: SparseTable, inputs: Arrays, counts: Array) -> Array:
    """The part of each cell's conditional mean that its count gives. The rest of a row's mean follows its prior."""
    return counts / _totals(table, inputs, inputs[table.prior] + counts)


def layouts(graph: Graph) -> dict[str, dict[str, np.ndarray]]:
    """For each sparse table, what is needed to read the values of its cells without the graph."""
    return {
        name: {"row": graph.data[table.row], "column": graph.data[table.column], "prior": graph.priors[name]}
        for name, table in graph.sparse_tables.items()
    }


@dataclass(frozen=True, eq=False)
class SparseRows:
    """Rows that are each Dirichlet, with one `prior` plus a few `counts` of their own."""

    prior: np.ndarray
    counts: sparse.csr_array

    @classmethod
    def of_prior(cls, prior: np.ndarray, num_rows: int) -> Self:
        return cls(prior, sparse.csr_array((num_rows, len(prior))))

    @classmethod
    def with_mean(cls, layout: Arrays, mean_excess: np.ndarray, num_rows: int) -> Self:
        """Those whose mean is a fit's posterior mean. Rows that the fit did not have keep their prior."""
        row, column, prior = (layout[part] for part in ("row", "column", "prior"))
        held = mean_excess > 0
        row, column, values = row[held], column[held], mean_excess[held].astype(float)
        from_prior = (1 - np.bincount(row, values, num_rows)).clip(1e-9)
        counts = values * prior.sum(dtype=float) / from_prior[row]
        return cls(prior, sparse.csr_array((counts, (row, column)), (num_rows, len(prior))))

    @property
    def totals(self) -> np.ndarray:
        return self.prior.sum(dtype=float) + self.counts.sum(axis=1)

    def mean(self) -> np.ndarray:
        """As a dense (row, value) array."""
        mass = self.counts.astype(np.float32).toarray()
        mass += self.prior
        mass /= self.totals[:, None].astype(np.float32)
        return mass

    def mean_of_cells(self, table: SparseTable, data: Arrays) -> np.ndarray:
        """Of the cells that a factor can read, and 1 for the others."""
        row, column = data[table.row], data[table.column]
        result, read = np.ones(table.size, np.float32), column >= 0
        row, column = row[read], column[read]
        result[read] = (self.prior[column] + self.counts[row, column]) / self.totals[row]
        return result

    def draw(self, rows: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        """A value from each of these rows, with the table integrated out, as Pólya's urn does it.

        A draw repeats one of the earlier draws from its row, or else comes from the row's counts or its prior.
        """
        order = np.argsort(rows, kind="stable")
        rows, own = rows[order], np.arange(len(rows))
        first = np.searchsorted(rows, rows)
        target = rng.random(len(rows)) * (self.totals[rows] + (own - first))
        source = np.where(target < own - first, first + target.astype(np.int64), own)
        while not np.array_equal(further := source[source], source):
            source = further
        edges = np.cumsum(self.prior, dtype=float)
        fresh = np.searchsorted(edges[:-1], rng.random(len(rows)) * edges[-1], side="right")
        edges, starts = np.append(0, np.cumsum(self.counts.data)), self.counts.indptr
        target = edges[starts[rows]] + rng.random(len(rows)) * self.totals[rows]
        counted = target < edges[starts[rows + 1]]
        fresh[counted] = self.counts.indices[np.searchsorted(edges, target[counted], side="right") - 1]
        drawn = np.empty_like(fresh)
        drawn[order] = fresh[source]
        return drawn

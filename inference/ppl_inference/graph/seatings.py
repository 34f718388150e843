"""What a table's counts say about its concentration, as the statistics of a Gamma likelihood.

With the table integrated out, a cell adds a rising factorial of its concentration to the density, and a row divides
by one of its total. The first is a sum over the numbers of tables at which a Chinese restaurant can seat the cell's
draws, and the second an integral over a Beta variable (Teh, Jordan, Beal and Blei 2006, appendix A). Given a draw of
both, each cell's concentration c has the likelihood c ** tables * exp(c * log beta).
"""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import jax
import jax.numpy as jnp
from jax import Array

from ppl_inference.graph.expression import Node, apply
from ppl_inference.graph.factor_graph import Graph, Table
from ppl_inference.graph.families.dirichlet import concentration
from ppl_inference.graph.families.gamma import Gamma
from ppl_inference.graph.sites import Site
from ppl_inference.kernels import streams
from ppl_inference.kernels.chunks import add_at, take

type Arrays = Mapping[str, Any]


@dataclass(frozen=True)
class Seatings:
    """As `Evidence`, for draws alone. The table's counts add up to `max_draws` at most."""

    table: Table
    max_draws: int
    location = None
    in_words = ("Chinese-restaurant table counts of {}", "-log Beta(concentration, count) of each row of {}")

    @property
    def site(self) -> Site:
        assert self.table.site is not None
        return self.table.site

    @property
    def sources(self) -> tuple[str, ...]:
        return (self.table.name,)

    @property
    def rates(self) -> tuple[Node, ...]:
        return (self._broadcasts[0],)

    @cached_property
    def _broadcasts(self) -> list[Node]:
        """From the concentration as the model computes it, to that of every row."""
        assert self.table.prior is not None
        steps = [self.table.prior]
        while steps[0].op == "broadcast_in_dim":
            steps.insert(0, steps[0].args[0])
        return steps

    def gathered(self, stream: Array | None, values: Arrays, counts: Arrays) -> Gamma:
        assert stream is not None
        tally = counts[self.table.name].reshape(self.table.matrix).astype(jnp.int32)
        tables, exposure = _seated(stream, concentration(self.table, values), tally, self.max_draws)
        by_cell = (tables, jnp.broadcast_to(exposure[:, None], tables.shape))
        return Gamma(*(self._summed(part.reshape(self.table.shape)) for part in by_cell))

    def about(self, node: Node, gathered: Gamma, values: Arrays) -> Gamma:
        return gathered

    def _summed(self, array: Array) -> Array:
        """Over the rows that share a concentration."""
        for step in self._broadcasts[:0:-1]:
            before = jax.ShapeDtypeStruct(step.args[0].shape, step.dtype)
            (array,) = jax.linear_transpose(lambda x, step=step: apply(step, [x]), before)(array)
        return array

    def scales_rows_of(self, name: str) -> bool:
        """Whether each row's concentration is a row of this site times one number, which is then its total."""
        node = self.rates[0]
        while node.op in ("mul", "div"):
            scaled, scale = node.args[::-1] if node.op == "mul" and name in node.args[1].inputs else node.args
            if name in scale.inputs or scale.shape[-1:] not in ((), (1,)):
                return False
            node = scaled
        return node.op == "input" and node.shape == self.rates[0].shape and node.shape[-1] == self.table.width


def seatings(graph: Graph) -> list[Seatings]:
    """Of the tables whose concentration is learned, and whose counts are whole."""
    return [
        Seatings(table, sum(map(len, graph.reading(name))))
        for name, table in graph.tables.items()
        if table.inputs & graph.continuous.keys() and all(f.weight is None for f in graph.reading(name))
    ]


def _seated(stream: Array, prior: Array, counts: Array, max_draws: int) -> tuple[Array, Array]:
    """Each cell's number of tables, and minus the log of each row's Beta(total prior, total count).

    The draws are laid out cell by cell. The i-th of a cell opens a table with the chance c / (c + i), and the i-th
    of a row adds minus the log of a Beta(total + i, 1), since the product of those is the row's Beta.
    """
    flat, place = counts.ravel(), jnp.arange(max_draws)
    starts = jnp.cumsum(flat) - flat
    cell = jnp.cumsum(add_at(jnp.zeros(max_draws + 1, jnp.int32), starts, 1))[:-1] - 1
    row, in_cell = cell // counts.shape[1], place - take(starts, cell)
    in_row, is_draw = place - take(starts[:: counts.shape[1]], row), place < flat.sum()
    first, second = streams.uniform(stream, (2, max_draws), prior.dtype)
    own = take(prior.ravel(), cell)
    opens = is_draw & ((in_cell == 0) | (first * (own + in_cell) < own))
    waits = jax.lax.optimization_barrier(-jnp.log1p(-second)) / (take(prior.sum(axis=1), row) + in_row)
    tables = add_at(jnp.zeros(flat.shape, prior.dtype), cell, opens).reshape(counts.shape)
    return tables, add_at(jnp.zeros(len(counts), prior.dtype), row, jnp.where(is_draw, waits, 0))

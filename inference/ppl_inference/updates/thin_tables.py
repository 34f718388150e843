"""Tables with far more cells than draws, as the words' table has with many topics.

Their log marginal and their running mean are worked out from the elements that read them, so that a sweep never
touches the cells that hold nothing.
"""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from ppl_inference.graph.factor_graph import Graph, Table
from ppl_inference.kernels.chunks import add_at, flatwise, take
from ppl_inference.kernels.dirichlet import log_rising
from ppl_inference.runtime.compiling import compiled
from ppl_inference.updates.lookups import Lookup

MIN_CELLS, _MIN_CELLS_A_DRAW = 2**20, 4


def is_thin(graph: Graph, table: Table) -> bool:
    factors, prior = graph.reading(table.name), graph.priors.get(table.name)
    is_large = table.size >= max(MIN_CELLS, _MIN_CELLS_A_DRAW * sum(map(len, factors)))
    is_dirichlet = table.site is not None and bool(table.site.event_shape)
    return is_large and is_dirichlet and bool(factors) and prior is not None and not prior.ndim


class Sums(NamedTuple):
    """Over sweeps. A cell's conditional mean is its count's `excess`, plus its row's share `from_prior`."""

    excess: Any
    from_prior: Any
    usage: Any
    spare: Any  # all zeros between sweeps

    @classmethod
    def of(cls, table: Table, mean: Any = 0, usage: Any = 0, number: int = 0) -> "Sums":
        """After so many sweeps with these means."""
        cells, rows = (
            np.zeros(table.size, jnp.result_type(float)),
            np.zeros(table.rows, jnp.result_type(float)),
        )
        return jax.device_put(cls(cells + number * np.ravel(mean), rows.copy(), rows + number * usage, cells))

    def means(self, table: Table, number: int) -> tuple[np.ndarray, np.ndarray]:
        """Of the table and of its usage."""
        excess, from_prior, usage = jax.device_get(self[:3])
        return ((excess.reshape(table.matrix) + from_prior[:, None]) / number).reshape(
            table.shape
        ), usage / number


@compiled(donate_argnames="sums")
def added(
    sums: Sums, readers: Sequence[Lookup], values: Mapping[str, Array], prior: Array
) -> tuple[Sums, Array, list[Array]]:
    """The sums with one more sweep in them, that sweep's usage, and terms of its log marginal."""
    width, resolved = len(sums.excess) // len(sums.usage), [one.resolve(values) for one in readers]
    cell = lax.optimization_barrier(jnp.concatenate([cell for cell, _ in resolved]))
    weight = jnp.concatenate([jnp.ones(len(c)) if w is None else w.astype(float) for c, w in resolved])
    row = lax.optimization_barrier(lax.div(cell, jnp.int32(width)))
    usage, spare = add_at(jnp.zeros_like(sums.usage), row, weight), add_at(sums.spare, cell, weight)
    unit = 1 / (usage + prior * width)
    # All elements in a cell write the same number to it. Adding a share for each would gather rounding errors.
    count, old, spare, excess = lax.optimization_barrier(
        (take(spare, cell), take(sums.excess, cell), spare, sums.excess)
    )
    excess = excess.at[cell].set(old + count * take(unit, row), mode="promise_in_bounds")
    spare = spare.at[cell].set(0, mode="promise_in_bounds")
    cells = flatwise(lambda n, w: jnp.where(w > 0, log_rising(prior, n) * (w / n), 0), count, weight)
    terms = [cells, -log_rising(prior * width, usage)]
    return Sums(excess, sums.from_prior + prior * unit, sums.usage + usage, spare), usage, terms

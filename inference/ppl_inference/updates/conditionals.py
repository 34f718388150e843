"""What the factors say about each element of one latent, given the values of all the others."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from ppl_inference.graph.factor_graph import Factor, Graph, Term
from ppl_inference.kernels import categorical
from ppl_inference.kernels.chunks import add_at, flatwise, lanes_for, take, take_lanes, to_lanes
from ppl_inference.kernels.sparse import finite, sum_rows
from ppl_inference.updates import lookups
from ppl_inference.updates.lookups import Lookup


@jax.tree_util.register_dataclass
@dataclass(frozen=True)
class Message:
    """A factor seen from one of its latents: `lookup` picks a row, and the latent's value picks in the row.

    It has one of three layouts. With `starts`, the elements are sorted by that of the latent. With `element`
    (empty for the identity), the latent only switches the factor on and off, and `lookup` gives cells. With
    neither, there is one element for each of the latent's, and a row past the last says nothing.
    """

    source: str = field(metadata={"static": True})
    lookup: Lookup
    base: Any
    step: Any
    allowed: Any
    starts: Any = None
    element: Any = None

    @property
    def is_aligned(self) -> bool:
        return self.starts is None and self.element is None

    def table(self, logs: Array, fill: float) -> Array:
        """(row and one silent row, lanes), less each row's maximum: that keeps long sums of rows precise."""
        table = take_lanes(logs, jnp.append(self.base, 0), self.step, -jnp.inf)
        is_value = jnp.arange(table.shape[1]) < len(self.step)
        speaks = (jnp.arange(len(table)) < len(self.base))[:, None]
        speaks = speaks if self.allowed is None else speaks & to_lanes(self.allowed[None])
        return jnp.where(is_value, categorical.centred(jnp.where(speaks | ~is_value, table, 0)), fill)

    def rows(self, values: Mapping[str, Array]) -> Array:
        row, weight = self.lookup.resolve(values)
        silent = len(self.base)
        return jnp.minimum(row if weight is None else jnp.where(weight > 0, row, silent), silent)


def message(graph: Graph, factor: Factor, updated: Term) -> Message:
    size, sizes = graph.latents[updated.latent].size, {name: z.size for name, z in graph.latents.items()}
    others = [term for term in factor.terms if term is not updated]
    if not updated.moves and updated.allowed is not None:
        lookup = lookups.lookup(factor.offset, others, factor.weight, sizes)
        element = updated.element[:0] if lookups.is_identity(updated.element, size) else updated.element
        return Message(factor.source, lookup, None, None, updated.allowed, element=element)

    # The other latents' values become part of the row.
    base, row = lookups.rows_of(factor, graph.sources[factor.source])
    for number, term in enumerate(others):
        if term.moves:
            width = len(term.step)
            base, row = np.add.outer(base, term.step).ravel(), row * width
            others[:number] = [replace(earlier, step=earlier.step * width) for earlier in others[:number]]
            others[number] = replace(term, step=np.arange(width, dtype=np.int32))

    starts, weight = None, factor.weight
    if weight is not None or not updated.is_aligned:
        order, starts = lookups.segments(updated.element, size)
        row, weight = row[order], None if weight is None else weight[order]
        others = [replace(term, element=term.element[order]) for term in others]
    elif not lookups.is_identity(updated.element, size):
        row = lookups.placed(row, updated.element, size, len(base))
        others = [
            replace(term, element=lookups.placed(term.element, updated.element, size, 0)) for term in others
        ]
    return Message(
        factor.source, lookups.lookup(row, others, weight, sizes), base, updated.step, updated.allowed, starts
    )


def log_weights(
    messages: Sequence[Message],
    logs: Mapping[str, Array],
    values: Mapping[str, Array],
    shape: tuple[int, int],
) -> Array:
    """(element, lanes): the sum of the messages, and -inf past the last value."""
    total = jnp.broadcast_to(to_lanes(jnp.zeros((1, shape[1])), -jnp.inf), (shape[0], lanes_for(shape[1])))
    for one in messages:
        if one.is_aligned:
            total += take(lax.optimization_barrier(one.table(logs[one.source], 0)), one.rows(values))
            continue
        index, weight = one.lookup.resolve(values)
        weight = jnp.ones(len(index)) if weight is None else weight
        if one.starts is not None:
            total += sum_rows(finite(one.table(logs[one.source], 0)), index, weight, one.starts)
        else:
            each = jnp.where(weight > 0, weight * take(logs[one.source], index), 0)
            each = each if one.element.size == 0 else add_at(jnp.zeros(shape[0]), one.element, each)
            total += jnp.where(to_lanes(one.allowed[None]), each[:, None], 0)
    return total


def as_product(
    messages: Sequence[Message],
    logs: Mapping[str, Array],
    values: Mapping[str, Array],
    shape: tuple[int, int],
) -> tuple[list[Array], list[Array]]:
    """Tables, and a row of each for every element, whose product is the element's conditional."""
    aligned = [one for one in messages if one.is_aligned]
    if len(aligned) < len(messages) or not 0 < len(aligned) <= 4:  # a long product could underflow
        dense = categorical.weights_from_logs(log_weights(messages, logs, values, shape))
        return [dense], [jnp.arange(shape[0], dtype=jnp.int32)]
    tables = [flatwise(jnp.exp, one.table(logs[one.source], -jnp.inf)) for one in aligned]
    return tables, [one.rows(values) for one in aligned]

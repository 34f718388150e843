"""A factor's expectations under independent beliefs (element, value) about its latents."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cached_property, reduce
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from ppl_inference.graph.factor_graph import Factor, Graph
from ppl_inference.kernels import categorical
from ppl_inference.kernels.chunks import add_at, chunk_size, fold_chunks, map_chunks, take
from ppl_inference.kernels.sparse import finite, sum_rows
from ppl_inference.runtime.compiling import compiled
from ppl_inference.updates import lookups
from ppl_inference.updates.lookups import LookupTerm

type Beliefs = Mapping[str, Array]


@jax.tree_util.register_dataclass
@dataclass(frozen=True)
class _Arrays:
    """The factor's elements in some order. `starts` cuts them by the index that they were sorted on."""

    size: int = field(metadata={"static": True})  # of the source
    base: Any
    row: Any
    weight: Any
    terms: tuple[LookupTerm, ...]
    starts: Any

    @property
    def moving(self) -> list[LookupTerm]:
        return [term for term in self.terms if term.step is not None]

    @property
    def cells(self) -> Array:
        """(row, value of the first moving latent, of the second, ...)."""
        return reduce(lambda cells, term: cells[..., None] + term.step, self.moving, self.base)

    def gates(self, beliefs: Beliefs, but: LookupTerm | None = None) -> Array:
        """Each element's weight, times the chance that the latents that only gate it let it count."""
        weight = jnp.ones(len(self.row)) if self.weight is None else self.weight
        for term in self.terms:
            if term.step is None and term is not but:
                weight = weight * take(_held(term, beliefs).sum(axis=1), term.element)
        return weight


def _held(term: LookupTerm, beliefs: Beliefs) -> Array:
    return beliefs[term.latent] if term.allowed is None else beliefs[term.latent] * term.allowed


class Expectation:
    def __init__(self, graph: Graph, factor: Factor) -> None:
        self.graph, self.factor, self.source = graph, factor, graph.sources[factor.source]
        self._rows = lookups.rows_of(factor, self.source)
        self._moving = [term for term in factor.terms if term.moves]

    def message(self, latent: str, logs: Array, beliefs: Beliefs) -> Array:
        """(element, value): the expected log-probability, up to a constant for each element."""
        number = next(n for n, term in enumerate(self.factor.terms) if term.latent == latent)
        return _message(self._by_element, logs, self._read_beliefs(beliefs), number)

    def counts(self, beliefs: Beliefs) -> Array:
        return _counts(
            self._by_row if len(self._moving) == 1 else self._by_element, self._read_beliefs(beliefs)
        )

    def _read_beliefs(self, beliefs: Beliefs) -> Beliefs:
        return {term.latent: beliefs[term.latent] for term in self.factor.terms}

    @cached_property
    def _by_element(self) -> _Arrays:
        if len(self._moving) != 1:
            return self._arrays(slice(None), None)
        (term,) = self._moving
        return self._arrays(*lookups.segments(term.element, self.graph.latents[term.latent].size))

    @cached_property
    def _by_row(self) -> _Arrays:
        return self._arrays(*lookups.segments(self._rows.row, len(self._rows.base)))

    def _arrays(self, order: np.ndarray | slice, starts: np.ndarray | None) -> _Arrays:
        factor, (base, row) = self.factor, self._rows
        terms = tuple(
            LookupTerm(t.latent, t.element[order], t.step if t.moves else None, t.allowed)
            for t in factor.terms
        )
        weight = None if factor.weight is None else factor.weight[order]
        return jax.device_put(_Arrays(self.source.size, base, row[order], weight, terms, starts))


@compiled(static_argnames="number")
def _message(arrays: _Arrays, logs: Array, beliefs: Beliefs, number: int) -> Array:
    updated, moving = arrays.terms[number], arrays.moving
    shape, weight, table = (
        beliefs[updated.latent].shape,
        arrays.gates(beliefs, but=updated),
        take(logs, arrays.cells),
    )
    if updated.step is not None and len(moving) == 1:
        table = table if updated.allowed is None else jnp.where(updated.allowed, table, 0)
        return sum_rows(finite(categorical.centred(table)), arrays.row, weight, arrays.starts)

    others = [
        (axis, term, _held(term, beliefs)) for axis, term in enumerate(moving, 1) if term is not updated
    ]
    kept = [0, *(axis for axis, term in enumerate(moving, 1) if term is updated)]
    table, axes = finite(table), list(range(table.ndim))

    def one_chunk(_: Array, chunk: Any) -> Array:
        row, elements = chunk
        operands: list[Any] = [table[0], axes[1:]] if len(table) == 1 and others else [take(table, row), axes]
        for (axis, _term, belief), element in zip(others, elements):
            operands += [take(belief, element), [0, axis]]
        return jnp.einsum(*operands, kept, precision="highest").reshape(len(row), -1)

    out = jnp.zeros((len(arrays.row), 1 if updated.step is None else shape[1]))
    each = map_chunks(
        one_chunk, (arrays.row, [term.element for _, term, _ in others]), chunk_size(shape[1]), out
    )
    total = add_at(jnp.zeros((shape[0], each.shape[1])), updated.element, each * weight[:, None])
    return jnp.broadcast_to(total if updated.allowed is None else jnp.where(updated.allowed, total, 0), shape)


@compiled
def _counts(arrays: _Arrays, beliefs: Beliefs) -> Array:
    moving, cells, weight = arrays.moving, arrays.cells, arrays.gates(beliefs)
    held = [_held(term, beliefs) for term in moving]
    if len(moving) == 1:
        return add_at(
            jnp.zeros(arrays.size), cells, sum_rows(held[0], moving[0].element, weight, arrays.starts)
        )

    def one_chunk(counts: Array, _: Array, chunk: Any, is_new: Array) -> Array:
        row, weight, elements = chunk
        operands, axes = [weight * is_new, [0]], list(range(cells.ndim))
        for axis, (belief, element) in enumerate(zip(held, elements), 1):
            operands += [take(belief, element), [0, axis]]
        if len(cells) == 1:
            return counts + jnp.einsum(*operands, axes[1:], precision="highest")[None]
        return add_at(counts, row, jnp.einsum(*operands, axes, precision="highest"))

    columns = (arrays.row, weight, [term.element for term in moving])
    return add_at(
        jnp.zeros(arrays.size), cells, fold_chunks(one_chunk, jnp.zeros(cells.shape), columns, chunk_size(16))
    )

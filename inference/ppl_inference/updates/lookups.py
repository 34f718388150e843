"""Factors as device arrays, and their counts."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from ppl_inference.graph.factor_graph import Factor, Source, Term
from ppl_inference.kernels.chunks import add_at, chunk_size, fold_chunks, take
from ppl_inference.runtime.compiling import compiled
from ppl_inference.runtime.indices import is_rising

# The indices of a hundred million tokens would take a gigabyte of working copies.
_INDICES_AT_ONCE = 2**22


@jax.tree_util.register_dataclass
@dataclass(frozen=True)
class LookupTerm:
    """A `Term`. None stands for the identity in `element`, and for no movement in `step`."""

    latent: str = field(metadata={"static": True})
    element: Any
    step: Any
    allowed: Any


@jax.tree_util.register_dataclass
@dataclass(frozen=True)
class Lookup:
    offset: Any
    terms: tuple[LookupTerm, ...]
    weight: Any

    def resolve(self, values: Mapping[str, Array]) -> tuple[Array, Array | None]:
        """Each element's cell, and its weight, which is 0 while a latent is not among its allowed values."""
        cell, weight = self.offset, self.weight
        for term in self.terms:
            value = values[term.latent] if term.element is None else take(values[term.latent], term.element)
            if term.step is not None:
                cell = cell + take(term.step, value)
            if term.allowed is not None:
                weight = take(term.allowed, value) * (1 if weight is None else weight)
        return cell, weight

    @property
    def latents(self) -> list[str]:
        return [term.latent for term in self.terms]


def is_identity(element: np.ndarray, size: int) -> bool:
    return len(element) == size and is_rising(element)


def lookup(
    offset: np.ndarray, terms: Sequence[Term], weight: np.ndarray | None, sizes: Mapping[str, int]
) -> Lookup:
    """`sizes` gives each latent's number of elements."""
    on_device = tuple(
        LookupTerm(
            term.latent,
            None if is_identity(term.element, sizes[term.latent]) else term.element,
            term.step if term.moves else None,
            term.allowed,
        )
        for term in terms
    )
    return Lookup(offset.astype(np.int32, copy=False), on_device, weight)


class Rows(NamedTuple):
    """A factor's distinct offsets, `base`, and which of them each element has."""

    base: np.ndarray
    row: np.ndarray


def rows_of(factor: Factor, source: Source) -> Rows:
    """A row that is read keeps all its values, so that no shape depends on what was observed."""
    width = source.width
    used = np.zeros(source.rows, bool)
    for part in np.array_split(factor.offset, len(factor) // _INDICES_AT_ONCE + 1):
        used[part // width] = True
    base = np.flatnonzero(used).astype(np.int32) * width

    def row() -> np.ndarray:
        source_row = factor.offset // width
        return source_row if used.all() else (np.cumsum(used, dtype=np.int32) - 1)[source_row]

    if factor.value is None:
        return Rows(base, row())
    cells = np.add.outer(base, np.arange(width, dtype=np.int32)).ravel()
    return Rows(cells, factor.value if len(base) == 1 else row() * width + factor.value)


def placed(values: np.ndarray, places: np.ndarray, size: int, fill: int) -> np.ndarray:
    result = np.full(size, fill, np.int32)
    result[places] = values
    return result


def segments(index: np.ndarray, size: int) -> tuple[np.ndarray | slice, np.ndarray]:
    """The order that sorts `index`, and where each of its `size` values then starts."""
    order = slice(None) if (np.diff(index) >= 0).all() else np.argsort(index, kind="stable")
    return order, np.concatenate([[0], np.cumsum(np.bincount(index, minlength=size))]).astype(np.int32)


@compiled(static_argnames="size")
def count(lookups: Sequence[Lookup], values: Mapping[str, Array], size: int) -> Array:
    """How often each cell of a source is read. Whole numbers stay integers, which are exact past 2^24."""
    weighted = any(lookup.weight is not None for lookup in lookups)
    counts = jnp.zeros(size, float if weighted else jnp.int32)

    def visit(counts: Array, _: Array, chunk: Any, is_new: Array, lookup: Lookup) -> Array:
        offset, weight, elements, direct = chunk
        terms = tuple(
            replace(term, latent=str(n), element=e) for n, (term, e) in enumerate(zip(lookup.terms, elements))
        )
        named = {
            str(n): values[term.latent] if part is None else part
            for n, (term, part) in enumerate(zip(lookup.terms, direct))
        }
        cell, weight = Lookup(offset, terms, weight).resolve(named)
        return add_at(counts, cell, (is_new if weight is None else is_new * weight).astype(counts.dtype))

    for lookup in lookups:  # in chunks, or most of the time goes to allocating the cells
        direct = [values[term.latent] if term.element is None else None for term in lookup.terms]
        arrays = (lookup.offset, lookup.weight, [term.element for term in lookup.terms], direct)
        counts = fold_chunks(partial(visit, lookup=lookup), counts, arrays, 8 * chunk_size(16))
    return counts

"""Swapping two labels throughout one slice of a table, which no update of single elements could do."""

import itertools
import math
from collections.abc import Callable, Iterator, Mapping
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from ppl_inference.graph import density
from ppl_inference.graph.factor_graph import Factor, Graph, Structure
from ppl_inference.kernels import streams
from ppl_inference.runtime.compiling import compiled
from ppl_inference.updates import lookups
from ppl_inference.updates.sweep import Sweep

# A proposal counts everything again, which costs about half a sweep.
_PERIOD = 4
# Before the warm-up, all swaps are proposed in turn until they have counted so many elements and cells.
_MAX_COUNTED = 200_000_000
_FIRST_TRIAL = 2**29
# In nats. A swap that changes nothing would only undo the order that the search gave to the slices.
_MIN_GAIN = 1.0


class LabelSwap:
    """Swaps two values in all elements of one slice, if the density with the tables integrated out gains by it.

    With several latents, a value is one of their combinations. It only helps the warm-up to a good mode: among the
    draws, swaps that the density hardly tells apart would blend different topics in every posterior mean.
    """

    description = (
        f"in every {_PERIOD}th sweep of the warm-up, two labels swapped throughout a slice if that gains"
    )

    def __init__(self, graph: Graph, latents: tuple[str, ...], slice_of: np.ndarray) -> None:
        self.sites, self.slice_of = latents, slice_of
        self.sizes = tuple(graph.latents[name].num_values for name in latents)
        self.num_slices, self.num_values = int(slice_of.max()) + 1, math.prod(self.sizes)
        self.sources = sorted({factor.source for name in latents for factor, _ in graph.touching(name)})

    def __call__(self, sweep: Sweep) -> None:
        if sweep.adapt is True and (sweep.number + 1) % _PERIOD == 0:
            self._propose(sweep, _chosen(sweep.stream(), self.num_slices, self.num_values))

    def try_all(self, sweep: Sweep, progress: Callable[[str], None]) -> None:
        """Every swap twice over, unless the model is too large for that."""
        cost = sum(map(len, sweep.graph.factors)) + sum(
            sweep.graph.sources[name].size for name in self.sources
        )
        pairs = itertools.combinations(range(self.num_values), 2)
        swaps = ((number, *pair) for pair in pairs for number in range(self.num_slices))
        count = min(2 * math.comb(self.num_values, 2) * self.num_slices, _MAX_COUNTED // cost)
        for number, swap in enumerate(itertools.islice(itertools.cycle(swaps), count)):
            sweep.begin(_FIRST_TRIAL + number)
            self._propose(sweep, np.array(swap, np.int32))
            progress("search")

    def _propose(self, sweep: Sweep, swap: Any) -> None:
        layout = sweep.layout
        context = (
            sweep.positions,
            sweep.known,
            {n: layout.constants[n] for n in self.sources if n in layout.constants},
        )
        readers = {name: layout.lookups[name] for name in self.sources}
        arguments = (swap, self.slice_of, sweep.latents, sweep.counts(self.sources), readers, context)
        latents, counts = _tested(*arguments, sweep.graph.structure, self.sites, self.sizes)
        for name in self.sites:
            sweep.set_latent(name, latents[name])
        sweep.set_counts(counts)
        sweep.forget(self.sources)


def label_swaps(graph: Graph) -> Iterator[LabelSwap]:
    """One for each table of which the data choose a slice, or whose rows several latents choose together."""
    seen = set()
    for factor in sorted(graph.factors, key=lambda factor: -graph.sources[factor.source].rows):
        terms = [term for term in factor.terms if term.moves]
        latents = tuple(term.latent for term in terms)
        if factor.value is None or factor.source not in graph.tables or not terms or latents in seen:
            continue
        seen.add(latents)
        sizes = {graph.latents[name].size for name in latents}
        together = len(sizes) == 1 and all(np.array_equal(term.element, terms[0].element) for term in terms)
        has_slices = len(terms) > 1 or np.ptp(factor.offset // graph.sources[factor.source].width)
        if together and has_slices and not any(map(graph.summary_of, latents)):
            slice_of = _slices(graph, factor, terms[0].element, sizes.pop())
            if len(terms) > 1 or (slice_of.any() and _is_apart(graph, latents[0], slice_of)):
                yield LabelSwap(graph, latents, slice_of)


def _slices(graph: Graph, factor: Factor, element: np.ndarray, size: int) -> np.ndarray:
    source = graph.sources[factor.source]
    return lookups.placed(lookups.rows_of(factor, source).row // source.width, element, size, 0)


def _is_apart(graph: Graph, name: str, slice_of: np.ndarray) -> bool:
    """Whether no row of the latent's prior ties elements of two slices, or another latent, to the same labels."""
    for factor in (factor for factor in graph.factors if factor.site == name):
        source = graph.sources[factor.source]
        if any(other.site != name for other in graph.reading(source.name)):
            return False
        rows, slices = factor.offset // source.width, slice_of[factor.position]
        if source.rows > 1 and not np.array_equal(lookups.placed(slices, rows, source.rows, 0)[rows], slices):
            return False
    return True


@compiled(static_argnames=("num_slices", "num_values"))
def _chosen(stream: Array, num_slices: int, num_values: int) -> Array:
    """A slice, and two different values."""
    ranges = jnp.array([num_slices, num_values, num_values - 1])
    number, first, step = (streams.uniform(stream, (3,)) * ranges).astype(jnp.int32)
    return jnp.stack([number, first, (first + 1 + step) % num_values])


@compiled(static_argnames=("structure", "names", "sizes"))
def _tested(
    swap: Array,
    slice_of: Array,
    latents: Mapping[str, Array],
    counts: Mapping[str, Array],
    readers: Mapping[str, list[lookups.Lookup]],
    context: Any,
    structure: Structure,
    names: tuple[str, ...],
    sizes: tuple[int, ...],
) -> tuple[dict[str, Array], dict[str, Array]]:
    number, first, second = swap
    value = jnp.ravel_multi_index(tuple(latents[name] for name in names), sizes, mode="clip")
    swaps = (slice_of == number) & ((value == first) | (value == second))
    parts = jnp.unravel_index(jnp.where(swaps, first + second - value, value), sizes)
    proposed = {name: part.astype(jnp.int32) for name, part in zip(names, parts)}
    new_counts = {
        name: lookups.count(readers[name], {**latents, **proposed}, len(old)) for name, old in counts.items()
    }
    positions, known, constants = context
    old, new = (density.terms(structure, positions, known, side, constants) for side in (counts, new_counts))
    gain = sum((new[name] - old[name]).sum() for name in counts)
    accepted = gain > _MIN_GAIN
    kept = ({name: latents[name] for name in names}, dict(counts))
    return jax.tree.map(lambda one, other: jnp.where(accepted, one, other), (proposed, new_counts), kept)

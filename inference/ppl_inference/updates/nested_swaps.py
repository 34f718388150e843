"""Moving all of a document's tokens of one topic to another super-topic at once.

Where one latent only picks the shares from which a second is drawn, sparse shares hold each token to the value that
the others of its topic have. Single tokens then hardly move, and the shares' prior learns nothing but the start.
"""

from collections.abc import Iterator
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from ppl_inference.graph.factor_graph import Factor, Graph
from ppl_inference.kernels import streams
from ppl_inference.kernels.chunks import flatwise, take
from ppl_inference.kernels.dirichlet import log_rising
from ppl_inference.runtime.compiling import compiled
from ppl_inference.updates import lookups
from ppl_inference.updates.sweep import Sweep


class NestedSwap:
    """`upper` is the prior of the latent that picks, and `lower` that of the other. `shape` is that of its table."""

    description = (
        "two labels swapped within each row, for all elements and then for those of each value below, "
        "with Metropolis tests and both tables integrated out"
    )

    def __init__(self, graph: Graph, upper: Factor, lower: Factor) -> None:
        self.sites, self.below, self.tables = (upper.site,), lower.site, (upper.source, lower.source)
        self.shape = (*graph.tables[upper.source].matrix, graph.tables[lower.source].width)
        self.row = upper.offset // self.shape[1]

    def __call__(self, sweep: Sweep) -> None:
        (name,), before = self.sites, sweep.counts(self.tables)[self.tables[1]]
        (lookup,) = sweep.layout.lookups[self.tables[0]]
        elements = (lookup.offset, sweep.latents[name], sweep.latents[self.below])
        priors = [sweep.prior(table) for table in self.tables]
        labels, counts = _swapped(sweep.stream(), *priors, before, elements, self.shape)
        sweep.set_latent(name, labels)
        sweep.set_counts(dict(zip(self.tables, counts)))
        sweep.forget(self.tables)


def nested_swaps(graph: Graph) -> Iterator[NestedSwap]:
    """For each latent `s` that occurs only as `s ~ upper[row]` and in `z ~ lower[row, s]`."""
    for name, latent in graph.latents.items():
        factors = [factor for factor, _ in graph.touching(name)]
        if latent.num_values < 2 or len(factors) != 2 or not all(_is_plain(graph, f) for f in factors):
            continue
        upper, lower = factors
        first, second = (graph.tables[factor.source] for factor in factors)
        if (len(upper.terms), len(lower.terms)) == (1, 2) and second.rows == first.size:
            picks = np.array_equal(lower.terms[0].step, np.arange(first.width) * second.width)
            if picks and np.array_equal(lower.offset, upper.offset * second.width):
                yield NestedSwap(graph, upper, lower)


def _is_plain(graph: Graph, factor: Factor) -> bool:
    """Whether it is a latent's whole prior, the only reader of its table, and reads its latents element by element."""
    if factor.site not in graph.latents or factor.source not in graph.tables:
        return False
    return len(graph.reading(factor.source)) == 1 and all(
        term.allowed is None and lookups.is_identity(term.element, graph.latents[term.latent].size)
        for term in factor.terms
    )


@compiled(static_argnames="shape")
def _swapped(
    stream: Array, upper: Array, lower: Array, counts: Array, elements: Any, shape: tuple[int, int, int]
) -> tuple[Array, tuple[Array, Array]]:
    """The new labels, and the counts of both tables."""
    rows, labels, width = shape
    upper = jnp.broadcast_to(upper, (rows, labels))
    lower = jnp.broadcast_to(lower, (rows * labels, width)).reshape(shape)
    counts, priors = counts.reshape(shape), (upper, lower.sum(axis=2))
    uniforms = streams.uniform(stream, (1 + width, 3, rows))

    def step(totals: Array, part: Any) -> tuple[Array, Any]:
        order = _order(part[0], part[1], part[2], totals, *priors)
        moved = jnp.take_along_axis(part[0], order[..., None], axis=1)
        return totals + (moved - part[0]).sum(axis=2), (order, moved)

    totals, (whole, counts) = step(counts.sum(axis=2), (counts, lower, uniforms[0]))
    by_value = (jnp.moveaxis(array, 2, 0)[..., None] for array in (counts, lower))
    scanned: Any = jax.lax.scan(step, totals, (*by_value, uniforms[1:]))
    totals, (orders, moved) = scanned
    offset, label, value = elements
    label = take(orders.ravel(), value * (rows * labels) + offset + take(whole.ravel(), offset + label))
    return label, (totals.ravel(), jnp.moveaxis(moved[..., 0], 0, 2).ravel())


def _order(counts: Array, prior: Array, uniforms: Array, totals: Array, upper: Array, sums: Array) -> Array:
    """(row, label): for each row, the swap of two labels in these (row, label, value) counts, or no change.

    One label is that of a random element, and the other any other. The swap leaves that pair's chance as it was.
    """
    labels, running = totals.shape[1], jnp.cumsum(counts.sum(axis=2), axis=1)
    first = (running[:, :-1] <= uniforms[0][:, None] * running[:, -1:]).sum(axis=1)
    pair = jnp.stack([first, (first + 1 + (uniforms[1] * (labels - 1)).astype(int)) % labels], axis=1)
    counts, prior = (jnp.take_along_axis(array, pair[..., None], axis=1) for array in (counts, prior))
    totals, upper, sums = (jnp.take_along_axis(array, pair, axis=1) for array in (totals, upper, sums))

    # The first axis holds the present state and the proposed one.
    both = jnp.stack([counts, counts[:, ::-1]]).astype(prior.dtype)
    lengths = totals + (both - counts).sum(axis=3)
    by_label = flatwise(log_rising, upper, lengths) - flatwise(log_rising, sums, lengths)
    old, new = (flatwise(log_rising, prior, both).sum(axis=3) + by_label).sum(axis=2)
    is_possible = ~((prior == 0) & (both[1] > 0)).any(axis=(1, 2)) & ~((upper == 0) & (lengths[1] > 0)).any(
        axis=1
    )
    accepted = is_possible & (new - old > jnp.log1p(-uniforms[2]))
    label = jnp.arange(labels, dtype=jnp.int32)
    in_pair = accepted[:, None] & (label == pair[..., None]).any(axis=1)
    return jnp.where(in_pair, pair.sum(axis=1, keepdims=True) - label, label).astype(jnp.int32)

"""Updating a latent whose `proportions` other sites depend on."""

from collections.abc import Mapping
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from ppl_inference.declare.proportions import shares
from ppl_inference.errors import refusal
from ppl_inference.graph.factor_graph import Graph
from ppl_inference.kernels import streams
from ppl_inference.kernels.chunks import take
from ppl_inference.runtime.compiling import compiled
from ppl_inference.updates import blocks, lookups
from ppl_inference.updates.blocks import Block
from ppl_inference.updates.elements import Conditional
from ppl_inference.updates.sweep import Sweep

_ROUNDS = 2


class Grouped:
    """Proposes from all other factors, and lets the sites that read a group's shares accept or reject.

    Those sites may be sharp, so each round moves a share of a group's elements: from one of them up to all.
    """

    description = "all elements proposed at once, then a Metropolis test for each group of the proportions"

    def __init__(self, graph: Graph, name: str, summary: str) -> None:
        self.sites, self.summary = (name,), summary
        self.conditional = Conditional(graph, name)
        block = blocks.by_rows(graph, summary)
        if block is None:
            raise refusal(
                name,
                "has proportions that another site mixes across groups",
                "Let each element of that site depend on the shares of one group",
            )
        (factor,) = graph.reading(summary)
        self.block, self.shape = block, graph.sources[summary].shape
        # Elements outside every group form one more, which always accepts.
        group = np.full(graph.latents[name].size, self.shape[0], np.int32)
        group[factor.terms[0].element] = factor.offset // self.shape[1]
        self.group, self.lengths = jax.device_put((group, np.bincount(group, minlength=self.shape[0] + 1)))

    def __call__(self, sweep: Sweep) -> None:
        (name,), proposal = self.sites, self.conditional.draw(sweep)
        context = (self.block, sweep.positions, sweep.known, sweep.counts(self.block.sources))
        counts = sweep.counts([self.summary])[self.summary]
        (lookup,) = sweep.layout.lookups[self.summary]
        new, counts = _test(
            sweep.stream(), sweep.latents[name], proposal, counts, lookup, self.group, self.lengths, context
        )
        sweep.set_latent(name, new)
        sweep.set_counts({self.summary: counts})


@compiled
def _test(
    stream: Array,
    old: Array,
    proposal: Array,
    counts: Array,
    lookup: lookups.Lookup,
    group: Array,
    lengths: Array,
    context: Any,
) -> tuple[Array, Array]:
    block: Block = context[0]
    positions, inputs, others = context[1:]
    (summary,), (latent,) = block.sites, lookup.latents

    def log_density(counts: Array) -> Array:
        given: Mapping[str, Array] = {**inputs, summary: shares(counts.reshape(block.rows, -1).astype(float))}
        return block.log_density(positions, given, others)

    def one_round(state: Any, number: Array) -> tuple[Any, None]:
        # The proposal is an auxiliary draw, and the move swaps it with the current value where it is accepted.
        current, spare, counts, density = state
        uniforms = streams.uniform(streams.inner(stream, number), (2 * len(lengths) + len(current),))
        powers, tests, picks = jnp.split(uniforms, [len(lengths), 2 * len(lengths)])
        rates = jax.lax.optimization_barrier(jnp.maximum(lengths, 1) ** (1.5 * powers - 1))
        picked = picks < take(rates, group)
        new_counts = lookups.count([lookup], {latent: jnp.where(picked, spare, current)}, counts.size)
        new_density = log_density(new_counts)
        threshold = jnp.log(1 - tests[:-1])
        accepted = ~(new_density - density < threshold)  # from an impossible start, a NaN accepts
        swapped = picked & take(jax.lax.optimization_barrier(jnp.append(accepted, True)), group)
        counts = jnp.where(jnp.repeat(accepted, counts.size // block.rows), new_counts, counts)
        pair = (jnp.where(swapped, spare, current), jnp.where(swapped, current, spare))
        return (*pair, counts, jnp.where(accepted, new_density, density)), None

    start = (old, proposal, counts, log_density(counts))
    (new, _, counts, _), _ = jax.lax.scan(one_round, start, jnp.arange(_ROUNDS))
    return new, counts

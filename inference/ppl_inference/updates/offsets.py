"""Moving sites along the common offsets that the data cannot see.

Given each thread's logits, the effects on them are pinned, and given the effects so are the logits. Alternating
between the two would take thousands of sweeps to cross the prior of their common offset. Here they move together.
"""

from collections.abc import Mapping, Sequence
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from ppl_inference.graph import density, offsets
from ppl_inference.graph.factor_graph import Graph, Structure
from ppl_inference.kernels import streams
from ppl_inference.runtime.compiling import compiled
from ppl_inference.updates.blocks import Block
from ppl_inference.updates.sweep import Sweep

type Arrays = Mapping[str, Array]

# Each step of the walk draws its scale from between these, evenly in logs, so that nothing needs tuning.
_STEPS, _SCALES = 16, (0.01, 10.0)


class ShiftOffsets:
    """A random walk under the sites' own priors proposes the offsets, and the whole density decides.

    That test passes unless the density does see an offset somewhere, so the move is exact in any case.
    """

    description = "its common offset, which the data cannot see, by a random walk under its prior"

    def __init__(self, graph: Graph, axes: Mapping[str, int]) -> None:
        self.sites, self._axes = tuple(axes), tuple(axes.items())
        self._still = {
            site.name: np.zeros(site.value_shape, np.float32) for site in offsets.candidates(graph)
        }

    def __call__(self, sweep: Sweep) -> None:
        structure, stream = sweep.graph.structure, sweep.stream()
        given = (sweep.known, sweep.counts(offsets.changing_sources(sweep.graph)))
        shifts, expected = _proposal(stream, structure, self._axes, sweep.positions, sweep.known)
        old = offsets.shifted(structure, sweep.positions, self._still, *given)
        new = offsets.shifted(structure, sweep.positions, self._still | shifts, *given)
        sweep.set_positions(_tested(sweep.stream(), old, new, expected))


def offset_moves(graph: Graph, blocks: Sequence[Block]) -> list[ShiftOffsets]:
    """For the sites of the sampled `blocks`, if moving them moves no site that is updated in another way."""
    sampled = {name for block in blocks for name in block.sites}
    if graph.given or not any(site.name in sampled for site in offsets.candidates(graph)):
        return []
    probe, axes = offsets.Probe(graph), {}
    by_rows = {name for block in blocks if block.owners is not None for name in block.sites}
    for name, (axis, positions) in probe.offsets().items():
        moved = {other for other, now in positions.items() if not np.allclose(now, probe.positions[other])}
        # A row's own Hamiltonian step moves its offset well enough, unless other sites must follow.
        if moved <= sampled and not (moved == {name} and name in by_rows):
            axes[name] = axis
    return [ShiftOffsets(graph, axes)] if axes else []


@compiled(static_argnames=("structure", "axes"))
def _proposal(
    stream: Array, structure: Structure, axes: Any, positions: Arrays, inputs: Arrays
) -> tuple[dict[str, Array], Array]:
    """A shift for each site, and by how much those raise the sites' log priors."""
    values, sites = (
        density.constrain(structure, positions, inputs)[0],
        {s.name: s for s in structure.continuous},
    )
    shifts, gain = {}, jnp.zeros(())
    for number, (name, axis) in enumerate(axes):

        def log_prior(value: Array, site: Any = sites[name], axis: int = axis) -> Array:
            logs = site.log_prob(values, value).reshape(site.shape + (1,) * len(site.event_shape))
            return logs.sum(axis=axis, keepdims=True)

        shifts[name], own_gain = _walk(streams.inner(stream, number), values[name], axis, log_prior)
        gain += own_gain
    return shifts, gain


def _walk(stream: Array, start: Array, axis: int, log_prior: Any) -> tuple[Array, Array]:
    """Metropolis steps from an offset of 0, with a test for each part that the prior holds independent."""
    first, offset = log_prior(start), jnp.zeros_like(start.sum(axis=axis, keepdims=True))
    uniforms = streams.uniform(stream, (_STEPS, 3, *offset.shape), start.dtype)
    own_test = tuple(slice(size) for size in first.shape)

    def step(state: tuple[Array, Array], uniform: Array) -> tuple[tuple[Array, Array], None]:
        scale = _SCALES[0] * (_SCALES[1] / _SCALES[0]) ** uniform[0][own_test]
        proposed = state[0] + scale * streams.normal(uniform[1])
        log = log_prior(start + proposed)
        accepted = jnp.log1p(-uniform[2][own_test]) < log - state[1]
        return (jnp.where(accepted, proposed, state[0]), jnp.where(accepted, log, state[1])), None

    (offset, last), _ = lax.scan(step, (offset, first), uniforms)
    return jnp.broadcast_to(offset, start.shape), (last - first).sum()


@compiled
def _tested(stream: Array, old: tuple[Arrays, Arrays], new: tuple[Arrays, Arrays], expected: Array) -> Arrays:
    """Delayed acceptance (Christen and Fox 2005), between pairs of positions and their density's terms."""
    gain = sum((new[1][name] - terms).sum() for name, terms in old[1].items()) - expected
    accepted = jnp.log1p(-streams.uniform(stream, ())) < gain
    return jax.tree.map(lambda ours, theirs: jnp.where(accepted, theirs, ours), old[0], new[0])

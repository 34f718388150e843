"""Updates of the sites that several processes have in common, while each holds a part of their evidence.

The parts are added up, and every process then makes the same move with the same random numbers. A sum over processes
cannot stand inside a compiled loop, so the leapfrog steps run in Python.
"""

from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from scipy import optimize

from ppl_inference.graph import density
from ppl_inference.graph.factor_graph import Graph
from ppl_inference.kernels import categorical, hamiltonian
from ppl_inference.runtime.cluster import Sharing
from ppl_inference.runtime.compiling import compiled
from ppl_inference.updates import blocks, continuous
from ppl_inference.updates.blocks import Block
from ppl_inference.updates.elements import Conditional
from ppl_inference.updates.sweep import Sweep

type Arrays = Mapping[str, Any]
type CountsOf = Callable[[Iterable[str]], Arrays]

# For one coordinate. The step shrinks with the fourth root of their number, so more of them take more steps.
_LEAPFROGS = 3
_MIN_ROWS = 32


class SharedElements:
    """A latent such as a user's group, of which every process has all elements."""

    description = "all elements at once, by inverse CDF, on evidence that is summed over the processes"

    def __init__(self, graph: Graph, name: str) -> None:
        self.sites, self.conditional = (name,), Conditional(graph, name)

    def __call__(self, sweep: Sweep) -> None:
        (name,) = self.sites
        logs = sweep.layout.sharing.summed(self.conditional.log_weights(sweep))
        sweep.set_latent(name, _drawn(sweep.common_stream(), logs, sweep.latents[name]))


@compiled
def _drawn(stream: Array, logs: Array, current: Array) -> Array:
    rows = jnp.arange(len(current), dtype=jnp.int32)
    return categorical.draw(stream, [categorical.weights_from_logs(logs)], [rows], current)


class _Density:
    """A block's log density over all processes, as a function of its (row, coordinate) position."""

    def __init__(
        self, block: Block, sharing: Sharing, positions: Arrays, known: Arrays, counts: CountsOf
    ) -> None:
        self._block, self._sharing = block, sharing
        self._arguments = (positions, known, counts(block.sources))
        self._shapes = {name: positions[name].shape for name in block.sites}
        self.start = np.concatenate([np.reshape(positions[n], (block.rows, -1)) for n in block.sites], axis=1)
        # Every process has the whole of a shared site's own term, and only the first counts it.
        self._counted = {
            part: np.float32(not sharing.index or part not in sharing.sites) for part in block.parts
        }

    def positions(self, position: np.ndarray) -> dict[str, np.ndarray]:
        ends = np.cumsum([np.prod(shape, dtype=int) // len(position) for shape in self._shapes.values()])
        parts = np.split(position.astype(self.start.dtype), ends[:-1], axis=1)
        return {name: part.reshape(shape) for (name, shape), part in zip(self._shapes.items(), parts)}

    def __call__(self, position: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """By row, and its gradient. The entries are added in float64, or their rounding would decide the test."""
        block, value = self._block, np.zeros(self._block.rows)
        terms, gradients = jax.device_get(
            _terms(self.positions(position), block, self._counted, *self._arguments)
        )
        for part, term in terms.items():
            owners = np.zeros(term.size, int) if block.owners is None else block.owners[part]
            value += np.bincount(owners, term.ravel(), block.rows + 1)[:-1]
        own = np.column_stack([value, *(gradients[name].reshape(block.rows, -1) for name in block.sites)])
        total = self._sharing.each(own).sum(axis=0)
        return total[:, 0], total[:, 1:]


@compiled
def _terms(
    moving: Arrays, block: Block, counted: Arrays, positions: Arrays, known: Arrays, counts: Arrays
) -> Any:
    def log_density(moving: Arrays) -> tuple[Array, dict[str, Array]]:
        every = density.terms(block.structure, {**positions, **moving}, known, counts, {})
        terms = {part: every[part] * counted[part] for part in block.parts}
        return jnp.stack([term.sum() for term in terms.values()]).sum(), terms

    gradients, terms = jax.grad(log_density, has_aux=True)(moving)
    return terms, gradients


class SharedHamiltonian:
    """Each row of the block has its own step size and its own test."""

    description = "HMC on the counts, with the gradient summed over the processes"

    def __init__(self, block: Block) -> None:
        self.sites, self.block = block.sites, block

    def __call__(self, sweep: Sweep) -> None:
        log_density = _Density(self.block, sweep.layout.sharing, sweep.positions, sweep.known, sweep.counts)
        start, rng = log_density.start, np.random.default_rng(np.asarray(sweep.common_stream()))
        if self.sites[0] not in sweep.tuning:
            first = hamiltonian.first_tuning(start, lambda x: log_density(x)[1].astype(start.dtype))
            sweep.tuning[self.sites[0]] = tuple(first)
        tuning = hamiltonian.Tuning(*sweep.tuning[self.sites[0]])
        precision = np.asarray(tuning.precision, float)
        step = (
            np.exp(np.asarray(tuning.log_step, float))
            * rng.uniform(0.5, 1.2, (len(start), 1))
            / np.sqrt(precision)
        )
        position, momentum = start.astype(float), rng.standard_normal(start.shape)
        value, gradient = log_density(position)
        before, first_gradient = value - (momentum**2).sum(axis=1) / 2, gradient
        with np.errstate(all="ignore"):  # a path that diverges is rejected
            for _ in range(round(_LEAPFROGS * start.shape[1] ** 0.25)):
                momentum = momentum + step * gradient / 2
                position = position + step * momentum
                value, gradient = log_density(position)
                momentum = momentum + step * gradient / 2
            gain = value - (momentum**2).sum(axis=1) / 2 - before
            acceptance = np.nan_to_num(np.exp(np.minimum(gain, 0)))
        accepted = rng.random(len(start)) < acceptance
        sweep.set_positions(
            jax.device_put(log_density.positions(np.where(accepted[:, None], position, start)))
        )
        seen = (array.astype(start.dtype) for array in (first_gradient, acceptance))
        sweep.tuning[self.sites[0]] = tuple(_retuned(tuning, *seen, sweep.adapt))


_retuned = compiled(hamiltonian.retuned)


class SharedMaximise:
    description = "maximised on the counts, by L-BFGS"

    def __init__(self, sites: Sequence[str]) -> None:
        self.sites = tuple(sites)

    def __call__(self, sweep: Sweep) -> None:
        sweep.set_positions(
            maximise(
                sweep.graph, self.sites, sweep.layout.sharing, sweep.positions, sweep.known, sweep.counts
            )
        )


def shared_blocks(graph: Graph, names: Sequence[str]) -> list[Block]:
    """A block for each site with many independent rows, and one for all the others."""
    by_rows = {name: block for name in names if (block := _alone(graph, name))}
    rest = [name for name in names if name not in by_rows]
    return [*by_rows.values(), *([blocks.whole(graph, rest)] if rest else [])]


def _alone(graph: Graph, name: str) -> Block | None:
    shape = graph.continuous[name].shape
    return blocks.by_rows(graph, name) if shape and shape[0] >= _MIN_ROWS else None


def maximise(
    graph: Graph,
    names: Sequence[str],
    sharing: Sharing,
    positions: Arrays,
    known: Arrays,
    counts: CountsOf,
    steps: int = 15,
) -> dict[str, Any]:
    """Positions for these sites whose density is no lower: first for each process's own, then for the shared ones."""
    moved: dict[str, Any] = {}
    for block in blocks.continuous_blocks(graph, [name for name in names if name not in sharing.sites]):
        moved |= continuous.maximise(block, {**positions, **moved}, known, counts(block.sources), steps)
    if shared := [name for name in names if name in sharing.sites]:
        log_density = _Density(blocks.whole(graph, shared), sharing, {**positions, **moved}, known, counts)

        def loss(flat: np.ndarray) -> tuple[float, np.ndarray]:
            (value,), (gradient,) = log_density(flat[None])
            return -value if np.isfinite(value) else 1e30, -np.nan_to_num(gradient)

        options = {"maxiter": steps, "maxcor": 5}
        best = optimize.minimize(loss, log_density.start[0], jac=True, method="L-BFGS-B", options=options).x
        moved |= jax.device_put(log_density.positions(best[None]))
    return moved

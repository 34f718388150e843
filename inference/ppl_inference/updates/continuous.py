"""Updating continuous sites on the counts, with any table whose prior they set integrated out."""

from collections.abc import Callable, Mapping
from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.flatten_util import ravel_pytree
from scipy import optimize

from ppl_inference.graph import density
from ppl_inference.graph.factor_graph import Outcome
from ppl_inference.kernels import hamiltonian, streams
from ppl_inference.runtime.compiling import compiled
from ppl_inference.updates.blocks import Block
from ppl_inference.updates.sweep import Sweep

type Arrays = Mapping[str, Array]


def _conditional(block: Block, positions: Arrays, inputs: Arrays, counts: Arrays) -> Any:
    """The block's position as (row, coordinate), its log density by row, and the way back."""
    flat, restore = ravel_pytree({name: positions[name] for name in block.sites})

    def log_density(position: Array) -> Array:
        return block.log_density({**positions, **restore(position.ravel())}, inputs, counts)

    return flat.reshape(block.rows, -1), log_density, lambda position: restore(position.ravel())


@compiled
def _step(stream: Array, tuning: hamiltonian.Tuning, adapt: Any, block: Block, *arguments: Arrays) -> Any:
    position, log_density, restore = _conditional(block, *arguments)
    kernel = hamiltonian.nuts if block.owners is None else hamiltonian.by_rows
    position, gradient, acceptance = kernel(stream, position, log_density, tuning)
    return restore(position), hamiltonian.retuned(tuning, gradient, acceptance, adapt)


class _OnCounts:
    def __init__(self, block: Block) -> None:
        self.sites, self.block = block.sites, block

    def arguments(self, sweep: Sweep) -> tuple[Block, Arrays, Arrays, Arrays]:
        counts: dict[str, Any] = sweep.counts(self.block.sources)
        for source in self.block.structure.sources:
            # A row that owns some of the table's entries would own other elements after each sweep.
            if (
                isinstance(source, Outcome)
                and source.name in counts
                and source.latents
                and self.block.owners is None
            ):
                weight = counts[source.name].reshape(source.shape[0], -1).sum(axis=1)
                counts[source.name] = density.Chosen([sweep.latents[name] for name in source.latents], weight)
        return self.block, sweep.positions, sweep.known, counts


class Hamiltonian(_OnCounts):
    def __init__(self, block: Block) -> None:
        super().__init__(block)
        batched = f"HMC on the counts, {block.rows:,} independent rows in a batch"
        self.description = "NUTS on the counts" if block.owners is None else batched

    def prepare(self, sweep: Sweep) -> None:
        if self.sites[0] not in sweep.tuning:
            arguments = self.arguments(sweep)
            position = _flat(self.block, sweep.positions).reshape(self.block.rows, -1)
            sweep.tuning[self.sites[0]] = hamiltonian.first_tuning(
                position, lambda x: _loss(x.ravel(), *arguments)[1].reshape(x.shape)
            )

    def __call__(self, sweep: Sweep) -> None:
        self.prepare(sweep)
        tuning = hamiltonian.Tuning(*sweep.tuning[self.sites[0]])
        positions, sweep.tuning[self.sites[0]] = _step(
            sweep.stream(), tuning, sweep.adapt, *self.arguments(sweep)
        )
        sweep.set_positions(positions)


class UserContinuous(_OnCounts):
    """A user's `kernel(key, position, log_density)`, which gives the site's new unconstrained position."""

    description = "your kernel, on the conditional log density"

    def __init__(self, block: Block, kernel: Callable[..., Any]) -> None:
        super().__init__(block)
        self.step = compiled(partial(_user_step, kernel))

    def __call__(self, sweep: Sweep) -> None:
        sweep.set_positions({self.sites[0]: self.step(sweep.stream(), *self.arguments(sweep))})


def _user_step(
    kernel: Callable[..., Any], stream: Array, block: Block, positions: Arrays, *rest: Arrays
) -> Array:
    (name,) = block.sites
    return kernel(
        streams.key(stream), positions[name], lambda x: block.log_density({**positions, name: x}, *rest).sum()
    )


class Maximise(_OnCounts):
    description = "maximised on the counts, by L-BFGS"

    def __call__(self, sweep: Sweep) -> None:
        sweep.set_positions(maximise(*self.arguments(sweep)))


@compiled
def _loss(flat: Array, block: Block, *arguments: Arrays) -> tuple[Array, Array]:
    log_density = _conditional(block, *arguments)[1]
    value, pull_back = jax.vjp(lambda x: -log_density(x), flat)
    return value, pull_back(jnp.ones_like(value))[0]


def _flat(block: Block, positions: Arrays) -> np.ndarray:
    return np.concatenate([np.asarray(positions[name]).ravel() for name in sorted(block.sites)])


def maximise(
    block: Block, positions: Arrays, inputs: Arrays, counts: Arrays, steps: int = 15
) -> dict[str, Any]:
    """Positions whose density is no lower."""
    moved_positions, start = {name: positions[name] for name in sorted(block.sites)}, _flat(block, positions)

    def loss(flat: np.ndarray) -> tuple[float, np.ndarray]:
        value, gradient = _loss(flat.astype(start.dtype), block, positions, inputs, counts)
        total = density.total([value])
        return total if np.isfinite(total) else 1e30, np.nan_to_num(np.asarray(gradient, np.float64))

    best = optimize.minimize(
        loss, start, jac=True, method="L-BFGS-B", options={"maxiter": steps, "maxcor": 5}
    ).x
    pieces = np.split(
        best.astype(start.dtype), np.cumsum([array.size for array in moved_positions.values()])[:-1]
    )
    return {
        name: jnp.asarray(piece.reshape(moved_positions[name].shape))
        for name, piece in zip(moved_positions, pieces)
    }

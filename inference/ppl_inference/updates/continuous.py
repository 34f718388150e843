"""Updating continuous sites on the counts, with any table whose prior they set integrated out."""

from collections.abc import Callable, Mapping, Sequence
from functools import partial
from itertools import batched
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.flatten_util import ravel_pytree
from scipy import optimize

from ppl_inference.graph import density
from ppl_inference.graph.factor_graph import Graph, Outcome
from ppl_inference.kernels import hamiltonian, streams
from ppl_inference.runtime.compiling import compiled
from ppl_inference.updates import Update, softmax_tables
from ppl_inference.updates.blocks import Block, ColumnBlock, other_form
from ppl_inference.updates.centring import HeldContrasts, HeldNoise
from ppl_inference.updates.offsets import offset_moves
from ppl_inference.updates.sweep import Sweep

type Arrays = Mapping[str, Array]


def _conditional(block: Block, positions: Arrays, inputs: Arrays, counts: Arrays) -> Any:
    """The block's position as (row, coordinate), its log density by row, and the way back."""
    flat, restore = ravel_pytree({name: positions[name] for name in block.sites})
    held = block.held
    array: Any = None if held is None else held.array(positions, inputs)

    def moved(position: Array) -> tuple[dict[str, Array], Any]:
        """The positions that have changed, and the log Jacobian of the site that gave way."""
        new = restore(position.ravel())
        if held is None:
            return new, 0
        noise, log_jacobian = held.position(array, {**positions, **new}, inputs)
        return new | {held.site: noise}, log_jacobian

    def log_density(position: Array) -> Array:
        new, log_jacobian = moved(position)
        return block.log_density({**positions, **new}, inputs, counts) + log_jacobian

    def settled(position: Array) -> dict[str, Array]:
        new = moved(position)[0]
        if held is not None:  # noise with a scale of 0 cannot give way, and then nothing has moved
            new[held.site] = jnp.where(jnp.isfinite(new[held.site]), new[held.site], positions[held.site])
        return new

    return flat.reshape(block.rows, -1), log_density, settled


@compiled
def _step(stream: Array, tuning: hamiltonian.Tuning, adapt: Any, block: Block, *arguments: Arrays) -> Any:
    position, log_density, restore = _conditional(block, *arguments)
    # With the noise held, each gradient is dear and the density is close to normal, so a few fixed steps do.
    is_fixed = block.owners is not None or isinstance(block.held, HeldNoise)
    kernel = hamiltonian.by_rows if is_fixed else hamiltonian.nuts
    position, gradient, acceptance = kernel(stream, position, log_density, tuning)
    return restore(position), hamiltonian.retuned(tuning, gradient, acceptance, adapt)


def _arguments(block: Block, sweep: Sweep) -> tuple[Block, Arrays, Arrays, Arrays]:
    counts: dict[str, Any] = sweep.counts(block.sources)
    for source in block.structure.sources:
        # A row that owns some of the table's entries would own other elements after each sweep.
        if isinstance(source, Outcome) and source.name in counts and source.latents and block.owners is None:
            weight = counts[source.name].reshape(source.shape[0], -1).sum(axis=1)
            counts[source.name] = density.Chosen([sweep.latents[name] for name in source.latents], weight)
    return block, sweep.positions, sweep.known, counts


class _OnCounts:
    def __init__(self, block: Block) -> None:
        self.sites, self.block = block.sites, block

    def arguments(self, sweep: Sweep) -> tuple[Block, Arrays, Arrays, Arrays]:
        return _arguments(self.block, sweep)


class Hamiltonian:
    """A step on a block as it is declared, and then one on its `other` form if it has one."""

    def __init__(self, block: Block, other: Block | None = None) -> None:
        self.sites, self._forms = block.sites, [block, other] if other else [block]
        self.by_rows = block.owners is not None
        in_batch = f"HMC on the counts, {block.rows:,} independent rows in a batch"
        self.description = in_batch if self.by_rows else "NUTS on the counts"
        if isinstance(block.held, HeldContrasts):
            self.description += f", with the offset of each row of {block.held.site} integrated out"
        if other and other.held:
            self.description += f", and a further step in which {other.held.site} gives way"

    def prepare(self, sweep: Sweep) -> None:
        """The forms' tunings stand in one flat tuple, under the name of the first site."""
        for form in self._forms[len(self._tunings(sweep)) :]:
            arguments, position = _arguments(form, sweep), _flat(form, sweep.positions).reshape(form.rows, -1)
            first = hamiltonian.first_tuning(position, partial(_gradient, arguments))
            sweep.tuning[self.sites[0]] = (*sweep.tuning.get(self.sites[0], ()), *first)

    def _tunings(self, sweep: Sweep) -> list[hamiltonian.Tuning]:
        arrays = batched(sweep.tuning.get(self.sites[0], ()), len(hamiltonian.Tuning._fields))
        return [hamiltonian.Tuning(*tuning) for tuning in arrays]

    def __call__(self, sweep: Sweep) -> None:
        self.prepare(sweep)
        retuned: list[Array] = []
        for form, tuning in zip(self._forms, self._tunings(sweep)):
            positions, tuning = _step(sweep.stream(), tuning, sweep.adapt, *_arguments(form, sweep))
            sweep.set_positions(positions)
            retuned += tuning
        sweep.tuning[self.sites[0]] = tuple(retuned)


def exact_updates(graph: Graph, blocks: Sequence[Block]) -> list[Update]:
    """Hamiltonian steps on each block, and the moves along the directions in which those alone would be slow."""
    plain = [block for block in blocks if not isinstance(block, ColumnBlock)]
    updates: list[Update] = [Hamiltonian(block, other_form(graph, block, plain)) for block in plain]
    for block in (block for block in blocks if isinstance(block, ColumnBlock)):
        updates += softmax_tables.column_updates(block)
        updates += [Hamiltonian(block.vectors)] if block.vectors else []
    return [*updates, *offset_moves(graph, plain)]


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


def _gradient(arguments: Any, position: np.ndarray) -> Array:
    return _loss(position.ravel(), *arguments)[1].reshape(position.shape)


def _flat(block: Block, positions: Arrays) -> np.ndarray:
    return np.concatenate([np.asarray(positions[name]).ravel() for name in sorted(block.sites)])


def maximise(
    block: Block, positions: Arrays, inputs: Arrays, counts: Arrays, steps: int = 15
) -> dict[str, Any]:
    """Positions whose density is no lower. Of a softmax table, that is with its columns integrated out."""
    if isinstance(block, ColumnBlock):
        shared = partial(maximise, inputs=inputs, counts=counts, steps=3)
        return softmax_tables.climb(block, positions, inputs, counts, max(steps - 3, 1), shared)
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

"""Updating the sites behind a wide softmax table, by columns: see `kernels.poisson_columns`."""

import math
import zlib
from collections.abc import Callable, Mapping
from typing import Any

import jax.numpy as jnp
import numpy as np
from jax import Array

from ppl_inference.graph.offsets import is_real
from ppl_inference.kernels import poisson_columns, streams
from ppl_inference.kernels.poisson_columns import Tuning
from ppl_inference.runtime.compiling import compiled
from ppl_inference.updates import Update
from ppl_inference.updates.blocks import Block, Carrier, ColumnBlock
from ppl_inference.updates.columns import Columns
from ppl_inference.updates.sweep import Sweep

type Arrays = Mapping[str, Any]

# Uneven counts make the metric too cautious in most directions, which longer paths make up for.
_LEAPFROGS, _UNEVEN_LEAPFROGS = 3, 8
# Proposals of about one length in either direction accept best at this rate (Yang and Rodríguez 2013).
_TARGET_ACCEPTANCE, _JITTER = 0.35, 0.3
# The search for a mode probes a shared site this far to each side, and moves it no further than the second number.
_PROBE, _MAX_MOVE = 0.1, 1.0


def _rate(num_sweeps: Any, adapt: Any) -> Any:
    return adapt * 2 / jnp.sqrt(num_sweeps + 2)


@compiled(static_argnames="columns")
def _step(
    stream: Array,
    tuning: Any,
    adapt: Any,
    heat: Any,
    columns: Columns,
    positions: Arrays,
    inputs: Arrays,
    counts: Array,
) -> tuple[dict[str, Array], tuple[Array, ...]]:
    *steps, num_sweeps = tuning
    position, retuned = poisson_columns.step(
        stream,
        columns.joined(positions),
        columns.model(positions, inputs),
        columns.table.blocked(counts),
        Tuning(*steps),
        _rate(num_sweeps, adapt),
        heat,
        _UNEVEN_LEAPFROGS if columns.is_uneven else _LEAPFROGS,
    )
    return columns.split(position), (*retuned, num_sweeps + adapt)


def _first_tuning(columns: Columns) -> tuple[Array, ...]:
    groups, _, width = columns.shape
    return *poisson_columns.first_tuning(groups, width), jnp.zeros(())


def _floats(counts: Arrays) -> dict[str, Array]:
    """Whole counts and expected ones share their compiled kernels."""
    return {name: jnp.asarray(tally, float) for name, tally in counts.items()}


class _OnColumns:
    """A step on the `number`-th set of columns of a block.

    The tunings of all the block's steps stand in one flat tuple, under the name of its first site. Each set has
    three arrays for its columns, and then two for the sites that they carry.
    """

    _SIZE = 5
    _OWN: slice

    def __init__(self, block: ColumnBlock, number: int) -> None:
        self._block, self._carrier = block, block.carriers[number]
        self._places = slice(self._SIZE * number + self._OWN.start, self._SIZE * number + self._OWN.stop)

    def prepare(self, sweep: Sweep) -> None:
        if len(sweep.tuning.get(self._block.sites[0], ())) == self._SIZE * len(self._block.carriers):
            return
        arrays: list[Array] = []
        for columns, shared, _ in self._block.carriers:
            # The more cells there are, the better they tell a shared site.
            length = min(5 * math.prod(columns.table.shape) ** -0.4, 0.5)
            arrays += [*_first_tuning(columns), jnp.full(len(shared), math.log(length), float), jnp.zeros(())]
        sweep.tuning[self._block.sites[0]] = tuple(arrays)

    def __call__(self, sweep: Sweep) -> None:
        self.prepare(sweep)
        arrays = list(sweep.tuning[self._block.sites[0]])
        arrays[self._places] = self._run(sweep, tuple(arrays[self._places]))
        sweep.tuning[self._block.sites[0]] = tuple(arrays)

    def _run(self, sweep: Sweep, tuning: tuple[Array, ...]) -> tuple[Array, ...]:
        """Gives the new tuning."""
        raise NotImplementedError


class ByColumns(_OnColumns):
    """A step on all the columns of a set at once."""

    _OWN = slice(0, 3)

    def __init__(self, block: ColumnBlock, number: int) -> None:
        super().__init__(block, number)
        self.sites, (groups, size, width) = self._carrier.columns.names, self._carrier.columns.shape
        self.description = (
            "a Gamma auxiliary variable for each row of the softmax makes the counts Poisson; then HMC in "
            f"{groups * width:,} independent blocks of {size}, each with its own Metropolis test"
        )

    def _run(self, sweep: Sweep, tuning: tuple[Array, ...]) -> tuple[Array, ...]:
        columns = self._carrier.columns
        (counts,) = _floats(sweep.counts([columns.table.name])).values()
        state = (columns, sweep.positions, sweep.known, counts)
        positions, tuning = _step(sweep.stream(), tuning, sweep.adapt, 1.0, *state)
        sweep.set_positions(positions)
        return tuning


@compiled(static_argnames=("columns", "names"))
def _carry(
    stream: Array,
    lengths: Array,
    heat: Any,
    columns: Columns,
    names: tuple[str, ...],
    others: Block,
    positions: Arrays,
    inputs: Arrays,
    counts: Arrays,
) -> tuple[dict[str, Array], Array]:
    """Move each named site by about its length. Gives the positions after the test, and its log ratio."""
    sign, jitter, test = streams.uniform(stream, (3,))
    moves = lengths * jnp.where(heat > 0, jnp.where(sign < 0.5, -1, 1) + _JITTER * streams.normal(jitter), 1)
    sites, proposed, gain = {site.name: site for site in columns.structure.continuous}, {}, jnp.zeros(())
    for name, move in zip(names, moves):
        position = positions[name]
        if position.size > 1 and is_real(sites[name]):  # its overall size is what the columns pin
            proposed[name], gain = position * jnp.exp(move), gain + position.size * move
        else:
            proposed[name] = position + move
    after = {**positions, **proposed}
    old, new = (columns.model(side, inputs) for side in (positions, after))
    table = columns.table.blocked(counts[columns.table.name])
    moved, ratio = poisson_columns.carried(
        streams.inner(stream, 1), columns.joined(positions), old, new, table, heat
    )
    gain += ratio + others.gain(positions, after, inputs, counts)
    accepted = poisson_columns.accepts(test, gain, heat)
    proposed |= columns.split(moved)
    return {name: jnp.where(accepted, value, positions[name]) for name, value in proposed.items()}, gain


@compiled
def _retuned(log_lengths: Array, num_sweeps: Array, gains: list[Array], adapt: Any) -> tuple[Array, Array]:
    change = poisson_columns.acceptance(jnp.stack(gains)) - _TARGET_ACCEPTANCE
    return log_lengths + _rate(num_sweeps, adapt) * change, num_sweeps + adapt


class Carrying(_OnColumns):
    """A Metropolis step on each of the sites that all columns share, in which the columns give way.

    Given a million numbers drawn with it, a scale is known to a thousandth, however little the data say of it.
    """

    _OWN = slice(3, 5)

    def __init__(self, block: ColumnBlock, number: int) -> None:
        super().__init__(block, number)
        self.sites, carried = self._carrier.sites, " and ".join(self._carrier.columns.names)
        self.description = f"a Metropolis step that carries {carried} along, in a partially non-centred form"

    def _run(self, sweep: Sweep, tuning: tuple[Array, ...]) -> tuple[Array, ...]:
        (log_lengths, num_sweeps), gains = tuning, []
        columns, _, others = self._carrier
        counts = _floats(sweep.counts([columns.table.name, *others.sources]))
        for lengths in jnp.diag(jnp.exp(log_lengths)):
            state = (sweep.positions, sweep.known, counts)
            positions, gain = _carry(sweep.stream(), lengths, 1.0, *self._carrier, *state)
            sweep.set_positions(positions)
            gains.append(gain)
        return _retuned(log_lengths, num_sweeps, gains, sweep.adapt)


def column_updates(block: ColumnBlock) -> list[Update]:
    """A step on each set of columns, and then on the sites that each carries."""
    numbers = range(len(block.carriers))
    return [
        *(ByColumns(block, n) for n in numbers),
        *(Carrying(block, n) for n in numbers if block.carriers[n].sites),
    ]


def climb(
    block: ColumnBlock,
    positions: Arrays,
    inputs: Arrays,
    counts: Arrays,
    rounds: int,
    climb_shared: Callable[[Block, Arrays], Arrays],
) -> dict[str, Any]:
    """Towards the mode of the columns, and of the shared sites' density with the columns integrated out.

    The joint mode would be of no use: there a scale is huge or 0, so that all that it scales sits at a prior's peak.
    Expected counts are smoother than any data, and would shrink a scale by half. So the shared sites' sizes move on
    whole counts alone, and EM keeps those that its start found on drawn assignments.
    """
    counts, positions = (
        _floats(counts),
        {name: jnp.asarray(value, float) for name, value in positions.items()},
    )
    table = counts[block.carriers[0].columns.table.name]
    # Other counts get other step lengths, so that a column which failed to move is not tried in the same way again.
    root = streams.root(np.random.default_rng(zlib.crc32(np.asarray(table))))
    tunings = {carrier.columns: _first_tuning(carrier.columns) for carrier in block.carriers}
    carriers = () if (np.asarray(table) % 1).any() else block.carriers
    for number in range(rounds):
        uses = (streams.for_use(root, number, use) for use in range(2**10))
        for columns, tuning in tunings.items():
            moved, tunings[columns] = _step(next(uses), tuning, True, 0.0, columns, positions, inputs, table)
            positions |= moved
        if block.vectors:
            positions |= climb_shared(block.vectors, positions)
        # The columns need most of the rounds to reach their mode, at which alone the shared sites can be judged.
        for carrier in carriers if 2 * number >= rounds - 1 and (rounds - number) % 2 else ():
            for direction in np.eye(len(carrier.sites), dtype=table.dtype):
                positions |= _to_vertex(next(uses), carrier, direction, positions, inputs, counts)
    return {name: positions[name] for name in block.sites}


def _to_vertex(stream: Array, carrier: Carrier, direction: np.ndarray, *state: Arrays) -> Arrays:
    """A move to the top of the parabola through the present position and one on each side, if it gains."""

    def moved(length: float) -> tuple[Arrays, Array]:
        return _carry(stream, jnp.asarray(length * direction), 0.0, *carrier, *state)

    above, below = (float(np.nan_to_num(moved(side * _PROBE)[1], nan=-1e30)) for side in (1, -1))
    length = _PROBE * (above - below) / (2 * max(-(above + below), 1e-9))
    length = float(np.clip(length, -_MAX_MOVE, _MAX_MOVE))
    for _ in range(3):
        positions, gain = moved(length)
        if gain > 0 or abs(length) < _PROBE:
            break
        length /= 3
    return positions

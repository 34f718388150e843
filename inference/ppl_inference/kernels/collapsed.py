"""An exact scan over latents whose tables are integrated out, a window of elements at a time.

One element at a time, a collapsed sampler spends its time on loop overhead. Here a window's elements leave
the counts together, each draws from its collapsed conditional given everything outside the window, and a
Metropolis test on the exact joint accepts or rejects them all. Windows are sized so that their elements
seldom share a cell, and most pass. A window of one element is a plain Gibbs step.

A Dirichlet-multinomial is a product of rising factorials over cells, divided by one over row totals. Both
are *tallies* here, and differ only in sign.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jax import Array, lax

from ppl_inference.kernels import categorical, streams
from ppl_inference.kernels.chunks import add_at, flatwise, take, take_lanes, to_lanes
from ppl_inference.kernels.dirichlet import log_rising, posterior
from ppl_inference.kernels.sparse import finite, sum_rows


class Tally(NamedTuple):
    """The counts of a table's cells, or of its row totals."""

    table: str
    of_totals: bool


@jax.tree_util.register_dataclass
@dataclass(frozen=True)
class Entries:
    """What the elements add to one tally, in scan order and padded by the widest window.

    While its element has the value `k`, entry `e` adds `weight[e] * allowed[k]` to `cell[e] + step[k]`.
    """

    tally: Tally = field(metadata={"static": True})
    sign: int = field(metadata={"static": True})
    contiguous: bool = field(metadata={"static": True})  # step[k] == k, and each cell starts a row of lanes
    starts: Array  # of each element's entries
    owner: Array
    cell: Array
    weight: Array
    # For weights of 0 or 1: how many earlier entries of the element are in the same cell.
    repeat: Array | None
    step: Array
    allowed: Array | None


class _Window(NamedTuple):
    entries: Entries
    starts: Array
    owner: Array
    cell: Array
    weight: Array
    repeat: Array | None

    def at(self, values: Array) -> tuple[Array, Array, Array]:
        """Each entry's value, cell and weight."""
        value, entries = take(values, self.owner), self.entries
        weight = self.weight if entries.allowed is None else self.weight * take(entries.allowed, value)
        return value, self.cell + (value if entries.contiguous else take(entries.step, value)), weight


def scan(
    stream: Array,
    counts: Mapping[Tally, Array],
    priors: Mapping[Tally, Array],
    entries: Sequence[Entries],
    base: Array,
    values: Array,
    following: Array,
    span: tuple[Array, Array],
    sizes: tuple[int, Sequence[int]],
    corrected: bool,
) -> tuple[Mapping[Tally, Array], Array]:
    """Update the elements in `span`, and give the new counts and values.

    `base` (element, lanes) is the log weight from all other factors. A window that begins at element `i` ends
    at `following[i]`, and holds at most `sizes`: so many elements, and so many of each set of entries.
    Unless it is `corrected`, every window is accepted.
    """
    (first, stop), (width, capacities) = span, sizes
    *uniforms, tests, cuts = streams.uniform(stream, (4, len(values)), base.dtype)
    thresholds = jnp.log(1 - tests)
    # A random first cut moves all later ones, so that no two elements always share a window.
    first_end = first + 1 + (cuts[0] * (following[first] - first)).astype(jnp.int32)

    def visit(state: Any) -> Any:
        start, end, counts, values = state

        def part(array: Array) -> Array:
            return lax.dynamic_slice_in_dim(array, start, width, allow_negative_indices=False)

        windows = [_window(e, start, end, width, capacity) for e, capacity in zip(entries, capacities)]
        old = part(values)
        with_old, counts = _read(counts, windows, old)
        counts = _add(counts, windows, old, -1)
        gains, counts = _ordered([_gains(w, priors, counts, base.shape[1]) for w in windows], counts)
        logs = part(base) + sum(_by_element(w, gain) for w, gain in zip(windows, gains))
        drawn, total = categorical.pick(categorical.weights_from_logs(logs), list(map(part, uniforms)))
        new = lax.optimization_barrier(jnp.where((jnp.arange(width) < end - start) & (total > 0), drawn, old))
        (without_old, _), (without_new, _) = (_read(counts, windows, state) for state in (old, new))
        (without_old, without_new), counts = _ordered((without_old, without_new), counts)
        counts = _add(counts, windows, new, 1)
        with_new, counts = _read(counts, windows, new)
        states = ((old, without_old, with_old), (new, without_new, with_new))

        # A start that is impossible must be free to move, so a NaN accepts.
        rejected = (
            _log_ratio(windows, priors, gains, states) < thresholds[start] if corrected else jnp.array(False)
        )
        # A loop of at most one round updates the counts in place, where `cond` would copy them.
        _, counts = lax.while_loop(
            lambda undo: undo[0],
            lambda undo: (~undo[0], _add(_add(undo[1], windows, new, -1), windows, old, 1)),
            (rejected, counts),
        )
        values = lax.dynamic_update_slice_in_dim(values, jnp.where(rejected, old, new), start, 0)
        return end, jnp.minimum(following[end], stop), counts, values

    state = (first, jnp.minimum(jnp.minimum(first_end, following[first]), stop), dict(counts), values)
    return lax.while_loop(lambda state: state[0] < stop, visit, state)[2:]


def _window(entries: Entries, start: Array, end: Array, width: int, capacity: int) -> _Window:
    first, size = entries.starts[start], entries.starts[end] - entries.starts[start]

    def part(array: Array) -> Array:
        return lax.dynamic_slice_in_dim(array, first, capacity, allow_negative_indices=False)

    starts = jnp.minimum(lax.dynamic_slice_in_dim(entries.starts, start, width + 1) - first, size)
    owner = jnp.clip(part(entries.owner) - start, 0, width - 1)
    weight = jnp.where(jnp.arange(capacity) < size, part(entries.weight), 0)
    repeat = None if entries.repeat is None else part(entries.repeat)
    return _Window(entries, starts, owner, part(entries.cell), weight, repeat)


def _ordered[Read](read: Read, counts: dict[Tally, Array]) -> tuple[Read, dict[Tally, Array]]:
    """Finish reading before the next write, or XLA copies the whole table to keep the old counts."""
    return lax.optimization_barrier((read, counts))


def _read(counts: dict[Tally, Array], windows: Sequence[_Window], values: Array) -> Any:
    return _ordered([take(counts[w.entries.tally], w.at(values)[1]) for w in windows], counts)


def _add(
    counts: dict[Tally, Array], windows: Sequence[_Window], values: Array, sign: int
) -> dict[Tally, Array]:
    counts = dict(counts)
    for window in windows:
        _, cell, weight = window.at(values)
        tally = counts[window.entries.tally]
        counts[window.entries.tally] = add_at(tally, cell, (sign * weight).astype(tally.dtype))
    return counts


def _rows(tally: Array, window: _Window, lanes: int) -> Array:
    """(entry, lanes): the cell that each entry would be in."""
    if tally.ndim == 0:
        return tally
    if window.entries.contiguous:
        # Fused with what comes before or after, the gather goes cell by cell.
        rows = lax.optimization_barrier(lax.div(window.cell, jnp.int32(lanes)))
        return lax.optimization_barrier(take(tally.reshape(-1, lanes), rows))
    return take_lanes(tally, window.cell, window.entries.step, 0)


def _gains(
    window: _Window, priors: Mapping[Tally, Array], counts: Mapping[Tally, Array], lanes: int
) -> Array:
    """(entry, lanes): the log of the factor by which the entry would raise its tally's term, alone in the window."""
    entries = window.entries
    mass = posterior(*(_rows(tally[entries.tally], window, lanes) for tally in (priors, counts)))
    mass = mass if jnp.issubdtype(counts[entries.tally].dtype, jnp.integer) else jnp.maximum(mass, 0)
    guard = finite if priors[entries.tally].ndim else jnp.asarray  # only a table of priors can hold a zero
    if window.repeat is None:
        gains = flatwise(
            lambda *pair: guard(log_rising(*pair)), mass, window.weight[:, None].astype(mass.dtype)
        )
    else:
        gains = flatwise(lambda total: guard(jnp.log(total)), mass + window.repeat[:, None])
    return gains if entries.allowed is None else jnp.where(to_lanes(entries.allowed[None]), gains, 0)


def _by_element(window: _Window, gains: Array) -> Array:
    signs = jnp.where(window.weight != 0, window.entries.sign, 0)
    return sum_rows(gains, jnp.arange(len(gains), dtype=jnp.int32), signs, window.starts)


def _log_ratio(
    windows: Sequence[_Window], priors: Mapping[Tally, Array], gains: Sequence[Array], states: Any
) -> Array:
    """The exact joint over the proposal, at the new state over at the old."""
    columns = []
    for direction, (values, withouts, presents) in zip((-1, 1), states):
        for window, window_gains, without, present in zip(windows, gains, withouts, presents):
            value, cell, weight = window.at(values)
            prior = priors[window.entries.tally]
            mass = jnp.maximum(posterior(take(prior, cell) if prior.ndim else prior, without), 0)
            gain = take(window_gains.ravel(), jnp.arange(len(value)) * window_gains.shape[1] + value)
            sign = jnp.full(len(value), direction * window.entries.sign)
            columns.append(
                [array.astype(mass.dtype) for array in (mass, present - without, weight, gain, sign)]
            )

    def surplus(mass: Array, together: Array, weight: Array, gain: Array, sign: Array) -> Array:
        # The entries that share a cell share its rising factorial, by weight.
        together = jnp.maximum(together, weight)
        return jnp.where(weight > 0, sign * (log_rising(mass, together) * (weight / together) - gain), 0)

    return flatwise(surplus, *map(jnp.concatenate, zip(*columns))).sum()

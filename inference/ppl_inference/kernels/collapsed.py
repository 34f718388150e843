"""Scans over a latent whose tables are integrated out.

A Dirichlet-multinomial is a product of rising factorials over cells, divided by one over row totals. Both are
*tallies* here, differ only in sign, and lie side by side in one array of counts.
"""

from dataclasses import dataclass, field
from functools import reduce
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jax import Array, lax

from ppl_inference.kernels import categorical, streams
from ppl_inference.kernels.chunks import add_at, take
from ppl_inference.kernels.dirichlet import log_rising, posterior
from ppl_inference.kernels.native import at, bump, fused, near_maximum, put, redraw, run_at
from ppl_inference.kernels.sparse import finite, sum_rows


class Kind(NamedTuple):
    """The entries that one factor has in one tally."""

    sign: int
    contiguous: bool  # its step for the value `k` is `k`
    gated: bool  # some values are not allowed
    # For weights of 0 or 1, so many entries are multiplied before a log is taken. For other weights it is 0.
    group: int
    # Two entries read the same row of lanes or rows that do not overlap, so an element's own counts lie in one lane.
    has_rows: bool


@jax.tree_util.register_dataclass
@dataclass(frozen=True)
class Entries:
    """What the elements add to the counts, in scan order, and within an element by kind. The arrays are padded.

    While its element has the value `k`, an entry adds `weight * allowed[kind, k]` to `cell + steps[kind, k]`.
    """

    kinds: tuple[Kind, ...] = field(metadata={"static": True})
    starts: Any  # by element and kind
    kind: Any
    cell: Any
    weight: Any
    repeat: Any  # how many earlier entries of its element and kind are in the same cell
    steps: Any  # (kind, lanes)
    allowed: Any

    def placed(self, kind: Array, cell: Array, weight: Array, value: Array) -> tuple[Array, Array]:
        """Where entries count, and by how much, while their elements have these values."""
        index = kind.astype(jnp.int32) * self.steps.shape[1] + value
        read = take if index.ndim else at
        contiguous = all(one.contiguous for one in self.kinds)
        cell += value if contiguous else read(self.steps.ravel(), index)
        gated = any(one.gated for one in self.kinds)
        return cell, weight * read(self.allowed.ravel(), index) if gated else weight


class Priors(NamedTuple):
    by_cell: Array
    by_kind: list[Array | None]  # where all cells of the kind's tally have the same


def exact_scan(
    stream: Array,
    counts: Array,
    priors: Priors,
    entries: Entries,
    base: Array,
    order: Array,
    values: Array,
    span: Array,
    tested: bool,
) -> tuple[Array, Array]:
    """Draw the elements in `span` one by one, each given all others, and give the new counts and values.

    `base[order]` (element, lanes) is the log weight from all other factors. An element's entries of two kinds may
    share a cell, which the draw does not see. If that can happen, it has to be `tested` as a Metropolis proposal.
    """
    uniforms, tests = streams.uniform(stream, (2, len(values)), base.dtype)
    lane = lax.optimization_barrier(jnp.arange(base.shape[1]))
    num_kinds = len(entries.kinds)
    # Most elements keep their value, so where their own counts can be left out in reading, those are not moved.
    stays_in = not tested and all(kind.has_rows for kind in entries.kinds)

    @fused
    def bounds(element: Array, values: Array) -> tuple[Array, Array, Array]:
        first = element * num_kinds
        return at(entries.starts, first), at(entries.starts, first + num_kinds), at(values, element)

    @fused
    def propose(counts: Array, element: Array, old: Array) -> tuple[Array, Any]:
        counted = lane == old if stays_in else None
        gains = reduce(
            jnp.add, (_gains(counts, priors, entries, element, n, counted) for n in range(num_kinds))
        )
        own = at(base, at(order, element))
        logs = jnp.where(own == -jnp.inf, own, own + gains)
        new = redraw(jnp.exp(logs - near_maximum(logs)), old, at(uniforms, element))
        return new, at(gains, new) - at(gains, old) + jnp.log(1 - at(tests, element)) if tested else None

    def visit(element: Array, state: tuple[Array, Array]) -> tuple[Array, Array]:
        counts, values = state
        first, stop, old = bounds(element, values)
        if stays_in:
            new = propose(counts, element, old)[0]
            counts = _moved(counts, entries, first, jnp.where(new == old, first, stop), (old, -1), (new, 1))
            return counts, put(values, element, new)
        counts = _moved(counts, entries, first, stop, (old, -1))
        new, threshold = propose(counts, element, old)
        if tested:
            counts, new = _tested(counts, priors, entries, (first, stop), (old, new), threshold)
        return _moved(counts, entries, first, stop, (new, 1)), put(values, element, new)

    return fused(lambda *state: lax.fori_loop(span[0], span[1], visit, state))(counts, values)


def _entry(entries: Entries, number: Array, value: Array) -> tuple[Array, Array]:
    return entries.placed(
        at(entries.kind, number), at(entries.cell, number), at(entries.weight, number), value
    )


def _moved(counts: Array, entries: Entries, first: Array, stop: Array, *changes: tuple[Array, int]) -> Array:
    """Each change is a value of the element, and the sign with which its entries are counted there."""

    def one(number: Array, counts: Array) -> Array:
        for value, sign in changes:
            cell, weight = _entry(entries, number, value)
            counts = bump(counts, cell, sign * weight)
        return counts

    return lax.fori_loop(first, stop, one, counts)


def _gains(
    counts: Array, priors: Priors, entries: Entries, element: Array, number: int, is_in: Array | None
) -> Array:
    """For each value, the log of the factor by which the element's entries of one kind would raise the joint.

    `is_in` marks the value, if any, at which the counts still hold them.
    """
    kind, lanes = entries.kinds[number], entries.steps.shape[1]
    first, stop = (at(entries.starts, element * len(entries.kinds) + number + end) for end in (0, 1))
    dtype, is_whole = priors.by_cell.dtype, jnp.issubdtype(counts.dtype, jnp.integer)

    def mass(entry: Array, own: Array, earlier: Any = 0) -> Array:
        """Prior plus counts: less `own` where the counts hold the element, and with `earlier` entries elsewhere."""

        def row(array: Array) -> Array:
            cell = at(entries.cell, entry)
            return (
                run_at(array, cell, lanes) if kind.contiguous else take(array, cell + entries.steps[number])
            )

        shared = priors.by_kind[number]
        change = earlier if is_in is None else jnp.where(is_in, -own, earlier)
        others = row(counts).astype(dtype) + change
        prior = row(priors.by_cell) if shared is None else shared
        return posterior(prior, others if is_whole else jnp.maximum(others, 0))

    def factor(entry: Array) -> Array:
        counted = ((entry < stop) & (at(entries.weight, entry) > 0)).astype(dtype)
        # A cell that holds the entries gives the same factors, counted down.
        repeat = at(entries.repeat, entry)
        return mass(entry, repeat + 1, repeat) * counted + (1 - counted)  # a `where` would become a branch

    def add(state: tuple[Array, Array]) -> tuple[Array, Array]:
        entry, total = state
        if not kind.group:
            weight = at(entries.weight, entry).astype(dtype)
            return entry + 1, total + log_rising(mass(entry, weight), weight)
        product = reduce(jnp.multiply, (factor(entry + offset) for offset in range(kind.group)))
        return entry + kind.group, total + jnp.log(product)

    start = (first, jnp.zeros(lanes, priors.by_cell.dtype))
    total = kind.sign * lax.while_loop(lambda state: state[0] < stop, add, start)[1]
    return jnp.where(entries.allowed[number], total, 0) if kind.gated else total


def _mass(prior: Array, counts: Array) -> Array:
    """Fractions that have been added and taken off again may leave a little less than nothing."""
    return posterior(prior, counts if jnp.issubdtype(counts.dtype, jnp.integer) else jnp.maximum(counts, 0))


def _tested(
    counts: Array, priors: Priors, entries: Entries, bounds: Any, values: Any, threshold: Array
) -> tuple[Array, Array]:
    """The value that passes Metropolis's test. Each is scored exactly, by adding its entries one at a time."""
    (first, stop), (old, new) = bounds, values
    signs = jnp.array([kind.sign for kind in entries.kinds], threshold.dtype)

    @fused
    def scored(counts: Array, number: Array, value: Array, surplus: Array) -> tuple[Array, Array, Array]:
        cell, weight = _entry(entries, number, value)
        mass = _mass(at(priors.by_cell, cell)[None], at(counts, cell))[0]
        gain = at(signs, at(entries.kind, number)) * log_rising(mass, weight.astype(mass.dtype))
        return (
            cell,
            at(counts, cell) + weight.astype(counts.dtype),
            surplus + jnp.where(value == new, gain, -gain),
        )

    def trial(state: tuple[Array, Array, Array]) -> tuple[Array, Array, Array]:
        left, counts, surplus = state
        value = jnp.where(left == 1, new, old)

        def one(number: Array, state: tuple[Array, Array]) -> tuple[Array, Array]:
            cell, count, surplus = scored(state[0], number, value, state[1])
            return put(state[0], cell, count), surplus

        counts, surplus = lax.fori_loop(first, stop, one, (counts, surplus))
        return left - 1, _moved(counts, entries, first, stop, (value, -1)), surplus

    _, counts, surplus = lax.while_loop(lambda s: s[0] > 0, trial, (2 * (new != old), counts, -threshold))
    # A start that is impossible must be free to move, so a NaN accepts.
    return counts, jnp.where(surplus < 0, old, new)


def rough_scan(
    stream: Array,
    counts: Array,
    priors: Priors,
    entries: Entries,
    base: Array,
    order: Array,
    values: Array,
    span: Array,
    window: tuple[int, int],
) -> tuple[Array, Array]:
    """As `exact_scan`, but a window's elements leave the counts together, and do not see each other's draws.

    A `window` holds so many elements, which have at most so many entries. The arrays are padded by as many.
    """
    (width, capacity), num_kinds = window, len(entries.kinds)
    uniforms = streams.uniform(stream, (2, len(values)), base.dtype)
    signs = jnp.array([kind.sign for kind in entries.kinds])

    def visit(state: tuple[Array, Array, Array]) -> tuple[Array, Array, Array]:
        start, counts, values = state
        elements = start + jnp.arange(width + 1)
        starts = take(entries.starts, jnp.minimum(elements, span[1]) * num_kinds)
        columns = (entries.kind, entries.cell, entries.weight, entries.repeat)
        kind, cell, weight, repeat = (run_at(column, starts[0], capacity) for column in columns)
        starts, each = starts - starts[0], jnp.arange(capacity, dtype=jnp.int32)
        weight = jnp.where(each < starts[-1], weight, 0)
        owner = jnp.repeat(jnp.arange(width), jnp.diff(starts), total_repeat_length=capacity)

        def moved(counts: Array, values: Array, sign: int) -> Array:
            places, amounts = entries.placed(kind, cell, weight, take(values, owner))
            return add_at(counts, places, sign * amounts)

        old = run_at(values, start, width)
        counts = moved(counts, old, -1)
        gains = _rough_gains(counts, priors, entries, kind, cell, weight, repeat)
        by_element = sum_rows(gains, each, jnp.where(weight > 0, take(signs, kind), 0), starts)
        logs = take(base, run_at(order, start, width)) + by_element
        own = [run_at(row, start, width) for row in uniforms]
        drawn, total = categorical.pick(categorical.weights_from_logs(logs), own)
        new = jnp.where((elements[:-1] < span[1]) & (total > 0), drawn, old)
        return start + width, moved(counts, new, 1), lax.dynamic_update_slice_in_dim(values, new, start, 0)

    return lax.while_loop(lambda state: state[0] < span[1], visit, (span[0], counts, values))[1:]


def _rough_gains(
    counts: Array, priors: Priors, entries: Entries, kind: Array, cell: Array, weight: Array, repeat: Array
) -> Array:
    """(entry, lanes): the log of each entry's rising factorial, with all factors but the first taken at their mean."""
    lanes = entries.steps.shape[1]

    def rows(array: Array) -> Array:
        if all(one.contiguous for one in entries.kinds):
            return lax.optimization_barrier(jax.vmap(lambda first: run_at(array, first, lanes))(cell))
        return take(array, cell[:, None] + take(entries.steps, kind))

    def gain(mass: Array, weight: Array) -> Array:
        return finite(jnp.log(mass) + (weight - 1) * jnp.log(mass + jnp.maximum(weight, 1) / 2))

    shared = [prior for prior in priors.by_kind if prior is not None]
    if len(shared) == len(entries.kinds):
        mass = jnp.maximum(rows(counts), 0) + (take(jnp.stack(shared), kind) + repeat)[:, None]
    else:
        mass = _mass(rows(priors.by_cell), rows(counts)) + repeat[:, None]
    gains = gain(mass, weight[:, None].astype(mass.dtype))
    return jnp.where(take(entries.allowed, kind), gains, 0) if any(k.gated for k in entries.kinds) else gains

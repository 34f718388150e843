"""Log potentials over copies of latents, as arrays (particle, a value of each latent, ..., row).

The axis of particles has length 1 in whatever they all share.
"""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property, reduce
from typing import Protocol

import numpy as np

from ppl_inference.predict.problem import Piece


@dataclass
class Particles:
    """Values of the unknowns, each with a first axis of particles."""

    latents: dict[str, np.ndarray] = field(default_factory=dict)  # by copy
    logs: dict[str, np.ndarray] = field(default_factory=dict)  # of each source that changes
    positions: dict[str, np.ndarray] = field(default_factory=dict)
    summaries: dict[str, np.ndarray] = field(default_factory=dict)


class Potential(Protocol):
    """`scope` gives, for each axis in order, the copy of that latent which each row reads."""

    scope: dict[str, np.ndarray]
    unit: np.ndarray
    is_static: bool

    def logs(self, particles: Particles) -> np.ndarray: ...


class Reading:
    """A piece as a function of the latents in `free`. Its other latents have the particles' values."""

    def __init__(self, piece: Piece, free: Collection[str]) -> None:
        self.piece, self.unit = piece, piece.unit
        self._free = [term for term in piece.factor.terms if term.latent in free]
        self._given = [term for term in piece.factor.terms if term.latent not in free]
        self.scope = {term.latent: term.element for term in self._free}
        self.is_static = piece.held is not None and not self._given

    def logs(self, particles: Particles) -> np.ndarray:
        logs, weight = self.lookup(self.source(particles), particles), self.weight(particles)
        return logs if weight is None else logs * weight

    def source(self, particles: Particles) -> np.ndarray:
        held = self.piece.held
        return particles.logs[self.piece.factor.source] if held is None else held[None]

    def lookup(self, source: np.ndarray, particles: Particles) -> np.ndarray:
        """What each element reads in a source (particle, cell)."""
        if not self._given:
            return source.take(self._cells[0], axis=1)
        cells = self.cells(particles)
        if len(source) > 1:
            cells = cells + (np.arange(len(source)) * source.shape[1]).reshape(-1, *[1] * (cells.ndim - 1))
        return source.take(cells)

    def cells(self, particles: Particles) -> np.ndarray:
        cells = self._offsets
        for term in self._given:
            if term.moves:
                cells = cells + self._by_row(
                    term.step.take(particles.latents[term.latent].take(term.element, 1))
                )
        return cells if self.piece.redirect is None else self.piece.redirect.take(cells)

    def gate(self, particles: Particles) -> np.ndarray | None:
        """Whether each element counts; None if all do."""
        gates = [self._along(axis, t.allowed) for axis, t in enumerate(self._free) if t.allowed is not None]
        gates += [
            self._by_row(term.allowed.take(particles.latents[term.latent].take(term.element, axis=1)))
            for term in self._given
            if term.allowed is not None
        ]
        return reduce(np.logical_and, gates) if gates else None

    def weight(self, particles: Particles) -> np.ndarray | None:
        gate, weight = self.gate(particles), self.piece.factor.weight
        return weight if gate is None else gate.astype(np.float32) if weight is None else gate * weight

    def counts(self, particles: Particles, num_particles: int, size: int) -> np.ndarray:
        """(particle, cell), if no latent is free."""
        cells = self.cells(particles) + np.arange(num_particles)[:, None] * size
        weight = self.weight(particles)
        weights = None if weight is None else np.broadcast_to(weight, cells.shape).ravel()
        return np.bincount(cells.ravel(), weights, num_particles * size).reshape(num_particles, size)

    @cached_property
    def _offsets(self) -> np.ndarray:
        cells = self._by_row(self.piece.factor.offset.astype(np.intp)[None])
        for axis, term in enumerate(self._free):
            if term.moves:
                cells = cells + self._along(axis, term.step)
        return cells

    @cached_property
    def _cells(self) -> np.ndarray:
        return self.cells(Particles())

    def _along(self, axis: int, values: np.ndarray) -> np.ndarray:
        return values.reshape(1, *[-1 if other == axis else 1 for other in range(len(self._free))], 1)

    def _by_row(self, values: np.ndarray) -> np.ndarray:
        return values.reshape(len(values), *[1] * len(self._free), -1)


class Question:
    """Says nothing, but keeps the latents of its scope together, so that their joint posterior can be read."""

    is_static = True

    def __init__(self, reading: Reading) -> None:
        self.scope, self.unit = reading.scope, reading.unit

    def logs(self, particles: Particles) -> np.ndarray:
        return np.zeros((1, *[1] * len(self.scope), len(self.unit)))


class Link:
    """How the rows of a potential add to the `size` members of a clique over `axes`."""

    def __init__(self, potential: Potential, axes: Sequence[str], member: np.ndarray, size: int) -> None:
        self.potential, self.member, self._size = potential, member, size
        names = list(potential.scope)
        self._order = [0, *(1 + names.index(axis) for axis in axes if axis in names), len(names) + 1]
        self._absent = tuple(1 + place for place, axis in enumerate(axes) if axis not in names)
        self._is_identity = len(member) == size and bool((np.diff(member) == 1).all())

    def spread(self, logs: np.ndarray) -> np.ndarray:
        """Summed by member, with the clique's axes."""
        logs = np.expand_dims(logs.transpose(self._order), self._absent)
        if self._is_identity:
            return logs
        order, starts, present = self._segments
        logs = logs if order is None else logs.take(order, axis=-1)
        logs = logs if len(starts) == len(self.member) else np.add.reduceat(logs, starts, axis=-1)
        if len(present) == self._size:
            return logs
        total = np.zeros((*logs.shape[:-1], self._size), logs.dtype)
        total[..., present] = logs
        return total

    def marginal(self, joint: np.ndarray) -> np.ndarray:
        """Of the potential's scope, from that of the clique."""
        joint = (joint.sum(axis=self._absent) if self._absent else joint).transpose(np.argsort(self._order))
        return joint if self._is_identity else joint.take(self.member, axis=-1)

    @cached_property
    def _segments(self) -> tuple[np.ndarray | None, np.ndarray, np.ndarray]:
        order = None if (np.diff(self.member) >= 0).all() else np.argsort(self.member, kind="stable")
        member = self.member if order is None else self.member[order]
        starts = np.flatnonzero(np.diff(member, prepend=-1))
        return order, starts, member[starts]


class Clique:
    """The sum of some potentials. What never changes is summed once, in float64, and `shift` is taken out of it."""

    def __init__(self, links: Sequence[Link], sizes: Sequence[int], size: int) -> None:
        self.links, self.shape = links, (*sizes, size)
        self.changing = [link for link in links if not link.potential.is_static]

    @cached_property
    def static(self) -> tuple[np.ndarray, np.ndarray]:
        """The logs with a largest entry of 0 for each member, and that `shift`."""
        total = np.zeros((1, *[1] * (len(self.shape) - 1), self.shape[-1]))
        for link in self.links:
            if link.potential.is_static and not isinstance(link.potential, Question):
                total = total + link.spread(link.potential.logs(Particles()).astype(float, copy=False))
        shift = total.reshape(-1, self.shape[-1]).max(axis=0)
        total -= shift
        return total.astype(np.float32) if self.changing else total, shift

    def total(self, particles: Particles) -> np.ndarray:
        total = self.static[0]
        for link in self.changing:
            total = total + link.spread(link.potential.logs(particles).astype(np.float32, copy=False))
        return np.broadcast_to(total, (len(total), *self.shape))


def met(
    places: Sequence[np.ndarray], scopes: Sequence[Mapping[str, np.ndarray]], size: int
) -> dict[str, np.ndarray] | None:
    """For each latent in the scopes, the one copy of it that each of `size` places meets; None if one meets two.

    A place that meets none is given any. Nothing there depends on it.
    """
    found: dict[str, np.ndarray] = {}
    for place, scope in zip(places, scopes):
        for name, element in scope.items():
            known = found.setdefault(name, np.full(size, -1))
            earlier, known[place] = known[place], element
            if ((known[place] != element) | ((earlier >= 0) & (earlier != element))).any():
                return None
    return {name: np.where(known < 0, known.max(), known) for name, known in found.items()}


def by_unit(values: np.ndarray, unit: np.ndarray, num_units: int) -> np.ndarray:
    """(particle, unit): the sums of values (particle, row)."""
    places = unit + np.arange(len(values))[:, None] * num_units
    return np.bincount(places.ravel(), values.ravel(), len(values) * num_units).reshape(-1, num_units)


def pick(weights: np.ndarray, uniforms: np.ndarray) -> np.ndarray:
    """(particle, row): a value in proportion to the weights (particle, value, row)."""
    running = np.array(weights, order="C")
    for value in range(1, running.shape[1]):
        running[:, value] += running[:, value - 1]
    below = running[:, :-1] <= (uniforms * running[:, -1])[:, None]
    return below.sum(axis=1, dtype=np.int16 if running.shape[1] < 2**15 else np.int32)

"""Steps of variable elimination. Each sums out all copies of some latents at once, and is a potential of the rest."""

import math
from collections.abc import Mapping, Sequence
from functools import reduce
from itertools import pairwise
from typing import Self

import numpy as np

from ppl_inference.kernels.tree import ancestry
from ppl_inference.predict.batch import Copies
from ppl_inference.predict.keyed import Noise
from ppl_inference.predict.potentials import Clique, Link, Particles, Potential, Reading, met, pick
from ppl_inference.predict.problem import Piece

# The most joint values of the latents in one step. Past it, some of them are sampled.
_MAX_JOINT_VALUES = 4096
_TINY = 1e-300


class Step:
    """`forward` leaves the step's message, with a largest entry of 0 in each row, and the `shift` that made it so."""

    def __init__(
        self, summed: Sequence[Copies], scope: dict[str, np.ndarray], unit: np.ndarray, clique: Clique
    ):
        self.summed, self.scope, self.unit, self.clique = summed, scope, unit, clique
        self.is_static = not clique.changing
        self._message = self.shift = np.zeros(0)

    def logs(self, particles: Particles) -> np.ndarray:
        return self._message

    def forward(self, particles: Particles) -> None:
        if not (self.is_static and self.shift.size):
            message, shift = self._sum(particles)
            peak = message.reshape(len(message), -1, len(self.unit)).max(axis=1)
            self._message = message - np.expand_dims(peak, tuple(range(1, message.ndim - 1)))
            self.shift = shift + peak

    def _sum(self, particles: Particles) -> tuple[np.ndarray, np.ndarray]:
        """The log of the sum, as a part that depends on the scope and one for each row."""
        raise NotImplementedError

    def joint(self, outer: np.ndarray) -> np.ndarray:
        """The posterior of the clique, given that of the scope."""
        raise NotImplementedError

    def draw(self, particles: Particles, noise: Noise) -> None:
        """Set the summed latents, given the particles' values of the scope."""
        raise NotImplementedError

    def _outer_values(self, particles: Particles) -> np.ndarray | None:
        """(particle, row): the joint value of the scope."""
        if not self.scope:
            return None
        values = [particles.latents[name].take(element, axis=1) for name, element in self.scope.items()]
        return np.ravel_multi_index(values, self.clique.shape[len(self.summed) : -1])


def _set(particles: Particles, copies: Copies, places: np.ndarray, values: np.ndarray) -> None:
    name = copies.latent.name
    if len(places) == len(copies):
        particles.latents[name] = values
    else:
        particles.latents[name] = np.zeros((len(values), len(copies)), values.dtype)
        particles.latents[name][:, places] = values


def _others(potential: Potential, names: Sequence[str]) -> dict[str, np.ndarray]:
    return {name: element for name, element in potential.scope.items() if name not in names}


def _clique(
    axes: list[str],
    inputs: Sequence[Potential],
    members: Sequence[np.ndarray],
    size: int,
    copies: Mapping[str, Copies],
) -> Clique | None:
    sizes = [copies[axis].latent.num_values for axis in axes]
    if len(sizes) > 1 and math.prod(sizes) > _MAX_JOINT_VALUES:
        return None
    return Clique([Link(one, axes, member, size) for one, member in zip(inputs, members)], sizes, size)


class Independent(Step):
    """A latent whose copies are independent given the rest, and each meet one copy of any other latent at most."""

    members: np.ndarray  # the copies that take part

    @classmethod
    def of(cls, name: str, potentials: Sequence[Potential], copies: Mapping[str, Copies]) -> Self | None:
        inputs = [one for one in potentials if name in one.scope]
        present = np.zeros(len(copies[name]), bool)
        for one in inputs:
            present[one.scope[name]] = True
        members, place = np.flatnonzero(present), np.cumsum(present) - 1
        places = [place[one.scope[name]] for one in inputs]
        scope = met(places, [_others(one, [name]) for one in inputs], len(members))
        if scope is None or not (clique := _clique([name, *scope], inputs, places, len(members), copies)):
            return None
        step = cls([copies[name]], scope, copies[name].unit[members], clique)
        step.members = members
        return step

    def _sum(self, particles: Particles) -> tuple[np.ndarray, np.ndarray]:
        total = self.clique.total(particles)
        peak = total.max(axis=1, keepdims=True)
        self._weights = total - peak
        np.exp(self._weights, out=self._weights)
        self._totals = self._weights.sum(axis=1, keepdims=True)
        return (np.log(self._totals) + peak)[:, 0], self.clique.static[1]

    def joint(self, outer: np.ndarray) -> np.ndarray:
        return self._weights * (outer[:, None] / self._totals).astype(self._weights.dtype)

    def draw(self, particles: Particles, noise: Noise) -> None:
        (copies,), weights, outer = self.summed, self._weights, self._outer_values(particles)
        if outer is not None:
            flat = weights.reshape(*weights.shape[:2], -1)
            cells = outer * len(self.members) + np.arange(len(self.members))
            weights = np.stack(
                [flat[number % len(flat)].take(own, axis=1) for number, own in enumerate(cells)]
            )
        _set(particles, copies, self.members, pick(weights, noise.uniform(copies.keys[self.members])))


class Edges:
    """The transition matrices of one tree latent. `nodes` gives the member of the clique for each of its copies."""

    def __init__(self, pieces: Sequence[Piece], nodes: np.ndarray) -> None:
        self.pieces, self.nodes = pieces, nodes
        self.choosers = [piece.factor.terms[0] for piece in pieces if len(piece.factor.terms) == 3]
        self._starts = []
        for piece in pieces:
            step = piece.factor.terms[0].step if self.choosers else np.zeros(1, int)
            self._starts.append(np.unique(piece.factor.offset[:, None] + step, return_inverse=True))
        self.is_held = all(piece.held is not None for piece in pieces)
        self.is_plain = self.is_held and sum(len(starts) for starts, _ in self._starts) <= 1

    def matrices(self, particles: Particles, num_values: int) -> np.ndarray:
        """(particle, matrix, parent's state, state)."""
        parts = []
        for piece, (starts, _) in zip(self.pieces, self._starts):
            parent, own = piece.factor.terms[-2:]
            cells = starts[:, None, None] + parent.step[:, None] + own.step
            cells = cells if piece.redirect is None else piece.redirect[cells]
            parts.append(np.exp(Reading(piece, ()).source(particles).take(cells, axis=1), dtype=float))
        count = max(map(len, parts), default=1)
        whole = [np.broadcast_to(part, (count, *part.shape[1:])) for part in parts]
        return np.concatenate(whole, axis=1) if whole else np.eye(num_values)[None, None]

    def choices(self, size: int) -> np.ndarray:
        """(member, value of the latent that chooses): the number of its matrix."""
        table, first = np.zeros((size, len(self.choosers[0].step) if self.choosers else 1), np.intp), 0
        for piece, (starts, which) in zip(self.pieces, self._starts):
            table[self.nodes[piece.factor.terms[-1].element]] = first + which.reshape(len(piece), -1)
            first += len(starts)
        return table


class Trees(Step):
    """Trees over one forest, as one tree of their joint states. The scope's latents are constant over each tree.

    Inside, arrays are (particle and joint value of the scope, node, state), with the nodes in order of depth.
    """

    @classmethod
    def of(
        cls,
        name: str,
        potentials: Sequence[Potential],
        transitions: Mapping[str, Sequence[Piece]],
        copies: Mapping[str, Copies],
        free: Sequence[str],
    ) -> Self | None:
        tree, names = copies[name].latent.tree, [name]
        assert tree is not None
        for joined in names:
            for other in (n for one in potentials if joined in one.scope for n in one.scope):
                its = copies[other].latent.tree
                if other not in names and its and np.array_equal(its.parents, tree.parents):
                    names.append(other)
        code = reduce(np.union1d, [copies[one].code for one in names])
        node = code % len(tree.parents)
        parents = np.where(
            tree.parents[node] < 0, -1, np.searchsorted(code, code - node + tree.parents[node])
        )
        home = (np.cumsum(parents < 0) - 1)[ancestry.roots(parents)]
        edges = [Edges(transitions[one], np.searchsorted(code, copies[one].code)) for one in names]
        inputs = [one for one in potentials if one.scope.keys() & {*names}]
        nodes = [[e.nodes[one.scope[n]] for n, e in zip(names, edges) if n in one.scope] for one in inputs]
        aligned = all(np.array_equal(own[0], other) for own in nodes for other in own[1:])
        if not aligned or (len(names) > 1 and not all(one.is_plain for one in edges)):
            return None
        places, scopes = [home[own[0]] for own in nodes], [_others(one, names) for one in inputs]
        for piece, chooser in zip(edges[0].pieces, edges[0].choosers):
            if chooser.latent in free:
                places.append(home[edges[0].nodes[piece.factor.terms[-1].element]])
                scopes.append({chooser.latent: chooser.element})
        scope = met(places, scopes, int((parents < 0).sum()))
        if scope is None or any(other in transitions for other in scope):
            return None
        if not (clique := _clique([*names, *scope], inputs, [own[0] for own in nodes], len(code), copies)):
            return None
        step = cls([copies[one] for one in names], scope, code[parents < 0] // len(tree.parents), clique)
        step._arrange(parents, home, edges)
        return step

    def _arrange(self, parents: np.ndarray, home: np.ndarray, edges: Sequence[Edges]) -> None:
        depth = ancestry.depths(parents)
        self._order = np.lexsort((parents, depth))
        self._slot = np.argsort(self._order)
        self._parent, self._home, self._edges = self._slot[parents[self._order]], home[self._order], edges
        bounds = np.cumsum(np.bincount(depth))
        self._roots, self._levels = slice(0, bounds[0]), [slice(*pair) for pair in pairwise(bounds)]
        self._runs = [np.flatnonzero(np.diff(self._parent[level], prepend=-1)) for level in self._levels]
        self._states = math.prod(self.clique.shape[: len(edges)])
        self._choices = edges[0].choices(len(parents))[self._order]
        self._chooser = next((term.latent for term in edges[0].choosers), None)
        self._chosen_by = np.zeros(len(parents), np.intp)
        for piece, term in zip(edges[0].pieces, edges[0].choosers):
            self._chosen_by[self._slot[edges[0].nodes[piece.factor.terms[-1].element]]] = term.element
        self.is_static &= all(one.is_held for one in edges) and self._chooser in (None, *self.scope)
        # A tree that lacks one of the roots has no prior there, and would count each of its states once.
        self._padding = sum(
            np.log(copies.latent.num_values) * ~np.isin(self._order[self._roots], one.nodes)
            for copies, one in zip(self.summed, edges)
        )
        keys = np.zeros(len(parents), np.uint32)
        for copies, one in zip(self.summed, edges):
            keys[one.nodes] ^= copies.keys
        self._keys = keys[self._order]

    def _transitions(self, particles: Particles) -> tuple[np.ndarray, np.ndarray]:
        """All matrices, and which of them each node uses: (particle, value of each latent in the scope, node)."""
        stacks = [one.matrices(particles, c.latent.num_values) for one, c in zip(self._edges, self.summed)]
        stack = stacks[0] if len(stacks) == 1 else reduce(np.kron, [own[0, 0] for own in stacks])[None, None]
        outer = [1] * len(self.scope)
        if self._chooser in self.scope:
            outer[list(self.scope).index(self._chooser)] = self._choices.shape[1]
            which = self._choices.T[None]
        elif self._chooser:
            which = self._choices[
                np.arange(len(self._order)), particles.latents[self._chooser][:, self._chosen_by]
            ]
        else:
            which = self._choices.T
        first = (np.arange(len(stack)) * stack.shape[1]).reshape(-1, *[1] * len(outer), 1)
        return stack.reshape(-1, *stack.shape[2:]), which.reshape(len(which), *outer, -1) + first

    def _through(self, vectors: np.ndarray, level: slice, upward: bool) -> np.ndarray:
        matrices = self._matrices.swapaxes(1, 2) if upward else self._matrices
        if len(matrices) == 1:
            return np.einsum("bnk,kj->bnj", vectors, matrices[0])
        return np.einsum("bnk,bnkj->bnj", vectors, matrices[self._which[:, level]])

    def _sum(self, particles: Particles) -> tuple[np.ndarray, np.ndarray]:
        total, (self._matrices, which) = self.clique.total(particles), self._transitions(particles)
        size, outer = len(self._order), self.clique.shape[len(self.summed) : -1]
        self._batch = (max(len(total), len(which)), *outer)
        self._which = np.broadcast_to(which, (*self._batch, size)).reshape(-1, size)
        total = np.moveaxis(total.reshape(len(total), self._states, *outer, size), 1, -1)[..., self._order, :]
        # Each node's row holds its logs, and then the weights of its states given all that lies below it.
        weights = np.array(np.broadcast_to(total, (*self._batch, size, self._states)), float, order="C")
        weights = weights.reshape(-1, size, self._states)
        peaks, self._sent = np.zeros(weights.shape[:2]), np.empty_like(weights)
        for level, runs in [*zip(self._levels[::-1], self._runs[::-1]), (self._roots, None)]:
            peaks[:, level] = weights[:, level].max(axis=2)
            weights[:, level] = np.exp(weights[:, level] - peaks[:, level, None])
            if runs is not None:
                sent = self._sent[:, level] = self._through(weights[:, level], level, True) + _TINY
                weights[:, self._parent[level][runs]] += np.add.reduceat(np.log(sent), runs, axis=1)
        self._weights, message = weights, np.log(weights[:, self._roots].sum(axis=2))
        np.add.at(message, (slice(None), self._home), peaks)
        shift = np.bincount(self._home, self.clique.static[1][self._order]) - self._padding
        return message.reshape(*self._batch, -1), shift

    def joint(self, outer: np.ndarray) -> np.ndarray:
        beliefs = self._weights.copy()
        beliefs[:, self._roots] /= beliefs[:, self._roots].sum(axis=2, keepdims=True)
        for level in self._levels:
            beliefs[:, level] *= self._through(
                beliefs[:, self._parent[level]] / self._sent[:, level], level, False
            )
        beliefs = np.moveaxis(beliefs.reshape(*self._batch, -1, self._states), -1, 1)
        beliefs = (beliefs * outer.take(self._home, axis=-1)[:, None]).take(self._slot, axis=-1)
        return beliefs.reshape(len(beliefs), *self.clique.shape)

    def draw(self, particles: Particles, noise: Noise) -> None:
        outer, nodes = self._outer_values(particles), np.arange(len(self._order))
        batch = (np.arange(len(noise)) % self._batch[0] * math.prod(self._batch[1:]))[:, None]
        batch = batch if outer is None else batch + outer[:, self._home]
        weights, which = self._weights[batch, nodes], self._which[batch, nodes]
        uniforms, states = noise.uniform(self._keys), np.zeros((len(noise), len(nodes)), np.intp)
        for level in (self._roots, *self._levels):
            own = weights[:, level]
            if level is not self._roots:
                own = own * (self._matrices[which[:, level], states[:, self._parent[level]]] + _TINY)
            running = own.cumsum(axis=2)
            states[:, level] = (running[..., :-1] <= uniforms[:, level, None] * running[..., -1:]).sum(axis=2)
        values = np.unravel_index(states[:, self._slot], self.clique.shape[: len(self.summed)])
        for copies, one, value in zip(self.summed, self._edges, values):
            particles.latents[copies.latent.name] = value[:, one.nodes]

"""Exact inference on discrete latents, given everything else, by summing them out in turn."""

from collections.abc import Collection, Iterator, Mapping, Sequence

import numpy as np

from ppl_inference.predict.batch import Copies
from ppl_inference.predict.keyed import Noise
from ppl_inference.predict.potentials import Particles, Potential, Question, Reading, by_unit
from ppl_inference.predict.problem import Piece
from ppl_inference.predict.steps import Independent, Step, Trees


class Entangled(Exception):
    """The latents cannot all be summed out."""


class Elimination:
    """Sums the latents in `free` out of the pieces, and keeps together those of each piece in `asked`."""

    def __init__(
        self,
        copies: Mapping[str, Copies],
        pieces: Sequence[Piece],
        free: Collection[str],
        asked: Sequence[Piece] = (),
    ) -> None:
        read = {term.latent for piece in (*pieces, *asked) for term in piece.factor.terms}
        self.free = [name for name in reversed(list(copies)) if name in free and name in read]
        transitions = {
            name: [piece for piece in pieces if sum(term.latent == name for term in piece.factor.terms) > 1]
            for name in self.free
            if copies[name].latent.tree
        }
        edges = {piece for own in transitions.values() for piece in own}
        self.asked = [Reading(piece, self.free) for piece in asked]
        self._questions = [Question(reading) for reading in self.asked]
        left: list[Potential] = [Reading(piece, self.free) for piece in pieces if piece not in edges]
        left += self._questions
        self.steps: list[Step] = []
        waiting = list(self.free)
        while waiting:
            step = _next_step(waiting, left, transitions, copies)
            used, done = {link.potential for link in step.clique.links}, [c.latent.name for c in step.summed]
            left = [*(one for one in left if one not in used), step]
            waiting = [name for name in waiting if name not in done]
            transitions = {name: own for name, own in transitions.items() if name not in done}
            self.steps.append(step)
        self.constants = [one for one in left if isinstance(one, Reading)]

    @property
    def is_static(self) -> bool:
        return all(step.is_static for step in self.steps) and all(one.is_static for one in self.constants)

    def forward(self, particles: Particles) -> None:
        """Comes before `log_evidence`, `draw` and `beliefs`."""
        for step in self.steps:
            step.forward(particles)

    def log_evidence(self, particles: Particles, num_units: int) -> np.ndarray:
        """(particle, unit): the log of the sum."""
        parts = [(step.shift, step.unit) for step in self.steps]
        parts += [(one.logs(particles), one.unit) for one in self.constants]
        return sum((by_unit(values, unit, num_units) for values, unit in parts), np.zeros((1, num_units)))

    def draw(self, particles: Particles, noise: Noise) -> None:
        """Set the free latents to a draw from their joint posterior."""
        for step in reversed(self.steps):
            step.draw(particles, noise)

    def beliefs(self) -> Iterator[np.ndarray]:
        """For each piece that was asked about, the joint posterior of its free latents."""
        joints: dict[Step, np.ndarray] = {}
        return (self._marginal(question, joints) for question in self._questions)

    def _marginal(self, potential: Potential, joints: dict[Step, np.ndarray]) -> np.ndarray:
        """As a closure this would refer to itself, and keep the large `joints` until Python looked for cycles."""
        if not potential.scope:
            return np.ones((1, len(potential.unit)), np.float32)
        step, link = next(
            (step, link) for step in self.steps for link in step.clique.links if link.potential is potential
        )
        if step not in joints:
            joints[step] = step.joint(self._marginal(step, joints))
        return link.marginal(joints[step])


def _next_step(
    waiting: Sequence[str],
    potentials: Sequence[Potential],
    transitions: Mapping[str, Sequence[Piece]],
    copies: Mapping[str, Copies],
) -> Step:
    """The latest latent that can go. A step that all particles share comes first, since it is taken only once."""
    choosers = {
        p.factor.terms[0].latent for own in transitions.values() for p in own if len(p.factor.terms) == 3
    }
    possible = []
    for name in waiting:
        if name in choosers:
            continue
        if name in transitions:
            step: Step | None = Trees.of(name, potentials, transitions, copies, waiting)
        else:
            step = Independent.of(name, potentials, copies)
        if step and step.is_static:
            return step
        possible += [step] if step else []
    if not possible:
        raise Entangled
    return possible[0]


def touching(pieces: Sequence[Piece], names: Collection[str]) -> list[Piece]:
    return [piece for piece in pieces if any(term.latent in names for term in piece.factor.terms)]


def gibbs_blocks(
    copies: Mapping[str, Copies], pieces: Sequence[Piece], names: Sequence[str], asked: Sequence[Piece] = ()
) -> list[list[str]]:
    """Sets of latents that cover `names`, each as large as can be summed out given the others."""

    def can_sum(block: list[str]) -> bool:
        try:
            Elimination(copies, touching(pieces, block), block, asked)
        except Entangled:
            return False
        return True

    if len(names) < 2 or can_sum(list(names)):
        return [list(names)]
    blocks: list[list[str]] = []
    for first in reversed(names):
        if not any(first in block for block in blocks):
            blocks.append([first])
            for name in reversed(names):
                if name != first and can_sum([*blocks[-1], name]):
                    blocks[-1].append(name)
    return blocks

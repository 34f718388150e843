"""The free rows of a table, such as new threads' topic shares."""

from collections.abc import Sequence
from dataclasses import replace
from functools import reduce

import numpy as np
from scipy.special import gammaln

from ppl_inference.predict import keyed
from ppl_inference.predict.problem import IMPOSSIBLE, Piece, Problem


class FreeRows:
    """Each unit's own copy of the cells that it can read. A row's other cells are lumped into its last one, which by
    the Dirichlet's aggregation property is exact, so a thread's table over the vocabulary stays small.
    """

    def __init__(self, problem: Problem, name: str, pieces: Sequence[Piece]) -> None:
        """`parts` gives, for each of the pieces, those that replace it."""
        self.name, self.table, self._problem = name, problem.graph.tables[name], problem
        rows, width = self.table.matrix
        fixed = problem.fixed.get(name)
        is_free = np.ones(rows, bool) if fixed is None else np.isnan(fixed).any(axis=1)
        found = [self._patterns(piece, is_free) for piece in pieces]
        touched = np.concatenate([codes.ravel() for codes, _ in found])
        codes = np.union1d(touched, np.unique(touched // (width + 1)) * (width + 1) + width)
        copy, self.column = np.divmod(codes, width + 1)
        self.unit, self.row = np.divmod(copy, rows)
        self.ends = np.flatnonzero(self.column == width)
        self.starts = np.append(0, self.ends + 1)[:-1]
        self.copy = np.repeat(np.arange(len(self.ends)), self.ends + 1 - self.starts)
        self.cell = self.row * width + np.minimum(self.column, width - 1)
        self.row_keys = keyed.element_keys(problem.keys, name, self.unit[self.ends])
        self.keys = keyed.branch(self.row_keys[self.copy], self.column)
        self._is_held = ~is_free[self.row]
        self.parts = [
            self._parts(piece, np.searchsorted(codes, own), pattern)
            for piece, (own, pattern) in zip(pieces, found)
        ]
        self.prior = None if problem.changes(name) else self.lumped(problem.prior(name)[None])

    def __len__(self) -> int:
        return len(self.cell)

    def lumped(self, prior: np.ndarray) -> np.ndarray:
        """(particle, cell), from the whole table's (particle, row, value)."""
        mass = prior[:, self.row, self.cell % self.table.width].astype(float)
        mass[:, self.ends] = 0
        if len(self):
            rows = (
                self.row[self.ends] if prior.strides[1] else [0]
            )  # rows that share one prior are summed once
            rest = prior[:, rows].sum(axis=2, dtype=float) - self._sums(mass)
            is_whole = self.ends - self.starts == self.table.width
            mass[:, self.ends] = np.where(is_whole, 0, rest.clip(0))
            if (earlier := self._problem.earlier.get(self.name)) is not None:
                counts = earlier[self.row, self.cell % self.table.width][None]
                counts[:, self.ends] = 0
                counts[:, self.ends] = (earlier.sum(axis=1)[self.row[self.ends]] - self._sums(counts)).clip(0)
                mass += counts
        return mass.astype(np.float32)

    def log_mean(self, mass: np.ndarray) -> np.ndarray:
        with np.errstate(divide="ignore"):
            return self._normalised(np.log(mass, dtype=np.float32))

    def log_draw(self, mass: np.ndarray, noise: keyed.Noise) -> np.ndarray:
        return self._normalised(noise.log_gamma(self.keys, np.broadcast_to(mass, (len(noise), len(self)))))

    def log_marginal(self, prior: np.ndarray, counts: np.ndarray) -> np.ndarray:
        """(particle, copy of a row): the probability of the draws behind the counts, with the row integrated out."""
        prior = np.maximum(prior.astype(float), 1e-300)
        cells, total = gammaln(prior + counts) - gammaln(prior), self._sums(prior)
        return self._sums(cells) + gammaln(total) - gammaln(total + self._sums(counts))

    def whole(self, values: np.ndarray) -> np.ndarray:
        """(particle, cell of the whole table), with 0 in the cells that nothing reads."""
        result, kept = np.zeros((len(values), self.table.size), np.float32), self.column < self.table.width
        np.add.at(result, (slice(None), self.cell[kept]), values[:, kept])
        return result

    def _sums(self, values: np.ndarray) -> np.ndarray:
        return np.add.reduceat(values, self.starts, axis=1)

    def _normalised(self, logs: np.ndarray) -> np.ndarray:
        if not len(self):
            return logs
        logs = np.maximum(logs, np.float32(IMPOSSIBLE))
        logs -= np.maximum.reduceat(logs, self.starts, axis=1).take(self.copy, axis=1)
        logs -= np.log(self._sums(np.exp(logs))).take(self.copy, axis=1)
        if self._is_held.any():
            logs[:, self._is_held] = self._problem.held_logs(self.name)[self.cell[self._is_held]]
        return logs

    def _patterns(self, piece: Piece, is_free: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The distinct sets of cells that reach a free row, as codes, and each element's set or else -1."""
        factor, (rows, width) = piece.factor, self.table.matrix
        starts, pattern = np.unique(
            piece.unit * np.int64(self.table.size) + factor.offset, return_inverse=True
        )
        steps = reduce(np.add.outer, [term.step for term in factor.terms if term.moves], np.zeros(1, int))
        copy, column = np.divmod(starts[:, None] + steps.ravel(), width)
        reaches = is_free[copy % rows].any(axis=1)
        return (copy * (width + 1) + column)[reaches], np.where(reaches, np.cumsum(reaches) - 1, -1)[pattern]

    def _parts(self, piece: Piece, cells: np.ndarray, pattern: np.ndarray) -> list[Piece]:
        free, stride, terms = piece.take(pattern >= 0), cells.shape[1], []
        for term in free.factor.terms:
            stride //= len(term.step) if term.moves else 1
            terms.append(replace(term, step=np.arange(len(term.step)) * stride) if term.moves else term)
        factor = replace(free.factor, offset=pattern[pattern >= 0] * cells.shape[1], terms=tuple(terms))
        parts = [Piece(factor, free.unit, redirect=cells.ravel())]
        if (pattern < 0).any():
            parts.append(replace(piece.take(pattern < 0), held=self._problem.held_logs(self.name)))
        return [part for part in parts if len(part)]

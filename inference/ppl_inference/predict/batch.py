"""Some units of a problem, each with its own copy of every unknown that it reaches.

A user who writes in two new threads has a latent in each, so that nothing passes from one thread to the other.
"""

from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace

import numpy as np

from ppl_inference.graph.factor_graph import Factor, Latent, Term
from ppl_inference.predict import keyed
from ppl_inference.predict.problem import IMPOSSIBLE, Piece, Problem
from ppl_inference.predict.rows import FreeRows


@dataclass(frozen=True, eq=False)
class Copies:
    """The copies of a latent's elements. A `code` is unit * size + element, and they ascend."""

    latent: Latent
    code: np.ndarray
    keys: np.ndarray

    def __len__(self) -> int:
        return len(self.code)

    @property
    def unit(self) -> np.ndarray:
        return self.code // self.latent.size

    @property
    def element(self) -> np.ndarray:
        return self.code % self.latent.size

    def find(self, unit: np.ndarray, element: np.ndarray) -> np.ndarray:
        return np.searchsorted(self.code, unit * np.int64(self.latent.size) + element)


class Batch:
    """The pieces of the `members`, whose terms read copies.

    `evidence` is what was seen, `priors` holds each latent's own pieces, and `summaries` those that count a latent
    for `proportions`, if anything reads them. `queries` holds the parts of each piece that was asked about.
    """

    def __init__(self, problem: Problem, members: np.ndarray, queries: Sequence[Piece] = ()) -> None:
        self.problem, self.members = problem, members
        self.copies: dict[str, Copies] = {}
        self.priors: dict[str, list[Piece]] = {}
        self.tables: dict[str, FreeRows] = {}
        self.evidence, self.summaries = self._within(problem.evidence), []
        self.queries = [self._within([query]) for query in queries]
        if problem.follows_summary([*problem.free_sites, *(piece.factor.site for piece in self.pieces)]):
            factors = (factor for name in problem.summaries for factor in problem.graph.reading(name))
            self.summaries = self._within([problem.piece(factor) for factor in factors])
        for latent in reversed(problem.graph.latents.values()):
            self._copy(latent)
        self.copies = dict(reversed(self.copies.items()))
        for name in problem.free_tables:
            self._free_rows(name)
        for group in self._groups():
            group[:] = map(self._with_logs, group)

    @property
    def pieces(self) -> list[Piece]:
        return [piece for group in self._groups() for piece in group]

    def needed(
        self, pieces: Sequence[Piece], whole: Collection[str] = ()
    ) -> tuple[list[Piece], dict[str, np.ndarray]]:
        """The priors of the copies that these pieces depend on, and a mask of those for each latent.

        The other copies are barren: they sum to 1. Trees, and the latents in `whole`, keep all their copies.
        """
        priors: list[Piece] = []
        masks = {}
        for name, copies in reversed(self.copies.items()):
            masks[name] = np.full(len(copies), name in whole or copies.latent.tree is not None)
            for term in (t for piece in (*pieces, *priors) for t in piece.factor.terms if t.latent == name):
                masks[name][term.element] = True
            kept = (piece.take(masks[name][piece.factor.terms[-1].element]) for piece in self.priors[name])
            priors += filter(len, kept)
        return priors, masks

    def _groups(self) -> list[list[Piece]]:
        return [self.evidence, self.summaries, *self.queries, *self.priors.values()]

    def _within(self, pieces: Sequence[Piece]) -> list[Piece]:
        inside = np.append(self.members, False)
        return list(filter(len, (piece.take(inside[piece.unit]) for piece in pieces)))

    def _copy(self, latent: Latent) -> None:
        name, groups = latent.name, self._groups()
        read = [
            piece.unit * np.int64(latent.size) + term.element
            for group in groups
            for piece in group
            for term in piece.factor.terms
            if term.latent == name
        ]
        if not read:
            return
        codes = np.concatenate(read)
        if latent.tree is not None:
            codes = _with_ancestors(codes, latent.tree.parents)
        code, first = np.unique(codes, return_index=True)
        keys = keyed.element_keys(self.problem.keys, name, code // latent.size, first)
        copies = self.copies[name] = Copies(latent, code, keys)
        self.priors[name] = self._priors(copies)
        for group in (*groups, self.priors[name]):
            group[:] = (_renumbered(piece, copies) for piece in group)

    def _priors(self, copies: Copies) -> list[Piece]:
        """A latent that the fit knows starts from its beliefs there, and a masked one from equal chances."""
        name, width, element, unit = copies.latent.name, copies.latent.num_values, copies.element, copies.unit
        beliefs = self.problem.fixed.get(name)
        is_known = np.zeros(len(copies), bool) if beliefs is None else ~np.isnan(beliefs[element, 0])
        pieces, is_covered = [], is_known.copy()
        for factor in self.problem.graph.factors:
            if factor.site == name:
                place = np.searchsorted(factor.position, element).clip(max=len(factor) - 1)
                found = (factor.position[place] == element) & ~is_known
                pieces.append(Piece(factor.take(place[found]), unit[found]))
                is_covered |= found
        if is_known.any():
            logs = self.problem.held_logs(name).reshape(-1, width)[element[is_known]]
            pieces.append(own_prior(name, element[is_known], unit[is_known], logs))
        uniform = np.full(((~is_covered).sum(), width), -np.log(width))
        return list(filter(len, [*pieces, own_prior(name, element[~is_covered], unit[~is_covered], uniform)]))

    def _free_rows(self, name: str) -> None:
        groups = self._groups()
        if readers := [piece for group in groups for piece in group if piece.factor.source == name]:
            rows = FreeRows(self.problem, name, readers)
            parts = dict(zip(readers, rows.parts))
            for group in groups:
                group[:] = [part for piece in group for part in parts.get(piece, [piece])]
            if len(rows):
                self.tables[name] = rows

    def _with_logs(self, piece: Piece) -> Piece:
        problem, source = self.problem, piece.factor.source
        if source not in problem.graph.sources or piece.held is not None or piece.redirect is not None:
            return piece
        if source not in problem.graph.tables and problem.changes(source):
            return piece
        return replace(piece, held=problem.held_logs(source))


def own_prior(name: str, element: np.ndarray, unit: np.ndarray, logs: np.ndarray) -> Piece:
    """A piece that gives each of these elements of a latent its own row of `logs`."""
    term = Term(name, element, np.arange(logs.shape[1]))
    factor = Factor(name, "", element, np.arange(len(element)) * logs.shape[1], (term,))
    return Piece(factor, unit, np.maximum(logs, IMPOSSIBLE).ravel())


def _renumbered(piece: Piece, copies: Copies) -> Piece:
    terms = tuple(
        replace(term, element=copies.find(piece.unit, term.element))
        if term.latent == copies.latent.name
        else term
        for term in piece.factor.terms
    )
    return replace(piece, factor=replace(piece.factor, terms=terms))


def _with_ancestors(codes: np.ndarray, parents: np.ndarray) -> np.ndarray:
    reached = new = np.unique(codes)
    found = [codes]
    while len(new):
        node = new % len(parents)
        new = np.setdiff1d((new - node + parents[node])[parents[node] >= 0], reached)
        reached = np.union1d(reached, new)
        found.append(new)
    return np.concatenate(found)

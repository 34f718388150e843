"""Fold-in: inference on new data, with the shared sites held fixed."""

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from functools import partial
from typing import Any, NamedTuple

import jax.numpy as jnp
import numpy as np
import numpyro
from numpyro.distributions import TransformedDistribution
from numpyro.distributions.transforms import AffineTransform, ComposeTransform
from scipy import sparse

from ppl_inference.compiler import factors
from ppl_inference.errors import refusal
from ppl_inference.graph.expression import evaluate
from ppl_inference.graph.factor_graph import Factor, Graph, Outcome, Term
from ppl_inference.graph.families.dirichlet import as_declared
from ppl_inference.graph.sites import Site
from ppl_inference.predict.averages import Expected, Joint, averages
from ppl_inference.predict.point_estimates import with_params
from ppl_inference.predict.problem import Arrays, Piece, Problem, Units


class FoldIn:
    """The posterior of all that is not `fixed` (see `Problem`), given the observed elements that are not `hidden`.

    Each method runs the inference that it needs, and the same call always gives the same answer.
    """

    def __init__(self, graph: Graph, fixed: Arrays, units: Units, hidden: Arrays | None = None) -> None:
        self.graph = graph
        self.problem = Problem(graph, with_params(graph, fixed, hidden or {}), units, hidden)

    def likelihoods(self, wanted: Sequence[tuple[Sequence[str], np.ndarray]]) -> list[np.ndarray]:
        """For each group of sites, the predictive probability of what they observe between them at some positions.

        It is NaN where none of them does.
        """
        cases = [[case for site in sites for case in self._cases(site, at)] for sites, at in wanted]
        answers = iter(averages(self.problem, [Expected(piece) for own in cases for piece, _ in own]))
        results = []
        for (sites, positions), own in zip(wanted, cases):
            sums = np.zeros((len(positions), 2))
            for _, places in own:
                sums[places] += next(answers)
            total, covered = sums.T
            if covered.max(initial=0) > 1.01:
                raise refusal(
                    sites[-1],
                    f"observes the same elements as {sites[0]!r}, so they have no one probability",
                    "Mask the sites so that each element has one",
                )
            results.append(np.divide(total, covered, np.full(len(total), np.nan), where=covered > 0))
        return results

    def distributions(self, wanted: Mapping[str, np.ndarray]) -> dict[str, "Predictive"]:
        """For each site, its predictive distribution at some positions."""
        cases = {site: self._cases(site, positions) for site, positions in wanted.items()}
        answers = iter(averages(self.problem, [Joint(piece) for own in cases.values() for piece, _ in own]))
        return {
            site: Predictive(self.problem, [_Case(piece, places, next(answers)) for piece, places in own])
            for site, own in cases.items()
        }

    def beliefs(self, name: str) -> np.ndarray:
        """(element, value), of a latent."""
        latent = self.graph.latents[name]
        term = Term(name, np.arange(latent.size), np.arange(latent.num_values))
        return averages(self.problem, [Joint(self._over(name, latent.size, (term,)))])[0]

    def beliefs_at(self, pairs: Sequence[tuple[Factor, Term]]) -> list[np.ndarray]:
        """(element of the factor, value), for the latent that each term reads."""
        pieces = (self.problem.piece(replace(factor, terms=(term,))) for factor, term in pairs)
        return averages(self.problem, [Joint(piece) for piece in pieces])

    def mean(self, name: str) -> np.ndarray:
        """The posterior mean of a table or a deterministic site, in its declared shape.

        For an observed site it is the predictive mean of each element, masked or not.
        """
        graph = self.graph
        if name in graph.tables:
            table = graph.tables[name]
            piece = self._over(name, table.size, ())
            cells = Expected(replace(piece, factor=replace(piece.factor, source=name)))
            return as_declared(table, averages(self.problem, [cells])[0][:, 0])
        if name in graph.trace.deterministic:
            node = graph.trace.deterministic[name]
            piece = self._over(name, math.prod(node.shape), ())
            return self._expected(piece, lambda values: evaluate([node], values)[0], node.inputs).reshape(
                node.shape
            )
        site = graph.trace.sites[name]
        read = tuple(latent for latent in graph.latents if latent in site.inputs)
        sizes = [graph.latents[latent].num_values for latent in read]
        terms = tuple(
            Term(latent, element, np.arange(sizes[axis]) * math.prod(sizes[axis + 1 :]))
            for axis, (latent, element) in enumerate(factors.elements_read(site, read).items())
        )
        piece = self._over(name, site.size, terms, math.prod(sizes))
        return self._expected(piece, partial(_means, site, dict(zip(read, sizes))), site.inputs)

    def _expected(
        self, piece: Piece, function: Callable[[Arrays], Any], inputs: frozenset[str]
    ) -> np.ndarray:
        """A free table that the function reads is taken at its mean."""
        more = {name: self.graph.data[name] for name in inputs & self.graph.data.keys()}
        for name in inputs & self.graph.tables.keys():
            is_free = name in self.problem.free_tables
            more[name] = (
                self.mean(name) if is_free else as_declared(self.graph.tables[name], self.problem.fixed[name])
            )
        return averages(self.problem, [Expected(piece, function, more)])[0][:, 0]

    def _over(self, site: str, size: int, terms: tuple[Term, ...], stride: int = 1) -> Piece:
        """With an element for each of the site's elements or entries."""
        places = np.arange(size)
        return Piece(Factor(site, "", places, places * stride, terms), self.problem.units_of(site, size))

    def _cases(self, site: str, positions: np.ndarray) -> list[tuple[Piece, np.ndarray]]:
        """The site's factors at these positions, each with its places in `positions`."""
        cases = []
        for factor in self.graph.factors:
            if factor.site == site:
                index = np.searchsorted(factor.position, positions).clip(max=len(factor) - 1)
                places = np.flatnonzero(factor.position[index] == positions)
                cases.append((self.problem.piece(factor.take(index[places])), places))
        return cases


def _means(site: Site, sizes: Mapping[str, int], values: Arrays) -> Any:
    """(element, joint value of the latents)."""
    shapes = {node.value: node.shape for node in site.input_nodes}
    means = []
    for choice in np.ndindex(*sizes.values()):
        given = {name: np.full(shapes[name], value, np.int32) for name, value in zip(sizes, choice)}
        means.append(
            jnp.broadcast_to(_mean(site, site.distribution({**values, **given})), site.shape).ravel()
        )
    return jnp.stack(means, axis=1)


def _mean(site: Site, distribution: Any) -> Any:
    """NumPyro gives no mean for a distribution that is merely shifted and scaled."""
    steps = distribution.transforms if type(distribution) is TransformedDistribution else ()
    if steps and all(isinstance(step, AffineTransform) for step in steps):
        return ComposeTransform(steps)(_mean(site, distribution.base_dist))
    try:
        return distribution.mean
    except NotImplementedError:
        reason = f"is a {site.family.__name__}, for which NumPyro has no mean to predict"
        raise refusal(site.name, reason, "Declare it with a family that has one") from None


class _Case(NamedTuple):
    piece: Piece
    places: np.ndarray
    joint: np.ndarray


class Predictive:
    """The distribution of a site at some positions, as a mixture of rows, which is worked out for a few at a time."""

    def __init__(self, problem: Problem, cases: Sequence[_Case]) -> None:
        self._problem, self._cases = problem, cases

    def probabilities(self, places: np.ndarray, width: int) -> np.ndarray:
        """(place among the positions, value), for the values from 0 to `width` - 1."""
        total = np.zeros((len(places), width), np.float32)
        for piece, own, joint in self._cases:
            found = np.flatnonzero(np.isin(places, own))
            if len(found):
                index = np.searchsorted(own, places[found])
                part = self._mixed(piece.take(index), joint[index], width)[:, :width]
                total[found, : part.shape[1]] += part
        return total

    def _mixed(self, piece: Piece, joint: np.ndarray, width: int) -> np.ndarray:
        problem, factor = self._problem, piece.factor
        source, cells = (
            problem.graph.sources[factor.source],
            factor.offset.reshape(-1, *[1] * len(factor.terms)),
        )
        for axis, term in enumerate(factor.terms):
            shape = [-1 if other == axis else 1 for other in range(len(factor.terms))]
            cells = cells + term.step.reshape(shape)
            joint = joint if term.allowed is None else joint * term.allowed.reshape(shape)
        weights = joint.reshape(len(piece), -1).astype(np.float32)
        if isinstance(source, Outcome):
            return weights.sum(axis=1, keepdims=True) * self._other_values(source, factor, width)
        if problem.changes(source.name):
            return self._value_by_value(piece, source.width)
        rows, starts = cells.ravel() // source.width, np.arange(len(piece) + 1) * weights.shape[1]
        return sparse.csr_array((weights.ravel(), rows, starts), (len(piece), source.rows)) @ self._rows(
            source.name
        )

    def _rows(self, name: str) -> np.ndarray:
        """Nothing that was seen has read the free rows, so they have their prior's mean."""
        problem = self._problem
        if name not in problem.graph.tables:
            return np.exp(problem.held_logs(name)).reshape(problem.graph.sources[name].matrix)
        if name not in problem.free_tables:
            return problem.fixed[name]
        mean = problem.prior(name) / problem.prior(name).sum(axis=1, keepdims=True)
        return (
            np.where(np.isnan(problem.fixed[name]), mean, problem.fixed[name])
            if name in problem.fixed
            else mean
        )

    def _value_by_value(self, piece: Piece, width: int) -> np.ndarray:
        """For probabilities that depend on the units' own continuous sites."""
        wide = piece.take(np.repeat(np.arange(len(piece)), width))
        offset = wide.factor.offset // width * width + np.tile(np.arange(width), len(piece))
        query = Expected(replace(wide, factor=replace(wide.factor, offset=offset)))
        return averages(self._problem, [query])[0][:, 0].reshape(len(piece), width)

    def _other_values(self, source: Outcome, factor: Factor, width: int) -> np.ndarray:
        """For a site whose density was only tabulated at its observed values."""
        if source.latents or source.site.event_shape or self._problem.changes(source.name):
            raise refusal(
                factor.site, "cannot be predicted over all of its values", "Declare it as a Categorical"
            )
        values = np.arange(width).reshape(-1, *[1] * len(source.site.shape))
        with numpyro.validation_enabled(False):
            logs = source.site.distribution(self._problem.values).log_prob(values)
        logs = np.broadcast_to(logs, (width, *source.site.shape))
        return np.exp(logs.reshape(width, -1)[:, factor.position].T)

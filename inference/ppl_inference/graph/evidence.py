"""The parts of the density that are a Gamma's in a rate or a Normal's in a mean, given their sufficient statistics."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, Protocol

import jax.numpy as jnp
from jax import Array

from ppl_inference.graph import measured, rate_sums
from ppl_inference.graph.expression import Node, evaluate
from ppl_inference.graph.factor_graph import Computed, Measured, RateSum
from ppl_inference.graph.families.conjugate import summed_to
from ppl_inference.graph.families.gamma import Gamma
from ppl_inference.graph.families.likelihoods import LIKELIHOODS, Statistics
from ppl_inference.graph.families.normal import Normal
from ppl_inference.graph.sites import Site
from ppl_inference.kernels import dirichlet, streams

type Arrays = Mapping[str, Any]


class Evidence(Protocol):
    """What one site says about the arrays from which its distribution is computed."""

    @property
    def site(self) -> Site: ...

    @property
    def sources(self) -> tuple[str, ...]:
        """Those whose density it stands for, and whose counts it needs."""

    @property
    def rates(self) -> tuple[Node, ...]: ...

    @property
    def location(self) -> Node | None: ...

    @property
    def in_words(self) -> tuple[str, str]:
        """What a Gamma's shape and rate gain, with a place for the site's name."""

    def gathered(self, stream: Array | None, values: Arrays, counts: Arrays) -> Any:
        """The statistics, which hold while the rates and means change. Without a stream they are expected ones."""

    def about(self, node: Node, gathered: Any, values: Arrays) -> Gamma | Normal:
        """The likelihood of each entry of a rate or of the mean, given the others."""


@dataclass(frozen=True)
class Measurements:
    """An observed site, summed by cell."""

    source: Measured

    @property
    def site(self) -> Site:
        return self.source.site

    @property
    def sources(self) -> tuple[str, ...]:
        return (self.source.name,)

    @property
    def rates(self) -> tuple[Node, ...]:
        return (self.source.cells.rate,)

    @property
    def location(self) -> Node | None:
        return self.source.cells.location

    @property
    def in_words(self) -> tuple[str, str]:
        return LIKELIHOODS[self.site.family].in_words

    def gathered(self, stream: Array | None, values: Arrays, counts: Arrays) -> measured.Gathered:
        return measured.gathered(self.source, values, counts[self.source.name], stream is not None)

    def about(self, node: Node, gathered: measured.Gathered, values: Arrays) -> Gamma | Normal:
        statistics, whole = gathered.statistics, self.source.cells.shape
        if self.location:
            statistics = statistics.moved(evaluate([self.location], values)[0] - gathered.centre)
        found = _of_parameter(self, node, statistics, values)
        return type(found)(*(summed_to(part, whole, node.shape) for part in found))


@dataclass(frozen=True)
class Child:
    """A continuous site, as an observation of the sites in its prior. A Gamma has a `concentration`."""

    site: Site
    rates: tuple[Node, ...]
    location: Node | None
    concentration: Node | None
    sources = ()

    @property
    def in_words(self) -> tuple[str, str]:
        return ("shapes of {}", "sum of {}") if self.concentration else LIKELIHOODS[self.site.family].in_words

    def gathered(self, stream: Array | None, values: Arrays, counts: Arrays) -> None:
        return None

    def about(self, node: Node, gathered: None, values: Arrays) -> Gamma | Normal:
        value = values[self.site.name]
        if self.concentration:
            return Gamma(evaluate([self.concentration], values)[0], value)
        centre = self.location and evaluate([self.location], values)[0]
        statistics = LIKELIHOODS[self.site.family].statistics(value, jnp.ones_like(value), centre)
        return _of_parameter(self, node, statistics, values)


def _of_parameter(evidence: Evidence, node: Node, statistics: Statistics, values: Arrays) -> Gamma | Normal:
    if node is not evidence.location:
        return statistics.of_rate()
    return statistics.of_mean(evaluate(evidence.rates, values)[0])


@dataclass(frozen=True)
class SplitCounts:
    """Poisson counts of a sum of rates, split among its terms.

    `shares` are the terms of each row over their sum, where the model makes draws from those too. The draws are then
    the split, as far as they go. If `is_balanced`, each row has as many draws as its count.
    """

    source: RateSum
    shares: Computed | None = None
    is_balanced: bool = False
    location = None
    in_words = ("its share of the counts of {}", "exposure of {}")

    @property
    def site(self) -> Site:
        return self.source.site

    @property
    def sources(self) -> tuple[str, ...]:
        return tuple(source.name for source in (self.source, self.shares) if source)

    @property
    def rates(self) -> tuple[Node, ...]:
        return tuple(node for node in (self.source.left, self.source.right) if node)

    def gathered(self, stream: Array | None, values: Arrays, counts: Arrays) -> tuple[rate_sums.Split, Array]:
        """The split, and a column of each row's exposure."""
        exposure = counts[self.source.name][:, None].astype(float)
        if self.shares is None:
            return rate_sums.split(stream, self.source, values), exposure
        drawn = counts[self.shares.name].reshape(self.source.left.shape).astype(float)
        if not self.is_balanced:
            # The row's sum is left with the power `surplus`. A positive power is split as any count is. A negative
            # one is an integral over one more exposure, which is Gamma given the rest.
            terms, (row, _, count) = rate_sums.matrices(self.source, values)[0], values[self.source.cells]
            surplus = jnp.zeros(len(drawn)).at[row].add(count) - drawn.sum(axis=1)
            more = (-surplus).clip(min=0)
            if stream is not None:
                more = jnp.exp(dirichlet.log_gamma(streams.inner(stream, 1), more, len(more))[:-1])
            drawn += rate_sums.divided(stream, surplus.clip(min=0), terms)
            exposure += (more / terms.sum(axis=1))[:, None]
        return rate_sums.Split(drawn, drawn.sum(axis=0, keepdims=True)), exposure

    def about(self, node: Node, gathered: tuple[rate_sums.Split, Array], values: Arrays) -> Gamma:
        (split, exposure), source = gathered, self.source
        left, right = rate_sums.matrices(source, values)
        if node is source.left:
            return Gamma(split.by_row, exposure * rate_sums.row_exposures(source, values, right))
        totals = left.T @ (values[source.seen] if source.seen else exposure)
        return Gamma(split.by_column.T, jnp.broadcast_to(totals, node.shape))

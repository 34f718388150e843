"""Choosing the continuous sites that can be updated from sufficient statistics, and the family of each."""

import math
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass, field
from functools import lru_cache
from typing import Any

import jax
import numpy as np
import numpyro.distributions as dist

from ppl_inference.compiler import dependence, powers
from ppl_inference.compiler.cells import parameter
from ppl_inference.compiler.row_arithmetic import unnormalised
from ppl_inference.graph.evidence import Child, Evidence, Measurements, SplitCounts
from ppl_inference.graph.expression import Node
from ppl_inference.graph.factor_graph import Computed, Graph, Measured, RateSum
from ppl_inference.graph.families.conjugate import Family
from ppl_inference.graph.families.dirichlet import Dirichlet
from ppl_inference.graph.families.gamma import Gamma, InverseGamma
from ppl_inference.graph.families.likelihoods import LIKELIHOODS
from ppl_inference.graph.families.normal import Normal
from ppl_inference.graph.seatings import Seatings, seatings
from ppl_inference.graph.sites import Form, Site

# By prior: the family, and the power of the site to which a rate must be proportional.
_RATE_PRIORS: dict[type, tuple[type[Family], float]] = {
    dist.Gamma: (Gamma, 1),
    dist.Chi2: (Gamma, 1),
    dist.Exponential: (Gamma, 1),
    dist.InverseGamma: (InverseGamma, -1),
}


@jax.tree_util.register_dataclass
@dataclass(frozen=True)
class Link:
    """A rate or a mean that a site enters. `owner` gives the site's element behind each entry, or one past the last.

    None stands for the identity.
    """

    evidence: Evidence = field(metadata={"static": True})
    node: Node = field(metadata={"static": True})
    owner: Any


@jax.tree_util.register_dataclass
@dataclass(frozen=True)
class Conjugacy:
    """Given the statistics, the site's elements are independent. Without a `family`, its prior is not conjugate."""

    site: Site = field(metadata={"static": True})
    family: type[Family] | None = field(metadata={"static": True})
    links: tuple[Link, ...]


def conjugacies(graph: Graph, drawn: Collection[str] = ()) -> dict[str, Conjugacy]:
    """Means come first, since a rate's statistics are taken about them, and then children before their parents.

    A table's concentration is conjugate only given further draws, and so only among the sites that are `drawn`.
    """
    observed, refused = list(_observed(graph)), set[str]()
    observed += [one for one in seatings(graph) if one.table.inputs & graph.continuous.keys() <= {*drawn}]
    while True:
        found: dict[str, Conjugacy] = {}
        evidence = list(observed)
        for name, site in reversed(list(graph.continuous.items())):
            if name not in refused and (conjugacy := _conjugacy(graph, site, evidence)):
                found[name] = conjugacy
                evidence += filter(None, [_child(site)])
        if not (more := _better_together(graph, found)):
            return dict(sorted(found.items(), key=lambda item: item[1].family is not Normal))
        refused |= more


def _observed(graph: Graph) -> Iterator[Evidence]:
    for source in graph.sources.values():
        if isinstance(source, Measured):
            yield Measurements(source)
        elif isinstance(source, RateSum):
            computed = (other for other in graph.sources.values() if isinstance(other, Computed))
            shares = next((other for other in computed if _divides(other, source)), None)
            yield SplitCounts(source, shares, shares is not None and _is_balanced(graph, source, shares))


def _divides(shares: Computed, total: RateSum) -> bool:
    """Whether a source holds the terms of each row of a sum, over that sum."""
    if total.right is not None:
        return False
    plain = (
        unnormalised(shares.node, shares.form) if shares.form is Form.PROBS else (shares.node, shares.form)
    )
    return plain == (total.left, Form.WEIGHTS)


def _is_balanced(graph: Graph, total: RateSum, shares: Computed) -> bool:
    row, _, count = graph.data[total.cells]
    surplus = np.bincount(row, count, shares.rows)
    for factor in graph.reading(shares.name):
        others = factor.terms if factor.value is not None else factor.terms[:-1]
        if others or any(term.allowed is not None for term in factor.terms):
            return False
        surplus -= np.bincount(factor.offset // shares.width, factor.weight, shares.rows)
    return not surplus.any()


def _concentration(gamma: Any) -> Any:
    return gamma.concentration


def _child(site: Site) -> Child | None:
    if site.family is dist.Gamma:
        rate = parameter(site, LIKELIHOODS[dist.Exponential].rate)
        return Child(site, (rate,), None, parameter(site, _concentration))
    if (likelihood := LIKELIHOODS.get(site.family)) is None:
        return None
    location = likelihood.location and parameter(site, likelihood.location)
    return Child(site, (parameter(site, likelihood.rate),), location, None)


def _conjugacy(graph: Graph, site: Site, evidence: Sequence[Evidence]) -> Conjugacy | None:
    name = site.name
    own = [one for one in evidence if name in one.site.inputs]
    sources = {source.name for source in graph.sources.values() if name in source.inputs}
    children = {child.name for child in graph.direct if name in child.inputs}
    explained = {source for one in own for source in one.sources} | {one.site.name for one in own}
    if not own or not sources | children <= explained or site not in graph.direct or site.is_param:
        return None
    links = [_link(site, one) for one in own]
    if not all(links):
        return None
    return _with_family(site, tuple(filter(None, links)))


def _link(site: Site, evidence: Evidence) -> Link | None:
    nodes = [node for node in (*evidence.rates, evidence.location) if node and site.name in node.inputs]
    shape = evidence.concentration if isinstance(evidence, Child) else None
    if len(nodes) != 1 or (shape and site.name in shape.inputs):
        return None
    owner = _owner(nodes[0], site.name, math.prod(site.value_shape))
    return None if owner is False else Link(evidence, nodes[0], owner)


@lru_cache(maxsize=32)
def _owner(node: Node, name: str, size: int) -> Any:
    """As in `Link`, or False if an entry depends on several elements."""
    owner = dependence.owners([node], name, np.arange(size))[0].ravel()
    if (owner == dependence.MANY).any():
        return False
    return (
        None if np.array_equal(owner, np.arange(size)) else np.where(owner < 0, size, owner).astype(np.int32)
    )


def _with_family(site: Site, links: tuple[Link, ...]) -> Conjugacy | None:
    means = [link for link in links if link.node is link.evidence.location]
    if means:
        is_conjugate = site.family is dist.Normal and len(means) == len(links)
        is_conjugate = is_conjugate and all(powers.is_linear(link.node, site.name) for link in links)
        return Conjugacy(site, Normal, links) if is_conjugate else None
    if site.family is dist.Dirichlet:
        return Conjugacy(site, Dirichlet, links) if all(_sums_to_one(site, link) for link in links) else None
    if site.family in _RATE_PRIORS:
        family, power = _RATE_PRIORS[site.family]
        if all((powers.powers(link.node, site.name) or {None}) <= {0, power} for link in links):
            return Conjugacy(site, family, links)
    is_concentration = any(isinstance(link.evidence, Seatings) for link in links)
    return None if site.event_shape or is_concentration else Conjugacy(site, None, links)


def _sums_to_one(site: Site, link: Link) -> bool:
    """Whether the rows of a Dirichlet site spread each term over all columns, so that its exposure is a constant."""
    if isinstance(link.evidence, Seatings):
        return link.evidence.scales_rows_of(site.name)
    if not isinstance(link.evidence, SplitCounts):
        return False
    source = link.evidence.source
    return link.node is source.right and link.node.op == "input" and not source.seen


def _better_together(graph: Graph, found: dict[str, Conjugacy]) -> set[str]:
    """Sites that Hamiltonian steps serve better, since they would be slow to move one at a time.

    Those are the coefficients of a regression without discrete latents, and its random effects.
    """
    refused: set[str] = set()
    for source in graph.sources.values():
        if isinstance(source, Measured) and not source.latents:
            free = source.inputs & graph.continuous.keys()
            means = free & source.cells.location.inputs if source.cells.location else set()
            spreads = {
                n for mean in means for n in graph.continuous[mean].inputs & graph.continuous.keys()
            } - free
            is_plain = len(means) < 2 and all(n in found and found[n].family for n in spreads)
            is_plain = is_plain and all(n in found for n in free)
            refused |= (
                set() if is_plain and (len(free - means) < 2 or all(found[n].family for n in free)) else free
            )
    return refused & found.keys()

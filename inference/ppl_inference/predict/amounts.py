"""New units' Gamma amounts, whose sum is a Poisson rate and whose shares pick their tokens' topics.

Under a sparse prior the log of an unused amount wanders over tens of nats while that of a used one is pinned, which
no one step size suits. These are drawn from what would be their conditional if all of a row's rates were equal.
"""

from collections.abc import Mapping
from typing import Any

import numpy as np
import numpyro.distributions as dist
from scipy.special import logsumexp

from ppl_inference.compiler.conjugacy import conjugacies
from ppl_inference.graph.evidence import SplitCounts
from ppl_inference.predict.keyed import Noise, mix
from ppl_inference.predict.problem import Problem


class Amounts:
    """A site as (row, term), which nothing reads but its sum and its shares."""

    def __init__(self, problem: Problem, name: str, evidence: SplitCounts) -> None:
        site, (row, _, count) = problem.graph.continuous[name], problem.graph.data[evidence.source.cells]
        prior: Any = site.distribution(problem.values)
        self._shape, self._rate = (
            np.broadcast_to(part, site.shape) for part in (prior.concentration, prior.rate)
        )
        self._totals, self._sources = np.bincount(row, count, site.shape[0]), evidence.sources

    def moved(
        self, logs: np.ndarray, counts: Mapping[str, np.ndarray], keys: np.ndarray, noise: Noise
    ) -> np.ndarray:
        """(particle, row, term): Dirichlet shares of a Gamma sum, with a Metropolis test for the rates' differences."""
        weight, drawn = (counts.get(name, 0) for name in self._sources)
        shapes = np.broadcast_to(self._shape.ravel() + drawn, (len(noise), logs[0].size))
        shares = noise.at(0).log_gamma(keys, shapes).reshape(logs.shape)
        row_keys, rate = mix(keys[:: logs.shape[2]]), self._rate.mean(axis=1)
        total = np.broadcast_to(self._shape.sum(axis=1) + weight * self._totals, logs.shape[:2])
        sums = noise.at(1).log_gamma(row_keys, total) - np.log(rate + weight)
        new = (shares + (sums - logsumexp(shares, axis=2))[..., None]).astype(logs.dtype)
        gain = ((self._rate - rate[:, None]) * (np.exp(logs) - np.exp(new))).sum(axis=2)
        return np.where((np.log(noise.at(2).uniform(row_keys)) < gain)[..., None], new, logs)


def amounts(problem: Problem) -> dict[str, Amounts]:
    """By free site, for those that are such."""
    found = {}
    for name, one in conjugacies(problem.graph).items() if problem.free_sites else ():
        link, is_free = one.links[0], name in problem.free_sites and name not in problem.fixed
        is_plain = one.site.family is dist.Gamma and len(one.links) == 1 and link.node.op == "input"
        is_plain = is_plain and one.site.inputs <= problem.values.keys() - problem.moving
        if is_free and is_plain and isinstance(link.evidence, SplitCounts) and link.evidence.shares:
            found[name] = Amounts(problem, name, link.evidence)
    return found

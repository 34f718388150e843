"""The marginal likelihood of each new unit, with all of its own unknowns integrated out.

It is exact if the unit's latents can be summed out and it has no other unknowns. Otherwise it comes from a few
independent runs of annealing, whose spread gives its error.
"""

from collections.abc import Sequence
from functools import partial
from typing import NamedTuple

import numpy as np
from scipy.special import gammaln, logsumexp

from ppl_inference.errors import refusal
from ppl_inference.graph.factor_graph import Graph
from ppl_inference.graph.sites import Part, Site
from ppl_inference.predict.annealing import anneal
from ppl_inference.predict.batch import Batch
from ppl_inference.predict.free_sites import FreeSites
from ppl_inference.predict.keyed import Noise
from ppl_inference.predict.point_estimates import free_params
from ppl_inference.predict.potentials import Particles
from ppl_inference.predict.problem import IMPOSSIBLE, Arrays, Problem, Units
from ppl_inference.predict.sampler import Sampler
from ppl_inference.runtime.threads import spread

_RUNS, _PARTICLES, _STAGES, _SWEEPS = 4, 64, 64, 2
_ENTRIES_A_BATCH = 40_000
_ENTRIES_WITH_SITES = 400_000


class Evidence(NamedTuple):
    """By unit. If the data could not be divided into units, there is one entry for all of them."""

    log_likelihood: np.ndarray
    error: np.ndarray  # the Monte Carlo standard error, which is 0 where the sum is exact
    num_observed: np.ndarray

    @property
    def has_data(self) -> np.ndarray:
        return self.num_observed > 0


def check_has_evidence(sites: Sequence[Site], free: Sequence[str]) -> None:
    """`free` names the params of which new data need new entries."""
    if free:
        raise refusal(
            free[0],
            "is a param that would be fitted to the new data, so those have no marginal likelihood",
            "Give it a prior, or compare the models on hidden words",
        )
    for site in sites:
        if Part.SCALE in site.parts:
            raise refusal(
                site.name,
                "is scaled, so its likelihood is no probability and cannot be set beside another model's",
                "Take the scale out, or compare the models on hidden words",
            )


def evidence(graph: Graph, fixed: Arrays, units: Units) -> Evidence:
    """Given the `fixed` sites, as for a `Problem`."""
    check_has_evidence(list(graph.trace.sites.values()), free_params(graph, fixed))
    problem = Problem(graph, fixed, units)
    sites, estimates = FreeSites(problem), np.zeros((_RUNS, problem.num_units))
    batches = problem.batches(problem.evidence, _ENTRIES_WITH_SITES if problem.moving else _ENTRIES_A_BATCH)
    for members in batches:
        batch = Batch(problem, members)
        whole = Sampler(batch, sites, batch.evidence)
        if whole.is_conjugate and whole.main.is_static:
            estimates += whole.log_evidence(Particles())
        else:
            estimates += spread([partial(_run, batch, sites, number) for number in range(_RUNS)])
    error = np.where(np.ptp(estimates, axis=0) > 0, estimates.std(axis=0, ddof=1) / np.sqrt(_RUNS), 0)
    logs = _log_mean(estimates) + _log_coefficients(problem)
    return Evidence(np.where(logs < IMPOSSIBLE / 10, -np.inf, logs), error, _num_observed(problem))


def _num_observed(problem: Problem) -> np.ndarray:
    """An element counts once, however many cases of its site read it."""
    total = np.zeros(problem.num_units + 1, int)
    for name in problem.graph.trace.observations:
        unit = np.full(problem.graph.trace.sites[name].size, -1)
        for piece in (piece for piece in problem.evidence if piece.factor.site == name):
            unit[piece.factor.position] = piece.unit
        total += np.bincount(unit + 1, minlength=len(total))
    return total[1:]


def _log_mean(estimates: np.ndarray) -> np.ndarray:
    """Each run is unbiased, but the log of their mean is low, and over many units that would outgrow the error.

    The jackknife takes out the leading term of that bias.
    """
    runs = len(estimates)
    left_out = [
        logsumexp(np.delete(estimates, run, axis=0), axis=0) - np.log(runs - 1) for run in range(runs)
    ]
    whole = logsumexp(estimates, axis=0) - np.log(runs)
    return whole + (runs - 1) * (whole - np.mean(left_out, axis=0))


def _log_coefficients(problem: Problem) -> np.ndarray:
    """Each unit's multinomial coefficients, which no factor holds."""
    total = np.zeros(problem.num_units + 1)
    for name, site in problem.graph.trace.sites.items():
        if site.observed and Part.TOTAL in site.parts:
            each = np.zeros(site.size)
            for factor in (piece.factor for piece in problem.evidence if piece.factor.site == name):
                if factor.value is not None and factor.weight is not None:
                    counts = factor.weight.astype(float)
                    ways = gammaln(np.bincount(factor.position, counts) + 1)
                    ways -= np.bincount(factor.position, gammaln(counts + 1))
                    each[factor.position] = ways[factor.position]
            total += np.bincount(problem.units_of(name, site.size) + 1, each, len(total))
    return total[1:]


def _run(batch: Batch, sites: FreeSites, number: int) -> np.ndarray:
    whole = Sampler(batch, sites.afresh(), batch.evidence)
    noise = Noise.of(whole.affordable(_PARTICLES, least=8)).at(number)
    return anneal(whole, whole.start(noise.at(0), from_prior=True), noise.at(1), _STAGES, _SWEEPS)

"""The marginal likelihood of each new unit, with all of its own unknowns integrated out.

It is exact if the unit's latents can be summed out and it has no other unknowns. Otherwise it comes from a sequential
Monte Carlo sampler (Del Moral, Doucet and Jasra 2006), which lets the observations in by degrees. Tempering them all
at once would mix badly, since latents that explain nothing would still pin the free rows.
"""

import itertools
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np
from scipy.special import gammaln, logsumexp

from ppl_inference.errors import refusal
from ppl_inference.graph.factor_graph import Graph
from ppl_inference.graph.sites import Part, Site
from ppl_inference.predict import keyed
from ppl_inference.predict.batch import Batch
from ppl_inference.predict.free_sites import FreeSites
from ppl_inference.predict.keyed import Noise
from ppl_inference.predict.point_estimates import free_params
from ppl_inference.predict.potentials import Particles
from ppl_inference.predict.problem import IMPOSSIBLE, Arrays, Piece, Problem, Units
from ppl_inference.predict.sampler import Sampler

_RUNS, _PARTICLES, _STAGES, _SWEEPS = 4, 64, 48, 2
_ENTRIES_A_BATCH = 40_000
_ENTRIES_WITH_SITES = 400_000
# About what one word costs. It says how finely to let in an observation that holds many.
_NATS_A_STEP = 8


class Evidence(NamedTuple):
    """By unit. If the data could not be divided into units, there is one entry for all of them."""

    log_likelihood: np.ndarray
    error: np.ndarray  # the Monte Carlo standard error, which is 0 where the sum is exact
    has_data: np.ndarray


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
    for members in problem.batches(problem.evidence, _ENTRIES_WITH_SITES if problem.moving else _ENTRIES_A_BATCH):
        whole = Sampler(batch := Batch(problem, members), sites, batch.evidence)
        if whole.is_conjugate and whole.main.is_static:
            estimates += whole.log_evidence(Particles())
        else:
            estimates += [_run(whole, Noise.of(_PARTICLES).at(run)) for run in range(_RUNS)]
    error = np.where(np.ptp(estimates, axis=0) > 0, estimates.std(axis=0, ddof=1) / np.sqrt(_RUNS), 0)
    logs = _log_mean(estimates) + _log_coefficients(problem)
    has_data = np.zeros(problem.num_units, bool)
    for piece in problem.evidence:
        has_data[piece.unit] |= piece.factor.site in graph.data
    return Evidence(np.where(logs < IMPOSSIBLE / 10, -np.inf, logs), error, has_data)


def _log_mean(estimates: np.ndarray) -> np.ndarray:
    """Each run is unbiased, but the log of their mean is low, and over many units that would outgrow the error.

    The jackknife takes out the leading term of that bias.
    """
    runs = len(estimates)
    left_out = [logsumexp(np.delete(estimates, run, axis=0), axis=0) - np.log(runs - 1) for run in range(runs)]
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


def _run(whole: Sampler, noise: Noise) -> np.ndarray:
    """One unbiased estimate for each unit, as its log.

    What depends on `proportions` comes last, so that the latent which they count can be summed out until then.
    """
    batch, problem, sites = whole.batch, whole.problem, whole.sites.afresh()
    particles = whole.start(noise.at(0), from_prior=True)
    surprise = -np.median(whole.log_evidence(particles), axis=0)
    total, steps = np.zeros(problem.num_units), map(noise.at, itertools.count(1))
    entered = [piece for piece in batch.evidence if piece.factor.site not in problem.graph.data]
    for summarised in (False, True):
        waiting = [p for p in batch.evidence if p not in entered and summarised == problem.follows_summary([p])]
        if not waiting:
            continue
        sampler = Sampler(batch, sites, entered, whole.blocks, summarised=summarised)
        sampler.sweep(particles, next(steps), adapt=True)
        if summarised:
            sampler = Sampler(batch, sites, entered, whole.blocks, counted=whole.counted)
        for pieces in _stages(problem, waiting, surprise):
            before, counted = sampler.log_evidence(particles), whole.counted if summarised else []
            sampler = Sampler(batch, sites, [*entered, *pieces], whole.blocks, summarised=summarised, counted=counted)
            logs = np.broadcast_to(sampler.log_evidence(particles) - before, (len(noise), problem.num_units))
            total += logsumexp(logs, axis=0) - np.log(len(noise))
            sampler.resample(particles, _ancestors(logs, next(steps).uniform(problem.keys)[0]))
            for _ in range(_SWEEPS):
                sampler.sweep(particles, next(steps), adapt=True)
        entered = [*entered, *waiting]
    return total


def _stages(problem: Problem, pieces: Sequence[Piece], surprise: np.ndarray) -> Iterator[list[Piece]]:
    """The pieces with more and more of each unit's observations, which come in a random order.

    The share grows geometrically, since what an observation teaches falls with the number before it. The observation
    at the edge counts in part.
    """
    sites = list(dict.fromkeys(piece.factor.site for piece in pieces))
    keys, units, places = [], [], {}
    for site in sites:
        own = [piece for piece in pieces if piece.factor.site == site]
        _, first, place = np.unique(np.concatenate([piece.factor.position for piece in own]), True, True)
        places |= dict(zip(own, np.split(place + sum(map(len, units)), np.cumsum([*map(len, own)]))))
        units.append(np.concatenate([piece.unit for piece in own])[first])
        keys.append(keyed.element_keys(problem.keys, site, units[-1]))
    unit = np.concatenate(units)
    rank, count = keyed.ranks(unit, np.concatenate(keys)), np.bincount(unit, minlength=problem.num_units)
    size = np.maximum(count, np.clip(surprise / _NATS_A_STEP, 1, 1e6))
    for stage in range(1, _STAGES):
        amount = count * ((1 + size) ** (stage / _STAGES) - 1) / size
        weights = np.clip(amount[unit] - rank, 0, 1).astype(np.float32)
        yield list(filter(len, (_weighted(piece, weights[places[piece]]) for piece in pieces)))
    yield list(pieces)


def _weighted(piece: Piece, weight: np.ndarray) -> Piece:
    factor = replace(piece.factor, weight=weight if piece.factor.weight is None else weight * piece.factor.weight)
    return replace(piece, factor=factor).take(weight > 0)


def _ancestors(logs: np.ndarray, uniforms: np.ndarray) -> np.ndarray:
    """(particle, unit), by systematic resampling."""
    running = np.exp(logs - logs.max(axis=0)).cumsum(axis=0)
    targets = (np.arange(len(logs))[:, None] + uniforms) / len(logs) * running[-1]
    return (running[None, :-1] <= targets[:, None]).sum(axis=1)

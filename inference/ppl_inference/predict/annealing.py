"""A sequential Monte Carlo sampler (Del Moral, Doucet and Jasra 2006), which lets the observations in by degrees.

Tempering them all at once would mix badly, since latents that explain nothing would still pin the free rows.
"""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import partial

import numpy as np
from scipy.special import logsumexp

from ppl_inference.predict import keyed
from ppl_inference.predict.keyed import Noise
from ppl_inference.predict.potentials import Particles
from ppl_inference.predict.problem import Piece, Problem
from ppl_inference.predict.sampler import Sampler

# About what one word costs. It says how finely to let in an observation that holds many.
_NATS_A_STEP = 8


def anneal(
    whole: Sampler, particles: Particles, noise: Noise, num_stages: int, num_sweeps: int
) -> np.ndarray:
    """Take the particles from the prior to the posterior, and give the log of an unbiased estimate of each unit's
    likelihood.

    What depends on `proportions` comes last, so that the latent which they count can be summed out until then.
    Its sweeps are slow, so it gets fewer stages.
    """
    batch, problem, sites = whole.batch, whole.problem, whole.sites
    surprise, total = -np.median(whole.log_evidence(particles), axis=0), np.zeros(problem.num_units)
    entered = [piece for piece in batch.evidence if piece.factor.site not in problem.graph.data]
    for summarised in (False, True):
        waiting = [
            p
            for p in batch.evidence
            if p not in entered and summarised == problem.follows_summary([p.factor.site])
        ]
        if not waiting:
            continue
        phase, counted = noise.at(summarised), whole.counted if summarised else []
        sampler_of = partial(Sampler, batch, sites, blocks=whole.blocks, summarised=summarised)
        sampler_of(entered).sweep(particles, phase.at(0), adapt=True)
        sampler = sampler_of(entered, counted=counted)
        if summarised:
            sampler.redraw_what_follows_summaries(particles, phase.at(num_stages + 1))
        for stage, pieces in enumerate(
            _stages(problem, waiting, surprise, -(-num_stages // 4) if summarised else num_stages), 1
        ):
            before, own = sampler.log_evidence(particles), phase.at(stage)
            sampler = sampler_of([*entered, *pieces], counted=counted)
            logs = np.broadcast_to(sampler.log_evidence(particles) - before, (len(noise), problem.num_units))
            total += logsumexp(logs, axis=0) - np.log(len(noise))
            sampler.resample(particles, _ancestors(logs, own.at(0).uniform(problem.keys)[0]))
            for sweep in range(1, 1 + num_sweeps):
                sampler.sweep(particles, own.at(sweep), adapt=True)
        entered = [*entered, *waiting]
    return total


def _stages(
    problem: Problem, pieces: Sequence[Piece], surprise: np.ndarray, num_stages: int
) -> Iterator[list[Piece]]:
    """The pieces with more and more of each unit's observations, which come in a random order.

    The share grows geometrically, since what an observation teaches falls with the number before it. The observation
    at the edge counts in part.
    """
    sites = list(dict.fromkeys(piece.factor.site for piece in pieces))
    keys: list[np.ndarray] = []
    units: list[np.ndarray] = []
    places: dict[Piece, np.ndarray] = {}
    for site in sites:
        own = [piece for piece in pieces if piece.factor.site == site]
        _, first, place = np.unique(np.concatenate([piece.factor.position for piece in own]), True, True)
        places |= dict(zip(own, np.split(place + sum(map(len, units)), np.cumsum([*map(len, own)]))))
        units.append(np.concatenate([piece.unit for piece in own])[first])
        keys.append(keyed.element_keys(problem.keys, site, units[-1]))
    unit = np.concatenate(units)
    rank, count = keyed.ranks(unit, np.concatenate(keys)), np.bincount(unit, minlength=problem.num_units)
    size = np.maximum(count, np.clip(surprise / _NATS_A_STEP, 1, 1e6))
    for stage in range(1, num_stages):
        amount = count * ((1 + size) ** (stage / num_stages) - 1) / size
        weights = np.clip(amount[unit] - rank, 0, 1).astype(np.float32)
        yield [part for piece in pieces if len(part := _weighted(piece, weights[places[piece]]))]
    yield list(pieces)


def _weighted(piece: Piece, weight: np.ndarray) -> Piece:
    factor = replace(
        piece.factor, weight=weight if piece.factor.weight is None else weight * piece.factor.weight
    )
    return replace(piece, factor=factor).take(weight > 0)


def _ancestors(logs: np.ndarray, uniforms: np.ndarray) -> np.ndarray:
    """(particle, unit), by systematic resampling."""
    running = np.exp(logs - logs.max(axis=0)).cumsum(axis=0)
    targets = (np.arange(len(logs))[:, None] + uniforms) / len(logs) * running[-1]
    return (running[None, :-1] <= targets[:, None]).sum(axis=1)

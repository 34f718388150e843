"""Finding the best components of a `Mixture`, by the kind of selection that `tournament` makes among topics.

Two sides play apart. In each round a side's champion takes in the most novel components of a newcomer, and merges
its way back to the number wanted; the better of the two stands. The finalists are independent, so their agreement
says which components would come back from another seed.
"""

import math
from collections.abc import Callable
from functools import partial

import numpy as np
from scipy.optimize import linear_sum_assignment

from ppl_inference.runtime.threads import spread
from ppl_inference.search.mixtures import Mixture, Solution, overlaps

# Two components count as one if their elements overlap so much.
_SAME = 0.95
# A side plays on a sample of at most so many elements for each component, and a newcomer on a smaller one.
_ARENA, _NEWCOMER = 1000, 150
# Work is counted in elements x components x (coordinates + 64), since a pass has a cost to which none of those adds.
_MAX_WORK, _MIN_ROUNDS, _MAX_ROUNDS = 1.5e9, 3, 30
_NOVEL_SHARE, _MERGED_AT_ONCE = 0.35, 0.5
# The passes for a start, for a new pool, after each round of merges, and for a child.
_START_PASSES, _POOL_PASSES, _BETWEEN_PASSES, _MAX_PASSES = 6, 6, 3, 40
_TOLERANCE = 1e-4


def quick(mixture: Mixture, rng: np.random.Generator) -> Solution:
    """One newcomer, with twice the components to begin with, so that it is unlikely to miss a cluster."""
    sample = _sample(mixture, _NEWCOMER, rng)
    weights = sample.improved(sample.seeded(2 * mixture.num_components + 2, rng), _START_PASSES).weights
    weights = sample.improved(_shed(sample, weights), _START_PASSES).weights
    return mixture.improved(mixture.assigned(sample, weights), _BETWEEN_PASSES)


def play(
    mixture: Mixture, rng: np.random.Generator, progress: Callable[[], None]
) -> tuple[Solution, list[Solution]]:
    """The winner, and the two finalists."""
    size = mixture.num_components
    work = min(len(mixture), _ARENA * size) * size * (mixture.width + 64)
    rounds = min(int(np.clip(_MAX_WORK / work, _MIN_ROUNDS, _MAX_ROUNDS)), 2 * size)
    finalists = spread([partial(_side, mixture, rounds, own, progress) for own in rng.spawn(2)])
    winner, rival = sorted(finalists, key=lambda finalist: -finalist.objective)
    for share in (_NOVEL_SHARE, _NOVEL_SHARE / 2, 0):
        progress()
        winner = _challenged(mixture, winner, rival, share)
    return winner, finalists


def matched(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """For each column of one array, its cosine with its partner in the other."""
    cosines = overlaps(first, second)
    return cosines[linear_sum_assignment(cosines, maximize=True)]


def _side(mixture: Mixture, rounds: int, rng: np.random.Generator, progress: Callable[[], None]) -> Solution:
    arena = _sample(mixture, _ARENA, rng)
    champion, standing = arena.improved(quick(arena, rng).weights, _MAX_PASSES, _TOLERANCE), 0
    for _ in range(rounds):
        progress()
        earlier, champion = (
            champion,
            _challenged(arena, champion, quick(arena, rng), _NOVEL_SHARE * rng.random()),
        )
        standing = standing + 1 if matched(earlier.weights, champion.weights).min() > _SAME else 0
        if standing >= max(rounds // 2, _MIN_ROUNDS):
            break
    if arena is mixture:
        return champion
    return mixture.improved(mixture.assigned(arena, champion.weights), _MAX_PASSES // 2, _TOLERANCE)


def _challenged(mixture: Mixture, champion: Solution, challenger: Solution, share: float) -> Solution:
    """The best of the two and their child, which takes in new components for up to this share of the champion's."""
    nearest = overlaps(challenger.weights, champion.weights).max(axis=1)
    novel = np.argsort(nearest)[: min(max(round(share * champion.size), 1), (nearest < _SAME).sum())]
    field = [champion, challenger]
    if len(novel):
        pool = mixture.improved(np.hstack([champion.weights, challenger.weights[:, novel]]), _POOL_PASSES)
        field.append(mixture.improved(_shed(mixture, pool.weights), _MAX_PASSES, _TOLERANCE))
    return max(field, key=lambda solution: solution.objective)


def _shed(mixture: Mixture, weights: np.ndarray) -> np.ndarray:
    """Merged until the number of components is that of the model."""
    while surplus := weights.shape[1] - mixture.num_components:
        weights = mixture.merged(weights, math.ceil(_MERGED_AT_ONCE * surplus))
        weights = mixture.improved(weights, _BETWEEN_PASSES * (surplus > 1)).weights
    return weights


def _sample(mixture: Mixture, for_each: int, rng: np.random.Generator) -> Mixture:
    size = for_each * mixture.num_components
    return (
        mixture
        if len(mixture) <= 1.5 * size
        else mixture.take(np.sort(rng.choice(len(mixture), size, False)))
    )

"""Finding the best topics by selection: a champion takes in other solutions' topics, and the best outcome goes on.

Two sides first play apart, side by side. Each makes a champion of the better of two random starts. The champion then
pools its topics with novel ones from other solutions, and merges the pool down again to a child that races against it.
If the sides then agree, the search ends. Otherwise each swaps single topics. The two finalists are independent, so
their agreement says which topics would come back from another seed. The better goes on, with all that both have found.

Starts are heated, and all of this runs warm, which melts many optima that differ only in where a minor theme lies.
"""

import itertools
import math
from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import numpy as np

from ppl_inference.runtime.threads import spread
from ppl_inference.search.arena import Arena, heat_for
from ppl_inference.search.bags import Problem
from ppl_inference.search.solutions import (
    NEW,
    SAME,
    Solution,
    cheapest_merges,
    improved,
    lanes,
    matched,
    pool_size,
    random_solution,
    similarities,
    surplus,
)
from ppl_inference.search.swaps import Swaps

# For each topic, the passes that each side spends on swaps, and that both then spend together.
_PASSES_APART, _PASSES_TOGETHER = 30, 60
# Work is counted in pairs x (columns + 16), since a pass has a cost to which no column adds. Past the first figure
# the swaps get fewer passes, and past the second there is no search.
_FULL_WORK, _MAX_WORK = 1.2e8, 3.2e9
# So they do below this many pairs, where the data tell few optima apart and an answer is wanted at once, but they may
# always cost as much as for the second number.
_FULL_PAIRS, _FREE_PAIRS = 600_000, 5_000
# Passes cost by the pair and sweeps by the token, so the swaps also get fewer below this many tokens a pair.
_FULL_REPEATS = 1.85
# With fewer passes than this, a side would only measure what the other does.
_MIN_PASSES_APART = 100
# A pair in a unit costs as much as this many loose ones.
_UNIT_WORK = 2

# A pool takes in so many new topics for each of the champion's, and sheds this share of its surplus at a time.
_NOVEL_SHARE, _MERGED_AT_ONCE = 0.3, 0.45
# The passes for a start, for warming it, for a new pool, and after each round of merges.
_START_PASSES, _WARMING_PASSES, _POOL_PASSES, _BETWEEN_PASSES = 25, 20, 8, 4


class Outcome(NamedTuple):
    """`recurrence` gives, for each of the winner's topics, its lesser similarity to one in each of the finalists."""

    winner: Solution
    recurrence: np.ndarray


def can_play(problem: Problem) -> bool:
    """With hundreds of topics on millions of words, no affordable search would make seeds agree."""
    return problem.num_topics > 1 and _work(problem) < _MAX_WORK


def play(
    problem: Problem, rng: np.random.Generator, progress: Callable[[], None], effort: float = 1.0
) -> Outcome:
    """The winner's topics are in the order of the problem's. `effort` scales the passes for swaps."""
    rngs, _ = rng.spawn(2), problem.packed  # packed once, before two threads ask
    starts = spread([partial(_starts, problem, side, progress) for side in rngs])
    arena = Arena(problem, heat_for(problem, [*itertools.chain(*starts)]), progress)
    sides = spread([partial(_opening, arena, *side) for side in zip(starts, rngs)])
    effort *= problem.num_topics * _share_of_passes(problem)
    # Sides that agree this early have an easy problem. Later they may share a common optimum that is not the best.
    is_easy = arena.are_alike(sides[0].champion, sides[1].champion, SAME)
    if not is_easy and effort * _PASSES_APART >= _MIN_PASSES_APART:
        spread([partial(side.play, effort * _PASSES_APART, threaded=False) for side in sides])
    finalists = [side.champion for side in sides]
    winning, other = sorted(sides, key=lambda side: -side.champion.objective)
    if not is_easy:
        winning.join(other)
        winning.play(effort * _PASSES_TOGETHER, threaded=True)
    places = np.argsort(np.argsort(problem.classes, kind="stable"))
    winner = winning.champion.take(np.argsort(winning.champion.classes, kind="stable")[places])
    recurrence = np.minimum(*(matched(problem, winner, finalist)[1] for finalist in finalists))
    return Outcome(arena.cooled(winner), recurrence)


def _share_of_passes(problem: Problem) -> float:
    wanted = max((problem.size / _FULL_PAIRS) ** 2, _FREE_PAIRS / problem.size)
    repeats = np.inf if problem.units.size else problem.totals.sum() / problem.size
    return min(wanted, _FULL_WORK / _work(problem), repeats / _FULL_REPEATS, 1)


def _work(problem: Problem) -> float:
    width = lanes(problem.num_topics)
    return (problem.tokens.size + _UNIT_WORK * problem.units.size) * (width + 16) * max(width / 32, 1)


def _starts(problem: Problem, rng: np.random.Generator, progress: Callable[[], None]) -> list[Solution]:
    progress()
    return [improved(problem, random_solution(problem, rng), _START_PASSES) for _ in range(2)]


def _opening(arena: Arena, starts: list[Solution], rng: np.random.Generator) -> Swaps:
    """The better start meets the other, and then a solution with twice the topics."""

    def ranked(solutions: list[Solution]) -> list[Solution]:
        return sorted(solutions, key=lambda solution: -solution.objective)

    problem, (first, second) = arena.problem, ranked(starts)
    first = arena.raced(arena.melted(first), None, _WARMING_PASSES)
    field = ranked([first, arena.raced(arena.melted(second), first, _WARMING_PASSES)])
    finer = arena.improved(random_solution(problem, rng, pool_size(problem.num_topics)), _START_PASSES)
    for other in (field[1], finer):
        field = ranked([*field, arena.raced(_child(arena, field[0], other, rng), field[0])])
    return Swaps(arena, field, finer, rng)


def _child(arena: Arena, champion: Solution, other: Solution, rng: np.random.Generator) -> Solution:
    """The champion's topics and the most novel of the other's, merged down to their old number."""
    problem, size = arena.problem, len(champion)
    nearest = similarities(problem, other, champion).max(axis=1)
    room = min(pool_size(size) - size, max(round(_NOVEL_SHARE * size), 3))
    pool, passes = (
        champion.beside(other.take(np.argsort(nearest)[: min(room, (nearest < NEW).sum())])),
        _POOL_PASSES,
    )
    while len(pool) > size:
        pool, passes = arena.improved(pool, passes), _BETWEEN_PASSES
        pool = pool.merged(disjoint(problem, pool, rng, math.ceil(_MERGED_AT_ONCE * (len(pool) - size))))
    return pool


def disjoint(problem: Problem, pool: Solution, rng: np.random.Generator, count: int) -> list[tuple[int, int]]:
    """So many of the cheapest merges that have no topic in common."""
    chosen: list[tuple[int, int]] = []
    spare = surplus(problem, pool)
    for pair in cheapest_merges(problem, pool, rng):
        if len(chosen) < count and spare[pool.classes[pair[1]]] > 0 and not np.isin(pair, chosen).any():
            chosen.append(pair)
            spare[pool.classes[pair[1]]] -= 1
    return chosen

"""Finding the best topics by selection: solutions meet, pool their topics, and the best outcome goes on.

Two sides play apart from each other, side by side. In each round a side holds a small knock-out tournament on a
sample of the documents, whose winner then meets the side's champion on all of them. The two champions are
independent, so their agreement says when to stop, and which topics would come back from another seed.
"""

import math
from collections.abc import Callable, Iterable
from dataclasses import replace
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from ppl_inference.runtime.threads import spread
from ppl_inference.search.bags import Problem
from ppl_inference.search.solutions import (
    MAX_LENGTH,
    Solution,
    cheapest_merges,
    improved,
    lanes,
    matched,
    pool_size,
    random_solution,
    surplus,
)

# Two topics with this similarity count as one.
_SAME = 0.95
# A child is new if it has a topic that is less similar than this to its partner in each known solution.
_NEW = 0.9
_ROUNDS_A_TOPIC, _MIN_ROUNDS, _MAX_ROUNDS = 0.4, 4, 12
# The rounds' work is counted in pairs x (columns + 16), since a pass has a cost that no column adds to.
_CHEAP_WORK, _MAX_WORK, _ARENA_PAIRS = 1.5e8, 1e9, 3_000_000
_MERGED_AT_ONCE = 0.45
_ENTRANTS = 2
_SAMPLED_PAIRS, _MIN_SAMPLED_SHARE = 300_000, 0.25
# The passes for a start, after each round of merges, for a child on a sample, and at most for one on all the data.
_START_PASSES, _BETWEEN_PASSES, _SAMPLE_PASSES, _MAX_PASSES = 22, 3, 12, 80
_TOLERANCE = 6e-6
_TRIALS = 2


class Outcome(NamedTuple):
    """`recurrence` gives, for each of the winner's topics, its lesser similarity to one in each of the finalists."""

    winner: Solution
    recurrence: np.ndarray


def rounds_for(problem: Problem) -> int:
    """More topics need more rounds, until they are so many that none would make seeds agree. It may be 0."""
    width = lanes(problem.num_topics)
    wanted = np.clip(round(problem.num_topics * _ROUNDS_A_TOPIC), _MIN_ROUNDS, _MAX_ROUNDS)
    work = min(problem.size, _ARENA_PAIRS) * (width + 16) * max(width / 32, 1)
    wanted = np.clip(
        round(_CHEAP_WORK / work), wanted, 2 * wanted
    )  # little text has more optima that nearly tie
    return int(min(wanted, round(_MAX_WORK / work))) if problem.num_topics > 1 else 0


def play(problem: Problem, rng: np.random.Generator, progress: Callable[[], None]) -> Outcome:
    """The winner's topics are in the order of the problem's."""
    sides = [_Side(problem, side_rng, progress) for side_rng in rng.spawn(2)]
    for number in range(max(rounds_for(problem), 1)):
        champions = spread([side.play_round for side in sides])
        if number and matched(problem, *champions)[1].min() > _SAME:
            break
    finalists = spread([side.finalist for side in sides])
    meetings = zip(sides, finalists, finalists[::-1])
    winner = _best(spread([partial(side.challenge, problem, *pair) for side, *pair in meetings]))
    places = np.argsort(np.argsort(problem.classes, kind="stable"))
    winner = winner.take(np.argsort(winner.classes, kind="stable")[places])
    recurrence = np.minimum(*(matched(problem, winner, finalist)[1] for finalist in finalists))
    for length in (2 * MAX_LENGTH, 4 * MAX_LENGTH, 8 * MAX_LENGTH, np.inf) if problem.units.size else ():
        progress()
        winner = improved(problem, winner, 8, max_length=length)  # long units get their full weight back
    return Outcome(winner, recurrence)


class _Side:
    """One half of the tournament. On a huge problem its arena is a sample, and only the final sees all the data."""

    def __init__(self, problem: Problem, rng: np.random.Generator, progress: Callable[[], None]) -> None:
        self.problem, self.rng, self.progress = problem, rng, progress
        share = _ARENA_PAIRS / problem.size
        self.arena = problem if share >= 1 else problem.within(*problem.chosen(share, rng))
        self.champion: Solution | None = None

    def play_round(self) -> Solution:
        arena, rng = self.arena, self.rng
        sample = arena.sample(max(_SAMPLED_PAIRS / arena.size, _MIN_SAMPLED_SHARE), rng)
        field = [
            self._improved(sample, random_solution(sample, rng), _START_PASSES) for _ in range(_ENTRANTS)
        ]
        while len(field) > 1:
            field = [self._match(sample, *pair) for pair in zip(field[::2], field[1::2])]
        challenger = field[0] if sample is arena else self._spread_over(arena, field[0])
        if self.champion is None:
            self.champion = self._improved(arena, challenger, _MAX_PASSES // 2, _TOLERANCE)
        else:
            self.champion = self.challenge(arena, self.champion, challenger)
        return self.champion

    def finalist(self) -> Solution:
        assert self.champion is not None
        if self.arena is self.problem:
            return self.champion
        documents = np.zeros((self.problem.num_documents, len(self.champion)), np.float32)
        start = Solution(self.champion.counts._replace(documents=documents), self.champion.classes)
        return self._improved(
            self.problem, self._spread_over(self.problem, start), _MAX_PASSES // 4, _TOLERANCE
        )

    def challenge(self, problem: Problem, champion: Solution, challenger: Solution) -> Solution:
        """The champion, or a better child. The last merge is tried in several ways that do not lead back to it."""
        pool = self._pooled(problem, champion, challenger)
        if len(pool) == problem.num_topics:
            return _best(
                [champion, self._improved(problem, pool, _MAX_PASSES, _TOLERANCE, champion.objective)]
            )
        tried = [champion]
        for merge in cheapest_merges(problem, pool, self.rng)[: 3 * _TRIALS]:
            child = pool.merged([merge])
            if len(tried) <= _TRIALS and all(
                matched(problem, child, known)[1].min() < _NEW for known in tried
            ):
                tried.append(self._improved(problem, child, _MAX_PASSES, _TOLERANCE, _best(tried).objective))
        return _best(tried)

    def _match(self, problem: Problem, *parents: Solution) -> Solution:
        """The best of two solutions and their child."""
        pool = self._pooled(problem, *parents)
        if len(pool) > problem.num_topics:
            pool = pool.merged(cheapest_merges(problem, pool, self.rng)[:1])
        return _best([*parents, self._improved(problem, pool, _SAMPLE_PASSES)])

    def _pooled(self, problem: Problem, first: Solution, second: Solution) -> Solution:
        """The topics of both, merged until there is at most one too many."""
        size, (partner, similarity) = problem.num_topics, matched(problem, first, second)
        num_shared = max(int((similarity > _SAME).sum()), 2 * size - pool_size(size))
        pool = first.beside(second).merged(
            (k, size + partner[k]) for k in np.argsort(-similarity)[:num_shared]
        )
        if len(pool) > size:
            pool = self._improved(problem, pool, 2 * _BETWEEN_PASSES)
        while len(pool) > size + 1:
            merges = _disjoint(problem, pool, self.rng, math.ceil(_MERGED_AT_ONCE * (len(pool) - size - 1)))
            pool = self._improved(problem, pool.merged(merges), _BETWEEN_PASSES)
        return pool

    def _spread_over(self, problem: Problem, solution: Solution) -> Solution:
        """The documents outside a sample get their shares before they have a say in the topics."""
        words = solution.counts.words * np.float32(problem.totals.sum() / solution.sizes.sum())
        solution = replace(solution, counts=solution.counts._replace(words=words))
        return self._improved(problem, solution, _BETWEEN_PASSES, held=_BETWEEN_PASSES)

    def _improved(self, problem: Problem, solution: Solution, *effort: Any, **more: Any) -> Solution:
        self.progress()
        return improved(problem, solution, *effort, **more)


def _best(solutions: Iterable[Solution]) -> Solution:
    return max(solutions, key=lambda solution: solution.objective)


def _disjoint(
    problem: Problem, pool: Solution, rng: np.random.Generator, count: int
) -> list[tuple[int, int]]:
    """So many of the cheapest merges that have no topic in common."""
    chosen: list[tuple[int, int]] = []
    spare = surplus(problem, pool)
    for pair in cheapest_merges(problem, pool, rng):
        if len(chosen) < count and spare[pool.classes[pair[1]]] > 0 and not np.isin(pair, chosen).any():
            chosen.append(pair)
            spare[pool.classes[pair[1]]] -= 1
    return chosen

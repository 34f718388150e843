"""Finding the best topics by selection: solutions meet, pool their topics, and the best outcome goes on.

Two sides first play apart, side by side. In each round a side holds a small knock-out tournament on a sample of the
documents, whose winner then challenges the side's champion on all of them. The two finalists are independent, so
their agreement says which topics would come back from another seed. If they agree on all, the search ends.
Otherwise the best solutions of both sides, and more newcomers, challenge the best of all until it stops losing.
"""

import itertools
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
    similarities,
    surplus,
)

# Two topics with this similarity count as one, and a child is new if one of its topics is less alike than `_NEW`.
_SAME, _NEW = 0.95, 0.9

_ROUNDS_A_TOPIC, _MIN_ROUNDS, _MAX_ROUNDS = 0.75, 6, 20
# The sides play this share of the rounds apart. After that, a champion that stands for `_PATIENCE` of them wins.
_APART, _PATIENCE = 0.4, 0.35
# Work is counted in pairs x (columns + 16), since a pass has a cost to which no column adds.
_CHEAP_WORK, _MAX_WORK = 2e8, 1.6e9
_ARENA_PAIRS, _SAMPLED_PAIRS, _MIN_SAMPLED_SHARE = 3_000_000, 300_000, 0.25
_FIRST_ENTRANTS, _ENTRANTS, _MAX_FIELD = 4, 2, 6

# A pool takes in so many new topics for each of the champion's, and sheds this share of its surplus at a time.
_NOVEL_SHARE, _MERGED_AT_ONCE, _TRIALS = 0.35, 0.45, 2
# The passes for a start, for a new pool, after each round of merges, for a child on a sample, and for one on all.
_START_PASSES, _POOL_PASSES, _BETWEEN_PASSES, _SAMPLE_PASSES, _MAX_PASSES = 22, 8, 3, 12, 80
# In nats a token: the gain of a pass at which a run has converged, and the gap within which a challenger is a rival.
_TOLERANCE, _NEAR = 6e-6, 1e-3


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


def play(
    problem: Problem, rng: np.random.Generator, progress: Callable[[], None], effort: float = 1.0
) -> Outcome:
    """The winner's topics are in the order of the problem's."""
    sides, rounds = [_Side(problem, side_rng, progress) for side_rng in rng.spawn(2)], rounds_for(problem)
    rounds, played, agree = math.ceil(rounds * effort), 0, False
    while not agree and played < max(round(rounds * _APART), 1):
        played += 1
        champions = spread([side.play_round for side in sides])
        agree = played > 1 and matched(problem, *champions)[1].min() > _SAME
    finalists = spread([side.finalist for side in sides])
    field = _distinct(problem, [*finalists, *(rival for side in sides for rival in side.runners_up)])
    winner = field[0] if agree else _final_rounds(problem, sides, field, rounds, played)
    places = np.argsort(np.argsort(problem.classes, kind="stable"))
    winner = winner.take(np.argsort(winner.classes, kind="stable")[places])
    recurrence = np.minimum(*(matched(problem, winner, finalist)[1] for finalist in finalists))
    for length in (2 * MAX_LENGTH, 4 * MAX_LENGTH, 8 * MAX_LENGTH, np.inf) if problem.units.size else ():
        progress()
        winner = improved(problem, winner, 8, max_length=length)  # long units get their full weight back
    return Outcome(winner, recurrence)


def _final_rounds(
    problem: Problem, sides: list["_Side"], field: list[Solution], rounds: int, played: int
) -> Solution:
    met: set[tuple[Solution, Solution]] = set()
    # On a huge problem, the finalists' meeting on all of the data is the only one.
    remaining, standing = max(rounds - played, 1) if sides[0].arena is problem else 1, 0
    for number in range(remaining):
        champion, *rest = field
        rivals = [rival for rival in rest if (champion, rival) not in met][: 1 if number else 2]
        met |= {(champion, rival) for rival in rivals}
        meetings = itertools.zip_longest(sides, rivals)
        children = spread([partial(side.challenge, problem, champion, rival) for side, rival in meetings])
        field = _distinct(problem, [*field, *itertools.chain(*children)])
        standing = standing + 1 if matched(problem, champion, field[0])[1].min() > _SAME else 0
        if standing >= _PATIENCE * rounds:
            break
    return field[0]


class _Side:
    """One half of the tournament. On a huge problem its arena is a sample, and only the final sees all the data."""

    def __init__(self, problem: Problem, rng: np.random.Generator, progress: Callable[[], None]) -> None:
        self.problem, self.rng, self.progress = problem, rng, progress
        share = _ARENA_PAIRS / problem.size
        self.arena = problem if share >= 1 else problem.within(*problem.chosen(share, rng))
        self.field: list[Solution] = []  # the best first

    def play_round(self) -> Solution:
        """The champion after one more challenge."""
        if self.field:
            self.field += self.challenge(self.arena, self.field[0], None)
        else:
            self.field = [
                self._improved(
                    self.arena, self._newcomer(self.arena, _FIRST_ENTRANTS), _MAX_PASSES // 3, _TOLERANCE
                )
            ]
        self.field = _distinct(self.arena, self.field)
        return self.field[0]

    @property
    def runners_up(self) -> list[Solution]:
        return self.field[1:] if self.arena is self.problem else []

    def _newcomer(self, problem: Problem, entrants: int = _ENTRANTS) -> Solution:
        """The winner of a small knock-out tournament on a sample."""
        rng, sample = (
            self.rng,
            problem.sample(max(_SAMPLED_PAIRS / problem.size, _MIN_SAMPLED_SHARE), self.rng),
        )
        field = [self._improved(sample, random_solution(sample, rng), _START_PASSES) for _ in range(entrants)]
        while len(field) > 1:
            field = [self._match(sample, *pair) for pair in zip(field[::2], field[1::2])]
        return field[0] if sample is problem else self._spread_over(problem, field[0])

    def finalist(self) -> Solution:
        champion = self.field[0]
        if self.arena is self.problem:
            return champion
        documents = np.zeros((self.problem.num_documents, len(champion)), np.float32)
        start = Solution(champion.counts._replace(documents=documents), champion.classes)
        return self._improved(
            self.problem, self._spread_over(self.problem, start), _MAX_PASSES // 4, _TOLERANCE
        )

    def challenge(self, problem: Problem, champion: Solution, challenger: Solution | None) -> list[Solution]:
        """Children of the champion and a challenger, by default a newcomer.

        The last merge is tried in several ways that do not lead straight back to either of the two.
        """
        challenger = challenger or self._newcomer(problem)
        pool = self._pooled(problem, champion, challenger)
        children: list[Solution] = []
        if len(pool) == problem.num_topics:
            return [self._improved(problem, champion, _MAX_PASSES, _TOLERANCE)]
        known = [champion, challenger] if challenger.objective > champion.objective - _NEAR else [champion]
        for merge in cheapest_merges(problem, pool, self.rng)[: 3 * _TRIALS]:
            child = pool.merged([merge])
            if len(children) < _TRIALS and all(
                matched(problem, child, old)[1].min() < _NEW for old in known + children
            ):
                children.append(self._improved(problem, child, _MAX_PASSES, _TOLERANCE, champion.objective))
        return [*children, challenger] if challenger.objective > champion.objective else children

    def _match(self, problem: Problem, *parents: Solution) -> Solution:
        """The best of two solutions and their child."""
        pool = self._pooled(problem, *sorted(parents, key=lambda parent: -parent.objective))
        if len(pool) > problem.num_topics:
            pool = pool.merged(cheapest_merges(problem, pool, self.rng)[:1])
        return _best([*parents, self._improved(problem, pool, _SAMPLE_PASSES)])

    def _pooled(self, problem: Problem, first: Solution, second: Solution) -> Solution:
        """The first's topics and the most novel of the second's, merged until there is at most one too many."""
        size, nearest = problem.num_topics, similarities(problem, second, first).max(axis=1)
        room = min(pool_size(size) - size, max(round(_NOVEL_SHARE * size), 3))
        pool = first.beside(second.take(np.argsort(nearest)[: min(room, (nearest < _SAME).sum())]))
        if len(pool) > size:
            pool = self._improved(problem, pool, _POOL_PASSES)
        while len(pool) > size + 1:
            merges = disjoint(problem, pool, self.rng, math.ceil(_MERGED_AT_ONCE * (len(pool) - size - 1)))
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


def _distinct(problem: Problem, solutions: list[Solution]) -> list[Solution]:
    """The best few, best first, of which no two have all their topics in common."""
    kept: list[Solution] = []
    for solution in sorted(solutions, key=lambda solution: -solution.objective):
        if len(kept) < _MAX_FIELD and all(
            matched(problem, solution, other)[1].min() < _SAME for other in kept
        ):
            kept.append(solution)
    return kept


def _best(solutions: Iterable[Solution]) -> Solution:
    return max(solutions, key=lambda solution: solution.objective)


def disjoint(problem: Problem, pool: Solution, rng: np.random.Generator, count: int) -> list[tuple[int, int]]:
    """So many of the cheapest merges that have no topic in common."""
    chosen: list[tuple[int, int]] = []
    spare = surplus(problem, pool)
    for pair in cheapest_merges(problem, pool, rng):
        if len(chosen) < count and spare[pool.classes[pair[1]]] > 0 and not np.isin(pair, chosen).any():
            chosen.append(pair)
            spare[pool.classes[pair[1]]] -= 1
    return chosen

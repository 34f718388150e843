"""The end of the search: the champion swaps one topic at a time, as measured gains and costs suggest.

At a good optimum every topic is worth about as much as any other, and passes win back most of what a merge first
loses, so no estimate tells which topic to give up. Runs do. One with a guest added measures that guest's gain, and one
with a topic then merged away measures that topic's cost. The two roughly add up, so a few runs rank all the swaps.
"""

from collections import deque
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any

import numpy as np

from ppl_inference.runtime.threads import spread
from ppl_inference.search.arena import Arena
from ppl_inference.search.solutions import NEW, Solution, merge_costs, similarities

# Topics with this similarity have one entry in the library, and so one gain and one cost.
_KIN = 0.87
# In each round so many guests are measured, for at most so many passes, and so many swaps are run.
_GUESTS, _GUEST_PASSES, _SWAPS = 4, 15, 4
# A swap is worth a run if it is expected to lose no more than this many standard deviations of the gains.
_MARGIN = 1.0
# A topic's cost changes with the guest beside it, so only this share of a measured one counts.
_TRUST = 0.5
# Only the best pools are kept, and the latest runs.
_POOLS, _REMEMBERED = 8, 40


@dataclass(eq=False)
class _Entry:
    topic: Solution
    merit: float  # the objective of the best solution that had it
    gain: float | None = None
    cost: float | None = None


@dataclass(eq=False)
class _Pool:
    """A champion and one guest, which is its last topic."""

    solution: Solution
    entries: list[_Entry]
    merge_costs: np.ndarray | None = None
    tried: set[int] = field(default_factory=set)


class Swaps:
    """A champion, and a library of all the topics that have been seen."""

    def __init__(
        self, arena: Arena, solutions: list[Solution], finer: Solution, rng: np.random.Generator
    ) -> None:
        """The best solution comes first. `finer` has more topics than the problem, and only stocks the library."""
        self.arena, self.rng, self.champion = arena, rng, solutions[0]
        self.library: list[_Entry] = []
        self.met: set[_Entry] = set()  # the guests that this champion has had
        self.pools: list[_Pool] = []
        self.visited: deque[Solution] = deque(maxlen=_REMEMBERED)  # where runs began and ended
        for solution in solutions:
            self._admit(solution)
        self._entries(finer, solutions[len(solutions) // 2].objective)

    def play(self, passes: float, threaded: bool) -> None:
        """Until about so many passes are spent, or nothing is left that looks worth a run."""

        def race(starts: list[Solution], *terms: Any) -> list[Solution]:
            return spread([partial(self.arena.raced, start, *terms) for start in starts], threaded)

        while passes > 0:
            guests, leader = self._guests(), self.pools[0].solution if self.pools else None
            pools = race([self.champion.beside(guest.topic) for guest in guests], leader, _GUEST_PASSES)
            for guest, pool in zip(guests, pools):
                guest.gain = pool.objective - self.champion.objective
                self._keep(_Pool(pool, self._entries(pool)))
            swaps = self._swaps()
            children = race([start for *_, start in swaps], self.champion)
            for (parent, topic, _), child in zip(swaps, children):
                parent.entries[topic].cost = parent.solution.objective - child.objective
                self._admit(child)
            if not pools and not children:
                return
            passes -= sum(run.passes for run in pools + children)

    def join(self, other: "Swaps") -> None:
        """Take in what the other has found and measured."""
        for theirs in other.library:
            (ours,) = self._entries(theirs.topic, theirs.merit)
            ours.gain = theirs.gain if ours.gain is None else ours.gain
            ours.cost = theirs.cost if ours.cost is None else ours.cost
        for pool in other.pools:
            self._keep(replace(pool, entries=self._entries(pool.solution)))
        self.visited += other.visited
        self._admit(other.champion)

    def _keep(self, pool: _Pool) -> None:
        self.pools = sorted([*self.pools, pool], key=lambda pool: -pool.solution.objective)[:_POOLS]

    def _admit(self, solution: Solution) -> None:
        self.visited.append(solution.topics_alone)
        self._entries(solution, solution.objective)
        if solution.objective > self.champion.objective:
            if not self.arena.are_alike(solution, self.champion, NEW):
                self.met = set()
            self.champion = solution

    def _entries(self, solution: Solution, merit: float = -np.inf) -> list[_Entry]:
        """One for each of its topics. The library keeps the best solution's form of each."""
        cosines = [similarities(self.arena.problem, entry.topic, solution)[0] for entry in self.library]
        entries = []
        for k, column in enumerate(np.reshape(cosines, (-1, len(solution))).T):
            if column.max(initial=0) < _KIN:
                self.library.append(entry := _Entry(solution.take(np.array([k])), merit))
            elif merit > (entry := self.library[column.argmax()]).merit:
                entry.topic, entry.merit = solution.take(np.array([k])), merit
            entries.append(entry)
        return entries

    @property
    def _margin(self) -> float:
        return _MARGIN * float(np.std([entry.gain for entry in self.library if entry.gain is not None] or 0))

    def _guests(self) -> list[_Entry]:
        """Those that gained most beside earlier champions take turns with untried ones from the best solutions."""
        absent = [
            entry
            for entry in self.library
            if entry not in self.met
            and similarities(self.arena.problem, entry.topic, self.champion).max() < _KIN
        ]
        costs = [entry.cost for entry in self._entries(self.champion) if entry.cost is not None]
        least = min(costs, default=-np.inf) - self._margin
        gains = {entry: entry.gain for entry in absent if entry.gain is not None and entry.gain > least}
        proven = sorted(gains, key=lambda entry: -gains[entry])
        untried = sorted((e for e in absent if e.gain is None), key=lambda entry: -entry.merit)
        turns = sorted([*enumerate(proven), *enumerate(untried)], key=lambda turn: turn[0])
        guests = [entry for _, entry in turns[:_GUESTS]]
        self.met.update(guests)
        return guests

    def _swaps(self) -> list[tuple[_Pool, int, Solution]]:
        """Pools, each with a topic to lose and the result. A topic of unknown cost is taken to be the cheapest."""
        hopeful = self.pools[0].solution.objective - self.champion.objective if self.pools else 0

        def cost(entry: _Entry) -> float:
            return hopeful if entry.cost is None else hopeful + _TRUST * (entry.cost - hopeful)

        options = [
            (pool.solution.objective - cost(entry), pool, topic)
            for pool in self.pools
            for topic, entry in enumerate(pool.entries[:-1])
            if topic not in pool.tried
        ]
        swaps: list[tuple[_Pool, int, Solution]] = []
        for expected, pool, topic in sorted(options, key=lambda option: -option[0]):
            if len(swaps) == _SWAPS or expected < self.champion.objective - self._margin:
                break
            if all(pool.entries[topic] is not other.entries[k] for other, k, _ in swaps):
                pool.tried.add(topic)
                if (start := self._without(pool, topic)) is not None:
                    swaps.append((pool, topic, start))
                    self.visited.append(start.topics_alone)
        return swaps

    def _without(self, pool: _Pool, topic: int) -> Solution | None:
        """With that topic merged into another, unless runs have been everywhere that this could lead."""
        if pool.merge_costs is None:
            pool.merge_costs = merge_costs(self.arena.problem, pool.solution, self.rng)
        for partner in np.argsort(pool.merge_costs[topic])[:2]:
            if np.isfinite(pool.merge_costs[topic, partner]):
                start = pool.solution.merged([(partner, topic)])
                if not any(self.arena.are_alike(start, old, NEW) for old in self.visited):
                    return start
        return None

"""Where solutions compete: all at one warmth, and each for no longer than it could still win."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from ppl_inference.kernels.admixture import Heat
from ppl_inference.search.bags import Problem
from ppl_inference.search.solutions import STRIDE, WARM, Climb, Solution, improved, matched, similarities

_MAX_PASSES, _MELTING_PASSES, _COOLING_PASSES = 120, 20, 8
# The gain of a pass, in nats a token, at which a run has converged.
_TOLERANCE = 3e-6
# A run is given up if it would not reach the leader in this many more passes at its present pace.
_HORIZON = 12
# A run has come back to the leader once all its topics have this similarity to the leader's.
_BACK = 0.97
# The share of the heat at which the weaker topics would melt, and the least power.
_HEAT, _MIN_POWER = 0.8, 0.8
# Solutions are judged at this share of that heat. More would favour other topics than the data's best.
_JUDGING = 0.3


def heat_for(problem: Problem, solutions: list[Solution]) -> Heat:
    """Under the power 1 / (1 + s), EM loses any contrast of topics whose canonical correlation is less than s."""

    def weaker_correlations(solution: Solution) -> float:
        scaled = (t / np.sqrt(np.outer(t.sum(axis=1) + 1e-9, solution.sizes)) for t in solution.counts)
        squares = np.linalg.eigvals(np.matmul(*(np.einsum("ri,rj->ij", t, t) for t in scaled)))
        return np.sqrt(np.sort(np.abs(squares))[: max(len(solution) // 2, 1)]).mean()

    if problem.units.size:
        return WARM
    return Heat(max(1 / (1 + _HEAT * np.mean([*map(weaker_correlations, solutions)])), _MIN_POWER))


@dataclass(frozen=True)
class Arena:
    problem: Problem
    heat: Heat
    progress: Callable[[], None]

    @property
    def warmth(self) -> Heat:
        return self.heat._replace(power=1 - _JUDGING * (1 - self.heat.power))

    def improved(self, solution: Solution, passes: int) -> Solution:
        self.progress()
        return improved(self.problem, solution, passes, heat=self.warmth)

    def melted(self, solution: Solution) -> Solution:
        """With its minor themes free to settle anew."""
        self.progress()
        return improved(self.problem, solution, _MELTING_PASSES, heat=self.heat)

    def raced(self, start: Solution, leader: Solution | None, passes: int = _MAX_PASSES) -> Solution:
        """Converged, unless it cannot catch up with the leader or only comes back to it."""
        self.progress()
        climb = Climb(self.problem, start, self.warmth).advance(STRIDE)
        while climb.advance(STRIDE).pace > _TOLERANCE and climb.passes < passes:
            if leader is None or (gap := leader.objective - climb.objective) <= 0:
                continue
            if gap > _HORIZON * climb.pace or self.are_alike(climb.solution, leader, _BACK):
                break
        return climb.solution

    def are_alike(self, first: Solution, second: Solution, least: float) -> bool:
        """One topic is tried first, which settles most cases at a fraction of the cost."""
        is_possible = similarities(self.problem, first, second, slice(-1, None)).max() > least
        return is_possible and matched(self.problem, first, second)[1].min() > least

    def cooled(self, solution: Solution) -> Solution:
        lengths = self.heat.max_length * np.array([2, 4, 8, np.inf])
        for step in zip(np.linspace(self.warmth.power, 1, 5)[1:], lengths):
            self.progress()
            solution = improved(self.problem, solution, _COOLING_PASSES, heat=Heat(*step))
        return solution

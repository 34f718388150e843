"""Solutions of the search's problem, and the steps that improve, compare and merge them."""

from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property

import jax
import numpy as np
from scipy.optimize import linear_sum_assignment

from ppl_inference.kernels import admixture
from ppl_inference.kernels.admixture import Counts, Effort, Heat, Point
from ppl_inference.runtime.compiling import compiled
from ppl_inference.search.bags import Problem

_run = compiled(admixture.run, short_rows=True)
_merge_costs = compiled(admixture.merge_costs)

_LANES = 8
# Passes after a merge win back more of the rest of its cost than of the first-order term.
_LASTING = 1.5
# Two topics with this similarity count as one, and a topic is new if it is less alike than `NEW` to all others.
SAME, NEW = 0.95, 0.9
# Merges are costed on this many sampled tokens.
_SAMPLED_TOKENS = 2**13
# While searching, a unit weighs as one of at most ten words.
WARM = Heat(max_length=10.0)
# The passes between two looks at a run.
STRIDE = 5


@dataclass(frozen=True, eq=False)
class Solution:
    """Counts with a column for each topic. `classes` says whose priors each column has."""

    counts: Counts
    classes: np.ndarray
    objective: float = -np.inf  # in nats a token
    beliefs: np.ndarray | None = None  # (unit, topic)
    passes: int = 0  # of the run that ended here

    def __len__(self) -> int:
        return len(self.classes)

    def take(self, columns: np.ndarray) -> "Solution":
        beliefs = None if self.beliefs is None else self.beliefs[:, columns]
        counts = Counts(*(table[:, columns] for table in self.counts))
        return Solution(counts, self.classes[columns], self.objective, beliefs)

    def merged(self, pairs: Iterable[tuple[int, int]]) -> "Solution":
        """The second topic of each pair goes into the first."""
        first, second = np.array(list(pairs), int).reshape(-1, 2).T
        kept = np.delete(np.arange(len(self)), second)

        def merged(table: np.ndarray) -> np.ndarray:
            result = table[:, kept]
            result[:, np.searchsorted(kept, first)] += table[:, second]
            return result

        counts, beliefs = jax.tree.map(merged, (self.counts, self.beliefs))
        return Solution(counts, self.classes[kept], beliefs=beliefs)

    def beside(self, other: "Solution") -> "Solution":
        """With the other's topics too, at half their size."""
        tables = ((side.counts, side.beliefs) for side in (self, other))
        counts, beliefs = jax.tree.map(lambda ours, theirs: np.hstack([ours, theirs / 2]), *tables)
        return Solution(counts, np.concatenate([self.classes, other.classes]), beliefs=beliefs)

    @property
    def topics_alone(self) -> "Solution":
        """Enough to compare it with others, in a fraction of the memory."""
        return Solution(Counts(None, self.counts.words), self.classes, self.objective)

    @cached_property
    def directions(self) -> dict[Problem, np.ndarray]:
        """What `similarities` has worked out."""
        return {}

    @cached_property
    def sizes(self) -> np.ndarray:
        return self.counts.words.sum(axis=0) + 1e-3


def lanes(num_topics: int) -> int:
    return -(-num_topics // _LANES) * _LANES


def pool_size(num_topics: int) -> int:
    """The most topics that two solutions hold together while they meet."""
    return lanes(num_topics + max(min(num_topics, 16), num_topics // 2))


def random_solution(problem: Problem, rng: np.random.Generator, size: int | None = None) -> Solution:
    """Sparse shares set the topics apart at once. Mild noise over the words leaves seeded priors in charge."""
    classes = np.resize(problem.classes, size or problem.num_topics)
    shapes = ((rows, len(classes)) for rows in (problem.num_documents, len(problem.field_of)))
    documents, words = (rng.standard_exponential(shape, np.float32) for shape in shapes)
    typical = np.float32(np.median(problem.priors.words))
    if problem.units.size:  # a unit's words decide its topic, so they must not be mostly noise
        words = (1 + words) * problem.totals[:, None].astype(np.float32) / len(classes)
        return Solution(Counts(documents, words), classes)
    return Solution(Counts(documents**3, words * typical), classes)


class Climb:
    """EM from a solution, a few passes at a time."""

    def __init__(self, problem: Problem, start: Solution, heat: Heat = WARM) -> None:
        self._packed, self._classes, self._tokens = problem.packed, start.classes, problem.totals.sum()
        narrow = lanes(problem.num_topics + 1)
        width = narrow if len(start) <= narrow else pool_size(problem.num_topics)
        units, beliefs = self._packed.bags.units, None
        if units is not None:
            beliefs = np.zeros((len(units.document), width), np.float32)
            if start.beliefs is not None:
                beliefs[: len(start.beliefs), : len(start)] = start.beliefs
        counts = self._packed.table(start.counts, width)
        self._point, self._heat = Point(counts, counts, beliefs), Heat(*np.float32(heat))
        self._priors = self._packed.table(
            Counts(*(prior[:, start.classes] for prior in problem.priors)), width
        )
        # In nats a token: the objective, and what each of the last passes has added to it.
        self.passes, self.objective, self.pace = 0, -np.inf, np.inf

    def advance(self, passes: int) -> "Climb":
        effort = Effort(np.int32(passes), np.bool_(not self.passes), self._heat)
        total, self._point = _run(self._packed.bags, self._point, self._priors, effort)
        objective = float(total) / self._tokens
        self.pace, self.objective = abs(objective - self.objective) / passes, objective
        self.passes += passes
        return self

    @property
    def solution(self) -> Solution:
        size, table, beliefs = len(self._classes), np.asarray(self._point.counts), self._point.beliefs
        counts = Counts(*(table[rows, :size] for rows in self._packed.rows))
        beliefs = None if beliefs is None else np.asarray(beliefs)[:, :size]
        return Solution(counts, self._classes, self.objective, beliefs, self.passes)


def improved(
    problem: Problem, solution: Solution, passes: int, tolerance: float = 0.0, heat: Heat = WARM
) -> Solution:
    """After so many passes of EM, or once a pass gains less than `tolerance` nats a token."""
    climb = Climb(problem, solution, heat)
    while climb.passes < passes and climb.pace >= tolerance:
        climb.advance(min(passes - climb.passes, STRIDE) if tolerance else passes)
    return climb.solution


def topic_words(problem: Problem, words: np.ndarray) -> np.ndarray:
    """(word, topic) counts as probabilities within each field."""
    member = np.eye(problem.field_of.max() + 1, dtype=np.float32)[problem.field_of]
    return words / np.maximum(member.T @ words, 1e-20)[problem.field_of]


def similarities(
    problem: Problem, first: Solution, second: Solution, topics: slice = slice(None)
) -> np.ndarray:
    """(topic, other topic): cosines, once the word frequencies are subtracted. Larger fields weigh more."""
    return np.einsum("iw,jw->ij", _directions(problem, first)[topics], _directions(problem, second))


def _directions(problem: Problem, solution: Solution) -> np.ndarray:
    if problem not in solution.directions:
        weights = np.bincount(problem.field_of, problem.totals)[problem.field_of, None] / problem.totals.sum()
        offsets = (topic_words(problem, solution.counts.words) - problem.frequencies[:, None]) * weights
        offsets /= np.maximum(np.linalg.norm(offsets, axis=0), 1e-20)
        solution.directions[problem] = np.ascontiguousarray(offsets.T, np.float32)
    return solution.directions[problem]


def matched(problem: Problem, first: Solution, second: Solution) -> tuple[np.ndarray, np.ndarray]:
    """For each topic of the first, the one of its class that it is paired with in the second, and their similarity."""
    cosines = similarities(problem, first, second)
    merit = np.where(first.classes[:, None] == second.classes, np.maximum(cosines, 0) ** 4, -len(first))
    rows, columns = linear_sum_assignment(merit, maximize=True)
    return columns, cosines[rows, columns]


def merge_costs(problem: Problem, solution: Solution, rng: np.random.Generator) -> np.ndarray:
    """(topic, other): the estimated loss from merging the topic into the other, or infinity if it cannot be spared."""
    size, width = len(solution), pool_size(problem.num_topics)
    shares, words = (
        np.pad(rows.T, ((0, width - size), (0, 0))) for rows in _sampled_rows(problem, solution, rng)
    )
    pairs, sizes = np.triu_indices(size, 1), np.pad(solution.sizes, (0, width - size), constant_values=1)
    listed = np.pad(np.stack(pairs, axis=1), ((0, width**2 // 2 - len(pairs[0])), (0, 0))).astype(np.int32)
    costs = np.diag(np.full(size, np.inf))
    costs[pairs] = np.asarray(_merge_costs(shares, words, sizes, listed, np.int32(len(pairs[0]))))[
        : len(pairs[0])
    ]
    costs = costs + costs.T + _LASTING * _first_order_costs(problem, solution)
    return np.where(surplus(problem, solution)[solution.classes, None] > 0, costs, np.inf)


def cheapest_merges(problem: Problem, solution: Solution, rng: np.random.Generator) -> list[tuple[int, int]]:
    """Pairs of topics, cheapest first, of which the second has a class with topics to spare."""
    costs = merge_costs(problem, solution, rng).T
    order = np.argsort(costs, axis=None, kind="stable")[: np.isfinite(costs).sum()]
    return [divmod(cell, len(solution)) for cell in order.tolist()]


def _first_order_costs(problem: Problem, solution: Solution) -> np.ndarray:
    """(topic, topic): the loss from giving each topic's documents words that the other has and it lacks."""
    counts, sizes = solution.counts.words, solution.sizes
    table = topic_words(problem, counts + problem.priors.words[:, solution.classes])
    kept = np.einsum("wi,wj->ij", counts / np.maximum(table, 1e-20), table)
    lost = (np.diag(kept)[:, None] - kept) * sizes / np.add.outer(sizes, sizes)
    return (lost + lost.T) / sizes.sum()


def surplus(problem: Problem, solution: Solution) -> np.ndarray:
    """By class, how many more topics the solution has than the model."""
    return np.subtract(
        *(np.bincount(side.classes, minlength=problem.num_topics) for side in (solution, problem))
    )


def _sampled_rows(
    problem: Problem, solution: Solution, rng: np.random.Generator
) -> tuple[np.ndarray, np.ndarray]:
    """For sampled tokens, (token, topic) weights of the topics and probabilities of the word."""
    chosen = rng.choice(problem.tokens_in_pairs, _SAMPLED_TOKENS)
    loose, in_units = (
        chosen[chosen < problem.tokens.size],
        chosen[chosen >= problem.tokens.size] - problem.tokens.size,
    )
    shares = [solution.counts.documents[problem.tokens.owner[loose]] + np.float32(0.1)]
    shares += [] if solution.beliefs is None else [solution.beliefs[problem.units.owner[in_units]]]
    word = np.concatenate([problem.tokens.word[loose], problem.units.word[in_units]])
    table = topic_words(problem, solution.counts.words + problem.priors.words[:, solution.classes])
    return np.concatenate(shares), table[word]

"""Solutions of the search's problem, and the steps that improve, compare and merge them."""

from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property

import jax
import numpy as np
from scipy.optimize import linear_sum_assignment

from ppl_inference.kernels import admixture
from ppl_inference.kernels.admixture import Counts, Effort
from ppl_inference.runtime.compiling import compiled
from ppl_inference.search.bags import Problem

_run = compiled(admixture.run)
_merge_costs = compiled(admixture.merge_costs)

_LANES = 8
# All merges are costed on the first number of sampled tokens, and the cheapest again on the second.
_ROUGH_TOKENS, _FINE_TOKENS = 2**10, 2**15
# While searching, a unit weighs as one of at most this many words.
MAX_LENGTH = 10.0


@dataclass(frozen=True, eq=False)
class Solution:
    """Counts with a column for each topic. `classes` says whose priors each column has."""

    counts: Counts
    classes: np.ndarray
    objective: float = -np.inf  # in nats a token
    beliefs: np.ndarray | None = None  # (unit, topic)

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

    @cached_property
    def sizes(self) -> np.ndarray:
        return self.counts.words.sum(axis=0) + 1e-3


def lanes(num_topics: int) -> int:
    return -(-num_topics // _LANES) * _LANES


def pool_size(num_topics: int) -> int:
    """The most topics that two solutions hold together while they meet."""
    return lanes(num_topics + (num_topics + 1) // 2)


def random_solution(problem: Problem, rng: np.random.Generator) -> Solution:
    """Sparse shares set the topics apart at once. Mild noise over the words leaves seeded priors in charge."""
    shapes = ((rows, problem.num_topics) for rows in (problem.num_documents, len(problem.field_of)))
    documents, words = (rng.standard_exponential(shape, np.float32) for shape in shapes)
    typical = np.float32(np.median(problem.priors.words))
    if problem.units.size:  # a unit's words decide its topic, so they must not be mostly noise
        words = (1 + words) * problem.totals[:, None].astype(np.float32) / problem.num_topics
        return Solution(Counts(documents, words), problem.classes)
    return Solution(Counts(documents**3, words * typical), problem.classes)


def improved(
    problem: Problem,
    solution: Solution,
    passes: int,
    tolerance: float = 0.0,
    target: float = -np.inf,
    held: int = 0,
    max_length: float = MAX_LENGTH,
) -> Solution:
    """After so many passes of EM at most; see `admixture.Effort`. `tolerance` and `target` are in nats a token."""
    size, tokens = len(solution), problem.totals.sum()
    width = lanes(size) if size <= problem.num_topics else pool_size(problem.num_topics)

    def padded(table: np.ndarray, rows: int, fill: float) -> np.ndarray:
        result = np.full((rows, width), fill, np.float32)
        result[: len(table), :size] = table
        return result

    start = Counts(*(padded(table, rows, 0) for table, rows in zip(solution.counts, problem.shape)))
    units, beliefs = problem.bags.units, None
    if units is not None:
        known = np.zeros((0, size)) if solution.beliefs is None else solution.beliefs
        beliefs = padded(known, len(units.document), 0)
    priors = (
        padded(prior[:, solution.classes], 1 if len(prior) == 1 else rows, 1)
        for prior, rows in zip(problem.priors, problem.shape)
    )
    effort = Effort(
        passes, np.float32(tolerance * tokens), np.float32(target * tokens), held, np.float32(max_length)
    )
    result = _run(
        problem.bags, start, beliefs, Counts(*priors), (np.arange(width) < size).astype(np.float32), effort
    )
    counts = Counts(*(np.asarray(new)[: len(old), :size] for new, old in zip(result.counts, solution.counts)))
    beliefs = None if result.beliefs is None else np.asarray(result.beliefs)[:, :size]
    return Solution(counts, solution.classes, float(result.objective) / tokens, beliefs)


def topic_words(problem: Problem, words: np.ndarray) -> np.ndarray:
    """(word, topic) counts as probabilities within each field."""
    member = np.eye(problem.field_of.max() + 1, dtype=np.float32)[problem.field_of]
    return words / np.maximum(member.T @ words, 1e-20)[problem.field_of]


def similarities(problem: Problem, first: Solution, second: Solution) -> np.ndarray:
    """(topic, other topic): cosines, once the word frequencies are subtracted. Larger fields weigh more."""
    weights = np.bincount(problem.field_of, problem.totals)[problem.field_of, None] / problem.totals.sum()

    def directions(solution: Solution) -> np.ndarray:
        offsets = (topic_words(problem, solution.counts.words) - problem.frequencies[:, None]) * weights
        return offsets / np.maximum(np.linalg.norm(offsets, axis=0), 1e-20)

    return np.einsum("wi,wj->ij", directions(first), directions(second))


def matched(problem: Problem, first: Solution, second: Solution) -> tuple[np.ndarray, np.ndarray]:
    """For each topic of the first, the one of its class that it is paired with in the second, and their similarity."""
    cosines = similarities(problem, first, second)
    merit = np.where(first.classes[:, None] == second.classes, np.maximum(cosines, 0) ** 4, -np.inf)
    rows, columns = linear_sum_assignment(merit, maximize=True)
    return columns, cosines[rows, columns]


def cheapest_merges(problem: Problem, solution: Solution, rng: np.random.Generator) -> list[tuple[int, int]]:
    """Pairs of topics, cheapest first, of which the second has a class with topics to spare."""
    size, width = len(solution), pool_size(problem.num_topics)
    shares, words = (
        np.pad(rows.T, ((0, width - size), (0, 0))) for rows in _sampled_rows(problem, solution, rng)
    )
    sizes, spare = (
        np.pad(solution.sizes, (0, width - size), constant_values=1),
        np.pad(surplus(problem, solution)[solution.classes] > 0, (0, width - size)),
    )
    pairs = np.stack(np.triu_indices(width, 1), axis=1).astype(np.int32)
    for tokens in (_ROUGH_TOKENS, _FINE_TOKENS):
        allowed = (pairs[:, 1] < size) & spare[pairs].any(axis=1)
        costs = np.where(allowed, _merge_costs(shares[:, :tokens], words[:, :tokens], sizes, pairs), np.inf)
        best = np.argsort(costs, kind="stable")[: 3 * width]
        pairs, allowed = pairs[best], allowed[best]
    return [(i, j) if spare[j] else (j, i) for i, j in pairs[allowed].tolist()]


def surplus(problem: Problem, solution: Solution) -> np.ndarray:
    """By class, how many more topics the solution has than the model."""
    return np.subtract(
        *(np.bincount(side.classes, minlength=problem.num_topics) for side in (solution, problem))
    )


def _sampled_rows(
    problem: Problem, solution: Solution, rng: np.random.Generator
) -> tuple[np.ndarray, np.ndarray]:
    """For sampled tokens, (token, topic) weights of the topics and probabilities of the word."""
    chosen = rng.choice(problem.tokens_in_pairs, _FINE_TOKENS)
    loose, in_units = (
        chosen[chosen < problem.tokens.size],
        chosen[chosen >= problem.tokens.size] - problem.tokens.size,
    )
    shares = [solution.counts.documents[problem.tokens.owner[loose]] + np.float32(0.1)]
    shares += [] if solution.beliefs is None else [solution.beliefs[problem.units.owner[in_units]]]
    word = np.concatenate([problem.tokens.word[loose], problem.units.word[in_units]])
    table = topic_words(problem, solution.counts.words + problem.priors.words[:, solution.classes])
    order = rng.permutation(_FINE_TOKENS)
    return np.concatenate(shares)[order], table[word[order]]

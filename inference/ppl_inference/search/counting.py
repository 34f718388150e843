"""Finding how many topics the data support, where the model's number is only an upper bound.

Sweeps empty a surplus topic very slowly, and never fill an empty one. So the search merges topics for as long as the
evidence rises, and adds topics by pooling independent solutions. A tournament then finds the best topics of that
number.

That finds the number behind simulated text. Real topics overlap, which loosens the bound on the evidence more with
each topic, so there it goes on merging what plainly predicts better apart. Held-out documents then set the number.
"""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace
from functools import partial
from typing import NamedTuple

import numpy as np
from scipy import optimize
from scipy.special import gammaln

from ppl_inference.kernels.admixture import Counts
from ppl_inference.runtime.threads import spread
from ppl_inference.search import tournament
from ppl_inference.search.bags import Problem
from ppl_inference.search.held_out import HeldOut
from ppl_inference.search.relaxed import Relaxed
from ppl_inference.search.solutions import Solution, improved, random_solution, similarities, topic_words
from ppl_inference.search.tied import Tied
from ppl_inference.search.tournament import Outcome

# A small topic may have none but rare words, so only words in fewer documents than this sit out the count.
_MIN_OWNERS = 2
# One step merges at most this share of the topics away.
_MERGED_AT_ONCE = 0.2
# So many single merges must fail before a solution stands.
_TRIALS = 2
# A topic is worth pooling if it is less alike than this to all that a solution has.
_NOVEL = 0.9
_MAX_PASSES, _TOLERANCE, _MAX_TOURNAMENTS = 50, 1e-4, 2
# The search's priors smooth the topics. A few passes under this one, before each judgement, tighten the bound.
_SHARP_PRIOR, _SHARP_PASSES = 0.03, 8
_TOKENS_A_BATCH = 2**13
# Topics are too few once held-out words lose this many nats each, and this many standard errors, against the best.
_MAX_LOSS, _NOISE_DEVIATIONS = 0.02, 2.0
# With fewer hidden words, the evidence alone decides.
_MIN_HIDDEN = 1000


class _Judged(NamedTuple):
    evidence: float
    solution: Solution


def can_count(problem: Problem) -> bool:
    """Whether any topic can be merged into any other, and each token takes a topic of its own."""
    return not problem.classes.any() and not problem.units.size


def counted(form: Tied, rng: np.random.Generator, progress: Callable[[], None]) -> tuple[Tied, Outcome]:
    """The form whose problem was solved, and the outcome. Its winner has the largest topic first and the empty last."""
    with_rare_words = replace(form, min_owners=_MIN_OWNERS)
    if number := _number_for_new_documents(with_rare_words.problem, rng, progress):
        outcome = tournament.play(_with_topics(form.problem, number), rng, progress)
        return form, _filled(form.problem, outcome.winner, outcome)
    return with_rare_words, play(with_rare_words.problem, rng, progress)


def play(problem: Problem, rng: np.random.Generator, progress: Callable[[], None]) -> Outcome:
    """By the evidence alone."""
    first, second = (_Side(problem, side_rng, progress) for side_rng in rng.spawn(2))
    best = first.child(*spread([first.from_all_topics, second.from_all_topics]))
    for _ in range(_MAX_TOURNAMENTS):
        outcome = tournament.play(_with_topics(problem, len(best.solution)), rng, progress)
        best = first.child(best, first.pruned(outcome.winner))
        if len(best.solution) == len(outcome.winner):
            break
    return _filled(problem, best.solution, outcome)


def _filled(problem: Problem, best: Solution, last: Outcome) -> Outcome:
    """With empty topics up to the bound. A topic recurs as far as its like in the `last` tournament does."""
    solution = best.take(np.argsort(-best.sizes, kind="stable"))
    recurrence = np.minimum(similarities(problem, solution, last.winner), last.recurrence).max(axis=1)
    empty = (0, problem.num_topics - len(solution))
    counts = Counts(*(np.pad(table, ((0, 0), empty)) for table in solution.counts))
    return Outcome(Solution(counts, problem.classes), np.pad(recurrence, empty))


def _number_for_new_documents(
    problem: Problem, rng: np.random.Generator, progress: Callable[[], None]
) -> int | None:
    """The fewest topics that predict held-out documents about as well as any number, if the evidence wants far fewer.

    On simulated text the two turn together, and the evidence, which uses all of it, tells the number more finely.
    """
    held_out = HeldOut(problem, rng)
    if held_out.num_hidden < _MIN_HIDDEN or not held_out.training.size:
        return None
    # Smoothing would hide most of what further topics gain.
    priors = held_out.training.priors._replace(words=np.minimum(problem.priors.words, _SHARP_PRIOR))
    side, scores = _Side(replace(held_out.training, priors=priors), rng, progress), []
    number, too_few, evidence = problem.num_topics, 0, -np.inf
    for judged in side.ever_fewer():
        scores.append(held_out.log_likelihoods(judged.solution, priors.words[:, :1]))
        loss = max(scores, key=np.sum) - scores[-1]
        noise = _NOISE_DEVIATIONS * loss.std() * np.sqrt(len(loss))
        if loss.sum() <= max(_MAX_LOSS * held_out.num_hidden, noise):
            number, too_few = len(judged.solution), 0
        elif judged.evidence < evidence:
            return None
        elif (too_few := too_few + 1) == 2:
            return number
        evidence = judged.evidence
    return None


def confined(relaxed: Relaxed, tables: Iterable[str], solution: Solution) -> Relaxed:
    """With the solution's empty topics ruled out of these tables of shares, or they would take up the rare words."""
    graph, in_use = relaxed.start, solution.counts.words.any(axis=0)
    priors = {
        name: np.broadcast_to(graph.priors[name] * in_use, graph.tables[name].matrix) for name in tables
    }
    start, soft = (replace(one, priors={**one.priors, **priors}) for one in (relaxed.start, relaxed.soft))
    return relaxed._replace(start=start, soft=soft)


def log_evidence(problem: Problem, solution: Solution, rng: np.random.Generator) -> float:
    """An estimate of the collapsed variational bound on the log marginal likelihood (Teh, Newman and Welling 2007).

    Each token draws a topic, and the bound is the log joint of that draw, with the tables integrated out, less the log
    chance of drawing it. Expected counts in place of the draw would give a looser bound, and too few topics. Each
    table has the best prior of its kind, so that a poor choice of priors is not taken for a need for topics.
    """
    shares, words = (counts + prior[:, :1] for counts, prior in zip(solution.counts, problem.priors))
    words, tokens = topic_words(problem, words), problem.tokens_in_pairs
    owner, word = problem.tokens.owner[tokens], problem.tokens.word[tokens]
    topic, total = np.empty(len(tokens), np.int64), 0.0
    for start in range(0, len(tokens), _TOKENS_A_BATCH):
        part = slice(start, start + _TOKENS_A_BATCH)
        weights = shares[owner[part]] * words[word[part]]
        sums = weights.cumsum(axis=1)
        topic[part] = (sums[:, :-1] <= sums[:, -1:] * rng.random((len(sums), 1), np.float32)).sum(axis=1)
        total -= np.log(weights[np.arange(len(sums)), topic[part]] / sums[:, -1]).sum(dtype=float)
    by_document, by_word = (
        np.bincount(topic + row * np.int64(len(solution)), minlength=table.size).reshape(table.shape)
        for row, table in ((owner, shares), (word, words))
    )
    total += _best_marginal(by_document, solution.sizes / solution.sizes.mean(dtype=float))
    for field in np.unique(problem.field_of):
        counts = by_word[problem.field_of == field].T
        total += _best_marginal(counts, np.ones(counts.shape[1]))
    return total


def _best_marginal(counts: np.ndarray, centre: np.ndarray) -> float:
    """The log Dirichlet-multinomial probability of rows of counts, under the best multiple of `centre`."""
    totals, cells, columns = counts.sum(axis=1), counts[counts > 0], np.nonzero(counts)[1]

    def loss(log_scale: float) -> float:
        prior = np.exp(log_scale) * centre
        by_cell = gammaln(cells + prior[columns]) - gammaln(prior)[columns]
        return float((gammaln(totals + prior.sum()) - gammaln(prior.sum())).sum() - by_cell.sum())

    return -optimize.minimize_scalar(loss, bounds=(-7, 3), options={"xatol": 0.01}).fun


class _Side:
    def __init__(self, problem: Problem, rng: np.random.Generator, progress: Callable[[], None]) -> None:
        self.problem, self.rng, self.progress = problem, rng, progress
        self.sharp = replace(problem, priors=Counts(*(np.minimum(p, _SHARP_PRIOR) for p in problem.priors)))

    def from_all_topics(self) -> _Judged:
        return self.pruned(random_solution(self.problem, self.rng))

    def ever_fewer(self) -> Iterator[_Judged]:
        """From all topics down to one, with several merges in each step."""
        judged = self._judged(random_solution(self.problem, self.rng))
        yield judged
        while (size := len(judged.solution)) > 1:
            merges = self._merges(judged.solution, max(int(_MERGED_AT_ONCE * size), 1))
            yield (judged := self._judged(judged.solution.merged(merges)))

    def pruned(self, solution: Solution) -> _Judged:
        """With topics merged for as long as that raises the evidence: several at once, and then one by one."""
        best, at_once = self._judged(solution), len(solution)
        while (size := len(best.solution)) > 1:
            at_once = max(min(at_once, int(_MERGED_AT_ONCE * size)), 1)
            count = min(at_once if at_once > 1 else _TRIALS, size - 1)
            merges = self._merges(best.solution, count)
            steps = [merges] if at_once > 1 else [[merge] for merge in merges]
            children = (self._judged(best.solution.merged(step)) for step in steps)
            if better := next(filter(partial(_beats, best), children), None):
                best = better
            elif at_once == 1:
                break
            else:
                at_once //= 2
        return best

    def child(self, *parents: _Judged) -> _Judged:
        """The better parent, unless it gains from the other's most novel topics."""
        other, best = sorted(parents, key=lambda parent: parent.evidence)
        nearest = similarities(self.problem, other.solution, best.solution).max(axis=1)
        novel = np.argsort(nearest)[
            : min((nearest < _NOVEL).sum(), self.problem.num_topics - len(best.solution))
        ]
        if not len(novel):
            return best
        child = self.pruned(best.solution.beside(other.solution.take(novel)))
        return child if _beats(best, child) else best

    def _merges(self, solution: Solution, count: int) -> list[tuple[int, int]]:
        return tournament.disjoint(
            _with_topics(self.problem, len(solution) - count), solution, self.rng, count
        )

    def _judged(self, solution: Solution) -> _Judged:
        self.progress()
        solution = improved(self.problem, solution, _MAX_PASSES, _TOLERANCE)
        sharpened = improved(self.sharp, solution, _SHARP_PASSES)
        return _Judged(log_evidence(self.sharp, sharpened, self.rng), solution)


def _beats(holder: _Judged, challenger: _Judged) -> bool:
    return challenger.evidence > holder.evidence


def _with_topics(problem: Problem, num_topics: int) -> Problem:
    return replace(problem, priors=Counts(*(prior[:, :num_topics] for prior in problem.priors)))

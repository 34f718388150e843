"""The search's passes against plain NumPy, and its tournament on planted topics."""

from dataclasses import replace
from functools import cache

import numpy as np
import pytest
from scipy import special

from ppl_inference.kernels.admixture import Counts, Heat
from ppl_inference.search import solutions, tournament
from ppl_inference.search.arena import Arena, heat_for
from ppl_inference.search.bags import Problem
from ppl_inference.search.packing import Pairs
from ppl_inference.search.solutions import Solution, improved
from ppl_inference.search.swaps import Swaps

K, WORDS, DOCUMENTS = 5, 120, 400
NONE = Pairs.of(np.zeros(0, int), np.zeros(0, int))
PRIORS = Counts(np.full((1, K), 0.1, np.float32), np.full((1, K), 0.3, np.float32))


@cache
def planted(units=False):
    """Topics of very unequal sizes: one start tends to split the largest and join two small ones."""
    rng = np.random.default_rng(0)
    topics, sizes = rng.dirichlet(np.full(WORDS, 0.1), K), np.array([0.6, 0.25, 0.05, 0.05, 0.05])
    owner = np.repeat(np.arange(DOCUMENTS), 40)
    topic = rng.choice(K, DOCUMENTS, p=sizes)[owner]
    word = (topics.cumsum(axis=1)[topic] < rng.random((len(owner), 1))).sum(axis=1)
    pairs, fields = Pairs.of(owner, word), np.zeros(WORDS, int)
    if units:
        return Problem(
            NONE, pairs, np.arange(DOCUMENTS, dtype=np.int32) // 2, fields, DOCUMENTS // 2, PRIORS
        ), topics
    return Problem(pairs, NONE, np.zeros(0, np.int32), fields, DOCUMENTS, PRIORS), topics


def dense(pairs):
    counts = np.zeros((DOCUMENTS, WORDS))
    counts[pairs.owner, pairs.word] = pairs.count
    return counts


def tables(solution):
    shares, words = (counts + prior for counts, prior in zip(solution.counts, PRIORS))
    return shares / shares.sum(axis=1, keepdims=True), words / words.sum(axis=0)


def found(problem, solution, topics):
    truth = Solution(Counts(None, topics.T), problem.classes)
    return solutions.matched(problem, truth, solution)[1]


@pytest.mark.parametrize("power", [1, 0.8])
def test_a_pass_over_tokens_is_a_step_of_tempered_em(power):
    """The shortest documents lie outside the tiles, and so does a count too large for one."""
    problem = planted()[0]
    count = np.concatenate([[300], problem.tokens.count[1:]]).astype(np.float32)
    problem = replace(problem, tokens=problem.tokens._replace(count=count))
    tokens = problem.packed.bags.tokens
    assert tokens.tiles.size > 0 and tokens.counts.sum() > 300
    start = solutions.random_solution(problem, np.random.default_rng(1))
    (shares, words), counts = (table**power for table in tables(start)), dense(problem.tokens)
    sizes = (start.counts.words + PRIORS.words).sum(axis=0)
    words *= (sizes / sizes.sum()) ** (1 - power)
    ratios, step = counts / (shares @ words.T), improved(problem, start, 1, heat=Heat(power))
    np.testing.assert_allclose(step.counts.documents, shares * (ratios @ words), atol=2e-4, rtol=1e-4)
    np.testing.assert_allclose(step.counts.words, words * (ratios.T @ shares), atol=2e-4, rtol=1e-4)
    likelihood = (counts * (np.log(shares @ words.T) / power - np.log(problem.frequencies))).sum()
    prior = sum((prior * np.log(table)).sum() for prior, table in zip(PRIORS, tables(start)))
    assert step.objective == pytest.approx((likelihood + prior) / counts.sum(), abs=1e-5)


def test_a_run_in_stages_is_the_same_run():
    problem = planted()[0]
    start = solutions.random_solution(problem, np.random.default_rng(1))
    whole, staged = improved(problem, start, 10), solutions.Climb(problem, start).advance(4).advance(6)
    np.testing.assert_allclose(staged.solution.counts.words, whole.counts.words, rtol=1e-2, atol=1e-2)


def test_a_unit_is_weighed_with_its_own_words_left_out():
    """A word that only this unit has would otherwise tie it to whichever topic it is in."""
    problem, _ = planted(units=True)
    counts, rng = dense(problem.units), np.random.default_rng(1)
    beliefs = np.eye(K)[rng.integers(K, size=DOCUMENTS)]
    documents = beliefs.reshape(-1, 2, K).sum(axis=1)
    start = Solution(Counts(documents, counts.T @ beliefs), problem.classes, beliefs=beliefs)
    step = improved(problem, start, 1, heat=Heat())
    for unit in range(0, DOCUMENTS, 40):
        mass = start.counts.words - np.outer(counts[unit], beliefs[unit]) + 0.3
        logs = (special.gammaln(mass + counts[unit, :, None]) - special.gammaln(mass)).sum(axis=0)
        logs -= special.gammaln(mass.sum(axis=0) + 40) - special.gammaln(mass.sum(axis=0))
        logs += np.log(documents[unit // 2] - beliefs[unit] + 0.1)
        np.testing.assert_allclose(step.beliefs[unit], special.softmax(logs), atol=0.03)


def test_the_cheapest_merge_joins_the_halves_of_a_split_topic():
    problem, _ = planted()
    rng = np.random.default_rng(0)
    winner = tournament.play(problem, rng, lambda: None).winner
    split = improved(problem, winner.take(np.array([0, 1, 2, 3, 4, 2])), 3)
    assert sorted(solutions.cheapest_merges(problem, split, rng)[0]) == [2, 5]


@pytest.mark.parametrize("units", [False, True])
def test_the_tournament_finds_what_single_starts_miss(units):
    problem, topics = planted(units)
    rngs = [np.random.default_rng(seed) for seed in range(6)]
    singles = [improved(problem, solutions.random_solution(problem, rng), 80) for rng in rngs]
    assert min(found(problem, single, topics).min() for single in singles) < 0.8
    for rng in rngs[:3]:
        outcome = tournament.play(problem, rng, lambda: None)
        assert found(problem, outcome.winner, topics).min() > 0.95 and outcome.recurrence.min() > 0.9


def test_topics_with_priors_of_their_own_keep_their_places():
    problem, topics = planted()
    words = np.full((WORDS, K), 0.3, np.float32)
    words[topics[4].argmax(), 1] = words[topics[2].argmax(), 3] = 30
    seeded = Problem(
        problem.tokens, NONE, problem.document_of, problem.field_of, DOCUMENTS, PRIORS._replace(words=words)
    )
    winner = tournament.play(seeded, np.random.default_rng(0), lambda: None).winner
    cosines = solutions.similarities(problem, Solution(Counts(None, topics.T), problem.classes), winner)
    assert cosines[4, 1] > 0.9 and cosines[2, 3] > 0.9 and cosines.max(axis=1).min() > 0.9


def test_swaps_undo_a_split_topic_and_a_joined_pair():
    problem, topics = planted()
    rng = np.random.default_rng(0)
    right = tournament.play(problem, rng, lambda: None).winner
    right = right.take(np.argsort(-right.sizes))
    arena = Arena(problem, heat_for(problem, [right]), lambda: None)
    stuck = arena.raced(right.take(np.array([0, 1, 2, 3, 4, 0])).merged([(3, 4)]), None, 10)
    assert found(problem, stuck, topics).min() < 0.8
    swaps = Swaps(arena, [stuck], right, rng)
    swaps.play(300, threaded=False)
    assert found(problem, swaps.champion, topics).min() > 0.95


def test_finalists_that_agree_end_the_search(monkeypatch):
    played = []
    monkeypatch.setattr(Swaps, "play", lambda *_, **how: played.append(how))
    tournament.play(planted()[0], np.random.default_rng(0), lambda: None)
    assert not played
    monkeypatch.setattr(tournament, "SAME", 1.1)
    tournament.play(planted()[0], np.random.default_rng(0), lambda: None)
    assert len(played) == 3

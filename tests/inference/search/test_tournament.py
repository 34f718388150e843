"""The search's passes against plain NumPy, and its tournament on planted topics."""

from functools import cache

import numpy as np
import pytest
from scipy import special

from ppl_inference.kernels.admixture import Counts
from ppl_inference.search import solutions, tournament
from ppl_inference.search.bags import Pairs, Problem
from ppl_inference.search.solutions import Solution, improved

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


@pytest.mark.parametrize("share", [1, 0.4])
def test_a_pass_over_tokens_is_a_step_of_em(share):
    rng = np.random.default_rng(1)
    problem = planted()[0].sample(share, rng)
    start = solutions.random_solution(problem, rng)
    (shares, words), counts = tables(start), dense(problem.tokens)
    ratios, step = counts / (shares @ words.T), improved(problem, start, 1)
    np.testing.assert_allclose(step.counts.documents, shares * (ratios @ words), atol=2e-4, rtol=1e-4)
    np.testing.assert_allclose(step.counts.words, words * (ratios.T @ shares), atol=2e-4, rtol=1e-4)


def test_a_unit_is_weighed_with_its_own_words_left_out():
    """A word that only this unit has would otherwise tie it to whichever topic it is in."""
    problem, _ = planted(units=True)
    counts, rng = dense(problem.units), np.random.default_rng(1)
    beliefs = np.eye(K)[rng.integers(K, size=DOCUMENTS)]
    documents = beliefs.reshape(-1, 2, K).sum(axis=1)
    start = Solution(Counts(documents, counts.T @ beliefs), problem.classes, beliefs=beliefs)
    step = improved(problem, start, 1, max_length=np.inf)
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


def test_a_large_corpus_plays_its_early_rounds_on_samples(monkeypatch):
    problem, topics = planted()
    monkeypatch.setattr(tournament, "_ARENA_PAIRS", problem.size * 3 // 4)
    monkeypatch.setattr(tournament, "_SAMPLED_PAIRS", problem.size // 2)
    winner = tournament.play(problem, np.random.default_rng(0), lambda: None).winner
    assert found(problem, winner, topics).min() > 0.95
    np.testing.assert_allclose(winner.counts.documents.sum(axis=1), 40, rtol=1e-3)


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


def test_finalists_that_agree_end_the_search():
    problem, _ = planted()
    rounds, play_round = [], tournament._Side.play_round
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(tournament._Side, "play_round", lambda side: rounds.append(side) or play_round(side))
        tournament.play(problem, np.random.default_rng(0), lambda: None)
    assert len(rounds) / 2 < tournament.rounds_for(problem)

"""Judging a solution by documents that it has not seen: half of their words are predicted from the other half."""

import numpy as np
from scipy import sparse

from ppl_inference.search.bags import Problem
from ppl_inference.search.solutions import Solution, topic_words

_SHARE, _MAX_TOKENS = 0.15, 30_000
_STEPS, _PRIOR = 25, 0.1


class HeldOut:
    """Sets some documents aside. `training` is the problem of the others."""

    def __init__(self, problem: Problem, rng: np.random.Generator) -> None:
        is_held = rng.random(problem.num_documents) < min(_SHARE, _MAX_TOKENS / problem.totals.sum())
        self.training = problem.within(~is_held, np.zeros(0, bool))
        owner, self._word, count = problem.tokens.take(is_held[problem.tokens.owner])
        self._document = np.unique(owner, return_inverse=True)[1]
        self._seen = rng.binomial(count.astype(int), 0.5).astype(np.float32)
        self._hidden = count - self._seen
        self.num_hidden = float(self._hidden.sum())

    def log_likelihoods(self, solution: Solution, word_prior: np.ndarray) -> np.ndarray:
        """Of each document's hidden words, under the shares that EM finds for its other words."""
        rows = topic_words(self.training, solution.counts.words + word_prior)[self._word]
        shares = np.ones((self._document.max() + 1, len(solution)), np.float32)
        starts = np.searchsorted(self._document, np.arange(len(shares) + 1))

        def chances() -> np.ndarray:
            return np.einsum("ik,ik->i", shares[self._document], rows)

        for _ in range(_STEPS):
            ratios = sparse.csr_array((self._seen / chances(), np.arange(len(rows)), starts))
            shares = shares * (ratios @ rows) + np.float32(_PRIOR)
            shares /= shares.sum(axis=1, keepdims=True)
        return np.bincount(self._document, self._hidden * np.log(chances()))

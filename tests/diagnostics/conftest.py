"""One planted corpus, and a few fits of it that every test shares."""

from dataclasses import replace

import numpy as np
import pytest

import ppl_models as ppl
from ppl_models.examples import skeleton
from ppl_models.record.alignment import relabelled

WORDS = [first + second for first in "bcd" for second in ("at", "en", "ig", "og", "um", "ax", "ew", "ir")]


@pytest.fixture(scope="session")
def planted():
    """Three topics of eight words each, and replies that mostly keep their parent's topic."""
    messages = skeleton(WORDS, [f"user{number}" for number in range(20)], 120, (1, 6), (2, 9))
    shape = ppl.Corpus.from_messages(messages, stop_words=False)
    beta = np.array([[1 if word[0] == own else 0.03 for word in shape.words.vocabulary] for own in "bcd"])
    flow = 0.8 * np.eye(3) + 0.17 * np.roll(np.eye(3), 1, axis=1) + 0.01
    given = {"beta": beta / beta.sum(axis=1, keepdims=True), "A": flow, "pi": np.array([0.5, 0.3, 0.2])}
    return ppl.simulate(ppl.zoo.topic_flow, shape, given=given, num_topics=3)


@pytest.fixture(scope="session")
def flow(planted):
    return ppl.fit(ppl.zoo.topic_flow, planted, num_topics=3, num_chains=2, num_draws=100, search=False)


@pytest.fixture(scope="session")
def mixture(planted):
    return ppl.fit(
        ppl.zoo.mixture_of_unigrams, planted, num_topics=3, num_chains=2, num_draws=100, search=False
    )


@pytest.fixture(scope="session")
def lda(planted):
    return ppl.fit(ppl.zoo.lda, planted, num_topics=3, num_draws=100, search=False)


@pytest.fixture(scope="session")
def swapped(flow):
    """One chain twice, the second time under other labels."""
    chain, order = flow.as_sampled()[0], np.array([1, 2, 0])
    other = relabelled(flow.schema, chain, {"topic": order})
    state = chain.state._replace(latents={"z": np.argsort(order)[chain.state.latents["z"]]})
    assert not np.allclose(other.means["A"], chain.means["A"], atol=0.01)
    return flow.with_estimates([chain, replace(other, state=state)])


@pytest.fixture(scope="session")
def altered():
    """A fit with some of its parts replaced. It has no model, which spares the predictive checks."""

    def alter(fit, chains=None, corpus=None, **settings):
        bare = ppl.Fit(replace(fit.settings, **settings), corpus or fit.corpus, fit.schema, [])
        return bare.with_estimates(chains or fit.as_sampled())

    return alter

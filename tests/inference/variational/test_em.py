"""EM's objective, and what it recovers."""

import numpy as np
import pytest

import ppl_models as ppl
from tests.zoo import planted
from tests.zoo.test_zoo import assert_own_parameters, marked, matched

MODELS = [
    "lda",
    "comment_lda",
    "topic_flow",
    "group_topic_flow",
    "background_topic_flow",
    "mixed_topic_flow",
    "dmr",
]


@pytest.mark.parametrize("name", marked(MODELS))
def test_em_recovers_what_was_planted_and_its_objective_never_falls(name):
    corpus = planted.corpus(name)
    fit = ppl.fit(name, corpus, method="em", num_steps=15, **planted.keywords(name))
    order, cosines = matched(fit.topic_word(), corpus.truth["beta"])
    assert cosines.min() > 0.9
    assert_own_parameters(name, fit, corpus.truth, order)
    objective = fit.chain().scores
    assert len(objective) == 16
    if name != "dmr":  # a learned prior is fitted on the marginal, which is another objective
        assert np.diff(objective).min() > -1e-6 * abs(objective[-1])


def test_the_objective_is_the_evidence_plus_prior_times_log_table():
    corpus = planted.corpus("topic_flow")
    fit = ppl.fit("topic_flow", corpus, method="em", num_steps=3, num_topics=planted.K)
    pi, A, beta = (fit.posterior_mean(site).values.astype(float) for site in ("pi", "A", "beta"))
    likelihood = np.zeros((len(corpus.messages), planted.K))
    np.add.at(likelihood, corpus.words.message, np.log(beta.T)[corpus.words.id])
    exact = ppl.MarkovTree(pi, A, corpus.messages.parent).posterior(likelihood)
    prior = 0.1 * sum(np.log(table).sum() for table in (pi, A, beta))
    assert fit.chain().scores[-1] == pytest.approx(exact.log_evidence + prior, rel=1e-5)
    np.testing.assert_allclose(fit.posterior_mean("z"), exact.marginals, atol=1e-3)


def test_the_printed_update_multiplies_marginals():
    corpus = ppl.simulate(
        "topic_flow", planted.shape(), given={"A": planted.CYCLE}, num_topics=planted.K, eta=30.0
    )
    options = {"method": "em", "num_topics": planted.K, "edges": "product"}
    before, after = (ppl.fit("topic_flow", corpus, num_steps=steps, **options) for steps in (2, 3))
    beliefs, parents = before.posterior_mean("z").values, corpus.messages.parent
    counts = beliefs[parents[parents >= 0]].T @ beliefs[parents >= 0] + 0.1
    np.testing.assert_allclose(
        after.posterior_mean("A"), counts / counts.sum(axis=1, keepdims=True), atol=2e-3
    )


def test_em_refuses_what_it_cannot_do():
    with pytest.raises(ppl.ModelError, match=r"'z' enters proportions.*gibbs"):
        ppl.fit("supervised_lda", planted.shape(), method="em")

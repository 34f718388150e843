"""Did it run long enough?"""

from dataclasses import replace

import numpy as np
import polars as pl
import pytest
from scipy import signal, sparse
from scipy.special import gammaln

import ppl_models as ppl
from ppl_models.diagnostics import Outcome, series
from ppl_models.diagnostics.moves import rival_margins


def stilled(chain):
    still = replace(chain, move_rates={"z": np.zeros(chain.num_draws)})
    return replace(still, moves={"z": np.zeros_like(chain.moves["z"])})


def test_a_well_separated_corpus_passes(flow):
    result = flow.diagnose()
    assert result.passed and result.topics["trusted"].all()
    assert result.verdict.endswith("Next: use the fit as it is.")
    assert set(result.chains["status"]) == {"settled"}
    assert set(result.rhat["status"]) == {"agree"}
    assert set(result.predictive["status"]) == {"fits"}


def test_equal_chains_with_swapped_labels_agree(swapped, altered):
    result = altered(swapped).diagnose()
    assert {"A", "beta", "pi", "topic shares"} < set(result.rhat["quantity"])
    assert result.rhat["rhat_max"].max() < 1.1
    np.testing.assert_allclose(result.ranges["low"], result.ranges["high"], rtol=1e-5)
    unaligned = ppl.Fit(
        swapped.settings, swapped.corpus, swapped.schema, swapped.as_sampled(), orders=swapped.orders
    )
    assert unaligned.diagnose().rhat.filter(quantity="beta")["status"].item() == "differ"


def test_a_chain_stopped_too_early_is_told_to_go_on_and_then_passes(planted, altered):
    early = ppl.fit(
        ppl.zoo.mixture_of_unigrams,
        planted,
        num_topics=3,
        num_chains=2,
        num_warmup=0,
        num_draws=1,
        search=False,
    )
    for fit in (early, early.sample_more(9)):
        result = altered(fit).diagnose()
        assert not result.passed and "Next: run longer" in result.verdict
    assert altered(early.sample_more(70)).diagnose().passed


@pytest.mark.parametrize(
    ("rise", "status"), [(0.3, "drifting"), (-0.3, "drifting"), (0.04, "creeping"), (0.002, "settled")]
)
def test_drift_counts_only_when_it_is_large(flow, altered, rise, status):
    first, second = flow.as_sampled()
    tokens, time = len(flow.corpus.words), np.linspace(0, 1, flow.num_draws)
    noise = np.random.default_rng(0).normal(0, 1e-4, len(time))
    drifting = replace(second, scores=second.score + tokens * (rise * time + noise))
    result = altered(flow, [first, drifting]).diagnose()
    assert abs(result.chains["drift_z"][1]) > 10
    assert result.chains["status"].to_list() == ["settled", status]
    assert result.passed == (status != "drifting")


def test_topics_that_trade_words_are_drift_even_at_a_level_log_joint(flow, altered):
    chain = flow.as_sampled()[0]
    traded = chain.usage_traces["beta"] + np.outer(np.linspace(-1, 1, flow.num_draws), [350, -350, 0])
    result = altered(flow, [replace(chain, usage_traces={"beta": traded})]).diagnose()
    assert result.chains["status"].item() == "drifting"


def test_a_slow_but_settled_series_is_seldom_taken_for_drift():
    noise = np.random.default_rng(0).normal(size=(200, 300))
    walks = signal.lfilter([1], [1, -0.8], noise)[:, 100:]
    z = np.array([series.standardised_change(walk)[0] for walk in walks])
    assert 0.8 < z.std() < 1.5 and np.mean(np.abs(z) > 4) < 0.02


@pytest.mark.parametrize("model", ["lda", "mixture_of_unigrams"])
def test_a_kernel_that_never_moves_is_frozen(planted, altered, model):
    kernels = {"z": lambda key, value, log_weights: value}
    result = altered(
        ppl.fit(model, planted, num_topics=3, num_draws=50, kernels=kernels, search=False)
    ).diagnose()
    assert not result.passed and result.chains.select("status", "frozen").row(0) == ("frozen", "z")
    assert "Next: fit again without kernels=" in result.verdict
    assert result.moves["move_rate"].max() == 0


def test_long_messages_that_never_leave_a_wrong_topic_freeze_a_chain(mixture, altered):
    words = mixture.corpus.words
    chain, long = mixture.as_sampled()[0], np.flatnonzero(np.bincount(words.message) > 7)[:40]
    topic, moves = chain.state.latents["z"].copy(), chain.moves["z"].copy()
    topic[long], moves[long] = (topic[long] + 1) % 3, 0
    stuck = replace(chain, state=chain.state._replace(latents={"z": topic}), moves={"z": moves})
    result = altered(mixture, [stuck]).diagnose()
    assert result.chains["status"].item() == "frozen"
    by_length = dict(result.moves.select("length", "stuck").rows())
    assert by_length["1-4"] == 0 and by_length["5-14"] > 0.05


def test_assignments_that_are_certain_need_not_move(mixture, altered):
    chain, words = mixture.as_sampled()[0], mixture.corpus.words
    assert altered(mixture, [stilled(chain)]).diagnose().chains["status"].item() == "frozen"
    # Now every message has twenty words of its own topic, and of no other.
    message = np.repeat(np.arange(len(mixture.corpus.messages)), 20)
    word = (8 * chain.state.latents["z"][message] + np.arange(len(message)) % 8).astype(words.id.dtype)
    clear = ppl.Corpus(replace(mixture.corpus.contents, word=word, message=message))
    assert altered(mixture, [stilled(chain)], clear).diagnose().chains["status"].item() == "settled"


def test_the_margin_is_the_change_in_the_collapsed_likelihood():
    bags = np.array([[3, 0, 1], [0, 2, 0], [1, 1, 4], [2, 0, 0], [0, 0, 1]])
    topic, prior = np.array([0, 1, 1, 0, 0]), 0.3

    def collapsed(topic):
        counts = np.eye(2)[topic].T @ bags + prior
        return gammaln(counts).sum() - gammaln(counts.sum(axis=1)).sum()

    expected = [collapsed(topic ^ flip) - collapsed(topic) for flip in np.eye(5, dtype=int)]
    margins = rival_margins(sparse.csr_array(bags.astype(np.float32)), topic, 2, prior)
    np.testing.assert_allclose(margins, expected, atol=1e-5)


def test_short_messages_move_more_than_long_ones(mixture, altered):
    moves = altered(mixture).diagnose().moves
    whole, parts = moves.filter(length="all"), moves.filter(pl.col("length") != "all")
    assert parts["elements"].sum() == whole["elements"].item() == len(mixture.corpus.messages)
    assert (
        parts.filter(length="1-4")["move_rate"].item() > 3 * parts.filter(length="5-14")["move_rate"].item()
    )
    rate = np.mean([chain.move_rates["z"] for chain in mixture.chains])
    assert whole["move_rate"].item() == pytest.approx(rate, rel=1e-4)


def test_one_chain_gets_a_sensible_answer(lda):
    result = lda.diagnose()
    assert result.outcome is Outcome.NOT_CHECKED and not result.passed
    assert result.verdict.startswith("Not checked: ") and "num_chains=4" in result.verdict.splitlines()[-1]
    assert set(result.rhat["status"]) == {"one chain"} and result.rhat["ess"].min() > 1
    assert result.topics["recurs"].null_count() == result.topics["trusted"].null_count() == 3
    assert "nan" not in str(result).lower().split()


def test_a_constant_quantity_is_reported_as_such(flow, altered):
    chains = [replace(c, traces=c.traces | {"pi": np.full((100, 3), 1 / 3)}) for c in flow.as_sampled()]
    result = altered(flow, chains).diagnose()
    assert result.passed and result.rhat.filter(quantity="pi").select("rhat", "status").row(0) == (
        None,
        "constant",
    )


def test_em_has_starts_and_no_draws(planted, altered):
    fit = ppl.fit(ppl.zoo.lda, planted, num_topics=3, method="em", num_chains=2, search=False)
    result = fit.diagnose()
    assert result.passed and result.topics["trusted"].all()
    assert result.rhat.is_empty() and result.moves.is_empty() and len(result.predictive) == 3
    assert altered(fit, fit.as_sampled()[:1]).diagnose().outcome is Outcome.NOT_CHECKED
    assert fit.to_arviz().posterior["beta"].shape == (2, 1, 3, 24)
    cut = altered(
        ppl.fit(ppl.zoo.lda, planted, num_topics=3, method="em", num_steps=0, search=False)
    ).diagnose()
    assert not cut.passed and "num_steps" in cut.verdict

"""The three outcomes, and what can be quoted of each site."""

from dataclasses import replace

import numpy as np
import polars as pl
import pytest
from selectolax.lexbor import LexborHTMLParser

import ppl_models as ppl
from ppl_inference import Labels
from ppl_models.analysis.groups import Evidence, adjusted_rand_index
from ppl_models.diagnostics import Outcome, Quote
from ppl_models.diagnostics.between import site_mixing
from ppl_models.diagnostics.quoting import Sites
from ppl_models.record.alignment import relabelled
from ppl_models.record.schema import Kind, SiteInfo
from ppl_models.report.page import render
from tests.analysis.planted import planted as with_known_values


def quotes(result):
    return dict(result.sites.select("site", "quote").rows())


@pytest.fixture(scope="module")
def with_site(flow, altered):
    """The flow's fit with one more site, whose draws are given as (chain, draw, ...)."""

    def add(draws, dims=(), **about):
        site = SiteInfo(Kind.CONTINUOUS, "Normal", dims, draws.shape[2:], False, **about)
        chains = [
            replace(c, means=c.means | {"effect": d.mean(axis=0)}, draws=c.draws | {"effect": d})
            for c, d in zip(flow.chains, draws)
        ]
        schema = replace(flow.schema, sites={**flow.schema.sites, "effect": site})
        return altered(replace(flow, schema=schema), chains)

    return add


def noise(*shape):
    return np.random.default_rng(0).normal(size=(2, 100, *shape))


def test_a_good_fit_passes_with_every_site_quotable(with_site):
    result = with_site(noise(5), ("covariate",)).diagnose()
    assert result.outcome is Outcome.PASSED and result.verdict.startswith("Passed.\n")
    assert quotes(result) == dict.fromkeys(["pi", "A", "beta", "effect"], Quote.INTERVAL)


def test_one_entry_that_the_chains_disagree_on_fails_the_fit_however_well_the_topics_recur(with_site):
    draws = noise(80)
    draws[1, :, 71] += 6
    draws[..., :65] += 20  # so that the entry at fault is among the smallest
    result = with_site(draws, ("covariate",)).diagnose()
    assert result.outcome is Outcome.FAILED and result.topics["trusted"].all()
    assert result.verdict.startswith("Failed: effect cannot be quoted.")
    assert result.disagreements["entry"].to_list() == ["effect[71]"] and quotes(result)["A"] == Quote.INTERVAL
    row = result.rhat.filter(quantity="effect").row(0, named=True)
    assert row["rhat"] < 1.02 and f"up to {result.rhat['rhat_max'].max():.3g}, in effect" in result.verdict


def test_an_offset_that_differs_between_chains_is_neither_reported_nor_held_against_them(with_site):
    draws = noise(4) + np.array([3, -3])[:, None, None]
    fit = with_site(draws, ("level",), offset_axis=0)
    result, summary = fit.diagnose(), fit.summary("effect")
    assert result.passed and (summary["lower"] < 0).all() and (summary["upper"] > 0).all()
    assert result.ranges.filter(pl.col("quantity").str.starts_with("effect"))["high"].max() < 0.5
    assert not with_site(draws, ("level",)).diagnose().passed


def test_one_chain_is_never_a_pass_for_a_continuous_site_but_can_fail(with_site):
    fit = with_site(noise()[:1])
    searched = fit.with_estimates([replace(fit.chain(), recurrence={"z": np.ones(3)})])
    result = searched.diagnose()
    assert result.outcome is Outcome.NOT_CHECKED and result.reason.startswith("effect may differ")
    wandering = with_site(noise()[:1] + np.linspace(0, 8, 100)).diagnose()
    assert wandering.outcome is Outcome.FAILED and "two halves of the chain" in wandering.verdict


def test_a_table_fails_only_if_the_chains_differ_enough_to_change_a_reading(flow, altered):
    def moved(gap):
        change, chain = np.outer([1, 0, 0], [gap, -gap, 0]), flow.chain()
        change *= -1 if chain.means["A"][0, 0] > 0.5 else 1
        parts = {kind: getattr(chain, kind) for kind in ("means", "draws", "traces")}
        other = replace(chain, **{kind: part | {"A": part["A"] + change} for kind, part in parts.items()})
        return altered(flow, [chain, other]).diagnose()

    close, far = moved(0.08), moved(0.3)
    assert close.passed and quotes(close)["A"] == Quote.ESTIMATE and "A without intervals" in close.verdict
    assert far.reason == "A cannot be quoted" and far.disagreements["entry"].item().startswith("A[0, ")


def test_the_finalists_tell_one_chain_which_topics_recur(flow, altered):
    def searched(*similarities):
        return altered(flow, [replace(flow.chain(), recurrence={"z": np.array(similarities)})]).diagnose()

    whole, part, few = searched(1, 0.97, 0.99), searched(1, 0.6, 0.99), searched(0.7, 0.6, 0.99)
    assert whole.passed and quotes(whole)["A"] == Quote.ESTIMATE
    assert part.verdict.startswith("Passed, but only 2 of 3 topics can be trusted.")
    assert part.topics["trusted"].to_list() == [True, False, True] and set(part.sites["except_topics"]) == {
        "1"
    }
    assert few.outcome is Outcome.FAILED and few.reason == "only 1 of 3 topics come back in another run"


def test_what_was_not_checked_is_not_green_in_the_report(lda, altered):
    fit = altered(lda)
    page = LexborHTMLParser(render(fit, fit.diagnose()))
    assert "Not checked" in page.css_first("header .not-checked").text() and not page.css(".passed")
    assert "nothing shows whether the topics come back" in page.css_first("header .verdict").text()


def test_two_seeds_are_matched_and_vouch_for_each_other(lda, altered):
    other = altered(lda, [relabelled(lda.schema, lda.chain(), {"topic": np.array([1, 2, 0])})], seed=1)
    result = ppl.diagnose({"first": altered(lda), "second": other})
    assert result.matches.select("other_fit", "topic", "other_topic").rows() == [
        ("second", 0, 2),
        ("second", 1, 0),
        ("second", 2, 1),
    ]
    assert result.passed and "3 of the 3 topics of first come back in second" in result.verdict
    assert ppl.diagnose(altered(lda), altered(lda)).outcome is Outcome.NOT_CHECKED


def test_the_adjusted_rand_index_by_hand():
    assert adjusted_rand_index(np.array([0, 0, 1, 1]), np.array([2, 2, 0, 0])) == 1
    assert adjusted_rand_index(np.array([0, 0, 1, 1]), np.array([0, 0, 1, 2])) == pytest.approx(4 / 7)
    assert adjusted_rand_index(np.zeros(4, int), np.zeros(4, int)) == 0


def grouped(planted, shift):
    """A fit that is sure of its two groups. With a `shift` of 0 they answer alike."""
    stay = 0.85 * np.eye(3) + 0.05
    given = {"A": [stay, np.roll(stay, shift, axis=1)], "pi": np.full(3, 1 / 3), "rho": [0.5, 0.5]}
    given |= {"beta": planted.truth["beta"]}
    corpus = ppl.simulate("group_topic_flow", planted, given=given, num_topics=3, num_groups=2)
    known = {name: corpus.truth[name] for name in (*given, "g", "z")}
    fit = with_known_values(ppl.zoo.group_topic_flow, corpus, known, num_topics=3, num_groups=2)
    return replace(fit, declared=None)


def test_one_chain_tells_real_groups_from_those_that_nothing_sets_apart(planted):
    real, unreal = grouped(planted, 1), grouped(planted, 0)
    assert set(real.flow.groups()["evidence"]) == {Evidence.RECUR}
    assert "The groups of users come back" in real.diagnose().verdict
    result, summary = unreal.diagnose(), dict(unreal.flow.summary().select("statistic", "value").rows())
    assert (
        result.verdict.startswith("Failed: no evidence of groups.") and quotes(result)["A"] == Quote.NOTHING
    )
    assert unreal.flow.groups().select("confidence", "evidence").row(0) == (1, "no evidence of groups")
    assert summary["users_above_half"] is None and summary["group_agreement"] < 0.3


def test_groups_that_another_chain_does_not_find_are_no_evidence(planted):
    fit = grouped(planted, 1)
    chain = fit.chain()
    shuffled = np.random.default_rng(0).permutation(chain.beliefs["g"])
    other = replace(chain, beliefs=chain.beliefs | {"g": shuffled})
    assert fit.with_estimates([chain, chain]).diagnose().passed
    assert fit.with_estimates([chain, other]).diagnose().reason == "no evidence of groups"


def test_chains_from_one_given_start_do_not_vouch_for_each_other(flow, altered):
    result = altered(flow, init="given values").diagnose()
    assert result.outcome is Outcome.NOT_CHECKED and "without init=" in result.verdict.splitlines()[-1]


def test_the_finalists_do_not_vouch_for_rows_that_a_second_latent_also_picks(flow, altered):
    crossed = {"side": Labels(("s",), (("beta", 1),), (0,) * 24)}
    fit = altered(flow, [replace(flow.chain(), recurrence={"z": np.ones(3)})])
    result = replace(fit, schema=replace(fit.schema, labels={**fit.schema.labels, **crossed})).diagnose()
    assert fit.diagnose().passed and result.outcome is Outcome.NOT_CHECKED


def test_effects_on_each_word_have_no_interval_where_threads_repeat_their_words(with_site, lda):
    fit = with_site(noise())

    def quote(parents, repeats):
        sites = {**fit.schema.sites, "theta": lda.schema.sites["theta"]}
        sites["y"] = replace(lda.schema.sites["z"], parents=parents)
        changed = replace(fit, schema=replace(fit.schema, sites=sites))
        return Sites(changed, site_mixing(changed), None, [], repeats).judgements()["effect"].quote

    assert quote(("effect",), True) is Quote.ESTIMATE
    assert quote(("effect",), False) is quote(("effect", "theta"), True) is Quote.INTERVAL


def test_starts_of_em_that_disagree_on_a_parameter_fail(with_site, altered):
    def outcome(gap):
        fit = with_site(np.ones((2, 1)) + np.array([[0], [gap]]))
        starts = [replace(chain, draws={}, traces={}, move_rates={}, num_draws=0) for chain in fit.chains]
        return altered(fit, starts, method="em").diagnose().outcome

    assert (outcome(0.01), outcome(0.8)) == (Outcome.PASSED, Outcome.FAILED)

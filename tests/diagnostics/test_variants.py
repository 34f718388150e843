"""Predictive checks, several fits at once, a user's own model, and the command."""

import json
from dataclasses import replace

import arviz as az
import numpy as np
import numpyro
import numpyro.distributions as dist
import pytest

import ppl_models as ppl
from ppl_models.cli import main
from ppl_models.cli.diagnose import TABLES
from ppl_models.diagnostics.columns import COLUMNS
from ppl_models.diagnostics.likelihood import _loo
from ppl_models.diagnostics.variants import by_leaving_out


def scores(corpus):
    """No words, no topics and no discrete latent."""
    rate = numpyro.sample("rate", dist.LogNormal(0, 1))
    with numpyro.plate("message", len(corpus.messages)):
        numpyro.sample("score", dist.Poisson(rate), obs=corpus.messages.numbers("score").value)


@pytest.fixture(scope="module")
def own(planted):
    return ppl.fit(scores, planted, num_chains=2, num_draws=100)


@pytest.fixture(scope="module")
def both(mixture, flow):
    return ppl.diagnose(mixture, flow)


def test_a_mixture_cannot_explain_why_replies_echo_their_parents(both):
    status = dict(both.predictive.select("check", "status").rows())
    assert status["words of a reply that its parent has too"] == "data higher"
    assert status["words repeated within a message"] == "fits"
    assert set(both.others["topic_flow"].predictive["status"]) == {"fits"}


def test_leaving_threads_out_picks_the_model_that_made_the_data(both):
    assert both.variants["fit"].to_list() == ["mixture_of_unigrams", "topic_flow"]
    worse, better = both.variants.to_dicts()
    assert better["elpd_diff"] == 0 and worse["elpd_diff"] < -4 * worse["elpd_se"]
    assert "Next: go on with topic_flow" in both.verdict


def test_no_ranking_is_given_where_importance_sampling_fails(flow):
    """With sparse draws of the topics, a few of them carry all of a thread's weight."""
    rng = np.random.default_rng(0)
    beta = rng.dirichlet(np.full(24, 0.3), (100, 3))
    draws = flow.chain().draws | {"beta": beta}
    wild = flow.with_estimates([replace(flow.chain(), draws=draws)])
    ranking = by_leaving_out({"wild": wild, "tame": flow})
    assert ranking.best is None and ranking.columns["wild"]["bad_k"] > 0.9
    exported = wild.to_arviz()
    assert "log_likelihood" not in exported and "task='threads'" in exported.attrs["no_log_likelihood"]


@pytest.mark.filterwarnings("ignore:Estimated shape parameter")
def test_bad_threads_are_those_that_arviz_warns_of():
    logs = -(np.random.default_rng(0).normal(size=(1, 60, 40)) ** 2) / 4
    result = az.loo(
        az.from_dict({"posterior": {"x": logs[..., 0]}, "log_likelihood": {"y": logs}}), True, reff=1
    )
    assert _loo(logs)[1] == (result.pareto_k > result.good_k).mean() > (result.pareto_k > 0.7).mean()


def test_held_out_threads_rank_models_that_have_no_exact_likelihood(planted, lda, mixture, altered):
    assert "test=" in ppl.diagnose([altered(lda), altered(mixture)]).verdict.splitlines()[-1]
    given = {name: planted.truth[name] for name in ("beta", "A", "pi")}
    test = ppl.simulate(ppl.zoo.topic_flow, planted, seed=1, given=given, num_topics=3)
    result = ppl.diagnose({"words": lda, "messages": mixture}, test=test)
    assert result.variants["perplexity"][0] == pytest.approx(lda.perplexity(test))
    assert "messages predicts best on held-out words" in result.verdict
    with pytest.raises(ppl.InputError, match="fitted to some of the test threads"):
        ppl.diagnose(lda, test=planted)


def test_fits_are_named_by_what_sets_them_apart(flow, altered):
    other = altered(flow, keywords={**flow.settings.keywords, "eta": 0.5})
    names = ppl.diagnose([altered(flow), other, other]).variants["fit"].to_list()
    assert names == ["topic_flow:eta=0.1", "topic_flow:eta=0.5 #1", "topic_flow:eta=0.5 #2"]


@pytest.mark.parametrize(("given", "message"), [([], "no fit"), ("fit.nc", "takes fits, not str")])
def test_what_is_no_fit_is_refused(given, message):
    with pytest.raises(ppl.InputError, match=message):
        ppl.diagnose(given)


def test_a_model_without_topics_is_judged_by_rhat(own, altered):
    result = own.diagnose()
    assert result.passed and result.topics.is_empty() and set(result.predictive["status"]) == {"fits"}
    assert result.ranges.filter(quantity="rate")["best"].item() == pytest.approx(3, abs=0.3)
    first, second = own.as_sampled()
    for rate, status in [(second.traces["rate"] + 1, "settled"), (np.full(100, 3.0), "frozen")]:
        apart = altered(own, [first, replace(second, traces={"rate": rate})]).diagnose()
        assert not apart.passed and apart.chains["status"][1] == status


def test_a_saved_fit_without_its_function_skips_only_the_predictive_checks(own, tmp_path):
    own.save(tmp_path / "own.nc")
    result, whole = ppl.load(tmp_path / "own.nc").diagnose(), own.diagnose()
    assert result.rhat.equals(whole.rhat) and result.chains.equals(whole.chains)
    assert result.predictive.is_empty() and "--model" in str(result) and not whole.skipped


def test_the_command(own, mixture, altered, tmp_path, capsys):
    paths = [str(tmp_path / name) for name in ("own.nc", "mixture.nc")]
    own.save(paths[0])
    bare = altered(mixture, in_zoo=False)
    bare.save(paths[1])

    def printed(*arguments):
        assert main(["diagnose", *arguments]) == 0
        return capsys.readouterr().out

    assert printed(paths[1]).strip() == str(bare.diagnose())
    rows = json.loads(printed(*paths, "--json"))
    assert [(row["fit"], row["passed"], row["trusted"]) for row in rows] == [
        (paths[0], True, None),
        (paths[1], True, 3),
    ]
    assert "different data" in rows[0]["verdict"]
    mixture.save(paths[1])
    rows = json.loads(printed(*paths, "--model", f"{__file__}:scores", "--table", "predictive", "--json"))
    assert [row["fit"] for row in rows] == [paths[0]] * 3 + [paths[1]] * 3
    assert set(TABLES) == set(COLUMNS)
    assert main(["diagnose", *paths, "--model", "lda"]) == 1
    assert "none of these fits is of 'lda'" in capsys.readouterr().err

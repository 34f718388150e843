"""Two real processes on loopback. One pair runs `cluster_program`, and the tests read what it leaves."""

import fcntl
import itertools
import json
import os
import socket
import subprocess
import sys
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pytest
from scipy import special, stats

import ppl_models as ppl
from ppl_models.corpus.shares import share
from tests.fitting import cluster_program as program
from tests.zoo import planted
from tests.zoo.test_zoo import matched


class Pair(NamedTuple):
    folder: Path
    codes: list[int]
    outputs: list[str]
    errors: list[str]


@pytest.fixture(scope="module")
def pair(tmp_path_factory):
    """Run by the first of the test run's workers to ask."""
    own = tmp_path_factory.getbasetemp()
    folder = (own.parent if "PYTEST_XDIST_WORKER" in os.environ else own) / "cluster"
    folder.mkdir(exist_ok=True)
    with open(folder / "ended.json", "a+") as ended:
        fcntl.flock(ended, fcntl.LOCK_EX)
        if not ended.seek(0, os.SEEK_END):
            json.dump(run_pair(folder), ended)
        ended.seek(0)
        return Pair(folder, *json.load(ended))


def run_pair(folder):
    """The processes cannot use the cache, so they are spared the time that optimising takes."""
    planted.corpus("lda").table.write_parquet(folder / "forum.parquet")
    planted.corpus("group_topic_flow").table.write_parquet(folder / "groups.parquet")
    (folder / "elsewhere").mkdir()  # the second process lacks those files
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        address = f"127.0.0.1:{probe.getsockname()[1]}"
    root = os.pathsep.join([str(Path(__file__).parents[2]), os.environ.get("PYTHONPATH", "")])
    settings = {"PPL_MODELS_CACHE": str(folder / "cache"), "XLA_FLAGS": "--xla_backend_optimization_level=0"}
    pipes = {
        "stdout": subprocess.PIPE,
        "stderr": subprocess.PIPE,
        "env": os.environ | settings | {"PYTHONPATH": root},
    }
    processes = [
        subprocess.Popen(
            [sys.executable, program.__file__, address, str(index)], cwd=place, text=True, **pipes
        )
        for index, place in enumerate((folder, folder / "elsewhere"))
    ]
    try:
        outputs, errors = zip(*(process.communicate(timeout=400) for process in processes))
    finally:
        for process in processes:
            process.kill()
    assert (folder / "fit.nc").exists(), "\n".join(errors)
    return [process.returncode for process in processes], outputs, errors


def alone(pair, **options):
    return ppl.fit("lda", pair.folder / "forum.parquet", num_topics=3, search=False, **options)


@pytest.mark.parametrize("count", [1, 3, 240])
def test_shares_are_whole_threads_that_add_up(count):
    corpus = planted.shape()
    shares = [share(corpus, index, count) for index in range(count)]
    assert [name for own in shares for name in own.thread_ids] == corpus.thread_ids
    np.testing.assert_array_equal(np.concatenate([own.words.id for own in shares]), corpus.words.id)
    assert all(own.num_threads and own.num_authors == corpus.num_authors for own in shares)
    assert max(len(own.words) for own in shares) < len(corpus.words) / count + 250


@pytest.mark.slow
def test_the_shares_make_up_the_corpus_of_one_process_and_mismatches_are_refused(pair):
    for folder in (pair.folder, pair.folder / "elsewhere"):
        found = json.loads((folder / "found.json").read_text())
        assert found["corpora"] == {"own files": [], "one frame": []}
        causes = {
            "split threads": "several processes have read a thread",
            "options": "different options for preprocessing",
            "corpora": "different corpora",
            "seeds": "different models or options",
            "statistics": "computes a prior",
        }
        assert all(cause in found["refusals"][name] for name, cause in causes.items())


@pytest.mark.slow
def test_the_command_on_two_processes_agrees_with_one(pair):
    assert (
        json.loads(pair.outputs[0][pair.outputs[0].index("{") :])["out"] == "fit.nc"
        and "{" not in pair.outputs[1]
    )
    two, one = ppl.load(pair.folder / "fit.nc"), alone(pair, num_draws=program.DRAWS)
    assert two.corpus.fingerprint() == one.corpus.fingerprint() and two.corpus.table.equals(one.corpus.table)
    sites = [
        {name: replace(site, kernels=()) for name, site in fit.schema.sites.items()} for fit in (two, one)
    ]
    assert sites[0] == sites[1] and "collapsed scan" in two.schema.plan
    assert two.chain().recurrence["z"].min() > 0.95
    order = matched(two.topic_word(), one.topic_word())[0]
    for site in ("beta", "theta"):
        np.testing.assert_allclose(
            two.posterior_mean(site).isel(topic=order), one.posterior_mean(site), atol=0.03
        )
    spread = [fit.chain().traces["beta"].std(axis=0).mean() for fit in (two, one)]
    assert spread[0] == pytest.approx(spread[1], rel=0.1)
    joints = [fit.chain().scores for fit in (two, one)]
    assert joints[0].mean() == pytest.approx(joints[1].mean(), abs=3 * joints[1].std() + 1)
    assert two.sample_more(2).chain().scores[-1] == pytest.approx(joints[1].mean(), abs=5 * joints[1].std())


@pytest.mark.slow
def test_em_reaches_the_objective_of_one_process(pair):
    two, one = ppl.load(pair.folder / "em.nc").chain(), alone(pair, method="em", num_steps=5).chain()
    assert two.score == pytest.approx(one.score, rel=1e-4) and (np.diff(two.scores) > 0).all()


def conditionals():
    """For each grouping of the authors, its chance, and the mean and covariance of the level and the effects."""
    messages = program.scores_corpus().messages
    design = np.column_stack([np.ones(len(messages)), np.eye(6)[messages.thread]])
    prior = np.diag([program.LEVEL_SD**2, *[program.THREAD_SD**2] * 6])
    groups = np.array(list(itertools.product(range(2), repeat=3)))
    residuals = messages.numbers("score").value - program.SHIFT * groups[:, messages.author]
    evidence = stats.multivariate_normal(cov=design @ prior @ design.T + np.eye(len(design))).logpdf(
        residuals
    )
    covariance = np.linalg.inv(np.linalg.inv(prior) + design.T @ design)
    chances = special.softmax(evidence + np.log(program.PRIOR)[groups].sum(axis=1))
    return groups, chances, residuals @ design @ covariance, covariance


@pytest.mark.slow
def test_shared_sites_and_groups_have_the_enumerated_posterior(pair):
    groups, chances, means, covariance = conditionals()
    chain = ppl.load(pair.folder / "scores.nc").chain()
    draws = np.column_stack([chain.traces["level"], chain.traces["effect"]])
    variance = np.diag(covariance) + chances @ (means - chances @ means) ** 2
    np.testing.assert_allclose(chain.beliefs["g"][:, 1], chances @ groups, atol=0.07)
    np.testing.assert_allclose((draws.mean(axis=0) - chances @ means) / variance**0.5, 0, atol=0.25)
    np.testing.assert_allclose(draws.std(axis=0), variance**0.5, rtol=0.15)


@pytest.mark.slow
def test_em_on_shared_sites_and_groups_ends_at_its_fixed_point_and_bound(pair):
    chain, messages = ppl.load(pair.folder / "scores-em.nc").chain(), program.scores_corpus().messages
    level, effect, beliefs = chain.means["level"], chain.means["effect"], chain.beliefs["g"]
    residuals = (messages.numbers("score").value - level - effect[messages.thread])[:, None] - [
        0,
        program.SHIFT,
    ]
    logs = np.log(program.PRIOR) + np.eye(3)[messages.author].T @ stats.norm.logpdf(residuals)
    np.testing.assert_allclose(beliefs, special.softmax(logs, axis=1), atol=1e-3)
    assert (residuals * beliefs[messages.author]).sum() == pytest.approx(
        level / program.LEVEL_SD**2, abs=0.02
    )
    priors = stats.norm.logpdf([level, *effect], 0, [program.LEVEL_SD, *[program.THREAD_SD] * 6]).sum()
    assert chain.score == pytest.approx(special.logsumexp(logs, axis=1).sum() + priors, abs=1e-2)


@pytest.mark.slow
def test_user_groups_over_trees_are_recovered(pair):
    fit, truth = ppl.load(pair.folder / "groups.nc"), planted.corpus("group_topic_flow").truth
    words = [planted.shape().words.vocabulary.index(word) for word in fit.corpus.words.vocabulary]
    assert matched(fit.topic_word(), truth["beta"][:, words])[1].min() > 0.99
    same = fit.chain().beliefs["g"][:24].argmax(axis=1) == truth["g"][:24]
    assert same.all() or not same.any()


@pytest.mark.slow
def test_a_resumed_fit_is_the_unbroken_one(pair):
    resumed, unbroken = (ppl.load(pair.folder / name).chain() for name in ("resumed.nc", "fit.nc"))
    assert ppl.load(pair.folder / "elsewhere/stopped.1").num_draws == 5
    np.testing.assert_array_equal(resumed.scores, unbroken.scores)
    np.testing.assert_array_equal(resumed.draws["theta"], unbroken.draws["theta"])


@pytest.mark.slow
def test_a_killed_process_ends_the_other_with_a_clear_error(pair):
    assert (
        pair.codes[1] and pair.codes[0] == 1 and "another process of this fit has stopped" in pair.errors[0]
    )
    assert not (pair.folder / "killed.nc").exists() and list(pair.folder.glob("killed.nc.checkpoint*"))

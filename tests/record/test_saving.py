"""Saved fits, checkpoints and their faults."""

import os
import pickle
import signal
import subprocess
import sys
import time
from dataclasses import asdict
from pathlib import Path

import arviz
import jax
import jax.numpy as jnp
import numpy as np
import polars as pl
import pytest
import xarray as xr
from polars.testing import assert_frame_equal

import ppl_models as ppl
from ppl_inference.updates.stacked_scan import StackedScan
from ppl_models.cli import main
from ppl_models.record.settings import Settings, restored
from tests.zoo import planted

FIXTURES = Path(__file__).parent / "fixtures"


def assert_same_chains(first, second):
    for one, other in zip(first.chains, second.chains, strict=True):
        for part in (
            "means",
            "beliefs",
            "usage",
            "scores",
            "move_rates",
            "usage_traces",
            "draws",
            "traces",
            "moves",
        ):
            np.testing.assert_equal(getattr(one, part), getattr(other, part))
        np.testing.assert_equal(one.state.latents, other.state.latents)


@pytest.fixture(scope="module")
def saved(fit, tmp_path_factory):
    path = tmp_path_factory.mktemp("saved") / "fit.nc"
    fit.save(path)
    return path


def test_a_saved_fit_comes_back_whole_and_opens_in_arviz(fit, saved):
    assert_same_chains(ppl.load(saved), fit)
    assert_frame_equal(ppl.load(saved).corpus.table, fit.corpus.table)
    posterior = arviz.from_netcdf(saved).posterior
    assert set(posterior.data_vars) == {"beta", "gamma", "theta"}
    assert posterior["beta"].dims == ("chain", "draw", "topic", "post_word")
    assert posterior["post_word"].values.tolist() == list(fit.corpus.post_words.vocabulary)


def test_continuing_equals_an_unbroken_run(fit, corpus, tmp_path):
    ppl.fit("link_lda", corpus, num_topics=planted.K, num_draws=7, num_chains=2).save(tmp_path / "short.nc")
    assert_same_chains(ppl.load(tmp_path / "short.nc").sample_more(13), fit)


def test_a_checkpoint_of_another_fit_is_refused(corpus, saved):
    with pytest.raises(ppl.InputError, match="other settings"):
        ppl.fit("link_lda", corpus, num_topics=planted.K, num_chains=2, seed=1, checkpoint=saved, resume=True)


def test_a_checkpoint_is_refused_after_an_edit_of_the_model(corpus, tmp_path):
    def model(corpus):
        ppl.zoo.link_lda(corpus, planted.K, eta=eta)

    eta, checkpoint = 0.01, tmp_path / "fit.nc"
    ppl.fit(model, corpus, num_draws=2).save(checkpoint)
    assert ppl.fit(model, corpus, num_draws=3, checkpoint=checkpoint, resume=True).num_draws == 3
    eta = 0.02
    with pytest.raises(ppl.InputError, match="has changed since"):
        ppl.fit(model, corpus, num_draws=3, checkpoint=checkpoint, resume=True)


def test_a_checkpoint_goes_on_where_its_latents_would_now_be_drawn_in_another_way(tmp_path, monkeypatch):
    forum, options = planted.corpus("lda"), {"num_topics": planted.K, "search": False}
    with monkeypatch.context() as patch:
        patch.setattr(StackedScan, "of", lambda *_: None)
        (first := ppl.fit("lda", forum, num_draws=2, **options)).save(tmp_path / "fit.nc")
    later = ppl.fit("lda", forum, num_draws=3, checkpoint=tmp_path / "fit.nc", resume=True, **options)
    assert later.schema.plan != first.schema.plan and later.chain().scores[1] == first.chain().scores[1]


def test_keywords_come_back_as_they_were_or_are_asked_for():
    saved, unsaved = Settings.plain({"a": jnp.ones(2), "b": np.ones(2), "c": [{0: "x"}], "d": {"0": "x"}})
    back = restored(saved)
    assert isinstance(back["a"], jax.Array) and isinstance(back["b"], np.ndarray)
    assert unsaved == ["c"] and back["d"] == {"0": "x"}


@pytest.mark.slow
@pytest.mark.parametrize("stop", [signal.SIGINT, signal.SIGKILL])
def test_an_interrupted_command_resumes_to_the_same_result(corpus, saved, stop, tmp_path, capsys):
    corpus.table.write_parquet(tmp_path / "forum.parquet")
    out, checkpoint = tmp_path / "fit.nc", tmp_path / "fit.nc.checkpoint"
    out.write_bytes(saved.read_bytes())
    arguments = ["fit", str(tmp_path / "forum.parquet"), "--topics", "3", "--out", str(out), "--draws"]
    program = "import signal, sys; signal.signal(signal.SIGINT, signal.default_int_handler); "
    program += "from ppl_models.cli import program; sys.exit(program())"
    environment = os.environ | {"PPL_MODELS_CHECKPOINT_SECONDS": "0.05"}
    with subprocess.Popen([sys.executable, "-c", program, *arguments, "1000000"], env=environment) as process:
        while not checkpoint.exists() and process.poll() is None:
            time.sleep(0.02)
        process.send_signal(stop)
    assert process.returncode in (130, -signal.SIGKILL) and out.read_bytes() == saved.read_bytes()

    interrupted = checkpoint.read_bytes()
    for careless in (["5"], ["5", "--overwrite"], ["5", "--resume", "--method", "em"]):
        assert main([*arguments, *careless]) == 1 and checkpoint.name in capsys.readouterr().err
    assert checkpoint.read_bytes() == interrupted

    assert (
        set(ppl.load(checkpoint).corpus.table["text"]) == {""}
        and ppl.load(checkpoint).corpus.contents.withheld
    )
    draws = ppl.load(checkpoint).num_draws + 10
    assert main([*arguments, str(draws), "--resume"]) == 0
    assert sorted(path.name for path in tmp_path.iterdir()) == ["fit.nc", "forum.parquet"]
    assert_same_chains(
        ppl.load(out), ppl.fit("lda", tmp_path / "forum.parquet", num_topics=3, num_draws=draws)
    )


def test_a_full_disk_leaves_the_earlier_file(fit, saved, tmp_path, monkeypatch):
    def full(_):
        raise OSError(28, "No space left on device")

    (tmp_path / "fit.nc").write_bytes(saved.read_bytes())
    monkeypatch.setattr(os, "fsync", full)
    with pytest.raises(OSError, match=r"No space.*fit\.nc"):
        fit.save(tmp_path / "fit.nc")
    assert [path.read_bytes() for path in tmp_path.iterdir()] == [saved.read_bytes()]


def test_a_damaged_foreign_or_newer_file_gets_a_clear_message(saved, tmp_path):
    whole, path = saved.read_bytes(), tmp_path / "other.nc"
    middle = len(whole) // 2
    for content in (
        whole[:middle],
        b"",
        b"id,text\n",
        whole[:middle] + bytes(20_000) + whole[middle + 20_000 :],
    ):
        path.write_bytes(content)
        with pytest.raises(ppl.InputError, match="not a saved fit, or is cut short or damaged"):
            ppl.load(path)
    for attrs, words in (
        ({}, "not a fit saved by ppl-models"),
        ({"ppl_models_format": 3}, "has format 3.*Upgrade"),
    ):
        xr.Dataset({"x": ("n", [1])}, attrs=attrs).to_netcdf(path, engine="h5netcdf")
        with pytest.raises(ppl.InputError, match=words):
            ppl.load(path)


def test_an_interval_covers_what_it_says_or_is_left_out(fit):
    assert fit.summary("beta", probability=0.95)["lower"].is_null().all()  # 20 draws
    draws, summary = fit.chain().traces["beta"].reshape(20, -1), fit.summary("beta")
    assert (summary["upper"].to_numpy() >= np.sort(draws, axis=0)[-2]).all()


def test_format_1_still_opens(tmp_path):
    fit = ppl.load(FIXTURES / "format-1.nc")
    assert_frame_equal(fit.topics(3).drop("name"), pl.read_csv(FIXTURES / "format-1-topics.csv"))
    assert (fit.name, fit.num_chains, fit.num_draws) == ("comment_lda", 2, 4)
    assert len(fit.predict_commenters(pl.DataFrame({"text": ["rain and bread"]}), n=2)) == 2
    assert fit.sample_more(1).num_draws == 5
    fit.save(tmp_path / "fit.nc")
    again = ppl.load(tmp_path / "fit.nc")
    assert_same_chains(again, fit)
    assert_frame_equal(again.corpus.table, fit.corpus.table)
    assert (again.settings, again.schema.plan) == (fit.settings, fit.schema.plan)


def test_a_fit_saved_before_its_model_gained_a_keyword_keeps_the_model_that_it_had(fit):
    saved = asdict(fit.settings) | {"model": "structural_topics", "keywords": {"num_topics": 3}}
    assert Settings.from_saved(saved).keywords == {"num_topics": 3, "correlated": False}
    assert Settings.from_saved(saved | {"keywords": {"correlated": True}}).keywords == {"correlated": True}


def test_a_used_fit_pickles(fit, new):
    shares, _ = fit.transform(new), (fit.plot, fit.diagnose(), fit.predict_commenters(new))
    copy = pickle.loads(pickle.dumps(fit))
    assert_same_chains(copy, fit)
    assert_frame_equal(copy.transform(new), shares)

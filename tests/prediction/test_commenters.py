"""forum_lda, and comparisons of commenters. All share one forum, and so their compiled code."""

import json
from datetime import timedelta

import numpy as np
import polars as pl
import pytest
from polars.testing import assert_frame_equal

import ppl_models as ppl
from ppl_models.cli import main
from ppl_models.evaluation.baselines import BASELINES
from ppl_models.evaluation.metrics import precision
from ppl_models.evaluation.split import split_with_late
from ppl_models.prediction import commenters
from tests.corpus.forums import START, random_forum

FORUM = random_forum(2, 200)
TRAIN, TEST, LATE = split_with_late(FORUM, 0.2)
ACTIVITY = pl.concat([TEST, LATE])
OPTIONS = {"num_topics": 2, "method": "em"}


@pytest.fixture(scope="module")
def fit():
    return ppl.fit("forum_lda", TRAIN, **OPTIONS)


@pytest.fixture(scope="module")
def live(fit):
    return fit.predict_commenters(TEST, 999, ACTIVITY)


def test_a_prediction_is_the_declared_mixture(fit, live):
    post = fit.encode(TEST).only_posts().with_activity(ACTIVITY)
    own, recent, topical = fit.posterior_mean("shares").values[-1]
    last = dict(live.filter(thread_id="t199").select("author", "score").rows())
    newcomer = post.active_authors.index("regular9.0")
    assert last["regular9.0"] == pytest.approx(
        recent * np.exp(post.recent(np.array([39])).log_prob(newcomer))[0], 1e-4
    )
    unseen = TEST.filter(pl.col("parent_id").is_null() & ~pl.col("author").is_in(TRAIN["author"].implode()))
    scores = live.join(unseen, on=["thread_id", "author"])["score"]
    assert len(scores) == len(unseen) and np.allclose(scores, own, atol=0.01 * topical)


def test_candidates(fit, live):
    repliers = set(TRAIN.filter(pl.col("parent_id").is_not_null())["author"])
    assert set(fit.predict_commenters(TEST, 999, ACTIVITY, "repliers")["author"]) == repliers
    askers = set(TEST.filter(pl.col("parent_id").is_null())["author"])
    assert set(fit.predict_commenters(TEST, 999)["author"]) == repliers | askers
    assert "regular9.0" not in live.filter(thread_id="t180")["author"]
    with pytest.raises(ppl.InputError, match="candidates"):
        fit.predict_commenters(TEST, candidates="everyone")


def test_later_replies_cannot_change_a_prediction(fit, live):
    later = pl.col("parent_id").is_not_null() & (pl.col("created") >= START + timedelta(days=185))
    test, activity = (
        part.with_columns(author=pl.when(later).then("a" + pl.col("id")).otherwise("author"))
        for part in (TEST, ACTIVITY)
    )
    changed, earlier = fit.predict_commenters(test, 999, activity), pl.col("thread_id") <= "t185"
    assert_frame_equal(changed.filter(earlier), live.filter(earlier), check_exact=True)
    assert not changed.filter(thread_id="t187").equals(live.filter(thread_id="t187"))


def test_many_posts_are_predicted_in_parts(fit, live, monkeypatch):
    monkeypatch.setattr(commenters, "_CELLS_A_FORECAST", 20 * fit.encode(TEST).only_posts().num_authors)
    monkeypatch.setattr(commenters, "Forecast", _Recorded)
    parts = fit.predict_commenters(TEST, 999, ACTIVITY)
    assert _Recorded.sizes == [20, 20]
    assert_frame_equal(
        *(own.drop("rank").sort("thread_id", "author") for own in (parts, live)), abs_tol=0.002
    )


class _Recorded(commenters.Forecast):
    sizes: list[int] = []  # noqa: RUF012

    def __init__(self, fit, posts):
        self.sizes.append(posts.num_threads)
        super().__init__(fit, posts)


def test_a_saved_fit_takes_in_activity(fit, live, tmp_path, capsys):
    saved, posts, activity = (
        str(tmp_path / name) for name in ("fit.nc", "posts.parquet", "activity.parquet")
    )
    fit.save(saved, text=False)
    TEST.filter(pl.col("parent_id").is_null()).write_parquet(posts)
    ACTIVITY.write_parquet(activity)
    assert main(["predict", saved, posts, "--activity", activity, "-n", "999", "--json"]) == 0
    assert_frame_equal(pl.DataFrame(json.loads(capsys.readouterr().out)), live)


def test_since_chooses_posts_and_invents_none(fit, tmp_path, capsys):
    saved, forum = str(tmp_path / "fit.nc"), str(tmp_path / "forum.parquet")
    fit.save(saved)
    FORUM.write_parquet(forum)
    assert len(LATE) and main(["predict", saved, forum, "--since", str(TEST["created"].min()), "--json"]) == 0
    assert {row["thread_id"] for row in json.loads(capsys.readouterr().out)} == set(TEST["thread_id"])


def test_compare_overwrites_no_file_of_a_folder_and_ignores_no_preset(fit, tmp_path, capsys):
    FORUM.write_csv(tmp_path / "forum.csv")
    assert main(["compare", str(tmp_path), "--model", "link_lda", "--csv", str(tmp_path / "forum.csv")]) == 1
    assert "one of the inputs" in capsys.readouterr().err
    with pytest.raises(ppl.InputError, match="its own preset"):
        ppl.compare(["link_lda"], fit.corpus, preset="topic-flow")


def test_simulated_authors_follow_their_switch(fit):
    drawn = ppl.simulate("forum_lda", fit.corpus, num_topics=2, given={"shares": [0.3, 0.7, 0]})
    replies, switch = drawn.replies("response"), drawn.truth["s"]
    assert np.array_equal(replies.author[switch == 0], drawn.threads.author[replies.thread][switch == 0])
    assert np.isfinite(drawn.recent(replies.thread).log_prob(replies.author)[switch == 1]).all()
    assert np.bincount(switch) / len(switch) == pytest.approx([0.3, 0.7], abs=0.07)


def test_compare_scores_both_protocols_from_one_fit_and_resumes(live, fits, tmp_path, capsys):
    cells = tmp_path / "cells"
    table = ppl.compare([ppl.zoo.forum_lda], FORUM, test=0.2, protocol="both", cells=cells, **OPTIONS)
    assert table.columns[:6] == ["model", "p@5", "p@10", "p@20", "p@30", "oracle"]
    assert table["model"].to_list() == ["forum_lda", *BASELINES] * 2
    paper, current = table.filter(model="forum_lda").rows(named=True)
    assert (paper["protocol"], current["protocol"], len(fits)) == ("paper", "live", 1)
    assert current["p@5"] == pytest.approx(precision(live, TEST)["p@5"].mean())
    assert current["third_party_oracle"] == pytest.approx(
        precision(live, TEST, third_parties=True)["oracle"].mean()
    )
    assert paper["p@5_high"] < current["p@5_low"] < current["p@5"] < current["p@5_high"]

    FORUM.write_parquet(forum := tmp_path / "forum.parquet")
    command = [
        "compare",
        str(forum),
        "--model",
        "forum_lda",
        "--topics",
        "2",
        "--method",
        "em",
        "--test",
        "40",
    ]
    command += ["--protocol", "both", "--cells", str(cells)]
    assert (
        main([*command, "--json", "--csv", str(tmp_path / "t.csv"), "--plot", str(tmp_path / "t.svg")]) == 0
    )
    assert json.loads(capsys.readouterr().out) == table.to_dicts()
    assert_frame_equal(pl.read_csv(tmp_path / "t.csv"), table)
    assert "live protocol" in (tmp_path / "t.svg").read_text()
    assert main(command) == 0
    assert f"{100 * current['p@5']:.2f}" in capsys.readouterr().out
    assert len(fits) == 1

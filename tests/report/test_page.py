import json
from dataclasses import replace

import jax.numpy as jnp
import numpy as np
import numpyro
import numpyro.distributions as dist
import polars as pl
import pytest
from polars.testing import assert_frame_equal
from selectolax.lexbor import LexborHTMLParser

import ppl_models as ppl
from ppl_models import plot_style
from ppl_models.analysis.groups import Groups
from ppl_models.cli import main
from ppl_models.diagnostics.columns import COLUMNS
from ppl_models.diagnostics.diagnosis import TITLES
from ppl_models.diagnostics.statuses import Flaw
from ppl_models.evaluation.baselines import CEILING
from ppl_models.evaluation.columns import METRICS
from ppl_models.evaluation.tables import Scored, commenters_table, heldout_table
from ppl_models.report import glossary, user_groups
from ppl_models.report.page import render
from tests.analysis.planted import MARKUP, flow_fit, forum, group_fit, planted, study_fit
from tests.report.conftest import LONG
from tests.report.reading import block, download, parsed, rows, sections, texts


def without_function(fit):
    return replace(fit, settings=replace(fit.settings, in_zoo=False), declared=None)


def page_of(fit, diagnosis=None, **options):
    return LexborHTMLParser(render(fit, diagnosis or fit.diagnose(), **options))


@pytest.fixture(scope="module")
def page(forum_report):
    return parsed(forum_report)


def test_a_flow_model_gets_every_part_and_every_link_has_one_target(page):
    assert sections(page) == ["topics", "differences", "flow", "conversations", "people", "trust", "model"]
    ids = [node.id for node in page.css("[id]")]
    assert len(ids) == len(set(ids))
    assert {link.attributes["href"][1:] for link in page.css("a:not([download])")} <= set(ids)


def test_the_first_screen_names_the_forum_its_period_and_its_largest_topics(page, forum_fit):
    assert texts(page, "h1") == ["Hobbies"]
    assert texts(page, ".facts") == [
        "1 January 2020 to 7 December 2022 · 120 threads · 480 replies · 14 authors"
    ]
    shares = forum_fit.prevalence().sort("share", descending=True)
    assert texts(page, ".list tbody bdi") == shares["name"].to_list() != sorted(shares["name"])
    assert texts(page, ".gist a") == shares["name"].to_list()[:3]
    for topic, share in shares.head(3).select("topic", "share").rows():
        assert texts(page, f"#topic-{topic} > header p")[0].startswith(f"{share:.0%} of the average thread")
    assert texts(page, "header .verdict p")[2].startswith("Next: fit again")


def test_the_forum_is_named_after_the_file_that_was_fitted(tmp_path):
    replace(without_function(flow_fit()), sources=("r-help.mbox",)).save(tmp_path / "fit.nc")
    assert texts(page_of(ppl.load(tmp_path / "fit.nc")), "h1") == ["r-help"]


def test_a_failed_fit_gives_its_reason_and_its_topics_their_flaws_in_plain_words(forum_fit):
    diagnosis = forum_fit.diagnose()
    notes = pl.Series("note", ["does not recur, copy of 2", "one thread", "one author", "unused"])
    assert all(any(flaw in note for note in notes) for flaw in Flaw)
    failed = replace(
        diagnosis,
        outcome="failed",
        reason="beta cannot be quoted",
        topics=diagnosis.topics.with_columns(notes),
    )
    page = page_of(forum_fit, failed)
    assert (
        texts(page, "header .failed p")[1]
        == "Failed: beta cannot be quoted. In the model, beta is the topics’ words."
    )
    first, second = texts(page, "#topic-0 .caution")
    assert "Another run of the model did not find this topic" in first and "same as topic 2" in second
    assert "recur" not in " ".join(texts(page, "main"))


def test_the_glossary_has_every_table_of_a_diagnosis_and_only_its_columns():
    explained = {name: entry.columns for name, entry in glossary.TABLES.items()}
    explained |= {"variants": glossary.VARIANTS, "matches": glossary.MATCHES}
    assert explained.keys() == TITLES.keys()
    assert all(columns.keys() - {"called"} <= COLUMNS[name].keys() for name, columns in explained.items())


def test_every_table_has_a_csv_and_every_drawn_number_an_explanation(page):
    for table in page.css("table"):
        around = table.parent.parent
        assert len(download(around)) >= len(table.css("tbody tr")) > 0
        assert {f"{name}:" for name in texts(table, "th.drawn")} <= set(texts(around, ".key b"))


def test_trends_and_groups_are_those_of_prevalence(page, forum_fit):
    card = page.css_first("#topic-0")
    by_year = forum_fit.prevalence("year").filter(topic=0)
    assert_frame_equal(
        download(card.css_first(".trend").parent).drop("thin"), by_year.drop("thin"), check_dtypes=False
    )
    heights = [float(dot.attributes["cy"][:-1]) for dot in card.css(".trend circle")]
    assert len(heights) == 3 and heights == sorted(heights, reverse=True)
    assert [(row[0], row[2]) for row in rows(block(card, "By “flair”"))] == [("=help", "80"), ("news", "40")]
    assert download(block(card, "By “flair”"))["group"][0] == "'=help"
    later = rows(block(page.css_first("#differences"), "Later and earlier threads"))
    assert any(name.startswith("0 a0") and change.startswith("+") for name, change in later)


def test_a_thin_period_is_not_drawn(forum_fit):
    table = forum_fit.corpus.table
    stray = pl.when(thread_id="t0.0").then(pl.col("created").dt.offset_by("-9y")).otherwise("created")
    corpus = ppl.Corpus(replace(forum_fit.corpus.contents, table=table.with_columns(created=stray)))
    page = page_of(replace(forum_fit, corpus=corpus))
    assert len(page.css("#topic-1 .trend circle")) == 3
    assert "1 year, with 0.8% of the messages" in page.css_first("#topic-1 .trend").parent.text()
    assert "mostly February 2020 to October 2022" in texts(page, ".facts")[0]


def test_leaders_have_counts_and_the_first_is_the_diagnosis_top_author(page, forum_fit):
    for topic, author, share in (
        forum_fit.diagnose().topics.select("topic", "top_author", "author_share").head(3).rows()
    ):
        first = download(block(page.css_first(f"#topic-{topic}"), "Who writes it")).row(0, named=True)
        assert (first["author"], first["share"]) == (author, pytest.approx(share, abs=1e-5))
    written = (forum_fit.corpus.table["author"] == "ann").sum()
    assert rows(block(page.css_first("#topic-0"), "Who writes it"))[0][::2] == ["ann", str(written)]


def test_examples_are_whole(page):
    assert all(text.endswith(LONG) for text in texts(page, "#topic-1 .examples .said"))
    assert len(page.css("#topic-1 .examples .said")) == 4


def test_flow_has_counts_and_leaves_out_what_is_rare(page, forum_fit):
    times = (forum_fit.corpus.table["author"] == "ann").sum() // 2
    assert [row[1] for row in rows(block(page, "The commonest changes"))] == [str(times)] * 2
    assert texts(page, ".ribbons .count") == [str(times)] * 2
    # Topic 3 is always followed by topic 2, but that happened once.
    assert {path.attributes["data-source"] for path in page.css(".ribbons path")} == {"0", "1"}
    assert "It has 1 reply" in page.css_first("#topic-3").text()


def test_conversations_mark_changes_and_doubts(page):
    doubtful, sure, *_ = page.css("#conversations .thread")
    assert [label.split(" a0")[0].split(" b0")[0].split(" c0")[0] for label in texts(sure, ".label")] == [
        "Opens on 0",
        "Stays on 0",
        "↳ Changes from 0 to 1",
        "Stays on 1",
        "↳ Changes from 1 to 2",
    ]
    assert len(sure.css("li li li li li")) == 1 and not sure.css(".flag")
    assert "unsure: 60% or else 1 b0" in texts(doubtful, ".label")[-1]


def test_names_merges_and_topics_set_aside_hold_everywhere(forum_fit):
    page = page_of(forum_fit.named({0: "Money", 2: "Money", 3: None}))
    assert [card.id for card in page.css(".card")] == ["topic-0", "topic-1"]
    assert {link.attributes["href"] for link in page.css("a.topic")} == {"#topic-0", "#topic-1"}
    assert set(texts(page, 'a.topic[href="#topic-0"] bdi')) == {"Money"}
    assert "1 set aside" in page.css_first(".list").text()


def test_markup_stays_text(markup_report):
    page = parsed(markup_report)
    assert all(MARKUP in texts(page, part) for part in (".author", ".message mark", "td.word"))
    assert texts(page, "h1") == [f"</title>{MARKUP}"]
    assert len(page.css("script")) == 1 and not page.css("[onerror]")


@pytest.mark.parametrize(("replies", "posts"), [(30.0, 0), (1 / 30, 3)])
def test_examples_come_from_where_the_words_are(replies, posts):
    corpus = study_fit().corpus
    tables = {
        name: np.array([[word[0] == letter for word in field.vocabulary] for letter in "abc"]) / 6
        for name, field in {"beta": corpus.post_words, "beta_comment": corpus.comment_words}.items()
    }
    fit = planted(
        ppl.zoo.comment_lda, corpus, tables, {"beta_comment": np.full(3, 100 * replies)}, num_topics=3
    )
    card = page_of(without_function(fit)).css_first("#topic-1")
    assert [title.split(" (")[0] for title in texts(card, ".words h4")] == [
        "Words in posts",
        "Words in replies",
    ]
    assert sum(byline.startswith("Post") for byline in texts(card, ".byline")) == (posts and 4)


def test_a_model_that_reads_only_posts_says_so():
    page = page_of(without_function(planted(ppl.zoo.link_lda, forum(), num_topics=2)))
    assert "read only the words of the posts" in page.css_first("header").text()


def test_a_tree_of_acts_has_its_own_cards():
    page = page_of(without_function(planted(ppl.zoo.conversation_model, forum(), num_topics=2, num_acts=3)))
    assert texts(page, "#flow h2") == ["Which act follows which?"]
    assert (len(page.css("#flow .card")), len(page.css("#topics .card"))) == (3, 2)


@pytest.mark.parametrize("agreement", [0.9, 0.1])
def test_groups_are_described_only_on_evidence(agreement, monkeypatch):
    monkeypatch.setattr(user_groups, "recurrence_of_groups", lambda fit, latent: Groups(latent, 4, agreement))
    section = page_of(without_function(group_fit())).css_first("#people")
    assert (
        ("no evidence of groups" in section.text())
        == ("Group" not in texts(section, "th"))
        == (agreement < 0.5)
    )
    if agreement > 0.5:
        assert rows(block(section, "The groups"))[1][:4] == ["1", "1", "3", "ann"]


@pytest.mark.parametrize("options", [{"text": False}, {"slim": True}])
def test_a_fit_without_text_or_function_keeps_its_topics_and_flow(options, page, forum_fit, tmp_path):
    without_function(forum_fit).save(tmp_path / "fit.nc", **options)
    assert (
        main(["report", str(tmp_path / "fit.nc"), "--out", str(tmp_path / "page.html"), "--title", "Kept"])
        == 0
    )
    bare = parsed(tmp_path / "page.html")
    assert sections(bare) == ["topics", "differences", "flow", "people", "trust", "model"]
    assert texts(bare, "h1") == ["Kept"] and not bare.css("blockquote")
    assert rows(block(bare, "The commonest changes")) == rows(block(page, "The commonest changes"))
    assert [row[0] for row in rows(block(bare, "Topics"))] == [row[0] for row in rows(block(page, "Topics"))]
    # Each message's shares are rounded in such a fit.
    shares = (fit.prevalence()["share"] for fit in (ppl.load(tmp_path / "fit.nc"), forum_fit))
    assert (next(shares) - next(shares)).abs().max() < 0.005


def two_levels(corpus, num_topics=2):
    """A word's topic is drawn under a mood, so no one table tells the topics of a message."""
    words = corpus.words
    beta = numpyro.sample("beta", dist.Dirichlet(jnp.ones((num_topics, words.vocab_size))))
    theta = numpyro.sample("theta", dist.Dirichlet(jnp.ones((3, num_topics))))
    with numpyro.plate("token", len(words)):
        mood = numpyro.sample("mood", dist.Categorical(jnp.ones(3) / 3))
        z = numpyro.sample("z", dist.Categorical(theta[mood]))
        numpyro.sample("w", dist.Categorical(beta[z]), obs=words.id)


def test_topics_are_shown_even_if_only_the_missing_function_knows_each_message():
    fit = without_function(planted(two_levels, forum(), num_topics=2))
    fit.chain().beliefs.clear()  # as on a large corpus
    page = page_of(fit)
    assert texts(page, ".card > header p:first-of-type") == ["50% of the words"] * 2
    assert "by period, group and author are left out" in page.css_first("header").text()


def test_a_comparison_opens_with_its_conclusion_and_the_ceiling_is_no_rival(forum_fit):
    def scored(name, precision):
        hits = precision + np.random.default_rng(len(name)).random(40) / 50
        threads = pl.DataFrame(dict.fromkeys(METRICS, hits)).with_row_index("thread_id")
        return Scored(name, None, threads.join(pl.DataFrame({"third_parties": [False, True]}), how="cross"))

    table = commenters_table(
        [scored(CEILING, 0.9), scored("worse", 0.1), scored("best", 0.2)], "strict", None
    )
    section = page_of(forum_fit, comparison=table).css_first("#comparison")
    assert texts(section, "p")[0] == ppl.conclusion(table)
    assert [row[0] for row in rows(section)] == ["best", "worse"]
    assert "knew the answers would score only 91%" in section.text()
    assert (
        "no conclusion"
        in page_of(forum_fit, comparison=table.select("model", "p@5")).css_first("#comparison").text()
    )


def test_the_command_takes_other_fits_and_a_comparison(tmp_path):
    paths = [str(tmp_path / name) for name in ("two.nc", "three.nc", "scores.csv", "page.html")]
    for size, path in zip((2, 3), paths):
        without_function(planted(ppl.zoo.lda, forum(), num_topics=size)).save(path)
    threads = pl.DataFrame({"log_likelihood": [-1.0, -3.0], "tokens": [1, 3]})
    heldout_table([Scored(MARKUP, 2, threads), Scored("lda", 3, threads)], None).write_csv(paths[2])
    assert main(["report", *paths[:2], "--comparison", paths[2], "--out", paths[3]]) == 0
    page = parsed(tmp_path / "page.html")
    assert sections(page) == ["topics", "people", "comparison", "trust", "model"]
    scores, variants, matches = map(rows, page.css("#comparison table"))
    assert (scores[0][0], len(variants), len(matches)) == (MARKUP, 2, 2)
    assert texts(page, ".conclusion")[1].startswith("They cannot be ranked")
    assert texts(page, ".findings li").count("EM ran long enough.") == 1


def test_an_unknown_column_is_refused_with_those_there_are(forum_fit, tmp_path):
    with pytest.raises(ppl.InputError, match=r"no column 'flare'.*flair"):
        forum_fit.report(tmp_path / "page.html", by=["flare"])


@pytest.mark.parametrize(
    ("options", "message"),
    [(["--out", "fit.nc"], "overwritten"), (["--comparison", "fit.nc"], "not a table from")],
)
def test_bad_options_leave_the_fit_alone(options, message, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "fit.nc").write_bytes(b"\x89HDF\xff")
    assert main(["report", "fit.nc", *options]) == 1
    assert message in capsys.readouterr().err
    assert (tmp_path / "fit.nc").read_bytes() == b"\x89HDF\xff"


@pytest.mark.parametrize(
    "draw",
    [lambda plot: plot.topics(), lambda plot: plot.word_strength(1), lambda plot: plot.next_reply("m0")],
)
def test_dollar_signs_in_a_plot_are_no_formula(draw):
    assert "=$\\bad{$+1" in plot_style.svg(draw(flow_fit().plot))


def test_a_notebook_draws_a_figure_without_pyplot():
    assert flow_fit().plot.trace()._repr_png_().startswith(b"\x89PNG")


def test_the_demo_finds_its_topics_and_their_flow_and_writes_its_report(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    assert main(["demo", "--json"]) == 0
    result = json.loads(capsys.readouterr().out)
    assert min(row["cosine"] for row in result["topics"]) > 0.98
    keeping = download(parsed(tmp_path / result["report"]).css_first("#flow")).row(0, named=True)
    assert 0.73 <= keeping["value"] <= 0.81 and keeping["shuffled"] < keeping["value"] - 0.08

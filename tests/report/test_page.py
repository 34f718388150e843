import json
from dataclasses import replace

import polars as pl
import pytest
from selectolax.lexbor import LexborHTMLParser

import ppl_models as ppl
from ppl_models import plot_style
from ppl_models.cli import main
from ppl_models.evaluation.tables import Scored, heldout_table
from ppl_models.report import cards
from tests.analysis.planted import MARKUP, flow_fit, forum, planted


def parsed(path):
    return LexborHTMLParser(path.read_text(encoding="utf-8"))


def sections(page):
    return [section.id for section in page.css("section")]


def texts(page, selector):
    return [node.text() for node in page.css(selector)]


def without_function(fit):
    return ppl.Fit(replace(fit.settings, in_zoo=False), fit.corpus, fit.schema, fit.chains, orders=fit.orders)


def test_a_flow_model_gets_every_part_and_every_link_has_a_target(flow_report):
    page = parsed(flow_report)
    assert sections(page) == ["flow", "topics", "conversations", "users", "diagnostics", "model"]
    assert {link.attributes["href"][1:] for link in page.css("a") if "href" in link.attributes} <= {
        node.id for node in page.css("[id]")
    }
    assert texts(page, ".tile b")[:3] == ["57%", "33%", "3"]
    assert texts(page, "#topic-0 .words li")[0] == "apple"


def test_markup_stays_text(flow_report):
    page = parsed(flow_report)
    assert MARKUP in texts(page, ".author") and MARKUP in texts(page, ".message strong")
    assert len(page.css("script")) == 1 and not page.css("[onerror]")
    assert any(text.startswith("=$\\bad{$+1 wheel") for text in texts(page, ".network text"))


def test_post_and_comment_words_stand_side_by_side(tmp_path):
    fit = without_function(planted(ppl.zoo.comment_lda, forum(), num_topics=2))
    page = parsed(fit.report(tmp_path / "page.html"))
    assert sections(page) == ["topics", "users", "diagnostics", "model"]
    assert texts(page, "#topic-1 h4") == ["In posts", "In comments", "Leading commenters"]


def test_a_tree_of_acts_has_its_own_cards(tmp_path):
    fit = without_function(planted(ppl.zoo.conversation_model, forum(), num_topics=2, num_acts=3))
    page = parsed(fit.report(tmp_path / "page.html"))
    assert texts(page, "#flow h2") == ["Act flow"]
    assert (len(page.css("#flow .card")), len(page.css("#topics .card"))) == (3, 2)


def test_a_fit_saved_without_text_or_function_shows_no_message(tmp_path):
    without_function(flow_fit()).save(tmp_path / "fit.nc", text=False)
    assert main(["report", str(tmp_path / "fit.nc"), "--out", str(tmp_path / "page.html")]) == 0
    page = parsed(tmp_path / "page.html")
    assert sections(page) == ["flow", "topics", "users", "diagnostics", "model"]
    assert not page.css("blockquote")


def test_other_fits_and_a_comparison(tmp_path):
    paths = [str(tmp_path / name) for name in ("two.nc", "three.nc", "scores.json", "page.html")]
    for size, path in zip((2, 3), paths):
        without_function(planted(ppl.zoo.lda, forum(), num_topics=size)).save(path)
    threads = pl.DataFrame({"log_likelihood": [-1.0, -3.0], "tokens": [1, 3]})
    heldout_table([Scored(MARKUP, 2, threads), Scored("lda", 3, threads)], None).write_json(paths[2])
    assert main(["report", *paths[:2], "--comparison", paths[2], "--out", paths[3]]) == 0
    page = parsed(tmp_path / "page.html")
    assert sections(page) == ["topics", "diagnostics", "comparison", "model"]
    variants, scores = page.css("#comparison tbody")
    assert len(variants.css("tr")) == 2 and texts(scores, "td")[:3] == [MARKUP, "2", "2.7 ± 0.0"]
    assert page.css("#comparison img") and "elpd" not in texts(page, "#comparison th")
    assert f"2 test threads. Differences are paired, from {MARKUP}." in texts(page, "#comparison .muted")[0]
    assert texts(page, ".verdict .indented").count("  EM ran long enough.") == 2
    assert "This fit used EM" in page.css_first("#model").text()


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


def test_a_title_does_not_run_into_its_text():
    assert cards.excerpt("Rye\n\nHow\nlong?\n\n", 40) == "Rye ¶ How long?"


def test_the_demo_finds_its_topics_and_their_flow_and_writes_its_report(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    assert main(["demo", "--json"]) == 0
    result = json.loads(capsys.readouterr().out)
    assert min(row["cosine"] for row in result["topics"]) > 0.98
    real, shuffled = (texts(parsed(tmp_path / result["report"]), s)[0] for s in (".tile b", ".shuffled"))
    assert 73 <= int(real[:2]) <= 81 and int(shuffled[:2]) < int(real[:2]) - 8

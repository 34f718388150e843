import csv
import json
from dataclasses import replace

import numpy as np
import polars as pl
import pytest
from matplotlib.colors import to_rgb
from matplotlib.text import Text

import ppl_models as ppl
from ppl_models.cli import main
from ppl_models.paper import figures
from tests.analysis.planted import FORMULA, group_fit, lda_of, study_fit, threads


def test_the_methods_state_the_record(fit, tmp_path):
    text = fit.named({0: "A", 1: "A", 2: None}).methods()
    sizes = fit.corpus.sizes()
    for part in (
        f"{sizes['threads']} threads with {sizes['replies']:,} replies",
        f"a vocabulary of {sizes['vocabulary']} words",
        'link_lda (after Yano, Cohen and Smith 2009, "Predicting Response',
        "with 3 topics to the words of posts",
        "alpha = 0.1 and eta = 0.01",
        "Dirichlet(0.01) on beta (the topics' words) and gamma",
        "Gibbs sampling: 2 chains of 20 draws",
        "R-hat between chains",
        fit.diagnose().verdict.splitlines()[0],
        "merged 1 into others of the same name and set 1 aside",
        "numpyro",
    ):
        assert part in text
    settings = replace(study_fit().settings, versions={"ppl-models": "0.0.7"})
    replace(study_fit(), settings=settings, sources=["a.csv", "b.csv"]).save(tmp_path / "fit.nc")
    text = ppl.load(tmp_path / "fit.nc").methods()
    assert "read from a.csv and b.csv." in text
    assert "was ppl-models 0.0.7." in text and "(EM)" in text and "(Blei, Ng and Jordan 2003" in text


def personal_fit():
    """A user is called "au", like a word of the forum. "Marguerite" is a word too, but only where she writes."""
    messages = threads(np.eye(3)[np.arange(30) % 3], messages=2)
    special = {0: "Marguerite", 3: "au", 5: "Jo Ann Smith", 7: "-dash-"}
    said = {
        1: "Marguerite, ask u/name_03 or @stranger",
        2: "@au see JO ANN\nSMITH. name_04's auto",
        9: "name_04",
    }
    authors = [special.get(row, name) for row, name in enumerate(messages["author"])]
    authors[20:22] = "name_03", "name_04"
    return lda_of(
        messages.with_columns(
            author=pl.Series(authors),
            text=pl.Series([f"{text} {said.get(row, '')}" for row, text in enumerate(messages["text"])]),
            user_number=pl.Series(authors).rank("dense") + 700,
            answers=pl.Series(authors).shift(),
        )
    )


def test_pseudonyms_take_the_place_of_names_everywhere(tmp_path):
    fit = personal_fit().named({0: "What name_04 says"})
    hidden, key = fit.pseudonymised(), dict(fit.pseudonym_key().rows())
    table = hidden.corpus.table
    assert table["author"].to_list() == [key[name] for name in fit.corpus.table["author"]]
    assert (
        table["answers"].equals(table["author"].shift(), check_names=False)
        and "user_number" not in table.columns
    )
    assert table["text"][1].endswith(f"{key['Marguerite']}, ask u/{key['name_03']} or @someone")
    assert table["text"][2].endswith(f"@{key['au']} see {key['Jo Ann Smith']}. {key['name_04']}'s auto")
    assert "au" in hidden.corpus.words.vocabulary
    np.testing.assert_allclose(hidden.prevalence()["share"], fit.prevalence()["share"])
    fit.save(tmp_path / "whole.nc")
    assert main(["save", str(tmp_path / "whole.nc"), "--pseudonyms", "--out", str(tmp_path / "fit.nc")]) == 0
    corpus = ppl.load(tmp_path / "fit.nc").corpus
    seen = f"{corpus.encoder.to_dict()} {corpus.table.rows()} {corpus.history.table.rows()} {hidden.names}".lower()
    assert not [name for name in ("name_0", "name_1", "marguerite", "ann smith", "dash") if name in seen]


def test_an_export_joins_to_the_users_table_and_a_later_one_leaves_no_name(tmp_path):
    fit = study_fit().named({0: "Money", 2: None})
    fit.export(tmp_path, ["author"], format="svg")
    assert "name_0" in (tmp_path / "prevalence_by_author.csv").read_text("utf-8")
    sides = pl.DataFrame({"author": [f"name_{n:02}" for n in range(30)], "side": ["left", "right"] * 15})
    written = fit.export(tmp_path, ["side", ["flair", "year"]], format="svg", pseudonyms=True, data=sides)
    assert set(written) == set(tmp_path.iterdir())
    assert {"contrast_by_side.svg", "prevalence_by_flair_year.csv", "methods.txt"} <= {
        p.name for p in written
    }
    assert not [path for path in written if "name_" in path.read_text("utf-8")]
    assert "Money" in (tmp_path / "topics.svg").read_text("utf-8")
    joined = fit.corpus.table.join(pl.read_csv(tmp_path / "messages.csv"), "id", maintain_order="left")
    np.testing.assert_allclose(joined["topic_0"], fit.corpus.table["made"], atol=1e-5)
    assert "topic_2" not in joined.columns and joined["topic"].has_nulls()


def test_an_export_replaces_no_file_that_was_edited(tmp_path):
    fit = lda_of(pl.DataFrame({"id": ["-Xy3", "=1+1", "c"], "text": ["au\nav", "bu", "cu"]}))
    fit.export(tmp_path)
    assert (tmp_path / "topics.pdf").read_bytes().count(b"/Type3") == 0
    with (tmp_path / "typical_messages.csv").open(encoding="utf-8-sig") as file:
        assert [(row["id"], row["text"]) for row in csv.DictReader(file)][:2] == [
            ("-Xy3", "au av"),
            ("'=1+1", "bu"),
        ]
    (tmp_path / "methods.txt").write_text("Mine.")
    with pytest.raises(ppl.InputError, match="overwrite"):
        fit.export(tmp_path)
    assert (tmp_path / "methods.txt").read_text() == "Mine."


@pytest.mark.filterwarnings("ignore:Glyph")
def test_an_export_of_flow_has_its_groups(tmp_path):
    written = {path.name for path in group_fit().export(tmp_path, "depth", format="svg")}
    assert {"flow_edges.svg", "flow_edges_by_depth.csv", "groups.csv"} <= written
    assert "'" + FORMULA.rstrip("\x07") in (tmp_path / "group_members.csv").read_text("utf-8")


@pytest.mark.parametrize(
    ("draw", "panels"),
    [
        (lambda plot: plot.prevalence(["flair", "month"]), 3),
        (lambda plot: plot.contrast(["flair", "year"], topics=[1, "$1 to $2"]), 2),
        (lambda plot: plot.contrast("year"), 1),
        (lambda plot: plot.prevalence("author", topics=0), 1),
    ],
)
def test_figures_fit_a_column_and_need_no_colour(draw, panels):
    figure = draw(study_fit().named({0: "$1 to $2", 1: "A very long name " * 4}).plot)
    figure.draw_without_rendering()
    assert len(figure.axes) == panels and figure.get_figwidth() == figures.COLUMN
    assert min(text.get_fontsize() for text in figure.findobj(Text) if text.get_text()) >= 7
    extent = figure.get_tightbbox()
    assert extent.x0 >= -0.01 and extent.x1 <= figures.COLUMN + 0.01
    colours = [to_rgb(line.get_color()) for axes in figure.axes for line in axes.lines]
    colours += [
        colour[:3] for axes in figure.axes for dots in axes.collections for colour in dots.get_edgecolor()
    ]
    assert colours and not np.ptp(colours, axis=1).any()


def test_a_study_from_the_command_line(tmp_path, monkeypatch, capsys):
    def run(*arguments):
        assert main([*arguments, "--json"]) == 0
        return json.loads(capsys.readouterr().out)

    monkeypatch.chdir(tmp_path)
    study_fit().save("fit.nc")
    run("name", "fit.nc", "--sheet", "names.csv")
    sheet = pl.read_csv("names.csv")
    assert sheet["message_1"][0].startswith("a")
    sheet.with_columns(name=pl.Series(["Money", "Rest", "Rest"])).write_csv("names.csv", separator=";")
    assert main(["name", "fit.nc", "--sheet", "names.csv"]) == 1
    run("name", "fit.nc", "names.csv")
    assert [row["name"] for row in run("overview", "fit.nc")] == ["Money", "Rest"]
    assert {row["topic"] for row in run("messages", "fit.nc", "--topic", "Rest")} == {1}
    assert len(run("prevalence", "fit.nc", "--by", "flair,year", "--csv", "a.csv", "--plot", "a.svg")) == 16
    (row,) = run("contrast", "fit.nc", "--by", "flair", "--reference", "news", "--topic", "Money")
    assert row["flair"] == "help" and row["high"] < -0.2
    assert "merged 1" in run("methods", "fit.nc")["methods"]
    for command in ("overview", "messages", "name", "prevalence"):
        assert main([command, "fit.nc"]) == 0 and "Money" in capsys.readouterr().out
    assert main(["prevalence", "fit.nc", "--by", "nothing"]) == 1 and "flair" in capsys.readouterr().err

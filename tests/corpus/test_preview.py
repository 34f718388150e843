import json

import polars as pl
import pytest

from ppl_models.cli import main
from ppl_models.corpus import Corpus
from ppl_models.corpus.preview import preview
from tests.corpus.test_boilerplate import RULES, forum, name


@pytest.fixture(scope="module")
def messages():
    return forum(
        lambda n, _: ("sam", f"Hi {name(n)}. {RULES}"),
        lambda n, text: ("ann", f"{text} and {text}, financial aid 42"),
        lambda n, _: (f"op{n}", "<great> answer" if n < 5 else ""),
    )


def test_the_tables_count_what_was_planted(messages):
    found = preview(messages, n=30)
    assert found.corpus.fingerprint() == Corpus.from_messages(messages).fingerprint()
    assert found.words.filter(word="aid").row(0) == ("aid", 40, 40, 40 / 240, 1.0)
    assert found.repeated.drop("text").rows() == [(40, 1, True), (5, 5, False)]
    assert found.authors.row(0) == ("ann", 40, 40, 720, 720 / (720 + 960 + 10))
    assert found.bots.drop("example").rows() == [("sam", 40)]
    assert found.phrases.select("phrase", "uses", "joined").row(0) == ("financial aid", 40, False)
    assert found.removed.filter(rule="number_tokens").row(0) == ("number_tokens", 40, ["42"])
    assert "<great>" not in found._repr_html_() and "&lt;great&gt;" in found._repr_html_()


def test_a_preview_shows_why_nothing_is_left():
    assert "the, and" in repr(preview(pl.DataFrame({"text": ["the the and"]})))
    assert "small_threads" in repr(preview(pl.DataFrame({"text": ["cats"]}), preset="topic-flow"))


def test_the_command_takes_the_remedies(messages, tmp_path, capsys):
    messages.write_csv(path := tmp_path / "forum.csv")
    (names := tmp_path / "names.txt").write_text("cy\nbo\n")
    remedies = [
        "--more-stop-words",
        "tyre,gear",
        "--drop-authors",
        str(names),
        "--phrase-list",
        "financial aid",
    ]
    assert main(["preview", str(path), "--json", "-n", "50", *remedies]) == 0
    found = json.loads(capsys.readouterr().out)
    words = {row["word"] for row in found["words"]}
    assert "financial aid" in words and not words & {"tyre", "gear"}
    assert not {row["author"] for row in found["authors"]} & {"cy", "bo"}

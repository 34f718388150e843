import argparse
from dataclasses import fields

import polars as pl
import pytest

from ppl_models.cli.preprocessing import (
    add_preprocessing_options,
    build_corpus,
    preprocessing_counts,
    preprocessing_options,
)
from ppl_models.corpus import PRESETS, Options
from ppl_models.errors import InputError
from ppl_models.reading import read


def parse(*argv):
    parser = argparse.ArgumentParser()
    add_preprocessing_options(parser)
    return parser.parse_args(argv)


def test_every_option_has_a_flag_and_only_those_given_override_a_preset():
    assert set(vars(parse())) == {"preset", "phrase_list", *(field.name for field in fields(Options))}
    for preset in PRESETS:
        assert preprocessing_options(parse("--preset", preset, "--no-stem")) == {
            "preset": preset,
            "stem": False,
        }


def test_stop_words_from_a_file(tmp_path):
    path = tmp_path / "stop.txt"
    with pytest.raises(InputError, match=r"stop\.txt"):
        preprocessing_options(parse("--stop-words", str(path)))
    path.write_text("für\ncats\n", encoding="utf-8-sig")
    assert preprocessing_options(parse("--stop-words", str(path))) == {"stop_words": ["für", "cats"]}


def test_counts_when_nothing_survives():
    frame = read(pl.DataFrame({"text": ["the and"]}))
    assert preprocessing_counts(frame, parse()).items() >= {"kept_tokens": 0, "stop_word_tokens": 2}.items()
    for argv in (("--preset", "topic-flow"), ("--preset", "blog-comments", "--roots", "comments")):
        assert preprocessing_counts(frame, parse(*argv))["kept_threads"] == 0


def test_a_corpus_without_words_names_its_file():
    parser = argparse.ArgumentParser()
    add_preprocessing_options(parser)
    args = parser.parse_args(["--min-count", "2"], argparse.Namespace(files=["forum.csv"]))
    assert build_corpus(pl.DataFrame({"text": ["cat cat dog"]}), args).words.vocabulary == ("cat",)
    with pytest.raises(InputError, match=r"^forum\.csv: no words are left"):
        build_corpus(pl.DataFrame({"text": ["cat dog"]}), args)

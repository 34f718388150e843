import json

import numpy as np
import polars as pl
import pytest

from ppl_models.corpus import Corpus, Encoder
from ppl_models.errors import InputError


def terms(corpus):
    return [corpus.words.vocabulary[word] for word in corpus.words.id]


def frame(*texts):
    return pl.DataFrame({"text": texts})


def test_frequent_phrases_are_found_and_new_text_gets_them():
    rng = np.random.default_rng(0)
    filler = [f"word{number}" for number in range(40)]
    planted = ["financial aid", "cost of living", "salt, pepper", "aid", "the"]
    texts = [" ".join(rng.permutation([*rng.choice(filler, 8), planted[n % 5]])) for n in range(100)]
    corpus = Corpus.from_messages(frame(*texts), phrases=True)
    assert set(corpus.encoder.phrases) == {"financial aid", "cost of living"}
    assert (terms(corpus).count("financial aid"), terms(corpus).count("aid")) == (20, 20)
    assert (corpus.counts["tokens_joined_into_phrases"], corpus.counts["stop_word_tokens"]) == (60, 20)
    encoder = Encoder.from_dict(json.loads(json.dumps(corpus.encoder.to_dict())))
    new = encoder.encode(frame("Financial-aid for the Cost of\nLiving", "financial. Aid", "financial", "aid"))
    assert terms(new) == ["financial aid", "cost of living", "aid", "aid"]


def test_listed_phrases_are_spelt_like_the_text_and_the_longest_wins():
    listed = ["High School", "school district", "high school teacher", "Ph.D. student"]
    messages = frame(
        "high schools district; high school teachers. PhD students", "high of school", "school's district"
    )
    corpus = Corpus.from_messages(messages, phrases=listed, stem=True)
    assert terms(corpus) == [
        "high school",
        "district",
        "high school teacher",
        "phd student",
        "high",
        "school",
        "school district",
    ]
    assert corpus.words.sentence.tolist() == [0, 0, 0, 1, 2, 2, 3]
    assert corpus.words.matching("high schools").sum() == 1


def test_a_title_does_not_run_into_its_text():
    messages = pl.DataFrame({"title": ["financial"], "text": ["aid"]})
    assert terms(Corpus.from_messages(messages, phrases=["financial aid"])) == ["financial", "aid"]


def test_no_phrase_and_no_phrase_at_all():
    assert terms(Corpus.from_messages(frame("cats"), phrases=True)) == ["cats"]
    with pytest.raises(InputError, match="'cats' has 1"):
        Corpus.from_messages(frame("cats"), phrases=["cats"])

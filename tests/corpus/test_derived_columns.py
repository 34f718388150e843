"""Columns that follow from any table, and the helpers that guided models read columns and words with."""

import numpy as np
import polars as pl
import pytest

from ppl_models.corpus import Corpus
from ppl_models.errors import InputError
from tests.corpus.forums import pets, table

LINKED = [
    ("a1", None, "ann", 0, "cats https://reddit.com/r/x/comments/a1/self"),
    ("b2", None, "bob", 400, "see https://reddit.com/r/x/comments/a1/cats/ and https://x.org/users/33"),
    ("b2r", "b2", "ann", 401, "or https://x.org/questions/33/dogs, or https://x.org/questions/99"),
    ("33", None, "bob", 402, "dogs /questions/b2"),
]


def test_year_depth_and_replies():
    corpus = Corpus.from_messages(pets())
    assert corpus.messages.numbers("depth").value.tolist() == [0, 1, 2, 3, 0, 1, 1, 2]
    linked = Corpus.from_messages(table(LINKED))
    assert linked.threads.numbers("replies").value.tolist() == [0, 1, 0]
    year = linked.threads.categories("year")
    assert (year.levels, year.id.tolist()) == (("2020", "2021"), [0, 1, 1])


def test_a_tables_own_column_comes_first():
    corpus = Corpus.from_messages(pets().with_columns(replies=pl.lit(7)))
    assert corpus.threads.numbers("replies").value.tolist() == [7, 7]


def test_links_name_other_threads_by_their_address():
    corpus = Corpus.from_messages(table(LINKED))
    links = corpus.threads.lists("links")
    assert ([links.levels[item] for item in links.id], links.row.tolist()) == (["a1", "33"], [1, 1])
    new = corpus.encoder.encode(table([("n", None, None, 500, "https://x.org/q/33 https://x.org/q/b2")]))
    assert new.threads.lists("links").id.tolist() == links.find(["33"]).tolist()


def test_find_and_indicator():
    tags = Corpus.from_messages(pets()).threads.lists("tags")
    assert tags.find(["fish", "emu", "cat"]).tolist() == [2, -1, 0]
    assert tags.indicator(2).tolist() == [[True, True, False], [False, False, True]]


def test_periods_interpolate_and_hold_beyond_the_ends():
    corpus = Corpus.from_messages(table([(str(day), None, None, day, "cats") for day in (0, 2)]))
    new = corpus.encoder.encode(table([(str(day), None, None, day, "cats") for day in (-9, 1, 1.875, 99)]))
    assert np.allclose(new.threads.periods(3), [[1, 0, 0], [0, 1, 0], [0, 0.5, 0.5], [0, 0, 1]])
    with pytest.raises(InputError, match="at least 2"):
        corpus.threads.periods(1)


def test_matching_tokenises_like_the_text():
    words = Corpus.from_messages(pets(), stem=True).words
    assert set(np.array(words.vocabulary)[words.matching(["Cats", "emus", "tank"])]) == {"cats", "tanks"}
    assert words.matching("dogs").sum() == 1
    with pytest.raises(InputError, match="seed words"):
        words.matching(["emus"])


def test_only_posts_forgets_the_replies():
    encoder = Corpus.from_messages(pets()).encoder
    rows = [("n", None, "zoe", 9, "dogs"), ("o", "n", "yan", 10, "fish"), ("m", None, "xia", 11, "cats cats")]
    posts = encoder.encode(table(rows)).only_posts()
    assert posts.fingerprint() == encoder.encode(table(rows[::2])).fingerprint()
    assert (posts.message_ids, posts.authors[-2:]) == (["n", "m"], ["zoe", "xia"])

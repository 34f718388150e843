"""Corpora made from another: encoded, padded, probed, simulated and restored."""

import json

import numpy as np
import polars as pl
import pytest

from ppl_models.corpus import Corpus, Encoder
from ppl_models.errors import InputError
from tests.corpus.forums import pets, table

FIELDS = ("words", "post_words", "comment_words")
MODES = ("verbosity", "response", "comment")


@pytest.fixture
def corpus():
    return Corpus.from_messages(pets())


def everything(corpus):
    """Open every view, and check that the indices are in range."""
    seen = {"authors": corpus.authors, "ids": corpus.message_ids, "parent": corpus.messages.parent.tolist()}
    for field in FIELDS:
        words = getattr(corpus, field)
        assert np.all((words.id >= 0) & (words.id < words.vocab_size))
        assert np.array_equal(corpus.sentences.message[words.sentence], words.message)
        seen[field] = (words.id.tolist(), words.message.tolist(), words.sentence.tolist(), words.vocabulary)
    for mode in MODES:
        replies = corpus.replies(mode)
        assert np.all((replies.author >= 0) & (replies.author < corpus.num_authors))
        assert np.array_equal(replies.thread[replies.of_word], corpus.comment_words.thread)
        seen[mode] = (replies.author.tolist(), replies.known.tolist(), replies.of_word.tolist())
    for rows in (corpus.messages, corpus.threads):
        if "tags" in corpus.encoder.columns["threads"]:
            seen[rows.scope] = (rows.design("score", "flair").matrix.tolist(), rows.lists("tags").id.tolist())
    return seen


def test_new_data_keeps_the_training_indices(corpus):
    rows = [
        ("n", None, "zoe", 9, "dogs emus cats purr"),
        ("o", "n", None, 10, ""),
        ("r", "n", "bob", 11, "purr"),
    ]
    new = corpus.encoder.encode(table(rows, score=[10, 4, 2], tags=["dog,emu", None, None]))
    assert [corpus.words.vocabulary[word] for word in new.words.id] == ["dogs", "cats", "purr", "purr"]
    assert (new.counts["unseen_tokens"], new.counts["unseen_in_posts_tokens"]) == (1, 1)
    assert new.messages.author.tolist() == [6, 7, 1]
    assert new.authors == [*corpus.authors, "zoe", None]
    assert new.messages.numbers("score").standard.tolist() == [3, 0, -1]
    assert not new.messages.categories("flair").known.any()
    assert (new.threads.lists("tags").id.tolist(), new.threads.lists("tags").unseen) == ([1], 1)


def test_encoding_drops_no_message():
    encoder = Corpus.from_messages(pets(), preset="topic-flow", min_messages=1).encoder
    assert encoder.encode(pets()).message_ids == list("pabcqdef")
    lone = pl.DataFrame({"id": ["x"], "text": ["cats"]})
    assert Corpus.from_messages(pets(), roots="comments").encoder.encode(lone).thread_ids == ["x"]


def test_tokens_and_corpora_are_matched_by_string(corpus):
    docs = [["fish", "emu", "emu", "cats"], []]
    for new in (corpus.encoder.encode(docs), corpus.encoder.encode(Corpus.from_tokens(docs))):
        assert [corpus.words.vocabulary[word] for word in new.words.id] == ["fish", "cats"]
        assert new.num_threads == 2
    assert everything(corpus.encoder.encode(corpus)) == everything(corpus)


@pytest.mark.parametrize(
    "nothing", [[], [[]], pl.DataFrame({"text": ["emu"]}), pl.DataFrame({"text": ["1"]})]
)
def test_padding_fills_every_plate(corpus, nothing):
    empty = corpus.encoder.encode(nothing)
    everything(empty)
    padded = empty.padded()
    everything(padded)
    assert [getattr(padded, field).id.tolist() for field in FIELDS] == [[0, 0], [0], [0]]
    assert [len(padded.replies(mode)) for mode in MODES] == [1, 1, 1]
    assert (padded.num_threads, padded.placeholder.sum()) == (empty.num_threads + 1, 2)


def test_placeholders(corpus):
    extended = corpus.with_placeholders()
    everything(extended)
    added = np.flatnonzero(extended.placeholder)
    assert added.tolist() == [4, 9]
    assert extended.messages.parent.tolist() == [-1, 0, 1, 2, 0, -1, 5, 5, 7, 5]
    assert np.array_equal(extended.messages.time[added], corpus.threads.time)
    assert not extended.messages.known[added].any()
    for mode in MODES:
        assert extended.placeholder[extended.replies(mode).message].sum() == 2
    assert extended.padded().num_authors == corpus.num_authors + 1


def test_a_placeholder_has_a_comment_word_even_if_word_0_is_not_one():
    corpus = Corpus.from_messages(table([("p", None, "a", 0, "cats cats"), ("r", "p", "b", 1, "dogs")]))
    assert corpus.with_placeholders().comment_words.id.tolist() == [0, 0]


@pytest.mark.parametrize("mode", MODES)
def test_simulated_words_and_authors(corpus, mode):
    replies = corpus.replies(mode)
    authors = np.arange(len(replies)) % 2
    words = np.full(len(corpus.comment_words), corpus.comment_words.vocabulary.index("purr"))
    drawn = corpus.with_observed(
        [(corpus.comment_words.id.copy(), words), (replies.author, authors)], {"k": 3}
    )
    assert np.array_equal(drawn.comment_words.id, words)
    assert np.array_equal(drawn.replies(mode).author, authors)
    assert np.array_equal(drawn.replies(mode).of_word, replies.of_word)
    assert drawn.table.row(1, named=True).items() >= {"author": "ann", "text": "purr purr"}.items()
    assert drawn.table.row(0) == corpus.table.row(0)
    assert (drawn.truth, corpus.truth) == ({"k": 3}, None)
    assert everything(Corpus.from_arrays(drawn.to_arrays())) == everything(drawn)
    assert np.array_equal(drawn.padded().replies(mode).author[:-1], authors)


def test_simulated_columns(corpus):
    threads = corpus.threads
    changes = [
        (threads.numbers("score").standard, [0.5, 3]),
        (threads.categories("flair").id, [1, 0]),
        (threads.lists("tags").id, [2, 2, 0]),
    ]
    drawn = corpus.with_observed(changes, {"beta": np.eye(2)})
    assert drawn.threads.numbers("score").standard.tolist() == [0.5, 3]
    assert drawn.table.select("score", "flair", "tags")[[0, 1, 4]].rows() == [
        (2.5, "tell", "fish,fish"),
        (2, "x", None),
        (5, "ask", "cat"),
    ]
    restored = Corpus.from_arrays(drawn.to_arrays())
    assert everything(restored) == everything(drawn)
    assert np.array_equal(restored.truth["beta"], np.eye(2))


def test_simulated_values_are_checked(corpus):
    ids = corpus.words.id
    for change, complaint in [
        ((ids + 1, ids), "not one of"),
        ((ids, ids[1:]), "shape"),
        ((ids, ids + 9), "0 to 8"),
    ]:
        with pytest.raises(InputError, match=complaint):
            corpus.with_observed([change], {})


def test_arrays_round_trip(corpus):
    arrays = corpus.to_arrays()
    arrays["meta"] = json.loads(json.dumps(arrays["meta"], allow_nan=False))
    assert all(array.dtype.kind in "iuf" for name, array in arrays.items() if name != "meta")
    restored = Corpus.from_arrays(arrays)
    assert everything(restored) == everything(corpus)
    assert (restored.encoder, restored.counts) == (corpus.encoder, corpus.counts)
    assert restored.table.equals(corpus.table)
    blank = Corpus.from_arrays(corpus.to_arrays(text=False))
    assert (
        blank.sizes() == corpus.sizes()
        and "Pets" not in blank.table["title"]
        and set(blank.table["text"]) == {""}
    )
    np.testing.assert_array_equal(blank.post_words.frequencies, corpus.post_words.frequencies)
    del arrays["word"]
    with pytest.raises(InputError, match="damaged"):
        Corpus.from_arrays(arrays)


def test_an_own_tokenizer_must_be_given_again():
    state = Corpus.from_messages(pets(), tokenizer=str.split).encoder.to_dict()
    assert "the" in state["options"]["stop_words"]
    with pytest.raises(InputError, match="own tokenizer"):
        Encoder.from_dict(state).encode(pets())
    assert len(Encoder.from_dict(state).encode([["purr."]]).words) == 1
    assert len(Encoder.from_dict(state, str.split).encode(pets()).words) == 17

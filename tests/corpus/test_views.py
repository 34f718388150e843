from datetime import date

import numpy as np
import polars as pl
import pytest

from ppl_models.corpus import Corpus
from ppl_models.errors import InputError
from tests.corpus.forums import pets, table


@pytest.fixture
def corpus():
    return Corpus.from_messages(pets())


def spelled(words, mask=slice(None)):
    return [words.vocabulary[word] for word in words.id[mask]]


def test_messages_and_threads(corpus):
    assert corpus.message_ids == list("pabcqdef")
    assert corpus.thread_ids == ["p", "q"]
    assert corpus.authors == ["ann", "bob", None, None, None, None]
    messages = corpus.messages
    assert messages.parent.tolist() == [-1, 0, 1, 2, -1, 4, 4, 6]
    assert messages.depth.tolist() == [0, 1, 2, 3, 0, 1, 1, 2]
    assert messages.author.tolist() == [0, 1, 2, 1, 3, 4, 5, 0]
    assert (messages.time - 18262).tolist() == [0, 1, 2, 3, 1, 2, 3, 4]
    assert (corpus.threads.post.tolist(), corpus.threads.known.tolist()) == ([0, 4], [True, False])
    arrays = (messages.parent, messages.depth, messages.author, messages.thread, corpus.post_words.id)
    assert {array.dtype for array in arrays} == {np.dtype("int32")}


def test_each_field_has_its_own_vocabulary(corpus):
    assert spelled(corpus.post_words) == ["pets", "cats", "dogs", "fish", "tanks"]
    assert corpus.comment_words.message.tolist() == [1, 1, 3, 3, 3, 3, 3, 3, 5, 5, 6, 7]
    assert (corpus.words.vocab_size, corpus.post_words.vocab_size, corpus.comment_words.vocab_size) == (
        9,
        5,
        8,
    )
    shared = Corpus.from_messages(pets(), shared_vocabulary=True)
    assert shared.words.vocabulary == shared.post_words.vocabulary == shared.comment_words.vocabulary
    pruned = Corpus.from_messages(pets(), min_count=2)
    assert set(pruned.comment_words.vocabulary) == {"cats", "dogs", "fish"}
    assert (pruned.counts["rare_in_posts_tokens"], pruned.counts["rare_in_comments_tokens"]) == (4, 1)


def test_sentences(corpus):
    assert corpus.sentences.message.tolist() == [0, 0, 1, 3, 3, 3, 4, 5, 6, 7]
    assert corpus.sentences.parent.tolist() == [-1, 0, -1, -1, 3, 4, -1, -1, -1, -1]
    assert corpus.post_words.sentence.tolist() == [0, 1, 1, 6, 6]


def test_replies(corpus):
    response = corpus.replies("response")
    assert response.message.tolist() == [1, 2, 5, 6, 7]
    assert response.known.tolist() == [True, False, False, False, True]
    assert response.of_word.tolist() == [0] * 8 + [2, 2, 3, 4]
    assert corpus.replies("comment").author.tolist() == [1, 2, 1, 4, 5, 0]
    assert corpus.replies("verbosity").author.tolist() == [1] * 8 + [4, 4, 5, 0]
    with pytest.raises(InputError, match="count_by"):
        corpus.replies("words")


def test_axes_list_only_what_was_used(corpus):
    assert corpus.axes() == {"thread": 2, "message": 8, "author": 6}
    assert len(corpus.post_words.sentence) and len(corpus.threads.lists("tags"))
    assert list(corpus.axes())[3:] == [
        "sentence",
        "post_words",
        "post_words_vocabulary",
        "threads_lists_tags",
    ]


def test_hidden_words_depend_only_on_the_bag():
    rng = np.random.default_rng(0)
    docs = [list(rng.choice(list("abcdefgh"), size)) for size in rng.integers(1, 12, 300)]

    def hidden(documents, seed=0):
        words = Corpus.from_tokens(documents).words
        mask = words.hidden(seed)
        return [sorted(spelled(words, mask & (words.message == n))) for n in range(len(documents))]

    bags = hidden(docs)
    assert hidden([["h"] * 999] + [doc[::-1] for doc in docs[::-1]])[1:] == bags[::-1]
    assert hidden(docs, seed=1) != bags
    excess = [len(bag) - len(doc) / 2 for bag, doc in zip(bags, docs)]
    assert set(excess) == {-0.5, 0, 0.5} and abs(np.mean(excess)) < 0.08


def test_comments_as_roots():
    corpus = Corpus.from_messages(pets(), roots="comments")
    assert corpus.thread_ids == ["a", "d", "e"]
    assert corpus.messages.parent.tolist() == [-1, 0, 1, -1, -1, 4]
    assert corpus.counts["posts_above_roots"] == 2


def test_topic_flow_preset_drops_deleted_branches_and_then_small_threads():
    corpus = Corpus.from_messages(pets(), preset="topic-flow", min_messages=1)
    assert corpus.message_ids == list("qdef")
    assert (corpus.counts["deleted_replies_and_descendants"], corpus.counts["small_threads"]) == (2, 1)
    assert spelled(corpus.words) == ["fish", "tanks", "tanks", "leak", "fish", "cats"]


def test_blog_preset():
    five = "red red red red red"
    cases = {
        "kept": (five, 6, five),
        "late": (five, 7, five),
        "brief": ("red", 1, five),
        "terse": (five, 1, "red"),
    }
    rows = [(name, None, "ann", 0, post) for name, (post, _, _) in cases.items()]
    rows += [(name + "1", name, "bob", day, reply) for name, (_, day, reply) in cases.items()]
    corpus = Corpus.from_messages(table(rows), preset="blog-comments")
    assert corpus.thread_ids == ["kept"]
    assert [corpus.counts[f"{rule}_threads"] for rule in ("unanswered", "short_post", "short_comment")] == [
        1,
        1,
        1,
    ]


def test_columns(corpus):
    score = corpus.messages.numbers("score")
    assert score.value.tolist() == [1, 2, 0, 4, 3, 5, 6, 7]
    assert score.standard.tolist() == [-1.5, -1, 0, 0, -0.5, 0.5, 1, 1.5]
    assert np.flatnonzero(~score.known).tolist() == [2]
    design = corpus.threads.design("score", "flair", "created")
    assert design.names == ("intercept", "score", "flair=tell", "created")
    assert design.matrix.tolist() == [[1, -1, 0, -1], [1, 1, 1, 1]]
    tags = corpus.messages.lists("tags")
    assert (tags.levels, tags.id.tolist(), tags.row.tolist()) == (
        ("cat", "dog", "fish"),
        [0, 1, 2, 1],
        [0, 0, 4, 7],
    )
    with pytest.raises(InputError, match="score, flair, tags"):
        corpus.threads.numbers("points")
    with pytest.raises(InputError, match="does not hold numbers"):
        corpus.threads.numbers("flair")


def test_columns_of_other_types():
    columns = {
        "year": [10.0, 9.0, None],
        "typed": ["1", " 3", ""],
        "cites": [[7, 8], [], None],
        "flag": [True, False, None],
        "day": [date(1970, 1, 2), None, date(1970, 1, 4)],
        "same": [0.1, 0.1, 0.1],
    }
    corpus = Corpus.from_messages(pl.DataFrame({"text": ["cats"] * 3, **columns}))
    threads = corpus.threads
    assert threads.categories("year").levels == ("9", "10")
    assert threads.numbers("typed").value.tolist() == [1, 3, 0]
    assert (threads.lists("cites").levels, threads.lists("cites").row.tolist()) == (("7", "8"), [0, 0])
    assert threads.numbers("flag").value.tolist() == [1, 0, 0]
    assert threads.numbers("day").value.tolist() == [1, 0, 3]
    assert np.allclose(threads.numbers("same").standard, 0)
    assert corpus.encoder.encode(pl.DataFrame({"text": ["cats"], "year": [10]})).threads.categories(
        "year"
    ).id == [1]


def test_html_is_escaped():
    corpus = Corpus.from_tokens([["<script>"]])
    assert "<script>" not in corpus._repr_html_() and "&lt;script&gt;" in corpus._repr_html_()
    assert "threads=1" in repr(corpus)


def test_seeds_that_match_nothing_are_named_once(caplog):
    corpus = Corpus.from_messages(pl.DataFrame({"text": ["Baking with flour", "baking bread"]}))
    for words in (corpus.words, corpus.words, corpus.padded().words):
        found = words.matching(["bak*", "Flour", "floor", "with"])
        assert np.array(words.vocabulary)[found].tolist() == ["flour"]
    (record,) = caplog.records
    assert "no effect: bak*, floor, with. A seed is a whole word" in record.getMessage()

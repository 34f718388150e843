import numpy as np
import polars as pl
import pytest
from scipy.spatial.distance import pdist

import ppl_models as ppl
from ppl_models.analysis.typical import typical_messages
from ppl_models.analysis.users import leading_authors, like_minded
from tests.analysis.planted import FORMULA, MARKUP, flow_fit, forum, planted


def test_like_minded_users_share_topics():
    nearest = like_minded(flow_fit(), n=1).drop("name")
    assert nearest.row(0) == ("ann", 3, 1, "cy", pytest.approx(np.sqrt(2 / 3)), 0)
    assert nearest.filter(author=MARKUP).row(0)[3:] == ("ann", pytest.approx(np.sqrt(1 / 3)), 1)
    assert set(like_minded(flow_fit(), n=9)["author"]) == {"ann", "cy", MARKUP, FORMULA}


def test_leading_commenters_come_from_the_models_own_table_and_are_never_unknown():
    authors = forum().authors
    gamma = [[{"cy": 0.3, None: 0.6, "ann": 0.1}.get(name, 0) for name in authors], np.full(5, 0.2)]
    fit = planted(ppl.zoo.link_lda, forum(), {"gamma": gamma}, num_topics=2)
    leading = leading_authors(fit, n=2).filter(topic=0)
    assert leading.select("author", "share").rows() == [
        ("cy", pytest.approx(0.75)),
        ("ann", pytest.approx(0.25)),
    ]


def test_those_who_only_post_are_like_nobody_in_a_model_of_commenters():
    authors = ["owner", "ann", "bob", "other owner"]
    messages = {
        "id": list("pabq"),
        "parent_id": [None, "p", "p", None],
        "author": authors,
        "text": "apple pear",
    }
    fit = planted(ppl.zoo.link_lda, ppl.Corpus.from_messages(pl.DataFrame(messages)), num_topics=2)
    assert set(like_minded(fit)["author"]) == {"ann", "bob"}


def test_a_model_of_threads_says_nothing_of_users():
    with pytest.raises(ppl.InputError, match="nothing can be said of users"):
        like_minded(planted(ppl.zoo.lda, forum()))


def test_typical_messages_prefer_many_apt_words_and_skip_copies():
    texts = ["apple apple apple", "apple pear plum", "apple pear plum", "apple pear wheel", "wheel tyre"]
    corpus = ppl.Corpus.from_messages(pl.DataFrame({"text": texts}), min_count=1)
    fruit = np.isin(corpus.words.vocabulary, ["apple", "pear", "plum"])
    fit = planted(ppl.zoo.lda, corpus, {"beta": [fruit / 3, ~fruit / 2]}, num_topics=2)
    found = typical_messages(fit).select("topic", "text").rows()
    assert found == [(0, texts[1]), (0, texts[3]), (0, texts[0]), (1, texts[4])]


def test_pyldavis_gets_consistent_arrays_and_keeps_the_topics_numbers():
    arrays = flow_fit().to_pyldavis()
    assert arrays["vocab"][arrays["topic_term_dists"][1].argmax()] == FORMULA
    assert arrays["doc_topic_dists"].argmax(axis=1).tolist() == [0, 1, 0, 0, 0, 2, 1, 1, 1, 2]
    assert arrays["doc_lengths"].tolist() == [4] * 10
    assert arrays["term_frequency"][arrays["vocab"].index("apple")] == 8
    assert (arrays["sort_topics"], arrays["start_index"]) == (False, 0)
    places = arrays["mds"](arrays["topic_term_dists"])  # any two topics share a quarter of their words
    assert places.dtype == float and pdist(places) == pytest.approx([0.75 * np.log(2)] * 3)
    assert arrays["mds"](arrays["topic_term_dists"][:1]).tolist() == [[0, 0]]


def test_pyldavis_leaves_out_threads_without_words_in_the_field():
    arrays = planted(ppl.zoo.comment_lda, forum(), num_topics=2).to_pyldavis("comment_words")
    assert arrays["doc_lengths"].tolist() == [20, 8]
    assert arrays["doc_topic_dists"].shape == (2, 2)

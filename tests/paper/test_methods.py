import polars as pl

import ppl_models as ppl
from tests.analysis.planted import flow_fit, planted


def test_the_stated_limit_of_rare_words_is_the_one_that_was_applied():
    texts = ["apple pear " * 3000 + "plum plum fig", "apple " * 9 + "pear"]
    messages = pl.DataFrame({"id": ["p", "r"], "parent_id": [None, "p"], "text": texts})
    messages = pl.concat(
        [messages, pl.DataFrame({"id": "q", "parent_id": None, "text": "apple pear " * 3000})]
    )
    corpus = ppl.Corpus.from_messages(messages, max_vocabulary=2, keep_boilerplate=True)
    assert "1 rare word (used fewer than 2 times)" in planted(ppl.zoo.lda, corpus, num_topics=2).methods()


def test_an_export_counts_alike_in_its_topics_and_its_methods(tmp_path):
    flow_fit().export(tmp_path, per="message", format="svg")
    assert "mean share of a message's words" in (tmp_path / "methods.txt").read_text("utf-8")
    assert pl.read_csv(tmp_path / "topics.csv")["share"].round(3).to_list() == [0.4, 0.4, 0.2]

import polars as pl

import ppl_models as ppl
from tests.analysis.planted import planted


def test_a_surname_is_hidden_and_an_ordinary_word_in_a_name_is_not():
    rows = [("Ada Lovelace", "engines need coffee. Lovelace"), ("coffee_fan", "coffee looms")]
    rows += [(f"guest{n}", "coffee engines looms") for n in range(4)]
    corpus = ppl.Corpus.from_messages(pl.DataFrame(rows, ["author", "text"], orient="row"))
    hidden = planted(ppl.zoo.lda, corpus, num_topics=2).pseudonymised().corpus
    assert hidden.table["text"][0] == "engines need coffee. user_1"
    assert {"coffee", "user_1"} <= set(hidden.words.vocabulary) and "lovelace" not in hidden.words.vocabulary

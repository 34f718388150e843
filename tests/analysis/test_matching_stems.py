import numpy as np
import polars as pl
import pytest

import ppl_models as ppl
from tests.analysis.planted import planted


def fit_of(pets, stem):
    """One topic is of the words in `pets`, and the other of the rest."""
    corpus = ppl.Corpus.from_messages(pl.DataFrame({"text": [pets, "wheel brake brake"]}), stem=stem)
    is_pet = np.isin(corpus.words.vocabulary, pets.split())
    beta = np.stack([is_pet, ~is_pet]) * corpus.words.frequencies + 1e-9
    return planted(ppl.zoo.lda, corpus, {"beta": beta / beta.sum(axis=1, keepdims=True)}, num_topics=2)


@pytest.mark.parametrize("stem", [True, False])
def test_the_forms_of_a_word_match_whichever_of_them_a_fit_shows(stem):
    plural, singular = fit_of("cats cats cat dogs", True), fit_of("cat cat cats dog", stem)
    for pairs in (ppl.match(plural, singular), ppl.match(singular, plural)):
        assert pairs["similarity"].to_list() == pytest.approx([1, 1])

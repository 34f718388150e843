import itertools

import numpy as np
import polars as pl
import pytest

from ppl_models.corpus import Corpus, languages
from ppl_models.errors import InputError

SENTENCES = {
    "english": "The war is over, and the man in the hat will not die of it",
    "german": "Das Fahrrad ist nicht neu, aber ich habe die Kette mit dem Öl gepflegt",
    "dutch": "Het is een mooie fiets, maar ik heb de ketting niet met olie gesmeerd",
    "french": "Je ne sais pas pourquoi la chaîne du vélo est cassée, mais elle fait un bruit dans les côtes",
    "spanish": "No sé por qué la cadena de mi bici está rota, pero hace un ruido en las cuestas",
    "portuguese": "Não sei por que a corrente da minha bicicleta quebrou, mas ela faz um barulho nas subidas",
    "polish": "Nie wiem, dlaczego łańcuch się zerwał, ale to jest bardzo stary rower",
    "turkish": "Bu bisiklet çok eski ama zinciri için bir şey yapmak gerek, ben de bunu değil onu aldım",
    "russian": "Я не знаю, почему цепь порвалась, но это очень старый велосипед",
    "ukrainian": "Я не знаю, чому ланцюг порвався, але це дуже старий велосипед",
    "greek": "Δεν ξέρω γιατί κόπηκε η αλυσίδα, αλλά το ποδήλατο είναι πολύ παλιό",
    "arabic": "لا أعرف لماذا انقطعت السلسلة في هذه الدراجة",
    "persian": "این دوچرخه خیلی قدیمی است و من آن را از بازار خریدم",
    "hebrew": "אני לא יודע למה השרשרת של האופניים נקרעה",
    "chinese": "我不知道为什么自行车的链条断了",
    "japanese": "自転車のチェーンが切れた理由がわかりません",
}


def corpus_of(texts, **options):
    return Corpus.from_messages(pl.DataFrame({"text": texts}), **options)


def made_up_prose(function_words, size, seed=0):
    """Half of its words are these, and the rest come from a thousand others."""
    rng = np.random.default_rng(seed)
    syllables = [first + second for first in "kmrtv" for second in "au"]
    nouns = ["".join(parts) for parts in itertools.product(syllables, repeat=3)]
    clauses = np.stack([rng.choice(function_words, (size, 2, 4)), rng.choice(nouns, (size, 2, 4))], axis=-1)
    return [", ".join(" ".join(clause.ravel()) for clause in text) for text in clauses]


@pytest.mark.parametrize("language", SENTENCES)
def test_the_language_is_recognised_and_its_stop_words_go(language):
    corpus = corpus_of([SENTENCES[language]])
    assert corpus.encoder.options.language == language
    assert corpus.counts["stop_word_tokens"] >= 3
    assert not set(corpus.words.vocabulary) & set(languages.stop_list(language))


def test_a_wrong_language_is_refused_unless_the_stop_words_are_ones_own():
    with pytest.raises(InputError, match="--language de"):
        corpus_of([SENTENCES["german"]], language="en")
    assert "nicht" in corpus_of([SENTENCES["german"]], language="en", stop_words="en").words.vocabulary


def test_new_text_is_read_in_the_language_of_training():
    encoder = corpus_of([SENTENCES["english"]]).encoder
    assert (
        len(encoder.encode(pl.DataFrame({"text": ["Die Kette war nicht neu und er hat das Öl"]})).words) == 3
    )


def test_words_that_are_no_prose_stay_english():
    pairs = ["".join(pair) for pair in itertools.product("bdklmnst", "aeiou")]
    for texts in (["war die tank gun army", "hat coat shoe"], [" ".join(pairs)]):
        assert corpus_of(texts).encoder.options.language == "english"


def test_a_language_without_a_list_is_refused_with_its_function_words():
    swahili = ["na", "ya", "wa", "kwa", "ni", "za", "la", "cha", "hii", "kama", "huo", "vya"]
    texts = made_up_prose(swahili, 60)
    with pytest.raises(InputError, match=r"no language that has a stop list.*--stop-words FILE"):
        corpus_of(texts)
    assert not set(corpus_of(texts, stop_words=swahili).words.vocabulary) & set(swahili)


def test_an_unlisted_script_is_refused_and_a_list_of_keywords_is_not():
    texts = made_up_prose(["mukavara", "tumarika"], 60)
    with pytest.raises(InputError, match="no language that has a stop list"):
        corpus_of([text.translate(str.maketrans("kmrtvaui", "კმრტვაუი")) for text in texts])
    keywords = [
        ", ".join(text.replace(",", "").split()) for text in made_up_prose(["sql", "css", "php", "ios"], 60)
    ]
    assert corpus_of(keywords).encoder.options.language == "english"


def test_a_forum_in_two_languages_loses_the_stop_words_of_both(caplog):
    texts = made_up_prose(languages.stop_list("english"), 60) + made_up_prose(
        languages.stop_list("german"), 40
    )
    assert not set(corpus_of(texts).words.vocabulary) & {"und", "nicht", "aber", "the", "would"}
    assert "English and German" in caplog.text

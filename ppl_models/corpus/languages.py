"""Stop lists and stemmers by language."""

import functools
import importlib.util
import runpy
from pathlib import Path

import Stemmer

from ppl_models.errors import InputError

_CODES = {
    "ar": "arabic",
    "da": "danish",
    "de": "german",
    "en": "english",
    "es": "spanish",
    "fi": "finnish",
    "fr": "french",
    "hi": "hindi",
    "it": "italian",
    "ko": "korean",
    "nl": "dutch",
    "no": "norwegian",
    "pt": "portuguese",
    "ru": "russian",
    "sv": "swedish",
    "tr": "turkish",
    "zh": "chinese",
}

# Function words that bm25s lacks: English modals and contractions typed without an apostrophe, and Hindi.
_MORE_STOP_WORDS = {
    "english": """
        also although among another anyone anything arent cannot cant could couldnt didnt doesnt dont either
        else etc even ever every hasnt havent however im isnt ive may might much must neither shall shouldnt
        since someone something thats theres theyre though thus upon us via wasnt whats whether whose within
        without wont would wouldnt yet youll youre youve""",
    "hindi": """
        अगर अपना अपनी अपने अब आप इन इस इसके इसे उन उनका उनकी उनके उस उसका उसकी उसके उसे एक एवं ऐसे और कई कर करता
        करते करना करने कहा का कि किया किसी की कुछ के को कोई क्या गई गए गया जब जा जिस जैसे जो तक तथा तब तुम तो था
        थी थे दिया द्वारा नहीं ने पर फिर बहुत बाद भी मुझे में मेरा मेरी मेरे मैं यदि यह यहाँ यहां या ये रहा रही रहे
        लिए लेकिन वह वहाँ वे वो सकता सकते सब सभी साथ से हम ही हुआ हुई हुए हूँ हूं है हैं हो होता होती होते होने""",
}


def language_name(language: str) -> str:
    """The English name, in lower case, of a language given by name or two-letter code."""
    name = _CODES.get(str(language).lower(), str(language).lower())
    known = {*Stemmer.algorithms(), *_stop_lists()}
    if name not in known:
        raise InputError(
            f"unknown language {language!r}. Choose from {', '.join(sorted(known))}; "
            "for another, pass your own stop words and do not stem."
        )
    return name


def stop_list(language: str) -> tuple[str, ...]:
    if language not in _stop_lists():
        raise InputError(f"there is no stop list for {language}; pass your own stop words, or turn them off.")
    return _stop_lists()[language]


def stemmer(language: str) -> Stemmer.Stemmer:
    if language not in Stemmer.algorithms():
        raise InputError(f"there is no stemmer for {language}; turn stemming off.")
    return Stemmer.Stemmer(language, 0)  # No cache: each distinct word is stemmed once.


@functools.cache
def _stop_lists() -> dict[str, tuple[str, ...]]:
    # Importing bm25s would import JAX, which takes seconds; its stop lists are one module of constants.
    package = importlib.util.find_spec("bm25s")
    if package is None or package.origin is None:
        raise ModuleNotFoundError("the stop lists need the package bm25s", name="bm25s")
    constants = runpy.run_path(str(Path(package.origin).with_name("stopwords.py")))
    lists = {
        name.removeprefix("STOPWORDS_").lower(): tuple(words)
        for name, words in constants.items()
        if name.startswith("STOPWORDS_")
    }
    del lists["en"]
    lists["english"] = lists.pop("en_plus")
    for language, words in _MORE_STOP_WORDS.items():
        lists[language] = (*lists.get(language, ()), *words.split())
    return lists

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

# What bm25s lacks: modals, light verbs, fillers and greetings, which would otherwise head every topic of a
# forum, contractions typed without an apostrophe, and Hindi. No word here names a subject.
_MORE_STOP_WORDS = {
    "english": """
        able absolutely across actually ago almost along already also although always among another
        anybody anymore anyone anything anyway anyways anywhere apparently arent around away back
        basically became become becomes besides bit btw came cannot cant certain certainly come comes
        coming could couldnt definitely didnt doesnt done dont eg either else enough especially etc even
        ever every everybody everyone everything exactly far gave get gets getting give given gives giving
        go goes going gone gonna got gotta gotten hadnt haha hasnt havent hello hes hey hi hmm honestly
        however idk ie im imho imo indeed instead isnt ive keep kinda knew know knows least less let lets
        like likely literally lmao lol lot lots made make makes making many may maybe might mostly much
        must need needs neither never nobody none nope nothing often oh ok okay one ones onto others
        otherwise per perhaps please pretty probably put quite rather really said say saying says see seem
        seemed seems seen several shall shes shouldnt simply since somebody somehow someone something
        sometimes somewhat somewhere sorta still stuff sure take taken takes taking tbh tell thank thanks
        thats therefore theres theyre thing things think thinks though thus told took totally toward
        towards tried tries try trying unless upon us use used uses using usually via vs wanna want wanted
        wants wasnt way well went werent whatever whats whenever whereas whether whose within without wont
        would wouldnt yeah yep yes yet youll youre youve""",
    "german": """
        ab beim bereits bisschen bitte dabei dadurch dafür daher danke daran darauf darum davon deshalb
        deswegen drauf drin eben echt egal eh eher eigentlich einfach erst etwa ganz gar geht genau gerade
        gern gerne gibt halt hast hätte hätten immer irgendwie ja je kannst klar kommt könnten leider
        macht mal mehr müssen naja natürlich ne nein nem nen ner nie oft ok okay schon seit sogar sollen
        sowas sowie tatsächlich trotzdem viele vielleicht warum wer wieso wirklich wohl worden wurde
        wurden wäre wären ziemlich überhaupt""",
    "russian": """
        буду будут ваш вообще вроде всем всё ещё её именно какие какое которая которого которое которой
        котором которые который которых кстати либо могут мои нам наш наша наши неё нужно нём однако оно
        очень пока почему поэтому просто своего своей свои своих свой спасибо такая также такие такое те
        типа хотя чём эта этим этих это""",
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

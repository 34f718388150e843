"""The rules of the built-in tokenizer: which terms a piece of text holds, and which of them are words."""

import itertools
import re
from enum import IntEnum

import numpy as np
import polars as pl

from ppl_models.corpus import languages
from ppl_models.errors import InputError
from ppl_models.reading.series import matching


class Edition(IntEnum):
    """A fit reads new text and columns by the rules of its training, so a change of rules is a new edition."""

    # Words are letters alone, stems stand as they are, and a missing label is the first.
    LETTERS = 1
    TERMS = 2


class Kind(IntEnum):
    WORD = 0
    STOP_WORD = 1
    NUMBER = 2
    SINGLE_LETTER = 3
    PUNCTUATION = 4


# The scripts that put no spaces between words.
HAN = "\u3005\u3007\u3400-\u4dbf\u4e00-\u9fff\U00020000-\U000323af"
HIRAGANA = "\u3041-\u309f"
KATAKANA = "\u30a1-\u30fa\u30fc-\u30ff"
THAI = "\u0e01-\u0e4e"
LAO_KHMER_BURMESE = "\u0e81-\u0edf\u1780-\u17d3\u1000-\u103f"
_UNSPACED = f"[{HAN}{HIRAGANA}{KATAKANA}{THAI}{LAO_KHMER_BURMESE}]+"

_LETTERS = r"\p{L}[\p{L}\p{M}]+"
_END = r"(?-u:\b)"
_TERM = "|".join(
    [
        rf"(?:ph\.d|ed\.d|psy\.d|pharm\.d|ll\.[bm]|[bmd]\.(?:sc|ed|eng|phil|tech))s?{_END}\.?",  # Ph.D.
        rf"(?:[a-z]\.)+[a-z]{_END}\.?",  # U.S.A.
        r"[0-9]{3}\([a-z]\)",  # 401(k)
        rf"[cg]\+\+|[cf]#|[a-z]{{1,2}}&[a-z]{_END}",  # C++, C#, R&D
        r"(?:[a-z]-[0-9]|(?:[0-9]+[.,:])*[0-9]|[\p{L}\d])[\p{L}\p{M}\d]*",  # H-1B, 2.5x, 1,000, k8s, cat
    ]
)
# The marks that Ph.D., H-1B and 401(k) are as often written without.
_optional_marks = re.compile(r"(?<=[a-z])[.-]|[()]")
# A hyphen does not end a phrase, so that "part-time" can be the phrase "part time".
_PUNCTUATION = r"[^\s\-]"
# Numbers, with times, ordinals, powers of ten, memory addresses and hashes.
_number = re.compile(
    r"[\W\d]*|.*:.*|[0-9]+(?:st|nd|rd|th)|(?:1|[0-9]+\.[0-9]+)e[0-9]*|0x[0-9a-f]+"
    r"|[0-9a-f]{8,}[0-9][a-f]*|[a-z0-9]{19,}[0-9][a-z]*"
)
_whole_word = re.compile(f"[{HAN}\uac00-\ud7a3]")
_kana = re.compile(f"[{HIRAGANA}{KATAKANA}]")
_ADDRESS = (
    r"(?:(?:https?|ftps?|file)://|www\.|mailto:)[^\s)\]>]+"
    r"|[a-z0-9.-]+\.(?:com|org|net|edu|gov|io)/[^\s)\]>]*"
    r"|[a-z0-9._+-]+@[a-z0-9-]+\.[a-z0-9.-]+"
)
_ENTITY = r"&(?:amp;)*(?:amp|gt|lt|quot|nbsp|#x?[0-9a-f]+);"
# Soft hyphens, joiners and variation selectors stand inside words without being part of their spelling.
_INVISIBLE = "[\u00ad\u200c\u200d\u2060\ufe00-\ufe0f]"
# Normalisation would turn these into letters and digits at the end of a word.
_RAISED = "[™℠¹²³⁰⁴-⁹]"
# Normalisation and lower-casing take these letters apart.
_TAKEN_APART = {"\u0e4d\u0e32": "\u0e33", "\u0ecd\u0eb2": "\u0eb3", "i\u0307": "i"}


def normalised(pieces: pl.Series, language: str, edition: Edition) -> pl.Series:
    """In lower case, with one spelling of each letter."""
    foreign = matching(pieces, r"[^\x00-\x7f]")
    if len(foreign):
        pieces = pieces.scatter(
            foreign, _compatible(pieces[foreign].str.replace_all(_INVISIBLE, ""), edition)
        )
    if language in languages.DOTLESS_I:
        pieces = pieces.str.replace_many({"I": "ı", "İ": "i"})
        if edition > Edition.LETTERS:  # An apostrophe sets off the endings of a name, as in Ankara'nın.
            pieces = pieces.str.replace_all(r"(\w)['’]\p{L}+", "${1}")
    pieces = pieces.str.to_lowercase()
    if len(foreign) and edition > Edition.LETTERS:
        pieces = pieces.scatter(foreign, pieces[foreign].str.replace_many(_TAKEN_APART))
    return pieces


def _compatible(pieces: pl.Series, edition: Edition) -> pl.Series:
    if edition is Edition.LETTERS:
        return pieces.str.normalize("NFKC")
    return (
        pieces.str.replace_all(_RAISED, " ").str.normalize("NFKC").str.replace_all(languages.VOWEL_MARKS, "")
    )


def without_addresses(pieces: pl.Series, segment: bool) -> tuple[pl.Series, np.ndarray]:
    """Also how many addresses each piece held."""
    addresses = np.zeros(len(pieces), np.int32)
    marked = matching(pieces, r"[/@&]|www\.|mailto:")
    if len(marked):
        suspects = pieces[marked]
        if segment:  # No space need follow an address.
            suspects = suspects.str.replace_all(f"([a-z0-9])({_UNSPACED})", "${1} ${2}")
        addresses[marked] = suspects.str.count_matches(_ADDRESS).to_numpy()
        pieces = pieces.scatter(marked, suspects.str.replace_all(f"{_ADDRESS}|{_ENTITY}", " "))
    return pieces, addresses


def segmented(pieces: pl.Series) -> pl.Series:
    """With spaces between the words of the scripts that have none, by ICU's dictionaries."""
    try:
        from icu4py.breakers import WordBreaker
    except ImportError:
        raise InputError(
            "this text has no spaces between its words, and finding them needs a segmenter: "
            "pip install 'ppl-models[segment]'. Or pass your own tokenizer=, or put spaces between the words."
        ) from None

    def spaced(run: re.Match[str]) -> str:
        return f" {' '.join(WordBreaker(run[0], 'und'))} "

    rows, runs = matching(pieces, _UNSPACED), re.compile(_UNSPACED)
    return pieces.scatter(rows, [runs.sub(spaced, piece) for piece in pieces[rows]]) if len(rows) else pieces


def terms_in(pieces: pl.Series, edition: Edition, punctuation: bool) -> pl.Series:
    """A list for each piece."""
    if edition is Edition.LETTERS:
        return pieces.str.extract_all(_LETTERS)
    return pieces.str.extract_all(f"{_TERM}|{_PUNCTUATION}" if punctuation else _TERM)


def classified(terms: pl.Series, language: str) -> tuple[list[str], np.ndarray]:
    """How each term is spelt as a word, and its `Kind`. Stop words still count as words."""
    strings, kinds = terms.to_list(), np.full(len(terms), Kind.WORD, np.int8)
    kinds[matching(terms, "^[0-9][0-9.,:]*$")] = Kind.NUMBER
    others = np.flatnonzero(kinds == Kind.WORD).tolist()
    odd = [row for row in others if len(term := strings[row]) < 2 or not term.isalpha()]
    kinds[odd] = [_kind(strings[row], language) for row in odd]
    for row in itertools.compress(odd, (kinds[odd] == Kind.WORD).tolist()):
        strings[row] = _optional_marks.sub("", strings[row])
    return strings, kinds


def _kind(term: str, language: str) -> Kind:
    if len(term) > 1 or term.isdecimal():
        return Kind.NUMBER if _number.fullmatch(term) else Kind.WORD
    # Outside Japanese, a lone kana is part of a face, as in ¯\_(ツ)_/¯.
    if _whole_word.match(term) or (language == "japanese" and _kana.match(term)):
        return Kind.WORD
    return Kind.SINGLE_LETTER if term.isalpha() else Kind.PUNCTUATION

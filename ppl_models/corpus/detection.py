"""Recognising a corpus's language, and whether it has spaces between words, from a sample of its texts."""

import logging
import re
from collections import Counter

import numpy as np
import polars as pl

from ppl_models.corpus import languages
from ppl_models.corpus.options import Choice, Options
from ppl_models.corpus.team import Team
from ppl_models.corpus.terms import HAN, HIRAGANA, KATAKANA, LAO_KHMER_BURMESE, THAI
from ppl_models.corpus.tokens import Lexer
from ppl_models.errors import InputError

SAMPLE_TEXTS = 400
SAMPLE_CHARACTERS = 300
# Stop lists cover a fifth to a half of the prose of their own language, and little of any other.
MIN_STOP_SHARE = 0.12
# A second language shows in this share of all words, and in this many of its stop words.
MIN_OTHER_SHARE, MIN_OTHER_WORDS = 0.05, 20

_UNSPACED = f"[{HAN}{HIRAGANA}{THAI}{LAO_KHMER_BURMESE}]"
# Longer than nearly any word of those scripts.
_CLAUSE = f"[{HAN}{HIRAGANA}]{{5,}}|[{THAI}{LAO_KHMER_BURMESE}]{{14,}}"
_LATIN = re.compile("[0-9a-z\u00c0-\u024f\u1e00-\u1eff]")


def settle(choice: Choice, texts: pl.Series, own_tokenizer: bool, team: Team) -> Options:
    """The options for these texts. A stop list that would plainly miss their function words is refused."""
    sample = _sample(texts, team)
    segment = not own_tokenizer and _is_unspaced(sample)
    expected = choice.language or "english"
    if choice.language and not choice.takes_stop_list:
        return choice.options(expected, segment)
    words = _words(sample)
    found = _by_script(sample) or _by_stop_words(words, expected)
    if not choice.takes_stop_list:
        return choice.options(found, segment)
    if choice.language and found != expected:
        raise InputError(
            f"the text is in {found.title()}, not {expected.title()}, so its stop words would fill the topics. "
            f"Pass --language {languages.CODES[found]} (language={languages.CODES[found]!r}), "
            "or your own stop words."
        )
    others = _other_languages(words, found)
    if missed := _function_words_left(sample, words, [found, *others]):
        raise InputError(
            f"the text is in no language that has a stop list here, so {', '.join(missed)} and the like would "
            "fill the topics. Pass your own with --stop-words FILE (stop_words=[...]), or --stop-words none "
            "(stop_words=False) to keep them."
        )
    log, code = logging.getLogger(__name__), languages.CODES[found]
    if others:
        names = " and ".join(name.title() for name in (found, *others))
        log.warning(
            "the text mixes %s, and loses the stop words of each; --stop-words %s stops one.", names, code
        )
    elif found != expected:
        log.warning(
            "the text is read as %s, with its stop words; --language %s says so.", found.title(), code
        )
    return choice.options(found, segment, others)


def _sample(texts: pl.Series, team: Team) -> pl.Series:
    """Distinct texts, since a bot may write in another language than the people."""
    rows, own = np.arange(team.total(len(texts))), team.place(len(texts))
    if len(rows) > SAMPLE_TEXTS:  # Evenly spaced rows could fall in step with the threads.
        rows = np.sort(np.random.default_rng(0).choice(len(rows), SAMPLE_TEXTS, replace=False))
    length = SAMPLE_CHARACTERS * min(SAMPLE_TEXTS // max(len(rows), 1), 20)
    rows = rows[(rows >= own.start) & (rows < own.stop)] - own.start
    return team.joined(texts[rows].str.slice(0, length)).unique(maintain_order=True)


def _characters(sample: pl.Series, pattern: str) -> int:
    return int(sample.str.extract_all(pattern).list.join("").str.len_chars().sum())


def _is_unspaced(sample: pl.Series) -> bool:
    """A few quoted sentences in another script do not make it so."""
    if not (clauses := _characters(sample, _CLAUSE)):
        return False
    return 4 * clauses > _characters(sample, f"{_UNSPACED}+") and 20 * clauses > _characters(
        sample, r"\p{L}+"
    )


def _by_script(sample: pl.Series) -> str | None:
    """The languages whose words cannot be counted before they are segmented."""
    if not sample.str.contains(_UNSPACED).any():
        return None
    han, kana, thai = (_characters(sample, f"[{script}]+") for script in (HAN, HIRAGANA + KATAKANA, THAI))
    letters = _characters(sample, r"\p{L}+")
    if 2 * thai > letters:
        return "thai"
    # One of these characters says about as much as three letters.
    if 4 * (han + kana) > letters:
        return "japanese" if 10 * kana > han else "chinese"
    return None


def _words(sample: pl.Series) -> Counter[str]:
    tokens = Lexer(Options()).tokenise(sample).tokens
    words: Counter[str] = Counter()
    for word, count in zip(tokens.strings, np.bincount(tokens.id).tolist()):
        words[languages.folded(word)] += count
    return words


def _stopped(words: Counter[str], language: str) -> Counter[str]:
    stop_words = languages.folded_stop_words(languages.stop_list(language))
    return Counter({word: words[word] for word in stop_words & words.keys()})


def _by_stop_words(words: Counter[str], expected: str) -> str:
    """`expected`, unless another language's list plainly covers more."""
    foreign = _in_other_scripts(words)
    words = foreign or words
    best = max(languages.CODES, key=lambda language: _stopped(words, language).total())
    hits = _stopped(words, best)
    if hits.total() < max(2 * _stopped(words, expected).total(), 1):
        return expected
    # Many languages share the Latin letters, and any two of those are a word in one of them.
    several = len(hits) >= 4 and sum(len(word) > 2 for word in hits) >= 2
    return best if foreign or (several and hits.total() >= MIN_STOP_SHARE * words.total()) else expected


def _in_other_scripts(words: Counter[str]) -> Counter[str]:
    """The words that are not in Latin letters, if they are the most."""
    others = Counter({word: count for word, count in words.items() if not _LATIN.match(word)})
    return others if 2 * others.total() > words.total() else Counter()


def _other_languages(words: Counter[str], first: str) -> list[str]:
    """Those whose lists cover much of what the lists before them leave."""
    found, left = [first], words.copy()
    while True:
        left -= _stopped(left, found[-1])
        best = max(languages.CODES, key=lambda language: _stopped(left, language).total())
        hits = _stopped(left, best)
        if (
            hits.total() < MIN_OTHER_SHARE * words.total()
            or sum(len(word) > 2 for word in hits) < MIN_OTHER_WORDS
        ):
            return found[1:]
        found.append(best)


def _function_words_left(sample: pl.Series, words: Counter[str], spoken: list[str]) -> list[str]:
    """The commonest words that no list stops, if they show this to be prose in a language without a list."""
    commas = sample.str.count_matches(r"\w[,،] \w|।")
    # Keywords have a comma after nearly every word, and text that was cleaned before has none.
    is_prose = (
        len(words) >= 100 and 10 * (commas > 0).sum() >= len(sample) and 3 * commas.sum() < words.total()
    )
    if not is_prose or spoken[0] in ("chinese", "japanese", "thai", "korean", "vietnamese"):
        return []
    foreign = _in_other_scripts(words)
    words = foreign or words
    stopped = {word: count for language in spoken for word, count in _stopped(words, language).items()}
    share = sum(stopped.values()) / words.total()
    missed = [word for word, _ in words.most_common(20) if word not in stopped and not re.search(r"\d", word)]
    short, shortest = (sum(len(word) <= length for word in missed) for length in (4, 3))
    # The list of a related language covers a fair share, and still misses many function words.
    is_relative = short >= 10 and shortest >= 6
    is_stranger = share < MIN_STOP_SHARE / 2 if foreign else share < MIN_STOP_SHARE and shortest >= 4
    return sorted(missed, key=len)[:5] if is_relative or is_stranger else []

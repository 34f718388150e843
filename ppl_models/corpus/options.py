"""The preprocessing options, and the presets that follow the two papers."""

import math
import re
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass, fields
from numbers import Integral, Real
from typing import Any

from ppl_models.corpus import languages
from ppl_models.errors import InputError

type Tokenizer = Callable[[str], Iterable[str]]

PRESETS: dict[str, dict[str, Any]] = {
    # Yano, Cohen and Smith (2009), section 3.
    "blog-comments": {"min_count": 2, "min_post_words": 5, "min_comment_words": 5, "reply_within_days": 6},
    # Crawford and Sen, section 4.
    "topic-flow": {
        "stem": True,
        "min_count": 1,
        "min_messages": 11,
        "max_share": 0.5,
        "drop_deleted": True,
        "min_thread_size": 4,
    },
}

_LOWEST = {
    "min_count": 1,
    "min_messages": 1,
    "max_vocabulary": 1,
    "min_thread_size": 1,
    "min_post_words": 0,
    "min_comment_words": 0,
}


@dataclass(frozen=True)
class Options:
    """The keywords of `Corpus.from_messages`, checked and with the stop list spelled out."""

    language: str = "english"
    stop_words: tuple[str, ...] = ()
    more_stop_words: tuple[str, ...] = ()
    stem: bool = False
    segment: bool = False
    phrases: bool | tuple[str, ...] = False
    keep_boilerplate: bool = False
    drop_authors: tuple[str, ...] = ()
    min_count: int | None = None
    min_messages: int = 1
    max_share: float = 1.0
    max_vocabulary: int | None = None
    shared_vocabulary: bool = False
    roots: str = "posts"
    drop_deleted: bool = False
    min_thread_size: int = 1
    min_post_words: int = 0
    min_comment_words: int = 0
    reply_within_days: float | None = None

    def __post_init__(self) -> None:
        for name, lowest in _LOWEST.items():
            value = getattr(self, name)
            if value is None and getattr(Options, name) is None:
                continue
            if not isinstance(value, Integral) or value < lowest:
                raise InputError(f"{name} must be a whole number of at least {lowest}, not {value!r}.")
            object.__setattr__(self, name, int(value))
        for name in ("stem", "segment", "keep_boilerplate", "shared_vocabulary", "drop_deleted"):
            if not isinstance(getattr(self, name), bool):
                raise InputError(f"{name} must be True or False, not {getattr(self, name)!r}.")
        for name in (
            "more_stop_words",
            "drop_authors",
            *([] if isinstance(self.phrases, bool) else ["phrases"]),
        ):
            object.__setattr__(self, name, _strings(name, getattr(self, name)))
        if not (isinstance(self.max_share, Real) and 0 < self.max_share <= 1):
            raise InputError(f"max_share must be above 0 and at most 1, not {self.max_share!r}.")
        days = self.reply_within_days
        if days is not None and not (isinstance(days, Real) and 0 <= days < math.inf):
            raise InputError(f"reply_within_days must be a number of days, not {days!r}.")
        # Plain floats, so that the options can be saved as JSON.
        object.__setattr__(self, "max_share", float(self.max_share))
        object.__setattr__(self, "reply_within_days", days if days is None else float(days))
        if self.roots not in ("posts", "comments"):
            raise InputError(f"roots must be 'posts' or 'comments', not {self.roots!r}.")


@dataclass(frozen=True)
class Choice:
    """The keywords that a user gave. The text decides the language and the segmenting, unless they do."""

    keywords: Mapping[str, Any]
    split_contractions: bool

    @property
    def language(self) -> str | None:
        given = self.keywords.get("language")
        return None if given is None else languages.language_name(given)

    @property
    def takes_stop_list(self) -> bool:
        """Whether the stop words are those of the language."""
        return self.keywords.get("stop_words", True) is True

    def options(self, language: str, segment: bool, others: Iterable[str] = ()) -> Options:
        """With these where the user chose none. `others` are further languages that much of the text is in."""
        language = self.language or language
        chosen = self.keywords.get("stop_words", True)
        words = list(_strings("more_stop_words", self.keywords.get("more_stop_words", ())))
        if chosen is not None and not isinstance(chosen, bool | str):
            words += _strings("stop_words", chosen, "True, False, a language or a list of strings")
        if self.split_contractions:
            # As the built-in tokenizer does: "don't" is "don" and "t", and "Ph.D." is "phd".
            words += [part for word in words for part in re.split("['’]", word.replace(".", "")) if part]
        if chosen is True or isinstance(chosen, str):
            listed = (
                (language, *others) if chosen is True else map(languages.language_name, chosen.split(","))
            )
            words += [word for name in listed for word in languages.stop_list(name)]
        settled = {
            "language": language,
            "stop_words": tuple(sorted({languages.lower_case(word, language) for word in words})),
            "segment": segment if self.keywords.get("segment") is None else self.keywords["segment"],
        }
        return Options(**{**self.keywords, **settled})


def choose_options(preset: str | None, keywords: dict[str, Any], split_contractions: bool = False) -> Choice:
    """The defaults, overridden by the preset, overridden by the keywords."""
    if preset is not None and preset not in PRESETS:
        raise InputError(f"unknown preset {preset!r}; choose from {', '.join(PRESETS)}.")
    names = [field.name for field in fields(Options)]
    if unknown := [name for name in keywords if name not in names]:
        raise InputError(
            f"unknown preprocessing option {unknown[0]!r}; choose from preset, tokenizer, {', '.join(names)}."
        )
    given = {name: list(value) if isinstance(value, Iterator) else value for name, value in keywords.items()}
    choice = Choice((PRESETS[preset] if preset else {}) | given, split_contractions)
    choice.options("english", False)  # A wrong option is refused before any file is read.
    return choice


def _strings(name: str, given: Any, expected: str = "a list of strings") -> tuple[str, ...]:
    strings = tuple(given) if isinstance(given, Iterable) and not isinstance(given, str) else (given,)
    if not all(isinstance(string, str) for string in strings):
        raise InputError(f"{name} must be {expected}, not {given!r:.60}.")
    return tuple(map(str, strings))

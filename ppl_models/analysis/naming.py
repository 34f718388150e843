"""What topics are called, and which of them a user has merged or set aside.

Naming changes no estimate. Topics of one name are added up under the lowest of their numbers, and a topic that is
set aside is left out of the tables, although its words still count in every total.
"""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from numbers import Integral
from typing import Any
from unicodedata import normalize

import numpy as np
import polars as pl

from ppl_models.analysis import words
from ppl_models.analysis.remembering import remembered
from ppl_models.errors import InputError
from ppl_models.record.record import Record
from ppl_models.text import visible

MAX_NAME = 200


@dataclass(frozen=True, eq=False)
class Naming:
    """`names` has an entry for each fitted topic, and `aside` holds the numbers of those set aside."""

    names: Sequence[str]
    aside: frozenset[int] = frozenset()

    @cached_property
    def into(self) -> np.ndarray:
        """For each fitted topic, the number under which it is reported."""
        first: dict[str, int] = {}
        return np.array([first.setdefault(name, topic) for topic, name in enumerate(self.names)], int)

    @cached_property
    def shown(self) -> np.ndarray:
        """The numbers that tables list."""
        return np.array(sorted(set(self.into.tolist()) - self.aside), int)

    @property
    def is_as_fitted(self) -> bool:
        return len(self.shown) == len(self.names)

    def summed(self, amounts: np.ndarray) -> np.ndarray:
        """(..., shown topic), from (..., fitted topic)."""
        if self.is_as_fitted:
            return amounts
        return amounts @ (self.into[:, None] == self.shown).astype(amounts.dtype)

    def averaged(self, table: np.ndarray, sizes: np.ndarray) -> np.ndarray:
        """(..., shown topic, word), from (..., fitted topic, word): merged rows are weighted by their topics' sizes."""
        if self.is_as_fitted:
            return table
        return words.normalised((self.shown[:, None] == self.into) * (sizes + 1e-9)) @ table

    def of(self, topics: Any) -> pl.Series:
        """The name of each of these numbers, and null for a missing one."""
        return pl.Series("name", self.names, pl.String).gather(pl.Series(topics, dtype=pl.Int64))

    def added_to(self, frame: pl.DataFrame, column: str = "topic", name: str = "name") -> pl.DataFrame:
        """With the names beside the numbers."""
        frame = frame.drop(name, strict=False)
        return frame.insert_column(frame.get_column_index(column) + 1, self.of(frame[column]).alias(name))


@remembered
def naming(fit: Record) -> Naming:
    automatic = automatic_names(fit)
    aside = frozenset(topic for topic, name in fit.names.items() if name is None)
    names = [
        f"{name} (set aside)" if topic in aside else fit.names.get(topic) or name
        for topic, name in enumerate(automatic)
    ]
    return Naming(names, aside)


def with_names(fit: Record, frame: pl.DataFrame) -> pl.DataFrame:
    """With `name` after `topic`, if the frame has a column of topics' numbers."""
    numbered = fit.num_topics and frame.schema.get("topic", pl.String).is_integer()
    return naming(fit).added_to(frame) if numbered else frame


@remembered
def automatic_names(fit: Record) -> list[str]:
    """The words that set each topic apart, in all of its fields together. No two names are equal."""
    try:
        table, vocabulary = words.pooled_table(fit), np.array(fit.corpus.encoder.vocabulary, object)
        used = (
            words.in_use(fit, words.topic_sizes(fit))
            if fit.schema.learns_num_topics
            else np.ones(len(table), bool)
        )
        found = iter(words.names(table[used], vocabulary))
        return [next(found) if is_used else f"unused ({topic})" for topic, is_used in enumerate(used)]
    except InputError:  # the topics have no words, or only a function that is not loaded could compute them
        return [f"topic {topic}" for topic in range(fit.num_topics)]


def named[R: Record](fit: R, names: Mapping[Any, str | None] | Iterable[str | None]) -> R:
    """What `Fit.named` does, given a mapping or a name for every topic."""
    if not fit.num_topics:
        raise InputError(f"{fit.name} has no topics to name.")
    given = dict(fit.names)
    for key, name in _pairs(fit, names):
        given |= dict.fromkeys(_topics_called(fit, key), _tidy(name))
    # A name is the same in any case, and a topic's automatic name counts as given once another topic takes it.
    spellings = {name.casefold(): name for _, name in sorted(given.items(), reverse=True) if name}
    for topic, name in enumerate(automatic_names(fit)):
        if given.get(topic, "") == "" and name.casefold() in spellings:
            given[topic] = name
    kept = {topic: name and spellings[name.casefold()] for topic, name in sorted(given.items()) if name != ""}
    if list(kept.values()).count(None) == fit.num_topics:
        raise InputError("that would set every topic aside. Keep at least one.")
    return replace(fit, names=kept)


def carried[R: Record](fit: R, earlier: Any) -> R:
    """With the names of the fit from which it started, if it started from one."""
    if not isinstance(earlier, Record):
        return fit
    return replace(fit, names={k: name for k, name in earlier.names.items() if k < fit.num_topics})


def _pairs(fit: Record, names: Any) -> Iterable[tuple[Any, Any]]:
    if isinstance(names, Mapping):
        return names.items()
    if isinstance(names, Iterable) and len(listed := list(names)) == fit.num_topics:
        return enumerate(listed)
    raise InputError(
        f"give the names as {{3: 'Money', 9: None}}, as a list of {fit.num_topics}, or as a CSV file."
    )


def _topics_called(fit: Record, key: Any) -> list[int]:
    if isinstance(key, str):
        wanted = normalize("NFC", " ".join(key.split())).casefold()
        if found := [topic for topic, name in enumerate(naming(fit).names) if name.casefold() == wanted]:
            return found
        key = int(key) if key.strip().isdecimal() else key
    if isinstance(key, Integral) and 0 <= int(key) < fit.num_topics:
        return [int(key)]
    given = ", ".join(map(repr, dict.fromkeys(filter(None, fit.names.values()))))
    called = f" You have named {given}." if given and isinstance(key, str) else ""
    raise InputError(
        f"there is no topic {key!r}; the topics are numbered from 0 to {fit.num_topics - 1}.{called}"
    )


def topic_number(fit: Record, key: int | str) -> int:
    """The number under which tables list the topic of this number or name."""
    topic = int(naming(fit).into[_topics_called(fit, key)[0]])
    if topic in naming(fit).aside:
        raise InputError(f"topic {topic} is set aside. Give it a name to bring it back.")
    return topic


def only(fit: Record, frame: pl.DataFrame, topics: int | str | Iterable[int | str] | None) -> pl.DataFrame:
    """The rows of the topics with these numbers or names; by default, all."""
    if topics is None:
        return frame
    keys = topics if isinstance(topics, Iterable) and not isinstance(topics, str) else [topics]
    if not (numbers := [topic_number(fit, key) for key in keys]):
        raise InputError("name at least one topic.")
    return frame.filter(pl.col("topic").is_in(numbers))


def _tidy(name: Any) -> str | None:
    if name is None:
        return None
    if not isinstance(name, str):
        raise InputError(f"a topic's name is text, or None to set the topic aside, not {name!r}.")
    if len(name) > MAX_NAME:
        raise InputError(f"the name {name[:40]!r}... is longer than {MAX_NAME} characters. Shorten it.")
    return normalize("NFC", visible(" ".join(name.split()))).strip()

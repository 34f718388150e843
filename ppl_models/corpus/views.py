"""The flat arrays that a model reads: one object for each plate."""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
import polars as pl

from ppl_inference import depths
from ppl_models.corpus import columns, derived, threads
from ppl_models.corpus.arrays import Days, Ints, Mask, days, run_starts
from ppl_models.corpus.contents import Contents
from ppl_models.corpus.hiding import hidden_half
from ppl_models.errors import InputError

COUNT_BY = ("verbosity", "response", "comment")


class Rows:
    """Rows of the message table, with their extra columns. `asked` holds the column views made so far."""

    scope: str

    def __init__(self, contents: Contents, rows: Ints) -> None:
        self._contents = contents
        self._rows = rows
        self.asked: dict[tuple[str, str], Any] = {}
        self._designs: dict[tuple[str, ...], columns.Design] = {}
        self.author: Ints = contents.author[rows]
        self.known: Mask = contents.known[rows]

    def __len__(self) -> int:
        return len(self._rows)

    @cached_property
    def time(self) -> Days:
        """Days since the Unix epoch; NaN if missing."""
        return days(self._contents.table["created"])[self._rows]

    def numbers(self, name: str) -> columns.Numbers:
        """A column of numbers, truth values or dates (as days since the Unix epoch)."""
        statistics = self._statistics(name)
        if statistics.mean is None:
            raise InputError(f"column {name!r} does not hold numbers; read it with categories() or lists().")
        return self._view("numbers", name, statistics.mean, statistics.sd)

    def categories(self, name: str) -> columns.Categories:
        """A column with one label a row."""
        return self._view("categories", name, self._usable(name, self._statistics(name).levels))

    def lists(self, name: str) -> columns.Lists:
        """A column of lists, or of comma-separated text."""
        return self._view("lists", name, self._usable(name, self._statistics(name).items))

    def periods(self, count: int) -> np.ndarray:
        """(row, period): weights that interpolate between `count` evenly spaced dates.

        The dates span 1.75 standard deviations either side of the training mean: all of a steady forum's life.
        """
        if count < 2:
            raise InputError(f"a drift needs at least 2 periods, not {count}.")
        place = (self.numbers("created").standard.clip(-1.75, 1.75) + 1.75) / 3.5 * (count - 1)
        return np.maximum(1 - np.abs(place[:, None] - np.arange(count)), 0).astype(np.float32)

    @property
    def designs(self) -> list[columns.Design]:
        """Those made so far."""
        return list(self._designs.values())

    def design(self, *wanted: str | Iterable[str]) -> columns.Design:
        """An intercept, standardised numbers and dates, and an indicator for each level but the first."""
        names = tuple(name for part in wanted for name in ([part] if isinstance(part, str) else part))
        if names not in self._designs:
            terms: list[tuple[str, np.ndarray]] = [("intercept", np.ones(len(self), np.float32))]
            for name in names:
                terms += self._terms(name)
            labels, values = zip(*terms)
            self._designs[names] = columns.Design(np.stack(values, axis=1, dtype=np.float32), labels)
        return self._designs[names]

    def _terms(self, name: str) -> list[tuple[str, np.ndarray]]:
        if self._statistics(name).mean is not None:
            return [(name, self.numbers(name).standard)]
        labels = self.categories(name)
        return [(f"{name}={labels.levels[level]}", labels.id == level) for level in range(1, labels.size)]

    def _statistics(self, name: str) -> columns.Statistics:
        described = self._contents.encoder.columns[self.scope]
        if name not in described:
            raise InputError(f"the corpus has no column {name!r}; its columns are {', '.join(described)}.")
        return described[name]

    def _usable(self, name: str, levels: tuple[str, ...] | None) -> tuple[str, ...]:
        if levels is None:
            raise InputError(
                f"column {name!r} has no labels but times, measurements, lists, long texts or "
                f"over {columns.MAX_LEVELS:,} values. Use numbers() or lists(), or group the values first."
            )
        if not levels:
            raise InputError(f"column {name!r} is empty for all {self.scope} of the training data.")
        return levels

    def _view(self, kind: str, name: str, *trained: Any) -> Any:
        if (kind, name) not in self.asked:
            cited = pl.Series(self._statistics(name).items or (), dtype=pl.String)
            view = getattr(columns, kind)(
                derived.column(self._contents.table, name, cited)[self._rows], *trained
            )
            if kind == "lists":  # a stand-in row has one item, so that a plate over items is never empty
                view = view.with_item_in(np.flatnonzero(self._contents.placeholder[self._rows]))
            drawn = self._contents.drawn
            mine = {key[3]: array for key, array in drawn.items() if key[:3] == (self.scope, kind, name)}
            self.asked[kind, name] = replace(view, **mine)
        return self.asked[kind, name]


class Messages(Rows):
    scope = "messages"

    def __init__(self, contents: Contents) -> None:
        super().__init__(contents, np.arange(len(contents.table), dtype=np.int32))
        self.thread: Ints = contents.thread

    @cached_property
    def parent(self) -> Ints:
        """-1 for a post."""
        return threads.parents(self._contents.table)

    @cached_property
    def depth(self) -> Ints:
        """0 for a post."""
        return np.asarray(depths(self.parent), np.int32)


class Threads(Rows):
    """A thread has the author, the time and the columns of its post."""

    scope = "threads"

    def __init__(self, contents: Contents) -> None:
        self.post: Ints = np.flatnonzero(contents.is_post).astype(np.int32)
        super().__init__(contents, self.post)


class Words:
    """The tokens of one field, in message order and in text order within a message."""

    def __init__(self, contents: Contents, field: str) -> None:
        self._contents = contents
        self.field = field
        positions = contents.in_field(field)
        self.message: Ints = contents.message[positions]
        self.id: Ints = contents.word[positions]
        if field != "words":
            # Only a placeholder's token can be outside the field's vocabulary; it is word 0 in every field.
            self.id = contents.encoder.from_words[field].take(self.id).clip(0)
        self.vocab_size = len(contents.encoder.to_words[field])

    def __len__(self) -> int:
        return len(self.id)

    @property
    def vocabulary(self) -> tuple[str, ...]:
        return self._contents.encoder.vocabularies[self.field]

    @cached_property
    def thread(self) -> Ints:
        return self._contents.thread[self.message]

    @cached_property
    def sentence(self) -> Ints:
        return self._contents.sentence[self._contents.in_field(self.field)]

    def matching(self, words: Iterable[str]) -> Mask:
        """Which entries of the vocabulary are among these words, once they are tokenised like the text."""
        words = [words] if isinstance(words, str) else list(words)
        encoder = self._contents.encoder
        tokens, _ = encoder.tokens(pl.Series(words, dtype=pl.String))
        ids = encoder.word_ids([*words, *tokens.strings])
        found = np.isin(encoder.to_words[self.field], ids)
        if not found.any():
            raise InputError(
                f"none of the seed words {', '.join(words[:8])} is in the vocabulary. Choose others."
            )
        return found

    def hidden(self, seed: int) -> Mask:
        """A seeded half of each message's tokens, the same for the same bag of words wherever it stands."""
        return hidden_half(self.id, self.message, self.vocabulary, seed)


class Sentences:
    """The sentences that keep a word. `parent` is the previous one in the message, or -1."""

    def __init__(self, contents: Contents) -> None:
        self.message: Ints = contents.message[run_starts(contents.sentence)]
        self.thread: Ints = contents.thread[self.message]
        self.parent: Ints = np.arange(-1, len(self) - 1, dtype=np.int32)
        self.parent[run_starts(self.message)] = -1

    def __len__(self) -> int:
        return len(self.message)


@dataclass(frozen=True, eq=False)
class Replies:
    """Units of commenting, sorted by thread.

    `message` is a unit's first message, `of_word` the unit of each comment word, and `of_message` the first
    unit of each message, or -1.
    """

    thread: Ints
    author: Ints
    known: Mask
    message: Ints
    time: Days
    of_word: Ints
    of_message: Ints

    def __len__(self) -> int:
        return len(self.thread)


def count_replies(contents: Contents, comment_words: Words, count_by: str) -> Replies:
    if count_by not in COUNT_BY:
        raise InputError(f"count_by must be one of {', '.join(COUNT_BY)}, not {count_by!r}.")
    of_message = np.full(len(contents.table), -1, np.int32)
    if count_by == "verbosity":
        message = comment_words.message
        of_word = np.arange(len(message), dtype=np.int32)
        starts = run_starts(message)
        of_message[message[starts]] = of_word[starts]
    else:
        replies = np.flatnonzero(~contents.is_post).astype(np.int32)
        first = _first_response(contents, replies) if count_by == "response" else replies
        message = replies[first == replies]
        of_message[replies] = np.searchsorted(message, first)
        of_word = of_message[comment_words.message]
    author = contents.author[message]
    if count_by == "verbosity" and contents.word_author is not None:
        author = contents.word_author[contents.in_field("comment_words")]
    time = days(contents.table["created"])[message]
    return Replies(
        contents.thread[message], author, contents.known[message], message, time, of_word, of_message
    )


def _first_response(contents: Contents, replies: Ints) -> Ints:
    """For each reply, the first that its author wrote in that thread."""
    who = contents.author if contents.responder is None else contents.responder
    key = contents.thread[replies].astype(np.int64) << 32 | who[replies]
    _, first, group = np.unique(np.where(contents.known[replies], key, -1 - replies), True, True)
    return replies[first[group]]

"""The views over words, sentences and replies."""

import logging
from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import polars as pl

from ppl_models.corpus.arrays import Days, Ints, Mask, days, run_starts
from ppl_models.corpus.contents import Contents
from ppl_models.corpus.hiding import hidden_half
from ppl_models.errors import InputError, WordsWithheld
from ppl_models.reading.spilling import taken, tally

COUNT_BY = ("verbosity", "response", "comment")


class Words:
    """The tokens of one field, in message order and in text order within a message."""

    def __init__(self, contents: Contents, field: str) -> None:
        self._contents = contents
        self.field = field
        positions = contents.in_field(field)
        self.message: Ints = contents.message[positions]
        self._id: Ints = contents.word[positions]
        if field != "words":
            # Only a placeholder's token can be outside the field's vocabulary; it is word 0 in every field.
            self._id = contents.encoder.from_words[field].take(self._id).clip(0)
        self.vocab_size = len(contents.encoder.to_words[field])
        self._unmatched: set[str] = set()

    def __len__(self) -> int:
        return len(self._id)

    @property
    def id(self) -> Ints:
        if self._contents.withheld:
            raise WordsWithheld
        return self._id

    @cached_property
    def frequencies(self) -> np.ndarray:
        """How often each word occurs, which a corpus without its words still knows."""
        return tally(self._id, self.vocab_size)

    @property
    def vocabulary(self) -> tuple[str, ...]:
        return self._contents.encoder.vocabularies[self.field]

    @cached_property
    def thread(self) -> Ints:
        return taken(self._contents.thread, self.message)

    @cached_property
    def sentence(self) -> Ints:
        return self._contents.sentence[self._contents.in_field(self.field)]

    def matching(self, words: Iterable[str]) -> Mask:
        """Which entries of the vocabulary are among these words, once they are tokenised like the text.

        Words that match nothing are named in a warning.
        """
        words = [words] if isinstance(words, str) else list(words)
        encoder = self._contents.encoder
        tokens, _ = encoder.tokens(pl.Series(words, dtype=pl.String))
        ids = np.concatenate([encoder.word_ids(words), encoder.word_ids(tokens.strings)[tokens.id]])
        known = encoder.to_words[self.field]
        matched = set(np.concatenate([np.arange(len(words)), tokens.message])[np.isin(ids, known)].tolist())
        missing = [word for number, word in enumerate(words) if number not in matched]
        advice = " A seed is a whole word, without wildcards." if any("*" in word for word in missing) else ""
        if not matched:
            raise InputError(
                f"none of the seed words {', '.join(words[:8])} is in the vocabulary. Choose others.{advice}"
            )
        # Corpora with stand-ins are new threads or samples, and the user heard of it with the training corpus.
        if not (self._unmatched.issuperset(missing) or self._contents.placeholder.any()):
            self._unmatched.update(missing)
            logging.getLogger(__name__).warning(
                "these seed words are not in the vocabulary, and have no effect: %s.%s",
                ", ".join(missing),
                advice,
            )
        return np.isin(known, ids)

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

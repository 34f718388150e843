"""What a corpus holds. Every view is derived from this."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np
import polars as pl

from ppl_models.corpus import threads
from ppl_models.corpus.arrays import Ints, Mask, run_starts, sizes_of_runs
from ppl_models.corpus.encoding import Encoding
from ppl_models.corpus.tokens import message_texts, split_sentences


@dataclass(frozen=True, eq=False, repr=False)
class Contents:
    encoder: Encoding
    table: pl.DataFrame
    counts: Mapping[str, int]

    # One entry for each message.
    author: Ints
    known: Mask
    placeholder: Mask
    # The authors that follow the encoder's slots.
    new_authors: tuple[str | None, ...]

    # One entry for each token of `words`.
    word: Ints
    message: Ints
    # None as long as the table's text can tell.
    sentence_start: Mask | None = None

    # What a simulation drew and a table cannot hold. Replies with one `responder` in a thread are one
    # response, whoever was drawn for it; each token has a `word_author`; `drawn` replaces arrays of column
    # views, under the key (scope, kind, column, attribute).
    responder: Ints | None = None
    word_author: Ints | None = None
    drawn: Mapping[tuple[str, str, str, str], np.ndarray] = field(default_factory=dict)
    truth: Mapping[str, Any] | None = None

    # Messages from after training, which only a model that follows recent activity reads. They are not saved.
    later: pl.DataFrame | None = None
    # Of a fit saved without its words: the fingerprint of the true corpus. `word` then has the right number of each
    # word, in no true place.
    withheld: str | None = None
    # The names of the files that the messages were read from. A fit records them; a saved corpus does not.
    files: tuple[str, ...] = ()
    # Whether these are one process's threads, of a corpus that several have made together.
    is_share: bool = False

    @property
    def num_authors(self) -> int:
        return self.encoder.num_author_slots + len(self.new_authors)

    @cached_property
    def is_post(self) -> Mask:
        return threads.is_post(self.table)

    @cached_property
    def thread(self) -> Ints:
        return threads.thread_of(self.is_post)

    @cached_property
    def lengths(self) -> np.ndarray:
        """Of each message, in tokens."""
        return sizes_of_runs(self.message, len(self.table))

    @cached_property
    def sentence(self) -> Ints:
        """The sentence of each token."""
        starts = run_starts(self.message)
        starts |= self._starts_in_text() if self.sentence_start is None else self.sentence_start
        return np.cumsum(starts, dtype=np.int32) - 1

    def in_field(self, name: str) -> Mask | slice:
        """Selects a field's tokens from those of `words`."""
        if name == "words":
            return slice(None)
        kept = self.encoder.field_words[name].take(self.word)
        if self.placeholder.any() and len(self.encoder.to_words[name]):
            kept |= self.placeholder[self.message]
        return kept & self.covered_by(name).take(self.message)

    def covered_by(self, name: str) -> Mask:
        """The messages whose words a field holds."""
        if name == "words":
            return np.ones_like(self.is_post)
        return self.is_post if name == "post_words" else ~self.is_post

    def _starts_in_text(self) -> Mask:
        sentences, message = split_sentences(message_texts(self.table))
        tokens, _ = self.encoder.tokens(sentences)
        seen = self.encoder.word_ids(tokens.strings)[tokens.id] >= 0
        lengths = np.bincount(tokens.message[seen], minlength=len(message))
        before = np.cumsum(lengths) - lengths
        before -= before[run_starts(message)][message]
        # A user's tokenizer may count a sentence differently out of context, so stay within the message.
        edges = np.searchsorted(self.message, np.arange(len(self.table) + 1))
        position = edges[message] + before
        starts = np.zeros(len(self.word), bool)
        starts[position[position < edges[message + 1]]] = True
        return starts

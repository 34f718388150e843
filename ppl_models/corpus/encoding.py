"""What a corpus learned from its training data, and needs to read new data in the same way."""

import dataclasses
from collections.abc import Mapping
from dataclasses import asdict, dataclass, fields
from functools import cached_property
from typing import Any, Literal, Self

import numpy as np
import polars as pl

from ppl_models.corpus import phrases
from ppl_models.corpus.arrays import Ints, Mask
from ppl_models.corpus.boilerplate import Boilerplate, without_bots
from ppl_models.corpus.columns import Statistics
from ppl_models.corpus.history import History
from ppl_models.corpus.options import Options, Tokenizer
from ppl_models.corpus.terms import Edition
from ppl_models.corpus.tokens import Lexer, Tokens
from ppl_models.errors import InputError

type Splitting = Literal["built-in", "own", "spaces"]

FIELDS = ("words", "post_words", "comment_words")
_VERSION = 2


@dataclass(frozen=True, repr=False)
class Encoding:
    """Preprocessing options, vocabularies, authors and column statistics, fixed at training.

    `vocabulary` is that of `words`; the post and comment vocabularies are subsets, held as ids into it.
    `splitting` says how text becomes tokens: by the built-in rules, by the user's `tokenizer`, or, for a
    corpus made from token lists, at white space. `rules` is the edition of the rules for words and columns.
    `history` holds who replied when, for the models that follow recent activity.
    """

    options: Options
    splitting: Splitting
    vocabulary: tuple[str, ...]
    post_vocabulary_ids: tuple[int, ...]
    comment_vocabulary_ids: tuple[int, ...]
    authors: tuple[str, ...]
    num_author_slots: int
    columns: Mapping[str, Mapping[str, Statistics]]
    tokenizer: Tokenizer | None = None
    history: History | None = dataclasses.field(default=None, compare=False)
    rules: Edition = Edition.TERMS
    phrases: tuple[str, ...] = ()
    boilerplate: Boilerplate = dataclasses.field(default_factory=Boilerplate)

    def __hash__(self) -> int:
        return hash((self.options, len(self.vocabulary), self.num_author_slots))

    def to_dict(self) -> dict[str, Any]:
        """Plain JSON. A user's own tokenizer and the history are left out."""
        names = [part.name for part in fields(self) if part.name not in ("tokenizer", "history")]
        state = {name: getattr(self, name) for name in names}
        state["options"] = _with_lists(asdict(self.options))
        state["rules"], state["boilerplate"] = int(self.rules), _with_lists(vars(self.boilerplate))
        state["columns"] = {
            scope: {name: _with_lists(vars(statistics)) for name, statistics in columns.items()}
            for scope, columns in self.columns.items()
        }
        return {"version": _VERSION, **_with_lists(state)}

    @classmethod
    def from_dict(cls, state: Mapping[str, Any], tokenizer: Tokenizer | None = None) -> Self:
        if state.get("version") == 1:
            state = _from_version_1(state)
        if state.get("version") != _VERSION or state["rules"] not in Edition:
            raise InputError("this corpus was saved by another version of ppl-models; upgrade, or fit again.")
        if tokenizer is not None and state["splitting"] == "built-in":
            raise InputError("this corpus was made with the built-in tokenizer; leave tokenizer= out.")
        parts = _with_tuples({name: part for name, part in state.items() if name != "version"})
        parts["options"] = Options(**_with_tuples(state["options"]))
        parts["rules"] = Edition(state["rules"])
        parts["boilerplate"] = Boilerplate(**_with_tuples(state["boilerplate"]))
        parts["columns"] = {
            scope: {name: Statistics(**_with_tuples(statistics)) for name, statistics in columns.items()}
            for scope, columns in state["columns"].items()
        }
        return cls(**parts, tokenizer=tokenizer)

    def splitter(self) -> Tokenizer | None:
        """None for the built-in rules."""
        if self.splitting == "own" and self.tokenizer is None:
            raise InputError(
                "this corpus was made with your own tokenizer, which is not saved. "
                "Pass it again as tokenizer= when loading, or give lists of tokens instead of text."
            )
        return self.tokenizer or (str.split if self.splitting == "spaces" else None)

    def lexer(self) -> Lexer:
        return Lexer(self.options, self.splitter(), self.rules)

    def without_bots(self, table: pl.DataFrame) -> pl.DataFrame:
        """Messages that only count as activity, with unknown authors in the place of bots and dropped authors."""
        return without_bots(table, self.boilerplate, self.options)

    def tokens(self, texts: pl.Series) -> tuple[Tokens, dict[str, int]]:
        """The content words of the texts, seen in training or not, and what was left out on the way."""
        kept, lengths, counts = phrases.tokenise(texts, self.lexer(), self.phrases)
        return kept, counts | {"stop_word_tokens": int(lengths.sum()) - len(kept)}

    def word_ids(self, strings: list[str]) -> Ints:
        """The id of each string in `words`, in any of its spellings or stemmed forms; -1 if training never kept it."""
        index = self._word_index
        ids = np.array([index.get(word, -1) for word in strings], np.int32)
        if len(others := np.flatnonzero(ids < 0)):
            ids[others] = [self._key_index.get(key, -1) for key in self._keys([strings[n] for n in others])]
        return ids

    @cached_property
    def author_index(self) -> dict[str, int]:
        return {name: index for index, name in enumerate(self.authors)}

    @cached_property
    def vocabularies(self) -> dict[str, tuple[str, ...]]:
        """The strings of each field."""
        return {
            field: tuple(self.vocabulary[word] for word in ids.tolist())
            for field, ids in self.to_words.items()
        }

    @cached_property
    def to_words(self) -> dict[str, Ints]:
        """For each field, the id in `words` of each of its ids."""
        subsets = (range(len(self.vocabulary)), self.post_vocabulary_ids, self.comment_vocabulary_ids)
        return {field: np.array(ids, np.int32) for field, ids in zip(FIELDS, subsets)}

    @cached_property
    def from_words(self) -> dict[str, Ints]:
        """For each field, its id for each id in `words`; -1 where it lacks the word."""
        tables = {field: np.full(len(self.vocabulary), -1, np.int32) for field in FIELDS}
        for field, ids in self.to_words.items():
            tables[field][ids] = np.arange(len(ids))
        return tables

    @cached_property
    def field_words(self) -> dict[str, Mask]:
        """For each field, which ids in `words` it has."""
        return {field: ids >= 0 for field, ids in self.from_words.items()}

    @cached_property
    def _word_index(self) -> dict[str, int]:
        return {word: index for index, word in enumerate(self.vocabulary)}

    @cached_property
    def _key_index(self) -> dict[str, int]:
        return {key: index for index, key in enumerate(self._keys(list(self.vocabulary)))}

    def _keys(self, words: list[str]) -> list[str]:
        if self.splitting == "spaces":
            return words
        # Keys need only to know that the tokens are a user's own, so a saved fit can do without the tokenizer.
        return Lexer(self.options, str.split if self.splitting == "own" else None, self.rules).keys(words)

    def __repr__(self) -> str:
        return f"Encoder({len(self.vocabulary):,} words, {len(self.authors):,} named authors)"


def _from_version_1(state: Mapping[str, Any]) -> dict[str, Any]:
    """Words were letters alone, and nothing was left out as boilerplate."""
    options = {**state["options"], "keep_boilerplate": True}
    return {**state, "version": 2, "rules": int(Edition.LETTERS), "options": options, "boilerplate": {}}


def _with_lists(state: Mapping[str, Any]) -> dict[str, Any]:
    return {name: list(part) if isinstance(part, tuple) else part for name, part in state.items()}


def _with_tuples(state: Mapping[str, Any]) -> dict[str, Any]:
    return {name: tuple(part) if isinstance(part, list) else part for name, part in state.items()}

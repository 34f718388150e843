"""From text to tokens.

Text is split at white space and only the distinct pieces are normalised and searched for words. A forum has
some thirty pieces for each distinct one, and that is where the speed comes from.
"""

import itertools
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
import polars as pl
import pyarrow as pa
import pyarrow.compute as pc

from ppl_models.corpus import languages, terms
from ppl_models.corpus.arrays import Ints, Mask, factorise, grouped, owners, renumbering, spans, to_numpy
from ppl_models.corpus.options import Options, Tokenizer
from ppl_models.corpus.terms import Edition, Kind
from ppl_models.errors import InputError
from ppl_models.reading import spilling
from ppl_models.reading.records import DELETED, REMOVED
from ppl_models.reading.series import nulls

# The text that a corpus's table holds in the place of a bot's message, or of one text posted many times.
LEFT_OUT = "[left out]"

_SENTENCE_END = r"([.!?…।॥؟][\"'”’)\]*_]*\s|[。！？]|\n\s*\n)"
_BATCH_BYTES = 4_000_000


@dataclass(frozen=True)
class Tokens:
    """Token i is `strings[id[i]]` and stands in text `message[i]`; tokens are in reading order."""

    id: Ints
    message: Ints
    strings: list[str]

    def __len__(self) -> int:
        return len(self.id)

    def pieces(self) -> Iterator[tuple[Ints, Ints]]:
        """Their `id` and `message`, for a run of whole messages at a time."""
        for piece in spilling.pieces(len(self)):
            start, stop = (
                np.searchsorted(self.message, self.message[edge]) if edge < len(self) else edge
                for edge in (piece.start, piece.stop)
            )
            yield self.id[start:stop], self.message[start:stop]

    def recoded(self, codes: Ints, strings: list[str]) -> "Tokens":
        """Word w becomes `codes[w]`, and goes if that is -1."""

        def part(ids: Ints, message: Ints) -> tuple[Ints, Ints]:
            ids = codes.take(ids)
            kept = ids >= 0
            return ids[kept], message[kept]

        return Tokens(*_concatenated(itertools.starmap(part, self.pieces())), strings)

    def of_messages(self, keep: Mask) -> "Tokens":
        """Those of the marked messages, which are numbered anew."""
        numbers = renumbering(keep)

        def part(ids: Ints, message: Ints) -> tuple[Ints, Ints]:
            kept = keep.take(message)
            return ids[kept], numbers.take(message[kept])

        return Tokens(*_concatenated(itertools.starmap(part, self.pieces())), self.strings)

    def shortened(self, rows: np.ndarray, sizes: np.ndarray) -> "Tokens":
        """With only the first so many tokens of the messages in `rows`."""

        def part(ids: Ints, message: Ints) -> tuple[Ints, Ints]:
            first, last = np.searchsorted(message, np.array([rows, rows + 1], np.int32))
            kept = np.ones(len(ids), bool)
            kept[spans(np.minimum(first + sizes, last), last)] = False
            return ids[kept], message[kept]

        return Tokens(*_concatenated(itertools.starmap(part, self.pieces())), self.strings)


class Tokenised(NamedTuple):
    """Tokens without stop words, each text's length with them, and counts of what is no word at all."""

    tokens: Tokens
    lengths: np.ndarray
    counts: dict[str, int]


class Stream(NamedTuple):
    """All terms of some texts, stop words and punctuation included, with the `Kind` of each string."""

    tokens: Tokens
    kinds: np.ndarray
    addresses: int

    def content(self, num_texts: int) -> Tokenised:
        kind = self.kinds.take(self.tokens.id)
        lengths = np.bincount(self.tokens.message[kind <= Kind.STOP_WORD], minlength=num_texts)
        counts = _counts(self.addresses, np.bincount(kind, minlength=len(Kind)))
        used = (
            np.bincount(self.tokens.id, minlength=len(self.kinds)) > 0
        )  # A word may occur only in a phrase.
        return Tokenised(_only(self.tokens, used & (self.kinds == Kind.WORD)), lengths, counts)


@dataclass(frozen=True)
class Lexer:
    """Turns texts into tokens as they are spelt, and tells which spellings are one word."""

    options: Options
    tokenizer: Tokenizer | None = None
    edition: Edition = Edition.TERMS

    def tokenise(self, texts: pl.Series) -> Tokenised:
        found = in_pieces(texts, self._content)
        if self.edition is Edition.LETTERS and self.options.stem:
            index: dict[str, int] = {}
            codes = [index.setdefault(stem, len(index)) for stem in self._stems(found.tokens.strings)]
            found = found._replace(tokens=found.tokens.recoded(np.array(codes, np.int32), list(index)))
        return found

    def _content(self, texts: pl.Series) -> Tokenised:
        if self.tokenizer is not None or texts.is_empty():
            return self.stream(texts).content(len(texts))
        return self._built_in(texts, everything=False)[0]

    def stream(self, texts: pl.Series) -> Stream:
        if self.tokenizer is not None or texts.is_empty():
            documents = (self.tokenizer(text) if text and self.tokenizer else () for text in texts)
            tokens = given_tokens(documents, "the tokenizer's result for message")
            return Stream(
                tokens, self._with_stop_words(tokens.strings, np.zeros(len(tokens.strings), np.int8)), 0
            )
        # The end of a title or of a paragraph is punctuation too, and the 's of "master's degree" is none.
        texts = texts.str.replace_all(r"\n\s*\n", " . ").str.replace_all(r"['’][sS](?-u:\b)", " ")
        found, kinds = self._built_in(texts, everything=True)
        return Stream(found.tokens, kinds, found.counts["addresses"])

    def keys(self, words: Sequence[str]) -> list[str]:
        """What each word or phrase shares with its other spellings and, under stemming, with its other forms."""
        if self.edition is Edition.LETTERS:
            return list(words)
        fold = languages.folded if self.tokenizer is None else languages.without_vowel_marks
        return [
            word if word.isascii() else fold(word)
            for word in (self._stems(words) if self.options.stem else words)
        ]

    def _stems(self, words: Sequence[str]) -> list[str]:
        stem = languages.stemmer(self.options.language).stemWord
        if self.edition is Edition.LETTERS:
            return [stem(word) or word for word in words]
        return [" ".join([stem(part) or part for part in word.split(" ")]) for word in words]

    def _with_stop_words(self, strings: list[str], kinds: np.ndarray) -> np.ndarray:
        options = self.options
        if self.edition is Edition.LETTERS:
            stop_words = frozenset(options.stop_words)
            stopped = [languages.lower_case(word, "english") in stop_words for word in strings]
        else:
            stop_words = languages.folded_stop_words(options.stop_words)
            if self.tokenizer is not None:
                strings = [languages.lower_case(word, options.language) for word in strings]
            stopped = [(word if word.isascii() else languages.folded(word)) in stop_words for word in strings]
        kinds[np.array(stopped, bool) & (kinds == Kind.WORD)] = Kind.STOP_WORD
        return kinds

    def _terms(self, pieces: pl.Series, punctuation: bool) -> tuple[Tokens, np.ndarray, np.ndarray]:
        """The terms of each piece, the kind of each distinct term, and how many addresses each piece holds."""
        language, segment = self.options.language, self.options.segment
        pieces, addresses = terms.without_addresses(terms.normalised(pieces, language, self.edition), segment)
        lists = terms.terms_in(terms.segmented(pieces) if segment else pieces, self.edition, punctuation)
        found, piece = _flatten(lists)
        ids, distinct = factorise(found)
        strings, kinds = terms.classified(distinct, language)
        return Tokens(ids, piece, strings), self._with_stop_words(strings, kinds), addresses

    def _built_in(self, texts: pl.Series, everything: bool) -> tuple[Tokenised, np.ndarray]:
        batches = _batches(texts)
        if len(batches) == 1:
            return self._in_batches(batches, everything, map)
        with ThreadPoolExecutor(pl.thread_pool_size()) as pool:
            return self._in_batches(batches, everything, pool.map)

    def _in_batches(
        self, batches: list[pl.Series], everything: bool, each: Callable[..., Any]
    ) -> tuple[Tokenised, np.ndarray]:
        chunks, offsets = zip(*each(_split_at_spaces, batches))
        # Only the batches' dictionaries are merged: `unify_dictionaries` would copy every index as well.
        distinct = pc.dictionary_encode(pa.concat_arrays([chunk.dictionary for chunk in chunks]))
        codes, pieces = to_numpy(distinct.indices), pl.Series(distinct.dictionary, dtype=pl.String)
        merged = np.split(codes, np.cumsum([len(chunk.dictionary) for chunk in chunks[:-1]], dtype=int))
        found, kinds, addresses = self._terms(pieces, punctuation=everything)
        kind, size = kinds.take(found.id), len(addresses)
        word_sizes = np.bincount(found.message[kind <= Kind.STOP_WORD], minlength=size).astype(np.int32)
        words = found if everything else _only(found, kinds == Kind.WORD)
        sizes = np.bincount(words.message, minlength=size).astype(np.int32)
        first = np.cumsum(sizes, dtype=np.int32) - sizes

        def expand(
            chunk: pa.DictionaryArray, codes: Ints, edges: Ints
        ) -> tuple[Ints, Ints, Ints, np.ndarray]:
            """Replace each piece by its words."""
            local = to_numpy(chunk.indices).astype(np.intp)
            lengths = np.diff(_running_total(word_sizes.take(codes).take(local))[edges])
            filled = np.flatnonzero((sizes.take(codes) > 0).take(local))  # Most pieces are stop words.
            piece = codes.astype(np.intp).take(local.take(filled))
            size = sizes.take(piece)
            before = _running_total(size)
            source = np.repeat(first.take(piece) - before[:-1], size) + np.arange(before[-1], dtype=np.int32)
            kept = np.diff(before[np.searchsorted(filled, edges)])
            return words.id.take(source), kept, lengths, np.bincount(local, minlength=len(codes))

        ids, kept, lengths, uses = zip(*each(expand, chunks, merged, offsets))
        del chunks
        frequency = np.bincount(codes, np.concatenate(uses), size)
        counts = _counts(
            (frequency * addresses).sum(), np.bincount(kind, frequency.take(found.message), len(Kind))
        )
        tokens = Tokens(np.concatenate(ids), owners(np.concatenate(kept)), words.strings)
        return Tokenised(tokens, np.concatenate(lengths), counts), kinds


def in_pieces(texts: pl.Series, tokenise: Callable[[pl.Series], Tokenised]) -> Tokenised:
    """What `tokenise` makes of the texts, of which it is given one piece at a time."""
    if not spilling.is_large(texts):
        return tokenise(texts)
    index: dict[str, int] = {}
    lengths, counts = list[np.ndarray](), Counter[str]()

    def parts() -> Iterator[tuple[Ints, Ints]]:
        for rows in spilling.text_pieces(texts):
            found = tokenise(texts[rows])
            codes = np.array([index.setdefault(word, len(index)) for word in found.tokens.strings], np.int32)
            lengths.append(found.lengths)
            counts.update(found.counts)
            yield codes.take(found.tokens.id), found.tokens.message + rows.start

    ids, message = _concatenated(parts())
    return Tokenised(Tokens(ids, message, list(index)), np.concatenate(lengths), dict(counts))


def _concatenated(parts: Iterable[tuple[Ints, Ints]]) -> tuple[Ints, Ints]:
    with spilling.Tape() as ids, spilling.Tape() as messages:
        for part_ids, part_messages in parts:
            ids.add(part_ids)
            messages.add(part_messages)
        return ids.array(), messages.array()


def is_deleted(table: pl.DataFrame) -> Mask:
    return ((table["text"] == DELETED) | (table["text"] == REMOVED)).to_numpy().astype(bool)


def is_left_out(table: pl.DataFrame) -> Mask:
    return table["text"].eq_missing(LEFT_OUT).to_numpy()


def has_title(table: pl.DataFrame) -> Mask:
    """Only a post's counts, since a reply's repeats it."""
    return nulls(table["parent_id"]) & ~nulls(table["title"])


def message_texts(table: pl.DataFrame) -> pl.Series:
    """What each message says: a post's title, then its text unless that was deleted or left out."""
    # Scattering shares the bytes of all other texts, where a when/then over the column copies them.
    texts = table["text"].clone().rechunk()
    if len(empty := np.flatnonzero(is_deleted(table) | is_left_out(table) | nulls(texts))):
        texts.scatter(empty, "")
    if len(titled := np.flatnonzero(has_title(table))):
        titles, bodies = table["title"][titled], texts[titled]
        whole = (
            (titles[rows] + "\n\n" + bodies[rows]).to_frame() for rows in spilling.pieces_among(texts, titled)
        )
        texts.scatter(titled, pl.concat(spilling.shelved(whole)).to_series())
    return texts


def split_sentences(texts: pl.Series) -> tuple[pl.Series, Ints]:
    """The sentences of all texts, and the text that each comes from."""
    separator = "\x1e"
    marked = texts.str.replace_all(separator, "\x1f").str.replace_all(_SENTENCE_END, "${1}" + separator)
    return _flatten(marked.str.split(separator))


def given_tokens(documents: Iterable[Iterable[str]], what: str = "document") -> Tokens:
    """Lists of strings, taken as they are."""
    index: dict[str, int] = {}
    rows = []
    for number, document in enumerate(documents):
        listed = isinstance(document, Iterable) and not isinstance(document, str)
        words = list(document) if listed else []
        if not listed or not all(isinstance(word, str) for word in words):
            raise InputError(f"{what} {number} must be a list of strings, not {document!r:.60}.")
        rows.append([index.setdefault(word, len(index)) for word in words])
    for word in index:
        if not word.isascii() and word.encode(errors="replace").decode() != word:
            raise InputError(f"the token {word!r} is not valid Unicode; decode the text again.")
    ids = np.fromiter(itertools.chain.from_iterable(rows), np.int32)
    return Tokens(ids, owners(np.array([len(row) for row in rows], int)), [str(word) for word in index])


def joined(ids: Ints, message: Ints, strings: Sequence[str], size: int) -> pl.Series:
    """The text of each of `size` messages: its words with spaces between."""
    return grouped(pl.Series(strings, dtype=pl.String)[ids], message, size).list.join(" ")


def _only(tokens: Tokens, keep: Mask) -> Tokens:
    """The tokens of the marked strings."""
    return tokens.recoded(renumbering(keep), list(itertools.compress(tokens.strings, keep.tolist())))


def _counts(addresses: int, of_kind: np.ndarray) -> dict[str, int]:
    return {
        "addresses": int(addresses),
        "number_tokens": int(of_kind[Kind.NUMBER]),
        "single_letter_tokens": int(of_kind[Kind.SINGLE_LETTER]),
    }


def _running_total(sizes: Ints) -> Ints:
    total = np.zeros(len(sizes) + 1, np.int32)
    np.cumsum(sizes, out=total[1:])
    return total


def _batches(texts: pl.Series) -> list[pl.Series]:
    return [texts[rows] for rows in spilling.runs(texts.str.len_bytes().to_numpy(), _BATCH_BYTES)]


def _split_at_spaces(texts: pl.Series) -> tuple[pa.DictionaryArray, np.ndarray]:
    """The pieces, and each text's first. A piece keeps the space after it, so that no bytes need to move."""
    array = texts.rechunk().to_arrow().cast(pa.large_string())
    _, offsets, data = array.buffers()
    edges = np.frombuffer(offsets, np.int64)[array.offset :][: len(array) + 1]
    # Line ends, tabs and the other control characters all become spaces.
    text = np.maximum(np.frombuffer(data or b"", np.uint8)[edges[0] : edges[-1]], ord(" "))
    edges, space = edges - edges[0], text == ord(" ")
    starts = np.ones(len(text) + 1, bool)
    starts[1:] = space
    starts[2:-1] &= ~(space[:-2] & space[2:])  # The rest of a run of spaces is one piece.
    starts[edges] = True
    cuts = np.flatnonzero(starts).astype(np.int64, copy=False)
    pieces = pa.LargeStringArray.from_buffers(len(cuts) - 1, pa.py_buffer(cuts), pa.py_buffer(text))
    return pc.dictionary_encode(pieces), np.searchsorted(cuts, edges)


def _flatten(lists: pl.Series) -> tuple[pl.Series, Ints]:
    return lists.explode(empty_as_null=False), owners(lists.list.len().to_numpy())

"""The data that the search sees, as bags of words, and their layout for `kernels.admixture`."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import jax
import numpy as np

from ppl_inference.kernels import admixture
from ppl_inference.kernels.admixture import Counts, Rows
from ppl_inference.runtime import hardware
from ppl_inference.updates.lookups import segments

_BLOCK = 8
_MIN_ROWS, _MIN_ENTRIES = 2**9, 2**15
_MAX_BUNDLE = 8


class Pairs(NamedTuple):
    """How often each owner, a document or a unit, has each word. Sorted by owner."""

    owner: np.ndarray
    word: np.ndarray
    count: np.ndarray

    @classmethod
    def of(cls, owner: np.ndarray, word: np.ndarray) -> "Pairs":
        keys, counts = np.unique(owner.astype(np.int64) << 32 | word, return_counts=True)
        return cls((keys >> 32).astype(np.int32), keys.astype(np.int32), counts.astype(np.float32))

    def take(self, keep: np.ndarray) -> "Pairs":
        return Pairs(*(array[keep] for array in self))

    @property
    def size(self) -> int:
        return len(self.word)


@dataclass(frozen=True, eq=False)
class Problem:
    """`priors` have a column for each topic, and one row or a row for each document or word."""

    tokens: Pairs  # of documents
    units: Pairs
    document_of: np.ndarray  # for each unit
    field_of: np.ndarray  # for each word
    num_documents: int
    priors: Counts
    # The problem that this is a sample of, whose shapes and word frequencies it keeps.
    whole: "Problem | None" = None

    @property
    def num_topics(self) -> int:
        return self.priors.words.shape[1]

    @property
    def size(self) -> int:
        return self.tokens.size + self.units.size

    @cached_property
    def totals(self) -> np.ndarray:
        """Of each word."""
        return sum(np.bincount(p.word, p.count, len(self.field_of)) for p in (self.tokens, self.units))

    @cached_property
    def frequencies(self) -> np.ndarray:
        """Of each word within its field."""
        if self.whole is not None:
            return self.whole.frequencies
        return np.maximum(self.totals, 0.5) / np.bincount(self.field_of, self.totals).clip(1)[self.field_of]

    @cached_property
    def classes(self) -> np.ndarray:
        """Topics of one class have the same priors, and so may take each other's places."""
        first: dict[bytes, int] = {}
        columns = np.concatenate(self.priors).T
        return np.array([first.setdefault(column.tobytes(), k) for k, column in enumerate(columns)])

    @cached_property
    def tokens_in_pairs(self) -> np.ndarray:
        """For each token, the number of its pair, counting the loose tokens' pairs first."""
        counts = np.concatenate([self.tokens.count, self.units.count]).astype(np.int32)
        return np.repeat(np.arange(len(counts), dtype=np.int32), counts)

    def sample(self, share: float, rng: np.random.Generator) -> "Problem":
        """Of about this share of the documents."""
        if share >= 1:
            return self
        kept, kept_units = self.chosen(share, rng)
        tokens, units = (
            self.tokens.take(kept[self.tokens.owner]),
            self.units.take(kept_units[self.units.owner]),
        )
        return replace(self, tokens=tokens, units=units, whole=self) if tokens.size + units.size else self

    def chosen(self, share: float, rng: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
        """Masks of documents and units: a share of the documents, or of the units if all are in one."""
        if self.num_documents == 1:
            return np.ones(1, bool), rng.random(len(self.document_of)) < share
        kept = rng.random(self.num_documents) < share
        return kept, kept[self.document_of]

    def within(self, documents: np.ndarray, units: np.ndarray) -> "Problem":
        """A smaller problem of the marked documents and units, which are numbered anew."""

        def part(pairs: Pairs, kept: np.ndarray) -> Pairs:
            return pairs._replace(owner=(np.cumsum(kept, dtype=np.int32) - 1)[pairs.owner]).take(
                kept[pairs.owner]
            )

        document_of = (np.cumsum(documents, dtype=np.int32) - 1)[self.document_of[units]]
        shares = self.priors.documents
        priors = self.priors._replace(documents=shares[documents] if len(shares) > 1 else shares)
        tokens, in_units = part(self.tokens, documents), part(self.units, units)
        return Problem(tokens, in_units, document_of, self.field_of, int(documents.sum()), priors)

    @cached_property
    def shape(self) -> tuple[int, int]:
        """The padded numbers of documents and of words."""
        return _rounded(self.num_documents, _MIN_ROWS), _rounded(len(self.field_of), _MIN_ROWS)

    @cached_property
    def bags(self) -> admixture.Bags:
        whole, num_words = self.whole or self, self.shape[1]
        fields = _padded(np.eye(self.field_of.max() + 1, dtype=np.float32)[self.field_of], num_words)
        frequency = _padded(self.frequencies.astype(np.float32), num_words, 1)
        tokens = self._tokens(whole) if whole.tokens.size else None
        units = self._units(whole) if whole.units.size else None
        return jax.device_put(admixture.Bags(fields, frequency, tokens, units))

    def _tokens(self, whole: "Problem") -> admixture.Tokens:
        pairs, blocks_a_chunk = (
            self.tokens,
            min(hardware.current().chunk_entries // 128, _MIN_ENTRIES // _BLOCK),
        )
        room = _rounded(_BLOCK * int(whole._blocks.sum()), _MIN_ENTRIES)
        room += -room % (_BLOCK * blocks_a_chunk)
        starts = _BLOCK * np.concatenate([[0], np.cumsum(self._blocks)]).astype(np.int32)
        first = segments(pairs.owner, self.shape[0])[1]
        place = np.arange(pairs.size, dtype=np.int32) + (starts - first)[pairs.owner]
        words, counts = np.zeros(room, np.int32), np.zeros(room, np.float32)
        words[place], counts[place] = pairs.word, pairs.count
        document = _padded(np.repeat(np.arange(self.shape[0], dtype=np.int32), self._blocks), room // _BLOCK)
        return admixture.Tokens(
            document.reshape(-1, blocks_a_chunk),
            Rows(words, counts, starts),
            self._by_word(pairs, place, room),
            np.int32(-(-starts[-1] // (_BLOCK * blocks_a_chunk))),
        )

    @cached_property
    def _blocks(self) -> np.ndarray:
        return -(-np.bincount(self.tokens.owner, minlength=self.shape[0]) // _BLOCK)

    def _units(self, whole: "Problem") -> admixture.Units:
        pairs, room = self.units, _rounded(whole.units.size, _MIN_ENTRIES)
        num_units, num_fields = _rounded(len(self.document_of), _MIN_ROWS), self.field_of.max() + 1
        cells = pairs.owner * num_fields + self.field_of[pairs.word]
        lengths = np.bincount(cells, pairs.count, num_units * num_fields).reshape(num_units, -1)
        present = np.bincount(_bundles(whole.units)) > 0
        bundle = (np.cumsum(present, dtype=np.int32) - 1)[_bundles(pairs)]
        word, extra = np.divmod(np.flatnonzero(present).astype(np.int32), _MAX_BUNDLE)
        num_bundles = _rounded(len(word), 4 * _MIN_ROWS)
        return admixture.Units(
            _padded(self.document_of, num_units),
            lengths.astype(np.float32),
            Rows(_padded(bundle, room), _padded(pairs.count, room), segments(pairs.owner, num_units)[1]),
            self._by_word(pairs, pairs.count, room),
            _padded(word, num_bundles),
            _padded(extra.astype(np.float32), num_bundles) + 1,
        )

    def _by_word(self, pairs: Pairs, weights: np.ndarray, room: int) -> Rows:
        # NumPy sorts 16-bit integers by radix, several times as fast.
        order = np.argsort(pairs.word.astype(np.min_scalar_type(self.shape[1])), kind="stable")
        starts = segments(pairs.word[order], self.shape[1])[1]
        return Rows(_padded(pairs.owner[order], room), _padded(weights[order], room), starts)


def _bundles(pairs: Pairs) -> np.ndarray:
    return pairs.word * _MAX_BUNDLE + pairs.count.clip(1, _MAX_BUNDLE).astype(np.int32) - 1


def _rounded(size: int, least: int) -> int:
    """Up to one of four sizes between two powers of 2."""
    step = 2 ** max(size.bit_length() - 3, 0)
    return max(-(-size // step) * step, least)


def _padded(array: np.ndarray, length: int, fill: int = 0) -> np.ndarray:
    return np.pad(array, [(0, length - len(array)), *[(0, 0)] * (array.ndim - 1)], constant_values=fill)

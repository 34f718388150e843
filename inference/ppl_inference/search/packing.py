"""Bags of words, laid out for `kernels.admixture`."""

import math
from typing import NamedTuple

import jax
import numpy as np

from ppl_inference.kernels import admixture, native
from ppl_inference.kernels.admixture import Counts, Rows
from ppl_inference.kernels.chunks import LANES
from ppl_inference.runtime import hardware
from ppl_inference.updates.lookups import segments

# The entries in a block of one document's, and the side of a tile.
_BLOCK, _TILE = 8, 128
# On a CPU a tile costs as much as this share of its cells would as scattered entries.
_MIN_DENSITY = 0.1
_MIN_ROWS = 2**10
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


class Packed(NamedTuple):
    """`rows` has the row of the kernel's table for each document and each word."""

    bags: admixture.Bags
    rows: Counts

    def table(self, counts: Counts, width: int) -> np.ndarray:
        table = np.zeros((len(self.bags.field), width), np.float32)
        for rows, part in zip(self.rows, counts):
            table[rows, : part.shape[1]] = part
        return table


def packed(
    tokens: Pairs,
    units: Pairs,
    document_of: np.ndarray,
    num_documents: int,
    field_of: np.ndarray,
    frequencies: np.ndarray,
) -> Packed:
    """The longest documents and the commonest words come first, which gathers most pairs into a few tiles."""
    first_word = num_documents + -num_documents % _TILE
    rows = Counts(_ranks(tokens.owner, num_documents), first_word + _ranks(tokens.word, len(field_of)))
    num_rows = _rounded(first_word + len(field_of), _MIN_ROWS)
    fields, frequency = np.zeros((num_rows, field_of.max() + 1), np.float32), np.zeros(num_rows, np.float32)
    fields[rows.words, field_of], frequency[rows.words] = 1, frequencies
    tokens = Pairs(rows.documents[tokens.owner], rows.words[tokens.word], tokens.count)
    units = units._replace(word=rows.words[units.word])
    bags = admixture.Bags(
        fields,
        frequency,
        _tokens(tokens, num_rows) if tokens.size else None,
        _units(units, rows.documents[document_of], fields) if units.size else None,
    )
    return Packed(jax.device_put(bags), rows)


def _ranks(values: np.ndarray, size: int) -> np.ndarray:
    return np.argsort(np.argsort(-np.bincount(values, minlength=size), kind="stable")).astype(np.int32)


def _tokens(pairs: Pairs, num_rows: int) -> admixture.Tokens:
    tiles, is_tiled = _tiles(pairs, num_rows)
    pairs = pairs.take(~is_tiled)
    pairs = pairs.take(np.argsort(pairs.owner, kind="stable"))
    blocks = -(-np.bincount(pairs.owner, minlength=num_rows) // _BLOCK)
    starts = _BLOCK * np.concatenate([[0], np.cumsum(blocks)]).astype(np.int32)
    room = _room(int(starts[-1]), 64 * num_rows)
    step = native.step_size(math.gcd(room, hardware.current().chunk_entries // LANES))
    place = np.arange(pairs.size, dtype=np.int32) + (starts - segments(pairs.owner, num_rows)[1])[pairs.owner]
    words, counts = np.zeros(room, np.int32), np.zeros(room, np.float32)
    words[place], counts[place] = pairs.word, pairs.count
    documents = _padded(np.repeat(np.arange(num_rows, dtype=np.int32), blocks), room // _BLOCK)
    columns = [column.reshape(room // step, -1) for column in (documents, words, counts)]
    return admixture.Tokens(tiles, columns[0], columns[1], columns[2], np.int32(-(-starts[-1] // step)))


def _tiles(pairs: Pairs, num_rows: int) -> tuple[admixture.Tiles, np.ndarray]:
    """With whether each pair is in them."""
    side = num_rows // _TILE
    tile = pairs.owner // _TILE * np.int64(side) + pairs.word // _TILE
    is_dense = (np.bincount(tile) > _MIN_DENSITY * _TILE**2) & hardware.current().is_cpu
    blocks = np.stack(np.divmod(np.flatnonzero(is_dense), side), axis=1).astype(np.int32)
    is_tiled = is_dense[tile] & (pairs.count == pairs.count.clip(0, 255).round())
    inside, room = pairs.take(is_tiled), 2 ** max(len(blocks), 8 * side - 1).bit_length()
    counts = np.zeros((room, _TILE, _TILE), np.uint8)
    counts[(np.cumsum(is_dense) - 1)[tile[is_tiled]], inside.owner % _TILE, inside.word % _TILE] = (
        inside.count
    )
    return admixture.Tiles(counts, _padded(blocks, room), np.int32(len(blocks))), is_tiled


def _units(pairs: Pairs, document_of: np.ndarray, fields: np.ndarray) -> admixture.Units:
    num_rows, num_fields = fields.shape
    room, num_units = _room(pairs.size, 64 * num_rows), _rounded(len(document_of), 2 * _MIN_ROWS)
    cells = pairs.owner * num_fields + fields.argmax(axis=1)[pairs.word]
    lengths = np.bincount(cells, pairs.count, num_units * num_fields).reshape(num_units, -1)
    bundles = pairs.word * _MAX_BUNDLE + pairs.count.clip(1, _MAX_BUNDLE).astype(np.int32) - 1
    present = np.bincount(bundles) > 0
    bundle = (np.cumsum(present, dtype=np.int32) - 1)[bundles]
    word, extra = np.divmod(np.flatnonzero(present).astype(np.int32), _MAX_BUNDLE)
    num_bundles = _rounded(len(word), 2 * _MIN_ROWS)
    return admixture.Units(
        _padded(document_of, num_units),
        lengths.astype(np.float32),
        Rows(_padded(bundle, room), _padded(pairs.count, room), segments(pairs.owner, num_units)[1]),
        _by_word(pairs, room, num_rows),
        _padded(word, num_bundles, word[0]),
        _padded(extra.astype(np.float32), num_bundles) + 1,
    )


def _by_word(pairs: Pairs, room: int, num_rows: int) -> Rows:
    # NumPy sorts 16-bit integers by radix, several times as fast.
    order = np.argsort(pairs.word.astype(np.min_scalar_type(num_rows)), kind="stable")
    starts = segments(pairs.word[order], num_rows)[1]
    return Rows(_padded(pairs.owner[order], room), _padded(pairs.count[order], room), starts)


def _rounded(size: int, least: int) -> int:
    """Small sizes go up to one of three, so that small corpora share their kernels, and others by a quarter at most."""
    step = 2 ** max(size.bit_length() - 3, 0)
    return next((few * least for few in (1, 8, 16) if size <= few * least), -(-size // step) * step)


def _room(size: int, least: int) -> int:
    """For a small corpus, the number of rows alone decides it."""
    return least if size <= least else _rounded(size, 1)


def _padded(array: np.ndarray, length: int, fill: int = 0) -> np.ndarray:
    return np.pad(array, [(0, length - len(array)), *[(0, 0)] * (array.ndim - 1)], constant_values=fill)

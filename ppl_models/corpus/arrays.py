"""Small operations on flat ragged arrays."""

import numpy as np
import polars as pl
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from ppl_models.reading import spilling
from ppl_models.reading.series import microseconds

type Ints = NDArray[np.int32]
type Mask = NDArray[np.bool_]
type Floats = NDArray[np.float32]
type Days = NDArray[np.float64]

MICROSECONDS_A_DAY = 86_400e6
_MINUS_ONE = pl.Series([-1], dtype=pl.Int32).to_arrow()[0]


def owners(lengths: np.ndarray) -> Ints:
    """The row of each element, given the number of elements in each row."""
    return spilling.concatenated(
        np.repeat(np.arange(rows.start, rows.stop, dtype=np.int32), lengths[rows])
        for rows in spilling.runs(lengths, spilling.PIECE_ENTRIES)
    )


def run_starts(values: np.ndarray) -> Mask:
    """True where a value differs from the one before."""
    starts = np.ones(len(values), bool)
    starts[1:] = values[1:] != values[:-1]
    return starts


def sizes_of_runs(owner: Ints, count: int) -> np.ndarray:
    """How often each number below `count` occurs in a sorted array."""
    sizes = np.zeros(count, np.int64)
    for piece in spilling.pieces(len(owner)):
        if len(part := owner[piece]):
            first, last = part[0], part[-1] + 1
            sizes[first:last] += np.diff(np.searchsorted(part, np.arange(first, last + 1, dtype=part.dtype)))
    return sizes


def rank_in_run(starts: Mask) -> np.ndarray:
    """How many elements precede each in its run."""
    position = np.arange(len(starts))
    return position - np.maximum.accumulate(np.where(starts, position, 0))


def spans(starts: np.ndarray, stops: np.ndarray) -> np.ndarray:
    """The indices from each start to just before its stop, in one array."""
    sizes = stops - starts
    return np.repeat(starts - (np.cumsum(sizes) - sizes), sizes) + np.arange(sizes.sum())


def renumbering(keep: Mask) -> Ints:
    """The index of each element among those kept; -1 for the others."""
    return np.where(keep, np.cumsum(keep, dtype=np.int32) - 1, -1).astype(np.int32, copy=False)


def to_numpy(indices: pa.Array) -> Ints:
    """With -1 for null. Arrow's own conversions import pandas, which can take as long as a whole corpus."""
    filled = pc.coalesce(indices, _MINUS_ONE) if indices.null_count else indices
    return np.from_dlpack(filled)


def grouped(values: pl.Series, row: Ints, size: int) -> pl.Series:
    """The list of values in each of `size` rows; `row` is sorted."""
    offsets = pl.Series(np.searchsorted(row, np.arange(size + 1)))
    return pl.Series(pa.LargeListArray.from_arrays(offsets.to_arrow(), values.rechunk().to_arrow()))


def factorise(strings: pl.Series) -> tuple[Ints, pl.Series]:
    """Codes (-1 for null) and the distinct strings, in order of first appearance."""
    encoded = pc.dictionary_encode(strings.rechunk().to_arrow())
    return to_numpy(encoded.indices), pl.Series(encoded.dictionary, dtype=pl.String)


def positions(strings: pl.Series, among: pl.Series) -> Ints:
    """Where each string is in `among`; -1 if it is absent or null."""
    found = pc.index_in(strings.to_arrow(), value_set=among.to_arrow(), skip_nulls=True)
    return to_numpy(found)


def days(dates: pl.Series) -> Days:
    """Days since the Unix epoch; NaN where the date is missing."""
    return (microseconds(dates).cast(pl.Float64) / MICROSECONDS_A_DAY).to_numpy()

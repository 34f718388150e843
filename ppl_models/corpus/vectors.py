"""Columns that hold a vector for each message, such as a sentence embedding."""

from dataclasses import dataclass

import numpy as np
import polars as pl

from ppl_models.corpus.arrays import Floats, Mask
from ppl_models.errors import InputError

# A list as a CSV file holds it, written by JSON or by NumPy; or without brackets, as the reader of JSON leaves it.
_WRITTEN = r"^\s*\[[-+\d\s.,eE]*\d[-+\d\s.,eE]*\]\s*$|^[-+\d.eE]+(?:, [-+\d.eE]+)+$"
_NUMBER = r"[^\s,\[\]]+"


@dataclass(frozen=True, eq=False)
class Vectors:
    """(row, coordinate), with zeros where `known` is False.

    `standard` keeps each vector's direction alone, and has coordinates with a mean square of 1.
    """

    value: Floats
    standard: Floats
    known: Mask

    @property
    def size(self) -> int:
        return self.value.shape[1]


def width_of(column: pl.Series) -> int | None:
    """The length of the column's lists of numbers, if they all have one."""
    if (lists := _as_lists(column)) is None:
        return None
    lengths = lists.list.len().replace(0, None).drop_nulls().unique()
    return int(lengths[0]) if len(lengths) == 1 else None


def vectors(column: pl.Series, width: int) -> Vectors:
    """A vector is unknown if it is missing, has a missing coordinate, or is all zeros."""
    lists = _as_lists(column)
    if lists is None and column.count():
        raise InputError(
            f"column {column.name!r} held lists of {width} numbers in training, and does not here."
        )
    if lists is None:
        lists = pl.repeat(None, len(column), dtype=pl.List(pl.Float32), eager=True)
    lengths = lists.list.len().fill_null(0).to_numpy()
    if len(wrong := lengths[(lengths != width) & (lengths > 0)]):
        raise InputError(
            f"column {column.name!r} had vectors of {width} numbers in training, and has one of {wrong[0]} here. "
            "Embed all messages with the same model."
        )
    value = np.zeros((len(column), width), np.float32)
    if lengths.any():
        value[lengths > 0] = lists.filter(lengths > 0).explode().to_numpy().reshape(-1, width)
    norms = np.sqrt(np.einsum("nd,nd->n", value, value) / width)
    known = np.isfinite(norms) & (norms > 0)
    value[~known] = 0
    return Vectors(value, value / np.where(known, norms, 1)[:, None], known)


def _as_lists(column: pl.Series) -> pl.Series | None:
    if column.dtype == pl.String:
        written = column.drop_nulls()
        if not len(written) or not all(part.str.contains(_WRITTEN).all() for part in (written[:1], written)):
            return None
        return column.str.extract_all(_NUMBER).cast(pl.List(pl.Float32), strict=False)
    is_numeric = isinstance(column.dtype, pl.List | pl.Array) and column.dtype.inner.is_numeric()
    return column.cast(pl.List(pl.Float32)) if is_numeric else None

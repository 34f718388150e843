"""Small operations on a Polars column.

Most methods of a Series run a query, which costs some 80 µs however short the column is, and reading one
new post would take hundreds. These run none where the column's count of nulls or of matches settles the answer.
"""

from functools import cache

import numpy as np
import polars as pl
from numpy.typing import NDArray

from ppl_models.reading.spilling import text_pieces


def constant(value: str | bool | None, dtype: pl.DataType | type[pl.DataType], size: int) -> pl.Series:
    return _cell(value, dtype).new_from_index(0, size)


@cache
def _cell(value: str | bool | None, dtype: pl.DataType | type[pl.DataType]) -> pl.Series:
    return pl.Series([value], dtype=dtype)


def is_blank(values: pl.Series) -> bool:
    """Whether a column holds nothing but nulls."""
    return values.null_count() == len(values)


def nulls(values: pl.Series) -> NDArray[np.bool_]:
    if is_blank(values) or not values.has_nulls():
        return np.full(len(values), values.has_nulls())
    return values.is_null().to_numpy()


def true_rows(mask: pl.Series) -> NDArray[np.uint32]:
    return mask.arg_true().to_numpy() if mask.any() else np.zeros(0, np.uint32)


def matching(texts: pl.Series, pattern: str) -> NDArray[np.uint32]:
    """The rows in which a regular expression is found."""
    if is_blank(texts):
        return np.zeros(0, np.uint32)
    return np.concatenate(
        [true_rows(texts[rows].str.contains(pattern)) + rows.start for rows in text_pieces(texts)]
    )


def microseconds(times: pl.Series) -> pl.Series:
    """Since the Unix epoch."""
    return times.cast(pl.Datetime("us")).cast(pl.Int64)

"""Tables whose columns have types: Polars and pandas frames, and Parquet."""

import io
from collections import Counter
from collections.abc import Iterator
from typing import Any

import numpy as np
import polars as pl

from ppl_models.errors import InputError
from ppl_models.reading.columns import Chosen
from ppl_models.reading.records import Table, text_column
from ppl_models.reading.sources import Source

PARQUET_BATCH_ROWS = 200_000
_LISTS = (list, tuple, np.ndarray)


def _flat(frame: pl.DataFrame) -> pl.DataFrame:
    """Fields of structs become columns, as those of JSON objects do, so that private ones can be found."""
    while structs := [name for name, dtype in frame.schema.items() if dtype == pl.Struct]:
        frame = frame.unnest(structs, separator=".")
    return frame


def _from_pandas(name: str, column: Any, counts: Counter[str]) -> pl.Series:
    """Unlike `pl.from_pandas`, this takes a column of both numbers and text."""
    if column.dtype.kind == "M":
        return pl.Series(name, column.to_numpy("datetime64[us]"))
    if column.dtype.kind in "biuf":
        return pl.Series(name, column.to_numpy(object, na_value=None).tolist(), strict=False)
    return text_column(name, [_cell(value) for value in column.to_numpy(object, na_value=None)], counts)


def _cell(value: object) -> object:
    """A list becomes one cell with commas, as in JSON."""
    return ", ".join(map(str, value)) if isinstance(value, _LISTS) else value


def frame_table(frame: Any, counts: Counter[str]) -> Table:
    if isinstance(frame, pl.LazyFrame):
        frame = frame.collect()
    elif hasattr(frame, "iloc") and hasattr(frame, "columns"):
        if any(name is not None and name not in frame.columns for name in frame.index.names):
            frame = frame.reset_index()
        if not frame.columns.is_unique:
            raise InputError("the frame has two columns of one name. Rename one.")
        frame = pl.DataFrame([_from_pandas(str(name), column, counts) for name, column in frame.items()])
    elif not isinstance(frame, pl.DataFrame):
        raise InputError(f"cannot read a {type(frame).__name__}. Pass a path, or a pandas or Polars frame.")
    return Table("the frame", [_flat(frame)], "frame", typed=True)


def parquet_batches(rows: pl.LazyFrame) -> Iterator[pl.DataFrame]:
    total = rows.select(pl.len()).collect().item()
    for start in range(0, max(total, 1), PARQUET_BATCH_ROWS):
        yield rows.slice(start, PARQUET_BATCH_ROWS).collect()


def _file_batches(source: Source) -> Iterator[pl.DataFrame]:
    with source.binary() as stream:
        try:
            rows = pl.scan_parquet(stream if isinstance(stream, io.BufferedReader) else stream.read())
            yield from map(_flat, parquet_batches(rows))
        except (pl.exceptions.PolarsError, pl.exceptions.PanicException) as error:
            cause = str(error).partition("\n")[0]
            raise InputError(
                f"{source}: the Parquet file is truncated or damaged ({cause}). Write it again."
            ) from error


def parquet_tables(source: Source, chosen: Chosen) -> list[Table]:
    return [Table(str(source), _file_batches(source), "parquet", typed=True, named=source.named)]

"""The columns that a table has besides the message table's own."""

import re
from collections import Counter
from collections.abc import Iterable, Iterator

import polars as pl

from ppl_models.reading import privacy
from ppl_models.reading.columns import SCHEMA, key
from ppl_models.reading.numbers import Cells, Decimal, habit, looks_numeric, whole_numbers
from ppl_models.reading.records import present

INDEX_NAME = re.compile(r"|Unnamed: \d+|index|level_0|__index_level_\d+__|\.\.\.\d+|#")
ID_NAME = re.compile(r"(^|[\W_])(?i:id)$|[a-z]I[dD]$")


def _is_row_number(column: pl.Series) -> bool:
    if column.dtype == pl.String:
        return column.str.contains(r"^\s*[0-9]*\s*$").all()
    return column.dtype.is_integer()


def _plainly_typed(column: pl.Series) -> pl.Series | Cells:
    """A column of text as whole numbers, truth values or text, or its cells if they may be other numbers."""
    if column.dtype != pl.String:
        return column
    if not ID_NAME.search(column.name):
        if (numbers := whole_numbers(column)) is not None:
            return numbers
        if (values := present(column)).count() and values.str.contains(r"^(?i:true|false)$").all():
            return values.str.to_lowercase() == "true"
        if looks_numeric(column):
            return Cells(column)
    return _tidy(column)


def _tidy(column: pl.Series) -> pl.Series:
    return column.str.strip_chars().str.normalize("NFC").replace("", None)


def _inferred(columns: list[pl.Series], decimal: Decimal | None, counts: Counter[str]) -> Iterator[pl.Series]:
    """Columns of text as numbers or truth values, if they certainly are such. Ids and `007` stay text."""
    typed = [_plainly_typed(column) for column in columns]
    mark = decimal or habit(cells for cells in typed if isinstance(cells, Cells))
    for column, cells in zip(columns, typed):
        if not isinstance(cells, Cells):
            yield cells
        elif (numbers := cells.numbers(mark, chosen=decimal is not None)) is None:
            yield _tidy(column)
        else:
            counts["error_cells"] += cells.errors
            yield numbers


def extra_columns(
    columns: Iterable[pl.Series], typed: bool, decimal: Decimal | None, counts: Counter[str]
) -> list[pl.Series]:
    """All but row numbers and private fields."""
    named = [c for c in columns if not (INDEX_NAME.fullmatch(c.name) and _is_row_number(c))]
    public = [column for column in named if not privacy.is_private(column)]
    counts["private_columns"] += len(named) - len(public)
    extras = []
    for column in map(privacy.without_addresses, public if typed else _inferred(public, decimal, counts)):
        clashes = key(column.name) in map(key, SCHEMA) or column.name.startswith(("_", "^", "*"))
        extras.append(column.alias(f"source_{column.name}") if clashes else column)
    return extras

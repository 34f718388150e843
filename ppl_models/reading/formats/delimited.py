"""Rows of cells under a header: CSV and its kin, and workbooks."""

import csv
import io
import re
from collections import Counter
from collections.abc import Iterable, Iterator
from itertools import batched, chain, islice
from typing import Any

import polars as pl
from python_calamine import CalamineError, CalamineWorkbook

from ppl_models.errors import InputError
from ppl_models.reading.columns import KNOWN, Chosen, candidates, header_score, key
from ppl_models.reading.limits import MAX_DOCUMENT, MAX_RECORD, too_large
from ppl_models.reading.records import BATCH_ROWS, Table, as_text, check_width, text_column
from ppl_models.reading.sources import Source

type Row = tuple[int, list[str]]  # its line or row number, and its cells

HEADER_ROWS = 50
FIRST_ROWS = 5
NUMERIC = re.compile(r"\W{0,3}\d")
NO_WORDS = re.compile(r"(?i)[\s#–—-]*|[(\[].{0,20}[)\]]|n/a|id|no\.|name|text|string|units?:?")
UNIT_SEPARATOR = "\x1f"  # splits nothing, for a file of one column


def _filled(cells: list[str]) -> int:
    return sum(bool(cell.strip()) for cell in cells)


def _header_rank(cells: list[str], chosen: Chosen) -> tuple[int, bool]:
    return header_score(cells, chosen), _filled(cells) > 1


def _find_header(rows: list[list[str]], chosen: Chosen) -> int:
    """The first row to name most fields; titles may stand above it. Else the first with several cells."""
    best = max(range(len(rows)), key=lambda row: _header_rank(rows[row], chosen))
    # A single match may be a cell of data that happens to read "comment".
    if header_score(rows[best], chosen) < 2:
        return next((row for row in range(best) if _filled(rows[row]) >= max(2, _filled(rows[best]))), best)
    return best


def _column_names(name: str, header: list[str]) -> list[str]:
    check_width(name, len(header))
    names: list[str] = []
    for position, cell in enumerate(cell.strip() for cell in header):
        if cell in names and key(cell) in KNOWN:
            raise InputError(f"{name}: two columns are named {cell!r}. Rename one.")
        names.append(f"{cell} ({position + 1})" if cell in names else cell or f"Unnamed: {position}")
    return names


def _even_rows(
    name: str, rows: Iterable[Row], header: list[str], counts: Counter[str]
) -> Iterator[list[str]]:
    width, named, short, number = len(header), _filled(header), [], 0
    for number, cells in rows:
        if cells == header and width > 1:
            counts["repeated_headers"] += 1
            continue
        if len(cells) > width and _filled(cells[width:]):
            raise InputError(
                f"{name}, line {number}: {len(cells)} cells under a header of {width}. "
                "Put quotes around text that holds the separator."
            )
        if len(cells) < named:
            short.append(number)
        yield cells + [""] * (width - len(cells))
    if short == [number]:
        raise InputError(
            f"{name}, line {number}: the last row has too few cells. "
            "Remove it, or if the file is truncated, export it again."
        )
    counts["short_rows"] += len(short)


def _batches(name: str, rows: Iterable[Row], chosen: Chosen, counts: Counter[str]) -> Iterator[pl.DataFrame]:
    rows = (row for row in rows if any(map(str.strip, row[1])))
    top = list(islice(rows, HEADER_ROWS))
    if not top:
        return
    above = _find_header([cells for _, cells in top], chosen)
    header = top[above][1]
    names = _column_names(name, header)
    counts["rows_above_header"] += sum(_filled(cells) >= _filled(header) for _, cells in top[:above])
    yield pl.DataFrame(schema=dict.fromkeys(names, pl.String))
    body = top[above + 1 :]
    if len(body) > 1 and _is_units(names, body[0][1], body[1][1], chosen):
        counts["rows_of_units"] += 1
        del body[0]
    # The first batch is small, for it may show that the table holds no messages.
    even = _even_rows(name, chain(body, rows), header, counts)
    for batch in chain(batched(islice(even, FIRST_ROWS), FIRST_ROWS), batched(even, BATCH_ROWS)):
        yield pl.DataFrame([text_column(column, cells, counts) for column, cells in zip(names, zip(*batch))])


def _is_units(names: list[str], cells: list[str], next_cells: list[str], chosen: Chosen) -> bool:
    """Whether the row under the header has no number and no message, and a word or a sign above a number."""
    fields = {
        name for field in ("id", "author", "title", "text") for name in candidates(names, field, chosen)[:1]
    }
    if any(
        NUMERIC.match(cell) or (name in fields and not NO_WORDS.fullmatch(cell))
        for name, cell in zip(names, cells)
    ):
        return False
    return bool(fields) and any(
        unit.strip() and NUMERIC.match(below) for unit, below in zip(cells, next_cells)
    )


def _separator(source: Source, chosen: Chosen, separators: str) -> str:
    """The one that splits an early line into the most names of fields."""
    lines = [line[:100_000] for line in source.head_text.splitlines() if line.strip()][:HEADER_ROWS]
    splits = (
        (row, separator, line.split(separator)) for row, line in enumerate(lines) for separator in separators
    )
    score, _, width, separator = max(
        ((header_score(cells, chosen), -row, len(cells), separator) for row, separator, cells in splits),
        default=(0, 0, 0, ","),
    )
    return UNIT_SEPARATOR if score and width == 1 else separator


def _is_unquoted(source: Source, separator: str) -> bool:
    """Tab-separated files often use no quoting at all, and then a text may start with a quotation mark."""
    lines = [line for line in source.head_text.split("\n")[:-1] if separator in line]
    stray = re.compile(r'(?:^|\t)"(?!(?:[^"]|"")*+"(?:\t|$))')
    even = len({line.count(separator) for line in lines}) == 1 and len(
        lines
    ) >= source.head_text.strip().count("\n")
    return separator == "\t" and even and any(stray.search(line) for line in lines)


def _text_rows(source: Source, chosen: Chosen, separators: str) -> Iterator[Row]:
    csv.field_size_limit(max(MAX_RECORD, csv.field_size_limit()))
    separator = _separator(source, chosen, separators)
    quoting: Any = csv.QUOTE_NONE if _is_unquoted(source, separator) else csv.QUOTE_MINIMAL
    spaced = separator != "\t" and f"{separator} " in source.head_text.lstrip().partition("\n")[0]
    reader = csv.reader(
        source.lines(), delimiter=separator, quoting=quoting, skipinitialspace=spaced, strict=True
    )
    start = 1
    try:
        for cells in reader:
            yield start, cells
            start = reader.line_num + 1
    except csv.Error as error:
        place = f"{source}, line {start}"
        if "field limit" in str(error):
            raise InputError(
                too_large(place, "a cell", MAX_RECORD, "Check for an unclosed quote.")
            ) from error
        if "end of data" in str(error):
            raise InputError(
                f"{place}: a quote is never closed. Close it, or if the file is truncated, export it again."
            ) from error
        raise InputError(
            f'{place}: a quoted cell goes on after its closing quote. Write a quote inside one as "".'
        ) from error


def text_tables(source: Source, chosen: Chosen, separators: str = ",;\t|") -> list[Table]:
    batches = _batches(str(source), _text_rows(source, chosen, separators), chosen, source.counts)
    return [Table(str(source), batches, "csv", named=source.named)]


def workbook_tables(source: Source, chosen: Chosen) -> Iterator[Table]:
    """A table for each sheet."""
    with source.binary() as stream:
        content = stream.read(MAX_DOCUMENT + 1)
    if len(content) > MAX_DOCUMENT:
        raise InputError(too_large(str(source), "the workbook", MAX_DOCUMENT, "Save it as CSV."))
    try:
        workbook = CalamineWorkbook.from_filelike(io.BytesIO(content))
        for sheet in workbook.sheet_names:
            name = f"{source}, sheet {sheet}"
            cells = workbook.get_sheet_by_name(sheet, load_merged_cells=False).to_python(
                skip_empty_area=False
            )
            rows = enumerate(([as_text(cell) or "" for cell in row] for row in cells), start=1)
            yield Table(name, _batches(name, rows, chosen, source.counts), "excel", named=False)
    except CalamineError as error:
        raise InputError(
            f"{source}: not a readable workbook ({error}). Save it again, without a password."
        ) from error

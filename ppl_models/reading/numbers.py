"""Numbers as spreadsheets save them: grouped, with a decimal comma, or with a sign of percent or currency."""

from collections.abc import Iterable
from enum import Enum

import polars as pl

from ppl_models.reading.records import present

# A formula's error, in any language, and the dashes and marks that stand for no value.
ERROR_CELL = r"^(?:#[A-ZÄÖÜ¡¿][A-ZÄÖÜ/0_.]*[!?]?|#{3,}|Err:[0-9]+|[-–—?.]+|-?(?i:inf(?:inity)?))$"
CURRENCY = r"(?:[A-Z]{0,2}\p{Sc}|USD|EUR|GBP|CHF|kr\.?|zł|Kč)"
PLAIN = r"^-?(?:0|[1-9][0-9]{0,17})$"
PLAIN_FRACTION = r"^-?(?:0|[1-9][0-9]{0,17})(?:\.[0-9]+)?$"
SCALES = {"%": 0.01, "K": 1e3, "k": 1e3, "M": 1e6}
SAMPLE = 200


class Decimal(Enum):
    """The mark before a number's fraction. The other one groups thousands."""

    POINT = "point"
    COMMA = "comma"

    @property
    def marks(self) -> tuple[str, str]:
        return (".", ",") if self is Decimal.POINT else (",", ".")


def _bare(values: pl.Series) -> pl.Series:
    """Without currencies and spaces, and with one spelling of the minus sign."""
    return (
        values.str.normalize("NFKC")
        .str.replace_all(rf"^'|{CURRENCY}", "")
        .str.strip_chars()
        .str.replace(r"^(?:\((.*)\)|[−–-] ?(.*)|(.*[0-9])-)$", "-${1}${2}${3}")
        .str.replace(r" ([%KkM])$", "${1}")
    )


def _read(bare: pl.Series, decimal: Decimal) -> pl.Series:
    """Each cell as a number, or null. Leading zeros and twenty digits are those of a code, not a number."""
    mark, group = decimal.marks
    whole = rf"0|[1-9][0-9]{{0,17}}|[1-9][0-9]{{0,2}}(?:[{group} '’][0-9]{{2,3}})*[{group} '’][0-9]{{3}}"
    pattern = rf"^[+-]?(?:{whole})?(?:[{mark}][0-9]+)?(?:[eE][+-][0-9]+)?[%KkM]?$"
    fits = bare.str.contains(pattern)
    if bare.filter(fits).str.contains(PLAIN_FRACTION if mark == "." else PLAIN).all():
        return bare.set(~fits, None).cast(pl.Float64)
    digits = (
        pl.first().str.replace_all(f"[{group} '’%KkM]", "").str.replace(",", ".").cast(float, strict=False)
    )
    scale = pl.first().str.tail(1).replace_strict(SCALES, default=1.0)
    scaled = pl.when(scale < 1).then((digits / 100).round_sig_figs(15)).when(scale > 1)
    number = scaled.then((digits * scale).round(6)).otherwise(digits)
    return bare.to_frame().select(pl.when(fits).then(number)).to_series()


class Cells:
    """A column of text, read with each decimal mark. `fitting` has the readings that take in every cell."""

    def __init__(self, column: pl.Series) -> None:
        values = present(column)
        self.values = values.set(values.str.contains(ERROR_CELL), None)
        self.errors = values.count() - self.values.count()
        self.bare = self.values if self.values.str.contains(PLAIN_FRACTION).all() else _bare(self.values)
        self.readings = {decimal: _read(self.bare, decimal).alias(column.name) for decimal in Decimal}
        size = self.values.count()
        self.fitting = [decimal for decimal, read in self.readings.items() if size and read.count() == size]

    def _settled(self, decimal: Decimal | None, chosen: bool) -> Decimal | None:
        point, comma = self.readings.values()
        if len(self.fitting) < 2 or point.equals(comma):
            return next(iter(self.fitting), None)
        if chosen:
            return decimal
        marked = self.bare.filter(point != comma)
        mark = Decimal.COMMA if "," in marked[0] else Decimal.POINT
        beside_whole_numbers = len(marked) < self.values.count()
        if decimal is None:
            return None if beside_whole_numbers or mark is Decimal.COMMA else Decimal.POINT
        # Whatever writes 12 writes 1.25, so the 1.250 beside it is no fraction, whatever other columns hold.
        padded = decimal is mark and beside_whole_numbers and marked.str.ends_with("0").any()
        return None if padded else decimal

    def numbers(self, decimal: Decimal | None = None, chosen: bool = False) -> pl.Series | None:
        """The numbers, if every cell is certainly one. `decimal` is the caller's choice, or the table's habit."""
        if (settled := self._settled(decimal, chosen)) is None:
            return None
        numbers, percent = self.readings[settled], self.bare.str.ends_with("%")
        if percent.any() and (numbers.filter(~percent).abs() > 1).any():
            return None
        if self.bare.str.contains("[KkM]$").all() and not self.bare.str.contains("[.,]").any():
            return None  # 4K and 8K are labels
        is_whole = ((numbers == numbers.round()) & (numbers.abs() < 2**53)).all() and not percent.any()
        return numbers.cast(pl.Int64) if is_whole else numbers


def looks_numeric(column: pl.Series) -> bool:
    """Whether many of the first cells are digits with a few other signs. It spares a pass over prose."""
    head = present(column.drop_nulls().head(SAMPLE)).drop_nulls()
    head = head if len(head) else present(column).drop_nulls().head(SAMPLE)
    numeric = head.str.contains(r"^\D{0,5}\d[\d\s.,'’eE+-]*\D{0,5}$").sum()
    return 2 * numeric >= max(1, len(head) - head.str.contains(ERROR_CELL).sum())


def whole_numbers(column: pl.Series) -> pl.Series | None:
    """The commonest case, quickly and with every digit of a long number."""
    values = present(column)
    return values.cast(pl.Int64) if values.count() and values.str.contains(PLAIN).all() else None


def habit(columns: Iterable[Cells]) -> Decimal | None:
    """The decimal mark of a table's columns, if those that show one agree."""
    shown = {column.fitting[0] for column in columns if len(column.fitting) == 1}
    return shown.pop() if len(shown) == 1 else None


def why_not_numbers(column: pl.Series) -> str | None:
    """For a column of text that is mostly numbers, a sentence that names the cell in the way, and the remedy."""
    if column.dtype != pl.String or not looks_numeric(column):
        return None
    cells = Cells(column)
    best = max(cells.readings.values(), key=pl.Series.count)
    point, comma = cells.readings.values()
    stray = best.is_null() & cells.values.is_not_null()
    if 2 * best.count() <= cells.values.count() or cells.values.filter(stray).str.contains("^[0-9]+$").any():
        return None
    if stray.any():
        rows, fault = stray, "is not written as its other numbers are. Mend or empty that cell."
    elif cells.numbers() is not None:
        return None
    elif (point != comma).any():
        rows, fault = (
            point != comma,
            "may be a fraction or thousands. Pass --decimal point or --decimal comma.",
        )
    elif (percent := cells.bare.str.ends_with("%")).any():
        rows, fault = (
            ~percent & (best.abs() > 1),
            "lacks the % of its other numbers. Mend or empty that cell.",
        )
    else:
        return None
    row = rows.arg_true()[0]
    return f"column {column.name!r}, record {row + 1}: {column[row][:40]!r} {fault}"

"""Users' text made safe to show, and frames as aligned text. It imports nothing heavy, for the command's sake."""

import re
import unicodedata
from collections.abc import Callable
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    import polars as pl

# XML cannot hold most of these, even escaped, and the rest would reorder the text around them.
_UNPRINTABLE = re.compile("[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069\ufffe\uffff]")
# Text from a forum must not move the cursor, recolour the terminal or reverse the line.
_CONTROL = re.compile("[\x00-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069]")


def visible(text: str) -> str:
    """Without control characters, other than tabs and new lines."""
    return _UNPRINTABLE.sub("", text)


def short(text: str, width: int) -> str:
    """On one line, of at most `width` characters."""
    line = " ".join(filter(None, map(visible, text.split())))
    return line if len(line) <= width else line[: width - 1].rstrip() + "…"


def printable(text: str) -> str:
    """On one line, with its control characters written as escapes."""
    return _CONTROL.sub(lambda match: " " if match[0] in "\t\n\r" else ascii(match[0])[1:-1], text)


def aligned(cells: list[str], right: bool = False) -> list[str]:
    """Padded to one width on a terminal."""
    widths = [_width(cell) for cell in cells]
    widest = max(widths, default=0)
    gaps = (" " * (widest - width) for width in widths)
    return [gap + cell if right else cell + gap for gap, cell in zip(gaps, cells)]


def _width(text: str) -> int:
    marks = sum(unicodedata.category(character) in ("Mn", "Me", "Cf") for character in text)
    return len(text) - marks + sum(unicodedata.east_asian_width(character) in "WF" for character in text)


def table_lines(frame: "pl.DataFrame", cell: Callable[[Any], str]) -> list[str]:
    """The header and every row, with numbers set to the right."""
    columns = (
        aligned([cell(value) for value in (column.name, *column.to_list())], column.dtype.is_numeric())
        for column in frame
    )
    return ["  ".join(row).rstrip() for row in zip(*columns)]


def without_empty_columns(frame: "pl.DataFrame") -> "pl.DataFrame":
    return frame.select(column for column in frame if column.null_count() < len(frame))

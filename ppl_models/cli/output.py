"""Printing results, for people or as JSON."""

import argparse
import json
import math
import re
import unicodedata
from collections.abc import Iterator, Mapping
from datetime import date
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    import polars as pl

# Text from a forum must not move the cursor, recolour the terminal or reverse the line.
CONTROL = re.compile("[\x00-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069]")


def add_json_option(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--json", action="store_true", help="print one JSON value and nothing else")


def printable(text: str) -> str:
    """The text on one line, with its control characters written as escapes."""
    return CONTROL.sub(lambda match: " " if match[0] in "\t\n\r" else ascii(match[0])[1:-1], text)


def _plain(value: Any) -> Any:
    if hasattr(value, "tolist"):
        value = value.tolist()
    if isinstance(value, Mapping):
        return {str(name): _plain(item) for name, item in value.items()}
    if isinstance(value, list | tuple):
        return [_plain(item) for item in value]
    if isinstance(value, float) and not math.isfinite(value):
        return None
    return value.isoformat() if isinstance(value, date) else value


def _cell(value: Any) -> str:
    if isinstance(value, float):
        return f"{value:.1f}" if 1000 <= abs(value) < 1e12 else f"{value:.4g}"
    if isinstance(value, list | tuple):
        return ", ".join(map(_cell, value))
    return "" if value is None else printable(str(value))


def _width(text: str) -> int:
    marks = sum(unicodedata.category(character) in ("Mn", "Me", "Cf") for character in text)
    return len(text) - marks + sum(unicodedata.east_asian_width(character) in "WF" for character in text)


def _aligned(cells: list[str], right: bool) -> list[str]:
    widths = [_width(cell) for cell in cells]
    widest = max(widths, default=0)
    gaps = (" " * (widest - width) for width in widths)
    return [gap + cell if right else cell + gap for gap, cell in zip(gaps, cells)]


def _print_columns(columns: list[list[str]]) -> None:
    for row in zip(*columns):
        print("  ".join(row).rstrip())


def _print_json(value: Any) -> None:
    print(json.dumps(_plain(value), default=str))


def print_rows(frame: "pl.DataFrame", args: argparse.Namespace) -> None:
    """Every row of a frame, in aligned columns or as a list of objects."""
    if args.json:
        return _print_json(frame.to_dicts())
    _print_columns(
        [
            _aligned([_cell(v) for v in [column.name, *column.to_list()]], column.dtype.is_numeric())
            for column in frame
        ]
    )


def _lines(value: Mapping[str, Any], indent: str = "") -> Iterator[tuple[str, str]]:
    for name, item in value.items():
        if not isinstance(item, Mapping):
            yield indent + _cell(name), _cell(item)
        elif item:
            yield indent + _cell(name), ""
            yield from _lines(item, indent + "  ")


def print_value(value: Mapping[str, Any], args: argparse.Namespace) -> None:
    """A mapping, a name and a value a line with inner mappings indented, or as one object."""
    if args.json:
        return _print_json(value)
    lines = list(_lines(value))
    _print_columns([_aligned([name for name, _ in lines], right=False), [text for _, text in lines]])

"""Printing results, for people or as JSON."""

import argparse
import json
import math
from collections.abc import Iterator, Mapping
from datetime import date
from typing import TYPE_CHECKING, Any

from ppl_models.text import aligned, printable, table_lines

if TYPE_CHECKING:
    import polars as pl


# Stands for the options of a command that has no --json.
AS_TEXT = argparse.Namespace(json=False)


def add_json_option(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--json", action="store_true", help="print one JSON value and nothing else")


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


def _print_json(value: Any) -> None:
    print(json.dumps(_plain(value), default=str))


def print_rows(frame: "pl.DataFrame", args: argparse.Namespace) -> None:
    """Every row of a frame, in aligned columns or as a list of objects."""
    if args.json:
        return _print_json(frame.to_dicts())
    for line in table_lines(frame, _cell):
        print(line)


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
    for name, (_, text) in zip(aligned([name for name, _ in lines]), lines):
        print(f"{name}  {text}".rstrip())

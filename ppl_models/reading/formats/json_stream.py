"""The values in a JSON or JSON Lines file, with every number left as the text that spells it."""

import json
import re
from collections.abc import Iterator
from itertools import chain
from operator import methodcaller
from typing import Any

from ppl_models.errors import InputError
from ppl_models.reading.limits import MAX_DOCUMENT, MAX_NESTING, too_large
from ppl_models.reading.sources import Source

# The standard parser, unlike the faster ones, accepts half of an emoji.
DECODER = json.JSONDecoder(
    parse_int=str, parse_float=methodcaller("removesuffix", ".0"), parse_constant=lambda _: None, strict=False
)
ASSIGNMENT = re.compile(r"window\.YTD\.[\w.]+\s*=\s*")  # Twitter's archive wraps its JSON as a script
NEXT_VALUE = re.compile(r"[^\s\0]")  # some of Pushshift's dumps have null bytes between records


class _Unfinished(InputError):
    """The text ends inside a value."""


def _values_in(source: Source, text: str, first_line: int) -> Iterator[Any]:
    position = wrapped.end() if first_line == 1 and (wrapped := ASSIGNMENT.match(text)) else 0
    try:
        while start := NEXT_VALUE.search(text, position):
            value, position = DECODER.raw_decode(text, start.start())
            yield value
    except json.JSONDecodeError as error:
        text = text.rstrip()
        place = f"{source}, line {first_line + min(error.lineno - 1, text.count('\n'))}"
        if error.pos >= len(text) or error.msg.startswith("Unterminated"):
            raise _Unfinished(
                f"{place}: the JSON stops short. If the file is truncated, download or export it again."
            ) from error
        raise InputError(
            f"{place}: not valid JSON at column {error.colno} ({error.msg}). Mend or remove the record."
        ) from error
    except RecursionError as error:
        raise InputError(
            f"{source}, line {first_line}: the JSON is nested over {MAX_NESTING:,} deep. "
            "List the replies flat, with parent ids."
        ) from error


def _whole(source: Source, lines: Iterator[str]) -> str:
    kept, size = [], 0
    for line in lines:
        if (size := size + len(line)) > MAX_DOCUMENT:
            raise InputError(too_large(str(source), "the JSON", MAX_DOCUMENT, "Write it as JSON Lines."))
        kept.append(line)
    return "".join(kept)


def _only_value(line: str) -> Any:
    """The commonest line of a dump, quickly. Any other is left to the code that can say what is wrong with it."""
    try:
        value, end = DECODER.raw_decode(line)
    except (ValueError, RecursionError):
        return None
    return value if end == len(line) - 1 and line[end] == "\n" else None


def values(source: Source) -> Iterator[Any]:
    """Stream a value a line; if the first is not whole on its line, the file is one document."""
    lines, streaming = source.lines(MAX_DOCUMENT), False
    for number, line in enumerate(lines, start=1):
        if streaming and line.startswith("{") and (value := _only_value(line)) is not None:
            yield value
            continue
        try:
            for value in _values_in(source, line, number):
                streaming = True
                yield value
        except _Unfinished:
            if streaming:
                raise
            yield from _values_in(source, _whole(source, chain([line], lines)), number)


def objects(source: Source) -> Iterator[dict[str, Any]]:
    """Each outermost object, in arrays or not."""
    for value in values(source):
        stack = [value]
        while stack:
            if isinstance(item := stack.pop(), dict):
                yield item
            elif isinstance(item, list):
                stack.extend(reversed(item))

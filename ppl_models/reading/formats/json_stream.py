"""The values in a JSON or JSON Lines file, with every number left as the text that spells it."""

import json
import re
from collections.abc import Iterator
from itertools import chain
from typing import Any

from ppl_models.errors import InputError
from ppl_models.reading.limits import MAX_DOCUMENT, MAX_NESTING, too_large
from ppl_models.reading.sources import Source

# The standard parser, unlike the faster ones, accepts half of an emoji.
DECODER = json.JSONDecoder(parse_int=str, parse_float=str, parse_constant=lambda _: None, strict=False)
NEXT_VALUE = re.compile(r"[^\s\0]")


def _values_in(source: Source, text: str, first_line: int) -> Iterator[Any]:
    position = 0
    try:
        while start := NEXT_VALUE.search(text, position):
            value, position = DECODER.raw_decode(text, start.start())
            yield value
    except json.JSONDecodeError as error:
        cut = error.pos >= len(text.rstrip()) or error.msg.startswith("Unterminated")
        line = first_line + min(error.lineno - 1, text.rstrip().count("\n"))
        cause = "the JSON stops short" if cut else f"not valid JSON at column {error.colno} ({error.msg})"
        remedy = (
            "If the file is truncated, download or export it again." if cut else "Mend or remove the record."
        )
        raise InputError(f"{source}, line {line}: {cause}. {remedy}") from error
    except RecursionError as error:
        raise InputError(
            f"{source}, line {first_line}: the JSON is nested over {MAX_NESTING:,} deep. List replies flat, with parent ids."
        ) from error


def _whole(source: Source, lines: Iterator[str]) -> str:
    kept, size = [], 0
    for line in lines:
        if (size := size + len(line)) > MAX_DOCUMENT:
            raise InputError(
                too_large(str(source), "the JSON document", MAX_DOCUMENT, "Write it as JSON Lines.")
            )
        kept.append(line)
    return "".join(kept)


def values(source: Source) -> Iterator[Any]:
    """Stream a value a line; if the first line is not whole by itself, the file is one document."""
    lines = source.lines(MAX_DOCUMENT)
    for number, line in enumerate(lines, start=1):
        try:
            first = list(_values_in(source, line, number))
        except InputError:
            yield from _values_in(source, _whole(source, chain([line], lines)), number)
            return
        if first:
            yield from first
            break
    else:
        return
    for later, line in enumerate(lines, start=number + 1):
        yield from _values_in(source, line, later)


def objects(source: Source, *nested: str) -> Iterator[dict[str, Any]]:
    """Each object, in arrays or not, followed by those nested under the given keys."""
    for value in values(source):
        stack = [value]
        while stack:
            item = stack.pop()
            if isinstance(item, list):
                stack.extend(reversed(item))
            elif isinstance(item, dict):
                stack.extend(item[key] for key in nested if key in item)
                yield item

"""The values and conditions that descriptions are written in, compiled to functions of a record.

docs/data.md gives the notation. Nothing in a description is run as code.
"""

import re
from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple

from ppl_models.reading.records import Record, as_text, unboxed

FALSE = ("0", "false", "False", "FALSE")
FACTS = ("file", "folder", "directory", "start", "root")
STEP = re.compile(r"\((?P<named_by>[^()]+)\)|(?P<key>[^.\[]+)(?:\[(?P<field>[^=]+)=(?P<wanted>[^\]]*)\])?")


class Place(NamedTuple):
    """Where an object lies: in which file, under which keys, and inside which object and message."""

    facts: Mapping[str, str]
    at: str = ""
    outer: Record | None = None
    outside: "Place | None" = None
    parent: str | None = None
    private: bool = False


type Getter = Callable[[Record, Place], Any]


class Expression(NamedTuple):
    """A function of a record, with the paths that its value comes from, and those that it only tests."""

    get: Getter
    paths: tuple[str, ...] = ()
    tested: tuple[str, ...] = ()
    key: str | None = None  # the record's key, if the value is just what lies there


def single(value: Any) -> str | None:
    """A value as one cell: a list of labels with commas, and an object as nothing."""
    value = unboxed(value, spans=True)
    if isinstance(value, list):
        return ", ".join(filter(None, map(single, value))) or None
    return None if isinstance(value, dict) else as_text(value)


def _step(value: Any, key: str) -> Any:
    if type(value) is dict:
        return value.get(key)
    return [part.get(key) for part in value if type(part) is dict] or None if type(value) is list else None


def _descent(text: str) -> Callable[[Record, Record], Any]:
    """From an object down a path. A key in parentheses is the value of that key in the record."""
    steps = [match.group("named_by", "key", "field", "wanted") for match in STEP.finditer(text)]
    first = steps[0][1] if steps else text

    def descend(start: Record, item: Record) -> Any:
        value: Any = start
        if first is None or first in start:
            for named_by, key, field, wanted in steps:
                value = _step(value, key or str(item.get(named_by)))
                if field:
                    parts = value if type(value) is list else [value]
                    value = [part for part in parts if single(_step(part, field)) == wanted] or None
                if value is None:
                    break
            else:
                return value
        return start.get(text)  # a table spells the whole path as one name

    return descend


def _path(text: str) -> Expression:
    """What lies at a path, whatever its type."""
    name = text[1:]
    if text in ("$at", "$parent"):
        return Expression(lambda item, place: getattr(place, name))
    if text.startswith("$") and name in FACTS:
        return Expression(lambda item, place: place.facts.get(name))
    if not text.startswith("^"):
        if not re.search(r"[.\[(]", text):
            return Expression(lambda item, place: item.get(text), (text,))
        descend = _descent(text)
        return Expression(lambda item, place: descend(item, item), (text,))
    descend = _descent(name)

    def nearest(item: Record, place: Place | None) -> Any:
        while place is not None:
            if place.outer is not None and (value := descend(place.outer, item)) is not None:
                return value
            place = place.outside
        return None

    return Expression(nearest, (text,))


def _joined(get: Getter, parts: Sequence[Expression], tests: Sequence[Expression] = ()) -> Expression:
    tested = [path for part in (*parts, *tests) for path in part.tested]
    tested += [path for test in tests for path in test.paths]
    return Expression(get, tuple(path for part in parts for path in part.paths), tuple(tested))


def _first(parts: Sequence[Expression]) -> Expression:
    getters = [part.get for part in parts]

    def first(item: Record, place: Place) -> str | None:
        found = None
        for get in getters:
            if cell := get(item, place):
                return cell
            found = found if cell is None else cell
        return found

    return parts[0] if len(parts) == 1 else _joined(first, parts)


def _cell(text: str) -> Expression:
    path = _path(text)
    if not path.paths:  # a fact about the place, which is text already
        return path
    at_path = path.get

    def at_key(item: Record, place: Place) -> str | None:
        found = item.get(text)
        return found if type(found) is str or found is None else single(found)

    def below(item: Record, place: Place) -> str | None:
        found = at_path(item, place)
        return found if type(found) is str or found is None else single(found)

    return path._replace(get=at_key, key=text) if text.isidentifier() else path._replace(get=below)


def _template(text: str) -> Expression:
    layout = re.sub(r"\{[^{}]*\}", "{}", text)
    parts = [_value(part) for part in re.findall(r"\{([^{}]*)\}", text)]
    layout.format(*parts)  # refuses a stray brace now, rather than at the first record

    def filled(item: Record, place: Place) -> str | None:
        cells = [part.get(item, place) for part in parts]
        return layout.format(*cells) if all(cells) else None

    return _joined(filled, parts[::-1])  # the last part says most of what the value is


def _value(text: str) -> Expression:
    text, conditional, test = text.partition(" if ")
    if conditional:
        inner, holds = _value(text), condition(test)
        return _joined(lambda *at: inner.get(*at) if holds.get(*at) else None, [inner], [holds])
    paths, searched, pattern = text.partition(" ~ ")
    if "{" in paths:
        return _template(text)
    found = _first([_cell(path.strip()) for path in paths.split(" | ")])
    if not searched:
        return found
    regex = re.compile(pattern)
    if regex.groups > 1:
        raise ValueError("a pattern may have one group at most")

    def matches(item: Record, place: Place) -> str | None:
        cell = found.get(item, place)
        return ", ".join(regex.findall(cell)) or None if cell else None

    return _joined(matches, [found])


def value(alternatives: str | Sequence[str]) -> Expression:
    """The first alternative that a record fills, as text."""
    texts = [alternatives] if isinstance(alternatives, str) else alternatives
    return _first([_value(text) for text in texts if text])


def _term(text: str) -> Expression:
    if match := re.fullmatch(r"(.+?) (!?)= (.*)", text, re.DOTALL):
        cell, negated, regex = _value(match[1]), bool(match[2]), re.compile(match[3], re.DOTALL)
        get, whole = cell.get, regex.fullmatch
        return _joined(lambda item, place: (whole(get(item, place) or "") is None) == negated, [cell])
    if text.startswith("has "):
        key = text.removeprefix("has ")
        return Expression(lambda item, place: key in item, (key,))
    if text.startswith("!"):
        opposite = _term(text[1:])
        return _joined(lambda item, place: not opposite.get(item, place), [opposite])
    found = _value(text) if " ~ " in text or " | " in text else _path(text)
    get = found.get
    return _joined(lambda item, place: bool(cell := get(item, place)) and cell not in FALSE, [found])


def _short_circuit(parts: Sequence[Expression], decisive: bool) -> Expression:
    """Any of the parts if `decisive` is true, and all of them otherwise."""
    getters = [part.get for part in parts]

    def holds(item: Record, place: Place) -> bool:
        for get in getters:
            if get(item, place) is decisive:
                return decisive
        return not decisive

    return parts[0] if len(parts) == 1 else _joined(holds, parts)


def condition(alternatives: str | Sequence[str]) -> Expression:
    """Whether a record meets all the terms of any alternative."""
    texts = [alternatives] if isinstance(alternatives, str) else alternatives
    each = [_short_circuit([_term(term) for term in text.split(" & ")], False) for text in texts if text]
    return _short_circuit(each, True)

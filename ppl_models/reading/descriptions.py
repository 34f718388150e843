"""Descriptions of platforms: those in `platforms/`, and a user's own. docs/data.md lists their keys."""

import os
import re
import tomllib
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from enum import Enum
from functools import cache, cached_property
from pathlib import Path
from typing import Any

from ppl_models.errors import InputError
from ppl_models.reading.columns import SCHEMA
from ppl_models.reading.expressions import Expression, condition, value


class Mark(Enum):
    """What a record may be instead of a message to read as it stands. The first that holds decides."""

    PRIVATE = "private"
    NOTICE = "notice"
    DELETED = "deleted"
    HIDDEN = "hidden"


TEXTS = (str, list)
KIND_KEYS: dict[str, type | tuple[type, ...]] = {
    **dict.fromkeys([*SCHEMA, *(mark.value for mark in Mark), "when", "author_id", "site", "inside"], TEXTS),
    **{"columns": dict, "keep": str, "html": bool, "copy": bool},
}
PLATFORM_KEYS: dict[str, type | tuple[type, ...]] = {
    **dict.fromkeys(["recognise", "header", "markup", "unknown_authors"], TEXTS),
    **{"records": list, "absent": dict, "beside": str, "side_files": str, "xml_depth": int},
    **{"files_apart": bool, "relative_dates": bool},
}


@dataclass(frozen=True)
class Kind:
    """One kind of record, such as a platform's posts or its comments."""

    when: Expression | None
    fields: dict[str, Expression]
    columns: dict[str, Expression]
    marks: dict[Mark, Expression]
    inside: list[str]
    keep: str
    html: bool
    copy: bool


def _listed(entry: str | list[str]) -> list[str]:
    return [entry] if isinstance(entry, str) else entry


class Platform:
    """A description. Each part is compiled when it is first used, for most are only asked to recognise a file."""

    def __init__(self, name: str, entries: Mapping[str, Any], own: bool = False) -> None:
        self.name, self.entries, self.own = name, entries, own
        self.beside: str | None = entries.get("beside")
        self.xml_depth: int = entries.get("xml_depth", 1)
        self.files_apart: bool = entries.get("files_apart", False)
        self.relative_dates: bool = entries.get("relative_dates", False)
        self.unknown_authors = set(_listed(entries.get("unknown_authors", [])))

    def _compiled[T](self, compile_: Callable[[Any], T], name: str, entry: Any) -> T:
        try:
            return compile_(entry)
        except (ValueError, TypeError, AttributeError, IndexError, re.error) as error:
            raise InputError(f"{self.name}: cannot read {name} = {entry!r} ({error}). Mend it.") from error

    @cached_property
    def recognise(self) -> Expression:
        return self._compiled(condition, "recognise", self.entries.get("recognise", []))

    @cached_property
    def header(self) -> Expression:
        return self._compiled(condition, "header", self.entries.get("header", []))

    @cached_property
    def markup(self) -> re.Pattern[str] | None:
        patterns = _listed(self.entries.get("markup", []))
        return (
            self._compiled(lambda _: re.compile("|".join(patterns)), "markup", patterns) if patterns else None
        )

    @cached_property
    def side_files(self) -> re.Pattern[str] | None:
        pattern = self.entries.get("side_files")
        return self._compiled(re.compile, "side_files", pattern) if pattern else None

    @cached_property
    def absent(self) -> tuple[Expression, str, str]:
        """Which objects announce replies, the key of their number or list, and the key of those in the file."""
        entry = self.entries.get("absent", {})
        when = self._compiled(condition, "absent", entry.get("when", []))
        return when, str(entry.get("announced")), str(entry.get("held"))

    @cached_property
    def kinds(self) -> list[Kind]:
        """Each of `records`, with the entries above them as its defaults."""
        shared = {"parent_id": "$parent", "keep": "*" if self.own else "", **self.entries}
        return [self._kind(shared | entries) for entries in self.entries.get("records") or [{}]]

    def _kind(self, entries: Mapping[str, Any]) -> Kind:
        def values(named: Mapping[str, Any]) -> dict[str, Expression]:
            return {name: self._compiled(value, name, entry) for name, entry in named.items()}

        def test(name: str) -> Expression:
            return self._compiled(condition, name, entries[name])

        return Kind(
            when=test("when") if "when" in entries else None,
            fields=values(
                {name: entries[name] for name in (*SCHEMA, "author_id", "site") if entries.get(name)}
            ),
            columns=values(entries.get("columns", {})),
            marks={mark: test(mark.value) for mark in Mark if entries.get(mark.value)},
            inside=_listed(entries.get("inside", [])),
            keep=entries["keep"],
            html=entries.get("html", False),
            copy=entries.get("copy", False),
        )


@cache
def platforms() -> dict[str, Platform]:
    paths = sorted((Path(__file__).parent / "platforms").glob("*.toml"))
    return {path.stem: Platform(path.stem, tomllib.loads(path.read_text("utf-8"))) for path in paths}


def _check_keys(name: str, entries: Any, types: Mapping[str, type | tuple[type, ...]]) -> None:
    if not isinstance(entries, Mapping):
        raise InputError(f"{name}: each of `records` is a table of keys. Start each with [[records]].")
    for key, entry in entries.items():
        if key not in types:
            raise InputError(f"{name}: {key!r} is not a key of a description. Use {', '.join(types)}.")
        if not isinstance(entry, types[key]):
            raise InputError(f"{name}: {key} = {entry!r} has the wrong type. See the manual's page on data.")


def own_platform(description: Mapping[str, Any] | str | os.PathLike[str]) -> Platform:
    """A user's description, as a mapping or a TOML file, checked whole before any data is read."""
    if isinstance(description, Mapping):
        name, entries = "your description", description
    else:
        name = str(description)
        try:
            entries = tomllib.loads(Path(description).expanduser().read_text("utf-8-sig"))
        except (OSError, ValueError) as error:
            raise InputError(f"--format: cannot read the description {name} ({error}). Mend it.") from error
    _check_keys(name, entries, KIND_KEYS | PLATFORM_KEYS)
    for kind in entries.get("records", []):
        _check_keys(name, kind, KIND_KEYS)
    platform = Platform(name, entries, own=True)
    _ = platform.recognise, platform.header, platform.markup, platform.side_files, platform.absent
    if not any(kind.fields.keys() & {"text", "title"} for kind in platform.kinds):
        raise InputError(f'{name} does not say where the text lies. Add a line such as text = "body".')
    return platform

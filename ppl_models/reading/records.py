"""Packing a stream of records into frames of text, a batch at a time."""

import re
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cache
from itertools import batched
from typing import Any

import polars as pl

from ppl_models.errors import InputError
from ppl_models.reading.limits import MAX_COLUMNS
from ppl_models.reading.series import matching

type Record = dict[str, Any]

BATCH_ROWS = 20_000
DELETED, REMOVED = "[deleted]", "[removed]"
MISSING = ["", "None", "null", "NULL", "nan", "NaN", "NaT", "NA", "N/A", "n/a", "#N/A", "<NA>", r"\N"]
BOXES = {"$oid", "$date", "$numberLong", "$numberInt", "rendered"}
# Working columns: the site within which a row's ids are unique, and the file that it came from.
SITE, SOURCE = "__site__", "__source__"
TEXT_TYPES = {str, type(None)}
SURROGATE = re.compile("[\ud800-\udfff]")


@dataclass(frozen=True)
class Table:
    """Rows under the names that their file gives them."""

    name: str
    batches: Iterable[pl.DataFrame]
    format: str
    typed: bool = False  # the columns have types of their own, so text that looks like a number is text
    html: bool = False
    named: bool = True  # the caller named it; otherwise it may turn out to hold no messages
    mapped: bool = False  # a platform's reader has already named the fields
    # Where that reader found each of them.
    origins: Mapping[str, str] = field(default_factory=dict)
    # The name for each of the ids in `author`. It is complete once the batches have been read.
    author_names: Mapping[str, str] = field(default_factory=dict)
    relative_dates: bool = False  # the platform writes "2 days ago", so a column of such is no mistake


def unboxed(value: Any, spans: bool) -> Any:
    """The single value in MongoDB's `{"$oid": ...}` or WordPress's `{"rendered": ...}`, or the text of `spans`."""
    while isinstance(value, dict) and (boxes := value.keys() & BOXES):
        value = value[min(boxes)]
    if spans and isinstance(value, list) and any(isinstance(span, dict) for span in value):
        return "".join(str(span.get("text", "") if isinstance(span, dict) else span) for span in value)
    return value


def as_text(value: object) -> str | None:
    if value is None or isinstance(value, str):
        return value
    if isinstance(value, float) and value.is_integer() and abs(value) <= 2**53:
        return str(int(value))
    return str(value)


def present(values: pl.Series, missing: list[str] = MISSING) -> pl.Series:
    """Values without their outer spaces, and null for the words that stand for no value."""
    rows = matching(values, _untidy(*missing))
    if not len(rows):
        return values
    stripped = values[rows].str.strip_chars()
    return values.clone().scatter(rows, stripped.set(stripped.is_in(missing), None))


@cache
def _untidy(*missing: str) -> str:
    return rf"^(?:\s|(?:{'|'.join(map(pl.escape_regex, missing))})$)|\s$"


def text_column(name: str, values: Sequence[object], counts: Counter[str]) -> pl.Series:
    is_text = TEXT_TYPES.issuperset(map(type, values))
    texts: Sequence[Any] = values if is_text else [as_text(value) for value in values]
    name = SURROGATE.sub("\ufffd", name)
    try:
        return pl.Series(name, texts, pl.String)
    except UnicodeEncodeError:
        mended = [text and SURROGATE.sub("\ufffd", text) for text in texts]
        counts["broken_characters"] += sum(old != new for old, new in zip(texts, mended))
        return pl.Series(name, mended, pl.String)


def check_width(name: object, width: int) -> None:
    if width > MAX_COLUMNS:
        raise InputError(f"{name}: more than {MAX_COLUMNS:,} columns. Keep only those that you need.")


def pack(name: str, records: Iterable[Record], counts: Counter[str]) -> Iterator[pl.DataFrame]:
    """Every value stays text, so `007` is not 7, and a key may first appear in any record."""
    keys: Record = {}
    for batch in batched(records, BATCH_ROWS):
        for record in batch:
            keys.update(record)
        check_width(name, len(keys))
        yield pl.DataFrame([text_column(key, [record.get(key) for record in batch], counts) for key in keys])

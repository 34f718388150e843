"""Recognising a file by its content: how it is laid out, and which platform wrote it."""

import re
from collections.abc import Iterable
from enum import Enum
from pathlib import PurePath

from ppl_models.errors import InputError
from ppl_models.reading.descriptions import Platform
from ppl_models.reading.formats import mail, xml_stream
from ppl_models.reading.formats.described import place_of
from ppl_models.reading.formats.json_stream import ASSIGNMENT
from ppl_models.reading.sources import NoMessages, Source


class Layout(Enum):
    CSV = "csv"
    TSV = "tsv"
    EXCEL = "excel"
    PARQUET = "parquet"
    JSON = "json"
    XML = "xml"
    MAIL = "mail"


MAGIC = {b"PAR1": Layout.PARQUET, b"PK\x03\x04": Layout.EXCEL, b"\xd0\xcf\x11\xe0": Layout.EXCEL}
NOT_DATA = re.compile(
    r"(?i)^(readme|licen[cs]e|dovecot)|\.(md|html?|css|js|svg|py|ipynb|r|log|pdf|nc|ya?ml|toml|ini|vtt|srt)$"
)
JSON_START = re.compile(r'\{\s*("|\}|$)|\[\s*([\[\]{"]|null|$)')
BY_COLUMN = re.compile(r'\{\s*"[^"]*"\s*:\s*\{\s*"0"\s*:\s*[^{\s]')  # as pandas writes a frame


def layout_of(source: Source) -> Layout:
    if found := MAGIC.get(source.head[:4]):
        return found
    name, start = source.path.name, source.head_text.lstrip()
    if source.head.startswith(b"7z\xbc\xaf") or source.head[257:262] == b"ustar":
        raise InputError(f"{source} is a 7z or tar archive. Extract it, and read the folder.")
    if ASSIGNMENT.match(start):
        return Layout.JSON
    if mail.SEPARATOR.match(start[:1000].encode(errors="replace")) or mail.is_one_mail(start):
        return Layout.MAIL
    if not source.named and NOT_DATA.search(name):
        raise NoMessages(f"{source} is not a table or an export. Name the file to read.")
    if not start:
        raise NoMessages(f"{source} is empty. Export or download it again.")
    if start[:1000].count("\0") > 1:
        raise NoMessages(f"{source} is binary, not a table or an export. If it is text, pass --encoding.")
    if re.match(r"<[?!A-Za-z]", start):
        return Layout.XML
    return (
        Layout.JSON if JSON_START.match(start) or PurePath(name).suffix in (".json", ".jsonl") else Layout.CSV
    )


def platform_of(source: Source, layout: Layout, platforms: Iterable[Platform]) -> Platform | None:
    """The first platform whose `recognise` holds of the keys near the start of a JSON file, or of an XML root."""
    if layout not in (Layout.JSON, Layout.XML) or BY_COLUMN.match(start := source.head_text.lstrip()):
        return None
    keys = dict.fromkeys(re.findall(r'"(\w{1,30})"\s*:', start) if layout is Layout.JSON else [], True)
    place = place_of(source, start=start, root=xml_stream.root(source) or "")
    return next((platform for platform in platforms if platform.recognise.get(keys, place)), None)

"""The formats, and how each is recognised by its content."""

import re
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from pathlib import PurePath
from typing import Never

from ppl_models.errors import InputError
from ppl_models.reading.columns import Chosen
from ppl_models.reading.formats import (
    convokit,
    delimited,
    discourse,
    disqus,
    frames,
    hackernews,
    json_tables,
    mail,
    reddit,
    stackexchange,
    wordpress,
)
from ppl_models.reading.records import Record, Table, pack
from ppl_models.reading.sources import NoMessages, Source


@dataclass(frozen=True)
class Export:
    """A site's own format, whose reader yields records under the names of the message table."""

    records: Callable[[Source], Iterable[Record]]
    html: bool = False
    # The files that share one numbering of messages have the same site.
    site: Callable[[Source], str] = lambda source: ""
    link: Callable[[Iterable[Record]], Iterable[Record]] = lambda records: records


EXPORTS = {
    "reddit": Export(reddit.records),
    "convokit": Export(convokit.records, site=str),
    "hackernews": Export(hackernews.records, html=True),
    "stackexchange": Export(stackexchange.records, html=True, site=lambda source: str(source.path.parent)),
    "discourse": Export(discourse.records, html=True),
    "wordpress": Export(wordpress.records, html=True, site=str),
    "disqus": Export(disqus.records, html=True),
    "mbox": Export(mail.records, link=mail.link),
}
TABLES: dict[str, Callable[[Source, Chosen], Iterable[Table]]] = {
    "csv": delimited.text_tables,
    "tsv": lambda source, chosen: delimited.text_tables(source, chosen, separators="\t"),
    "excel": delimited.workbook_tables,
    "json": json_tables.tables,
    "jsonl": json_tables.tables,
    "parquet": frames.parquet_tables,
}
MAGIC = {b"PAR1": "parquet", b"PK\x03\x04": "excel", b"\xd0\xcf\x11\xe0": "excel"}
XML_ROOTS = {"posts": "stackexchange", "comments": "stackexchange", "rss": "wordpress", "disqus": "disqus"}
# An export has all the keys of one of its rows. A table that a user made from it is read as a table.
JSON_KEYS = (
    ("discourse", "post_stream"),
    ("discourse", "cooked post_number topic_id"),
    ("reddit", "kind data subreddit"),
    ("reddit", "kind data children"),
    ("reddit", "subreddit_id created_utc link_id body"),
    ("reddit", "subreddit_id created_utc title selftext"),
    ("hackernews", "created_at_i"),
    ("hackernews", "by time type id"),
    ("hackernews", "deleted time type id"),
    ("convokit", "speaker meta conversation_id"),
    ("convokit", "user meta root"),
)
CONVOKIT_PARTS = {"conversations.json", "speakers.json", "users.json", "index.json", "corpus.json"}
NOT_DATA = re.compile(r"(?i)^(readme|licen[cs]e)|\.(md|html?|py|ipynb|r|log|pdf|nc|ya?ml|toml|ini)$")


def recognise(source: Source) -> str:
    if found := MAGIC.get(source.head[:4]):
        return found
    name, start = source.path.name, source.head_text.lstrip()
    if source.head.startswith(b"7z\xbc\xaf") or source.head[257:262] == b"ustar":
        raise InputError(f"{source} is a 7z or tar archive. Extract it, and read the folder.")
    if not source.named and NOT_DATA.search(name):
        raise NoMessages(f"{source} is not a table or an export. Name the file to read.")
    if not start:
        raise NoMessages(f"{source} is empty. Export or download it again.")
    if start[:1000].count("\0") > 1:
        raise NoMessages(f"{source} is binary, not a table or an export. If it is text, pass --encoding.")
    if mail.SEPARATOR.match(start[:1000].encode(errors="replace")):
        return "mbox"
    if re.match(r"<[?!A-Za-z]", start):
        return _xml_format(source, start)
    if re.match(r'\{\s*("|\}|$)|\[\s*([\[\]{"]|null|$)', start) or PurePath(name).suffix in (
        ".json",
        ".jsonl",
    ):
        return _json_format(source, start)
    return "csv"


def _xml_format(source: Source, start: str) -> str:
    root = re.search(r"<([A-Za-z][\w.-]*)", re.sub(r"(?s)<!--.*?(-->|$)", "", start))
    if root and root[1] in XML_ROOTS:
        return XML_ROOTS[root[1]]
    raise NoMessages(
        f"{source} is XML or HTML, but not a WordPress or Disqus export, nor Stack Exchange's Posts.xml or "
        "Comments.xml. Convert it to CSV or JSON."
    )


def _json_format(source: Source, start: str) -> str:
    if source.path.name.startswith("utterances.json"):
        return "convokit"
    keys = set(re.findall(r'"(\w{1,30})"\s*:', start))
    return next((name for name, wanted in JSON_KEYS if keys.issuperset(wanted.split())), "json")


def _is_convokit_part(source: Source) -> bool:
    return source.path.name in CONVOKIT_PARTS and any(
        source.sibling(name).path.exists() for name in ("utterances.jsonl", "utterances.json")
    )


def _failing(error: NoMessages) -> Iterator[Never]:
    yield from ()
    raise error


def file_tables(files: Iterable[Source], format: str | None, chosen: Chosen) -> Iterator[Table]:
    """Each file's tables, in order. An export in many files is one table, in the place of its first."""
    if format is not None and format not in EXPORTS | TABLES:
        raise InputError(f"--format: {format!r} is not one of {', '.join(EXPORTS | TABLES)}.")
    groups: dict[tuple[str, str], list[Source]] = {}
    for source in files:
        if _is_convokit_part(source):
            continue
        try:
            found = format if format and source.named else recognise(source)
        except NoMessages as error:
            yield Table(str(source), _failing(error), named=source.named)
            continue
        found = format or found
        if format == "reddit" and (layout := recognise(source)) in ("csv", "excel", "parquet"):
            found = layout  # a dump that was saved as a table
        groups.setdefault(
            (found, EXPORTS[found].site(source) if found in EXPORTS else str(source)), []
        ).append(source)
    for (found, _), sources in groups.items():
        if found in EXPORTS:
            yield _export_table(found, sources)
        else:
            yield from TABLES[found](sources[0], chosen)


def _export_table(format: str, sources: list[Source]) -> Table:
    export, first = EXPORTS[format], sources[0]
    name = str(first) + (" and the others" if len(sources) > 1 else "")
    records = export.link(record for source in sources for record in _records(format, source))
    return Table(name, pack(name, records, first.counts), html=export.html, named=first.named, mapped=True)


def _records(format: str, source: Source) -> Iterator[Record]:
    number = 1
    try:
        for record in EXPORTS[format].records(source):
            yield record
            number += 1
    except InputError:
        raise
    except (KeyError, TypeError, AttributeError, ValueError) as error:
        cause = f"has no {error}" if isinstance(error, KeyError) else "has another layout"
        raise InputError(
            f"{source}, record {number}: read as {format}, but it {cause}. Choose another --format."
        ) from error

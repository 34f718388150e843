"""Disqus exports: a `<thread>` is a page, and a `<post>` a comment on it."""

from collections.abc import Iterator
from xml.etree.ElementTree import Element

from ppl_models.reading.formats.xml_stream import elements
from ppl_models.reading.records import DELETED, Record
from ppl_models.reading.sources import Source


def _id(element: Element | None, prefix: str = "") -> str | None:
    attributes = {} if element is None else element.attrib
    return next((prefix + value for name, value in attributes.items() if name.endswith("}id")), None)


def _is(element: Element, flag: str) -> bool:
    return (element.findtext(flag) or "").strip().lower() in ("true", "1")


def records(source: Source) -> Iterator[Record]:
    for element in elements(source, depth=1):
        if element.tag not in ("thread", "post"):
            continue
        if _is(element, "isSpam"):
            source.counts["skipped_records"] += 1
            continue
        is_page = element.tag == "thread"
        thread = _id(element if is_page else element.find("thread"))
        names = (element.findtext(f"author/{tag}") for tag in ("username", "name", "email"))
        yield {
            "id": thread if is_page else _id(element, "comment-"),
            "parent_id": None if is_page else _id(element.find("parent"), "comment-") or thread,
            "thread_id": thread,
            "author": next(filter(None, names), None),
            "created": element.findtext("createdAt"),
            "title": element.findtext("title"),
            "text": DELETED if _is(element, "isDeleted") else element.findtext("message"),
        }

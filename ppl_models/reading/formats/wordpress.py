"""WordPress exports (WXR): published posts and their approved comments."""

import re
from collections.abc import Iterator
from xml.etree.ElementTree import Element

from ppl_models.reading.formats.xml_stream import elements
from ppl_models.reading.records import Record, withheld
from ppl_models.reading.sources import Source

SHORTCODE = re.compile(r"\[/?(?:caption|gallery|embed|audio|video|playlist)\b[^\[\]]*\]")


def _field(element: Element, tag: str) -> str:
    return (element.findtext(tag) or "").strip()


def _time(element: Element, tag: str) -> str:
    universal = _field(element, f"{tag}_gmt")
    return universal if universal.strip("0-: ") else _field(element, tag)


def records(source: Source) -> Iterator[Record]:
    for item in elements(source, depth=2):
        if item.tag != "item":
            continue
        comments = item.findall("comment")
        if (_field(item, "post_type"), _field(item, "status")) != ("post", "publish"):
            source.counts["skipped_records"] += 1 + len(comments)
            continue
        approved = [comment for comment in comments if _is_approved(comment)]
        source.counts["skipped_records"] += len(comments) - len(approved)
        post = _field(item, "post_id")
        for message in (_post(item, post), *(_comment(comment, post) for comment in approved)):
            yield withheld(message, source.counts) if _field(item, "post_password") else message


def _is_approved(comment: Element) -> bool:
    """The other types are pingbacks, trackbacks, editors' private notes and the records of plugins."""
    return _field(comment, "comment_approved") == "1" and _field(comment, "comment_type") in ("", "comment")


def _post(item: Element, post_id: str) -> Record:
    return {
        "id": post_id,
        "parent_id": None,
        "thread_id": post_id,
        "author": _field(item, "creator"),
        "created": _time(item, "post_date"),
        "title": _field(item, "title"),
        "text": SHORTCODE.sub(" ", _field(item, "encoded")),
    }


def _comment(comment: Element, post: str) -> Record:
    identifier, parent = _field(comment, "comment_id"), _field(comment, "comment_parent")
    return {
        "id": identifier and f"comment-{identifier}",
        "parent_id": post if parent in ("", "0") else f"comment-{parent}",
        "thread_id": post,
        "author": _field(comment, "comment_author") or _field(comment, "comment_author_email"),
        "created": _time(comment, "comment_date"),
        "text": _field(comment, "comment_content"),
    }

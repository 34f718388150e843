"""WordPress exports (WXR): published posts and their approved comments."""

import re
from collections.abc import Iterator
from xml.etree.ElementTree import Element

from ppl_models.reading.formats.xml_stream import elements
from ppl_models.reading.records import Record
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
        post = _field(item, "post_id")
        yield {
            "id": post,
            "parent_id": None,
            "thread_id": post,
            "author": _field(item, "creator"),
            "created": _time(item, "post_date"),
            "title": _field(item, "title"),
            "text": SHORTCODE.sub(" ", _field(item, "encoded")),
        }
        for comment in comments:
            if _field(comment, "comment_approved") == "1" and _field(comment, "comment_type") not in (
                "pingback",
                "trackback",
            ):
                yield _comment(comment, post)
            else:
                source.counts["skipped_records"] += 1


def _comment(comment: Element, post: str) -> Record:
    own, parent = _field(comment, "comment_id"), _field(comment, "comment_parent")
    return {
        "id": own and f"comment-{own}",
        "parent_id": post if parent in ("", "0") else f"comment-{parent}",
        "thread_id": post,
        "author": _field(comment, "comment_author") or _field(comment, "comment_author_email"),
        "created": _time(comment, "comment_date"),
        "text": _field(comment, "comment_content"),
    }

"""Reddit: Pushshift and Arctic Shift dumps, and the API's listings."""

from collections.abc import Iterator

import numpy as np

from ppl_models.reading.formats.json_stream import objects
from ppl_models.reading.records import Record
from ppl_models.reading.sources import Source


def records(source: Source) -> Iterator[Record]:
    for item in objects(source, "data", "children", "replies"):
        if item.get("kind") == "more":
            source.counts["replies_not_in_file"] += int(item["data"].get("count") or 0)
        elif "body" in item or "title" in item or "selftext" in item:
            yield _message(item)
        elif "id" in item and "children" not in item:
            source.counts["skipped_records"] += 1


def _parent(item: Record) -> str | None:
    """For a time, Pushshift wrote null for the post, and a comment's id as a decimal number."""
    parent = item.get("parent_id") or item.get("link_id")
    if parent and parent.isdecimal() and 9 < len(parent) < 20:
        return np.base_repr(int(parent), 36).lower()
    return parent


def _message(item: Record) -> Record:
    is_comment = "body" in item
    return {
        "id": item["id"],
        "parent_id": _parent(item),
        "thread_id": item.get("link_id") if is_comment else item["id"],
        "author": item.get("author"),
        "created": item.get("created_utc"),
        "title": item.get("title"),
        "text": item["body"] if is_comment else item.get("selftext"),
        "score": item.get("score"),
        "subreddit": item.get("subreddit"),
        "flair": item.get("link_flair_text"),
        "author_flair": item.get("author_flair_text"),
    }

"""Slack: an export has a folder for each conversation and a file for each day; the API wraps `messages`."""

import re
from collections.abc import Iterator, Sequence
from pathlib import Path

from ppl_models.reading.formats.json_stream import objects
from ppl_models.reading.records import DELETED, Record
from ppl_models.reading.sources import Source

# Six decimals make a message's time its id within the channel.
TIMESTAMP = re.compile(r'"ts"\s*:\s*"[0-9]{10}\.[0-9]{6}"')
# The other subtypes are notices such as "joined the channel", and logs of edits.
WRITTEN = {
    None,
    "bot_message",
    "file_share",
    "me_message",
    "reply_broadcast",
    "thread_broadcast",
    "tombstone",
}
# Mentions such as <@U123> and <!here>, then links and channels with their labels, then emoji.
MARKUP = re.compile(r"<[@!][^<>]*>|<[^<>|]*(?:\|([^<>]*))?>|(?<![\w:])(?::[a-z+][\w+-]*:)+(?![\w:])")


def without_private(files: Sequence[Source]) -> Iterator[Source]:
    """All files but those of a whole export that lie outside its public channels."""
    public = {
        str(source.path.parent): {channel.get("name") for channel in objects(source)}
        for source in files
        if source.path.name == "channels.json" and not source.named and '"is_general"' in source.head_text
    }
    for source in files:
        folder = source.path.parent
        if not public or source.named:
            yield source
        elif str(folder) in public:
            source.counts["skipped_files"] += 1
        elif (channels := public.get(str(folder.parent))) is not None and folder.name not in channels:
            source.counts["private_files"] += 1
        else:
            yield source


def records(source: Source) -> Iterator[Record]:
    is_day = re.match(r"[0-9]{4}-[0-9]{2}-[0-9]{2}\.json", source.path.name)
    # Only an export's folder names the channel, so the API's pages are one channel wherever they lie.
    channel = _folder(source) if is_day else None
    for item in objects(source, "messages"):
        if "messages" in item:
            continue
        if item.get("subtype") in WRITTEN:
            yield _message(item, channel)
        else:
            source.counts["skipped_records"] += 1


def _folder(source: Source) -> str:
    path = source.path
    return (path.absolute() if isinstance(path, Path) else path).parent.name


def _message(item: Record, channel: str | None) -> Record:
    prefix = f"{channel}/" if channel else ""
    identifier, thread = prefix + item["ts"], prefix + (item.get("thread_ts") or item["ts"])
    is_gone = item.get("subtype") == "tombstone"  # a deleted message that has replies
    return {
        "id": identifier,
        "parent_id": None if identifier == thread else thread,
        "thread_id": thread,
        "author": None if is_gone else item.get("user") or item.get("bot_id"),
        "created": item["ts"],
        "text": DELETED if is_gone else MARKUP.sub(r"\1", item.get("text") or ""),
        "channel": channel,
    }

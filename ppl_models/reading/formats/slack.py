"""Slack: an export has a folder for each conversation and a file for each day; the API wraps `messages`."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import replace
from unicodedata import normalize

from ppl_models.reading.formats.json_stream import objects
from ppl_models.reading.records import DELETED, Record
from ppl_models.reading.sources import Source

# Six decimals make a message's time its id within the channel.
TIMESTAMP = re.compile(r'"ts"\s*:\s*"[0-9]{10}\.[0-9]{6}"')
LISTINGS = ("channels.json", "groups.json", "dms.json", "mpims.json")
DIRECT = re.compile(r"D[A-Z0-9]{8,}|mpdm-.*")  # the folders of direct messages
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


def _public_channels(source: Source) -> set[str] | None:
    """The names of the public channels, if the file lies in a conversation's folder in an export."""
    export = source.folder.parent
    if not any((export / name).is_file() for name in LISTINGS):
        return None
    listing = replace(source, path=export / "channels.json")
    channels = objects(listing) if listing.path.is_file() else []
    return {
        normalize("NFC", str(name))
        for channel in channels
        if not any(channel.get(flag) for flag in ("is_private", "is_im", "is_mpim", "is_group"))
        for name in (channel.get("name"), channel.get("id"))
    }


def _is_private(source: Source) -> bool:
    """Whatever an export does not list as a public channel is private."""
    public, name = _public_channels(source), normalize("NFC", source.folder.name)
    return bool(DIRECT.fullmatch(name)) if public is None else name not in public


def without_private(files: Sequence[Source]) -> Iterator[Source]:
    """All files but an export's lists and private conversations. One that is asked for alone is read."""
    folders = {str(source.folder): source for source in files if _is_slack(source)}
    if len(folders) == 1 and all(source.depth <= 1 for source in folders.values()):
        folders = {}
    private = {name for name, source in folders.items() if _is_private(source)}
    exports = {
        str(source.folder.parent) for source in folders.values() if _public_channels(source) is not None
    }
    for source in files:
        if str(source.folder) in private:
            source.counts["private_files"] += 1
        elif str(source.folder) in exports and not _is_slack(source):
            source.counts["skipped_files"] += 1
        else:
            yield source


def _is_slack(source: Source) -> bool:
    return source.path.name not in LISTINGS and bool(TIMESTAMP.search(source.head_text))


def records(source: Source) -> Iterator[Record]:
    is_day = re.match(r"[0-9]{4}-[0-9]{2}-[0-9]{2}\.json", source.path.name)
    # Only an export's folder names the channel, so the API's pages are one channel wherever they lie.
    channel = source.folder.name if is_day else None
    for item in objects(source, "messages"):
        if "messages" in item:
            continue
        if item.get("subtype") in WRITTEN:
            yield _message(item, channel)
        else:
            source.counts["skipped_records"] += 1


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

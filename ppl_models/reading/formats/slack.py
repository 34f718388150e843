"""Which files of a Slack export to read. It has a folder for each conversation, and lists of them beside these."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import cache
from pathlib import PurePath
from unicodedata import normalize

from ppl_models.reading.formats.json_stream import objects
from ppl_models.reading.sources import Source

LISTINGS = ("channels.json", "groups.json", "dms.json", "mpims.json")
DAY = re.compile(r"[0-9]{4}-[0-9]{2}-[0-9]{2}\.json")
DIRECT = re.compile(r"D[A-Z0-9]{8,}|mpdm-.*")  # the folders of direct messages


def _is_in_export(source: Source) -> bool:
    return any((source.folder.parent / name).is_file() for name in LISTINGS)


def _public_channels(source: Source) -> set[str] | None:
    """The names of the public channels, if the file lies in a conversation's folder in an export."""
    if not _is_in_export(source):
        return None
    listing = replace(source, path=source.folder.parent / "channels.json")
    return {
        normalize("NFC", str(name))
        for channel in (objects(listing) if listing.path.is_file() else [])
        if not any(channel.get(flag) for flag in ("is_private", "is_im", "is_mpim", "is_group"))
        for name in (channel.get("name"), channel.get("id"))
    }


def conversations(files: Sequence[Source], in_slack: Sequence[Source], private: bool) -> Iterator[Source]:
    """All files but an export's lists and attachments, and the conversations that it does not list as public.

    A conversation that is asked for alone is read. One that a shell's wildcard names among others is not.
    """
    messages = {source for source in in_slack if source.path.name not in LISTINGS}
    messages |= {s for s in files if s not in messages and DAY.match(s.path.name) and _is_in_export(s)}
    folders = {_place(source.folder): source for source in messages}
    has_listing = any(source.path.name in LISTINGS for source in files)
    if not folders or (len(folders) == 1 and not has_listing and all(s.depth <= 1 for s in messages)):
        yield from files
        return
    in_export = {folder.parent: source for folder, source in folders.items()}
    public = {export: _public_channels(source) for export, source in in_export.items()}

    @cache
    def is_private(folder: PurePath) -> bool:
        channels, name = public[folder.parent], normalize("NFC", folder.name)
        return not private and (bool(DIRECT.fullmatch(name)) if channels is None else name not in channels)

    for source in files:
        folder = _place(source.folder)
        beside_conversations = public.get(folder) is not None or source.path.name in LISTINGS
        if source in messages and is_private(folder):
            source.counts["private_files"] += 1
        elif beside_conversations or (
            source not in messages and any(public.get(above) is not None for above in folder.parents)
        ):
            source.counts["skipped_files"] += 1
        else:
            yield source


def _place(folder: object) -> PurePath:
    """A folder on disk or in an archive, as a path that can be compared."""
    return PurePath(str(folder))

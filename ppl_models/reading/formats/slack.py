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
DIRECT = re.compile(r"D[A-Z0-9]{8,}|mpdm-.*")  # the folders of direct messages


def _public_channels(source: Source) -> set[str] | None:
    """The names of the public channels, if the file lies in a conversation's folder in an export."""
    export = source.folder.parent
    if not any((export / name).is_file() for name in LISTINGS):
        return None
    listing = replace(source, path=export / "channels.json")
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
    folders = {_place(source.folder): source for source in messages}
    if not folders or (len(folders) == 1 and all(source.depth <= 1 for source in messages)):
        yield from (source for source in files if source in messages or source.path.name not in LISTINGS)
        return
    in_export = {folder.parent: source for folder, source in folders.items()}
    public = {export: _public_channels(source) for export, source in in_export.items()}

    @cache
    def is_private(folder: PurePath) -> bool:
        channels, name = public[folder.parent], normalize("NFC", folder.name)
        return not private and (bool(DIRECT.fullmatch(name)) if channels is None else name not in channels)

    for source in files:
        folder = _place(source.folder)
        if source in messages and is_private(folder):
            source.counts["private_files"] += 1
        elif source not in messages and any(public.get(up) is not None for up in (folder, *folder.parents)):
            source.counts["skipped_files"] += 1
        else:
            yield source


def _place(folder: object) -> PurePath:
    """A folder on disk or in an archive, as a path that can be compared."""
    return PurePath(str(folder))

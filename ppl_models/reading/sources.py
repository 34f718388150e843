"""Finding the files behind the given paths, and opening them as bytes or text."""

import bz2
import codecs
import gzip
import io
import json
import lzma
import os
import re
import sys
import zipfile
import zlib
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, replace
from functools import lru_cache
from itertools import takewhile
from pathlib import Path, PurePath
from typing import IO, Any

from ppl_models.errors import InputError
from ppl_models.reading.limits import MAX_RECORD, too_large

if sys.version_info >= (3, 14):
    from compression import zstd
else:
    from backports import zstd

HEAD_BYTES = 2**18
DECOMPRESSORS: dict[bytes | tuple[bytes, ...], Callable[[IO[bytes]], Any]] = {
    b"\x1f\x8b": gzip.open,
    tuple(b"BZh%d" % level for level in range(1, 10)): bz2.open,
    b"\xfd7zXZ": lzma.open,
    # Reddit's dumps are compressed with a window of 2 GB.
    (b"\x28\xb5\x2f\xfd", b"\x50\x2a\x4d\x18"): lambda raw: zstd.open(
        raw, options={zstd.DecompressionParameter.window_log_max: 31}
    ),
}
DAMAGE = (EOFError, OSError, zlib.error, lzma.LZMAError, zstd.ZstdError, zipfile.BadZipFile)
WORKBOOK_PARTS = {"xl/workbook.xml", "xl/workbook.bin", "content.xml"}
CUT_CHARACTER = "\ud800"
# In UTF-8: an emoji's first bytes, or one of the two halves that UTF-16 makes of it.
CUT_EMOJI = re.compile(rb"\xf0\x9f[\x80-\xbf]?+(?![\x80-\xbf])|\xed[\xa0-\xbf][\x80-\xbf]")


class NoMessages(InputError):
    """A file or a sheet holds no messages: an error if it was named, passed over if it lies among others."""


class OnlyPrivate(NoMessages):
    """All of an input is private. It is passed over beside any other, even if it was named."""

    def __init__(self, name: object) -> None:
        super().__init__(
            f"{name} holds only private messages, which are left out. To read them, pass --private."
        )


def _mark_cut_emoji(error: UnicodeError) -> tuple[str, int]:
    """Turn the first bytes of an emoji into what JSON makes of half of one; refuse other stray bytes."""
    assert isinstance(error, UnicodeDecodeError)
    if not (cut := CUT_EMOJI.match(error.object, error.start)):
        raise error
    return CUT_CHARACTER, cut.end()


codecs.register_error("cut-emoji", _mark_cut_emoji)


@dataclass(frozen=True, eq=False)
class Source:
    """A file, on disk or in a zip archive, with the tally of what reading it leaves out."""

    path: Any  # a `pathlib.Path`, or a `zipfile.Path`, which acts as one
    counts: Counter[str]
    encoding: str | None = None
    depth: int = 0  # how many folders lie between it and the path that the caller named
    label: str | None = None  # what its messages record as their source, if the caller asked for that

    def __str__(self) -> str:
        return str(self.path)

    @property
    def named(self) -> bool:
        return not self.depth

    @property
    def folder(self) -> Any:
        return (Path(os.path.abspath(self.path)) if isinstance(self.path, Path) else self.path).parent

    def sibling(self, name: str) -> "Source":
        return replace(self, path=self.path.parent / name)

    @contextmanager
    def binary(self) -> Iterator[IO[bytes]]:
        """The file's bytes, decompressed."""
        try:
            raw: Any = self.path.open("rb")
        except (OSError, RuntimeError, zipfile.BadZipFile) as error:
            cause = getattr(error, "strerror", error)
            raise InputError(f"cannot open {self}: {cause}. Check the file and its permissions.") from error
        with raw:
            try:
                start = raw.peek(8)
                opener = next((f for magic, f in DECOMPRESSORS.items() if start.startswith(magic)), None)
                with opener(raw) if opener else raw as stream:
                    yield stream
            except DAMAGE as error:
                raise InputError(_damaged(self, error)) from error

    @property
    def head(self) -> bytes:
        return _head(self)

    @property
    def codec(self) -> str:
        return self.encoding or json.detect_encoding(self.head)

    @property
    def head_text(self) -> str:
        """The start of the file, good enough to recognise it by."""
        return _head_text(self)

    def lines(self, limit: int = MAX_RECORD) -> Iterator[str]:
        """The file's lines, each ending in a plain line feed."""
        number = 0
        with self.binary() as stream, io.TextIOWrapper(stream, self.codec, "cut-emoji") as text:
            try:
                while line := text.readline(limit + 1):
                    number += 1
                    if len(line) > limit:
                        raise InputError(too_large(f"{self}, line {number}", "the line", limit))
                    yield line.removeprefix("\ufeff")
            except UnicodeDecodeError as error:
                number += error.object.count(b"\n", 0, error.start) + 1
                raise InputError(
                    f"{self}, line {number}: byte 0x{error.object[error.start]:02x} is not {error.encoding}. "
                    "Name the file's encoding, as in --encoding cp1252."
                ) from error
            except UnicodeError as error:
                raise InputError(f"{self}: {error}. Name another --encoding.") from error


@lru_cache(maxsize=1)
def _head(source: Source) -> bytes:
    with source.binary() as stream:
        return stream.read(HEAD_BYTES)


@lru_cache(maxsize=1)
def _head_text(source: Source) -> str:
    text = source.head.decode(source.codec, "replace").removeprefix("\ufeff")
    return text.replace("\r\n", "\n").replace("\r", "\n")


def distinct_names(paths: Sequence[str]) -> list[str]:
    """Paths without the folders that all of them start with."""
    parts = [PurePath(path).parts for path in paths]
    shared = len(list(takewhile(lambda names: len(set(names)) == 1, zip(*(path[:-1] for path in parts)))))
    return ["/".join(path[shared:]) for path in parts]


def check_encoding(encoding: str | None) -> None:
    try:
        b" ".decode(encoding or "utf-8", "replace")
    except LookupError as error:
        raise InputError(
            f"--encoding: {encoding!r} is not an encoding. Try cp1252, latin-1 or utf-16."
        ) from error


def _damaged(name: object, error: Exception) -> str:
    return f"{name}: the archive is truncated or damaged ({error}). Download or copy it again."


def _links_back(path: Path | zipfile.Path) -> bool:
    return (
        isinstance(path, Path) and path.is_symlink() and path.parent.resolve().is_relative_to(path.resolve())
    )


def _open_zip(path: Path) -> zipfile.ZipFile:
    """Slack writes names in UTF-8 without the flag that says so."""
    try:
        return zipfile.ZipFile(path, metadata_encoding="utf-8")
    except UnicodeDecodeError:
        return zipfile.ZipFile(path)


def find_files(source: Source, opened: ExitStack) -> Iterator[Source]:
    """Yield a file, or the files in a folder or a zip archive by name."""
    path = source.path
    if path.is_dir():
        is_maildir = (path / "cur").is_dir() and (path / "new").is_dir()
        for child in sorted(path.iterdir(), key=str):
            if is_maildir and (child.name == "tmp" or (child.name.startswith(".") and child.is_dir())):
                source.counts["skipped_folders"] += child.name != "tmp"  # such as .Drafts and .Trash
            elif not child.name.startswith((".", "~$", "__MACOSX")) and not _links_back(child):
                yield from find_files(replace(source, path=child, depth=source.depth + 1), opened)
    elif not path.exists():
        raise InputError(f"{path}: no such file or folder. Check the path.")
    elif not path.is_file():
        raise InputError(f"{path} is a pipe or a device, which can be read only once. Save it to a file.")
    elif isinstance(path, Path) and source.head.startswith(b"PK\x03\x04"):
        try:
            archive = opened.enter_context(_open_zip(path))
        except zipfile.BadZipFile as error:
            raise InputError(_damaged(path, error)) from error
        if WORKBOOK_PARTS.isdisjoint(archive.namelist()):
            yield from find_files(replace(source, path=zipfile.Path(archive)), opened)
        else:
            yield source
    else:
        yield source

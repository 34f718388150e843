"""The records of an XML file, one at a time. A file that declares entities is refused."""

import codecs
import re
from collections.abc import Iterator
from typing import IO
from xml.etree.ElementTree import Element, ParseError
from xml.parsers.expat import ErrorString

from defusedxml import DefusedXmlException
from defusedxml.ElementTree import iterparse

from ppl_models.errors import InputError
from ppl_models.reading.limits import MAX_NESTING, MAX_RECORD, too_large
from ppl_models.reading.records import Record
from ppl_models.reading.sources import CUT_EMOJI, Source

CHUNK_BYTES = 2**20
LEVELS = 200  # of elements within a record that a description can reach
# XML forbids these, but blogs export whatever was pasted into them.
CONTROL_CHARACTERS = bytes(set(range(1, 32)) - set(b"\t\n\r"))
# References to those, and to halves of emoji (U+D800 to U+DFFF), are forbidden too.
FORBIDDEN_REFERENCE = re.compile(
    rb"&#(?:x0*(?i:[0-8bcef]|1[0-9a-f]|d[89a-f][0-9a-f]{2}|fff[ef])|0*(?:[0-8]|1[124-9]|2[0-9]|3[01]"
    rb"|5529[6-9]|55[3-9][0-9]{2}|56[0-9]{3}|57[0-2][0-9]{2}|573[0-3][0-9]|5734[0-3]));"
)


class _Feed:
    """What the parser reads: it watches how far a single element runs."""

    def __init__(self, source: Source, stream: IO[bytes]) -> None:
        self.source, self.stream, self.unparsed, self.started = source, stream, 0, False
        self.is_bytewise = source.codec.startswith("utf-8")
        self.decoder = codecs.getincrementaldecoder(source.encoding)() if source.encoding else None

    def read(self, _: int) -> bytes | str:
        chunk = self.stream.read(CHUNK_BYTES // 2)
        if self.is_bytewise:  # to a line's end, so that no character or reference is split
            chunk += self.stream.readline(CHUNK_BYTES // 2)
        self.unparsed += len(chunk)
        if self.unparsed > MAX_RECORD + CHUNK_BYTES:
            raise InputError(too_large(str(self.source), "an element", MAX_RECORD))
        if self.is_bytewise:
            chunk = self._mended(chunk)
        data = self.decoder.decode(chunk) if self.decoder else chunk
        data, self.started = data if self.started else data.lstrip(), True
        return data

    def _mended(self, chunk: bytes) -> bytes:
        whole = len(chunk) if len(chunk) < CHUNK_BYTES else chunk.rfind(b" ") + 1
        head = chunk[:whole]
        for pattern in (FORBIDDEN_REFERENCE, CUT_EMOJI):
            head, found = pattern.subn(b"&#xFFFD;", head)
            self.source.counts["broken_characters"] += found
        return (head + chunk[whole:]).translate(None, CONTROL_CHARACTERS) or chunk


def root(source: Source) -> str | None:
    """The name of the outermost element, if the file is XML."""
    start = source.head_text.lstrip()
    found = start.startswith("<") and re.search(
        r"<([A-Za-z][\w.-]*)", re.sub(r"(?s)<!--.*?(-->|$)", "", start)
    )
    return found[1] if found else None


def _plain(element: Element, levels: int = LEVELS) -> Record | str:
    """An element as JSON would have it: its attributes and children by name, or else its text."""
    if not len(element) and (element.text or not element.attrib):
        return (element.text or "").strip()
    attributes = element.attrib
    if "}" in "".join(attributes):
        attributes = {name.rpartition("}")[2]: text for name, text in attributes.items()}
    children: dict[str, list[Record | str]] = {}
    for child in element if levels else ():
        children.setdefault(child.tag, []).append(_plain(child, levels - 1))
    return {tag: found[0] if len(found) == 1 else found for tag, found in children.items()} | attributes


def objects(source: Source, depth: int) -> Iterator[Record]:
    """Each element that lies `depth` below the root, under its tag. Namespaces vary by version, and are dropped."""
    with source.binary() as stream:
        try:
            yield from ({element.tag: _plain(element)} for element in _walk(_Feed(source, stream), depth))
        except InputError:
            raise
        except DefusedXmlException as error:
            raise InputError(
                f"{source}: the XML declares entities, which are not expanded. Remove its DOCTYPE."
            ) from error
        except ParseError as error:
            raise InputError(
                f"{source}, line {error.position[0]}: the XML is truncated or malformed "
                f"({ErrorString(error.code)}). Export it again, or name its true --encoding."
            ) from error
        except (LookupError, ValueError) as error:
            raise InputError(f"{source}: cannot decode the XML ({error}). Name its --encoding.") from error


def _walk(feed: _Feed, depth: int) -> Iterator[Element]:
    path: list[Element] = []
    for event, element in iterparse(feed, ("start", "end")):
        feed.unparsed = 0
        if event == "start":
            path.append(element)
            if len(path) > MAX_NESTING:
                raise InputError(
                    f"{feed.source}: the XML is nested over {MAX_NESTING:,} deep. Export it again."
                )
            continue
        path.pop()
        if "excerpt" not in element.tag:  # WordPress has both content:encoded and excerpt:encoded
            element.tag = element.tag.rpartition("}")[2]
        if len(path) == depth:
            yield element
            path[-1].remove(element)

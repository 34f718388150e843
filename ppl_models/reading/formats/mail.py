"""Mail: mbox archives, Mailman's included, and single mails, as .eml files and Maildirs hold them."""

import email
import re
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from email.errors import HeaderParseError
from email.header import decode_header
from email.message import Message
from email.utils import parsedate_to_datetime

from ppl_models.errors import InputError
from ppl_models.reading.formats.mail_text import own_words, without_addresses
from ppl_models.reading.limits import MAX_MAIL, too_large
from ppl_models.reading.markup import html_to_text
from ppl_models.reading.privacy import digest, pseudonym
from ppl_models.reading.records import SOURCE, Record, Table, pack
from ppl_models.reading.sources import Source

# A sentence that starts with "From " has no such date. `mailbox` splits there all the same.
SEPARATOR = re.compile(
    rb"From (?:[^\r\n]{0,300} [A-Z][a-z]{2},? +(?:[A-Z][a-z]{2} +\d\d?|\d\d? [A-Z][a-z]{2} \d{4})"
    rb" +\d\d?:\d\d|\S* *\r?\n)"
)
HEADER = re.compile(rb"[!-9;-~]+:")
LOOKS_LIKE_ADDRESS = re.compile(r"@|\S at \S+\.\S")
HEADERS = re.compile(r"(?:[!-9;-~]+:.*\n(?:[ \t].*\n)*)+")
ORIGINS = {
    **{"id": "Message-ID", "parent_id": "In-Reply-To|References", "author": "From"},
    **{"created": "Date", "title": "Subject", "text": "the body"},
}


def is_one_mail(start: str) -> bool:
    """Whether a file starts with a mail's headers."""
    headers = HEADERS.match(start) if start[:1].isalpha() else None
    names = set(re.findall(r"(?m)^([a-z-]+):", headers[0].lower())) if headers else set()
    return len(names & {"from", "to", "date", "message-id", "subject"}) > 1


def _mails(source: Source) -> Iterator[bytes]:
    """A mail starts at a separator that a header follows."""
    lines: list[bytes] = []
    size = 0
    is_alone = is_one_mail(source.head_text.lstrip())
    with source.binary() as stream:
        if is_alone:
            if len(content := stream.read(MAX_MAIL + 1)) > MAX_MAIL:
                raise InputError(too_large(str(source), "the mail", MAX_MAIL))
            yield content.removeprefix(b"\xef\xbb\xbf").lstrip()
            return
        while line := stream.readline(MAX_MAIL + 1):
            if lines and lines[-1].startswith(b"From ") and SEPARATOR.match(lines[-1]) and HEADER.match(line):
                if size > len(lines[-1]) and SEPARATOR.match(lines[0]):
                    yield b"".join(lines[:-1])
                lines, size = lines[-1:], len(lines[-1])
            if (size := size + len(line)) > MAX_MAIL:
                raise InputError(too_large(str(source), "a mail", MAX_MAIL))
            lines.append(line.removeprefix(b"\xef\xbb\xbf"))
    if len(lines) < 2 or not SEPARATOR.match(lines[0]):
        raise InputError(
            f"{source}, line 1: no mail under a 'From ' line with a date. Check the file and --format."
        )
    yield b"".join(lines)


def _decoded(content: bytes, charset: str | None, source: Source) -> str:
    """Each mail names its own encoding, so one that names it wrongly does not stop an archive."""
    default = source.encoding or "utf-8"
    try:
        return content.decode(default if charset in (None, "unknown-8bit", "us-ascii") else str(charset))
    except (LookupError, ValueError):
        text = content.decode(default, "replace")
        source.counts["broken_characters"] += "\ufffd" in text
        return text


def _header(mail: Message, name: str, source: Source) -> str:
    raw = next((value for key, value in mail.raw_items() if key.lower() == name), "")
    text = " ".join(_decoded(raw.encode("ascii", "surrogateescape"), None, source).split())[:100_000]

    def words(match: re.Match[str]) -> str:
        with suppress(HeaderParseError):
            parts = decode_header(match[0])
            return "".join(
                _decoded(p, charset, source) if isinstance(p, bytes) else p for p, charset in parts
            )
        return match[0]

    return re.sub(r"=\?[^?\s]+\?[BbQq]\?[^?]*\?=(?: ?=\?[^?\s]+\?[BbQq]\?[^?]*\?=)*", words, text)


def _sender(header: str) -> str | None:
    """The name in `Name <address>` or `address (Name)`; `parseaddr` cannot read disguised addresses."""
    header = header[:1000]
    if match := re.fullmatch(r"(.*?) *<([^<>]*)>", header):
        name, address = match.groups()
    elif match := re.fullmatch(r"([^()]*?) *\((.*)\)", header):
        address, name = match.groups()
    else:
        name = address = header
    name = name.strip("\"' ")
    if name and not LOOKS_LIKE_ADDRESS.search(name):
        return name
    return pseudonym(address.replace(" at ", "@")) if address else None


def _body(mail: Message, source: Source) -> str:
    parts = [part for part in mail.walk() if part.get_content_disposition() != "attachment"]
    for kind in ("text/plain", "text/html"):
        for part in parts:
            if part.get_content_type() == kind and (text := _part_text(part, source)).strip():
                return html_to_text(text, quotes="blockquote, .gmail_quote") if kind == "text/html" else text
    return ""


def _part_text(part: Message, source: Source) -> str:
    if transfer := part["content-transfer-encoding"]:  # `email` does not know "base64 " for "base64"
        part.replace_header("content-transfer-encoding", str(transfer).strip())
    content = part.get_payload(decode=True)
    return _decoded(content, part.get_content_charset(), source) if isinstance(content, bytes) else ""


def _ids(header: str) -> list[str]:
    """Message ids are hashed, because many hold their sender's address."""
    found = re.findall(r"<([^<>]+)>", header) or ([header] if header and " " not in header else [])
    return [digest(address.replace(" ", "")) for address in found]


def _time(header: str) -> str | None:
    with suppress(ValueError, OverflowError):
        return parsedate_to_datetime(header).isoformat()
    return header or None


def _records(source: Source) -> Iterator[Record]:
    for number, content in enumerate(_mails(source), start=1):
        try:
            mail = email.message_from_bytes(content)
            body = _body(mail, source)
        except RecursionError as error:
            raise InputError(f"{source}, mail {number}: its parts are nested too deep. Remove it.") from error
        identifier, answered, references = (
            _ids(_header(mail, name, source)) for name in ("message-id", "in-reply-to", "references")
        )
        yield {
            "id": identifier[0] if identifier else digest(content.strip().decode("latin-1")),
            "parent_id": answered + references[::-1],
            "author": _sender(_header(mail, "from", source)),
            "created": _time(_header(mail, "date", source)),
            "title": without_addresses(
                re.sub(r"^(?:(?i:re|fwd?|aw): *|\[[^\]]*\] *)+", "", _header(mail, "subject", source))
            ),
            "text": own_words(body, source.counts),
        } | ({SOURCE: source.label} if source.label else {})


def _linked(mails: Iterable[Record]) -> Iterator[Record]:
    """A mail's parent is the nearest of its ancestors in any of the archives. With none, it is a post."""
    mails = list(mails)
    known = {mail["id"] for mail in mails}
    for mail in mails:
        parent = next(
            (ancestor for ancestor in mail["parent_id"] if ancestor in known and ancestor != mail["id"]), None
        )
        yield mail | {"parent_id": parent, "title": None if parent else mail["title"]}


def table(sources: Sequence[Source]) -> Table:
    first = sources[0]
    name = str(first) + (" and the others" if len(sources) > 1 else "")
    mails = _linked(mail for source in sources for mail in _records(source))
    return Table(
        name, pack(name, mails, first.counts), "mail", named=first.named, mapped=True, origins=ORIGINS
    )

"""Keeping mail addresses and IP addresses out of the message table."""

import hashlib
import re
from collections import Counter

import polars as pl

from ppl_models.reading.series import matching

# A closed list of long endings, so that code such as R's `model@data.frame` is not taken for an address.
ENDINGS = "|".join(
    """com org net edu gov mil int info biz name pro dev app xyz email online tech example test invalid aero
    agency asia berlin blog cat cloud club coop digital live london media mobi museum network news nyc rocks
    science shop site social software solutions space store studio systems website world""".split()  # noqa: SIM905
)
DOMAIN = rf"(?:[A-Za-z0-9-]+\.)+(?i:{ENDINGS}|[a-z]{{2}})"
ADDRESS = rf"<?(?:mailto:)?[\w.%+'=-]+@{DOMAIN}(?-u:\b)>?"
ANY_ADDRESS = r"[^\s@<>(),;]+@[^\s@<>(),;]+\.[^\s@<>(),;]+"
IP_ADDRESS = (
    r"(?:[0-9]{1,3}\.){3}[0-9]{1,3}|(?i:(?:[0-9a-f]{1,4}:){7}[0-9a-f]{1,4}|[0-9a-f:]*[0-9a-f]::[0-9a-f:]*)"
)
IPV4_IN_TEXT = r"(?-u:\b)(?:[0-9]{1,3}\.){3}[0-9]{1,3}(?-u:\b)"
PRIVATE_NAME = re.compile(r"(^|_)(e_?mails?|mail|ips?|ipv[46]|ip_?addr(ess)?|remote_addr)(_|$)|email")


def digest(text: str) -> str:
    return hashlib.blake2s(text.encode(errors="replace"), digest_size=8).hexdigest()


def pseudonym(address: str) -> str:
    """The same name for the same address, in every file and on every machine."""
    return f"user-{digest(address.strip().casefold())}"


def _holding(values: pl.Series, sign: str, pattern: str) -> pl.Series:
    """The values that match `pattern`, sought only among those with the `sign`, which is quicker to find."""
    suspects = values[matching(values, sign)]
    return suspects if suspects.is_empty() else suspects.filter(suspects.str.contains(pattern))


def hide_authors(authors: pl.Series, counts: Counter[str]) -> pl.Series:
    """Keep the name in `Name <address>`; give a pseudonym to those who have only an address."""
    pattern = f"({ANY_ADDRESS}|^(?:{IP_ADDRESS})$)"
    exposed = _holding(authors, "[@.:]", pattern)
    if exposed.is_empty():
        return authors
    counts["addresses_as_authors"] += len(exposed)
    exposed = exposed.unique()
    names = exposed.str.replace_all(pattern, "").str.strip_chars(" \"'<>(),;@")
    hidden = [name or pseudonym(address) for name, address in zip(names, exposed.str.extract(pattern))]
    return authors.replace(exposed, pl.Series(hidden))


def hide_ids(ids: pl.Series) -> pl.Series:
    """Hash the ids that look like addresses, as those of mails do, and those in some exports are."""
    exposed = _holding(ids, "@", ANY_ADDRESS)
    if exposed.is_empty():
        return ids
    exposed = exposed.unique()
    return ids.replace(exposed, pl.Series([digest(address.strip("<>")) for address in exposed]))


def without_addresses(column: pl.Series) -> pl.Series:
    """An extra column without the mail and IP addresses that stand among its words, labels or items."""
    pattern = ADDRESS if "version" in column.name.lower() else f"{ADDRESS}|{IPV4_IN_TEXT}"
    if column.dtype == pl.List(pl.String):
        return column.list.eval(pl.element().str.replace_all(pattern, ""))
    if column.dtype not in (pl.String, pl.Categorical, pl.Enum):
        return column
    texts = column.cast(pl.String)
    cleaned = texts.str.replace_all(pattern, "")
    return column if cleaned.equals(texts) else cleaned


def is_private(column: pl.Series) -> bool:
    """Whether a column is a mail or IP field, by its name or by what it holds."""
    names = f"{column.name} {column.dtype}" if column.dtype.is_nested() else column.name
    words = re.sub(r"(?<=[a-z])(?=[A-Z])|\W+", "_", names).lower()
    if PRIVATE_NAME.search(words):
        return True
    if column.dtype not in (pl.String, pl.Categorical, pl.Enum) or "version" in words:
        return False
    values = column.cast(pl.String).replace("", None).drop_nulls().head(1000)
    return 2 * values.str.contains(rf"^\s*(?:{ANY_ADDRESS}|{IP_ADDRESS})\s*$").sum() > len(values)

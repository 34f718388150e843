"""Sizes past which a file is refused. Each is far above what forums export."""

MAX_RECORD = 16 * 2**20  # characters in a line, a cell, an XML record or a mail's text
MAX_MAIL = 256 * 2**20  # bytes in a mail with its attachments
MAX_DOCUMENT = 512 * 2**20  # a JSON document or a workbook, which cannot be streamed
MAX_NESTING = 1000  # levels of JSON or XML; chains of replies by id have no limit
MAX_COLUMNS = 2000
MAX_TAGS = 50_000  # HTML tags in a message


def too_large(place: str, what: str, limit: int, remedy: str = "Remove or split it.") -> str:
    return f"{place}: {what} is over the limit of {limit // 2**20} MB. {remedy}"

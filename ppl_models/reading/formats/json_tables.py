"""Any JSON that holds messages: flat or nested, bare or wrapped, or as pandas writes it."""

from collections.abc import Iterable, Iterator
from itertools import chain, count, islice
from typing import Any

from ppl_models.errors import InputError
from ppl_models.reading.columns import Chosen, key, spellings
from ppl_models.reading.formats.json_stream import values
from ppl_models.reading.records import Record, Table, pack
from ppl_models.reading.sources import Source

NESTED = {"replies", "children", "comments", "answers", "responses", "posts", "messages"}
FLATTENED_LEVELS = 3
# What a nested message is given in place of its own columns, which mean something else or nothing there.
LINKS = ("id", "parent_id", "thread_id")


def _flat(item: Record, prefix: str = "", levels: int = FLATTENED_LEVELS) -> Record:
    """`{"user": {"name": ...}}` becomes the column `user.name`, and a list of words one cell."""
    record = {}
    for name, value in item.items():
        if isinstance(value, dict):
            record.update(_flat(value, f"{prefix}{name}.", levels - 1) if levels else {})
        elif not isinstance(value, list):
            record[prefix + name] = value
        elif value and all(isinstance(part, str) for part in value):
            record[prefix + name] = ", ".join(value)
    return record


def _is_objects(value: Any) -> bool:
    return isinstance(value, list) and any(isinstance(item, dict) for item in value)


def _children(item: Record) -> list[Record]:
    lists = (value for name, value in item.items() if type(value) is list and key(name) in NESTED)
    return [child for value in lists for child in value if isinstance(child, dict)]


def _under_field_names(record: Record, chosen: Chosen) -> Record:
    """Posts and the comments inside them name their fields differently, so each record is matched alone."""
    for field in ("id", "parent_id", "author", "created", "title", "text"):
        if found := spellings(list(record), field, chosen):
            record[(chosen.get(field) or [field])[0]] = record.pop(found[0])
    return record


def _thread(top: Record, chosen: Chosen, numbers: Iterator[int], source: Source) -> Iterator[Record]:
    """A message and those nested in it, each told its parent and its thread."""
    own, parent, thread = ((chosen.get(field) or [field])[0] for field in LINKS)
    stack: list[tuple[Record, Record | None]] = [(top, None)]
    while stack:
        item, above = stack.pop()
        record = _under_field_names(_flat(item), chosen)
        stated = [record.pop(name) for name in spellings(list(record), "thread_id", chosen)]
        if above is None:
            record[thread] = stated[0] if stated else record.get(own)
            record[own] = record.get(own) or record[thread] or f"{source.path.name}#{next(numbers)}"
            record[thread] = record[thread] or record[own]
        else:
            if record.get(own) in (None, "", above[thread]):
                record[own] = f"{above[thread]}#{record.get(own) or next(numbers)}"
            record[thread] = above[thread]
            if record.get(parent) in (None, "", "0"):
                record[parent] = above[own]
        if above is not None or any(field in record for field in ("text", "title", *chosen.get("text", []))):
            yield record
        else:
            record[own] = None  # a mere container: its first message is the post
        stack.extend((child, record) for child in reversed(_children(item)))


def _records(source: Source, items: Iterable[Any], chosen: Chosen) -> Iterator[Record]:
    numbers = count(1)
    for number, item in enumerate(items, start=1):
        if isinstance(item, list):
            yield from _records(source, _rows(source, item), chosen)
        elif isinstance(item, dict):
            nests = any(type(value) is list and key(name) in NESTED for name, value in item.items())
            yield from _thread(item, chosen, numbers, source) if nests else [_flat(item)]
        elif item is not None:
            raise InputError(
                f'{source}, record {number}: not a JSON object. Write each message as {{"text": ...}}.'
            )


def _rows(source: Source, items: list[Any]) -> list[Any]:
    if any(isinstance(item, list) for item in items):
        return [
            row if not isinstance(row, list) else ""
            for item in items
            for row in (item if isinstance(item, list) else [item])
        ]
    return items


def _unwrapped(document: Any, chosen: Chosen, levels: int = FLATTENED_LEVELS) -> dict[str, list[Any]]:
    """The lists of records in a document, by name."""
    if not isinstance(document, dict) or not document or not levels:
        return {"": [document]}
    if isinstance(document.get("columns"), list) and isinstance(document.get("data"), list):
        names = [str(name) for name in document["columns"]]
        return {"": [dict(zip(names, row)) if isinstance(row, list) else row for row in document["data"]]}
    text = spellings(list(document), "text", chosen)
    if text and not isinstance(document[text[0]], dict | list):
        return {"": [document]}
    if (
        text
        and all(isinstance(column, dict | list) and not _is_objects(column) for column in document.values())
        and not spellings(
            list(document[text[0]]) if isinstance(document[text[0]], dict) else [], "text", chosen
        )
    ):
        columns = {name: c if isinstance(c, dict) else dict(enumerate(c)) for name, c in document.items()}
        return {"": [{name: column.get(row) for name, column in columns.items()} for row in columns[text[0]]]}
    lists = {name: value for name, value in document.items() if _is_objects(value)}
    objects = {name: value for name, value in document.items() if isinstance(value, dict)}
    if lists:
        post = next(
            (value for name, value in objects.items() if key(name) in ("post", "submission", "question")),
            None,
        )
        if post or (spellings(list(document), "title", chosen) and spellings(list(document), "id", chosen)):
            return {"": [(post or document) | lists]}
        return lists
    if len(objects) == len(document) and all(
        spellings(list(v), "text", chosen) for v in islice(objects.values(), 1)
    ):
        return {
            "": [
                value if spellings(list(value), "id", chosen) else {"id": name, **value}
                for name, value in objects.items()
            ]
        }
    return _unwrapped(max(objects.values(), key=len), chosen, levels - 1) if objects else {"": [document]}


def tables(source: Source, chosen: Chosen) -> Iterator[Table]:
    stream = values(source)
    first = list(islice(stream, 2))
    parts: dict[str, Any] = _unwrapped(first[0], chosen) if len(first) == 1 else {"": chain(first, stream)}
    for part, items in parts.items():
        name = f"{source}, list {part}" if len(parts) > 1 else str(source)
        batches = pack(name, _records(source, items, chosen), source.counts)
        yield Table(name, batches, named=source.named and len(parts) == 1)

"""Any JSON that holds messages: flat or nested, bare or wrapped, or as pandas writes it."""

from collections.abc import Iterable, Iterator
from itertools import chain, count, islice
from typing import Any

from ppl_models.errors import InputError
from ppl_models.reading.columns import Chosen, key, spellings
from ppl_models.reading.formats.json_stream import values
from ppl_models.reading.records import Record, Table, pack, unboxed
from ppl_models.reading.sources import NoMessages, Source

REPLY_LISTS = {"replies", "children", "comments", "answers", "responses"}
THREAD_LISTS = {"posts", "messages", "utterances"}  # these start with the thread's post
POST_OBJECTS = {"post", "submission", "question"}
LEVELS = 3  # of wrappers around the records, and of objects within one that become columns


def _flat(item: Record, prefix: str = "", levels: int = LEVELS) -> Record:
    """`{"user": {"name": ...}}` becomes the column `user.name`, and a list of words one cell."""
    record = {}
    for name, value in item.items():
        if isinstance(value, dict | list):
            value = unboxed(value, spans=name == "text")
        if isinstance(value, dict):
            record.update(_flat(value, f"{prefix}{name}.", levels - 1) if levels else {})
        elif not isinstance(value, list):
            record[prefix + name] = value
        elif value and all(isinstance(part, str) for part in value):
            record[prefix + name] = ", ".join(value)
    return record


def _lists(item: Record, names: set[str]) -> list[list[Any]]:
    return [value for name, value in item.items() if type(value) is list and key(name) in names]


def _is_objects(value: Any) -> bool:
    return isinstance(value, list) and any(isinstance(item, dict) for item in value)


def _has(item: Any, field: str, chosen: Chosen) -> bool:
    """Whether an object has a single value for a field."""
    names = spellings(list(item), field, chosen) if isinstance(item, dict) else []
    return any(not isinstance(unboxed(item[name], spans=name == "text"), dict | list) for name in names)


def _take(record: Record, field: str, chosen: Chosen) -> str | None:
    found = [record.pop(name) for name in spellings(list(record), field, chosen)]
    return next(filter(None, found), None)


def _thread(top: Record, chosen: Chosen, fresh_ids: Iterator[str]) -> Iterator[Record]:
    """A message and those nested in it, each told its parent and its thread."""
    top = next((v | top for k, v in top.items() if key(k) in POST_OBJECTS and isinstance(v, dict)), top)
    stack: list[tuple[Record, str | None, str | None]] = [(top, None, None)]
    title = None
    while stack:
        item, above, thread = stack.pop()
        record = _flat({name: value for name, value in item.items() if value is not None})
        identifier, parent, stated = (
            _take(record, field, chosen) for field in ("id", "parent_id", "thread_id")
        )
        if thread is None:
            identifier = identifier or stated or next(fresh_ids)
            thread = stated or (None if parent else identifier)
        elif above and identifier in (None, thread):
            identifier = next(fresh_ids)
        children = [c for list_ in _lists(item, REPLY_LISTS | THREAD_LISTS) for c in list_ if type(c) is dict]
        if item is top and _lists(item, THREAD_LISTS) and not _has(item, "text", chosen):
            identifier, title = None, _take(record, "title", chosen)
        else:
            links = {
                "id": identifier,
                "parent_id": above if parent in (None, "0") else parent,
                "thread_id": thread,
            }
            links, title = links | ({"title": title} if title else {}), None
            yield record | {(chosen.get(field) or [field])[0]: value for field, value in links.items()}
        stack.extend((child, identifier, thread) for child in reversed(children))


def _records(source: Source, items: Iterable[Any], chosen: Chosen) -> Iterator[Record]:
    fresh_ids = (f"{source.path.name}#{number}" for number in count(1))
    opened = chain.from_iterable(item if isinstance(item, list) else [item] for item in items)
    for number, item in enumerate(opened, start=1):
        if isinstance(item, dict):
            nests = _lists(item, REPLY_LISTS | THREAD_LISTS)
            yield from _thread(item, chosen, fresh_ids) if nests else [_flat(item)]
        elif item is not None:
            error = InputError if number > 1 else NoMessages
            raise error(f'{source}, record {number}: not an object. Write each message as {{"text": ...}}.')


def _from_pandas(document: Record, chosen: Chosen) -> list[Any] | None:
    """The records of a frame that was written by column, or as `columns` and `data`."""
    if isinstance(document.get("columns"), list) and isinstance(document.get("data"), list):
        names = [str(name) for name in document["columns"]]
        return [dict(zip(names, row)) if isinstance(row, list) else row for row in document["data"]]
    if not all(isinstance(column, dict | list) and not _is_objects(column) for column in document.values()):
        return None
    columns = {name: c if isinstance(c, dict) else dict(enumerate(c)) for name, c in document.items()}
    text = spellings(list(columns), "text", chosen)
    if not text or _has(columns[text[0]], "text", chosen):
        return None
    return [{name: column.get(row) for name, column in columns.items()} for row in columns[text[0]]]


def _is_message(document: Record, chosen: Chosen) -> bool:
    """As opposed to a wrapper, which may well have a title, or a "message" that says "OK"."""
    lists = {key(name) for name, value in document.items() if _is_objects(value)}
    if lists & REPLY_LISTS and not lists & THREAD_LISTS:
        posts = (value for name, value in document.items() if key(name) in POST_OBJECTS)
        titled = _has(document, "title", chosen) and _has(document, "id", chosen)
        return titled or _has(document, "text", chosen) or any(isinstance(post, dict) for post in posts)
    return _has(document, "text", chosen) and (_has(document, "id", chosen) or not lists)


def _unwrapped(document: Any, chosen: Chosen, levels: int = LEVELS) -> dict[str, list[Any]]:
    """The lists of records in a document, by name."""
    if not isinstance(document, dict) or not levels or _is_message(document, chosen):
        return {"": [document]}
    if records := _from_pandas(document, chosen):
        return {"": records}
    if lists := {name: value for name, value in document.items() if _is_objects(value)}:
        return lists
    objects = {name: value for name, value in document.items() if isinstance(value, dict)}
    if any(_has(value, "text", chosen) for value in islice(objects.values(), 100)):
        return {"": [v if _has(v, "id", chosen) else {"id": name, **v} for name, v in objects.items()]}
    inner = (_unwrapped(value, chosen, levels - 1) for value in objects.values())
    return max(inner, key=lambda parts: sum(map(len, parts.values())), default={"": [document]})


def tables(source: Source, chosen: Chosen) -> Iterator[Table]:
    stream = values(source)
    first = list(islice(stream, 2))
    parts: dict[str, Any] = _unwrapped(first[0], chosen) if len(first) == 1 else {"": chain(first, stream)}
    for part, items in parts.items():
        name = f"{source}, list {part[:40]!r}" if len(parts) > 1 else str(source)
        batches = pack(name, _records(source, items, chosen), source.counts)
        yield Table(name, batches, "json", named=source.named and len(parts) == 1)

"""The one reader of described platforms, whether their records come as JSON, as XML or as a table's rows."""

import html
import re
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from itertools import chain

import polars as pl

from ppl_models.reading.columns import SCHEMA, Chosen, key
from ppl_models.reading.descriptions import Kind, Mark, Platform
from ppl_models.reading.expressions import Expression, Getter, Place, single, value
from ppl_models.reading.formats import xml_stream
from ppl_models.reading.formats.json_stream import objects
from ppl_models.reading.records import DELETED, REMOVED, SITE, SOURCE, Record, Table, pack, present
from ppl_models.reading.sources import OnlyPrivate, Source
from ppl_models.reading.wide import OF_COMMENT

ROW = "__row__"


class _Plan:
    """A kind of record, laid out so that reading one takes few steps."""

    def __init__(self, kind: Kind, columns: Mapping[str, Expression], escaped: bool) -> None:
        fields = {SITE if name == "site" else name: field for name, field in kind.fields.items()}
        self.author_id = fields.pop("author_id", None)
        values = fields | dict(columns)
        self.empty: Record = dict.fromkeys([*SCHEMA, *values])
        self.keys = [(name, field.key) for name, field in values.items() if field.key]
        self.getters = [(name, field.get) for name, field in values.items() if not field.key]
        self.marks = [(mark, test.get) for mark, test in kind.marks.items()]
        self.content = [kind.fields[name] for name in ("text", "title") if name in kind.fields]
        self.when: Getter = kind.when.get if kind.when else self._has_content
        self.kind, self.escaped = kind, escaped
        self.used = {
            *SCHEMA,
            *(path for field in (*fields.values(), *columns.values()) for path in field.paths),
        }
        self.used.update(self.author_id.paths if self.author_id else ())

    def _has_content(self, item: Record, place: Place) -> bool:
        return any(field.key in item or field.get(item, place) is not None for field in self.content)


class _Reader:
    """Finds the messages of one table's files, and remembers what only the whole of them can settle."""

    def __init__(
        self, platform: Platform, kinds: Sequence[Kind], counts: Counter[str], private: bool
    ) -> None:
        self.platform, self.counts, self.private = platform, counts, private
        self.html = any(kind.html for kind in kinds)
        plans = [_Plan(kind, kind.columns, self.html and not kind.html) for kind in kinds]
        self.plans = [plan for plan in plans if not plan.kind.copy]
        self.copy_plans = [plan for plan in plans if plan.kind.copy]
        self.copies: dict[str, Record] = {}
        self.names: dict[str, str] = {}
        self.withheld = self.numbered = 0

    def _record(self, plan: _Plan, item: Record, place: Place) -> Record:
        record = plan.empty.copy()
        for name, at in plan.keys:
            if (found := item.get(at)) is not None:
                record[name] = found if type(found) is str else single(found)
        for name, get in plan.getters:
            record[name] = get(item, place)
        if record["parent_id"] == record["id"]:
            record["parent_id"] = None
        elif record["parent_id"]:
            record["title"] = None
        if record["author"] in self.platform.unknown_authors:
            record["author"] = DELETED
        elif plan.author_id and (author_id := plan.author_id.get(item, place)):
            if record["author"]:
                self.names.setdefault(author_id, record["author"])
            record["author"] = author_id
        if self.platform.markup and (text := record["text"]):
            record["text"], pieces = self.platform.markup.subn(_label, text)
            if pieces:
                self.counts["markup_removed"] += 1
        if plan.escaped and record["text"]:
            record["text"] = html.escape(record["text"])
        if keep := plan.kind.keep:
            others = item if keep == "*" else item.get(keep.removesuffix(".*"))
            for name, other in others.items() if type(others) is dict else ():
                if name not in plan.used and type(other) not in (dict, list):
                    record[name] = other
        return record

    def _mark(self, plan: _Plan, item: Record, place: Place) -> Mark | None:
        if place.private:
            return Mark.PRIVATE
        for mark, holds in plan.marks:
            if holds(item, place) and not (mark is Mark.PRIVATE and self.private):
                return mark
        return None

    def _is_kept(self, record: Record, mark: Mark) -> bool:
        """What was deleted or hidden keeps its place in the thread, without its words."""
        if mark is Mark.PRIVATE:
            self.withheld += 1
            self.counts["private_messages"] += 1
        elif mark is Mark.NOTICE:
            self.counts["skipped_records"] += 1
        else:
            self.counts["hidden_texts"] += mark is Mark.HIDDEN
            record["text"] = REMOVED if mark is Mark.HIDDEN else DELETED
        return mark in (Mark.DELETED, Mark.HIDDEN)

    def _holds_copy(self, item: Record, place: Place, label: Record) -> bool:
        for plan in self.copy_plans:
            if plan.when(item, place):
                record = self._record(plan, item, place) | label
                if record["id"] and not self._mark(plan, item, place):
                    self.copies.setdefault(record["id"], record)
                return True
        return False

    def _announces(self, item: Record, place: Place) -> bool:
        when, *keys = self.platform.absent
        if not when.get(item, place):
            return False
        announced, held = (_size(item.get(name)) for name in keys)
        self.counts["replies_not_in_file"] += max(0, announced - held)
        return True

    def messages(self, tops: Iterable[Record], start: Place, label: Record) -> Iterator[Record]:
        """An object that is no record is searched whole, and a record only under the keys of its `inside`."""
        with_records, others = set(), Counter[str]()
        for top in tops:
            stack = [(top, start)]
            while stack:
                item, place = stack.pop()
                is_copy = self.copy_plans and self._holds_copy(item, place, label)
                for plan in self.plans:
                    if plan.when(item, place):
                        break
                else:
                    if not is_copy:
                        others[place.at] += not self._announces(item, place)
                        stack += _children(item, item, place, place.parent, place.private)
                    continue
                with_records.add(place.at)
                record, mark = self._record(plan, item, place), self._mark(plan, item, place)
                if not item.keys().isdisjoint(plan.kind.inside):
                    inside = [name for name in plan.kind.inside if name in item]
                    record["id"] = record["id"] or self._fresh_id(place)
                    stack += _children(item, inside, place, record["id"], mark is Mark.PRIVATE)
                if mark is None or self._is_kept(record, mark):
                    yield record | label if label else record
        self.counts["skipped_records"] += sum(others[at] for at in with_records)

    def _fresh_id(self, place: Place) -> str:
        self.numbered += 1
        return f"{place.facts.get('file')}#{self.numbered}"

    def completed(self, name: str, records: Iterable[Record]) -> Iterator[Record]:
        """The messages, then the copies of those that they answer and that are not among them."""
        read, wanted, record = set[str](), set[str](), None
        for record in records:
            if self.copy_plans:
                read.add(record["id"])
                wanted.update((record["parent_id"], record["thread_id"]))
            yield record
        if record is None and self.withheld:
            raise OnlyPrivate(name)
        yield from (copy for copied, copy in self.copies.items() if copied in wanted and copied not in read)


def _label(markup: re.Match[str]) -> str:
    """What stays of a piece of markup: its group, or else a space if it stood between two words."""
    sides = (
        markup.string[markup.start() - 1 : markup.start()] + markup.string[markup.end() : markup.end() + 1]
    )
    return next(filter(None, markup.groups()), " " if len(sides) == 2 and sides.isalnum() else "")


def _size(number_or_list: object) -> int:
    if isinstance(number_or_list, list):
        return len(number_or_list)
    return int(number_or_list) if isinstance(number_or_list, str) and number_or_list.isdecimal() else 0


def _children(
    item: Record, names: Iterable[str], place: Place, parent: str | None, private: bool
) -> list[tuple[Record, Place]]:
    """The objects under some of an object's keys, last first."""
    found = []
    for name in names:
        if type(item[name]) in (dict, list):
            below = Place(place.facts, f"{place.at}.{name}".lstrip("."), item, place, parent, private)
            stack = [item[name]]
            while stack:
                if type(child := stack.pop()) is list:
                    stack.extend(reversed(child))
                elif type(child) is dict:
                    found.append((child, below))
    return found[::-1]


def place_of(source: Source | None, platform: Platform | None = None, **facts: str) -> Place:
    """The top of a file. The file that a description names as `beside` it stands around its records."""
    if source is None:
        return Place(facts)
    facts |= {"file": source.path.name, "folder": source.folder.name, "directory": str(source.folder)}
    beside = source.sibling(platform.beside) if platform and platform.beside else None
    return Place(facts, outer=next(objects(beside), None) if beside and beside.path.is_file() else None)


def _origins(kinds: Sequence[Kind], spelling: Mapping[str, str]) -> dict[str, str]:
    """For each field, the first of its paths that the input has, as the input spells them."""
    origins = {}
    for field in SCHEMA:
        names = (field, "author_id") if field == "author" else (field,)
        values = [kind.fields[name] for name in names for kind in kinds if name in kind.fields]
        found = (next((spelling[path] for path in value.paths if path in spelling), None) for value in values)
        if paths := list(dict.fromkeys(filter(None, found))):
            origins[field] = "|".join(paths[: 1 if field == "author" else 2])
    return origins


def export_table(platform: Platform, sources: Sequence[Source], chosen: Chosen, private: bool) -> Table:
    """The messages of JSON or XML files. A column that the caller chose may be any path in a record."""
    first = sources[0]
    name = str(first) + (" and the others" if len(sources) > 1 else "")
    paths = {path: value(path) for paths in chosen.values() for path in paths if path not in SCHEMA}
    kinds = [replace(kind, columns=paths | kind.columns) for kind in platform.kinds]
    reader = _Reader(platform, kinds, first.counts, private)

    def records(source: Source) -> Iterator[Record]:
        tops = xml_stream.objects(source, platform.xml_depth) if xml_stream.root(source) else objects(source)
        return reader.messages(
            tops, place_of(source, platform), {SOURCE: source.label} if source.label else {}
        )

    head = first.head_text
    used = {path for kind in kinds for field in kind.fields.values() for path in field.paths}
    seen = {
        path: path for path in used if all(re.search(rf"{word}\b", head) for word in re.findall(r"\w+", path))
    }
    return Table(
        name,
        pack(name, reader.completed(name, chain.from_iterable(map(records, sources))), first.counts),
        platform.name,
        html=reader.html,
        named=first.named,
        mapped=True,
        origins=_origins(kinds, seen),
        author_names=reader.names,
        relative_dates=platform.relative_dates,
    )


def _columns_of(paths: Iterable[str], columns: Sequence[str]) -> dict[str, str]:
    """The column that spells each path, in any letter case and punctuation."""
    by_key = {key(column): column for column in reversed(columns)}
    found = ((path, path if path in columns else by_key.get(key(path))) for path in paths if path[0] != "^")
    return {path: column for path, column in found if column}


def has_header(platform: Platform, first_rows: Sequence[Record], place: Place) -> bool:
    columns = _columns_of(platform.header.paths, list(first_rows[0]))
    rows = ({path: row[column] for path, column in columns.items()} for row in first_rows)
    return bool(columns) and any(platform.header.get(row, place) for row in rows)


def described_rows(
    platform: Platform,
    table: Table,
    source: Source | None,
    chosen: Chosen,
    counts: Counter[str],
    private: bool,
) -> Table:
    """A table's rows as a platform's records. The columns that fill no field stay as they are."""
    frame = pl.concat(table.batches, how="diagonal_relaxed")
    always, row = Expression(lambda *_: True), Expression(lambda item, _: item[ROW])
    kinds = [replace(kind, when=kind.when or always, columns={ROW: row}, keep="") for kind in platform.kinds]
    fields = [field for kind in kinds for field in kind.fields.values()]
    tests = [test for kind in kinds for test in (kind.when, *kind.marks.values()) if test]
    columns = _columns_of(
        (path for part in fields + tests for path in part.paths + part.tested), frame.columns
    )
    cells = {path: frame[column] for path, column in columns.items()}
    cells = {path: present(cell) if cell.dtype == pl.String else cell for path, cell in cells.items()}
    rows = pl.DataFrame(cells | {ROW: pl.int_range(frame.height, eager=True)}).iter_rows(named=True)
    reader = _Reader(platform, kinds, counts, private)
    records = reader.completed(table.name, reader.messages(rows, place_of(source, platform), {}))
    origins = _origins(kinds, columns)
    used = {columns.get(path) for field in fields for path in field.paths}
    used -= {column for column in frame.columns if any(key(column) in map(key, c) for c in chosen.values())}
    others = frame.drop(column for column in frame.columns if column in used)
    others = others.rename({field: f"source_{field}" for field in origins if field in others.columns})

    def batches() -> Iterator[pl.DataFrame]:
        for batch in pack(table.name, records, counts):
            beside = [column.gather(batch[ROW].cast(pl.Int64)) for column in others]
            is_copy = batch["id"].is_in(list(reader.copies)).fill_null(False)
            beside = [_without(is_copy, c) if OF_COMMENT.match(key(c.name)) else c for c in beside]
            yield batch.drop(ROW, *(SCHEMA.keys() - origins.keys())).hstack(beside)

    return replace(
        table,
        batches=batches(),
        format=platform.name,
        html=reader.html,
        mapped=True,
        origins=origins,
        author_names=reader.names,
        relative_dates=platform.relative_dates,
    )


def _without(rows: pl.Series, column: pl.Series) -> pl.Series:
    """A post that is copied beside a comment does not get that comment's score."""
    return pl.select(pl.when(~rows).then(column).alias(column.name)).to_series()

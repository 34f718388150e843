"""From a table under its own column names to the columns and types of the message table."""

from collections import Counter
from collections.abc import Mapping

import polars as pl

from ppl_models.errors import InputError
from ppl_models.reading import privacy
from ppl_models.reading.columns import (
    POST_KEYS,
    SCHEMA,
    holds_replies,
    is_named_for_messages,
    key,
)
from ppl_models.reading.dates import parse_times
from ppl_models.reading.extras import extra_columns
from ppl_models.reading.ids import ID_COLUMNS, IS_REPLY, NO_TEXT, REDDIT_PREFIX
from ppl_models.reading.limits import MAX_RECORD, too_large
from ppl_models.reading.markup import clean, html_to_text
from ppl_models.reading.numbers import Decimal
from ppl_models.reading.records import DELETED, MISSING, REMOVED, SITE, SOURCE, Table, present
from ppl_models.reading.series import constant, is_blank, matching, true_rows
from ppl_models.reading.sources import NoMessages
from ppl_models.reading.spilling import Shelf, is_large, text_pieces

GONE = [DELETED, REMOVED, "[unknown]", "[gelöscht]", "u/[deleted]"]
NO_DATE = [*MISSING, "-", "0000-00-00 00:00:00"]
YOUTUBE_REPLY = r"^(Ug[\w-]+)\.[\w-]+$"
OUTLINE = r"^([0-9]+(?:_[0-9]+)*)_[0-9]+$"
ROUNDED_ID = r"^[0-9](?:[.,][0-9]+)?[eE]\+(?:1[1-9]|2[0-9])$"


def _merged(name: str, frame: pl.DataFrame, columns: list[str]) -> pl.Series:
    """One column of text from those that hold a field."""
    texts = []
    for column in map(frame.get_column, columns):
        if column.dtype.is_nested() or column.dtype == pl.Object:
            raise InputError(
                f"{name}: column {column.name!r} holds lists or objects. Give it one value a row."
            )
        if column.dtype.is_float() or column.dtype.is_decimal():
            column = column.cast(pl.String).replace("NaN", None).str.strip_suffix(".0")
        texts.append(column.cast(pl.String))
    return (
        texts[0]
        if len(texts) == 1
        else pl.select(pl.coalesce(t.replace("", None) for t in texts)).to_series()
    )


def field_times(
    table: Table, frame: pl.DataFrame, columns: list[str], date_order: str | None, counts: Counter[str]
) -> pl.Series:
    name = table.name
    clock = [c for c in frame.columns if key(c) == "time" and key(columns[0]) == "date" and c not in columns]
    if frame[columns[0]].dtype.is_temporal() and len(columns + clock) == 1:
        return parse_times(name, frame[columns[0]], date_order, counts)
    values = present(_merged(name, frame, columns), NO_DATE)
    if clock:
        of_day = _merged(name, frame, clock).str.extract(r"^\s*([0-9]{1,2}:[0-9]{2}.*)")
        values = (values.str.replace(r"[ T][0-9]{1,2}:.*", "") + " " + of_day).fill_null(values)
    return parse_times(name, values.alias(columns[0]), date_order, counts, table.relative_dates)


def _ids(name: str, values: pl.Series, field: str) -> pl.Series:
    values = present(values, [""])
    rounded = matching(values, ROUNDED_ID)
    if len(rounded):
        raise InputError(
            f"{name}, record {rounded[0] + 1}: the {field} {values[int(rounded[0])]} was rounded as a number "
            "and has lost digits. Export the ids again as text."
        )
    return privacy.hide_ids(values)


def _texts(table: Table, texts: pl.Series, counts: Counter[str]) -> pl.Series:
    texts = texts.fill_null("") if texts.has_nulls() else texts
    if texts.estimated_size() > MAX_RECORD and len(long := true_rows(texts.str.len_bytes() > MAX_RECORD)):
        raise InputError(too_large(f"{table.name}, record {long[0] + 1}", "the text", MAX_RECORD))
    if not is_large(texts):
        return _plain(table, texts, counts)
    shelf = Shelf()
    for rows in text_pieces(texts):
        plain = _plain(table, piece := texts[rows], counts)
        shelf.add(plain.to_frame("text"), stays=plain is piece)
    return pl.concat(shelf.frames).to_series().rechunk()


def _plain(table: Table, texts: pl.Series, counts: Counter[str]) -> pl.Series:
    if table.html:
        counts["html_cleaned"] += int(texts.str.contains("[<&]").sum())
        texts = pl.Series([html_to_text(text) for text in texts], dtype=pl.String)
    return clean(texts, counts)


def _authors(values: pl.Series, names: Mapping[str, str], counts: Counter[str]) -> pl.Series:
    if is_blank(values):
        return values
    if names:
        bearers = Counter(names.values())
        values = values.replace(
            {own: name if bearers[name] == 1 else f"{name} ({own})" for own, name in names.items()}
        )
    authors = present(values, MISSING + GONE).str.normalize("NFC")
    if unknown := authors.null_count() - values.null_count():
        counts["deleted_authors"] += unknown - int((values == "").sum())
    return privacy.hide_authors(authors, counts)


def parents_in_ids(ids: pl.Series) -> pl.Series | None:
    """The parents, if replies are named after them: as YouTube's `UgxA.b`, or as `1_2` under `1`."""
    if ids.dtype != pl.String or not len(matching(ids, f"{YOUTUBE_REPLY}|{OUTLINE}")):
        return None
    outlined = ids.str.extract(OUTLINE)
    is_outline = outlined.count() and outlined.drop_nulls().is_in(ids.implode()).all()
    parents = outlined if is_outline else ids.str.extract(YOUTUBE_REPLY)
    return parents.alias(f"the start of {ids.name}") if parents.count() else None


def check_has_text(name: str, frame: pl.DataFrame, found: dict[str, list[str]]) -> None:
    if "text" not in found and not _only_titles(frame, found):
        meant = "parent_id" in found or "thread_id" in found or is_named_for_messages(name)
        error = InputError if meant else NoMessages
        names = ", ".join(repr(column[:200]) for column in frame.columns[:60])
        raise error(f"{name}: no text column among {names}. Name it with --columns text=COLUMN.")


def to_messages(
    table: Table,
    frame: pl.DataFrame,
    found: dict[str, list[str]],
    date_order: str | None,
    decimal: Decimal | None,
    counts: Counter[str],
) -> pl.DataFrame:
    """The seven columns of the message table from those `found` for them, then the table's others."""
    name = table.name
    check_has_text(name, frame, found)
    absent = constant(None, pl.String, frame.height)
    fields = {f: _merged(name, frame, found[f]) if f in found else absent for f in SCHEMA if f != "created"}
    fields.update({field: _ids(name, fields[field], field) for field in ID_COLUMNS})
    names = table.author_names if found.get("author") == ["author"] else {}
    fields["author"] = _authors(fields["author"], names, counts)
    fields["title"] = present(clean(fields["title"], counts), NO_TEXT)
    fields["text"] = _texts(table, fields["text"], counts)
    fields["created"] = constant(None, SCHEMA["created"], frame.height)
    if "created" in found:
        fields["created"] = field_times(table, frame, found["created"], date_order, counts)
    messages = pl.DataFrame({field: fields[field] for field in SCHEMA})
    if (bare := _bare_rows(messages)) is not None:
        counts["skipped_records"] += int(bare.sum())
        messages, frame = messages.filter(~bare), frame.filter(~bare)
    used = {SITE, SOURCE, *(column for columns in found.values() for column in columns)}
    used.update(field for field in SCHEMA if table.mapped and field in frame and is_blank(frame[field]))
    extras = extra_columns(
        (column for column in frame if column.name not in used), table.typed, decimal, counts
    )
    working = [frame[column] for column in (SITE, SOURCE) if column in frame.columns]
    return _with_replies_marked(table, messages.hstack(extras + working), found)


def _bare_rows(messages: pl.DataFrame) -> pl.Series | None:
    """Where messages have authors or times, a row with at most an id is a blank or a line of totals."""
    if not (messages["text"] == "").any():
        return None
    described = pl.any_horizontal(pl.col("author", "created").is_not_null())
    linked = pl.any_horizontal(pl.col("parent_id", "thread_id", "title").is_not_null())
    blank = pl.col("id").is_null() & pl.col("id").is_not_null().any()
    bare = (pl.col("text") == "") & ~described & ~linked & (described.any() | blank)
    rows = messages.select(bare).to_series()
    return rows if rows.any() else None


def _only_titles(frame: pl.DataFrame, found: dict[str, list[str]]) -> bool:
    """Posts that are links have titles and no text; but a longer column may be text under another name."""
    if "title" not in found or "id" not in found or "parent_id" in found or frame.is_empty():
        return False
    used = [column for columns in found.values() for column in columns]
    others = frame.drop(used).select(pl.selectors.string())
    return not any(column.str.count_matches(" ").sum() >= max(column.count(), 1) for column in others)


def _with_replies_marked(table: Table, messages: pl.DataFrame, found: dict[str, list[str]]) -> pl.DataFrame:
    """Mark the rows that the table's layout shows to be comments, so that none is taken for an absent post."""
    if "thread_id" not in found or key(found["thread_id"][0]) not in POST_KEYS:
        return messages.hstack([constant(False, pl.Boolean, messages.height).alias(IS_REPLY)])
    by_name = holds_replies(table.name, found.get("text", []))
    identifier, thread = (pl.col(field).str.replace(REDDIT_PREFIX, "") for field in ("id", "thread_id"))
    namesake = (identifier == thread).fill_null(False)
    has_posts = (2 * namesake.sum() > thread.n_unique()) & (namesake.sum() > by_name)
    titled = pl.col("title").is_not_null() & (pl.col("title").has_nulls() | thread.is_unique().all())
    return messages.with_columns((thread.is_not_null() & ~titled & ~(namesake & has_posts)).alias(IS_REPLY))

"""From a table under its own column names to the columns and types of the message table."""

import re
from collections import Counter

import polars as pl

from ppl_models.errors import InputError
from ppl_models.reading import privacy
from ppl_models.reading.columns import POST_KEYS, SCHEMA, Chosen, holds_replies, key, match_columns
from ppl_models.reading.dates import parse_times
from ppl_models.reading.ids import ID_COLUMNS, IS_REPLY, REDDIT_PREFIX
from ppl_models.reading.markup import html_to_text
from ppl_models.reading.records import Table
from ppl_models.reading.sources import NoMessages

MISSING = ["", "None", "null", "NULL", "nan", "NaN", "NaT", "NA", "N/A", "n/a", "#N/A", "<NA>", r"\N"]
GONE = ["[deleted]", "[removed]", "[unknown]", "[gelöscht]", "u/[deleted]"]
NO_DATE = [*MISSING, "-", "0000-00-00 00:00:00"]
INDEX_NAME = re.compile(r"|Unnamed: \d+|index|level_0|__index_level_\d+__|\.\.\.\d+|#")
ROUNDED_ID = r"^[0-9](?:[.,][0-9]+)?[eE]\+(?:1[1-9]|2[0-9])$"


def present(values: pl.Series, missing: list[str] = MISSING) -> pl.Series:
    """Values without their outer spaces, and null for the words that stand for no value."""
    values = values.str.strip_chars()
    return pl.select(pl.when(~values.is_in(missing)).then(values)).to_series()


def _merged(name: str, frame: pl.DataFrame, columns: list[str]) -> pl.Series:
    """One column of text from those that hold a field."""
    texts = []
    for column in frame.select(columns):
        if column.dtype.is_nested() or column.dtype == pl.Object:
            raise InputError(
                f"{name}: column {column.name!r} holds lists or objects. Give it one value a row."
            )
        if column.dtype.is_float():
            column = column.fill_nan(None).cast(pl.String).str.strip_suffix(".0")
        texts.append(column.cast(pl.String))
    return (
        texts[0]
        if len(texts) == 1
        else pl.select(pl.coalesce(t.replace("", None) for t in texts)).to_series()
    )


def field_times(
    name: str, frame: pl.DataFrame, columns: list[str], date_order: str | None, counts: Counter[str]
) -> pl.Series:
    clock = [column for column in frame.columns if key(column) == "time"] if key(columns[0]) == "date" else []
    if frame[columns[0]].dtype.is_temporal() and not clock:
        return parse_times(name, frame[columns[0]], date_order, counts)
    values = present(_merged(name, frame, columns), NO_DATE)
    if clock:
        of_day = _merged(name, frame, clock).str.extract(r"^\s*([0-9]{1,2}:[0-9]{2}.*)")
        values = (values.str.replace(r"[ T][0-9]{1,2}:.*", "") + " " + of_day).fill_null(values)
    return parse_times(name, values.alias(columns[0]), date_order, counts)


def _ids(name: str, values: pl.Series, field: str) -> pl.Series:
    values = present(values, [""])
    rounded = values.str.contains(ROUNDED_ID).arg_true()
    if len(rounded):
        raise InputError(
            f"{name}, record {rounded[0] + 1}: the {field} {values[rounded[0]]} was rounded as a number and has "
            "lost digits. Export the ids again as text."
        )
    return values


def _authors(values: pl.Series, counts: Counter[str]) -> pl.Series:
    authors = present(values, MISSING + GONE)
    counts["deleted_authors"] += authors.null_count() - values.null_count() - int((values == "").sum())
    return privacy.hide_authors(authors, counts)


def _inferred(column: pl.Series) -> pl.Series:
    """A column of text as numbers or truth values, if it all reads as such. Ids and `007` stay text."""
    values = present(column)
    if re.search(r"(^|[\W_])(?i:id)$|[a-z]I[dD]$", column.name) or not values.count():
        return column.replace("", None)
    if values.str.contains(r"^(?i:true|false)$").all():
        return values.str.to_lowercase() == "true"
    if values.str.contains(r"^[+-]?(0|[1-9][0-9]{0,17})(\.0+)?$").all():
        return values.str.replace(r"\.0+$", "").cast(pl.Int64)
    if values.str.contains(r"^[+-]?(0|[1-9][0-9]{0,17})?(\.[0-9]+)?([eE][+-][0-9]+)?$").all():
        numbers = values.cast(pl.Float64, strict=False)
        if numbers.count() == values.count():
            return numbers
    return column.replace("", None)


def _extras(table: Table, frame: pl.DataFrame, counts: Counter[str]) -> list[pl.Series]:
    extras = []
    for column in frame:
        if INDEX_NAME.fullmatch(column.name):
            continue
        if privacy.is_private(column):
            counts["private_columns"] += 1
            continue
        if column.dtype == pl.String:
            column = column if table.typed else _inferred(column)
        if column.dtype == pl.String:
            column = column.str.replace_all(privacy.ADDRESS, "")
        clashes = key(column.name) in map(key, SCHEMA)
        extras.append(column.alias(f"source_{column.name}") if clashes else column)
    return extras


def _no_text(name: str, frame: pl.DataFrame, found: dict[str, list[str]]) -> InputError:
    error = InputError if "parent_id" in found or "thread_id" in found else NoMessages
    names = ", ".join(repr(column[:30]) for column in frame.columns[:20])
    return error(f"{name}: no text column among {names}. Name it with --columns text=COLUMN.")


def to_messages(
    table: Table, frame: pl.DataFrame, chosen: Chosen, date_order: str | None, counts: Counter[str]
) -> pl.DataFrame:
    """The seven columns of the message table, then the table's others."""
    name = table.name
    found = match_columns(name, frame, chosen)
    if "text" not in found and not _only_titles(frame, found):
        raise _no_text(name, frame, found)
    absent = pl.repeat(None, frame.height, dtype=pl.String, eager=True)
    fields = {f: _merged(name, frame, found[f]) if f in found else absent for f in SCHEMA if f != "created"}
    fields.update({field: _ids(name, fields[field], field) for field in ID_COLUMNS})
    fields["author"] = _authors(fields["author"], counts)
    fields["title"] = present(fields["title"])
    fields["text"] = fields["text"].fill_null("")
    fields["created"] = absent.cast(SCHEMA["created"])
    if "created" in found:
        fields["created"] = field_times(name, frame, found["created"], date_order, counts)
    if table.html:
        plain = pl.Series([html_to_text(text) for text in fields["text"]], dtype=pl.String)
        counts["html_cleaned"] += int((plain != fields["text"]).sum())
        fields["text"] = plain
    others = frame.drop(column for columns in found.values() for column in columns)
    messages = pl.DataFrame({field: fields[field] for field in SCHEMA}).with_columns(
        _extras(table, others, counts)
    )
    is_reply = pl.lit(False) if table.mapped else _are_replies(name, found)
    return messages.with_columns(is_reply.alias(IS_REPLY))


def _only_titles(frame: pl.DataFrame, found: dict[str, list[str]]) -> bool:
    """Posts that are links have titles and no text; but a longer column may be text under another name."""
    if "title" not in found or "id" not in found or "parent_id" in found:
        return False
    used = [column for columns in found.values() for column in columns]
    others = frame.drop(used).select(pl.selectors.string())
    return not any((column.str.count_matches(" ").mean() or 0) >= 1 for column in others)  # type: ignore[operator]


def _are_replies(name: str, found: dict[str, list[str]]) -> pl.Expr:
    """Which rows the table's layout marks as comments, so that none is taken for an absent post."""
    if "thread_id" not in found or key(found["thread_id"][0]) not in POST_KEYS:
        return pl.lit(False)
    by_name = holds_replies(name, found.get("text", []))
    own, thread = (pl.col(field).str.replace(REDDIT_PREFIX, "") for field in ("id", "thread_id"))
    namesake = (own == thread).fill_null(False)
    has_posts = (2 * namesake.sum() > thread.n_unique()) & (namesake.sum() > by_name)
    titled = pl.col("title").is_not_null() & pl.col("title").has_nulls()
    return thread.is_not_null() & ~titled & ~(namesake & has_posts)

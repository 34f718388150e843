"""Which column of a table is which field of the message table."""

import re
from collections.abc import Iterable, Mapping, Sequence
from functools import lru_cache
from pathlib import PurePath

import polars as pl

from ppl_models.errors import InputError
from ppl_models.reading.dates import TIME, holds_dates

type Chosen = dict[str, list[str]]

SCHEMA = pl.Schema(
    {
        "id": pl.String(),
        "parent_id": pl.String(),
        "thread_id": pl.String(),
        "author": pl.String(),
        "created": TIME,
        "title": pl.String(),
        "text": pl.String(),
    }
)
# These name the post that a comment is under, so a row that has one is a reply.
POST_NAMES = "link_id submission_id story_id article_id question_id video_id post_id comment_post_id"
MAIL_NAMES = "author_email comment_author_email user_email sender_email from_email email_address email"
# In order of preference.
USUAL_NAMES = {
    "id": "id comment_id message_id msg_id reply_id answer_id utterance_id tweet_id status_id id_str cid",
    "parent_id": """parent_id parent reply_to_id in_reply_to_id parent_comment_id comment_parent_id
        comment_parent parent_message_id parent_post_id reply_to in_reply_to replied_to
        reply_to_message_id in_reply_to_status_id in_reply_to_tweet_id in_response_to_tweet_id
        reply_to_status_id reply_to_msg_id reply_to.reply_to_msg_id is_reply_to_id is_reply_to""",
    "thread_id": f"""thread_id thread_ts conversation_id discussion_id topic_id root_id {POST_NAMES}
        thread conversation root""",
    "author": f"""author comment_author author_username author_name comment_author_name username user
        user_username screen_name user_screen_name user_login speaker commenter by poster sender from
        from_name posted_by created_by post_author author_display_name display_name nickname
        author_id user_id speaker_id poster_id owner_user_id from_id from_id.user_id
        name {MAIL_NAMES}""",
    "created": """created_utc comment_created_utc created created_at comment_created comment_created_at
        comment_date_gmt comment_date comment_time comment_timestamp timestamp datetime creation_date
        created_date created_time created_on date_created create_time posted_at published_at sent_at
        date_posted date post_created_utc post_created post_created_at post_date_gmt post_date post_time
        time_parsed time ts posted published""",
    "title": "title subject post_subject post_title thread_title topic_title submission_title headline",
    "text": """text body comment_body comment_text comment_content selftext content message comment
        message_text message_body body_text full_text text_original text_display reply_text reply_body
        post_text post_body post_content post_selftext submission_text utterance msg tweet reply post
        body_html html""",
    "community": "subreddit community forum board channel subreddit_name",
}
# Names of these shapes are tried where a table has no usual one.
AUTHOR_LIKE = re.compile(
    r"(?:comment|post|message|reply|submission|answer|question|review|tweet)?"
    r"(?:author|user|commenter|poster|account|owner|creator|sender|writer)"
    r"(?:login|handle|acct|(?:user|screen|display|nick|channel)?name|id)?"
)
NO_WORDS = r"^(?:[0-9.,\s]+[KkM]?|[0-9.,]+[KkM]? \w+|\[.*\]|(?i:true|false|na|nan|none))$"
DATE_LIKE = re.compile(r"date|time|creat|posted|publish|sent")
OTHER_DATE = re.compile(
    r"edit|updat|modif|delet|retriev|scrap|crawl|collect|export|download|account|user|author|join|birth|last|clos"
)
REPLY_TABLE = re.compile(r"comment|repl(y|ies)|answer|^RC_", re.IGNORECASE)
POST_TABLE = re.compile(r"post|submission|thread|question|article|^RS_", re.IGNORECASE)


@lru_cache(maxsize=4096)
def key(name: str) -> str:
    """A name without its letter case, spaces and punctuation: `Parent ID` and `parentId` are one."""
    return re.sub(r"[\W_]+", "", name).casefold() or name


USUAL = {field: [key(name) for name in names.split()] for field, names in USUAL_NAMES.items()}
POST_KEYS = [*(key(name) for name in POST_NAMES.split()), "post"]
MAIL_KEYS = [key(name) for name in MAIL_NAMES.split()]
KNOWN = {name for names in USUAL.values() for name in names}
PLURALS = {field: [name + "s" for name in USUAL[field]] for field in SCHEMA}
HEADINGS = KNOWN.union(*PLURALS.values())


def parse_choice(columns: Mapping[str, str | Sequence[str] | None] | None) -> Chosen:
    """Check the `columns` option: each field's column, its columns in several tables, or None for none."""
    chosen = {}
    for field, names in (columns or {}).items():
        if field not in USUAL:
            raise InputError(
                f"--columns: {field!r} is not a field. Write FIELD=COLUMN with one of {', '.join(USUAL)}."
            )
        chosen[field] = [name for name in ([names] if isinstance(names, str) else names or []) if name]
    return chosen


def header_score(cells: Iterable[str], chosen: Chosen) -> int:
    """How many of a row's cells are names of fields."""
    keys = {key(cell) for cell in cells if len(cell) < 500}
    return len(keys & HEADINGS.union(key(name) for names in chosen.values() for name in names))


def candidates(columns: Sequence[str], field: str, chosen: Chosen) -> list[str]:
    """The columns that may hold a field, best first."""
    if chosen.get(field) == []:
        return []
    by_key: dict[str, list[str]] = {}
    for column in sorted(columns, key=lambda column: column != field):
        by_key.setdefault(key(column), []).append(column)
    if named := [column for name in chosen.get(field, []) for column in by_key.get(key(name), [])]:
        return sorted(named, key=lambda column: column not in chosen[field])
    free = by_key.keys() - {key(name) for other, names in chosen.items() if other in SCHEMA for name in names}
    return [column for name in USUAL[field] if name in free for column in by_key[name]]


def spellings(columns: Sequence[str], field: str, chosen: Chosen) -> list[str]:
    """The columns that spell the best of a field's names; the records of one file may differ in this."""
    found = candidates(columns, field, chosen)
    return [column for column in found if key(column) == key(found[0])]


def may_hold_text(columns: Sequence[str], chosen: Chosen) -> bool:
    plural = any(key(column) in PLURALS["text"] for column in columns)
    return plural or any(candidates(columns, field, chosen) for field in ("text", "title"))


def is_message_table(frame: pl.DataFrame) -> bool:
    return set(SCHEMA) <= set(frame.columns)


def filled(column: pl.Series) -> pl.Series:
    return (column != "").fill_null(False) if column.dtype == pl.String else column.is_not_null()


def _stem(name: str) -> str:
    """A table's own name: that of its sheet or list, or else of its file."""
    return PurePath(name).name.rpartition(", ")[2]


def holds_replies(name: str, columns: Sequence[str]) -> bool:
    """Whether a table's own name, or that of its text, says that it has comments and no posts."""
    by_name = REPLY_TABLE.search(_stem(name)) and not POST_TABLE.search(_stem(name))
    return bool(by_name or any(REPLY_TABLE.match(column) for column in columns))


def is_named_for_messages(name: str) -> bool:
    return bool(REPLY_TABLE.search(_stem(name)) or POST_TABLE.search(_stem(name)))


def _complementary(frame: pl.DataFrame, columns: list[str]) -> list[str]:
    """The best column, and those filled only where it is not: a post's `selftext` beside comments' `body`."""
    kept = columns[:1]
    for column in columns[1:]:
        fits = not frame[column].dtype.is_nested() and filled(frame[column]).any()
        overlaps = any((filled(frame[column]) & filled(frame[other])).any() for other in kept)
        if fits and (not overlaps or key(column) in MAIL_KEYS):
            kept.append(column)
    return kept


def match_columns(name: str, frame: pl.DataFrame, chosen: Chosen) -> dict[str, list[str]]:
    """The columns behind each field that the table has."""
    found = {field: candidates(frame.columns, field, chosen) for field in SCHEMA}
    if is_message_table(frame):
        return {field: columns[:1] for field, columns in found.items() if columns}
    found |= {field: columns for field, columns in _by_content(frame, found).items() if field not in chosen}
    taken = {column for columns in found.values() for column in columns}
    taken.update(column for names in chosen.values() for column in names)
    free = [
        frame[column]
        for column in frame.columns
        if column not in taken and not frame[column].dtype.is_nested()
    ]
    found |= {
        field: _by_likeness(field, free) for field in SCHEMA if not found[field] and field not in chosen
    }
    if not found["id"] and "id" not in chosen and (id_column := _own_id(name, frame, found, chosen)):
        found["id"], found["thread_id"] = (
            [id_column],
            [column for column in found["thread_id"] if column != id_column],
        )
    return {field: _complementary(frame, columns) for field, columns in found.items() if columns}


def _by_likeness(field: str, columns: list[pl.Series]) -> list[str]:
    """The first column whose name and values both suit a field. `Comments` may be texts, or their number."""

    def suits(column: pl.Series) -> bool:
        name = key(column.name)
        if field == "created":
            return bool(DATE_LIKE.search(name)) and not OTHER_DATE.search(name) and holds_dates(column)
        if name not in PLURALS[field] and not (field == "author" and AUTHOR_LIKE.fullmatch(name)):
            return False
        values = column.filter(filled(column)).head(1000).cast(pl.String)
        return name.endswith(("id", "ids")) or 2 * values.str.contains(NO_WORDS).sum() < len(values)

    return [column.name for column in columns if suits(column)][:1]


def _by_content(frame: pl.DataFrame, found: dict[str, list[str]]) -> dict[str, list[str]]:
    """The fields for which a usual name misleads, as the column's values show."""

    def holding(field: str, name: str, pattern: str) -> list[str]:
        columns = (frame[c] for c in found[field] if key(c) == name and not frame[c].dtype.is_nested())
        values = (column.filter(filled(column)).cast(pl.String) for column in columns)
        return [column.name for column in values if len(column) and column.str.contains(pattern).all()]

    full_names = holding("author", "name", r"^t[13]_")  # Reddit's `name` is an id
    post_ids = holding("text", "post", r"^[0-9]+$")
    # WordPress's API gives every guest the `author` 0.
    numbers = holding("author", "author", r"^[0-9]+$") if "authorname" in map(key, found["author"]) else []
    numbers = [column for column in numbers if (frame[column].cast(pl.String) == "0").any()]
    return {
        "id": found["id"] or full_names,
        "thread_id": found["thread_id"] or post_ids,
        "author": [column for column in found["author"] if column not in full_names + numbers],
        "text": [column for column in found["text"] if column not in post_ids],
    }


def _own_id(name: str, frame: pl.DataFrame, found: dict[str, list[str]], chosen: Chosen) -> str | None:
    """The ids of a table that has none by a usual name."""
    if found["parent_id"] and (named := _named_by_parents(frame, found["parent_id"][0])):
        return named
    if not found["thread_id"] or "thread_id" in chosen or holds_replies(name, found["text"][:1]):
        return None
    # `post_id` is a row's own id in a table of posts, which may repeat some rows, and its thread in others.
    thread_column = next(
        (column for column in found["thread_id"] if key(column) == "postid"), found["thread_id"][0]
    )
    distinct = frame[thread_column].n_unique() / max(frame.height, 1)
    if key(thread_column) == "postid" and (len(found["thread_id"]) > 1 or found["parent_id"]):
        return thread_column if distinct > 0.7 or len(found["thread_id"]) > 1 else None
    return thread_column if not found["parent_id"] and distinct >= (0.7 if found["title"] else 1) else None


def _named_by_parents(frame: pl.DataFrame, parent: str) -> str | None:
    """A column of distinct values that most parents are among."""
    texts = frame.select(pl.selectors.string() | pl.selectors.numeric()).cast(pl.String)
    if parent not in texts.columns:
        return None
    parents = texts[parent].filter(filled(texts[parent])).str.strip_suffix(".0")
    for column in texts.drop(parent):
        if 2 * parents.is_in(column.implode()).sum() > len(parents) and column.is_unique().all():
            return column.name
    return None

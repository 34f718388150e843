"""Which column of a table is which field of the message table."""

import re
from collections.abc import Iterable, Mapping, Sequence
from pathlib import PurePath

import polars as pl

from ppl_models.errors import InputError

type Chosen = dict[str, list[str]]

SCHEMA = pl.Schema(
    {
        "id": pl.String(),
        "parent_id": pl.String(),
        "thread_id": pl.String(),
        "author": pl.String(),
        "created": pl.Datetime("us", "UTC"),
        "title": pl.String(),
        "text": pl.String(),
    }
)
# These name the post that a comment is under, so a row that has one is a reply.
POST_NAMES = "link_id submission_id story_id article_id question_id video_id post_id comment_post_id"
# In order of preference.
USUAL_NAMES = {
    "id": "id comment_id message_id msg_id reply_id answer_id utterance_id tweet_id id_str cid",
    "parent_id": "parent_id parent reply_to reply_to_id in_reply_to in_reply_to_id parent_comment_id "
    "comment_parent_id comment_parent parent_message_id parent_post_id replied_to in_reply_to_status_id "
    "in_reply_to_tweet_id",
    "thread_id": f"thread_id conversation_id discussion_id topic_id root_id {POST_NAMES} thread conversation root",
    "author": "author comment_author author_name author_username username user_name user user_username "
    "screen_name user_screen_name user_login speaker commenter by poster sender from from_name posted_by "
    "created_by post_author author_display_name display_name nickname author_id user_id speaker_id owner_user_id "
    "author_email user_email email",
    "created": "created_utc comment_created_utc created created_at comment_created comment_created_at "
    "comment_date comment_time comment_timestamp timestamp datetime creation_date created_date created_time "
    "created_on date_created create_time posted_at published_at sent_at date_posted posted published date "
    "post_created_utc post_created post_created_at post_date post_time time ts",
    "title": "title subject post_title thread_title topic_title submission_title headline",
    "text": "text body comment_body comment_text comment_content selftext content message comment message_text "
    "message_body body_text full_text text_original text_display reply_text reply_body post_text post_body "
    "post_content post_selftext submission_text utterance msg tweet reply post body_html html",
    "community": "subreddit community forum board channel subreddit_name",
}
REPLY_TABLE = re.compile(r"comment|repl(y|ies)|answer", re.IGNORECASE)
POST_TABLE = re.compile(r"post|submission|thread|question|article", re.IGNORECASE)


def key(name: str) -> str:
    """A name without its letter case, spaces and punctuation: `Parent ID` and `parentId` are one."""
    return re.sub(r"[\W_]+", "", name).casefold()


USUAL = {field: [key(name) for name in names.split()] for field, names in USUAL_NAMES.items()}
POST_KEYS = [key(name) for name in POST_NAMES.split()]
KNOWN = {name for names in USUAL.values() for name in names}


def parse_choice(columns: Mapping[str, str | Sequence[str] | None] | None) -> Chosen:
    """Check the `columns` option: each field's column, its columns in several tables, or None for none."""
    chosen = {}
    for field, names in (columns or {}).items():
        if field not in USUAL:
            raise InputError(
                f"--columns: {field!r} is not a field. Write FIELD=COLUMN, with a field of {', '.join(USUAL)}."
            )
        chosen[field] = [name for name in ([names] if isinstance(names, str) else names or []) if name]
    return chosen


def header_score(cells: Iterable[str], chosen: Chosen) -> int:
    """How many of a row's cells are names of fields."""
    keys = {key(cell) for cell in cells if len(cell) < 200}
    return len(keys & KNOWN.union(key(name) for names in chosen.values() for name in names))


def spellings(columns: Sequence[str], field: str, chosen: Chosen, taken: Iterable[str] = ()) -> list[str]:
    """The columns that spell the best of a field's names; records of one file may differ in this."""
    if field in chosen and not chosen[field]:
        return []
    reserved = {key(name) for other, names in chosen.items() if other != field for name in names}
    reserved.update(map(key, taken))
    by_key: dict[str, list[str]] = {}
    for column in columns:
        by_key.setdefault(key(column), []).append(column)
    wanted = [*map(key, chosen.get(field, [])), *(name for name in USUAL[field] if name not in reserved)]
    return next((by_key[name] for name in wanted if name in by_key), [])


def holds_replies(name: str, columns: Sequence[str]) -> bool:
    """Whether a table's own name, or that of its text, says that it has comments and no posts."""
    stem = PurePath(name).name.rpartition(", ")[2]
    by_name = REPLY_TABLE.search(stem) and not POST_TABLE.search(stem)
    return bool(by_name or any(REPLY_TABLE.match(column) for column in columns))


def match_columns(name: str, frame: pl.DataFrame, chosen: Chosen) -> dict[str, list[str]]:
    """The columns behind each field that the table has."""
    found = {field: spellings(frame.columns, field, chosen) for field in SCHEMA}
    if "text" not in chosen and found["text"] and key(found["text"][0]) == "body":
        found["text"] += [column for column in frame.columns if key(column) == "selftext"]
    if not found["id"] and "id" not in chosen and "thread_id" not in chosen:
        own = [column for column in frame.columns if key(column) in POST_KEYS][:1] or found["thread_id"]
        other_thread = spellings(frame.columns, "thread_id", chosen, taken=own)
        if own and _is_own_id(name, frame[own[0]], found, bool(other_thread)):
            found["id"], found["thread_id"] = own, other_thread
    return {field: columns for field, columns in found.items() if columns}


def _is_own_id(name: str, column: pl.Series, found: dict[str, list[str]], other_thread: bool) -> bool:
    """`post_id` is a row's own id in a table of posts, and its thread in a table of comments."""
    if holds_replies(name, found["text"]):
        return False
    if key(column.name) not in POST_KEYS and found["parent_id"]:
        return False
    return other_thread or column.drop_nulls().is_unique().all() or _mostly_unique(column, found)


def _mostly_unique(column: pl.Series, found: dict[str, list[str]]) -> bool:
    """A table of posts may repeat some of its rows."""
    return bool(found["title"] or found["parent_id"]) and column.n_unique() > 0.7 * len(column)

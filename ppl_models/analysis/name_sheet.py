"""A row for each topic, to read it by, and the spreadsheet in which a user names the topics."""

from dataclasses import replace
from typing import Any

import polars as pl

from ppl_models.analysis.export import unguarded
from ppl_models.analysis.naming import automatic_names, naming
from ppl_models.analysis.prevalence import prevalence
from ppl_models.analysis.typical import typical_messages
from ppl_models.analysis.word_lists import pooled_words
from ppl_models.errors import InputError
from ppl_models.reading.plain import plain_table
from ppl_models.record.record import Record
from ppl_models.text import short

_YES, _NO = ("x", "y", "yes", "true", "1"), ("", "n", "no", "false", "0")
_EXCERPT = 600


def overview(fit: Record, n: int = 7, per: str = "thread") -> pl.DataFrame:
    """What `Fit.overview` gives."""
    lists = {by: pooled_words(fit, n, by) for by in ("probability", "frex", "lift")}
    texts = {by: pl.Series([" ".join(words) for words in listed]) for by, listed in lists.items()}
    return prevalence(fit, per=per).select("topic", "name", "share", "low", "high", **texts)


def sheet(fit: Record, messages: bool = True) -> pl.DataFrame:
    """topic, name, set_aside, share, three lists of words, and typical messages: a row for each fitted topic."""
    fitted, topics = replace(fit, names={}), range(fit.num_topics)
    frame = overview(fitted).select(
        "topic",
        pl.Series("name", [fit.names.get(k) or automatic_names(fit)[k] for k in topics]),
        pl.Series("set_aside", ["x" if k in naming(fit).aside else None for k in topics], pl.String),
        pl.col("share").round(4),
        pl.exclude("topic", "name", "share", "low", "high"),
    )
    if messages and fit.digest is None:
        texts = {
            (k, rank): text for k, rank, text in typical_messages(fitted)["topic", "rank", "text"].rows()
        }
        frame = frame.with_columns(
            pl.Series(
                f"message_{rank}",
                [short(texts.get((k, rank), ""), _EXCERPT) or None for k in topics],
                pl.String,
            )
            for rank in (1, 2, 3)
        )
    return frame


def read_names(fit: Record, given: Any, encoding: str | None = None) -> dict[int, str | None]:
    """From a table with the columns topic and name, and perhaps set_aside. An empty name is the automatic one."""
    frame = plain_table(given, ("topic", "name", "set_aside"), encoding)
    place = "the table" if hasattr(given, "columns") else str(given)
    if missing := [column for column in ("topic", "name") if column not in frame.columns]:
        raise InputError(
            f"{place} has no column {missing[0]!r}. Keep the header topic,name in its first row."
        )
    names: dict[int, str | None] = {}
    for row in frame.iter_rows(named=True):
        name, mark = unguarded(row["name"] or ""), (row.get("set_aside") or "").casefold()
        if row["topic"] is None and not name and not mark:
            continue
        number = (row["topic"] or "").removesuffix(".0")
        if not number.isdecimal() or int(number) >= fit.num_topics:
            raise InputError(
                f"{place}: {number!r}, in the row of {name!r}, is not a topic's number from 0 to {fit.num_topics - 1}."
            )
        if mark not in (*_YES, *_NO):
            raise InputError(
                f"{place}: set_aside is {mark!r} for topic {number}. Write x, or leave it empty."
            )
        # A name that is still the automatic one stays so, and follows the topic's words through an update.
        chosen = None if mark in _YES else "" if name == automatic_names(fit)[int(number)] else name
        if names.setdefault(int(number), chosen) != chosen:
            raise InputError(f"{place} has two rows for topic {number}. Keep one.")
    return names

"""Who writes about what: each topic's leading authors, the most active ones, and the groups of users."""

from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import polars as pl
from markupsafe import Markup

from ppl_models.analysis import assignments, users, words
from ppl_models.analysis.intervals import summed
from ppl_models.analysis.naming import naming
from ppl_models.analysis.prevalence import message_shares
from ppl_models.errors import InputError
from ppl_models.ranking import top
from ppl_models.record.record import Record, word_fields
from ppl_models.report.tables import (
    Author,
    Bar,
    Column,
    Drawn,
    Number,
    Row,
    Table,
    author_link,
    author_name,
    topic_link,
)
from ppl_models.report.user_groups import PROFILE, UserGroups
from ppl_models.report.wording import count, percent

MAX_INDEXED = 50_000
_LISTED, _EXPORTED, _LEADERS, _TOPICS, _MEMBERS = 10, 1000, 5, 3, 5
_MIN_SHARE, _MIN_MESSAGES = 0.05, 3


@dataclass(frozen=True, eq=False)
class People:
    """The named authors, with the most active first. Without `has_topics`, only their activity is known."""

    fit: Record
    has_topics: bool
    groups: UserGroups | None

    @cached_property
    def _activity(self) -> pl.DataFrame:
        return (
            self.fit.corpus.table.drop_nulls("author")
            .group_by("author")
            .agg(messages=pl.len(), threads=pl.n_unique("thread_id"))
            .sort("messages", "author", descending=[True, False])
        )

    def __len__(self) -> int:
        return len(self._activity)

    @cached_property
    def _author(self) -> np.ndarray:
        """For each message, its author's row. Unknown authors share one last row."""
        rows = self._activity.select("author", row=pl.int_range(pl.len()))
        joined = self.fit.corpus.table.select("author").join(rows, "author", "left", maintain_order="left")
        return joined["row"].fill_null(len(self)).to_numpy()

    @cached_property
    def _written(self) -> np.ndarray:
        """(author, shown topic): the expected words, counted as the diagnosis counts them for its top author."""
        lengths = assignments.lengths(self.fit).astype(np.float32)
        return summed(message_shares(self.fit), self._author, len(self) + 1, lengths)

    @cached_property
    def _main_topics(self) -> np.ndarray:
        """(author, shown topic): in how many messages the topic is the largest."""
        shares = message_shares(self.fit)
        read = np.flatnonzero(shares.any(axis=1))
        return words.count_matrix(
            self._author[read], shares.argmax(axis=1)[read], self._written.shape
        ).toarray()

    def leaders(self) -> dict[int, list[Table]]:
        """By topic: who wrote most of its words, and who replies to it if the model knows that and reads no reply."""
        if not (len(self) and self.has_topics):
            return {}
        parts = words.normalised(self._written.T) * self._written.any(axis=0)[:, None]
        columns = [
            Author("author", "Author"),
            Bar("share", "Wrote", "their part of the topic’s words", write=percent),
            Number("messages", "Messages", "those of theirs in which this is the largest topic"),
        ]
        found = {}
        for row, (topic, best) in enumerate(
            zip(naming(self.fit).shown.tolist(), top(parts[:, :-1], 20 * _LEADERS))
        ):
            frame = pl.DataFrame({"author": self._activity["author"][best], "share": parts[row, best]})
            frame = frame.with_columns(messages=self._main_topics[best, row].astype(int))
            is_solid = (pl.col("messages") >= _MIN_MESSAGES) | (pl.int_range(pl.len()) == 0)
            listed = frame.filter(is_solid, pl.col("share") >= 0.0005).head(_LEADERS)
            note = f"Who wrote most of it, and then those with {_MIN_MESSAGES} messages or more on it."
            found[topic] = [Table("Who writes it", listed, columns, note)]
        for part in self._repliers().partition_by("topic"):
            found[part["topic"][0]].append(_repliers_table(part))
        return {topic: [table for table in tables if len(table.frame)] for topic, tables in found.items()}

    def members(self) -> Table | None:
        """Where the topics have no words, and so no cards, the users who make up each."""
        if [*self.fit.schema.topics] != ["authors"] or not len(self):
            return None
        try:
            leading = users.leading_authors(self.fit, 2 * _MEMBERS)
        except InputError:  # their table needs a model that is missing
            return None
        frame = leading.group_by("topic", "name", maintain_order=True).agg(
            members="author", share=pl.sum("share")
        )
        columns = [
            Column("name", "Topic"),
            Drawn("members", "Most active", draw=lambda row: _authors(row["members"])),
            Bar("share", "Wrote", "their part of its messages", write=percent),
        ]
        return Table("Who is in each topic", frame, columns, "This model’s topics are blocks of users.")

    def _repliers(self) -> pl.DataFrame:
        if "authors" not in self.fit.schema.topics or "comment_words" in words.halves(word_fields(self.fit)):
            return pl.DataFrame(schema={"topic": int})
        names = naming(self.fit)
        totals = names.summed(users.author_topics(self.fit)).sum(axis=0)
        replies = pl.col("share") * pl.col("topic").replace_strict(
            names.shown, totals, return_dtype=pl.Float64
        )
        leading = users.leading_authors(self.fit, _LEADERS).with_columns(replies=replies)
        return leading.filter(pl.col("replies") >= _MIN_MESSAGES)

    @cached_property
    def _described(self) -> pl.DataFrame:
        """author, messages, threads, and where they are known: topics and their shares, group, confidence, alike."""
        frame = self._activity
        if self.has_topics:
            frame = frame.hstack(self._largest(self._written[:-1], self._lengths[:-1]))
            with suppress(InputError):  # the model ties topics to neither authors nor messages
                alike = users.like_minded(self.fit).group_by("author").agg(alike="other")
                frame = frame.join(alike, "author", "left", maintain_order="left")
        if self.groups is not None and len(self.groups.members):
            frame = frame.join(self.groups.members, "author", "left", maintain_order="left")
        return frame

    @cached_property
    def _lengths(self) -> np.ndarray:
        return np.bincount(self._author, assignments.lengths(self.fit), len(self) + 1)

    def _largest(self, written: np.ndarray, lengths: np.ndarray) -> pl.DataFrame:
        """topic_1, share_1, ...: the largest topics of each row, with null for those that are slight."""
        shares, columns = written / lengths.clip(1)[:, None], dict[str, pl.Series]()
        for place, best in enumerate(top(shares, _TOPICS).T, 1):
            share = pl.Series(shares[np.arange(len(best)), best].clip(0, 1))
            pair = {f"topic_{place}": pl.Series(naming(self.fit).shown[best]), f"share_{place}": share}
            columns |= {name: column.set(share < _MIN_SHARE, None) for name, column in pair.items()}
        return pl.DataFrame(columns)

    @property
    def _topics_column(self) -> Column:
        return Drawn(
            "topics",
            "Writes about",
            "their largest topics, each with its share of their words",
            draw=self._topics,
        )

    def most_active(self) -> Table:
        frame = self._described.head(_EXPORTED)
        columns: list[Column] = [Author("author", "Author"), Number("messages", "Messages")]
        if self.has_topics:
            columns.append(self._topics_column)
        if "group" in frame.columns:
            meaning = "their likeliest group, and how sure the model is of it"
            columns.append(Drawn("group", "Group", meaning, draw=_group))
        if "alike" in frame.columns:
            meaning = "the active authors whose mix of topics is nearest to theirs"
            columns.append(
                Drawn("alike", "Writes like", meaning, draw=lambda row: _authors(row["alike"] or []))
            )
        return Table("The most active authors", frame, columns, limit=_LISTED)

    def _topics(self, row: Row) -> Markup:
        names = naming(self.fit).names
        return Markup().join(
            Markup("<p>{} {}</p>").format(topic_link(topic, names[topic]), percent(share))
            for topic, share in _main(row)
        )

    def index(self) -> list[list[Any]]:
        """For the look-up. Each author's cells of `most_active`, without those at the end that are empty."""
        index = []
        for row in self._described.head(MAX_INDEXED).iter_rows(named=True):
            topics = [part for topic, share in _main(row) for part in (topic, percent(share))]
            cells = [topics, _group_text(row), [*map(author_name, row.get("alike") or [])]]
            while cells and not cells[-1]:
                cells.pop()
            index.append([author_name(row["author"]), row["messages"], *cells])
        return index

    def group_table(self, profiles: pl.DataFrame | None) -> Table | None:
        """`profiles` are those of a tree whose tables the groups pick."""
        if self.groups is None or not len(self.groups.members):
            return None
        frame = (
            self._described.drop_nulls("group")
            .group_by("group")
            .agg(users=pl.len(), messages=pl.sum("messages"), most_active=pl.col("author").head(_MEMBERS))
            .sort("group")
        )
        columns = [
            Column("group", "Group"),
            Number("users", "Users", "those for whom this is the likeliest group"),
            Number("messages", "Messages", "all of theirs"),
            Drawn("most_active", "Most active", draw=lambda row: _authors(row["most_active"])),
        ]
        if profiles is not None:
            frame = frame.join(profiles.select("group", *(column.key for column in PROFILE)), "group")
            columns += PROFILE
        elif self.has_topics:
            frame = frame.hstack(self._topics_of_groups(frame["group"].to_numpy()))
            columns.append(self._topics_column)
        return Table("The groups", frame, columns)

    def _topics_of_groups(self, groups: np.ndarray) -> pl.DataFrame:
        is_member = groups[:, None] == self._described["group"].fill_null(-1).to_numpy()
        return self._largest(is_member @ self._written[:-1], is_member @ self._lengths[:-1])


def _repliers_table(frame: pl.DataFrame) -> Table:
    columns = [
        Author("author", "Author"),
        Bar("share", "Part", "of the replies to this topic", write=percent),
        Number("replies", "Replies", "how many of theirs the model puts down to it", write=count),
    ]
    return Table("Who replies to it", frame, columns)


def _main(row: Row) -> list[tuple[int, float]]:
    places = range(1, _TOPICS + 1)
    return [(row[f"topic_{n}"], row[f"share_{n}"]) for n in places if row.get(f"topic_{n}") is not None]


def _group_text(row: Row) -> str:
    return "" if row.get("group") is None else f"{row['group']} ({percent(min(row['confidence'], 0.999))})"


def _group(row: Row) -> Markup:
    return Markup.escape(_group_text(row))


def _authors(names: list[str]) -> Markup:
    return Markup(" ").join(map(author_link, names))

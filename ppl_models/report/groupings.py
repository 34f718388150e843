"""The ways in which the page divides the messages, and how the topics differ between the parts."""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import polars as pl
from markupsafe import escape

from ppl_models.analysis.prevalence import contrast, prevalence
from ppl_models.analysis.words import halves
from ppl_models.errors import InputError
from ppl_models.record.record import Record, word_fields
from ppl_models.report.tables import Bar, Column, Difference, Drawn, Number, Table, Topic
from ppl_models.report.wording import counted, day, percent, points
from ppl_models.text import short

_STANDARD = ("id", "parent_id", "thread_id", "author", "created", "title", "text")
# A column is taken for a grouping if it has so few labels, or so few numbers.
_MAX_LABELS, _MAX_NUMBERS, _MAX_COLUMNS = 30, 6, 3
_RANGES, _ON_A_CARD, _DIFFERENCES = 5, 10, 8
_NO_VALUE = "(none)"


@dataclass(frozen=True, eq=False)
class Grouping:
    """`shares` is from `prevalence` and `differences` from `contrast`, both with their groups as the text `group`."""

    title: str
    shares: pl.DataFrame
    differences: pl.DataFrame
    left_out: int = 0

    @classmethod
    def of(cls, fit: Record, title: str, by: str, reference: Any = None, **options: Any) -> "Grouping":
        """By default the largest group is the reference. Only the largest groups are kept."""
        shares = prevalence(fit, by, **options)
        key = shares.columns[2]
        sizes = shares.unique(key, maintain_order=True).sort("threads", descending=True, maintain_order=True)
        reference = sizes[key].drop_nulls()[0] if reference is None else reference
        kept = pl.col(key).is_in(sizes[key].head(_MAX_LABELS).implode(), nulls_equal=True)
        shares, differences = (
            frame.filter(kept).rename({key: "group"}).with_columns(_as_text("group"))
            for frame in (shares, contrast(fit, by, reference, **options))
        )
        return cls(title, shares, differences, max(len(sizes) - _MAX_LABELS, 0))

    @property
    def is_informative(self) -> bool:
        return not self.differences["thin"].all()

    @cached_property
    def _by_topic(self) -> dict[Any, pl.DataFrame]:
        return self.shares.partition_by("topic", as_dict=True)

    def of_topic(self, topic: int) -> Table:
        frame = self._by_topic[topic,]
        largest = frame.filter(pl.col("threads").rank("ordinal", descending=True) <= _ON_A_CARD)
        meaning = "the topic’s share in that group, with its 90% interval"
        columns = [
            Column("group", "Group"),
            Bar("share", "Share", meaning, write=percent, bounds=("low", "high")),
            Number("threads", "Threads", "how many it rests on"),
        ]
        return Table(self.title, largest, columns, exported=frame)

    def clearest(self) -> Table:
        """The differences whose intervals are furthest from 0."""
        solid = self.differences.filter(~pl.col("thin"))
        margin = pl.max_horizontal("low", -pl.col("high"))
        ranked = solid.top_k(_DIFFERENCES, by=margin).sort("difference", descending=True)
        groups = self.differences["group"].unique()
        meaning = "between the topic’s two shares, in percentage points, with its 90% interval"
        columns: list[Column] = [
            Topic("topic", "Topic"),
            Difference("difference", "Difference", meaning, write=points, bounds=("low", "high")),
        ]
        if len(groups) > 1:
            columns.insert(1, Drawn("group", "Group", draw=lambda row: escape(self._sized(row["group"]))))
        subject = self._sized(groups[0]) if len(groups) == 1 else "the group"
        note = f"Right of the line: more in {subject} than in {self._sized(self.reference)}. {self._tally(solid)}"
        return Table(self.title, ranked, columns, note, exported=self.differences)

    @property
    def reference(self) -> str:
        return self.differences.select(_as_text("reference"))["reference"][0]

    def _sized(self, group: str) -> str:
        threads = self.shares.filter(group=group)["threads"][0]
        return f"“{short(group, 60)}” ({counted(threads, 'thread')})"

    def _tally(self, solid: pl.DataFrame) -> str:
        clear = len(solid.filter((pl.col("low") > 0) | (pl.col("high") < 0)))
        text = "No group has enough threads to be compared."
        if len(solid):
            text = (
                f"Clear differences: {clear:,} of {len(solid):,}, where chance alone would give one in ten."
            )
        return text + f" The {self.left_out:,} smallest groups are left out." * bool(self.left_out)


def _as_text(column: str) -> pl.Expr:
    return pl.col(column).cast(pl.String).fill_null(_NO_VALUE)


def by_labels(fit: Record, title: str, labels: pl.DataFrame, reference: str | None = None) -> Grouping | None:
    """`labels` has a `group` for each id or author. None unless two groups have enough threads."""
    with suppress(InputError):  # all that the model read is in one group
        if (grouping := Grouping.of(fit, title, "group", reference, data=labels)).is_informative:
            return grouping
    return None


def later_and_earlier(fit: Record) -> Grouping | None:
    """The threads that began before the median day, and the rest."""
    table = fit.corpus.table
    days = table["created"].dt.date()[fit.corpus.threads.post]
    if not len(known := days.drop_nulls().sort()):
        return None
    middle = known[len(known) // 2]
    names = {True: f"from {day(middle)}", False: f"before {day(middle)}"}
    group = (days >= middle).replace_strict(names, default=None)[fit.corpus.messages.thread]
    return by_labels(fit, "Later and earlier threads", table.select("id", group=group), names[False])


def by_columns(fit: Record, by: Sequence[str] | None) -> list[Grouping]:
    """By the columns asked for. By default, by the first few that look like groups, and by posts and replies."""
    if by is not None:
        return [_by_column(fit, name) for name in ([by] if isinstance(by, str) else by)]
    found: list[Grouping | None] = []
    for name in _candidates(fit.corpus.table):
        with suppress(InputError):  # the messages that the model read have one value, or none
            if len(found) < _MAX_COLUMNS and (grouping := _by_column(fit, name)).is_informative:
                found.append(grouping)
    if len(halves(word_fields(fit))) == 2:
        kind = pl.when(pl.col("parent_id").is_null()).then(pl.lit("posts")).otherwise(pl.lit("replies"))
        found.append(by_labels(fit, "Replies and posts", fit.corpus.table.select("id", group=kind), "posts"))
    return [grouping for grouping in found if grouping]


def by_groups_of_users(fit: Record, members: pl.DataFrame) -> list[Grouping]:
    """`members` has a `group` for each author, if there is evidence of groups."""
    labels = members.select("author", group=pl.format("group {}", "group"))
    grouping = by_labels(fit, "By group of users", labels) if len(labels) else None
    return [grouping] if grouping else []


def _by_column(fit: Record, name: str) -> Grouping:
    column = fit.corpus.table.get_column(name, default=None)
    is_measured = column is not None and column.dtype.is_numeric() and column.n_unique() > _MAX_LABELS
    return Grouping.of(fit, f"By “{short(str(name), 60)}”", name, bins=_RANGES if is_measured else None)


def _candidates(table: pl.DataFrame) -> Iterator[str]:
    for column in table.drop(_STANDARD, strict=False):
        values = (column.explode(empty_as_null=True) if column.dtype == pl.List else column).drop_nulls()
        is_label = values.dtype in (pl.String, pl.Categorical, pl.Enum, pl.Boolean)
        limit = _MAX_LABELS if is_label else _MAX_NUMBERS if values.dtype.is_numeric() else 0
        if limit and 2 <= values.n_unique() <= limit:
            yield column.name

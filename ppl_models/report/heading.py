"""Which forum and period the page is about."""

from datetime import timedelta
from pathlib import Path
from typing import NamedTuple

import polars as pl

from ppl_models.analysis.words import halves
from ppl_models.diagnostics.wording import listed
from ppl_models.record.record import Record
from ppl_models.report.wording import counted, day
from ppl_models.text import short

_MAX_NAMES, _MAX_TITLE = 3, 120
_READ = {
    frozenset({"post_words"}): "The model read only the words of the posts that open threads, and no reply.",
    frozenset({"comment_words"}): "The model read only the words of the replies, and no post.",
}


class Heading(NamedTuple):
    """`scope` is a sentence on which words the model read, if it did not read them all."""

    title: str
    period: str
    sizes: list[str]
    scope: str

    @classmethod
    def of(cls, fit: Record, title: str | None = None) -> "Heading":
        sizes, table = fit.corpus.sizes(), fit.corpus.table
        counts = [
            (sizes["threads"], "thread", "threads"),
            (sizes["replies"], "reply", "replies"),
            (sizes["named_authors"], "author", "authors"),
        ]
        name = title or _forum_name(fit) or f"A forum of {counted(sizes['threads'], 'thread')}"
        return cls(
            short(name, _MAX_TITLE),
            _period(table["created"].drop_nulls().sort()),
            [counted(*parts) for parts in counts if parts[0]],
            _READ.get(frozenset(halves(fit.schema.fields)), ""),
        )


def _forum_name(fit: Record) -> str | None:
    """The communities that the messages say they are from, with the largest first, or else the files read."""
    column = fit.corpus.table.get_column("community", default=pl.Series("community")).cast(
        pl.String, strict=False
    )
    counts = column.drop_nulls().value_counts().sort("count", "community", descending=[True, False])
    names = counts["community"].to_list() or [*dict.fromkeys(Path(name).stem for name in fit.sources)]
    if len(names) > _MAX_NAMES:
        names = [*names[: _MAX_NAMES - 1], f"{len(names) - _MAX_NAMES + 1:,} others"]
    return listed(names) if names else None


def _period(dates: pl.Series) -> str:
    if not len(dates):
        return "The messages have no dates"
    span = " to ".join(dict.fromkeys([day(dates[0]), day(dates[-1])]))
    early, late = dates[len(dates) // 20], dates[-1 - len(dates) // 20]
    # A few old messages should not pass for the period that the forum covers.
    if timedelta(days=30) < dates[-1] - dates[0] > 2 * (late - early):
        span += f", mostly {' to '.join(dict.fromkeys(f'{end:%B %Y}' for end in (early, late)))}"
    return span

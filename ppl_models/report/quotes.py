"""Messages as the page quotes them."""

from collections.abc import Mapping
from datetime import date
from typing import Any, NamedTuple

import numpy as np
import polars as pl

from ppl_models.analysis import typical, words
from ppl_models.analysis.naming import naming
from ppl_models.record.record import Record, word_fields
from ppl_models.text import short, visible

EXAMPLES = 4
MAX_CHARACTERS = 20_000
_SHORT, _MAX_TITLE = 300, 1000


class Quote(NamedTuple):
    """`cut` counts the characters beyond `MAX_CHARACTERS`."""

    id: str
    author: str | None
    day: date | None
    is_post: bool
    title: str
    text: str
    cut: int

    @classmethod
    def of(cls, row: Mapping[str, Any]) -> "Quote":
        """The row's `text` is that of `message_texts`, which begins with the title if the model read one."""
        text, title = row["text"], row["title"] or ""
        title = title if text.startswith(f"{title}\n\n") else ""
        text, day = visible(text.removeprefix(title)).strip(), row["created"] and row["created"].date()
        cut = max(len(text) - MAX_CHARACTERS, 0)
        return cls(
            row["id"],
            row["author"],
            day,
            row["parent_id"] is None,
            short(title, _MAX_TITLE),
            text[:MAX_CHARACTERS],
            cut,
        )

    @property
    def is_long(self) -> bool:
        return len(self.text) > _SHORT


def has_text(fit: Record) -> bool:
    table = fit.corpus.table
    return fit.digest is None and bool((table["text"] != "").any() or table["title"].is_not_null().any())


def quotes_by_topic(fit: Record, messages: pl.DataFrame) -> dict[int, list[Quote]]:
    """Of a frame like that of `typical_messages`."""
    rows = messages.join(
        fit.corpus.table.select("id", "parent_id", "created", "title"), "id", maintain_order="left"
    )
    return {part["topic"][0]: [*map(Quote.of, part.to_dicts())] for part in rows.partition_by("topic")}


def examples(fit: Record) -> dict[int, list[Quote]]:
    """By topic. Where posts and replies have words of their own, each gives its part of the examples."""
    if not has_text(fit):
        return {}
    names, fields = naming(fit), word_fields(fit)
    sizes = np.column_stack([names.summed(words.topic_counts(fit, field)) for field in fields])
    parts = words.normalised(sizes) + 1e-9
    # Seats are dealt as in Sainte-Laguë's method.
    candidates = pl.concat(
        typical.typical_messages(fit, EXAMPLES, field=field).with_columns(
            turn=(pl.col("rank") - 0.5)
            / pl.col("topic").replace_strict(names.shown, part, return_dtype=pl.Float64)
        )
        for field, part in zip(fields, parts.T)
    )
    chosen = candidates.sort("turn", maintain_order=True).unique("id", keep="first", maintain_order=True)
    return quotes_by_topic(fit, chosen.group_by("topic", maintain_order=True).head(EXAMPLES))

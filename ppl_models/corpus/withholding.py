"""A corpus from which no message can be read back, neither in order nor as a bag of words."""

from dataclasses import replace

import numpy as np
import polars as pl

from ppl_models.corpus import derived, vectors
from ppl_models.corpus.arrays import run_starts
from ppl_models.corpus.contents import Contents
from ppl_models.reading.columns import SCHEMA

# Three words, however they are joined, as in an address; or a run of a script that is written without spaces.
_PHRASE = (
    r"(?s)(?:(?:^|[\W_])\p{L}{2,}(?:[\W_].*?)??){2}[\W_]\p{L}{2,}(?:[\W_]|$)"
    r"|[\p{Han}\p{Hiragana}\p{Katakana}\p{Thai}\p{Lao}\p{Khmer}\p{Myanmar}]{5}"
)
# A value that so many threads share is a label, such as a flair, however wordy it is.
_LABEL_THREADS = 3
_MAX_RARE_PHRASES, _MAX_RARE_SHARE = 100, 0.1
_MAX_LABEL_BYTES, _MAX_ITEMS = 60, 8


def without_words(contents: Contents, fingerprint: str) -> Contents:
    """Ids, authors, dates, the reply trees and the columns that are no prose all stay."""
    if contents.withheld:
        return contents
    table, encoder = contents.table, contents.encoder
    prose = [name for name in table.columns if name not in SCHEMA and _is_prose(table, name)]
    blank = table.drop(prose).with_columns(title=pl.lit(None, pl.String), text=pl.lit(""))
    from_text = [derived.column(table, name) for name in derived.NAMES if name not in table.columns]
    blank = blank.with_columns(c for c in from_text if not c.equals(derived.column(blank, c.name)))
    columns = {
        scope: {name: statistics for name, statistics in described.items() if name not in prose}
        for scope, described in encoder.columns.items()
    }
    return replace(
        contents,
        encoder=replace(encoder, columns=columns),
        table=blank,
        counts={**contents.counts, "withheld_columns": len(prose)},
        word=_stand_in(contents),
        sentence_start=run_starts(contents.sentence),
        truth=None,
        withheld=fingerprint,
    )


def _stand_in(contents: Contents) -> np.ndarray:
    """The tokens sorted across all messages, in such a way that every field keeps its sizes and its word totals."""
    word = np.empty_like(contents.word)
    for field in ("post_words", "comment_words"):
        covered, known = contents.covered_by(field)[contents.message], contents.in_field(field)
        for part in (known, covered & ~np.asarray(known)):
            word[part] = np.sort(contents.word[part])
    return word


def _is_prose(table: pl.DataFrame, name: str) -> bool:
    """Whether a column may repeat what was written: as markup, a title, an address, tokens or an embedding."""
    column = table[name].arr.to_list() if table[name].dtype == pl.Array else table[name]
    inner = column.dtype.inner if isinstance(column.dtype, pl.List) else column.dtype
    if inner.is_nested() or inner in (pl.Binary, pl.Object):
        return True
    if column.dtype == pl.List and (column.list.len().replace(0, None).mean() or 0) > _MAX_ITEMS:  # type: ignore[operator]
        return True
    if (vectors.width_of(column) or 0) > _MAX_ITEMS:
        return True
    if inner not in (pl.String, pl.Categorical, pl.Enum):
        return False
    items = (
        column.cast(pl.List(pl.String)) if column.dtype == pl.List else column.cast(pl.String).str.split(",")
    )
    rows = (
        table.select("thread_id", written=pl.concat_str("title", "text", separator=" ", ignore_nulls=True))
        .with_columns(item=items, siblings=items.list.len())
        .explode("item")
        .with_columns(pl.col("item").str.strip_chars())
        .filter(pl.col("item") != "")
    )
    return len(rows) > 0 and (_has_phrases(rows) or _repeats_the_text(rows))


def _has_phrases(rows: pl.DataFrame) -> bool:
    """Whether it has long texts, or many short ones, that belong to a thread or two."""
    uses = rows.group_by("item").agg(threads=pl.col("thread_id").n_unique())
    rare = uses.filter(pl.col("threads") < _LABEL_THREADS, pl.col("item").str.contains(_PHRASE))["item"]
    allowed = min(_MAX_RARE_PHRASES, _MAX_RARE_SHARE * float(uses["threads"].sum()))
    is_long = (rare.str.len_bytes() > _MAX_LABEL_BYTES).any()
    return len(rare) > allowed or is_long


def _repeats_the_text(rows: pl.DataFrame) -> bool:
    """Whether its items are a message's own words. One word of a longer message, such as a search term, is a label."""
    sample = rows.gather_every(len(rows) // 2000 + 1).select(pl.col(pl.String).str.to_lowercase(), "siblings")
    found = [
        item in written and (siblings > 1 or 2 * len(item) > len(written))
        for _, written, item, siblings in sample.iter_rows()
    ]
    return sum(found) > 0.8 * len(found) or (rows["siblings"].median() or 0) > 2 * _MAX_ITEMS  # type: ignore[operator]

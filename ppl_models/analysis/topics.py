"""Topics as tables of words."""

import numpy as np
import polars as pl
import xarray as xr

from ppl_models.errors import InputError, check_counts
from ppl_models.prediction.graphs import source_at_means
from ppl_models.ranking import ranked
from ppl_models.record.record import Record, word_fields, word_tables
from ppl_models.record.schema import VOCABULARY

ORDERS = ("probability", "term_score")


def topic_word(fit: Record, field: str | None = None, chain: int | None = None) -> xr.DataArray:
    """`field` is a word field, "authors", or a table over words."""
    estimate = fit.chain(chain)
    name, axis, last = _source(fit, field or word_fields(fit)[0])
    table = (
        np.atleast_2d(estimate.means[name]) if name in estimate.means else source_at_means(fit, name, chain)
    )
    # A table with further axes is averaged over them, by how much each row is used.
    usage = estimate.usage.get(name, np.ones(table.shape[:-1])).reshape(*table.shape[:-1], 1) + 1e-9
    rows = (
        np.moveaxis(table * usage, axis, 0)
        .reshape(table.shape[axis], -1, table.shape[-1])
        .sum(axis=1, dtype=float)
    )
    labelled = fit.labelled(rows / rows.sum(axis=1, keepdims=True), ("topic", last), name)
    return labelled if last == "author" else labelled.rename({last: "word"})


def _source(fit: Record, field: str) -> tuple[str, int, str]:
    """The table's name, its axis of topics, and its last dimension."""
    schema = fit.schema
    if emission := schema.topics.get(field):
        return emission.source, emission.axis, "author" if field == "authors" else VOCABULARY[field]
    if field in word_tables(fit):
        return field, 0, schema.sites[field].dims[-1]
    raise InputError(f"{fit.name} has no topics over {field!r}; it has them over {', '.join(schema.topics)}.")


def top_words(
    fit: Record, n: int = 10, by: str = "probability", field: str | None = None, chain: int | None = None
) -> pl.DataFrame:
    by = by.lower().replace("-", "_").replace(" ", "_")
    if by not in ORDERS:
        raise InputError(f"by must be {' or '.join(map(repr, ORDERS))}, not {by!r}.")
    check_counts(n=n)
    frames = []
    for chosen_field in [field] if field else word_fields(fit):
        table = topic_word(fit, chosen_field, chain)
        scores = table.values if by == "probability" else term_score(table.values)
        if chosen_field == "authors":
            table, scores = (array[:, : len(fit.corpus.encoder.authors)] for array in (table, scores))
        topic, rank, word = ranked(scores, n)
        words = pl.Series(table[table.dims[1]].values[word].tolist(), dtype=pl.String)
        columns = {
            "topic": topic,
            "field": chosen_field,
            "rank": rank,
            "word": words,
            "score": scores[topic, word],
        }
        frames.append(pl.DataFrame(columns))
    return pl.concat(frames).sort("topic", maintain_order=True)


def term_score(table: np.ndarray) -> np.ndarray:
    """Blei and Lafferty (2009): a probability, times its log ratio to the word's geometric mean over topics."""
    logs = np.log(np.maximum(table, np.finfo(np.float32).tiny))
    return table * (logs - logs.mean(axis=0))


def lines(topics: pl.DataFrame) -> pl.DataFrame:
    """topic, field, words: a row for each list of `top_words`."""
    return topics.group_by("topic", "field", maintain_order=True).agg(words=pl.col("word").str.join(" "))

"""The topics as a reader sees them: named, merged, and as lists of words."""

import math
from collections.abc import Callable
from typing import TYPE_CHECKING

import numpy as np
import polars as pl

from ppl_models.analysis import words
from ppl_models.analysis.naming import Naming, naming
from ppl_models.analysis.topics import COLUMNS, term_score, topic_table, topic_word
from ppl_models.errors import InputError, check_counts
from ppl_models.ranking import ranked, top
from ppl_models.record.record import Record, word_fields
from ppl_models.record.schema import VOCABULARY

if TYPE_CHECKING:
    import xarray as xr


def frex(table: np.ndarray, counts: np.ndarray) -> np.ndarray:
    """The harmonic mean of a word's ranks in its topic, by probability and by exclusivity (Bischof and Airoldi 2012).

    As in stm, a rare word's exclusivity is first shrunk towards equal shares, by James and Stein's estimator.
    """
    from scipy import stats  # a quarter of a second, which the other lists do without

    shares, even = table / np.maximum(table.sum(axis=0), 1e-300), 1 / len(table)
    noise = (shares * (1 - shares)).sum(axis=0) / np.maximum(counts - 1, 1)
    pull = np.where(counts > 1, noise / np.maximum(((shares - even) ** 2).sum(axis=0), 1e-300), 1).clip(0, 1)
    ranks = [stats.rankdata(scores, axis=-1) for scores in (table, shares + pull * (even - shares))]
    return 2 / (1 / ranks[0] + 1 / ranks[1]) / table.shape[-1]


def lift(table: np.ndarray, counts: np.ndarray) -> np.ndarray:
    """A word's probability in the topic, over its frequency in the corpus (Taddy 2012)."""
    return np.divide(table * counts.sum(), counts, np.zeros(table.shape), where=counts > 0)


# From (topic, ..., word) probabilities, and how often each word occurs.
ORDERS: dict[str, Callable[[np.ndarray, np.ndarray], np.ndarray]] = {
    "probability": lambda table, _: table,
    "frex": frex,
    "lift": lift,
    "term_score": lambda table, _: term_score(table),
}


def named_table(fit: Record, field: str | None = None, chain: int | None = None) -> "xr.DataArray":
    """`topic_table` of the topics that are shown, with the coordinate `name` along `topic`."""
    field = field or word_fields(fit)[0]
    table = topic_table(fit, field, chain)
    if field in fit.schema.topics or "topic" in fit.schema.sites[field].dims:
        names = naming(fit)
    else:  # its rows are no topics, as a background's is not
        pooled = topic_word(fit, field, chain)
        levels = fit.schema.coords.get(fit.schema.sites[field].dims[0])
        names = Naming(levels or words.names(pooled.values, pooled["word"].values))
    if not names.is_as_fitted:
        sizes = words.topic_counts(fit, field if field in fit.schema.topics else word_fields(fit)[0], chain)
        table = table.isel(topic=names.shown).copy(data=names.averaged(table.values, sizes))
    return table.assign_coords(name=("topic", np.array(names.names, object)[names.shown]))


def top_words(
    fit: Record, n: int = 10, by: str = "probability", field: str | None = None, chain: int | None = None
) -> pl.DataFrame:
    """topic, name, a column for each further axis of the tables, field, rank, word, score."""
    by = by.lower().replace("-", "_").replace(" ", "_")
    if by not in ORDERS:
        raise InputError(f"by must be one of {', '.join(map(repr, ORDERS))}, not {by!r}.")
    check_counts(n=n)
    frames = []
    field = field or ("authors" if [*fit.schema.topics] == ["authors"] else None)
    for chosen in [field] if field else word_fields(fit):
        table = named_table(fit, chosen, chain).transpose("topic", ...)
        scores = ORDERS[by](table.values, _occurrences(fit, chosen, table))
        if chosen == "authors":
            scores = scores[..., : len(fit.corpus.encoder.authors)]
        rows = scores.reshape(math.prod(scores.shape[:-1]), -1)
        row, rank, word = ranked(rows, n)
        places = dict(zip(table.dims, np.unravel_index(row, scores.shape[:-1])))
        places = {"topic": places["topic"], "name": places["topic"]} | places
        columns = {str(dim): table[dim].values[place].tolist() for dim, place in places.items()}
        listed = pl.Series(table[table.dims[-1]].values[word].tolist(), dtype=pl.String)
        frames.append(
            pl.DataFrame(columns | {"field": chosen, "rank": rank, "word": listed, "score": rows[row, word]})
        )
    topics = pl.concat(frames, how="diagonal_relaxed")
    last = [column for column in COLUMNS if column != "name"]
    return topics.select(pl.exclude(last), *last).sort("topic", maintain_order=True)


def pooled_words(fit: Record, n: int, by: str) -> list[list[str]]:
    """The best words of each shown topic, over all of its fields and further axes."""
    check_counts(n=n)
    encoder = fit.corpus.encoder
    counts = np.zeros(len(encoder.vocabulary))
    for field in word_fields(fit):
        counts[encoder.to_words[field]] += getattr(fit.corpus, field).frequencies
    table = naming(fit).averaged(words.pooled_table(fit), words.topic_sizes(fit))[:, counts > 0]
    vocabulary = np.array(encoder.vocabulary, object)[counts > 0]
    return vocabulary[top(ORDERS[by](table, counts[counts > 0]), n)].tolist()


def _occurrences(fit: Record, field: str, table: "xr.DataArray") -> np.ndarray:
    """How often each entry of the table's last axis occurs in the corpus."""
    if field == "authors":
        return np.bincount(fit.corpus.messages.author, minlength=table.shape[-1])
    if field not in fit.schema.topics:
        field = next(name for name, dim in VOCABULARY.items() if dim == fit.schema.sites[field].dims[-1])
    return getattr(fit.corpus, field).frequencies


def lines(topics: pl.DataFrame) -> pl.DataFrame:
    """A row for each list of `top_words`, with its `words` as one text."""
    lists = topics.group_by(pl.exclude("rank", "word", "score"), maintain_order=True)
    return lists.agg(words=pl.col("word").str.join(" "))

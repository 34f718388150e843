"""The messages that show each topic best."""

import numpy as np
import polars as pl

from ppl_models.analysis import words
from ppl_models.analysis.naming import Naming, naming
from ppl_models.analysis.topics import topic_word
from ppl_models.corpus.tokens import message_texts
from ppl_models.errors import check_counts
from ppl_models.ranking import top
from ppl_models.record.record import Record, word_fields

_CORE_WORDS = 100
# Added to each message's length, so that two apt words do not beat an apt paragraph.
_PADDING = 15
_CANDIDATES = 40


def typical_messages(
    fit: Record, n: int = 3, chain: int | None = None, field: str | None = None
) -> pl.DataFrame:
    """topic, name, rank, id, thread_id, author, score, text: the messages richest in each topic's own words."""
    names = naming(fit)
    scores = np.zeros((len(fit.corpus.table), len(names.shown)), np.float32)
    for chosen in [field] if field else word_fields(fit):
        table, sizes = topic_word(fit, chosen, chain).values, words.topic_counts(fit, chosen, chain)
        scores = np.maximum(scores, purity(fit, chosen, table, sizes, names))
    beliefs = words.message_topics(fit, chain)
    if beliefs is not None:  # a message that belongs to a topic set aside stands for none
        scores *= np.isin(names.into[beliefs.argmax(axis=1)], names.shown)[:, None]
    best = best_messages(fit, scores, None if beliefs is None else names.summed(beliefs), n)
    return names.added_to(best.with_columns(topic=names.shown[best["topic"].to_numpy()]))


def purity(
    fit: Record, field: str, table: np.ndarray, sizes: np.ndarray, names: Naming | None = None
) -> np.ndarray:
    """(message, topic): the mean strength of a message's distinct words, among a topic's likeliest."""
    strength = words.strength(table, sizes)
    if names is not None:
        table, strength = names.averaged(table, sizes), names.summed(strength.T).T
    tokens, core = getattr(fit.corpus, field), np.zeros(table.shape, bool)
    np.put_along_axis(core, top(table, _CORE_WORDS), True, axis=1)
    present = words.count_matrix(tokens.message, tokens.id, (len(fit.corpus.table), table.shape[1])).sign()
    weights = (strength * core).T.astype(np.float32)
    return present @ weights / (present.sum(axis=1)[:, None] + _PADDING)


def best_messages(fit: Record, scores: np.ndarray, beliefs: np.ndarray | None, n: int) -> pl.DataFrame:
    """Each message stands for its likeliest topic alone. Copies, such as a bot's, count once."""
    check_counts(n=n)
    label = (scores if beliefs is None else beliefs).argmax(axis=1)
    table = fit.corpus.table
    return (
        table.select("id", "thread_id", "author")
        .with_columns(topic=label, score=scores[np.arange(len(label)), label], text=message_texts(table))
        .filter(pl.col("score") > 0)
        .sort("topic", "score", descending=[False, True], maintain_order=True)
        .group_by("topic", maintain_order=True)
        .head(n * _CANDIDATES)
        .filter(pl.struct("topic", "text").is_first_distinct() | (pl.col("text") == ""))
        .filter(pl.struct("topic", "author").is_first_distinct() | pl.col("author").is_null())
        .with_columns(rank=pl.int_range(1, pl.len() + 1).over("topic"))
        .filter(pl.col("rank") <= n)
        .select("topic", "rank", "id", "thread_id", "author", "score", "text")
    )

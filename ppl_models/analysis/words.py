"""How large each topic is, and which words belong to it."""

from collections.abc import Collection

import numpy as np
from scipy import sparse

from ppl_models.analysis.topics import term_score, topic_word
from ppl_models.ranking import top
from ppl_models.record.record import Record, word_fields
from ppl_models.record.schema import Emission
from ppl_models.text import short

_MIXTURE_STEPS = 30
_MAX_NAME = 120
# A topic in use has this much of an equal share. A model that may open topics always has a few of some dozen words.
_MIN_SIZE, _MIN_LEARNED_SIZE = 0.02, 0.05


def count_matrix(rows: np.ndarray, columns: np.ndarray, shape: tuple[int, int]) -> sparse.csr_array:
    """How often each pair occurs."""
    return sparse.csr_array((np.ones(len(rows), np.float32), (rows, columns)), shape)


def halves(fields: Collection[str]) -> set[str]:
    """Of post_words and comment_words, those that the fields cover."""
    return {half for half in ("post_words", "comment_words") if half in fields or "words" in fields}


def normalised(weights: np.ndarray) -> np.ndarray:
    """Rows that sum to 1; a row of zeros becomes uniform."""
    totals = weights.sum(axis=-1, keepdims=True, dtype=float)
    return np.divide(weights, totals, np.full(weights.shape, 1 / weights.shape[-1]), where=totals > 0)


def topic_counts(fit: Record, field: str, chain: int | None = None) -> np.ndarray:
    """The expected number of a field's tokens, or of replies for "authors", that each topic gave."""
    emission, estimate = fit.schema.topics[field], fit.chain(chain)
    if emission.source in estimate.usage:
        return usage_by_topic(fit, emission, estimate.usage[emission.source])
    # A table that the model computes has no counts of its own: fit the topics' weights to the totals.
    table = topic_word(fit, field, chain).values
    if field == "authors":
        totals = np.bincount(fit.corpus.replies("comment").author, minlength=table.shape[1])
    else:
        totals = getattr(fit.corpus, field).frequencies
    counts = np.ones(len(table))
    for _ in range(_MIXTURE_STEPS):
        counts = strength(table, counts) @ totals
    return counts


def usage_by_topic(fit: Record, emission: Emission, usage: np.ndarray) -> np.ndarray:
    """(..., topic), from the (..., row) usage of a table that may have further axes."""
    leading = usage.shape[:-1]
    rows = usage.reshape(*leading, *fit.schema.sites[emission.source].shape[:-1])
    rows = np.moveaxis(rows, len(leading) + emission.axis, len(leading))
    return rows.reshape(*leading, fit.num_topics, -1).sum(axis=-1, dtype=float)


def strength(table: np.ndarray, sizes: np.ndarray) -> np.ndarray:
    """p(topic | word) as (topic, word), by Bayes' rule (Crawford and Sen, Eq. 10)."""
    return normalised((table * sizes[:, None]).T).T


def names(table: np.ndarray, vocabulary: np.ndarray, n: int = 3) -> list[str]:
    """The words that set each row apart. Where two rows have the same, the later gets its number too."""
    scores = term_score(table) if len(table) > 1 else table
    found = [short(" ".join(vocabulary[best]), _MAX_NAME) for best in top(scores, n)]
    first: dict[str, int] = {}
    return [
        name if first.setdefault(name.casefold(), k) == k else f"{name} ({k})" for k, name in enumerate(found)
    ]


def pooled_table(fit: Record, chain: int | None = None) -> np.ndarray:
    """(topic, word) over the corpus's whole vocabulary: each field counts by how many words it gives the topic."""
    fields, encoder = word_fields(fit), fit.corpus.encoder
    counts = np.zeros((fit.num_topics, len(encoder.vocabulary)))
    for field in fields:
        sizes = topic_counts(fit, field, chain)[:, None] + 1e-9 if len(fields) > 1 else 1
        counts[:, encoder.to_words[field]] += topic_word(fit, field, chain).values * sizes
    return normalised(counts)


def topic_sizes(fit: Record, chain: int | None = None) -> np.ndarray:
    """`topic_counts` of all word fields together."""
    return np.sum([topic_counts(fit, field, chain) for field in word_fields(fit)], axis=0)


def in_use(fit: Record, tokens: np.ndarray) -> np.ndarray:
    """Which of the topics of these sizes have more than next to nothing of an equal share among those in use."""
    larger = (tokens >= tokens[:, None]).sum(axis=1)
    least = _MIN_LEARNED_SIZE if fit.schema.learns_num_topics else _MIN_SIZE
    large_enough = (tokens * larger >= least * tokens.sum()) & (tokens >= 0.5)
    return tokens >= np.where(large_enough, tokens, np.inf).min(initial=np.inf)


def num_in_use(fit: Record) -> int:
    sizes = topic_counts(fit, "authors", None) if [*fit.schema.topics] == ["authors"] else topic_sizes(fit)
    return int(in_use(fit, sizes).sum())


def message_topics(fit: Record, chain: int | None = None) -> np.ndarray | None:
    """(message, topic), if the model gives each message one topic."""
    beliefs = fit.chain(chain).beliefs
    latents = fit.schema.labels["topic"].latents if fit.num_topics else ()
    candidates = (
        beliefs[name] for name in latents if name in beliefs and fit.schema.sites[name].dims == ("message",)
    )
    return next(candidates, None)

"""A fit as the arguments of `pyLDAvis.prepare`."""

from typing import Any

import numpy as np
from scipy.spatial import distance

from ppl_models.analysis.topics import topic_word
from ppl_models.errors import InputError
from ppl_models.prediction.shares import transform
from ppl_models.record.record import Record, word_fields


def arrays(fit: Record, field: str | None = None) -> dict[str, Any]:
    """The documents are those of `transform(fit)`, less any without a word in this field."""
    fields = word_fields(fit)
    if (field := field or fields[0]) not in fields:
        raise InputError(f"{fit.name} has no topics over {field!r}; it has them over {', '.join(fields)}.")
    tokens, shares = getattr(fit.corpus, field), transform(fit)
    lengths = np.bincount(tokens.message if "id" in shares.columns else tokens.thread, minlength=len(shares))
    return {
        "topic_term_dists": topic_word(fit, field).values,
        "doc_topic_dists": shares.drop("thread_id", "id", strict=False).to_numpy()[lengths > 0],
        "doc_lengths": lengths[lengths > 0],
        "vocab": list(tokens.vocabulary),
        "term_frequency": tokens.frequencies,
        # pyLDAvis would renumber the topics by size, and from 1.
        "sort_topics": False,
        "start_index": 0,
        "mds": topic_map,
    }


def topic_map(table: np.ndarray) -> np.ndarray:
    """(topic, 2): principal coordinates of the Jensen-Shannon divergences, as pyLDAvis's default finds them.

    That one uses `eig`, whose complex results it then cannot write as JSON.
    """
    divergences = np.nan_to_num(distance.squareform(distance.pdist(table, "jensenshannon"))) ** 2
    centring = np.eye(len(table)) - 1 / len(table)
    values, vectors = np.linalg.eigh(-centring @ divergences**2 @ centring / 2)
    leading = (vectors * np.sqrt(values.clip(0)))[:, :-3:-1]
    return np.pad(leading, ((0, 0), (0, 2 - leading.shape[1])))

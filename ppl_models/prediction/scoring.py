"""Held-out scores: half of each message's words, predicted from the rest."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import polars as pl

from ppl_models.errors import InputError
from ppl_models.prediction.folding import predictors
from ppl_models.prediction.graphs import encoded, graph_on
from ppl_models.prediction.retracing import padded
from ppl_models.record.record import Record


def score(fit: Record, messages: Any, seed: int = 0, fields: Sequence[str] | None = None) -> pl.DataFrame:
    real = encoded(fit, messages)
    corpus, wanted = (
        padded(real, fit.schema.fields),
        [fields] if isinstance(fields, str) else fields or fit.schema.fields,
    )
    if not wanted:
        raise InputError(f"{fit.name} generates no words, so there are none to score.")
    hidden: dict[str, np.ndarray] = {}
    scored = {}
    for field in fit.schema.fields:
        words = getattr(corpus, field)
        mask = words.hidden(seed)
        hidden |= dict.fromkeys(fit.schema.observing(field), mask)
        covered = np.any([corpus.contents.covered_by(_checked_field(fit, name)) for name in wanted], axis=0)
        scored[field] = np.flatnonzero(mask & (covered & ~corpus.placeholder)[words.message])
    graph = graph_on(fit, corpus)
    pooled = {field: np.zeros(len(positions)) for field, positions in scored.items()}
    for predictor in predictors(fit, graph, hidden):
        for field, positions in scored.items():
            pooled[field] += predictor.likelihood(fit.schema.observing(field), positions) / fit.num_chains
    thread = np.concatenate([getattr(corpus, field).thread[positions] for field, positions in scored.items()])
    with np.errstate(divide="ignore"):
        logs = np.log(np.concatenate(list(pooled.values())))
    thread, logs = thread[~np.isnan(logs)], logs[~np.isnan(logs)]  # the model masks the others
    return pl.DataFrame(
        {
            "thread_id": pl.Series(real.thread_ids, dtype=pl.String),
            "log_likelihood": np.bincount(thread, logs, real.num_threads).astype(float),
            "tokens": np.bincount(thread, minlength=real.num_threads),
        }
    )


def _checked_field(fit: Record, name: str) -> str:
    modelled = fit.schema.fields
    if name in ("words", "post_words", "comment_words") and (
        name in modelled or "words" in modelled or len(modelled) == 2
    ):
        return name
    raise InputError(f"{fit.name} does not model {name!r}; it models {', '.join(modelled)}.")

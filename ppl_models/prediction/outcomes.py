"""Predicting an observed column from the words."""

from typing import Any

import numpy as np
import polars as pl

from ppl_models.errors import InputError
from ppl_models.prediction.folding import all_but_words, ids_of, predictors
from ppl_models.prediction.graphs import encoded, graph_on
from ppl_models.prediction.retracing import padded
from ppl_models.record.record import Record


def predict(fit: Record, messages: Any, site: str | None) -> pl.DataFrame:
    outcomes = [name for name, info in fit.schema.sites.items() if info.observes[1:2] == ("numbers",)]
    if not outcomes or site not in (None, *outcomes):
        raise InputError(
            f"{fit.name} observes no such column of numbers; its outcomes are: {', '.join(outcomes) or 'none'}."
        )
    site, real = site or outcomes[0], encoded(fit, messages)
    graph = graph_on(fit, padded(real, fit.schema.fields))
    mean = np.mean(
        [predictor.mean(site) for predictor in predictors(fit, graph, all_but_words(fit, graph))], axis=0
    )
    scope, _, column, attribute = fit.schema.sites[site].observes
    if attribute == "standard":
        statistics = fit.corpus.encoder.columns[scope][column]
        mean = mean * statistics.sd + statistics.mean
    ids = ids_of(real, scope == "messages")
    return ids.with_columns(prediction=pl.Series(mean[: len(ids)], dtype=pl.Float64))

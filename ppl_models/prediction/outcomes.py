"""Predicting an observed column from the words."""

from functools import partial
from typing import Any

import numpy as np
import polars as pl

from ppl_models.corpus import Corpus
from ppl_models.corpus.observed import ColumnValues
from ppl_models.errors import InputError
from ppl_models.prediction.folding import all_but_words, folded, ids_of, in_parts, units_of
from ppl_models.prediction.graphs import Target, encoded, graph_on
from ppl_models.prediction.retracing import padded
from ppl_models.record.record import Record


def predict(fit: Record, messages: Any, site: str | None) -> pl.DataFrame:
    outcomes = {
        name: info.observes
        for name, info in fit.schema.sites.items()
        if isinstance(info.observes, ColumnValues) and info.observes.is_numbers
    }
    if not outcomes or site not in (None, *outcomes):
        raise InputError(
            f"{fit.name} observes no such column of numbers; its outcomes are: {', '.join(outcomes) or 'none'}."
        )
    site = site or next(iter(outcomes))
    return in_parts(fit, encoded(fit, messages), partial(_means, fit, site, outcomes[site]))


def _means(fit: Record, site: str, observes: ColumnValues, real: Corpus) -> pl.DataFrame:
    corpus = padded(real, fit.schema.fields)
    graph = graph_on(fit, corpus, Target.OUTCOMES)
    chains = folded(fit, graph, units_of(fit, corpus, graph, real.num_threads), all_but_words(fit, graph))
    mean = np.mean([chain.mean(site) for chain in chains], axis=0)
    scope, _, column, attribute = observes
    if attribute == "standard":
        statistics = fit.corpus.encoder.columns[scope][column]
        mean = mean * statistics.sd + statistics.mean
    ids = ids_of(real, scope == "messages")
    return ids.with_columns(prediction=pl.Series(mean[: len(ids)], dtype=pl.Float64))

"""Held-out scores: of half of each message's words given the rest, and of whole threads."""

from collections.abc import Sequence
from functools import partial
from typing import Any

import numpy as np
import polars as pl
from scipy import special

from ppl_inference import can_divide, evidence
from ppl_models.corpus import Corpus
from ppl_models.corpus.observed import ColumnValues
from ppl_models.errors import InputError
from ppl_models.prediction.folding import folded, in_parts, units_of
from ppl_models.prediction.graphs import Target, encoded, fixed_sites, graph_on
from ppl_models.prediction.retracing import padded
from ppl_models.record.record import Record


def score(fit: Record, messages: Any, seed: int = 0, fields: Sequence[str] | None = None) -> pl.DataFrame:
    """A model without words has none to hide, so all that it observes is scored, and counted as its tokens."""
    wanted = [fields] if isinstance(fields, str) else fields or fit.schema.fields
    if not wanted:
        return in_parts(fit, encoded(fit, messages), partial(_whole_threads, fit, seed)).drop("error")
    checked = [_checked_field(fit, name) for name in wanted]
    return in_parts(fit, encoded(fit, messages), partial(_hidden_words, fit, seed, checked))


def _hidden_words(fit: Record, seed: int, wanted: Sequence[str], real: Corpus) -> pl.DataFrame:
    corpus = padded(real, fit.schema.fields)
    hidden: dict[str, np.ndarray] = {}
    scored = {}
    for field in fit.schema.fields:
        words = getattr(corpus, field)
        mask = words.hidden(seed)
        hidden |= dict.fromkeys(fit.schema.observing(field), mask)
        covered = np.any([corpus.contents.covered_by(name) for name in wanted], axis=0)
        scored[field] = np.flatnonzero(mask & (covered & ~corpus.placeholder)[words.message])
    graph = graph_on(fit, corpus, Target.WORDS)
    for name, site in fit.schema.sites.items():  # an embedding has read the hidden words too
        if isinstance(site.observes, ColumnValues) and site.observes.is_vectors:
            hidden[name] = np.ones(graph.trace.sites[name].size, bool)
    asked = [(fit.schema.observing(field), positions) for field, positions in scored.items()]
    chains = folded(fit, graph, units_of(fit, corpus, graph, real.num_threads, seed), hidden)
    pooled = np.mean([np.concatenate(chain.likelihoods(asked)) for chain in chains], axis=0)
    thread = np.concatenate([getattr(corpus, field).thread[positions] for field, positions in scored.items()])
    with np.errstate(divide="ignore"):
        logs = np.log(pooled)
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
    raise InputError(f"{fit.name} does not model {name!r}; it models {', '.join(modelled) or 'no words'}.")


def score_threads(fit: Record, messages: Any, seed: int = 0) -> pl.DataFrame:
    """thread_id, log_likelihood and its Monte Carlo `error`, for each thread in which something is observed.

    If the model's observations belong to no one thread, as a network's pairs do, there is one row, with no id.
    """
    return in_parts(fit, encoded(fit, messages), partial(_whole_threads, fit, seed)).drop("tokens")


def _whole_threads(fit: Record, seed: int, real: Corpus) -> pl.DataFrame:
    # In data that cannot be divided into threads, the padding could not be left out.
    for corpus in (padded(real, fit.schema.fields), real):
        graph = graph_on(fit, corpus, Target.THREADS)
        units = units_of(fit, corpus, graph, real.num_threads, seed)
        if is_divided := can_divide(graph, fixed_sites(fit, graph, fit.chain()), units):
            break
    chains = [evidence(graph, fixed_sites(fit, graph, chain), units) for chain in fit.chains]
    logs, errors = np.array([c.log_likelihood for c in chains]), np.array([c.error for c in chains])
    shares = special.softmax(np.nan_to_num(logs, neginf=-1e300), axis=0)
    return pl.DataFrame(
        {
            "thread_id": pl.Series(real.thread_ids if is_divided else [None], dtype=pl.String),
            "log_likelihood": special.logsumexp(logs, axis=0) - np.log(len(chains)),
            "error": np.sqrt(np.square(shares * errors).sum(axis=0)),
            "tokens": chains[0].num_observed,
        }
    ).filter(chains[0].has_data)

"""The topic shares of threads and messages."""

from typing import Any

import numpy as np
import polars as pl
from scipy import sparse

from ppl_inference import Predictor, evaluate, fold_in
from ppl_models.corpus import Corpus
from ppl_models.errors import InputError
from ppl_models.prediction.folding import ids_of, on_training
from ppl_models.prediction.graphs import encoded, fixed_sites, graph_on
from ppl_models.prediction.retracing import padded
from ppl_models.record.record import Record, word_fields
from ppl_models.record.schema import Kind

_TOKENS_A_BATCH = 200_000


def transform(
    fit: Record, messages: Any = None, by: str | None = None, chain: int | None = None
) -> pl.DataFrame:
    word_fields(fit)
    site_of = {unit: _shares_site(fit, unit) for unit in ("message", "thread")}
    by = by or ("message" if site_of["message"] else "thread")
    if by not in site_of:
        raise InputError(f"by must be 'thread' or 'message', not {by!r}.")
    real = fit.corpus if messages is None else encoded(fit, messages)
    site, estimate = site_of[by], fit.chain(chain)
    if messages is None and site and site in {*estimate.means, *estimate.beliefs}:
        shares = estimate.means[site] if site in estimate.means else estimate.beliefs[site]
    else:
        corpus = real if messages is None else padded(real, fit.schema.fields)
        if messages is None:
            predictor = on_training(fit, chain)
        else:
            graph = graph_on(fit, corpus)
            predictor = fold_in(graph, fixed_sites(fit, graph, estimate), {})
        shares = _site_value(predictor, site) if site else _token_shares(fit, corpus, predictor, by)
    ids = ids_of(real, by == "message")
    shares = np.asarray(shares[: len(ids)], float)
    shares = shares / shares.sum(axis=1, keepdims=True)
    return ids.hstack(pl.DataFrame({f"topic_{topic}": shares[:, topic] for topic in range(shares.shape[1])}))


def _shares_site(fit: Record, unit: str) -> str | None:
    """A site that holds topic shares for each thread or message, and from which all words draw their topic."""
    sites, emitters = fit.schema.sites, {emission.latent for emission in fit.schema.topics.values()}
    latents = [name for name in fit.schema.labels["topic"].latents if sites[name].dims == (unit,)]
    if latents and latents[0] in emitters:
        return latents[0]
    tables = [
        n
        for n, s in sites.items()
        if s.dims == (unit, "topic") and s.kind in (Kind.TABLE, Kind.DETERMINISTIC)
    ]
    shares = [
        name
        for name in tables
        if np.allclose(fit.chain().means.get(name, np.zeros((1, 1))).sum(axis=1), 1, atol=1e-3)
    ]
    return next(iter(shares), None)


def _site_value(predictor: Predictor, name: str) -> np.ndarray:
    graph = predictor.graph
    if name in graph.latents:
        return predictor.beliefs(name)
    return (
        predictor.probabilities(name)
        if name in graph.tables
        else np.asarray(evaluate([graph.trace.deterministic[name]], predictor.values())[0])
    )


def _token_shares(fit: Record, corpus: Corpus, predictor: Predictor, by: str) -> np.ndarray:
    """The mean over tokens of their topic's posterior. A message without words takes its thread's."""
    totals = np.zeros((len(corpus.table), fit.num_topics))
    for field in fit.schema.topics.keys() - {"authors"}:
        emission, message = fit.schema.topics[field], getattr(corpus, field).message
        for factor, term in predictor.graph.touching(emission.latent):
            for start in range(0, len(factor) if factor.site == emission.site else 0, _TOKENS_A_BATCH):
                part = slice(start, start + _TOKENS_A_BATCH)
                totals += _summed(
                    predictor.beliefs(term.latent, term.element[part]),
                    message[factor.position[part]],
                    len(totals),
                )
    threads = _summed(totals, corpus.messages.thread, corpus.num_threads)
    threads[threads.sum(axis=1) == 0] = 1
    return (
        threads
        if by == "thread"
        else np.where(totals.any(axis=1, keepdims=True), totals, threads[corpus.messages.thread])
    )


def _summed(rows: np.ndarray, owner: np.ndarray, size: int) -> np.ndarray:
    return sparse.csr_array((np.ones(len(owner)), (owner, np.arange(len(owner)))), (size, len(owner))) @ rows

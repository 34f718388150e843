"""The topic shares of threads and messages."""

from collections.abc import Iterable, Iterator
from typing import Any

import numpy as np
import polars as pl
from scipy import sparse

from ppl_inference import Estimate, Factor, Graph, Predictor, Term, evaluate
from ppl_models.corpus import Corpus
from ppl_models.errors import InputError
from ppl_models.prediction.folding import folded, ids_of, in_parts, on_training, units_of
from ppl_models.prediction.graphs import encoded, graph_on
from ppl_models.prediction.retracing import padded
from ppl_models.record.record import Record, fields_with_topics, word_fields
from ppl_models.record.schema import Kind

_TOKENS_A_BATCH = 200_000


def transform(
    fit: Record, messages: Any = None, by: str | None = None, chain: int | None = None
) -> pl.DataFrame:
    site_of = {unit: _shares_site(fit, unit) for unit in ("message", "thread")}
    by = by or ("message" if site_of["message"] else "thread")
    if by not in site_of:
        raise InputError(f"by must be 'thread' or 'message', not {by!r}.")
    site, estimate = site_of[by], fit.chain(chain)
    if site is None and not fields_with_topics(fit):
        if by == "thread" and site_of["message"]:  # without words to weigh them by, messages count alike
            by_message = transform(fit, messages, "message", chain)
            return by_message.drop("id").group_by("thread_id", maintain_order=True).mean()
        word_fields(fit)
    if messages is not None:
        return in_parts(
            fit, encoded(fit, messages), lambda new: _frame(new, _of_new(fit, new, estimate, site, by), by)
        )
    if fit.digest and by in fit.digest.shares and chain in (None, fit.best_chain):
        shares = fit.digest.shares[by]
    elif site and site in {*estimate.means, *estimate.beliefs}:
        shares = estimate.means[site] if site in estimate.means else estimate.beliefs[site]
    else:
        shares = _of_training(fit, on_training(fit, chain), site, by)
    return _frame(fit.corpus, shares, by)


def _frame(corpus: Corpus, shares: np.ndarray, by: str) -> pl.DataFrame:
    ids = ids_of(corpus, by == "message")
    shares = np.asarray(shares[: len(ids)], float)
    shares = shares / shares.sum(axis=1, keepdims=True)
    return ids.hstack(pl.DataFrame({f"topic_{topic}": shares[:, topic] for topic in range(shares.shape[1])}))


def _shares_site(fit: Record, unit: str) -> str | None:
    """A site that holds topic shares for each thread or message, and from which all words draw their topic."""
    sites, emitters = fit.schema.sites, {emission.latent for emission in fit.schema.topics.values()}
    labels = fit.schema.labels.get("topic")
    latents = [name for name in (labels.latents if labels else ()) if sites[name].dims == (unit,)]
    if latents and (latents[0] in emitters or not fields_with_topics(fit)):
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


def _of_new(fit: Record, real: Corpus, estimate: Estimate, site: str | None, by: str) -> np.ndarray:
    corpus = padded(real, fit.schema.fields)
    graph = graph_on(fit, corpus)
    (posterior,) = folded(fit, graph, units_of(fit, corpus, graph, real.num_threads), {}, estimate)
    if site:
        return posterior.beliefs(site) if site in graph.latents else posterior.mean(site)
    tokens = list(_tokens(fit, corpus, graph))
    beliefs = posterior.beliefs_at([(factor, term) for factor, term, _ in tokens])
    return _token_shares(fit, corpus, zip(beliefs, (message for *_, message in tokens)), by)


def _of_training(fit: Record, predictor: Predictor, site: str | None, by: str) -> np.ndarray:
    graph = predictor.graph
    if site in graph.latents:
        return predictor.beliefs(site)
    if site:
        return np.asarray(evaluate([graph.trace.deterministic[site]], predictor.values())[0])
    parts = (
        (predictor.beliefs(term.latent, term.element[part]), message[part])
        for _, term, message in _tokens(fit, fit.corpus, graph)
        for part in (
            slice(start, start + _TOKENS_A_BATCH) for start in range(0, len(message), _TOKENS_A_BATCH)
        )
    )
    return _token_shares(fit, fit.corpus, parts, by)


def _tokens(fit: Record, corpus: Corpus, graph: Graph) -> Iterator[tuple[Factor, Term, np.ndarray]]:
    """Each factor of words that have a topic, the term of that topic, and each word's message."""
    for field in fields_with_topics(fit):
        emission, message = fit.schema.topics[field], getattr(corpus, field).message
        for factor, term in graph.touching(emission.latent):
            if factor.site == emission.site:
                yield factor, term, message[factor.position]


def _token_shares(
    fit: Record, corpus: Corpus, parts: Iterable[tuple[np.ndarray, np.ndarray]], by: str
) -> np.ndarray:
    """The mean over tokens of their topic's posterior. A message without words takes its thread's."""
    totals = np.zeros((len(corpus.table), fit.num_topics))
    for beliefs, message in parts:
        totals += _summed(beliefs, message, len(totals))
    threads = _summed(totals, corpus.messages.thread, corpus.num_threads)
    threads[threads.sum(axis=1) == 0] = 1
    return (
        threads
        if by == "thread"
        else np.where(totals.any(axis=1, keepdims=True), totals, threads[corpus.messages.thread])
    )


def _summed(rows: np.ndarray, owner: np.ndarray, size: int) -> np.ndarray:
    return sparse.csr_array((np.ones(len(owner)), (owner, np.arange(len(owner)))), (size, len(owner))) @ rows

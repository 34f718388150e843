"""A fitted model on new threads: their graph, and the sites that keep their fitted values."""

import logging
from typing import Any

import numpy as np

from ppl_inference import Estimate, Graph, as_rows, build, concentration, host_logs
from ppl_models.compile_cache import use_compilation_cache
from ppl_models.corpus import Corpus
from ppl_models.errors import InputError
from ppl_models.models import Model
from ppl_models.prediction.peeking import Target as Target
from ppl_models.prediction.retracing import trace_on
from ppl_models.record.record import Record
from ppl_models.record.schema import Kind


def check_predictable(model: Model, train: Corpus, test: Corpus, target: Target | None = None) -> None:
    """Raise now what a fit of `train` would raise when it is asked about `test`."""
    model.trace(test.padded())


def graph_on(fit: Record, corpus: Corpus, target: Target | None = None) -> Graph:
    use_compilation_cache()
    continuous = [name for name, site in fit.schema.sites.items() if site.kind is Kind.CONTINUOUS]
    is_training = corpus is fit.corpus or corpus is fit.stand_in
    graph = build(fit.model.trace(corpus) if is_training else trace_on(fit, corpus), by_gradient=continuous)
    if graph.trace.sites.keys() != {
        n for n, site in fit.schema.sites.items() if site.kind is not Kind.DETERMINISTIC
    }:
        raise InputError(
            f"this {fit.model.name} does not have the sites of the one that was fitted. Pass that function."
        )
    return graph


def source_at_means(fit: Record, source: str, chain: int | None) -> np.ndarray:
    """A table of probabilities that the model computes from other sites, at their posterior means."""
    graph = graph_on(fit, fit.stand_in)
    computed = graph.sources[source]
    return np.exp(host_logs(computed, {**graph.data, **fit.chain(chain).means})).reshape(computed.shape)


def fixed_sites(fit: Record, graph: Graph, estimate: Estimate, local: bool = False) -> dict[str, np.ndarray]:
    """Known authors keep their posterior. New ones are NaN, or get the prior's mass where they are values."""
    fixed = {}
    for name, site in graph.trace.sites.items():
        info, shape = fit.schema.sites[name], site.value_shape
        if site.observed or (info.local and not local) or (site.discrete and name not in estimate.beliefs):
            continue
        if len(shape) != len(info.shape) or any(
            a != b and d != "author" for a, b, d in zip(shape, info.shape, info.dims)
        ):
            raise InputError(
                f"site {name!r} has the shape {shape} here, and had {info.shape} in the fit. "
                "Pass the same function and keywords, and take sizes from the corpus that it is given."
            )
        growth = [(0, new - old) for new, old in zip(shape, info.shape)]
        if site.discrete:
            beliefs = estimate.beliefs[name].reshape(*info.shape, -1)
            fixed[name] = np.pad(beliefs, [*growth, (0, 0)], constant_values=np.nan).reshape(
                -1, beliefs.shape[-1]
            )
            continue
        value = estimate.means[name]
        if name in graph.tables and site.event_shape and growth[-1][1]:
            value = _with_new_values(graph, name, value, estimate)
            growth[-1] = (0, 0)
        value = np.pad(value, growth, constant_values=np.nan) if any(extra for _, extra in growth) else value
        fixed[name] = as_rows(graph.tables[name], value) if name in graph.tables else value
    return fixed


def _with_new_values(graph: Graph, name: str, mean: np.ndarray, estimate: Estimate) -> np.ndarray:
    table, width = graph.tables[name], mean.shape[-1]
    prior = np.asarray(concentration(table, {**graph.data, **estimate.means})).reshape(table.shape)
    prior = prior[tuple(map(slice, mean.shape[:-1]))]
    total = estimate.usage[name].reshape(*mean.shape[:-1], 1) + prior[..., :width].sum(axis=-1, keepdims=True)
    mass = np.concatenate([mean * total, prior[..., width:]], axis=-1, dtype=np.float32)
    return mass / mass.sum(axis=-1, keepdims=True)


def encoded(fit: Record, messages: Any) -> Corpus:
    corpus = fit.encode(messages)
    if unseen := corpus.counts.get("unseen_tokens") if corpus.contents is not fit.corpus.contents else 0:
        logging.getLogger(__name__).info(
            "tokens dropped because the fit has not seen their words: %d", unseen
        )
    return corpus

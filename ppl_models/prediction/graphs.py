"""A fitted model on new threads: their graph, and the sites that keep their fitted values."""

import logging
from typing import Any

import numpy as np

from ppl_inference import Estimate, Graph, as_rows, build, concentration, host_logs, topic_table_sites
from ppl_models.compile_cache import use_compilation_cache
from ppl_models.corpus import Corpus
from ppl_models.errors import InputError
from ppl_models.models import Model
from ppl_models.prediction.company import settled
from ppl_models.prediction.peeking import Target as Target
from ppl_models.prediction.peeking import check_hidden
from ppl_models.prediction.retracing import settled_model, trace_on
from ppl_models.record.record import Record
from ppl_models.record.schema import AUTHOR_DIMS, VOCABULARY, Kind, SiteInfo


def check_predictable(model: Model, train: Corpus, test: Corpus, target: Target | None = None) -> None:
    """Raise now what a fit of `train` would raise when it is asked about `test`."""
    if not model.in_zoo:
        use_compilation_cache()
        settled_on_train, corpus = settled(model, train), test.padded()
        settled_on_train.check_support(corpus, build(settled_on_train.trace(corpus)))
        if target is not None:
            check_hidden(settled_on_train, corpus, target)


def graph_on(fit: Record, corpus: Corpus, target: Target | None = None) -> Graph:
    """With the statistics of training. It is refused if the model reads the `target` that it is to predict."""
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
    if not is_training and target is not Target.OUTCOMES:
        settled_model(fit).check_support(corpus, graph)
    if target is not None:
        check_hidden(settled_model(fit), corpus, target)
    return graph


def threads_of(fit: Record, corpus: Corpus) -> dict[str, np.ndarray | None]:
    """For each site, the thread of each place along its first axis; -1 for an author or group of training.

    It is None where that axis has nothing to do with single threads. This costs a trace.
    """
    traced = settled_model(fit).traced(corpus)
    return {name: traced.threads_of(name) for name in fit.schema.sites}


def source_at_means(fit: Record, source: str, chain: int | None) -> np.ndarray:
    """A table that the model computes from other sites: its posterior mean, or failing that its value at theirs."""
    graph = graph_on(fit, fit.stand_in)
    if (site := topic_table_sites(graph).get(source)) in fit.chain(chain).means:
        return fit.chain(chain).means[site]
    computed = graph.sources[source]
    return np.exp(host_logs(computed, {**graph.data, **fit.chain(chain).means})).reshape(computed.shape)


def fixed_sites(fit: Record, graph: Graph, estimate: Estimate, local: bool = False) -> dict[str, Any]:
    """Known authors and groups keep their posterior. New ones are NaN as rows, and get prior mass as values."""
    fixed: dict[str, Any] = {}
    for name, site in graph.trace.sites.items():
        info, shape = fit.schema.sites[name], site.value_shape
        if site.observed or (info.local and not local) or (site.discrete and name not in estimate.beliefs):
            continue
        if len(shape) != len(info.shape) or any(
            a < b or (a > b and not _may_grow(fit, dim)) for a, b, dim in zip(shape, info.shape, info.dims)
        ):
            raise InputError(
                f"site {name!r} has the shape {shape} here, and had {info.shape} in the fit. "
                "Pass the same function and keywords, and take sizes from the corpus that it is given."
            )
        if info.sparse:
            fixed[name] = fit.sparse_rows(name, estimate, shape[0])
            continue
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
    settled = {*graph.data, *(name for name, value in fixed.items() if value is estimate.means.get(name))}
    for source, table in topic_table_sites(graph).items():
        mean, computed = estimate.means.get(table), graph.sources[source]
        is_kept = mean is not None and (local or not fit.schema.sites[table].local)
        if is_kept and computed.inputs <= settled and np.shape(mean) == computed.shape:
            fixed[source] = np.reshape(estimate.means[table], computed.matrix)
    return fixed


def _may_grow(fit: Record, dim: str) -> bool:
    is_fixed = dim in (*fit.schema.labels, *fit.schema.coords, *VOCABULARY.values())
    return dim in AUTHOR_DIMS or (not is_fixed and settled_model(fit).statistics.has_groups)


def _with_new_values(graph: Graph, name: str, mean: np.ndarray, estimate: Estimate) -> np.ndarray:
    """All newcomers share one more value, "someone new", so that no probability depends on how many there are."""
    table, width = graph.tables[name], mean.shape[-1]
    prior = np.asarray(concentration(table, {**graph.data, **estimate.means})).reshape(table.shape)
    prior = prior[tuple(map(slice, mean.shape[:-1]))]
    total = estimate.usage[name].reshape(*mean.shape[:-1], 1) + prior[..., :width].sum(axis=-1, keepdims=True)
    mass = np.concatenate([mean * total, prior[..., width:]], axis=-1, dtype=np.float32)
    return mass / mass[..., : width + 1].sum(axis=-1, keepdims=True)


def encoded(fit: Record, messages: Any) -> Corpus:
    corpus = fit.encode(messages)
    if unseen := corpus.counts.get("unseen_tokens") if corpus.contents is not fit.corpus.contents else 0:
        logging.getLogger(__name__).info(
            "tokens dropped because the fit has not seen their words: %d", unseen
        )
    has_rows = any(map(_has_rows_by_author, fit.schema.sites.values()))
    return (
        corpus.with_newcomers_apart() if has_rows and corpus.contents is not fit.corpus.contents else corpus
    )


def _has_rows_by_author(site: SiteInfo) -> bool:
    """Whether something is inferred about each author, beyond their share in a table over all authors."""
    rows = site.dims[:-1] if site.kind is Kind.TABLE and site.family.startswith("Dirichlet") else site.dims
    return site.kind not in (Kind.OBSERVED, Kind.DETERMINISTIC) and any(dim in AUTHOR_DIMS for dim in rows)

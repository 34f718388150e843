"""Dividing a corpus's threads among processes, and putting their results together."""

import zlib
from dataclasses import replace
from typing import Any

import numpy as np

from ppl_inference.cluster import Cluster, Sharing
from ppl_inference.errors import refusal
from ppl_inference.estimate import Estimate, Recorded
from ppl_inference.plan import Plan, plan
from ppl_inference.sweep import State
from ppl_models.corpus import Corpus
from ppl_models.errors import InputError
from ppl_models.fitting.fit import Fit


def share_plan(base: Fit, whole: Plan, cluster: Cluster) -> Plan:
    """The plan for this process's threads."""
    graph, sites = whole.graph, base.schema.sites
    for name in graph.continuous:
        raise refusal(
            name, "is continuous, and only tables are shared between processes", "Fit in one process"
        )
    for name in (*graph.latents, *graph.tables, *graph.trace.deterministic.keys() & sites.keys()):
        divisible = sites[name].local and sites[name].dims[0] not in (*base.schema.labels, "author")
        if not divisible and (sites[name].local or name not in graph.tables):
            raise refusal(
                name, "does not run over threads or their parts on its first axis", "Fit in one process"
            )
    own = plan(base.model.trace(share(base.corpus, cluster.index, cluster.size)), whole.directives)
    factors = sorted({(f.site, f.source, *(term.latent for term in f.terms)) for f in own.graph.factors})
    facts = [(base.settings, base.corpus.fingerprint()), factors]
    same_job, same_steps = (
        np.ptp(cluster.each([zlib.crc32(repr(fact).encode()) for fact in facts]), axis=0) == 0
    )
    if not same_job:
        raise InputError("the processes were given different data or options. Give them all the same.")
    if not same_steps:
        raise InputError(
            "some process's threads lack a part of the model, such as replies. Use fewer processes."
        )
    return replace(
        own, sharing=Sharing(cluster, [n for n in graph.tables if not sites[n].local], Recorded.of(graph))
    )


def share(corpus: Corpus, index: int, count: int) -> Corpus:
    """One of `count` runs of whole threads with about equal numbers of tokens, under the same indices."""
    if corpus.num_threads < count:
        raise InputError(f"{count} processes need as many threads, and there are {corpus.num_threads}.")
    contents, posts = corpus.contents, corpus.threads.post
    before = np.searchsorted(contents.message, posts)
    cuts = np.searchsorted(before, np.arange(count) * len(contents.word) / count)
    cuts = np.minimum(np.maximum.accumulate(cuts - np.arange(count)), len(posts) - count) + np.arange(count)
    first, last = [*posts[cuts], len(corpus.table)][index : index + 2]
    rows, tokens = slice(first, last), slice(*np.searchsorted(contents.message, [first, last]))
    parts: dict[str, Any] = dict.fromkeys(("table", "author", "known", "placeholder", "responder"), rows)
    parts |= dict.fromkeys(("word", "sentence_start", "word_author"), tokens)
    own = {
        name: getattr(contents, name)[part]
        for name, part in parts.items()
        if getattr(contents, name) is not None
    }
    return Corpus(
        replace(contents, **own, message=contents.message[tokens] - int(first), drawn={}, truth=None)
    )


def joined(base: Fit, estimate: Estimate, cluster: Cluster) -> Estimate:
    """The whole chain, on every process."""

    def whole(arrays: dict[str, Any], axis: int = 0) -> dict[str, Any]:
        local = [name for name in sorted(arrays) if base.schema.sites[name].local]
        return arrays | {name: _concatenated(arrays[name], axis, cluster) for name in local}

    assert estimate.state is not None
    statistics = {}
    for name, series in sorted(estimate.statistics.items()):
        kind, _, site = name.partition(" ")
        if kind == "moved":
            sizes = cluster.each(len(estimate.state.latents[site]))
            statistics[name] = np.average(cluster.each(series), axis=0, weights=sizes).astype(series.dtype)
        else:
            statistics[name] = (
                _concatenated(series, 1, cluster) if site and base.schema.sites[site].local else series
            )
    parts: dict[str, Any] = {
        kind: whole(getattr(estimate, kind)) for kind in ("means", "beliefs", "usage", "moves")
    }
    parts |= {kind: whole(getattr(estimate, kind), axis=1) for kind in ("draws", "traces")}
    return replace(
        estimate, **parts, statistics=statistics, state=State(whole(estimate.state.latents), {}, {})
    )


def _concatenated(array: np.ndarray, axis: int, cluster: Cluster) -> np.ndarray:
    sizes = cluster.each(array.shape[axis]).astype(int)
    padding = [(0, 0)] * array.ndim
    padding[axis] = (sizes[: cluster.index].sum(), sizes[cluster.index + 1 :].sum())
    return np.asarray(cluster.total(np.pad(array, padding)))

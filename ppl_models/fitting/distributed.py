"""Dividing a corpus's threads among processes, and putting their results together.

Process 0 alone has the whole corpus. It sends each of the others its share, and gets their results at the end.
"""

import json
import zlib
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any

import jax
import numpy as np

from ppl_inference import Cluster, Estimate, Plan, Recorded, Sharing, State, refusal
from ppl_models.corpus import Corpus
from ppl_models.errors import InputError
from ppl_models.prediction.company import training_statistics
from ppl_models.record.record import Record


def divide(
    whole: Corpus | None, prepare: Callable[[Corpus], tuple[Record, Plan]], cluster: Cluster, run: Any
) -> tuple[Record, Plan]:
    """The fit that this process is to fill, and the plan for its share. All must agree on `run`."""
    base, share_plan = prepare(_own_share(whole, cluster))
    _check_divisible(base, share_plan)
    _check_agreement(base, share_plan, cluster, run)
    common = None
    if whole is not None:
        base, whole_plan = prepare(whole)
        common = _shared_tables(base, share_plan), Recorded.of(whole_plan.graph)
    tables, (latents, short, sizes) = _decoded(*cluster.send([_encoded(common)], sender=0))
    return base, replace(
        share_plan, sharing=Sharing(cluster, tables), recorded=Recorded(latents, tuple(short), sizes)
    )


def _own_share(whole: Corpus | None, cluster: Cluster) -> Corpus:
    local = None if whole is None else share(whole, 0, cluster.size)
    for index in range(1, cluster.size):
        arrays = {} if whole is None else share(whole, index, cluster.size).to_arrays()
        header = _encoded([arrays.pop("meta", None), list(arrays)])
        if received := cluster.send([header, *arrays.values()], sender=0, receiver=index):
            meta, names = _decoded(received[0])
            local = Corpus.from_arrays({"meta": meta, **dict(zip(names, received[1:]))})
    assert local is not None
    return local


def _encoded(value: Any) -> np.ndarray:
    return np.frombuffer(json.dumps(value).encode(), np.uint8)


def _decoded(array: np.ndarray) -> Any:
    return json.loads(array.tobytes())


def _shared_tables(base: Record, share_plan: Plan) -> list[str]:
    return [name for name in share_plan.graph.tables if not base.schema.sites[name].local]


def _check_divisible(base: Record, share_plan: Plan) -> None:
    graph, sites = share_plan.graph, base.schema.sites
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


def _check_agreement(base: Record, share_plan: Plan, cluster: Cluster, run: Any) -> None:
    factors = sorted(
        {(f.site, f.source, *(term.latent for term in f.terms)) for f in share_plan.graph.factors}
    )
    shared = _shared_tables(base, share_plan)
    arrays = [share_plan.graph.priors.get(name, 0) for name in shared]
    arrays += training_statistics(base.model, base.corpus)
    numbers = (
        [share_plan.graph.tables[name].shape for name in shared],
        [zlib.crc32(np.ravel(a)) for a in arrays],
    )
    facts = [zlib.crc32(repr(fact).encode()) for fact in ((base.settings, run), factors, numbers)]
    same_job, same_steps, same_numbers = np.ptp(cluster.each(facts), axis=0) == 0
    if not same_job:
        raise InputError("the processes were given different models or options. Give them all the same.")
    if not same_steps:
        raise InputError(
            "some process's threads lack a part of the model, such as replies. Use fewer processes."
        )
    if not same_numbers:
        raise InputError(
            "the model computes a prior, a size or word statistics from the corpus, and each process has only "
            "part of that. Pass them as keywords, or fit in one process."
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
    sliced = {
        name: getattr(contents, name)[part]
        for name, part in parts.items()
        if getattr(contents, name) is not None
    }
    return Corpus(
        replace(contents, **sliced, message=contents.message[tokens] - int(first), drawn={}, truth=None)
    )


def gathered(base: Record, share: Estimate, cluster: Cluster) -> Estimate:
    """The whole chain on process 0. The others keep their own part."""
    leaves, structure = jax.tree.flatten(vars(share))
    others = [cluster.send(leaves, sender, receiver=0) for sender in range(1, cluster.size)]
    if cluster.index:
        return share
    return _joined(base, [share, *(Estimate(**jax.tree.unflatten(structure, other)) for other in others)])


def _joined(base: Record, parts: Sequence[Estimate]) -> Estimate:
    def whole(arrays: Sequence[dict[str, Any]], axis: int = 0) -> dict[str, Any]:
        local = [name for name in arrays[0] if base.schema.sites[name].local]
        return arrays[0] | {name: np.concatenate([part[name] for part in arrays], axis) for name in local}

    latents = [part.state.latents for part in parts if part.state]
    move_rates = {
        name: np.average(
            [p.move_rates[name] for p in parts], 0, [len(part[name]) for part in latents]
        ).astype(rate.dtype)
        for name, rate in parts[0].move_rates.items()
    }
    axes = {"means": 0, "beliefs": 0, "usage": 0, "moves": 0, "draws": 1, "traces": 1, "usage_traces": 1}
    arrays: dict[str, Any] = {
        kind: whole([getattr(p, kind) for p in parts], axis) for kind, axis in axes.items()
    }
    return replace(parts[0], **arrays, move_rates=move_rates, state=State(whole(latents), {}, {}))

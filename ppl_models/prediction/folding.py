"""Inference on new threads, with everything that threads share held at one chain's posterior mean."""

from collections.abc import Iterator, Mapping

import numpy as np
import polars as pl

from ppl_inference import Estimate, FoldIn, Graph, Predictor, Units, content_keys, maximised
from ppl_models.corpus import Corpus
from ppl_models.corpus.observed import ColumnValues, ReplyAuthors, WordIds
from ppl_models.corpus.views import COUNT_BY
from ppl_models.prediction.graphs import fixed_sites, graph_on
from ppl_models.record.record import Record
from ppl_models.record.schema import Kind, SiteInfo

type Hidden = Mapping[str, np.ndarray]

_VIEWS = {
    "token": "words",
    "post_token": "post_words",
    "comment_token": "comment_words",
    "message": "messages",
}


def folded(
    fit: Record, graph: Graph, units: Units, hidden: Hidden, estimate: Estimate | None = None
) -> Iterator[FoldIn]:
    """For each chain, or for one."""
    chains = fit.chains if estimate is None else [estimate]
    return (FoldIn(graph, fixed_sites(fit, graph, chain), units, hidden) for chain in chains)


def on_training(fit: Record, chain: int | None) -> Predictor:
    """With the local sites held too."""
    graph = graph_on(fit, fit.corpus)
    return maximised(graph, fixed_sites(fit, graph, fit.chain(chain), local=True))


def units_of(fit: Record, corpus: Corpus, graph: Graph, num_threads: int, seed: int = 0) -> Units:
    """The first `num_threads` of the corpus as units. Any others are padding, and are left out."""
    of = {}
    for name, info in fit.schema.sites.items():
        shape = graph.trace.shape(name)
        for axis in range(
            len(shape) if info.local and info.kind is not Kind.OBSERVED else min(len(shape), 1)
        ):
            threads = _threads_along(fit, corpus, info, info.dims[axis], shape[axis])
            if threads is not None and len(threads) == shape[axis]:
                kept = np.where(threads < num_threads, threads, -1)
                of[name] = np.broadcast_to(kept, shape[: axis + 1]).ravel()
                break
    contents = corpus.contents
    values = np.concatenate([contents.word, np.full(len(contents.thread), -1)])
    owners = np.concatenate([contents.thread[contents.message], contents.thread])
    return Units(of, content_keys(values, owners, corpus.num_threads, seed)[:num_threads])


def _threads_along(fit: Record, corpus: Corpus, info: SiteInfo, dim: str, size: int) -> np.ndarray | None:
    """The thread of each place along an axis. A newcomer's row belongs to the one thread that reads it."""
    observes, dim = info.observes, dim.removesuffix("_index")
    if isinstance(observes, WordIds):
        return getattr(corpus, observes.field).thread
    if isinstance(observes, ColumnValues) and observes.is_lists:
        row = getattr(corpus, observes.scope).lists(observes.name).row
        return corpus.messages.thread[row] if observes.scope == "messages" else row
    if dim in _VIEWS:
        return getattr(corpus, _VIEWS[dim]).thread
    if dim == "sentence":
        return corpus.messages.thread[corpus.sentences.message]
    if dim == "reply" or isinstance(observes, ReplyAuthors):
        sites = (info, *fit.schema.sites.values())
        named = [site.observes.count_by for site in sites if isinstance(site.observes, ReplyAuthors)]
        views = map(corpus.replies, [*named, *COUNT_BY[::-1]])
        return next((view.thread for view in views if len(view) == size), None)
    if dim == "author" and info.kind is Kind.CONTINUOUS:
        threads = np.full(corpus.num_authors, -1)
        threads[corpus.messages.author] = corpus.messages.thread
        return threads
    return np.arange(corpus.num_threads) if dim == "thread" else None


def all_but_words(fit: Record, graph: Graph) -> dict[str, np.ndarray]:
    """Marks every observed column, which new threads may not have yet."""
    columns = [name for name, site in fit.schema.sites.items() if isinstance(site.observes, ColumnValues)]
    return {name: np.ones(graph.trace.sites[name].size, bool) for name in columns}


def ids_of(corpus: Corpus, by_message: bool) -> pl.DataFrame:
    table = corpus.table
    return table.select("thread_id", "id") if by_message else table[corpus.threads.post].select("thread_id")

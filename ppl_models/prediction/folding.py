"""Inference on new threads, with everything that threads share held at one chain's posterior mean."""

from collections.abc import Callable, Iterator, Mapping

import numpy as np
import polars as pl

from ppl_inference import Estimate, FoldIn, Graph, Predictor, Units, content_keys, maximised
from ppl_models.corpus import Corpus, samples
from ppl_models.corpus.observed import ColumnValues, ReplyAuthors
from ppl_models.prediction.graphs import fixed_sites, graph_on, threads_of
from ppl_models.record.record import Record
from ppl_models.record.schema import Kind, SiteInfo

type Hidden = Mapping[str, np.ndarray]

_THREADS_A_PART, _THREADS_WITH_SITES = 5000, 500
_VIEWS = {
    "token": "words",
    "post_token": "post_words",
    "comment_token": "comment_words",
    "message": "messages",
}


def in_parts(fit: Record, corpus: Corpus, describe: Callable[[Corpus], pl.DataFrame]) -> pl.DataFrame:
    """The rows that `describe` gives for each thread, from a part of the threads at a time.

    Every sweep computes the continuous sites and proportions of all threads in its corpus, so the time would
    otherwise grow with the square of their number.
    """
    sites = fit.schema.sites.values()
    is_continuous = any(site.local and site.kind is Kind.CONTINUOUS for site in sites)
    size = _THREADS_WITH_SITES if is_continuous else _THREADS_A_PART
    if corpus.num_threads <= size or not (is_continuous or fit.schema.fields):
        return describe(corpus)
    parts = np.array_split(np.arange(corpus.num_threads), -(-corpus.num_threads // size))
    frames = pl.concat(describe(Corpus(samples.runs(corpus.contents, threads))) for threads in parts)
    is_real = pl.col("thread_id").is_in(corpus.table["thread_id"].implode())
    return frames.filter(is_real) if not frames["thread_id"].has_nulls() else describe(corpus)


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
    of = _threads_by_dims(fit, corpus, graph)
    if missing := [name for name in fit.schema.sites if name not in of and _needs_units(fit, graph, name)]:
        of |= {n: own for n, own in threads_of(fit, corpus).items() if n in missing and own is not None}
    of = {name: np.where(threads < num_threads, threads, -1) for name, threads in of.items()}
    contents = corpus.contents
    values = np.concatenate([contents.word, np.full(len(contents.thread), -1)])
    owners = np.concatenate([contents.thread[contents.message], contents.thread])
    return Units(of, content_keys(values, owners, corpus.num_threads, seed)[:num_threads])


def _threads_by_dims(fit: Record, corpus: Corpus, graph: Graph) -> dict[str, np.ndarray]:
    """As `threads_of`, for the sites whose axes the schema names. That spares a single post a trace of the model."""
    found = {}
    for name, info in fit.schema.sites.items():
        shape = graph.trace.shape(name)
        for axis in range(len(shape) if info.local else 0):
            threads = _threads_along(corpus, info, info.dims[axis])
            if threads is not None and len(threads) == shape[axis]:
                found[name] = np.broadcast_to(threads, shape[: axis + 1]).ravel()
                break
    return found


def _threads_along(corpus: Corpus, info: SiteInfo, dim: str) -> np.ndarray | None:
    if isinstance(info.observes, ReplyAuthors):
        return corpus.replies(info.observes.count_by).thread
    if dim in _VIEWS:
        return getattr(corpus, _VIEWS[dim]).thread
    return np.arange(corpus.num_threads) if dim == "thread" else None


def _needs_units(fit: Record, graph: Graph, name: str) -> bool:
    """The engine finds the threads of other latents and tables from the sites that read them."""
    info = fit.schema.sites[name]
    if info.kind is Kind.CONTINUOUS:
        return info.local or graph.trace.shape(name) != info.shape
    return info.kind is Kind.OBSERVED or (info.kind is Kind.LATENT and graph.summary_of(name) is not None)


def all_but_words(fit: Record, graph: Graph) -> dict[str, np.ndarray]:
    """Marks every observed column, which new threads may not have yet."""
    columns = [name for name, site in fit.schema.sites.items() if isinstance(site.observes, ColumnValues)]
    return {name: np.ones(graph.trace.sites[name].size, bool) for name in columns}


def ids_of(corpus: Corpus, by_message: bool) -> pl.DataFrame:
    table = corpus.table
    return table.select("thread_id", "id") if by_message else table[corpus.threads.post].select("thread_id")

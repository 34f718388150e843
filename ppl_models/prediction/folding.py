"""Inference on new threads, with everything global held at one chain's posterior mean."""

from collections.abc import Iterator, Mapping

import numpy as np
import polars as pl

from ppl_inference import Graph, Predictor, fold_in
from ppl_models.corpus import Corpus
from ppl_models.prediction.graphs import fixed_sites, graph_on
from ppl_models.record.record import Record

type Hidden = Mapping[str, np.ndarray]


def predictors(fit: Record, graph: Graph, hidden: Hidden) -> Iterator[Predictor]:
    return (fold_in(graph, fixed_sites(fit, graph, chain), hidden) for chain in fit.chains)


def on_training(fit: Record, chain: int | None) -> Predictor:
    """With the local sites held too."""
    graph = graph_on(fit, fit.corpus)
    return fold_in(graph, fixed_sites(fit, graph, fit.chain(chain), local=True), {})


def all_but_words(fit: Record, graph: Graph) -> dict[str, np.ndarray]:
    """Marks every observed column, which new threads may not have yet."""
    columns = [
        n for n, site in fit.schema.sites.items() if site.observes[:1] in (("threads",), ("messages",))
    ]
    return {name: np.ones(graph.trace.sites[name].size, bool) for name in columns}


def ids_of(corpus: Corpus, by_message: bool) -> pl.DataFrame:
    table = corpus.table
    return table.select("thread_id", "id") if by_message else table[corpus.threads.post].select("thread_id")

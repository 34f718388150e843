"""The search on a sample of the documents, where they are too many or lie on several processes.

A few million tokens tell the topics apart as well as a hundred million do. So the search sees a sample, and its
winner's tables are then spread over all the data. Several processes pool their samples, each plays a part of the
search on the pool, and the best winner goes on.
"""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from ppl_inference.graph.factor_graph import Factor, Graph, Source
from ppl_inference.kernels.admixture import Counts
from ppl_inference.runtime.cluster import Sharing
from ppl_inference.search import tournament
from ppl_inference.search.bags import Problem
from ppl_inference.search.leave_one_out import Progress
from ppl_inference.search.solutions import Solution, matched
from ppl_inference.search.tournament import Outcome
from ppl_inference.variational.mean_field import MeanField

# Every process holds the whole of a pooled sample, so that is the smaller.
MAX_OBSERVATIONS, MAX_POOLED = 12_000_000, 5_000_000
# The rows of a smaller table of shares are too few to sample, so their elements are sampled instead.
_MIN_DOCUMENTS = 1_000
_SPREADING_PASSES = 4


@dataclass(frozen=True, eq=False)
class Sample:
    """`graph` holds a `share` of `whole`, or of all processes' graphs.

    For each table of documents, `rows` gives this process's rows in the sample, and where the first of them stands.
    """

    whole: Graph
    graph: Graph
    share: float
    rows: Mapping[str, tuple[np.ndarray, int]]

    def of_whole(self, counts: Mapping[str, np.ndarray]) -> dict[str, np.ndarray]:
        """The sample's counts for the whole graph, where the documents outside the sample have none."""
        result = {name: tally / np.float32(self.share) for name, tally in counts.items()}
        for name, (rows, first) in self.rows.items():
            table = np.zeros(self.whole.sources[name].matrix, np.float32)
            table[rows] = counts[name].reshape(-1, table.shape[1])[first : first + len(rows)]
            result[name] = table.ravel()
        return result


def can_pool(graph: Graph, sharing: Sharing) -> bool:
    """Whether all processes have the same factors in this relaxed graph, and emit from the same tables."""
    emitted = {factor.source for factor in graph.factors if factor.value is not None}
    alike = sharing.is_common([(factor.site, factor.source) for factor in graph.factors])
    return sharing.cluster is None or (alike and emitted <= {*sharing.tables})


def sample(graph: Graph, sharing: Sharing, rng: np.random.Generator) -> Sample:
    """Of a relaxed graph, whose factors each have one latent, and whose priors list its elements in order."""
    total = sharing.total(sum(len(factor) for factor in graph.factors if factor.value is not None))
    share = min((MAX_POOLED if sharing.cluster else MAX_OBSERVATIONS) / total, 1)
    if share == 1 and sharing.cluster is None:
        return Sample(graph, graph, 1, {})
    rng = in_common(rng, sharing)
    priors = {factor.site: factor for factor in graph.factors if factor.value is None}
    tables = {factor.source: graph.sources[factor.source] for factor in priors.values()}
    chosen = {
        name: _documents(table, share, sharing, seed)
        for (name, table), seed in zip(tables.items(), rng.spawn(len(tables)))
    }
    sources, concentrations, rows = dict(graph.sources), dict(graph.priors), {}
    for name in (name for name in tables if name not in sharing.tables):
        own = np.arange(tables[name].rows) if chosen[name] is None else np.flatnonzero(chosen[name])
        first, count = sharing.place(len(own))
        rows[name], sources[name] = (own, first), replace(tables[name], shape=(count, tables[name].width))
        concentrations[name] = _pooled_prior(graph.priors[name], tables[name], own, sharing)

    latents, factors = {}, list[Factor]()
    for name, prior in priors.items():
        width, documents = tables[prior.source].width, chosen[prior.source]
        kept = (
            rng.random(len(prior), np.float32) < share
            if documents is None
            else documents[prior.offset // width]
        )
        elements = np.flatnonzero(kept).astype(np.int32)
        first, count = sharing.place(len(elements))
        latents[name] = replace(graph.latents[name], size=count)
        for factor, term in graph.touching(name):
            part = factor.take(np.flatnonzero(kept[term.element]))
            if factor is prior and prior.source in rows:
                own, first_row = rows[prior.source]
                part = replace(part, offset=(np.searchsorted(own, part.offset // width) + first_row) * width)
            factors.append(_pooled(part, np.searchsorted(elements, part.terms[0].element) + first, sharing))
    smaller = replace(graph, latents=latents, sources=sources, factors=tuple(factors), priors=concentrations)
    return Sample(graph, smaller, share, rows)


def in_common(rng: np.random.Generator, sharing: Sharing) -> np.random.Generator:
    """A generator that gives the same numbers on all processes."""
    return (
        rng if sharing.cluster is None else np.random.default_rng(sharing.agreed(rng.integers(2**32, size=2)))
    )


def _documents(table: Source, share: float, sharing: Sharing, rng: np.random.Generator) -> np.ndarray | None:
    """Which rows are in the sample: for a shared table, the same on all processes. None if all rows stay."""
    return None if sharing.total(table.rows) < _MIN_DOCUMENTS else rng.random(table.rows) < share


def _pooled_prior(prior: np.ndarray, table: Source, rows: np.ndarray, sharing: Sharing) -> np.ndarray:
    if not sharing.total(prior.ndim):
        return prior
    return sharing.joined(np.broadcast_to(prior, table.matrix)[rows])


def _pooled(factor: Factor, element: np.ndarray, sharing: Sharing) -> Factor:
    element, offset = (sharing.joined(array.astype(np.int32)) for array in (element, factor.offset))
    value = None if factor.value is None else sharing.joined(factor.value)
    terms = (replace(factor.terms[0], element=element),)
    return Factor(
        factor.site, factor.source, np.arange(len(offset), dtype=np.int32), offset, terms, value=value
    )


def spread(graph: Graph, counts: Mapping[str, Any], sharing: Sharing, progress: Progress) -> dict[str, Any]:
    """With shares also for the documents outside the sample, before they have a say in the topics."""
    field, topics = (
        MeanField(graph),
        {f.source: counts[f.source] for f in graph.factors if f.value is not None},
    )
    field.set_counts(counts)
    for _ in range(_SPREADING_PASSES):
        field.set_counts(sharing.counts(field.expect(leave_out=True)[0]) | topics)
        progress("warm-up")
    return field.counts


def play(
    problem: Problem, rng: np.random.Generator, progress: Callable[[], None], sharing: Sharing
) -> Outcome:
    """`tournament.play`, of which each process does a part. A topic recurs only as well as all winners have it."""
    if sharing.cluster is None:
        return tournament.play(problem, rng, progress)
    own = tournament.play(problem, rng, progress, effort=1 / sharing.cluster.size)
    best = _agreed(own, sharing, int(np.argmax(sharing.cluster.each(own.winner.objective))))
    similarities = sharing.cluster.each(matched(problem, best.winner, own.winner)[1])
    return Outcome(best.winner, np.minimum(best.recurrence, similarities.min(axis=0)))


def _agreed(outcome: Outcome, sharing: Sharing, sender: int) -> Outcome:
    """One process's outcome, on all."""
    arrays: list[Any] = [*outcome.winner.counts, outcome.winner.classes, outcome.recurrence]
    *counts, classes, recurrence = (sharing.agreed(array, sender) for array in arrays)
    return Outcome(Solution(Counts(*counts), classes), recurrence)

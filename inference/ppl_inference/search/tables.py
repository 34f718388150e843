"""Counts for the tables of a relaxed model: from the search, from the caller, or from one quick start."""

from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from ppl_inference.graph.factor_graph import Computed, Graph
from ppl_inference.graph.families.dirichlet import as_rows
from ppl_inference.graph.hierarchy import bounded_latents
from ppl_inference.graph.sources import host_logs
from ppl_inference.kernels.admixture import Counts
from ppl_inference.runtime.cluster import Sharing
from ppl_inference.sampling.plan import Plan
from ppl_inference.search import counting, leave_one_out, sampled, tournament
from ppl_inference.search.leave_one_out import Progress
from ppl_inference.search.relaxed import Relaxed, relax
from ppl_inference.search.solutions import Solution, matched
from ppl_inference.search.tied import Tied, Vocabulary, tied_forms

_MAX_SLICES = 16


@dataclass(frozen=True)
class Guidance:
    """What the caller knows of where to start.

    `values` are those of sites. `tables` are probabilities in the shape of a source, which need not be a site.
    `vocabularies` say, by observed site, which values of different sites are the same word.
    """

    search: bool = True
    values: Mapping[str, np.ndarray] = field(default_factory=dict)
    tables: Mapping[str, np.ndarray] = field(default_factory=dict)
    vocabularies: Mapping[str, Vocabulary] = field(default_factory=dict)

    def rows(self, graph: Graph) -> dict[str, np.ndarray]:
        """The flat probabilities of every source that these values settle."""
        values, found = {**graph.data, **self.values}, dict(self.tables)
        for name, source in graph.sources.items():
            if name in graph.tables and name in values:
                found[name] = as_rows(graph.tables[name], values[name])
            elif (
                isinstance(source, Computed)
                and name not in graph.constants
                and source.inputs <= values.keys()
            ):
                found.setdefault(name, np.exp(host_logs(source, values)))
        return {name: np.asarray(rows, np.float32).ravel() for name, rows in found.items()}


class Found(NamedTuple):
    """`rivals` are sets of counts, the simplest first. `recurrence` is as in `Estimate`."""

    relaxed: Relaxed
    rivals: list[dict[str, Any]]
    recurrence: dict[str, np.ndarray]


def find_tables(plan: Plan, guidance: Guidance, rng: np.random.Generator, progress: Progress) -> Found:
    graph, given = plan.graph, guidance.rows(plan.graph)
    relaxed = relax(graph, whole=guidance.search)
    emitted = {factor.source for factor in relaxed.start.factors if factor.value is not None}
    if (
        not emitted
        or {part.name for parts in relaxed.parts.values() for part in parts} <= guidance.values.keys()
    ):
        return Found(relaxed, [{}], {})
    held, sharing = emitted & given.keys(), _with_computed(plan, emitted)
    if guidance.search and not held and sampled.can_pool(relaxed.start, sharing):
        sample = sampled.sample(relaxed.start, sharing, rng)
        forms = tied_forms(sample.graph, guidance.vocabularies)
        if any(tournament.can_play(form.problem) for form in forms):
            found, share = _searched(plan, relaxed, sample, forms, sharing, rng, progress), sample.share
            del sample, forms  # the passes over all the data need their room
            return _refined(found, share, sharing, progress)
    relaxed = relax(graph) if guidance.search else relaxed
    if held:
        counts = {name: _as_counts(relaxed.soft, name, given[name]) for name in held}
        counts = leave_one_out.converged(relaxed.soft, counts, progress, sharing, held)
        if relaxed.is_token_level:
            counts = leave_one_out.converged(relaxed.soft, counts, progress, sharing)
    else:
        counts = leave_one_out.from_random_counts(
            relaxed.soft, rng, progress, sharing, not relaxed.is_token_level
        )
    return Found(relaxed, [counts], {})


def _with_computed(plan: Plan, emitted: Collection[str]) -> Sharing:
    """A table that shared sites give rise to is a table like any other in the relaxed model, and shared too."""
    graph, sharing = plan.graph, plan.sharing
    computed = [
        name
        for name in sorted(emitted)
        if name not in graph.tables
        and graph.sources[name].inputs <= {*sharing.sites}
        and sharing.is_common(graph.sources[name].shape)
    ]
    return replace(sharing, tables=[*sharing.tables, *computed])


def _as_counts(graph: Graph, table: str, probabilities: np.ndarray) -> np.ndarray:
    """As if the draws from the table were spread evenly over its rows."""
    return probabilities * np.float32(sum(map(len, graph.reading(table))) / graph.sources[table].rows)


def _searched(
    plan: Plan,
    relaxed: Relaxed,
    sample: sampled.Sample,
    forms: list[Tied],
    sharing: Sharing,
    rng: np.random.Generator,
    progress: Progress,
) -> Found:
    tied: dict[str, Any] = {}
    apart: dict[str, Any] = {}
    report, recurrence = partial(progress, "search"), {}
    emits_from_tables = all(
        f.source in plan.graph.tables for f in relaxed.start.factors if f.value is not None
    )
    bounded = bounded_latents(plan.graph)
    for form in forms:
        if {*form.latents} <= bounded.keys() and counting.can_count(form.problem):
            form, outcome = counting.counted(form, sampled.in_common(rng, sharing), report)
            relaxed = counting.confined(relaxed, [bounded[name] for name in form.latents], outcome.winner)
        else:
            outcome = sampled.play(form.problem, rng, report, sharing)
        tied |= form.counts(outcome.winner.counts)
        for name in form.latents:
            parts = relaxed.parts[name]
            by_part = outcome.recurrence.reshape([part.num_values for part in parts]).astype(np.float32)
            for axis, part in enumerate(parts):
                recurrence[part.name] = np.moveaxis(by_part, axis, 0).reshape(part.num_values, -1).min(axis=1)
        if (
            emits_from_tables
            and (slices := form.slice_of_document) is not None
            and slices.max() < _MAX_SLICES
        ):
            apart |= _slice_by_slice(form, slices, outcome.winner, rng, report, sharing)
    rivals = [sample.of_whole(counts) for counts in ([tied, tied | apart] if apart else [tied])]
    return Found(relaxed, rivals, recurrence)


def _refined(found: Found, share: float, sharing: Sharing, progress: Progress) -> Found:
    """The documents outside the searched `share` and the rare words join in, and the tied tables come apart."""
    soft = found.relaxed.soft
    for counts in found.rivals if found.relaxed.is_token_level else ():
        start = counts if share == 1 else sampled.spread(soft, counts, sharing, progress)
        counts.update(leave_one_out.converged(soft, start, progress, sharing))
    return found


def _slice_by_slice(
    form: Tied,
    slices: np.ndarray,
    tied: Solution,
    rng: np.random.Generator,
    progress: Callable[[], None],
    sharing: Sharing,
) -> dict[str, np.ndarray]:
    """The counts from a search in each slice alone, with each slice's topics in the order of those before it."""
    problem, reference = form.problem, None
    counts = {name: np.zeros(form.graph.sources[name].size, np.float32) for name in form.sources}
    for number in np.argsort(-np.bincount(slices), kind="stable"):
        inside = slices == number
        part = problem.within(inside, inside[problem.document_of])
        solution = sampled.play(part, rng, progress, sharing).winner if part.size else None
        documents = np.zeros_like(tied.counts.documents)
        if solution is not None:
            solution = solution.take(matched(problem, reference or tied, solution)[0])
            documents[inside] = solution.counts.documents
            words = solution.counts.words + (0 if reference is None else reference.counts.words)
            reference = Solution(Counts(documents, words), tied.classes)
        for name, more in form.counts(Counts(documents, (solution or tied).counts.words), number).items():
            counts[name] += more
    return counts

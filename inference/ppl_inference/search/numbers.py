"""Starting values for the parts of a model that emit numbers: mixtures' latents, and the factors of Poisson rates."""

from collections.abc import Iterator, Mapping
from dataclasses import replace
from functools import partial
from typing import Any

import jax
import numpy as np
import numpyro
import numpyro.distributions as dist
from scipy import sparse
from scipy.optimize import linear_sum_assignment

from ppl_inference.compiler.conjugacy import conjugacies
from ppl_inference.compiler.trace import trace
from ppl_inference.graph import density, measured
from ppl_inference.graph.evidence import Evidence, SplitCounts
from ppl_inference.graph.expression import evaluate
from ppl_inference.graph.factor_graph import Graph, Measured, RateSum
from ppl_inference.graph.families.likelihoods import LIKELIHOODS, Statistics
from ppl_inference.graph.rate_sums import Split
from ppl_inference.sampling.plan import Directives, plan
from ppl_inference.search import mixture_tournament
from ppl_inference.search.leave_one_out import Progress
from ppl_inference.search.mixtures import Mixture, Part
from ppl_inference.search.tables import Guidance, find_tables
from ppl_inference.updates.conjugate import OnStatistics

type Arrays = Mapping[str, Any]

# Larger counts are thinned, to about so many units for each cell that is not 0.
_MAX_UNITS_A_CELL = 4
# The two factors of a rate take turns to trade their scales, which converges slowly but costs little.
_BALANCING_STEPS = 100
_SHARES_PRIOR, _COLUMNS_PRIOR = 0.1, 0.1


def guided(
    graph: Graph,
    guidance: Guidance,
    positions: Arrays,
    given: Any,
    rng: np.random.Generator,
    progress: Progress,
) -> tuple[Guidance, dict[str, np.ndarray]]:
    """The guidance with those values added, and the search's recurrence as in `Estimate`.

    `positions` are any for the continuous sites, and `given` holds the sites that something else updates.
    """
    known, found, recurrence = {**graph.inputs, **(given or {})}, {}, {}
    for name in graph.latents:
        sources = list(_emitted(graph, name, {*known, *positions}))
        if name in guidance.values or not sources or _words_lead(graph, name, sources, guidance):
            continue
        values = _at_prior_means(
            graph, density.all_values(graph.structure, positions, known), guidance.values
        )
        mixture, centres = _mixture(graph, name, sources)
        declared = partial(_declared_logs, sources, mixture, centres, values)
        if any((s.cells.location or s.cells.rate).inputs & guidance.values.keys() for s in sources):
            found[name] = declared([part.statistics for part in mixture.parts]).argmax(axis=1)
            continue
        if guidance.search:
            winner, finalists = mixture_tournament.play(mixture, rng, partial(progress, "search"))
        else:
            winner, finalists = mixture_tournament.quick(mixture, rng), []
        # The model's priors and constants may tell the labels apart.
        totals = [part.totals(winner.weights) for part in mixture.parts]
        weights = winner.weights[:, linear_sum_assignment(declared(totals).T, maximize=True)[1]]
        found[name] = (weights.cumsum(axis=1)[:, :-1] < rng.random((len(weights), 1))).sum(axis=1)
        if finalists:
            profiles = [_profiles(mixture, own) for own in (weights, *(one.weights for one in finalists))]
            recurrence[name] = np.minimum(
                *(mixture_tournament.matched(profiles[0], own) for own in profiles[1:])
            )
    for source in graph.sources.values():
        if isinstance(source, RateSum) and not source.inputs & guidance.values.keys():
            found |= _factors(graph, source, positions, known, guidance.search, rng, progress)
    return replace(guidance, values={**guidance.values, **found}), recurrence


def _emitted(graph: Graph, latent: str, valued: set[str]) -> Iterator[Measured]:
    """The sources of numbers that this latent alone picks the parameters of, whatever its value."""
    for source in graph.sources.values():
        if isinstance(source, Measured) and source.latents == (latent,) and source.inputs <= valued:
            terms = [factor.terms for factor in graph.reading(source.name)]
            if source.cells.shape[1] > 1 and all(len(own) == 1 and own[0].allowed is None for own in terms):
                yield source


def _words_lead(graph: Graph, latent: str, sources: list[Measured], guidance: Guidance) -> bool:
    """Where the latent picks rows of a table too, those say more than a few numbers, and less than a long vector."""
    tables = {f.source for f, term in graph.touching(latent) if f.value is not None and term.moves}
    tables -= graph.constants.keys()
    is_given = tables & {*guidance.values, *guidance.tables}
    return bool(
        is_given or (tables and not any(source.cells.shape[2] >= measured.MIN_WIDE for source in sources))
    )


def _mixture(graph: Graph, latent: str, sources: list[Measured]) -> tuple[Mixture, list[Any]]:
    """With all groups of cells as one, and the centre about which each source's statistics are taken."""
    parts, centres, size = [], [], graph.latents[latent].size
    for source in sources:
        cells, factors = source.cells, graph.reading(source.name)
        rows = [np.asarray(array, np.float32) for array in measured.rows_of(source, graph.data)]
        centres.append(measured.common_centre(source, *rows))
        statistics = LIKELIHOODS[source.site.family].statistics(*rows, centres[-1])
        shared = [
            tuple(axis for axis in range(2) if node is not None and node.shape[1 + axis] == 1)
            for node in (cells.rate, cells.location)
        ]
        if 1 in shared[0]:  # one rate for all coordinates needs only their mean
            statistics = statistics._replace(
                **{name: getattr(statistics, name).mean(axis=1, keepdims=True) for name in ("shape", "cost")}
            )
        element = np.concatenate([factor.terms[0].element for factor in factors])
        row = np.concatenate([factor.offset // cells.shape[1] for factor in factors])
        weight = np.concatenate(
            [np.ones(len(f), np.float32) if f.weight is None else f.weight for f in factors]
        )
        summing = sparse.csr_array((weight, (element, row)), (size, source.shape[0]))
        parts.append(Part(jax.tree.map(summing.dot, statistics), cells.shape[2], *shared))
    return Mixture(parts, graph.latents[latent].num_values), centres


def _at_prior_means(graph: Graph, values: Arrays, given: Arrays) -> dict[str, Any]:
    values = {**jax.device_get(values), **given}
    for name, site in graph.continuous.items():
        has_mean = site.family in (dist.Normal, dist.Gamma, dist.LogNormal) and site.inputs <= values.keys()
        if has_mean and name not in given and name not in graph.given:
            values[name] = np.broadcast_to(site.distribution(values).mean, site.shape).clip(-1e15, 1e15)
    return values


def _declared_logs(
    sources: list[Measured],
    mixture: Mixture,
    centres: list[Any],
    values: Arrays,
    statistics: list[Statistics],
) -> np.ndarray:
    """(row of the statistics, label), under the parameters that the sites have at these values."""
    logs = np.zeros((len(statistics[0].shape), mixture.num_components))
    for source, part, centre, own in zip(sources, mixture.parts, centres, statistics):
        nodes = [node for node in (source.cells.rate, source.cells.location) if node]
        rate, *mean = (np.asarray(array, float).mean(axis=0) for array in evaluate(nodes, values))
        distance = mean[0] - centre if mean else None
        logs += own.log_likelihoods(np.log(rate.clip(min=1e-30)), rate, distance, part.width)
    return np.nan_to_num(logs)


def _profiles(mixture: Mixture, weights: np.ndarray) -> np.ndarray:
    """A column for each component: its direction from the middle of long vectors, or else its elements."""
    part = max(mixture.parts, key=lambda part: part.width)
    if part.width < measured.MIN_WIDE or part.statistics.pull is None:
        return weights
    totals = part.totals(weights)
    return (totals.pull - totals.weight * totals.pull.sum(axis=0) / totals.weight.sum()).T


def _factors(
    graph: Graph,
    source: RateSum,
    positions: Arrays,
    known: Arrays,
    search: bool,
    rng: np.random.Generator,
    progress: Progress,
) -> dict[str, np.ndarray]:
    """The sites behind two learned factors, from the topics of the counts, as if each unit were a word."""
    evidence, right = SplitCounts(source), source.right
    if right is None or not all(node.inputs & positions.keys() for node in (source.left, right)):
        return {}
    own = [
        one for one in conjugacies(graph).values() if [link.evidence for link in one.links[:1]] == [evidence]
    ]
    row, column, count = graph.data[source.cells]
    if not own or not count.any() or right.shape[0] == 1:
        return {}
    kept = min(_MAX_UNITS_A_CELL * np.count_nonzero(count) / count.sum(dtype=float), 1)
    units = rng.binomial(count, kept)
    shape = (source.rows, *right.shape)
    tokens = plan(trace(_admixture, (np.repeat(row, units), np.repeat(column, units), shape)), Directives())
    counts = find_tables(tokens, Guidance(search), rng, progress).rivals[0]
    by_row, by_term = (
        np.asarray(counts[name]).reshape(-1, size) / kept for name, size in zip(_TABLES, shape[1:])
    )
    exposure = np.zeros((source.rows, 1), np.float32)
    exposure[graph.reading(source.name)[0].offset] = 1
    step = OnStatistics([replace(one, links=one.links[:1]) for one in own])
    gathered: dict[Evidence, Any] = {evidence: jax.device_put((Split(by_row, by_term.T), exposure))}
    positions = dict(positions)
    for _ in range(_BALANCING_STEPS if all(one.family for one in own) else 2):
        positions |= step.given(gathered, graph.structure, positions, known, None)
    values = density.all_values(graph.structure, positions, known)
    return {name: np.asarray(values[name]) for name in step.sites}


_TABLES = ("shares", "columns")


def _admixture(row: np.ndarray, column: np.ndarray, shape: tuple[int, int, int]) -> None:
    shares, columns = (
        numpyro.sample(name, dist.Dirichlet(np.full(width, prior, np.float32)).expand([rows]))
        for name, prior, rows, width in zip(_TABLES, (_SHARES_PRIOR, _COLUMNS_PRIOR), shape, shape[1:])
    )
    term = numpyro.sample("term", dist.Categorical(shares[row]))
    numpyro.sample("column", dist.Categorical(columns[term]), obs=column)

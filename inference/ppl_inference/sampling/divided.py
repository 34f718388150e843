"""A plan for one share of the data, where several processes fit one model together.

A site is either local, so that each process has its own rows of it, or shared, so that each has all of it.
"""

from collections.abc import Collection, Mapping
from dataclasses import replace

import numpy as np

from ppl_inference.errors import refusal
from ppl_inference.graph.factor_graph import Factor, Graph, RateSum, Summary
from ppl_inference.graph.recorded import Recorded
from ppl_inference.runtime.cluster import Cluster, Sharing
from ppl_inference.sampling.plan import Plan, suits_token_scan
from ppl_inference.updates import Update, blocks
from ppl_inference.updates.continuous import exact_updates
from ppl_inference.updates.mixing import FurtherRounds
from ppl_inference.updates.shared import SharedElements, SharedHamiltonian, SharedMaximise, shared_blocks
from ppl_inference.updates.token_scan import TokenScan

_REMEDY = "Fit in one process"
_MAX_COORDINATES = 100_000
_FURTHER_ROUNDS = 2


def divided(plan: Plan, cluster: Cluster, local: Collection[str]) -> tuple[Plan, Plan]:
    """The plan for this process's share, and an outline of it with the sizes of all shares, which cannot be run.

    `plan` is the one that the share would have by itself. The `local` sites are divided along their first axis.
    """
    trace = plan.graph.trace
    shared = [name for name in trace.sites if name not in local]
    sharing = Sharing(cluster, [name for name in plan.graph.tables if name in shared], shared)
    _check(plan, sharing)
    factors = tuple(
        _once(factor, cluster) if factor.site in shared else factor for factor in plan.graph.factors
    )
    graph = replace(plan.graph, factors=factors)
    own = replace(plan, graph=graph, updates=_updates(plan, graph, sharing), sharing=sharing)
    names = sorted(name for name in (*trace.sites, *trace.deterministic) if name in local)
    lengths = cluster.each([trace.shape(name)[0] for name in names]).sum(axis=0).astype(int).tolist()
    outline = replace(own, graph=_outline(graph, dict(zip(names, lengths))))
    recorded = Recorded.of(outline.graph)
    return replace(own, recorded=recorded), replace(outline, recorded=recorded)


def _check(plan: Plan, sharing: Sharing) -> None:
    graph, shared = plan.graph, {*sharing.sites}
    summaries = {name for name, source in graph.sources.items() if isinstance(source, Summary)}
    for source in graph.sources.values():
        if isinstance(source, RateSum):
            raise refusal(
                source.site.name, "has a sum of Poisson rates, which processes cannot share", _REMEDY
            )
    for name in sharing.sites:
        site = graph.trace.sites[name]
        if name in plan.directives.kernels or (
            plan.directives.rules and name not in graph.tables and not site.observed
        ):
            raise refusal(
                name, "is common to all threads, where your own updates would see only some", _REMEDY
            )
        if site.inputs & ((graph.trace.sites.keys() - shared) | summaries):
            raise refusal(name, "is common to all threads, but depends on a site of single ones", _REMEDY)
        if name in graph.latents and (graph.latents[name].tree or graph.summary_of(name)):
            raise refusal(name, "is common to all threads, and its elements depend on each other", _REMEDY)


def _once(factor: Factor, cluster: Cluster) -> Factor:
    """Every process has the whole of a shared site's own factor, and only the first counts it."""
    weight = np.ones(len(factor), np.float32) if factor.weight is None else factor.weight
    return replace(factor, weight=weight * (cluster.index == 0))


def _updates(plan: Plan, graph: Graph, sharing: Sharing) -> tuple[Update, ...]:
    """They follow from the model alone and not from a share's size, so all processes meet at the same sums."""
    directed = {name for name in plan.directives.kernels if name in graph.continuous}
    maximised = [name for name in graph.continuous if name in plan.maximised and name not in directed]
    sampled = [name for name in graph.continuous if name not in (*maximised, *directed)]
    updates = exact_updates(
        graph, blocks.continuous_blocks(graph, [n for n in sampled if n not in sharing.sites])
    )
    for block in shared_blocks(graph, [name for name in sampled if name in sharing.sites]):
        sizes = {name: int(np.prod(graph.trace.shape(name))) for name in block.sites}
        if sum(sizes.values()) > _MAX_COORDINATES * block.rows:
            reason = (
                f"has {max(sizes.values()):,} coupled numbers, too many for one step that all processes share"
            )
            raise refusal(max(sizes, key=sizes.__getitem__), reason, _REMEDY)
        updates.append(SharedHamiltonian(block))
    updates += [SharedMaximise(maximised)] if maximised else []
    further = [update for update in plan.updates if isinstance(update, FurtherRounds)]
    for update in plan.updates:
        if update not in further and {*update.sites} <= directed | graph.latents.keys():
            if (name := update.sites[0]) in sharing.sites:
                updates.append(SharedElements(graph, name))
            else:
                updates.append(_scan(plan, graph, name, sharing) or update)
    again = sorted({name for update in further for name in update.sites if name not in sharing.sites})
    if sharing.is_common(again) and again:
        updates.append(
            FurtherRounds([update for update in updates if {*update.sites} <= {*again}], _FURTHER_ROUNDS)
        )
    return tuple(updates)


def _scan(plan: Plan, graph: Graph, name: str, sharing: Sharing) -> TokenScan | None:
    """Of the collapsed scans, this one alone suits several processes."""
    is_directed = (
        name in plan.directives.kernels or plan.directives.rules or plan.directives.collapse is not None
    )
    suits = name in graph.latents and not is_directed and suits_token_scan(graph, name, plan.directives)
    return None if sharing.total(not suits) else TokenScan.of(graph, name, sharing)


def _outline(graph: Graph, lengths: Mapping[str, int]) -> Graph:
    """With these lengths along the sites' first axes. Its arrays stay those of the share."""

    def longer[T](name: str, item: T) -> T:
        shape = getattr(item, "shape")  # noqa: B009
        return replace(item, shape=(lengths[name], *shape[1:])) if name in lengths and shape else item  # type: ignore[type-var]

    sites = {name: longer(name, site) for name, site in graph.trace.sites.items()}
    for name, site in sites.items():
        if name in lengths and not site.shape:  # a tree's nodes are one event
            sites[name] = replace(site, event_shape=(lengths[name], *site.event_shape[1:]))
    nodes = {name: longer(name, node) for name, node in graph.trace.deterministic.items()}
    return replace(
        graph,
        trace=replace(graph.trace, sites=sites, deterministic=nodes),
        sources={name: longer(name, source) for name, source in graph.sources.items()},
        latents={n: replace(z, size=int(np.prod(sites[n].value_shape))) for n, z in graph.latents.items()},
    )

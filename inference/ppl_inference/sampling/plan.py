"""Choosing each site's update from a table of rules."""

import math
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

from ppl_inference.compiler.build import build
from ppl_inference.compiler.conjugacy import conjugacies
from ppl_inference.errors import ModelError, refusal
from ppl_inference.graph.factor_graph import Graph
from ppl_inference.graph.families.sparse_dirichlet import sparse_candidates, with_sparse_tables
from ppl_inference.graph.recorded import Recorded, kept_deterministic
from ppl_inference.graph.sites import Trace
from ppl_inference.runtime import hardware
from ppl_inference.runtime.cluster import ALONE, Sharing
from ppl_inference.updates import Update, blocks
from ppl_inference.updates.collapsed import CollapsedScan, RoughScan
from ppl_inference.updates.collapsed_numbers import CollapsedNumbers, collapsed_numbers
from ppl_inference.updates.conjugate import OnStatistics
from ppl_inference.updates.continuous import Maximise, UserContinuous, exact_updates
from ppl_inference.updates.elements import Elements, UserElements
from ppl_inference.updates.grouped import Grouped
from ppl_inference.updates.label_swaps import label_swaps
from ppl_inference.updates.mixing import further_rounds
from ppl_inference.updates.nested_swaps import nested_swaps
from ppl_inference.updates.stacked_scan import StackedScan
from ppl_inference.updates.stacking import Stacking
from ppl_inference.updates.sweep import Layout, Sweep
from ppl_inference.updates.token_scan import TokenScan
from ppl_inference.updates.tree import WholeTree

# A rule is asked about each discrete latent and continuous site. It gives that site's updates, or None.
type Rule = Callable[[Graph, str, "Directives"], Sequence[Update] | None]

# NUTS on one vector stops being practical well before this many numbers.
_MAX_COORDINATES = 100_000
_TREE_PERIOD = 8


@dataclass(frozen=True)
class Directives:
    """`collapse=None` collapses the tables of latents that emit many draws, whose chains would freeze.

    That takes a `sequential` scan, which suits one CPU process alone. Elsewhere those tables are drawn. The scans of
    tokens do some work on the host, so a plan that `is_traced` by a caller's `jit` has none.
    """

    maximize: Collection[str] = ()
    collapse: Collection[str] | None = None
    kernels: Mapping[str, Callable[..., Any]] = field(default_factory=dict)
    rules: Sequence[Rule] = ()
    sequential: bool = field(default_factory=lambda: hardware.current().is_cpu)
    is_traced: bool = False

    def __post_init__(self) -> None:
        for name in ("maximize", "collapse"):
            if (sites := getattr(self, name)) is not None:
                object.__setattr__(self, name, (sites,) if isinstance(sites, str) else tuple(sites))

    def maximised(self, graph: Graph) -> set[str]:
        return {*self.maximize, *(name for name, site in graph.trace.sites.items() if site.is_param)}

    def collapsed(self, graph: Graph, latent: str) -> set[str]:
        """The tables to integrate out while this latent is updated."""
        if self.collapse is None:
            return self.pinning(graph, latent) if self.sequential else set()
        return {factor.source for factor, _ in graph.touching(latent) if factor.source in self.collapse}

    def numbers_collapsed(self, graph: Graph) -> list[CollapsedNumbers]:
        return list(
            collapsed_numbers(graph, [name for name in self.collapse or () if name not in graph.tables])
        )

    def pinning(self, graph: Graph, latent: str) -> set[str]:
        """The tables whose draws would hold this latent's elements where they are."""
        if not graph.emits_many(latent) or graph.summary_of(latent):
            return set()
        emitted = {factor.source for factor, _ in graph.touching(latent) if factor.value is not None}
        return (emitted & graph.tables.keys()) - self.maximised(graph)


def _user_kernel(graph: Graph, name: str, directives: Directives) -> Sequence[Update] | None:
    if name not in directives.kernels:
        return None
    if name in graph.continuous:
        return [UserContinuous(blocks.whole(graph, [name]), directives.kernels[name])]
    if graph.latents[name].tree or graph.summary_of(name):
        raise refusal(name, "has elements that depend on each other", "Give it a rule instead of a kernel")
    return [UserElements(graph, name, directives.kernels[name])]


def _in_proportions(graph: Graph, name: str, directives: Directives) -> Sequence[Update] | None:
    if name not in graph.latents or not (summary := graph.summary_of(name)):
        return None
    if tables := directives.collapsed(graph, name):
        raise refusal(
            min(tables), f"cannot be collapsed, since {name!r} enters proportions", "Leave it sampled"
        )
    return [Grouped(graph, name, summary)]


def _tree(graph: Graph, name: str, directives: Directives) -> Sequence[Update] | None:
    if name not in graph.latents or graph.latents[name].tree is None:
        return None
    # With the tables drawn, long messages hardly move, so beside a scan the tree step need not run every time.
    scan = _collapsed(graph, name, directives)
    return [*scan, WholeTree(graph, name, period=_TREE_PERIOD)] if scan else [WholeTree(graph, name)]


def _collapsed(graph: Graph, name: str, directives: Directives) -> Sequence[Update] | None:
    tables = directives.collapsed(graph, name) if name in graph.latents else None
    scans: list[Update] = [scan for scan in directives.numbers_collapsed(graph) if scan.sites == (name,)]
    return [CollapsedScan(graph, name, tables), *scans] if tables else scans or None


def is_plain(graph: Graph, directives: Directives) -> bool:
    """Whether a stacked chain would keep all that the general one does."""
    return not (directives.maximised(graph) or kept_deterministic(graph))


def suits_token_scan(graph: Graph, name: str, directives: Directives) -> bool:
    tables = {factor.source for factor, _ in graph.touching(name)}
    is_wanted = (
        all(map(graph.can_sum_out, graph.latents))
        if directives.collapse is None
        else tables <= {*directives.collapse}
    )
    return is_wanted and not tables & directives.maximised(graph)


def _tokens(graph: Graph, name: str, directives: Directives) -> Sequence[Update] | None:
    """A small model gets the scan that serves every corpus, or none: compiling the other would not pay."""
    can_scan = directives.sequential and not directives.is_traced
    if not (name in graph.latents and can_scan and suits_token_scan(graph, name, directives)):
        return None
    if directives.collapse is None and Stacking.of(graph):
        scan: Update | None = StackedScan.of(graph, name) if is_plain(graph, directives) else None
    else:
        scan = TokenScan.of(graph, name)
    return [scan] if scan else None


def _independent(graph: Graph, name: str, _: Directives) -> Sequence[Update] | None:
    return [Elements(graph, name)] if name in graph.latents else None


RULES: tuple[Rule, ...] = (_user_kernel, _in_proportions, _tree, _tokens, _collapsed, _independent)


@dataclass(frozen=True, eq=False)
class Plan:
    graph: Graph
    directives: Directives
    updates: tuple[Update, ...]
    sharing: Sharing = ALONE
    # On several processes, that of the whole graph, so that all shares keep the same arrays.
    recorded: Recorded | None = None

    @cached_property
    def layout(self) -> Layout:
        return Layout(self.graph, self.sharing)

    @cached_property
    def maximised(self) -> set[str]:
        return self.directives.maximised(self.graph)

    @cached_property
    def rough_scans(self) -> dict[str, RoughScan]:
        """For the warm-up, by latent, where the exact sweeps have to do without their collapsed scan."""
        if self.directives.sequential or self.directives.collapse is not None:
            return {}
        drawn = [update.sites[0] for update in self.updates if isinstance(update, Elements | WholeTree)]
        pinning = {name: self.directives.pinning(self.graph, name) for name in drawn}
        return {name: RoughScan(self.graph, name, tables) for name, tables in pinning.items() if tables}

    def run(self, sweep: Sweep) -> None:
        for update in self.updates:
            update(sweep)

    def run_roughly(self, sweep: Sweep) -> None:
        """A sweep that is not exact."""
        for update in self.updates:
            next((self.rough_scans[name] for name in update.sites if name in self.rough_scans), update)(sweep)


def plan(
    trace: Trace,
    directives: Directives,
    given: Collection[str] = (),
    data: Any = None,
    sparse: Collection[str] = (),
) -> Plan:
    """`given` names the sites that something else updates, and `data` replaces the observations.

    Large tables that the observed sites in `sparse` read may be held as sparse tables, which keep no draws.
    """
    _check_names(trace, directives)
    continuous = [name for name in given if not trace.sites[name].discrete]
    graph = build(trace, data, by_gradient=directives.kernels, given=continuous)
    _check_directives(graph, directives)
    directed = {*directives.maximize, *(directives.collapse or ())}
    graph = with_sparse_tables(graph, [n for n in sparse_candidates(graph, sparse) if n not in directed])
    updates: list[Update] = []
    left = []
    for name in (*graph.continuous, *graph.latents):
        if name not in given:
            chosen = (rule(graph, name, directives) for rule in (*directives.rules, *RULES))
            chosen_updates = next((found for found in chosen if found is not None), None)
            updates += chosen_updates or []
            left += [name] if chosen_updates is None else []
    drawn = {*left} - directives.maximised(graph)
    conjugate = [one for name, one in conjugacies(graph, drawn).items() if name in left]
    left = [name for name in left if name not in {one.site.name for one in conjugate}]
    maximised = [name for name in left if name in directives.maximised(graph)]
    sampled = blocks.continuous_blocks(graph, [name for name in left if name not in maximised])
    for block in sampled:
        _check_size(graph, block)
    first = exact_updates(graph, sampled)
    first += [OnStatistics(conjugate, directives.maximised(graph))] if conjugate else []
    first += [Maximise(blocks.whole(graph, maximised))] if maximised else []
    # A swap integrates the tables out, and counts all the data.
    exact = directives.sequential and not directives.maximised(graph)
    offered: list[Update] = [*label_swaps(graph), *nested_swaps(graph)]
    swaps = [swap for swap in offered if exact and not {*swap.sites} & {*given}]
    return Plan(graph, directives, (*first, *updates, *further_rounds(graph, [*first, *updates]), *swaps))


def _check_names(trace: Trace, directives: Directives) -> None:
    latent = [name for name, site in trace.sites.items() if not site.observed]
    if not latent:
        raise ModelError("the model has no latent site, so there is nothing to infer.")
    for name in (*directives.maximize, *(directives.collapse or ()), *directives.kernels):
        if name not in latent:
            raise refusal(name, "is not a latent site of this model", f"Choose from {', '.join(latent)}")


def _check_directives(graph: Graph, directives: Directives) -> None:
    for name in directives.maximize:
        if name in graph.latents:
            raise refusal(
                name, "is discrete, and only tables and continuous sites can be maximised", "Sample it"
            )
    for name in directives.collapse or ():
        if name in directives.maximised(graph):
            raise refusal(name, "cannot be collapsed, since it is maximised", "Take it out of collapse=")
    directives.numbers_collapsed(graph)


def _check_size(graph: Graph, block: blocks.Block) -> None:
    sizes = {name: math.prod(graph.trace.shape(name)) for name in block.sites}
    if block.owners is None and sum(sizes.values()) > _MAX_COORDINATES:
        raise refusal(
            max(sizes, key=sizes.__getitem__),
            f"is not conjugate, and with {max(sizes.values()):,} coupled numbers it is too large for NUTS",
            "Use a Dirichlet table only by indexing it, write a mixture as a latent switch, or maximise the site",
        )

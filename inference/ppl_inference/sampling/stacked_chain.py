"""The chain of a small model like LDA, on kernels that serve every corpus."""

from collections.abc import Callable, Collection, Iterable
from dataclasses import replace
from functools import cached_property, partial
from inspect import unwrap
from typing import Any

import jax
import numpy as np
from jax import Array

from ppl_inference.graph import density
from ppl_inference.graph.families.dirichlet import as_declared
from ppl_inference.kernels import stacked, streams
from ppl_inference.runtime.compiling import compiled
from ppl_inference.runtime.host import on_host
from ppl_inference.sampling.gibbs import Chain
from ppl_inference.sampling.plan import Plan, is_plain
from ppl_inference.sampling.thin_chain import ThinChain, thin_in
from ppl_inference.updates.elements import Elements
from ppl_inference.updates.stacked_scan import Run, StackedScan
from ppl_inference.updates.stacking import Recycling, Stacking
from ppl_inference.updates.sweep import State, Sweep

_draw_tables = compiled(stacked.draw_tables, short_rows=True, donate_argnames="out")
_marginal = compiled(stacked.marginal, short_rows=True, donate_argnames="out")
_TABLES, _VALUES = 1, 2  # the uses of a sweep's random numbers


def chain_for(
    plan: Plan, seed: int, number: int = 0, progress: Callable[[str], None] = lambda _: None
) -> Chain:
    """A stacked chain if that would take the plan's own steps, and otherwise the general one."""
    suits = (
        all(type(update) in (Elements, StackedScan) for update in plan.updates)
        and [update.sites[0] for update in plan.updates] == list(plan.graph.latents)
        and plan.sharing.cluster is None
        and is_plain(plan.graph, plan.directives)
    )
    if stacking := suits and Stacking.of(plan.graph):
        return _StackedChain(stacking, plan, seed, number, progress)
    return (ThinChain if thin_in(plan) else Chain)(plan, seed, number, progress)


class _StackedSweep(Sweep):
    """Holds its tables and counts as a stack, and shows them, and its latents, on the host.

    Later sweeps write over its arrays, so only `backlog` snapshots may wait to be recorded.
    """

    backlog = 1

    def __init__(self, stacking: Stacking, plan: Plan, state: State, stream: Any) -> None:
        super().__init__(plan.layout, jax.device_get(state), stream, threaded=False)
        self.stacking, self._stream, self._parts = stacking, stream, stacking.count(self.latents)
        prior, run_prior = stacking.stack.prior, stacking.stack.run_prior
        by_row = jax.ShapeDtypeStruct(prior.shape[:1], prior.dtype)
        self._draw_tables = Recycling(_draw_tables, stacked.Tables(prior, prior, prior))
        self._marginal = Recycling(_marginal, stacked.Marginal(stacking.counts_like, by_row, run_prior))
        self._sharded: list[Array] | None = None
        self._drawn: tuple[int, stacked.Tables] | None = None

    def advance(self) -> None:
        """All tables given the latents, and then all latents given the tables."""
        self._forget()
        stream, sharded = streams.for_use(self._stream, self.number, _VALUES), self._sharded
        self._sharded, self._parts = self.stacking.draw(
            stream, self._tables(self.stacking.places).weights, sharded or self.stacking.sharded(self.latents)
        )
        self.latents = self.stacking.latents(self._sharded)

    def snapshot(self, counted: Iterable[str]) -> Sweep:
        """No sweep needs the counts in the tables' own order, so those are left to the copy."""
        return super().snapshot(())

    @cached_property
    def marginal(self) -> stacked.Marginal:
        return jax.tree.map(np.asarray, self._marginal(self.stacking.stack, self._parts))

    def log_joint_parts(self, without: Collection[str] = ()) -> dict[str, float]:
        _, by_row, by_run = self.marginal
        return {
            name: density.total([by_row[place.rows], by_run[place.runs]])
            for name, place in self.stacking.places.items()
            if name not in without
        }

    def site_values(self, names: Iterable[str]) -> dict[str, Any]:
        names = list(names)
        return {name: self._declared(name, self._tables(names)) for name in names}

    def _count(self, name: str) -> Any:
        return self.stacking.places[name].cells(self.marginal.counts).astype(np.float32)

    def _declared(self, name: str, tables: stacked.Tables) -> np.ndarray:
        """Clipped inside the support, as `Sweep` does it."""
        place = self.stacking.places[name]
        drawn = place.cells(np.asarray(tables.probabilities)).reshape(place.table.matrix)
        limits, prior = np.finfo(drawn.dtype), self.graph.priors[name]
        drawn.clip(limits.tiny, 1 - limits.epsneg, out=drawn)
        return as_declared(place.table, drawn if prior.all() else np.where(prior == 0, 0, drawn))

    def _tables(self, names: Iterable[str]) -> stacked.Tables:
        """This sweep's draw, of the stack as far as these reach. No row's draw depends on how far that is."""
        rows = max(self.stacking.places[name].rows.stop for name in names)
        if self._drawn is None or self._drawn[0] < rows:
            stream = streams.for_use(self._stream, self.number, _TABLES)
            stack = self.stacking.stack._replace(num_rows=np.int32(rows))
            self._drawn = rows, self._draw_tables(stream, stack, self._parts)
        return self._drawn[1]

    def _forget(self) -> None:
        self._counts, self._drawn = {}, None
        vars(self).pop("marginal", None)


class _ScannedSweep(_StackedSweep):
    """Its tables are drawn only for the sweeps that keep them, and a longer backlog evens that out."""

    backlog = 2

    def __init__(self, scan: StackedScan, *others: Any) -> None:
        super().__init__(*others)
        self._run = Run(scan, self.latents, np.asarray(self._parts[0]))
        self._swept = Recycling(self._run, [self.stacking.counts_like] * 2, self.backlog + 1)

    def advance(self) -> None:
        self._forget()
        self._parts = self._swept(streams.for_use(self._stream, self.number, _VALUES))
        self.latents = self._run.latents


class _AllElements:
    description = Elements.description

    def __init__(self, sites: Iterable[str]) -> None:
        self.sites = tuple(sites)

    def __call__(self, sweep: Any) -> None:
        sweep.advance()


class _StackedChain(Chain):
    """Keeps its running means on the host, since any kernel for them would have the shapes of the tables."""

    def __init__(self, stacking: Stacking, plan: Plan, *others: Any) -> None:
        super().__init__(replace(plan, updates=(_AllElements(plan.graph.latents),)), *others)
        self._stacking, self._add_sweep = stacking, partial(on_host, unwrap(self._add_sweep))
        self._first = plan.updates[0]

    def _workspace(self, state: State) -> Sweep:
        parts = (self._stacking, self.plan, state, self._stream)
        if isinstance(self._first, StackedScan):
            return _ScannedSweep(self._first, *parts)
        return _StackedSweep(*parts)

    def _backlog_length(self, work: Any) -> int:
        return work.backlog if self._stacking.is_large else 0

"""The chain of a small model like LDA, on kernels that serve every corpus. It takes the steps of any other chain."""

from collections.abc import Callable, Collection, Iterable
from dataclasses import replace
from functools import cached_property, partial
from inspect import unwrap
from typing import Any

import jax
import numpy as np

from ppl_inference.graph import density
from ppl_inference.graph.families.dirichlet import as_declared
from ppl_inference.graph.recorded import kept_deterministic
from ppl_inference.kernels import stacked, streams
from ppl_inference.runtime.compiling import compiled
from ppl_inference.runtime.host import on_host
from ppl_inference.runtime.threads import spread
from ppl_inference.sampling.gibbs import Chain
from ppl_inference.sampling.plan import Plan
from ppl_inference.sampling.thin_chain import ThinChain, thin_in
from ppl_inference.updates.elements import Elements
from ppl_inference.updates.stacking import Recycling, Stacking
from ppl_inference.updates.sweep import State, Sweep

_draw_tables = compiled(stacked.draw_tables, short_rows=True, donate_argnames="out")
_marginal = compiled(stacked.marginal, short_rows=True, donate_argnames="out")
_TABLES, _VALUES = 1, 2  # the uses of a sweep's random numbers


def chain_for(
    plan: Plan, seed: int, number: int = 0, progress: Callable[[str], None] = lambda _: None
) -> Chain:
    """A stacked chain if that would take the plan's own steps, and otherwise the general one."""
    is_plain = (
        all(type(update) is Elements for update in plan.updates)
        and [update.sites[0] for update in plan.updates] == list(plan.graph.latents)
        and plan.sharing.cluster is None
        and not (plan.maximised or kept_deterministic(plan.graph))
    )
    if stacking := is_plain and Stacking.of(plan.graph):
        return _StackedChain(stacking, plan, seed, number, progress)
    return (ThinChain if thin_in(plan) else Chain)(plan, seed, number, progress)


class _StackedSweep(Sweep):
    """Holds its tables and counts as a stack, and shows them, and its latents, on the host."""

    def __init__(self, stacking: Stacking, plan: Plan, state: State, stream: Any) -> None:
        super().__init__(plan.layout, jax.device_get(state), stream, threaded=False)
        self.stacking, self._stream = stacking, stream
        self._sharded, self._parts = stacking.sharded(self.latents), stacking.count(self.latents)
        prior, run_prior = stacking.stack.prior, stacking.stack.run_prior
        by_row = jax.ShapeDtypeStruct(prior.shape[:1], prior.dtype)
        self._draw_tables = Recycling(_draw_tables, stacked.Tables(prior, prior, prior))
        self._marginal = Recycling(_marginal, stacked.Marginal(stacking.counts_like, by_row, run_prior))
        self._tables: stacked.Tables | None = None
        self._coming: dict[int, stacked.Tables] = {}

    def advance(self) -> None:
        """All tables given the latents, and then all latents given the tables."""
        self._tables = self._coming.get(self.number) or self._drawn_tables(self.number)
        stream = streams.for_use(self._stream, self.number, _VALUES)
        self._sharded, self._parts = self.stacking.draw(stream, self._tables.weights, self._sharded)
        self.latents, self._coming, self._counts = self.stacking.latents(self._sharded), {}, {}
        vars(self).pop("marginal", None)

    def meanwhile[Result](self, call: Callable[[], Result]) -> Result:
        """The call's result. Another core draws the next sweep's tables, which depend on the counts alone."""
        if not self.stacking.is_large:
            return call()
        calls: list[Callable[[], Any]] = [partial(self._drawn_tables, self.number + 1), call]
        tables, result = spread(calls)
        self._coming = {self.number + 1: tables}
        return result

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
        return {name: self._declared(name) for name in names}

    def _count(self, name: str) -> Any:
        return self.stacking.places[name].cells(self.marginal.counts).astype(np.float32)

    def _declared(self, name: str) -> np.ndarray:
        """Clipped inside the support, as `Sweep` does it."""
        assert self._tables is not None
        place = self.stacking.places[name]
        drawn = place.cells(np.asarray(self._tables.probabilities)).reshape(place.table.matrix)
        limits, prior = np.finfo(drawn.dtype), self.graph.priors[name]
        drawn.clip(limits.tiny, 1 - limits.epsneg, out=drawn)
        return as_declared(place.table, drawn if prior.all() else np.where(prior == 0, 0, drawn))

    def _drawn_tables(self, number: int) -> stacked.Tables:
        return self._draw_tables(
            streams.for_use(self._stream, number, _TABLES), self.stacking.stack, self._parts
        )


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

    def _workspace(self, state: State) -> Sweep:
        return _StackedSweep(self._stacking, self.plan, state, self._stream)

    def _backlog_length(self, work: Sweep) -> int:
        """Each sweep writes over the arrays of the one before."""
        return 0

    def _observe(self, work: Any, running: Any, before: Any, number: int) -> tuple[Any, dict[str, Any]]:
        return work.meanwhile(partial(super()._observe, work, running, before, number))

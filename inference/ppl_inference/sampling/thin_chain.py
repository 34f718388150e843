"""The chain of a model with `thin_tables`. It takes the steps of any other chain, and keeps the same results."""

from collections.abc import Collection
from dataclasses import replace
from typing import Any

from ppl_inference.graph import density
from ppl_inference.graph.factor_graph import Table
from ppl_inference.sampling.estimate import Estimate
from ppl_inference.sampling.gibbs import Chain
from ppl_inference.sampling.plan import Plan
from ppl_inference.updates import thin_tables
from ppl_inference.updates.sweep import State, Sweep
from ppl_inference.updates.thin_tables import Sums


def thin_in(plan: Plan) -> list[Table]:
    """Processes add up their counts cell by cell, so for them no table is thin."""
    tables = plan.graph.tables.values() if plan.sharing.cluster is None else ()
    return [table for table in tables if thin_tables.is_thin(plan.graph, table)]


class _ThinSweep(Sweep):
    """Each time that its log joint is taken, which is once in a sweep, its state is added to the `sums`."""

    def __init__(self, sums: dict[str, Sums], *others: Any) -> None:
        super().__init__(*others)
        self.sums, self.usage = sums, dict[str, Any]()

    def log_joint_parts(self, without: Collection[str] = ()) -> dict[str, float]:
        terms = {}
        for name, sums in self.sums.items():
            readers = self.layout.lookups[name]
            values = {latent: self.latents[latent] for one in readers for latent in one.latents}
            self.sums[name], self.usage[name], terms[name] = thin_tables.added(
                sums, readers, values, self.prior(name)
            )
        rest = super().log_joint_parts({*without, *self.sums})
        return rest | {name: density.total(own) for name, own in terms.items() if name not in without}


class ThinChain(Chain):
    def __init__(self, plan: Plan, *others: Any) -> None:
        super().__init__(plan, *others)
        self._thin = thin_in(plan)
        self._kept_apart = {table.name for table in self._thin}
        self._sums: dict[str, Sums] = {}

    def warm_up(self, start: State, num_sweeps: int | None = None) -> Estimate:
        self._sums = {table.name: Sums.of(table) for table in self._thin}
        return super().warm_up(start, num_sweeps)

    def sample(self, estimate: Estimate, num_draws: int) -> Estimate:
        self._sums = {
            t.name: Sums.of(
                t, estimate.means.get(t.name, 0), estimate.usage.get(t.name, 0), estimate.num_draws
            )
            for t in self._thin
        }
        result = super().sample(estimate, num_draws)
        means, usage = dict(result.means), dict(result.usage)
        for table in self._thin:
            sums = self._sums.pop(table.name)
            means[table.name], usage[table.name] = sums.means(table, max(result.num_draws, 1))
        return replace(result, means=means, usage=usage)

    def _workspace(self, state: State) -> Sweep:
        return _ThinSweep(self._sums, self.plan.layout, state, self._stream, self.plan.maximised)

    def _observe(self, work: Any, running: Any, before: Any, number: int) -> tuple[Any, dict[str, Any]]:
        running, statistics = super()._observe(work, running, before, number)
        statistics["usage_traces"] |= {n: used for n, used in work.usage.items() if n in self._recorded.short}
        return running, statistics

"""Running a plan as a Markov chain."""

from collections.abc import Callable, Mapping
from dataclasses import replace
from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from ppl_inference.errors import refusal
from ppl_inference.graph.factor_graph import Table
from ppl_inference.graph.families import sparse_dirichlet
from ppl_inference.graph.families.dirichlet import as_declared
from ppl_inference.graph.recorded import DRAW_BYTES, MAX_TRACED, MAX_UNTHINNED, Recorded
from ppl_inference.kernels import dirichlet, streams
from ppl_inference.kernels.chunks import add_at, chunk_size, fold_chunks
from ppl_inference.runtime.host import compiled_unless_small
from ppl_inference.runtime.threads import spread
from ppl_inference.sampling.backlog import backlog
from ppl_inference.sampling.estimate import Estimate
from ppl_inference.sampling.plan import Plan
from ppl_inference.sampling.series import Series
from ppl_inference.updates.sweep import State, Sweep

# The warm-up compares two windows of so many sweeps, and gives up after so many.
_WINDOW, _MAX_SETTLING = 10, 300
# Once the log joint gains less than this share in a sweep, the shortest run that the verdict judges is settled.
_MAX_PACE = 1.8e-4
# The chain may run this far ahead of its record, which is far enough to hide the compiling of the record's kernels.
_MAX_BACKLOG, _BACKLOG_BYTES = 32, 2**28
# Rough sweeps are numbered apart from the exact ones, to have random numbers of their own.
_ROUGH_SWEEPS = range(2**31, 2**31 + 30)
# Most of these numbers are the latents' values and tallies, which are only compared and copied.
_MAX_OBSERVED_ON_HOST = 2**18


class Chain:
    """Its random numbers depend on the seed, the chain's number and the sweep's alone, so it can be resumed."""

    def __init__(
        self, plan: Plan, seed: int, number: int = 0, progress: Callable[[str], None] = lambda _: None
    ) -> None:
        self.plan, self.progress, graph = plan, progress, plan.graph
        self._stream = streams.root(np.random.default_rng([seed, number, 1]))
        self._recorded = plan.recorded or Recorded.of(graph)
        self._computed = [name for name in self._recorded.sizes if name not in graph.tables]
        self._sizes = {
            name: size for name, size in self._recorded.sizes.items() if name not in plan.maximised
        }
        self._max_kept = max(MAX_UNTHINNED, DRAW_BYTES // (4 * sum(self._sizes.values()) + 1))
        self._add_sweep = _observed
        self._kept_apart: set[str] = set()  # the tables whose means a subclass keeps

    def warm_up(self, start: State, num_sweeps: int | None = None) -> Estimate:
        """Sweeps that are thrown away: by default until the log joint levels off."""
        graph = self.plan.graph
        work = self._workspace(start)
        for number in _ROUGH_SWEEPS if self.plan.rough_scans else ():
            work.begin(number, adapt=True)
            self.plan.run_roughly(work)
            self.progress("warm-up")
        # Token-level latents start from their posterior. Tuning, and latents that were only guessed, take longer.
        simple = not self.plan.sharing.total(not all(graph.can_sum_out(name) for name in graph.latents))
        settled = partial(_has_settled, least=60 if graph.continuous else 30)
        is_over = _has_slowed if simple and not graph.continuous else settled
        history: list[float] = []
        while not (is_over(history) if num_sweeps is None else len(history) >= num_sweeps):
            work.begin(len(history), adapt=True)
            self.plan.run(work)
            history.append(work.log_joint())
            self.progress("warm-up")
        return Estimate(num_warmup=len(history), state=jax.device_get(work.state))

    def sample(self, estimate: Estimate, num_draws: int) -> Estimate:
        """Continue until there are `num_draws` draws in all."""
        assert estimate.state is not None
        work, running = self._workspace(jax.device_put(estimate.state)), self._running(estimate)
        series, done = Series(estimate, self._max_kept, num_draws), estimate.num_draws
        small = [name for name, size in self._sizes.items() if size <= MAX_TRACED]

        def record(sweep: Sweep, before: Any, number: int) -> None:
            nonlocal running
            running, statistics = self._observe(sweep, running, before, number)
            draws = sweep.site_values(self._sizes) if number % series.thin == 0 else {}
            series.add(draws, **statistics, traces=sweep.site_values(small))

        with backlog(length := self._backlog_length(work)) as later:
            while done < num_draws:
                before = dict(work.latents)
                work.begin(estimate.num_warmup + done)
                self.plan.run(work)
                done += 1
                later(partial(record, work.snapshot(self._counted) if length else work, before, done))
                self.progress("draws")
        running, state = jax.device_get((running, work.state))
        running["beliefs"] = {n: t.astype(np.float32) / max(done, 1) for n, t in running["beliefs"].items()}
        running["sparse_layouts"] = sparse_dirichlet.layouts(self.plan.graph)
        return replace(estimate, **running, **series.stacked(), thin=series.thin, num_draws=done, state=state)

    @property
    def _counted(self) -> list[str]:
        """The sources whose counts each sweep's record reads."""
        return [name for name in self.plan.graph.sources if name not in self._kept_apart]

    def _backlog_length(self, work: Sweep) -> int:
        """How many sweeps may wait to be recorded. Processes must take their sums in one order, so for them none."""
        graph = self.plan.graph
        if not work.threaded or self.plan.sharing.cluster is not None:
            return 0
        numbers = sum(z.size for z in graph.latents.values()) + 2 * sum(
            s.size for s in graph.sources.values()
        )
        return min(_BACKLOG_BYTES // (4 * numbers), _MAX_BACKLOG)

    def _observe(self, work: Sweep, running: Any, before: Any, number: int) -> tuple[Any, dict[str, Any]]:
        """The running means with this sweep in them, and its statistics."""
        graph = self.plan.graph
        counts = work.counts(self._counted)
        tables = {name: (work.prior(name), counts[name]) for name in graph.tables if name in counts}
        sparse = {
            n: sparse_dirichlet.excess(t, work.inputs, counts[n]) for n, t in graph.sparse_tables.items()
        }
        current = (tables, sparse, work.site_values(self._computed), before, work.latents, number)
        short = tuple(name for name in self._recorded.short if name in tables)
        observe = partial(
            self._add_sweep, running, *current, tuple(graph.tables[name] for name in tables), short
        )
        (running, statistics), log_joint = spread([observe, partial(checked_log_joint, work)], work.threaded)
        return running, {**statistics, "score": log_joint}

    def _workspace(self, state: State) -> Sweep:
        return Sweep(self.plan.layout, state, self._stream, self.plan.maximised)

    def _running(self, estimate: Estimate) -> dict[str, Any]:
        """The running means and tallies, on the device."""
        graph, trace = self.plan.graph, self.plan.graph.trace
        if estimate.num_draws:
            tallies = {
                n: np.rint(b * estimate.num_draws).astype(np.int32) for n, b in estimate.beliefs.items()
            }
            parts = (estimate.means, estimate.usage, tallies, estimate.moves, estimate.sparse_means)
        else:
            latents = [graph.latents[name] for name in self._recorded.latents]
            parts = (
                {name: np.zeros(trace.shape(name)) for name in self._recorded.sizes},
                {name: np.zeros(table.rows) for name, table in graph.tables.items()},
                {latent.name: np.zeros((latent.size, latent.num_values), np.int32) for latent in latents},
                {latent.name: np.zeros(latent.size, np.int32) for latent in latents},
                {name: np.zeros(table.size) for name, table in graph.sparse_tables.items()},
            )
        own = (
            {name: array for name, array in part.items() if name not in self._kept_apart} for part in parts
        )
        named = dict(zip(("means", "usage", "beliefs", "moves", "sparse_means"), own))
        return jax.device_put(jax.tree.map(np.array, named))  # copies, since each sweep writes over them


@compiled_unless_small(
    _MAX_OBSERVED_ON_HOST, static_argnames=("declared", "short"), donate_argnames="running"
)
def _observed(
    running: Mapping[str, Any],
    tables: Mapping[str, tuple[Array, Array]],
    sparse: Mapping[str, Array],
    computed: Mapping[str, Array],
    before: Mapping[str, Array],
    after: Mapping[str, Array],
    number: int,
    declared: tuple[Table, ...],
    short: tuple[str, ...],
) -> tuple[dict[str, Any], dict[str, Any]]:
    means, usage = dict(computed), {}
    for table in declared:
        prior, counts = tables[table.name]
        counts = counts.reshape(table.matrix)
        mass = dirichlet.posterior(prior, counts)
        means[table.name] = as_declared(table, mass / mass.sum(axis=1, keepdims=True))
        usage[table.name] = counts.sum(axis=1).astype(mass.dtype)
    new = {
        "means": {name: old + (means[name] - old) / number for name, old in running["means"].items()},
        "sparse_means": {n: old + (sparse[n] - old) / number for n, old in running["sparse_means"].items()},
        "usage": {name: old + (usage[name] - old) / number for name, old in running["usage"].items()},
        "beliefs": {n: _tallied(tally, after[n]) for n, tally in running["beliefs"].items()},
        "moves": {n: tally + (before[n] != after[n]) for n, tally in running["moves"].items()},
    }
    rates = {name: _num_moved(before[name], value) / len(value) for name, value in after.items()}
    return new, {"move_rates": rates, "usage_traces": {name: usage[name] for name in short}}


def _num_moved(before: Any, after: Any) -> Any:
    if not isinstance(after, Array):
        return np.intp(np.count_nonzero(before != after))

    def add(total: Array, _: Array, chunk: Any, is_new: Array) -> Array:
        return total + ((chunk[0] != chunk[1]) & is_new).sum(dtype=total.dtype)

    return fold_chunks(add, jnp.int32(0), (before, after), 8 * chunk_size(16))


def _tallied(tally: Any, values: Any) -> Any:
    if isinstance(tally, Array):
        return add_at(tally, (jnp.arange(len(tally)), values), 1)  # type: ignore[arg-type]
    tally = tally.copy()
    tally[np.arange(len(tally)), values] += 1
    return tally


def _has_slowed(history: list[float]) -> bool:
    """On real text the log joint rises for ever, like the log of the sweeps, so it is its pace that has to fall."""
    if len(history) < _WINDOW:
        return False
    third = len(history) // 3
    if not np.isfinite(history[-2 * third :]).all():
        return not np.isfinite(history[-1])
    earlier, later = np.reshape(history[-2 * third :], (2, third)).mean(axis=1)
    return len(history) >= _MAX_SETTLING or later - earlier <= _MAX_PACE * third * abs(later)


def _has_settled(history: list[float], least: int) -> bool:
    """Whether the last window's mean is within the noise of the one before, or a negligible step from it."""
    if len(history) < least:
        return False
    if not np.isfinite(history[-2 * _WINDOW :]).all():
        return not np.isfinite(history[-1])  # the first draw will name the site at fault
    earlier, later = np.reshape(history[-2 * _WINDOW :], (2, _WINDOW))
    noise = np.diff(later).std() * np.sqrt(_WINDOW)
    return len(history) >= _MAX_SETTLING or not abs(later.mean() - earlier.mean()) > noise + 2e-4 * abs(
        later.mean()
    )


def checked_log_joint(work: Sweep) -> float:
    parts = work.log_joint_parts()
    for name, value in parts.items():
        site = (
            name if name in work.graph.trace.sites else next((f.site for f in work.graph.reading(name)), name)
        )
        if np.isnan(value) or value == np.inf:
            raise FloatingPointError(
                f"site {site!r} has a density of NaN. Check its parameters and its data."
            )
        if value == -np.inf:
            raise refusal(
                site, "has probability 0 in every state that the chain found", "Check its zeros and its data"
            )
    return sum(parts.values()) + work.layout.log_constant

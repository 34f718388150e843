"""The state of a chain, and the workspace in which updates change it."""

import copy
from collections.abc import Callable, Collection, Iterable, Mapping
from functools import cached_property, partial
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from ppl_inference.graph import density, sources
from ppl_inference.graph.expression import evaluate
from ppl_inference.graph.factor_graph import Graph, Measured, Source, SparseTable, Summary, Table
from ppl_inference.graph.families import sparse_dirichlet
from ppl_inference.graph.families.dirichlet import (
    as_declared,
    concentration,
    host_log_marginal,
    log_draw,
    log_mean,
)
from ppl_inference.kernels import streams
from ppl_inference.runtime.cluster import ALONE, Sharing
from ppl_inference.runtime.compiling import compiled
from ppl_inference.runtime.host import are_small, compiled_unless_small, library
from ppl_inference.runtime.threads import spread
from ppl_inference.updates import lookups

_MIN_THREADED = 50_000


class State(NamedTuple):
    """All that one sweep hands to the next. Tables are no part of it: they are drawn afresh when needed."""

    latents: dict[str, Array]  # flat
    positions: dict[str, Array]
    tuning: dict[str, Any]


class Layout:
    """A graph's arrays on the device."""

    def __init__(self, graph: Graph, sharing: Sharing = ALONE) -> None:
        self.graph, self.sharing = graph, sharing
        sizes = {name: latent.size for name, latent in graph.latents.items()}
        self.lookups = {
            name: jax.device_put(
                [lookups.lookup(f.offset, f.terms, f.weight, sizes) for f in graph.reading(name)]
            )
            for name in graph.sources
        }
        self.priors, self.constants = jax.device_put((graph.priors, graph.constants))
        # An outcome's values go by two names, and may be large.
        distinct = jax.device_put({id(array): array for array in graph.inputs.values()})
        self.inputs = {name: distinct[id(array)] for name, array in graph.inputs.items()}
        self.is_large = sum(map(len, graph.factors)) > _MIN_THREADED

    @cached_property
    def log_constant(self) -> float:
        """Of all processes' graphs."""
        return self.sharing.total(self.graph.log_constant)


@compiled_unless_small(static_argnames=("tables", "shapes"))
def _declared(logs: Any, values: Any, tables: Any, shapes: Any) -> dict[str, Array]:
    values = values | {name: values[name].reshape(shape) for name, shape in shapes}
    for table in tables:
        log = logs[table.name]
        # Clipped inside the support, where NumPyro's own density is finite.
        xp, limits = library(log), jnp.finfo(log.dtype)
        inside = xp.clip(xp.exp(log), limits.tiny, 1 - limits.epsneg * (table.width > 1))
        values[table.name] = as_declared(table, xp.where(log == -jnp.inf, 0, inside))
    return values


@compiled(static_argnames=("tables", "shapes", "nodes"))
def _with_computed(logs: Any, values: Any, tables: Any, shapes: Any, nodes: Any) -> dict[str, Array]:
    values = _declared(logs, values, tables, shapes)
    return values | {name: evaluate([node], values)[0] for name, node in nodes}


log_source = compiled(sources.log_source, static_argnames="source")
table_prior = compiled(concentration, static_argnames="table")
_summaries = compiled(density.with_summaries, static_argnames="structure")


def with_summaries(
    graph: Graph, inputs: dict[str, Any], counts: Callable[[Iterable[str]], Mapping[str, Any]]
) -> dict[str, Any]:
    """The inputs, and each latent's proportions. `counts` gives those of the named sources."""
    names = [name for name, source in graph.sources.items() if isinstance(source, Summary)]
    return inputs | _summaries(graph.structure, {}, counts(names)) if names else inputs


class Sweep:
    """Works out counts, tables and values when an update asks, and forgets them when they go stale.

    A table is drawn from its conditional at first use. That is exact because every earlier update of the sweep
    either did not involve it or had it integrated out, and those call `forget`.
    """

    def __init__(
        self,
        layout: Layout,
        state: State,
        stream: Any,
        maximised: Collection[str] = (),
        threaded: bool = True,
        given: Mapping[str, Array] | None = None,
    ) -> None:
        self.layout, self.graph, self.maximised = layout, layout.graph, maximised
        self.latents, self.positions, self.tuning = (dict(part) for part in state)
        self.threaded = threaded and layout.is_large
        self.inputs = {**layout.inputs, **(given or {})}
        self._root = stream
        self._counts: dict[str, Array] = {}
        self.begin(0)

    def begin(self, number: Any, adapt: Any = False) -> None:
        """Start sweep `number`, whose random numbers depend on nothing else."""
        self.number, self.adapt = number, adapt
        self._uses = self._common_uses = 0
        self._logs: dict[str, Array] = {}

    @property
    def state(self) -> State:
        return State(dict(self.latents), dict(self.positions), dict(self.tuning))

    def snapshot(self, counted: Iterable[str]) -> "Sweep":
        """A copy that later updates of this one leave as it is, and which leaves the other cores to them.

        The `counted` sources are counted first, since both may need them.
        """
        self.counts(counted)
        twin = copy.copy(self)
        twin.latents, twin.positions, twin.tuning = self.state
        twin._counts, twin._logs = dict(self._counts), dict(self._logs)
        twin.threaded = False
        return twin

    def stream(self) -> Any:
        """A fresh random stream: see `kernels.streams`."""
        self._uses += 1
        return streams.for_use(
            streams.apart(self._root, 1 + self.layout.sharing.index), self.number, self._uses
        )

    def common_stream(self) -> Any:
        """A fresh stream that is the same on all processes, for a draw that all of them make."""
        self._common_uses += 1
        return streams.for_use(self._root, self.number, self._common_uses)

    def counts(self, names: Iterable[str]) -> dict[str, Array]:
        names = list(dict.fromkeys(names))
        missing = [name for name in names if name not in self._counts]
        calls = [partial(self._count, name) for name in missing]
        self._counts |= self.layout.sharing.counts(dict(zip(missing, spread(calls, self.threaded))))
        return {name: self._counts[name] for name in names}

    def logs(self, names: Iterable[str]) -> dict[str, Array]:
        """The flat log-probabilities of sources."""
        names = list(dict.fromkeys(names))
        missing = [name for name in names if name not in self._logs]
        counts = self.counts(n for n in missing if isinstance(self.graph.sources[n], Table | SparseTable))
        self._logs |= {name: self._log(self.graph.sources[name], counts.get(name)) for name in missing}
        return {name: self._logs[name] for name in names}

    def prior(self, table: str) -> Array:
        if table in self.layout.priors:
            return self.layout.priors[table]
        return table_prior(self.graph.tables[table], self.values)

    @property
    def known(self) -> dict[str, Array]:
        """Observed values, given ones, and the latents' summaries."""
        return with_summaries(self.graph, self.inputs, self.counts)

    @cached_property
    def values(self) -> dict[str, Array]:
        """`known`, and the continuous sites."""
        return density.all_values(self.graph.structure, self.positions, self.known)

    def site_values(self, names: Iterable[str]) -> dict[str, Array]:
        """Sites in their declared shapes, deterministic ones included."""
        names, trace = tuple(names), self.graph.trace
        nodes = tuple((name, trace.deterministic[name]) for name in names if name in trace.deterministic)
        needed = {*names, *(name for _, node in nodes for name in node.inputs)}
        tables = tuple(table for name, table in self.graph.tables.items() if name in needed)
        values = {**self.graph.data, **self.values, **self.latents}
        values = {name: value for name, value in values.items() if name in needed}
        shapes = tuple((n, trace.sites[n].value_shape) for n in self.latents if n in needed)
        arguments = (self.logs(table.name for table in tables), values, tables, shapes)
        result = _with_computed(*arguments, nodes) if nodes else _declared(*arguments)
        return {name: result[name] for name in names}

    def set_latent(self, name: str, value: Array) -> None:
        self.latents[name] = value
        for factor, _ in self.graph.touching(name):
            self._counts.pop(factor.source, None)
        if summary := self.graph.summary_of(name):
            self._changed({summary})

    def set_counts(self, counts: Mapping[str, Array]) -> None:
        self._counts |= counts

    def set_positions(self, positions: Mapping[str, Array]) -> None:
        self.positions |= positions
        self._changed(set(positions))

    def set_logs(self, logs: Mapping[str, Array]) -> None:
        self._logs |= logs

    def forget(self, tables: Iterable[str]) -> None:
        for name in tables:
            self._logs.pop(name, None)

    def log_joint(self) -> float:
        """With all tables integrated out."""
        return sum(self.log_joint_parts().values()) + self.layout.log_constant

    def log_joint_parts(self, without: Collection[str] = ()) -> dict[str, float]:
        """By site and source, but for the tables in `without`."""
        counts = self.counts(name for name in self.graph.sources if name not in without)
        graph, is_plain = self.graph, not (self.graph.continuous or self.graph.direct)
        if is_plain and counts.keys() <= graph.tables.keys() & graph.priors.keys() and are_small(counts):
            rows = {
                name: np.asarray(tally).reshape(graph.tables[name].matrix) for name, tally in counts.items()
            }
            return self.layout.sharing.numbers({n: host_log_marginal(graph.priors[n], rows[n]) for n in rows})
        # The latents' updates have computed these already.
        tabulated = (
            n for n, source in self.graph.sources.items() if isinstance(source, Measured) and source.latents
        )
        logs = {**self.layout.constants, **self.logs(tabulated)}
        parts = density.log_joint_parts(self.graph.structure, self.positions, self.inputs, counts, logs)
        sums = {name: density.total([part]) for name, part in parts.items()}
        return self.layout.sharing.numbers(sums)

    def _changed(self, names: set[str]) -> None:
        vars(self).pop("values", None)
        for site in self.graph.continuous.values():  # a support may move with another site
            if site.inputs & names:
                names.add(site.name)
        self.forget(name for name, source in self.graph.sources.items() if source.inputs & names)

    def _count(self, name: str) -> Array:
        lookups_of_source = self.layout.lookups[name]
        values = {latent: self.latents[latent] for lookup in lookups_of_source for latent in lookup.latents}
        return lookups.count(lookups_of_source, values, self.graph.sources[name].size)

    def _log(self, source: Source, counts: Any) -> Array:
        if source.name in self.layout.constants:
            return self.layout.constants[source.name]
        if isinstance(source, SparseTable):
            return sparse_dirichlet.log_draw(self.stream(), source, self.inputs, counts, self.threaded)
        if not isinstance(source, Table):
            return log_source(source, self.values)
        if source.name in self.maximised:
            return log_mean(self.prior(source.name), counts, source.matrix)
        stream = self.common_stream() if source.name in self.layout.sharing.tables else self.stream()
        return log_draw(stream, self.prior(source.name), counts, source.matrix, self.threaded)

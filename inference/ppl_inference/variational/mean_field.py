"""Expected counts given point values of the tables: the E step of EM, of the warm-up and of fold-in.

Token-level latents and trees are summed out exactly. Latents that share a factor get independent beliefs, each from the
expected logs under the others, so that every update raises one lower bound.
"""

from collections.abc import Iterable, Mapping
from functools import cached_property, partial
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from ppl_inference.graph import density
from ppl_inference.graph.density import total
from ppl_inference.graph.factor_graph import Graph, SparseTable, Summary, Table
from ppl_inference.graph.families import sparse_dirichlet
from ppl_inference.graph.families.dirichlet import log_mean
from ppl_inference.kernels import categorical
from ppl_inference.kernels.chunks import add_at, take
from ppl_inference.kernels.tree import passes
from ppl_inference.runtime.compiling import compiled
from ppl_inference.updates import sweep
from ppl_inference.updates.maximising import Maximiser
from ppl_inference.updates.tree import Forest, on_device
from ppl_inference.variational import summed_out
from ppl_inference.variational.expectations import Expectation

# Beliefs that depend on each other have settled when none moves by more than this.
SETTLED = 0.001


class Scores(NamedTuple):
    """Of one E step. `left_out` is the summed-out latents' log-likelihood with each element's own count left out."""

    terms: list[list[Array]]
    change: float  # the largest in any stored belief

    @property
    def summed(self) -> float:
        return total(plain for plain, _ in self.terms)

    @property
    def left_out(self) -> float:
        return total(left_out for _, left_out in self.terms)


class MeanField:
    """`fixed` holds values that are not to change: probabilities (row, value) for a table, beliefs (element,
    value) for a latent, and the declared value for a continuous site. Entries that are NaN stay free.

    With `product_edges`, a tree's transition counts multiply the two nodes' marginals, which is not EM.
    """

    def __init__(
        self, graph: Graph, fixed: Mapping[str, np.ndarray] | None = None, product_edges: bool = False
    ) -> None:
        self.graph, self.fixed, self.product_edges = graph, dict(fixed or {}), product_edges
        settled = {name for name, value in self.fixed.items() if not np.isnan(value).any()}
        self.free_sites = [name for name in graph.continuous if name not in settled]
        self.inputs = {**graph.inputs, **{n: v for n, v in self.fixed.items() if n in graph.continuous}}
        self._constant = {name for name in (*graph.tables, *graph.sparse_tables) if name in settled}
        self._constant |= {name for name in graph.constants if not isinstance(graph.sources[name], Summary)}
        self._priors = jax.device_put(graph.priors)

        read = {term.latent for factor in graph.factors for term in factor.terms}
        summable = [n for n in graph.latents if n in read and n not in self.fixed and graph.can_sum_out(n)]
        held = {name: partial(self._fixed_logs, name) for name in self._constant if self.fixed}
        self.summed = {name: summed_out.SummedOut.of(graph, name, held) for name in summable}
        self.forests = {name: on_device(z.tree) for name, z in graph.latents.items() if z.tree}
        self.expectations = [
            Expectation(graph, factor)
            for factor in graph.factors
            if not any(term.latent in self.summed for term in factor.terms)
            and (product_edges or factor.site not in self.forests)
        ]
        self.beliefs: dict[str, Any] = {
            name: np.nan_to_num(
                self.fixed.get(name, np.full((z.size, z.num_values), np.nan, np.float32)),
                nan=1 / z.num_values,
            )
            for name, z in graph.latents.items()
            if name in read and name not in self.summed
        }
        self.positions: dict[str, Any] = {
            name: np.zeros(density.position_shape(graph.continuous[name]), jnp.result_type(float))
            for name in self.free_sites
        }
        self.counts: dict[str, Any] = {}
        self._trees: dict[str, passes.Posterior] = {}
        self._local_terms: dict[str, Array] = {}
        self._stored_counts: dict[str, Any] = {}
        self._logs: dict[str, Array] = {}

    @property
    def is_exact(self) -> bool:
        """Whether one E step gives the exact posterior of the latents, given the tables."""
        chosen = any(forest.chooser for forest in self.forests.values())
        return not chosen and all(len({t.latent for t in e.factor.terms}) < 2 for e in self.expectations)

    @property
    def is_settled(self) -> bool:
        """Whether counts change no table and no continuous site."""
        read = {factor.source for factor in self.graph.factors}
        changing = [s for n, s in self.graph.sources.items() if n in read and n not in self._constant]
        return not self.free_sites and not any(
            isinstance(source, Table | SparseTable | Summary) for source in changing
        )

    @property
    def known(self) -> dict[str, Any]:
        return sweep.with_summaries(self.graph, self.inputs, self._counts_of)

    @property
    def values(self) -> dict[str, Any]:
        return density.all_values(self.graph.structure, self.positions, self.known)

    def count(self, name: str) -> Any:
        return (
            self.counts[name] if name in self.counts else np.zeros(self.graph.sources[name].size, np.float32)
        )

    def prior(self, table: str) -> Array:
        known = table in self._priors
        return self._priors[table] if known else sweep.table_prior(self.graph.tables[table], self.values)

    def logs(self, name: str) -> Array:
        """A source's flat log-probabilities; for a table, of its normalised counts plus prior."""
        if name not in self._logs:
            source = self.graph.sources[name]
            if name in self._constant:
                self._logs[name] = jax.device_put(self._fixed_logs(name))
            elif isinstance(source, SparseTable):
                self._logs[name] = sparse_dirichlet.log_mean(source, self.inputs, self.count(name))
            elif not isinstance(source, Table):
                self._logs[name] = sweep.log_source(source, self.values)
            else:
                logs = log_mean(self.prior(name), self.count(name), source.matrix)
                self._logs[name] = _unless_fixed(logs, self._fixed_logs(name)) if name in self.fixed else logs
        return self._logs[name]

    def set_counts(self, counts: Mapping[str, Any]) -> None:
        """The M step for the tables."""
        self.counts = dict(counts)
        self._logs = {name: logs for name, logs in self._logs.items() if name in self._constant}

    def maximise(self, steps: int = 15) -> None:
        """The M step for the continuous sites."""
        self.positions = self._maximiser(self.positions, self.known, self._counts_of, steps)
        self.set_counts(self.counts)

    def expect(self, leave_out: bool = False, update_without: bool = True) -> tuple[dict[str, Any], Scores]:
        """Update the beliefs, and give the expected counts."""
        change = max((self._update(name) for name in self.beliefs), default=0.0)
        counted = [e for e in self.expectations if self._is_counted(e)]
        parts = [{e.source.name: e.counts(self.beliefs)} for e in counted]
        self._stored_counts = _summed(
            part for part, e in zip(parts, counted) if e.factor.site not in self.forests
        )
        if not self.product_edges:
            parts += [
                _tree_counts(f, self._trees[n], self._sizes(f.sources)) for n, f in self.forests.items()
            ]
        terms: list[list[Array]] = []
        for latent in self.summed.values():
            tables = [name for name in latent.sources if leave_out and name in self.graph.tables]
            masses = {name: (self.prior(name), self.count(name)) for name in tables}
            logs = {name: self.logs(name) for name in latent.sources if name not in masses}
            counts, likelihoods = latent.expect(logs, masses, update_without)
            parts, terms = [*parts, counts], [*terms, likelihoods]
        return _summed(parts), Scores(terms, change)

    def bound(self, scores: Scores) -> float:
        """After `expect`: the bound on the log-likelihood, plus prior x log table and the priors of the positions."""
        logs = {name: self.logs(name) for name in {*self._stored_counts, *self.graph.tables}}
        counts = dict(self._stored_counts)
        for name, table in self.graph.tables.items():
            counts[name] = counts.get(name, 0) + np.broadcast_to(self.prior(name), table.matrix).ravel()
        for name, sparse in self.graph.sparse_tables.items():
            logs[name], counts[name] = self.logs(name), counts.get(name, 0) + self.inputs[sparse.prior]
        parts = density.position_terms(self.graph.structure, self.positions, self.known, counts, logs)
        return scores.summed + self.graph.log_constant + total([*parts.values(), *self._local_terms.values()])

    def alternate(self, steps: int) -> bool:
        """So many E and M steps in one call. False, with nothing done, unless all latents are small and summed out."""
        names = {name for latent in self.summed.values() for name in latent.sources}
        all_summed = not (self.beliefs or self.free_sites or any(map(self._is_counted, self.expectations)))
        small = all(len(latent.shards) == 1 for latent in self.summed.values())
        if possible := all_summed and small and bool(names) and names <= self.graph.tables.keys():
            priors = {name: self.prior(name) for name in names}
            fixed = {name: self._fixed_logs(name) for name in names & self.fixed.keys()}
            shapes = tuple((name, self.graph.tables[name].matrix) for name in sorted(names))
            self.set_counts(_alternate(list(self.summed.values()), priors, fixed, steps, shapes))
        return possible

    @cached_property
    def _maximiser(self) -> Maximiser:
        return Maximiser(self.graph, self.free_sites, partly_fixed=self.fixed)

    def _counts_of(self, names: Iterable[str]) -> dict[str, Any]:
        return {name: self.count(name) for name in names}

    def _fixed_logs(self, name: str) -> np.ndarray:
        if name in self.graph.constants:
            return self.graph.constants[name]
        with np.errstate(divide="ignore"):
            return np.log(self.fixed[name], dtype=np.float32).ravel()

    def _is_counted(self, expectation: Expectation) -> bool:
        return not (self.fixed and expectation.source.name in self._constant)

    def _sizes(self, names: Iterable[str]) -> tuple[int, ...]:
        return tuple(self.graph.sources[name].size for name in names)

    def _update(self, name: str) -> float:
        messages = [
            e.message(name, self.logs(e.source.name), self.beliefs)
            for e in self.expectations
            if e.factor.site not in self.forests and any(term.latent == name for term in e.factor.terms)
        ]
        old = self.beliefs[name]
        if name in self.forests:
            forest = self.forests[name]
            logs = {source: self.logs(source) for source in forest.sources}
            chooser = self.beliefs[forest.chooser] if forest.chooser else None
            self._trees[name], self._local_terms[name], change = _tree_update(
                forest, logs, chooser, messages, old
            )
            self.beliefs[name] = self._trees[name].marginals
            return float(change)
        for chosen, forest in self.forests.items():
            if forest.chooser == name:
                self._update(chosen)  # its pairwise marginals are not kept, so score the groups afresh
                messages.append(_group_message(forest, self._trees[chosen].group_log_likelihood, old))
        self.beliefs[name], self._local_terms[name], change = _belief_update(
            self._all_messages(name, messages), old, self.fixed.get(name)
        )
        return float(change)

    def _all_messages(self, name: str, messages: list[Array]) -> list[Array]:
        """Those of this process are all that there are. See `SharedField`."""
        return messages


def _summed(parts: Iterable[Mapping[str, Any]]) -> dict[str, Any]:
    sums: dict[str, Any] = {}
    for part in parts:
        sums |= {name: sums[name] + counts if name in sums else counts for name, counts in part.items()}
    return sums


@compiled
def _unless_fixed(logs: Array, fixed: Array) -> Array:
    return jnp.where(jnp.isnan(fixed), logs, fixed)


@compiled(static_argnames="shapes")
def _alternate(
    latents: list[summed_out.SummedOut], priors: Any, fixed: Any, steps: int, shapes: Any
) -> dict[str, Array]:
    def step(_: int, counts: dict[str, Array]) -> dict[str, Array]:
        logs = {name: log_mean(priors[name], counts[name], shape) for name, shape in shapes}
        logs |= {name: _unless_fixed(logs[name], held) for name, held in fixed.items()}
        return _summed(latent.expect(logs, {})[0] for latent in latents)

    return jax.lax.fori_loop(
        0, steps, step, {name: jnp.zeros(rows * width) for name, (rows, width) in shapes}
    )


@compiled
def _belief_update(messages: list[Array], old: Array, fixed: Array | None) -> tuple[Array, Array, Array]:
    """New beliefs, their entropy by element, and the largest change."""
    weights = jnp.exp(categorical.centred(sum(messages, jnp.zeros(old.shape))))
    new = weights / weights.sum(axis=1, keepdims=True)
    new = new if fixed is None else jnp.where(jnp.isnan(fixed), new, fixed)
    return new, jax.scipy.special.entr(new).sum(axis=1), jnp.abs(new - old).max()


@compiled
def _tree_update(forest: Forest, logs: Any, chooser: Array | None, messages: list[Array], old: Array) -> Any:
    """The posterior, its entropy plus expected log prior by node, and the largest change."""
    group, evidence = forest.group, sum(messages, jnp.zeros(old.shape))
    if chooser is not None:
        group = take(chooser, forest.group) @ jax.nn.one_hot(forest.group_of, len(forest.initial))
    posterior = passes.posterior(forest.schedule, *forest.tables(logs), evidence, group)
    local_terms = posterior.node_log_evidence - (posterior.marginals * evidence).sum(axis=1)
    return posterior, local_terms, jnp.abs(posterior.marginals - old).max()


@compiled
def _group_message(forest: Forest, scores: Array, old: Array) -> Array:
    return add_at(jnp.zeros(old.shape), forest.group, scores[:, forest.group_of])


@compiled(static_argnames="sizes")
def _tree_counts(forest: Forest, posterior: passes.Posterior, sizes: tuple[int, int]) -> dict[str, Array]:
    pairs = zip((forest.initial, forest.transition), (posterior.root_counts, posterior.transition_counts))
    return _summed(
        {name: add_at(jnp.zeros(size), *pair)} for name, size, pair in zip(forest.sources, sizes, pairs)
    )

"""`MarkovTree`: a Markov chain that branches, as a NumPyro distribution with exact posteriors."""

import math
from collections.abc import Callable
from functools import cached_property, partial
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from numpyro.distributions import Distribution, constraints
from numpyro.distributions.util import validate_sample

from ppl_inference.kernels.categorical import safe_log
from ppl_inference.kernels.tree import forest, passes

_SUM_TOLERANCE = 1e-3


class TreePosterior(NamedTuple):
    """NumPy arrays, or JAX's if any input was being traced."""

    log_evidence: Any
    marginals: Any  # (node, state)
    transition_counts: Any  # shaped like `transition`
    root_counts: Any  # shaped like `initial`


class MarkovTree(Distribution):
    """One state for each node of a forest: roots draw from `initial`, the rest from `transition[parent's]`.

    Args:
        initial: probabilities, (state,) or stacked as (group, state).
        transition: probabilities, (parent state, state) or stacked as (group, parent state, state).
        parents: each node's parent, or -1 for a root. Nodes may come in any order.
        group: with stacked tables, the one that each node draws its own state from.

    Values are checked on first use, since a model is often traced without them.
    """

    pytree_data_fields = ("initial", "transition", "parents", "group")

    def __init__(
        self,
        initial: Any,
        transition: Any,
        parents: Any,
        group: Any = None,
        *,
        validate_args: bool | None = None,
    ) -> None:
        _check_shapes(np.shape(initial), np.shape(transition), np.shape(parents), group)
        self.initial, self.transition, self.parents, self.group = initial, transition, parents, group
        super().__init__(event_shape=np.shape(parents), validate_args=validate_args)

    @property
    def num_states(self) -> int:
        return np.shape(self.initial)[-1]

    @constraints.dependent_property(is_discrete=True, event_dim=1)
    def support(self) -> constraints.Constraint:
        return constraints.independent(constraints.integer_interval(0, self.num_states - 1), 1)

    def sample(self, key: Any, sample_shape: tuple[int, ...] = ()) -> Array:
        no_data = np.zeros((*self.event_shape, self.num_states), np.float32)
        return jnp.asarray(self.sample_posterior(key, no_data, sample_shape))

    @validate_sample
    def log_prob(self, value: Any) -> Array:
        if np.shape(value)[-1:] != self.event_shape:
            raise ValueError(f"Expected {self.event_shape[0]} states, but got the shape {np.shape(value)}.")
        if not _is_traced(self.parents):
            forest.heights(self.parents)
        return _log_prob(*self._tables(), _as_array(self.parents), _as_array(value))

    def posterior(self, log_likelihood: Any) -> TreePosterior:
        """The evidence, marginals and expected counts, given log p(a node's data | state) as (node, state).

        The arithmetic is in float64 for a float64 array, even if `jax_enable_x64` is off. Impossible data
        give a `log_evidence` of -inf, and their tree has marginals of 0. `log_evidence` is differentiable.
        """
        log_likelihood, offset = _as_array(log_likelihood), 0.0
        if isinstance(log_likelihood, np.ndarray) and _is_traced(self):
            log_likelihood, offset = _centre(self._checked_likelihood(log_likelihood))
        total, terms, *expectations = self._run(_posterior, log_likelihood)
        if isinstance(terms, np.ndarray):
            total = terms.sum(dtype=np.float64)
        return TreePosterior(total + offset, *expectations)

    def sample_posterior(self, key: Array, log_likelihood: Any, sample_shape: tuple[int, ...] = ()) -> Any:
        """Exact joint draws of the states, (*sample_shape, node)."""
        return _possible(self._run(partial(_sample, shape=tuple(sample_shape)), log_likelihood, key))

    def most_probable(self, log_likelihood: Any) -> Any:
        """The jointly most probable states, (node,)."""
        return _possible(self._run(_most_probable, log_likelihood))

    def _run(self, kernel: Callable[..., Any], log_likelihood: Any, *rest: Any) -> Any:
        log_likelihood = self._checked_likelihood(_as_array(log_likelihood))
        schedule = forest.traced_schedule(self.parents) if _is_traced(self.parents) else self._schedule
        arguments = (schedule, *self._tables(), log_likelihood, *rest)
        if _is_traced(arguments):
            return kernel(*arguments)
        with jax.core.eval_context(), jax.enable_x64(log_likelihood.dtype == np.float64):
            return jax.device_get(kernel(*arguments))

    @cached_property
    def _schedule(self) -> forest.Schedule:
        return forest.schedule(self.parents)

    def _tables(self) -> tuple[Any, Any, Any]:
        initial, transition = _as_array(self.initial), _as_array(self.transition)
        if self._validate_args:
            _check_probabilities("initial", initial)
            _check_probabilities("transition", transition)
        stacks = initial.shape[:-1] + transition.shape[:-2]
        if self.group is None or not stacks:
            return initial, transition, None
        return initial, transition, _checked_group(_as_array(self.group), stacks[0])

    def _checked_likelihood(self, log_likelihood: Any) -> Any:
        expected = (*self.event_shape, self.num_states)
        if log_likelihood.shape != expected:
            raise ValueError(
                f"log_likelihood must be (node, state) = {expected}, not {log_likelihood.shape}."
            )
        if not _is_traced(log_likelihood) and not np.asarray(log_likelihood).max(initial=0) < np.inf:
            raise ValueError("log_likelihood holds NaN or +inf. Give a node without data a row of zeros.")
        return log_likelihood


@jax.jit
def _log_prob(initial: Array, transition: Array, group: Array | None, parents: Array, value: Array) -> Array:
    log_initial, log_transition = _stacked_logs(initial, transition)
    table, states = 0 if group is None else group, value.astype(jnp.int32)
    if not parents.size:
        return jnp.zeros(value.shape[:-1])
    from_parent = log_transition[table, states[..., parents.astype(jnp.int32)], states]
    terms = jnp.where(jnp.broadcast_to(parents < 0, states.shape), log_initial[table, states], from_parent)
    return jnp.where((value >= 0) & (value < initial.shape[-1]), terms, -jnp.inf).sum(axis=-1)


@jax.jit
def _posterior(
    schedule: forest.Schedule, initial: Array, transition: Array, group: Array | None, log_likelihood: Array
) -> tuple[Array, ...]:
    result = passes.posterior(schedule, *_stacked_logs(initial, transition), log_likelihood, group)

    def shaped_like(table: Array, counts: Array) -> Array:
        return counts if counts.ndim == table.ndim else counts.sum(axis=0)

    return (
        result.log_evidence,
        result.node_log_evidence,
        result.marginals,
        shaped_like(transition, result.transition_counts),
        shaped_like(initial, result.root_counts),
    )


@partial(jax.jit, static_argnames="shape")
def _sample(
    schedule: forest.Schedule,
    initial: Array,
    transition: Array,
    group: Array | None,
    log_likelihood: Array,
    key: Array,
    shape: tuple[int, ...],
) -> Array:
    def draw(key: Array) -> Array:
        return passes.sample(key, schedule, *_stacked_logs(initial, transition), log_likelihood, group)

    if not shape:
        return draw(key)
    return jax.vmap(draw)(jax.random.split(key, math.prod(shape))).reshape(*shape, schedule.num_nodes)


@jax.jit
def _most_probable(
    schedule: forest.Schedule, initial: Array, transition: Array, group: Array | None, log_likelihood: Array
) -> Array:
    return passes.most_probable(schedule, *_stacked_logs(initial, transition), log_likelihood, group)


def _stacked_logs(initial: Array, transition: Array) -> tuple[Array, Array]:
    """Both tables as logs, with a group axis."""
    (num_groups,) = (initial.shape[:-1] + transition.shape[:-2] + (1,))[:1]
    num_states = initial.shape[-1]
    return (
        jnp.broadcast_to(safe_log(initial), (num_groups, num_states)),
        jnp.broadcast_to(safe_log(transition), (num_groups, num_states, num_states)),
    )


def _centre(log_likelihood: np.ndarray) -> tuple[np.ndarray, float]:
    """Take out each row's maximum before a trace rounds the rows to float32, and give the sum."""
    peak = log_likelihood.max(axis=1, keepdims=True)
    peak = np.where(np.isfinite(peak), peak, 0)
    return log_likelihood - peak, float(peak.sum(dtype=np.float64))


def _is_traced(value: Any) -> bool:
    return any(isinstance(leaf, jax.core.Tracer) for leaf in jax.tree.leaves(value))


def _as_array(value: Any) -> Any:
    return value if isinstance(value, Array) else np.asarray(value)


def _possible(states: Any) -> Any:
    if isinstance(states, np.ndarray) and (states < 0).any():
        node = np.nonzero(states < 0)[-1][0]
        raise ValueError(f"No labelling is possible: the data in the tree of node {node} have probability 0.")
    return states


def _check_shapes(
    initial: tuple[int, ...], transition: tuple[int, ...], parents: tuple[int, ...], group: Any
) -> None:
    if len(initial) not in (1, 2) or len(transition) not in (2, 3) or transition[-2:] != initial[-1:] * 2:
        raise ValueError(
            "initial must be (K,) or (G, K), and transition (K, K) or (G, K, K), "
            f"but their shapes are {initial} and {transition}."
        )
    if 0 in initial + transition:
        raise ValueError("MarkovTree needs at least one state, and one table in a stack.")
    stacks = set(initial[:-1] + transition[:-2])
    if len(stacks) > 1:
        raise ValueError(f"initial stacks {initial[0]} tables, but transition stacks {transition[0]}.")
    if len(parents) != 1:
        raise ValueError(f"parents must have one entry per node, but has the shape {parents}.")
    if group is None and stacks - {1}:
        raise ValueError("The tables are stacked, so each node needs one: pass group=.")
    if group is not None and np.shape(group) != parents:
        raise ValueError(f"group must have the shape of parents, {parents}, but has {np.shape(group)}.")


def _check_probabilities(name: str, table: Any) -> None:
    if _is_traced(table):
        return
    table = np.asarray(table)
    if not ((table >= 0).all() and (abs(table.sum(axis=-1) - 1) <= _SUM_TOLERANCE).all()):
        raise ValueError(f"{name} must hold probabilities, not logs, that sum to 1 along its last axis.")


def _checked_group(group: Any, num_groups: int) -> Any:
    if group.size and jnp.issubdtype(group.dtype, jnp.floating):
        raise ValueError(f"group must hold integers, but has the type {group.dtype}.")
    if _is_traced(group):
        return group
    group = np.asarray(group)
    outside = np.flatnonzero((group < 0) | (group >= num_groups))
    if outside.size:
        raise ValueError(
            f"Node {outside[0]} has the group {group[outside[0]]}, but groups run from 0 to {num_groups - 1}."
        )
    return group.astype(np.int32)

"""Arithmetic along the edges into one block of nodes.

A *belief* is a node's log-likelihood of its own subtree, by state, shifted to a maximum of 0. `group` is
None, each node's table, or each node's weights over the tables. Between the passes a belief is stored as
`keep` gives it, which is the form that `weights` and `expect` take.
"""

from collections.abc import Callable
from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax import Array, lax

from ppl_inference.kernels import categorical, chunks
from ppl_inference.kernels.tree import float64_sums

# Beliefs below exp(-87) underflow in float32. Next to a transition of exp(-55) or more, they are far
# below rounding error.
_LARGEST_SCALED_LOG = 55.0
# Lifted by this, only what is below exp(-127) underflows, which is below rounding error next to exp(-110).
_LIFT, _LARGEST_LIFTED_SPREAD = 40.0, 110.0


class Expectations(NamedTuple):
    marginals: Array  # (node, state)
    tally: Array  # the running total from which `counts` gives the transition counts
    group_log_likelihood: Array | None  # (node, group), for weighted groups


class LogEdges(NamedTuple):
    """Exact for any tables, at the price of an `exp` for each node and pair of states."""

    log_transition: Array

    def send(self, belief: Array, group: Array | None) -> Array:
        # Without the barrier, XLA fuses in the conversion to float64 that follows, at 5 times the cost.
        return lax.optimization_barrier(jax.nn.logsumexp(self._joint(belief, group), axis=2))

    def send_best(self, belief: Array, group: Array | None) -> Array:
        return self._joint(belief, group).max(axis=2)

    def keep(self, belief: Array) -> Array:
        return belief

    def weights(self, kept: Array) -> Array:
        return flatwise(jnp.exp, kept)

    def expect(self, kept: Array, group: Array | None, parent: Array, tally: Array) -> Expectations:
        weights = exp_centred(self._joint(kept, group))
        pairs = weights * divide(parent, weights.sum(axis=2))[:, :, None]
        return Expectations(
            pairs.sum(axis=1),
            add_counts(tally, pairs, group),
            score_groups(self.log_transition, pairs, group),
        )

    def counts(self, tally: Array) -> Array:
        return float64_sums.rounded(tally, self.log_transition.dtype)

    def given(self, parent_state: Array, group: Array | None) -> Array:
        """Each node's log-probabilities, given its parent's state."""
        if is_weighted(group):
            tables = node_tables(self.log_transition, group)
            return jnp.take_along_axis(tables, parent_state[:, None, None], axis=1, mode="clip")[:, 0]
        return self.log_transition[0 if group is None else group, parent_state]

    def _joint(self, belief: Array, group: Array | None) -> Array:
        return node_tables(self.log_transition, group) + belief[:, None, :]


class ScaledEdges(NamedTuple):
    """Matrix products on probabilities: several times faster, but exact only where `suits` holds."""

    downward: Array  # (parent state, group x state)
    upward: Array  # its transpose

    @classmethod
    def from_logs(cls, log_transition: Array) -> "ScaledEdges":
        matrix = _flat(jnp.exp(log_transition).swapaxes(0, 1))
        return cls(*lax.optimization_barrier((matrix, matrix.T)))  # or XLA transposes again at every block

    @staticmethod
    def suits(log_transition: Array) -> Array:
        return jnp.abs(log_transition).max() <= _LARGEST_SCALED_LOG

    def send(self, belief: Array, group: Array | None) -> Array:
        return flatwise(jnp.log, _dot(self._spread(self.keep(belief), group), self.upward))

    def keep(self, belief: Array) -> Array:
        return flatwise(jnp.exp, belief)

    def weights(self, kept: Array) -> Array:
        return kept

    def expect(self, kept: Array, group: Array | None, parent: Array, tally: Array) -> Expectations:
        # p(parent = i, node = j) = ratio[i] * transition[i, j] * weights[j]
        weights = self._spread(kept, group)
        ratio = divide(parent, _dot(weights, self.upward))
        marginals = (weights * _dot(ratio, self.downward)).reshape(len(kept), -1, kept.shape[1])
        if len(kept) == 1:  # on a chain, this is one kernel instead of two
            tally = float64_sums.add_product(tally, ratio[:, :, None], weights.reshape(len(tally), 1, -1))
        else:
            tally = float64_sums.add(tally, self._stack(_dot(ratio.T, weights)))
        return Expectations(marginals.sum(axis=1), tally, None)

    def counts(self, tally: Array) -> Array:
        return float64_sums.rounded(tally, self.downward.dtype) * self._stack(self.downward)

    def _stack(self, matrix: Array) -> Array:
        return matrix.reshape(len(matrix), -1, len(matrix)).swapaxes(0, 1)

    def _spread(self, weights: Array, group: Array | None) -> Array:
        """Move each row into its group's columns, so that one product serves every group."""
        if group is None:
            return weights
        member = jax.nn.one_hot(group, len(self.upward) // len(self.downward), dtype=weights.dtype)
        return (member[:, :, None] * weights[:, None, :]).reshape(len(weights), -1)


class LiftedEdges(NamedTuple):
    """For sampling, which needs messages only up to a constant.

    Beliefs and tables are lifted into the upper half of float32's range, which makes room for the tiny transitions
    of a table drawn from a sparse prior.
    """

    scaled: ScaledEdges

    @classmethod
    def from_logs(cls, log_transition: Array) -> "LiftedEdges":
        return cls(ScaledEdges.from_logs(log_transition - log_transition.max() + _LIFT))

    @staticmethod
    def suits(log_transition: Array) -> Array:
        return jnp.ptp(log_transition) <= _LARGEST_LIFTED_SPREAD

    def send(self, belief: Array, group: Array | None) -> Array:
        return self.scaled.send(belief + _LIFT, group) - 2 * _LIFT


Edges = LogEdges | ScaledEdges


def is_weighted(group: Array | None) -> bool:
    return group is not None and jnp.issubdtype(group.dtype, jnp.floating)


def node_tables(log_tables: Array, group: Array | None) -> Array:
    """Each node's log table. Without groups, the node axis has length 1."""
    if group is None:
        return log_tables
    if not is_weighted(group):
        return log_tables[group]
    return _weigh_logs(group, _flat(log_tables)).reshape(len(group), *log_tables.shape[1:])


def add_counts(counts: Array, probabilities: Array, group: Array | None) -> Array:
    """Add each node's probabilities to the counts of its group."""
    if group is None:
        return float64_sums.add(counts, probabilities.sum(axis=0, keepdims=True))
    if not is_weighted(group):
        return float64_sums.add_rows(counts, group, probabilities)
    return float64_sums.add(counts, _dot(group.T, _flat(probabilities)).reshape(counts.shape))


def score_groups(log_tables: Array, probabilities: Array, group: Array | None) -> Array | None:
    """Each node's expected log table entry under each group, if groups are weighted."""
    return _weigh_logs(_flat(probabilities), _flat(log_tables).T) if is_weighted(group) else None


def exp_centred(logs: Array) -> Array:
    """Probabilities up to scale along the last axis; all zero where every state is impossible."""
    return flatwise(jnp.exp, categorical.centred(logs))


def divide(numerator: Array | float, denominator: Array) -> Array:
    """Division in which 0 / 0 = 0, so that impossible states keep the probability 0."""
    return numerator / jnp.where(denominator == 0, 1, denominator)


def flatwise(function: Callable[[Array], Array], block: Array) -> Array:
    """On a chain, the number of kernels matters more than their speed."""
    return function(block) if len(block) == 1 else chunks.flatwise(function, block)


def _weigh_logs(weights: Array, logs: Array) -> Array:
    """`weights @ logs`, in which 0 * -inf = 0."""
    impossible = logs == -jnp.inf
    reached = _dot(weights, impossible.astype(weights.dtype)) > 0
    return jnp.where(reached, -jnp.inf, _dot(weights, jnp.where(impossible, 0, logs)))


def _flat(array: Array) -> Array:
    return array.reshape(len(array), -1)


def _dot(left: Array, right: Array) -> Array:
    return jnp.matmul(left, right, precision="highest")  # the default on a GPU keeps three digits

"""Exact inference in a hidden Markov forest: sum-product, backward sampling and max-product.

These are pure functions for the caller to jit. They share their arguments:

- `log_initial` (group, state) and `log_transition` (group, parent state, state) may hold -inf and need not
  be normalised.
- `log_likelihood` (node, state) sets the precision of the arithmetic.
- `group` is None for a single group; an integer for each node, which picks its root table or the table of
  the edge into it; or weights (node, group), which average the log tables, as structured mean field does.

A tree whose data are impossible has the log evidence -inf, marginals and counts of 0, and the state -1.

Under `vmap` over the tables, both ways of passing messages run (see `_with_edges`): prefer `lax.map`.
"""

from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jax import Array, lax
from jax.custom_derivatives import SymbolicZero, custom_vjp_primal_tree_values

from ppl_inference.kernels.tree import edge_messages, float64_sums
from ppl_inference.kernels.tree.edge_messages import Edges, LiftedEdges, LogEdges, ScaledEdges
from ppl_inference.kernels.tree.forest import Blocks, Schedule

# Scaled products do the work of every group for every node, so with many groups they lose to logs.
_MAX_SCALED_GROUPS = 16


class Posterior(NamedTuple):
    log_evidence: Array
    node_log_evidence: Array  # (node,): sums over each tree to that tree's log evidence
    marginals: Array  # (node, state)
    root_counts: Array  # (group, state)
    transition_counts: Array  # (group, parent state, state)
    # (node, group), for weighted groups: the expected log-probability of the node's state, given its parent's.
    group_log_likelihood: Array | None


class _Problem(NamedTuple):
    schedule: Schedule
    log_initial: Array
    log_transition: Array
    log_likelihood: Array
    group: Array | None


def posterior(
    schedule: Schedule,
    log_initial: Array,
    log_transition: Array,
    log_likelihood: Array,
    group: Array | None = None,
) -> Posterior:
    """The evidence, each node's marginals, and expected counts from the edges' pairwise marginals.

    Of these, only `log_evidence` can be differentiated.
    """
    return _sum_product(_problem(schedule, log_initial, log_transition, log_likelihood, group))


def sample(
    key: Array,
    schedule: Schedule,
    log_initial: Array,
    log_transition: Array,
    log_likelihood: Array,
    group: Array | None = None,
) -> Array:
    """One exact draw of all the states from their joint posterior."""
    problem = _problem(schedule, log_initial, log_transition, log_likelihood, group)
    beliefs = _with_edges(
        problem, lambda edges: _collect(problem, edges.send, lambda belief: belief)[0], LiftedEdges
    )
    uniforms = jax.random.uniform(key, (schedule.num_nodes,), beliefs.dtype)
    return _label(problem, beliefs, lambda logits, node: _draw(logits, _rows(uniforms, node)))


def most_probable(
    schedule: Schedule,
    log_initial: Array,
    log_transition: Array,
    log_likelihood: Array,
    group: Array | None = None,
) -> Array:
    """The jointly most probable states."""
    problem = _problem(schedule, log_initial, log_transition, log_likelihood, group)
    beliefs, _ = _collect(problem, LogEdges(problem.log_transition).send_best, lambda belief: belief)
    return _label(problem, beliefs, lambda logits, _: lax.argmax(logits, 1, jnp.int32))


def _problem(
    schedule: Schedule, log_initial: Array, log_transition: Array, log_likelihood: Array, group: Array | None
) -> _Problem:
    dtype = jnp.result_type(log_likelihood, jnp.float32)
    log_initial, log_transition, log_likelihood = (
        jnp.asarray(array, dtype) for array in (log_initial, log_transition, log_likelihood)
    )
    num_nodes, num_states = schedule.num_nodes, log_initial.shape[-1]
    num_groups = 1 if group is None else len(log_initial)
    shapes = {
        "log_initial": (log_initial.shape, (num_groups, num_states)),
        "log_transition": (log_transition.shape, (num_groups, num_states, num_states)),
        "log_likelihood": (log_likelihood.shape, (num_nodes, num_states)),
    }
    if group is not None:
        weighted = edge_messages.is_weighted(group)
        group = jnp.asarray(group, dtype if weighted else jnp.int32)
        shapes["group"] = (group.shape, (num_nodes, num_groups) if weighted else (num_nodes,))
    for name, (shape, expected) in shapes.items():
        if shape != expected:
            raise ValueError(f"{name} has the shape {shape}, but the other arguments call for {expected}.")
    return _Problem(schedule, log_initial, log_transition, log_likelihood, group)


@jax.custom_vjp
def _sum_product(problem: _Problem) -> Posterior:
    return _with_edges(problem, lambda edges: _expect(problem, edges))


def _sum_product_forward(problem: _Problem) -> tuple[Posterior, Posterior]:
    result = _sum_product(custom_vjp_primal_tree_values(problem))
    return result, result


def _sum_product_backward(result: Posterior, cotangent: Posterior) -> tuple[_Problem]:
    """The gradient of the log evidence with respect to a log table is that table's expected counts."""
    if not all(isinstance(leaf, SymbolicZero) for leaf in jax.tree.leaves(cotangent[1:])):
        raise NotImplementedError("Of a tree's posterior, only log_evidence can be differentiated.")
    gradient = _Problem(
        None,  # type: ignore[arg-type]
        result.root_counts,
        result.transition_counts,
        result.marginals,
        result.group_log_likelihood,
    )
    scale = 0 if isinstance(cotangent.log_evidence, SymbolicZero) else cotangent.log_evidence
    return (jax.tree.map(lambda counts: scale * counts, gradient),)


_sum_product.defvjp(_sum_product_forward, _sum_product_backward, symbolic_zeros=True)


def _with_edges[Result](problem: _Problem, run: Callable[[Any], Result], scaled: Any = ScaledEdges) -> Result:
    """Run on scaled probabilities where the tables make that exact, and on logs otherwise."""
    tables = problem.log_transition
    if edge_messages.is_weighted(problem.group) or len(tables) > _MAX_SCALED_GROUPS:
        return run(LogEdges(tables))
    return lax.cond(
        scaled.suits(tables), lambda: run(scaled.from_logs(tables)), lambda: run(LogEdges(tables))
    )


def _collect(
    problem: _Problem, send: Callable[[Array, Array | None], Array], keep: Callable[[Array], Array]
) -> tuple[Array, Array]:
    """The upward pass. Gives `keep` of each slot's belief, and the shift that brought its maximum to 0."""
    schedule, dtype = problem.schedule, problem.log_likelihood.dtype
    num_states = problem.log_likelihood.shape[1]

    def visit(state: tuple[Array, Array, Array], block: Blocks, start: Array) -> tuple[Array, Array, Array]:
        inboxes, beliefs, shifts = state
        group = _groups(problem, block)
        # A root's table joins its belief, which leaves the edges nothing to know about roots.
        prior = jnp.where(
            block.parent_slot[:, None] < 0, edge_messages.node_tables(problem.log_initial, group), 0
        )
        likelihood = _read(beliefs, block, start)  # the log-likelihood, which the belief now replaces
        belief, shift = float64_sums.centred_rows(inboxes, block.inbox, likelihood, prior)
        inboxes = float64_sums.add_rows(inboxes, block.parent_inbox, send(belief, group))
        return inboxes, _write(beliefs, keep(belief), start), _write(shifts, shift, start)

    state = (
        float64_sums.zeros(len(schedule.inboxes), num_states),
        _rows(problem.log_likelihood, jnp.concatenate([blocks.node.ravel() for blocks in schedule.phases])),
        jnp.zeros(schedule.num_slots, dtype),
    )
    return _sweep(schedule, visit, state)[1:]


def _distribute(problem: _Problem, edges: Edges, beliefs: Array) -> tuple[Array, Array, Array | None]:
    """The downward pass of sum-product. Gives marginals, transition counts and the edges' group scores.

    The marginals do not overwrite the beliefs. The tally reads those too, and XLA before JAX 0.12.2 would then
    copy the whole table at every step, which makes a chain quadratic.
    """
    schedule = problem.schedule

    def visit(state: tuple[Array, Array, Any], block: Blocks, start: Array) -> tuple[Array, Array, Any]:
        table, tally, scores = state
        kept, has_parent = _read(beliefs, block, start), block.parent_slot[:, None] >= 0
        parent = jnp.where(has_parent, _rows(table, block.parent_slot), 0)
        marginals, tally, score = edges.expect(kept, _groups(problem, block), parent, tally)
        marginals = jnp.where(has_parent, marginals, edges.weights(kept))
        # Roots need normalising. For the rest, it stops rounding errors from adding up along a chain.
        marginals *= edge_messages.divide(1, marginals.sum(axis=1, keepdims=True))
        return _write(table, marginals, start), tally, None if score is None else _write(scores, score, start)

    shape = (schedule.num_slots, len(problem.log_initial))
    scores = jnp.zeros(shape, beliefs.dtype) if edge_messages.is_weighted(problem.group) else None
    state = (jnp.zeros_like(beliefs), float64_sums.zeros(*problem.log_transition.shape), scores)
    table, tally, scores = _sweep(schedule, visit, state, downward=True)
    return table, edges.counts(tally), scores


def _expect(problem: _Problem, edges: Edges) -> Posterior:
    """Both passes, then what the roots add to the evidence, the counts and the group scores."""
    slot, roots = problem.schedule.slot, problem.schedule.roots
    beliefs, shifts = _collect(problem, edges.send, edges.keep)
    table, transition_counts, scores = _distribute(problem, edges, beliefs)

    group = None if problem.group is None else _rows(problem.group, roots)
    at_roots = jnp.where((roots < len(slot))[:, None], _rows(table, _rows(slot, roots)), 0)
    root_counts = edge_messages.add_counts(float64_sums.zeros(*problem.log_initial.shape), at_roots, group)
    # A belief's largest weight is 1, so a root's largest marginal is 1 / (the sum of its weights).
    largest = at_roots.max(axis=1)
    evidence = _rows(shifts, slot).at[roots].add(jnp.where(largest == 0, 0, -jnp.log(largest)), mode="drop")
    if scores is not None:
        root_scores = edge_messages.score_groups(problem.log_initial, at_roots, group)
        scores = _rows(scores, slot).at[roots].set(root_scores, mode="drop")
    root_counts = float64_sums.rounded(root_counts, table.dtype)
    return Posterior(evidence.sum(), evidence, _rows(table, slot), root_counts, transition_counts, scores)


def _label(problem: _Problem, beliefs: Array, choose: Callable[[Array, Array], Array]) -> Array:
    """The downward pass that fixes each node's state, given its parent's."""
    schedule, edges = problem.schedule, LogEdges(problem.log_transition)

    def visit(states: Array, block: Blocks, start: Array) -> Array:
        has_parent = block.parent_slot >= 0
        parent = jnp.where(has_parent, _rows(states, block.parent_slot), 0)
        prior = jnp.where(has_parent[:, None], edges.given(parent, _groups(problem, block)), 0)
        logits = prior + _read(beliefs, block, start)
        possible = (parent >= 0) & (logits.max(axis=1) > -jnp.inf)
        return _write(states, jnp.where(possible, choose(logits, block.node), -1), start)

    states = _sweep(schedule, visit, jnp.zeros(schedule.num_slots, jnp.int32), downward=True)
    return _rows(states, schedule.slot)


def _draw(logits: Array, uniforms: Array) -> Array:
    """Inverse-CDF draws that never pick an impossible state, however the running sums round."""
    weights = edge_messages.exp_centred(logits)
    up_to = jnp.triu(jnp.ones((logits.shape[1],) * 2, logits.dtype))  # a product is faster than `cumsum`
    cumulative = jnp.where(weights > 0, jnp.matmul(weights, up_to, precision="highest"), 0)
    return lax.argmax(cumulative > (uniforms * cumulative.max(axis=1))[:, None], 1, jnp.int32)


def _sweep[State](
    schedule: Schedule, visit: Callable[[State, Blocks, Array], State], state: State, downward: bool = False
) -> State:
    """Fold `visit(state, block, first slot)` over the blocks, from the leaves or from the roots.

    XLA's CPU backend compiles a loop of at most 8 small kernels into one. That more than halves the time
    for a chain, so keep out of `visit` whatever can be done before or after.
    """
    if schedule.num_nodes == 0:
        return state
    loops, first = [], 0
    for blocks in schedule.phases:
        loops.append((blocks, first + blocks.node.shape[1] * jnp.arange(len(blocks.node), dtype=jnp.int32)))
        first += blocks.node.size

    def step(state: State, item: Any) -> tuple[State, None]:
        return visit(state, *item), None

    for items in reversed(loops) if downward else loops:
        state, _ = lax.scan(step, state, items, reverse=downward)
    return state


def _groups(problem: _Problem, block: Blocks) -> Array | None:
    return None if problem.group is None else _rows(problem.group, block.node)


def _rows(array: Array, rows: Array) -> Array:
    """Rows by index. The indices of padding and of a root's parent read some other row, to no effect."""
    if len(array) == 0:  # an empty forest still has one block of padding
        return jnp.zeros((len(rows), *array.shape[1:]), array.dtype)
    return array.at[rows].get(mode="clip", wrap_negative_indices=False)


def _read(array: Array, block: Blocks, start: Array) -> Array:
    return lax.dynamic_slice_in_dim(array, start, len(block.node), allow_negative_indices=False)


def _write(array: Array, values: Array, start: Array) -> Array:
    return lax.dynamic_update_slice_in_dim(array, values, start, 0, allow_negative_indices=False)

"""`proportions`: the one function of many assignments at once that the rules understand."""

from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
from jax import Array


def proportions(assignments: Any, group: Any, num_groups: int, num_values: int) -> Array:
    """For each group, the share of its assignments with each value: the z-bar of supervised LDA.

    Gives (group, value). A group without assignments has equal shares.
    """
    if jnp.ndim(assignments) != 1 or jnp.shape(group) != jnp.shape(assignments):
        raise ValueError("proportions needs a flat array of assignments, and a group for each.")
    return ppl_proportions(assignments, group, num_groups, num_values)


@partial(jax.jit, static_argnums=(2, 3))
def ppl_proportions(assignments: Array, group: Array, num_groups: int, num_values: int) -> Array:
    return shares(jnp.zeros((num_groups, num_values)).at[group, assignments].add(1))


def shares(counts: Array) -> Array:
    totals = counts.sum(axis=-1, keepdims=True)
    return jnp.where(totals > 0, counts / jnp.where(totals > 0, totals, 1), 1 / counts.shape[-1])

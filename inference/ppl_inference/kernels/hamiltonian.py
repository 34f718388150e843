"""Hamiltonian steps on (row, coordinate) arrays, and their tuning.

Within Gibbs the target is a conditional, which is often far narrower than the draws. So the metric comes from
the mean squared gradient, which estimates the conditional's precision, and not from the draws' variance.
"""

from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax
from numpyro.infer import hmc_util

from ppl_inference.kernels import streams

_LEAPFROGS = 6
_MAX_DEPTH = 6
_PROBE = 0.01
_TARGET_ACCEPTANCE = 0.8


class Tuning(NamedTuple):
    log_step: Array  # (row, 1)
    precision: Array
    seen_sweeps: Array


type LogDensity = Callable[[Array], Array]


def first_tuning(position: np.ndarray, gradient: Callable[[np.ndarray], Any]) -> Tuning:
    """From Hutchinson's estimate of each coordinate's curvature. Differences spare compiling a second derivative."""
    shifts = _PROBE * np.random.default_rng(0).choice(np.array([-1, 1], position.dtype), (8, *position.shape))
    changes = np.array([gradient(position + shift) for shift in shifts]) - np.asarray(gradient(position))
    curvature = np.nan_to_num(np.abs(changes).mean(axis=0) / _PROBE, nan=1, posinf=1)
    log_step = np.full((len(position), 1), -0.25 * np.log(position.shape[1]) - 0.3, position.dtype)
    return jax.device_put(Tuning(log_step, np.maximum(curvature, 1e-2), np.zeros((), position.dtype)))


def retuned(tuning: Tuning, gradient: Array, acceptance: Array, adapt: Any) -> Tuning:
    # Far from the typical set a gradient says more of the distance than of the curvature: cap it.
    seen = jnp.minimum(jnp.nan_to_num(gradient**2), 9 * tuning.precision)
    precision = jnp.maximum(tuning.precision + (seen - tuning.precision) / 20, 1e-6)
    change = (jnp.nan_to_num(acceptance)[:, None] - _TARGET_ACCEPTANCE) * 2 / jnp.sqrt(tuning.seen_sweeps + 2)
    new = Tuning(tuning.log_step + change, precision, tuning.seen_sweeps + 1)
    return jax.tree.map(lambda a, b: jnp.where(adapt, a, b), new, tuning)


def nuts(
    stream: Array, position: Array, log_density: LogDensity, tuning: Tuning
) -> tuple[Array, Array, Array]:
    """One NUTS step on a single row. Gives the new position, the first gradient and the acceptance rate."""
    # NumPyro splits its key in many places, and the default generator compiles fastest.
    momentum_key, tree_key = (
        jax.random.wrap_key_data(streams.inner(stream, n), impl="threefry2x32") for n in range(2)
    )
    kinetic, inverse_mass = hmc_util.euclidean_kinetic_energy, 1 / tuning.precision[0]
    start, leapfrog = hmc_util.velocity_verlet(lambda x: -log_density(x[None])[0], kinetic)
    momentum = jax.random.normal(momentum_key, inverse_mass.shape, position.dtype) * jnp.sqrt(
        tuning.precision[0]
    )
    state = start(position[0], momentum)
    step = jnp.exp(tuning.log_step[0, 0])
    tree = hmc_util.build_tree(
        leapfrog, kinetic, state, inverse_mass, step, tree_key, max_tree_depth=_MAX_DEPTH
    )
    return tree.z_proposal[None], state.z_grad[None], (tree.sum_accept_probs / tree.num_proposals)[None]


def by_rows(
    stream: Array, position: Array, log_density: LogDensity, tuning: Tuning
) -> tuple[Array, Array, Array]:
    """One HMC step for each of many independent rows, each with its own test. Results as for `nuts`."""
    uniforms = streams.uniform(stream, (len(position), position.shape[1] + 2), position.dtype)
    step = jnp.exp(tuning.log_step) * (0.5 + 0.7 * uniforms[:, :1]) * lax.rsqrt(tuning.precision)
    momentum = streams.normal(uniforms[:, 2:])

    def leapfrog(state: tuple[Array, Array, Array], number: Array) -> Any:
        x, r, gradient = state
        size = jnp.where(number == 0, 0, step)  # round 0 only evaluates, so the density is compiled once
        r = r + size * gradient / 2
        x = x + size * r
        value, pull_back = jax.vjp(log_density, x)
        (gradient,) = pull_back(jnp.ones_like(value))
        return (x, r + size * gradient / 2, gradient), value

    start = (position, momentum, jnp.zeros_like(position))
    (end, last_momentum, gradient), values = lax.scan(leapfrog, start, jnp.arange(_LEAPFROGS + 1))
    gain = values[-1] - values[0] + ((momentum**2).sum(axis=1) - (last_momentum**2).sum(axis=1)) / 2
    acceptance = jnp.where(jnp.isnan(gain), 0, jnp.exp(jnp.minimum(gain, 0)))
    accepted = uniforms[:, 1] < acceptance
    gradient = jnp.where(accepted[:, None], gradient, jnp.sqrt(tuning.precision))
    return jnp.where(accepted[:, None], end, position), gradient, acceptance

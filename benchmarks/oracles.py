"""Held-out scores from samplers that share nothing with the engine."""

from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
import numpyro
import numpyro.distributions as dist
from numpyro import handlers
from scipy.special import logsumexp, softmax

type Arrays = Mapping[str, np.ndarray]

_DRAWS_A_CALL = 10_000


class Answer(NamedTuple):
    """By unit: the log probability of the hidden elements, each given all that is seen, and that of everything."""

    hidden: np.ndarray
    whole: np.ndarray


class _Held(numpyro.primitives.Messenger):
    """Fixes sites at values, or for a discrete one draws from beliefs. What is NaN is drawn from the prior."""

    def __init__(self, fixed: Arrays) -> None:
        super().__init__()
        self.fixed = fixed

    def process_message(self, message: dict[str, Any]) -> None:
        if message["type"] not in ("sample", "param"):
            return
        if message["name"] not in self.fixed:
            if message["type"] == "sample" and not message["is_observed"]:
                message["value"] = _draw(message["fn"])
            return
        value, fn = self.fixed[message["name"]], message["fn"]
        is_new = np.isnan(value)
        if message["type"] == "sample" and fn.support.is_discrete:
            known = jax.random.categorical(numpyro.prng_key(), jnp.log(np.nan_to_num(value, nan=1)))
            value, is_new = known.reshape(fn.shape()), is_new[:, 0].reshape(fn.shape())
        drawn = _draw(fn) if is_new.any() else 0
        message["value"] = jnp.where(is_new, drawn, value)


def _draw(fn: Any) -> Any:
    """NumPy draws gammas twenty times as fast as JAX does."""
    base = fn
    while isinstance(base, dist.ExpandedDistribution | dist.Independent):
        base = base.base_dist
    if not isinstance(base, dist.Dirichlet):
        return fn.sample(numpyro.prng_key())

    def dirichlet(seeds: np.ndarray, shapes: np.ndarray) -> np.ndarray:
        """In logs, since all the gammas of a row may underflow."""
        rng, prior = np.random.default_rng(np.ravel(seeds)[:4]), np.asarray(shapes, float)
        with np.errstate(divide="ignore"):
            logs = np.log(rng.standard_gamma(prior + 1)) - rng.standard_exponential(prior.shape) / prior
        return softmax(logs, axis=-1).astype(shapes.dtype)

    shapes, seeds = jnp.broadcast_to(base.concentration, fn.shape()), jax.random.bits(numpyro.prng_key())
    result = jax.ShapeDtypeStruct(shapes.shape, shapes.dtype)
    return jax.pure_callback(dirichlet, result, seeds, shapes, vmap_method="broadcast_all")


def by_weighting(
    model: Callable[[], Any], fixed: Arrays, units: Arrays, hidden: Arrays, num_draws: int, seed: int = 0
) -> Answer:
    """Runs the NumPyro function itself, drawing every unknown from its prior, and weights the draws by the data.

    That suits units of a few observations. `units` gives the unit of each element of each observed site.
    """
    num_units = 1 + max(unit.max() for unit in units.values())

    def one(key: jax.Array) -> tuple[Any, Any, list[Any]]:
        with handlers.seed(rng_seed=key), _Held(fixed):
            sites = handlers.trace(
                handlers.block(model, lambda message: message["type"] == "plate")
            ).get_trace()
        seen, whole, asked = jnp.zeros(num_units), jnp.zeros(num_units), []
        for name, unit in units.items():
            logs = sites[name]["fn"].log_prob(sites[name]["value"]).ravel()
            logs = logs if sites[name]["scale"] is None else logs * sites[name]["scale"]
            is_hidden = hidden.get(name, np.zeros(len(unit), bool))
            seen, whole = seen.at[unit].add(jnp.where(is_hidden, 0, logs)), whole.at[unit].add(logs)
            asked.append(logs[is_hidden])
        return seen, whole, asked

    run, sums = jax.jit(jax.vmap(one)), []
    owner = np.concatenate(
        [unit[hidden.get(name, np.zeros(len(unit), bool))] for name, unit in units.items()]
    )
    with numpyro.validation_enabled(False):
        for key in jax.random.split(jax.random.key(seed), max(num_draws // _DRAWS_A_CALL, 1)):
            seen, whole, asked = jax.device_get(run(jax.random.split(key, _DRAWS_A_CALL)))
            parts = (seen, whole, seen[:, owner] + np.concatenate(asked, axis=1))
            sums.append([logsumexp(part.astype(float), axis=0) for part in parts])
    seen, whole, joint = (logsumexp(part, axis=0) for part in zip(*sums))
    each = joint - seen[owner]
    return Answer(np.bincount(owner, each, num_units), whole - np.log(len(sums) * _DRAWS_A_CALL))


def plsa_shares(
    likelihood: np.ndarray, thread: np.ndarray, num_threads: int, num_steps: int = 1000
) -> np.ndarray:
    """Each thread's likeliest shares by EM, from its tokens' likelihoods (token, topic)."""
    shares = np.ones((num_threads, likelihood.shape[1]))
    for _ in range(num_steps):
        weights, shares = shares[thread] * likelihood, np.full(shares.shape, 1e-6)
        np.add.at(shares, thread, weights / weights.sum(axis=1, keepdims=True))
        shares /= shares.sum(axis=1, keepdims=True)
    return shares


def lda_shares(
    likelihood: np.ndarray, thread: np.ndarray, alpha: np.ndarray, num_sweeps: int, seed: int = 0
) -> np.ndarray:
    """Each thread's posterior mean shares by collapsed Gibbs sampling, from its tokens' likelihoods (token, topic).

    `alpha` is (thread, topic). All threads take their first token's turn together, then their second's, and so on.
    """
    rng, lengths = np.random.default_rng(seed), np.bincount(thread, minlength=len(alpha))
    starts, mass, total = np.cumsum(lengths) - lengths, alpha.astype(float), np.zeros(alpha.shape)
    turns, topic = (
        [np.flatnonzero(lengths > turn) for turn in range(lengths.max())],
        np.zeros(len(thread), int),
    )
    for sweep in range(num_sweeps):
        for turn, rows in enumerate(turns):
            tokens = starts[rows] + turn
            mass[rows, topic[tokens]] -= sweep > 0
            running = (mass[rows] * likelihood[tokens]).cumsum(axis=1)
            topic[tokens] = (running < rng.random((len(rows), 1)) * running[:, -1:]).sum(axis=1)
            mass[rows, topic[tokens]] += 1
        total += mass * (sweep >= num_sweeps // 10)
    return total / total.sum(axis=1, keepdims=True)

"""Exact posteriors of tiny models, from NumPyro's own densities and nothing of the engine."""

import itertools

import jax
import jax.numpy as jnp
import numpy as np
import numpyro
import numpyro.distributions as dist
from numpyro import handlers
from scipy.special import gammaln, logsumexp


def prototype(model):
    def stand_in(site):
        return np.zeros(site["fn"].shape(), int if site["fn"].support.is_discrete else float)

    sites = handlers.trace(
        handlers.substitute(
            model,
            substitute_fn=lambda s: stand_in(s) if s["type"] == "sample" and not s["is_observed"] else None,
        )
    ).get_trace()
    return {name: site for name, site in sites.items() if site["type"] == "sample"}


def _base(fn):
    return _base(fn.base_dist) if hasattr(fn, "base_dist") else fn


def _num_values(site):
    base = _base(site["fn"])
    return base.num_states if hasattr(base, "num_states") else len(base.enumerate_support(False))


@numpyro.validation_enabled(False)  # NumPyro itself refuses a structural zero
def enumerated(model):
    """Every joint value of the discrete latents, and its log joint with the tables integrated out.

    A table's counts are the derivative of the other sites' log density by the table's logs.
    """
    sites = prototype(model)
    free = {name: site for name, site in sites.items() if not site["is_observed"]}
    tables = {n: s for n, s in free.items() if isinstance(_base(s["fn"]), dist.Dirichlet | dist.Beta)}
    latents = {name: site for name, site in free.items() if name not in tables}
    ranges = [range(_num_values(site)) for site in latents.values() for _ in range(site["value"].size)]
    flat = np.array(list(itertools.product(*ranges)))
    pieces = np.split(flat, np.cumsum([site["value"].size for site in latents.values()])[:-1], axis=1)
    values = {n: piece.reshape(-1, *s["value"].shape) for (n, s), piece in zip(latents.items(), pieces)}

    def others(point, choice):
        found = handlers.trace(handlers.substitute(model, {**point, **choice})).get_trace()
        own = [s for name, s in found.items() if s["type"] == "sample" and name not in tables]
        return sum(
            jnp.sum(s["fn"].log_prob(s["value"]) * (1 if s["scale"] is None else s["scale"])) for s in own
        )

    slopes = jax.jit(jax.vmap(jax.value_and_grad(others), (None, 0)))
    is_beta = {name: isinstance(_base(site["fn"]), dist.Beta) for name, site in tables.items()}

    def at(chance):
        shapes = {name: site["value"].shape for name, site in tables.items()}
        point = {n: jnp.full(shape, chance if is_beta[n] else 1 / shape[-1]) for n, shape in shapes.items()}
        return jax.device_get(slopes(point, values))

    (total, half), (_, quarter) = at(0.5), at(0.25)
    total = total.astype(float)
    for name, site in tables.items():
        base = _base(site["fn"])
        if is_beta[name]:  # the slope is ones / p - zeros / (1 - p)
            ones = (3 * quarter[name] - 2 * half[name]) / 8
            counts = np.stack([ones - half[name] / 2, ones], axis=-1)
            prior = np.stack(np.broadcast_arrays(base.concentration0, base.concentration1), axis=-1)
        else:
            counts, prior = half[name] / half[name].shape[-1], np.asarray(base.concentration)
        counts = counts.round(4).astype(float)
        prior = np.broadcast_to(prior, counts.shape[1:]).astype(float)
        with np.errstate(invalid="ignore"):
            cells = np.where(counts > 0, gammaln(prior + counts) - gammaln(prior), 0).sum(axis=-1)
        rows = cells - gammaln(prior.sum(-1) + counts.sum(-1)) + gammaln(prior.sum(-1))
        total += (rows + counts.sum(-1) * np.log(counts.shape[-1])).reshape(len(flat), -1).sum(axis=1)
    return values, total


def rows(values, draws):
    """Which of the enumerated values each draw is."""

    def keys(arrays):
        flat = np.concatenate(
            [np.asarray(arrays[name]).reshape(len(arrays[name]), -1) for name in values], axis=1
        )
        return flat.astype(np.int64) @ 4 ** np.arange(flat.shape[1])[::-1]

    return np.searchsorted(keys(values), keys(draws))


def distance(values, log_joint, draws):
    """Total variation between the exact posterior and the frequencies of the draws."""
    frequencies = np.bincount(rows(values, draws), minlength=len(log_joint))
    return np.abs(frequencies / frequencies.sum() - np.exp(log_joint - logsumexp(log_joint))).sum() / 2

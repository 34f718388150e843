"""Exact steps on the coordinates behind a wide table of softmax rows.

Given an auxiliary Gamma(row total, sum of exp(logits)) variable for each row, the counts are independent Poisson
draws. So the table falls apart by columns, and each has its own few coordinates and its own Metropolis test.

Positions are (group, coordinate, column), and logits and counts are (group, row, column). Groups share nothing. A
normal approximation shapes every proposal, and the true density decides. It depends on the counts and never on the
positions that move, and one small eigendecomposition serves all the columns of a group.

Every step takes `heat`, which is 1 to sample. At 0 it has no noise and only goes uphill, so it finds the mode.
"""

from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jax import Array, lax

from ppl_inference.kernels import dirichlet, streams

# This stands for the log of 0, whose differences would be NaN.
_LOWEST = -1e4
_MIN_PRECISION = 1e-3
# A cell's count is taken to tell its own rate once it is well above this.
_SHRINKAGE = 3.0
_STEPS = (0.35, 0.85)
_TARGET_ACCEPTANCE = 0.6


class Model(NamedTuple):
    """`terms` gives the logits at a position, and the log prior by (group, column)."""

    terms: Callable[[Array], tuple[Array, Array]]
    # Roughly where the prior is, and by (group, coordinate, 1) how wide.
    centre: Array
    scales: Array


class Tuning(NamedTuple):
    """The logs of factors of at most 1, which shorten the steps wherever the approximation is poor."""

    columns: Array  # (group, 1, column)
    offsets: Array  # (group, 1, 1)


class _Approximation(NamedTuple):
    """The prior as a normal and the logits as linear, each with the same slopes in all columns.

    Let a column's counts be spread over the rows like those of the whole group, and number `n`. Its posterior
    precision is then `root @ axes @ diag(1 + n * gains) @ axes.T @ root`.
    """

    root: Array  # the square root of the prior's precision
    inverse_root: Array
    log_determinant: Array  # of `root`
    axes: Array
    gains: Array
    loadings: Array  # (group, row, coordinate)
    # At the model's centre: the logits, and the gradient of the log prior.
    logits: Array
    pull: Array


def _times(matrices: Array, columns: Array) -> Array:
    return (
        matrices * columns if matrices.shape[-1] == 1 else jnp.matmul(matrices, columns, precision="highest")
    )


def _sum(array: Array) -> Array:
    return array.sum(axis=(1, 2), keepdims=True)


def _shares(counts: Array) -> Array:
    return counts.sum(axis=2, keepdims=True) / jnp.maximum(_sum(counts), 1e-20)


def _prior_gradient(model: Model, position: Array) -> Array:
    return jax.grad(lambda x: model.terms(x)[1].sum())(position)


def _approximate(model: Model, counts: Array) -> _Approximation:
    """Each of the first columns is probed along another coordinate, so that one pass gives a whole matrix.

    The prior's precision is a difference of gradients, which also suits a prior with a kink, such as Laplace's.
    """
    centre, (_, size, width) = model.centre, model.centre.shape
    places = jnp.arange(-(-size // width) * width).reshape(-1, 1, width)

    def probed(place: Array) -> tuple[Array, ...]:
        probe = jnp.broadcast_to((jnp.arange(size)[:, None] == place).astype(centre.dtype), centre.shape)
        logits, slopes = jax.jvp(lambda x: model.terms(x)[0], (centre,), (probe,))
        above, below = (_prior_gradient(model, centre + side * model.scales * probe) for side in (2, -2))
        return slopes[..., :size], (below - above)[..., :size], logits

    def matrices(pieces: Array) -> Array:
        return jnp.nan_to_num(jnp.concatenate(list(pieces), axis=-1)[..., :size], posinf=0, neginf=0)

    # One pass is enough unless the table is narrow. A batch of one would slow XLA's cumulative sums tenfold.
    passes = jax.vmap(probed)(places) if size > width else [array[None] for array in probed(places[0])]
    slopes, curvatures, logits = passes
    # At a kink, the gradient itself would be that of one side.
    pull = sum(_prior_gradient(model, centre + side * model.scales) for side in (1, -1)) / 2
    loadings = matrices(slopes)
    precisions, directions = jnp.linalg.eigh(matrices(curvatures) / (4 * model.scales.mT))
    roots = jnp.sqrt(jnp.maximum(precisions, _MIN_PRECISION))[:, None]
    root, inverse_root = (_times(directions * scale, directions.mT) for scale in (roots, 1 / roots))
    seen = _times(jnp.sqrt(_shares(counts)) * loadings, inverse_root)
    gains, axes = jnp.linalg.eigh(_times(seen.mT, seen))
    at_centre = (jnp.maximum(logits[0], _LOWEST), jnp.nan_to_num(pull, posinf=0, neginf=0))
    return _Approximation(
        root, inverse_root, _sum(jnp.log(roots)), axes, jnp.maximum(gains, 0)[..., None], loadings, *at_centre
    )


def _evaluate(model: Model, position: Array) -> tuple[Array, Array]:
    logits, log_prior = model.terms(position)
    return jnp.maximum(logits, _LOWEST), log_prior[:, None]


def _log_exposures(stream: Array, counts: Array, log_norms: Array, heat: Array) -> Array:
    """The logs of the auxiliary variables. With them added, logits are the logs of Poisson rates."""
    totals = counts.sum(axis=2).ravel()
    drawn = jnp.where(heat > 0, dirichlet.log_gamma(stream, totals, len(totals))[:-1], jnp.log(totals))
    return jnp.maximum(drawn, _LOWEST).reshape(log_norms.shape) - log_norms


def _likelihood_gain(counts: Array, old: Array, new: Array) -> Array:
    """By column, between two arrays of log rates. Subtracting cell by cell keeps large counts precise."""
    return (counts * (new - old) - (jnp.exp(new) - jnp.exp(old))).sum(axis=1, keepdims=True)


def accepts(uniform: Array, gain: Array, heat: Array) -> Array:
    return gain > heat * jnp.log1p(-uniform)


def acceptance(gain: Array) -> Array:
    return jnp.where(jnp.isnan(gain), 0, jnp.exp(jnp.minimum(gain, 0)))


def first_tuning(groups: int, width: int) -> Tuning:
    return Tuning(jnp.zeros((groups, 1, width)), jnp.zeros((groups, 1, 1)))


def step(
    stream: Array,
    position: Array,
    model: Model,
    counts: Array,
    tuning: Tuning,
    rate: Any,
    heat: Any,
    leapfrogs: Any,
) -> tuple[Array, Tuning]:
    """A shift of all columns together, and then HMC on each. The tuning adapts at `rate`."""
    normal = _approximate(model, counts)
    position, log_norms, shift_gain = _shift(stream, position, model, counts, normal, tuning.offsets, heat)
    exposures = _log_exposures(streams.inner(stream, 2), counts, log_norms, heat)
    position, gain = _hamiltonian(
        streams.inner(stream, 1), position, model, counts, exposures, normal, tuning.columns, heat, leapfrogs
    )
    retuned = (
        jnp.clip(old + rate * (acceptance(new) - _TARGET_ACCEPTANCE), -12, 0)
        for old, new in zip(tuning, (gain, shift_gain))
    )
    return position, Tuning(*retuned)


def _shift(
    stream: Array,
    position: Array,
    model: Model,
    counts: Array,
    normal: _Approximation,
    log_step: Array,
    heat: Array,
) -> tuple[Array, Array, Array]:
    """Move the coordinates' means over the columns, which a softmax cannot see and the auxiliary variables pin.

    It is a Langevin proposal under the prior, and at a step of 1 an exact draw if that is normal. Gives the
    position, the log of its rows' normalisers, and the log of the Metropolis ratio.
    """
    groups, size, width = position.shape
    uniforms, scale = streams.uniform(stream, (groups, size + 2, 1)), normal.inverse_root / width**0.5
    pace = jnp.exp(log_step) * jnp.where(heat > 0, 1, 1 - uniforms[:, 1:2])
    spread = pace * (2 - pace)

    def visit(at: Array) -> tuple[Array, Array, Array]:
        gradient = _prior_gradient(model, at)
        return *_evaluate(model, at), pace * _times(scale, gradient.sum(axis=2, keepdims=True))

    logits, log_prior, drift = visit(position)
    move = drift + heat * jnp.sqrt(spread) * streams.normal(uniforms[:, 2:])
    proposal = position + _times(scale, move)
    new_logits, new_prior, new_drift = visit(proposal)
    # What the softmax does see of the change is taken apart from the rest, or rounding would drown it.
    log_norms = jax.nn.logsumexp(logits, axis=2, keepdims=True)
    chances, change = jnp.exp(logits - log_norms), new_logits - logits
    common = (chances * change).sum(axis=2, keepdims=True)
    rest = jnp.log1p((chances * jnp.expm1(change - common)).sum(axis=2, keepdims=True))
    gain = _sum(counts * (change - common - rest)) + _sum(new_prior - log_prior)
    gain += heat * _sum((move - drift) ** 2 - (move + new_drift) ** 2) / (2 * spread)
    accepted = accepts(uniforms[:, :1], gain, heat)
    return jnp.where(accepted, proposal, position), log_norms + jnp.where(accepted, common + rest, 0), gain


def _hamiltonian(
    stream: Array,
    position: Array,
    model: Model,
    counts: Array,
    exposures: Array,
    normal: _Approximation,
    log_step: Array,
    heat: Array,
    leapfrogs: Any,
) -> tuple[Array, Array]:
    """The new positions, and the log of each column's Metropolis ratio."""
    groups, size, width = position.shape
    uniforms = streams.uniform(stream, (groups, size + 2, width))

    def visit(at: Array) -> tuple[Array, Array, Array]:
        (logits, log_prior), pull_back = jax.vjp(lambda x: _evaluate(model, x), at)
        log_rates = logits + exposures
        return log_rates, log_prior, pull_back((counts - jnp.exp(log_rates), jnp.ones_like(log_prior)))[0]

    log_rates, log_prior, gradient = visit(position)
    # A column that crowds into one row is stiffer than its total says. So is one far above its counts, but only
    # the search for the mode may look at that.
    expected = jnp.where(heat > 0, counts, jnp.maximum(counts, jnp.exp(log_rates)))
    crowded = jnp.maximum(jnp.sqrt(expected) - 1, 0) ** 2 / jnp.maximum(_shares(counts), 1e-20)
    stiffness = 1 + jnp.maximum(expected.sum(axis=1, keepdims=True), crowded.max(axis=1, keepdims=True))
    shortest = heat * _STEPS[0]
    pace = jnp.exp(log_step) * (shortest + (_STEPS[1] - shortest) * uniforms[:, 1:2])
    steps, basis = pace * lax.rsqrt(1 + stiffness * normal.gains), _times(normal.inverse_root, normal.axes)

    def leapfrog(_: Array, state: tuple[Array, ...]) -> tuple[Array, ...]:
        at, momentum, kick, *_rest = state
        at = at + _times(basis, steps * (momentum + kick))
        new_rates, new_prior, new_gradient = visit(at)
        new_kick = steps * _times(basis.mT, new_gradient) / 2
        return at, momentum + kick + new_kick, new_kick, new_rates, new_prior

    momentum = heat * streams.normal(uniforms[:, 2:])
    start = (position, momentum, steps * _times(basis.mT, gradient) / 2, log_rates, log_prior)
    end, last_momentum, _, new_rates, new_prior = lax.fori_loop(0, leapfrogs, leapfrog, start)
    gain = _likelihood_gain(counts, log_rates, new_rates) + (new_prior - log_prior)
    gain += heat * (momentum**2 - last_momentum**2).sum(axis=1, keepdims=True) / 2
    return jnp.where(accepts(uniforms[:, :1], gain, heat), end, position), gain


def carried(
    stream: Array, position: Array, old: Model, new: Model, counts: Array, heat: Array
) -> tuple[Array, Array]:
    """The position that stands under the `new` model where this one stands under the `old`, and the log ratio.

    Each column keeps its whitened distance from its approximate posterior mean. So a column without counts follows
    its prior, and one with many keeps its logits: a partially non-centred form (Papaspiliopoulos, Roberts and
    Sköld 2007). The ratio includes the map's Jacobian, so at the mode it is that of Laplace's approximations.
    """
    logits, log_prior = _evaluate(old, position)
    exposures = _log_exposures(stream, counts, jax.nn.logsumexp(logits, axis=2, keepdims=True), heat)
    totals = counts.sum(axis=1, keepdims=True)
    weights = totals * _shares(counts)
    # The likelihood is expanded around rates between the counts and an even spread of them.
    rates = weights * (counts + _SHRINKAGE) / (weights + _SHRINKAGE)
    evidence = weights * (jnp.log(jnp.maximum(rates, 1e-30)) - exposures) + counts - rates

    def posterior(normal: _Approximation) -> tuple[Array, Array]:
        """Along the axes: the square root of the precision, and the mean."""
        pull = normal.pull + _times(normal.loadings.mT, evidence - weights * normal.logits)
        precision = 1 + totals * normal.gains
        return jnp.sqrt(precision), _times(_times(normal.axes.mT, normal.inverse_root), pull) / precision

    before, after = (_approximate(model, counts) for model in (old, new))
    (root, mean), (new_root, new_mean) = posterior(before), posterior(after)
    # Rotations act on the changes alone, since their rounding would otherwise add up over millions of columns.
    white = _times(before.root, position - old.centre)
    white += _times(before.axes, (root - 1) * _times(before.axes.mT, white) - root * mean)
    white += _times(after.axes, (1 / new_root - 1) * _times(after.axes.mT, white) + new_mean)
    moved = new.centre + _times(after.inverse_root, white)
    new_logits, new_prior = _evaluate(new, moved)
    gain = _likelihood_gain(counts, logits + exposures, new_logits + exposures) + (new_prior - log_prior)
    gain += jnp.log(root / new_root).sum(axis=1, keepdims=True)
    return moved, (gain + (before.log_determinant - after.log_determinant)).sum()

"""Starting values for super-topics: latents that only pick the shares from which a topic is drawn."""

import jax
import numpy as np

from ppl_inference.updates.nested_swaps import NestedSwap
from ppl_inference.updates.sweep import Sweep

_STARTS, _STEPS, _SMOOTHING = 6, 60, 0.01


def group_topics(work: Sweep, nested: NestedSwap, rng: np.random.Generator) -> None:
    """Give all of a row's tokens of one topic the same label, from the groups of topics that occur together.

    A topic's tokens come in bursts, so it weighs as the log of their number.
    """
    (rows, labels, width), topic = nested.shape, np.asarray(work.latents[nested.below])
    weights = np.log1p(np.bincount(nested.row * width + topic, minlength=rows * width), dtype=np.float32)
    runs = (_factorised(weights.reshape(rows, width), labels, rng) for _ in range(_STARTS))
    _, shares, groups = max(runs, key=lambda run: run[0])
    sums = (shares[:, None] * groups.T).cumsum(axis=2)
    label = (sums[..., :-1] <= sums[..., -1:] * rng.random((rows, width, 1))).sum(axis=2, dtype=np.int32)
    work.set_latent(nested.sites[0], jax.device_put(label[nested.row, topic]))


def _factorised(
    weights: np.ndarray, size: int, rng: np.random.Generator
) -> tuple[float, np.ndarray, np.ndarray]:
    """By EM: the log-likelihood, each row's shares of the groups, and each group's shares of the columns."""
    shares = np.ones((len(weights), size), np.float32)
    groups = rng.standard_exponential((size, weights.shape[1]), np.float32) * (weights.sum(axis=0) + 1)
    for _ in range(_STEPS):
        ratios = weights / (shares @ groups)
        updated = (shares * (ratios @ groups.T) + _SMOOTHING, groups * (shares.T @ ratios) + _SMOOTHING)
        shares, groups = (part / part.sum(axis=1, keepdims=True) for part in updated)
    return float((weights * np.log(shares @ groups)).sum()), shares, groups

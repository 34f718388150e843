"""Statistics of quantities recorded at every sweep."""

import numpy as np

MIN_DRAWS = 4  # for ArviZ
ROUNDING = 3e-7  # of float32, as a share of the value


def varies(values: np.ndarray) -> np.ndarray:
    """Of (chain, draw, ...): by more than rounding."""
    return np.ptp(values, axis=(0, 1)) > ROUNDING * np.abs(values).max(axis=(0, 1))


def ess(values: np.ndarray) -> float | None:
    """The median of `each_ess`, over those entries of (chain, draw, entry) that vary."""
    moving = values[..., varies(values)]
    return None if values.shape[1] < MIN_DRAWS or not moving.size else float(np.median(each_ess(moving)))


def each_ess(values: np.ndarray) -> np.ndarray:
    """The bulk effective sample size of each entry of (chain, draw, entry)."""
    from arviz_stats.base import array_stats

    with np.errstate(divide="ignore", invalid="ignore"):
        return np.nan_to_num(array_stats.ess(values, chain_axis=0, draw_axis=1))


def rhat(values: np.ndarray) -> np.ndarray:
    """Rank-normalised and split, for each entry of (chain, draw, entry). A lone chain is set against itself."""
    from arviz_stats.base import array_stats

    # ArviZ wants two chains. A copy adds nothing that is not in the chain's two halves.
    values = np.concatenate([values, values]) if len(values) == 1 else values
    with np.errstate(divide="ignore", invalid="ignore"):
        return np.nan_to_num(array_stats.rhat(values, chain_axis=0, draw_axis=1), nan=np.inf, posinf=np.inf)


def change(values: np.ndarray) -> np.ndarray:
    """The mean of the last third of (draw, ...), less that of the first."""
    third = max(len(values) // 3, 1)
    return values[-third:].mean(axis=0) - values[:third].mean(axis=0)


def standardised_change(values: np.ndarray) -> tuple[float, float] | None:
    """`change` in its standard errors, and in standard deviations of one draw; None if constant or too short.

    Both come from the last two thirds, less their trend: drift would otherwise pass for noise and hide itself.
    """
    third = len(values) // 3
    later = values[third:]
    if len(later) < MIN_DRAWS or not varies(values[None]):
        return None
    time = np.arange(len(later))
    noise = later - np.polynomial.Polynomial.fit(time, later, 1)(time)
    effective = max((ess(noise[None, :, None]) or len(later)) * third / len(later), 1)
    deviations = float(change(values) / max(noise.std(), ROUNDING * np.abs(values).max()))
    return deviations * (effective / 2) ** 0.5, deviations

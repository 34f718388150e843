"""Intervals that cover both the choice of test threads and the seed of the fit."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import polars as pl
from scipy import special

_TAILS = (0.025, 0.975)


class Estimates(NamedTuple):
    """One metric, for each row of a comparison."""

    by_seed: Sequence[np.ndarray]  # the score of each fit on all test threads
    value: np.ndarray
    resampled: np.ndarray  # (resample of the threads, row), the same resamples for every row

    def columns(self, name: str, base: int | None = None) -> list[pl.Series]:
        """The value, its standard error and its 95% interval; with `base`, of the paired differences from that row.

        The bootstrap's half-widths and those of a t interval over the seeds add in squares (Zou and Donner 2008).
        """
        seeds = np.array([len(own) for own in self.by_seed])
        value, resampled = self.value, self.resampled
        with np.errstate(
            invalid="ignore", divide="ignore"
        ):  # a model that rules something out scores infinitely badly
            variance = np.array([own.var(ddof=1) / len(own) if len(own) > 1 else 0 for own in self.by_seed])
            noise = variance**2 / np.maximum(seeds - 1, 1)
            if base is not None:
                value, resampled = value - value[base], resampled - resampled[:, [base]]
                variance = np.where(np.arange(len(value)) == base, 0, variance + variance[base])
                noise = noise + noise[base]
            freedom = np.where(variance > 0, variance**2 / noise, 1)  # by Welch's rule
            between = special.stdtrit(freedom, _TAILS[1]) * np.sqrt(variance)
            low, high = np.hypot(np.quantile(resampled, _TAILS, axis=0) - value, between)
            parts = {"": value, "_se": np.sqrt(resampled.var(axis=0, ddof=1) + variance)}
            parts |= {"_low": value - low, "_high": value + high}
        return [pl.Series(name + suffix, values, nan_to_null=True) for suffix, values in parts.items()]

"""Each thread's marginal likelihood at each draw, where that is exact and can stand in for held-out threads."""

import warnings
from typing import NamedTuple

import numpy as np
import xarray as xr

from ppl_inference import Marginal, NotExact
from ppl_models.analysis.axes import threads_of
from ppl_models.prediction.graphs import graph_on
from ppl_models.record.record import Record
from ppl_models.record.schema import Kind

# The draws have seen every thread, and importance sampling must undo that. Where it fails it flatters a model, and
# the larger the model the more. On real text it fails for nearly every thread. Where it works, a few hundred
# draws still put the estimated Pareto k over its limit for up to a quarter of them.
_MAX_BAD_SHARE = 1 / 3
_MIN_DRAWS = 25


class LeftOut(NamedTuple):
    log_likelihood: xr.DataArray  # (chain, draw, thread)
    elpd: np.ndarray  # each thread's expected log predictive density
    bad_k: float  # the share of threads for which that is unreliable


class Unreliable(NotExact):
    def __init__(self, bad_k: float) -> None:
        super().__init__(
            f"leave-one-out is unreliable, with too high a Pareto k for {bad_k:.0%} of threads, "
            "and would favour whichever model is larger"
        )
        self.bad_k = bad_k


def left_out(fit: Record) -> LeftOut:
    """By Pareto-smoothed importance sampling over threads. Raises `NotExact` unless that can be trusted."""
    likelihood = log_likelihood(fit)
    elpd, bad_k = _loo(likelihood.values)
    if bad_k > _MAX_BAD_SHARE:
        raise Unreliable(bad_k)
    return LeftOut(likelihood, elpd, bad_k)


def conditioned_on(fit: Record) -> list[str]:
    """The sites at whose draws the likelihood is taken. Raises `NotExact` for all that the schema can tell."""
    if fit.digest:
        raise NotExact("the fit was saved without its words")
    sites = fit.schema.sites
    needed = [name for name, site in sites.items() if site.kind in (Kind.TABLE, Kind.CONTINUOUS)]
    for name in needed:
        if sites[name].local:
            raise NotExact(f"{name!r} belongs to single threads, and cannot be integrated out exactly")
        if sites[name].sparse:
            raise NotExact(f"{name!r} is too large for its draws to be kept")
        if name not in fit.chain().draws:
            raise NotExact(f"{name!r} is a point estimate, and cross-validation needs draws")
    if not needed:
        raise NotExact("the threads share no unknown site")
    if not fit.has_model:
        raise NotExact(f"it needs the function {fit.name!r}; pass it as model= to load")
    if fit.num_chains * len(fit.chain().draws[needed[0]]) < _MIN_DRAWS:
        raise NotExact("too few draws are kept")
    return needed


def log_likelihood(fit: Record) -> xr.DataArray:
    """(chain, draw, thread), without the threads in which nothing is observed. Raises `NotExact`."""
    needed = conditioned_on(fit)
    graph, units = graph_on(fit, fit.corpus), {}
    for name, site in graph.trace.sites.items():
        if site.observed and site.shape and (threads := threads_of(fit, name)) is not None:
            units[name] = np.repeat(threads, site.size // len(threads))
    try:
        marginal = Marginal(graph, units, fit.corpus.num_threads)
    except NotExact as reason:
        raise NotExact(f"the threads' likelihoods are not exact, since {reason}") from None
    values = [
        [marginal(dict(zip(needed, draw))) for draw in zip(*(chain.draws[name] for name in needed))]
        for chain in fit.chains
    ]
    return fit.labelled(np.array(values), ("chain", "draw", "thread"), "threads")[..., marginal.has_data]


def _loo(likelihood: np.ndarray) -> tuple[np.ndarray, float]:
    """Each thread's expected log predictive density, and the share of threads for which it is unreliable."""
    from arviz_stats.base import array_stats

    elpd, k = likelihood[0, 0].copy(), np.zeros(likelihood.shape[2])
    moving = np.ptp(likelihood, axis=(0, 1)) > 0
    with warnings.catch_warnings(action="ignore", category=RuntimeWarning):  # overflows come back as a high k
        elpd[moving], k[moving], _ = array_stats.loo(likelihood[..., moving], chain_axis=0, draw_axis=1)
    # The limit of ArviZ and of Vehtari et al. (2024): fewer draws bear a lighter tail.
    limit = min(1 - 1 / np.log10(likelihood[..., 0].size), 0.7)
    return elpd, float(np.mean(~(k <= limit)))

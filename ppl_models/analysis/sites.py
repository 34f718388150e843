"""Any site's posterior mean and intervals."""

import logging
import math
from typing import TYPE_CHECKING

import numpy as np
import polars as pl

from ppl_models.analysis.design_effect import overcounts
from ppl_models.analysis.intervals import check_probability
from ppl_models.analysis.naming import with_names
from ppl_models.errors import InputError
from ppl_models.prediction import folding
from ppl_models.prediction.members import with_members
from ppl_models.record.record import Record
from ppl_models.record.schema import Kind

if TYPE_CHECKING:
    import xarray as xr

_MAX_DENSE = 2**28


def posterior_mean(fit: Record, site: str, chain: int | None = None) -> "xr.DataArray":
    """One chain's mean of any latent site; for a discrete one, the probability of each value."""
    estimate, info = fit.chain(chain), fit.schema.sites.get(site)
    if info is not None and info.sparse:
        if math.prod(info.shape) > _MAX_DENSE:
            raise InputError(
                f"{site!r} is too large for an array. Use summary, which lists the entries in use."
            )
        return fit.labelled(fit.sparse_rows(site, estimate).mean(), info.dims, site)
    if (
        info is None
        or info.kind is Kind.OBSERVED
        or (info.kind is not Kind.LATENT and site not in estimate.means)
    ):
        latent = [name for name, other in fit.schema.sites.items() if other.kind is Kind.LATENT]
        raise InputError(
            f"{fit.name} has no latent site {site!r}; it has {', '.join([*estimate.means, *latent])}."
        )
    if info.kind is not Kind.LATENT:
        return fit.labelled(info.contrasts(estimate.means[site]), info.dims, site)
    beliefs = (
        estimate.beliefs[site] if site in estimate.beliefs else folding.on_training(fit, chain).beliefs(site)
    )
    dim = next(dim for dim, labels in fit.schema.labels.items() if site in labels.latents)
    dim = f"{site}_value" if dim in info.dims else dim
    return fit.labelled(beliefs.reshape(*info.shape, -1), (*info.dims, dim), site)


def summary(fit: Record, site: str, chain: int | None = None, probability: float = 0.9) -> pl.DataFrame:
    check_probability(probability)
    if site in fit.schema.sites and fit.schema.sites[site].sparse:
        return _entries_in_use(fit, site, chain)
    mean, estimate = posterior_mean(fit, site, chain), fit.chain(chain)
    draws = estimate.traces.get(site, estimate.draws.get(site))
    if draws is not None and overcounts(fit, site, chain):
        draws = None
        logging.getLogger(__name__).warning(
            "%s has no intervals: the model takes each word as fresh evidence, while the words of a thread go "
            "together. Give each thread noise of its own, as dmr and structural_topics do.",
            site,
        )
    tails = [(1 - probability) / 2, (1 + probability) / 2]
    bounds = np.full((2, mean.size), np.nan)
    # The range of n draws holds (n - 1) / (n + 1) of the posterior, and only these quantiles allow for that.
    if draws is not None and (len(draws) - 1) / (len(draws) + 1) >= probability:
        draws = fit.schema.sites[site].contrasts(draws)
        bounds = np.quantile(draws, tails, axis=0, method="weibull").reshape(2, -1)
    places = np.indices(mean.shape).reshape(mean.ndim, mean.size)
    columns = {str(dim): mean[dim].values[place].tolist() for dim, place in zip(mean.dims, places)}
    frame = pl.DataFrame(columns | {"mean": mean.values.ravel(), "lower": bounds[0], "upper": bounds[1]})
    return with_members(fit, site, with_names(fit, frame.fill_nan(None)))


def _entries_in_use(fit: Record, site: str, chain: int | None) -> pl.DataFrame:
    """Those of a sparse table that some draw used, each row's largest first. It keeps no draws to give intervals."""
    info, rows = fit.schema.sites[site], fit.sparse_rows(site, fit.chain(chain))
    counts = rows.counts.tocoo()
    mean = (counts.data + rows.prior[counts.col]) / rows.totals[counts.row]
    order = np.lexsort((-mean, counts.row))
    columns = {
        dim: pl.Series(fit.coords(dim, size).tolist()).gather(place[order])
        for dim, size, place in zip(info.dims, info.shape, counts.coords)
    }
    missing = pl.lit(None, pl.Float64)
    return pl.DataFrame(columns | {"mean": mean[order]}).with_columns(lower=missing, upper=missing)

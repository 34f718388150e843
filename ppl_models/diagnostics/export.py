"""A fit as the DataTree that ArviZ reads."""

import numpy as np
import xarray as xr

from ppl_inference import NotExact
from ppl_models.analysis.assignments import topic_shares
from ppl_models.diagnostics.likelihood import left_out
from ppl_models.record import posterior
from ppl_models.record.record import Record
from ppl_models.record.schema import variable_name
from ppl_models.record.settings import Method


def to_arviz(fit: Record) -> xr.DataTree:
    """The groups posterior and sample_stats; for Gibbs, sweeps; and log_likelihood, where `az.loo` is valid.

    Without the last, the attribute `no_log_likelihood` says why. No group has an axis over tokens.
    """
    groups, attributes = _posterior_groups(fit), {"model": fit.name, "method": fit.method}
    if fit.method is Method.GIBBS:
        groups["sweeps"] = _sweeps(fit)
    try:
        pointwise = left_out(fit).log_likelihood.assign_coords(draw=groups["sample_stats"]["draw"])
        groups["log_likelihood"] = pointwise.to_dataset()
    except NotExact as reason:
        attributes["no_log_likelihood"] = (
            f"{reason}. Compare models on held-out threads instead, with ppl.compare(task='threads')."
        )
    for group in groups.values():
        group.attrs = {"inference_library": "ppl_models", "sample_dims": ["chain", "draw"]}
    return xr.DataTree.from_dict({"/": xr.Dataset(attrs=attributes), **groups})


def _posterior_groups(fit: Record) -> dict[str, xr.Dataset]:
    def dataset(group: dict[str, posterior.Variable]) -> xr.Dataset:
        arrays = {n: fit.labelled(np.stack(v.chains), ("chain", "draw", *v.dims)) for n, v in group.items()}
        return xr.Dataset(arrays).assign_coords(draw=posterior.draw_numbers(fit))

    return {name: dataset(group) for name, group in posterior.variables(fit).items()}


def _sweeps(fit: Record) -> xr.Dataset:
    """What is small enough to keep from every sweep, however much the posterior is thinned."""
    series: dict[str, tuple[list, tuple[str, ...]]] = {}
    series["lp"] = ([chain.scores for chain in fit.chains], ())
    shares = [topic_shares(fit, chain) for chain in fit.chains]
    if shares[0] is not None:
        series["topic_share"] = (shares, ("topic",))
    for name in fit.chain().traces:
        series[variable_name(name)] = (
            [chain.traces[name] for chain in fit.chains],
            fit.schema.sites[name].dims,
        )
    return xr.Dataset(
        {
            name: fit.labelled(np.stack(values), ("chain", "draw", *dims))
            for name, (values, dims) in series.items()
        }
    )

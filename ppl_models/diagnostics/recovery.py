"""How close a fit of simulated data came to the values that made them."""

from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np

from ppl_inference import Estimate
from ppl_models.analysis.matching import paired
from ppl_models.analysis.sites import posterior_mean
from ppl_models.record import alignment
from ppl_models.record.record import Record
from ppl_models.record.schema import Kind, SiteInfo

type Row = dict[str, Any]

# Draws of a table stop at float32's limits, and its true values may lie beyond them.
_ROUNDING = 1e-7


def against_truth(fit: Record, truth: Mapping[str, Any], probability: float) -> Iterator[Row]:
    """A row for each latent site of the best chain, whose labels are first paired with the true ones."""
    chain = fit.chain()
    values = {name: np.asarray(truth[name]) for name in chain.means if name in truth}
    orders = alignment.orders(fit.schema, [Estimate(means=values, usage=chain.usage), chain], 0)[1]
    orders |= dict(_orders_by_elements(fit, truth))
    aligned = alignment.relabelled(fit.schema, chain, orders)
    by_latent = {name: order for dim, order in orders.items() for name in fit.schema.labels[dim].latents}
    for name, site in fit.schema.sites.items():
        if site.kind is Kind.LATENT:
            beliefs = posterior_mean(fit, name).values[..., by_latent[name]]
            row = _of_labels(beliefs.reshape(-1, beliefs.shape[-1]), np.ravel(truth[name]), probability)
        elif name in values and values[name].size:
            draws = (aligned.draws | aligned.traces).get(name)
            row = _of_numbers(site, aligned.means[name], draws, values[name], probability)
        else:
            continue
        yield {"site": name, "kind": str(site.kind), "entries": int(np.prod(site.shape)), **row}


def _orders_by_elements(fit: Record, truth: Mapping[str, Any]) -> Iterator[tuple[str, np.ndarray]]:
    """Where the fit has kept its beliefs, they tell best which of its labels stands for each true one."""
    for dim, labels in fit.schema.labels.items():
        classes, beliefs = np.array(labels.classes), fit.chain().beliefs
        if any(fit.schema.sites[name].bounded for name in labels.latents):
            classes = np.zeros_like(classes)  # broken sticks tell topics apart only by their expected sizes
        if kept := [name for name in labels.latents if name in beliefs]:
            overlap = np.zeros((len(classes), len(classes)))
            for name in kept:
                np.add.at(overlap, np.ravel(truth[name]).astype(int), beliefs[name])
            yield dim, paired(np.where(classes[:, None] == classes, overlap, -np.inf))[1]


def _of_labels(beliefs: np.ndarray, truth: np.ndarray, probability: float) -> Row:
    """An element is covered if its true value is among the likeliest ones that together hold `probability`."""
    of_truth = np.take_along_axis(beliefs, truth.astype(int)[:, None], axis=1)
    likelier = np.where(beliefs > of_truth, beliefs, 0).sum(axis=1)
    return {
        "coverage": float(np.mean(likelier < probability)),
        "error": float(np.mean(beliefs.argmax(axis=1) != truth)),
        "expected_error": float(1 - beliefs.max(axis=1).mean()),
    }


def _of_numbers(
    site: SiteInfo, mean: np.ndarray, draws: np.ndarray | None, truth: np.ndarray, probability: float
) -> Row:
    """Of a site with an unseen offset, only the contrasts are compared."""
    mean, truth, has_rows = site.contrasts(mean), site.contrasts(truth), site.family == "Dirichlet"
    draws = None if draws is None else site.contrasts(draws)

    def distance(values: np.ndarray) -> float:
        gaps = np.asarray(values, float) - mean
        return float(np.abs(gaps).sum(axis=-1).mean() / 2 if has_rows else np.sqrt(np.mean(gaps**2)))

    row: Row = {"error": distance(truth)}
    if truth.size == 1:
        row |= {"truth": float(truth.item()), "estimate": float(mean.item())}
    if draws is not None:
        row["expected_error"] = distance(draws)
    # The range of n draws holds (n - 1) / (n + 1) of the posterior, and only these quantiles allow for that.
    if draws is not None and (len(draws) - 1) / (len(draws) + 1) >= probability:
        tails = [(1 - probability) / 2, (1 + probability) / 2]
        lower, upper = np.quantile(draws, tails, axis=0, method="weibull")
        covered = (lower - _ROUNDING <= truth) & (truth <= upper + _ROUNDING)
        # Most cells of a sparse table are next to 0, and would be covered by any fit.
        row["coverage"] = float(np.average(covered, weights=mean if has_rows else None))
    return row

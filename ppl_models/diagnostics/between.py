"""R-hat between aligned chains, and the range of headline quantities across them."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import numpy as np
import polars as pl

from ppl_models.diagnostics import series
from ppl_models.diagnostics.axes import num_observations
from ppl_models.diagnostics.columns import table
from ppl_models.record.record import Record
from ppl_models.record.schema import Kind
from ppl_models.record.settings import Method

_MAX_ENTRIES = 60
_MAX_RHAT = 1.05
# Sites up to these sizes have a range for each entry.
_MAX_LISTED = {Kind.CONTINUOUS: 100, Kind.DETERMINISTIC: 10, Kind.TABLE: 10}


def rhats(fit: Record) -> pl.DataFrame:
    if fit.method is Method.EM:
        return table("rhat")
    return table("rhat", ({"quantity": name, **_rhat(values)} for name, values in _quantities(fit)))


def _quantities(fit: Record) -> Iterator[tuple[str, np.ndarray]]:
    """Each as (chain, draw, entry)."""
    yield "log joint", np.stack([chain.scores for chain in fit.chains])[..., None]
    shares = [series.topic_shares(fit, chain) for chain in fit.chains]
    if shares[0] is not None:
        yield "topic shares", np.stack(shares)
    for name in (name for name in fit.schema.sites if name in fit.chain().draws):
        entries = _leading_entries(np.mean([chain.means[name] for chain in fit.chains], axis=0))
        draws = [(chain.draws | chain.traces)[name] for chain in fit.chains]
        yield (
            name,
            np.stack([chain_draws.reshape(len(chain_draws), -1)[:, entries] for chain_draws in draws]).astype(
                float
            ),
        )


def _leading_entries(mean: np.ndarray) -> np.ndarray:
    """The largest entries of evenly spaced rows. Most others are next to 0 in every chain, and would agree."""
    rows = np.abs(np.atleast_1d(mean))
    rows = rows.reshape(-1, rows.shape[-1])
    chosen = np.linspace(0, len(rows) - 1, min(len(rows), _MAX_ENTRIES)).astype(int)
    columns = np.argsort(-rows[chosen], axis=1)[:, : _MAX_ENTRIES // len(chosen)]
    return (chosen[:, None] * rows.shape[1] + columns).ravel()


def _rhat(values: np.ndarray) -> dict[str, Any]:
    chains, draws, entries = values.shape
    row, moving = {"entries": entries, "draws": draws}, values[..., series.varies(values)]
    if draws < series.MIN_DRAWS:
        return row | {"status": "too few draws"}
    if not moving.size:
        return row | {"status": "constant"}
    # Where few assignments move, values recur; ranks would then set the chains apart by their rounding errors.
    moving = moving * np.random.default_rng(0).normal(1, series.ROUNDING, moving.shape)
    if chains == 1:
        return row | {"ess": series.ess(moving), "status": "one chain"}
    each = series.rhat(moving)
    typical = float(np.quantile(each, 0.5, method="higher"))
    # Few draws raise R-hat by chance alone.
    status = "agree" if typical < _MAX_RHAT + 1 / draws else "differ"
    return row | {"rhat": typical, "rhat_max": each.max(), "ess": series.ess(moving), "status": status}


def ranges(fit: Record, of_topics: Mapping[str, Sequence[float]]) -> pl.DataFrame:
    """`of_topics` has further quantities, with a value for each chain."""
    score = "log joint" if fit.method is Method.GIBBS else "objective"
    quantities = {f"{score} a token": [chain.score / num_observations(fit) for chain in fit.chains]}
    rows = [
        {
            "quantity": name,
            "best": float(values[fit.best_chain]),
            "low": float(min(values)),
            "high": float(max(values)),
        }
        for name, values in {**quantities, **of_topics, **dict(_staying(fit)), **dict(_entries(fit))}.items()
    ]
    return table("ranges", rows)


def _staying(fit: Record) -> Iterator[tuple[str, list[float]]]:
    for latent, tree in fit.schema.trees.items():
        if tree.transition:
            stays = [np.diagonal(chain.means[tree.transition], 0, -2, -1).ravel() for chain in fit.chains]
            weights = [chain.usage[tree.transition] + 1e-9 for chain in fit.chains]
            yield f"{latent} keeps its parent's value", [s @ w / w.sum() for s, w in zip(stays, weights)]


def _entries(fit: Record) -> Iterator[tuple[str, list[float]]]:
    for name, mean in fit.chain().means.items():
        site = fit.schema.sites[name]
        if (
            site.local
            or mean.size > _MAX_LISTED[site.kind]
            or (site.kind is Kind.TABLE and "topic" in site.dims)
        ):
            continue
        coords = [coord.values for coord in fit.labelled(mean, site.dims).coords.values()]
        for index in np.ndindex(mean.shape):
            place = ", ".join(str(coord[at]) for coord, at in zip(coords, index))
            yield f"{name}[{place}]" if index else name, [chain.means[name][index] for chain in fit.chains]

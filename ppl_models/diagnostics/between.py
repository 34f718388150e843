"""R-hat between aligned chains, and the range of headline quantities across them."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import polars as pl

from ppl_models.analysis import assignments
from ppl_models.analysis.axes import num_observations
from ppl_models.diagnostics import series
from ppl_models.diagnostics.columns import table
from ppl_models.diagnostics.statuses import Agreement
from ppl_models.record.record import Record
from ppl_models.record.schema import Kind
from ppl_models.record.settings import Method

# The limits on the median R-hat of a quantity's entries, and on that of any one entry.
_MAX_TYPICAL_RHAT, MAX_RHAT = 1.05, 1.2
# Every entry of a shared continuous site is examined up to the first size. Of other sites, the second number are.
_MAX_WHOLE, _MAX_ENTRIES = 1000, 60
# Sites up to these sizes have a range for each entry.
_MAX_LISTED = {Kind.CONTINUOUS: 100, Kind.DETERMINISTIC: 10, Kind.TABLE: 10}


@dataclass(frozen=True)
class Mixing:
    """The split R-hat and effective sample size of those examined `entries` of a quantity that vary."""

    num_chains: int
    num_draws: int
    num_examined: int
    entries: np.ndarray  # flat
    rhat: np.ndarray
    ess: np.ndarray

    @classmethod
    def of(cls, values: np.ndarray, entries: np.ndarray | None = None) -> "Mixing":
        """From (chain, draw, entry)."""
        chains, draws, size = values.shape
        varies = series.varies(values) & (draws >= series.MIN_DRAWS)
        places = (np.arange(size) if entries is None else entries)[varies]
        if not varies.any():
            return cls(chains, draws, size, places, np.zeros(0), np.zeros(0))
        # Where few assignments move, values recur; ranks would then set the chains apart by their rounding errors.
        moving = values[..., varies]
        moving = moving * np.random.default_rng(0).normal(1, series.ROUNDING, moving.shape)
        return cls(chains, draws, size, places, series.rhat(moving), series.each_ess(moving))

    def among(self, chosen: np.ndarray) -> "Mixing":
        """Of the entries that a mask over the whole site marks."""
        keep = chosen.ravel()[self.entries]
        parts = (array[keep] for array in (self.entries, self.rhat, self.ess))
        return Mixing(self.num_chains, self.num_draws, self.num_examined, *parts)

    @property
    def typical_rhat(self) -> float:
        return float(np.quantile(self.rhat, 0.5, method="higher"))

    @property
    def status(self) -> Agreement:
        if self.num_draws < series.MIN_DRAWS:
            return Agreement.TOO_FEW_DRAWS
        if not self.entries.size:
            return Agreement.CONSTANT
        if self.num_chains == 1:
            return Agreement.ONE_CHAIN
        # Few draws raise R-hat by chance alone.
        close = self.typical_rhat < _MAX_TYPICAL_RHAT + 1 / self.num_draws and self.rhat.max() < MAX_RHAT
        return Agreement.AGREE if close else Agreement.DIFFER

    def row(self) -> dict[str, Any]:
        row = {"entries": self.num_examined, "draws": self.num_draws, "status": self.status}
        if not self.entries.size:
            return row
        return row | {"rhat": self.typical_rhat, "rhat_max": self.rhat.max(), "ess": np.median(self.ess)}


def site_mixing(fit: Record) -> dict[str, Mixing]:
    """For each sampled site. Of one with an unseen offset, only the contrasts count."""
    found = {}
    for name, site in fit.schema.sites.items():
        if name in fit.chain().draws:
            mean = site.contrasts(np.mean([chain.means[name] for chain in fit.chains], axis=0))
            whole = site.kind is not Kind.TABLE and not site.local and mean.size <= _MAX_WHOLE
            entries = np.arange(mean.size) if whole else _leading_entries(mean)
            draws = (site.contrasts((chain.draws | chain.traces)[name]) for chain in fit.chains)
            values = np.stack([each.reshape(len(each), mean.size)[:, entries] for each in draws])
            found[name] = Mixing.of(values.astype(float), entries)
    return found


def rhats(fit: Record, of_sites: Mapping[str, Mixing]) -> pl.DataFrame:
    if fit.method is Method.EM:
        return table("rhat")
    quantities = [("log joint", Mixing.of(np.stack([chain.scores for chain in fit.chains])[..., None]))]
    shares = [assignments.topic_shares(fit, chain) for chain in fit.chains]
    if shares[0] is not None:
        quantities.append(("topic shares", Mixing.of(np.stack(shares))))
    return table("rhat", ({"quantity": name, **one.row()} for name, one in (*quantities, *of_sites.items())))


def _leading_entries(mean: np.ndarray) -> np.ndarray:
    """The largest entries of evenly spaced rows. Most others are next to 0 in every chain, and would agree."""
    rows = np.abs(np.atleast_1d(mean))
    rows = rows.reshape(-1, rows.shape[-1])
    chosen = np.linspace(0, len(rows) - 1, min(len(rows), _MAX_ENTRIES)).astype(int)
    columns = np.argsort(-rows[chosen], axis=1)[:, : _MAX_ENTRIES // len(chosen)]
    return (chosen[:, None] * rows.shape[1] + columns).ravel()


def ranges(
    fit: Record, of_topics: Mapping[str, Sequence[float]], shared: Sequence[np.ndarray | None]
) -> pl.DataFrame:
    """`of_topics` has further quantities, with a value for each chain, and `shared` marks each chain's topics."""
    score = "log joint" if fit.method is Method.GIBBS else "objective"
    quantities = {f"{score} a token": [chain.score / num_observations(fit) for chain in fit.chains]}
    rows = [
        {"quantity": name, **spread(fit, values)}
        for name, values in {**quantities, **of_topics, **dict(_staying(fit))}.items()
    ]
    return table("ranges", [*rows, *_entries(fit, shared)])


def spread(fit: Record, by_chain: Any) -> dict[str, float]:
    return {
        "best": float(by_chain[fit.best_chain]),
        "low": float(min(by_chain)),
        "high": float(max(by_chain)),
    }


def entries_of_topics(fit: Record, name: str, topics: np.ndarray | None) -> np.ndarray:
    """The entries of a site that belong to the marked topics alone; without marks, all."""
    shape = fit.schema.sites[name].shape
    mask = np.ones(shape, bool)
    for site, axis in () if topics is None else fit.schema.labels["topic"].axes:
        if site == name:
            mask &= np.reshape(topics, [-1 if at == axis else 1 for at in range(len(shape))])
    return mask


def site_means(fit: Record, name: str) -> np.ndarray:
    """(chain, ...), as `summary` reports them."""
    return fit.schema.sites[name].contrasts(np.stack([chain.means[name] for chain in fit.chains]))


def entry_names(fit: Record, name: str, places: np.ndarray, rank: int | None = None) -> list[str]:
    """Such as `effect[year, 3]`, for flat places among a site's entries, or along its first `rank` axes."""
    site = fit.schema.sites[name]
    if not (shape := site.shape[:rank]):
        return [name] * len(places)
    labelled = fit.labelled(np.broadcast_to(0, shape), site.dims[:rank])
    coords = [labelled[dim].values[at] for dim, at in zip(labelled.dims, np.unravel_index(places, shape))]
    return [f"{name}[{', '.join(map(str, place))}]" for place in zip(*coords)]


def _staying(fit: Record) -> Iterator[tuple[str, list[float]]]:
    for latent, tree in fit.schema.trees.items():
        if tree.transition:
            stays = [np.diagonal(chain.means[tree.transition], 0, -2, -1).ravel() for chain in fit.chains]
            weights = [chain.usage[tree.transition] + 1e-9 for chain in fit.chains]
            yield f"{latent} keeps its parent's value", [s @ w / w.sum() for s, w in zip(stays, weights)]


def _entries(fit: Record, shared: Sequence[np.ndarray | None]) -> Iterator[dict[str, Any]]:
    """A topic's entries range over the chains that have that topic, since its number means another elsewhere."""
    for name, mean in fit.chain().means.items():
        site = fit.schema.sites[name]
        is_listed = mean.size <= _MAX_LISTED[site.kind] and not (
            site.kind is Kind.TABLE and "topic" in site.dims
        )
        if not is_listed or site.local:
            continue
        by_entry = site_means(fit, name).reshape(fit.num_chains, mean.size).T
        alike = np.stack([entries_of_topics(fit, name, topics).ravel() for topics in shared], axis=1)
        for entry, values, chains in zip(entry_names(fit, name, np.arange(mean.size)), by_entry, alike):
            row, found = {"quantity": entry, "best": float(values[fit.best_chain])}, values[chains]
            has_range = len(found) >= min(2, fit.num_chains)
            yield row | {"low": float(found.min()), "high": float(found.max())} if has_range else row

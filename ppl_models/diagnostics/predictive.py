"""Posterior predictive checks: do new threads from the fitted model look like the real ones?"""

from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
import polars as pl

from ppl_inference import SparseRows, simulate_sites
from ppl_models.analysis import axes
from ppl_models.corpus.observed import ReplyAuthors, WordIds
from ppl_models.corpus.views import Words
from ppl_models.diagnostics.columns import table
from ppl_models.diagnostics.statuses import Likeness
from ppl_models.fitting.workers import working
from ppl_models.record.record import Record
from ppl_models.record.schema import Kind

type Checks = Iterator[tuple[str, Callable[[np.ndarray], float]]]

# The larger the corpus, the less its replicates vary, and the fewer are needed.
_TOKENS_IN_ALL, _MIN_REPLICATES, _MAX_REPLICATES = 2_000_000, 3, 20
# A misfit is this many of the replicates' standard deviations, and this share of their mean.
_MAX_Z, _MAX_GAP = 4.0, 0.05
_REPEATED = "repeated within"


@working()
def checks(fit: Record) -> pl.DataFrame:
    """Raises `ModelError` if the model tells no story to draw from."""
    trace, rng = fit.model.trace(fit.corpus), np.random.default_rng(fit.settings.seed)
    data = trace.data()
    # Sites that observe one array share its simulated value.
    sites = {id(array): name for name, array in trace.observations.items()}.values()
    statistics = [(name, site, compute) for site in sites for name, compute in _checks(fit, site, data[site])]
    learnt = {name for name, site in trace.sites.items() if site.is_param}
    count = np.clip(_TOKENS_IN_ALL // axes.num_observations(fit), _MIN_REPLICATES, _MAX_REPLICATES)
    replicated = []
    for number in range(count):
        values = simulate_sites(trace, rng, _shared(fit, number % fit.num_chains, learnt, rng))
        replicated.append([compute(values[site]) for _, site, compute in statistics])
    columns = zip(statistics, np.transpose(replicated))
    return table(
        "predictive", (_row(name, compute(data[site]), draws) for (name, site, compute), draws in columns)
    )


def repeats_words(checked: pl.DataFrame) -> bool:
    """Whether the table of `checks` finds that real messages or threads repeat their words more than simulated ones."""
    return any(_REPEATED in check for check in checked.filter(status=Likeness.HIGHER.value)["check"])


def _shared(fit: Record, number: int, learnt: set[str], rng: np.random.Generator) -> dict[str, Any]:
    """One draw of all that threads share. What belongs to a thread is left to be drawn anew."""
    chain, given = fit.chains[number], dict[str, Any]()
    draw = rng.integers(max(map(len, chain.draws.values()), default=1))
    for name, site in fit.schema.sites.items():
        if site.sparse:
            rows = fit.sparse_rows(name, chain)
            given[name] = SparseRows.of_prior(rows.prior, site.shape[0]) if site.local else rows
        elif site.kind in (Kind.TABLE, Kind.CONTINUOUS) and (not site.local or name in learnt):
            given[name] = chain.draws[name][draw] if name in chain.draws else chain.means[name]
        elif not site.local and name in chain.beliefs:
            below = chain.beliefs[name][:, :-1].cumsum(axis=1) < rng.random((len(chain.beliefs[name]), 1))
            given[name] = below.sum(axis=1).reshape(site.shape)
    return given


def _row(name: str, observed: float, replicated: np.ndarray) -> dict[str, Any]:
    mean = replicated.mean()
    misfit = abs(observed - mean) > max(_MAX_Z * replicated.std(ddof=1), _MAX_GAP * abs(mean), 1e-9)
    status = Likeness.FITS if not misfit else Likeness.HIGHER if observed > mean else Likeness.LOWER
    spread = {"replicated": mean, "low": replicated.min(), "high": replicated.max()}
    return {"check": name, "observed": observed, **spread, "status": status}


def _checks(fit: Record, name: str, data: np.ndarray) -> Checks:
    site = fit.schema.sites[name]
    if isinstance(site.observes, WordIds):
        yield from _of_words(getattr(fit.corpus, site.observes.field), fit.corpus.messages.parent)
    elif isinstance(site.observes, ReplyAuthors):
        replies = fit.corpus.replies(site.observes.count_by)
        known = replies.known
        if known.any():
            yield "replies by the most active author", lambda author: _commonest(author[known])
            if site.observes.count_by != "response":  # which counts an author once in a thread
                yield (
                    "replies by an author already in the thread",
                    (lambda author: _repeated(replies.thread[known], author[known])),
                )
    elif data.size and site.family == "Categorical":
        yield f"{name}: share of the commonest value", _commonest
    elif data.size and site.family != "Unit":
        yield f"{name}: mean", lambda values: float(np.nanmean(values))
        yield f"{name}: standard deviation", lambda values: float(np.nanstd(values))
        yield f"{name}: largest value", lambda values: float(np.nanmax(values))


def _of_words(words: Words, parent: np.ndarray) -> Checks:
    noun = words.field.replace("_", " ")
    yield f"{noun} {_REPEATED} a message", lambda word: _repeated(words.message, word)
    if np.count_nonzero(np.diff(words.thread)) < np.count_nonzero(np.diff(words.message)):
        yield f"{noun} {_REPEATED} a thread", lambda word: _repeated(words.thread, word)
    answering = np.isin(parent[words.message], words.message)
    if answering.any():
        parents = parent[words.message[answering]]

        def echoed(word: np.ndarray) -> float:
            said, echoes = np.sort(_keys(words.message, word)), np.sort(_keys(parents, word[answering]))
            return float(np.mean(said[np.searchsorted(said, echoes).clip(max=len(said) - 1)] == echoes))

        yield f"{noun} of a reply that its parent has too", echoed


def _keys(owner: np.ndarray, value: np.ndarray) -> np.ndarray:
    return owner.astype(np.int64) << 32 | value.astype(np.int64)


def _repeated(owner: np.ndarray, value: np.ndarray) -> float:
    """The share of the values that their owner has had before."""
    return np.count_nonzero(np.diff(np.sort(_keys(owner, value))) == 0) / len(value)


def _commonest(values: np.ndarray) -> float:
    return np.unique(values, return_counts=True)[1].max() / values.size

"""Naming several fits, and finding the one that predicts best."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
import polars as pl

from ppl_inference import NotExact
from ppl_models.analysis.words import halves
from ppl_models.diagnostics.likelihood import Unreliable, conditioned_on, left_out
from ppl_models.errors import InputError
from ppl_models.prediction.scoring import score, score_threads
from ppl_models.record.record import Record
from ppl_models.record.schema import Kind

_HELD_OUT = (
    "rank them on held-out threads: pass test= to diagnose (`ppl-models diagnose --test`), "
    "or run `ppl-models compare FILE --task heldout`."
)


class Ranking(NamedTuple):
    columns: dict[str, dict[str, float]]  # by fit
    finding: str
    best: str | None = None
    next_step: str = _HELD_OUT


def named(given: Sequence[Any]) -> dict[str, Record]:
    """Fits, lists of fits and mappings, as one mapping. A fit without a name gets one from what sets it apart."""
    pairs: list[tuple[Any, Any]] = []
    for one in given:
        items = one if isinstance(one, list | tuple) else [one]
        pairs += one.items() if isinstance(one, Mapping) else [(None, fit) for fit in items]
    if not pairs:
        raise InputError("there is no fit to diagnose.")
    for _, fit in pairs:
        if not isinstance(fit, Record):
            raise InputError(f"diagnose takes fits, not {type(fit).__name__}. Open a saved one with load.")
    names = [_name(fit, [other for _, other in pairs]) if name is None else str(name) for name, fit in pairs]
    return {
        f"{name} #{names[: at + 1].count(name)}" if names.count(name) > 1 else name: fit
        for at, (name, (_, fit)) in enumerate(zip(names, pairs))
    }


def _name(fit: Record, fits: Sequence[Record]) -> str:
    settings, *rivals = (
        {**f.settings.keywords, "method": f.method} for f in (fit, *fits) if f.name == fit.name
    )
    differing = (
        f":{key}={value}" for key, value in settings.items() if any(r.get(key) != value for r in rivals)
    )
    return fit.name + "".join(differing)


def by_held_out(fits: Mapping[str, Record], test: Any) -> Ranking:
    """On the words that all of them model or, if none has any, on all that they observe."""
    fits = _with_equal_chains(fits)
    fields = sorted(set.intersection(*(halves(fit.schema.fields) for fit in fits.values())))
    if not fields and any(fit.schema.fields for fit in fits.values()):
        raise InputError("these models have no words in common to score. Diagnose them without test data.")
    encoded = {name: fit.encode(test) for name, fit in fits.items()}
    for name, fit in fits.items():
        if fit.corpus.shares_a_post(encoded[name]):
            raise InputError(
                f"{name} was fitted to some of the test threads. Test on others, "
                "or let `ppl-models compare FILE --task heldout` divide the file."
            )
    if not fields:
        return _by_whole_threads(fits, encoded)
    scores = {name: score(fit, encoded[name], fields=fields) for name, fit in fits.items()}
    if not all(scored["tokens"].sum() for scored in scores.values()):
        raise InputError("the test messages have no known words to score.")
    pointwise = {name: scored["log_likelihood"].to_numpy() for name, scored in scores.items()}
    columns = {
        name: {"perplexity": float(np.exp(-pointwise[name].sum() / scored["tokens"].sum()))}
        for name, scored in scores.items()
    }
    if not _same_words(list(fits.values()), [scored["tokens"] for scored in scores.values()]):
        step = "fit them to one corpus with shared_vocabulary=True, or run `ppl-models compare`."
        return Ranking(
            columns, "Their vocabularies differ, so their perplexities cannot be compared.", None, step
        )
    return _ranked(pointwise, columns, "on held-out words")


def _with_equal_chains(fits: Mapping[str, Record]) -> dict[str, Record]:
    """Pooled chains predict better than one, whatever the model. The first are kept, since the best would flatter."""
    count = min(fit.num_chains for fit in fits.values())
    return {
        name: fit
        if fit.num_chains == count
        else replace(fit, chains=fit.chains[:count], orders=fit.orders[:count])
        for name, fit in fits.items()
    }


def _by_whole_threads(fits: Mapping[str, Record], encoded: Mapping[str, Any]) -> Ranking:
    if len({_observed(fit) for fit in fits.values()}) > 1:
        return Ranking({}, "They model different data, so their likelihoods cannot be compared.")
    pointwise = {
        name: score_threads(fit, encoded[name])["log_likelihood"].to_numpy() for name, fit in fits.items()
    }
    columns = {name: {"elpd": float(scores.sum())} for name, scores in pointwise.items()}
    if len(fits) > 1 and {len(scores) for scores in pointwise.values()} != {
        max(2, *map(len, pointwise.values()))
    }:
        return Ranking(columns, "They cannot be scored thread by thread, so their difference has no error.")
    return _ranked(pointwise, columns, "on held-out threads")


def _same_words(fits: Sequence[Record], tokens: Sequence[pl.Series]) -> bool:
    """Fits of different fields cannot have equal vocabularies, so for them the scored tokens alone must tell."""
    vocabularies = {
        tuple(frozenset(fit.corpus.encoder.vocabularies[field]) for field in fit.schema.fields)
        for fit in fits
    }
    same_fields = len({tuple(fit.schema.fields) for fit in fits}) == 1
    return all(count.equals(tokens[0]) for count in tokens) and (len(vocabularies) == 1 or not same_fields)


def by_leaving_out(fits: Mapping[str, Record]) -> Ranking:
    """By Pareto-smoothed importance sampling over threads."""
    if len({_observed(fit) for fit in fits.values()}) > 1:
        return Ranking({}, "They model different data, so their likelihoods cannot be compared.")
    fits, pointwise, columns = _with_equal_chains(fits), {}, {}
    try:
        for name in fits:  # the cheap refusals first
            conditioned_on(fits[name])
        for name, fit in fits.items():
            _, pointwise[name], bad_k = left_out(fit)
            columns[name] = {"bad_k": bad_k}
    except NotExact as reason:
        columns |= {name: {"bad_k": reason.bad_k}} if isinstance(reason, Unreliable) else {}
        return Ranking(columns, f"They cannot be ranked on the training data: in {name}, {reason}.")
    if len(set(map(len, pointwise.values()))) > 1:
        return Ranking(columns, "They observe different threads, so their likelihoods cannot be compared.")
    return _ranked(pointwise, columns, "by leave-one-thread-out")


def _observed(fit: Record) -> tuple[str, frozenset[Any]]:
    sites = fit.schema.sites.items()
    return fit.corpus.fingerprint(), frozenset(s.observes or n for n, s in sites if s.kind is Kind.OBSERVED)


def _ranked(pointwise: Mapping[str, np.ndarray], columns: dict[str, dict[str, float]], how: str) -> Ranking:
    best, *rest = sorted(pointwise, key=lambda name: -pointwise[name].sum())
    for name, scores in pointwise.items():
        gaps = scores - pointwise[best]
        columns[name] |= {
            "elpd": scores.sum(),
            "elpd_diff": gaps.sum(),
            "elpd_se": gaps.std() * len(gaps) ** 0.5,
        }
    if not rest and "perplexity" not in columns[best]:
        return Ranking(columns, f"Its log-likelihood {how} is {columns[best]['elpd']:.1f}.", best)
    if not rest:
        return Ranking(
            columns, f"Its perplexity on held-out words is {columns[best]['perplexity']:.4g}.", best
        )
    gap, error = abs(columns[rest[0]]["elpd_diff"]), columns[rest[0]]["elpd_se"]
    lead = f"{gap:.0f} nats, with a standard error of {error:.0f}"
    if gap <= 2 * error:
        return Ranking(columns, f"{best} and {rest[0]} predict about equally well {how} ({lead}).", best)
    return Ranking(columns, f"{best} predicts best {how}, ahead of {rest[0]} by {lead}.", best)

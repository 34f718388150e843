"""Running every check."""

from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from typing import Any

import polars as pl

from ppl_inference import ModelError
from ppl_models.analysis.groups import group_latents, recurrence_of_groups
from ppl_models.analysis.matching import MIN_SIMILARITY, match
from ppl_models.analysis.naming import with_names
from ppl_models.diagnostics import between, predictive, variants, within
from ppl_models.diagnostics.columns import table
from ppl_models.diagnostics.diagnosis import Diagnosis
from ppl_models.diagnostics.moves import Moves
from ppl_models.diagnostics.quoting import Judgement, Sites
from ppl_models.diagnostics.statuses import Outcome, Quote
from ppl_models.diagnostics.topics import Topics, shared_topics
from ppl_models.diagnostics.verdict import has_settled, judge
from ppl_models.errors import InputError, WordsWithheld
from ppl_models.record.record import Record, fields_with_topics


def diagnose(
    fit: Record | Sequence[Record] | Mapping[str, Record], *others: Record, test: Any = None
) -> Diagnosis:
    """Did it run long enough, would another run say the same, what can be quoted, and which variant is better?

    Takes fits, a list of them, or a mapping from names to them. The later fits' topics are paired with the first's.
    With `test`, messages that none of them has seen, variants are ranked by held-out scores; without, by leaving
    out one thread at a time, where that is reliable.
    """
    fits = variants.named([fit, *others])
    if len(fits) == 1 and test is None:
        return _alone(*fits.popitem())
    ranking = variants.by_leaving_out(fits) if test is None else variants.by_held_out(fits, test)
    each = {name: _alone(name, fit, _reruns(fit, fits)) for name, fit in fits.items()}
    rows = {
        name: diagnosis.variants.row(0, named=True) | ranking.columns.get(name, {})
        for name, diagnosis in each.items()
    }
    name, first = next(iter(each.items()))
    *findings, closing = first.verdict.splitlines()
    matches = _matches(fits)
    if len(fits) > 1:
        findings = [f"{name}: " + diagnosis.verdict.replace("\n", "\n  ") for name, diagnosis in each.items()]
        findings += [_overlap(name, pairs) for pairs in matches.partition_by("other_fit")]
        closing = f"Next: {ranking.next_step}"
        if ranking.best is not None:
            closing = f"Next: go on with {ranking.best}, and {rows[ranking.best]['next_step']}"
    return replace(
        first,
        verdict="\n".join([*findings, ranking.finding, closing]),
        matches=matches,
        variants=table("variants", rows.values()),
        others={other: diagnosis for other, diagnosis in each.items() if other != name},
    )


def _reruns(fit: Record, fits: Mapping[str, Record]) -> list[Record]:
    """The fits that differ from this one in their seed alone, one for each seed."""
    by_seed = {
        other.settings.seed: other
        for other in fits.values()
        if other.settings.seed != fit.settings.seed
        and replace(other.settings, seed=fit.settings.seed) == fit.settings
        and other.digest is None
        and other.corpus.fingerprint() == fit.corpus.fingerprint()
    }
    return list(by_seed.values())


def _matches(fits: Mapping[str, Record]) -> pl.DataFrame:
    (_, first), *others = fits.items()
    rows = []
    for name, other in others:
        with suppress(InputError):  # one of the two has no topics to pair
            rows += [{"other_fit": name, **pair} for pair in match(first, other).to_dicts()]
    return table("matches", rows)


def _overlap(name: str, pairs: pl.DataFrame) -> str:
    found = (pairs["similarity"] >= MIN_SIMILARITY).sum()
    return (
        f"{found} of the {len(pairs)} topics of {name} come back in {pairs['other_fit'][0]}. "
        "Each fit has its own numbers, which the table of matched topics pairs."
    )


def without_predictive_checks(fit: Record) -> Diagnosis:
    """A quicker diagnosis with the same outcome and reason, since those checks cannot fail a fit."""
    return _alone(fit.name, fit, simulate=False)


def _alone(name: str, fit: Record, reruns: Sequence[Record] = (), simulate: bool = True) -> Diagnosis:
    if fit.digest is not None:  # the fit was diagnosed before its words were left out
        if fit.digest.diagnosis is None:
            raise WordsWithheld("the diagnosis")
        kept = Diagnosis(**fit.digest.diagnosis)
        return replace(
            kept, topics=with_names(fit, kept.topics), variants=kept.variants.with_columns(fit=pl.lit(name))
        )
    skipped: list[str] = []
    moves, mixing, topics = Moves(fit), between.site_mixing(fit), _topics(fit, reruns, skipped)
    headlines = {} if topics is None else topics.by_chain()
    groups = [recurrence_of_groups(fit, latent) for latent in group_latents(fit)]
    tables = {
        "chains": within.chains(fit, moves),
        "moves": moves.table(),
        "rhat": between.rhats(fit, mixing),
        "ranges": between.ranges(fit, headlines, shared_topics(fit, topics)),
        "topics": table("topics") if topics is None else topics.table(),
        "predictive": _predictive(fit, skipped) if simulate else table("predictive"),
        "matches": table("matches"),
    }
    sites = Sites(fit, mixing, topics, groups, predictive.repeats_words(tables["predictive"])).judgements()
    verdict = judge(fit, tables, topics, groups, sites)
    row = {"fit": name, "outcome": verdict.outcome, "passed": verdict.outcome is Outcome.PASSED}
    row |= {"next_step": verdict.next_step} | _in_brief(fit, topics, headlines)
    return Diagnosis(
        str(verdict),
        verdict.outcome,
        verdict.reason,
        **tables,
        **_site_tables(sites, has_settled(tables["chains"])),
        variants=table("variants", [row]),
        skipped=(*skipped, *(() if topics is None else topics.skipped)),
        others={},
    )


def _site_tables(sites: Mapping[str, Judgement], settled: bool) -> dict[str, pl.DataFrame]:
    unsettled = Judgement(Quote.NOTHING, "the run is too short, frozen or drifting")
    shown = sites if settled else dict.fromkeys(sites, unsettled)
    quotes = (
        {
            "site": name,
            "quote": one.quote,
            "except_topics": ", ".join(map(str, one.excepted)) or None,
            "reason": one.reason,
        }
        for name, one in shown.items()
    )
    entries = ({"site": name, **row} for name, one in sites.items() for row in one.disagreements)
    return {"sites": table("sites", quotes), "disagreements": table("disagreements", entries)}


def _in_brief(fit: Record, topics: Topics | None, headlines: Mapping[str, list[float]]) -> dict[str, Any]:
    quality = {"npmi": "mean NPMI", "exclusivity": "mean exclusivity"} if headlines else {}
    return {
        "method": fit.method,
        "num_topics": fit.num_topics or None,
        "chains": fit.num_chains,
        "draws": fit.num_draws or None,
        "trusted": None if topics is None or topics.recurs is None else len(topics.unflawed),
        **{column: headlines[name][fit.best_chain] for column, name in quality.items()},
    }


def _topics(fit: Record, reruns: Sequence[Record], skipped: list[str]) -> Topics | None:
    if not fields_with_topics(fit):
        return None
    try:
        return Topics(fit, [rerun for rerun in reruns if rerun.has_model == fit.has_model])
    except InputError:
        if fit.has_model:
            raise
        skipped.append(
            f"Not checked: the topics are computed by the function {fit.name!r}, which is not loaded."
        )
        return None


def _predictive(fit: Record, skipped: list[str]) -> pl.DataFrame:
    reason = f"need the function {fit.name!r}. Pass it as model= to load, or as --model."
    if fit.has_model:
        try:
            return predictive.checks(fit)
        except (ModelError, NotImplementedError) as error:
            reason = f"need a model that can be simulated. {error}".strip()
    skipped.append(f"Not checked: predictive checks {reason}")
    return table("predictive")

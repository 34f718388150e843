"""Running every check."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import polars as pl

from ppl_inference import ModelError
from ppl_models.diagnostics import between, predictive, variants, within
from ppl_models.diagnostics.columns import table
from ppl_models.diagnostics.diagnosis import Diagnosis
from ppl_models.diagnostics.moves import Moves
from ppl_models.diagnostics.topics import Topics
from ppl_models.diagnostics.verdict import judge
from ppl_models.errors import InputError, WordsWithheld
from ppl_models.record.record import Record, fields_with_topics


def diagnose(
    fit: Record | Sequence[Record] | Mapping[str, Record], *others: Record, test: Any = None
) -> Diagnosis:
    """Did it run long enough, would another run say the same, and which variant is better?

    Takes fits, a list of them, or a mapping from names to them. With `test`, messages that none of them has seen,
    variants are ranked by held-out scores; without, by leaving out one thread at a time, where that is reliable.
    """
    fits = variants.named([fit, *others])
    if len(fits) == 1 and test is None:
        return _alone(*fits.popitem())
    ranking = variants.by_leaving_out(fits) if test is None else variants.by_held_out(fits, test)
    each = {name: _alone(name, fit) for name, fit in fits.items()}
    rows = {
        name: diagnosis.variants.row(0, named=True) | ranking.columns.get(name, {})
        for name, diagnosis in each.items()
    }
    name, first = next(iter(each.items()))
    *findings, closing = first.verdict.splitlines()
    if len(fits) > 1:
        findings = [f"{name}: " + diagnosis.verdict.replace("\n", "\n  ") for name, diagnosis in each.items()]
        closing = f"Next: {ranking.next_step}"
        if ranking.best is not None:
            closing = f"Next: go on with {ranking.best}, and {rows[ranking.best]['next_step']}"
    return replace(
        first,
        verdict="\n".join([*findings, ranking.finding, closing]),
        variants=table("variants", rows.values()),
        others={other: diagnosis for other, diagnosis in each.items() if other != name},
    )


def _alone(name: str, fit: Record) -> Diagnosis:
    if fit.digest is not None:  # the fit was diagnosed before its words were left out
        if fit.digest.diagnosis is None:
            raise WordsWithheld("the diagnosis")
        kept = Diagnosis(**fit.digest.diagnosis)
        return replace(kept, variants=kept.variants.with_columns(fit=pl.lit(name)))
    skipped: list[str] = []
    moves = Moves(fit)
    topics, headlines = _topics(fit, skipped)
    tables = {
        "chains": within.chains(fit, moves),
        "moves": moves.table(),
        "rhat": between.rhats(fit),
        "ranges": between.ranges(fit, headlines),
        "topics": topics,
        "predictive": _predictive(fit, skipped),
    }
    passed, findings, next_step = judge(fit, tables)
    row = {"fit": name, "passed": passed, "next_step": next_step} | _in_brief(fit, topics, headlines)
    verdict = "\n".join(["Passed." if passed else "Not passed.", *findings, f"Next: {next_step}"])
    return Diagnosis(
        verdict, passed, **tables, variants=table("variants", [row]), skipped=tuple(skipped), others={}
    )


def _in_brief(fit: Record, topics: pl.DataFrame, headlines: Mapping[str, list[float]]) -> dict[str, Any]:
    quality = {"npmi": "mean NPMI", "exclusivity": "mean exclusivity"} if headlines else {}
    return {
        "method": fit.method,
        "num_topics": fit.num_topics or None,
        "chains": fit.num_chains,
        "draws": fit.num_draws or None,
        "trusted": topics["trusted"].sum() if len(topics) and fit.num_chains > 1 else None,
        **{column: headlines[name][fit.best_chain] for column, name in quality.items()},
    }


def _topics(fit: Record, skipped: list[str]) -> tuple[pl.DataFrame, dict[str, list[float]]]:
    if not fields_with_topics(fit):
        return table("topics"), {}
    try:
        topics = Topics(fit)
    except InputError:
        if fit.has_model:
            raise
        skipped.append(f"Skipped: the topics are computed by the function {fit.name!r}, which is not loaded.")
        return table("topics"), {}
    frame = topics.table()
    skipped += topics.skipped
    return frame, topics.by_chain()


def _predictive(fit: Record, skipped: list[str]) -> pl.DataFrame:
    reason = f"need the function {fit.name!r}. Pass it as model= to load, or as --model."
    if fit.has_model:
        try:
            return predictive.checks(fit)
        except (ModelError, NotImplementedError) as error:
            reason = f"need a model that can be simulated. {error}".strip()
    skipped.append(f"Skipped: predictive checks {reason}")
    return table("predictive")

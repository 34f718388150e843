"""What a comparison comes to, in one sentence."""

from typing import Any

import polars as pl

from ppl_models.evaluation.columns import (
    FROM_BEST,
    PERPLEXITY,
    PRECISION,
    Metric,
    Role,
    metric_of,
    row_labels,
)


def conclusion(table: pl.DataFrame) -> str:
    """One sentence on a table from `compare`: what was predicted, who won, by how much, and whether the lead is real.

    A table of both protocols gets a sentence for each.
    """
    metric = metric_of(table)
    if metric is not PRECISION:
        return _sentence(table, metric)
    return " ".join(
        _sentence(part, metric)
        for part in table.filter(pl.col("kind") != Role.CEILING).partition_by("protocol")
    )


def _sentence(table: pl.DataFrame, metric: Metric) -> str:
    ranked = table.with_columns(label=pl.Series(row_labels(table)))
    best, *rest = ranked.sort(metric.column, descending=metric.is_higher_better, maintain_order=True).rows(
        named=True
    )
    opening = f"At predicting {metric.subject.format(**best)}, {_name(best)}"
    score = metric.score.format(best[metric.column] * metric.scale)
    if not rest:
        return f"{opening} has {score}, and there is no other model to set beside it."
    # If a baseline wins, the question is how far the best model is behind it.
    models = [row for row in rest if best.get("kind") == Role.BASELINE and row["kind"] == Role.MODEL]
    second = (models or rest)[0]
    gap = abs(best[metric.column] - second[metric.column])
    if gap < 1e-9:
        return f"{opening} and {_name(second)} are level, with {score}."
    if not gap < float("inf"):
        return (
            f"{opening} has {score}, and {_name(second)} gives some of the test data no probability at all."
        )
    lead = metric.gap.format(_number(gap * metric.scale))
    lead += f", or {gap / second[metric.column]:.1%}" if metric is PERPLEXITY else ""
    verdict = _verdict(best, second, metric)
    return f"{opening} is best, with {score}, ahead of {_name(second)} by {lead}; {verdict}."


def _verdict(best: dict[str, Any], second: dict[str, Any], metric: Metric) -> str:
    bounds = [second[f"{FROM_BEST}_{side}"] for side in ("low", "high")]
    if None in bounds or best[FROM_BEST]:
        return "there is no telling whether the lead is real, since it has no interval over threads"
    low, high = sorted(
        0.0 + bound * metric.scale * (-1 if metric.is_higher_better else 1) for bound in bounds
    )
    interval, seeds = f"95% interval {_number(low)} to {_number(high)}", max(best["seeds"], second["seeds"])
    if low <= 0:
        return f"the lead may be chance ({interval})"
    if seeds > 1:
        return f"the lead is real ({interval}, over threads and {seeds} seeds)"
    return (
        f"the lead is real for these fits ({interval}), but only more seeds can show that it holds for others"
    )


def _name(row: dict[str, Any]) -> str:
    return f"the baseline {row['label']}" if row.get("kind") == Role.BASELINE else row["label"]


def _number(value: float) -> str:
    return f"{value:,.{1 if abs(value) >= 10 else 2}f}"

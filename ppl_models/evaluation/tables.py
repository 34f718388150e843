"""From each thread's scores to one row a model, with intervals from one set of resampled threads."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import polars as pl

from ppl_models.errors import InputError
from ppl_models.evaluation.metrics import CUTOFFS, intervals, resampled_means

METRICS = (*(f"p@{cutoff}" for cutoff in CUTOFFS), "oracle")
THIRD_PARTY = "third_party_"

_RESAMPLES = 2000
_SUFFIXES = ("low", "high", "difference", "difference_low", "difference_high")


class Scored(NamedTuple):
    model: str
    num_topics: int | None
    threads: pl.DataFrame


def commenters_table(rows: Sequence[Scored], protocol: str, reference: str | None) -> pl.DataFrame:
    """Each metric over all commenters and over third parties, with its interval and its paired difference."""
    means = [row.threads.filter(~pl.col("third_parties"))[METRICS[0]].to_numpy().sum() for row in rows]
    # Max reads the answers, so it is the reference only on request.
    base = _reference(
        rows, [-np.inf if row.model == "Max" else mean for row, mean in zip(rows, means)], reference
    )
    everyone, third_parties = (_precision_columns(rows, base, alone) for alone in (False, True))
    table = pl.concat(
        [_names(rows), everyone, third_parties.rename(lambda name: THIRD_PARTY + name)], how="horizontal"
    )
    first = ["model", *METRICS, "num_topics", "protocol", "threads", "reference"]
    table = table.with_columns(protocol=pl.lit(protocol), reference=pl.lit(row_labels(table)[base]))
    return table.select(*first, pl.exclude(first))


def heldout_table(rows: Sequence[Scored], reference: str | None) -> pl.DataFrame:
    """Perplexity, and its difference from the reference, each with a standard error and an interval."""
    values = np.stack([row.threads.select("log_likelihood", "tokens").to_numpy() for row in rows], axis=1)
    values = values[values[:, 0, 1] > 0]
    if not len(values):
        raise InputError("the test threads have no known words to score. Hold out more threads.")
    means, resampled = (
        np.exp(-sums[..., 0] / sums[..., 1]) for sums in (values.mean(0), resampled_means(values, _RESAMPLES))
    )
    base, names = _reference(rows, -means, reference), _names(rows)
    table = names.select(
        "model",
        perplexity=pl.Series(means),
        num_topics="num_topics",
        threads=len(values),
        tokens=pl.Series(values[..., 1].sum(0), dtype=pl.Int64),
        reference=pl.lit(row_labels(names)[base]),
    )
    with np.errstate(invalid="ignore"):  # a model that rules a word out has an infinite perplexity
        return table.hstack(
            [
                *_spread("perplexity", resampled),
                pl.Series("perplexity_difference", means - means[base]),
                *_spread("perplexity_difference", resampled - resampled[:, [base]]),
            ]
        )


def row_labels(table: pl.DataFrame) -> list[str]:
    """Each row's model, with its number of topics if the table has it with several."""
    swept = pl.col("num_topics").n_unique().over("model") > 1
    label = pl.when(swept).then(pl.format("{}:num_topics={}", "model", "num_topics")).otherwise("model")
    return table.select(label).to_series().to_list()


def readable(table: pl.DataFrame) -> pl.DataFrame:
    """The main columns of a comparison as text, with precision in percent."""
    if "perplexity" in table.columns:
        columns = {
            "perplexity": _text(table, "{:.1f} ± {:.1f}", "perplexity", "perplexity_se"),
            "difference": _text(
                table, "{:+.1f} ± {:.1f}", "perplexity_difference", "perplexity_difference_se"
            ),
        }
    else:
        percent = table.select(pl.col(pl.Float64) * 100)
        columns = {"protocol": table["protocol"].to_list()}
        columns |= {metric: _text(percent, "{:.2f}", metric) for metric in METRICS}
        columns["p@5 interval"] = _text(percent, "{:.2f} to {:.2f}", "p@5_low", "p@5_high")
        difference = (f"p@5_{suffix}" for suffix in _SUFFIXES[2:])
        columns["p@5 difference"] = _text(percent, "{:+.2f} ({:+.2f} to {:+.2f})", *difference)
        columns["third parties"] = _text(percent, "{:.2f}", THIRD_PARTY + METRICS[0])
    return table.select("model", topics="num_topics").hstack(pl.DataFrame(columns))


def legend(table: pl.DataFrame) -> list[str]:
    """The sentences that say what `readable` shows."""
    threads = f"{table['threads'][0]:,} test threads"
    if "perplexity" in table.columns:
        return [
            f"Perplexity of {table['tokens'][0]:,} hidden words, with standard errors over {threads}.",
            f"Differences are paired, from {table['reference'][0]}.",
        ]
    references = table.select("reference", "protocol").unique(maintain_order=True).rows()
    return [
        f"Precision in percent, with 95% intervals over {threads}. Third parties: p@5 without each post's author.",
        f"Differences are paired, from {' and '.join(f'{name} ({protocol})' for name, protocol in references)}.",
    ]


def _text(table: pl.DataFrame, template: str, *columns: str) -> list[str]:
    """Padded to one width, so that the digits line up."""
    texts = ["" if None in row else template.format(*row) for row in table.select(columns).rows()]
    width = max(map(len, texts))
    return [text.rjust(width) for text in texts]


def _names(rows: Sequence[Scored]) -> pl.DataFrame:
    return pl.DataFrame([row[:2] for row in rows], {"model": pl.String, "num_topics": pl.Int64}, orient="row")


def _reference(rows: Sequence[Scored], merit: Sequence[float], wanted: str | None) -> int:
    """The best row, among those of the wanted model if there is one."""
    chosen = [index for index, row in enumerate(rows) if wanted in (None, row.model)]
    return max(chosen, key=lambda index: merit[index])


def _spread(name: str, resampled: np.ndarray) -> list[pl.Series]:
    low, high = np.quantile(resampled, [0.025, 0.975], axis=0)
    parts = {"se": resampled.std(axis=0, ddof=1), "low": low, "high": high}
    return [pl.Series(f"{name}_{suffix}", values) for suffix, values in parts.items()]


def _precision_columns(rows: Sequence[Scored], base: int, third_parties: bool) -> pl.DataFrame:
    scores = {
        str(index): row.threads.filter(third_parties=third_parties).drop("third_parties")
        for index, row in enumerate(rows)
    }
    names = {(metric, "mean"): metric for metric in METRICS}
    names |= {(metric, suffix): f"{metric}_{suffix}" for metric in METRICS for suffix in _SUFFIXES}
    if third_parties and scores["0"].is_empty():  # only the posts' own authors replied
        columns = pl.DataFrame(schema=dict.fromkeys(names.values(), pl.Float64)).clear(len(rows))
    else:
        long = intervals(scores, str(base), resamples=_RESAMPLES)
        columns = pl.DataFrame(
            {name: long.filter(metric=metric)[part] for (metric, part), name in names.items()}
        )
    return columns.with_columns(threads=pl.lit(len(scores["0"]), pl.Int64))

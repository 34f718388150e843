"""From each thread's scores to one row a model, with intervals from one set of resampled threads."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np
import polars as pl

from ppl_models.errors import InputError
from ppl_models.evaluation.baselines import BASELINES, CEILING
from ppl_models.evaluation.columns import (
    FROM_BEST,
    LIKELIHOOD,
    METRICS,
    PERPLEXITY,
    PRECISION,
    THIRD_PARTY,
    Role,
    metric_of,
    row_labels,
)
from ppl_models.evaluation.conclusion import conclusion
from ppl_models.evaluation.metrics import resampled_means
from ppl_models.evaluation.spread import Estimates

_RESAMPLES = 2000


class Scored(NamedTuple):
    """`threads` has a row for each test thread. For several fits it has a column `seed`, and the rows of each."""

    model: str
    num_topics: int | None
    threads: pl.DataFrame

    def fits(self) -> list[pl.DataFrame]:
        is_split = "seed" in self.threads.columns and len(self.threads)
        return self.threads.partition_by("seed") if is_split else [self.threads]


def commenters_table(rows: Sequence[Scored], protocol: str, reference: str | None) -> pl.DataFrame:
    """Each metric over all commenters and over third parties, with its interval and its paired difference."""
    roles = [
        Role.CEILING if r.model == CEILING else Role.BASELINE if r.model in BASELINES else Role.MODEL
        for r in rows
    ]
    everyone, third_parties = (
        [row._replace(threads=row.threads.filter(third_parties=alone).sort("thread_id")) for row in rows]
        for alone in (False, True)
    )
    main, *others = _estimates(everyone, METRICS, lambda means: means)
    merit = np.where(np.array(roles) == Role.CEILING, -np.inf, main.value)
    table, base = _table(everyone, METRICS[0], main, merit, reference)
    columns = [pl.Series(f"{THIRD_PARTY}threads", [len(third_parties[0].fits()[0])] * len(rows))]
    names = [*METRICS[1:], *(THIRD_PARTY + metric for metric in METRICS)]
    for name, found in zip(names, [*others, *_estimates(third_parties, METRICS, lambda means: means)]):
        columns += [*found.columns(name), *found.columns(f"{name}_difference", base)]
    table = table.hstack(columns).with_columns(
        protocol=pl.lit(protocol), kind=pl.Series(list(map(str, roles)))
    )
    first = ["model", *METRICS, "kind", "num_topics", "protocol", "threads", "reference"]
    return table.select(*first, pl.exclude(first))


def heldout_table(rows: Sequence[Scored], reference: str | None) -> pl.DataFrame:
    """Perplexity, and its difference from the reference, each with a standard error and an interval."""
    has_words = rows[0].fits()[0]["tokens"] > 0
    if not has_words.any():
        raise InputError("the test threads have no known words to score. Hold out more threads.")
    rows = [row._replace(threads=pl.concat(fit.filter(has_words) for fit in row.fits())) for row in rows]
    (found,) = _estimates(
        rows, ["log_likelihood", "tokens"], lambda means: np.exp(-means[..., :1] / means[..., 1:])
    )
    table = _table(rows, "perplexity", found, -found.value, reference)[0]
    return table.insert_column(4, pl.Series("tokens", [row.fits()[0]["tokens"].sum() for row in rows]))


def threads_table(rows: Sequence[Scored], num_threads: int, reference: str | None) -> pl.DataFrame:
    """The log-likelihood of all test threads. It has no interval if some model scores them only as a whole."""
    if rows[0].threads.is_empty():
        raise InputError("the models observe nothing in the test threads. Hold out more threads.")
    errors = [float(np.linalg.norm(row.threads["error"])) / len(row.fits()) for row in rows]
    if is_whole := any(row.threads["thread_id"].has_nulls() for row in rows):
        totals = (pl.first("seed"), pl.sum("log_likelihood"))
        rows = [row._replace(threads=pl.concat(fit.select(totals) for fit in row.fits())) for row in rows]
    size = len(rows[0].fits()[0])
    (found,) = _estimates(rows, ["log_likelihood"], lambda means: means * size)
    table = _table(rows, "log_likelihood", found, found.value, reference)[0]
    table = table.insert_column(2, pl.Series("monte_carlo_error", errors))
    return table.with_columns(threads=pl.lit(num_threads, pl.Int64)) if is_whole else table


def readable(table: pl.DataFrame) -> pl.DataFrame:
    """The main columns of a comparison as text, with precision in percent."""
    metric = metric_of(table)
    name, difference = metric.column, f"{metric.column}_difference"
    if metric is PRECISION:
        percent = table.select(pl.col(pl.Float64) * 100)
        percent = percent.with_columns(pl.when(table["kind"] != Role.CEILING).then(difference))
        columns = {"protocol": table["protocol"].to_list()}
        columns |= {own: _text(percent, "{:.2f}", own) for own in METRICS}
        columns["p@5 interval"] = _text(percent, "{:.2f} to {:.2f}", "p@5_low", "p@5_high")
        bounds = (difference, f"{difference}_low", f"{difference}_high")
        columns["p@5 difference"] = _text(percent, "{:+.2f} ({:+.2f} to {:+.2f})", *bounds)
        columns["third parties"] = _text(percent, "{:.2f}", THIRD_PARTY + name)
    else:
        columns = {
            name.replace("_", "-"): _text(table, "{:.1f} ± {:.1f}", name, f"{name}_se"),
            "difference": _text(table, "{:+.1f} ± {:.1f}", difference, f"{difference}_se"),
        }
    if metric is LIKELIHOOD:
        columns["Monte Carlo error"] = [
            f"{error:.1f}" if error else "exact" for error in table["monte_carlo_error"]
        ]
    return table.select("model", topics="num_topics").hstack(pl.DataFrame(columns))


def legend(table: pl.DataFrame) -> list[str]:
    """The sentences that say what `readable` shows. The last is the `conclusion`."""
    metric, seeds = metric_of(table), table["seeds"].max()
    over = f"{table['threads'][0]:,} test threads" + (f" and {seeds!r} seeds" if seeds != 1 else "")
    if metric is PRECISION:
        pairs = table.select("reference", "protocol").unique(maintain_order=True).rows()
        references = " and ".join(f"{name} ({protocol})" for name, protocol in pairs)
        lines = [
            f"Precision in percent, with 95% intervals over {over}. Third parties: p@5 without each post's author."
        ]
        if Role.CEILING in table["kind"]:
            lines.append("The ceiling reads the answers. It shows the most that any ranking could score.")
    else:
        references = table["reference"][0]
        what = (
            f"Perplexity of {table['tokens'][0]:,} hidden words (lower"
            if metric is PERPLEXITY
            else "Log-likelihood (higher"
        )
        errors = "" if table[f"{metric.column}_se"].is_null().all() else f", with standard errors over {over}"
        lines = [f"{what} is better){errors}."]
    return [*lines, f"Differences are paired, from {references}.", conclusion(table)]


def _estimates(
    rows: Sequence[Scored], columns: Sequence[str], metrics: Callable[[np.ndarray], np.ndarray]
) -> list[Estimates]:
    """`metrics` turns the columns' means over threads into metrics, along the last axis.

    The fits of a row are averaged thread by thread. One thread alone says nothing of how threads vary.
    """
    fits = [np.stack([fit.select(columns).to_numpy() for fit in row.fits()]).astype(float) for row in rows]
    values = np.stack([own.mean(axis=0) for own in fits], axis=1)
    with np.errstate(invalid="ignore"):
        by_seed = [metrics(own.sum(axis=1) / len(values)) for own in fits]
        value = metrics(values.sum(axis=0) / len(values))
        is_several = len(values) > 1
        resampled = (
            metrics(resampled_means(values, _RESAMPLES)) if is_several else np.stack([value * np.nan] * 2)
        )
    return [
        Estimates([own[:, metric] for own in by_seed], value[:, metric], resampled[..., metric])
        for metric in range(value.shape[1])
    ]


def _table(
    rows: Sequence[Scored], name: str, found: Estimates, merit: np.ndarray, reference: str | None
) -> tuple[pl.DataFrame, int]:
    """The columns that all tasks have, and the reference's row: the best, among the wanted model's if there is one."""
    names = pl.DataFrame(
        [row[:2] for row in rows], {"model": pl.String, "num_topics": pl.Int64}, orient="row"
    )
    base = max(
        (at for at, row in enumerate(rows) if reference in (None, row.model)), key=lambda at: merit[at]
    )
    value, *spread = found.columns(name)
    table = names.select(
        "model",
        value,
        "num_topics",
        threads=pl.lit(len(rows[0].fits()[0]), pl.Int64),
        reference=pl.lit(row_labels(names)[base]),
        seeds=pl.Series([len(row.fits()) for row in rows]),
    )
    differences = [*found.columns(f"{name}_difference", base), *found.columns(FROM_BEST, int(merit.argmax()))]
    return table.hstack([*spread, *differences]), base


def _text(table: pl.DataFrame, template: str, *columns: str) -> list[str]:
    """Padded to one width, so that the digits line up. A value without an error stands alone."""
    alone = template.partition(" ")[0]
    texts = [
        "" if row[0] is None else (alone if None in row else template).format(*row)
        for row in table.select(columns).rows()
    ]
    width = max(map(len, texts))
    return [text.rjust(width) for text in texts]

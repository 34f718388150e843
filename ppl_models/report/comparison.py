"""Other fits, and a table from `compare`, each opening with its conclusion."""

from typing import NamedTuple

import polars as pl

from ppl_models.diagnostics import Diagnosis
from ppl_models.errors import InputError
from ppl_models.evaluation.columns import (
    FROM_BEST,
    LIKELIHOOD,
    PERPLEXITY,
    PRECISION,
    Role,
    metric_of,
    row_labels,
)
from ppl_models.evaluation.conclusion import conclusion
from ppl_models.record.record import Record
from ppl_models.report.glossary import MATCHES, VARIANTS
from ppl_models.report.tables import Column, Difference, Number, Table, explained
from ppl_models.report.trust import with_fitted_names
from ppl_models.report.wording import percent, signed
from ppl_models.text import without_empty_columns

_SCORES = {
    PERPLEXITY: ("Perplexity", "among how many words the model is, in effect, guessing; lower is better"),
    LIKELIHOOD: ("Log-likelihood", "the log probability that it gives the test threads; higher is better"),
    PRECISION: ("Precision at 5", "how many of the five people whom it names do reply; higher is better"),
}


class Comparison(NamedTuple):
    conclusion: str
    remarks: list[str]
    tables: list[Table]


def of_scores(table: pl.DataFrame) -> Comparison:
    """A table that its user has cut down is shown as it is."""
    try:
        parts = table.partition_by("protocol") if "protocol" in table.columns else [table]
        return Comparison(conclusion(table), [], [_scores(part) for part in parts])
    except (InputError, KeyError, pl.exceptions.PolarsError):
        finding = (
            "This table lacks some of the columns that `compare` writes, so no conclusion is drawn from it."
        )
        columns = {name: (name, "") for name in table.columns if not table[name].dtype.is_nested()}
        return Comparison(finding, [], [explained("Scores", table.select(list(columns)), columns)])


def _scores(table: pl.DataFrame) -> Table:
    """The ceiling is no rival, so it gets a sentence in place of a row."""
    metric, title = metric_of(table), "The models, best first"
    key, gaps = metric.column, (f"{FROM_BEST}_low", f"{FROM_BEST}_high")
    frame, note = table.with_columns(label=pl.Series(row_labels(table))), ""
    if metric is PRECISION:
        title += f": {table['protocol'][0]} protocol"
        for ceiling in frame.filter(kind=Role.CEILING.value)[key]:
            note = f"Even a ranking that knew the answers would score only {percent(ceiling)}."
        label = pl.when(kind=Role.BASELINE.value).then(pl.col("label") + " (baseline)").otherwise("label")
        frame = frame.filter(pl.col("kind") != Role.CEILING.value).with_columns(label=label)
    frame = frame.sort(key, descending=metric.is_higher_better, maintain_order=True)
    frame = frame.with_columns(
        pl.when(pl.int_range(pl.len()) > 0).then(pl.col(FROM_BEST, *gaps) * metric.scale)
    )
    (heading, meaning), unit = _SCORES[metric], " in points" * (metric is PRECISION)
    columns = [
        Column(
            "label", "Model", "a baseline is a simple rule, which a model should beat" * (metric is PRECISION)
        ),
        Number(
            key,
            heading,
            f"{meaning}; with its 95% interval",
            write=("{:.2%}" if metric is PRECISION else "{:,.1f}").format,
            bounds=(f"{key}_low", f"{key}_high"),
        ),
        Difference(
            FROM_BEST,
            "Against the best",
            f"the difference{unit} on the same threads, with its 95% interval; a filled dot is a clear one",
            write=signed,
            bounds=gaps,
        ),
    ]
    return Table(
        title,
        frame.select("label", key, f"{key}_low", f"{key}_high", FROM_BEST, *gaps),
        columns,
        note,
        exported=table,
    )


def of_fits(fit: Record, diagnosis: Diagnosis) -> Comparison:
    """The diagnosis of several fits closes with how their topics overlap, which predicts best, and what to do."""
    lines = diagnosis.verdict.splitlines()
    *overlaps, finding, step = lines[max(at for at, line in enumerate(lines) if line.startswith(" ")) + 1 :]
    tables = [explained("The fits", without_empty_columns(diagnosis.variants), VARIANTS)]
    if len(matches := diagnosis.matches):
        tables.append(explained("Which topics do the fits share?", with_fitted_names(fit, matches), MATCHES))
    return Comparison(finding, [*overlaps, step], tables)

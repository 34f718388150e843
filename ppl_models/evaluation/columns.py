"""What the columns and rows of a comparison are."""

from enum import StrEnum, auto
from typing import NamedTuple

import polars as pl

from ppl_models.errors import InputError
from ppl_models.evaluation.metrics import CUTOFFS

METRICS = (*(f"p@{cutoff}" for cutoff in CUTOFFS), "oracle")
THIRD_PARTY = "third_party_"
# The paired difference of the main metric from the best row, whichever row is the reference.
FROM_BEST = "from_best"


class Role(StrEnum):
    MODEL = auto()
    BASELINE = auto()
    CEILING = auto()  # reads the answers


class Metric(NamedTuple):
    """A task's main column, and how to speak of it."""

    column: str
    is_higher_better: bool
    subject: str  # what was predicted, given a row of the table
    score: str
    gap: str
    axis: str
    scale: float = 1


PERPLEXITY = Metric(
    "perplexity",
    False,
    "{tokens:,} hidden words of {threads:,} test threads",
    "a perplexity of {:,.1f}",
    "{} in perplexity",
    " (lower is better)",
)
LIKELIHOOD = Metric(
    "log_likelihood",
    True,
    "the whole of {threads:,} test threads",
    "a log-likelihood of {:,.1f}",
    "{} nats",
    " (higher is better)",
)
PRECISION = Metric(
    METRICS[0],
    True,
    "who replies in {threads:,} test threads under the {protocol} protocol",
    "a precision at 5 of {:.2f}%",
    "{} points",
    ", %",
    100,
)


def metric_of(table: pl.DataFrame) -> Metric:
    for metric in (PERPLEXITY, LIKELIHOOD, PRECISION):
        if f"{metric.column}_difference" in table.columns:
            return metric
    raise InputError("this is not a table from compare: it has no score with a difference.")


def row_labels(table: pl.DataFrame) -> list[str]:
    """Each row's model, with its number of topics if the table has it with several."""
    swept = pl.col("num_topics").n_unique().over("model") > 1
    label = pl.when(swept).then(pl.format("{}:num_topics={}", "model", "num_topics")).otherwise("model")
    return table.select(label).to_series().to_list()

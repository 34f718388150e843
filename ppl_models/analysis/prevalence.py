"""How much each topic is talked about, by any column or period, and how groups of messages differ in that."""

from typing import Any

import numpy as np
import polars as pl
from scipy import special

from ppl_models.analysis import assignments, matching, words
from ppl_models.analysis.cells import By, Cells
from ppl_models.analysis.intervals import Parts, Shares, check_probability, summed
from ppl_models.analysis.naming import naming
from ppl_models.analysis.remembering import remembered
from ppl_models.analysis.topics import topic_word
from ppl_models.errors import InputError
from ppl_models.prediction.shares import transform
from ppl_models.record.record import Record, word_fields

UNITS = ("thread", "message", "word")
_RESULTS = ("topic", "name", "share", "reference", "difference", "low", "high", "threads", "messages", "thin")


def prevalence(
    fit: Record,
    by: By = None,
    probability: float = 0.9,
    *,
    per: str = "thread",
    data: Any = None,
    bins: int | None = None,
) -> pl.DataFrame:
    """What `Fit.prevalence` gives."""
    check_probability(probability)
    cells, shares = _by_cell(fit, by, per, data, bins)
    share, low, high = shares.interval(probability)
    sizes = {"threads": shares.threads, "messages": np.bincount(cells.cell), "thin": shares.thin}
    return _long(fit, cells.columns(np.arange(len(cells))), {"share": share, "low": low, "high": high}, sizes)


def contrast(
    fit: Record,
    by: By,
    reference: Any = None,
    probability: float = 0.9,
    *,
    per: str = "thread",
    data: Any = None,
    bins: int | None = None,
) -> pl.DataFrame:
    """What `Fit.contrast` gives."""
    check_probability(probability)
    if not by:
        raise InputError("a contrast needs a column to compare by, such as by='year'.")
    cells, shares = _by_cell(fit, by, per, data, bins)
    compared, references = _pairs(cells.levels, shares.thin, reference)
    difference, low, high = shares.difference(compared, references, probability)
    levels = cells.columns(compared) | {"reference": cells.levels.to_series()[references]}
    sizes = {
        "threads": shares.threads[compared],
        "messages": np.bincount(cells.cell)[compared],
        "thin": shares.thin[compared] | shares.thin[references],
    }
    return _long(fit, levels, {"difference": difference, "low": low, "high": high}, sizes)


def _long(
    fit: Record, levels: dict[str, pl.Series], values: dict[str, np.ndarray], sizes: dict[str, np.ndarray]
) -> pl.DataFrame:
    """A row for each topic and cell, from `values` as (cell, topic)."""
    names = naming(fit)
    topic, cell = np.indices((len(names.shown), len(sizes["thin"]))).reshape(2, -1)
    return pl.DataFrame(
        {"topic": names.shown[topic], "name": names.of(names.shown[topic])}
        | {name: column[cell] for name, column in levels.items()}
        | {name: array.T.ravel() for name, array in values.items()}
        | {name: array[cell] for name, array in sizes.items()}
    )


def _pairs(levels: pl.DataFrame, thin: np.ndarray, reference: Any) -> tuple[np.ndarray, np.ndarray]:
    """Each cell beside the one that has the reference in the first column, and is the same in the others."""
    name, keys = levels.columns[0], [f"level_{place}" for place in range(levels.width)]
    cells = levels.rename(dict(zip(levels.columns, keys))).with_row_index("cell").with_columns(thin=thin)
    cells = cells.drop_nulls(keys[0]).with_columns(label=pl.col(keys[0]).cast(pl.String), whole=True)
    options = cells.group_by("label", maintain_order=True).agg(pl.col("thin").mean())
    labels = options["label"].to_list()
    if len(labels) < 2:
        raise InputError(f"{name} is {labels[0]!r} throughout, so there is nothing to compare.")
    if reference is None:
        label = labels[int(options["thin"].to_numpy().argmin())]
    elif (label := _label_of(reference, labels)) is None:
        listed = ", ".join(labels[:30]) + ", ..." * (len(labels) > 30)
        raise InputError(f"the reference {reference!r} is no value of {name}. Choose from {listed}.")
    pairs = cells.filter(pl.col("label") != label).join(
        cells.filter(label=label), ["whole", *keys[1:]], nulls_equal=True, maintain_order="left"
    )
    if pairs.is_empty():
        others = " and ".join(levels.columns[1:])
        raise InputError(
            f"no {others} has both {label!r} and another {name}, so there is nothing to compare."
        )
    return pairs["cell"].to_numpy().astype(int), pairs["cell_right"].to_numpy().astype(int)


def _label_of(reference: Any, labels: list[str]) -> str | None:
    """On the command line every value is text, and a 1 stands for 1.0 too."""
    text = str(reference).strip()
    loose = (
        label for label in labels if label.casefold().removesuffix(".0") == text.casefold().removesuffix(".0")
    )
    return text if text in labels else next(loose, None)


def named_shares(
    fit: Record, messages: Any = None, by: str | None = None, chain: int | None = None
) -> pl.DataFrame:
    """`transform`, with a column for each topic that is shown."""
    frame, columns = transform(fit, messages, by, chain), pl.selectors.starts_with("topic_")
    if not fit.names:
        return frame
    shares = naming(fit).summed(frame.select(columns).to_numpy())
    return frame.drop(columns).hstack(
        pl.DataFrame(shares, [f"topic_{k}" for k in naming(fit).shown], orient="row")
    )


def _by_cell(fit: Record, by: By, per: str, data: Any, bins: int | None) -> tuple[Cells, Shares]:
    if per not in UNITS:
        raise InputError(f"per must be one of {', '.join(UNITS)}, not {per!r}.")
    lengths, thread = assignments.lengths(fit), fit.corpus.messages.thread
    cells = Cells.of(fit, by, np.flatnonzero(lengths), _RESULTS, data, bins)
    message = cells.message
    # Weights must not depend on the cells, or a rare label would favour the topics of long threads.
    weights = np.ones(len(message)) if per == "message" else lengths[message].astype(float)
    if per == "thread":
        weights /= np.bincount(thread, lengths)[thread[message]]
    shares = message_shares(fit)[message]
    parts, part = Parts.of(cells.cell, thread[message])
    portions = weights / np.bincount(cells.cell, weights)[cells.cell]
    doubt = summed(_variances(fit)[message], cells.cell, len(cells), portions**2)
    amounts = summed(shares, part, len(parts.cell), weights)
    return cells, Shares(parts, np.bincount(part, weights), amounts, len(cells), doubt, _drift(fit))


@remembered
def message_shares(fit: Record) -> np.ndarray:
    """(message, shown topic): the expected share of each message's words.

    A thread's own mixture would not do: its prior pulls it towards equal shares, and so shrinks every difference.
    """
    counts = assignments.topics_by_message(fit, fit.best_chain)
    return naming(fit).summed(counts / np.maximum(assignments.lengths(fit), 1)[:, None].astype(np.float32))


@remembered
def _variances(fit: Record) -> np.ndarray:
    """(message, shown topic): the posterior variance of `message_shares`, with the topics' words held fixed."""
    shares, size = message_shares(fit), len(fit.corpus.table)
    factors = np.zeros(shares.shape, np.float32)
    for field in word_fields(fit):
        tokens, latent = getattr(fit.corpus, field), fit.schema.sites[fit.schema.topics[field].latent]
        lengths = np.bincount(tokens.message, minlength=size)[:, None].astype(np.float32)
        # Words that share one topic are one draw; words with a topic each are many.
        factors += lengths * _ambiguity(fit, field) if latent.shape == (len(tokens),) else lengths**2
    squares = np.maximum(assignments.lengths(fit), 1)[:, None].astype(np.float32) ** 2
    return (shares * (1 - shares)).clip(0) * factors / squares


def _ambiguity(fit: Record, field: str) -> np.ndarray:
    """For each shown topic, the part of a token's prior variance that is left once its word is seen."""
    try:
        table, sizes = topic_word(fit, field).values, words.normalised(words.topic_counts(fit, field))
    except InputError:  # only the model's function, which is not loaded, could compute the topics
        return np.ones(1, np.float32)
    joint, prior = naming(fit).summed(table.T * sizes), naming(fit).summed(sizes)
    left = (joint * (1 - joint / np.maximum(sizes @ table, 1e-300)[:, None])).sum(axis=0)
    return (left / np.maximum(prior * (1 - prior), 1e-12)).clip(0, 1).astype(np.float32)


@remembered
def _drift(fit: Record) -> np.ndarray | float:
    """How far each topic's size strays from the reported one, in log odds. That moves its share in all cells at once.

    One chain explores little, so the sweeps of every other chain that has the same topic count too.
    """
    traces, names = [assignments.topic_shares(fit, chain) for chain in fit.chains], naming(fit)
    sweeps = [special.logit(names.summed(one).clip(1e-6, 1 - 1e-6)) for one in traces if one is not None]
    if not sweeps or len(sweeps[0]) < 2:
        return 0.0
    squares = np.array([np.mean((one - sweeps[fit.best_chain].mean(axis=0)) ** 2, axis=0) for one in sweeps])
    same = [names.summed(1.0 - matching.has_same_topics(fit, chain)) == 0 for chain in range(fit.num_chains)]
    return np.sqrt(squares.mean(axis=0, where=np.array(same)))

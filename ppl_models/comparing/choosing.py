"""How many topics to fit."""

import os
from collections.abc import Sequence
from itertools import combinations
from numbers import Integral
from typing import Any

import numpy as np
import polars as pl
from tqdm.auto import tqdm

from ppl_models.analysis import matching
from ppl_models.analysis.matching import MIN_SIMILARITY
from ppl_models.api.handle import Fit
from ppl_models.comparing.cells import Cells
from ppl_models.comparing.entries import PREPROCESSING, Entry, entries
from ppl_models.comparing.suite import Suite
from ppl_models.diagnostics.topics import Topics
from ppl_models.errors import InputError
from ppl_models.models import resolve
from ppl_models.record.record import word_fields

# A number of topics is stable if this share of its topics comes back under another seed.
_MIN_RECURRING = 0.5
# If none is, those whose agreement is this close to the best stand in.
_AGREEMENT_SLACK = 0.05
# More topics must lower the perplexity by this share, and by this many standard errors over threads.
_MIN_GAIN, _MIN_ERRORS = 0.01, 2.0


def choose_topics(
    model: Any,
    messages: Any,
    num_topics: Sequence[int] = (10, 20, 40),
    *,
    seeds: int = 2,
    test: float = 0.1,
    split: str = "random",
    cells: str | os.PathLike[str] | None = None,
    progress: bool | None = None,
    **keywords: Any,
) -> pl.DataFrame:
    """num_topics, perplexity, coherence, exclusivity, agreement, recurring, recommended, reason: a row for each number.

    Recommended are the fewest topics that predict held-out threads about as well as any number does whose topics come
    back under another seed. `ppl.plot_choice` draws the table. Other keywords are those of `Corpus.from_messages`, of
    `fit` and of the model.

    Args:
        seeds: independent fits for each number. With 1, agreement is that between the finalists of the fit's search.
        test, split: the share or number of threads to hold out, and whether they are "random" or the latest by "time".
        cells: a folder that keeps finished work, so that the same call resumes, and a wider one reuses it.
        progress: show a bar; by default, on a terminal.
    """
    declared = resolve(model)
    if not declared.accepts("num_topics") or "num_topics" in declared.keywords:
        raise InputError(
            f"choosing needs a model whose keyword num_topics is free, and that of {declared.name} is not."
        )
    if not (isinstance(seeds, Integral) and seeds >= 1):
        raise InputError(f"seeds is the number of fits for each number of topics, at least 1, not {seeds!r}.")
    preprocessing = {name: keywords.pop(name) for name in PREPROCESSING if name in keywords}
    suite = Suite(messages, test, preprocessing, Cells(cells), split)
    chosen = sorted(entries([declared], suite.train, {**keywords, "num_topics": num_topics}), key=_size)
    runs = [run for entry in chosen for run in entry.reseeded(seeds)]
    scores, topics = [], []
    with tqdm(runs, disable=None if progress is None else not progress, leave=False, unit="fit") as bar:
        for run in bar:
            bar.set_description(f"{_size(run)} topics")
            topics.append(suite.cell(run, "topics", _described))
            scores.append(suite.heldout(run, sorted(run.fields)))
    tokens = scores[0]["tokens"].to_numpy()
    if not tokens.sum():
        raise InputError("the test threads have no known words to score. Hold out more threads.")
    # (number of topics, thread): each thread's part of the log perplexity.
    losses = -np.reshape([s["log_likelihood"].to_numpy() for s in scores], (len(chosen), seeds, -1)).mean(
        axis=1
    )
    rows = [
        {"num_topics": _size(entry), "perplexity": float(np.exp(loss.sum() / tokens.sum()))}
        | _measures(topics[seeds * place : seeds * (place + 1)])
        for place, (entry, loss) in enumerate(zip(chosen, losses))
    ]
    table = pl.DataFrame(rows).fill_nan(None)
    best, reasons = _recommended(table, losses, tokens)
    return table.with_columns(recommended=pl.int_range(pl.len()) == best, reason=pl.Series(reasons))


def _size(entry: Entry) -> int:
    return int(entry.num_topics or 0)


def _described(fit: Fit) -> pl.DataFrame:
    """A row for each topic in use. Dot products of their `direction` are the similarities of `match`."""
    topics = Topics(fit)
    profiles = matching.profiles(fit, [[field] for field in word_fields(fit)])
    total = sum(profile.tokens for profile in profiles)
    directions = np.hstack([p.directions * np.sqrt(p.tokens / total) for p in profiles]).astype(np.float32)
    table = topics.table().select("npmi", "exclusivity", "similarity", direction=directions)
    return table.filter(topics.in_use)


def _measures(runs: Sequence[pl.DataFrame]) -> dict[str, float]:
    """From `_described` under each seed. A topic without a partner in another run has the similarity 0."""
    similarities = [runs[0]["similarity"].to_numpy()] if len(runs) == 1 else []
    for one, other in combinations(runs, 2):
        cosines = one["direction"].to_numpy() @ other["direction"].to_numpy().T
        similarities.append(np.pad(cosines[matching.paired(cosines)], (0, abs(len(one) - len(other)))))
    found, pooled = np.concatenate(similarities).astype(float).clip(0, 1), pl.concat(runs)
    return {
        "coherence": float(pooled["npmi"].to_numpy().mean()),
        "exclusivity": float(pooled["exclusivity"].to_numpy().mean()),
        "agreement": float(found.mean()),
        "recurring": float(np.where(np.isnan(found), np.nan, found >= MIN_SIMILARITY).mean()),
    }


def _recommended(table: pl.DataFrame, losses: np.ndarray, tokens: np.ndarray) -> tuple[int, list[str]]:
    """The row to recommend, and for every row a sentence that says why or why not."""
    sizes, perplexity = table["num_topics"].to_list(), table["perplexity"].to_numpy()
    agreement, recurring = table["agreement"].to_numpy(), table["recurring"].to_numpy()
    stable = ~(recurring < _MIN_RECURRING)
    eligible = stable if stable.any() else agreement >= agreement.max() - _AGREEMENT_SLACK
    lowest = min(np.flatnonzero(eligible), key=perplexity.__getitem__)
    best = next(k for k in np.flatnonzero(eligible) if not _is_worse(losses[k], losses[lowest], tokens))

    def against(row: int) -> str:
        if _is_worse(losses[row], losses[lowest], tokens):
            gap = perplexity[row] / perplexity[lowest] - 1
            return f"Its perplexity is {gap:.1%} above that of {sizes[lowest]} topics."
        if not eligible[row]:
            return f"Only {recurring[row]:.0%} of its topics come back under another seed."
        return f"It predicts no clearly better than {sizes[best]} topics."

    rivals = "any number tried" if eligible[perplexity.argmin()] else "any number whose topics are as stable"
    reason = f"{sizes[best]} topics are the fewest that predict held-out threads about as well as {rivals}"
    if np.isnan(recurring[best]):
        reason += ". Whether they come back was not checked, which takes two seeds or a search."
    else:
        link = "and" if stable[best] else "but only"
        reason += f", {link} {recurring[best]:.0%} of them come back under another seed."
    if best == len(sizes) - 1 and stable[best]:
        reason += " It is the largest number tried, so try more."
    elif best == 0:
        reason += " It is the smallest number tried, so try fewer too."
    return int(best), [reason if row == best else against(row) for row in range(len(sizes))]


def _is_worse(losses: np.ndarray, others: np.ndarray, tokens: np.ndarray) -> bool:
    """By enough to matter, and by more than the choice of test threads explains."""
    if not np.isfinite(losses.sum() + others.sum()):
        return bool(losses.sum() > others.sum())
    gap = (losses - others).sum() / tokens.sum()
    error = np.linalg.norm(losses - others - gap * tokens) / tokens.sum()
    return bool(gap > max(np.log1p(_MIN_GAIN), _MIN_ERRORS * error))

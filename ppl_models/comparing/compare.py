"""Which variant is better, on threads that it was not fitted to?"""

import os
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from numbers import Integral
from typing import Any

import polars as pl
from tqdm.auto import tqdm

from ppl_inference import ModelError
from ppl_models.comparing.cells import Cells
from ppl_models.comparing.entries import PREPROCESSING, Entry, entries
from ppl_models.comparing.observations import check_same_observations
from ppl_models.comparing.suite import Suite
from ppl_models.errors import InputError, check_counts
from ppl_models.evaluation.baselines import BASELINES
from ppl_models.evaluation.metrics import commenters
from ppl_models.evaluation.tables import Scored, commenters_table, heldout_table, threads_table
from ppl_models.evaluation.task import PROTOCOLS
from ppl_models.prediction.graphs import Target, check_predictable

TASKS = ("commenters", "heldout", "threads")


def compare(
    models: Any,
    messages: Any,
    task: str = "commenters",
    *,
    test: float = 0.1,
    split: str = "time",
    seeds: int = 1,
    protocol: str = "paper",
    baselines: bool = True,
    reference: str | None = None,
    cells: str | os.PathLike[str] | None = None,
    progress: bool | None = None,
    **keywords: Any,
) -> pl.DataFrame:
    """Fit each model to some threads and score it on the others: a row for each, with 95% intervals.

    `conclusion(table)` says in one sentence who won, and whether the lead is real.
    Other keywords are those of `Corpus.from_messages`, of `fit` and of the models. `num_topics` may be a list.

    Args:
        models: functions or names such as "link_lda:count_by=comment", or a dict from row names to them.
        task: "commenters" for the precision of ranked commenters, as a share of 1; "heldout" for the
            perplexity of hidden words; "threads" for the likelihood of all that the models observe, which is also
            what "heldout" gives if none of them generates words.
        test: the share of the threads to hold out, or their number.
        split: "time" holds out the latest threads, and "random" any.
        seeds: fit each model so many times, from `seed` on, and put the spread between the fits into the intervals.
        protocol: for commenters. "paper" knows nothing of the test period, and names training repliers only;
            "live" knows all activity before each post, and may name its author. "both" gives rows for each.
        baselines: for commenters, add the baselines and the ceiling.
        reference: the model from which differences are taken; by default the best.
        cells: a folder that keeps finished work, so that the same call resumes, and a wider one reuses it.
        progress: show a bar; by default, on a terminal.
    """
    _check_choices(task, protocol, split, seeds)
    preprocessing = {name: keywords.pop(name) for name in PREPROCESSING if name in keywords}
    if task != "commenters" and not preprocessing.setdefault("shared_vocabulary", True):
        raise InputError("held-out scores compare only under one vocabulary; leave shared_vocabulary out.")
    suite = Suite(messages, test, preprocessing, Cells(cells), split)
    chosen = entries(models, suite.train, keywords)
    rivals = list(BASELINES) if baselines and task == "commenters" else []
    names = list(dict.fromkeys(entry.name for entry in chosen))
    if taken := set(names) & set(BASELINES if task == "commenters" else ()):
        raise InputError(f"{min(taken)!r} is the name of a baseline; give the model another.")
    if reference not in (None, *names, *rivals):
        raise InputError(f"the reference {reference!r} is not one of {', '.join(names + rivals)}.")
    run = _Run(suite, chosen, seeds, reference, progress)
    if task == "commenters":
        return run.commenters(rivals, PROTOCOLS if protocol == "both" else (protocol,))
    return run.words() if task == "heldout" and any(entry.fields for entry in chosen) else run.threads()


def _check_choices(task: str, protocol: str, split: str, seeds: int) -> None:
    if task not in TASKS:
        raise InputError(f"task must be 'commenters', 'heldout' or 'threads', not {task!r}.")
    if protocol not in (*PROTOCOLS, "both"):
        raise InputError(f"protocol must be 'paper', 'live' or 'both', not {protocol!r}.")
    if task == "commenters" and protocol != "paper" and split == "random":
        raise InputError(
            "the live protocol may know only what came before a post, so it needs the split by time."
        )
    if isinstance(seeds, bool) or not isinstance(seeds, Integral):
        raise InputError(
            f"seeds is the number of fits of each model, such as 3, not {seeds!r}. The first is seed=."
        )
    check_counts(seeds=seeds)


@dataclass(frozen=True)
class _Run:
    """Each task makes all of its refusals before it fits anything."""

    suite: Suite
    chosen: Sequence[Entry]
    seeds: int
    reference: str | None
    progress: bool | None

    def words(self) -> pl.DataFrame:
        fields = _common_fields(self.chosen)
        self._check(Target.WORDS)
        (rows,) = self._scored([partial(self.suite.heldout, fields=fields)])
        return heldout_table(rows, self.reference)

    def threads(self) -> pl.DataFrame:
        check_same_observations(self.chosen, self.suite.train, self.suite.test)
        self._check(Target.THREADS)
        (rows,) = self._scored([self.suite.threads])
        return threads_table(rows, self.suite.test.num_threads, self.reference)

    def commenters(self, rivals: Sequence[str], protocols: Sequence[str]) -> pl.DataFrame:
        suite = self.suite
        for entry in self.chosen:
            if "replies" not in entry.observes:
                raise InputError(
                    f"{entry.name} generates no authors, so it cannot predict commenters. "
                    "Try link_lda or forum_lda, or the task 'heldout' or 'threads'."
                )
        suite.task(protocols[0])
        if commenters(suite.test).is_empty():
            raise InputError("no test thread has a named commenter. Hold out more threads.")
        self._check(None)
        scored = self._scored([partial(suite.commenters, protocol=protocol) for protocol in protocols])
        return pl.concat(
            commenters_table(
                [*rows, *(Scored(name, None, suite.baseline(name, protocol)) for name in rivals)],
                protocol,
                self.reference,
            )
            for rows, protocol in zip(scored, protocols)
        )

    def _check(self, target: Target | None) -> None:
        for entry in self.chosen:
            try:
                check_predictable(entry.model, self.suite.train, self.suite.test, target)
            except ModelError as error:
                raise ModelError(f"in {entry.name}, {error}") from None

    def _scored(self, scorers: Sequence[Callable[[Entry], pl.DataFrame]]) -> list[list[Scored]]:
        """The rows under each scorer. Those follow each other, so that they share a fit."""
        rows: list[list[Scored]] = [[] for _ in scorers]
        disable = None if self.progress is None else not self.progress
        with tqdm(total=len(self.chosen) * self.seeds, disable=disable, leave=False, unit="fit") as bar:
            for entry in self.chosen:
                bar.set_description(entry.name + (f", {entry.num_topics} topics" if entry.num_topics else ""))
                fits = []
                for number, seeded in enumerate(entry.reseeded(self.seeds)):
                    fits.append([score(seeded).with_columns(seed=number) for score in scorers])
                    bar.update()
                for own, frames in zip(rows, zip(*fits)):
                    own.append(Scored(entry.name, entry.num_topics, pl.concat(frames)))
        return rows


def _common_fields(chosen: Sequence[Entry]) -> list[str]:
    common = set.intersection(*(entry.fields for entry in chosen))
    if not common:
        listing = "; ".join(f"{entry.name}: {', '.join(sorted(entry.fields)) or 'none'}" for entry in chosen)
        raise InputError(
            f"there are no words that all of the models generate ({listing}). Compare them apart."
        )
    return sorted(common)

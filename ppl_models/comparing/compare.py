"""Which variant is better, on threads that come after those it was fitted to?"""

import os
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import polars as pl
from tqdm.auto import tqdm

from ppl_models.comparing.cells import Cells
from ppl_models.comparing.entries import PREPROCESSING, Entry, entries
from ppl_models.comparing.suite import Suite
from ppl_models.errors import InputError
from ppl_models.evaluation.baselines import BASELINES
from ppl_models.evaluation.metrics import commenters
from ppl_models.evaluation.tables import Scored, commenters_table, heldout_table
from ppl_models.evaluation.task import PROTOCOLS

TASKS = ("commenters", "heldout")

type _Job = tuple[str, int | None, Callable[[], pl.DataFrame]]


def compare(
    models: Any,
    messages: Any,
    task: str = "commenters",
    *,
    test: float = 0.1,
    protocol: str = "paper",
    baselines: bool = True,
    reference: str | None = None,
    cells: str | os.PathLike[str] | None = None,
    progress: bool | None = None,
    **keywords: Any,
) -> pl.DataFrame:
    """Fit each model to the earlier threads and score it on the latest: a row for each, with 95% intervals.

    Other keywords are those of `Corpus.from_messages`, of `fit` and of the models. `num_topics` may be a list.

    Args:
        models: functions or names such as "link_lda:count_by=comment", or a dict from row names to them.
        task: "commenters" for the precision of ranked commenters, as a share of 1; "heldout" for perplexity.
        test: the share of the threads to hold out, or their number.
        protocol: for commenters. "paper" knows nothing of the test period, and names training repliers only;
            "live" knows all activity before each post, and may name its author. "both" gives rows for each.
        baselines: for commenters, add the rows from Freq to Max.
        reference: the model from which differences are taken; by default the best.
        cells: a folder that keeps finished work, so that the same call resumes, and a wider one reuses it.
        progress: show a bar; by default, on a terminal.
    """
    if task not in TASKS:
        raise InputError(f"task must be 'commenters' or 'heldout', not {task!r}.")
    if protocol not in (*PROTOCOLS, "both"):
        raise InputError(f"protocol must be 'paper', 'live' or 'both', not {protocol!r}.")
    preprocessing = {name: keywords.pop(name) for name in PREPROCESSING if name in keywords}
    if task == "heldout" and not preprocessing.setdefault("shared_vocabulary", True):
        raise InputError("held-out scores compare only under one vocabulary; leave shared_vocabulary out.")
    suite = Suite(messages, test, preprocessing, Cells(cells))
    chosen = entries(models, suite.train, keywords)
    rivals = list(BASELINES) if baselines and task == "commenters" else []
    names = list(dict.fromkeys(entry.name for entry in chosen))
    if taken := set(names) & set(rivals):
        raise InputError(f"{min(taken)!r} is the name of a baseline; give the model another.")
    if reference not in (None, *names, *rivals):
        raise InputError(f"the reference {reference!r} is not one of {', '.join(names + rivals)}.")
    if task == "heldout":
        fields = _common_fields(chosen)
        jobs = [(entry.name, entry.num_topics, partial(suite.heldout, entry, fields)) for entry in chosen]
        return heldout_table(_run(jobs, progress), reference)
    protocols = PROTOCOLS if protocol == "both" else (protocol,)
    rows = _run(_commenter_jobs(suite, chosen, rivals, protocols), progress)
    return pl.concat(
        commenters_table(rows[index :: len(protocols)], protocol, reference)
        for index, protocol in enumerate(protocols)
    )


def _commenter_jobs(
    suite: Suite, chosen: Sequence[Entry], rivals: Sequence[str], protocols: Sequence[str]
) -> list[_Job]:
    """A model's protocols follow each other, so that they share its fit."""
    for entry in chosen:
        if "replies" not in entry.observes:
            raise InputError(
                f"{entry.name} generates no authors, so it cannot predict commenters. "
                "Try link_lda or forum_lda, or the task 'heldout'."
            )
    suite.task(protocols[0])
    if commenters(suite.test).is_empty():
        raise InputError("no test thread has a named commenter. Hold out more threads.")
    return [
        *(
            (e.name, e.num_topics, partial(suite.commenters, e, protocol))
            for e in chosen
            for protocol in protocols
        ),
        *((name, None, partial(suite.baseline, name, protocol)) for name in rivals for protocol in protocols),
    ]


def _common_fields(chosen: Sequence[Entry]) -> list[str]:
    common = set.intersection(*(entry.fields for entry in chosen))
    if not common:
        listing = "; ".join(f"{entry.name}: {', '.join(sorted(entry.fields)) or 'none'}" for entry in chosen)
        raise InputError(
            f"there are no words that all of the models generate ({listing}). Compare them apart."
        )
    return sorted(common)


def _run(jobs: Sequence[_Job], progress: bool | None) -> list[Scored]:
    rows = []
    with tqdm(jobs, disable=None if progress is None else not progress, leave=False, unit="cell") as bar:
        for name, num_topics, score in bar:
            bar.set_description(name if num_topics is None else f"{name}, {num_topics} topics")
            rows.append(Scored(name, num_topics, score()))
    return rows

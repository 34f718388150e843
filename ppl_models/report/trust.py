"""The diagnosis, for a reader who has not read the manual."""

import re
from collections.abc import Iterable
from typing import NamedTuple

import polars as pl

from ppl_models.analysis.naming import naming
from ppl_models.diagnostics import Diagnosis
from ppl_models.diagnostics.statuses import Flaw, Outcome
from ppl_models.diagnostics.wording import listed
from ppl_models.record.record import Record
from ppl_models.report.availability import has_all_cards
from ppl_models.report.glossary import TABLES
from ppl_models.report.tables import Table, explained
from ppl_models.text import without_empty_columns

_ANSWERS = {
    Outcome.PASSED: ("✓", "Yes"),
    Outcome.NOT_CHECKED: ("?", "Nobody knows yet"),
    Outcome.FAILED: ("✕", "Not yet"),
}
_FLAWS = {
    Flaw.UNUSED: ("nearly empty", "Next to no words belong to this topic, so its lists mean nothing."),
    Flaw.DOES_NOT_RECUR: (
        "not found again",
        "Another run of the model did not find this topic, and grouped these words differently. Do not quote it.",
    ),
    Flaw.COPY: ("duplicate", "This topic is nearly the same as topic {original}. Read the two as one."),
    Flaw.ONE_THREAD: ("one thread", "Most of this topic’s words come from a single thread."),
    Flaw.ONE_AUTHOR: ("one author", "Most of this topic’s words were written by a single author."),
}


class Caution(NamedTuple):
    flaw: Flaw
    label: str
    sentence: str


class Trust(NamedTuple):
    """`answer` is to the question whether the results can be trusted, and `sign` stands beside it."""

    outcome: Outcome
    sign: str
    answer: str
    headline: str
    headline_legend: str
    findings: list[str]
    next_step: str
    legend: str
    cautions: dict[int, list[Caution]]
    evidence: list[Table]

    @classmethod
    def of(cls, fit: Record, diagnosis: Diagnosis) -> "Trust":
        """From the diagnosis of this fit alone, or of several: its own verdict then comes first, and is indented."""
        sign, answer = _ANSWERS[diagnosis.outcome]
        if diagnosis.passed and diagnosis.reason:
            answer = "Yes, in part"
        step = diagnosis.variants["next_step"][0]
        findings = [*_own_findings(diagnosis), *diagnosis.skipped]
        headline = diagnosis.outcome.headline(diagnosis.reason)
        if diagnosis.passed and not diagnosis.reason:
            headline += " The run settled, and another run gave the same answer."
        return cls(
            diagnosis.outcome,
            sign,
            answer,
            headline,
            _legend(
                fit,
                (site for site in diagnosis.sites["site"] if site in re.split("[ ,;]+", diagnosis.reason)),
            ),
            findings,
            step,
            _legend(fit, diagnosis.sites["site"]),
            _cautions(fit, diagnosis.topics),
            _evidence(fit, diagnosis),
        )


def _legend(fit: Record, sites: Iterable[str]) -> str:
    """What the names that the verdict uses stand for."""
    roles = {
        emission.source: f"the topics’ {field.replace('_', ' ')}"
        for field, emission in fit.schema.topics.items()
    }
    for tree in fit.schema.trees.values():
        roles |= {tree.initial: "what opens a conversation", tree.transition: "what follows what"}

    def role(site: str) -> str:
        axes = [dim.replace("_", " ") for dim in fit.schema.sites[site].dims]
        return roles.get(site) or (f"a table by {listed(axes)}" if axes else "a single number")

    parts = [f"{site} is {role(site)}" for site in sites]
    return f"In the model, {listed(parts)}." if parts else ""


def _own_findings(diagnosis: Diagnosis) -> list[str]:
    """The first fit's verdict, without its first line and its last."""
    _, *lines = diagnosis.verdict.splitlines()
    if diagnosis.others:
        lines = lines[: next(at for at, line in enumerate(lines) if not line.startswith(" "))]
    return [line.strip() for line in lines[:-1]]


def _flaws(note: str | None) -> list[Caution]:
    found = []
    for part in note.split(", ") if note else ():
        flaw, _, original = part.partition(" of ")
        label, sentence = _FLAWS[Flaw(flaw)]
        found.append(Caution(Flaw(flaw), label, sentence.format(original=original)))
    return found


def _cautions(fit: Record, topics: pl.DataFrame) -> dict[int, list[Caution]]:
    """Under the numbers that are shown. A topic that was merged passes its cautions on."""
    if topics.is_empty():
        return {}
    into, found = naming(fit).into.tolist(), dict[int, list[Caution]]()
    for topic, note in topics.select("topic", "note").rows():
        for caution in _flaws(note):
            if into.count(into[topic]) > 1:
                caution = Caution(
                    caution.flaw, f"in part {caution.label}", f"Of its part {topic}: {caution.sentence}"
                )
            found.setdefault(into[topic], []).append(caution)
    return found


def with_fitted_names(fit: Record, frame: pl.DataFrame) -> pl.DataFrame:
    """Names make links to cards. If some topics have none, they stand in the plain column `called` instead."""
    return naming(fit).added_to(
        frame.drop("name", strict=False), name="name" if has_all_cards(fit) else "called"
    )


def _evidence(fit: Record, diagnosis: Diagnosis) -> list[Table]:
    tables = []
    for name, (title, about, meanings) in TABLES.items():
        frame = getattr(diagnosis, name)
        if name == "topics" and len(frame):
            labels = [", ".join(caution.label for caution in _flaws(note)) or None for note in frame["note"]]
            trusted = pl.col("trusted").replace_strict(
                {True: "yes", False: "no", None: str(Outcome.NOT_CHECKED)}
            )
            frame = frame.with_columns(trusted, note=pl.Series(labels, dtype=pl.String))
            frame = with_fitted_names(fit, frame)
        if len(frame) and (name != "ranges" or fit.num_chains > 1):
            tables.append(explained(title, without_empty_columns(frame), meanings, note=about))
    return tables

"""Putting the report together. Each part is there only if the model has it."""

import base64
import hashlib
from collections.abc import Sequence
from contextlib import suppress
from importlib.resources import files
from os import PathLike
from pathlib import Path
from typing import Any

import jinja2
import polars as pl
from markupsafe import Markup

from ppl_models import plot_style
from ppl_models.analysis import users
from ppl_models.analysis.fitted_tree import tree_sites
from ppl_models.analysis.flow import Flow
from ppl_models.analysis.sites import summary
from ppl_models.diagnostics import Diagnosis, Quote, diagnose
from ppl_models.errors import InputError
from ppl_models.evaluation.plot import plot_comparison
from ppl_models.evaluation.tables import legend, readable
from ppl_models.files import REPORT, check_replaceable, replacing
from ppl_models.record.record import Record, fields_with_topics
from ppl_models.report import cards, flow_section
from ppl_models.report.pieces import Picture, Table, cell, percent
from ppl_models.report.plots import Plots
from ppl_models.text import short, visible, without_empty_columns

_USERS, _MAX_ENTRIES = 8, 200
_CAPTIONS = {
    Quote.INTERVAL: "",
    Quote.ESTIMATE: ": quote the means, but not the intervals",
    Quote.NOTHING: ": do not quote",
    Quote.NOT_CHECKED: ": not checked",
}


def write_report(
    fit: Record,
    path: str | PathLike[str] = "report.html",
    others: Sequence[Record] = (),
    comparison: pl.DataFrame | None = None,
    overwrite: bool = False,
) -> Path:
    """What `Fit.report` does."""
    check_replaceable(path, REPORT, overwrite)
    if comparison is not None and not isinstance(comparison, pl.DataFrame):
        raise InputError(f"comparison must be a table from compare, not {type(comparison).__name__}.")
    page = render(fit, diagnose(fit, *others), comparison)
    with replacing(path) as partial:
        partial.write_text(page, encoding="utf-8", errors="replace")
    return Path(path)


def render(fit: Record, diagnosis: Diagnosis, comparison: pl.DataFrame | None = None) -> str:
    """The page. It may load nothing, and run no script but its own."""
    topics, notes = _topics(fit, diagnosis)
    if not cards.has_text(fit):
        notes.append("This fit was saved without its text, so no message is shown.")
    sites = tree_sites(fit.schema)
    flows = [Flow(fit, site) for site in sites]
    tables = {title: Table.of(frame) for title, frame in diagnosis.tables() if title != "Variants"}
    script = _asset("report.js")
    return _template().render(
        fit=fit,
        story=_story(fit),
        facts=_facts(fit),
        notes=notes,
        topics=topics,
        people="Leading commenters" if "authors" in fit.schema.topics else "Leading authors",
        flows=[flow_section.describe(flow, topics) for flow in flows],
        users=_like_minded(fit) if topics else [],
        diagnosis=diagnosis,
        outcome=diagnosis.outcome.replace(" ", "-"),
        diagnosis_tables=tables,
        trace=Picture.of(Plots(fit).trace(), "The run"),
        comparison=_comparison(fit, diagnosis, comparison),
        graph=Picture.of(Plots(fit).model(), "Sites", "Grey: observed. Yellow: a label. Blue: a parameter."),
        parameters=_parameters(fit, diagnosis),
        css=Markup(_asset("report.css")),
        script=Markup(script),
        script_hash=base64.b64encode(hashlib.sha256(script.encode()).digest()).decode(),
    )


def _topics(fit: Record, diagnosis: Diagnosis) -> tuple[list[cards.Card], list[str]]:
    """The cards with their warnings, or a note on why there are none."""
    if not fields_with_topics(fit):
        return [], []
    try:
        topics = cards.topic_cards(fit)
    except InputError as error:
        return [], [f"The topics are left out: {error}"]
    for topic, note in diagnosis.topics.select("topic", "note").drop_nulls().rows():
        topics[topic].warning = note
    return topics, []


def _asset(name: str) -> str:
    return files(__package__).joinpath("templates", name).read_text(encoding="utf-8")


def _template() -> jinja2.Template:
    environment = jinja2.Environment(
        loader=jinja2.FunctionLoader(_asset),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        finalize=lambda value: visible(value) if type(value) is str else value,
    )
    environment.filters |= {"percent": percent, "cell": cell, "colour": plot_style.colour, "short": short}
    return environment.get_template("report.html")


def _story(fit: Record) -> str:
    """The first paragraph of the model's docstring."""
    function = fit.model.function if fit.has_model else None
    docstring = function.__doc__ if hasattr(function, "__name__") else None
    return short((docstring or "").strip().partition("\n\n")[0], 300)


def _facts(fit: Record) -> dict[str, int]:
    sizes = fit.corpus.sizes()
    facts = {"threads": "threads", "replies": "replies", "authors": "named_authors", "words": "tokens"}
    counts = {name: sizes[key] for name, key in facts.items()} | {"topics": fit.num_topics}
    return {name: count for name, count in counts.items() if count}


def _like_minded(fit: Record) -> list[dict[str, Any]]:
    try:
        pairs = users.like_minded(fit)
    except InputError:  # the model says nothing of users
        return []
    weights, index = users.author_topics(fit), fit.corpus.encoder.author_index
    shown = []
    for rows in pairs.head(_USERS * pairs["rank"].n_unique()).partition_by("author"):
        written = weights[index[rows["author"][0]]]
        shares = sorted(enumerate(written / max(written.sum(), 1e-30)), key=lambda pair: -pair[1])
        shares = [(topic, share) for topic, share in shares if share >= 0.02]
        shown.append(rows.row(0, named=True) | {"shares": shares, "others": rows.to_dicts()})
    return shown


def _comparison(fit: Record, diagnosis: Diagnosis, comparison: pl.DataFrame | None) -> dict[str, Any]:
    parts: dict[str, Any] = {}
    if len(diagnosis.variants) > 1:
        parts["variants"] = Table.of(without_empty_columns(diagnosis.variants))
    if comparison is not None:
        parts["table"] = Table.of(comparison)
        # A table cut down by its user is shown as it is.
        with suppress(InputError, pl.exceptions.PolarsError):
            parts["table"] = Table.of(readable(comparison))
            parts["picture"] = Picture.of(plot_comparison(comparison), "Scores", "With 95% intervals.")
            parts["legend"] = " ".join(legend(comparison))
    return parts


def _parameters(fit: Record, diagnosis: Diagnosis) -> dict[str, Table]:
    """The global sites that no other part shows, such as a regression's effects, titled by what to quote."""
    shown = {name for tree in fit.schema.trees.values() for name in (tree.initial, tree.transition)}
    shown |= {emission.source for emission in fit.schema.topics.values()}
    frames = {
        name: summary(fit, name)
        for name, mean in fit.chain().means.items()
        if name not in shown and not fit.schema.sites[name].local and mean.size <= _MAX_ENTRIES
    }
    quotes = {
        name: _CAPTIONS[quote] + (f" (topics that do not recur: {excepted})" if excepted else "")
        for name, quote, excepted in diagnosis.sites.select("site", "quote", "except_topics").rows()
    }
    return {name + quotes[name]: Table.of(without_empty_columns(frame)) for name, frame in frames.items()}

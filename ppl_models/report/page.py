"""Putting the report together. Each part is there only if the model has it."""

import base64
import hashlib
from collections.abc import Sequence
from importlib.resources import files
from os import PathLike
from pathlib import Path
from typing import Any

import jinja2
import polars as pl
from markupsafe import Markup

from ppl_models.analysis.fitted_tree import tree_sites
from ppl_models.analysis.flow import Flow
from ppl_models.analysis.naming import naming
from ppl_models.diagnostics import Diagnosis, diagnose
from ppl_models.errors import InputError
from ppl_models.files import REPORT, check_replaceable, replacing
from ppl_models.record.record import Record
from ppl_models.report import availability, groupings, model, quotes, tables, vocabulary, wording
from ppl_models.report import comparison as comparisons
from ppl_models.report.flow import FlowSection
from ppl_models.report.heading import Heading
from ppl_models.report.people import People
from ppl_models.report.topics import Topics
from ppl_models.report.trust import Trust
from ppl_models.report.user_groups import UserGroups
from ppl_models.text import short, visible

_SCRIPTS = ("shared", "panes", "topics", "people", "figures", "reading")
_STYLES = ("page", "tables", "topics", "flow", "print")


def write_report(
    fit: Record,
    path: str | PathLike[str] = "report.html",
    others: Sequence[Record] = (),
    comparison: pl.DataFrame | None = None,
    overwrite: bool = False,
    *,
    title: str | None = None,
    by: Sequence[str] | None = None,
) -> Path:
    """What `Fit.report` does."""
    check_replaceable(path, REPORT, overwrite)
    if comparison is not None and not isinstance(comparison, pl.DataFrame):
        raise InputError(f"comparison must be a table from compare, not {type(comparison).__name__}.")
    if title is not None and not isinstance(title, str):
        raise InputError(f"title must be text, not {type(title).__name__}.")
    page = render(fit, diagnose(fit, *others), comparison, title, by)
    with replacing(path) as partial:
        partial.write_text(page, encoding="utf-8", errors="replace")
    return Path(path)


def render(
    fit: Record,
    diagnosis: Diagnosis,
    comparison: pl.DataFrame | None = None,
    title: str | None = None,
    by: Sequence[str] | None = None,
) -> str:
    """The page. It may load nothing, and run no script but its own."""
    compared = [] if comparison is None else [comparisons.of_scores(comparison)]
    compared += [comparisons.of_fits(fit, diagnosis)] if diagnosis.others else []
    trust = Trust.of(fit, diagnosis)
    script = "\n".join(['"use strict";', *(_asset(f"scripts/{name}.js") for name in _SCRIPTS)])
    return _template().render(
        **_findings(fit, trust, by),
        fit=fit,
        heading=Heading.of(fit, title),
        trust=trust,
        comparisons=compared,
        story=model.story(fit),
        diagram=model.diagram(fit),
        trace=model.trace(fit),
        estimates=model.estimates(fit, diagnosis),
        css=Markup("\n".join(_asset(f"styles/{name}.css") for name in _STYLES)),
        script=Markup(script),
        script_hash=base64.b64encode(hashlib.sha256(script.encode()).digest()).decode(),
    )


def _findings(fit: Record, trust: Trust, by: Sequence[str] | None) -> dict[str, Any]:
    """The parts that are about the forum."""
    obstacle, has_shares = availability.obstacle(fit), availability.has_shares(fit)
    if by and not has_shares:
        raise InputError(
            obstacle or f"{fit.name} has no topics to compare between groups. Leave out by= (--by)."
        )
    notes = [obstacle] if obstacle else []
    if not quotes.has_text(fit):
        notes.append("This fit was saved without its text, so no message is quoted.")
    people, periods, groups, differences = People(fit, has_shares, UserGroups.of(fit)), None, [], []
    if has_shares:
        periods, groups = groupings.later_and_earlier(fit), groupings.by_columns(fit, by)
        differences = [grouping.clearest() for grouping in (periods, *groups) if grouping]
        # Groups of users were fitted to differ in their topics, so that they do is no finding.
        groups += groupings.by_groups_of_users(fit, people.groups.members) if people.groups else []
    topics = Topics(fit, trust.cautions, people, groups, periods) if availability.has_cards(fit) else None
    flows = [FlowSection(Flow(fit, site), topics) for site in tree_sites(fit.schema)]
    profiles = next((flow.profiles for flow in flows if flow.profiles is not None), None)
    return {
        "notes": notes,
        "topics": topics,
        "names": {topic: visible(name) for topic, name in enumerate(naming(fit).names)} if has_shares else {},
        "differences": differences,
        "flows": flows,
        "people": people,
        "groups": people.group_table(profiles),
    }


def _asset(name: str) -> str:
    return files(__package__).joinpath("templates", *name.split("/")).read_text(encoding="utf-8")


def _template() -> jinja2.Template:
    environment = jinja2.Environment(
        loader=jinja2.FunctionLoader(_asset),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        finalize=lambda value: visible(value) if type(value) is str else value,
    )
    environment.policies["json.dumps_kwargs"] = {"separators": (",", ":"), "ensure_ascii": False}
    environment.filters |= {
        "percent": wording.percent,
        "counted": wording.counted,
        "day": wording.day,
        "short": short,
        "with_code": wording.with_code,
        "csv": tables.csv_address,
        "author": tables.author_link,
    }
    environment.globals |= {"topic_link": tables.topic_link, "orders": vocabulary.ORDERS}
    return environment.get_template("report.html")

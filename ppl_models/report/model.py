"""What the page says of the model itself."""

from ppl_models.analysis.sites import summary
from ppl_models.diagnostics import Diagnosis, Quote
from ppl_models.record.record import Record
from ppl_models.record.schema import Kind
from ppl_models.report.availability import has_all_cards
from ppl_models.report.pictures import Picture
from ppl_models.report.plots import Plots
from ppl_models.report.tables import MAX_ROWS, Bar, Column, Difference, Table, Topic, writer_for
from ppl_models.text import short

_ADVICE = {
    Quote.INTERVAL: "Quote the estimates with their intervals.",
    Quote.ESTIMATE: "Quote the estimates only. Their intervals do not hold, and are left out.",
    Quote.NOTHING: "Do not quote these.",
    Quote.NOT_CHECKED: "Not checked: another run may give other values.",
}


def story(fit: Record) -> str:
    """The first paragraph of the model's docstring."""
    function = fit.declared.function if fit.declared else None
    docstring = function.__doc__ if hasattr(function, "__name__") else None
    return short((docstring or "").strip().partition("\n\n")[0], 300)


def diagram(fit: Record) -> Picture:
    caption = (
        "An arrow leads from each part to those that depend on it. Under its name are its distribution and its axes. "
        f"The data are {', '.join(n for n, s in fit.schema.sites.items() if s.kind is Kind.OBSERVED)}; "
        "the rest is estimated."
    )
    links = (
        f"{name} depends on {', '.join(s.parents)}." for name, s in fit.schema.sites.items() if s.parents
    )
    return Picture.of(Plots(fit).model(), "The parts of the model", caption, " ".join(links))


def trace(fit: Record) -> Picture:
    caption = "How well each run’s answer fitted the data as it went on. A run that has settled ends level."
    return Picture.of(
        Plots(fit).trace(), "The course of each run", caption, "The score of each run, step by step."
    )


def estimates(fit: Record, diagnosis: Diagnosis) -> list[Table]:
    """The shared sites that no other part shows, such as a regression's effects."""
    shown = {name for tree in fit.schema.trees.values() for name in (tree.initial, tree.transition)}
    shown |= {emission.source for emission in fit.schema.topics.values()}
    judged = {row["site"]: row for row in diagnosis.sites.to_dicts()}
    return [
        _estimate(fit, name, Quote(judged[name]["quote"]), judged[name]["except_topics"])
        for name, mean in fit.chain().means.items()
        if name in judged.keys() - shown and not fit.schema.sites[name].local and mean.size <= 5 * MAX_ROWS
    ]


def _estimate(fit: Record, site: str, quote: Quote, excepted: str | None) -> Table:
    frame = summary(fit, site)
    has_intervals = quote is not Quote.ESTIMATE and not frame["lower"].has_nulls()
    is_linked = "name" in frame.columns and has_all_cards(fit)
    axes = [
        Topic(axis, "Topic") if axis == "topic" and is_linked else Column(axis, axis, "an axis of this part")
        for axis in frame.drop("mean", "lower", "upper", *["name"] * is_linked).columns
    ]
    value = (Difference if has_intervals and (frame["lower"] < 0).any() else Bar)(
        "mean",
        "Estimate",
        "the model’s best value" + ", with its 90% interval" * has_intervals,
        write=writer_for(frame["mean"]),
        bounds=("lower", "upper") if has_intervals else None,
    )
    note = _ADVICE[quote] + (
        f" Leave out these topics, which another run did not find: {excepted}." if excepted else ""
    )
    frame = frame if has_intervals else frame.drop("lower", "upper")
    return Table(f"Estimates of {site}", frame, [*axes, value], note)

"""From the checks to an outcome, plain words and a next step."""

from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

import numpy as np
import polars as pl

from ppl_models.analysis.groups import MIN_AGREEMENT, Evidence, Groups
from ppl_models.diagnostics.quoting import Judgement
from ppl_models.diagnostics.statuses import Agreement, Flaw, Likeness, Outcome, Quote, Run
from ppl_models.diagnostics.topics import Topics
from ppl_models.diagnostics.within import MIN_DRAWS
from ppl_models.diagnostics.wording import listed, numbered, run_noun
from ppl_models.record.record import Record, fields_with_topics
from ppl_models.record.settings import Method

# Where the number of topics is learned, those under this part of an equal share need not come back.
_MIN_JUDGED_SIZE = 1.0
_MORE_CHAINS = "fit again with num_chains=4 (--chains 4) to see what comes back."


class Finding(NamedTuple):
    """`reason` is the finding in a few words: why the fit has not passed, or what its pass leaves out."""

    text: str
    next_step: str = ""
    outcome: Outcome = Outcome.PASSED
    reason: str = ""


class Verdict(NamedTuple):
    outcome: Outcome
    reason: str
    findings: list[str]
    next_step: str

    def __str__(self) -> str:
        return "\n".join([self.outcome.headline(self.reason), *self.findings, f"Next: {self.next_step}"])


def judge(
    fit: Record,
    tables: Mapping[str, pl.DataFrame],
    topics: Topics | None,
    groups: Sequence[Groups],
    sites: Mapping[str, Judgement],
) -> Verdict:
    """The outcome is the worst of the findings', and the first of the worst findings gives the next step."""
    found = [
        *_length(fit, tables["chains"]),
        *_shared_start(fit),
        *(_topics(topics) if fields_with_topics(fit) else _without_topics(fit, tables["rhat"])),
        *(_groups(one) for one in groups),
        *(_sites(fit, sites) if has_settled(tables["chains"]) else _unsettled_sites(sites)),
        *_largest_rhat(tables["rhat"]),
        *_misfits(tables["predictive"]),
    ]
    ranked = sorted(found, key=lambda one: list(Outcome).index(one.outcome))
    outcome = ranked[0].outcome
    reason = "; ".join(one.reason for one in ranked if one.outcome is outcome and one.reason)
    next_step = next((one.next_step for one in ranked if one.next_step), "use the fit as it is.")
    return Verdict(outcome, reason, [one.text for one in found], next_step)


def has_settled(chains: pl.DataFrame) -> bool:
    return all(status in (Run.SETTLED, Run.CREEPING) for status in chains["status"])


def _length(fit: Record, chains: pl.DataFrame) -> Iterator[Finding]:
    def having(status: Run) -> pl.DataFrame:
        return chains.filter(status=status.value)

    if len(frozen := having(Run.FROZEN)):
        sites = listed(dict.fromkeys(name for sites in frozen["frozen"] for name in sites.split(", ")))
        text = f"{numbered('Chain', frozen['chain'])} froze: {sites} stayed put where the data say to move."
        yield Finding(text, _thawing(fit), Outcome.FAILED, "the sampler froze")
    if len(having(Run.TOO_SHORT)):
        text, step = "EM was stopped while it still gained.", "run longer: leave num_steps unset."
        if fit.method is Method.GIBBS:
            text = (
                f"The run is too short to judge: {fit.num_draws} draws, where it takes at least {MIN_DRAWS}."
            )
            step = _longer(200)
        yield Finding(text, step, Outcome.FAILED, "the run is too short")
    if len(drifting := having(Run.DRIFTING)):
        text = f"{numbered('Chain', drifting['chain'])} had not settled: {_drift(drifting)}."
        yield Finding(text, _longer(max(2 * fit.num_draws, 200)), Outcome.FAILED, "the run had not settled")
    if has_settled(chains):
        subject = "EM" if fit.method is Method.EM else "Every chain" if fit.num_chains > 1 else "The chain"
        text = f"{subject} ran long enough"
        if len(creeping := having(Run.CREEPING)):
            text += f" for estimates, though a slow creep remains: {_drift(creeping)}"
        yield Finding(f"{text}.")


def _shared_start(fit: Record) -> Iterator[Finding]:
    """Chains that begin at one place agree because they seldom leave it."""
    if fit.settings.init is not None:
        text = (
            f"Every {run_noun(fit)} began from init=, so none shows that another start gives the same answer."
        )
        step = "fit again without init=, and set the two side by side with ppl.match."
        yield Finding(text, step, Outcome.NOT_CHECKED, "the start was given")


def _drift(chains: pl.DataFrame) -> str:
    change = max(np.expm1(max(chains["drift"].abs())), 0.001)
    text = f"during the draws, the fit to each word changed by up to {change:.1%}"
    shares = chains["share_drift"].drop_nulls()
    return f"{text}, and the topics' sizes by {max(shares):.0%} of all words" if len(shares) else text


def _thawing(fit: Record) -> str:
    settings = fit.settings
    changed = {
        "kernels=": settings.own_updates,
        "maximize= (--maximize)": settings.maximize,
        "collapse= (--collapse)": settings.collapse is not None,
    }
    if options := [name for name, used in changed.items() if used]:
        return f"fit again without {' or '.join(options)}; more draws will not help."
    return (
        "fit again with another seed, and with a larger prior on the words (eta); more draws will not help."
    )


def _longer(draws: int) -> str:
    return f"run longer, with fit.sample_more({draws}) or `ppl-models continue FIT --draws {draws}`."


def _topics(topics: Topics | None) -> Iterator[Finding]:
    if topics is None:
        step, reason = "diagnose it again with the model's function.", "the topics need the model's function"
        yield Finding("The topics were not checked.", step, Outcome.NOT_CHECKED, reason)
        return
    if topics.recurs is None:
        text = f"One {run_noun(topics.fit)} cannot show whether another run would find these topics."
        yield Finding(
            text,
            _MORE_CHAINS,
            Outcome.NOT_CHECKED,
            "nothing shows whether the topics come back in another run",
        )
        yield from _flaws(topics)
        return
    yield _recurrence(topics, topics.recurs)
    yield from _flaws(topics)
    size, trusted = _num_meant(topics), topics.unflawed
    if not trusted:
        text, step = "No topic can be trusted.", "try fewer topics, or more text."
        yield Finding(text, step, Outcome.FAILED, "no topic can be trusted")
    elif len(trusted) < size:
        text = f"{len(trusted)} of {size} can be trusted. Quote nothing about the others."
        step = f"trust {numbered('topic', trusted)} only."
        in_use = int(topics.in_use.sum())
        limit = f"only {len(trusted)} of {in_use} topics can be trusted" if len(trusted) < in_use else ""
        yield Finding(text, step, reason=limit)


def _num_meant(topics: Topics) -> int:
    """An empty topic is no flaw where the model's number is only a bound."""
    return int(topics.in_use.sum()) if topics.fit.schema.learns_num_topics else topics.fit.num_topics


def _num_distinct(topics: Topics) -> int:
    return max(topics.fit.num_topics - len({*topics.having(Flaw.UNUSED), *topics.having(Flaw.COPY)}), 1)


def _recurrence(topics: Topics, recurs: np.ndarray) -> Finding:
    size, count = _num_meant(topics), int(recurs.sum())
    text = f"{count} of {size} topics come back in {topics.witnesses}"
    text += f", and hold {topics.sizes[recurs].sum():.0%} of the words."
    judged = topics.in_use
    if topics.fit.schema.learns_num_topics:  # the sweeps add a tail of small topics, which come and go
        judged = recurs | (topics.sizes * size >= _MIN_JUDGED_SIZE)
        size = int(judged.sum())
    if 2 * count >= judged.sum():
        return Finding(text)
    step = f"try fewer topics, about {max(min((size + count) // 2, _num_distinct(topics)), 1)}"
    step += f"; until then trust {numbered('topic', topics.unflawed)} only." if topics.unflawed else "."
    return Finding(
        text,
        step,
        Outcome.FAILED,
        f"only {count} of {_num_meant(topics)} topics come back in another run"
        if count
        else "no topic comes back in another run",
    )


def _flaws(topics: Topics) -> Iterator[Finding]:
    fewer = f"try fewer topics, about {_num_distinct(topics)}."
    size, unused = topics.fit.num_topics, topics.having(Flaw.UNUSED)
    if topics.fit.schema.learns_num_topics:
        text = f"The model uses {size - len(unused)} of the {size} topics that it may have."
        yield Finding(text) if unused else Finding(text, "raise num_topics if you want finer topics.")
    elif unused:
        yield Finding(f"Unused, with next to no words: {numbered('topic', unused)}.", fewer)
    if copies := topics.having(Flaw.COPY):
        yield Finding(f"Nearly the same as a larger one: {numbered('topic', copies)}.", fewer)
    for flaw, leaders in topics.leaders.items():
        if held := topics.having(flaw):
            shares = listed(f"topic {k} ({leaders.shares[k]:.0%} {leaders.names[k]})" for k in held)
            yield Finding(f"Mostly the words of {flaw}: {shares}.")


def _without_topics(fit: Record, rhat: pl.DataFrame) -> Iterator[Finding]:
    """Without topics there is no reason to forgive chains that differ at all."""
    if len(differing := rhat.filter(status=Agreement.DIFFER.value)):
        reason = f"the chains differ in {listed(differing['quantity'])}"
        yield Finding(f"T{reason[1:]}.", _converging(fit), Outcome.FAILED, reason)
    elif Agreement.AGREE in rhat["status"]:
        yield Finding("The chains agree.")
    elif fit.num_chains == 1:
        text = f"One {run_noun(fit)} cannot show whether another run would say the same."
        yield Finding(text, _MORE_CHAINS, Outcome.NOT_CHECKED, f"there is only one {run_noun(fit)}")


def _converging(fit: Record) -> str:
    if fit.method is Method.EM:
        return "fit by Gibbs, which tells an uncertain value from a second optimum."
    step = _longer(4 * fit.num_draws)
    return step + " If the chains still differ, the model has several answers: simplify it." * (
        fit.num_chains > 1
    )


def _groups(groups: Groups) -> Finding:
    if groups.agreement is None:
        text = (
            f"The groups of users ({groups.latent}) were not checked: that takes more chains or active users."
        )
        return Finding(
            text,
            _MORE_CHAINS,
            Outcome.NOT_CHECKED,
            "nothing shows whether the groups come back in another run",
        )
    figure = (
        f"for the {groups.users} most active users, they agree with groups found afresh by {groups.agreement:.2f}"
        f" (0 is chance, 1 is full agreement, and it takes {MIN_AGREEMENT})"
    )
    if groups.evidence is Evidence.RECUR:
        return Finding(f"The groups of users come back: {figure}.")
    text = f"There is {Evidence.NONE}, however sure of them the fit is: {figure}."
    return Finding(
        text, "report no groups, and fit a model without them.", Outcome.FAILED, str(Evidence.NONE)
    )


def _by_reason(sites: Mapping[str, Judgement], quote: Quote) -> dict[str | None, list[str]]:
    names: dict[str | None, list[str]] = {}
    for name, judgement in sites.items():
        if judgement.quote is quote:
            names.setdefault(judgement.reason, []).append(name)
    return names


def _sites(fit: Record, sites: Mapping[str, Judgement]) -> Iterator[Finding]:
    def opening(names: list[str]) -> str:
        return (
            "For the topics that come back, quote" if any(sites[name].excepted for name in names) else "Quote"
        )

    for names in _by_reason(sites, Quote.INTERVAL).values():
        yield Finding(f"{opening(names)} {listed(names)} with intervals.")
    for reason, names in _by_reason(sites, Quote.ESTIMATE).items():
        limit = f"parts of {listed(names)} cannot be quoted" if sites[names[0]].disagreements else ""
        yield Finding(f"{opening(names)} {listed(names)} without intervals: {reason}.", reason=limit)
    for reason, names in _by_reason(sites, Quote.NOT_CHECKED).items():
        text, brief = (
            f"Not checked: {listed(names)}, since {reason}.",
            f"{listed(names)} may differ in another run",
        )
        yield Finding(text, _MORE_CHAINS, Outcome.NOT_CHECKED, brief)
    for reason, names in _by_reason(sites, Quote.NOTHING).items():
        in_part = any(row["entry"] not in names for row in sites[names[0]].disagreements)
        step = _converging(fit) if sites[names[0]].disagreements else ""
        yield Finding(
            f"Do not quote {listed(names)}{' as a whole' * in_part}: {reason}.", step, Outcome.FAILED
        )
    if disputed := [name for name, one in sites.items() if one.quote is Quote.NOTHING and one.disagreements]:
        text = "The entries at fault are in the table of disagreements."
        yield Finding(text, outcome=Outcome.FAILED, reason=f"{listed(disputed)} cannot be quoted")


def _unsettled_sites(sites: Mapping[str, Judgement]) -> Iterator[Finding]:
    if sites:
        yield Finding(f"Until that is mended, do not quote {listed(sites)}.")


def _largest_rhat(rhat: pl.DataFrame) -> Iterator[Finding]:
    if len(differing := rhat.filter(status=Agreement.DIFFER.value)):
        name, largest = differing.sort("rhat_max").select("quantity", "rhat_max").row(-1)
        yield Finding(
            f"Chains that agree in every detail have an R-hat of 1. Here it is up to {largest:.3g}, in {name}."
        )


def _misfits(predictive: pl.DataFrame) -> Iterator[Finding]:
    misfits = predictive.filter(pl.col("status") != Likeness.FITS.value).select(
        "check", "observed", "replicated"
    )
    if len(misfits):
        gaps = "; ".join(
            f"{check} ({real:.3g}, against {drawn:.3g})" for check, real, drawn in misfits.rows()
        )
        yield Finding(f"The data differ from the model's own simulations in: {gaps}.")

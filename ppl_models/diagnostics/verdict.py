"""From the tables to plain words and a next step."""

from collections.abc import Iterable, Iterator, Mapping
from typing import Any, NamedTuple

import polars as pl

from ppl_models.diagnostics.within import MIN_DRAWS
from ppl_models.record.record import Record, fields_with_topics
from ppl_models.record.schema import Kind
from ppl_models.record.settings import Method

_MIN_ESS = 50


class Verdict(NamedTuple):
    passed: bool
    findings: list[str]
    next_step: str


class _Finding(NamedTuple):
    text: str
    next_step: str = ""
    fails: bool = False


def judge(fit: Record, tables: Mapping[str, pl.DataFrame]) -> Verdict:
    """The next step is that of the first finding that fails, or else of the first that has one."""
    topics, rhat, has_topics = tables["topics"], tables["rhat"], bool(fields_with_topics(fit))
    found = [
        *_length(fit, tables["chains"]),
        *(_topics(fit, topics) if has_topics else _agreement(fit, rhat)),
        *_intervals(fit, rhat, has_topics),
        *_misfits(tables["predictive"]),
    ]
    steps = [one.next_step for one in sorted(found, key=lambda one: not one.fails) if one.next_step]
    next_step = steps[0] if steps else "use the fit as it is."
    return Verdict(not any(one.fails for one in found), [one.text for one in found], next_step)


def _length(fit: Record, chains: pl.DataFrame) -> Iterator[_Finding]:
    frozen, short, drifting = (chains.filter(status=status) for status in ("frozen", "too short", "drifting"))
    if len(frozen):
        sites = _listed(dict.fromkeys(name for sites in frozen["frozen"] for name in sites.split(", ")))
        text = (
            f"{_named('Chain', frozen['chain'])} froze: {sites} stayed put where the posterior says to move."
        )
        yield _Finding(text, _thawing(fit), True)
    if len(short) and fit.method is Method.EM:
        yield _Finding("EM was stopped while it still gained.", "run longer: leave num_steps unset.", True)
    elif len(short):
        text = f"The run is too short to judge: {fit.num_draws} draws, where it takes at least {MIN_DRAWS}."
        yield _Finding(text, _longer(200), True)
    if len(drifting):
        text = f"{_named('Chain', drifting['chain'])} had not settled: {_drift(drifting)}."
        yield _Finding(text, _longer(max(2 * fit.num_draws, 200)), True)
    if not len(frozen) + len(short) + len(drifting):
        subject = "EM" if fit.method is Method.EM else "Every chain" if fit.num_chains > 1 else "The chain"
        text, creeping = f"{subject} ran long enough", chains.filter(status="creeping")
        if len(creeping):
            text += f" for point estimates, though a slow creep remains: {_drift(creeping)}"
        yield _Finding(f"{text}.")


def _drift(chains: pl.DataFrame) -> str:
    text = f"the log joint moved by up to {max(chains['drift'].abs()):.2g} nats a token"
    shares = chains["share_drift"].drop_nulls()
    return f"{text}, and the topics' sizes by {max(shares):.0%} of the words" if len(shares) else text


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


def _topics(fit: Record, topics: pl.DataFrame) -> Iterator[_Finding]:
    if topics.is_empty():
        yield _Finding("The topics were not checked.", "diagnose it again with the model's function.", True)
        return
    if fit.num_chains > 1:
        yield _recurrence(fit, topics)
    yield from _faults(topics)
    size, trusted = len(topics), topics.filter("trusted")["topic"]
    if fit.num_chains == 1:
        yield _alone(fit)
    elif not len(trusted):
        yield _Finding("No topic can be trusted.", "try fewer topics, or more text.", True)
    elif len(trusted) < size:
        yield _Finding(f"{len(trusted)} of {size} can be trusted.", f"trust {_named('topic', trusted)} only.")


def _noted(topics: pl.DataFrame, note: str) -> pl.DataFrame:
    return topics.filter(pl.col("note").str.contains(note))


def _num_distinct(topics: pl.DataFrame) -> int:
    return max(len(topics) - len(_noted(topics, "unused|copy")), 1)


def _recurrence(fit: Record, topics: pl.DataFrame) -> _Finding:
    size, recurring, trusted = len(topics), topics.filter("recurs"), topics.filter("trusted")["topic"]
    text = f"{len(recurring)} of {size} topics come back in the other {_runs(fit)}"
    text += f", and hold {recurring['size'].sum():.0%} of the words."
    if 2 * len(recurring) >= size - len(_noted(topics, "unused")):
        return _Finding(text)
    step = f"try fewer topics, about {max(min((size + len(recurring)) // 2, _num_distinct(topics)), 1)}"
    step += f"; until then trust {_named('topic', trusted)} only." if len(trusted) else "."
    return _Finding(text, step, True)


def _faults(topics: pl.DataFrame) -> Iterator[_Finding]:
    fewer = f"try fewer topics, about {_num_distinct(topics)}."
    if len(unused := _noted(topics, "unused")):
        yield _Finding(f"Unused, with next to no words: {_named('topic', unused['topic'])}.", fewer)
    if len(copies := _noted(topics, "copy")):
        yield _Finding(f"Nearly the same as a larger one: {_named('topic', copies['topic'])}.", fewer)
    for owner in ("thread", "author"):
        if len(held := _noted(topics, f"one {owner}")):
            shares = held.select("topic", f"top_{owner}", f"{owner}_share").rows()
            listed = _listed(f"topic {topic} ({share:.0%} {name})" for topic, name, share in shares)
            yield _Finding(f"Mostly the words of one {owner}: {listed}.")


def _agreement(fit: Record, rhat: pl.DataFrame) -> Iterator[_Finding]:
    """Without topics there is no reason to forgive chains that differ."""
    if fit.num_chains == 1:
        yield _alone(fit)
    elif len(differing := rhat.filter(status="differ")):
        text = f"The chains disagree on {_listed(differing['quantity'])}: R-hat is up to {max(differing['rhat']):.3g}."
        yield _Finding(
            text, f"{_longer(2 * fit.num_draws)} If they still do, they are in different modes.", True
        )
    elif len(rhat.filter(status="agree")):
        yield _Finding("The chains agree.")


def _alone(fit: Record) -> _Finding:
    text = f"One {_runs(fit)[:-1]} cannot show whether another run would say the same."
    return _Finding(text, "fit again with num_chains=4 (--chains 4) to see what comes back.")


def _intervals(fit: Record, rhat: pl.DataFrame, has_topics: bool) -> Iterator[_Finding]:
    differing = rhat.filter(status="differ")
    if has_topics and len(differing):
        yield _Finding(
            f"The chains differ in detail (R-hat up to {max(differing['rhat']):.3g}), as those of topic models "
            "mostly do: quote ranges across chains, since one chain's intervals are too narrow."
        )
    continuous = [
        name for name, site in fit.schema.sites.items() if site.kind is Kind.CONTINUOUS and not site.local
    ]
    slow = rhat.filter(
        pl.col("quantity").is_in(continuous), pl.col("ess") < _MIN_ESS, pl.col("status") != "differ"
    )
    if len(slow):
        text = f"Intervals for {_listed(slow['quantity'])} are rough: they rest on under {_MIN_ESS} effective draws."
        yield _Finding(text, "" if has_topics else _longer(4 * fit.num_draws))


def _misfits(predictive: pl.DataFrame) -> Iterator[_Finding]:
    misfits = predictive.filter(pl.col("status") != "fits").select("check", "observed", "replicated").rows()
    if misfits:
        listed = "; ".join(f"{check} ({real:.3g}, against {drawn:.3g})" for check, real, drawn in misfits)
        yield _Finding(f"The data differ from the model's replicates in: {listed}.")


def _runs(fit: Record) -> str:
    return "starts" if fit.method is Method.EM else "chains"


def _named(noun: str, numbers: pl.Series) -> str:
    return f"{noun}{'s' * (len(numbers) > 1)} {_listed(numbers)}"


def _listed(items: Iterable[Any]) -> str:
    *most, last = map(str, items)
    return f"{', '.join(most)} and {last}" if most else last

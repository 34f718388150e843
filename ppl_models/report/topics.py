"""The list of topics, and a card for each."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import polars as pl

from ppl_models.analysis import matching, words
from ppl_models.analysis.naming import naming
from ppl_models.analysis.prevalence import prevalence
from ppl_models.diagnostics.statuses import Flaw
from ppl_models.record.record import Record, word_fields
from ppl_models.report import quotes, trends, vocabulary
from ppl_models.report.availability import has_shares
from ppl_models.report.groupings import Grouping
from ppl_models.report.people import People
from ppl_models.report.quotes import Quote
from ppl_models.report.tables import Bar, Table
from ppl_models.report.trends import Trend
from ppl_models.report.trust import Caution
from ppl_models.report.vocabulary import Words
from ppl_models.report.wording import count, percent, points

# Topics are named as neighbours from this similarity up.
_NEAR, _NEIGHBOURS = 0.15, 3


@dataclass
class Card:
    """Of a topic, or of a state of a tree. `words` has a title and a list in each order, for each field."""

    number: int
    name: str
    size: str
    words: list[tuple[str, dict[str, Table]]]
    examples: list[Quote]
    tables: list[Table] = field(default_factory=list)
    cautions: list[Caution] = field(default_factory=list)
    trend: Trend | None = None
    change: str = ""
    nearest: list[tuple[int, str]] = field(default_factory=list)


class Topics:
    """`frame`, `rows` and `cards` have the largest topic first. Every share on the page is that of `prevalence`."""

    def __init__(
        self,
        fit: Record,
        cautions: Mapping[int, list[Caution]],
        people: People,
        groupings: Sequence[Grouping],
        periods: Grouping | None,
    ) -> None:
        self.fit, self.fields = fit, [Words.of(fit, name) for name in word_fields(fit)]
        self.unit = "of the average thread" if has_shares(fit) else "of the words"
        self._changes = (
            {} if periods is None else {row["topic"]: row for row in periods.differences.to_dicts()}
        )
        labels = {topic: ", ".join(caution.label for caution in own) for topic, own in cautions.items()}
        frame = _shares(fit).sort("share", descending=True, maintain_order=True)
        self.frame = frame.with_columns(
            caution=pl.Series([labels.get(k) for k in frame["topic"]], dtype=pl.String)
        )

        examples, leaders = quotes.examples(fit), people.leaders()
        over_time = trends.trends(fit) if has_shares(fit) else {}
        further, places = vocabulary.along_further_axes(fit), naming(fit).shown.tolist()
        nearest = _nearest(fit, {k for k, own in cautions.items() if own[0].flaw is Flaw.UNUSED})
        self.cards = [
            Card(
                number=(topic := row["topic"]),
                name=row["name"],
                size=self._size(row),
                words=self._words(places.index(topic)),
                examples=examples.get(topic, []),
                tables=[
                    *further.get(topic, []),
                    *(one.of_topic(topic) for one in groupings),
                    *leaders.get(topic, []),
                ],
                cautions=cautions.get(topic, []),
                trend=over_time.get(topic),
                change=self._change(topic),
                nearest=nearest[topic],
            )
            for row in frame.to_dicts()
        ]

    def _size(self, row: Mapping[str, Any]) -> str:
        interval = f" (90% interval {percent(row['low'])} to {percent(row['high'])})" if "low" in row else ""
        return f"{percent(row['share'])} {self.unit}{interval}"

    def _words(self, row: int) -> list[tuple[str, dict[str, Table]]]:
        total = sum(own.sizes[row] for own in self.fields)
        parts = [f" ({percent(own.sizes[row] / max(total, 1e-30))} of its words)" for own in self.fields]
        return [
            (own.title + part * (len(parts) > 1), own.lists(row)) for own, part in zip(self.fields, parts)
        ]

    def _change(self, topic: int) -> str:
        if (row := self._changes.get(topic)) is None:
            return ""
        finding = "Larger" if row["low"] > 0 else "Smaller" if row["high"] < 0 else "Not clearly different"
        interval = f"{points(row['low'])} to {points(row['high'])}"
        return f"{finding} in threads {row['group']} than before: {points(row['difference'])} points ({interval})."

    @property
    def rows(self) -> list[dict[str, Any]]:
        """What the list shows of each topic, and what it can be sorted by."""
        rows = self.frame.to_dicts()
        bars = Bar("share", "Share", write=percent).cells(rows)
        changes = [self._changes.get(row["topic"], {}).get("difference") for row in rows]
        return [
            row | {"card": c, "bar": b, "change": d} for row, c, b, d in zip(rows, self.cards, bars, changes)
        ]

    @property
    def aside(self) -> str:
        """A sentence on the topics that their user has set aside, if there are any."""
        if not (number := len(naming(self.fit).aside)):
            return ""
        rest = percent(max(1 - float(self.frame["share"].sum()), 0))
        return f"Not listed: {count(number)} set aside, with {rest} {self.unit}."

    def search_index(self) -> list[list[str | int]]:
        return vocabulary.search_index(self.fit, self.fields)


def _shares(fit: Record) -> pl.DataFrame:
    """Where the messages' topics are unknown, the tables still tell how many words each topic gave."""
    if has_shares(fit):
        return prevalence(fit).drop("thin")
    names = naming(fit)
    shares = names.summed(words.normalised(words.topic_sizes(fit)))
    return names.added_to(pl.DataFrame({"topic": names.shown, "share": shares}))


def _nearest(fit: Record, empty: set[int]) -> dict[int, list[tuple[int, str]]]:
    """For each topic that is shown, the numbers and names of those whose words are most like its own."""
    names, profiles = naming(fit), matching.profiles(fit, [word_fields(fit)])
    found, shown = {}, set(names.shown.tolist()) - empty
    for topic, row in enumerate(matching.similarities(profiles, profiles)):
        alike = dict.fromkeys(int(names.into[other]) for other in (-row).argsort() if row[other] >= _NEAR)
        found[topic] = [(k, names.names[k]) for k in alike if k != topic and {k, topic} <= shown][
            :_NEIGHBOURS
        ]
    return found

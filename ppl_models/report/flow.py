"""What the page shows of a MarkovTree."""

from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
import polars as pl
from markupsafe import Markup

from ppl_models.analysis import typical, words
from ppl_models.analysis.flow import Flow
from ppl_models.report import conversations, quotes
from ppl_models.report.ribbons import Ribbons
from ppl_models.report.tables import Bar, Column, Drawn, Number, Row, Table, Topic, topic_link
from ppl_models.report.topics import Card, Topics
from ppl_models.report.vocabulary import Words
from ppl_models.report.wording import count, counted, percent, points
from ppl_models.text import short

# A change that happened less often is in no table or figure.
MIN_COUNT = 5
_CHANGES, _FOLLOWING = 10, 5


class Headline(NamedTuple):
    value: str
    text: str
    support: str


class FlowSection:
    """A tree over topics adds to the page's own cards. Any other has cards of its own, for its states."""

    min_count = MIN_COUNT

    def __init__(self, flow: Flow, topics: Topics | None) -> None:
        self._flow, self._tree, self.names = flow, flow.tree, flow.names
        tree, self._of_messages = flow.tree, flow.tree.unit == "message"
        self.noun = "state" if tree.dim.endswith("_value") else tree.dim
        self.node, self.reply, self._replies, self._thread = (
            ("message", "reply", "replies", "thread")
            if self._of_messages
            else ("sentence", "next sentence", "next sentences", "message")
        )
        shared = topics.cards if topics is not None and tree.dim == "topic" else []
        self.prefix = "topic" if shared else f"tree{list(flow.fit.schema.trees).index(tree.site)}"
        self.cards = [] if shared else self._own_cards()
        for card in shared or self.cards:
            if self._answers.get(card.number):
                card.tables.insert(0, self.following(card.number))

    def _own_cards(self) -> list[Card]:
        fit, tree, examples = self._flow.fit, self._tree, {}
        totals = getattr(fit.corpus, tree.field).frequencies
        sizes = words.normalised(tree.sizes) * totals.sum()
        own = Words("Words", tree.word_table, sizes, totals, tree.vocabulary)
        if quotes.has_text(fit) and self._of_messages:
            scores = typical.purity(fit, tree.field, tree.word_table, tree.sizes)
            examples = quotes.quotes_by_topic(fit, typical.best_messages(fit, scores, tree.beliefs, 2))
        return [
            Card(
                state,
                self.names[state],
                f"{counted(tree.sizes[state], self.node)}, or {percent(tree.sizes[state] / tree.sizes.sum())} of all",
                [(own.title, own.lists(state, self.noun))],
                examples.get(state, []),
            )
            for state in sorted(tree.naming.shown.tolist(), key=lambda state: -tree.sizes[state])
        ]

    def link(self, state: int) -> Markup:
        """A topic that was set aside has no card to link to."""
        if state in self._tree.naming.aside:
            return Markup("<bdi>{}</bdi>").format(short(self.names[state], 80))
        return topic_link(state, self.names[state], self.prefix)

    @property
    def lead(self) -> str:
        text = (
            f"Each {self.node} has one {self.noun}, which its {self.reply} keeps or changes. The {self.node}s of one "
            f"{self._thread} are alike in any order, so each figure is set beside its value with the {self._replies} "
            f"shuffled within their {self._thread}. The difference is what their order adds."
        )
        if self._of_messages and self._tree.forest.depth.max(initial=0) < 2:
            text += (
                " Here every reply answers the post itself, so shuffling changes nothing, and shows nothing."
            )
        unread = f" The {self.noun}s do not depend on the words, and are named after those that happen to go with them."
        return text if self._tree.fields else text + unread

    @cached_property
    def summary(self) -> pl.DataFrame:
        return self._flow.summary() if len(self._tree.forest.replies) else pl.DataFrame()

    @property
    def headlines(self) -> list[Headline]:
        texts = {
            "keep_topic": f"of {{}} {self._replies} keep the {self.noun}",
            "a_b_a": f"of {{}} chains of three leave a {self.noun} and return to it",
            "topics_per_user": f"{self.noun}s in ten of a user’s threads, over {{}} users",
        }
        rows = (
            row for row in self.summary.to_dicts() if row["statistic"] in texts and row["value"] is not None
        )
        return [_headline(row, texts[row["statistic"]]) for row in rows]

    @cached_property
    def _edges(self) -> pl.DataFrame:
        """Every change that happened, with the commonest first."""
        if not len(self._tree.forest.replies):
            return pl.DataFrame(
                schema={"source": int, "target": int, "count": float, "of": float, "clear": bool}
            )
        edges = self._flow.edges(threshold=0).filter(pl.col("count") > 0)
        clear = (pl.col("excess_low") > 0) & ~pl.col("thin")
        return edges.with_columns(clear=clear.fill_null(False)).sort(
            "count", descending=True, maintain_order=True
        )

    @cached_property
    def _common(self) -> pl.DataFrame:
        return self._edges.filter(pl.col("count") >= MIN_COUNT)

    @cached_property
    def _answers(self) -> dict[int, float]:
        return dict(self._edges.select("source", "of").rows())

    @cached_property
    def figure(self) -> Ribbons:
        """The changes that stand out from shuffling take turns with the commonest of the rest."""
        turn = pl.int_range(pl.len()).over("clear")
        return Ribbons.of(self._common.sort(turn, "clear", descending=[False, True]), self.names)

    @cached_property
    def changes(self) -> Table:
        def ends(row: Row) -> Markup:
            links = (self.link(row[end]) for end in ("source", "target"))
            return Markup('{}<span class="to">{}</span>').format(*links)

        meaning = (
            "the share less that after shuffling, in points; shuffling adds changes, so this is often below 0"
        )
        columns = [
            Drawn("source", "From, to", draw=ends),
            Number("count", "Times", write=count),
            self._share(f"of all {self._replies} to the first {self.noun}"),
            Number("excess", "Against shuffled", meaning, write=points, bounds=("excess_low", "excess_high")),
        ]
        return Table("The commonest changes", self._common, columns, limit=_CHANGES)

    def _share(self, meaning: str) -> Column:
        meaning += ", with its 90% interval"
        return Bar("counted", "Share", meaning, write=percent, bounds=("low", "high"))

    def following(self, state: int) -> Table:
        own = self._edges.filter(source=state)
        columns = [
            Topic("target", "Changes to", name="target_name", prefix=self.prefix),
            self._share(f"of those {self._replies}"),
            Number("count", "Times", write=count),
        ]
        common, answers = own.filter(pl.col("count") >= MIN_COUNT), self._answers.get(state, 0)
        note = f"No {self.reply} changes it."
        if answers:
            keep, shuffled = (
                percent(1 - self._topics[state][key]) for key in ("leaving", "leaving_shuffled")
            )
            note = (
                f"It has {counted(answers, self.reply, self._replies)}, of which {keep} keep the {self.noun}"
            )
            note += (
                f" ({shuffled} if shuffled)." + f" No change happened {MIN_COUNT} times." * common.is_empty()
            )
        return Table("What follows it", common, columns, note, _FOLLOWING, own.head(4 * _FOLLOWING))

    @cached_property
    def _topics(self) -> dict[int, dict[str, Any]]:
        rows = self._flow.topics().with_columns(pl.col("leaving_shuffled").fill_null(pl.col("leaving")))
        return {row["topic"]: row for row in rows.to_dicts()}

    @property
    def openings(self) -> Table:
        frame = self._flow.topics().sort("messages", descending=True, maintain_order=True)
        opened = self._tree.beliefs[self._tree.forest.roots].sum(axis=0, dtype=float)
        frame = frame.with_columns(opened=np.round(opened[frame["topic"].to_numpy()], 1))
        columns = [
            Topic("topic", self.noun.capitalize(), prefix=self.prefix),
            Number("messages", f"{self.node.capitalize()}s", "how many have it", write=count),
            Number("opened", "Opens", f"how many {self._thread}s begin with it", write=count),
            Number(
                "depth", "Depth", f"the mean longest chain of {self._replies} in those", write="{:.1f}".format
            ),
            Bar("ending", "Ends", f"the share of its {self._replies} that nothing follows", write=percent),
        ]
        return Table(f"Which {self.noun}s open and end {self._thread}s?", frame, columns)

    @cached_property
    def threads(self) -> list[conversations.Thread]:
        return (
            conversations.threads(self._flow) if self._of_messages and quotes.has_text(self._flow.fit) else []
        )

    @cached_property
    def profiles(self) -> pl.DataFrame | None:
        has_groups = self._tree.author_groups is not None and self._flow.fit.corpus.encoder.authors
        return self._flow.group_profiles() if has_groups and self._of_messages else None


def _headline(row: Row, text: str) -> Headline:
    write = "{:.1f}".format if row["statistic"] == "topics_per_user" else percent
    support = "" if row["low"] is None else f"Interval {write(row['low'])} to {write(row['high'])}. "
    if row["shuffled"] is not None:
        low, high = row["excess_low"] or 0, row["excess_high"] or 0
        finding = "clearly higher" if low > 0 else "clearly lower" if high < 0 else "not clearly different"
        support += f"Shuffled: {write(row['shuffled'])}, so the real figure is {finding}."
    return Headline(write(row["value"]), text.format(count(row["of"])), support)

"""A few threads as the model labels them, with its doubts."""

from dataclasses import dataclass, field

import numpy as np
import polars as pl

from ppl_models.analysis.flow import Flow
from ppl_models.report.quotes import Quote
from ppl_models.text import short

# A label that is less probable than this is marked as unsure.
SURE = 0.8
_THREADS, _READABLE, _MAX_MESSAGES = 6, (5, 14), 25


@dataclass
class Message:
    """`pieces` is the text, with how strongly each piece points to its topic. `rival` is the next likeliest topic."""

    quote: Quote
    pieces: list[tuple[str, int]]
    topic: int
    confidence: float
    rival: tuple[int, float] | None
    depth: int
    parent: "Message | None"
    replies: list["Message"] = field(default_factory=list)

    @property
    def is_change(self) -> bool:
        return self.parent is not None and self.parent.topic != self.topic


@dataclass
class Thread:
    """`messages` are in reading order, and `more` counts those left out."""

    messages: list[Message]
    more: int

    @property
    def title(self) -> str:
        post = self.messages[0].quote
        return short(post.title or post.text or f"Thread {post.id}", 90)

    @property
    def changes(self) -> int:
        return sum(message.is_change for message in self.messages)

    @property
    def doubts(self) -> int:
        return sum(message.rival is not None for message in self.messages)


def threads(flow: Flow) -> list[Thread]:
    return [_thread(flow, flow.fit.corpus.thread_ids[number]) for number in _chosen(flow)]


def _chosen(flow: Flow) -> list[int]:
    """At random among short threads that change their topic, by turns with a doubtful label and without."""
    beliefs, messages = flow.tree.beliefs, flow.fit.corpus.messages
    nodes = pl.DataFrame(
        {"thread": messages.thread, "topic": beliefs.argmax(1), "sure": beliefs.max(1) >= SURE}
    )
    found = nodes.group_by("thread", maintain_order=True).agg(
        readable=pl.len().is_between(*_READABLE),
        answered=pl.len() > 1,
        changes=pl.n_unique("topic") > 1,
        sure=pl.col("sure").all(),
    )
    merits = ["changes", "readable", "answered"]
    found = found[np.random.default_rng(0).permutation(len(found))]
    found = found.with_columns(turn=pl.int_range(pl.len()).over(*merits, "sure"))
    return (
        found.sort(*merits, "turn", "sure", descending=[True] * 3 + [False] * 2)["thread"]
        .head(_THREADS)
        .to_list()
    )


def _thread(flow: Flow, thread_id: str) -> Thread:
    frame, table = flow.conversation(thread_id), flow.fit.corpus.table
    places = table.select("id", "created", "title").with_row_index("row")
    rows = frame.head(_MAX_MESSAGES).join(places, "id", maintain_order="left").to_dicts()
    quotes = [Quote.of(row) for row in rows]
    marked = flow.annotator.marked([quote.text for quote in quotes], [row["topic"] for row in rows])
    messages: dict[str, Message] = {}
    for row, quote, pieces in zip(rows, quotes, marked):
        beliefs, parent = flow.tree.beliefs[row["row"]], messages.get(row["parent_id"])
        second = int(np.argmax(np.where(np.arange(len(beliefs)) == row["topic"], -1, beliefs)))
        rival = None if row["confidence"] >= SURE else (second, float(beliefs[second]))
        messages[row["id"]] = Message(
            quote, pieces, row["topic"], row["confidence"], rival, row["depth"], parent
        )
        if parent is not None:
            parent.replies.append(messages[row["id"]])
    return Thread(list(messages.values()), len(frame) - len(rows))

"""What the page shows of a MarkovTree."""

import re
from collections.abc import Callable
from typing import Any

from markupsafe import Markup

from ppl_models import plot_style
from ppl_models.analysis import network_plot
from ppl_models.analysis.flow import Flow
from ppl_models.analysis.flow_tables import THRESHOLD
from ppl_models.analysis.groups import Evidence
from ppl_models.report import cards
from ppl_models.report.pieces import Picture, Table, percent

_CONVERSATIONS, _MESSAGES, _EXCERPT = 4, 14, 450
# For each row of `Flow.summary` that gets a tile: its wording, and its format.
_HEADLINES: dict[str, tuple[str, Callable[[float], str]]] = {
    "keep_topic": ("of {replies} keep their {noun}", percent),
    "a_b_a": ("of chains of three go A, B, A", percent),
    "edges": (f"changes of {{noun}} above {THRESHOLD:.0%}", "{:,.0f}".format),
    "topics_per_user": ("{noun}s a user, in ten conversations", "{:.1f}".format),
    "users_above_half": ("of users are likelier than not in one group", percent),
    "largest_group": ("are in the largest group", percent),
}


def describe(flow: Flow, topics: list[cards.Card]) -> dict[str, Any]:
    """`topics` are the page's own cards, which a tree over topics shares."""
    tree = flow.tree
    topical, of_messages = tree.dim == "topic" and bool(topics), tree.unit == "message"
    states = topics if topical else cards.state_cards(flow)
    cards.add_next(states, flow)
    wording = {
        "noun": "state" if tree.dim.endswith("_value") else tree.dim,
        "replies": "replies" if of_messages else "sentences",
        "thread": "thread" if of_messages else "message",
    }
    prefix = "topic" if topical else f"tree{list(flow.fit.schema.trees).index(tree.site)}"
    graph = flow.network()
    return wording | {
        "prefix": prefix,
        "states": states,
        "own_cards": not topical,
        "first": max(graph, key=lambda topic: (graph.degree(topic), states[topic].share)),
        "network": _inline(plot_style.svg(network_plot.draw(graph)), prefix),
        "threshold": THRESHOLD,
        "edges_left_out": max(graph.number_of_edges() - network_plot.MAX_EDGES, 0),
        "headlines": _headlines(flow, wording),
        "no_groups": _lacks_evidence_of_groups(flow),
        "pictures": _pictures(flow) if of_messages and topical and len(tree.forest.replies) else [],
        "tables": {
            "Hubs": Table.of(flow.hubs().rename({"topic": "number"})),
            "Openings, depth and endings": Table.of(flow.topics().rename({"topic": "number"})),
        },
        "conversations": _conversations(flow) if of_messages and cards.has_text(flow.fit) else [],
    }


def _lacks_evidence_of_groups(flow: Flow) -> bool:
    return flow.tree.author_groups is not None and flow.group_recurrence.evidence is Evidence.NONE


def _headlines(flow: Flow, wording: dict[str, str]) -> list[dict[str, Any]]:
    tiles, hidden = [], {"largest_group"} if _lacks_evidence_of_groups(flow) else set()
    for name, value, shuffled in flow.summary()["statistic", "value", "shuffled"].drop_nulls("value").rows():
        if name in _HEADLINES.keys() - hidden:
            text, written = _HEADLINES[name]
            beside = None if shuffled is None else written(shuffled)
            tiles.append({"text": text.format(**wording), "value": written(value), "shuffled": beside})
    return tiles


def _inline(svg: str, prefix: str) -> Markup:
    """Ids become data, so that two networks can share a page. Matplotlib has escaped users' text."""

    def tag(match: re.Match[str]) -> str:
        text = re.sub(r' id="(node|edge)-([\d-]+)"', r' data-\1="\2"', match[0])
        return re.sub(r' id="\w+_\d+"| target="_blank"', "", text).replace('"#topic-', f'"#{prefix}-')

    return Markup(re.sub(r"<(?:g|a) [^>]*>", tag, svg))


def _pictures(flow: Flow) -> list[Picture]:
    plot = flow.plot
    pictures = [
        Picture.of(plot.leaving(), "Leaving a topic", "A topic on the left holds on to its conversations."),
        Picture.of(plot.roots(), "Openings and depth", "Depth is the longest chain of replies under a post."),
        Picture.of(plot.endings(), "Topics that end conversations", "Above the line: more than chance."),
    ]
    if len(flow.topics_per_user()):
        caption = "Users in ten or more conversations, with ten sampled for each."
        pictures.append(Picture.of(plot.topics_per_user(), "Topics per user", caption))
    if (
        flow.tree.author_groups is not None
        and flow.fit.corpus.encoder.authors
        and not _lacks_evidence_of_groups(flow)
    ):
        caption = (
            "A user who wrote little has the groups' overall shares, and passes 50% if the largest does."
        )
        pictures.append(Picture.of(plot.groups(), "How clearly users belong to a group", caption))
    return pictures


def _conversations(flow: Flow) -> list[dict[str, Any]]:
    shown = []
    for thread_id in flow.annotator.examples(_CONVERSATIONS):
        frame = flow.conversation(thread_id)
        rows = frame.head(_MESSAGES).to_dicts()
        texts = [cards.excerpt(row["text"], _EXCERPT) for row in rows]
        marked = flow.annotator.marked(texts, [row["topic"] for row in rows])
        messages = [row | {"pieces": pieces} for row, pieces in zip(rows, marked)]
        shown.append({"id": thread_id, "messages": messages, "more": len(frame) - len(rows)})
    return shown

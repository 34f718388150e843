"""A card for each topic, or for each state of a tree: its words, people and messages."""

from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import polars as pl

from ppl_models.analysis import typical, users, words
from ppl_models.analysis.flow import Flow
from ppl_models.analysis.naming import naming
from ppl_models.analysis.topics import topic_word
from ppl_models.errors import InputError
from ppl_models.ranking import top
from ppl_models.record.record import Record, word_fields
from ppl_models.text import short

_HEADINGS = {"words": "Words", "post_words": "In posts", "comment_words": "In comments"}
_WORDS, _MESSAGES, _AUTHORS, _EXCERPT = 10, 3, 5, 260


@dataclass
class Card:
    """`lists` has, under each heading, words with their probability relative to the first's."""

    number: int
    name: str
    share: float
    lists: dict[str, list[tuple[str, float]]] = field(default_factory=dict)
    authors: list[dict[str, Any]] = field(default_factory=list)
    messages: list[dict[str, Any]] = field(default_factory=list)
    next: list[dict[str, Any]] = field(default_factory=list)
    warning: str = ""


def has_text(fit: Record) -> bool:
    table = fit.corpus.table
    return bool((table["text"] != "").any() or table["title"].is_not_null().any())


def excerpt(text: str, width: int) -> str:
    """On one line, with a mark where a title or a paragraph ends."""
    return short(" ¶ ".join(filter(str.strip, text.split("\n\n"))), width)


def topic_cards(fit: Record) -> list[Card]:
    tables = {word_field: topic_word(fit, word_field) for word_field in word_fields(fit)}
    sizes = np.sum([words.topic_counts(fit, word_field) for word_field in tables], axis=0)
    cards = _cards(naming(fit).names, sizes)
    for word_field, table in tables.items():
        _add_words(cards, _HEADINGS[word_field], table.values, table["word"].values)
    with suppress(InputError):  # the model says nothing of users
        for row in users.leading_authors(fit, _AUTHORS).filter(pl.col("share") > 0.001).iter_rows(named=True):
            cards[row["topic"]].authors.append(row)
    if has_text(fit):
        _add_messages(cards, typical.typical_messages(fit, _MESSAGES))
    return cards


def state_cards(flow: Flow) -> list[Card]:
    """For a tree whose states are not the topics."""
    tree = flow.tree
    cards = _cards(flow.names, tree.sizes)
    _add_words(cards, _HEADINGS[tree.field], tree.word_table, tree.vocabulary)
    if has_text(flow.fit) and tree.unit == "message":
        scores = typical.purity(flow.fit, tree.field, tree.word_table, tree.sizes)
        _add_messages(cards, typical.best_messages(flow.fit, scores, tree.beliefs, _MESSAGES))
    return cards


def add_next(cards: list[Card], flow: Flow) -> None:
    """Where the answers to each go."""
    for card, row in zip(cards, flow.tree.transition):
        likely = (int(target) for target in top(row[None], 4)[0] if row[target] > 0.01)
        card.next = [{"number": k, "name": cards[k].name, "probability": row[k]} for k in likely]


def _cards(names: Iterable[str], sizes: np.ndarray) -> list[Card]:
    return [
        Card(k, short(name, 48), share) for k, (name, share) in enumerate(zip(names, words.normalised(sizes)))
    ]


def _add_words(cards: list[Card], heading: str, table: np.ndarray, vocabulary: np.ndarray) -> None:
    for card, row, best in zip(cards, table, top(table, _WORDS)):
        card.lists[heading] = [(short(vocabulary[word], 30), row[word] / row[best[0]]) for word in best]


def _add_messages(cards: list[Card], frame: pl.DataFrame) -> None:
    for row in frame.iter_rows(named=True):
        cards[row["topic"]].messages.append(row | {"text": excerpt(row["text"], _EXCERPT)})

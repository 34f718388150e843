"""One conversation in reading order, with the words that gave each message its topic."""

import re
from collections.abc import Sequence

import networkx as nx
import numpy as np
import polars as pl

from ppl_models.analysis import words
from ppl_models.analysis.fitted_tree import FittedTree
from ppl_models.corpus.tokens import message_texts
from ppl_models.errors import InputError

# How far a word must move its topic's probability from the topic's share towards 1, for each level.
RELATED, STRONG = 0.15, 0.5
_READABLE = (5, 12)


class Annotator:
    def __init__(self, tree: FittedTree) -> None:
        self.tree, self.corpus = tree, tree.fit.corpus
        share = words.normalised(tree.sizes)[:, None]
        gain = (words.strength(tree.word_table, tree.sizes) - share) / np.maximum(1 - share, 1e-6)
        # (state, word): 0, 1 for a related word, or 2 for a strong one.
        self.levels = np.digitize(gain, [RELATED, STRONG])
        self._texts = message_texts(self.corpus.table)

    def conversation(self, thread_id: str) -> pl.DataFrame:
        table, messages = self.corpus.table, self.corpus.messages
        rows = (table["thread_id"] == str(thread_id)).arg_true().to_list()
        if not rows:
            raise InputError(f"the fit has no thread {thread_id!r}; its first is {table['thread_id'][0]!r}.")
        replies = nx.DiGraph((int(messages.parent[row]), row) for row in rows)
        order = np.array(list(nx.dfs_preorder_nodes(replies, -1))[1:])
        beliefs = self.tree.beliefs[order]
        topics = beliefs.argmax(axis=1)
        return table[order].select(
            "id",
            "parent_id",
            depth=messages.depth[order],
            author="author",
            topic=topics,
            confidence=beliefs.max(axis=1).astype(float).clip(max=1),
            strong_words=self._words(order, topics, 2),
            related_words=self._words(order, topics, 1),
            text=self._texts[order],
        )

    def _words(self, rows: np.ndarray, topics: np.ndarray, level: int) -> pl.Series:
        if self.tree.fit.digest is not None:  # the fit was saved without its words
            return pl.Series([[]] * len(rows), dtype=pl.List(pl.String))
        tokens = getattr(self.corpus, self.tree.field)
        starts, stops = np.searchsorted(tokens.message, [rows, rows + 1])
        ids = (tokens.id[start:stop] for start, stop in zip(starts, stops))
        found = (
            self.tree.vocabulary[token_ids[self.levels[k, token_ids] == level]]
            for token_ids, k in zip(ids, topics)
        )
        return pl.Series([list(dict.fromkeys(words)) for words in found], dtype=pl.List(pl.String))

    def marked(self, texts: Sequence[str], topics: Sequence[int]) -> list[list[tuple[str, int]]]:
        """Each text cut at white space, with each piece's level under that text's topic."""
        pieces = [re.findall(r"\s+|\S+", text) for text in texts]
        flat = pl.Series([piece for cut in pieces for piece in cut], dtype=pl.String)
        try:
            tokens, _ = self.corpus.encoder.tokens(flat)
            ids, piece = self.tree.word_ids(tokens.strings)[tokens.id], tokens.message
        except InputError:  # a saved fit lacks its user's tokenizer
            ids, piece = self.tree.word_ids(flat.str.to_lowercase().to_list()), np.arange(len(flat))
        topic = np.repeat(np.asarray(topics, int), [len(cut) for cut in pieces])
        levels, known = np.zeros(len(flat), int), ids >= 0
        np.maximum.at(levels, piece[known], self.levels[topic[piece[known]], ids[known]])
        each = iter(levels.tolist())
        return [[(text, next(each)) for text in cut] for cut in pieces]

    def example(self) -> str:
        """A short thread with sure labels, some depth and a change of topic."""
        tree, messages = self.tree, self.corpus.messages
        nodes = pl.DataFrame(
            {
                "thread": messages.thread,
                "topic": tree.beliefs.argmax(axis=1),
                "sure": tree.beliefs.max(axis=1),
            }
        )
        threads = nodes.group_by("thread", maintain_order=True).agg(
            size=pl.len(),
            topics=pl.col("topic").n_unique(),
            sure=pl.mean("sure"),
        )
        merit = (
            2 * pl.col("size").is_between(*_READABLE)
            + pl.col("topics").is_between(2, 3)
            + pl.Series(tree.forest.depth.clip(max=4) / 4)
            + pl.col("sure")
        )
        return self.corpus.thread_ids[threads.sort(merit, descending=True, maintain_order=True)["thread"][0]]

"""The tables of Crawford and Sen's analyses."""

from collections.abc import Callable
from functools import cached_property, partial
from os import PathLike
from typing import Any

import networkx as nx
import numpy as np
import polars as pl
from scipy import special

from ppl_models.analysis import export, words
from ppl_models.analysis.conversations import Annotator
from ppl_models.analysis.fitted_tree import FittedTree
from ppl_models.analysis.groups import Evidence, Groups, recurrence_of_groups
from ppl_models.analysis.naming import naming
from ppl_models.analysis.tallies import Tally
from ppl_models.analysis.users import messages_by_author
from ppl_models.errors import InputError, check_counts
from ppl_models.ranking import ranked
from ppl_models.record.record import Record

THRESHOLD = 0.01
LABELS = ("drawn", "most_probable")


class FlowTables:
    """`flow.Flow` without its figures."""

    def __init__(
        self,
        fit: Record,
        tree: str | None = None,
        chain: int | None = None,
        labels: str = "drawn",
        seed: int = 0,
    ) -> None:
        if labels not in LABELS:
            raise InputError(f"labels must be {' or '.join(map(repr, LABELS))}, not {labels!r}.")
        if seed < 0:
            raise InputError(f"seed must be at least 0, not {seed}.")
        self.fit, self.tree, self.labels, self.seed = fit, FittedTree(fit, tree, chain), labels, seed

    def __repr__(self) -> str:
        return f"Flow({self.fit.name}, tree={self.tree.site!r}, states={self.tree.size})"

    @cached_property
    def names(self) -> list[str]:
        """Of each fitted topic."""
        if self.tree.dim == "topic" and self.fit.schema.topics:
            return list(naming(self.fit).names)
        return words.names(self.tree.word_table, self.tree.vocabulary)

    @cached_property
    def annotator(self) -> Annotator:
        self._need_messages()
        return Annotator(self.tree)

    @cached_property
    def _tallies(self) -> list[Tally]:
        """Of the forest as it is, and shuffled."""
        labellings = self.tree.labellings(self.labels == "most_probable", self.seed)
        return [Tally(self.tree.forest, labels, self.tree.size) for labels in labellings]

    @cached_property
    def _shuffled_transition(self) -> np.ndarray:
        """The model's table, moved as far as shuffling moves the counts.

        The shuffled counts alone would lack the table's prior, which on little text adds many edges of its own.
        """
        table = self.tree.transition
        real, shuffled = (
            np.where(np.isnan(tally.transition), table, tally.transition) for tally in self._tallies
        )
        return _moved(table, real, shuffled)

    def _need_messages(self) -> None:
        if self.tree.unit != "message":
            raise InputError(
                f"the tree of {self.fit.name} is over sentences, and this needs one over messages."
            )

    def _by_topic(self, **columns: Any) -> pl.DataFrame:
        frame = pl.DataFrame({"topic": np.arange(self.tree.size), "name": self.names, **columns})
        return frame.fill_nan(None)

    def summary(self, threshold: float = THRESHOLD) -> pl.DataFrame:
        """statistic, value, shuffled: the headline figures, also with replies shuffled in their thread."""
        tables = self.tree.transition, self._shuffled_transition
        columns = [
            self._headlines(tally, self._above(t, threshold)) for tally, t in zip(self._tallies, tables)
        ]
        if self.tree.unit == "message" and len(users := self.topics_per_user()):
            for headlines, name in zip(columns, ("topics", "shuffled")):
                headlines["topics_per_user"] = users[name].to_numpy().mean()
        if self.tree.author_groups is not None and self.fit.corpus.encoder.authors:
            columns[0] |= self._group_headlines()
        real, shuffled = columns
        rows = [(name, float(value), float(shuffled.get(name, np.nan))) for name, value in real.items()]
        return pl.DataFrame(rows, ["statistic", "value", "shuffled"], orient="row").fill_nan(None)

    def _group_headlines(self) -> dict[str, float]:
        found = self.group_recurrence
        return {
            "users_above_half": np.nan if found.evidence is Evidence.NONE else self.share_in_groups(0.5),
            "largest_group": self._named_groups().mean(axis=0).max(),
            "group_agreement": np.nan if found.agreement is None else found.agreement,
        }

    def _headlines(self, tally: Tally, edges: np.ndarray) -> dict[str, float]:
        roots = self.tree.initial
        return {
            "keep_topic": tally.keep,
            "a_b_a": tally.aba,
            "edges": edges.sum(),
            "most_incoming": edges.sum(axis=0).max(),
            "root_size_correlation": _correlation(
                roots, np.bincount(tally.labels.ravel(), minlength=tally.size)
            ),
            "root_depth_correlation": _correlation(roots, tally.depth),
        }

    def topics(self) -> pl.DataFrame:
        """topic, name, messages, root; then depth, ending and leaving, each with a `_shuffled` twin.

        `root` is the chance of opening a conversation, and `depth` the mean longest chain of replies in those
        that it opens. `ending` is the share of its replies left unanswered, and `leaving` the share of the
        answers to it that change the topic.
        """
        real, shuffled = self._tallies
        return self._by_topic(
            messages=self.tree.sizes,
            root=self.tree.initial,
            depth=real.depth,
            depth_shuffled=shuffled.depth,
            ending=real.ending,
            ending_shuffled=shuffled.ending,
            leaving=1 - real.transition.diagonal(),
            leaving_shuffled=1 - shuffled.transition.diagonal(),
        )

    def _above(self, transition: np.ndarray, threshold: float) -> np.ndarray:
        """Edges between different topics. One that nobody answered has only its prior, and no edges."""
        if not 0 <= threshold <= 1:
            raise InputError(f"threshold must be a probability from 0 to 1, not {threshold}.")
        forest = self.tree.forest
        answers = np.bincount(forest.parent[forest.replies], minlength=len(forest.parent)) @ self.tree.beliefs
        used = (answers >= 0.5)[:, None] & (self.tree.sizes >= 0.5)
        return (transition > threshold) & used & ~np.eye(len(transition), dtype=bool)

    def edges(self, threshold: float = THRESHOLD) -> pl.DataFrame:
        """source, target, probability, counted, shuffled: changes of topic likelier than `threshold`.

        `probability` is the model's. `counted` and `shuffled` are shares of the replies to `source`.
        """
        source, target = np.nonzero(self._above(self.tree.transition, threshold))
        tables = self.tree.transition, *(tally.transition for tally in self._tallies)
        columns = {name: t[source, target] for name, t in zip(("probability", "counted", "shuffled"), tables)}
        frame = pl.DataFrame({"source": source, "target": target, **columns}).fill_nan(None)
        return frame.sort("probability", descending=True, maintain_order=True)

    def hubs(self, threshold: float = THRESHOLD) -> pl.DataFrame:
        """topic, name, stay, incoming, outgoing and their `_shuffled` twins; the best connected first."""
        real, shuffled = self.tree.transition, self._shuffled_transition
        edges, shuffled_edges = self._above(real, threshold), self._above(shuffled, threshold)
        frame = self._by_topic(
            stay=real.diagonal(),
            stay_shuffled=shuffled.diagonal(),
            incoming=edges.sum(axis=0),
            incoming_shuffled=shuffled_edges.sum(axis=0),
            outgoing=edges.sum(axis=1),
            outgoing_shuffled=shuffled_edges.sum(axis=1),
        )
        return frame.sort(pl.col("incoming") + pl.col("outgoing"), descending=True, maintain_order=True)

    def network(self, threshold: float = THRESHOLD) -> nx.DiGraph:
        """Topics as nodes, and `edges` with the model's probability as `weight`."""
        graph, tree = nx.DiGraph(threshold=threshold), self.tree
        for topic, name in enumerate(self.names):
            about = {"messages": tree.sizes, "root": tree.initial, "stay": tree.transition.diagonal()}
            graph.add_node(topic, label=f"{topic} {name}", **{k: float(v[topic]) for k, v in about.items()})
        for source, target, weight, counted, shuffled in self.edges(threshold).fill_null(0).rows():
            graph.add_edge(source, target, weight=weight, counted=counted, shuffled=shuffled)
        return graph

    def export_graph(self, path: str | PathLike[str], threshold: float = THRESHOLD) -> None:
        """Write `network` as .graphml, .gexf or .json."""
        export.write_graph(self.network(threshold), path)

    def tables(self, threshold: float = THRESHOLD) -> dict[str, Callable[[], pl.DataFrame]]:
        """What makes each table, under the name that the command and `export` give it."""
        with_threshold = {"summary": self.summary, "edges": self.edges, "hubs": self.hubs}
        return {name: partial(make, threshold) for name, make in with_threshold.items()} | {
            "topics": self.topics,
            "words": self.word_strength,
            "conversation": self.conversation,
            "users": self.topics_per_user,
            "groups": self.groups,
        }

    def word_strength(self, n: int = 10) -> pl.DataFrame:
        """topic, rank, word, strength, probability: p(topic | word) and p(word | topic).

        The `n` words of each topic with the greatest product of the two: strength alone favours the rarest.
        """
        check_counts(n=n)
        table = self.tree.word_table
        strength = words.strength(table, self.tree.sizes)
        topic, rank, word = ranked(strength * table, n)
        return pl.DataFrame(
            {
                "topic": topic,
                "rank": rank,
                "word": pl.Series(self.tree.vocabulary[word].tolist(), dtype=pl.String),
                "strength": strength[topic, word],
                "probability": table[topic, word],
            }
        )

    def conversation(self, thread_id: str | None = None) -> pl.DataFrame:
        """id, parent_id, depth, author, topic, confidence, strong_words, related_words, text.

        In reading order. By default, of a short thread that changes its topic.
        """
        return self.annotator.conversation(self.annotator.examples(1)[0] if thread_id is None else thread_id)

    def topics_per_user(self, conversations: int = 10) -> pl.DataFrame:
        """author, conversations, topics, shuffled: distinct topics in a sample of a user's conversations.

        Only users who wrote in at least `conversations` threads, with that many sampled for each.
        """
        self._need_messages()
        check_counts(conversations=conversations)
        table = self.fit.corpus.table.select("author", "thread_id").with_row_index().drop_nulls("author")
        visits = table.select("author", "thread_id").unique(maintain_order=True)
        sampled = (
            visits[np.random.default_rng(self.seed).permutation(len(visits))]
            .with_columns(conversations=pl.len().over("author"), turn=pl.int_range(pl.len()).over("author"))
            .filter(pl.col("conversations") >= conversations, pl.col("turn") < conversations)
            .join(table, on=["author", "thread_id"])
        )
        real, shuffled = (tally.labels[0][sampled["index"].to_numpy()] for tally in self._tallies)
        return (
            sampled.with_columns(topics=real, shuffled=shuffled)
            .group_by("author", "conversations")
            .agg(pl.col("topics", "shuffled").n_unique())
            .cast({pl.UInt32: pl.Int64})
            .sort("conversations", "author", descending=[True, False])
        )

    def _groups(self) -> np.ndarray:
        if self.tree.author_groups is None:
            raise InputError(f"{self.fit.name} has no groups of users. Fit group_topic_flow instead.")
        return self.tree.author_groups

    @cached_property
    def group_recurrence(self) -> Groups:
        """Whether the groups of users would be found again."""
        self._groups()
        return recurrence_of_groups(self.fit, self.tree.info.group, self.tree.chain)

    def _named_groups(self) -> np.ndarray:
        return words.normalised(self._groups()[: len(self.fit.corpus.encoder.authors)])

    def groups(self) -> pl.DataFrame:
        """author, messages, group, confidence, evidence, group_0, group_1, ...: each named user's probabilities.

        `evidence` is the same in every row. Where it reads "no evidence of groups", another run would divide the
        users differently, whatever their `confidence`.
        """
        authors, beliefs = self.fit.corpus.encoder.authors, self._named_groups()
        columns = {
            "author": pl.Series(authors, dtype=pl.String),
            "messages": messages_by_author(self.fit)[: len(authors)],
            "group": beliefs.argmax(axis=1),
            "confidence": beliefs.max(axis=1),
            "evidence": pl.Series([str(self.group_recurrence.evidence)] * len(authors), dtype=pl.String),
        }
        frame = pl.DataFrame(columns | {f"group_{number}": column for number, column in enumerate(beliefs.T)})
        return frame.sort("messages", descending=True, maintain_order=True)

    def share_in_groups(self, confidence: float = 0.5) -> float:
        """The share of named users whose likeliest group has more than this probability."""
        sure = self.groups()["confidence"].to_numpy() > confidence
        return float(sure.mean()) if len(sure) else float("nan")

    def next_reply(
        self, message_id: str | None = None, text: str | None = None, author: str | None = None
    ) -> pl.DataFrame:
        """topic, name, probability, shuffled: the topic of one more reply, likeliest first.

        The reply answers a message of the fit, or a new `text`. With user groups, `author` is who writes it.
        """
        self._need_messages()
        if (message_id is None) == (text is None):
            raise InputError("give either a message's id or a text, to say what is answered.")
        belief = self._belief_of_text(text) if text is not None else self._belief_of_message(str(message_id))
        transition, shuffled = self.tree.transition, self._shuffled_transition
        if author is not None:
            author_transition = self._transition_of(author)
            transition, shuffled = author_transition, _moved(author_transition, transition, shuffled)
        frame = self._by_topic(probability=belief @ transition, shuffled=belief @ shuffled)
        return frame.sort("probability", descending=True, maintain_order=True)

    def _belief_of_message(self, message_id: str) -> np.ndarray:
        ids = self.fit.corpus.table["id"]
        if (row := ids.index_of(message_id)) is None:
            raise InputError(f"the fit has no message {message_id!r}; one of its messages is {ids[0]!r}.")
        return words.normalised(self.tree.beliefs[row])

    def _belief_of_text(self, text: str) -> np.ndarray:
        tokens, _ = self.fit.corpus.encoder.tokens(pl.Series([text], dtype=pl.String))
        ids = self.tree.word_ids(tokens.strings)[tokens.id]
        logs = self.tree.log_emission(self.tree.field)[ids[ids >= 0]].sum(axis=0)
        return special.softmax(logs + np.log(self.tree.sizes + 1e-30))

    def _transition_of(self, author: str) -> np.ndarray:
        """A stranger answers as the average user does, and so does everyone if there is no evidence of groups."""
        groups, stack = self._groups(), self.tree.stack(self.tree.info.transition, 2)
        if stack is None or len(stack) != groups.shape[1] or self.group_recurrence.evidence is Evidence.NONE:
            return self.tree.transition
        index = self.fit.corpus.encoder.author_index.get(author)
        return words.normalised(
            np.tensordot(groups.mean(axis=0) if index is None else groups[index], stack, 1)
        )


def _moved(table: np.ndarray, start: np.ndarray, end: np.ndarray) -> np.ndarray:
    """Rows of probabilities, changed by as much as `end` differs from `start`."""
    return words.normalised(np.maximum(table + end - start, 0))


def _correlation(first: np.ndarray, second: np.ndarray) -> float:
    """Pearson's, over the topics that have both; NaN if that leaves too little."""
    both = np.isfinite(first) & np.isfinite(second)
    if both.sum() < 3 or not np.ptp(first[both]) or not np.ptp(second[both]):
        return float("nan")
    return float(np.corrcoef(first[both], second[both])[0, 1])

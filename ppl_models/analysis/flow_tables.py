"""The tables of Crawford and Sen's analyses."""

from collections.abc import Callable, Iterator
from functools import cached_property, partial
from os import PathLike
from typing import Any

import networkx as nx
import numpy as np
import polars as pl
from scipy import special

from ppl_models.analysis import export, flow_headlines, flow_intervals, group_profiles, words
from ppl_models.analysis.cells import By, Cells
from ppl_models.analysis.conversations import Annotator
from ppl_models.analysis.flow_headlines import NUMBERS, moved
from ppl_models.analysis.groups import Evidence, Groups, recurrence_of_groups
from ppl_models.analysis.intervals import check_probability
from ppl_models.analysis.named_tree import NamedTree
from ppl_models.analysis.tallies import Tally
from ppl_models.analysis.users import messages_by_author
from ppl_models.errors import InputError, check_counts
from ppl_models.ranking import ranked
from ppl_models.record.record import Record

THRESHOLD = 0.01
_MAX_CELLS = 20_000_000
LABELS = ("drawn", "most_probable")
_RESULTS = (
    *NUMBERS,
    "statistic",
    "source",
    "source_name",
    "target",
    "target_name",
    "probability",
    "counted",
    "thin",
)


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
        self.fit, self.tree, self.labels, self.seed = fit, NamedTree(fit, tree, chain), labels, seed

    def __repr__(self) -> str:
        return f"Flow({self.fit.name}, tree={self.tree.site!r}, states={self.tree.size})"

    @property
    def names(self) -> list[str]:
        """Of each fitted topic."""
        return list(self.tree.naming.names)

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
        return moved(table, real, shuffled)

    def _need_messages(self) -> None:
        if self.tree.unit != "message":
            raise InputError(
                f"the tree of {self.fit.name} is over sentences, and this needs one over messages."
            )

    def _by_topic(self, **columns: Any) -> pl.DataFrame:
        frame = pl.DataFrame({"topic": np.arange(self.tree.size), "name": self.names, **columns})
        return frame[self.tree.naming.shown].fill_nan(None)

    @cached_property
    def _messages(self) -> np.ndarray:
        """Each node's message."""
        corpus = self.fit.corpus
        return corpus.sentences.message if self.tree.unit == "sentence" else np.arange(len(corpus.table))

    def _nodes(self, by: By, data: Any) -> tuple[Cells, flow_intervals.Nodes]:
        """Each reply counts in its own cell, wherever its parent is."""
        replies = self.tree.forest.replies
        cells = Cells.of(self.fit, by, self._messages[replies], _RESULTS, data)
        thread = self.fit.corpus.messages.thread[cells.message]
        return cells, flow_intervals.Nodes(replies[cells.place], cells.cell, thread, len(cells))

    def summary(
        self, threshold: float = THRESHOLD, by: By = None, probability: float = 0.9, data: Any = None
    ) -> pl.DataFrame:
        """statistic, value, shuffled, count, of, low, high, excess, excess_low, excess_high, thin: the headlines.

        `shuffled` is the value with replies shuffled in their thread, and `excess` what the real one has beyond that.
        With `by` and `data`, as in `Fit.prevalence`, the two shares of replies come for each cell.
        """
        check_probability(probability)
        cells, nodes = self._nodes(by, data)
        rows = list(flow_headlines.shares(self._tallies, nodes, probability))
        if not by:
            rest = self._other_headlines(threshold, probability)
            rows += [{"cell": 0, "thin": rows[0]["thin"]} | row for row in rest]
        frame = pl.DataFrame(
            rows, {"statistic": str, "cell": int, **dict.fromkeys(NUMBERS, float), "thin": bool}
        )
        levels = cells.columns(frame["cell"].to_numpy())
        return (
            frame.with_columns(pl.col("count", "of").round(1), **levels)
            .select("statistic", *levels, *NUMBERS, "thin")
            .fill_nan(None)
        )

    def _other_headlines(self, threshold: float, probability: float) -> Iterator[dict[str, Any]]:
        tree, thread = self.tree, self.fit.corpus.messages.thread[self._messages]
        tables, edges = (
            (tree.transition, self._shuffled_transition),
            partial(self._above, threshold=threshold),
        )
        yield from flow_headlines.of_network(
            self._tallies, tables, tree.initial, edges, tree.naming.shown, thread, probability
        )
        of_users = partial(flow_headlines.of_users, probability=probability)
        if tree.unit == "message" and len(users := self.topics_per_user()):
            yield of_users(
                "topics_per_user", users["topics"].to_numpy(), users["shuffled"].to_numpy(), tree.size
            )
        if tree.author_groups is not None and self.fit.corpus.encoder.authors:
            found, beliefs = self.group_recurrence, self._named_groups()
            sure = of_users("users_above_half", beliefs.max(axis=1) > 0.5, None, 1)
            yield {"statistic": "users_above_half"} if found.evidence is Evidence.NONE else sure
            yield of_users("largest_group", beliefs[:, beliefs.mean(axis=0).argmax()], None, 1)
            yield {"statistic": "group_agreement", "value": found.agreement, "of": found.users}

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

    @cached_property
    def _possible_edges(self) -> np.ndarray:
        """Those between different topics that are shown. One that nobody answered has only its prior, and none."""
        tree, forest = self.tree, self.tree.forest
        answers = np.bincount(forest.parent[forest.replies], minlength=len(forest.parent)).astype(np.float32)
        shown = np.isin(np.arange(tree.size), tree.naming.shown)
        used = np.outer(shown & (answers @ tree.beliefs >= 0.5), shown & (tree.sizes >= 0.5))
        return used & ~np.eye(tree.size, dtype=bool)

    def _above(self, transition: np.ndarray, threshold: float) -> np.ndarray:
        if not 0 <= threshold <= 1:
            raise InputError(f"threshold must be a probability from 0 to 1, not {threshold}.")
        return (transition > threshold) & self._possible_edges

    def edges(
        self, threshold: float = THRESHOLD, by: By = None, probability: float = 0.9, data: Any = None
    ) -> pl.DataFrame:
        """source, source_name, target, target_name, probability: changes of topic that the model has above `threshold`.

        Then come `counted`, which is the `count` of such replies out `of` all those to `source`, and the other columns
        of `summary`. With `by` and `data`, as in `Fit.prevalence`, every edge is counted in each cell.
        """
        check_probability(probability)
        tree, (cells, nodes) = self.tree, self._nodes(by, data)
        sources, targets = np.nonzero(self._above(tree.transition, threshold))
        if len(cells) * tree.size**2 > _MAX_CELLS:
            raise InputError(
                f"{len(cells):,} cells are too many for a network each. Split by a coarser column."
            )
        found = flow_intervals.transitions(self._tallies, nodes, probability)
        edge, cell = np.indices((len(sources), len(cells))).reshape(2, -1)
        source, target = sources[edge], targets[edge]
        row, (share, low, high) = cell * tree.size + source, found.share
        arrays = share, found.shuffled, found.hits.round(1), low, high, *found.excess
        numbers = [array[row, target] for array in arrays]
        numbers.insert(3, found.total[row].round(1))
        frame = pl.DataFrame(
            {"source": source, "source_name": tree.naming.of(source)}
            | {"target": target, "target_name": tree.naming.of(target)}
            | cells.columns(cell)
            | {"probability": tree.transition[source, target]}
            | dict(zip(("counted", *NUMBERS[1:]), numbers))
            | {"thin": found.thin[row]}
        )
        return frame.fill_nan(None).sort("probability", descending=True, maintain_order=True)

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
        for topic in tree.naming.shown.tolist():
            about = {"messages": tree.sizes, "root": tree.initial, "stay": tree.transition.diagonal()}
            graph.add_node(
                topic,
                label=f"{topic} {tree.naming.names[topic]}",
                **{k: float(v[topic]) for k, v in about.items()},
            )
        edges = self.edges(threshold).drop("source_name", "target_name").rename({"probability": "weight"})
        for edge in edges.fill_null(0).iter_rows(named=True):
            graph.add_edge(edge.pop("source"), edge.pop("target"), **edge)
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
            "profiles": self.group_profiles,
        }

    def word_strength(self, n: int = 10) -> pl.DataFrame:
        """topic, name, rank, word, strength, probability: p(topic | word) and p(word | topic).

        The `n` words of each topic with the greatest product of the two: strength alone favours the rarest.
        """
        check_counts(n=n)
        table, names = self.tree.word_table, self.tree.naming
        strength = words.strength(table, self.tree.sizes)
        row, rank, word = ranked((strength * table)[names.shown], n)
        topic = names.shown[row]
        return pl.DataFrame(
            {
                "topic": topic,
                "name": names.of(topic),
                "rank": rank,
                "word": pl.Series(self.tree.vocabulary[word].tolist(), dtype=pl.String),
                "strength": strength[topic, word],
                "probability": table[topic, word],
            }
        )

    def conversation(self, thread_id: str | None = None) -> pl.DataFrame:
        """id, parent_id, depth, author, topic, name, confidence, strong_words, related_words, text.

        In reading order. By default, of a short thread that changes its topic.
        """
        chosen = self.annotator.example() if thread_id is None else thread_id
        return self.tree.naming.added_to(self.annotator.conversation(chosen))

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

    def group_profiles(self) -> pl.DataFrame:
        """group, evidence, users, messages, median_messages, posts, keep_topic, more_of, less_of, changes, members.

        `posts` is the share of a group's messages that open a thread. `more_of`, `less_of` and `changes` name the
        topics, and the changes of topic, that most set it apart. Without evidence of groups, nothing is described.
        """
        self._need_messages()
        found, frame = (
            self.group_recurrence,
            group_profiles.profiles(self.tree, self._tallies[0], self._named_groups()),
        )
        described = pl.when(found.evidence is not Evidence.NONE).then(pl.exclude("group", "users"))
        return frame.select("group", pl.lit(str(found.evidence)).alias("evidence"), "users", described)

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
            transition, shuffled = author_transition, moved(author_transition, transition, shuffled)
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
        own = np.tensordot(groups.mean(axis=0) if index is None else groups[index], stack, 1)
        return self.tree.merged(self.tree.merged_rows(words.normalised(own)))

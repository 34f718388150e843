"""Which topics come back in another run, and which of those are worth reading."""

from collections.abc import Sequence
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
import polars as pl

from ppl_models.analysis import assignments, matching
from ppl_models.analysis.matching import MIN_SIMILARITY
from ppl_models.analysis.naming import naming
from ppl_models.analysis.topics import topic_word
from ppl_models.analysis.words import count_matrix, in_use
from ppl_models.diagnostics import quality
from ppl_models.diagnostics.columns import table
from ppl_models.diagnostics.statuses import Flaw
from ppl_models.diagnostics.wording import run_noun
from ppl_models.errors import InputError
from ppl_models.ranking import top
from ppl_models.record.record import Record, fields_with_topics

_TOP_WORDS, _SHOWN_WORDS = 10, 5
_TWIN_SIMILARITY = 0.95
_MAX_CONCENTRATION = 0.5
_OWNERS = {Flaw.ONE_THREAD: "thread", Flaw.ONE_AUTHOR: "author"}


class Leaders(NamedTuple):
    """By topic: the thread or author with most of its words, their share, and whether that is too much."""

    names: list[Any]
    shares: np.ndarray
    dominant: np.ndarray


class Topics:
    """Of a fit with topics over words. Raises `InputError` if their table needs a model that is missing.

    The chains of `reruns`, which are the same fit under other seeds, count as further chains of its own.
    """

    def __init__(self, fit: Record, reruns: Sequence[Record] = ()) -> None:
        self.fit, self.skipped, self._has_reruns = fit, list[str](), bool(reruns)
        fields, chains = fields_with_topics(fit), range(fit.num_chains)
        runs = [(one, chain) for one in (fit, *reruns) for chain in range(one.num_chains)]
        profiles = [matching.profiles(one, [[field] for field in fields], chain) for one, chain in runs]
        # (run, topic of the best chain, topic of that run)
        self._cosines = np.array(
            [matching.similarities(profiles[fit.best_chain], other) for other in profiles]
        )
        words, tables = getattr(fit.corpus, fields[0]), [topic_word(fit, fields[0], c).values for c in chains]
        bags = count_matrix(words.message, words.id, (len(fit.corpus.messages), words.vocab_size))
        self._top = [top(one, _TOP_WORDS) for one in tables]
        self._npmi = quality.npmi(np.vstack(self._top), bags).reshape(fit.num_chains, -1)
        self._exclusivity = np.array([quality.exclusivity(*pair) for pair in zip(self._top, tables)])
        self._vocabulary = words.vocabulary
        tokens = np.array([_topic_tokens(*run) for run in runs])
        self._sizes = tokens / np.maximum(tokens.sum(axis=1, keepdims=True), 1e-300)
        self._used = np.array([in_use(fit, sizes) for sizes in tokens])
        self.sizes, self.in_use = self._sizes[fit.best_chain], self._used[fit.best_chain]

    def by_chain(self) -> dict[str, list[float]]:
        """Headline quantities, of the topics in use."""
        means = {"mean NPMI": self._npmi, "mean exclusivity": self._exclusivity}
        used, sizes = self._used[: self.fit.num_chains], self._sizes[: self.fit.num_chains]
        counted = used | ~used.any(axis=1, keepdims=True)
        return {
            "topics in use": used.sum(axis=1).tolist(),
            "largest topic's size": sizes.max(axis=1).tolist(),
            **{name: np.mean(values, axis=1, where=counted).tolist() for name, values in means.items()},
        }

    @cached_property
    def _partners(self) -> np.ndarray:
        """(run, topic). Matched afresh, since a model that tells its topics apart leaves its chains unaligned."""
        return np.array(
            [matching.paired(cosines * used)[1] for cosines, used in zip(self._cosines, self._used)]
        )

    @cached_property
    def _similarities(self) -> np.ndarray:
        """(witness, topic): in each other run, or else in the search's finalists. There may be no witness."""
        if len(self._cosines) > 1:
            cosines = self._cosines * self._used[:, None]
            matched = np.take_along_axis(cosines, self._partners[..., None], 2)
            return np.delete(matched[..., 0], self.fit.best_chain, axis=0)
        found, schema = self.fit.chain().recurrence, self.fit.schema
        searched = [found[name] for name in schema.labels["topic"].latents if name in found]
        # Where a second latent picks rows too, finalists with the same rows may still group them into other topics.
        crossed = {site for dim, labels in schema.labels.items() if dim != "topic" for site, _ in labels.axes}
        is_plain = crossed.isdisjoint(emission.source for emission in schema.topics.values())
        return np.reshape(searched[:1] if is_plain else [], (-1, self.fit.num_topics))

    @property
    def witnesses(self) -> str:
        if len(self._cosines) == 1:
            return "both of the search's independent finalists"
        return "the other runs of this model" if self._has_reruns else f"the other {run_noun(self.fit)}s"

    @cached_property
    def recurs(self) -> np.ndarray | None:
        """Whether each topic is in use, and at least half of the witnesses have it. None if there is no witness."""
        if not len(self._similarities):
            return None
        return ((self._similarities >= MIN_SIMILARITY).mean(axis=0) >= 0.5) & self._used[self.fit.best_chain]

    @cached_property
    def shared(self) -> list[np.ndarray]:
        """For each of the fit's chains, the recurring topics that it has under the best chain's numbers."""
        return [
            (one.diagonal() >= MIN_SIMILARITY) & self.recurs for one in self._cosines[: self.fit.num_chains]
        ]

    @cached_property
    def _flaws(self) -> list[list[Flaw]]:
        used, numbers = self._used[self.fit.best_chain], np.arange(self.fit.num_topics)
        marks = {} if self.recurs is None else {Flaw.DOES_NOT_RECUR: ~self.recurs}
        marks |= {Flaw.COPY: self._originals != numbers} | {
            f: one.dominant for f, one in self.leaders.items()
        }
        return [
            [flaw for flaw, mark in marks.items() if mark[k]] if used[k] else [Flaw.UNUSED] for k in numbers
        ]

    def having(self, flaw: Flaw) -> list[int]:
        return [topic for topic, flaws in enumerate(self._flaws) if flaw in flaws]

    @property
    def unflawed(self) -> list[int]:
        return [topic for topic, flaws in enumerate(self._flaws) if not flaws]

    @cached_property
    def _originals(self) -> np.ndarray:
        """For each topic, the largest that is nearly the same, which may be itself."""
        alike = (self._cosines[self.fit.best_chain] > _TWIN_SIMILARITY) | np.eye(
            self.fit.num_topics, dtype=bool
        )
        return np.where(alike, self.sizes, -1).argmax(axis=1)

    def table(self) -> pl.DataFrame:
        best, rows = self.fit.best_chain, []
        for topic, flaws in enumerate(self._flaws):
            notes = (f"{flaw} of {self._originals[topic]}" if flaw is Flaw.COPY else flaw for flaw in flaws)
            row = {
                "topic": topic,
                "name": naming(self.fit).names[topic],
                "words": " ".join(self._vocabulary[word] for word in self._top[best][topic, :_SHOWN_WORDS]),
                "size": self.sizes[topic],
                "npmi": self._npmi[best, topic],
                "exclusivity": self._exclusivity[best, topic],
                "trusted": False if flaws else None if self.recurs is None else True,
                "note": ", ".join(notes) or None,
            }
            rows.append(row if Flaw.UNUSED in flaws else row | self._recurrence(topic) | self._owners(topic))
        return table("topics", rows)

    def _recurrence(self, topic: int) -> dict[str, Any]:
        if self.recurs is None:
            return {}
        similarities = self._similarities[:, topic]
        row = {"recurs": bool(self.recurs[topic]), "similarity": float(np.median(similarities))}
        if len(self._cosines) == 1:
            return row
        matched = np.delete(np.take_along_axis(self._sizes, self._partners, 1)[:, topic], self.fit.best_chain)
        if not len(found := matched[similarities >= MIN_SIMILARITY]):
            return row | {"found_in": 0}
        sizes = [self.sizes[topic], *found]
        return row | {"found_in": len(found), "size_low": min(sizes), "size_high": max(sizes)}

    def _owners(self, topic: int) -> dict[str, Any]:
        row: dict[str, Any] = {}
        for flaw, leaders in self.leaders.items():
            row |= {
                f"top_{_OWNERS[flaw]}": leaders.names[topic],
                f"{_OWNERS[flaw]}_share": leaders.shares[topic],
            }
        return row

    @cached_property
    def leaders(self) -> dict[Flaw, Leaders]:
        corpus = self.fit.corpus
        try:
            tokens = assignments.topics_by_message(self.fit, self.fit.best_chain)
        except InputError:
            self.skipped.append(
                f"Not checked: who holds each topic's words needs the function {self.fit.name!r}."
            )
            return {}
        messages = corpus.messages
        owners: dict[Flaw, Any] = {
            Flaw.ONE_THREAD: (messages.thread, np.arange(len(messages)), corpus.thread_ids),
            Flaw.ONE_AUTHOR: (messages.author, np.flatnonzero(messages.known), corpus.authors),
        }
        return {flaw: _leaders(tokens, *owner) for flaw, owner in owners.items() if len(owner[1])}


def shared_topics(fit: Record, topics: Topics | None) -> Sequence[np.ndarray | None]:
    """`Topics.shared`, or None for each chain if nothing shows which topics recur."""
    return [None] * fit.num_chains if topics is None or topics.recurs is None else topics.shared


def _topic_tokens(fit: Record, chain: int) -> np.ndarray:
    tokens = assignments.topic_tokens(fit, fit.chains[chain].usage)
    return assignments.topics_by_message(fit, chain).sum(axis=0) if tokens is None else tokens


def _leaders(tokens: np.ndarray, owner: np.ndarray, counted: np.ndarray, names: list[Any]) -> Leaders:
    """`tokens` is (message, topic), of which only the messages `counted` go to their `owner`."""
    held = count_matrix(owner[counted], counted, (len(names), len(tokens))) @ tokens
    leaders, shares = held.argmax(axis=0), held.max(axis=0) / np.maximum(tokens.sum(axis=0), 1e-30)
    # Whoever wrote most of the corpus may also hold most of a topic.
    usual = held.sum(axis=1)[leaders] / tokens.sum()
    dominant = shares > np.maximum(_MAX_CONCENTRATION, 2 * usual)
    return Leaders([names[at] if share else None for at, share in zip(leaders, shares)], shares, dominant)

"""One split and one scorer for every library: held-out perplexity by document completion."""

import argparse
import logging
import os
import time
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple, Self

import jax
import numpy as np
from scipy import sparse

import ppl_models as ppl
from ppl_models.examples import skeleton

ALPHA, ETA = 0.1, 0.01


def add_corpus_options(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("file", nargs="?", metavar="FILE", help="messages; by default a simulated forum")
    parser.add_argument("--threads", type=int, metavar="N", help="use only the latest N threads")


def messages(args: argparse.Namespace) -> Any:
    logging.getLogger("ppl_models").setLevel(logging.ERROR)
    if args.file:
        table = ppl.read(args.file)
        return ppl.split(table, args.threads)[1] if args.threads else table
    words = ["good", "bad", *("".join("bcdfghjklm"[int(d)] + "a" for d in f"{n:04}") for n in range(5000))]
    shape = skeleton(
        np.array(words), np.array([f"user{n}" for n in range(500)]), args.threads or 2000, (2, 12), (10, 60)
    )
    return ppl.simulate(ppl.zoo.lda, shape, eta=0.05).table


class Point(NamedTuple):
    passes: int
    seconds: float
    perplexity: float


@dataclass
class Task:
    """Threads or messages as documents, with the latest tenth held out."""

    train: ppl.Corpus
    test: ppl.Corpus

    @classmethod
    def of(cls, args: argparse.Namespace, by: str = "thread") -> Self:
        train, test = ppl.split(messages(args))
        if by == "message":
            train, test = (part.select("title", "text") for part in (train, test))
        corpus = ppl.Corpus.from_messages(train)
        return cls(corpus, corpus.encoder.encode(test))

    def __str__(self) -> str:
        words = self.train.words
        return f"{len(words):,} tokens, {self.train.num_threads:,} documents, {words.vocab_size:,} words"

    @cached_property
    def word_ids(self) -> list[np.ndarray]:
        words = self.train.words
        return np.split(words.id, np.searchsorted(words.thread, np.arange(1, self.train.num_threads)))

    @cached_property
    def documents(self) -> list[list[str]]:
        vocabulary = np.array(self.train.words.vocabulary, object)
        return [vocabulary[ids].tolist() for ids in self.word_ids]

    @cached_property
    def halves(self) -> list[sparse.coo_array]:
        """Of the test documents' words: those that are seen, and those that are scored."""
        hidden = self.test.words.hidden(0)
        return [bags(self.test, mask).tocoo() for mask in (~hidden, hidden)]

    def shares(self, table: np.ndarray) -> np.ndarray:
        """Each test document's topic shares under (word, topic), by 50 EM steps on its seen words."""
        seen = self.halves[0]
        shares, rows = (
            np.full((seen.shape[0], table.shape[1]), 1 / table.shape[1], np.float32),
            table[seen.col],
        )
        for _ in range(50):
            ratio = seen.data / np.einsum("ik,ik->i", shares[seen.row], rows)
            shares = shares * (sparse.csr_array((ratio, seen.coords), seen.shape) @ table) + ALPHA
            shares /= shares.sum(axis=1, keepdims=True)
        return shares

    def perplexity(self, topic_word: np.ndarray) -> float:
        table, hidden = np.asarray(topic_word, np.float32).T, self.halves[1]
        table = np.ascontiguousarray(table / table.sum(axis=0))
        logs = np.log(np.einsum("ik,ik->i", self.shares(table)[hidden.row], table[hidden.col]), dtype=float)
        return float(np.exp(-(hidden.data @ logs) / hidden.data.sum()))

    def ours(self, model: Callable[..., None], **options: Any) -> tuple[float, float]:
        """The seconds from the corpus to the topics with no kernel cached, and the perplexity."""
        os.environ["PPL_MODELS_CACHE"] = ""
        fit = ppl.fit
        jax.clear_caches()
        began = time.perf_counter()
        fitted = fit(model, self.train, progress=False, **options)
        table = fitted.topic_word().values[
            : fitted.num_topics_in_use if fitted.schema.learns_num_topics else None
        ]
        return time.perf_counter() - began, self.perplexity(table)


def bags(corpus: ppl.Corpus, mask: Any = slice(None)) -> sparse.csr_array:
    words = corpus.words
    places = (words.thread[mask], words.id[mask])
    return sparse.csr_array(
        (np.ones(len(places[0]), np.float32), places), (corpus.num_threads, words.vocab_size)
    )

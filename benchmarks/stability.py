"""Do the same topics come back under another seed, other ids and another order of the threads?

Agreement is the share of the one-to-one matched topics of two fits whose cosine is at least 0.9, once the corpus's
word frequencies are subtracted from both. It is averaged over all pairs of fits.
"""

import argparse
import itertools
import time
from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import numpy as np
import polars as pl

import ppl_models as ppl
from benchmarks import peers
from benchmarks.completion import Task, add_corpus_options, messages
from ppl_models.analysis import matching

_SAME = 0.9


class Run(NamedTuple):
    topics: matching.Profile
    perplexity: float
    seconds: float


def reshuffled(table: pl.DataFrame, seed: int, drop: float) -> pl.DataFrame:
    """With the threads in another order and under other ids, less a random share of them."""
    rng, threads = np.random.default_rng(seed), table["thread_id"].unique(maintain_order=True)
    kept = threads[rng.permutation(len(threads))[: round(len(threads) * (1 - drop))]]
    ordered = kept.to_frame().join(table, on="thread_id", maintain_order="left_right")
    return ordered.with_columns(pl.col("id", "parent_id", "thread_id") + f"-{seed}")


def _run(task: Task, field: str, table: np.ndarray, seconds: float, perplexity: float) -> Run:
    words = getattr(task.train, field)
    offsets = table / table.sum(axis=1, keepdims=True) - np.bincount(words.id) / len(words)
    places = {word: place for place, word in enumerate(words.vocabulary)}
    directions = offsets / np.linalg.norm(offsets, axis=1, keepdims=True)
    return Run(matching.Profile(places, directions, len(words)), perplexity, seconds)


def ours(args: argparse.Namespace, search: bool, task: Task, seed: int) -> Run:
    """LDA is scored as the peers are, from its topics alone. CommentLDA's topics are those of the comments."""
    began = time.perf_counter()
    fit = ppl.fit(args.model, task.train, num_topics=args.topics, seed=seed, search=search, progress=False)
    seconds, field = time.perf_counter() - began, fit.schema.fields[-1]
    table = fit.topic_word(field).values
    return _run(
        task,
        field,
        table,
        seconds,
        task.perplexity(table) if args.model == "lda" else fit.perplexity(task.test),
    )


def peer(topics: Callable[..., tuple[np.ndarray, float]], num_topics: int, task: Task, seed: int) -> Run:
    table, seconds = topics(task, num_topics, seed=seed + 1)
    return _run(task, "words", table, seconds, task.perplexity(table))


def agreement(runs: list[Run]) -> float:
    cosines = [
        matching.similarities([one.topics], [other.topics]) for one, other in itertools.combinations(runs, 2)
    ]
    return float(np.mean([table[matching.paired(table)] >= _SAME for table in cosines]))


def main(argv: list[str]) -> int:
    parser = argparse.ArgumentParser(prog="python -m benchmarks stability", description=__doc__)
    add_corpus_options(parser)
    parser.add_argument("--model", default="lda", metavar="M")
    parser.add_argument("--topics", type=int, default=15, metavar="K")
    parser.add_argument("--seeds", type=int, default=3, metavar="N", help="fits of each library (default: 3)")
    parser.add_argument(
        "--quick", type=int, default=8, metavar="N", help="fits with search=False (default: 8)"
    )
    parser.add_argument(
        "--drop", type=float, default=0, metavar="SHARE", help="of the threads, others in each fit"
    )
    parser.add_argument(
        "--peer", action="append", choices=list(peers.TOPICS), default=[], help="LDA, 1,000 sweeps"
    )
    args = parser.parse_args(argv)
    train, test = ppl.split(messages(args))

    def task(seed: int) -> Task:
        corpus = ppl.Corpus.from_messages(reshuffled(train, seed, args.drop))
        return Task(corpus, corpus.encoder.encode(test))

    libraries = {
        "ppl-models": (partial(ours, args, True), args.seeds),
        "ppl-models, search=False": (partial(ours, args, False), args.quick),
        **{name: (partial(peer, peers.TOPICS[name], args.topics), args.seeds) for name in args.peer},
    }
    print(f"{args.model}, K={args.topics}: {task(0)}", flush=True)
    for name, (fit, count) in libraries.items():
        if runs := [fit(task(seed), seed) for seed in range(count)]:
            agreed = f"agreement {agreement(runs):.0%}; " if count > 1 else ""
            perplexities = ", ".join(f"{run.perplexity:.0f}" for run in runs)
            print(f"{name}: {agreed}perplexity {perplexities}; first fit {runs[0].seconds:.1f} s", flush=True)
    return 0

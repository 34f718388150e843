"""How time and memory grow with the data, the topics and the vocabulary, on made-up corpora.

Each case runs in a process of its own, without the compilation cache, for a few sweeps after the quick start.
"""

import argparse
import multiprocessing
import os
import time
from concurrent.futures import ProcessPoolExecutor
from typing import Any, NamedTuple

import numpy as np
import polars as pl

import ppl_models as ppl
from benchmarks.measuring import peak_gigabytes
from ppl_inference.sampling.plan import RULES
from ppl_models.corpus.tokens import joined

_SWEEPS = 7


class Case(NamedTuple):
    model: str
    topics: int
    tokens: int
    messages: int
    threads: int
    words: int = 20_000
    authors: int = 5_000


CASES = {
    "base": Case("lda", 15, 300_000, 15_000, 1_000),
    "tenfold": Case("lda", 15, 3_000_000, 150_000, 10_000),
    "two-topics": Case("lda", 2, 300_000, 15_000, 1_000),
    "many-topics": Case("lda", 500, 300_000, 15_000, 1_000),
    "short-texts": Case("lda", 15, 300_000, 15_000, 15_000),
    "many-words": Case("lda", 15, 3_000_000, 150_000, 10_000, words=200_000),
    "large-blog": Case("comment_lda", 15, 8_600_000, 430_000, 2_000, words=58_000, authors=17_000),
    "large-flow": Case("topic_flow", 30, 10_000_000, 700_000, 35_000),
}


class _Mark(NamedTuple):
    times: list[float]
    sites: tuple[str, ...] = ()
    description: str = "notes the time"

    def __call__(self, sweep: Any) -> None:
        self.times.append(time.perf_counter())


def _corpus(case: Case) -> ppl.Corpus:
    """Words follow Zipf's law, with the commonest ones shifted from thread to thread."""
    rng, number = np.random.default_rng(0), np.arange(case.messages)
    thread = number * case.threads // case.messages
    post = np.searchsorted(thread, thread)
    parent = post + (rng.random(case.messages) * (number - post)).astype(int)
    message = np.sort(rng.integers(case.messages, size=case.tokens, dtype=np.int32))
    word = (case.words ** rng.random(case.tokens, np.float32)).astype(np.int32)
    word = (word + (thread % 20 * 100).astype(np.int32)[message]) % case.words
    strings = ["".join("bcdfghjklm"[int(digit)] for digit in f"{n:06}") for n in range(case.words)]
    table = pl.DataFrame(
        {"id": number, "parent_id": parent, "author": rng.integers(case.authors, size=len(number))}
    )
    table = table.with_columns(
        pl.when(pl.col("parent_id") < pl.col("id")).then("parent_id"),
        text=joined(word, message, strings, len(number)),
    )
    return ppl.Corpus.from_messages(table.cast(pl.String), min_count=1)


def _one(name: str) -> str:
    os.environ["PPL_MODELS_CACHE"] = ""
    case: Any = CASES[name]
    corpus, fit = _corpus(case), ppl.fit
    marks: list[float] = []

    def clock(graph: Any, name: str, directives: Any) -> Any:
        """A rule that leaves the plan as it is, and notes the time in each sweep."""
        own = next(filter(None, (rule(graph, name, directives) for rule in RULES)))
        return [*own, _Mark(marks)] if name == next(iter(graph.latents)) else own

    began = time.perf_counter()
    fit(
        case.model,
        corpus,
        num_topics=case.topics,
        search=False,
        num_warmup=0,
        num_draws=_SWEEPS,
        rules=[clock],
    )
    start = marks[1] - began
    sizes = f"{len(corpus.words):,} | {corpus.num_threads:,} | {corpus.words.vocab_size:,}"
    sweep = f"{np.median(np.diff(marks[1:])) * 1000:,.0f} ms"
    return (
        f"| `{case.model}` | {case.topics} | {sizes} | {start:.0f} s | {sweep} | {peak_gigabytes():.1f} GB |"
    )


def main(argv: list[str]) -> int:
    parser = argparse.ArgumentParser(prog="python -m benchmarks scale", description=__doc__)
    parser.add_argument("cases", nargs="*", metavar="CASE", help=f"of {', '.join(CASES)}; default: all")
    names = parser.parse_args(argv).cases or list(CASES)
    print("| model | K | tokens | threads | words | warm-up | a sweep | peak memory |", flush=True)
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn"), max_tasks_per_child=1) as pool:
        for row in pool.map(_one, names):
            print(row, flush=True)
    return 0

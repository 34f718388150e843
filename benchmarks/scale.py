"""How time and memory grow with the data, the topics and the vocabulary, on made-up corpora.

Each case runs in a process of its own, without the compilation cache, for a few sweeps after the quick start.
`--memory` and `--processes` run the `fit` command instead, on a real corpus that is enlarged.
"""

import argparse
import multiprocessing
import os
import socket
import subprocess
import sys
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import polars as pl
from pyarrow.parquet import ParquetWriter

import ppl_models as ppl
from benchmarks.measuring import command, peak_gigabytes
from ppl_inference.sampling.plan import RULES
from ppl_models.corpus.arrays import grouped
from ppl_models.corpus.tokens import joined

_SWEEPS = 7
# With these, r/college becomes 3.5 million messages of 100 million tokens.
_COPIES, _LONGER = 20, 1.72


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


def enlarge(source: Path, path: Path, copies: int, longer: float) -> None:
    """Copies with new ids and authors. Texts are drawn from their thread's words, or all would be repeated texts."""
    table = ppl.read(source).sort("thread_id", maintain_order=True)
    lists, thread = table["text"].str.split(" "), table["thread_id"].rle_id().to_numpy()
    words, lengths = lists.explode(), lists.list.len().to_numpy()
    sizes = np.bincount(thread, lengths).astype(int)
    row = np.repeat(np.arange(len(table), dtype=np.int32), np.ceil(lengths * longer).astype(int))
    first, size, rng = (np.cumsum(sizes) - sizes)[thread][row], sizes[thread][row], np.random.default_rng(0)
    with ParquetWriter(path, table.to_arrow().schema) as writer:
        for copy in range(copies):
            text = grouped(words[first + rng.integers(size)], row, len(table)).list.join(" ")
            renamed = pl.col("id", "parent_id", "thread_id", "author") + f"x{copy}"
            writer.write_table(table.with_columns(renamed, text=text).to_arrow())


def _pool() -> ProcessPoolExecutor:
    return ProcessPoolExecutor(1, multiprocessing.get_context("spawn"), max_tasks_per_child=1)


def _enlarged(source: Path, folder: Path, copies: int, longer: float) -> Path:
    """In a process of its own, since a child's peak is counted from the size of its parent."""
    with _pool() as pool:
        pool.submit(enlarge, source, folder / "messages.parquet", copies, longer).result()
    return folder / "messages.parquet"


def _memory(source: Path, folder: Path, copies: int) -> None:
    messages = _enlarged(source, folder, copies, _LONGER)
    seconds, peak = command("fit", messages, "--method", "em", "--out", folder / "fit.nc")
    sizes = ppl.load(folder / "fit.nc").corpus.sizes()
    print("| messages | tokens | from the file to a saved EM fit | peak memory |")
    print(
        f"| {sizes['threads'] + sizes['replies']:,} | {sizes['tokens']:,} | {seconds:.0f} s | {peak:.1f} GB |"
    )


def _on_cores(line: list[str], count: int) -> tuple[float, list[Any]]:
    """The seconds that a command takes on so many processes with a core each, and what each of them used."""
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        together = ["--coordinator", f"127.0.0.1:{probe.getsockname()[1]}", "--processes", str(count)]
    cores, began = sorted(os.sched_getaffinity(0)), time.perf_counter()
    processes = [
        subprocess.Popen(
            [
                "taskset",
                "-c",
                str(cores[index]),
                *line,
                *([*together, "--process-index", str(index)] * (count > 1)),
            ],
            stdout=subprocess.DEVNULL,
            env=os.environ | {"PPL_MODELS_CACHE": ""},
        )
        for index in range(count)
    ]
    usages = []
    for process in processes:
        _, status, usage = os.wait4(process.pid, 0)
        process.returncode = os.waitstatus_to_exitcode(status)
        if process.returncode:
            raise subprocess.CalledProcessError(process.returncode, line)
        usages.append(usage)
    return time.perf_counter() - began, usages


def _processes(source: Path, folder: Path, copies: int, options: list[str]) -> None:
    """Neither run has the compilation cache. Linux only."""
    messages, out, times = _enlarged(source, folder, copies, 1), folder / "fit.nc", []
    line = [str(Path(sys.executable).with_name("ppl-models")), "fit", str(messages), *options]
    print("| processes | time | times as fast | CPU time of each | peak memory of each | mean log joint |")
    for count in (1, 2):
        seconds, usages = _on_cores([*line, "--out", str(out)], count)
        times.append(seconds)
        cpu = ", ".join(f"{usage.ru_utime + usage.ru_stime:.0f} s" for usage in usages)
        peaks = ", ".join(f"{peak_gigabytes(usage):.1f} GB" for usage in usages)
        with _pool() as pool:
            score = pool.submit(_score, out).result()
        print(
            f"| {count} | {seconds:.0f} s | {times[0] / seconds:.2f} | {cpu} | {peaks} | {score:,.0f} |",
            flush=True,
        )


def _score(path: Path) -> float:
    return ppl.load(path).chain().score


def main(argv: list[str]) -> int:
    parser = argparse.ArgumentParser(prog="python -m benchmarks scale", description=__doc__)
    parser.add_argument("cases", nargs="*", metavar="CASE", help=f"of {', '.join(CASES)}; default: all")
    parser.add_argument(
        "--memory", type=Path, metavar="FILE", help="the peak of an EM fit to copies of these messages"
    )
    parser.add_argument(
        "--processes", type=Path, metavar="FILE", help="two processes against one, on such copies"
    )
    parser.add_argument("--copies", type=int, help=f"default: {_COPIES} for --memory, and 4 for --processes")
    parser.add_argument("--draws", type=int, default=1000, help="for --processes (default: 1000)")
    parser.add_argument("--search", action="store_true", help="for --processes; it takes some minutes more")
    args = parser.parse_args(argv)
    with tempfile.TemporaryDirectory() as folder:
        if args.memory:
            _memory(args.memory, Path(folder), args.copies or _COPIES)
        if args.processes:
            options = ["--draws", str(args.draws), *([] if args.search else ["--no-search"])]
            _processes(args.processes, Path(folder), args.copies or 4, options)
    if args.cases or not (args.memory or args.processes):
        print("| model | K | tokens | threads | words | warm-up | a sweep | peak memory |", flush=True)
        with _pool() as pool:
            for row in pool.map(_one, args.cases or list(CASES)):
                print(row, flush=True)
    return 0

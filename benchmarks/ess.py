"""Effective samples a second of LDA's log joint and topic sizes, against tomotopy on two workers.

On real text it takes a small corpus and tens of thousands of sweeps to count them. How soon the topics' sizes move
a given distance can be measured on any corpus, so that is compared too.
"""

import argparse
import time

import numpy as np
from numpyro.diagnostics import effective_sample_size

import ppl_models as ppl
from benchmarks import peers
from benchmarks.completion import Task, add_corpus_options

_LAG = 100


def _ours(task: Task, topics: int, sweeps: int, seed: int) -> tuple[float, np.ndarray]:
    warm = ppl.fit(
        ppl.zoo.lda,
        task.train,
        num_topics=topics,
        search=False,
        seed=seed,
        num_warmup=sweeps,
        num_draws=1,
        progress=False,
    )
    began = time.perf_counter()
    chain = warm.sample_more(sweeps, progress=False).chain()
    return time.perf_counter() - began, np.column_stack([chain.scores, chain.usage_traces["beta"]])[1:]


def _tomotopy(task: Task, topics: int, sweeps: int, seed: int) -> tuple[float, np.ndarray]:
    """Single sweeps are slower than a long run, so it is charged the time of its warm-up, which is as long."""
    model = peers.tomotopy_model(topics, seed)
    (warm,) = peers.tomotopy(task, model, step=sweeps, last=sweeps)
    series = []
    for _ in range(sweeps):
        peers.train(model, 1)
        series.append([model.ll_per_word, *model.get_count_by_topics()])
    return warm.seconds, np.array(series)


def _distances(series: np.ndarray) -> np.ndarray:
    """For lags of 1, 2 and so on: the median over topics of the mean squared change of a size, over that size."""
    sizes = series[:, 1:].astype(float)
    changes = [((sizes[lag:] - sizes[:-lag]) ** 2).mean(axis=0) for lag in range(1, len(sizes) // 2)]
    return np.median(changes / np.maximum(sizes.mean(axis=0), 1), axis=1)


def main(argv: list[str]) -> int:
    parser = argparse.ArgumentParser(prog="python -m benchmarks ess", description=__doc__)
    add_corpus_options(parser)
    parser.add_argument("--topics", type=int, default=15, metavar="K")
    parser.add_argument("--sweeps", type=int, default=20_000, help="thrown away, and then as many kept")
    parser.add_argument("--seed", type=int, default=1)
    args = parser.parse_args(argv)
    task = Task.of(args)
    print(f"{task}, K={args.topics}\n| | time | log joint | a second | median topic size | a second |")
    runs = []
    for name, run in (("ppl-models", _ours), ("tomotopy", _tomotopy)):
        seconds, series = run(task, args.topics, args.sweeps, args.seed)
        joint, *sizes = effective_sample_size(series[None].astype(float))
        cells = (f"{ess:.1f} | {ess / seconds:.2f}" for ess in (joint, np.median(sizes)))
        print(f"| {name} | {seconds:.1f} s | {' | '.join(cells)} |", flush=True)
        runs.append((seconds, _distances(series)))
    (seconds, ours), (their_seconds, theirs) = runs
    lag = min(_LAG, len(theirs))
    if len(reached := np.flatnonzero(ours >= theirs[lag - 1]) + 1):
        ratio = lag * their_seconds / (reached[0] * seconds)
        print(
            f"Sizes move as far in {reached[0]} sweeps as in {lag} of tomotopy's, and {ratio:.1f} times as soon."
        )
    else:
        print(f"Sizes never move as far as in {lag} of tomotopy's sweeps.")
    return 0

"""Effective samples a second of LDA's log joint and topic sizes, against tomotopy on two workers."""

import argparse
import time

import numpy as np
from numpyro.diagnostics import effective_sample_size

import ppl_models as ppl
from benchmarks import peers
from benchmarks.completion import Task, add_corpus_options


def _ours(task: Task, topics: int, sweeps: int) -> tuple[float, np.ndarray]:
    warm = ppl.fit(
        ppl.zoo.lda,
        task.train,
        num_topics=topics,
        search=False,
        num_warmup=sweeps,
        num_draws=1,
        progress=False,
    )
    began = time.perf_counter()
    chain = warm.sample_more(sweeps, progress=False).chain()
    return time.perf_counter() - began, np.column_stack([chain.scores, chain.usage_traces["beta"]])[1:]


def _tomotopy(task: Task, topics: int, sweeps: int) -> tuple[float, np.ndarray]:
    """Single sweeps are slower than a long run, so it is charged the time of its warm-up, which is as long."""
    model = peers.tomotopy_model(topics)
    (warm,) = peers.tomotopy(task, model, step=sweeps, last=sweeps)
    series = []
    for _ in range(sweeps):
        peers.train(model, 1)
        series.append([model.ll_per_word, *model.get_count_by_topics()])
    return warm.seconds, np.array(series)


def main(argv: list[str]) -> int:
    parser = argparse.ArgumentParser(prog="python -m benchmarks ess", description=__doc__)
    add_corpus_options(parser)
    parser.add_argument("--topics", type=int, default=15, metavar="K")
    parser.add_argument("--sweeps", type=int, default=2000, help="thrown away, and then as many kept")
    args = parser.parse_args(argv)
    task = Task.of(args)
    print(f"{task}, K={args.topics}\n| | time | log joint | a second | median topic size | a second |")
    for name, run in (("ppl-models", _ours), ("tomotopy", _tomotopy)):
        seconds, series = run(task, args.topics, args.sweeps)
        joint, *sizes = effective_sample_size(series[None].astype(float))
        cells = (f"{ess:.1f} | {ess / seconds:.2f}" for ess in (joint, np.median(sizes)))
        print(f"| {name} | {seconds:.1f} s | {' | '.join(cells)} |", flush=True)
    return 0

"""LDA against tomotopy's 1,000 sweeps on two workers, and against other peers on request."""

import argparse
from pathlib import Path
from typing import Any

import polars as pl

import ppl_models as ppl
from benchmarks import peers
from benchmarks.completion import Task, add_corpus_options

_CLOSE = 1.005


def main(argv: list[str]) -> int:
    parser = argparse.ArgumentParser(prog="python -m benchmarks lda", description=__doc__)
    add_corpus_options(parser)
    parser.add_argument("--topics", type=int, default=15, metavar="K")
    parser.add_argument("--peer", action="append", choices=list(peers.LDA), default=["tomotopy"])
    parser.add_argument("--out", type=Path, default=Path("results"), help="for the curves, as CSV and SVG")
    args = parser.parse_args(argv)
    task = Task.of(args)
    print(
        f"{len(task.train.words):,} tokens, {task.train.words.vocab_size:,} words, K={args.topics}",
        flush=True,
    )

    ours = {
        method: task.ours(ppl.zoo.lda, num_topics=args.topics, method=method) for method in ("em", "gibbs")
    }
    curves = {name: list(peers.LDA[name](task, args.topics)) for name in dict.fromkeys(args.peer)}
    for name, curve in curves.items():
        print(f"{name}, {curve[-1][0]:,} passes: {curve[-1][1]:.1f} s, perplexity {curve[-1][2]:.1f}")
    for method, (seconds, perplexity) in ours.items():
        close = next(
            (f"after {s:.1f} s" for _, s, own in curves["tomotopy"] if own <= _CLOSE * perplexity), "never"
        )
        print(
            f"ours, {method}: {seconds:.1f} s, perplexity {perplexity:.1f}, "
            f"{curves['tomotopy'][-1][1] / seconds:.1f} times faster; tomotopy is within 0.5% {close}"
        )
    rows = [(name, seconds, perplexity) for name, curve in curves.items() for _, seconds, perplexity in curve]
    rows += [(f"ppl-models, {method}", *point) for method, point in ours.items()]
    _save(
        pl.DataFrame(rows, ["library", "seconds", "perplexity"], orient="row"),
        args.out / f"lda-{args.topics}",
    )
    return 0


def _save(table: pl.DataFrame, stem: Path) -> None:
    from matplotlib.figure import Figure

    stem.parent.mkdir(parents=True, exist_ok=True)
    table.write_csv(stem.with_suffix(".csv"))
    figure = Figure((6, 3.6), layout="constrained")
    axes: Any = figure.subplots()
    for (name,), own in table.group_by("library", maintain_order=True):
        axes.plot(own["seconds"], own["perplexity"], ".-" if len(own) > 1 else "D", label=name)
    axes.set(xscale="log", xlabel="seconds", ylabel="held-out perplexity")
    axes.legend(frameon=False)
    figure.savefig(stem.with_suffix(".svg"))

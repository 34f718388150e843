"""`dynamic_topics` beside tomotopy's DTModel: how long that takes to reach our held-out perplexity.

The latest tenth of the threads is held out, and one scorer reads it with each side's topics of the last era.
"""

import argparse
import os
import time
from collections.abc import Iterator

import jax
import numpy as np

import ppl_models as ppl
from benchmarks import peers
from benchmarks.completion import Point, Task, add_corpus_options

_STEP = 20


def _ours(task: Task, args: argparse.Namespace) -> Point:
    """With no kernel cached."""
    os.environ["PPL_MODELS_CACHE"] = ""
    options = {"num_topics": args.topics, "num_eras": args.eras, "method": args.method, "search": args.search}
    fit = ppl.fit
    jax.clear_caches()
    began = time.perf_counter()
    fitted = fit("dynamic_topics", task.train, progress=False, **options)
    table, seconds = fitted.topic_word().values[-1], time.perf_counter() - began
    return Point(len(fitted.chain().scores), seconds, task.perplexity(table))


def _tomotopy(task: Task, args: argparse.Namespace) -> Iterator[Point]:
    import tomotopy

    model = tomotopy.DTModel(k=args.topics, t=args.eras, lr_a=args.rate, seed=1)
    for document, era in zip(task.documents, task.train.eras(args.eras).tolist()):
        if document:
            model.add_doc(document, timepoint=era)
    seconds = 0.0
    for sweeps in range(_STEP, 10**6, _STEP):
        began = time.perf_counter()
        peers.train(model, _STEP)
        seconds += time.perf_counter() - began
        order = np.argsort(task.train.encoder.word_ids(list(model.used_vocabs)))
        table = np.stack([model.get_topic_word_dist(topic, args.eras - 1) for topic in range(args.topics)])
        yield Point(sweeps, seconds, task.perplexity(table[:, order]))


def main(argv: list[str]) -> int:
    parser = argparse.ArgumentParser(prog="python -m benchmarks dynamic", description=__doc__)
    add_corpus_options(parser)
    parser.add_argument("--topics", type=int, default=15, help="default: 15")
    parser.add_argument("--eras", type=int, default=5, help="default: 5")
    parser.add_argument("--method", choices=["gibbs", "em"], default="gibbs")
    parser.add_argument("--search", action=argparse.BooleanOptionalAction, default=True)
    parser.add_argument(
        "--rate", type=float, default=0.1, help="tomotopy's lr_a (default: 0.1; its own 0.01 does worse)"
    )
    parser.add_argument(
        "--patience", type=float, default=2.2, help="stop the peer at this multiple of our time"
    )
    args = parser.parse_args(argv)
    task = Task.of(args)
    ours = _ours(task, args)
    print(
        f"{task}, K={args.topics}, {args.eras} eras\nours: {ours.seconds:.1f} s, perplexity {ours.perplexity:.1f}"
    )
    points = []
    for point in _tomotopy(task, args):
        points.append(point)
        if point.perplexity <= ours.perplexity or point.seconds > args.patience * ours.seconds:
            break
    best = min(points, key=lambda point: np.nan_to_num(point.perplexity, nan=np.inf))
    ratio = f"{'' if best.perplexity <= ours.perplexity else 'over '}{point.seconds / ours.seconds:.1f}"
    print(
        f"tomotopy: {point.seconds:.1f} s, {point.passes} sweeps, best perplexity {best.perplexity:.1f}\nratio: {ratio}"
    )
    return 0

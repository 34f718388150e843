"""Time, peak memory and held-out perplexity of models, and the time of each operation on their fits.

Each model runs in a process of its own, without the compilation cache. Perplexity is over all the words that
the model generates, so it compares only models of the same fields.
"""

import argparse
import multiprocessing
import os
import resource
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from pathlib import Path
from typing import Any

import ppl_models as ppl
from benchmarks.completion import add_corpus_options, messages
from ppl_models.models import resolve


def _timed(call: Callable[[], Any]) -> tuple[Any, float]:
    began = time.perf_counter()
    return call(), time.perf_counter() - began


def peak_gigabytes() -> float:
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / (2**30 if sys.platform == "darwin" else 2**20)


def _one(name: str, args: argparse.Namespace) -> str:
    os.environ["PPL_MODELS_CACHE"] = ""
    model = resolve(name).with_defaults(num_topics=args.topics)
    (train, test), fit_model = ppl.split(messages(args)), ppl.fit
    corpus = ppl.Corpus.from_messages(train)
    fit, seconds = _timed(lambda: fit_model(model, corpus, method=args.method, progress=False))
    peak = peak_gigabytes()
    fields = " and ".join(field.replace("_", " ") for field in fit.schema.fields)
    row = f"| `{name}` | {seconds:.0f} s | {peak:.2f} GB | {fit.perplexity(test):,.0f} | {fields} |"
    return row + _operations(fit, name, train, test, args) if args.operations else row


def _operations(fit: ppl.Fit, name: str, train: Any, test: Any, args: argparse.Namespace) -> str:
    with tempfile.TemporaryDirectory() as folder:
        saved, old, new, page = (
            str(Path(folder, file)) for file in ("fit.nc", "a.parquet", "b.parquet", "r.html")
        )
        train.write_parquet(old)
        test.write_parquet(new)
        fitting = ["fit", old, "--model", name, "--method", args.method, "--out", saved + "2"]
        steps: dict[str, tuple[Callable[[], Any] | None, list[str]]] = {
            "read": (lambda: ppl.Corpus.from_messages(old), ["stats", old]),
            "fit": (None, fitting + ["--topics", str(args.topics)] * fit.model.accepts("num_topics")),
            "save": (lambda: fit.save(saved), []),
            "load and topics": (lambda: ppl.load(saved).topics(), ["topics", saved]),
            "fold in": (lambda: fit.transform(test), ["transform", saved, new]),
            "score": (lambda: fit.score(test), ["score", saved, new]),
            "diagnose": (fit.diagnose, ["diagnose", saved]),
            "report": (lambda: fit.report(page), ["report", saved, "--out", page]),
        }
        if fit.schema.observing("authors"):
            steps["predict"] = (lambda: fit.predict_commenters(test), ["predict", saved, new])
        lines = []
        for step, (call, arguments) in steps.items():
            command = [str(Path(sys.executable).with_name("ppl-models")), *arguments]
            python = f"{_timed(call)[1]:.2f} s" if call else "-"
            run = (
                _timed(partial(subprocess.run, command, check=True, capture_output=True))
                if arguments
                else None
            )
            lines.append(f"\n    {step}: Python {python}, command {f'{run[1]:.2f} s' if run else '-'}")
    return "".join(lines)


def main(argv: list[str]) -> int:
    parser = argparse.ArgumentParser(prog="python -m benchmarks speed", description=__doc__)
    add_corpus_options(parser)
    parser.add_argument("--model", action="append", metavar="M", help="default: the whole zoo")
    parser.add_argument("--topics", type=int, default=15, metavar="K")
    parser.add_argument("--method", choices=("gibbs", "em"), default="gibbs")
    parser.add_argument("--operations", action="store_true", help="also time each operation and command")
    parser.add_argument("--jobs", type=int, default=1, help="models at once")
    args = parser.parse_args(argv)
    print("| model | fit | peak memory | perplexity | of |", flush=True)
    with ProcessPoolExecutor(args.jobs, multiprocessing.get_context("spawn"), max_tasks_per_child=1) as pool:
        rows = {name: pool.submit(_one, name, args) for name in args.model or ppl.zoo.__all__}
        for name, row in rows.items():
            print(f"| `{name}` | {row.exception()} |" if row.exception() else row.result(), flush=True)
    return int(any(row.exception() for row in rows.values()))

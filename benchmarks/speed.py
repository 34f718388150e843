"""The time of every operation of every model, through Python and as a command, with peak memory.

Each model starts with an empty compilation cache. Python goes first, in a process of its own, and the commands
then find its kernels there, as they would on a user's second run. Perplexity is over all the words that the
model generates, so it compares only models of the same fields.
"""

import argparse
import multiprocessing
import os
import tempfile
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl

import ppl_models as ppl
from benchmarks.measuring import command, peak_gigabytes, timed

_OPERATIONS = ("read", "fit", "save", "load", "fold in", "score", "predict", "diagnose", "report")


def _pool(workers: int) -> ProcessPoolExecutor:
    return ProcessPoolExecutor(workers, multiprocessing.get_context("spawn"), max_tasks_per_child=1)


def _write_data(file: str | None, threads: int, folder: Path) -> None:
    """Where the messages lack them, they get two sites, links and random embeddings, for the models that need those."""
    from benchmarks.completion import messages

    table = messages(argparse.Namespace(file=file, threads=threads or None))
    made_up = {
        "site": "site " + (pl.col("thread_id").rank("dense") % 2).cast(pl.String),
        "links": pl.concat_list(pl.col("thread_id").shift(100)).list.drop_nulls(),
        "embedding": pl.Series(np.random.default_rng(0).standard_normal((len(table), 64), np.float32)),
    }
    table = table.with_columns(**{name: column for name, column in made_up.items() if name not in table})
    for name, part in zip(("old", "new"), ppl.split(table)):
        part.write_parquet(folder / f"{name}.parquet")


def _in_python(
    name: str, data: Path, folder: Path, args: argparse.Namespace
) -> tuple[dict[str, float], Any, str]:
    """Seconds by operation, the model's keywords, and the cells that end its row."""
    from ppl_models.models import resolve

    model, new, seconds = resolve(name).with_defaults(num_topics=args.topics), data / "new.parquet", {}
    fit_model, load = ppl.fit, ppl.load  # imported before the clock starts
    corpus, seconds["read"] = timed(lambda: ppl.Corpus.from_messages(data / "old.parquet"))
    fit, seconds["fit"] = timed(
        lambda: fit_model(model, corpus, method=args.method, search=args.search, progress=False)
    )
    perplexity, seconds["score"] = timed(lambda: fit.perplexity(new))
    steps: dict[str, Callable[[], Any]] = {
        "save": lambda: fit.save(folder / "fit.nc"),
        "load": lambda: load(folder / "fit.nc").topics(),
        "fold in": lambda: fit.transform(new),
        "diagnose": fit.diagnose,
        "report": lambda: fit.report(folder / "report.html"),
    }
    if fit.schema.observing("authors"):
        steps["predict"] = lambda: fit.predict_commenters(new)
    seconds |= {step: timed(call)[1] for step, call in steps.items()}
    fields = " and ".join(field.replace("_", " ") for field in fit.schema.fields)
    return seconds, model.keywords, f"{peak_gigabytes():.2f} GB | {perplexity:,.0f} | {fields}"


def _rows(name: str, data: Path, args: argparse.Namespace) -> str:
    with tempfile.TemporaryDirectory() as own, _pool(1) as pool:
        folder, old, new, saved = Path(own), data / "old.parquet", data / "new.parquet", Path(own, "fit.nc")
        os.environ["PPL_MODELS_CACHE"] = str(folder / "cache")
        seconds, keywords, ending = pool.submit(_in_python, name, data, folder, args).result()
        rows = [f"| `{name}` | Python | {_cells(seconds)} | {ending} |"]
        topics = ["--topics", keywords["num_topics"]] if "num_topics" in keywords else []
        how = ["--method", args.method, *topics, *["--no-search"] * (not args.search)]
        lines = {
            "read": ["stats", old],
            "fit": ["fit", old, "--model", name, *how, "--out", saved],
            "load": ["topics", saved],
            "fold in": ["transform", saved, new, "--json"],
            "score": ["score", saved, new, "--json"],
            "predict": ["predict", saved, new, "--json"],
            "diagnose": ["diagnose", saved],
            "report": ["report", saved, "--out", folder / "report.html"],
        }
        if runs := {
            step: command(*line) for step, line in lines.items() if step in seconds and args.commands
        }:
            cells, peak = (
                _cells({step: run[0] for step, run in runs.items()}),
                max(p for _, p in runs.values()),
            )
            rows.append(f"| `{name}` | command | {cells} | {peak:.2f} GB | | |")
    return "\n".join(rows)


def _cells(seconds: dict[str, float]) -> str:
    return " | ".join(f"{seconds[step]:.1f}" if step in seconds else "" for step in _OPERATIONS)


def main(argv: list[str]) -> int:
    parser = argparse.ArgumentParser(prog="python -m benchmarks speed", description=__doc__)
    parser.add_argument("file", nargs="?", metavar="FILE", help="messages; by default a simulated forum")
    parser.add_argument(
        "--threads", type=int, nargs="+", default=[300, 8000], metavar="N", help="sizes; 0 is the whole file"
    )
    parser.add_argument("--model", action="append", metavar="M", help="default: the whole zoo")
    parser.add_argument("--topics", type=int, default=15, metavar="K")
    parser.add_argument("--method", choices=("gibbs", "em"), default="gibbs")
    parser.add_argument("--search", action=argparse.BooleanOptionalAction, default=True)
    parser.add_argument("--commands", action=argparse.BooleanOptionalAction, default=True)
    parser.add_argument("--jobs", type=int, default=1, help="models at once")
    args, failed = parser.parse_args(argv), False
    for threads in args.threads:
        print(f"\n{threads or 'all'} threads, in seconds")
        print(f"| model | through | {' | '.join(_OPERATIONS)} | peak memory | perplexity | of |", flush=True)
        with tempfile.TemporaryDirectory() as data, _pool(args.jobs) as pool:
            pool.submit(_write_data, args.file, threads, Path(data)).result()
            rows = {
                name: pool.submit(_rows, name, Path(data), args) for name in args.model or ppl.zoo.__all__
            }
            for name, row in rows.items():
                print(f"| `{name}` | {row.exception()} |" if row.exception() else row.result(), flush=True)
                failed |= row.exception() is not None
    return int(failed)

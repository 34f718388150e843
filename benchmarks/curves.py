"""Held-out perplexity against time: ours, and the table and figure that set it beside the peers'."""

import itertools
import time
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any
from unittest import mock

import numpy as np
import polars as pl
from matplotlib.figure import Figure

from benchmarks.completion import Point, Task
from ppl_inference.sampling.plan import Plan
from ppl_inference.variational.mean_field import MeanField

_OURS = "ppl-models"
_CLOSE = 1.005
_EVERY = 10


def ours(task: Task, model: Callable[..., None], eta: float, **options: Any) -> dict[str, list[Point]]:
    """Quick fits by each method, with the counts at every tenth pass or sweep, and then the default fit."""
    found = {}
    for method in ("em", "gibbs"):
        found[f"{_OURS}, quick {method}"] = _watched(task, model, eta, method=method, search=False, **options)
    return found | {f"{_OURS}, default": _watched(task, model, eta, **options)[-1:]}


def _watched(task: Task, model: Callable[..., None], eta: float, **options: Any) -> list[Point]:
    seen: list[tuple[int, float, Any]] = []
    numbers, set_counts, run = itertools.count(1), MeanField.set_counts, Plan.run

    def note(counts: Mapping[str, Any]) -> None:
        if (number := next(numbers)) % _EVERY == 0:
            seen.append((number, time.perf_counter(), counts["beta"]))

    def on_pass(field: MeanField, counts: Mapping[str, Any]) -> None:
        set_counts(field, counts)
        note(counts)

    def on_sweep(plan: Plan, sweep: Any) -> None:
        run(plan, sweep)
        note(sweep.counts(["beta"]))

    with mock.patch.object(MeanField, "set_counts", on_pass), mock.patch.object(Plan, "run", on_sweep):
        began, seconds, perplexity = task.ours(model, **options)
    width = task.train.words.vocab_size
    curve = [
        Point(n, at - began, task.perplexity(np.reshape(counts, (-1, width)) + eta)) for n, at, counts in seen
    ]
    return [*curve, Point(next(numbers) - 1, seconds, perplexity)]


def publish(curves: Mapping[str, Sequence[Point]], peer: str, folder: Path, title: str) -> None:
    """Print the comparison with `peer`, save the curves under `title`, and redraw all that the folder holds."""
    for name, curve in curves.items():
        end, best = curve[-1], min(point.perplexity for point in curve)
        line = f"{name}, {end.passes:,} passes: {end.seconds:.1f} s, perplexity {end.perplexity:.1f} (best {best:.1f})"
        if name.startswith(_OURS) and peer in curves:
            close = (
                f"after {p.seconds:.1f} s" for p in curves[peer] if p.perplexity <= _CLOSE * end.perplexity
            )
            line += f"; {curves[peer][-1].seconds / end.seconds:.1f} times as fast as {peer}"
            line += f", which is within 0.5% {next(close, 'never')}"
        print(line)
    folder.mkdir(parents=True, exist_ok=True)
    rows = [(name, *point) for name, curve in curves.items() for point in curve]
    pl.DataFrame(rows, ["library", *Point._fields], orient="row").write_csv(folder / f"{title}.curves.csv")
    draw(folder)


def draw(folder: Path) -> None:
    tables = {path.name.split(".")[0]: pl.read_csv(path) for path in sorted(folder.glob("*.curves.csv"))}
    libraries = pl.concat(tables.values())["library"].unique(maintain_order=True).to_list()
    rows = -(-len(tables) // 2)
    figure = Figure((10, 3.4 * rows), layout="constrained")
    for number, (title, table) in enumerate(tables.items(), 1):
        axes = figure.add_subplot(rows, min(len(tables), 2), number)
        for (name,), own in table.group_by("library", maintain_order=True):
            colour = f"C{libraries.index(name)}"
            axes.plot(own["seconds"], own["perplexity"], "-o", color=colour, markevery=[-1], label=name)
        best, worst = table["perplexity"].min(), max(table.group_by("library").last()["perplexity"])
        axes.set(title=title, xscale="log", xlabel="seconds", ylabel="held-out perplexity")
        axes.set_ylim(0.99 * float(best), 1.05 * worst)  # type: ignore[arg-type]
        axes.legend(frameon=False, fontsize="small")
    figure.savefig(folder / "curves.png", dpi=100)

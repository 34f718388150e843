"""Held-out perplexity against time: our fits, and the table and figure that set them beside the peers' curves."""

from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any

import polars as pl
from matplotlib.figure import Figure

from benchmarks.completion import Point, Task

_OURS = "ppl-models"
_CLOSE = 1.005


def ours(task: Task, model: Callable[..., None], search: bool, **options: Any) -> dict[str, list[Point]]:
    """One point for each quick fit, and with `search` one for the default fit. Each starts with no kernels."""
    ways = {f"quick {method}": {"method": method, "search": False} for method in ("em", "gibbs")}
    ways |= {"default": {}} if search else {}
    return {f"{_OURS}, {name}": [Point(0, *task.ours(model, **how, **options))] for name, how in ways.items()}


def publish(curves: Mapping[str, Sequence[Point]], peer: str, folder: Path, title: str) -> None:
    """Print the comparison with `peer`, save the curves under `title`, and redraw all that the folder holds."""
    for name, curve in curves.items():
        end, best = curve[-1], min(point.perplexity for point in curve)
        line = f"{name}: {end.seconds:.1f} s, perplexity {end.perplexity:.1f} (best {best:.1f})"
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

"""Do the intervals of `contrast` hold on a real corpus? Usage: python -m benchmarks intervals FIT

Random labels have no effect, so about a tenth of the 90% intervals should exclude zero. A planted label is drawn for
each thread with a chance that rises with one topic's share, so that its differences in the whole corpus are known.
"""

import numpy as np
import polars as pl

import ppl_models as ppl

REPEATS = 25


def excluded(table: pl.DataFrame, truth: np.ndarray | float = 0.0) -> float:
    return float(np.mean((table["low"].to_numpy() > truth) | (table["high"].to_numpy() < truth)))


def random_labels(fit: ppl.Fit, key: str, size: int, rng: np.random.Generator) -> float:
    """Two groups of about `size` threads or messages each."""
    ids = fit.corpus.table[key].unique(maintain_order=True)
    chosen = ids[rng.permutation(len(ids))[: 2 * size]]
    labels = chosen.to_frame().with_columns(label=np.arange(len(chosen)) % 2)
    return excluded(fit.contrast("label", 0, data=labels))


def planted_label(fit: ppl.Fit, size: int, rng: np.random.Generator) -> float:
    threads = fit.prevalence("thread_id")
    ids = threads.filter(topic=0)
    shares = threads["share"].to_numpy().reshape(-1, len(ids))
    chance = 0.2 + 0.7 * shares[rng.integers(len(shares))] ** 0.25
    truth = np.average(shares, 1, chance) - np.average(shares, 1, 1 - chance)
    labels = ids.select("thread_id", label=rng.random(len(ids)) < chance)[
        rng.permutation(len(ids))[: 2 * size]
    ]
    return excluded(fit.contrast("label", False, data=labels), truth)


def measure(fit: ppl.Fit) -> pl.DataFrame:
    """labels, size, excluded: the share of intervals that miss the truth."""
    rng, half = np.random.default_rng(0), fit.corpus.num_threads // 2
    rows = [
        (f"random, by {key}", size, np.mean([random_labels(fit, key, size, rng) for _ in range(REPEATS)]))
        for key, sizes in (("thread_id", (10, 30, 300, half)), ("id", (30, 1000, len(fit.corpus.table) // 2)))
        for size in sizes
    ]
    rows += [
        ("planted", n, np.mean([planted_label(fit, n, rng) for _ in range(REPEATS)])) for n in (300, half)
    ]
    return pl.DataFrame(rows, ["labels", "size", "excluded"], orient="row")


def main(argv: list[str]) -> None:
    (path,) = argv
    print(measure(ppl.load(path)))

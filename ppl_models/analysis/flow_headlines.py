"""The headline figures of topic flow, each with its count, its interval, and its excess over shuffled replies."""

from collections.abc import Callable, Iterator, Sequence
from typing import Any

import numpy as np

from ppl_models.analysis import flow_intervals, words
from ppl_models.analysis.flow_intervals import Counts, Nodes
from ppl_models.analysis.tallies import Tally, ratio

type Row = dict[str, Any]

NUMBERS = ("value", "shuffled", "count", "of", "low", "high", "excess", "excess_low", "excess_high")


def shares(tallies: Sequence[Tally], nodes: Nodes, probability: float) -> Iterator[Row]:
    """The figures that are shares of replies, for each cell."""
    for name, count in {"keep_topic": flow_intervals.keeping, "a_b_a": flow_intervals.returning}.items():
        found = count(tallies, nodes, probability)
        (value, low, high), excess = found.share, found.excess
        for cell in range(nodes.num_cells):
            numbers = [array[cell, 1] for array in (value, found.shuffled, found.hits, low, high, *excess)]
            numbers.insert(3, found.total[cell])
            yield {
                "statistic": name,
                "cell": cell,
                "thin": bool(found.thin[cell]),
                **dict(zip(NUMBERS, numbers)),
            }


def of_network(
    tallies: Sequence[Tally],
    tables: Sequence[np.ndarray],
    initial: np.ndarray,
    edges: Callable[[np.ndarray], np.ndarray],
    shown: np.ndarray,
    thread: np.ndarray,
    probability: float,
) -> Iterator[Row]:
    """The figures that compare topics. `edges` marks those of a transition table, of which each tally has one."""
    figures, resamples = [], []
    for tally, table in zip(tallies, tables):
        figures.append(_network_figures(edges(table), initial[shown], tally.sizes[shown], tally.depth[shown]))
        counts = flow_intervals.resampled(tally, thread)
        mean = Counts(*(part.mean(axis=0) for part in counts))
        resamples.append(
            [
                _network_figures(
                    edges(
                        moved(
                            table, words.normalised(mean.pairs), words.normalised(pairs + 1e-9 * mean.pairs)
                        )
                    ),
                    moved(initial, words.normalised(mean.roots), words.normalised(roots))[shown],
                    nodes[shown],
                    ratio(depth, roots)[shown],
                )
                for pairs, nodes, roots, depth in zip(*counts)
            ]
        )
    (real, shuffled), (ours, theirs), size = figures, np.array(resamples, float), len(shown)
    about = {
        "edges": (real[0], size * (size - 1), (0, size * (size - 1))),
        "most_incoming": (real[1], size - 1, (0, size - 1)),
        "root_size_correlation": (size, size, (-1, 1)),
        "root_depth_correlation": (np.isfinite(tallies[0].depth[shown]).sum(), size, (-1, 1)),
    }
    for place, (name, (count, of, bounds)) in enumerate(about.items()):
        margins = (
            flow_intervals.margin(values[:, place], thread.max() + 1, probability)
            for values in (ours, ours - theirs)
        )
        yield _row(name, real[place], shuffled[place], count, of, bounds, *margins)


def of_users(name: str, real: np.ndarray, shuffled: np.ndarray | None, top: float, probability: float) -> Row:
    """The mean of a value for each user, which lies between 0 and `top`. Here the sample is of users."""
    shuffled = np.full(len(real), np.nan) if shuffled is None else shuffled
    margins = (flow_intervals.margin_of_mean(values, probability) for values in (real, real - shuffled))
    return _row(name, real.mean(), shuffled.mean(), real.sum(), len(real), (0, top), *margins)


def _row(
    name: str,
    value: float,
    shuffled: float,
    count: float,
    of: int,
    bounds: tuple[float, float],
    *margins: float,
) -> Row:
    (own, paired), excess = margins, value - shuffled
    low, high = np.clip([value - own, value + own], *bounds)
    numbers = value, shuffled, count, of, low, high, excess, excess - paired, excess + paired
    return {"statistic": name, **dict(zip(NUMBERS, map(float, numbers)))}


def _network_figures(
    edges: np.ndarray, roots: np.ndarray, sizes: np.ndarray, depth: np.ndarray
) -> list[float]:
    return [edges.sum(), edges.sum(axis=0).max(), _correlation(roots, sizes), _correlation(roots, depth)]


def moved(table: np.ndarray, start: np.ndarray, end: np.ndarray) -> np.ndarray:
    """Rows of probabilities, changed by as much as `end` differs from `start`."""
    return words.normalised(np.maximum(table + end - start, 0))


def _correlation(first: np.ndarray, second: np.ndarray) -> float:
    """Pearson's, over the topics that have both; NaN if that leaves too little."""
    both = np.isfinite(first) & np.isfinite(second)
    if both.sum() < 3 or not np.ptp(first[both]) or not np.ptp(second[both]):
        return float("nan")
    return float(np.corrcoef(first[both], second[both])[0, 1])

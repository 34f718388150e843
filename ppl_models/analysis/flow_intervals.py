"""How sure the figures of topic flow are, given both the posterior and the sampling of threads.

Each function takes two tallies: of the forest as it is, and with its replies shuffled.
"""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np
from scipy import special

from ppl_models.analysis.intervals import Interval, Parts, Shares
from ppl_models.analysis.tallies import Tally, ratio
from ppl_models.analysis.words import count_matrix

_RESAMPLES = 120


class Nodes(NamedTuple):
    """The nodes that are counted, each with its cell and its thread. A node may be in several cells."""

    node: np.ndarray
    cell: np.ndarray
    thread: np.ndarray
    num_cells: int

    def where(self, chosen: np.ndarray) -> "Nodes":
        return Nodes(self.node[chosen], self.cell[chosen], self.thread[chosen], self.num_cells)


class Counted(NamedTuple):
    """Each is (cell, outcome), but for `total` and `thin`, which are (cell)."""

    hits: np.ndarray
    total: np.ndarray
    share: Interval
    shuffled: np.ndarray
    excess: Interval
    thin: np.ndarray


def transitions(tallies: Sequence[Tally], nodes: Nodes, probability: float) -> Counted:
    """The replies' labels as outcomes. Each cell is cut into one for each label of the parent."""
    parent, size = tallies[0].forest.parent, tallies[0].size
    nodes = nodes.where(parent[nodes.node] >= 0)
    cells = [nodes.cell * size + tally.labels[:, parent[nodes.node]] for tally in tallies]
    outcomes = [tally.labels[:, nodes.node] for tally in tallies]
    return _counted(cells, outcomes, nodes.thread, (nodes.num_cells * size, size), probability)


def keeping(tallies: Sequence[Tally], nodes: Nodes, probability: float) -> Counted:
    """Outcome 1 is a reply with its parent's label."""
    parent = tallies[0].forest.parent
    nodes = nodes.where(parent[nodes.node] >= 0)
    kept = [tally.labels[:, nodes.node] == tally.labels[:, parent[nodes.node]] for tally in tallies]
    return _counted([nodes.cell] * 2, kept, nodes.thread, (nodes.num_cells, 2), probability)


def returning(tallies: Sequence[Tally], nodes: Nodes, probability: float) -> Counted:
    """Outcome 1 is a chain of three in which the third returns to the label that the second left."""
    parent = tallies[0].forest.parent
    nodes = nodes.where((parent[nodes.node] >= 0) & (parent[parent[nodes.node]] >= 0))
    chain = parent[parent[nodes.node]], parent[nodes.node], nodes.node
    labels = ([tally.labels[:, place] for place in chain] for tally in tallies)
    returned = [(first == third) & (first != second) for first, second, third in labels]
    return _counted([nodes.cell] * 2, returned, nodes.thread, (nodes.num_cells, 2), probability)


def _counted(
    cells: Sequence[np.ndarray],
    outcomes: Sequence[np.ndarray],
    thread: np.ndarray,
    shape: tuple[int, int],
    probability: float,
) -> Counted:
    """`cells` and `outcomes` are (labelling, node) for each tally. The shuffled cells follow the real ones."""
    size, width = shape
    real, shuffled = (np.broadcast_to(cell, outcome.shape) for cell, outcome in zip(cells, outcomes))
    cell, outcome = np.vstack([real, shuffled + size]), np.vstack(outcomes).astype(int)
    weight = np.repeat([1 / len(real), 1 / len(shuffled)], [real.size, shuffled.size])
    parts, part = Parts.of(cell.ravel(), np.tile(thread, len(cell)))
    amounts = np.bincount(part * width + outcome.ravel(), weight, len(parts.cell) * width).reshape(-1, width)
    # The labellings differ by the posterior's doubt, which is as great for the shuffled forest.
    each = np.array([np.bincount(c * width + o, minlength=size * width) for c, o in zip(real, outcome)])
    each = each.reshape(len(real), size, width)
    totals = each.sum(axis=2, keepdims=True)
    pulls = (each - np.nan_to_num(ratio(each.sum(axis=0), totals.sum(axis=0))) * totals) / totals.mean(
        0
    ).clip(1e-9)
    doubt = (pulls**2).sum(axis=0) / max(len(real) - 1, 1)
    shares = Shares(parts, np.bincount(part, weight), amounts, 2 * size, np.vstack([doubt, doubt]))
    interval, own = shares.interval(probability), np.arange(size)
    return Counted(
        shares.counts[own],
        shares.totals[own],
        Interval(*(bound[own] for bound in interval)),
        interval.value[size:],
        shares.difference(own, own + size, probability),
        shares.thin[own],
    )


class Counts(NamedTuple):
    """What the remaining headline figures are made of, each after any leading axes."""

    pairs: np.ndarray  # (parent's label, reply's label)
    nodes: np.ndarray
    roots: np.ndarray
    depth: np.ndarray  # summed over the roots


def resampled(tally: Tally, thread: np.ndarray) -> Counts:
    """(resample, ...), by Rubin's Bayesian bootstrap of threads. They take the labellings in turn."""
    forest, size, num_threads = tally.forest, tally.size, thread.max() + 1
    weights = np.random.default_rng(0).standard_exponential((num_threads, _RESAMPLES), np.float32)
    roots, replies, found = forest.roots, forest.replies, []
    for labels, own in zip(tally.labels.astype(int), np.array_split(weights, len(tally.labels), axis=1)):
        cells = labels[forest.parent[replies]] * size + labels[replies]
        pairs = count_matrix(cells, thread[replies], (size**2, num_threads)) @ own
        by_root = count_matrix(labels[roots], np.arange(len(roots)), (size, len(roots)))
        opened, pairs = (by_root @ own[thread[roots]]).T, pairs.T.reshape(-1, size, size)
        depth = (by_root @ (own[thread[roots]] * forest.depth[:, None])).T
        found.append((pairs, pairs.sum(axis=1) + opened, opened, depth))
    return Counts(*map(np.concatenate, zip(*found)))


def margin(resamples: np.ndarray, units: int, probability: float) -> float:
    """Half the width of an interval, from the spread of a figure's resamples. NaN if there is too little to tell."""
    known = resamples[np.isfinite(resamples)]
    return _margin(known.std, units if 2 * len(known) > len(resamples) else 0, probability)


def margin_of_mean(values: np.ndarray, probability: float) -> float:
    """As `margin`, for the mean of independent values."""
    return _margin(lambda: values.std() / np.sqrt(len(values)), len(values), probability)


def _margin(error: Callable[[], float], units: int, probability: float) -> float:
    if units < 2:
        return np.nan
    return float(special.stdtrit(units - 1, (1 + probability) / 2) * error() * np.sqrt(units / (units - 1)))

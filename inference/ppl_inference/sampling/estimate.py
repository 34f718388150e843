"""What one chain, or one run of EM, has found."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np

from ppl_inference.updates.sweep import State

type Arrays = dict[str, Any]


@dataclass
class Estimate:
    """Sites have their declared shapes, and the beliefs about a latent are (element, value)."""

    # Posterior means, or EM's point estimates. A table's is the mean of its normalised counts plus prior.
    means: Arrays = field(default_factory=dict)
    beliefs: Arrays = field(default_factory=dict)
    # For each table, the mean number of draws from each row.
    usage: Arrays = field(default_factory=dict)
    # The log joint after each sweep, or EM's objective at each step.
    scores: np.ndarray = field(default_factory=lambda: np.zeros(0))
    # By sweep: the share of each latent's elements that moved, and the usage of each table with few rows.
    move_rates: Arrays = field(default_factory=dict)
    usage_traces: Arrays = field(default_factory=dict)
    # Draws from every `thin`-th sweep, and for small sites from every sweep.
    draws: Arrays = field(default_factory=dict)
    traces: Arrays = field(default_factory=dict)
    # For each latent in `beliefs`, how many sweeps changed each element.
    moves: Arrays = field(default_factory=dict)
    # By latent, for each of its values: how well the search's two independent finalists agree on it, as the cosine
    # between their tables once the observed frequencies are subtracted. Empty if there was no search.
    recurrence: Arrays = field(default_factory=dict)
    # A sparse table has none of the above, but the mean of each cell's `excess`, and the `layouts` of those cells.
    sparse_means: Arrays = field(default_factory=dict)
    sparse_layouts: Arrays = field(default_factory=dict)
    thin: int = 1
    num_warmup: int = 0
    num_draws: int = 0
    state: State | None = None

    @property
    def score(self) -> float:
        """For choosing among chains."""
        return float(self.scores.mean() if self.num_draws else self.scores[-1])

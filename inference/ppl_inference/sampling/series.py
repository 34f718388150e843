"""What a chain keeps of each sweep."""

from collections.abc import Mapping
from typing import Any

import jax
import numpy as np

from ppl_inference.sampling.estimate import Estimate


class Series:
    """Goes on from an estimate. The thinning doubles until at most `max_kept` of `num_draws` will be kept."""

    def __init__(self, estimate: Estimate, max_kept: int, num_draws: int) -> None:
        self.thin, self._scores = estimate.thin, list(estimate.scores)
        self._lists = {
            kind: {name: list(array) for name, array in getattr(estimate, kind).items()}
            for kind in ("move_rates", "usage_traces", "traces")
        }
        while num_draws // self.thin > max_kept:
            self.thin *= 2
        self._room, self._num_kept, self._draws = num_draws // self.thin, 0, dict[str, np.ndarray]()
        step = self.thin // estimate.thin
        for draw in zip(*(draws[step - 1 :: step] for draws in estimate.draws.values())):
            self._keep(dict(zip(estimate.draws, draw)))

    def add(self, draw: Mapping[str, Any], score: float, **kinds: Mapping[str, Any]) -> None:
        """The draw is empty for a sweep that is thinned out."""
        self._scores.append(score)
        self._keep(draw)
        for kind, values in jax.device_get(kinds).items():
            for name, value in values.items():
                # A copy: XLA's own small buffers would pin its freed large ones in the heap.
                self._lists[kind].setdefault(name, []).append(np.array(value))

    def stacked(self) -> dict[str, Any]:
        arrays = {kind: {n: np.stack(a) for n, a in lists.items()} for kind, lists in self._lists.items()}
        draws = {name: array[: self._num_kept] for name, array in self._draws.items()}
        return {**arrays, "draws": draws, "scores": np.array(self._scores)}

    def _keep(self, draw: Mapping[str, Any]) -> None:
        for name, value in sorted(draw.items()):
            if name not in self._draws:
                self._draws[name] = np.empty((self._room, *value.shape), value.dtype)
            self._draws[name][self._num_kept] = value
        self._num_kept += bool(draw)

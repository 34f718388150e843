"""Leave-one-out passes over a small model like LDA, on kernels that serve every corpus."""

from collections.abc import Mapping
from functools import partial
from typing import Any

import jax
import numpy as np
from jax import Array

from ppl_inference.graph import density
from ppl_inference.kernels import stacked
from ppl_inference.kernels.stacked import MAX_ROWS, Counts
from ppl_inference.runtime.compiling import compiled
from ppl_inference.runtime.threads import spread
from ppl_inference.updates.stacking import Recycling, Stacking, as_parts, in_shards, mean_tables, shards_of

_extrapolate = compiled(stacked.extrapolate, short_rows=True, donate_argnames="out")
_expect = compiled(stacked.expect_left_out, donate_argnames="out", short_rows=True)


class StackedPasses:
    """Counts are held as stacks. Those that a method gives last until it has been called twice more."""

    def __init__(self, stacking: Stacking) -> None:
        self._stacking, self._stack = stacking, stacking.stack
        # Elements that read the same rows are merged. Four rows' numbers fit in one integer.
        shape = (MAX_ROWS,) * len(stacking.rows)
        distinct, repeats = np.unique(np.ravel_multi_index(tuple(stacking.rows), shape), return_counts=True)
        self._shards = shards_of(np.array(np.unravel_index(distinct, shape), np.int32))
        self._repeats = jax.device_put(in_shards((repeats * (distinct > 0)).astype(self._stack.prior.dtype)))
        self.work = len(distinct) * stacking.lanes

        like = self._stack.prior
        self._zeros = as_parts(np.zeros(like.shape, like.dtype))[1:]
        self._mean_tables = Recycling(mean_tables, stacked.Means(like, like))
        self._extrapolate = Recycling(_extrapolate, (like, like))
        scores = jax.ShapeDtypeStruct((stacked.MAX_CHUNKS,), like.dtype)
        self._expect = [Recycling(_expect, (like, scores)) for _ in self._shards]

    def held(self, counts: Mapping[str, Any]) -> Counts:
        return [jax.device_put(self._stacking.stacked(counts)), *self._zeros]

    def by_table(self, counts: Counts) -> dict[str, Any]:
        places = self._stacking.places
        return {name: sum(place.cells(np.asarray(part)) for part in counts) for name, place in places.items()}

    def expected(self, counts: Counts) -> tuple[list[Array], float]:
        means = self._mean_tables(self._stack, counts)
        calls = [
            partial(expect, self._stack, means, shard, repeats)
            for expect, shard, repeats in zip(self._expect, self._shards, self._repeats)
        ]
        parts, scores = zip(*spread(calls, self._stacking.is_large))
        return list(parts), density.total(scores)

    def extrapolated(self, old: Counts, last: Counts, new: Counts) -> Counts:
        return [self._extrapolate(self._stack, old, last, new)[1], *self._zeros]

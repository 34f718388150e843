"""Fold-in: inference on new data, with the shared sites held fixed."""

from collections.abc import Mapping

import numpy as np

from ppl_inference.graph.factor_graph import Graph
from ppl_inference.variational.mean_field import SETTLED, MeanField
from ppl_inference.variational.posterior import Predictor

# A fixed number, so that what is inferred for one thread does not depend on the threads beside it. Continuous
# sites share their L-BFGS steps, so for them that holds only as far as they converge.
_STEPS = 50


_CONTINUOUS_EVERY = 3


def fold_in(graph: Graph, fixed: Mapping[str, np.ndarray], hidden: Mapping[str, np.ndarray]) -> Predictor:
    """Infer all that is not `fixed` (see `MeanField`) from the observed elements that are not `hidden`."""
    field = MeanField(graph.hiding(hidden), fixed)
    for step in range(0 if field.alternate(_STEPS) else _STEPS):
        counts, scores = field.expect()
        field.set_counts(counts)
        if field.is_settled and (field.is_exact or (step and scores.change < SETTLED)):
            break
        if field.free_sites and step % _CONTINUOUS_EVERY == 0:
            field.maximise(steps=8)
    return Predictor(field, graph)

"""Mean field on data with some sites fixed, for what has no posterior to sample or needs none."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from ppl_inference.graph.factor_graph import Graph
from ppl_inference.graph.families.sparse_dirichlet import SparseRows, with_sparse_tables
from ppl_inference.variational.mean_field import SETTLED, MeanField
from ppl_inference.variational.posterior import Predictor

type Arrays = Mapping[str, Any]

# A fixed number, so that what is found for one thread does not depend on the threads beside it.
_STEPS = 50
_CONTINUOUS_EVERY = 3


def maximised(graph: Graph, fixed: Arrays) -> Predictor:
    """Point estimates of the tables and continuous sites that are not `fixed`, and the latents' beliefs given all."""
    sparse = {name: rows for name, rows in fixed.items() if isinstance(rows, SparseRows)}
    graph = with_sparse_tables(graph, sparse)
    means = {name: rows.mean_of_cells(graph.sparse_tables[name], graph.data) for name, rows in sparse.items()}
    field = MeanField(graph, {**fixed, **means})
    for step in range(0 if field.alternate(_STEPS) else _STEPS):
        counts, scores = field.expect()
        field.set_counts(counts)
        if field.is_settled and (field.is_exact or (step and scores.change < SETTLED)):
            break
        if field.free_sites and step % _CONTINUOUS_EVERY == 0:
            field.maximise(steps=8)
    return Predictor(field)


def free_params(graph: Graph, fixed: Arrays) -> list[str]:
    """The `numpyro.param` sites of which new data need new entries."""
    params = (name for name, site in graph.trace.sites.items() if site.is_param)
    return [name for name in params if name not in fixed or np.isnan(fixed[name]).any()]


def with_params(graph: Graph, fixed: Arrays, hidden: Arrays) -> Arrays:
    """A param has no prior to integrate over, so it is fixed where it best explains what is not hidden."""
    if not (names := free_params(graph, fixed)):
        return fixed
    found = maximised(graph.hiding(hidden), fixed)
    values = found.values()
    return {**fixed, **{n: found.probabilities(n) if n in graph.tables else values[n] for n in names}}

"""Which latents may leave some of their values empty, as far as the declaration tells."""

import numpy as np
import numpyro.distributions as dist

from ppl_inference.graph.factor_graph import Graph, Table
from ppl_inference.graph.families.dirichlet import concentration


def bounded_latents(graph: Graph) -> dict[str, str]:
    """The latents whose number of values is only an upper bound, each with its table of proportions.

    All rows of that table vary around one learned distribution, which is built from Dirichlet or Beta sites. That is
    the finite form of a hierarchical Dirichlet process, and its prior can take a value away from all rows at once.
    """
    found = {}
    for name in graph.latents:
        priors = [factor for factor in graph.factors if factor.site == name]
        table = graph.tables.get(priors[0].source) if len(priors) == 1 else None
        if table is not None and graph.can_sum_out(name) and _has_learned_centre(graph, table):
            found[name] = table.name
    return found


def _has_learned_centre(graph: Graph, table: Table) -> bool:
    sites = [graph.continuous[name] for name in sorted(table.inputs) if name in graph.continuous]
    fractions = [site.name for site in sites if site.family in (dist.Dirichlet, dist.Beta)]
    if not fractions or not table.inputs <= {*graph.continuous, *graph.data}:
        return False
    rng = np.random.default_rng(0)
    values = {site.name: np.full(site.value_shape, 0.5, site.dtype) for site in sites}
    drawn = {name: rng.uniform(0.1, 0.9, values[name].shape).astype(np.float32) for name in fractions}
    first, second = (np.asarray(concentration(table, {**graph.data, **values, **new})) for new in ({}, drawn))
    is_shared = np.allclose(second, second[0])
    return is_shared and not np.allclose(first[0] / first[0].sum(), second[0] / second[0].sum())

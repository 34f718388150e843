"""Drawing a small relaxed graph's latents in NumPy. It is done once, so a kernel would take longer to compile."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from ppl_inference.graph.factor_graph import Graph
from ppl_inference.runtime import hardware
from ppl_inference.runtime.compiling import is_nested

# In factors' elements x values.
_MAX_WORK = 20_000_000


def suits(graph: Graph) -> bool:
    work = sum(len(factor) * len(term.step) for factor in graph.factors for term in factor.terms)
    is_plain = all(len(f.terms) == 1 and f.terms[0].allowed is None for f in graph.factors)
    return is_plain and work <= _MAX_WORK and hardware.current().is_cpu and not is_nested()


def drawn(graph: Graph, logs: Mapping[str, Any], rng: np.random.Generator) -> dict[str, np.ndarray]:
    """Each latent given the tables' flat logs, as the value whose log weight plus Gumbel noise is highest."""
    values = {}
    for name, latent in graph.latents.items():
        weights = rng.gumbel(size=(latent.num_values, latent.size))
        for factor, term in graph.touching(name):
            table, offset = np.maximum(np.asarray(logs[factor.source]), -1e30), factor.offset.astype(np.intp)
            for value, step in enumerate(term.step):
                each = table[step:].take(offset) * (1 if factor.weight is None else factor.weight)
                weights[value] += np.bincount(term.element, each, latent.size)
        values[name] = weights.argmax(axis=0).astype(np.int32)
    return values

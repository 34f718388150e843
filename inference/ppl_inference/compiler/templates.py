"""Tracing a model with slots in the place of its data, so that one trace serves all data of those shapes."""

from collections.abc import Sequence
from dataclasses import replace

import jax
import numpy as np

from ppl_inference.compiler.recording import placeholder
from ppl_inference.graph.expression import Node, Slot, evaluate
from ppl_inference.graph.sites import Trace


def slot(number: int, like: np.ndarray) -> jax.Array:
    """While a model is traced, what stands for the `number`-th of the arrays that `fill_slots` will be given."""
    return placeholder(Slot(number), like.shape, like.dtype)


def fill_slots(trace: Trace, arrays: Sequence[np.ndarray]) -> Trace:
    """The trace that the model would have given on these arrays."""
    values = {Slot(number): array for number, array in enumerate(arrays)}
    observations = {
        name: evaluate([value], values)[0] if isinstance(value, Node) else value
        for name, value in trace.observations.items()
    }
    filled = trace.with_constants(lambda node: values.get(node.value) if node.op == "slot" else None)
    return replace(filled, observations=observations)

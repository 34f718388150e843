"""Vectors over the vocabulary that a model computes from its corpus, such as background frequencies.

They are part of what was learned. Computed again on new threads, they would be wrong, and leak the hidden words.
"""

from collections.abc import Sequence

import numpy as np

from ppl_inference import Node, Trace, ancestors, evaluate
from ppl_models.corpus import Corpus


def nodes_in(trace: Trace, corpus: Corpus) -> list[Node]:
    """Those that are constants, or are the first to have that shape; all others follow from them."""
    shapes = {(len(words),) for words in corpus.encoder.vocabularies.values()}
    return [
        node
        for node in ancestors(trace.nodes)
        if node.shape in shapes
        and not node.inputs
        and (node.op == "constant" or any(arg.shape not in ((), node.shape) for arg in node.args))
    ]


def values_in(trace: Trace, corpus: Corpus) -> list[np.ndarray]:
    return list(map(np.asarray, evaluate(nodes_in(trace, corpus), {})))


def held(trace: Trace, nodes: Sequence[Node], values: Sequence[np.ndarray]) -> Trace:
    """With those nodes at the values that they had in another trace, if that took the same steps."""
    if [(node.shape, node.dtype) for node in nodes] != [(value.shape, value.dtype) for value in values]:
        return trace
    return trace.with_constants(dict(zip(nodes, values)).get)

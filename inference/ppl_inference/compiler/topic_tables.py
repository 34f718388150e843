"""Keeping the posterior mean of each computed table from whose rows a latent picks.

The softmax of mean logits is not the mean of the softmax: it leaves rare words far too little. So such a table is a
deterministic site, whether or not the model names it, and predictions read that site's mean.
"""

from collections.abc import Iterator
from dataclasses import replace
from functools import lru_cache

import jax
import jax.numpy as jnp

from ppl_inference.compiler import recording
from ppl_inference.graph.expression import Node
from ppl_inference.graph.factor_graph import Computed, Graph
from ppl_inference.graph.sites import ROW_FORMS, Form


def with_topic_tables(graph: Graph) -> Graph:
    """With a deterministic site for each such table, named after the site that is drawn from it."""
    trace, added = graph.trace, dict[str, Node]()
    for site, source in _topic_tables(graph):
        if (node := _probabilities(source.node, source.form)) not in trace.deterministic.values():
            name = f"{site}_table"
            while name in (*trace.sites, *trace.deterministic, *added):
                name += "_"
            added[name] = node
    return (
        replace(graph, trace=replace(trace, deterministic={**trace.deterministic, **added}))
        if added
        else graph
    )


def topic_table_sites(graph: Graph) -> dict[str, str]:
    """By source, the deterministic site that holds its probabilities."""
    return {
        source.name: name
        for _, source in _topic_tables(graph)
        for name, node in graph.trace.deterministic.items()
        if node is _probabilities(source.node, source.form)
    }


def _topic_tables(graph: Graph) -> Iterator[tuple[str, Computed]]:
    """Those that continuous sites enter, each with the first observed site that reads it."""
    for name, source in graph.sources.items():
        if (
            isinstance(source, Computed)
            and source.form in ROW_FORMS
            and source.inputs & graph.continuous.keys()
        ):
            picked = (
                f.site for f in graph.reading(name) if f.value is not None and any(t.moves for t in f.terms)
            )
            if (site := next(picked, None)) is not None:
                yield site, source


@lru_cache(maxsize=16)
def _probabilities(node: Node, form: Form) -> Node:
    if form is Form.PROBS:
        return node
    return recording.applied(
        lambda rows: jax.nn.softmax(rows if form is Form.LOGITS else jnp.log(rows)), [node]
    )

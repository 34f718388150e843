"""Writing graphs and tables for other programs, in which users' text must stay text."""

import json
from os import PathLike
from pathlib import Path

import networkx as nx
import polars as pl

from ppl_models.errors import InputError
from ppl_models.files import SIGNATURE, replacing
from ppl_models.text import visible

_GRAPH_WRITERS = {
    ".graphml": nx.write_graphml,
    ".gexf": nx.write_gexf,
    ".json": lambda graph, path: path.write_text(json.dumps(nx.node_link_data(graph, edges="edges"))),
}


def write_graph(graph: nx.DiGraph, path: str | PathLike[str]) -> None:
    """In the format that the name ends in."""
    writer = _GRAPH_WRITERS.get(Path(path).suffix.lower())
    if writer is None:
        raise InputError(f"cannot tell a graph format from {path}; end it in {', '.join(_GRAPH_WRITERS)}.")
    graph = graph.copy()
    graph.name = SIGNATURE
    nx.set_node_attributes(graph, {node: visible(label) for node, label in graph.nodes("label")}, "label")
    with replacing(path) as partial:
        writer(graph, partial)


def write_csv(frame: pl.DataFrame, path: str | PathLike[str]) -> None:
    """Text that a spreadsheet would run as a formula gets an apostrophe in front."""
    flat = frame.with_columns(pl.col(pl.List(pl.String)).list.join(" "))
    guarded = flat.with_columns(pl.col(pl.String).str.replace(r"^(\s*[=+\-@]|[\t\r])", "'${1}"))
    with replacing(path) as partial:
        guarded.write_csv(partial)

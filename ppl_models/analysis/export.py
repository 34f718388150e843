"""Writing graphs and tables for other programs, in which users' text must stay text."""

import json
import re
from os import PathLike
from pathlib import Path

import networkx as nx
import polars as pl

from ppl_models.errors import InputError
from ppl_models.files import replacing

_GRAPH_WRITERS = {
    ".graphml": nx.write_graphml,
    ".gexf": nx.write_gexf,
    ".json": lambda graph, path: path.write_text(json.dumps(nx.node_link_data(graph, edges="edges"))),
}
# XML cannot hold most of these, even escaped, and the rest would reorder the text around them.
_UNPRINTABLE = re.compile("[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069\ufffe\uffff]")


def visible(text: str) -> str:
    """Without control characters, other than tabs and new lines."""
    return _UNPRINTABLE.sub("", text)


def short(text: str, width: int) -> str:
    """On one line, of at most `width` characters."""
    line = " ".join(filter(None, map(visible, text.split())))
    return line if len(line) <= width else line[: width - 1].rstrip() + "…"


def write_graph(graph: nx.DiGraph, path: str | PathLike[str]) -> None:
    """In the format that the name ends in."""
    writer = _GRAPH_WRITERS.get(Path(path).suffix.lower())
    if writer is None:
        raise InputError(f"cannot tell a graph format from {path}; end it in {', '.join(_GRAPH_WRITERS)}.")
    graph = graph.copy()
    nx.set_node_attributes(graph, {node: visible(label) for node, label in graph.nodes("label")}, "label")
    with replacing(path) as partial:
        writer(graph, partial)


def write_csv(frame: pl.DataFrame, path: str | PathLike[str]) -> None:
    """Text that a spreadsheet would run as a formula gets an apostrophe in front."""
    flat = frame.with_columns(pl.col(pl.List(pl.String)).list.join(" "))
    guarded = flat.with_columns(pl.col(pl.String).str.replace(r"^(\s*[=+\-@]|[\t\r])", "'${1}"))
    with replacing(path) as partial:
        guarded.write_csv(partial)

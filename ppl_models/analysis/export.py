"""Writing graphs and tables for other programs, in which users' text must stay text."""

import json
import re
from os import PathLike
from pathlib import Path

import networkx as nx
import polars as pl

from ppl_models.errors import InputError
from ppl_models.files import SIGNATURE, Kind, replacing, table_starting
from ppl_models.text import visible

_FORMULA = r"\s*[=+\-@]|[\t\r]"
_IDS = ("id", "parent_id", "thread_id")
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


def write_csv(frame: pl.DataFrame, path: str | PathLike[str], tidy: bool = False) -> None:
    with replacing(path) as partial:
        partial.write_bytes(csv_text(frame, tidy).encode())


def csv_text(frame: pl.DataFrame, tidy: bool = False) -> str:
    """Text that a spreadsheet would run as a formula gets an apostrophe in front.

    A `tidy` file also opens as it is in Excel, R and Stata: it has a byte order mark, a line for each row, and 1 or 0
    for a truth value.
    """
    flat = frame.with_columns(pl.col(pl.List(pl.String)).list.join(" "))
    if tidy:
        flat = flat.with_columns(pl.col(pl.String).str.replace_all(r"\s*\p{Cc}[\s\p{Cc}]*", " "))
        flat = flat.cast({pl.Boolean: pl.Int8})
    guarded = flat.select(_guarded(column) if column.dtype == pl.String else column for column in flat)
    guarded.columns = _guarded(pl.Series(flat.columns, dtype=pl.String)).to_list()
    return guarded.write_csv(include_bom=tidy, datetime_format="%Y-%m-%d %H:%M:%S" if tidy else None)


def tidy_table(first: str, *columns: str) -> Kind:
    """The kind of a `tidy` CSV file whose header opens with these columns."""
    return table_starting("\ufeff" + first, *columns)


def _guarded(texts: pl.Series) -> pl.Series:
    """An id such as -Xy3 stays as it is, so that it joins. Without brackets or bars, it can call nothing."""
    guarded = texts.str.replace(f"^({_FORMULA})", "'${1}")
    is_harmless = texts.str.contains(r"^-[\w.:/-]*$" if texts.name in _IDS else r"^-[\d.]+( to -?[\d.]+)?$")
    return texts.zip_with(is_harmless.fill_null(True), guarded)


def unguarded(text: str) -> str:
    """A cell as it was before `write_csv` put an apostrophe in front."""
    return re.sub(f"^'(?={_FORMULA})", "", text)

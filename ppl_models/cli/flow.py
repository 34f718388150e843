"""The command `flow`."""

import argparse
import sys
from typing import TYPE_CHECKING, Any

from ppl_models import files
from ppl_models.cli import models
from ppl_models.cli.output import add_json_option, print_rows
from ppl_models.cli.outputs import check_output
from ppl_models.cli.study import add_by_options, columns_of
from ppl_models.errors import InputError

if TYPE_CHECKING:
    import polars as pl

    from ppl_models.analysis.flow import Flow

TABLES = (
    "summary",
    "topics",
    "edges",
    "hubs",
    "words",
    "conversation",
    "users",
    "groups",
    "profiles",
    "next",
)


def register(commands: Any) -> None:
    flow = commands.add_parser("flow", help="show how topics pass from messages to their replies")
    models.add_saved_fit(flow)
    flow.add_argument("table", nargs="?", choices=TABLES, help="what to print (default: summary)")
    flow.add_argument("--threshold", type=float, default=0.01, metavar="P", help="of an edge (default: 0.01)")
    add_by_options(flow, "they split the summary or the edges")
    flow.add_argument("--thread", metavar="ID", help="the conversation to show")
    answered = flow.add_mutually_exclusive_group()
    answered.add_argument("--message", metavar="ID", help="predict the next reply to this message")
    answered.add_argument("--text", help="predict the next reply to this new text")
    flow.add_argument("--author", help="who writes that reply, in a model with user groups")
    flow.add_argument("--tree", metavar="SITE", help="which MarkovTree, if the model has several")
    flow.add_argument("--labels", default="drawn", help="count over drawn (default) or most_probable labels")
    flow.add_argument("--seed", type=int, default=0, metavar="S", help="default: 0")
    flow.add_argument("--graph", metavar="F", help="write the network as .graphml, .gexf or .json")
    flow.add_argument("--out", metavar="FOLDER", help="write every table as CSV and every plot as PNG")
    add_json_option(flow)
    flow.set_defaults(run=run_flow)


def run_flow(args: argparse.Namespace) -> None:
    from ppl_models.analysis.flow import Flow

    check_output(args.graph, args, files.GRAPH)
    flow = Flow(models.saved_fit(args), args.tree, labels=args.labels, seed=args.seed)
    table = _table(flow, args)
    if args.graph:
        flow.export_graph(args.graph, args.threshold)
    if args.out:
        flow.export(args.out, args.threshold, args.overwrite)
    print_rows(table, args)
    if not args.json and (written := [name for name in (args.out, args.graph) if name]):
        print(f"Wrote {' and '.join(written)}.", file=sys.stderr)


def _table(flow: "Flow", args: argparse.Namespace) -> "pl.DataFrame":
    import polars as pl

    from ppl_models.text import short

    asked = any(value is not None for value in (args.message, args.text, args.author))
    implied = {"next"} if asked else set()
    implied |= {"conversation"} if args.thread is not None else set()
    name, *more = implied | {args.table} - {None} or {"summary"}
    if more:
        raise InputError("--thread goes with conversation, and --message, --text and --author with next.")
    if args.by:
        if name not in ("summary", "edges"):
            raise InputError(f"--by splits the summary or the edges, not {name}.")
        by = columns_of(args.by, flow.fit.corpus.table.columns)
        return (flow.summary if name == "summary" else flow.edges)(args.threshold, by, data=args.data)
    if name == "next":
        return flow.next_reply(args.message, args.text, args.author)
    if name != "conversation":
        return flow.tables(args.threshold)[name]()
    frame = flow.conversation(args.thread)
    if args.json:
        return frame
    texts = ["· " * min(depth, 10) + short(text, 70) for depth, text in frame.select("depth", "text").rows()]
    return frame.select("id", "author", "topic", "name", "confidence", "strong_words", text=pl.Series(texts))

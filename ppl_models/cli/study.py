"""The commands that take a fit to a paper: `overview`, `messages`, `name`, `prevalence`, `methods` and `export`."""

import argparse
import sys
import textwrap
from typing import TYPE_CHECKING, Any

from ppl_models import files
from ppl_models.cli import models
from ppl_models.cli.output import add_json_option, print_rows, print_value
from ppl_models.cli.outputs import check_output
from ppl_models.cli.result_files import add_result_files, check_result_files, write_result_files
from ppl_models.errors import InputError
from ppl_models.text import printable

if TYPE_CHECKING:
    import polars as pl

_WIDTH = 100


def register(commands: Any) -> None:
    def command(name: str, run: Any, description: str) -> argparse.ArgumentParser:
        parser = commands.add_parser(name, help=description)
        models.add_saved_fit(parser)
        add_json_option(parser)
        parser.set_defaults(run=run)
        return parser

    overview = command("overview", run_overview, "print each topic's share, and its words by three measures")
    overview.add_argument("-n", "--top", type=int, default=7, metavar="N", help="words a list (default: 7)")
    messages = command("messages", run_messages, "print each topic's typical messages in full")
    messages.add_argument("-n", "--top", type=int, default=3, metavar="N", help="for each topic (default: 3)")
    messages.add_argument("--topic", help="only this topic, by its number or name")
    _add_name_options(command("name", run_name, "name, merge and set aside topics, through a spreadsheet"))
    _add_question_options(
        command("prevalence", run_prevalence, "print the topics' shares by columns or periods")
    )
    contrast = command("contrast", run_contrast, "print the differences between groups' shares of the topics")
    _add_question_options(contrast)
    contrast.add_argument("--reference", metavar="VALUE", help="default: the first value that is not thin")
    command("methods", run_methods, "print how the fit was made, as a paragraph for a paper")
    _add_export_options(command("export", run_export, "write a folder of tables, figures and the methods"))


def _add_name_options(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "names", nargs="?", metavar="NAMES", help="a CSV file or workbook with topic and name"
    )
    parser.add_argument(
        "--sheet", dest="csv", metavar="FILE", help="write a CSV file in which to name the topics"
    )
    parser.add_argument("--out", metavar="F", help="where to save the named fit (default: in its place)")
    parser.add_argument("--encoding", help="of NAMES, if it is not UTF-8, such as cp1252")


def add_by_options(parser: argparse.ArgumentParser, more: str) -> None:
    parser.add_argument(
        "--by",
        action="append",
        metavar="COLUMN,...",
        help=f"columns of the messages, or year, quarter, month, week or day; {more}",
    )
    parser.add_argument(
        "--data", metavar="FILE", help="your own table of more columns, by id, thread_id or author"
    )


def _add_share_options(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--per",
        choices=("thread", "message", "word"),
        default="thread",
        help="what counts once (default: thread)",
    )
    parser.add_argument("--bins", type=int, metavar="N", help="cut columns of numbers into this many ranges")
    parser.add_argument(
        "--width", type=float, default=3.4, metavar="INCHES", help="of figures (default: 3.4)"
    )


def _add_question_options(parser: argparse.ArgumentParser) -> None:
    add_by_options(parser, "several are crossed")
    _add_share_options(parser)
    parser.add_argument("--topic", action="append", help="only this topic, by its number or name; repeat it")
    parser.add_argument(
        "--probability", type=float, default=0.9, metavar="P", help="of intervals (default: 0.9)"
    )
    add_result_files(parser)


def _add_export_options(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--out", required=True, metavar="FOLDER", help="where to write")
    add_by_options(parser, "repeat it for each question (default: a period)")
    _add_share_options(parser)
    parser.add_argument(
        "--format", choices=("pdf", "svg", "png"), default="pdf", help="of figures (default: pdf)"
    )
    parser.add_argument("--pseudonyms", action="store_true", help="replace the authors' names throughout")


def columns_of(options: list[str] | None, known: list[str]) -> list[str]:
    """Those of --by. A comma parts them, unless a column's own name holds it."""
    parts = (
        part for option in options or [] for part in ([option] if option in known else option.split(","))
    )
    return [part.strip() for part in parts if part.strip()]


def run_overview(args: argparse.Namespace) -> None:
    table = models.saved_fit(args).overview(args.top)
    if args.json:
        return print_rows(table, args)
    for row in table.iter_rows(named=True):
        print(printable("{topic}  {name}  {share:.1%} ({low:.1%} to {high:.1%})".format(**row)))
        print(*(printable(f"    {by:12} {row[by]}") for by in ("probability", "frex", "lift")), sep="\n")


def run_messages(args: argparse.Namespace) -> None:
    table = models.saved_fit(args).typical_messages(args.top, args.topic)
    if args.json:
        return print_rows(table, args)
    for row in table.iter_rows(named=True):
        print(
            printable(
                f"{row['topic']}  {row['name']}  ·  message {row['id']} by {row['author'] or 'unknown'}"
            )
        )
        for line in filter(str.strip, row["text"].splitlines()):
            print(textwrap.indent(textwrap.fill(printable(line), _WIDTH), "    "))
        print()


def run_name(args: argparse.Namespace) -> None:
    from pathlib import Path

    from ppl_models.analysis import name_sheet
    from ppl_models.analysis.export import tidy_table, write_csv

    if args.out and not args.names:
        raise InputError(
            "--out is for the named fit, so give the file of names too. --sheet FILE writes one."
        )
    if args.csv and Path(args.csv).exists() and not args.overwrite:
        raise InputError(
            f"{args.csv} exists, and may hold your names. Choose another file, or pass --overwrite."
        )
    check_output(args.csv, args, tidy_table("topic"))
    # A fit may take its own place, since naming changes nothing else in it.
    check_output(args.out, argparse.Namespace(**vars(args) | {"fit": None}), files.FIT)
    fit = models.saved_fit(args)
    if args.names:
        fit = fit.named(name_sheet.read_names(fit, args.names, args.encoding))
        fit.save(args.out or args.fit, overwrite=args.overwrite)
    sheet = name_sheet.sheet(fit, messages=bool(args.csv))
    if args.csv:
        write_csv(sheet, args.csv, tidy=True)
    print_rows(sheet.select("topic", "name", "set_aside", "share", "frex"), args)
    if args.names:
        _say(args, f"Saved the names in {args.out or args.fit}.")
    elif args.csv:
        _say(
            args,
            f"Wrote {args.csv}. Edit name and set_aside, and then run: ppl-models name {args.fit} {args.csv}",
        )
    else:
        _say(args, f"To change these names, begin with: ppl-models name {args.fit} --sheet names.csv")


def run_prevalence(args: argparse.Namespace) -> None:
    _answer(args, contrast=False)


def run_contrast(args: argparse.Namespace) -> None:
    _answer(args, contrast=True)


def _answer(args: argparse.Namespace, contrast: bool) -> None:
    from ppl_models.analysis.naming import only

    fit = models.saved_fit(args)
    by = columns_of(args.by, fit.corpus.table.columns)
    options = {name: getattr(args, name) for name in ("probability", "per", "data", "bins")}
    table = fit.contrast(by, args.reference, **options) if contrast else fit.prevalence(by, **options)
    table = only(fit, table, args.topic)
    check_result_files(args, *table.columns[:3])
    write_result_files(args, table, lambda figures: figures.differences if contrast else figures.shares)
    print_rows(table if args.json else _readable(table), args)
    if table["thin"].any():
        _say(args, "A thin row rests on few threads, so read its interval and not its estimate.")


def _readable(table: "pl.DataFrame") -> "pl.DataFrame":
    import polars as pl

    numbers = pl.selectors.by_name("share", "difference", "low", "high", require_all=False)
    return table.with_columns(numbers.round(4), thin=pl.when("thin").then(pl.lit("thin")))


def run_methods(args: argparse.Namespace) -> None:
    text = models.saved_fit(args).methods()
    if args.json:
        return print_value({"methods": text}, args)
    print(printable(text))


def run_export(args: argparse.Namespace) -> None:
    fit = models.saved_fit(args)
    questions = [columns_of([option], fit.corpus.table.columns) for option in args.by or []]
    names = ("pseudonyms", "format", "width", "overwrite", "per", "data", "bins")
    written = fit.export(args.out, questions, **{name: getattr(args, name) for name in names})
    if args.json:
        return print_value({"files": list(map(str, written))}, args)
    print(f"Wrote {len(written)} files to {args.out}. {written[0].name} says what each holds.")


def _say(args: argparse.Namespace, text: str) -> None:
    if not args.json:
        print(printable(text), file=sys.stderr)

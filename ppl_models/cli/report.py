"""The command `report`."""

import argparse
from pathlib import Path
from typing import TYPE_CHECKING, Any

from ppl_models import files
from ppl_models.cli import models
from ppl_models.cli.output import add_json_option, print_value
from ppl_models.cli.outputs import check_output
from ppl_models.errors import InputError

if TYPE_CHECKING:
    import polars as pl


def register(commands: Any) -> None:
    report = commands.add_parser("report", help="write one HTML page about a fit")
    models.add_saved_fit(report)
    report.add_argument("others", nargs="*", metavar="OTHER", help="more fits, to set beside the first")
    report.add_argument("--out", default="report.html", metavar="F", help="default: report.html")
    report.add_argument("--comparison", metavar="FILE", help="a table from `compare`, as .json or .csv")
    report.add_argument("--title", help="the forum's name (default: that of its community or file)")
    report.add_argument(
        "--by",
        action="append",
        metavar="COLUMN",
        help="compare topics across this column; repeat it for several (default: the first few that look like groups)",
    )
    report.add_argument("--pseudonyms", action="store_true", help="replace the authors' names throughout")
    add_json_option(report)
    report.set_defaults(run=run_report)


def run_report(args: argparse.Namespace) -> None:
    from ppl_models.api.handle import load
    from ppl_models.report import write_report

    check_output(args.out, args, files.REPORT)
    comparison = _table(args.comparison) if args.comparison else None
    fits = [models.saved_fit(args), *map(load, args.others)]
    fit, *others = [one.pseudonymised() for one in fits] if args.pseudonyms else fits
    path = write_report(fit, args.out, others, comparison, args.overwrite, title=args.title, by=args.by)
    if args.json:
        return print_value({"report": str(path)}, args)
    print(f"Wrote {path}. Open it in a browser.")


def _table(path: str) -> "pl.DataFrame":
    import polars as pl

    content = Path(path).read_bytes()
    read = pl.read_json if content.lstrip().startswith(b"[") else pl.read_csv
    try:
        table = read(content, infer_schema_length=None)
    except pl.exceptions.PolarsError:
        table = pl.DataFrame()
    if "model" not in table.columns:
        raise InputError(f"{path} is not a table from `compare`. Save one as JSON or CSV.")
    return table

"""The options --csv and --plot, which write a command's table and its figure."""

import argparse
from collections.abc import Callable
from pathlib import Path
from types import ModuleType
from typing import TYPE_CHECKING, Any

from ppl_models import files
from ppl_models.cli.outputs import check_output
from ppl_models.errors import InputError

if TYPE_CHECKING:
    import polars as pl

_PLOTS = (".png", ".svg", ".pdf")


def add_result_files(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--csv", metavar="FILE", help="also write the whole table")
    parser.add_argument("--plot", metavar="FILE", help=f"also draw it, as {', '.join(_PLOTS)}")


def check_result_files(args: argparse.Namespace, *columns: str) -> None:
    """Before the work starts. An earlier table that opens with these columns may be replaced."""
    from ppl_models.analysis.export import tidy_table

    if args.plot and Path(args.plot).suffix.lower() not in _PLOTS:
        raise InputError(f"cannot draw {args.plot}: end its name in {', '.join(_PLOTS)}.")
    check_output(args.csv, args, tidy_table(*columns))
    check_output(args.plot, args, files.FIGURE)


def write_result_files(
    args: argparse.Namespace, table: "pl.DataFrame", pick: Callable[[ModuleType], Any]
) -> None:
    """`pick` chooses the function of `paper.figures` that draws the table. Matplotlib is imported only if needed."""
    if args.csv:
        from ppl_models.analysis.export import write_csv

        write_csv(table, args.csv, tidy=True)
    if args.plot:
        from ppl_models import plot_style
        from ppl_models.paper import figures

        plot_style.save(pick(figures)(table, getattr(args, "width", figures.COLUMN)), args.plot)

"""The command `compare`."""

import argparse
from pathlib import Path
from typing import Any

from ppl_models import files
from ppl_models.cli import models
from ppl_models.cli.inputs import add_input_options, read_inputs
from ppl_models.cli.output import add_json_option, print_rows
from ppl_models.cli.outputs import check_output
from ppl_models.cli.preprocessing import add_preprocessing_options, preprocessing_options
from ppl_models.errors import InputError
from ppl_models.text import printable

_PLOTS = (".png", ".svg", ".pdf")


def register(commands: Any) -> None:
    parser = commands.add_parser(
        "compare", help="score models on held-out threads", conflict_handler="resolve"
    )
    add_input_options(parser)
    parser.add_argument(
        "--model", action="append", required=True, metavar="M", help=f"{models.MODEL_HELP}; repeat it"
    )
    parser.add_argument(
        "--task",
        choices=("commenters", "heldout", "threads"),
        default="commenters",
        help="predict who replies (the default), hidden words, or whole threads",
    )
    models.add_fit_options(parser)
    _add_comparison_options(parser)
    parser.add_argument("--csv", metavar="FILE", help="also write the whole table")
    parser.add_argument("--plot", metavar="FILE", help=f"also draw it, as {', '.join(_PLOTS)}")
    add_preprocessing_options(parser)
    add_json_option(parser)
    parser.set_defaults(run=run)


def _add_comparison_options(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--topics", type=numbers, action="extend", metavar="K,...", help="one num_topics, or several to sweep"
    )
    parser.add_argument(
        "--test",
        type=float,
        default=0.1,
        metavar="SHARE",
        help="of the threads, or their number (default: 0.1)",
    )
    parser.add_argument(
        "--split",
        choices=("time", "random"),
        default="time",
        help="hold out the latest threads (the default), or any",
    )
    parser.add_argument(
        "--seeds",
        type=int,
        default=1,
        metavar="N",
        help="fits of each model, whose spread widens the intervals (default: 1)",
    )
    parser.add_argument(
        "--protocol",
        choices=("paper", "live", "both"),
        default="paper",
        help="for commenters: know nothing of the test period (paper, the default), or all before each post (live)",
    )
    parser.add_argument("--no-baselines", action="store_true", help="leave out the baselines and the ceiling")
    parser.add_argument(
        "--reference", metavar="M", help="the row from which differences are taken (default: the best)"
    )
    parser.add_argument("--cells", metavar="FOLDER", help="keep finished work there, and resume from it")


def numbers(text: str) -> list[int]:
    return [int(part) for part in text.split(",")]


def run(args: argparse.Namespace) -> None:
    if args.plot and Path(args.plot).suffix.lower() not in _PLOTS:
        raise InputError(f"cannot draw {args.plot}: end its name in {', '.join(_PLOTS)}.")
    check_output(args.csv, args, files.COMPARISON)
    check_output(args.plot, args, files.FIGURE)
    from ppl_models.analysis.export import write_csv
    from ppl_models.comparing.compare import compare
    from ppl_models.evaluation.tables import legend, readable

    table = compare(
        args.model,
        read_inputs(args)[0],
        args.task,
        test=int(args.test) if args.test.is_integer() else args.test,
        split=args.split,
        seeds=args.seeds,
        protocol=args.protocol,
        baselines=not args.no_baselines,
        reference=args.reference,
        cells=args.cells,
        **models.fit_options(args),
        **preprocessing_options(args),
    )
    if args.csv:
        write_csv(table, args.csv)
    if args.plot:
        from ppl_models.evaluation.plot import plot_comparison
        from ppl_models.plot_style import save

        save(plot_comparison(table), args.plot)
    print_rows(table if args.json else readable(table), args)
    if not args.json:
        print("", *map(printable, legend(table)), sep="\n")

"""The command `choose`."""

import argparse
from typing import Any

from ppl_models.cli import models
from ppl_models.cli.compare import numbers
from ppl_models.cli.inputs import add_input_options, read_inputs
from ppl_models.cli.output import add_json_option, print_rows
from ppl_models.cli.preprocessing import add_preprocessing_options, preprocessing_options
from ppl_models.cli.result_files import add_result_files, check_result_files, write_result_files


def register(commands: Any) -> None:
    parser = commands.add_parser("choose", help="recommend a number of topics", conflict_handler="resolve")
    add_input_options(parser)
    parser.add_argument("--model", default="lda", metavar="M", help=f"{models.MODEL_HELP} (default: lda)")
    models.add_fit_options(parser)
    parser.add_argument("--topics", type=numbers, action="extend", metavar="K,...", help="default: 10,20,40")
    parser.add_argument("--seeds", type=int, default=2, metavar="N", help="fits for each number (default: 2)")
    parser.add_argument("--test", type=float, default=0.1, metavar="SHARE", help="to hold out (default: 0.1)")
    parser.add_argument(
        "--split", choices=("random", "time"), default="random", help="which threads (default: random)"
    )
    parser.add_argument("--cells", metavar="FOLDER", help="keep finished work there, and resume from it")
    add_result_files(parser)
    add_preprocessing_options(parser)
    add_json_option(parser)
    parser.set_defaults(run=run)


def run(args: argparse.Namespace) -> None:
    check_result_files(args, "num_topics", "perplexity")
    from ppl_models.comparing.choosing import choose_topics

    table = choose_topics(
        args.model,
        read_inputs(args)[0],
        seeds=args.seeds,
        test=int(args.test) if args.test.is_integer() else args.test,
        split=args.split,
        cells=args.cells,
        **models.fit_options(args),
        **preprocessing_options(args),
    )
    write_result_files(args, table, lambda figures: figures.plot_choice)
    print_rows(table if args.json else table.drop("recommended", "reason"), args)
    if not args.json:
        rows = table.sort("recommended", maintain_order=True)["num_topics", "recommended", "reason"].rows()
        print(
            "", *(f"{'Recommended' if best else f'Not {size}'}: {why}" for size, best, why in rows), sep="\n"
        )

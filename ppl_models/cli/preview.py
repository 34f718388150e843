"""The command `preview`."""

import argparse
from typing import Any

from ppl_models.cli.inputs import add_input_options, read_inputs
from ppl_models.cli.output import add_json_option, print_value
from ppl_models.cli.preprocessing import add_preprocessing_options, preprocessing_options


def register(commands: Any) -> None:
    parser = commands.add_parser("preview", help="before fitting, show what would spoil the topics")
    add_input_options(parser)
    add_preprocessing_options(parser)
    parser.add_argument(
        "-n", "--top", type=int, default=15, metavar="N", help="rows of each table (default: 15)"
    )
    add_json_option(parser)
    parser.set_defaults(run=run)


def run(args: argparse.Namespace) -> None:
    from ppl_models.corpus.preview import preview

    options = preprocessing_options(args)
    found = preview(read_inputs(args)[0], n=args.top, **options)
    if args.json:
        print_value(
            found.summary() | {name: frame.to_dicts() for name, frame in found.tables().items()}, args
        )
    else:
        print(found)

"""The command `embed`."""

import argparse
from typing import Any

from ppl_models.cli.data import write_messages
from ppl_models.cli.inputs import add_input_options
from ppl_models.cli.output import add_json_option


def register(commands: Any) -> None:
    embed = commands.add_parser(
        "embed", help="write the message table with a sentence embedding for each message"
    )
    add_input_options(embed)
    embed.add_argument("--out", required=True, metavar="FILE", help="the Parquet file to write")
    embed.add_argument(
        "--encoder",
        metavar="NAME",
        help="a sentence-transformers model or its folder (default: all-MiniLM-L6-v2)",
    )
    add_json_option(embed)
    embed.set_defaults(run=run)


def run(args: argparse.Namespace) -> None:
    from ppl_models.api.embedding import DEFAULT_ENCODER, embed

    write_messages(args, lambda messages: embed(messages, args.encoder or DEFAULT_ENCODER))

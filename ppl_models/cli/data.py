"""The commands `stats` and `convert`."""

import argparse
from collections.abc import Callable
from pathlib import Path
from typing import Any

from ppl_models.cli.inputs import add_input_options, read_inputs
from ppl_models.cli.output import add_json_option, print_value
from ppl_models.cli.outputs import check_output
from ppl_models.cli.preprocessing import add_preprocessing_options, preprocessing_counts
from ppl_models.errors import InputError
from ppl_models.files import MESSAGES, replacing


def register(commands: Any) -> None:
    stats = commands.add_parser("stats", help="count threads, replies and authors, and every repair")
    add_input_options(stats)
    add_preprocessing_options(stats)
    add_json_option(stats)
    stats.set_defaults(run=run_stats)

    convert = commands.add_parser("convert", help="write the message table as Parquet")
    add_input_options(convert)
    convert.add_argument("--out", required=True, metavar="FILE", help="the Parquet file to write")
    add_json_option(convert)
    convert.set_defaults(run=write_messages)


def run_stats(args: argparse.Namespace) -> None:
    from ppl_models.reading.forest import summary

    messages, repairs = read_inputs(args)
    print_value(
        {**summary(messages), "repairs": repairs, "preprocessing": preprocessing_counts(messages, args)}, args
    )


def write_messages(
    args: argparse.Namespace, changed: Callable[[Any], Any] = lambda messages: messages
) -> None:
    from ppl_models.reading.forest import summary

    out = Path(args.out)
    if out.suffix.lower() in (".csv", ".tsv", ".json", ".jsonl", ".xlsx"):
        raise InputError(
            f"this command writes Parquet, not {out.suffix}. Pass --out {out.with_suffix('.parquet')}."
        )
    check_output(args.out, args, MESSAGES)
    messages, repairs = read_inputs(args)
    with replacing(out) as partial:
        changed(messages).write_parquet(partial)
    print_value({**summary(messages), "repairs": repairs, "out": str(out)}, args)

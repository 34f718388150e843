"""The options of every command that reads messages."""

import argparse
import re
import sys
from typing import TYPE_CHECKING

from ppl_models.errors import InputError

if TYPE_CHECKING:
    import polars as pl


def add_input_options(parser: argparse.ArgumentParser, required: bool = True) -> None:
    parser.add_argument(
        "files",
        nargs="+" if required else "*",
        metavar="FILE",
        help="exports, tables, zip archives or folders",
    )
    add_reading_options(parser)


def add_reading_options(parser: argparse.ArgumentParser) -> None:
    group = parser.add_argument_group("reading")
    group.add_argument(
        "--format",
        help="a platform such as reddit, slack or discord; csv, tsv, excel, json, parquet or mail; "
        "or your own description, FILE.toml (default: recognised from the content)",
    )
    group.add_argument(
        "--columns",
        action="append",
        metavar="FIELD=COLUMN,...",
        help="the columns behind id, parent_id, thread_id, author, created, title, text and community",
    )
    group.add_argument("--encoding", help="of text that is not UTF-8, such as cp1252")
    group.add_argument(
        "--date-order", choices=("day-first", "month-first"), help="for dates such as 01/02/2024"
    )
    group.add_argument("--decimal", choices=("point", "comma"), help="for numbers such as 1,500")
    group.add_argument(
        "--private", action="store_true", help="also read direct messages and private channels"
    )
    group.add_argument(
        "--source-column", metavar="NAME", help="add a column that records which file each message came from"
    )
    group.add_argument(
        "--community", action="append", metavar="NAME,...", help="keep only these subreddits or forums"
    )
    group.add_argument("--since", metavar="DATE", help="keep only messages from this time on (UTC)")
    group.add_argument("--until", metavar="DATE", help="keep only messages before this time (UTC)")


def _parse_columns(options: list[str]) -> dict[str, list[str]]:
    columns: dict[str, list[str]] = {}
    for option in options:
        # A comma starts another pair only before `FIELD=`, so a column's name may hold one.
        for pair in re.split(r",(?=\s*\w+\s*=)", option):
            field, equals, column = pair.partition("=")
            if not equals:
                raise InputError(f"--columns: write {pair!r} as FIELD=COLUMN, as in text={pair}.")
            columns.setdefault(field.strip().lower(), []).append(column.strip())
    return columns


def read_inputs(args: argparse.Namespace) -> tuple["pl.DataFrame", dict[str, int]]:
    """The message table, and the count of each repair. What was understood goes to standard error."""
    from ppl_models.reading import read_explained

    reading = read_explained(
        args.files,
        format=args.format,
        columns=_parse_columns(args.columns or []),
        encoding=args.encoding,
        date_order=args.date_order,
        community=[name for names in args.community or [] for name in names.split(",")],
        since=args.since,
        until=args.until,
        decimal=args.decimal,
        private=args.private,
        source_column=args.source_column,
    )
    print(reading, file=sys.stderr)
    return reading.messages, reading.counts

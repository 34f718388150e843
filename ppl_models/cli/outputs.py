"""Checking, before a command starts its work, that what it will write destroys nothing."""

import argparse
import os
from collections.abc import Iterator
from pathlib import Path

from ppl_models import files
from ppl_models.errors import InputError

_OUTPUT_OPTIONS = ("out", "csv", "plot", "graph")


def add_overwrite_option(parser: argparse.ArgumentParser) -> None:
    """To a command that writes a file."""
    if any(action.dest in _OUTPUT_OPTIONS for action in parser._actions):
        parser.add_argument(
            "--overwrite", action="store_true", help="replace an output even if ppl-models did not write it"
        )


def check_output(out: str | None, args: argparse.Namespace, kind: files.Kind) -> None:
    """An input is refused even with --overwrite."""
    if out is None:
        return
    target = Path(out)
    if target.is_file():
        for source in _inputs(args):
            # A folder's files are inputs too, but for a result of this kind that was saved among them.
            inside = target.resolve().is_relative_to(source.resolve())
            if target.samefile(source) or (
                inside and (kind is files.MESSAGES or not kind.recognises(target))
            ):
                raise InputError(
                    f"{out} is one of the inputs, and would be overwritten. Choose another name."
                )
    files.check_replaceable(out, kind, args.overwrite)


def _inputs(args: argparse.Namespace) -> Iterator[Path]:
    """Every file or folder that any other option names, such as the stop words or a model's source."""
    for option, value in vars(args).items():
        for text in value if isinstance(value, list) else [value]:
            if option not in _OUTPUT_OPTIONS and isinstance(text, str) and text:
                file, suffix, _ = text.partition(".py:")
                source = (
                    file + ".py" if suffix else "" if option == "model" else text
                )  # a zoo name is no file
                if os.path.isfile(source) or (option == "files" and os.path.isdir(source)):
                    yield Path(source)

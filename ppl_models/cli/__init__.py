"""The `ppl-models` command.

Each module in `COMMANDS` has `register(commands)`, which adds its subcommands and sets `run`. They import
the library inside `run`, so that `--help` answers at once.
"""

import argparse
import gc
import importlib
import io
import os
import sys
from collections.abc import Sequence

from ppl_models.cli.outputs import add_overwrite_option
from ppl_models.cli.signals import stop_at_once

COMMANDS = (
    "demo",
    "data",
    "embed",
    "preview",
    "choose",
    "fitting",
    "results",
    "study",
    "flow",
    "diagnose",
    "report",
    "compare",
)
# Errors whose message is all that a user needs.
EXPECTED = (ValueError, OSError, FloatingPointError, MemoryError)
# The imports alone make half a million lasting objects.
_OBJECTS_BETWEEN_COLLECTIONS = 1_000_000


def parser() -> argparse.ArgumentParser:
    top = argparse.ArgumentParser(prog="ppl-models", description="Topic models for threaded conversations.")
    commands = top.add_subparsers(title="commands", metavar="COMMAND", required=True)
    for name in COMMANDS:
        importlib.import_module(f"{__name__}.{name}").register(commands)
    for command in commands.choices.values():
        add_overwrite_option(command)
    return top


def main(argv: Sequence[str] | None = None) -> int:
    _print_any_script()
    args = parser().parse_args(argv)
    try:
        args.run(args)
    except BrokenPipeError:
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 141
    except EXPECTED as error:
        print(f"ppl-models: {error}", file=sys.stderr)
        return 1
    except KeyboardInterrupt:
        print("ppl-models: interrupted", file=sys.stderr)
        return 130
    return 0


def _print_any_script() -> None:
    """Files and pipes get UTF-8, whatever the locale. A terminal gets escapes for what it cannot show."""
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(encoding=None if stream.isatty() else "utf-8", errors="backslashreplace")


def program() -> int:
    """`main`, in a process of its own, where searching JAX's many lasting objects for cycles costs a second."""
    stop_at_once()
    gc.set_threshold(_OBJECTS_BETWEEN_COLLECTIONS)
    status = main()
    gc.freeze()
    return status

"""The options with which several processes share one fit."""

import argparse
import os
import sys
import traceback
from collections.abc import Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING

from ppl_models.cli import EXPECTED
from ppl_models.cli.inputs import read_inputs
from ppl_models.errors import InputError

if TYPE_CHECKING:
    import polars as pl

    from ppl_inference import Cluster


def add_process_options(parser: argparse.ArgumentParser) -> None:
    group = parser.add_argument_group(
        "several processes, which each run this command on the same files or on their own; process 0 writes the fit"
    )
    group.add_argument("--coordinator", metavar="HOST:PORT", help="where process 0 listens")
    group.add_argument("--processes", type=int, metavar="N")
    group.add_argument("--process-index", type=int, metavar="I", help="from 0 to N - 1")


@contextmanager
def joined(args: argparse.Namespace) -> Iterator["Cluster | None"]:
    """The processes that the options name, if any. All leave the block together, once process 0 has done."""
    options = (args.coordinator, args.processes, args.process_index)
    if options == (None, None, None):
        yield None
        return
    if None in options:
        raise InputError("give --coordinator, --processes and --process-index together.")
    from ppl_inference import Cluster

    stdout = os.dup(1)
    os.dup2(2, 1)  # the transport's C++ library reports its connections on standard output
    cluster = Cluster(*options)
    try:
        yield cluster
        cluster.wait()
    except BaseException as error:
        message = f"ppl-models: {error}" if isinstance(error, EXPECTED) else traceback.format_exc()
        print(message, file=sys.stderr, flush=True)
        os._exit(1)  # an orderly exit would wait for the other processes
    os.dup2(stdout, 1)


def own_messages(args: argparse.Namespace, cluster: "Cluster | None") -> "pl.DataFrame | None":
    """None on a process that names the same files as process 0, which will deal it a share."""
    from ppl_models.corpus.team import Team

    return read_inputs(args)[0] if Team(cluster).reads(args.files) else None

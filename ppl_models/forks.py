"""Noticing a forked process in which JAX or Polars would wait for ever on threads that the fork left behind."""

import os
import re
from contextlib import suppress
from pathlib import Path

# The workers that either library starts when it first computes. Merely importing it starts none of them.
_WORKERS = re.compile(r"tf_|polars-\d")
_parent_had_workers = _is_stranded = False


def watch() -> None:
    if hasattr(os, "register_at_fork"):
        os.register_at_fork(before=_look_for_workers, after_in_child=_note_fork)


def check_not_forked() -> None:
    if _is_stranded:
        raise RuntimeError(
            "this process was forked from one that had already used JAX or Polars, and they would hang here. "
            "Start your workers with multiprocessing.get_context('spawn')."
        )


def _look_for_workers() -> None:
    """Only Linux names its threads in this folder, and only there does Python fork by default."""
    global _parent_had_workers
    for name in Path("/proc/self/task").glob("*/comm"):
        with suppress(OSError):
            _parent_had_workers |= bool(_WORKERS.match(name.read_text(errors="replace")))


def _note_fork() -> None:
    global _is_stranded
    _is_stranded = _parent_had_workers

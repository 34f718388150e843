"""Running chains side by side, with one progress bar."""

import threading
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from typing import Any

import jax
from tqdm.auto import tqdm

from ppl_inference import num_cores

# Runs calls side by side, and hands each a function to which it reports its progress.
type Run = Callable[[Sequence[Any]], list[Any]]


class _Stopped(Exception):
    pass


@contextmanager
def side_by_side(show: bool | None, total: int | None) -> Iterator[Run]:
    """Yields a function that runs calls side by side, giving each a way to report its progress."""
    stop, wide = threading.Event(), jax.config.jax_enable_x64
    passes = 0

    def report(stage: str) -> None:
        nonlocal passes
        if stop.is_set():
            raise _Stopped
        passes += stage == "warm-up"
        bar.set_description(f"warm-up {passes}" if stage == "warm-up" else stage, refresh=False)
        bar.update(stage != "warm-up")

    def one(call: Any) -> Any:
        try:
            with jax.enable_x64(wide):
                return call(report)
        except _Stopped:
            return None
        except BaseException:
            stop.set()
            raise

    def run(calls: Sequence[Any]) -> list[Any]:
        with ThreadPoolExecutor(min(len(calls), num_cores())) as pool:
            try:
                return [calls[0](report)] if len(calls) == 1 else list(pool.map(one, calls))
            except BaseException:
                stop.set()
                raise

    with tqdm(total=total, disable=None if show is None else not show, leave=False, miniters=0) as bar:
        yield run

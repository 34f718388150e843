"""Running chains side by side, with one progress bar."""

import signal
import threading
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor, as_completed
from contextlib import contextmanager
from typing import Any

import jax
from tqdm.auto import tqdm

from ppl_inference import kernel_cache, num_cores
from ppl_models.compile_cache import use_compilation_cache

# Runs calls side by side, and hands each a function to which it reports its progress.
type Run = Callable[[Sequence[Any]], list[Any]]

# Stages whose length is not known beforehand. They are counted beside the bar, and do not move it.
_OPEN_ENDED = ("search", "warm-up")

_interrupted = threading.Event()


class _Stopped(Exception):
    pass


@contextmanager
def working() -> Iterator[None]:
    """For the whole of a fit: its kernels are kept on disk, and Ctrl-C cannot be lost.

    A KeyboardInterrupt is lost if it lands in a finaliser or in JAX's hook on the garbage collector. So it is
    noted, and raised again at the next report of progress.
    """
    use_compilation_cache()
    is_main = threading.current_thread() is threading.main_thread()
    listens = is_main and signal.getsignal(signal.SIGINT) is signal.default_int_handler
    if listens:
        signal.signal(signal.SIGINT, _interrupt)
    try:
        with kernel_cache():
            yield
        _check_interrupt()
    finally:
        if listens:
            signal.signal(signal.SIGINT, signal.default_int_handler)
            _interrupted.clear()


def _interrupt(*_: Any) -> None:
    _interrupted.set()
    raise KeyboardInterrupt


def _check_interrupt() -> None:
    if _interrupted.is_set():
        raise KeyboardInterrupt


@contextmanager
def side_by_side(show: bool | None, total: int | None) -> Iterator[Run]:
    """Yields a function that runs calls side by side, giving each a way to report its progress."""
    stop, wide = threading.Event(), jax.config.jax_enable_x64
    passes: Counter[str] = Counter()

    def report(stage: str) -> None:
        _check_interrupt()
        if stop.is_set():
            raise _Stopped
        passes[stage] += 1
        is_open_ended = stage in _OPEN_ENDED
        bar.set_description(f"{stage} {passes[stage]}" if is_open_ended else stage, refresh=False)
        bar.update(not is_open_ended)

    def one(call: Any) -> Any:
        with jax.enable_x64(wide):
            return call(report)

    def run(calls: Sequence[Any]) -> list[Any]:
        if len(calls) == 1:
            return [calls[0](report)]
        pool = ThreadPoolExecutor(min(len(calls), num_cores()))
        try:
            futures = [pool.submit(one, call) for call in calls]
            for future in as_completed(futures):
                future.result()
            return [future.result() for future in futures]
        except BaseException:
            stop.set()
            raise
        finally:  # after an error the others stop at their next report, which may be a long compilation away
            pool.shutdown(wait=False, cancel_futures=True)

    hidden = None if show is None else not show
    with working(), tqdm(total=total, disable=hidden, leave=False, miniters=0) as bar:
        yield run

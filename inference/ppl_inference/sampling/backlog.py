"""Recording a chain's sweeps on a thread of their own, while the chain goes on."""

from collections import deque
from collections.abc import Callable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import contextmanager

import jax

type Task = Callable[[], None]


@contextmanager
def backlog(length: int) -> Iterator[Callable[[Task], None]]:
    """Yields a function that takes tasks, which run in order. At most `length` wait, and all are done at the end.

    A task's error is raised at a later call. With a length of 0, each task runs at once on the caller's thread.
    """
    pool, wide = ThreadPoolExecutor(1, thread_name_prefix="ppl-record"), jax.config.jax_enable_x64
    waiting: deque[Future[None]] = deque()

    def run(task: Task) -> None:
        with jax.enable_x64(wide):
            task()

    def submit(task: Task) -> None:
        waiting.append(pool.submit(run, task))
        while waiting and (len(waiting) > length or waiting[0].done()):
            waiting.popleft().result()

    try:
        yield submit if length else run
        for future in waiting:
            future.result()
    finally:
        pool.shutdown(wait=False, cancel_futures=True)

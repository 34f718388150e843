"""Using several cores. One compiled function runs on one core, but Python threads may each call one."""

import os
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor

import jax

from ppl_inference.runtime import hardware

_ELEMENTS_A_SHARD = 500_000
_MIN_TO_SHARE = 100_000


def num_cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


_pool = ThreadPoolExecutor(num_cores(), thread_name_prefix="ppl-shard")


def num_shards(size: int) -> int:
    """It depends on the work and never on the cores, so that a seed gives one result everywhere."""
    if size < _MIN_TO_SHARE or not hardware.current().is_cpu:
        return 1
    return min(2 * -(-size // (2 * _ELEMENTS_A_SHARD)), 16)


def spread[Result](calls: Sequence[Callable[[], Result]], threaded: bool = True) -> list[Result]:
    """Each call's result. Pass `threaded=False` while tracing."""
    if not threaded or len(calls) < 2:
        return [call() for call in calls]
    wide = jax.config.jax_enable_x64

    def run(call: Callable[[], Result]) -> Result:
        with jax.enable_x64(wide):
            return jax.block_until_ready(call())

    return list(_pool.map(run, calls))

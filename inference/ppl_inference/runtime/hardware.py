"""What the kernels and the plan need to know about the device."""

from typing import NamedTuple

import jax


class Hardware(NamedTuple):
    is_cpu: bool
    # On a CPU a chunk stays in cache. An accelerator needs enough work to hide each launch.
    chunk_entries: int
    # Of a forest's blocks: the most nodes in one, and the cost of starting one, in nodes' worth of arithmetic.
    widest_block: int
    block_cost: int


_CPU = Hardware(True, 2**14, 2**9, 30)
_ACCELERATOR = Hardware(False, 2**27, 2**15, 30_000)


def current() -> Hardware:
    return _CPU if jax.default_backend() == "cpu" else _ACCELERATOR

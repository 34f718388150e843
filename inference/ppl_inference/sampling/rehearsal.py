"""Compiling a chain's kernels on another core, while its start is being searched for."""

import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress

import jax
import numpy as np

from ppl_inference.runtime.threads import num_cores
from ppl_inference.sampling.estimate import Estimate
from ppl_inference.sampling.plan import Plan
from ppl_inference.sampling.stacked_chain import chain_for
from ppl_inference.updates.elements import Elements
from ppl_inference.updates.sweep import State

# Below these numbers of factors' elements there is no time to fill. Above, a spare sweep costs time and memory.
_SIZES = range(50_000, 2_000_000)
# Some updates, but never plain `Elements`, run only once in so many sweeps.
_SWEEPS = 8


class _Over(Exception):
    pass


@contextmanager
def rehearsing(plan: Plan) -> Iterator[None]:
    """During the block, a chain that nothing reads takes a few sweeps from a random state.

    Continuous sites could take long steps from there, and a user's own updates may not expect further calls.
    """
    graph, is_over = plan.graph, threading.Event()
    is_simple = not (graph.continuous or plan.directives.kernels or plan.directives.rules)
    if not is_simple or sum(map(len, graph.factors)) not in _SIZES or num_cores() < 2:
        yield
        return

    def report(_: str) -> None:
        if is_over.is_set():
            raise _Over

    thread = threading.Thread(target=_rehearse, args=(plan, report, jax.config.jax_enable_x64))
    thread.start()
    try:
        yield
    finally:
        is_over.set()
    thread.join()


def _rehearse(plan: Plan, report: Callable[[str], None], wide: bool) -> None:
    rng = np.random.default_rng(0)
    latents = {
        n: rng.integers(z.num_values, size=z.size, dtype=np.int32) for n, z in plan.graph.latents.items()
    }
    # A random state may be impossible. The real chain meets any other error too, and raises it.
    with jax.enable_x64(wide), suppress(Exception):
        num_sweeps = 1 if all(isinstance(update, Elements) for update in plan.updates) else _SWEEPS
        chain = chain_for(plan, seed=0, progress=report)
        chain.sample(Estimate(state=State(latents, {}, {})), num_sweeps)

"""Refusing a fit that the memory cannot hold."""

from contextlib import suppress
from pathlib import Path

import psutil

from ppl_inference import Graph


def check_memory(graph: Graph, at_once: int, num_chains: int) -> None:
    """Refuse a job that cannot fit. `at_once` chains run together."""
    tables = {name: 4 * source.size for name, source in graph.sources.items()}
    dense = [z for name, z in graph.latents.items() if not graph.can_sum_out(name)]
    beliefs = {latent.name: 4 * latent.size * latent.num_values for latent in dense}
    # A running chain holds about a dozen arrays of each table's size, and a finished one its draws and means.
    needed = (12 * at_once + 9 * num_chains) * sum(tables.values()) + 3 * at_once * sum(beliefs.values())
    needed += (20 + 8 * at_once) * sum(map(len, graph.factors))
    if needed > (available := _available()):
        largest = max(tables | beliefs, key=(tables | beliefs).__getitem__)
        raise MemoryError(
            f"this fit needs about {needed / 2**30:,.1f} GB of memory, and {available / 2**30:,.1f} GB is free; "
            f"the largest part is {largest!r}. Use fewer topics or chains, or a smaller vocabulary (max_vocabulary)."
        )


def _available() -> int:
    available = psutil.virtual_memory().available
    with suppress(OSError, ValueError):  # a container's limit
        available = min(available, int(Path("/sys/fs/cgroup/memory.max").read_text()))
    return available

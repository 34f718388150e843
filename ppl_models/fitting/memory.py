"""Refusing a fit that the memory cannot hold."""

import math
from contextlib import suppress
from pathlib import Path

import psutil

from ppl_inference import DRAW_BYTES, MAX_TRACED, MAX_UNTHINNED, Graph, Recorded
from ppl_models.reading import spilling

_COMPILER_BYTES, _SEARCH_BYTES = 200 * 2**20, 500 * 2**20
_WAITING_BYTES = 256 * 2**20
# A container's limit, its usage, and the entry of its statistics for the files that it merely caches.
_CGROUPS = {
    "/sys/fs/cgroup": ("memory.max", "memory.current", "file"),
    "/sys/fs/cgroup/memory": ("memory.limit_in_bytes", "memory.usage_in_bytes", "total_cache"),
}


def result_bytes(graph: Graph, num_draws: int) -> int:
    """The most that one finished chain holds: its means, draws, beliefs and state. EM has no draws."""
    recorded = Recorded.of(graph)
    draw = 4 * sum(recorded.sizes.values())
    traced = 4 * sum(size for size in recorded.sizes.values() if size <= MAX_TRACED)
    traced += 4 * sum(graph.tables[name].rows for name in recorded.short)
    draws = min(num_draws * draw, max(MAX_UNTHINNED * draw, DRAW_BYTES)) if num_draws else draw
    kept = [graph.latents[name] for name in recorded.latents]
    beliefs = 4 * sum(latent.size * (latent.num_values + 1) for latent in kept)
    cells = 12 * sum(table.size for table in graph.sparse_tables.values())
    state = 4 * sum(z.size for z in graph.latents.values()) if num_draws else 0
    return cells + draw + draws + num_draws * traced + beliefs + state


def needed_bytes(graph: Graph, at_once: int, num_chains: int, num_draws: int) -> int:
    """The peak of fitting and saving, beyond what the process holds already."""
    # A running chain holds about a dozen arrays of each table's size.
    running = 12 * sum(_table_bytes(graph).values()) + 3 * sum(_belief_bytes(graph).values())
    # EM keeps no value of a latent that it sums out, and its search sees only a sample of a large corpus.
    elements, is_summed = (
        sum(map(len, graph.factors)),
        not num_draws and all(map(graph.can_sum_out, graph.latents)),
    )
    lookups = (20 + 8 * at_once) * elements
    lookups = min(lookups, at_once * (_SEARCH_BYTES + 5 * elements)) if is_summed else lookups
    # Observed numbers, such as embeddings, are copied to the device once, and twice more while a chain searches.
    observed = (1 + 2 * at_once) * sum({id(array): array.nbytes for array in graph.inputs.values()}.values())
    # A result is held twice while its draws are stacked, relabelled or saved.
    results = 2 * num_chains * result_bytes(graph, num_draws)
    # Sweeps wait to be recorded, up to a bound.
    running += min(num_draws * sum(_table_bytes(graph).values()), _WAITING_BYTES)
    return _COMPILER_BYTES + at_once * running + lookups + observed + results


def check_memory(graph: Graph, at_once: int, num_chains: int, num_draws: int = 200) -> None:
    """Refuse a job that cannot fit. `at_once` chains run together."""
    spilling.tidy()  # compiling the model has read the tokens
    needed, available = needed_bytes(graph, at_once, num_chains, num_draws), _available()
    if needed > available:
        parts = _table_bytes(graph) | _belief_bytes(graph)
        raise MemoryError(
            f"this fit needs about {needed / 2**30:,.1f} GB of memory, and {available / 2**30:,.1f} GB is free; "
            f"the largest part is {max(parts, key=parts.__getitem__, default='the data')!r}. "
            "Use fewer topics or chains, or a smaller vocabulary (max_vocabulary)."
        )


def _table_bytes(graph: Graph) -> dict[str, int]:
    sizes = {name: source.size for name, source in graph.sources.items()}
    sizes |= {name: math.prod(site.value_shape) for name, site in graph.continuous.items()}
    return {name: 4 * size for name, size in sizes.items()}


def _belief_bytes(graph: Graph) -> dict[str, int]:
    return {n: 4 * z.size * z.num_values for n, z in graph.latents.items() if not graph.can_sum_out(n)}


def _available() -> int:
    available = psutil.virtual_memory().available
    for folder, (limit, usage, cache) in _CGROUPS.items():
        with suppress(OSError, ValueError, KeyError):  # there is no such limit
            statistics = dict(map(str.split, Path(folder, "memory.stat").read_text().splitlines()))
            used = int(Path(folder, usage).read_text()) - int(statistics[cache])
            available = min(available, int(Path(folder, limit).read_text()) - used)
    return available

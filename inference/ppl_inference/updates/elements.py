"""Drawing all elements of a categorical latent at once, given the tables."""

from collections.abc import Callable, Collection, Mapping, Sequence
from functools import cached_property, partial
from typing import Any

import jax
import jax.numpy as jnp
from jax import Array, lax

from ppl_inference.graph.factor_graph import Factor, Graph, Summary
from ppl_inference.kernels import categorical, streams
from ppl_inference.runtime.compiling import compiled
from ppl_inference.runtime.threads import num_shards, spread
from ppl_inference.updates import conditionals
from ppl_inference.updates.conditionals import Message
from ppl_inference.updates.sweep import Sweep


class Conditional:
    """The messages to a latent, from all of its factors but those that `skip` marks."""

    def __init__(self, graph: Graph, name: str, skip: Callable[[Factor], bool] = lambda _: False) -> None:
        self.graph, self.name = graph, name
        self.shape = (graph.latents[name].size, graph.latents[name].num_values)
        self._parts = [
            (factor, term)
            for factor, term in graph.touching(name)
            if not skip(factor) and not isinstance(graph.sources[factor.source], Summary)
        ]

    @cached_property
    def messages(self) -> list[Message]:
        with jax.ensure_compile_time_eval():
            return jax.device_put([conditionals.message(self.graph, *part) for part in self._parts])

    def arguments(self, sweep: Sweep) -> tuple[list[Message], dict[str, Array], dict[str, Array]]:
        others: Collection[str] = {name for one in self.messages for name in one.lookup.latents}
        logs = sweep.logs(one.source for one in self.messages)
        return self.messages, logs, {name: sweep.latents[name] for name in others}

    def log_weights(self, sweep: Sweep) -> Array:
        return _log_weights(*self.arguments(sweep), self.shape)

    def draw(self, sweep: Sweep) -> Array:
        shards = num_shards(self.shape[0] * -(-self.shape[1] // 16))
        tables, rows = _product(*self.arguments(sweep), self.shape)
        current = sweep.latents[self.name]
        calls = [
            partial(_draw, sweep.stream(), tables, rows, current, shard, shards) for shard in range(shards)
        ]
        parts = spread(calls, sweep.threaded)
        return parts[0] if shards == 1 else _joined(parts, self.shape[0])


_log_weights = compiled(conditionals.log_weights, static_argnames="shape")
_product = compiled(conditionals.as_product, static_argnames="shape")


@compiled(static_argnames="shards")
def _draw(
    stream: Array, tables: Sequence[Array], rows: Sequence[Array], current: Array, shard: Any, shards: int
) -> Array:
    size = -(-len(current) // shards)  # the last shard overlaps the one before

    def part(array: Array) -> Array:
        return lax.dynamic_slice_in_dim(array, shard * size, size)

    return categorical.draw(stream, tables, list(map(part, rows)), part(current))


@compiled(static_argnames="size")
def _joined(parts: Sequence[Array], size: int) -> Array:
    return jnp.concatenate([*parts[:-1], parts[-1][len(parts) * len(parts[0]) - size :]])


class Elements:
    description = "all elements at once, by inverse CDF"

    def __init__(self, graph: Graph, name: str) -> None:
        self.sites = (name,)
        self.conditional = Conditional(graph, name)

    def __call__(self, sweep: Sweep) -> None:
        sweep.set_latent(self.sites[0], self.conditional.draw(sweep))


class UserElements:
    """A user's `kernel(key, value, log_weights)`, which gives the latent's new value."""

    description = "your kernel, on the conditional log weights"

    def __init__(self, graph: Graph, name: str, kernel: Callable[..., Any]) -> None:
        self.sites = (name,)
        self.conditional, self.kernel = Conditional(graph, name), jax.jit(kernel)

    def __call__(self, sweep: Sweep) -> None:
        (name,) = self.sites
        values: Mapping[str, Array] = sweep.latents
        new = self.kernel(
            streams.key(sweep.stream()),
            values[name],
            self.conditional.log_weights(sweep)[:, : self.conditional.shape[1]],
        )
        sweep.set_latent(name, new.astype(jnp.int32).reshape(values[name].shape))

"""Drawing all states of a `MarkovTree` at once, given the tables."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import jax
import jax.numpy as jnp
from jax import Array

from ppl_inference.graph.factor_graph import Graph, Term, Tree
from ppl_inference.kernels import streams
from ppl_inference.kernels.chunks import take
from ppl_inference.kernels.tree import forest, passes
from ppl_inference.runtime.compiling import compiled
from ppl_inference.updates.elements import Conditional
from ppl_inference.updates.sweep import Sweep


@jax.tree_util.register_dataclass
@dataclass(frozen=True)
class Forest:
    """A `Tree` on the device. With a `chooser`, `group` holds elements of that latent, for `group_of`."""

    sources: tuple[str, str] = field(metadata={"static": True})
    chooser: str | None = field(metadata={"static": True})
    schedule: forest.Schedule
    initial: Any
    transition: Any
    group: Any
    group_of: Any

    def tables(self, logs: Mapping[str, Array]) -> tuple[Array, Array]:
        return take(logs[self.sources[0]], self.initial), take(logs[self.sources[1]], self.transition)


def on_device(prior: Tree) -> Forest:
    group = prior.group
    parts = (group.latent, group.element, group.step) if isinstance(group, Term) else (None, group, None)
    schedule = forest.schedule(prior.parents)
    with jax.ensure_compile_time_eval():
        return jax.device_put(
            Forest(prior.sources, parts[0], schedule, prior.initial, prior.transition, *parts[1:])
        )


@compiled(short_rows=True)
def _sample(
    stream: Array, prior: Forest, logs: Mapping[str, Array], chooser: Any, evidence: Array, old: Array
) -> Array:
    group = prior.group if chooser is None else take(prior.group_of, take(chooser, prior.group))
    states = passes.sample(
        streams.key(stream), prior.schedule, *prior.tables(logs), evidence[:, : prior.initial.shape[1]], group
    )
    return jnp.where(states < 0, old, states)


class WholeTree:
    """Runs in every `period`-th sweep, or in all of them if their number is being traced."""

    def __init__(self, graph: Graph, name: str, period: int = 1) -> None:
        self.sites, self.period = (name,), period
        self.description = "all nodes at once: an upward pass, then backward sampling"
        self.description += f", in every {period}th sweep" if period > 1 else ""
        self.prior = graph.latents[name].tree
        self.evidence = Conditional(graph, name, skip=lambda factor: factor.site == name)

    @cached_property
    def forest(self) -> Forest:
        assert self.prior is not None
        return on_device(self.prior)

    def __call__(self, sweep: Sweep) -> None:
        if isinstance(sweep.number, int) and (sweep.number + 1) % self.period:
            return
        (name,), prior = self.sites, self.forest
        chooser = sweep.latents[prior.chooser] if prior.chooser else None
        evidence, logs = self.evidence.log_weights(sweep), sweep.logs(prior.sources)
        sweep.set_latent(name, _sample(sweep.stream(), prior, logs, chooser, evidence, sweep.latents[name]))

"""Finding the sites whose common offset the data cannot see.

A softmax is unchanged if one number is added to all of its arguments. So the effects of a covariate on all topics
can rise together, and only their prior objects. The same holds where the effects are the location of other sites,
such as each thread's logits, as long as those rise with them.
"""

from collections.abc import Mapping
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from numpyro.distributions import constraints

from ppl_inference.graph import density
from ppl_inference.graph.expression import evaluate
from ppl_inference.graph.factor_graph import Graph, Structure, Summary
from ppl_inference.graph.recorded import kept_deterministic
from ppl_inference.graph.sites import Site
from ppl_inference.runtime.compiling import compiled

type Arrays = Mapping[str, Any]


@compiled(static_argnames="structure")
def shifted(
    structure: Structure, positions: Arrays, shifts: Arrays, inputs: Arrays, counts: Arrays
) -> tuple[dict[str, Array], dict[str, Array]]:
    """The positions with `shifts` added, and the terms of the density there.

    A site with a location keeps its distance from it. Locations depend on earlier sites alone, so volume is kept.
    """
    before, moved = density.constrain(structure, positions, inputs)[0], dict(positions)
    for site in structure.continuous:
        if site.name in shifts:
            moved[site.name] += shifts[site.name]
        if site.name in positions and site in structure.direct and site.inputs:
            location = getattr(site.distribution(before), "loc", None)
            if location is not None and positions[site.name].shape == site.value_shape:
                after = density.constrain(structure, moved, inputs)[0]
                moved[site.name] += site.distribution(after).loc - location
    return moved, density.terms(structure, moved, inputs, counts, {})


def candidates(graph: Graph) -> list[Site]:
    """The sites that take any real values, and have several."""
    return [
        site
        for name, site in graph.continuous.items()
        if name not in graph.given
        and site in graph.direct
        and np.prod(site.value_shape) > 1
        and is_real(site)
    ]


def is_real(site: Site) -> bool:
    support = site.family.support  # type: ignore[attr-defined]
    return getattr(support, "base_constraint", support) is constraints.real


def changing_sources(graph: Graph) -> list[str]:
    """Those that a continuous site enters."""
    return [name for name, source in graph.sources.items() if source.inputs & graph.continuous.keys()]


class Probe:
    """Shifts of the continuous sites, tried at a random point with random counts."""

    def __init__(self, graph: Graph) -> None:
        self.graph, self._rng = graph, np.random.default_rng(0)
        self._still = {site.name: np.zeros(site.value_shape, np.float32) for site in candidates(graph)}
        self.positions = {
            name: self._rng.normal(0, 0.3, density.position_shape(site)).astype(np.float32)
            for name, site in graph.continuous.items()
        }
        summaries = [name for name, source in graph.sources.items() if isinstance(source, Summary)]
        self._counts = {name: self._some_counts(name) for name in changing_sources(graph)}
        self.inputs = density.with_summaries(
            graph.structure, graph.inputs, {name: self._some_counts(name) for name in summaries}
        )
        self._terms = self._at({})[1]

    def _some_counts(self, source: str) -> np.ndarray:
        return self._rng.integers(1, 4, self.graph.sources[source].size, np.int32)

    def _at(self, shifts: Arrays) -> tuple[dict[str, np.ndarray], dict[str, np.ndarray]]:
        arguments = (self.positions, {**self._still, **shifts}, self.inputs, self._counts)
        return jax.device_get(shifted(self.graph.structure, *arguments))

    def shift(self, name: str, axis: int | None) -> tuple[dict[str, np.ndarray], bool]:
        """The positions after a random shift that is constant along `axis`, and whether only its prior noticed."""
        shape = self._still[name].shape
        shift = self._rng.uniform(0.5, 1.5, [1 if at == axis else size for at, size in enumerate(shape)])
        positions, terms = self._at({name: self._still[name] + shift.astype(np.float32)})
        others = (part for part in terms if part != name)
        return positions, all(np.allclose(terms[n], self._terms[n], rtol=1e-5, atol=1e-3) for n in others)

    def offsets(self) -> dict[str, tuple[int, dict[str, np.ndarray]]]:
        """For each site with an unseen offset: its axis, and the positions after a shift along that."""
        found = {}
        for name, still in self._still.items():
            for axis in (axis for axis, size in enumerate(still.shape) if size > 1):
                positions, unseen = self.shift(name, axis)
                # A site of which nothing at all is seen has no contrasts to single out.
                if unseen and not self.shift(name, None)[1]:
                    found[name] = (axis, positions)
        return found


def offset_axes(graph: Graph) -> dict[str, int]:
    """By site, deterministic ones included: the axis along which the data tell only differences."""
    if graph.given or not candidates(graph):
        return {}
    probe = Probe(graph)
    found = probe.offsets()
    axes = {name: axis for name, (axis, _) in found.items()}
    known = {*graph.continuous, *probe.inputs}
    nodes = {name: graph.trace.deterministic[name] for name in kept_deterministic(graph)}
    nodes = {name: node for name, node in nodes.items() if node.inputs & {*found} and node.inputs <= known}
    if not nodes:
        return axes
    before = jax.device_get(_computed(graph.structure, tuple(nodes.values()), probe.positions, probe.inputs))
    for _, positions in found.values():
        after = jax.device_get(_computed(graph.structure, tuple(nodes.values()), positions, probe.inputs))
        for name, old, new in zip(nodes, before, after):
            change = np.asarray(new, float) - old
            even = [a for a, size in enumerate(change.shape) if size > 1 and np.ptp(change, a).max() < 1e-3]
            axes |= {name: even[-1]} if even and np.abs(change).max() > 1e-2 else {}
    return axes


@compiled(static_argnames=("structure", "nodes"))
def _computed(structure: Structure, nodes: Any, positions: Arrays, inputs: Arrays) -> list[Array]:
    return [
        jnp.asarray(array) for array in evaluate(nodes, density.constrain(structure, positions, inputs)[0])
    ]

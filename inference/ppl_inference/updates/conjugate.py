"""Updating means, rates and scales from sufficient statistics, all elements of a site at once."""

import math
from collections.abc import Callable, Collection, Mapping, Sequence
from functools import cached_property, reduce
from typing import Any

import jax
import jax.numpy as jnp
from jax import Array

from ppl_inference.compiler.conjugacy import Conjugacy, Link
from ppl_inference.graph import density
from ppl_inference.graph.evidence import Evidence
from ppl_inference.graph.expression import evaluate
from ppl_inference.graph.factor_graph import Structure
from ppl_inference.graph.families.conjugate import Family, plus
from ppl_inference.kernels import slices
from ppl_inference.kernels.chunks import add_at
from ppl_inference.runtime.compiling import compiled
from ppl_inference.updates.sweep import Sweep

type Arrays = Mapping[str, Any]


class OnStatistics:
    """Takes the statistics once, and then draws each site in turn. Those that are `maximised` take their best value."""

    def __init__(self, conjugacies: Sequence[Conjugacy], maximised: Collection[str] = ()) -> None:
        self.conjugacies, self.maximised = conjugacies, maximised
        self.sites = tuple(one.site.name for one in conjugacies)
        self.evidence = list(dict.fromkeys(link.evidence for one in conjugacies for link in one.links))
        self.sources = [source for one in self.evidence for source in one.sources]
        self.description = "from the sufficient statistics"

    @cached_property
    def _on_device(self) -> Sequence[Conjugacy]:
        with jax.ensure_compile_time_eval():
            return jax.device_put(self.conjugacies)

    def __call__(self, sweep: Sweep) -> None:
        context = (sweep.graph.structure, sweep.positions, sweep.known)
        gathered = self._gathered(*context, sweep.counts(self.sources), sweep)
        sweep.set_positions(self.given(gathered, *context, sweep))

    def best(
        self, structure: Structure, positions: Arrays, inputs: Arrays, counts: Arrays
    ) -> dict[str, Array]:
        """An M step, for counts that may be expected ones."""
        context = (structure, positions, inputs)
        return self.given(self._gathered(*context, counts, None), *context, None)

    def _gathered(
        self, structure: Structure, positions: Arrays, inputs: Arrays, counts: Arrays, sweep: Sweep | None
    ) -> dict[Evidence, Any]:
        return {
            one: _gathered(
                sweep and sweep.stream(),
                structure,
                one,
                positions,
                inputs,
                {n: counts[n] for n in one.sources},
            )
            for one in self.evidence
            if one.sources
        }

    def given(
        self,
        gathered: Mapping[Evidence, Any],
        structure: Structure,
        positions: Arrays,
        inputs: Arrays,
        sweep: Sweep | None,
    ) -> dict[str, Array]:
        """The sites' positions, given these statistics. Without a sweep, all are maximised."""
        positions = dict(positions)
        for one in self._on_device:
            name = one.site.name
            stream = None if sweep is None or name in self.maximised else sweep.stream()
            context = (structure, one, positions, inputs, [gathered.get(link.evidence) for link in one.links])
            if one.family is None:
                positions[name] = _by_slices(stream, *context)
            elif sweep is None or stream is None:
                positions[name] = _mean(*context)
            else:
                positions[name] = _posterior(*context).draw(stream, positions[name], sweep.threaded)
        return {name: positions[name] for name in self.sites}


@compiled(static_argnames=("structure", "evidence"))
def _gathered(
    stream: Array | None,
    structure: Structure,
    evidence: Evidence,
    positions: Arrays,
    inputs: Arrays,
    counts: Arrays,
) -> Any:
    return evidence.gathered(stream, density.constrain(structure, positions, inputs)[0], counts)


def posterior(one: Conjugacy, values: Arrays, gathered: Sequence[Any]) -> Family:
    assert one.family is not None
    value, family = values[one.site.name], one.family

    def likelihood(link: Link, statistics: Any) -> Family:
        by_entry = family.through(
            link.evidence.about(link.node, statistics, values), _parameter(one, link, values), value
        )
        return jax.tree.map(lambda part: _by_element(link, part, value.shape), by_entry)

    return reduce(
        plus, map(likelihood, one.links, gathered), family.of_prior(one.site.distribution(values), value)
    )


@compiled(static_argnames="structure")
def _posterior(
    structure: Structure, one: Conjugacy, positions: Arrays, inputs: Arrays, gathered: Any
) -> Family:
    return posterior(one, density.constrain(structure, positions, inputs)[0], gathered)


@compiled(static_argnames="structure")
def _mean(structure: Structure, one: Conjugacy, positions: Arrays, inputs: Arrays, gathered: Any) -> Array:
    return _posterior(structure, one, positions, inputs, gathered).mean(positions[one.site.name])


@compiled(static_argnames="structure")
def _by_slices(
    stream: Array | None,
    structure: Structure,
    one: Conjugacy,
    positions: Arrays,
    inputs: Arrays,
    gathered: Any,
) -> Array:
    """For a site that enters rates alone, under any prior."""
    values, priors = density.constrain(structure, positions, inputs)
    site, links = one.site, one.links
    likelihoods: list[Any] = [
        link.evidence.about(link.node, own, values) for link, own in zip(links, gathered)
    ]
    rates = evaluate([link.node for link in links], values)

    def gain(position: Array) -> Array:
        value, prior = density.constrained(site, position, values, True)
        gains = (
            _by_element(link, likelihood.gain(rate, _parameter(one, link, values)(value)), value.shape)
            for link, likelihood, rate in zip(links, likelihoods, rates)
        )
        return sum(gains, prior - priors[site.name])

    start = jnp.asarray(positions[site.name], float)
    return slices.climb(start, gain) if stream is None else slices.draw(stream, start, gain)


def _parameter(one: Conjugacy, link: Link, values: Arrays) -> Callable[[Array], Array]:
    return lambda value: jnp.asarray(evaluate([link.node], {**values, one.site.name: value})[0])


def _by_element(link: Link, entries: Array, shape: tuple[int, ...]) -> Array:
    entries = jnp.broadcast_to(entries, link.node.shape)
    if link.owner is None:
        return entries.reshape(shape)
    return add_at(jnp.zeros(math.prod(shape) + 1), link.owner, entries.ravel())[:-1].reshape(shape)

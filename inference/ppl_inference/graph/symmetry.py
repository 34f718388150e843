"""Which axes share a latent's values as their labels, and which of those labels may be swapped."""

import itertools
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Any

import jax
import numpy as np
from scipy.sparse import coo_array, csgraph

from ppl_inference.graph import density
from ppl_inference.graph.expression import ancestors, evaluate
from ppl_inference.graph.factor_graph import Computed, Graph, RateSum, Summary, Term
from ppl_inference.graph.recorded import kept_deterministic

type Axis = tuple[str, int]

_MAX_CANDIDATES = 8


@dataclass(frozen=True)
class Labels:
    """One permutation relabels the values of `latents` and the `axes` (site, axis) together.

    It leaves the model unchanged as long as it only swaps labels with equal `classes`.
    """

    latents: tuple[str, ...]
    axes: tuple[Axis, ...]
    classes: tuple[int, ...]


def labels(graph: Graph) -> list[Labels]:
    found = []
    for latents, source_axes in _tied(graph):
        size = graph.latents[latents[0]].num_values
        terms = [term for factor in graph.factors for term in factor.terms if term.latent in latents]
        classes = _classes(graph, terms, source_axes, size)
        axes = [(n, axis) for n, axis in source_axes if n in graph.tables and axis < _rank(graph, n)]
        moving = [graph.sources[name] for name, _ in source_axes if name not in graph.constants]
        summarised = graph.continuous and any(graph.summary_of(name) for name in latents)
        if summarised or any(source.inputs & graph.continuous.keys() for source in moving):
            more, symmetric = _continuous_axes(graph, source_axes, classes)
            axes, classes = axes + more, classes if symmetric else np.arange(size)
        axes += [
            axis
            for name in kept_deterministic(graph)
            for axis in _following(graph, name, latents, axes, size)
        ]
        found.append(Labels(tuple(latents), tuple(axes), tuple(classes.tolist())))
    return [*found, *_of_terms(graph, {axis for group in found for axis in group.axes})]


def _of_terms(graph: Graph, taken: set[Axis]) -> Iterator[Labels]:
    """The terms of a product of two learned matrices have labels too, although no latent of the model takes them."""
    for source in graph.sources.values():
        if isinstance(source, RateSum) and source.right and (size := source.right.shape[0]) > 1:
            axes, symmetric = _continuous_axes(graph, [], np.zeros(size, int))
            if symmetric and axes and taken.isdisjoint(axes):
                taken |= {*axes}
                axes += [
                    a for name in kept_deterministic(graph) for a in _following(graph, name, [], axes, size)
                ]
                yield Labels((), tuple(axes), (0,) * size)


def _following(graph: Graph, name: str, latents: list[str], axes: list[Axis], size: int) -> list[Axis]:
    """The axes of a deterministic site that follow a permutation of its inputs, at a random point."""
    node, rng, order = graph.trace.deterministic[name], np.random.default_rng(0), np.roll(np.arange(size), 1)
    candidates = [(name, axis) for axis, length in enumerate(node.shape) if length == size]
    if not candidates or not node.inputs & {*latents, *(site for site, _ in axes)}:
        return []
    leaves = [leaf for leaf in ancestors([node]) if leaf.op == "input" and leaf.value not in graph.data]
    highest = {
        leaf.value: graph.latents[leaf.value].num_values if leaf.value in graph.latents else 1
        for leaf in leaves
    }
    before = {
        leaf.value: rng.uniform(0, highest[leaf.value], leaf.shape).astype(leaf.dtype) for leaf in leaves
    }
    after = {
        n: np.argsort(order)[v].astype(v.dtype) if n in latents else _permuted(v, n, axes, order)
        for n, v in before.items()
    }
    compute = jax.jit(lambda values: evaluate([node], {**graph.data, **values})[0])
    plain, moved = np.asarray(compute(before)), np.asarray(compute(after))
    subsets = (
        list(subset)
        for count in range(len(candidates), 0, -1)
        for subset in itertools.combinations(candidates, count)
    )
    return next(
        (
            subset
            for subset in subsets
            if np.allclose(_permuted(plain, name, subset, order), moved, 1e-3, 1e-5)
        ),
        [],
    )


def _rank(graph: Graph, name: str) -> int:
    site = graph.trace.sites[name]
    return len(site.value_shape)


def _tied(graph: Graph) -> Iterator[tuple[list[str], list[Axis]]]:
    edges = {(t.latent, (f.source, t.axis)) for f in graph.factors for t in f.terms if t.axis is not None}
    for source in graph.sources.values():  # proportions read as they stand keep their labels
        if isinstance(source, Computed) and source.node.op == "input" and source.node.value in graph.sources:
            edges |= {(graph.reading(source.node.value)[0].terms[0].latent, (source.name, 1))}
    nodes: list[Any] = [*graph.latents, *sorted({axis for _, axis in edges})]
    links = [*edges, *_paired_by_priors(graph, nodes[len(graph.latents) :])]
    pairs = np.array([[nodes.index(a), nodes.index(b)] for a, b in links], int).reshape(-1, 2)
    component = csgraph.connected_components(coo_array((np.ones(len(pairs)), pairs.T), (len(nodes),) * 2))[1]
    for number in dict.fromkeys(component[: len(graph.latents)]):
        members = [node for node, label in zip(nodes, component) if label == number]
        yield [n for n in members if isinstance(n, str)], [n for n in members if not isinstance(n, str)]


def _paired_by_priors(graph: Graph, axes: list[Axis]) -> Iterator[tuple[Axis, Axis]]:
    """Two axes of one prior or constant that can be permuted together but not apart, as those of a diagonal."""
    fixed = {**graph.priors, **graph.constants}
    for first, second in itertools.combinations(axes, 2):
        name, shape = first[0], graph.sources[first[0]].shape
        if name == second[0] and name in fixed and fixed[name].ndim and shape[first[1]] == shape[second[1]]:
            array, order = fixed[name].reshape(shape), np.roll(np.arange(shape[first[1]]), 1)
            alone, together = (_permuted(array, name, some, order) for some in ([first], [first, second]))
            if np.array_equal(array, together) and not np.array_equal(array, alone):
                yield first, second


def _permuted(array: np.ndarray, name: str, axes: list[Axis], order: np.ndarray) -> np.ndarray:
    for site, axis in axes:
        array = np.take(array, order, axis) if site == name else array
    return array


def _classes(graph: Graph, terms: list[Term], axes: list[Axis], size: int) -> np.ndarray:
    """The least label that each one can be swapped with, as far as gates and constants tell."""
    if any(term.moves and term.axis is None for term in terms):
        return np.arange(size)
    fixed = {**graph.priors, **graph.constants}
    arrays = {n: fixed[n].reshape(graph.sources[n].shape) for n, _ in axes if n in fixed and fixed[n].ndim}
    gates = [term.allowed for term in terms if term.allowed is not None]
    # A cheap fingerprint of each label rules out most pairs.
    prints = [
        np.moveaxis(np.nan_to_num(arrays[n], neginf=-1e3), a, 0).reshape(size, -1).sum(1, float)
        for n, a in axes
        if n in arrays
    ]

    def can_swap(first: int, second: int) -> bool:
        order = np.arange(size)
        order[[first, second]] = second, first
        alike = all(np.isclose(values[first], values[second]) for values in (*gates, *prints))
        return alike and all(np.array_equal(a, _permuted(a, name, axes, order)) for name, a in arrays.items())

    classes = np.arange(size)
    for label in range(1, size):
        classes[label] = next(
            (other for other in np.unique(classes[:label]) if can_swap(other, label)), label
        )
    return classes


def _continuous_axes(graph: Graph, source_axes: list[Axis], classes: np.ndarray) -> tuple[list[Axis], bool]:
    """The axes of the right length that, permuted with the counts, leave the density as it was at a random point."""
    rng, size = np.random.default_rng(0), len(classes)
    order = np.arange(size)
    for number in np.unique(classes):
        order[classes == number] = np.roll(order[classes == number], 1)
    counts = {
        n: rng.integers(1, 4, s.shape).astype(np.float32)
        for n, s in graph.sources.items()
        if s.inputs or isinstance(s, Summary)
    }
    counts = {
        n: c for n, c in counts.items() if n not in graph.constants or isinstance(graph.sources[n], Summary)
    }
    positions = {
        n: rng.normal(0, 0.3, density.position_shape(s)).astype(np.float32)
        for n, s in graph.continuous.items()
    }
    known = density.with_summaries(graph.structure, graph.inputs, counts)
    values = jax.device_get(density.values_at(graph.structure, positions, known))

    def log_density(axes: list[Axis]) -> np.ndarray:
        def moved(arrays: Mapping[str, np.ndarray]) -> dict[str, np.ndarray]:
            return {name: _permuted(array, name, axes, order) for name, array in arrays.items()}

        parts = density.log_joint_parts(
            graph.structure, {}, {**graph.inputs, **moved(values)}, moved(counts), {}
        )
        return np.array([density.total([part]) for part in parts.values()])

    candidates = [
        (n, axis) for n, value in values.items() for axis, length in enumerate(value.shape) if length == size
    ]
    reference = log_density([])
    for count in range(
        len(candidates), -1 if len(candidates) <= _MAX_CANDIDATES else len(candidates) - 1, -1
    ):
        for axes in itertools.combinations(candidates, count):
            if np.allclose(log_density([*source_axes, *axes]), reference, rtol=2e-6, atol=1e-3):
                return list(axes), True
    return candidates, False

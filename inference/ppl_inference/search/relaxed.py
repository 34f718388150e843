"""A simpler graph, like LDA's, on which the warm-up finds tables to start from.

Hard assignments of whole messages get stuck early, and single tokens do not. So each draw that a latent emits
gets a copy of that latent, and the copies share a table of proportions: the declared one, or one with a row
for each tree or other group that the prior ties together.
"""

import math
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import replace
from functools import reduce
from typing import Any, NamedTuple

import numpy as np

from ppl_inference.graph.factor_graph import (
    Computed,
    Factor,
    Graph,
    Latent,
    Outcome,
    Source,
    Summary,
    Table,
    Term,
)
from ppl_inference.kernels.tree import ancestry
from ppl_inference.runtime.indices import in_order

_PRIOR = 0.1
# Past this many copies, a sample of the elements will do: the exact sweeps that follow see them all.
_MAX_COPIES = 700_000


# The names of the declared latents that one relaxed latent stands for.
type Members = tuple[str, ...]


class Relaxed(NamedTuple):
    """`start` has the latents that could be relaxed, and `soft` has their copies.

    Declared latents that pick a row together are one latent here, and `parts` lists them for each.
    """

    start: Graph
    soft: Graph
    parts: dict[str, list[Latent]]

    @property
    def is_token_level(self) -> bool:
        """Whether every latent has one draw for each element, and so is its own copy."""
        return self.soft.latents.keys() == self.start.latents.keys()

    def declared(self, values: Mapping[str, Any]) -> dict[str, Any]:
        """The values of the declared latents, from those of `start`'s."""
        result = {}
        for name, parts in self.parts.items():
            value = values[name]
            for part in reversed(parts[1:]):
                value, result[part.name] = divmod(value, part.num_values)
            result[parts[0].name] = value
        return result


def relax(graph: Graph, whole: bool = False) -> Relaxed:
    """Unless it is to be `whole`, a large model keeps the copies of a sample of its elements."""
    tables: dict[str, Source] = {}
    start: list[Factor] = []
    soft: list[Factor] = []
    copies: dict[str, Latent] = {}
    latents: dict[str, Latent] = {}
    parts: dict[str, list[Latent]] = {}
    for members, emitting in _emissions(graph).items():
        name = emitting[0].terms[0].latent
        parts[name] = [graph.latents[member] for member in members]
        latent = Latent(name, parts[name][0].size, math.prod(part.num_values for part in parts[name]))
        latents[name], aligned = latent, all(factor.terms[0].is_aligned for factor in emitting)
        share = 1 if aligned or whole else _MAX_COPIES / sum(map(len, emitting))
        sampled = (
            np.ones(latent.size, bool) if share >= 1 else np.random.default_rng(0).random(latent.size) < share
        )
        prior = _prior(graph, latent, members, emitting, sampled, tables)
        start += [prior, *emitting]
        for factor in emitting:
            tables[factor.source] = graph.sources[factor.source]
        if aligned:
            soft += [prior, *emitting]
            copies[name] = latent
            continue
        for number, factor in enumerate(filter(len, (f.take(sampled[f.terms[0].element]) for f in emitting))):
            copy, (term,), each = f"{name} {number}", factor.terms, np.arange(len(factor), dtype=np.int32)
            copies[copy] = Latent(copy, len(factor), latent.num_values)
            own_value = replace(prior.terms[0], latent=copy, element=each)
            soft.append(Factor(copy, prior.source, each, prior.offset[term.element], (own_value,)))
            soft.append(replace(factor, terms=(replace(term, latent=copy, element=each),)))

    priors = {name: graph.priors.get(name, np.asarray(_PRIOR, np.float32)) for name in tables}
    # Without smoothing, leaving a token out would leave some tokens impossible.
    priors = {
        name: np.asarray(0.01, np.float32) if _is_param(tables[name]) else p for name, p in priors.items()
    }
    tables = {name: Table(name, table.shape, frozenset()) for name, table in tables.items()}
    base = replace(graph, sources=tables, continuous={}, direct=(), priors=priors, constants={})
    return Relaxed(
        replace(base, latents=latents, factors=tuple(start)),
        replace(base, latents=copies, factors=tuple(soft)),
        parts,
    )


def _is_param(table: Source) -> bool:
    return isinstance(table, Table) and table.site is not None and table.site.is_param


def _emissions(graph: Graph) -> dict[Members, list[Factor]]:
    """By latent, the observed factors whose row it picks, without their gates.

    Where the cases of one site have different latents, only the coarsest is kept: the others would find the
    same topics again. Factors with several latents are used only if no factor has one of those alone.
    """

    def moving(factor: Factor) -> list[Term]:
        return [replace(term, allowed=None) for term in factor.terms if term.moves]

    def coarseness(option: tuple[Members, Factor]) -> tuple[int, int]:
        members, factor = option
        return graph.latents[members[0]].size, -len(factor.terms[0].step)

    options: dict[str, list[tuple[Members, Factor]]] = {}
    taken: dict[str, tuple[str, ...]] = {}  # for each latent, those of the first factor that has it
    for factor in sorted(graph.factors, key=lambda factor: len(moving(factor))):
        names = tuple(term.latent for term in moving(factor))
        learned = factor.source not in graph.constants and not isinstance(
            graph.sources[factor.source], Outcome
        )
        if (
            factor.value is not None
            and learned
            and names
            and all(taken.get(n, names) == names for n in names)
        ):
            taken |= dict.fromkeys(names, names)
            repeats = np.ceil(factor.weight).clip(0, 8).astype(int) if factor.weight is not None else None
            members, plain = _with_one_latent(
                graph, replace(factor, terms=tuple(moving(factor)), weight=None)
            )
            plain = _in_one_slice(graph.sources[factor.source], plain)
            plain = plain if repeats is None else plain.take(np.repeat(np.arange(len(factor)), repeats))
            options.setdefault(factor.site, []).extend([(members, plain)] if len(plain) else [])

    emissions: dict[Members, list[Factor]] = {}
    for factors in filter(None, options.values()):
        coarsest = min(factors, key=coarseness)[0]
        emissions.setdefault(coarsest, []).extend(
            _once(graph, [f for members, f in factors if members == coarsest])
        )
    order = list(graph.latents)
    return dict(sorted(emissions.items(), key=lambda item: order.index(item[0][0])))


def _in_one_slice(source: Source, factor: Factor) -> Factor:
    """The slices of a computed table, such as its eras, come from the same sites, so they start as one."""
    if not isinstance(source, Computed) or factor.value is None or not len(factor):
        return factor
    return replace(factor, offset=factor.value + (factor.offset - factor.value).min())


def _once(graph: Graph, cases: list[Factor]) -> Iterator[Factor]:
    """Each element of a site in one of its cases alone: where a switch offers several, the one with most rows."""
    seen = np.zeros(graph.trace.sites[cases[0].site].size, bool)
    for factor in sorted(cases, key=lambda factor: -graph.sources[factor.source].rows):
        if (new := ~seen[factor.position]).any():
            yield factor if new.all() else factor.take(new)
        seen[factor.position] = True


def _with_one_latent(graph: Graph, factor: Factor) -> tuple[Members, Factor]:
    """The widest latent, joined with those nested with it element by element. The rest are set at random."""
    widest = max(factor.terms, key=lambda term: len(term.step))
    reads = {(other.site, term.latent) for other in graph.factors for term in other.terms}
    joined, offset, rng = [widest], factor.offset, np.random.default_rng(0)
    for term in (term for term in factor.terms if term is not widest):
        size = graph.latents[term.latent].size
        nested = (widest.latent, term.latent) in reads or (term.latent, widest.latent) in reads
        alike = size == graph.latents[widest.latent].size and np.array_equal(term.element, widest.element)
        if nested and alike:
            joined.append(term)
        else:
            offset = offset + rng.choice(term.step, size)[term.element]
    members, step = tuple(t.latent for t in joined), reduce(np.add.outer, (t.step for t in joined)).ravel()
    return members, replace(
        factor, offset=offset, terms=(replace(widest, latent=" and ".join(members), step=step),)
    )


def _prior(
    graph: Graph,
    latent: Latent,
    members: Members,
    emissions: list[Factor],
    sampled: np.ndarray,
    tables: dict[str, Source],
) -> Factor:
    """A prior factor over all of the latent's elements, in their order. Adds its source to `tables`."""
    each, values = in_order(latent.size), np.arange(latent.num_values, dtype=np.int32)
    declared = [factor for factor in graph.factors if factor.site == latent.name]
    aligned, name = all(factor.terms[0].is_aligned for factor in emissions), f"{latent.name} shares"
    if len(declared) == 1 and len(declared[0].terms) == 1 and len(declared[0]) == latent.size:
        source = graph.sources[declared[0].source]
        if not isinstance(source, Outcome) and (source.rows > 1 or aligned):
            source = _behind(graph, source)
            tables[source.name] = source
            return replace(declared[0], source=source.name)
    if aligned and (tree := graph.latents[members[0]].tree):
        group = _by_parents_draw(tree.parents, emissions)
    else:
        group = _finest(_groups(graph, part) for part in members)
    group = group if aligned or group.any() else each
    used = np.bincount(group[sampled], minlength=group.max() + 1) > 0
    group = np.where(used, np.cumsum(used), 0).astype(np.int32)[group]  # row 0 keeps its prior
    tables[name] = Table(name, (int(group.max()) + 1, latent.num_values), frozenset())
    return Factor(latent.name, name, each, group * latent.num_values, (Term(latent.name, each, values),))


def _by_parents_draw(parents: np.ndarray, emissions: list[Factor]) -> np.ndarray:
    """Groups for a tree whose nodes have one draw each, such as an author.

    Nodes under equal draws have alike states, even where states alternate and so every whole tree has them all.
    """
    drawn = np.zeros(len(parents) + 1, np.int32)  # the last place is that of the roots' missing parent
    for factor in emissions:
        assert factor.value is not None
        drawn[factor.terms[0].element] = 1 + factor.value
    return drawn[parents]


def _groups(graph: Graph, name: str) -> np.ndarray:
    """For each of a latent's elements, the number of the group that its prior ties it to, as a document does."""
    latent, first = graph.latents[name], 0
    if latent.tree is not None:
        return ancestry.roots(latent.tree.parents)
    cases = [(factor, _read_by(graph, factor)) for factor in graph.factors if factor.site == name]
    groups = np.zeros(latent.size, np.int32)
    for factor, read in sorted(
        cases, key=lambda case: _number_of(case[1])
    ):  # where cases overlap, the finest
        groups[factor.position] = first + read
        first += int(read.max()) + 1
    return groups


def _read_by(graph: Graph, prior: Factor) -> np.ndarray:
    """The rows that a prior reads, or the groups of a latent that it reads, whichever tell more elements apart."""
    source = graph.sources[prior.source]
    options = [prior.offset // source.width * (not isinstance(source, Outcome))]
    for term in prior.terms[:-1]:
        is_shared = graph.latents[term.latent].tree is None and not term.is_aligned
        options.append(term.element if is_shared else _groups(graph, term.latent)[term.element])
    return _finest(options)


def _finest(options: Iterable[np.ndarray]) -> np.ndarray:
    return max(options, key=_number_of)


def _number_of(groups: np.ndarray) -> int:
    return np.count_nonzero(np.bincount(groups))


def _behind(graph: Graph, source: Source) -> Source:
    """For another latent's proportions, that latent's own prior, so that the two agree on their labels."""
    for name in source.inputs & graph.sources.keys():
        if isinstance(graph.sources[name], Summary):
            latent = graph.reading(name)[0].terms[0].latent
            priors = [graph.sources[factor.source] for factor in graph.factors if factor.site == latent]
            return next((prior for prior in priors if prior.shape == source.shape), source)
    return source

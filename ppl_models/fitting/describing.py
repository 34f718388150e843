"""Working out a fit's schema: what each site and each of its axes is about."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from ppl_inference import (
    Graph,
    Labels,
    Node,
    Plan,
    Trace,
    bounded_latents,
    explain_plan,
    family_name,
    kept_deterministic,
    kernel_names,
    labels,
    offset_axes,
    site_parents,
    topic_table_sites,
)
from ppl_models.corpus import Corpus
from ppl_models.corpus.encoding import FIELDS
from ppl_models.corpus.meaning import Axis
from ppl_models.corpus.simulated import identify
from ppl_models.fitting.priors import prior_of
from ppl_models.models import Model
from ppl_models.prediction.layout import SiteAxes, layout_of
from ppl_models.record.schema import (
    RESERVED_DIMS,
    VOCABULARY,
    Emission,
    Kind,
    Schema,
    SiteInfo,
    TreeInfo,
    sites_observing,
)

_DIMS = {f"{field}_vocabulary": dim for field, dim in VOCABULARY.items()}
_DIMS |= {field: dim.replace("word", "token") for field, dim in VOCABULARY.items()}


def describe(model: Model, corpus: Corpus, plan: Plan) -> Schema:
    graph, trace = plan.graph, plan.graph.trace
    observes = {name: identify(corpus, array) or () for name, array in trace.observations.items()}
    bare = {name: SiteInfo(Kind.OBSERVED, "", (), (), False, observes=key) for name, key in observes.items()}
    found = labels(graph)
    topics, main = _topics(graph, bare, found, model.all_keywords().get("num_topics"))
    named = _named(found, main, trace)
    computed = _computed_nodes(graph, topics)
    layout, dims = layout_of(model, corpus, trace, computed), _Dims(trace, named)
    sites, offsets, bounded = {}, offset_axes(graph), bounded_latents(graph)
    for name in (*trace.sites, *kept_deterministic(graph)):
        about: dict[str, Any] = {"kind": Kind.DETERMINISTIC, "family": "deterministic"}
        if name in trace.sites:
            about = _about(plan, name) | {"observes": observes.get(name, ())}
        else:
            about["parents"] = tuple(
                other for other in trace.sites if other in trace.deterministic[name].inputs
            )
        about |= {"offset_axis": offsets.get(name), "bounded": name in bounded}
        shape = tuple(map(int, trace.shape(name)))
        site_dims = dims.of_site(name, shape, layout.axes[name])
        sites[name] = SiteInfo(dims=site_dims, shape=shape, local=name in layout.local, **about)
    for what, emission in topics.items():
        if emission.source in computed:
            topics[what] = replace(emission, dims=dims.of_rows(graph, emission, layout.axes[emission.source]))
    trees = {name: _tree(graph, name) for name, latent in graph.latents.items() if latent.tree}
    return Schema(sites, named, topics, trees, dims.coords, explain_plan(plan))


def _computed_nodes(graph: Graph, topics: Mapping[str, Emission]) -> dict[str, Node]:
    """The tables of topics that the model computes, by the names of their sources and of the sites that keep them."""
    sources = {emission.source: graph.sources[emission.source] for emission in topics.values()}
    sources |= {site: graph.sources[source] for source, site in topic_table_sites(graph).items()}
    return {name: source.node for name, source in sources.items() if hasattr(source, "node")}


class _Dims:
    """Gives names to axes. A name has one size and one list of labels and, unless reserved, is not a site's."""

    def __init__(self, trace: Trace, named: Mapping[str, Labels]) -> None:
        self._trace, self._named = trace, named
        self._by_axis = {axis: dim for dim, group in named.items() for axis in group.axes}
        self._taken = {*trace.sites, *trace.deterministic, "chain", "draw"} - {*RESERVED_DIMS}
        self._sizes: dict[str, int] = {}
        self.coords: dict[str, tuple[str, ...]] = {}

    def of_site(self, name: str, shape: Sequence[int], axes: SiteAxes) -> tuple[str, ...]:
        plates = self._trace.sites[name].plates if name in self._trace.sites else {}
        wanted = [_dim(axis, self._by_axis.get((name, n)), plates.get(n)) for n, axis in enumerate(axes)]
        return self._distinct(name, wanted, shape, axes)

    def of_rows(self, graph: Graph, emission: Emission, axes: SiteAxes) -> tuple[str, ...]:
        """Of a computed table, but for its last axis."""
        terms = [term for factor in graph.reading(emission.source) for term in factor.terms]
        by_latent = {
            t.axis: dim for dim, group in self._named.items() for t in terms if t.latent in group.latents
        }
        shape = graph.sources[emission.source].shape[:-1]
        wanted = [_dim(axis, by_latent.get(n), None) for n, axis in enumerate(axes[: len(shape)])]
        return self._distinct(emission.site, wanted, shape, axes)

    def _distinct(
        self, name: str, wanted: Sequence[str], shape: Sequence[int], axes: SiteAxes
    ) -> tuple[str, ...]:
        dims: list[str] = []
        for place, (dim, size, axis) in enumerate(zip(wanted, shape, axes)):
            names = (
                axis.labels
                if axis and axis.size == size and dim not in (*self._named, *RESERVED_DIMS)
                else None
            )
            dim = f"to_{dim}" if dim in wanted[:place] and dim else dim
            dim = f"{dim}_index" if dim in self._taken else dim
            clashes = self._sizes.get(dim, size) != size or (names and self.coords.get(dim, names) != names)
            dims.append(f"{name}_dim_{place}" if not dim or clashes or dim in dims else dim)
            self._sizes[dims[-1]] = size
            if names:
                self.coords[dims[-1]] = names
        return tuple(dims)


def _dim(axis: Axis | None, label: str | None, plate: str | None) -> str:
    """The corpus's name for an axis comes first, then that of a latent's values, a plate's, and a column's."""
    if axis and axis.of_corpus:
        return "reply" if axis.name.startswith("replies_") else _DIMS.get(axis.name, axis.name)
    own = axis.name if axis else ""
    if axis and axis.labels and (plate or own) in RESERVED_DIMS and not label:
        return f"{plate or own}_level"
    return label or plate or own


def _about(plan: Plan, name: str) -> dict[str, Any]:
    graph, site = plan.graph, plan.graph.trace.sites[name]
    kinds: dict[Kind, Any] = {
        Kind.TABLE: graph.tables | graph.sparse_tables,
        Kind.LATENT: graph.latents,
        Kind.CONTINUOUS: graph.continuous,
    }
    return {
        "kind": next((kind for kind, names in kinds.items() if name in names), Kind.OBSERVED),
        "sparse": name in graph.sparse_tables,
        "family": family_name(site),
        "prior": prior_of(graph.trace, name),
        "parents": tuple(site_parents(graph, name)),
        "kernels": () if site.observed else tuple(kernel_names(plan, name)),
    }


def _topics(graph: Graph, sites: Mapping[str, SiteInfo], found: list[Labels], wanted: Any) -> Any:
    """Topics are the labels that pick word rows: those that number `wanted`, or else the most numerous."""
    options: dict[str, list[Emission]] = {}
    for what in (*FIELDS, "authors"):
        for factor in (
            f for f in graph.factors if f.site in sites_observing(sites, what) and f.value is not None
        ):
            emissions = [
                Emission(factor.site, factor.source, t.latent, t.axis)
                for t in factor.terms
                if t.axis is not None
            ]
            options.setdefault(what, []).extend(emissions)
    latents = [
        emission.latent for what, emissions in options.items() if what != "authors" for emission in emissions
    ]
    latents = latents or [emission.latent for emission in options.get("authors", [])]

    def preference(name: str) -> tuple[bool, bool, int]:
        size, group = graph.latents[name].num_values, next(g for g in found if name in g.latents)
        return "topic" in _plates(group, graph.trace), size == wanted, size

    if not latents:
        return {}, None
    main = next(group for group in found if max(latents, key=preference) in group.latents)
    chosen = {
        what: next((e for e in emissions if e.latent in main.latents), None)
        for what, emissions in options.items()
    }
    return {what: emission for what, emission in chosen.items() if emission}, main


def _plates(group: Labels, trace: Trace) -> list[str]:
    plates = [trace.sites[name].plates.get(axis) for name, axis in group.axes if name in trace.sites]
    return [plate for plate in plates if plate]


def _named(found: list[Labels], main: Labels | None, trace: Trace) -> dict[str, Labels]:
    named = {"topic": main} if main else {}
    for group in found:
        if group is not main:
            plates = [plate for plate in _plates(group, trace) if plate not in (*named, "topic")]
            named[plates[0] if plates else f"{group.latents[0]}_value" if group.latents else "component"] = (
                group
            )
    return named


def _tree(graph: Graph, name: str) -> TreeInfo:
    tree = graph.latents[name].tree
    assert tree is not None
    initial, transition = (source if source in graph.tables else "" for source in tree.sources)
    return TreeInfo(
        initial,
        transition,
        "" if tree.group is None or isinstance(tree.group, np.ndarray) else tree.group.latent,
    )

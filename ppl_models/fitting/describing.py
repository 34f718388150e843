"""Working out a fit's schema: what each site and each of its axes is about."""

from collections.abc import Collection, Mapping
from contextlib import suppress
from typing import Any

import numpy as np

from ppl_inference import (
    Graph,
    Labels,
    Plan,
    Trace,
    explain_plan,
    family_name,
    kept_deterministic,
    kernel_names,
    labels,
    site_parents,
)
from ppl_models.corpus import Corpus
from ppl_models.corpus.encoding import FIELDS
from ppl_models.corpus.simulated import identify
from ppl_models.models import Model
from ppl_models.record.schema import (
    GLOBAL_DIMS,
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
_GROWS, _VARIES = "+", "?"


def describe(model: Model, corpus: Corpus, plan: Plan) -> Schema:
    graph, trace = plan.graph, plan.graph.trace
    shapes = _shapes(trace, [*trace.sites, *kept_deterministic(graph)])
    observes = {name: identify(corpus, array) or () for name, array in trace.observations.items()}
    bare = {name: SiteInfo(Kind.OBSERVED, "", (), (), False, observes=key) for name, key in observes.items()}
    found = labels(graph)
    topics, main = _topics(graph, bare, found, model.all_keywords().get("num_topics"))
    named = _named(found, main, trace)
    by_axis = {axis: dim for dim, labels in named.items() for axis in labels.axes}
    axes = _corpus_axes(model, corpus, shapes, by_axis)
    coords: dict[str, tuple[str, ...]] = {}
    sites = {}
    for name, shape in shapes.items():
        dims: list[str] = []
        for axis, size in enumerate(shape):
            dim = (
                axes[name][axis]
                or by_axis.get((name, axis))
                or _other_dim(graph, corpus, name, axis, size, coords)
            )
            dims.append(dim.strip(_GROWS + _VARIES) or f"{name}_dim_{axis}")
            dims[-1] = f"to_{dims[-1]}" if dims[-1] in dims[:-1] else dims[-1]
        # If in doubt a table is held at its fitted value, and a change of its shape is then an error.
        held = ("", *GLOBAL_DIMS) if name in graph.latents else ("", *GLOBAL_DIMS, _VARIES)
        local = any(dim not in held for dim in axes[name])
        about: dict[str, Any] = {"kind": Kind.DETERMINISTIC, "family": "deterministic"}
        if name in trace.sites:
            about = _about(plan, name) | {"observes": observes.get(name, ())}
        else:
            about["parents"] = tuple(
                other for other in trace.sites if other in trace.deterministic[name].inputs
            )
        sites[name] = SiteInfo(dims=tuple(dims), shape=shape, local=local, **about)
    trees = {name: _tree(graph, name) for name, latent in graph.latents.items() if latent.tree}
    return Schema(_distinct_dims(sites), named, topics, trees, coords, explain_plan(plan))


def _shapes(trace: Trace, names: Any) -> dict[str, tuple[int, ...]]:
    return {name: tuple(map(int, trace.shape(name))) for name in names}


def _corpus_axes(
    model: Model, corpus: Corpus, shapes: Mapping[str, tuple[int, ...]], labelled: Collection[tuple[str, int]]
) -> dict[str, list[str]]:
    """The corpus's name for each axis, or "" if its size is constant.

    Another axis is `_GROWS` if it is a multiple of a local axis or a constant longer, and else `_VARIES`.
    """
    sizes = corpus.axes()
    try:
        probe = corpus.probe()
        other = _shapes(model.trace(probe), shapes)
        pairs = {(sizes[axis], size): axis for axis, size in probe.axes().items() if axis in sizes}
    except Exception:  # the model closes over arrays of this very corpus, so sizes alone must tell
        other = {
            n: tuple(size if (n, axis) in labelled else -1 for axis, size in enumerate(s))
            for n, s in shapes.items()
        }
        pairs = {(size, -1): axis for axis, size in reversed(sizes.items())}
    names = {
        pair: "reply" if axis.startswith("replies_") else _DIMS.get(axis, axis)
        for pair, axis in pairs.items()
    }

    def dim(size: int, probed: int) -> str:
        if (size, probed) in names or probed in (size, -1):
            return names.get((size, probed), "")
        local = [pair for pair, name in names.items() if name not in GLOBAL_DIMS]
        return _GROWS if any(size - a == probed - b or size * b == probed * a for a, b in local) else _VARIES

    return {name: list(map(dim, shape, other[name])) for name, shape in shapes.items()}


def _about(plan: Plan, name: str) -> dict[str, Any]:
    graph, site = plan.graph, plan.graph.trace.sites[name]
    kinds: dict[Kind, Any] = {
        Kind.TABLE: graph.tables,
        Kind.LATENT: graph.latents,
        Kind.CONTINUOUS: graph.continuous,
    }
    return {
        "kind": next((kind for kind, names in kinds.items() if name in names), Kind.OBSERVED),
        "family": family_name(site),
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
        size, plates = graph.latents[name].num_values, _plates(found, name, graph.trace)
        return "topic" in plates, size == wanted, size

    if not latents:
        return {}, None
    main = next(group for group in found if max(latents, key=preference) in group.latents)
    chosen = {
        what: next((e for e in emissions if e.latent in main.latents), None)
        for what, emissions in options.items()
    }
    return {what: emission for what, emission in chosen.items() if emission}, main


def _plates(found: list[Labels], latent: str, trace: Trace) -> list[str]:
    axes = next(group.axes for group in found if latent in group.latents)
    plates = [trace.sites[name].plates.get(axis) for name, axis in axes if name in trace.sites]
    return [plate for plate in plates if plate]


def _named(found: list[Labels], main: Labels | None, trace: Trace) -> dict[str, Labels]:
    named = {"topic": main} if main else {}
    for group in found:
        if group is not main:
            plates = [
                plate for plate in _plates(found, group.latents[0], trace) if plate not in (*named, "topic")
            ]
            named[plates[0] if plates else f"{group.latents[0]}_value"] = group
    return named


def _other_dim(graph: Graph, corpus: Corpus, name: str, axis: int, size: int, coords: dict[str, Any]) -> str:
    """A plate's name, with the names of covariates or levels if it can only be theirs."""
    site = graph.trace.sites.get(name)
    dim = site.plates.get(axis, "") if site else ""
    options = set()
    for rows in (corpus.threads, corpus.messages):
        options |= {design.names for design in rows.designs if dim.startswith(("covariate", "feature"))}
        options |= {view.levels for view in rows.asked.values() if hasattr(view, "levels")}
    with suppress(ValueError):
        (names,) = (names for names in options if len(names) == size)
        coords[dim or f"{name}_dim_{axis}"] = names
    return dim


def _distinct_dims(sites: dict[str, SiteInfo]) -> dict[str, SiteInfo]:
    """A dimension has one size and, unless it is reserved, not the name of a site."""
    taken = {*sites, "chain", "draw"} - {*RESERVED_DIMS}
    sizes: dict[str, int] = {}
    for name, site in sites.items():
        dims = [f"{dim}_index" if dim in taken else dim for dim in site.dims]
        for axis, (dim, size) in enumerate(zip(dims, site.shape)):
            if sizes.setdefault(dim, size) != size or dim in dims[:axis]:
                dims[axis] = f"{name}_dim_{axis}"
        sites[name] = SiteInfo(**{**vars(site), "dims": tuple(dims)})
    return sites


def _tree(graph: Graph, name: str) -> TreeInfo:
    tree = graph.latents[name].tree
    assert tree is not None
    initial, transition = (source if source in graph.tables else "" for source in tree.sources)
    return TreeInfo(
        initial,
        transition,
        "" if tree.group is None or isinstance(tree.group, np.ndarray) else tree.group.latent,
    )

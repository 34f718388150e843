"""From a trace to a factor graph: which sites are tables, which are latents, and which need gradients."""

from collections.abc import Collection, Mapping
from contextlib import suppress
from dataclasses import replace
from typing import Any

import jax
import numpy as np
import numpyro.distributions as dist
from numpyro.distributions import constraints

from ppl_inference.compiler import recording
from ppl_inference.compiler.coordinates import Opaque
from ppl_inference.compiler.factors import Factoriser
from ppl_inference.compiler.topic_tables import with_topic_tables
from ppl_inference.declare.markov_tree import MarkovTree
from ppl_inference.errors import refusal
from ppl_inference.graph import expression, sources
from ppl_inference.graph.factor_graph import Computed, Factor, Graph, Latent, Source, Table, Tree
from ppl_inference.graph.families.dirichlet import concentration
from ppl_inference.graph.sites import COUNTING, ROW_FORMS, Form, Part, Site, Trace


def build(
    trace: Trace,
    data: Mapping[str, np.ndarray] | None = None,
    by_gradient: Collection[str] = (),
    given: Collection[str] = (),
) -> Graph:
    """`data` replaces the observations. Sites named in `by_gradient` or `given` never become tables."""
    data = dict(trace.data() if data is None else data)
    sizes = {name: _num_values(s) for name, s in trace.sites.items() if s.discrete and not s.observed}
    factoriser = Factoriser(sizes, data)
    factors: list[Factor] = []
    trees: dict[str, Tree] = {}
    direct = []
    positive = frozenset(name for name, site in trace.sites.items() if _is_nonnegative(site))
    for site in trace.sites.values():
        _check(site, sizes)
        with suppress(Opaque):
            site_factors, lists = factoriser.rate_sum(site, positive)
            factors += site_factors
            data |= lists
            continue
        if site.family is MarkovTree and not site.observed:
            trees[site.name], site_factors = _tree(factoriser, site)
        elif (found := _factors(factoriser, site)) is None:
            direct.append(site)
            continue
        else:
            site_factors = found
        factors += site_factors
        if site.observed and site in factoriser.sources:
            source = factoriser.sources[site]
            data[source.name] = _without_masked(source, data[site.name], site_factors)
    factors += _summaries(factoriser, trace)

    read = {name for tree in trees.values() for name in tree.sources} | {f.source for f in factors}
    found_sources = [source for source in factoriser.sources.values() if source.name in read]
    tables = _tables(trace, found_sources, direct, {*by_gradient, *given})
    renamed = {s.name: _site_read(s) for s in found_sources if _site_read(s) in tables}
    all_sources = {**tables, **{s.name: s for s in found_sources if s.name not in renamed}}
    for name, tree in trees.items():
        trees[name] = replace(tree, sources=tuple(renamed.get(s, s) for s in tree.sources))  # type: ignore[arg-type]
    free = {n: s for n, s in trace.sites.items() if not (s.observed or s.discrete or n in tables)}
    fixed = {name: source for name, source in all_sources.items() if source.inputs <= data.keys()}
    graph = Graph(
        trace=trace,
        data=data,
        latents={
            name: Latent(name, _size(trace.sites[name]), k, trees.get(name)) for name, k in sizes.items()
        },
        sources=all_sources,
        factors=tuple(replace(f, source=renamed.get(f.source, f.source)) for f in factors if len(f)),
        continuous=free,
        direct=tuple(site for site in direct if site.name not in tables),
        priors={name: _prior(table, data) for name, table in tables.items() if name in fixed},
        constants={
            name: sources.host_logs(source, data) for name, source in fixed.items() if name not in tables
        },
        log_constant=factoriser.log_constant,
        given=frozenset(given),
    )
    return with_topic_tables(graph)


def _size(site: Site) -> int:
    return int(np.prod(site.value_shape))


def _is_nonnegative(site: Site) -> bool:
    support = _support(site) if site.is_param else getattr(site.family, "support", None)
    supports = ("positive", "nonnegative", "nonnegative_integer", "unit_interval", "simplex")
    return any(support is getattr(constraints, name) for name in supports)


def _num_values(site: Site) -> int:
    if site.family is MarkovTree:
        return site.parts[Part.INITIAL].shape[-1]
    if site.family not in COUNTING or Part.TOTAL in site.parts:
        raise refusal(
            site.name,
            f"is a latent {site.family.__name__}, and no rule samples that",
            "Discrete latents may be Categorical, Bernoulli or MarkovTree: list its values in a Categorical",
        )
    return site.parts[Part.PARAMETER].shape[-1] if COUNTING[site.family][1] in ROW_FORMS else 2


def _check(site: Site, latents: Mapping[str, int]) -> None:
    if Part.SCALE in site.parts and not site.observed:
        raise refusal(site.name, "is latent and scaled, which declares no model", "Scale observed sites only")
    if Part.MASK in site.parts and not (site.observed or site.discrete):
        raise refusal(site.name, "is masked, which leaves it without a prior", "Move it out of the mask")
    if not site.observed and Part.CONCENTRATION in site.parts and (parents := site.inputs & latents.keys()):
        raise refusal(
            site.name,
            f"has a prior that depends on the discrete latent {min(parents)!r}",
            "Stack one table for each of its values, and index the stack where the table is used",
        )
    if not (site.observed or site.discrete) and (bounding := _support_inputs(site, latents)):
        raise refusal(
            site.name,
            f"has bounds that depend on the discrete latent {min(bounding)!r}",
            "Draw it between fixed bounds, and rescale it where it is used",
        )


def _support_inputs(site: Site, latents: Mapping[str, int]) -> set[str]:
    if not site.inputs & latents.keys():
        return set()

    def bounds() -> list[Any]:
        values = {
            node.value: recording.placeholder(node.value, node.shape, node.dtype) for node in site.input_nodes
        }
        return jax.tree.leaves(site.distribution(values).support)

    return {name for node in recording.record(bounds) for name in node.inputs} & latents.keys()


def _tree(factoriser: Factoriser, site: Site) -> tuple[Tree, list[Factor]]:
    try:
        return factoriser.tree(site)
    except Opaque:
        raise refusal(
            site.name,
            "chooses its tables in a way that the tree rule does not cover",
            "Pass stacked tables, and as group= either data or one latent indexed by data",
        ) from None


def _factors(factoriser: Factoriser, site: Site) -> list[Factor] | None:
    """None for a site that no discrete latent enters."""
    if site.family in COUNTING:
        try:
            return factoriser.categorical(site)
        except Opaque:
            pass
    mask = site.parts[Part.MASK].inputs if Part.MASK in site.parts else frozenset()
    if not site.observed and not (site.inputs | {site.name}) & factoriser.latents.keys():
        return None
    try:
        return factoriser.outcome(site)
    except Opaque:
        raise refusal(
            site.name,
            f"has a mask that is not a simple test of data and discrete latents ({', '.join(sorted(mask))})",
            "Compare a latent with a constant, as in mask(switch == 1)",
        ) from None


def _without_masked(source: Source, value: np.ndarray, factors: list[Factor]) -> np.ndarray:
    """Masked values may be anything, and a NaN among them would spoil every gradient."""
    used = np.zeros(source.shape[0], bool)
    for factor in factors:
        used[factor.offset // (source.size // len(used))] = True
    if used.all() or not used.any():
        return value
    flat = value.reshape(len(used), -1)
    return np.where(used[:, None], flat, flat[used.argmax()]).reshape(value.shape)


def _summaries(factoriser: Factoriser, trace: Trace) -> list[Factor]:
    factors: dict[str, Factor] = {}
    for site in trace.sites.values():
        for node in site.input_nodes:
            if node.value in trace.sites or node.value in factors:
                continue
            try:
                factor = factors[node.value] = factoriser.summary(node, site.name)
            except Opaque:
                reason = "takes proportions of something other than one latent, in groups given by data"
                raise refusal(site.name, reason, "Pass the latent itself and an array of groups") from None
            latent = trace.sites[factor.terms[0].latent]
            others = [f for f in factors.values() if f is not factor and f.terms[0].latent == latent.name]
            if latent.family is MarkovTree or others or not factor.terms[0].is_aligned:
                reason = "enters proportions more than once, or is a MarkovTree"
                raise refusal(latent.name, reason, "Take proportions of a Categorical latent, once")
    for site in trace.sites.values():
        for name in site.inputs & factors.keys():
            read = site.inputs.union(*(part.inputs for part in site.parts.values()))
            if (latent_name := factors[name].terms[0].latent) in read:
                reason = f"depends both on {latent_name!r} and on its proportions"
                raise refusal(site.name, reason, "Use one of the two")
    return list(factors.values())


def _site_read(source: Source) -> str:
    """The site that a source reads as it stands, or ""."""
    if not isinstance(source, Computed) or source.form in (Form.LOGITS, Form.ODDS):
        return ""
    return source.node.value if source.node.op == "input" else ""


def _tables(trace: Trace, found: list[Source], direct: list[Site], excluded: set[str]) -> dict[str, Table]:
    """The Dirichlet and Beta sites that are conjugate: nothing but factors reads them, a row at a time."""
    for source in found:
        site = trace.sites.get(_site_read(source))
        by_rows = isinstance(source, Computed) and source.form in ROW_FORMS
        if site is None or bool(site.event_shape) != by_rows:
            excluded |= source.inputs
    for site in direct:
        excluded |= site.inputs
    tables = {}
    for site in direct:
        if site.name in excluded:
            continue
        if Part.CONCENTRATION in site.parts:
            node = site.parts[Part.CONCENTRATION]
            tables[site.name] = Table(site.name, node.shape, node.inputs, node, site)
        elif site.is_param and _support(site) is constraints.simplex:
            shape = site.value_shape
            tables[site.name] = Table(site.name, shape, frozenset(), None, site)
    return tables


def _support(site: Site) -> constraints.Constraint:
    if site.family is not dist.ImproperUniform or site.inputs:
        return constraints.real
    support = site.distribution({}).support
    return getattr(support, "base_constraint", support)


def _on_host(node: expression.Node, data: Mapping[str, np.ndarray]) -> np.ndarray:
    """What a plate spreads over its rows stays a view of one row."""
    if node.op == "broadcast_in_dim":
        return expression.apply(node, [_on_host(node.args[0], data)])
    return np.asarray(expression.evaluate([node], data)[0])


def _prior(table: Table, data: Mapping[str, np.ndarray]) -> np.ndarray:
    prior = (
        concentration(table, data)
        if table.prior is None
        else _on_host(table.prior, data).reshape(table.matrix)
    )
    distinct = prior[tuple(slice(None) if stride else slice(1) for stride in prior.strides)]
    if not (np.isfinite(distinct).all() and distinct.min() >= 0 and distinct.max(axis=1).min() > 0):
        raise refusal(
            table.name,
            "has a negative or missing concentration, or a row of zeros",
            "Use positive numbers; a 0 rules that one value out",
        )
    return np.asarray(prior if np.ptp(distinct) else distinct.flat[0], np.float32)

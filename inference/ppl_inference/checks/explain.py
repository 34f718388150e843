"""A plan in words."""

import jax
import numpyro.distributions as dist

from ppl_inference.compiler.conjugacy import Conjugacy
from ppl_inference.graph.evidence import SplitCounts
from ppl_inference.graph.factor_graph import Factor, Graph, Outcome, Source, SparseTable, Summary, Table
from ppl_inference.graph.families.dirichlet import Dirichlet
from ppl_inference.graph.families.normal import Normal
from ppl_inference.graph.sites import Site
from ppl_inference.sampling.plan import Plan
from ppl_inference.updates.collapsed import CollapsedScan
from ppl_inference.updates.collapsed_numbers import CollapsedNumbers
from ppl_inference.updates.conjugate import OnStatistics
from ppl_inference.updates.stacked_scan import StackedScan
from ppl_inference.updates.token_scan import TokenScan


def explain_plan(plan: Plan) -> str:
    """Each site's conditional, and the kernel that samples it."""
    graph, lines = plan.graph, []
    for name, site in graph.trace.sites.items():
        shape = " x ".join(f"{size:,}" for size in site.value_shape)
        lines.append(
            f"{name}{f' [{shape}]' if shape else ''} ~ {family_name(site)}{', observed' if site.observed else ''}"
        )
        if not site.observed:
            found = _conjugacy(plan, name)
            conditional = _conjugate(found) if found and found.family else _conditional(graph, name)
            lines.append(f"    conditional: {conditional}")
            lines += [f"    kernel: {kernel}" for kernel in kernel_names(plan, name)]
    order = ", ".join("+".join(update.sites) for update in plan.updates) or "the tables alone"
    lines += ["", f"Each sweep updates {order}; a table is drawn when it is first needed."]
    lines.append(f"Device: {jax.default_backend()}.")
    for name, scan in plan.rough_scans.items():
        lines.append(
            f"A sequential scan does not suit this device or several processes. So for {name}, the warm-up alone "
            f"integrates out {', '.join(scan.tables)}, in parallel windows; the exact sweeps use drawn tables."
        )
    return "\n".join(lines)


def family_name(site: Site) -> str:
    return "param" if site.is_param else site.family.__name__.removesuffix("Probs").removesuffix("Logits")


def kernel_names(plan: Plan, name: str) -> list[str]:
    if name in plan.maximised and name in plan.graph.tables:
        return ["maximised: its normalised counts plus prior"]
    if name in plan.graph.sparse_tables:
        return [
            "conjugate draw of the cells that the data can read, with the rest of each row lumped into one"
        ]
    if found := _conjugacy(plan, name):
        return [_on_statistics(plan, found)]
    if name not in plan.graph.tables:
        return [update.description for update in plan.updates if name in update.sites] or ["given"]
    collapsing = (u for u in plan.updates if isinstance(u, CollapsedScan | TokenScan | StackedScan))
    scans = [update.sites[0] for update in collapsing if name in update.tables]
    scans += sorted(plan.graph.tables[name].inputs & plan.graph.continuous.keys())
    return ["conjugate draw" + (f"; integrated out while updating {', '.join(scans)}" if scans else "")]


def _conjugacy(plan: Plan, name: str) -> Conjugacy | None:
    steps = (update for update in plan.updates if isinstance(update, OnStatistics))
    return next((one for step in steps for one in step.conjugacies if one.site.name == name), None)


def _on_statistics(plan: Plan, found: Conjugacy) -> str:
    if found.site.name in plan.maximised:
        text = "maximised on the sufficient statistics"
    else:
        text = f"{'conjugate draw from' if found.family else 'slice sampling on'} the sufficient statistics"
    for scan in (update for update in plan.updates if isinstance(update, CollapsedNumbers)):
        text += f"; integrated out while updating {scan.sites[0]}" * (found.site.name in scan.without)
    for evidence in (link.evidence for link in found.links if isinstance(link.evidence, SplitCounts)):
        if evidence.shares:
            draws = " and ".join(dict.fromkeys(f.site for f in plan.graph.reading(evidence.shares.name)))
            text += f"; {draws} splits the counts of {evidence.site.name} among the terms of their rate"
        else:
            text += f", after a multinomial split of each non-zero {evidence.site.name} among the terms of its rate"
    return text


def _conjugate(found: Conjugacy) -> str:
    """The posterior's parameters."""
    assert found.family is not None
    sites = [link.evidence.site.name for link in found.links]
    if found.family is Normal:
        logs = ["log " * (link.evidence.site.family is dist.LogNormal) for link in found.links]
        observed = " and ".join(map(str.__add__, logs, sites))
        return f"Normal(precision-weighted mean of prior and {observed}, prior precision + precisions of {observed})"
    shape, rate = (
        "".join(f" + {link.evidence.in_words[part].format(site)}" for link, site in zip(found.links, sites))
        for part in range(2)
    )
    if found.family is Dirichlet:
        return f"Dirichlet(prior{shape})"
    return f"{found.family.__name__}(prior shape{shape}, prior rate{rate})"


def site_parents(graph: Graph, name: str) -> list[str]:
    """The sites that a site's distribution depends on."""
    site = graph.trace.sites[name]
    inputs = site.inputs.union(*(part.inputs for part in site.parts.values()))
    inputs |= {
        factor.terms[0].latent for factor in graph.factors if factor.site in inputs - graph.trace.sites.keys()
    }
    return [other for other in graph.trace.sites if other in inputs]


def _conditional(graph: Graph, name: str) -> str:
    if name in graph.tables or name in graph.sparse_tables:
        readers = dict.fromkeys(factor.site for factor in graph.reading(name))
        conjugate = "Dirichlet" if graph.trace.sites[name].event_shape else "Beta"
        return f"{conjugate}(prior{''.join(f' + counts of {site}' for site in readers)})"
    if name in graph.latents:
        terms = [
            _lookup(graph, f)
            for f, _ in graph.touching(name)
            if not isinstance(graph.sources[f.source], Summary)
        ]
        children = [
            site for site in graph.trace.sites if graph.summary_of(name) in graph.trace.sites[site].inputs
        ]
        terms += [f"p({site} | proportions of {name})" for site in children]
        return f"p({name} = k) proportional to " + " * ".join(dict.fromkeys(terms))
    children = [site for site in graph.trace.sites if name in site_parents(graph, site)]
    terms = [
        f"DirichletMultinomial(counts of {site})" if site in graph.tables else f"p({site} | ...)"
        for site in children
    ]
    return "proportional to " + " * ".join([f"p({name})", *terms])


def _lookup(graph: Graph, factor: Factor) -> str:
    source: Source = graph.sources[factor.source]
    moving = [term.latent for term in factor.terms if term.moves]
    if isinstance(source, Outcome):
        text = f"p({factor.site} | {', '.join(n for n in moving if n != factor.site) or 'data'})"
    else:
        table = (
            source.name
            if isinstance(source, Table | SparseTable)
            else f"f({', '.join(parents_of(graph, source)) or 'data'})"
        )
        if moving.count(factor.site) == 2:
            moving[moving.index(factor.site)] += "[parent]"
        first, last = (end // source.width for end in (factor.offset.min(), factor.offset.max()))
        by_data = ["."] if isinstance(source, SparseTable) or first != last else []
        text = f"{table}[{', '.join([*by_data, *moving, *[factor.site] * (factor.value is not None)])}]"
    gates = [
        f"{t.latent} in {t.allowed.nonzero()[0].tolist()}" for t in factor.terms if t.allowed is not None
    ]
    text += f" if {' and '.join(gates)}" if gates else ""
    return (
        f"prod({text})"
        if not all(term.is_aligned for term in factor.terms)
        else f"({text})"
        if gates
        else text
    )


def parents_of(graph: Graph, source: Source) -> list[str]:
    return [name if name in graph.trace.sites else "proportions" for name in sorted(source.inputs)]

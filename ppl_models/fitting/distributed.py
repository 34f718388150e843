"""One fit on several processes, each of which holds a share of the threads.

No process holds the others' text or tokens while it fits. At the end, process 0 gathers the shares on its disk.
"""

import zlib
from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from time import monotonic
from typing import Any

import numpy as np

from ppl_inference import Cluster, Estimate, Plan, State, divided, explain_plan, kernel_names, refusal
from ppl_models.corpus import Corpus, shares
from ppl_models.corpus.team import Team
from ppl_models.errors import InputError
from ppl_models.files import Location
from ppl_models.fitting import checkpoints, memory, running
from ppl_models.fitting.guidance import guidance_for
from ppl_models.fitting.workers import side_by_side, working
from ppl_models.prediction.company import training_statistics
from ppl_models.record.record import Record
from ppl_models.record.schema import Kind, Schema
from ppl_models.record.settings import Method

# The axis along which each kind of array in an estimate runs over a site's rows.
_AXES = {"means": 0, "beliefs": 0, "usage": 0, "moves": 0, "draws": 1, "traces": 1, "usage_traces": 1}


@working()
def fit_together(
    job: running.Job, data: Any, cluster: Cluster, checkpoint: Location | None, resume: bool
) -> Record:
    """The whole fit on process 0, and on each of the others a fit of its own threads."""
    began, team = monotonic(), Team(cluster)
    if not team.agrees((job.settings, job.num_chains, job.num_draws, checkpoint is None, resume)):
        raise InputError("the processes were given different models or options. Give them all the same.")
    job = replace(job, directives=replace(job.directives, sequential=False))
    base, alone = running.prepared(job, shares.own_share(data, team), sparse=False)
    _check_divisible(base, alone)
    _check_agreement(base, alone, team)
    plan, outline = divided(alone, cluster, [name for name, site in base.schema.sites.items() if site.local])
    estimates = _run(job, base, plan, team, checkpoint, resume, began)
    whole = [_gathered(base.schema, plan, estimate, team) for estimate in estimates]
    was_whole = isinstance(data, Corpus) and not data.contents.is_share
    corpus = data if team.send(was_whole, sender=0) else shares.gathered(base.corpus, team)
    if team.index or corpus is None:
        return base.with_estimates(estimates)
    schema = _whole_schema(base, outline)
    return replace(base, corpus=corpus, schema=schema, sources=corpus.contents.files).with_estimates(whole)


def _run(
    job: running.Job,
    base: Record,
    plan: Plan,
    team: Team,
    checkpoint: Location | None,
    resume: bool,
    began: float,
) -> list[Estimate]:
    is_em, numbers = job.settings.method is Method.EM, range(job.num_chains)
    memory.check_memory(plan.graph, 1, job.num_chains, 0 if is_em else job.num_draws)
    if checkpoint is not None:
        checkpoints.check_room(checkpoint, base, plan, job.num_chains, 0 if is_em else job.num_draws)
    guidance = guidance_for(base, plan.graph, None)
    with side_by_side(job.progress, None if is_em else job.num_chains * job.num_draws) as run:

        def in_turn(calls: Sequence[Any]) -> list[Any]:
            """One chain at a time, so that all processes exchange their counts in the same order."""
            return [run([call])[0] for call in calls]

        if is_em:
            return in_turn([partial(running.maximise, job, plan, guidance, n) for n in numbers])
        if resume and checkpoint is not None and checkpoints.is_in_step(checkpoint, team):
            estimates = checkpoints.resumed(base, plan, checkpoint, job.num_chains, job.num_draws)
        else:
            estimates = in_turn([partial(running.warm_up, job, plan, guidance, n) for n in numbers])
        return checkpoints.sample(
            base, plan, estimates, job.num_draws, in_turn, checkpoint, began
        ).as_sampled()


def _check_divisible(base: Record, plan: Plan) -> None:
    graph = plan.graph
    for name, site in base.schema.sites.items():
        if site.local and site.kind is not Kind.OBSERVED and site.dims[0] in (*base.schema.labels, "author"):
            raise refusal(
                name, "does not run over threads or their parts on its first axis", "Fit in one process"
            )
        if not site.local and name in graph.trace.deterministic:
            inputs = graph.trace.deterministic[name].inputs
            if any(other not in base.schema.sites or base.schema.sites[other].local for other in inputs):
                raise refusal(
                    name, "sums up all threads, and each process has only some", "Fit in one process"
                )


def _check_agreement(base: Record, plan: Plan, team: Team) -> None:
    graph, sites = plan.graph, base.schema.sites
    # The factors behind `proportions` belong to no site, and are named anew in every trace.
    factors = {(f.site, f.source, *(t.latent for t in f.terms)) for f in graph.factors if f.site in sites}
    shared = [name for name in graph.trace.sites if not sites[name].local]
    if not team.agrees((shared, sorted(factors))):
        raise InputError(
            "some process's threads lack a part of the model, such as replies. Use fewer processes."
        )
    arrays = [graph.priors.get(name, graph.data.get(name, 0)) for name in shared]
    arrays += training_statistics(base.model, base.corpus)
    numbers = [sites[name].shape for name in shared], [zlib.crc32(np.ravel(array)) for array in arrays]
    if not team.agrees((numbers, base.schema.coords)):
        raise InputError(
            "the model computes a prior, a size or word statistics from the corpus, and each process has only "
            "part of that. Pass them as keywords, or fit in one process."
        )


def _gathered(schema: Schema, plan: Plan, own: Estimate, team: Team) -> Estimate:
    """On process 0, the whole chain. It holds what one process would have kept of all threads."""
    assert plan.recorded is not None
    kept = {*plan.recorded.sizes, *plan.recorded.latents}

    def whole(arrays: dict[str, Any], axis: int = 0) -> dict[str, Any]:
        local = sorted(name for name in arrays if schema.sites[name].local)
        rows = {name: shares.gathered_rows(np.swapaxes(arrays[name], 0, axis), team) for name in local}
        return arrays | {name: np.ascontiguousarray(array.swapaxes(0, axis)) for name, array in rows.items()}

    arrays: dict[str, Any] = {
        kind: whole({name: array for name, array in getattr(own, kind).items() if name in kept}, axis)
        for kind, axis in _AXES.items()
    }
    if own.state is None:
        return replace(own, **arrays)
    sizes = {name: len(own.state.latents[name]) for name in sorted(own.move_rates)}
    move_rates = {
        name: np.average(team.each(own.move_rates[name]), 0, team.each(size)).astype(
            own.move_rates[name].dtype
        )
        for name, size in sizes.items()
    }
    # The step sizes were those of other updates than one process would go on with.
    state = State(whole(own.state.latents), whole(own.state.positions), {})
    return replace(own, **arrays, move_rates=move_rates, state=state)


def _whole_schema(base: Record, outline: Plan) -> Schema:
    """With the sizes of all shares together, and the updates that were run."""
    trace, recorded = outline.graph.trace, outline.recorded
    assert recorded is not None
    sites = {
        name: replace(site, shape=tuple(map(int, trace.shape(name))))
        for name, site in base.schema.sites.items()
        if name in trace.sites or name in recorded.sizes
    }
    if base.method is Method.EM:
        return replace(base.schema, sites=sites)
    sites |= {
        name: replace(s, kernels=tuple(kernel_names(outline, name))) for name, s in sites.items() if s.kernels
    }
    return replace(base.schema, sites=sites, plan=explain_plan(outline))

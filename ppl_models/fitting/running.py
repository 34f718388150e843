"""Fitting a model: a start for each chain, and then its sweeps or its steps of EM."""

import os
import time
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from numbers import Integral
from typing import Any

from ppl_inference import (
    Directives,
    Estimate,
    Graph,
    Guidance,
    Plan,
    em_steps,
    num_cores,
    plan,
    rehearsing,
    run_em,
    start_em,
    warmed_up,
)
from ppl_models.corpus.corpus import as_corpus
from ppl_models.corpus.simulated import sites_of_words
from ppl_models.errors import InputError
from ppl_models.fitting import checkpoints, memory
from ppl_models.fitting.describing import describe
from ppl_models.fitting.guidance import Init, guidance_for
from ppl_models.fitting.workers import side_by_side, working
from ppl_models.models import Model
from ppl_models.record.record import Record
from ppl_models.record.schema import Schema
from ppl_models.record.settings import Method, Settings


@dataclass(frozen=True)
class Job:
    """What to fit, and how."""

    model: Model
    directives: Directives
    settings: Settings
    num_chains: int
    num_draws: int
    progress: bool | None
    init: Init = None


@working()
def fit_alone(job: Job, data: Any, checkpoint: str | os.PathLike[str] | None, resume: bool) -> Record:
    """In one process."""
    began, numbers = time.monotonic(), range(job.num_chains)
    base, derived = prepared(job, data)
    num_draws = 0 if job.settings.method is Method.EM else job.num_draws
    memory.check_memory(derived.graph, min(job.num_chains, num_cores()), job.num_chains, num_draws)
    if checkpoint is not None:
        checkpoints.check_room(checkpoint, base, derived, job.num_chains, num_draws)
    guidance = guidance_for(base, derived.graph, job.init)
    if job.settings.method is Method.EM:
        with side_by_side(job.progress, None) as run:
            return base.with_estimates(run([partial(maximise, job, derived, guidance, n) for n in numbers]))
    with side_by_side(job.progress, job.num_chains * job.num_draws) as run:
        if resume and checkpoint is not None and checkpoints.exists(checkpoint):
            estimates = checkpoints.resumed(base, derived, checkpoint, job.num_chains, job.num_draws)
        else:
            with rehearsing(derived):
                estimates = run([partial(warm_up, job, derived, guidance, n) for n in numbers])
        return checkpoints.sample(base, derived, estimates, job.num_draws, run, checkpoint, began)


@working()
def extend(earlier: Record, num_draws: int, progress: bool | None) -> Record:
    """With so many more draws in each chain."""
    if not (isinstance(num_draws, Integral) and num_draws >= 1):
        raise InputError(f"num_draws must be a whole number of at least 1, not {num_draws!r}.")
    if earlier.method is Method.EM:
        raise InputError("an EM fit has no chain to continue. Fit again with more num_steps, or by Gibbs.")
    with side_by_side(progress, earlier.num_chains * num_draws) as run:
        return checkpoints.sample(
            earlier, earlier.plan(), earlier.as_sampled(), earlier.num_draws + num_draws, run
        )


def prepared(job: Job, data: Any, sparse: bool = True) -> tuple[Record, Plan]:
    """A record without chains, and its plan. Processes cannot share a table that is `sparse`."""
    corpus = as_corpus(data)
    trace = job.model.trace(corpus)
    derived = plan(trace, job.directives, sparse=sites_of_words(corpus, trace.observations) if sparse else ())
    schema = describe(job.model, corpus, derived)
    if job.settings.method is Method.EM:
        schema = _as_run_by_em(schema, derived.graph)
    base = Record(job.settings, corpus, schema, declared=job.model, directives=job.directives)
    return replace(base, sources=corpus.contents.files), derived


def warm_up(
    job: Job, derived: Plan, guidance: Guidance, number: int, progress: Callable[[str], None]
) -> Estimate:
    return warmed_up(derived, guidance, job.settings.seed, number, job.settings.num_warmup, progress)


def maximise(
    job: Job, derived: Plan, guidance: Guidance, number: int, progress: Callable[[str], None]
) -> Estimate:
    settings = job.settings
    field, recurrence = start_em(
        derived, guidance, settings.seed, number, settings.edges == "product", progress
    )
    return replace(run_em(field, settings.num_steps, progress), recurrence=recurrence)


def _as_run_by_em(schema: Schema, graph: Graph) -> Schema:
    """With EM's steps in the place of the sampler's kernels."""
    steps = em_steps(graph)
    sites = {
        name: replace(site, kernels=(steps[name],)) if name in steps else site
        for name, site in schema.sites.items()
    }
    return replace(schema, sites=sites, plan="\n".join(f"{name}: {step}" for name, step in steps.items()))

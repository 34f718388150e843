"""`fit`: its options, and their checks."""

import os
from collections.abc import Callable, Collection, Mapping, Sequence
from numbers import Integral
from typing import Any

from ppl_inference import Cluster, Directives, Rule
from ppl_models.analysis import naming
from ppl_models.api.handle import Fit
from ppl_models.errors import InputError
from ppl_models.fitting import distributed, running
from ppl_models.fitting.checkpoints import check_checkpoint, own_checkpoint
from ppl_models.fitting.guidance import fingerprint
from ppl_models.models import resolve
from ppl_models.record.settings import Method, Settings

_MAX_CHAINS = 64


def fit(
    model: Any,
    corpus: Any,
    *,
    method: str = "gibbs",
    num_chains: int = 1,
    seed: int = 0,
    search: bool = True,
    init: Fit | Mapping[str, Any] | None = None,
    num_draws: int = 200,
    num_warmup: int | None = None,
    num_steps: int | None = None,
    maximize: Collection[str] = (),
    collapse: Collection[str] | None = None,
    kernels: Mapping[str, Callable[..., Any]] | None = None,
    rules: Sequence[Rule] = (),
    edges: str = "exact",
    progress: bool | None = None,
    checkpoint: str | os.PathLike[str] | None = None,
    resume: bool = False,
    cluster: Cluster | None = None,
    **keywords: Any,
) -> Fit:
    """Fit a model to a corpus, or to anything that `Corpus.from_messages` takes. Other keywords are the model's.

    Args:
        method: "gibbs" for a fast warm-up and then exact sweeps, or "em" for a point estimate.
        num_chains: independent chains, or starts of EM.
        search: search for the best topics first; otherwise take one quick start.
        init: an earlier fit, whose topics keep their numbers, or values of sites from which to start.
        num_draws: exact sweeps that become draws.
        num_warmup: exact sweeps thrown away after the fast warm-up; by default, 10 to 300.
        num_steps: EM steps after its start; by default, for as long as they help.
        maximize: sites to set to their best value in each sweep instead of sampling them.
        collapse: tables to integrate out; by default, those of latents that emit many draws.
        kernels, rules: your own updates; see the manual.
        edges: "product" makes EM count a tree's transitions from products of marginals, as Crawford and Sen print it.
        progress: show a bar; by default, on a terminal.
        checkpoint: a file in which Gibbs saves its progress every minute. With `resume`, go on from it.
        cluster: share the threads among processes, each of which makes this call with the same messages or with
            its own. Process 0 gets the whole fit, and the others a fit of their own threads.
    """
    declared = resolve(model, keywords)
    if isinstance(init, Fit) and init.num_topics:
        declared = declared.with_defaults(num_topics=init.num_topics)
    if method == Method.EM and (kernels or rules):
        raise InputError(
            "EM draws nothing, so it has no use for kernels= or rules=. Leave them out, or fit by Gibbs."
        )
    directives = Directives(maximize, collapse, kernels or {}, rules)
    _check(
        method,
        edges,
        num_chains=(num_chains, 1),
        seed=(seed, 0),
        num_draws=(num_draws, 1),
        num_warmup=(num_warmup, 0),
        num_steps=(num_steps, 0),
    )
    if cluster is not None and checkpoint is not None:
        checkpoint = own_checkpoint(checkpoint, cluster.index)
    check_checkpoint(checkpoint, resume, method)
    settings = Settings.of(
        declared,
        directives,
        method,
        int(seed),
        num_warmup,
        num_steps,
        edges,
        bool(search),
        fingerprint(init),
    )
    job = running.Job(declared, directives, settings, num_chains, num_draws, progress, init)
    if cluster is None:
        return Fit.of(naming.carried(running.fit_alone(job, corpus, checkpoint, resume), init))
    if collapse or init is not None:
        raise InputError("several processes fit with no collapsed table and no init.")
    return Fit.of(distributed.fit_together(job, corpus, cluster, checkpoint, resume))


def _check(method: str, edges: str, **counts: tuple[Any, int]) -> None:
    if method not in tuple(Method):
        raise InputError(f"method must be 'gibbs' or 'em', not {method!r}.")
    if edges not in ("exact", "product") or (edges == "product" and method != "em"):
        raise InputError(f"edges must be 'exact', or 'product' with method='em', not {edges!r}.")
    for name, (value, least) in counts.items():
        optional = value is None and name in ("num_warmup", "num_steps")
        if not optional and not (isinstance(value, Integral) and int(value) >= least):
            raise InputError(f"{name} must be a whole number of at least {least}, not {value!r}.")
    if counts.get("num_chains", (1,))[0] > _MAX_CHAINS:
        raise InputError(f"num_chains must be at most {_MAX_CHAINS}.")

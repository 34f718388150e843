"""Each thread's marginal likelihood at each draw, where that is exact."""

import numpy as np
import xarray as xr

from ppl_inference import Marginal, NotExact
from ppl_models.diagnostics.axes import threads_of
from ppl_models.prediction.graphs import graph_on
from ppl_models.record.record import Record
from ppl_models.record.schema import Kind


def conditioned_on(fit: Record) -> list[str]:
    """The sites at whose draws the likelihood is taken. Raises `NotExact` for all that the schema can tell."""
    sites = fit.schema.sites
    needed = [name for name, site in sites.items() if site.kind in (Kind.TABLE, Kind.CONTINUOUS)]
    for name in needed:
        if sites[name].local:
            raise NotExact(f"{name!r} belongs to single threads, and cannot be integrated out exactly")
        if name not in fit.chain().draws:
            raise NotExact(f"{name!r} is a point estimate, and cross-validation needs draws")
    if not needed:
        raise NotExact("the threads share no unknown site")
    if not fit.has_model:
        raise NotExact(f"it needs the function {fit.name!r}; pass it as model= to load")
    return needed


def log_likelihood(fit: Record) -> xr.DataArray:
    """(chain, draw, thread), without the threads in which nothing is observed. Raises `NotExact`."""
    needed = conditioned_on(fit)
    graph, units = graph_on(fit, fit.corpus), {}
    for name, site in graph.trace.sites.items():
        if site.observed and site.shape and (threads := threads_of(fit, name)) is not None:
            units[name] = np.repeat(threads, site.size // len(threads))
    try:
        marginal = Marginal(graph, units, fit.corpus.num_threads)
    except NotExact as reason:
        raise NotExact(f"the threads' likelihoods are not exact, since {reason}") from None
    values = [
        [marginal(dict(zip(needed, draw))) for draw in zip(*(chain.draws[name] for name in needed))]
        for chain in fit.chains
    ]
    return fit.labelled(np.array(values), ("chain", "draw", "thread"), "threads")[..., marginal.has_data]

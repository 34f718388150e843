"""Whether a site's intervals rest on taking each word of a thread as fresh evidence, when it is not.

No widening would mend them. With nothing of the thread's own to absorb its words, the topics themselves bend towards
whatever the covariates happen to single out.
"""

import numpy as np

from ppl_models.analysis import axes
from ppl_models.analysis.words import normalised
from ppl_models.prediction import folding
from ppl_models.record.record import Record
from ppl_models.record.schema import Kind

# At this design effect, a 90% interval misses 14% of the time.
_MAX_DESIGN_EFFECT = 1.25
_MAX_TOKENS = 300_000


def latents_by_word(fit: Record, name: str) -> list[str]:
    """The words' latents whose chances the site sets, with nothing of the thread's own in between."""
    sites = fit.schema.sites
    return [
        child
        for child, site in sites.items()
        if site.kind is Kind.LATENT
        and name in site.parents
        and axes.first_dim(fit, child) in axes.TOKEN_FIELDS
        and not any(sites[parent].local for parent in site.parents)
    ]


def overcounts(fit: Record, name: str, chain: int | None = None) -> bool:
    """Whether a continuous site has such latents, unless the fit shows that its threads' words are independent."""
    latents = latents_by_word(fit, name) if fit.schema.sites[name].kind is Kind.CONTINUOUS else []
    if latents and (not fit.has_model or fit.digest is not None):
        return True
    return any(_design_effect(fit, latent, chain) > _MAX_DESIGN_EFFECT for latent in latents)


def _design_effect(fit: Record, latent: str, chain: int | None) -> float:
    """The variance of the threads' summed residuals, over what it would be if the words were independent."""
    predictor = folding.on_training(fit, chain)
    threads = getattr(fit.corpus, axes.TOKEN_FIELDS[axes.first_dim(fit, latent)]).thread
    tokens = np.arange(min(len(threads), _MAX_TOKENS))
    prior = normalised(predictor.prior_predictive(latent, tokens))
    residuals = predictor.beliefs(latent, tokens) - prior
    sums = np.zeros((fit.corpus.num_threads, residuals.shape[1]))
    np.add.at(sums, threads[tokens], residuals)
    return float(np.square(sums).sum() / max(np.square(residuals).sum(dtype=float), 1e-12))

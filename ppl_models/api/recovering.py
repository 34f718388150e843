"""`recover`: does a fit find the values that its data were simulated from?"""

import inspect
import logging
from collections.abc import Collection, Mapping
from numbers import Integral
from typing import Any

import polars as pl

from ppl_inference import Trace, evaluate
from ppl_models.api.declaring import simulate
from ppl_models.api.fit import fit
from ppl_models.corpus.corpus import Corpus, as_corpus
from ppl_models.diagnostics.recovery import against_truth
from ppl_models.errors import InputError
from ppl_models.fitting.substitution import observing
from ppl_models.models import Model, resolve

_ABOUT = {"site": str, "kind": str, "entries": int}
_MEASURES = ("coverage", "error", "expected_error", "truth", "estimate")


def recover(
    model: Any,
    corpus: Any,
    *,
    given: Mapping[str, Any] | None = None,
    replicates: int = 1,
    seed: int = 0,
    probability: float = 0.9,
    **options: Any,
) -> pl.DataFrame:
    """Simulate from a model in the shape of a corpus, fit the simulation, and compare the fit with the truth.

    Gives a row for each latent site, averaged over the replicates, after pairing the fit's labels with the true ones:

    - `coverage`: the share of its intervals that hold the truth, which should be near `probability`. A row of
      probabilities counts each cell by its size. It is null without enough draws, as for EM.
    - `error`: how far the posterior mean is from the truth. That is the total variation distance for rows of
      probabilities, the share of wrong values for a discrete site, and otherwise the root mean square.
    - `expected_error`: the error that the posterior itself expects. A far larger `error` shows a wrong mode.
    - `truth`, `estimate`: of a site that is one number.

    Args:
        given: values of sites, as for `simulate`. The other sites are drawn from their priors.
        replicates: how many simulations to fit. Their seeds count up from `seed`.
        options: those of `fit`, and the model's keywords.
    """
    for name, value, least in (("replicates", replicates, 1), ("seed", seed, 0)):
        if not (isinstance(value, Integral) and value >= least):
            raise InputError(f"{name} must be a whole number of at least {least}, not {value!r}.")
    if not 0 < probability < 1:
        raise InputError(f"probability must be between 0 and 1, not {probability}.")
    of_fit = {name: options.pop(name) for name in inspect.signature(fit).parameters if name in options}
    declared, shape = resolve(model, options), as_corpus(corpus)
    rows: list[dict[str, Any]] = []
    for number in range(seed, seed + replicates):
        drawn = _simulated(declared, shape, number, given)
        trace, truth = declared.trace(drawn), dict(drawn.truth or {})
        refitted = fit(observing(declared, trace, truth), drawn, seed=number, **of_fit)
        truth |= _deterministic(trace, refitted.chain().means, truth)
        rows += against_truth(refitted, truth, probability)
    frame = pl.DataFrame(rows, schema=_ABOUT | dict.fromkeys(_MEASURES, float))
    return frame.group_by(*_ABOUT, maintain_order=True).mean()


def _simulated(model: Model, shape: Corpus, seed: int, given: Mapping[str, Any] | None) -> Corpus:
    """Without the warning of values that the corpus has no place for, since the refit is handed those."""
    logger, nothing = logging.getLogger(simulate.__module__), lambda _: False
    logger.addFilter(nothing)
    try:
        return simulate(model, shape, seed=seed, given=given)
    finally:
        logger.removeFilter(nothing)


def _deterministic(trace: Trace, names: Collection[str], truth: Mapping[str, Any]) -> dict[str, Any]:
    """The true values of those of the named sites that the model computes from others."""
    nodes = {name: node for name, node in trace.deterministic.items() if name in names}
    return {name: evaluate([node], truth)[0] for name, node in nodes.items() if node.inputs <= truth.keys()}

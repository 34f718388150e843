"""How often the verdict is wrong, on simulations with default fits and with deliberately spoilt ones.

The truth decides whether a fit is right, whatever was done to it. A miss is a pass that vouches for a wrong topic or
site. A false alarm is a right fit that fails.
"""

import argparse
from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial
from typing import Any

import jax
import numpy as np
import polars as pl

import ppl_models as ppl
from benchmarks.recovery import made_up_forum
from ppl_models.analysis import matching
from ppl_models.analysis.groups import Evidence
from ppl_models.analysis.matching import MIN_SIMILARITY
from ppl_models.diagnostics import Outcome, Quote
from ppl_models.diagnostics.recovery import against_truth
from ppl_models.text import table_lines

_TOPICS = 5
_STAY = 0.7 * np.eye(_TOPICS) + 0.3 / _TOPICS
_FLOW = {"A": _STAY, "pi": np.full(_TOPICS, 1 / _TOPICS)}
# For each model: its keywords, and the values that are not drawn from its priors.
_MODELS: dict[str, tuple[dict[str, Any], dict[str, Any]]] = {
    "lda": ({}, {}),
    "topic_flow": ({}, _FLOW),
    "dmr": ({"covariates": "score"}, {}),
    "background_topic_flow": ({}, _FLOW | {"topical": 0.5}),
}
# A site is wrong if its error is over this many times what its posterior expects, and not negligible.
_MAX_RATIO, _NEGLIGIBLE = 3.0, 0.02

type Fitter = Callable[..., ppl.Fit]


def main(argv: list[str]) -> int:
    parser = argparse.ArgumentParser(prog="python -m benchmarks verdict", description=__doc__)
    parser.add_argument("--replicates", type=int, default=5, help="simulations of each model (default: 5)")
    parser.add_argument("--threads", type=int, default=150, help="default: 150")
    args = parser.parse_args(argv)
    shape, rows = made_up_forum(args.threads), []
    groups: list[dict[str, Any]] = []
    for seed in range(args.replicates):
        for name, (keywords, given) in _MODELS.items():
            corpus = ppl.simulate(name, shape, seed=seed, given=given, num_topics=_TOPICS, **keywords)
            fitter = partial(ppl.fit, name, corpus, num_topics=_TOPICS, progress=False, **keywords)
            rows += [
                {"fit": case, "model": name, **_scored(fit)} for case, fit in _fits(fitter, corpus, seed)
            ]
        groups += _group_rows(shape, seed)
    frame = pl.DataFrame(rows)
    for by in ("fit", "model"):
        print(
            *table_lines(frame.drop({"fit", "model"} - {by}).group_by(by, maintain_order=True).sum(), str),
            sep="\n",
        )
    right, total = frame["right"].sum(), frame.drop("fit", "model").sum().row(0, named=True)
    print(f"Misses: {total['misses']} of {len(frame) - right} wrong fits.")
    print(f"False alarms: {total['false_alarms']} of {right} right fits.")
    print(
        *table_lines(pl.DataFrame(groups).group_by("groups", "chains", maintain_order=True).sum(), str),
        sep="\n",
    )
    return 0


def _fits(fitter: Fitter, corpus: ppl.Corpus, seed: int) -> Iterator[tuple[str, ppl.Fit]]:
    default, truth = fitter(seed=seed, num_chains=4), corpus.truth or {}
    rng, good = np.random.default_rng(seed), default.as_sampled()

    def spoilt(number: int, init: dict[str, Any], **options: Any) -> Any:
        return fitter(seed=1000 * number + seed, search=False, init=init, **options).as_sampled()[0]

    # As chains of the default fit, spoilt ones carry no sign of their start, just as if the search had ended there.
    join = default.with_estimates
    yield "default, 1 chain", join(good[:1])
    yield "default, 4 chains", default
    merged = [spoilt(n, {"z": _merged(corpus, first, rng)}) for n, first in enumerate((0, 0, 2), 1)]
    yield "two topics merged, 1 chain", join(merged[:1])
    yield "two topics merged, others in each of 2 chains", join(merged[1:])
    yield "two topics merged, the same in both of 2 chains", join(merged[:2])
    yield "two topics merged in 1 of 4 chains", join([*good[:3], merged[0]])
    at_random = ({"z": rng.integers(_TOPICS, size=truth["z"].shape)} for _ in range(2))
    yield (
        "random starts, 2 chains",
        join([spoilt(n, z, num_warmup=0, num_draws=50) for n, z in enumerate(at_random)]),
    )
    if "effect" in truth:
        starts = ({"z": truth["z"], "effect": rng.normal(size=truth["effect"].shape)} for _ in range(2))
        chains = [spoilt(n, start, kernels={"effect": _sluggish}) for n, start in enumerate(starts)]
        yield "a parameter that hardly moves, 2 chains", join(chains)
    if "topical" in truth:
        chains = [spoilt(n, {"z": truth["z"], "x": np.ones_like(truth["x"])}) for n in range(2)]
        yield "every switch started at 1, 2 chains", join(chains)


def _merged(corpus: ppl.Corpus, first: int, rng: np.random.Generator) -> np.ndarray:
    """The true topics, but with two made one, and the freed number given to half of the threads of a third."""
    topic, thread = (corpus.truth or {})["z"], corpus.words.thread
    thread = thread if len(topic) == len(thread) else corpus.messages.thread
    chosen = rng.random(corpus.num_threads)[thread] < 0.5
    return np.select([topic == first + 1, (topic == first + 2) & chosen], [first, first + 1], topic)


def _sluggish(
    key: jax.Array, position: jax.Array, log_density: Callable[[jax.Array], jax.Array]
) -> jax.Array:
    """An exact Metropolis step that is far too small."""
    move, test = jax.random.split(key)
    proposed = position + 0.002 * jax.random.normal(move, position.shape)
    accepted = -jax.random.exponential(test) < log_density(proposed) - log_density(position)
    return jax.numpy.where(accepted, proposed, position)


def _scored(fit: ppl.Fit) -> dict[str, int]:
    truth, result = fit.corpus.truth or {}, replace(fit, declared=None).diagnose()
    true_chain = replace(fit.chain(), means={"beta": truth["beta"]})
    pairs = matching.match(fit, replace(fit, chains=[true_chain]))
    wrong_topics = (pairs["similarity"] < MIN_SIMILARITY).to_numpy()
    wrong_sites = {
        row["site"]
        for row in against_truth(fit, truth, 0.9)
        if row["site"] in result.sites["site"]
        and row["error"] > _MAX_RATIO * row["expected_error"] + _NEGLIGIBLE
    }
    # A site's error is over all of its topics, so it counts only where the verdict excepts none.
    vouched = result.sites.filter(pl.col("quote").is_in([Quote.INTERVAL, Quote.ESTIMATE]))
    vouches_wrongly = (wrong_topics & result.topics["trusted"].fill_null(False).to_numpy()).any() or (
        result.topics["trusted"].all() and not wrong_sites.isdisjoint(vouched["site"])
    )
    right = not wrong_topics.any() and not wrong_sites
    return {
        "fits": 1,
        "right": int(right),
        **{outcome.replace(" ", "_"): int(result.outcome is outcome) for outcome in reversed(Outcome)},
        "misses": int(result.passed and bool(vouches_wrongly)),
        "false_alarms": int(right and result.outcome is Outcome.FAILED),
    }


def _group_rows(shape: ppl.Corpus, seed: int) -> Iterator[dict[str, Any]]:
    """Two groups of users, of which one keeps its parent's topic and the other moves on, or both answer alike."""
    keywords: dict[str, Any] = {"num_topics": _TOPICS, "num_groups": 2}
    for groups, shift in (("planted", 1), ("none", 0)):
        given = _FLOW | {"A": [_STAY, np.roll(_STAY, shift, axis=1)], "rho": [0.5, 0.5]}
        corpus = ppl.simulate("group_topic_flow", shape, seed=seed, given=given, **keywords)
        fit = ppl.fit("group_topic_flow", corpus, seed=seed, num_chains=2, progress=False, **keywords)
        for chains in (1, 2):
            found = fit.with_estimates(fit.as_sampled()[:chains]).flow.group_recurrence.evidence
            yield {
                "groups": groups,
                "chains": chains,
                "fits": 1,
                "said_to_recur": int(found is Evidence.RECUR),
            }

"""Held-out scores against an oracle that runs each NumPyro function itself, on threads of a few words."""

import argparse
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl

import ppl_models as ppl
from benchmarks.oracles import Answer, by_weighting, plsa_shares
from ppl_models.examples import skeleton
from ppl_models.models import Model, resolve
from ppl_models.prediction.folding import units_of
from ppl_models.prediction.graphs import encoded, fixed_sites, graph_on
from ppl_models.prediction.retracing import settled_model
from ppl_models.prediction.scoring import score_threads

_WORDS = ["good", "bad", "rain", "bread", "chess", "piano"]
_TRAINING, _TEST = 100, 40
_KEYWORDS: dict[str, Any] = {
    "num_topics": 3,
    "num_acts": 2,
    "eta": 0.3,
    "labels": "tags",
    "sites": "tags",
    "num_super_topics": 2,
    "covariates": "score",
    "seeds": [["good"], ["bad"]],
}


def forum() -> pl.DataFrame:
    """Two of the test threads' authors are newcomers, and each writes in several threads."""
    table = skeleton(_WORDS, [f"user{n}" for n in range(6)], _TRAINING + _TEST, replies=(0, 2), length=(1, 5))
    is_test = pl.col("thread_id").rle_id() >= _TRAINING
    renamed = pl.col("author").replace({"user0": "new0", "user1": "new1"})
    return table.with_columns(author=pl.when(is_test).then(renamed).otherwise("author"))


def fitted(model: Model, messages: pl.DataFrame, kept: Path | None) -> tuple[ppl.Fit, pl.DataFrame]:
    """A fit to the first threads of the model's own simulation, and the last ones."""
    shape = ppl.Corpus.from_messages(messages, stop_words=False, min_count=1)
    try:
        table = ppl.simulate(model, shape, seed=1).table.with_columns(messages.select("author"))
    except ppl.ModelError:  # it reads the words that it would draw
        table = shape.table
    is_test = pl.col("thread_id").rle_id() >= _TRAINING
    if kept and kept.exists():
        return ppl.load(kept, model=model.function), table.filter(is_test)
    train = ppl.Corpus.from_messages(table.filter(~is_test), stop_words=False, min_count=1)
    try:
        fit = ppl.fit(model, train, method="em", num_steps=3, search=False)
    except ppl.ModelError:  # EM cannot take proportions
        fit = ppl.fit(model, train, num_draws=10, num_warmup=5, search=False)
    if kept:
        fit.save(kept)
    return fit, table.filter(is_test)


def oracle(fit: ppl.Fit, test: pl.DataFrame, num_draws: int) -> Answer:
    corpus = encoded(fit, test)
    graph = graph_on(fit, corpus)
    fixed, threads = fixed_sites(fit, graph, fit.chain()), units_of(fit, corpus, graph, corpus.num_threads).of
    for name, table in graph.tables.items():
        if name in fixed and table.site:
            rows = fixed[name].reshape(table.shape)
            fixed[name] = rows if table.site.event_shape else rows[..., 1]
    hidden = {
        site: getattr(corpus, f).hidden(0) for f in fit.schema.fields for site in fit.schema.observing(f)
    }
    units = {name: threads[name] for name in graph.trace.observations}
    # A model's own groups and statistics must be those of training.
    held = settled_model(fit).statistics.replaying(corpus)
    return by_weighting(
        partial(fit.model.function, held, **fit.model.keywords), fixed, units, hidden, num_draws
    )


def plsa_oracle(fit: ppl.Fit, test: pl.DataFrame) -> float:
    """The log-likelihood of the hidden words."""
    corpus = fit.encode(test)
    words, hidden = corpus.words, corpus.words.hidden(0)
    likelihood = fit.topic_word().values.T[words.id]
    shares = plsa_shares(likelihood[~hidden], words.thread[~hidden], corpus.num_threads)
    return np.log((shares[words.thread] * likelihood).sum(axis=1)[hidden]).sum()


def row(model: Model, messages: pl.DataFrame, num_draws: int, kept: Path | None) -> str:
    fit, test = fitted(model, messages, kept)
    if model.function is ppl.zoo.plsa:  # without priors, threads have no marginal likelihood
        return f"| {model.name} | {_hidden_words(fit, test, plsa_oracle(fit, test))} | - | - |"
    truth, threads = oracle(fit, test, num_draws), score_threads(fit, test)
    gap, error = threads["log_likelihood"].sum() - truth.whole.sum(), np.linalg.norm(threads["error"])
    words = _hidden_words(fit, test, truth.hidden.sum()) if fit.schema.fields else "- | -"
    return f"| {model.name} | {words} | {truth.whole.sum():.1f} | {gap:+.2f} ± {error:.2f} |"


def _hidden_words(fit: ppl.Fit, test: pl.DataFrame, truth: float) -> str:
    """Two cells: how far the perplexity is off, and how far some threads' scores change when they come alone."""
    try:
        scores = fit.score(test)
    except ppl.ModelError:  # it reads the hidden words
        return "refused | -"
    few = scores[-5::2]
    alone = fit.score(test.filter(pl.col("thread_id").is_in(few["thread_id"].implode())))
    off = np.expm1((truth - scores["log_likelihood"].to_numpy().sum()) / scores["tokens"].sum())
    return f"{off:+.2%} | {np.abs((alone['log_likelihood'] - few['log_likelihood']).to_numpy()).max():.0e}"


def main(argv: list[str]) -> int:
    parser = argparse.ArgumentParser(prog="python -m benchmarks scores", description=__doc__)
    parser.add_argument("models", nargs="*", help="by default, the zoo")
    parser.add_argument("--draws", type=int, default=200_000, help="of the oracle")
    parser.add_argument("--fits", type=Path, help="a folder in which to keep the fits")
    args = parser.parse_args(argv)
    print("| model | perplexity, off by | change when alone | threads' log-likelihood | off by |")
    print("| --- | --- | --- | --- | --- |")
    for name in args.models or ppl.zoo.__all__:
        model = resolve(name).with_defaults(**_KEYWORDS)
        print(row(model, forum(), args.draws, args.fits and args.fits / f"{model.name}.nc"), flush=True)
    return 0

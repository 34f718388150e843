"""How many 90% intervals exclude zero for covariates that are pure noise, on real text with default options.

The effects of one covariate err together, so it takes many covariates to tell a rate.
"""

import argparse

import numpy as np
import polars as pl

import ppl_models as ppl


def main(argv: list[str]) -> int:
    parser = argparse.ArgumentParser(prog="python -m benchmarks noise", description=__doc__)
    parser.add_argument("files", nargs="+", metavar="FILE", help="conversations; each file is a corpus")
    parser.add_argument("--models", nargs="+", default=["structural_topics", "dmr"], metavar="M")
    parser.add_argument("--threads", type=int, default=1000, help="the latest so many (default: 1000)")
    parser.add_argument("--covariates", type=int, default=20, help="default: 20")
    parser.add_argument("--seeds", type=int, default=1, help="default: 1")
    parser.add_argument("--search", action=argparse.BooleanOptionalAction, default=True)
    args = parser.parse_args(argv)
    names = [f"noise_{number}" for number in range(args.covariates)]
    totals = {model: np.zeros(2, int) for model in args.models}
    for file in args.files:
        messages = ppl.read(file)
        latest = (
            messages.filter(pl.col("parent_id").is_null()).sort("created")["thread_id"].tail(args.threads)
        )
        messages = messages.filter(pl.col("thread_id").is_in(latest.implode()))
        for seed in range(args.seeds):
            noise = np.random.default_rng(seed).normal(size=(len(names), len(messages)))
            corpus = ppl.Corpus.from_messages(messages.with_columns(**dict(zip(names, noise))))
            for model in args.models:
                effects = ppl.fit(model, corpus, covariates=names, seed=seed, search=args.search).summary(
                    "effect"
                )
                effects = effects.filter(pl.col("covariate").is_in(names))
                excluding = len(effects.filter((pl.col("lower") > 0) | (pl.col("upper") < 0)))
                print(f"{file}, {model}, seed {seed}: {excluding} of {len(effects)} exclude zero", flush=True)
                totals[model] += (excluding, len(effects))
    for model, (excluding, count) in totals.items():
        print(f"{model}: {excluding} of {count} in all, {excluding / count:.1%}")
    return 0

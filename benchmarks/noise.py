"""How many 90% intervals exclude zero for covariates that are pure noise, on real text with default options."""

import argparse

import numpy as np
import polars as pl

import ppl_models as ppl


def main(argv: list[str]) -> int:
    parser = argparse.ArgumentParser(prog="python -m benchmarks noise", description=__doc__)
    parser.add_argument("files", nargs="+", metavar="FILE", help="conversations; each file is a corpus")
    parser.add_argument("--models", nargs="+", default=["structural_topics", "dmr"], metavar="M")
    parser.add_argument("--threads", type=int, default=1000, help="the latest so many (default: 1000)")
    parser.add_argument("--covariates", type=int, default=4, help="default: 4")
    parser.add_argument("--seeds", type=int, default=1, help="default: 1")
    args = parser.parse_args(argv)
    names = [f"noise_{number}" for number in range(args.covariates)]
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
                effects = ppl.fit(model, corpus, covariates=names, seed=seed).summary("effect")
                effects = effects.filter(pl.col("covariate").is_in(names))
                excluding = len(effects.filter((pl.col("lower") > 0) | (pl.col("upper") < 0)))
                print(f"{file}, {model}, seed {seed}: {excluding} of {len(effects)} exclude zero", flush=True)
    return 0

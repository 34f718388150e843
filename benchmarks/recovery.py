"""`ppl.recover` on the whole zoo: each model refitted to its own simulations, with default options."""

import argparse
from typing import Any

import numpy as np
import polars as pl

from ppl_models import zoo
from ppl_models.api.recovering import recover
from ppl_models.corpus import Corpus
from ppl_models.errors import InputError
from ppl_models.examples import skeleton
from ppl_models.text import table_lines

_WORDS = ["good", "bad", *(a + b + c for a in "bcdfghjklmnprst" for b in "aeiou" for c in "kxzv")]
# What a model needs to know of the made-up forum.
_KEYWORDS: dict[str, dict[str, Any]] = {
    "conversation_model": {"num_acts": 3},
    "cross_site_comment_lda": {"sites": "year"},
    "dmr": {"covariates": "score"},
    "group_topic_flow": {"num_groups": 2},
    "labelled_lda": {"labels": "tags"},
    "pachinko": {"num_super_topics": 2},
    "seeded_lda": {"seeds": [["bak", "bax"], ["cak", "cax"]]},
    "stance_topic_flow": {"seeds": [["good"], ["bad"]]},
    "structural_topics": {"covariates": "score", "num_periods": 3},
}
# A site is flagged if its error is this many times what its own posterior expects.
_MAX_RATIO = 2.0


def main(argv: list[str]) -> int:
    parser = argparse.ArgumentParser(prog="python -m benchmarks recovery", description=__doc__)
    parser.add_argument("models", nargs="*", metavar="MODEL", help="default: the whole zoo")
    parser.add_argument("--threads", type=int, default=300, help="default: 300")
    parser.add_argument("--topics", type=int, default=5, help="default: 5")
    parser.add_argument("--replicates", type=int, default=3, help="default: 3")
    parser.add_argument("--no-search", action="store_true", help="take one quick start")
    args = parser.parse_args(argv)
    shape, flagged = made_up_forum(args.threads), []
    for name in args.models or zoo.__all__:
        keywords = _KEYWORDS.get(name, {}) | ({} if name == "labelled_lda" else {"num_topics": args.topics})
        try:
            table = recover(name, shape, replicates=args.replicates, search=not args.no_search, **keywords)
        except InputError as refusal:
            print(refusal, flush=True)
            continue
        print(name, *table_lines(table, _cell), sep="\n  ", flush=True)
        far = table.filter(pl.col("error") > _MAX_RATIO * pl.col("expected_error") + 0.01)
        flagged += [f"{name}.{site}" for site in far["site"]]
    print(f"Over {_MAX_RATIO:g} times the expected error: {', '.join(flagged) or 'no site'}.")
    return 0


def made_up_forum(num_threads: int) -> Corpus:
    messages = skeleton(_WORDS, [f"user{number}" for number in range(40)], num_threads, (2, 8), (8, 24))
    embedding = np.random.default_rng(0).normal(size=(len(messages), 16))
    return Corpus.from_messages(messages.with_columns(embedding=embedding), stop_words=False)


def _cell(value: object) -> str:
    return f"{value:.3f}" if isinstance(value, float) else "" if value is None else str(value)

"""The variants that tomotopy also has: how long it takes to reach our held-out perplexity.

Both sides' topics go through one scorer, which sees no covariate, outcome, label, super-topic or unused topic.
"""

import argparse
from typing import Any

import ppl_models as ppl
from benchmarks import peers
from benchmarks.completion import ALPHA, ETA, Task, add_corpus_options

_TOPICS, _SUPER_TOPICS = 15, 4
_KEYWORDS: dict[str, dict[str, int]] = {
    "dmr": {"num_topics": _TOPICS},
    "correlated_topics": {"num_topics": _TOPICS},
    "supervised_lda": {"num_topics": _TOPICS},
    "labelled_lda": {"num_shared": _TOPICS},
    "pachinko": {"num_topics": _TOPICS, "num_super_topics": _SUPER_TOPICS},
    "hdp": {},
}


def _peer(name: str, task: Task) -> peers.Curve:
    import tomotopy

    threads = task.train.threads
    shared: dict[str, Any] = {"eta": ETA, "seed": 1}
    if name == "correlated_topics":
        return peers.tomotopy(task, tomotopy.CTModel(k=_TOPICS, **shared), step=5)
    if name == "pachinko":
        return peers.tomotopy(
            task, tomotopy.PAModel(k1=_SUPER_TOPICS, k2=_TOPICS, alpha=0.3, **shared), step=10
        )
    if name == "hdp":  # it predicts a tenth better from here than from its defaults
        return peers.tomotopy(task, tomotopy.HDPModel(initial_k=30, alpha=2, gamma=5, **shared), step=10)
    if name == "supervised_lda":
        model = tomotopy.SLDAModel(k=_TOPICS, vars="l", alpha=ALPHA, **shared)
        model.optim_interval = 0
        return peers.tomotopy(task, model, 20, y=threads.numbers("replies").standard[:, None].tolist())
    years = [threads.categories("year").levels[level] for level in threads.categories("year").id]
    if name == "dmr":
        return peers.tomotopy(task, tomotopy.DMRModel(k=_TOPICS, alpha=ALPHA, **shared), 20, metadata=years)
    model = tomotopy.PLDAModel(latent_topics=_TOPICS, alpha=ALPHA, **shared)
    model.optim_interval = 0
    return peers.tomotopy(task, model, 20, labels=[[year] for year in years])


def main(argv: list[str]) -> int:
    parser = argparse.ArgumentParser(prog="python -m benchmarks variants", description=__doc__)
    add_corpus_options(parser)
    parser.add_argument(
        "--patience", type=float, default=3, help="stop the peer at this multiple of our time"
    )
    parser.add_argument("--search", action=argparse.BooleanOptionalAction, default=True)
    parser.add_argument("--model", action="append", choices=_KEYWORDS, help="default: all")
    args = parser.parse_args(argv)
    task = Task.of(args)
    print(
        f"{len(task.train.words):,} tokens, K={_TOPICS}\n| model | ours | perplexity | tomotopy | perplexity | ratio |"
    )
    for name in args.model or _KEYWORDS:
        # Only the search can tell how many topics hdp needs.
        options = {"search": args.search or name == "hdp", **_KEYWORDS[name]}
        seconds, perplexity = task.ours(getattr(ppl.zoo, name), **options)
        for point in _peer(name, task):
            if point.perplexity <= perplexity or point.seconds > args.patience * seconds:
                break
        ratio = f"{'' if point.perplexity <= perplexity else 'over '}{point.seconds / seconds:.1f}"
        theirs = f"{point.seconds:.1f} s, {point.passes} sweeps | {point.perplexity:.1f}"
        print(f"| `{name}` | {seconds:.1f} s | {perplexity:.1f} | {theirs} | {ratio} |", flush=True)
    return 0

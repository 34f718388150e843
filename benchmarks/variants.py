"""The variants that tomotopy also has: how long it takes to reach our held-out perplexity.

Both sides' topics go through one scorer, which sees no covariate, outcome or label.
"""

import argparse
from typing import Any

import ppl_models as ppl
from benchmarks import peers
from benchmarks.completion import ALPHA, ETA, Task, add_corpus_options

_TOPICS = 15


def _peer(name: str, task: Task) -> peers.Curve:
    import tomotopy

    threads = task.train.threads
    shared: dict[str, Any] = {"eta": ETA, "seed": 1}
    if name == "correlated_topics":
        return peers.tomotopy(task, tomotopy.CTModel(k=_TOPICS, **shared), step=5)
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
    args = parser.parse_args(argv)
    task = Task.of(args)
    print(
        f"{len(task.train.words):,} tokens, K={_TOPICS}\n| model | ours | perplexity | tomotopy | perplexity | ratio |"
    )
    for name in ("dmr", "correlated_topics", "supervised_lda", "labelled_lda"):
        keywords: dict[str, Any] = {"num_shared" if name == "labelled_lda" else "num_topics": _TOPICS}
        _, seconds, perplexity = task.ours(getattr(ppl.zoo, name), search=args.search, **keywords)
        for point in _peer(name, task):
            if point.perplexity <= perplexity or point.seconds > args.patience * seconds:
                break
        ratio = f"{'' if point.perplexity <= perplexity else 'over '}{point.seconds / seconds:.1f}"
        theirs = f"{point.seconds:.1f} s, {point.passes} sweeps | {point.perplexity:.1f}"
        print(f"| `{name}` | {seconds:.1f} s | {perplexity:.1f} | {theirs} | {ratio} |", flush=True)
    return 0

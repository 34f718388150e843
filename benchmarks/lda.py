"""LDA against tomotopy's 1,000 sweeps on two workers, and against other peers on request."""

import argparse
from pathlib import Path

import ppl_models as ppl
from benchmarks import curves, peers
from benchmarks.completion import Task, add_corpus_options


def main(argv: list[str]) -> int:
    parser = argparse.ArgumentParser(prog="python -m benchmarks lda", description=__doc__)
    add_corpus_options(parser)
    parser.add_argument("--topics", type=int, default=15, metavar="K")
    parser.add_argument("--by", choices=("thread", "message"), default="thread", help="what a document is")
    parser.add_argument("--peer", action="append", choices=list(peers.LDA), default=["tomotopy"])
    parser.add_argument("--out", type=Path, default=Path("results"), help="for the curves, as CSV and PNG")
    parser.add_argument("--search", action=argparse.BooleanOptionalAction, default=True)
    args = parser.parse_args(argv)
    task = Task.of(args, args.by)
    print(f"{task}, K={args.topics}", flush=True)
    found = curves.ours(task, ppl.zoo.lda, args.search, num_topics=args.topics)
    found |= {name: list(peers.LDA[name](task, args.topics)) for name in dict.fromkeys(args.peer)}
    curves.publish(found, "tomotopy", args.out, f"LDA by {args.by}, K={args.topics}")
    return 0

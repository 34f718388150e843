"""The mixture of unigrams against tweetopic, with single messages as documents."""

import argparse
import subprocess
import tempfile
from collections.abc import Iterator
from pathlib import Path

import numpy as np
from scipy import sparse, special

import ppl_models as ppl
from benchmarks import curves
from benchmarks.completion import Point, Task, add_corpus_options, bags

_ALPHA, _ETA = 1.0, 0.1


class MixtureTask(Task):
    def shares(self, table: np.ndarray) -> np.ndarray:
        """The posterior of each message's one topic, from equal weights: the scorer sees only the topics."""
        return special.softmax(self.halves[0] @ np.log(table), axis=1)


def _tweetopic(task: Task, num_topics: int, sweeps: list[int]) -> Iterator[Point]:
    """It cannot go on from a fit, so each point is a run of its own."""
    command = ["uv", "run", "--script", Path(__file__).with_name("tweetopic_script.py")]
    with tempfile.TemporaryDirectory() as folder:
        data, out = Path(folder, "bags.npz"), Path(folder, "run.npz")
        sparse.save_npz(data, sparse.csr_matrix(bags(task.train), dtype=np.int64))
        for number in sweeps:
            subprocess.run(
                list(map(str, [*command, data, out, num_topics, number, _ALPHA, _ETA])), check=True
            )
            with np.load(out) as run:
                yield Point(number, float(run["seconds"]), task.perplexity(run["counts"] + _ETA))


def main(argv: list[str]) -> int:
    parser = argparse.ArgumentParser(prog="python -m benchmarks mixture", description=__doc__)
    add_corpus_options(parser)
    parser.add_argument("--topics", type=int, default=30, metavar="K")
    parser.add_argument("--sweeps", type=int, nargs="+", default=[3, 10, 50], help="of tweetopic's runs")
    parser.add_argument("--out", type=Path, default=Path("results"), help="for the curves, as CSV and PNG")
    parser.add_argument("--search", action=argparse.BooleanOptionalAction, default=True)
    args = parser.parse_args(argv)
    task = MixtureTask.of(args, "message")
    print(f"{task}, K={args.topics}", flush=True)
    found = curves.ours(task, ppl.zoo.mixture_of_unigrams, args.search, num_topics=args.topics, alpha=_ALPHA)
    found["tweetopic"] = list(_tweetopic(task, args.topics, args.sweeps))
    curves.publish(found, "tweetopic", args.out, f"Mixture of unigrams, K={args.topics}")
    return 0

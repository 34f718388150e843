"""Small jobs: the whole `fit` command on 5,000 messages that its cache has not seen, beside a whole tomotopy script.

The cache starts empty and sees one slice of each of the --others, or else of the file itself.
"""

import argparse
import json
import os
import subprocess
import sys
import tempfile
from collections.abc import Callable
from functools import partial
from pathlib import Path

import numpy as np
import polars as pl

import ppl_models as ppl
from benchmarks.completion import add_corpus_options, messages
from benchmarks.measuring import command, timed
from ppl_models.corpus.languages import stop_list

_MESSAGES, _POSTS, _UNSEEN_SLICES = 5000, 100, 9
_DECLARATION = """
import jax.numpy as jnp, numpyro, numpyro.distributions as dist

def mine(corpus, num_topics=15):
    words = corpus.words
    with numpyro.plate("topic", num_topics):
        beta = numpyro.sample("beta", dist.Dirichlet(jnp.full(words.vocab_size, 0.05)))
    with numpyro.plate("message", len(corpus.messages)):
        theta = numpyro.sample("theta", dist.Dirichlet(jnp.full(num_topics, 0.3)))
    with numpyro.plate("word", len(words)):
        z = numpyro.sample("z", dist.Categorical(theta[words.message]))
        numpyro.sample("w", dist.Categorical(beta[z]), obs=words.id)
"""


def _slices(table: pl.DataFrame, count: int) -> list[pl.DataFrame]:
    """Sets of whole threads that share none, each of about 5,000 messages, from all over the table."""
    sizes = table.group_by("thread_id", maintain_order=True).len()
    ends = sizes["len"].cum_sum().to_numpy()
    if ends[-1] < count * _MESSAGES:
        raise SystemExit(f"this needs {count * _MESSAGES:,} messages, and there are {ends[-1]:,}")
    starts = np.linspace(0, ends[-1] - _MESSAGES, count)
    chosen = (sizes["thread_id"].filter((ends > start) & (ends <= start + _MESSAGES)) for start in starts)
    return [table.filter(pl.col("thread_id").is_in(threads.implode())) for threads in chosen]


def _fit(model: str, data: Path, options: list[str]) -> float:
    return command("fit", data, "--model", model, "--out", data.with_name("fit.nc"), *options)[0]


def _against_tomotopy(fit: Callable[[Path], float], unseen: list[Path]) -> None:
    stop_words = unseen[0].with_name("stop.txt")
    stop_words.write_text("\n".join(stop_list("english")))
    script, ratios = Path(__file__).with_name("tomotopy_script.py"), []
    print("| unseen slice | our tokens | tomotopy's | `ppl-models fit` | tomotopy's script | ratio |")
    for number, data in enumerate(unseen, 1):
        ours = fit(data)
        line = [sys.executable, "-P", script, data, stop_words, data.with_name("fit.bin")]
        output, theirs = timed(partial(subprocess.check_output, line))
        tokens = len(ppl.Corpus.from_messages(data).words), json.loads(output)
        ratios.append(theirs / ours)
        print(
            f"| {number} | {tokens[0]:,} | {tokens[1]:,} | {ours:.1f} s | {theirs:.1f} s | {ratios[-1]:.2f} |",
            flush=True,
        )
    print(f"median: {np.median(ratios):.2f} times as fast as tomotopy\n")


def _one_at_a_time(saved: Path, posts: pl.DataFrame) -> str:
    fit = ppl.load(saved)
    if not fit.schema.observing("authors"):
        return " | "
    seconds = [timed(partial(fit.predict_commenters, post))[1] for post in posts.iter_slices(1)][1:]
    return " | ".join(f"{1000 * own:.0f} ms" for own in np.quantile(seconds, [0.5, 0.95]))


def main(argv: list[str]) -> int:
    parser = argparse.ArgumentParser(prog="python -m benchmarks quick", description=__doc__)
    add_corpus_options(parser)
    parser.add_argument(
        "--others", nargs="+", default=[], metavar="FILE", help="corpora that the cache sees first"
    )
    parser.add_argument(
        "--model", action="append", metavar="M", help="besides lda; by default link_lda and topic_flow"
    )
    parser.add_argument("--no-search", action="store_true")
    args = parser.parse_args(argv)
    args.threads = args.threads or (None if args.file else 4000)
    train, test = ppl.split(messages(args), _POSTS + 1)
    own = _slices(train, _UNSEEN_SLICES + (not args.others))
    others = [_slices(ppl.read(file), 1)[0] for file in args.others] or [own.pop()]
    fit = partial(_fit, options=["--no-search"] * args.no_search)
    with tempfile.TemporaryDirectory() as folder:
        os.environ["PPL_MODELS_CACHE"] = str(Path(folder, "cache"))
        paths = [Path(folder, f"{number}.parquet") for number in range(len(others) + len(own))]
        for path, table in zip(paths, others + own):
            table.write_parquet(path)
        seen, unseen = paths[: len(others)], paths[len(others) :]

        print(f"--help: {min(command('--help')[0] for _ in range(3)):.2f} s")
        first, *_ = (fit("lda", data) for data in seen)
        print(f"`lda` with an empty cache: {first:.1f} s\n")
        _against_tomotopy(partial(fit, "lda"), unseen)
        Path(folder, "mine.py").write_text(_DECLARATION)
        changed = fit(f"{folder}/mine.py:mine", unseen[0])
        print(f"`lda` declared anew, with other documents and priors: {changed:.1f} s\n")

        print(
            "| model | its first fit | an unseen slice | the same again | a post, median | 95th percentile |"
        )
        for name in args.model or ("link_lda", "topic_flow"):
            cells = " | ".join(f"{fit(name, data):.1f} s" for data in (seen[0], unseen[0], unseen[0]))
            posts = _one_at_a_time(Path(folder, "fit.nc"), test.filter(pl.col("parent_id").is_null()))
            print(f"| `{name}` | {cells} | {posts} |", flush=True)
    return 0

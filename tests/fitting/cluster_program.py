"""What each of the two processes in `test_cluster` runs. It leaves its results in the working folder."""

import json
import os
import signal
import sys
import threading
import time
from pathlib import Path

import jax.numpy as jnp
import numpy as np
import numpyro
import numpyro.distributions as dist
import polars as pl

import ppl_inference
import ppl_models as ppl
from ppl_inference.search import sampled
from ppl_models.cli import main
from ppl_models.corpus import shares
from ppl_models.corpus.team import Team
from ppl_models.reading import spilling
from tests.corpus.forums import BUSY_OPTIONS, busy_forum, differences, table

DRAWS = 60
LEVEL_SD, THREAD_SD, SHIFT, PRIOR = 0.3, 0.5, 0.8, (0.7, 0.3)


def scores_model(corpus):
    """A shared level, a group for each author and an effect for each thread. Its posterior can be enumerated."""
    messages = corpus.messages
    level = numpyro.sample("level", dist.Normal(0, LEVEL_SD))
    with numpyro.plate("author", corpus.num_authors):
        g = numpyro.sample("g", dist.Categorical(jnp.array(PRIOR)))
    with numpyro.plate("thread", corpus.num_threads):
        effect = numpyro.sample("effect", dist.Normal(0, THREAD_SD))
    with numpyro.plate("message", len(messages)):
        mean = level + effect[messages.thread] + SHIFT * g[messages.author]
        numpyro.sample("y", dist.Normal(mean, 1), obs=messages.numbers("score").value)


def scores_corpus():
    rows = [
        (f"{n}", None if n % 4 == 0 else f"{n - n % 4}", "abc"[n % 3], n, "same words") for n in range(24)
    ]
    scores = np.random.default_rng(0).normal(np.resize([1.6, 0.8, 0.2], 24), 0.5)
    return ppl.Corpus.from_messages(table(rows, score=scores))


def frequent_words_model(corpus):
    prior = 0.1 + np.bincount(corpus.words.id, minlength=corpus.words.vocab_size)
    words = numpyro.sample("words", dist.Dirichlet(prior))
    with numpyro.plate("word", len(corpus.words)):
        numpyro.sample("w", dist.Categorical(words), obs=corpus.words.id)


def corpora(cluster):
    """By input, where the shares differ from the corpus of one process."""
    team, forum, found = Team(cluster), ppl.read(busy_forum()), {}
    thread = forum["thread_id"].rle_id()
    forum.filter((thread >= 45) == bool(cluster.index)).write_parquet(own := f"part-{cluster.index}.parquet")
    cases = {"own files": (own, BUSY_OPTIONS), "one frame": (forum, {"roots": "comments"})}
    for name, (source, options) in cases.items():
        share = ppl.Corpus.from_messages(source, cluster=cluster, **options)
        whole, expected = shares.gathered(share, team), ppl.Corpus.from_messages(forum, **options)
        found[name] = differences(whole, expected) if whole else []
        found[name] += ["eras"] * (team.joined(share.eras(3)).tolist() != expected.eras(3).tolist())
        found[name] += ["size"] * (not 0.4 < len(share.words) / len(expected.words) < 0.6)
    return found


def refusals(cluster):
    forum, found = ppl.read(busy_forum()), {}
    halves = forum.filter((pl.int_range(pl.len()) % 2) == cluster.index)
    calls = {
        "split threads": lambda: ppl.Corpus.from_messages(halves, cluster=cluster),
        "options": lambda: ppl.Corpus.from_messages(forum, cluster=cluster, min_count=1 + cluster.index),
        "corpora": lambda: ppl.fit("lda", ppl.Corpus.from_messages(halves), cluster=cluster),
        "seeds": lambda: ppl.fit("lda", forum, cluster=cluster, seed=cluster.index),
        "statistics": lambda: ppl.fit(frequent_words_model, forum, cluster=cluster),
    }
    for name, call in calls.items():
        try:
            call()
        except ppl.InputError as error:
            found[name] = str(error)
    return found


def fits(cluster):
    def save(name, model, data, **options):
        fit = ppl.fit(model, data, cluster=cluster, **options)
        if cluster.index == 0:
            fit.save(f"{name}.nc")

    save("em", "lda", "forum.parquet", num_topics=3, method="em", num_steps=5)
    scores = None if cluster.index else scores_corpus()
    save("scores", scores_model, scores, num_draws=400)
    save("scores-em", scores_model, scores, method="em", num_steps=20)
    save(
        "groups", "group_topic_flow", "groups.parquet", num_topics=3, num_groups=2, num_draws=20, search=False
    )

    os.environ["PPL_MODELS_CHECKPOINT_SECONDS"] = "0"
    ppl.fit("lda", "forum.parquet", cluster=cluster, num_topics=3, num_draws=6, checkpoint="stopped")
    del os.environ["PPL_MODELS_CHECKPOINT_SECONDS"]
    if cluster.index:  # as if it had died before it could put its new checkpoint in place
        Path("stopped.1").rename("stopped.1.next")
    save("resumed", "lda", "forum.parquet", num_topics=3, num_draws=DRAWS, checkpoint="stopped", resume=True)


def command(cluster, *arguments):
    options = ["--coordinator", "127.0.0.1:0", "--processes", "2", "--process-index", str(cluster.index)]
    sys.argv[1:] = ["fit", "forum.parquet", "--topics", "3", "--json", *arguments, *options]
    return main()


def stop_once_there_is(path):
    while not Path(path).exists():
        time.sleep(0.05)
    os.kill(os.getpid(), signal.SIGTERM)


def run(address, index):
    cluster = ppl.Cluster(address, 2, index)
    sizes, spilling.PIECE_BYTES, spilling.PIECE_ENTRIES = (
        (spilling.PIECE_BYTES, spilling.PIECE_ENTRIES),
        30_000,
        2_000,
    )
    found = {"corpora": corpora(cluster)}
    spilling.PIECE_BYTES, spilling.PIECE_ENTRIES = sizes
    Path("found.json").write_text(json.dumps(found | {"refusals": refusals(cluster)}))
    sampled.MAX_POOLED, sampled._MIN_DOCUMENTS = 15_000, 100
    fits(cluster)
    ppl_inference.Cluster = lambda *_: cluster  # a process can join only once
    command(cluster, "--draws", str(DRAWS))
    os.environ["PPL_MODELS_CHECKPOINT_SECONDS"] = "0"
    if index:
        threading.Thread(target=stop_once_there_is, args=["killed.nc.checkpoint.1"]).start()
    command(cluster, "--draws", "1000000", "--out", "killed.nc")


if __name__ == "__main__":
    run(sys.argv[1], int(sys.argv[2]))

"""Fits whose values are given, so that results can be worked by hand and no sampler is compiled."""

from datetime import datetime
from functools import cache

import numpy as np
import polars as pl

import ppl_models as ppl
from ppl_inference.graph.recorded import kept_deterministic, kept_latents
from ppl_inference.sampling.estimate import Estimate
from ppl_inference.sampling.plan import Directives, plan
from ppl_models.corpus.corpus import as_corpus
from ppl_models.fitting.describing import describe
from ppl_models.models import resolve
from ppl_models.record.settings import Settings

MARKUP = "<img/src=x/onerror=alert(1)></svg>"
FORMULA = "=$\\bad{$+1\x07"
WORDS = (("apple", "pear"), (FORMULA, "wheel"), (MARKUP, "星"))
# id, parent, author, topic. In the first thread m0-m1-m2 goes A, B, A, and m0-m3-m4 and m1-m2-m5 do not.
MESSAGES = (
    ("m0", None, "ann", 0),
    ("m1", "m0", MARKUP, 1),
    ("m2", "m1", "ann", 0),
    ("m3", "m0", "cy", 0),
    ("m4", "m3", "cy", 0),
    ("m5", "m2", FORMULA, 2),
    ("n0", None, MARKUP, 1),
    ("n1", "n0", "ann", 1),
    ("n2", "n0", None, 1),
    ("p0", None, FORMULA, 2),
)
PI = np.array([0.5, 0.3, 0.2])
A = np.array([[0.7, 0.2, 0.1], [0.295, 0.7, 0.005], [0.3, 0.3, 0.4]])


def planted(model, corpus, given=None, usage=None, **keywords):
    """Sites that are not `given` are drawn from the model, and each row of a table was used 100 times."""
    declared, corpus = resolve(model, keywords), as_corpus(corpus)
    own = plan(declared.trace(corpus), Directives())
    graph, truth = own.graph, ppl.simulate(model, corpus, given=given, **keywords).truth
    assert not kept_deterministic(graph)
    estimate = Estimate(
        means={name: np.array(truth[name]) for name in (*graph.tables, *graph.continuous)},
        beliefs={n: np.eye(graph.latents[n].num_values)[truth[n].ravel()] for n in kept_latents(graph)},
        usage={name: np.full(table.rows, 100.0) for name, table in graph.tables.items()} | (usage or {}),
        scores=np.array([-3.0, -2.0, -2.0]),
    )
    settings = Settings.of(declared, Directives(), "em", 0, None, None, "exact")
    return ppl.Fit(settings, corpus, describe(declared, corpus, own), [estimate], [{}], declared)


@cache
def forum():
    """Each message says its topic's first word twice, its second once, and "so"."""
    rows = [(*row[:3], "{0} {1} {0} so".format(*WORDS[row[3]])) for row in MESSAGES]
    messages = pl.DataFrame(rows, ["id", "parent_id", "author", "text"], orient="row")
    return ppl.Corpus.from_messages(messages, tokenizer=str.split, stop_words=False, min_count=1)


def topic_words(vocabulary):
    shares = [{first: 0.5, second: 0.25, "so": 0.25} for first, second in WORDS]
    return np.array([[own.get(word, 1e-12) for word in vocabulary] for own in shares])


def known():
    return {"beta": topic_words(forum().words.vocabulary), "z": [row[3] for row in MESSAGES]}


@cache
def flow_fit():
    return planted(ppl.zoo.topic_flow, forum(), known() | {"pi": PI, "A": A}, num_topics=3)


@cache
def group_fit():
    """Group 1, which is ann alone, always moves on to the next topic."""
    groups = [name == "ann" for name in forum().authors]
    tables = {"pi": PI, "A": np.stack([A, np.roll(np.eye(3), 1, axis=1)]), "g": groups}
    usage = {"A": np.repeat([30.0, 10.0], 3)}
    return planted(ppl.zoo.group_topic_flow, forum(), known() | tables, usage, num_topics=3, num_groups=2)


def threads(mixes, seed=0, messages=4, length=6):
    """A thread for each row of topic shares. Each topic has six words of its own, and `made` says what was drawn."""
    rng, rows = np.random.default_rng(seed), []
    for thread, mix in enumerate(mixes):
        created = datetime(2019 + thread % 4, 1 + thread // 4 % 12, 9)
        for place in range(messages):
            topics = rng.choice(len(mix), length, p=mix)
            text = " ".join(f"{'abcdefgh'[k]}{'uvwxyz'[rng.integers(6)]}" for k in topics)
            author, parent = f"name_{rng.integers(30):02}", f"t{thread}.{place - 1}" if place else None
            made = np.bincount(topics, minlength=len(mix)) / length
            rows.append((f"t{thread}.{place}", parent, author, created, text, float(made[0])))
    return pl.DataFrame(rows, ["id", "parent_id", "author", "created", "text", "made"], orient="row")


def lda_of(messages, num_topics=3):
    """LDA at the topics behind `threads`, with an even mixture for every thread, as a heavy prior would leave it."""
    corpus = ppl.Corpus.from_messages(messages, tokenizer=str.split, stop_words=False, min_count=1)
    own = np.array(
        [[word[0] == letter for word in corpus.words.vocabulary] for letter in "abcdefgh"[:num_topics]]
    )
    given = {
        "beta": (own + 1e-9) / (own + 1e-9).sum(axis=1, keepdims=True),
        "theta": np.full((corpus.num_threads, num_topics), 1 / num_topics),
    }
    fit = planted(ppl.zoo.lda, corpus, given, num_topics=num_topics)
    fit.chain().beliefs.clear()
    return fit


@cache
def study_fit():
    """Of 240 threads. Only posts have a flair, and those marked "news" hold more of topic 0."""
    rng, is_news = np.random.default_rng(1), np.arange(240) // 4 % 2 == 1
    messages = threads([rng.dirichlet([1.5, 0.5, 0.5] if news else [0.5, 1, 1]) for news in is_news])
    flair = pl.Series(np.repeat(np.where(is_news, "news", "help"), 4))
    return lda_of(messages.with_columns(flair=pl.when(pl.col("parent_id").is_null()).then(flair)))

from dataclasses import replace
from datetime import datetime, timedelta

import numpy as np
import polars as pl
import pytest

import ppl_models as ppl
from tests.analysis.planted import MARKUP, flow_fit, planted

THREADS = 120
# Each topic has 20 words of its own, of which the later are rarer. A fourth topic is all but unused.
LETTERS = "abcd"
LONG = "It goes on. " * 60 + "This is the end."


def _messages() -> tuple[pl.DataFrame, list[int]]:
    """Chains of five messages. Topic 0 grows, and only "news" opens on topic 1. Replies go 0, 0, 1, 1, 2."""
    rng, rows, topics = np.random.default_rng(0), [], []
    weights = 1 / np.arange(1, 21)
    for thread in range(THREADS):
        created, is_news = datetime(2020, 1, 1) + timedelta(days=9 * thread), thread % 3 == 0
        rising = rng.random() < thread / THREADS
        labels = [1] * 5 if is_news else [0, 0, 1, 1, 2] if rising else [2] * 5
        for place, topic in enumerate([3, 2, 2, 2, 2] if thread == 1 else labels):
            text = " ".join(f"{LETTERS[topic]}{k}" for k in rng.choice(20, 8, p=weights / weights.sum()))
            author = MARKUP if place == 4 else "ann" if topic == 0 else f"user{rng.integers(12)}"
            parent, flair = (
                (f"t{thread}.{place - 1}", None) if place else (None, "news" if is_news else "=help")
            )
            rows.append((f"t{thread}.{place}", parent, author, created, f"{text}\n{LONG}", flair, "Hobbies"))
            topics.append(topic)
    columns = ["id", "parent_id", "author", "created", "text", "flair", "community"]
    return pl.DataFrame(rows, columns, orient="row"), topics


@pytest.fixture(scope="session")
def forum_fit():
    """Unsure of every other thread's last label. It has no function, which spares the predictive checks."""
    messages, topics = _messages()
    corpus = ppl.Corpus.from_messages(
        messages,
        tokenizer=lambda text: text.split()[:8],
        stop_words=False,
        min_count=1,
        keep_boilerplate=True,
    )
    vocabulary = corpus.words.vocabulary
    beta = np.array(
        [[1 / (1 + int(w[1:])) if w[0] == letter else 1e-9 for w in vocabulary] for letter in LETTERS]
    )
    given = {
        "beta": beta / beta.sum(1, keepdims=True),
        "z": topics,
        "pi": np.full(4, 0.25),
        "A": np.full((4, 4), 0.25),
    }
    usage = {"beta": 8.0 * np.bincount(topics)}
    fit = planted(ppl.zoo.topic_flow, corpus, given, usage, num_topics=4)
    beliefs = fit.chain().beliefs["z"]
    beliefs[4::10] = 0.6 * beliefs[4::10] + 0.4 * np.roll(beliefs[4::10], -1, axis=1)
    return replace(fit, declared=None)


@pytest.fixture(scope="session")
def forum_report(forum_fit, tmp_path_factory):
    return forum_fit.report(tmp_path_factory.mktemp("report") / "forum.html")


@pytest.fixture(scope="session")
def markup_report(tmp_path_factory):
    """Of a forum with markup in its title, its words and its authors' names."""
    fit = replace(flow_fit(), declared=None)
    return fit.report(tmp_path_factory.mktemp("report") / "markup.html", title=f"</title>{MARKUP}")

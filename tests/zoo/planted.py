"""One forum's shape for all models, so that they share compiled kernels, and what to plant in each."""

from functools import cache

import numpy as np
import polars as pl
from scipy import special

import ppl_models as ppl
from ppl_models.examples import skeleton

K = 3
WORDS = [
    "good",
    "bad",
    *(first + second for first in "bcdfghjk" for second in ("aa", "ee", "ii", "oo", "uu")),
]
V = len(WORDS)
CYCLE = 0.7 * np.eye(K) + 0.24 * np.roll(np.eye(K), 1, axis=1) + 0.02
EVEN = np.full(K, 1 / K)
SPREAD = np.array([[0.0, 0.0, 0.0], [1.0, 0.0, -1.0]])
CORRELATION = np.array([[1, 0.8, -0.6], [0.8, 1, -0.6], [-0.6, -0.6, 1]])


@cache
def shape():
    messages = skeleton(WORDS, [f"user{n}" for n in range(24)], 240, replies=(3, 9), length=(8, 24))
    embedding = pl.Series(np.random.default_rng(0).normal(size=(len(messages), 16)))
    return ppl.Corpus.from_messages(messages.with_columns(embedding=embedding), stop_words=False)


def block(first, last):
    """A distribution over the words in that part of `WORDS`."""
    row = np.array([first <= WORDS.index(word) < last for word in shape().words.vocabulary]) + 1e-3
    return row / row.sum()


def keywords(name):
    own = {
        "labelled_lda": {"labels": "tags"},
        "seeded_lda": {"seeds": [["daa", "dee"], ["baa", "bee"]]},
        "stance_topic_flow": {"seeds": [["good"], ["bad"]]},
        "group_topic_flow": {"num_groups": 2},
        "conversation_model": {"num_acts": 2},
        "special_words_lda": {"spread": 1.0},
        "pachinko": {"num_super_topics": 2},
        "cross_site_comment_lda": {"sites": "year"},
        "dmr": {"covariates": "score"},
        "dynamic_topics": {"num_eras": 3},
        "structural_topics": {"covariates": "score", "num_periods": 2, "correlated": False},
    }
    return own.get(name, {}) | ({} if name == "labelled_lda" else {"num_topics": K})


def values(name):
    """The last ten words and the first two are left to backgrounds, acts and stances."""
    beta = np.stack([block(12, 22), block(2, 12), block(22, 32)])
    flow, background = {"A": CYCLE, "pi": EVEN}, {"topical": 0.7, "background": block(32, 42)}
    stances = np.stack([(block(32, 37) + block(0, 1)) / 2, (block(37, 42) + block(1, 2)) / 2])
    sticky = {"A_stance": [[0.85, 0.15], [0.15, 0.85]], "pi_stance": [0.5, 0.5]}
    if name == "dynamic_topics":
        return {"start": (np.log(beta) - np.log(beta).mean()) / 3, "spread": 3.0, "sigma": 0.2}
    if name == "blockmodel":  # each block mostly answers the next, and has a third of the users
        users = np.arange(shape().num_authors)
        members = (users % K == np.arange(K)[:, None]) & (users < len(shape().encoder.authors))
        return {"B": np.roll(CYCLE, 1, axis=1), "pi": EVEN, "gamma": members / members.sum(1, keepdims=True)}
    own = {
        "topics_over_time": {"a": [2.0, 6.0, 9.0], "b": [8.0, 6.0, 1.5]},
        "pachinko": {"affinity": [[1.0, 1.0, 0.02], [0.02, 0.02, 1.0]]},
        "cross_site_comment_lda": {
            "topical": [0.9, 0.7, 0.8],
            "topical_comment": 0.7,
            "own": [block(32, 36), block(36, 39), block(39, 42)],
        },
        "mixture_of_unigrams": {"pi": [0.5, 0.3, 0.2]},
        "link_plsa_lda": {"pi": EVEN},
        "topic_flow": flow,
        "content_model": flow,
        "embedding_flow": flow | {"tau": 1.3},
        "poisson_factorisation": {"rate": [0.002, 0.003, 0.005]},
        "mixed_topic_flow": flow | {"theta": 0.85 * np.eye(K) + 0.05},
        "group_topic_flow": {"A": [CYCLE, np.roll(CYCLE, 2, axis=1)], "pi": EVEN, "rho": [0.5, 0.5]},
        "background_topic_flow": flow | background,
        "background_comment_lda": background,
        "stance_topic_flow": flow | sticky | {"topical": 0.7, "phi": stances},
        "conversation_model": {
            "A": [[0.1, 0.9], [0.8, 0.2]],
            "pi": [0.5, 0.5],
            "rho": EVEN,
            "phi": [block(32, 37), block(37, 42)],
            "background": block(0, 2),
        },
        "asymmetric_lda": {"alpha": [0.6, 0.2, 0.1]},
        "hdp": {"weights": [0.5, 0.3, 0.2], "alpha": 0.5},
        "special_words_lda": {"background": block(32, 42)},
        "dmr": {"effect": SPREAD},
        "structural_topics": {"effect": SPREAD, "sigma": 1.5, "step": 0.0},
        "correlated_topics": {"mu": 0.0, "sigma": 2.0, "correlation": CORRELATION},
        "supervised_lda": {"effect": [-1.0, 0.0, 1.5], "sigma": 0.3},
        "forum_lda": {"shares": [0.2, 0.1, 0.7]},
    }
    return {"beta": beta} | own.get(name, {})


@cache
def corpus(name):
    drawn = ppl.simulate(name, shape(), seed=1, given=values(name), **keywords(name))
    if name == "dynamic_topics":  # its topics are computed, and those of the middle era stand for all
        truth = drawn.truth
        truth["beta"] = special.softmax(
            truth["spread"] * truth["start"] + truth["sigma"] * truth["step"][0], axis=1
        )
    return drawn

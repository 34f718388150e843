"""A simulated hobby forum whose planted topics a fit should find again."""

import numpy as np
import polars as pl
from scipy.optimize import linear_sum_assignment

from ppl_models import zoo
from ppl_models.analysis.topics import lines
from ppl_models.corpus import Corpus
from ppl_models.declaring import simulate
from ppl_models.examples import skeleton
from ppl_models.fitting.fit import Fit
from ppl_models.fitting.running import fit

TOPICS = {
    "baking": "bread dough flour oven yeast crust starter loaf knead butter sourdough proof crumb salt rye recipe",
    "cycling": "bike wheel chain ride tyre brake gear saddle pedal frame climb helmet spoke gravel commute pump",
    "gardening": "soil seed tomato compost prune bloom mulch weeds roots frost harvest shade herbs slugs shed rose",
    "astronomy": "telescope planet orbit moon galaxy comet eclipse lens nebula saturn stars meteor mount sky dark",
    "chess": "opening pawn bishop knight endgame gambit rook queen tactic rating blitz castle board blunder draw",
    "music": "guitar chord melody piano tempo scale strings rhythm tuning song drums practice solo amp band bass",
}
_COMMON = "question advice beginner weekend problem idea morning friend book price"
_AUTHORS_A_TOPIC = 8


def forum(seed: int = 0) -> Corpus:
    """Topic flow decides the words: a reply keeps its parent's topic, or drifts to the next one."""
    words = [*" ".join(TOPICS.values()).split(), *_COMMON.split()]
    authors = [f"user{number:02}" for number in range(_AUTHORS_A_TOPIC * len(TOPICS))]
    shape = Corpus.from_messages(skeleton(words, authors, 400, (2, 12), (6, 24), seed), stop_words=False)
    size, vocabulary = len(TOPICS), shape.words.vocabulary
    beta = np.full((size, len(vocabulary)), 0.002)
    for row, own in zip(beta, TOPICS.values()):
        for rank, word in enumerate(own.split()):
            row[vocabulary.index(word)] = 1 / (rank + 2)
        row[[vocabulary.index(word) for word in _COMMON.split()]] = 0.03
    flow = 0.72 * np.eye(size) + 0.16 * np.roll(np.eye(size), 1, axis=1) + 0.12 / size
    given = {"beta": beta / beta.sum(axis=1, keepdims=True), "A": flow, "pi": np.full(size, 1 / size)}
    return simulate(zoo.topic_flow, shape, seed=seed, given=given, num_topics=size)


def run(seed: int = 0) -> tuple[Fit, pl.DataFrame]:
    """The fit, and a row for each planted topic: planted, topic, cosine, words."""
    corpus = forum(seed)
    assert corpus.truth is not None
    result = fit(zoo.topic_flow, corpus, num_topics=len(TOPICS), num_chains=2, seed=seed)
    planted, found = (
        table / np.linalg.norm(table, axis=1, keepdims=True)
        for table in (corpus.truth["beta"], result.topic_word().values)
    )
    cosines = planted @ found.T
    rows, topics = linear_sum_assignment(cosines, maximize=True)
    table = pl.DataFrame({"planted": list(TOPICS), "topic": topics, "cosine": cosines[rows, topics]})
    return result, table.join(lines(result.topics(7)).drop("field"), on="topic", maintain_order="left")

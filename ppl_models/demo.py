"""A simulated hobby forum whose planted topics a fit should find again."""

import numpy as np
import polars as pl
from scipy.optimize import linear_sum_assignment

from ppl_models import zoo
from ppl_models.analysis.word_lists import lines
from ppl_models.api.declaring import simulate
from ppl_models.api.fit import fit
from ppl_models.api.handle import Fit
from ppl_models.corpus import Corpus
from ppl_models.examples import skeleton

TOPICS = {
    "baking": "bread dough flour oven yeast crust starter loaf knead butter sourdough proof crumb salt rye",
    "coffee": "espresso beans grinder roast brew filter milk kettle crema cup bitter pour aroma mug decaf",
    "cycling": "bike wheel chain ride tyre brake gear saddle pedal frame climb helmet spoke gravel commute",
    "camping": "tent trail stove boots pack map camp hike rain lake summit fire blanket compass ridge",
    "astronomy": "telescope planet orbit moon galaxy comet eclipse nebula saturn stars meteor sky dark",
    "photography": "camera lens shutter focus tripod exposure film portrait zoom light flash aperture",
    "music": "guitar chord melody piano tempo scale strings rhythm tuning song drums solo amp band bass",
    "gardening": "soil seed tomato compost prune bloom mulch weeds roots frost harvest shade herbs rose",
}
# Where the replies that leave each topic go, and with what probability.
DRIFT = {
    "baking": {"coffee": 0.2, "gardening": 0.05},
    "coffee": {"baking": 0.1, "cycling": 0.12, "camping": 0.07, "music": 0.08},
    "cycling": {"camping": 0.18, "coffee": 0.08},
    "camping": {"astronomy": 0.16, "photography": 0.1, "coffee": 0.06},
    "astronomy": {"photography": 0.14},
    "photography": {"astronomy": 0.07, "gardening": 0.09, "cycling": 0.06},
    "music": {"coffee": 0.1},
    "gardening": {"baking": 0.15},
}
_COMMON = "question advice beginner weekend problem idea morning friend book price thanks tried really new"
_NAMES = (
    "ada amir bea carl chen dara eli emma finn gita hugo ines ivan jo kai lena "
    "luis mara nia noor omar otto pia raj rosa sam tariq uma vera wen yuki zoe"
)
_LOYALTY = 0.7


def forum(seed: int = 0) -> Corpus:
    """Topic flow decides the words, and most messages are by one of their topic's regulars."""
    words, names, size = [*" ".join(TOPICS.values()).split(), *_COMMON.split()], _NAMES.split(), len(TOPICS)
    messages = skeleton(words, names, 400, (2, 12), (2, 16), seed)
    flow = np.array([[DRIFT[source].get(target, 0) for target in TOPICS] for source in TOPICS])
    flow += np.diag(1 - flow.sum(axis=1))

    rng, row = np.random.default_rng(seed), {name: number for number, name in enumerate(messages["id"])}
    topics: list[int] = []
    for parent in messages["parent_id"]:
        topics.append(rng.choice(size, p=None if parent is None else flow[topics[row[parent]]]))
    regulars = rng.permutation(names).reshape(size, -1)
    regular = regulars[topics, rng.integers(regulars.shape[1], size=len(topics))]
    loyal = pl.Series(rng.random(len(topics)) < _LOYALTY)
    messages = messages.with_columns(author=pl.Series(regular).zip_with(loyal, messages["author"]))

    shape = Corpus.from_messages(messages, stop_words=False)
    given = {
        "beta": _topic_words(shape.words.vocabulary),
        "A": flow,
        "pi": np.full(size, 1 / size),
        "z": topics,
    }
    return simulate(zoo.topic_flow, shape, seed=seed, given=given, num_topics=size)


def _topic_words(vocabulary: tuple[str, ...]) -> np.ndarray:
    weights = np.full((len(TOPICS), len(vocabulary)), 0.002)
    for row, planted in zip(weights, TOPICS.values()):
        for rank, word in enumerate(planted.split()):
            row[vocabulary.index(word)] = 1 / (rank + 3)
        row[[vocabulary.index(word) for word in _COMMON.split()]] = 0.06
    return weights / weights.sum(axis=1, keepdims=True)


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
    return result, table.join(
        lines(result.topics(7)).drop("name", "field"), on="topic", maintain_order="left"
    )

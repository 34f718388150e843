"""Other libraries on a `Task`. Each yields (sweeps or passes, seconds, perplexity) as it goes.

Their clocks run only while they train: loading the documents and scoring are free.
"""

import time
import warnings
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from benchmarks.completion import ALPHA, ETA, Task, bags

type Curve = Iterator[tuple[int, float, float]]


def _curve(
    task: Task, train: Callable[[], Any], table: Callable[[], np.ndarray], step: int, last: int
) -> Curve:
    seconds = 0.0
    for done in range(step, last + 1, step):
        began = time.perf_counter()
        train()
        seconds += time.perf_counter() - began
        yield done, seconds, task.perplexity(table())


def tomotopy(task: Task, model: Any, step: int = 50, last: int = 1000, **by_thread: Any) -> Curve:
    """`model` is one of tomotopy's, and `by_thread` holds keywords of `add_doc`."""
    for thread, document in enumerate(task.documents):
        if document:
            model.add_doc(document, **{name: values[thread] for name, values in by_thread.items()})

    def train() -> None:
        with warnings.catch_warnings(action="ignore"):  # that two workers do not repeat a seed's result
            model.train(step, workers=2)

    def table() -> np.ndarray:
        order = np.argsort(task.train.encoder.word_ids(list(model.used_vocabs)))
        return np.stack([model.get_topic_word_dist(topic) for topic in range(model.k)])[:, order]

    return _curve(task, train, table, step, last)


def tomotopy_lda(task: Task, num_topics: int) -> Curve:
    import tomotopy as library

    model = library.LDAModel(k=num_topics, alpha=ALPHA, eta=ETA, seed=1)
    model.optim_interval = 0
    return tomotopy(task, model)


def scikit_learn(task: Task, num_topics: int) -> Curve:
    """Online variational Bayes."""
    from sklearn.decomposition import LatentDirichletAllocation

    counts = bags(task.train)
    options = {"doc_topic_prior": ALPHA, "topic_word_prior": ETA, "total_samples": counts.shape[0]}
    model = LatentDirichletAllocation(num_topics, batch_size=256, random_state=1, **options)
    return _curve(task, lambda: model.partial_fit(counts), lambda: model.components_, 1, 5)


def gensim(task: Task, num_topics: int) -> Curve:
    """Online variational Bayes."""
    from gensim.matutils import Sparse2Corpus
    from gensim.models import LdaModel

    documents = list(Sparse2Corpus(bags(task.train), documents_columns=False))
    names = dict(enumerate(task.train.words.vocabulary))
    model = LdaModel(
        num_topics=num_topics, id2word=names, alpha=ALPHA, eta=ETA, eval_every=None, random_state=1
    )
    return _curve(task, lambda: model.update(documents), model.get_topics, 1, 5)


LDA = {"tomotopy": tomotopy_lda, "scikit-learn": scikit_learn, "gensim": gensim}

"""Other libraries on a `Task`. Each yields points of its curve as it goes.

Their clocks run only while they train: loading the documents and scoring are free.
"""

import subprocess
import tempfile
import time
import warnings
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from benchmarks.completion import ALPHA, ETA, Point, Task, bags

type Curve = Iterator[Point]


def _curve(
    task: Task, train: Callable[[], Any], table: Callable[[], np.ndarray], step: int, last: int
) -> Curve:
    seconds = 0.0
    for done in range(step, last + 1, step):
        began = time.perf_counter()
        train()
        seconds += time.perf_counter() - began
        yield Point(done, seconds, task.perplexity(table()))


def tomotopy(task: Task, model: Any, step: int = 50, last: int = 1000, **by_thread: Any) -> Curve:
    """`model` is one of tomotopy's, and `by_thread` holds keywords of `add_doc`."""
    for thread, document in enumerate(task.documents):
        if document:
            model.add_doc(document, **{name: values[thread] for name, values in by_thread.items()})

    return _curve(task, partial(train, model, step), partial(_table_of, model, task), step, last)


def train(model: Any, sweeps: int) -> None:
    with warnings.catch_warnings(action="ignore"):  # that two workers do not repeat a seed's result
        model.train(sweeps, workers=2)


def tomotopy_model(num_topics: int, seed: int = 1) -> Any:
    import tomotopy as library

    model = library.LDAModel(k=num_topics, alpha=ALPHA, eta=ETA, seed=seed)
    model.optim_interval = 0
    return model


def tomotopy_topics(task: Task, num_topics: int, seed: int) -> tuple[np.ndarray, float]:
    """(topic, word) after 1,000 sweeps, and their seconds."""
    model = tomotopy_model(num_topics, seed)
    (point,) = tomotopy(task, model, step=1000)
    return _table_of(model, task), point.seconds


def _table_of(model: Any, task: Task) -> np.ndarray:
    order = np.argsort(task.train.encoder.word_ids(list(model.used_vocabs)))
    # Pachinko allocation has its topics of words on its second level, and an HDP keeps the numbers of dead topics.
    topics = filter(getattr(model, "is_live_topic", lambda _: True), range(getattr(model, "k2", model.k)))
    return np.stack([model.get_topic_word_dist(topic) for topic in topics])[:, order]


def mallet(task: Task, num_topics: int) -> Curve:
    for sweeps in (50, 200, 1000):
        table, seconds = mallet_topics(task, num_topics, 1, sweeps)
        yield Point(sweeps, seconds, task.perplexity(table))


def mallet_topics(task: Task, num_topics: int, seed: int, sweeps: int = 1000) -> tuple[np.ndarray, float]:
    """The `mallet` command on two threads. Its seconds are less those of a run that only loads."""
    with tempfile.TemporaryDirectory() as folder:
        text, data, counts = (
            Path(folder, name) for name in ("documents.txt", "documents.mallet", "counts.txt")
        )
        numbered = (" ".join(map(str, ids)) for ids in task.word_ids)
        text.write_text("".join(f"{n} none {line}\n" for n, line in enumerate(numbered) if line))

        def run(*arguments: Any) -> float:
            began = time.perf_counter()
            subprocess.run(["mallet", *map(str, arguments)], check=True, capture_output=True)
            return time.perf_counter() - began

        run("import-file", "--input", text, "--output", data, "--keep-sequence", "--token-regex", r"\d+")
        options = ["--input", data, "--num-topics", num_topics, "--alpha", ALPHA * num_topics, "--beta", ETA]
        options += ["--num-threads", 2, "--optimize-interval", 0, "--random-seed", seed]
        fit = partial(run, "train-topics", *options, "--word-topic-counts-file", counts, "--num-iterations")
        loading = fit(0)
        seconds, table = fit(sweeps) - loading, np.full((num_topics, task.train.words.vocab_size), ETA)
        for _, word, *cells in map(str.split, counts.read_text().splitlines()):
            for topic, count in (map(int, cell.split(":")) for cell in cells):
                table[topic, int(word)] += count
        return table, seconds


def stock_numpyro(task: Task, num_topics: int) -> Curve:
    """SVI for the mode, with the topics summed out by hand: `DiscreteHMCGibbs` is quadratic in the tokens.

    The tables are softmaxes of parameters, since an autoguide cannot start on a simplex as wide as a vocabulary.
    """
    import jax
    import jax.numpy as jnp
    import numpyro
    from numpyro.infer import SVI, Trace_ELBO

    counts, rng = bags(task.train).tocoo(), np.random.default_rng(1)
    data = jax.device_put((counts.row, counts.col, counts.data))
    shapes = {"theta": (counts.shape[0], num_topics), "beta": (num_topics, counts.shape[1])}
    starts = {name: rng.standard_normal(shape, np.float32) for name, shape in shapes.items()}

    def model(document: Any, word: Any, count: Any) -> None:
        theta, beta = (jax.nn.log_softmax(numpyro.param(name, start)) for name, start in starts.items())
        numpyro.factor("priors", ALPHA * theta.sum() + ETA * beta.sum())
        numpyro.factor("w", count @ jnp.log((jnp.exp(theta)[document] * jnp.exp(beta).T[word]).sum(axis=1)))

    svi = SVI(model, lambda *_: None, numpyro.optim.Adam(0.3), Trace_ELBO())
    states, update = [svi.init(jax.random.key(1), *data)], jax.jit(svi.update)

    def steps() -> None:
        for _ in range(20):
            states[0] = jax.block_until_ready(update(states[0], *data)[0])

    return _curve(task, steps, lambda: jax.nn.softmax(svi.get_params(states[0])["beta"]), 20, 200)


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


LDA: dict[str, Callable[[Task, int], Curve]] = {
    "tomotopy": lambda task, num_topics: tomotopy(task, tomotopy_model(num_topics)),
    "mallet": mallet,
    "scikit-learn": scikit_learn,
    "gensim": gensim,
    "numpyro": stock_numpyro,
}


TOPICS = {"tomotopy": tomotopy_topics, "mallet": mallet_topics}

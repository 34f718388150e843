"""Rankings of commenters that need no topic model.

Each takes a `CommenterTask` and returns thread_id, rank, author, score. By default the rankings are long
enough for every cut-off.
"""

from collections.abc import Callable

import numpy as np
import polars as pl
from scipy import sparse, special

from ppl_models.analysis.words import count_matrix
from ppl_models.corpus import Corpus
from ppl_models.corpus.arrays import positions
from ppl_models.evaluation.metrics import commenters
from ppl_models.evaluation.ranker import trained_scorer
from ppl_models.evaluation.task import CommenterTask, Posts


def freq(task: CommenterTask, n: int | None = None) -> pl.DataFrame:
    """By share of the comments so far, whatever the post says (Yano, Cohen and Smith 2009)."""
    shares = task.record.activity(task.record.reply, np.inf)
    # Rounding makes equal counts tie exactly, whatever the order of their sums.
    return task.rank(lambda posts: shares(posts).round(12), n)


def naive_bayes(task: CommenterTask, n: int | None = None) -> pl.DataFrame:
    """Multinomial Naive Bayes on the post's words, with add-one smoothing; the score is a log-probability.

    Each author is a class, and each training post an example of all who replied to it. It learns nothing
    after training, so the protocols do not differ.
    """
    thread, author = task.responses
    classes, label = np.unique(author, return_inverse=True)
    replied = sparse.csr_array((np.ones(len(label)), (label, thread)), (len(classes), task.train.num_threads))
    counts = replied @ _post_counts(task.train)
    log_counts = counts.log1p().T.tocsr()
    log_totals = np.log(counts.sum(axis=1) + max(counts.shape[1], 1))
    log_prior = np.log(np.bincount(label))
    columns = positions(task.past.names[classes], task.record.names)
    test_counts = _post_counts(task.test)

    def score(posts: Posts) -> np.ndarray:
        words = test_counts[posts.thread]
        joint = (words @ log_counts).toarray() - np.outer(words.sum(axis=1), log_totals) + log_prior
        scores = np.full((len(posts.thread), task.record.size), -np.inf)
        scores[:, columns] = special.log_softmax(joint, axis=1)
        return scores

    return task.rank(score, n)


def recent_freq(task: CommenterTask, n: int | None = None) -> pl.DataFrame:
    """By share of the threads answered so far, each decayed by `task.half_life`."""
    return task.rank(task.record.activity(task.record.response, task.half_life), n)


def author_then_recent(task: CommenterTask, n: int | None = None) -> pl.DataFrame:
    """The post's author first, with a score of 2, if the protocol allows; then as `recent_freq`."""
    recent = task.record.activity(task.record.response, task.half_life)
    return task.rank(lambda posts: np.where(posts.own(task.record.size), 2, recent(posts)), n)


def ranker(task: CommenterTask, n: int | None = None) -> pl.DataFrame:
    """By log-odds of replying, from a regression on activity, authorship and past answers to the author."""
    return task.rank(trained_scorer(task), n)


def maximum(task: CommenterTask, n: int | None = None) -> pl.DataFrame:
    """The true commenters among the candidates: the best that any ranking can do. It reads the answers."""
    truth = commenters(task.test)
    thread = positions(truth["thread_id"], pl.Series(task.test.thread_ids, dtype=pl.String))
    author = positions(truth["author"], task.record.names)
    known = author >= 0
    shape = (task.test.num_threads, task.record.size)
    replied = sparse.csr_array((np.ones(known.sum(), bool), (thread[known], author[known])), shape)
    return task.rank(lambda posts: np.where(replied[posts.thread].toarray(), 1.0, -np.inf), n)


CEILING = "(ceiling, not a model)"
BASELINES: dict[str, Callable[..., pl.DataFrame]] = {
    "Freq": freq,
    "Naive Bayes": naive_bayes,
    "Recent Freq": recent_freq,
    "Author, then recent Freq": author_then_recent,
    "Ranker": ranker,
    CEILING: maximum,
}


def _post_counts(corpus: Corpus) -> sparse.csr_array:
    words = corpus.post_words
    return count_matrix(words.thread, words.id, (corpus.num_threads, words.vocab_size)).astype(float)

"""A supervised ranker of commenters that reads no text: logistic regression on past activity."""

import numpy as np
from scipy import optimize, sparse, special

from ppl_models.evaluation.task import CommenterTask, Posts, Record, Scorer

_TRAINING_THREADS = 2_000
_NEGATIVES_A_THREAD = 100
_FLOOR = 1e-4


def trained_scorer(task: CommenterTask) -> Scorer:
    """Each author's log-odds of replying, learned by rehearsing the protocol on late training threads."""
    weights = _logistic_regression(*_examples(task))
    features = _Features(task.record, task.half_life)
    return lambda posts: np.sum(
        [weight * feature for weight, feature in zip(weights, features(posts))], axis=0
    )


class _Features:
    """(post, author) arrays, from events before each post is asked about."""

    def __init__(self, record: Record, half_life: float) -> None:
        self._record = record
        scale = half_life if np.isfinite(half_life) else 365.0
        is_poster = record.author == record.post_author
        self._activities = [
            *(record.activity(record.response & ~is_poster, scale * k) for k in (1, 1 / 8, 8, np.inf)),
            record.activity(~record.reply, scale),
            record.activity(record.response & is_poster, np.inf),
        ]
        answered = np.flatnonzero(record.response & ~is_poster & (record.post_author >= 0))
        self._answers = answered[np.argsort(record.post_author[answered], kind="stable")]
        self._edges = np.searchsorted(record.post_author[self._answers], np.arange(record.size + 1))

    def __call__(self, posts: Posts) -> list[np.ndarray]:
        is_poster = posts.own(self._record.size)
        levels = [np.log1p(activity(posts) / _FLOOR, dtype=np.float32) for activity in self._activities]
        recent, *_, posting, following_up = levels
        others = [level * ~is_poster for level in (*levels, recent**2 / 10, self._answered_before(posts))]
        return [recent, *others, ~is_poster, is_poster, is_poster * posting, is_poster * following_up]

    def _answered_before(self, posts: Posts) -> np.ndarray:
        """How often each author has replied to this post's author."""
        record = self._record
        counts = np.zeros((len(posts.author), record.size), np.float32)
        for row in np.flatnonzero(posts.author >= 0):
            answers = self._answers[self._edges[posts.author[row]] : self._edges[posts.author[row] + 1]]
            np.add.at(counts[row], record.author[answers[record.time[answers] < posts.asked[row]]], 1)
        return np.log1p(counts)


def _examples(task: CommenterTask) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Features, labels and weights: every replier, and a sample of the rest that favours the active."""
    record, posts = task.past, task.rehearsal
    thread, author = task.responses
    replied = sparse.csr_array(
        (np.ones(len(thread), bool), (thread, author)), (len(posts.thread), record.size)
    )
    answered = np.unique(thread)
    latest = answered[np.argsort(posts.asked[answered], kind="stable")][-_TRAINING_THREADS:]
    features = _Features(record, task.half_life)
    rng = np.random.default_rng(0)
    parts = []
    for batch in Posts(latest, posts.author[latest], posts.asked[latest]).batches(record.size):
        values, label = features(batch), replied[batch.thread].toarray()
        candidate = record.candidates(batch, task.protocol)
        appeal = np.exp(values[0]) * candidate
        chance = _NEGATIVES_A_THREAD * appeal / np.maximum(appeal.sum(1, keepdims=True), 1)
        chance = np.where(label | batch.own(record.size), 1, np.minimum(chance, 1))
        kept = np.nonzero(candidate & (rng.random(label.shape) < chance))
        parts.append(
            (np.stack([value[kept] for value in values], 1, dtype=float), label[kept], 1 / chance[kept])
        )
    inputs, labels, weights = map(np.concatenate, zip(*parts))
    return inputs, labels, weights


def _logistic_regression(inputs: np.ndarray, labels: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """Under a standard normal prior, centred on ranking by the first input alone for want of examples."""
    centre = np.eye(inputs.shape[1])[0]

    def loss(coefficients: np.ndarray) -> tuple[float, np.ndarray]:
        logit, offset = inputs @ coefficients, coefficients - centre
        value = weights @ (np.logaddexp(0, logit) - labels * logit) + offset @ offset / 2
        return value, (weights * (special.expit(logit) - labels)) @ inputs + offset

    return optimize.minimize(loss, np.zeros_like(centre), jac=True, method="BFGS").x

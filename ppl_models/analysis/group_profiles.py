"""How a fit's groups of users differ, and who is in them."""

import numpy as np
import polars as pl

from ppl_models.analysis import words
from ppl_models.analysis.named_tree import NamedTree
from ppl_models.analysis.tallies import Tally, ratio
from ppl_models.analysis.users import messages_by_author

_MEMBERS, _TOPICS = 5, 3
# A difference is told only if it is of this many standard errors.
_MIN_SCORE = 2.0


def profiles(tree: NamedTree, tally: Tally, beliefs: np.ndarray) -> pl.DataFrame:
    """From the (named author, group) `beliefs`. Each user counts in their likeliest group."""
    messages, size, names = tree.fit.corpus.messages, tree.size, tree.naming
    group, written = beliefs.argmax(axis=1), messages_by_author(tree.fit)[: len(beliefs)]
    known = np.flatnonzero(messages.known & (messages.author < len(beliefs)))
    # (group, the parent's topic or else a last row for posts, the message's topic)
    labels, parent = tally.labels.astype(int), messages.parent[known]
    cells = (
        group[messages.author[known]] * (size + 1) + np.where(parent < 0, size, labels[:, parent])
    ) * size
    counts = np.bincount((cells + labels[:, known]).ravel(), minlength=beliefs.shape[1] * (size + 1) * size)
    counts = counts.reshape(-1, size + 1, size) / len(labels)
    shown, rows = np.isin(np.arange(size), names.shown), []
    for number, own in enumerate(counts):
        members, rest = np.flatnonzero(group == number), counts.sum(axis=0) - own
        topics = _scores(own.sum(axis=0), rest.sum(axis=0)) * shown
        changes = _scores(own[:size], rest[:size]) * np.outer(shown, shown) * ~np.eye(size, dtype=bool)
        leading = members[np.argsort(-written[members] * beliefs[members, number], kind="stable")[:_MEMBERS]]
        rows.append(
            {
                "group": number,
                "users": len(members),
                "messages": int(written[members].sum()),
                "median_messages": float(np.median(written[members])) if len(members) else np.nan,
                "posts": float(ratio(own[size].sum(), own.sum())),
                "keep_topic": float(ratio(own[:size].trace(), own[:size].sum())),
                "more_of": "; ".join(names.names[k] for k in _clearest(topics, _TOPICS)),
                "less_of": "; ".join(names.names[k] for k in _clearest(-topics, _TOPICS)),
                "changes": "; ".join(
                    f"{names.names[k // size]} → {names.names[k % size]}"
                    for k in _clearest(changes.ravel(), 2)
                ),
                "members": ", ".join(tree.fit.corpus.encoder.authors[user] for user in leading),
            }
        )
    return pl.DataFrame(rows).fill_nan(None)


def _scores(own: np.ndarray, rest: np.ndarray) -> np.ndarray:
    """By how many standard errors each share of a row of counts is above the others' share."""
    totals, pooled = [c.sum(axis=-1, keepdims=True) for c in (own, rest)], words.normalised(own + rest)
    error = np.sqrt(pooled * (1 - pooled) * (ratio(1.0, totals[0]) + ratio(1.0, totals[1])))
    return np.nan_to_num(ratio(words.normalised(own) - words.normalised(rest), error))


def _clearest(scores: np.ndarray, n: int) -> list[int]:
    return [int(k) for k in np.argsort(-scores, kind="stable")[:n] if scores[k] >= _MIN_SCORE]

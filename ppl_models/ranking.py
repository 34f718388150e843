"""The highest scores of each row."""

import numpy as np


def top(scores: np.ndarray, n: int) -> np.ndarray:
    """The columns of each row's `n` highest scores, best first; ties go by column."""
    n = min(n, scores.shape[1])
    least = np.partition(scores, -n, axis=1)[:, -n]
    rows = [(row, np.flatnonzero(row >= floor)) for row, floor in zip(scores, least)]
    return np.array([kept[np.argsort(-row[kept], kind="stable")[:n]] for row, kept in rows], int).reshape(
        -1, n
    )


def ranked(scores: np.ndarray, n: int) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """`top` in long form: the row, the rank from 1, and the column."""
    best = top(scores, n)
    row, place = np.indices(best.shape).reshape(2, -1)
    return row, place + 1, best.ravel()

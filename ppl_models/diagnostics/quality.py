"""Measures of a (topic, word) table."""

import numpy as np
from scipy import sparse


def npmi(top_words: np.ndarray, bags: sparse.csr_array) -> np.ndarray:
    """For each row of (topic, rank): the mean normalised pointwise mutual information of its pairs of words.

    Words occur together when they share a row of the (message, word) counts. A pair that never does scores -1.
    """
    if top_words.shape[1] < 2:
        return np.full(len(top_words), np.nan)
    words, place = np.unique(top_words, return_inverse=True)
    present = (bags[:, words] > 0).astype(float)
    together = (present.T @ present).tocsr() / max(np.count_nonzero(np.diff(bags.indptr)), 1)
    first, second = (
        place.reshape(top_words.shape)[:, side] for side in np.triu_indices(top_words.shape[1], 1)
    )
    joint, alone = together[first.ravel(), second.ravel()].reshape(first.shape), together.diagonal()
    with np.errstate(divide="ignore", invalid="ignore"):
        scores = np.log(joint / (alone[first] * alone[second])) / -np.log(joint)
    return np.select([joint == 0, joint > 1 - 1e-12], [-1.0, 0.0], scores).mean(axis=1)


def exclusivity(top_words: np.ndarray, table: np.ndarray) -> np.ndarray:
    """The mean, over a topic's top words, of its share in their probability under all topics."""
    shares = np.take_along_axis(table, top_words, 1) / np.maximum(table.sum(axis=0)[top_words], 1e-300)
    return shares.mean(axis=1)

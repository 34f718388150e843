"""Observed arrays that count a corpus's tokens, and the corpus that has other such counts."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from ppl_models.corpus.arrays import owners, run_starts
from ppl_models.corpus.contents import Contents
from ppl_models.corpus.encoding import FIELDS
from ppl_models.corpus.plates import Views
from ppl_models.corpus.simulated import with_words


class Counted(NamedTuple):
    """The number of a field's tokens in each "thread" or "message", in all or `by_word`."""

    field: str
    unit: str
    by_word: bool


def counted(corpus: Views, array: np.ndarray) -> Counted | None:
    """What the array counts, among the fields in use."""
    sizes = {"thread": corpus.num_threads, "message": len(corpus.table)}
    for field in (field for field in FIELDS if field in corpus.axes()):
        words = getattr(corpus, field)
        for unit, size in sizes.items():
            if np.shape(array) in ((size,), (size, words.vocab_size)):
                by_word, owner = np.ndim(array) == 2, getattr(words, unit).astype(np.int64)
                cells, counts = np.unique(
                    owner * words.vocab_size + words.id if by_word else owner, return_counts=True
                )
                if np.count_nonzero(array) == len(cells) and np.array_equal(np.ravel(array)[cells], counts):
                    return Counted(field, unit, by_word)
    return None


def with_counts(corpus: Views, key: Counted, counts: np.ndarray, rng: np.random.Generator) -> Contents | None:
    """None if a count has no message to go to.

    A thread's tokens fall to its messages in proportion to their lengths. If the counts are not by word, every new
    token is the field's first word, until something else is drawn for it.
    """
    contents, counts = corpus.contents, np.asarray(counts, np.int64).reshape(len(counts), -1)
    covered = contents.covered_by(key.field)
    unit_of = contents.thread if key.unit == "thread" else np.arange(len(covered))
    weights = covered * (contents.lengths + 0.01)
    totals = np.bincount(unit_of, weights, len(counts))
    if counts[totals == 0].any():
        return None
    unit, word = np.nonzero(counts)
    cell = owners(counts[unit, word])
    # With each unit's messages scaled to end at the next whole number, one search serves all units.
    within = np.cumsum(weights) - (np.cumsum(totals) - totals)[unit_of]
    edges = unit_of + (within / totals[unit_of].clip(1e-9)).round(9)
    drawn = np.searchsorted(edges, unit[cell] + rng.uniform(1e-8, 1 - 1e-8, len(cell)))
    kept = ~covered[contents.message]
    message = np.concatenate([contents.message[kept], drawn]).astype(np.int32)
    tokens = np.concatenate([contents.word[kept], contents.encoder.to_words[key.field][word[cell]]])
    order = np.lexsort((np.append(np.zeros(kept.sum()), rng.random(len(cell))), message))
    message, tokens = message[order], tokens[order].astype(np.int32)
    starts = np.append(run_starts(contents.sentence)[kept], np.zeros(len(cell), bool))[order] | run_starts(
        message
    )
    resized = replace(contents, word=tokens, message=message, sentence_start=starts, word_author=None)
    return with_words(resized, resized, {key.field: getattr(Views(resized), key.field).id}, False)

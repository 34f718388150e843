"""Pairing the topics of two fits, or of two chains of one."""

import logging
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import polars as pl
from scipy.optimize import linear_sum_assignment

from ppl_models.analysis import words
from ppl_models.analysis.intervals import summed
from ppl_models.analysis.naming import naming
from ppl_models.analysis.topics import topic_word
from ppl_models.corpus.encoding import Encoding
from ppl_models.errors import InputError
from ppl_models.record.record import Record, fields_with_topics, word_fields

# From this similarity on, two topics count as the same.
MIN_SIMILARITY = 0.9


class Profile(NamedTuple):
    """The topics of some word fields, as unit vectors that point from the corpus's word frequencies to each.

    Plain cosines would find any two topics alike, since all of them hold the common words.
    """

    places: dict[str, int]  # of the words
    directions: np.ndarray  # (topic, word)
    tokens: int


def match(fit: Record, other: Record, field: str | None = None) -> pl.DataFrame:
    """topic, name, other_topic, other_name, similarity: each topic of `fit`, and its partner in `other`.

    The fits may differ in seed, number of topics, model, messages and vocabulary. Pairs are one to one, so a topic
    has no partner if `other` has too few. Similarity is the cosine between two topics' word probabilities, after
    each corpus's word frequencies are subtracted: 1 is the same topic, and about 0 an unrelated one.

    Args:
        field: compare only these words, such as "comment_words". By default all that the models have topics over.
    """
    for given in (fit, other):
        if not isinstance(given, Record):
            raise InputError(f"match takes two fits, not {type(given).__name__}. Open a saved one with load.")
    fields, other_fields = _compared_fields(fit, other, field)
    stemmer = next((one.corpus.encoder for one in (fit, other) if one.corpus.encoder.options.stem), None)
    ours, theirs = profiles(fit, fields, stemmer=stemmer), profiles(other, other_fields, stemmer=stemmer)
    if not any(one.places.keys() & two.places.keys() for one, two in zip(ours, theirs)):
        raise InputError("these fits have no word in common, so their topics cannot be paired.")
    similarity = similarities(ours, theirs)
    topic, partner = paired(similarity)
    pairs = {
        "topic": topic,
        "other_topic": partner,
        "other_name": naming(other).of(partner),
        "similarity": similarity[topic, partner],
    }
    topics = pl.DataFrame({"topic": np.arange(len(similarity)), "name": naming(fit).names})
    return topics.join(pl.DataFrame(pairs), on="topic", how="left", maintain_order="left")


def continued[R: Record](longer: R, earlier: Record) -> R:
    """A fit with more draws, whose best chain may now be another. If it has names, its topics keep their numbers."""
    order, warn = earlier.orders[longer.best_chain], logging.getLogger(__name__).warning
    if not earlier.names:
        if any((own != np.arange(len(own))).any() for own in order.values()):
            warn(
                "Another chain is now the best, so the topics have new numbers. `match` pairs them with the old."
            )
        return longer
    longer = longer.renumbered(order)
    if longer.best_chain != earlier.best_chain and fields_with_topics(earlier):
        same = has_same_topics(earlier, longer.best_chain)
        if changed := [str(topic) for topic in earlier.names if not same[topic]]:
            warn(
                "Another chain is now the best, and differs in topics %s. Check their names.",
                ", ".join(changed),
            )
    return longer


def has_same_topics(fit: Record, chain: int) -> np.ndarray:
    """Whether a chain has each of the best chain's topics under the same number."""
    if chain == fit.best_chain:
        return np.ones(fit.num_topics, bool)
    fields = [[field] for field in word_fields(fit)]
    return similarities(profiles(fit, fields), profiles(fit, fields, chain)).diagonal() >= MIN_SIMILARITY


def _compared_fields(fit: Record, other: Record, field: str | None) -> tuple[list[list[str]], ...]:
    """For each fit, the groups of fields that are set against the other's, one by one."""
    ours, theirs = word_fields(fit), word_fields(other)
    if field is None:
        if set(ours) == set(theirs):
            return [[name] for name in ours], [[name] for name in ours]
        if shared := [[name] for name in ours if name in theirs]:
            return shared, shared
        return [ours], [theirs]
    if field not in (*ours, *theirs):
        options = ", ".join(dict.fromkeys([*ours, *theirs]))
        raise InputError(f"neither fit has topics over {field!r}; choose from {options}.")
    return tuple([[field] if field in fields else fields] for fields in (ours, theirs))


def profiles(
    fit: Record, groups: Sequence[Sequence[str]], chain: int | None = None, stemmer: Encoding | None = None
) -> list[Profile]:
    """A profile for each group of fields. The fields of one group are pooled by how many words they give a topic.

    Words that `stemmer` takes for one are pooled under its spelling, which another corpus need not share.
    """
    return [_profile(fit, fields, chain, stemmer) for fields in groups]


def _spelt(vocabulary: Sequence[str], stemmer: Encoding | None) -> Sequence[str]:
    if stemmer is None:
        return vocabulary
    ids = stemmer.word_ids(list(vocabulary)).tolist()
    return [word if known < 0 else stemmer.vocabulary[known] for word, known in zip(vocabulary, ids)]


def _profile(fit: Record, fields: Sequence[str], chain: int | None, stemmer: Encoding | None) -> Profile:
    views = [getattr(fit.corpus, field) for field in fields]
    spellings = [_spelt(view.vocabulary, stemmer) for view in views]
    vocabulary = dict.fromkeys(word for spelt in spellings for word in spelt)
    index = {word: place for place, word in enumerate(vocabulary)}
    counts, frequencies = np.zeros((fit.num_topics, len(index))), np.zeros(len(index))
    for field, view, spelt in zip(fields, views, spellings):
        places = np.array([index[word] for word in spelt], int)
        sizes = words.topic_counts(fit, field, chain)[:, None] + 1e-9 if len(fields) > 1 else 1
        counts += summed((topic_word(fit, field, chain).values * sizes).T, places, len(index)).T
        frequencies += np.bincount(places, view.frequencies, len(index))
    # A lone topic is the word frequencies, so nothing would be left of it.
    offsets = words.normalised(counts) - words.normalised(frequencies) * (fit.num_topics > 1)
    lengths = np.maximum(np.linalg.norm(offsets, axis=1, keepdims=True), 1e-300)
    return Profile(index, (offsets / lengths).astype(np.float32), sum(map(len, views)))


def similarities(ours: Sequence[Profile], theirs: Sequence[Profile]) -> np.ndarray:
    """(topic, other topic): the groups' cosines, averaged by their numbers of tokens.

    A word that only one side knows has the probability 0 on the other.
    """
    cosines = []
    for one, other in zip(ours, theirs):
        shared = [word for word in one.places if word in other.places]
        here, there = (np.array([side.places[word] for word in shared], int) for side in (one, other))
        cosines.append(one.directions[:, here] @ other.directions[:, there].T)
    weights = [one.tokens + other.tokens + 1e-9 for one, other in zip(ours, theirs)]
    return np.average(cosines, axis=0, weights=weights).clip(-1, 1)


def paired(similarity: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The rows and columns of the one-to-one pairs with the greatest total."""
    return linear_sum_assignment(similarity, maximize=True)

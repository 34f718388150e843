"""Whether models can be scored on whole threads, and whether they observe the same things there."""

import hashlib
from collections import defaultdict
from collections.abc import Hashable, Sequence

import numpy as np

from ppl_inference import Graph, build, check_has_evidence
from ppl_models.comparing.entries import Entry
from ppl_models.corpus import Corpus
from ppl_models.corpus.corpus import as_corpus
from ppl_models.corpus.observed import ColumnValues, Observed, ReplyAuthors, WordIds
from ppl_models.corpus.simulated import identify
from ppl_models.errors import InputError


def check_same_observations(entries: Sequence[Entry], train: Corpus, test: Corpus) -> None:
    """A model that observes less has less to explain, and would win for that alone."""
    found = {entry: _observations(entry, train, test) for entry in entries}
    if len({frozenset(amounts.items()) for amounts, _ in found.values()}) > 1:
        listing = "; ".join(
            dict.fromkeys(f"{entry.name} observes {text}" for entry, (_, text) in found.items())
        )
        has_words = set.intersection(*(entry.fields for entry in entries))
        remedy = (
            "Use the task 'heldout', which scores the words that they share"
            if has_words
            else "Compare them apart"
        )
        raise InputError(
            f"whole threads compare only among models that observe the same things, but {listing}. {remedy}."
        )


def _observations(entry: Entry, train: Corpus, test: Corpus) -> tuple[dict[Hashable, int], str]:
    """How many values the model observes of each array, and the same in words."""
    corpus = as_corpus(train)
    trace = entry.model.trace(corpus)
    params = [name for name, site in trace.sites.items() if site.is_param]
    other = entry.model.trace(test.padded()) if params else trace
    check_has_evidence(
        list(trace.sites.values()), [name for name in params if other.shape(name) != trace.shape(name)]
    )
    graph, shares = build(trace), defaultdict[Hashable, float](float)
    names: dict[Hashable, str] = {}
    for site, array in trace.observations.items():
        key = identify(corpus, array)
        thing: Hashable = key or hashlib.sha256(np.asarray(array, float).tobytes()).digest()
        if isinstance(key, WordIds):
            thing = frozenset(entry.fields)
        shares[thing] += _amount(graph, site)
        names.setdefault(thing, "words" if isinstance(key, WordIds) else _described(key, site))
    amounts = {thing: round(amount) for thing, amount in shares.items() if round(amount)}
    return amounts, " and ".join(
        f"{amount:,} {names[thing]}" for thing, amount in amounts.items()
    ) or "nothing"


def _amount(graph: Graph, site: str) -> float:
    """The number of unmasked elements. One that a latent switches on counts for its share of the latent's values."""
    total = 0.0
    for factor in graph.factors:
        if factor.site == site:
            share = np.prod([term.allowed.mean() for term in factor.terms if term.allowed is not None])
            total += np.count_nonzero(np.bincount(factor.position)) * float(share)
    return total


def _described(key: Observed | None, site: str) -> str:
    if isinstance(key, ReplyAuthors):
        return f"authors, one for each {key.count_by}"
    if isinstance(key, ColumnValues):
        return f"{'standardised ' * (key.attribute == 'standard')}values of the column {key.name!r}"
    return f"values of its own, in {site!r}"

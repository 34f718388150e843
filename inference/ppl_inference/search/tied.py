"""A relaxed model in its simplest form, as a problem for the search, and the search's answer as its counts.

Tables that differ by era, collection or vocabulary are tied into one with a row for each topic. A model that
starts from there has each topic mean one thing in all of them.
"""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from ppl_inference.graph.factor_graph import Factor, Graph
from ppl_inference.kernels.admixture import Counts
from ppl_inference.search.bags import Problem
from ppl_inference.search.packing import Pairs
from ppl_inference.updates.lookups import rows_of

# Words in fewer documents or units than this mostly memorise those, and sit the search out. They may hold only
# this share of a field's tokens.
_MIN_OWNERS, _MAX_LEFT_OUT = 25, 0.06
# Under a sparser prior, EM has many optima that differ only in the topics of single rare words.
_MIN_WORD_PRIOR = 0.3


class Vocabulary(NamedTuple):
    """`ids` gives each value of an observed site its number among the words that go by this name."""

    name: str
    ids: np.ndarray


class _Shares(NamedTuple):
    """A relaxed latent's prior: its documents are the rows from `base`, and are numbered from `first`."""

    factor: Factor
    base: np.ndarray
    first: int
    document: np.ndarray  # of each of the latent's elements


class _Emission(NamedTuple):
    """A factor's cells are `slices[slice_of] + value + step[topic]`: a slice is a row that the data choose."""

    factor: Factor
    slices: np.ndarray
    slice_of: np.ndarray
    word_of: np.ndarray  # for each value
    document: np.ndarray  # of each element of the factor
    unit: np.ndarray | None  # likewise, unless each has a topic of its own


@dataclass(frozen=True, eq=False)
class Tied:
    """Relaxed latents whose values are the same topics."""

    graph: Graph
    latents: list[str]
    vocabularies: Mapping[str, Vocabulary]
    min_owners: int = _MIN_OWNERS

    @cached_property
    def problem(self) -> Problem:
        return self._reduced[0]

    def counts(self, solved: Counts, slice_number: int | None = None) -> dict[str, np.ndarray]:
        """Flat counts of the tables, from a solution of `problem`: of all slices, or of that one alone."""
        counts = {name: np.zeros(self.graph.sources[name].size, np.float32) for name in self.sources}
        for factor, base, first, _ in self._shares.values():
            if len(solved.documents) > 1:
                counts[factor.source][base[:, None] + _step(factor)] = solved.documents[
                    first : first + len(base)
                ]
        kept, field_of = self._reduced[1], self._words[1]
        # A word that sat the search out favours no topic.
        sizes = np.stack([solved.words[field_of[kept] == f].sum(axis=0) for f in range(field_of.max() + 1)])
        words = sizes[field_of] + 1e-6
        words[kept] = solved.words + 1e-9
        words /= words.sum(axis=1, keepdims=True)
        for factor, slices, slice_of, word_of, *_ in self._emissions:
            seen = np.bincount(slice_of * len(word_of) + factor.value, minlength=len(slices) * len(word_of))
            for number, row in enumerate(seen.reshape(len(slices), -1)):
                if slice_number in (None, number):
                    cells = slices[number] + np.arange(len(word_of))[:, None] + _step(factor)
                    counts[factor.source][cells] += row[:, None] * words[word_of]
        return counts

    @cached_property
    def sources(self) -> set[str]:
        return {factor.source for name in self.latents for factor, _ in self.graph.touching(name)}

    @cached_property
    def slice_of_document(self) -> np.ndarray | None:
        """If the topics have one table with several slices, and each document reads only one of those."""
        emission, *others = self._emissions
        if others or len(emission.slices) == 1 or self.problem.num_documents == 1:
            return None
        slices = np.zeros(self.problem.num_documents, np.int32)
        slices[emission.document] = emission.slice_of
        return slices if np.array_equal(slices[emission.document], emission.slice_of) else None

    @cached_property
    def _shares(self) -> dict[str, _Shares]:
        found, firsts, total = {}, {}, 0
        for name in self.latents:
            factor = next(factor for factor in self.graph.factors if factor.site == name)
            source = self.graph.sources[factor.source]
            if source.name not in firsts:
                firsts[source.name], total = total, total + source.rows
            base, first = np.arange(source.rows) * source.width, firsts[source.name]
            document = np.zeros(self.graph.latents[name].size, np.int32)
            document[factor.terms[0].element] = first + factor.offset // source.width
            found[name] = _Shares(factor, base, first, document)
        return found

    def _factors(self) -> Iterator[Factor]:
        return (f for name in self.latents for f, _ in self.graph.touching(name) if f.site != name)

    @cached_property
    def _words(self) -> tuple[dict[str, np.ndarray], np.ndarray]:
        """By site, the word of each value; and each word's field."""
        ids = {
            f.site: self.vocabularies.get(f.site)
            or Vocabulary(f.source, np.arange(self.graph.sources[f.source].width))
            for f in self._factors()
        }
        sizes: dict[str, int] = {}
        for name, values in ids.values():
            sizes[name] = max(sizes.get(name, 0), int(values.max()) + 1)
        firsts = dict(zip(sizes, np.cumsum([0, *sizes.values()])))
        word_of = {site: (firsts[name] + values).astype(np.int32) for site, (name, values) in ids.items()}
        return word_of, np.repeat(np.arange(len(sizes)), list(sizes.values()))

    @cached_property
    def _emissions(self) -> list[_Emission]:
        found, num_units = [], 0
        for name in self.latents:
            factors = [factor for factor in self._factors() if factor.terms[0].latent == name]
            is_unit = not all(factor.terms[0].is_aligned for factor in factors)
            for factor in factors:
                source, element = self.graph.sources[factor.source], factor.terms[0].element
                base, row = rows_of(factor, source)
                word_of, document = self._words[0][factor.site], self._shares[name].document[element]
                unit = num_units + element if is_unit else None
                found.append(
                    _Emission(factor, base[:: source.width], row // source.width, word_of, document, unit)
                )
            num_units += self.graph.latents[name].size * is_unit
        return found

    @cached_property
    def _reduced(self) -> tuple[Problem, np.ndarray]:
        """The problem, and which words it has."""
        field_of = self._words[1]
        loose, in_units = ([e for e in self._emissions if (e.unit is None) is side] for side in (True, False))
        tokens, units = (
            _pairs(loose, [e.document for e in loose]),
            _pairs(in_units, [e.unit for e in in_units]),
        )
        document_of = np.zeros(units.owner.max(initial=-1) + 1, np.int32)
        for emission in in_units:
            document_of[emission.unit] = emission.document
        num_documents = max(shares.first + len(shares.base) for shares in self._shares.values())
        priors = self._priors(num_documents)
        if not tokens.size and np.bincount(document_of[np.unique(units.owner)]).max() == 1:
            # Units that share no document with another share the topics' sizes instead.
            document_of, num_documents = np.zeros_like(document_of), 1
            priors = priors._replace(documents=priors.documents[:1])
        kept = _common_words([tokens, units], field_of, self.min_owners)
        number = np.cumsum(kept, dtype=np.int32) - 1
        tokens, units = (p._replace(word=number[p.word]).take(kept[p.word]) for p in (tokens, units))
        priors = priors._replace(words=priors.words[kept] if len(priors.words) > 1 else priors.words)
        return Problem(tokens, units, document_of, field_of[kept], num_documents, priors), kept

    def _priors(self, num_documents: int) -> Counts:
        size = self.graph.latents[self.latents[0]].num_values
        documents, words = (
            np.zeros((rows, size), np.float32) for rows in (num_documents, len(self._words[1]))
        )

        def read(factor: Factor, cells: np.ndarray) -> np.ndarray:
            prior = self.graph.priors[factor.source]
            return prior.ravel()[cells[:, None] + _step(factor)] if prior.ndim else prior

        for factor, base, first, _ in self._shares.values():
            documents[first : first + len(base)] = read(factor, base)
        for factor, slices, _, word_of, *_ in self._emissions:
            words[word_of] = np.maximum(words[word_of], read(factor, slices[0] + np.arange(len(word_of))))
        words[~words.any(axis=1)] = words[self._emissions[0].word_of[-1]]  # words that no field has
        words = np.where(words > 0, np.maximum(words, _MIN_WORD_PRIOR), 0)
        return Counts(*(table if np.ptp(table, axis=0).any() else table[:1] for table in (documents, words)))


def tied_forms(graph: Graph, vocabularies: Mapping[str, Vocabulary]) -> list[Tied]:
    """One for each set of relaxed latents that share tables."""
    forms: list[Tied] = []
    for name in graph.latents:
        alone = Tied(graph, [name], vocabularies)
        joined = [form for form in forms if form.sources & alone.sources]
        latents = [*(latent for form in joined for latent in form.latents), name]
        forms = [*(form for form in forms if form not in joined), Tied(graph, latents, vocabularies)]
    return forms


def _step(factor: Factor) -> np.ndarray:
    return factor.terms[0].step


def _pairs(emissions: list[_Emission], owners: list[np.ndarray | None]) -> Pairs:
    none = np.zeros(0, np.int32)
    words = [emission.word_of[emission.factor.value] for emission in emissions]
    return Pairs.of(np.concatenate([none, *owners]), np.concatenate([none, *words]))


def _common_words(parts: list[Pairs], field_of: np.ndarray, min_owners: int) -> np.ndarray:
    word, count = (np.concatenate([getattr(pairs, name) for pairs in parts]) for name in ("word", "count"))
    owners, totals = (np.bincount(word, weights, len(field_of)) for weights in (None, count))
    kept = np.zeros(len(field_of), bool)
    for field in range(field_of.max() + 1):
        inside = field_of == field
        below = np.cumsum(np.bincount(owners[inside].clip(max=min_owners), totals[inside], min_owners + 1))
        kept |= inside & (owners >= max(np.searchsorted(below, _MAX_LEFT_OUT * below[-1], side="right"), 1))
    return kept

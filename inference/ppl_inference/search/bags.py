"""The data that the search sees, as bags of words."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from ppl_inference.kernels.admixture import Counts
from ppl_inference.search.packing import Packed, Pairs, packed


@dataclass(frozen=True, eq=False)
class Problem:
    """`priors` have a column for each topic, and one row or a row for each document or word."""

    tokens: Pairs  # of documents
    units: Pairs
    document_of: np.ndarray  # for each unit
    field_of: np.ndarray  # for each word
    num_documents: int
    priors: Counts

    @property
    def num_topics(self) -> int:
        return self.priors.words.shape[1]

    @property
    def size(self) -> int:
        return self.tokens.size + self.units.size

    @cached_property
    def totals(self) -> np.ndarray:
        """Of each word."""
        return sum(np.bincount(p.word, p.count, len(self.field_of)) for p in (self.tokens, self.units))

    @cached_property
    def frequencies(self) -> np.ndarray:
        """Of each word within its field."""
        return np.maximum(self.totals, 0.5) / np.bincount(self.field_of, self.totals).clip(1)[self.field_of]

    @cached_property
    def classes(self) -> np.ndarray:
        """Topics of one class have the same priors, and so may take each other's places."""
        first: dict[bytes, int] = {}
        columns = np.concatenate(self.priors).T
        return np.array([first.setdefault(column.tobytes(), k) for k, column in enumerate(columns)])

    @cached_property
    def tokens_in_pairs(self) -> np.ndarray:
        """For each token, the number of its pair, counting the loose tokens' pairs first."""
        counts = np.concatenate([self.tokens.count, self.units.count]).astype(np.int32)
        return np.repeat(np.arange(len(counts), dtype=np.int32), counts)

    def within(self, documents: np.ndarray, units: np.ndarray) -> "Problem":
        """A smaller problem of the marked documents and units, which are numbered anew."""

        def part(pairs: Pairs, kept: np.ndarray) -> Pairs:
            return pairs._replace(owner=(np.cumsum(kept, dtype=np.int32) - 1)[pairs.owner]).take(
                kept[pairs.owner]
            )

        document_of = (np.cumsum(documents, dtype=np.int32) - 1)[self.document_of[units]]
        shares = self.priors.documents
        priors = self.priors._replace(documents=shares[documents] if len(shares) > 1 else shares)
        tokens, in_units = part(self.tokens, documents), part(self.units, units)
        return Problem(tokens, in_units, document_of, self.field_of, int(documents.sum()), priors)

    @cached_property
    def packed(self) -> Packed:
        return packed(
            self.tokens, self.units, self.document_of, self.num_documents, self.field_of, self.frequencies
        )

"""A fit's MarkovTree as its user has named and merged the topics."""

from functools import cached_property

import numpy as np

from ppl_models.analysis import words
from ppl_models.analysis.fitted_tree import FittedTree
from ppl_models.analysis.naming import Naming, naming
from ppl_models.record.record import Record


class NamedTree(FittedTree):
    """States keep their numbers. A topic that was merged into another is left empty, and one set aside stays."""

    def __init__(self, fit: Record, site: str | None, chain: int | None) -> None:
        super().__init__(fit, site, chain)
        self.fitted = FittedTree(fit, site, chain)

    @cached_property
    def naming(self) -> Naming:
        if self.dim == "topic" and self.fit.schema.topics:
            return naming(self.fit)
        return Naming(words.names(self.fitted.word_table, self.vocabulary))

    def merged(self, amounts: np.ndarray) -> np.ndarray:
        """(..., state), with each merged topic's amount added to the one that stands for it."""
        if self.naming.is_as_fitted:
            return amounts
        return amounts @ np.eye(self.size, dtype=amounts.dtype)[self.naming.into]

    def merged_rows(self, table: np.ndarray) -> np.ndarray:
        """(state, ...) probabilities, averaged by the sizes of the topics that are merged."""
        rows = table.copy()
        rows[self.naming.shown] = self.naming.averaged(table, self.fitted.sizes)
        return rows

    @cached_property
    def beliefs(self) -> np.ndarray:
        return self.merged(self.fitted.beliefs)

    @cached_property
    def initial(self) -> np.ndarray:
        return self.merged(self.fitted.initial)

    @cached_property
    def transition(self) -> np.ndarray:
        return self.merged(self.merged_rows(self.fitted.transition))

    @cached_property
    def word_table(self) -> np.ndarray:
        return self.merged_rows(self.fitted.word_table)

    def emission(self, field: str) -> np.ndarray:
        return self.merged_rows(self.fitted.emission(field))

    def labellings(self, most_probable: bool, seed: int) -> tuple[np.ndarray, np.ndarray]:
        real, shuffled = self.fitted.labellings(most_probable, seed)
        return self.naming.into[real], self.naming.into[shuffled]

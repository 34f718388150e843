"""The factor graph: what a model is, once its indexing has been worked out.

Every appearance of a discrete latent is a *factor*, whose elements each read one cell of a *source* of
log-probabilities. So the joint density depends on the latents only through the counts of those cells.
"""

import math
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import numpy as np

from ppl_inference.graph.expression import Node
from ppl_inference.graph.sites import Form, Site, Trace
from ppl_inference.runtime.indices import is_rising


@dataclass(frozen=True, eq=False)
class Term:
    """How a factor depends on a latent: the value `k` of `element[e]` moves element `e` by `step[k]` cells.

    With `allowed`, the element counts only while the latent has one of those values.
    """

    latent: str
    element: np.ndarray
    step: np.ndarray
    allowed: np.ndarray | None = None
    axis: int | None = None  # of the source, if the value is the position along it

    @cached_property
    def moves(self) -> bool:
        return bool(self.step.any())

    @cached_property
    def is_aligned(self) -> bool:
        """Whether no element of the latent appears twice."""
        return is_rising(self.element) or np.bincount(self.element).max() <= 1


@dataclass(frozen=True, eq=False)
class Factor:
    """Element `e` adds `weight[e] * source[offset[e] + steps]` to the log density of `site`.

    If the site is itself a latent, its own value is the last term. Otherwise `offset` includes `value`.
    """

    site: str
    source: str
    position: np.ndarray  # each element's place in the site
    offset: np.ndarray
    terms: tuple[Term, ...]
    weight: np.ndarray | None = None
    value: np.ndarray | None = None

    def __len__(self) -> int:
        return len(self.offset)

    def take(self, keep: np.ndarray) -> "Factor":
        return replace(
            self,
            position=self.position[keep],
            offset=self.offset[keep],
            terms=tuple(replace(term, element=term.element[keep]) for term in self.terms),
            weight=None if self.weight is None else self.weight[keep],
            value=None if self.value is None else self.value[keep],
        )


@dataclass(frozen=True)
class Source:
    """An array of log-probabilities, whose cells factors read."""

    name: str
    shape: tuple[int, ...]
    inputs: frozenset[str]  # what it is computed from; for a table, what its prior is computed from

    @property
    def size(self) -> int:
        return math.prod(self.shape)

    @property
    def width(self) -> int:
        return self.shape[-1]

    @property
    def rows(self) -> int:
        return math.prod(self.shape[:-1])

    @property
    def matrix(self) -> tuple[int, int]:
        """Its shape as (row, value)."""
        return self.rows, self.width


@dataclass(frozen=True)
class Table(Source):
    """A conjugate site that only factors read. A `numpyro.param` has no `prior`."""

    prior: Node | None = None
    site: Site | None = None


@dataclass(frozen=True)
class SparseTable(Source):
    """A Dirichlet site as one flat row of the cells that can be read: see `families.sparse_dirichlet`.

    The graph's data hold each cell's row, column and prior under these names. A cell that nothing reads has the
    column -1. The graph's priors hold the one prior of all rows.
    """

    num_rows: int
    row: str
    column: str
    prior: str


@dataclass(frozen=True)
class Computed(Source):
    """Probabilities that the model computes from data or from continuous sites."""

    form: Form
    node: Node


@dataclass(frozen=True)
class Outcome(Source):
    """The log density of `site`, for each of its elements and each value of the `latents` that it reads.

    If the site is observed, the graph's data hold its values under this source's name too, with a harmless value
    in each masked place.
    """

    site: Site
    latents: tuple[str, ...]


@dataclass(frozen=True, eq=False)
class Cells:
    """The distinct means and rates of a site's rows, as (group, joint value of the latents, coordinate).

    The arrays have length 1 along any axis of `shape` on which they do not depend. A Normal's rate is its precision.
    A row reads the cells of its `group`, and has their rate times its `exposure`; None stands for 0 and for 1.
    `elements` gives the element of each latent that it reads.
    """

    shape: tuple[int, int, int]
    rate: Node
    location: Node | None
    group: np.ndarray | None
    exposure: np.ndarray | None
    elements: Mapping[str, np.ndarray]


@dataclass(frozen=True)
class Measured(Outcome):
    """An outcome with sufficient statistics. A row is one element, or the whole of the site's last axis."""

    cells: Cells


@dataclass(frozen=True)
class RateSum(Outcome):
    """Poisson counts with the rates `left @ right`, by row. Without `right`, a row is one count, of a sum of terms.

    The graph's data hold lists of row, column and count, in the place of the site's values: of all `cells` that are
    not 0, and of the same again as single `units` of the small counts and as the `large` counts. If rows are masked
    in part, they hold the mask too, under `seen`.
    """

    left: Node
    right: Node | None
    cells: str
    units: str
    large: str
    seen: str


@dataclass(frozen=True)
class Summary(Source):
    """The counts of a latent's values by group, behind `proportions`. It adds nothing to the density."""


@dataclass(frozen=True, eq=False)
class Tree:
    """A `MarkovTree` prior. `initial` (group, state) and `transition` (group, state, state) hold cells."""

    parents: np.ndarray
    sources: tuple[str, str]
    initial: np.ndarray
    transition: np.ndarray
    group: np.ndarray | Term | None  # for a term, `step` gives the group


@dataclass(frozen=True, eq=False)
class Latent:
    name: str
    size: int
    num_values: int
    tree: Tree | None = None


@dataclass(frozen=True)
class Structure:
    """The parts of a model that do not change with the data's values. Compiled code is cached by it."""

    sources: tuple[Source, ...]
    continuous: tuple[Site, ...]
    # The sites whose density is computed as declared, because no discrete latent enters it.
    direct: tuple[Site, ...]


@dataclass(frozen=True, eq=False)
class Graph:
    trace: Trace
    data: Mapping[str, np.ndarray]
    latents: dict[str, Latent]
    sources: Mapping[str, Source]
    factors: tuple[Factor, ...]
    continuous: Mapping[str, Site]
    direct: tuple[Site, ...]
    # Each table's prior, as (row, value) or as one number, if no other site changes it.
    priors: Mapping[str, np.ndarray]
    constants: Mapping[str, np.ndarray]  # the flat log-probabilities of the sources that never change
    log_constant: float = 0.0
    given: frozenset[str] = field(default_factory=frozenset)  # continuous sites that others update

    @cached_property
    def tables(self) -> dict[str, Table]:
        return {name: source for name, source in self.sources.items() if isinstance(source, Table)}

    @cached_property
    def sparse_tables(self) -> dict[str, SparseTable]:
        return {name: source for name, source in self.sources.items() if isinstance(source, SparseTable)}

    @cached_property
    def structure(self) -> Structure:
        return Structure(tuple(self.sources.values()), tuple(self.continuous.values()), self.direct)

    @cached_property
    def inputs(self) -> dict[str, Any]:
        """The observed values that densities are computed from."""
        changing = [source for name, source in self.sources.items() if name not in self.constants]
        sites = [
            *self.direct,
            *self.continuous.values(),
            *(s.site for s in changing if isinstance(s, Outcome) and not isinstance(s, RateSum)),
        ]
        names = {name for source in changing for name in source.inputs}
        names |= {source.name for source in changing}
        for site in sites:
            names |= {site.name, *site.inputs, *(n for part in site.parts.values() for n in part.inputs)}
        return {name: value for name, value in self.data.items() if name in names}

    def touching(self, latent: str) -> list[tuple[Factor, Term]]:
        return [(factor, term) for factor in self.factors for term in factor.terms if term.latent == latent]

    def reading(self, source: str) -> list[Factor]:
        return [factor for factor in self.factors if factor.source == source]

    def summary_of(self, latent: str) -> str | None:
        sources = (self.sources[factor.source] for factor, _ in self.touching(latent))
        return next((source.name for source in sources if isinstance(source, Summary)), None)

    def emits_many(self, latent: str) -> bool:
        """Whether one element picks the row of a table for several observations, as a message's topic does."""
        return any(
            factor.value is not None and factor.source in self.tables and term.moves and not term.is_aligned
            for factor, term in self.touching(latent)
        )

    def can_sum_out(self, latent: str) -> bool:
        """Whether its elements are independent given the sources, and each has one draw of a site at most."""
        return self.latents[latent].tree is None and all(
            len(factor.terms) == 1 and factor.weight is None and term.allowed is None and term.is_aligned
            for factor, term in self.touching(latent)
        )

    def hiding(self, hidden: Mapping[str, np.ndarray]) -> "Graph":
        """Without the marked elements of observed sites, and the latents' elements that only they need."""
        factors = [
            f.take(~hidden[f.site].ravel()[f.position]) if f.site in hidden else f for f in self.factors
        ]
        for name, latent in reversed(self.latents.items()):
            if latent.tree is None:
                needed = replace(self, factors=tuple(factors)).needed(name)
                if not needed.all():
                    factors = [f.take(needed[f.position]) if f.site == name else f for f in factors]
        return replace(self, factors=tuple(factor for factor in factors if len(factor)))

    def needed(self, latent: str) -> np.ndarray:
        """The elements that another site reads."""
        needed = np.zeros(self.latents[latent].size, bool)
        for factor, term in self.touching(latent):
            needed[term.element] |= factor.site != latent
        return needed

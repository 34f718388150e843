"""The conditional density of a block of continuous sites, and whether it falls apart by rows."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import lru_cache
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from ppl_inference.compiler import dependence, recording
from ppl_inference.compiler.row_arithmetic import logits_of
from ppl_inference.graph import density, expression
from ppl_inference.graph.factor_graph import Computed, Graph, Structure, Summary
from ppl_inference.kernels.chunks import add_at
from ppl_inference.updates.centring import Held, HeldContrasts, HeldNoise, HeldSum
from ppl_inference.updates.columns import Columns, SoftmaxTable, best_carrier, column_sets, softmax_tables

# With fewer rows, a site joins the others under NUTS.
_MIN_ROWS = 32
# A larger site is not carried with the columns of a table that it enters.
_MAX_SHARED = 10_000


@jax.tree_util.register_dataclass
@dataclass(frozen=True)
class Block:
    """`parts` are the terms of the density that `sites` enter. `owners` gives the row behind each entry.

    With `held`, one more site gives way as these move, and `parts` are the terms that then change.
    """

    structure: Structure = field(metadata={"static": True})
    sites: tuple[str, ...] = field(metadata={"static": True})
    parts: tuple[str, ...] = field(metadata={"static": True})
    rows: int = field(metadata={"static": True})
    owners: Mapping[str, Any] | None = None
    held: Held | None = field(default=None, metadata={"static": True})

    @property
    def sources(self) -> list[str]:
        return [source.name for source in self.structure.sources if source.name in self.parts]

    def log_density(
        self, positions: Mapping[str, Any], inputs: Mapping[str, Any], counts: Mapping[str, Any]
    ) -> Array:
        """By row; a block that does not fall apart is one row."""
        terms = density.terms(self.structure, positions, inputs, counts, {})
        if self.owners is None:
            return jnp.stack([terms[name].sum() for name in self.parts]).sum()[None]
        total = jnp.zeros(self.rows + 1)
        for name in self.parts:
            total = add_at(total, self.owners[name], terms[name].ravel())
        return total[:-1]

    def gain(
        self,
        old: Mapping[str, Any],
        new: Mapping[str, Any],
        inputs: Mapping[str, Any],
        counts: Mapping[str, Any],
    ) -> Array:
        """The rise in the log density between two positions, taken entry by entry to keep it precise."""
        before, after = (density.terms(self.structure, side, inputs, counts, {}) for side in (old, new))
        return jnp.stack([(after[name] - before[name]).sum() for name in self.parts]).sum()


class Carrier(NamedTuple):
    """Shared `sites` that move with `columns` giving way. `others` has the other terms that they enter."""

    columns: Columns
    sites: tuple[str, ...]
    others: Block


@dataclass(frozen=True)
class ColumnBlock(Block):
    """The sites behind a softmax table: those that fall apart by its columns, and those that all columns share.

    There is a carrier for each set of columns. Shared `vectors` need a Hamiltonian step besides.
    """

    carriers: tuple[Carrier, ...] = ()
    vectors: Block | None = None

    @property
    def em_steps(self) -> dict[str, str]:
        """What EM does with each site, in words."""
        by_columns = {name for carrier in self.carriers for name in carrier.columns.names}
        own = "gradient steps on each column of the softmax, whose expected counts are taken as Poisson"
        shared = "its size by Laplace's method, on the assignments that the start drew"
        return {name: f"M step: {own if name in by_columns else shared}" for name in self.sites}


def continuous_blocks(graph: Graph, names: Sequence[str]) -> list[Block]:
    """A block for each softmax table and for each site with many independent rows, and one for all the others."""
    blocks: list[Block] = []
    tables, rest = [], []
    for table in softmax_tables(graph):
        found = _column_sets(graph.structure, _input_shapes(graph), graph.given, table, tuple(names))
        tables += [found] if found else []
        names = [name for name in names if not any(name in columns.names for columns in found)]
    for name in names:
        shape = graph.continuous[name].shape
        alone = by_rows(graph, name) if shape and shape[0] >= _MIN_ROWS else None
        blocks += [alone] if alone else []
        rest += [] if alone else [name]
    for found in tables:
        blocks.append(_column_block(graph, found, rest))
        rest = [name for name in rest if name not in blocks[-1].sites]
    return [*blocks, _without_offsets(graph, whole(graph, rest), blocks)] if rest else blocks


def _without_offsets(graph: Graph, block: Block, others: Sequence[Block]) -> Block:
    """If it sets the prior of normal rows that only a softmax reads, the block with their offsets integrated out."""
    terms = _terms(graph)[0]
    for name in (other.sites[0] for other in others if other.owners):
        site = graph.continuous[name]
        is_normal = (
            site.family in HeldContrasts.FAMILIES and site in graph.direct and len(site.value_shape) > 1
        )
        readers = [
            graph.sources.get(part) for part, term in terms.items() if part != name and name in term.inputs
        ]
        if is_normal and name in block.parts and all(_is_softmax_of(source, name) for source in readers):
            return replace(block, held=HeldContrasts(name, graph.structure))
    return block


def _is_softmax_of(source: Any, name: str) -> bool:
    logits = logits_of(source.node, source.form) if isinstance(source, Computed) else None
    return logits is not None and logits.op == "input" and logits.value == name


def _column_block(graph: Graph, sets: Sequence[Columns], free: Sequence[str]) -> ColumnBlock:
    terms, shapes = _terms(graph)
    small = [name for name in free if math.prod(shapes[name]) <= _MAX_SHARED]
    carriers, carrier_of = [], {name: best_carrier(sets, terms, name) for name in small}
    for columns in sets:
        shared = tuple(name for name in small if carrier_of[name] is columns)
        others = whole(graph, shared)
        parts = tuple(part for part in others.parts if part not in columns.parts)
        carriers.append(Carrier(columns, shared, replace(others, parts=parts)))
    shared = tuple(name for name in small if carrier_of[name])
    vectors = [name for name in shared if math.prod(shapes[name]) > 1]
    block = whole(graph, [*dict.fromkeys(name for columns in sets for name in columns.names), *shared])
    return ColumnBlock(
        block.structure,
        block.sites,
        block.parts,
        rows=math.prod(sets[0].shape[::2]),
        owners={},  # each set of columns works out its own
        carriers=tuple(carriers),
        vectors=whole(graph, vectors) if vectors else None,
    )


def whole(graph: Graph, names: Sequence[str]) -> Block:
    terms = _terms(graph)[0]
    return Block(
        graph.structure, tuple(names), tuple(n for n, node in terms.items() if node.inputs & {*names}), 1
    )


def other_form(graph: Graph, block: Block, others: Sequence[Block]) -> Block | None:
    """The block with the rows of one of the `others` giving way, if its sites shift or scale those rows."""
    terms, moving = _terms(graph)[0], block.sites
    below = [other.sites[0] for other in sorted(others, key=lambda other: -other.rows) if other.owners]
    for name in below if block.owners is None else ():
        sums = (HeldSum.within(term, name, moving) for part, term in terms.items() if part != name)
        if held := next(filter(None, sums), None):
            parts = tuple(part for part, term in terms.items() if not held.shields(term, moving))
            return replace(block, parts=parts, held=held)
        site = graph.continuous[name]
        family: Any = site.family
        has_location = "loc" in family.arg_constraints and density.position_shape(site) == site.value_shape
        if has_location and site in graph.direct and site.inputs & {*moving}:
            parts = whole(graph, [*moving, name]).parts
            return replace(block, parts=parts, held=HeldNoise(name, graph.structure))
    return None


def by_rows(graph: Graph, name: str) -> Block | None:
    """For a continuous site or a summary; None unless each entry of the density depends on one row at most."""
    return _by_rows(graph.structure, _input_shapes(graph), graph.given, name)


def _input_shapes(graph: Graph) -> tuple[Any, ...]:
    return tuple((name, value.shape, value.dtype) for name, value in graph.inputs.items())


def _terms(graph: Graph) -> tuple[dict[str, expression.Node], dict[str, tuple[int, ...]]]:
    return _recorded(graph.structure, _input_shapes(graph), graph.given)


@lru_cache(maxsize=8)
def _column_sets(
    structure: Structure,
    inputs: tuple[Any, ...],
    given: frozenset[str],
    table: SoftmaxTable,
    names: tuple[str, ...],
) -> list[Columns]:
    return column_sets(structure, table, _recorded(structure, inputs, given)[0], names)


@lru_cache(maxsize=8)
def _by_rows(structure: Structure, inputs: tuple[Any, ...], given: frozenset[str], name: str) -> Block | None:
    terms, shapes = _recorded(structure, inputs, given)
    parts, shape = {part: node for part, node in terms.items() if name in node.inputs}, shapes[name]
    found = dependence.owners(
        list(parts.values()), name, np.repeat(np.arange(shape[0]), math.prod(shape[1:]))
    )
    if any((owner == dependence.MANY).any() for owner in found):
        return None
    owners = {part: np.where(o < 0, shape[0], o).astype(np.int32).ravel() for part, o in zip(parts, found)}
    return Block(structure, (name,), tuple(parts), shape[0], owners)


@lru_cache(maxsize=8)
def _recorded(structure: Structure, inputs: tuple[Any, ...], given: frozenset[str]) -> Any:
    """The density's terms as expressions, and the shapes of the positions and summaries in them."""
    shapes = {
        site.name: density.position_shape(site) for site in structure.continuous if site.name not in given
    }
    summaries = {source.name: source.shape for source in structure.sources if isinstance(source, Summary)}
    others = {site.name: site.value_shape for site in structure.continuous if site.name in given}
    changing = [source for source in structure.sources if source.inputs & {*shapes, *summaries}]

    def run() -> dict[str, Array]:
        known = {name: recording.placeholder(name, shape, dtype) for name, shape, dtype in inputs}
        known |= {
            name: recording.placeholder(name, shape, float) for name, shape in (summaries | others).items()
        }
        positions = {name: recording.placeholder(name, shape, float) for name, shape in shapes.items()}
        counts = {
            source.name: recording.placeholder(source.name, (source.size,), float) for source in changing
        }
        return density.terms(structure, positions, known, counts, {})

    return recording.record(run), shapes | summaries

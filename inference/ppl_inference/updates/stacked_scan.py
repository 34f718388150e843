"""The collapsed scan of a small corpus's tokens, on a stack, so that one compiled kernel serves every corpus.

A step needs tokens of sixteen different documents, and a small forum may have a few huge threads. So the shares of
the *long* documents are drawn at the start of each sweep. Given those, their tokens may go in any slots at once.
"""

from functools import cached_property
from typing import Any, NamedTuple, Self

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from ppl_inference.graph.factor_graph import Graph
from ppl_inference.kernels import categorical, dirichlet, stacked, streams, wavefront
from ppl_inference.kernels.stacked import SILENT, Stack
from ppl_inference.kernels.wavefront import Block, Counts, Priors
from ppl_inference.runtime.compiling import compiled
from ppl_inference.updates.elements import Elements
from ppl_inference.updates.meetings import Meetings, Side, dealt, description, sides_of
from ppl_inference.updates.stacking import Stacking

_SLOTS, _MAX_STEPS = 16, 2**16
_STREAMS = 2**10  # for a pass's tokens, and as many for its gamma draws
# A fit of fewer tokens is over before the scan has been compiled.
_MIN_TOKENS = 4_000
# Recording a sweep takes as long as scanning so many tokens, so a sweep passes over fewer several times.
_TOKENS_A_SWEEP = 80_000
# A long document is cut into about this many pieces for each slot that it would fill.
_PIECES_A_SLOT = 4
# Times this, drawn shares serve as a prior beside which the document's counts vanish in rounding.
_OVERWHELMING = 2.0**60


class _Held(NamedTuple):
    """What a chain keeps between sweeps. The documents' counts and priors, and the words' counts, are whole stacks."""

    counts: Counts
    document_priors: Any


class _Fixed(NamedTuple):
    block: Block
    long: Any  # rows of the stack, padded with the silent one
    word_priors: Any
    part_priors: Any
    num_passes: Any


class StackedScan(Elements):
    """A stacked chain takes it through a `Run`. On any other workspace, it draws the tables."""

    def __init__(self, stacking: Stacking, name: str, sides: list[Side]) -> None:
        super().__init__(stacking.graph, name)
        self.stacking, self._places = stacking, [stacking.places[side.table.name] for side in sides]
        documents, words = sides
        pieces = np.where(
            documents.weights * _SLOTS > stacking.size,
            documents.weights * (_SLOTS * _PIECES_A_SLOT) // stacking.size,
            1,
        )
        self._long = np.flatnonzero(pieces > 1) + self._places[0].first_row
        document = documents.row()
        piece = (np.cumsum(pieces) - pieces)[document] + np.arange(len(document)) % pieces[document]
        groups, self._parts = (dealt(weights, _SLOTS)[0] for weights in (np.bincount(piece), words.weights))
        self.meetings = Meetings(groups[piece], self._parts[words.row()], (1, 1), _SLOTS)
        self._rows = [side.row() + place.first_row for side, place in zip(sides, self._places)]
        self._num_passes = max(_TOKENS_A_SWEEP // stacking.size, 1)
        self.tables = [side.table.name for side in sides]
        self.description = description(sides) + f", {self._num_passes} times" * (self._num_passes > 1)
        self.description += f", given the most used rows of {documents.table.name}" * bool(len(self._long))

    @classmethod
    def of(cls, graph: Graph, name: str) -> Self | None:
        """None unless the graph is small, its one latent is like LDA's, and the slots can be filled."""
        is_alone = graph.latents.keys() == {name} and graph.latents[name].size >= _MIN_TOKENS
        if not (is_alone and (stacking := Stacking.of(graph)) and (sides := sides_of(graph, name))):
            return None
        scan = cls(stacking, name, sides)
        return scan if scan.meetings.are_even else None

    def held(self, latents: dict[str, Any], counts: np.ndarray) -> _Held:
        documents, words = np.zeros_like(counts), np.zeros_like(counts)
        for part, place in zip((documents, words), self._places):
            part[place.rows] = counts[place.rows]
        values = self.meetings.laid_out(latents[self.sites[0]], self.positions, _MAX_STEPS, -1, np.int16)[0]
        prior = np.array(self.stacking.stack.prior)
        return jax.device_put(_Held(Counts(documents, words, self._by_part(counts), values), prior))

    @cached_property
    def positions(self) -> np.ndarray:
        return self.meetings.positions(_MAX_STEPS).astype(np.intp)

    @cached_property
    def fixed(self) -> _Fixed:
        rows = (self.meetings.laid_out(row, self.positions, _MAX_STEPS, 0, np.uint16) for row in self._rows)
        prior, of_words = self.stacking.stack.prior, self.stacking.graph.priors[self._places[1].table.name]
        of_words = prior if of_words.ndim else of_words.astype(prior.dtype)
        long = np.pad(self._long, (0, _SLOTS - len(self._long)), constant_values=SILENT).astype(np.int32)
        block, part_priors = self.meetings.blocks(*rows)[0], self._by_part(np.asarray(prior))
        return jax.device_put(_Fixed(block, long, of_words, part_priors, np.int32(self._num_passes)))

    def _by_part(self, stack: np.ndarray) -> np.ndarray:
        """(slot, lane): the sums of the words' rows."""
        rows = stack[self._places[1].rows]
        sums = [rows[self._parts == part].sum(axis=0, dtype=float) for part in range(_SLOTS)]
        return np.array(sums, stack.dtype)


class Run:
    """One chain's sweeps, from these latents and the stack of their counts."""

    def __init__(self, scan: StackedScan, latents: dict[str, Any], counts: np.ndarray) -> None:
        self._scan, self._held = scan, scan.held(latents, counts)

    def __call__(self, out: Any, stream: Any) -> Any:
        """Take a sweep, and copy its counts into `out`, as the two parts of a stack."""
        parts, self._held = _sweep(out, self._held, stream, self._scan.stacking.stack, self._scan.fixed)
        return parts

    @property
    def latents(self) -> dict[str, np.ndarray]:
        values = np.asarray(self._held.counts.values).ravel()
        return {self._scan.sites[0]: values.take(self._scan.positions).astype(np.int32)}


@compiled(donate_argnames=("out", "held"), short_rows=True)
def _sweep(out: Any, held: _Held, stream: Array, stack: Stack, fixed: _Fixed) -> tuple[Any, _Held]:
    def one_pass(number: Array, held: _Held) -> _Held:
        return _pass(held, streams.inner(stream, 2 * _STREAMS * number), stack, fixed)

    held = lax.fori_loop(0, fixed.num_passes, one_pass, held)
    return stacked.copied(out, [held.counts.documents, held.counts.words], stack.num_rows), held


def _pass(held: _Held, stream: Array, stack: Stack, fixed: _Fixed) -> _Held:
    of_parts = dirichlet.posterior(fixed.part_priors, held.counts.totals)
    of_long = dirichlet.posterior(stack.prior[fixed.long], held.counts.documents[fixed.long])
    shapes = jnp.stack([of_parts, of_long]).astype(stack.prior.dtype)
    logs = dirichlet.log_gamma(streams.inner(stream, _STREAMS), shapes.ravel(), shapes.size)
    logs = logs[: shapes.size].reshape(shapes.shape)
    masses = jnp.exp(categorical.centred(logs[0].T))
    masses /= jnp.maximum(masses.sum(axis=1, keepdims=True), 1)
    shares = jnp.exp(categorical.centred(logs[1])) * _OVERWHELMING
    priors = Priors(held.document_priors.at[fixed.long].set(shares), fixed.word_priors, fixed.part_priors)
    return _Held(wavefront.scan(stream, fixed.block, held.counts, priors, masses.T), priors.documents)

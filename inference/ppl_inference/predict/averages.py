"""Posterior averages over new units: exact where nothing needs sampling, and otherwise over sweeps."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any

import numpy as np

from ppl_inference.predict import admixture
from ppl_inference.predict.annealing import anneal
from ppl_inference.predict.batch import Batch, own_prior
from ppl_inference.predict.elimination import Elimination
from ppl_inference.predict.free_sites import FreeSites
from ppl_inference.predict.keyed import Noise
from ppl_inference.predict.potentials import Particles, Reading
from ppl_inference.predict.problem import Piece, Problem
from ppl_inference.predict.sampler import Sampler
from ppl_inference.runtime.threads import spread

_WARMUP, _SWEEPS, _THINNING = 40, 160, 2
_STAGES, _SWEEPS_A_STAGE = 12, 2
# The least length of a unit, and its number of particles. A short unit's posterior is wide, and its sweeps are cheap.
_PARTICLES = {0: 128, 16: 32, 64: 8, 256: 4}
# Continuous sites and proportions are compiled for each number of particles.
_PARTICLES_WITH_SITES = {0: 128, 12: 12}
# Batches that stay in cache are faster, but every batch computes the continuous sites of all the data.
_ENTRIES_A_BATCH = 1_000_000
_ENTRIES_WITH_SITES = 20_000_000


@dataclass(frozen=True, eq=False)
class Joint:
    """Asks for the posterior of each element's latents: (element, a value of each term's latent, ...)."""

    piece: Piece


@dataclass(frozen=True, eq=False)
class Expected:
    """Asks, for each element, for the mean of the probability that it reads, and the chance that it counts.

    With a `function` of all sites' values, it reads that flat array in place of a source. `more` adds to the values.
    """

    piece: Piece
    function: Callable[[Mapping[str, Any]], Any] | None = None
    more: Mapping[str, Any] = field(default_factory=dict)


type Query = Joint | Expected
type Draw = tuple[Elimination, Particles]


def averages(problem: Problem, queries: Sequence[Query]) -> list[np.ndarray]:
    """The answer to each query. It is 0 for an element in no unit."""
    pieces = [_numbered(query) for query in queries]
    answers = [np.zeros((len(query.piece), *_shape(query))) for query in queries]
    sites, is_asked = FreeSites(problem), np.zeros(problem.num_units + 1, bool)
    for piece in pieces:
        is_asked[piece.unit] = True

    def averager(members: np.ndarray) -> _Averager:
        return _Averager(Batch(problem, members, pieces), sites.afresh(), queries)

    def is_solved(members: np.ndarray) -> bool:
        whole = averager(members)
        if (solved := whole.solved()) is not None:
            whole.add([solved], answers)
        return solved is not None

    def sample(members: np.ndarray, num_particles: int) -> None:
        part = averager(members)
        part.add(part.sampled(num_particles), answers)

    read = [*problem.evidence, *pieces]
    entries = _ENTRIES_WITH_SITES if problem.free_sites else _ENTRIES_A_BATCH
    counts = _PARTICLES_WITH_SITES if problem.moving else _PARTICLES
    particles = np.array([*counts.values()])[np.searchsorted([*counts], problem.lengths(), side="right") - 1]
    batches, left = list(problem.batches(read, entries, is_asked[:-1])), np.zeros(problem.num_units, bool)
    for members, solved in zip(batches, spread([partial(is_solved, members) for members in batches])):
        left |= members & (not solved)
    samplings = [
        partial(sample, some, count)
        for count in np.unique(particles[left])
        for some in problem.batches(read, entries / count, left & (particles == count))
    ]
    spread(samplings)
    return answers


def _numbered(query: Query) -> Piece:
    """With each element's number for its position, and no source where none is read."""
    factor = query.piece.factor
    source = factor.source if isinstance(query, Expected) and query.function is None else ""
    return replace(query.piece, factor=replace(factor, position=np.arange(len(factor)), source=source))


def _shape(query: Query) -> tuple[int, ...]:
    return tuple(len(term.step) for term in query.piece.factor.terms) if isinstance(query, Joint) else (2,)


class _Averager:
    """Whatever can be integrated out of a draw is, since that takes most of the noise out of the average.

    If the queries reach only barren latents, such as a hidden word's topic, the free rows are taken at their means
    given the counts. Otherwise the rows are taken as drawn, and the latents are summed out.
    """

    def __init__(self, batch: Batch, sites: FreeSites, queries: Sequence[Query]) -> None:
        self.batch, self.sites, self._queries = batch, sites, queries
        self._asked = [number for number, parts in enumerate(batch.queries) for _ in parts]
        self._pieces = [piece for parts in batch.queries for piece in parts]
        self.sampler = sampler = Sampler(batch, sites, batch.evidence, asked=self._pieces)
        priors, reached = batch.needed(self._pieces)
        barren = (p.take(~sampler.needed[p.factor.site][p.factor.terms[-1].element]) for p in priors)
        self._barren = list(filter(len, barren))
        self._sampled = [name for name in batch.copies if (reached[name] & sampler.needed[name]).any()]

    def add(self, draws: Iterable[Draw], answers: Sequence[np.ndarray]) -> None:
        """Write the averages over these draws into the answers."""
        totals, count = [np.zeros(1) for _ in self._asked], 0
        for elimination, particles in draws:
            elimination.forward(particles)
            for place, (reading, beliefs) in enumerate(zip(elimination.asked, elimination.beliefs())):
                query = self._queries[self._asked[place]]
                totals[place] = totals[place] + self._answer(query, reading, beliefs, particles)
            count += 1
        for number, piece, total in zip(self._asked, self._pieces, totals):
            answers[number][piece.factor.position] = np.moveaxis(total, -1, 0) / count

    def solved(self) -> Draw | None:
        """One draw whose answers are the averages, if the `Sampler` is not needed."""
        batch, sampler = self.batch, self.sampler
        if (
            not sampler.is_conjugate
            or (picks := admixture.picks_in(batch, sampler.main) if batch.tables else []) is None
        ):
            return None
        particles, stand_ins = admixture.solve(batch, picks, bool(self._sampled))
        seen = [stand_ins.get(piece, piece) for piece in sampler.pieces] if self._sampled else []
        return self._elimination(seen), particles

    def sampled(self, num_particles: int) -> Iterator[Draw]:
        batch, sampler = self.batch, self.sampler
        if {*self._sampled} <= {*sampler.counted}:
            return self._at_means(self._sweeps(num_particles))
        elimination = Elimination(
            batch.copies, [*sampler.pieces, *self._barren], sampler.summed, self._pieces
        )
        return ((elimination, particles) for particles in self._sweeps(num_particles))

    def _elimination(self, seen: Sequence[Piece]) -> Elimination:
        return Elimination(self.batch.copies, [*seen, *self._barren], self.batch.copies, self._pieces)

    def _sweeps(self, num_particles: int) -> Iterator[Particles]:
        noise = Noise.of(self.sampler.affordable(num_particles, least=2))
        particles = self.sampler.start(noise.at(0), from_prior=False)
        if self.sampler.has_barriers:
            anneal(self.sampler, particles, noise.at(1), _STAGES, _SWEEPS_A_STAGE)
        for number in range(1, 1 + _WARMUP + _SWEEPS):
            self.sampler.sweep(particles, noise.at(1 + number), adapt=number <= _WARMUP)
            if number > _WARMUP and number % _THINNING == 0:
                yield particles

    def _at_means(self, sweeps: Iterable[Particles]) -> Iterator[Draw]:
        batch = self.batch
        alike = {name: _Exchangeable(batch, self.sampler, name) for name in self._sampled}
        elimination = self._elimination([one.piece for one in alike.values()])
        for particles in sweeps:
            logs = {name: rows.log_mean(self.sampler.mass[name]) for name, rows in batch.tables.items()}
            logs |= {name: one.logs(particles.latents[name]) for name, one in alike.items()}
            yield elimination, replace(particles, logs=particles.logs | logs)

    def _answer(
        self, query: Query, reading: Reading, beliefs: np.ndarray, particles: Particles
    ) -> np.ndarray:
        """Averaged over the particles, with the elements last."""
        terms = reading.piece.factor.terms
        if isinstance(query, Joint):
            for axis, term in enumerate(terms, 1):
                if term.latent not in reading.scope:
                    drawn = particles.latents[term.latent][:, None, term.element]
                    is_value = drawn == np.arange(len(term.step))[:, None]
                    others = [other for other in range(1, beliefs.ndim) if other != axis]
                    beliefs = np.expand_dims(beliefs, axis) * np.expand_dims(is_value, others)
            return beliefs.mean(axis=0)
        if query.function is None:
            values = np.exp(reading.lookup(reading.source(particles), particles))
        else:
            values = reading.lookup(self.sites.evaluated(query.function, particles, query.more), particles)
        gate, axes = reading.gate(particles), tuple(range(1, beliefs.ndim - 1))
        beliefs = beliefs if gate is None else beliefs * gate
        return np.stack([(beliefs * values).sum(axis=axes).mean(axis=0), beliefs.sum(axis=axes).mean(axis=0)])


class _Exchangeable:
    """Elements that only `proportions` reads are exchangeable within a group, if they have one prior.

    Each is then given the shares of all such values, which vary far less than its own.
    """

    def __init__(self, batch: Batch, sampler: Sampler, name: str) -> None:
        copies = batch.copies[name]
        self._width, self._size = copies.latent.num_values, len(copies)
        traits = np.zeros((4, len(copies)), np.int64)
        traits[0] = np.where(batch.needed(batch.evidence)[1][name], 1 + np.arange(len(copies)), 0)
        for number, piece in enumerate((*batch.priors[name], *batch.summaries)):
            if (term := piece.factor.terms[-1]).latent == name:
                traits[1, term.element] += 2**number
                traits[2 + (piece in batch.summaries), term.element] = piece.factor.offset
        self._class = np.unique(traits, axis=1, return_inverse=True)[1].ravel()
        piece = own_prior(name, np.arange(len(copies)), copies.unit, np.zeros((1, self._width)))
        self.piece = Piece(replace(piece.factor, source=name, offset=self._class * self._width), piece.unit)

    def logs(self, values: np.ndarray) -> np.ndarray:
        size = (self._class.max() + 1) * self._width
        counts = Reading(self.piece, ()).counts(
            Particles({self.piece.factor.site: values}), len(values), size
        )
        return np.log(np.maximum(counts, 1e-30), dtype=np.float32)

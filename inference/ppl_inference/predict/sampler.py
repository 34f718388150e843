"""A blocked Gibbs sampler for a batch of new units, on several particles at once.

A sweep draws the discrete latents jointly, or in the largest blocks that can be summed out, and then the continuous
sites and the free rows on their counts.
"""

import math
from collections.abc import Mapping, Sequence
from functools import cached_property

import numpy as np

from ppl_inference.graph.expression import largest
from ppl_inference.graph.factor_graph import Outcome, Table
from ppl_inference.predict import keyed
from ppl_inference.predict.batch import Batch
from ppl_inference.predict.elimination import Elimination, gibbs_blocks, touching
from ppl_inference.predict.free_sites import FreeSites
from ppl_inference.predict.keyed import Noise
from ppl_inference.predict.potentials import Particles, Reading, by_unit
from ppl_inference.predict.problem import Piece

# In each sweep, so many Metropolis tests for a latent whose proportions are read.
_SUMMARY_ROUNDS = 12
# Past these, there are fewer particles: the joint values of a step, the entries of all particles' steps together, and
# the entries that one unit's density is computed through.
_JOINT_VALUES, _MAX_ENTRIES, _DENSITY_ENTRIES = 48, 50_000_000, 512


class Sampler:
    """Targets the posterior given `evidence`, which is some of the batch's.

    `blocks` are those of the sampler for all of it; without them, they are worked out. The first block is summed out
    of `log_evidence`, and the other latents are `given`.
    """

    def __init__(
        self,
        batch: Batch,
        sites: FreeSites,
        evidence: Sequence[Piece],
        blocks: Sequence[Sequence[str]] | None = None,
        asked: Sequence[Piece] = (),
        summarised: bool = True,
        counted: Sequence[str] = (),
    ) -> None:
        """Unless `summarised`, the elements that only `proportions` counts are left out.

        The latents in `counted` are given even if the evidence does not read their proportions yet.
        """
        self.batch, self.sites, self.problem, self.evidence = batch, sites, batch.problem, evidence
        self._has_all_evidence = blocks is None
        if blocks is None:
            everything = [*evidence, *(piece for own in batch.priors.values() for piece in own)]
            names = [name for name in batch.copies if name not in self._counted(everything)]
            blocks = gibbs_blocks(batch.copies, everything, names, asked)
        self.blocks, others = blocks, {name for block in blocks[1:] for name in block} - {*blocks[0]}
        self._summaries = batch.summaries if summarised else []
        whole = {*others, *(piece.factor.terms[0].latent for piece in self._summaries)}
        priors, self.needed = batch.needed(evidence, whole)
        self.pieces = [*evidence, *priors]
        self.counted = list(counted) or self._counted(self.pieces)
        # Until something reads its proportions, a latent needs no update of its own.
        spare = [name for name in batch.copies if name not in (*blocks[0], *others, *self.counted)]
        self.summed, self.given = [*blocks[0], *spare], [*others, *self.counted]
        self._sources = [
            self.problem.graph.sources[name]
            for name in dict.fromkeys(piece.factor.source for piece in batch.pieces if piece.held is None)
            if name in self.problem.graph.sources and self.problem.changes(name)
        ]
        tables, summaries = batch.tables.items(), self.problem.summaries.keys()
        self._rows_on_summaries = {name: rows for name, rows in tables if rows.table.inputs & summaries}
        self.mass: dict[str, np.ndarray] = {}

    def _counted(self, pieces: Sequence[Piece]) -> list[str]:
        """The latents whose proportions are read by these pieces, or by the priors of continuous sites."""
        sources = (self.problem.graph.sources.get(piece.factor.source) for piece in pieces)
        read = {name for source in sources if source for name in source.inputs}
        read = read.union(*(site.inputs for site in self.sites.reading_summaries if self._has_all_evidence))
        return [piece.factor.terms[0].latent for piece in self.batch.summaries if piece.factor.source in read]

    @cached_property
    def main(self) -> Elimination:
        return Elimination(self.batch.copies, self.pieces, self.summed)

    @cached_property
    def _others(self) -> list[Elimination]:
        return [
            Elimination(self.batch.copies, touching(self.pieces, block), block) for block in self.blocks[1:]
        ]

    @property
    def is_conjugate(self) -> bool:
        """Whether the only unknowns are free rows, and latents that can all be summed out."""
        return not (self.problem.free_sites or self.batch.summaries or self.given)

    @property
    def has_barriers(self) -> bool:
        """Whether some latent is drawn given what it strongly depends on, so that sweeps may never leave a mode."""
        return bool(self.given) or any(
            piece.factor.site in self.problem.free_sites for piece in self.evidence
        )

    def affordable(self, num_particles: int, least: int) -> int:
        """Fewer particles where each is costly.

        A step over many joint values is slow, and since it sums out so much, the particles differ in little.
        """
        changing = [step for step in self.main.steps if not step.is_static]
        width = max((math.prod(step.clique.shape[:-1]) for step in changing if step.scope), default=1)
        entries = sum(math.prod(step.clique.shape) for step in changing)
        count = min(
            num_particles * _JOINT_VALUES // max(width, _JOINT_VALUES), _MAX_ENTRIES // max(entries, 1)
        )
        densities = [source.site.nodes for source in self._sources if isinstance(source, Outcome)]
        if max(map(largest, densities), default=0) > _DENSITY_ENTRIES * self.problem.num_units:
            count = 0
        return max(count, min(least, num_particles))

    def start(self, noise: Noise, from_prior: bool) -> Particles:
        """Either an exact draw from the prior, or free rows at their means and continuous sites at their origins."""
        batch, graph = self.batch, self.problem.graph
        particles = Particles(positions=self.sites.start(len(noise)))
        for name, summary in self.problem.summaries.items():
            particles.summaries[name] = np.zeros((len(noise), *summary.shape), np.float32)
        priors = self._refresh(particles)
        for number, name in enumerate(graph.trace.sites):
            if name in batch.tables:
                rows = batch.tables[name]
                draw = from_prior and noise.at(number)
                particles.logs[name] = (
                    rows.log_draw(priors[name], draw) if draw else rows.log_mean(priors[name])
                )
            elif name in batch.copies:
                ancestral = Elimination(batch.copies, batch.priors[name], [name])
                ancestral.forward(particles)
                ancestral.draw(particles, noise.at(number))
                priors = self._summarise(particles) if graph.summary_of(name) else priors
            elif name in particles.positions and from_prior:
                self._draw_prior(name, particles, noise.at(number))
                priors = self._refresh(particles)
        return particles

    def redraw_what_follows_summaries(self, particles: Particles, noise: Noise) -> None:
        """From their priors, as is right while nothing that depends on those sites has been let in."""
        if names := [name for name in self.problem.free_sites if self.problem.follows_summary([name])]:
            for number, name in enumerate(names):
                self._draw_prior(name, particles, noise.at(number))
            self._draw_rows(particles, self._refresh(particles), noise.at(len(names)))

    def _draw_prior(self, name: str, particles: Particles, noise: Noise) -> None:
        graph = self.problem.graph
        read = graph.continuous[name].inputs & graph.latents.keys()
        self.sites.draw_prior(
            name, particles, {n: self._declared(n, particles, len(noise)) for n in read}, noise
        )

    def log_evidence(self, particles: Particles) -> np.ndarray:
        """(particle, unit): the log density of the evidence and the given latents."""
        self.main.forward(particles)
        return self.main.log_evidence(particles, self.problem.num_units)

    def sweep(self, particles: Particles, noise: Noise, adapt: bool = False) -> None:
        """Leaves in `mass` each table's prior plus counts."""
        for number, block in enumerate((self.main, *self._others)):
            block.forward(particles)
            block.draw(particles, noise.at(number))
        if len(self.counted) < len(self._summaries):
            self._summarise(particles)
        for name in self.counted:
            self._move_counted(name, particles, noise.at(1000))
        if self.problem.free_sites:
            self.sites.move(
                particles, self._counts_for_sites(particles, len(noise)), self._owners, noise.at(1001), adapt
            )
        priors = self._refresh(particles, bool(self.problem.free_sites or self._rows_on_summaries))
        self._draw_rows(particles, priors, noise.at(1002))

    def _draw_rows(self, particles: Particles, priors: Mapping[str, np.ndarray], noise: Noise) -> None:
        for name, rows in self.batch.tables.items():
            self.mass[name] = priors[name] + self._counts(name, len(rows), particles, len(noise))
            particles.logs[name] = rows.log_draw(self.mass[name], noise)

    def resample(self, particles: Particles, ancestors: np.ndarray) -> None:
        """Give each particle, in each unit, the values of its ancestor there (particle, unit)."""
        ancestors = np.column_stack([ancestors, np.arange(len(ancestors))])

        def inherited(values: np.ndarray, unit: np.ndarray) -> np.ndarray:
            flat = np.broadcast_to(values.reshape(len(values), -1), (len(ancestors), len(unit)))
            return np.take_along_axis(flat, ancestors[:, unit], axis=0).reshape(-1, *values.shape[1:])

        particles.latents |= {
            n: inherited(particles.latents[n], self.batch.copies[n].unit) for n in self.given
        }
        particles.logs |= {
            n: inherited(particles.logs[n], rows.unit) for n, rows in self.batch.tables.items()
        }
        particles.positions = {
            n: inherited(particles.positions[n], unit) for n, unit in self.sites.units.items()
        }
        self._summarise(particles)

    def _counts(self, source: str, size: int, particles: Particles, num_particles: int) -> np.ndarray:
        counts = (one.counts(particles, num_particles, size) for one in self._readers.get(source, ()))
        return sum(counts, np.zeros((num_particles, size), np.float32)).astype(np.float32)

    @cached_property
    def _readers(self) -> dict[str, list[Reading]]:
        readers: dict[str, list[Reading]] = {}
        for piece in (*(piece for piece in self.pieces if piece.held is None), *self.batch.summaries):
            readers.setdefault(piece.factor.source, []).append(Reading(piece, ()))
        return readers

    def _counts_for_sites(self, particles: Particles, count: int) -> dict[str, np.ndarray]:
        counts = {}
        for source in self._sources:
            rows = self.batch.tables.get(source.name)
            own = self._counts(source.name, len(rows) if rows else source.size, particles, count)
            counts[source.name] = rows.whole(own) if rows else own
        return counts

    @cached_property
    def _owners(self) -> dict[str, np.ndarray]:
        """The unit that reads each row of the sources that change, or -1."""
        owners = {source.name: np.full(source.rows, -1) for source in self._sources}
        for source in self._sources:
            if rows := self.batch.tables.get(source.name):
                owners[source.name][rows.row] = rows.unit
                continue
            for piece in (one.piece for one in self._readers.get(source.name, ())):
                cells = Reading(piece, self.batch.copies).cells(Particles())
                owners[source.name][cells // source.width] = piece.unit
        return owners

    def _refresh(self, particles: Particles, changed: bool = True) -> dict[str, np.ndarray]:
        """Compute the sources that change, and give the priors of the free rows."""
        priors = {name: rows.prior for name, rows in self.batch.tables.items() if rows.prior is not None}
        if self._sources and changed:
            for source, values in zip(self._sources, self.sites.compute(tuple(self._sources), particles)):
                if isinstance(source, Table):
                    priors[source.name] = self.batch.tables[source.name].lumped(values)
                else:
                    particles.logs[source.name] = values
        return priors

    def _summarise(self, particles: Particles) -> dict[str, np.ndarray]:
        for factor in (piece.factor for piece in self.batch.summaries):
            name, old = factor.source, particles.summaries[factor.source]
            if factor.terms[0].latent in particles.latents:
                particles.summaries[name] = self._counts(name, old[0].size, particles, len(old)).reshape(
                    old.shape
                )
        return self._refresh(particles)

    def _declared(self, name: str, particles: Particles, num_particles: int) -> np.ndarray:
        values = np.zeros((num_particles, self.problem.graph.latents[name].size), np.int32)
        if name in self.batch.copies:
            values[:, self.batch.copies[name].element] = particles.latents[name]
        return values.reshape(num_particles, *self.problem.graph.trace.shape(name))

    @cached_property
    def _tests(self) -> dict[str, tuple[Elimination, Elimination]]:
        """For each counted latent: what proposes its values, and what tests them, with all it can summed out."""
        tests = {}
        for name in self.counted:
            own = touching(self.pieces, [name])
            counting = [piece for piece in self.pieces if piece.factor.source in self._rows_on_summaries]
            neighbours = {term.latent for piece in (*own, *counting) for term in piece.factor.terms}
            summed = [other for other in self.summed if other not in neighbours]
            rest = [
                p
                for p in self.pieces
                if p not in (*own, *counting) and (self.problem.reads_summary(p) or touching([p], summed))
            ]
            tests[name] = (
                Elimination(self.batch.copies, own, [name]),
                Elimination(self.batch.copies, rest, summed),
            )
        return tests

    def _move_counted(self, name: str, particles: Particles, noise: Noise) -> None:
        """Proposes from the latent's own factors, and lets those that read its proportions accept or reject.

        They may be sharp, so each round moves a share of a unit's elements: from one of them up to all. A round swaps
        the current values with the spare ones, which keeps those a draw from the proposal.
        """
        (proposal, test), copies, keys = self._tests[name], self.batch.copies[name], self.problem.keys
        current, unit = particles.latents[name], copies.unit
        lengths = np.bincount(unit, minlength=len(keys)).clip(1)
        proposal.forward(particles)
        proposal.draw(particles, noise.at(0))
        spare, rounds = particles.latents[name], keyed.mix(keys)

        def log_density(values: np.ndarray) -> np.ndarray:
            particles.latents[name] = values
            priors = self._summarise(particles)
            test.forward(particles)
            total = test.log_evidence(particles, len(keys)) + self.sites.log_priors(particles)
            for table, rows in self._rows_on_summaries.items():
                marginal = rows.log_marginal(
                    priors[table], self._counts(table, len(rows), particles, len(noise))
                )
                total = total + by_unit(marginal, rows.unit[rows.ends], len(keys))
            return total

        density = log_density(current)
        for own in map(noise.at, range(1, 1 + _SUMMARY_ROUNDS)):
            rates = lengths ** (1.25 * own.at(0).uniform(rounds) - 1)
            picked = own.at(1).uniform(copies.keys) < rates[:, unit]
            new_density = log_density(np.where(picked, spare, current))
            accepted = np.log(own.at(2).uniform(rounds)) < new_density - density
            swapped = picked & accepted[:, unit]
            current, spare = np.where(swapped, spare, current), np.where(swapped, current, spare)
            density = np.where(accepted, new_density, density)
        log_density(current)
        test.draw(particles, noise.at(1 + _SUMMARY_ROUNDS))

"""The continuous sites of new units, and the sources that they or `proportions` change."""

import copy
from collections.abc import Callable, Mapping
from functools import partial
from typing import Any, Self

import jax
import jax.numpy as jnp
import numpy as np
import numpyro.distributions as dist
from jax import Array, lax

from ppl_inference.declare.proportions import shares
from ppl_inference.graph import density, sources
from ppl_inference.graph.factor_graph import Source, Structure, Table
from ppl_inference.graph.families.dirichlet import concentration
from ppl_inference.graph.sites import Site
from ppl_inference.kernels.chunks import add_at
from ppl_inference.predict import keyed
from ppl_inference.predict.amounts import amounts
from ppl_inference.predict.potentials import Particles, by_unit
from ppl_inference.predict.problem import IMPOSSIBLE, Problem
from ppl_inference.runtime.compiling import compiled

type Arrays = Mapping[str, Any]

_LEAPFROGS = 6
_TARGET_ACCEPTANCE = 0.8


def _values(structure: Structure, positions: Arrays, counts: Arrays, known: Arrays) -> dict[str, Any]:
    """Of one particle. `counts` are those of the summaries."""
    inputs = {**known, **{name: shares(tally.astype(float)) for name, tally in counts.items()}}
    return density.constrain(structure, positions, inputs)[0] if positions else inputs


@compiled(static_argnames=("structure", "functions"))
def _computed(
    structure: Structure, functions: Any, positions: Arrays, counts: Arrays, known: Arrays
) -> list[Array]:
    def one(positions: Arrays, counts: Arrays) -> list[Array]:
        values = _values(structure, positions, counts, known)
        return [_of_source(own, values) if isinstance(own, Source) else own(values) for own in functions]

    return jax.vmap(one)(positions, counts)


def _log_prior(site: Site, values: Arrays) -> Array:
    return site.log_prob(values, values[site.name])


def _of_source(source: Source, values: Arrays) -> Array:
    if isinstance(source, Table):
        return concentration(source, values)
    return jnp.maximum(sources.log_source(source, values), IMPOSSIBLE).astype(np.float32)


@compiled(static_argnames=("structure", "site"))
def _prior_positions(structure: Structure, site: Site, keys: Array, particle: Any, known: Arrays) -> Array:
    def one(key: Array, positions: Arrays, summaries: Arrays, latents: Arrays) -> Array:
        values = {**_values(structure, positions, summaries, known), **latents}
        first, second = jax.random.split(key)
        value = site.distribution(values).expand(site.shape).sample(first)
        return density.unconstrain(second, site, value.reshape(site.value_shape), values)

    return jax.vmap(one)(keys, *particle)


@compiled(static_argnames=("structure", "num_units"))
def _trajectory(
    structure: Structure, num_units: int, particle: Any, known: Arrays, owners: Any, scales: Arrays
) -> Any:
    """For each particle: where the leapfrog steps end, the first gradient, and each unit's gain in log density.

    Momenta and gradients are in the coordinates that `scales` whiten.
    """
    by_part, by_coordinate = owners

    def scaled(pattern: str, vectors: Arrays) -> Arrays:
        return {n: jnp.einsum(pattern, scales[n], own) if n in scales else own for n, own in vectors.items()}

    def summed(parts: Arrays, owners: Arrays) -> Array:
        total = jnp.zeros(num_units + 1)
        for name, owner in owners.items():
            total = add_at(total, owner + 1, parts[name].ravel().astype(float))
        return total[1:]

    def one(start: Arrays, momenta: Arrays, steps: Arrays, summaries: Arrays, counts: Arrays) -> Any:
        inputs = _values(structure, {}, summaries, known)

        def log_density(positions: Arrays) -> tuple[Array, Array]:
            each = summed(density.terms(structure, positions, inputs, counts, {}), by_part)
            return each.sum(), each

        def leapfrog(state: Any, size: Array) -> Any:
            def pushed(momenta: Arrays, gradient: Arrays) -> Arrays:
                return {name: momenta[name] + size / 2 * steps[name] * gradient[name] for name in momenta}

            positions, momenta, gradient = state
            momenta = pushed(momenta, gradient)
            moves = scaled("...ij,...j->...i", {name: size * steps[name] * momenta[name] for name in momenta})
            positions = jax.tree.map(jnp.add, positions, moves)
            gradient, each = jax.grad(log_density, has_aux=True)(positions)
            gradient = scaled("...ij,...i->...j", jax.tree.map(jnp.nan_to_num, gradient))
            return (positions, pushed(momenta, gradient), gradient), (each, gradient)

        # The first step has size 0 and only evaluates, so the density is compiled once.
        sizes, still = jnp.arange(_LEAPFROGS + 1.0).clip(max=1), jax.tree.map(jnp.zeros_like, start)
        (end, last, _), (values, gradients) = lax.scan(leapfrog, (start, momenta, still), sizes)
        kinetic = summed({name: (momenta[name] ** 2 - last[name] ** 2) / 2 for name in last}, by_coordinate)
        return end, {name: own[0] for name, own in gradients.items()}, values[-1] - values[0] + kinetic

    return jax.vmap(one)(*particle)


class FreeSites:
    """Hamiltonian steps on all free continuous sites at once, with a step size and a test for each unit."""

    def __init__(self, problem: Problem) -> None:
        graph = problem.graph
        self.problem, self._structure, self._dtype = problem, graph.structure, jnp.result_type(float)
        self._known = {**graph.inputs, **{n: v for n, v in problem.fixed.items() if n in graph.continuous}}
        self._shapes = {name: density.position_shape(graph.continuous[name]) for name in problem.free_sites}
        self.units = {
            name: problem.units_of(name, int(np.prod(shape))) for name, shape in self._shapes.items()
        }
        keys = np.append(np.uint32(0), problem.keys)
        self._keys = {name: keyed.element_keys(keys, name, unit + 1) for name, unit in self.units.items()}
        # A fitted covariance may be nearly singular, and no step along the axes would then get anywhere.
        self._scales = {
            name: np.asarray(site.distribution(problem.values).scale_tril, self._dtype)
            for name, site in graph.continuous.items()
            if name in self._shapes
            and site.family is dist.MultivariateNormal
            and site.inputs <= problem.values.keys() - problem.moving
        }
        self.reading_summaries = {
            site: partial(_log_prior, site)
            for site in graph.direct
            if site.name in self._shapes and site.inputs & problem.summaries.keys()
        }
        self._amounts = amounts(problem)
        self._forget_tuning()

    def afresh(self) -> Self:
        """A copy with a tuning of its own, so that several may run side by side."""
        twin = copy.copy(self)
        twin._forget_tuning()
        return twin

    def _forget_tuning(self) -> None:
        self._precision = {name: np.ones(len(unit)) for name, unit in self.units.items()}
        self._log_step, self._num_adapted = np.full(self.problem.num_units, -1.0), 0

    def start(self, num_particles: int) -> dict[str, np.ndarray]:
        return {name: np.zeros((num_particles, *shape), self._dtype) for name, shape in self._shapes.items()}

    def draw_prior(self, name: str, particles: Particles, latents: Arrays, noise: keyed.Noise) -> None:
        """`latents` holds, in their declared shapes, those that the site's prior reads."""
        seeds = noise.keys(
            np.bitwise_xor.reduce(self._keys[name], keepdims=True) + np.arange(2, dtype=np.uint32)
        )
        keys, site = jax.random.wrap_key_data(seeds, impl="threefry2x32"), self.problem.graph.continuous[name]
        drawn = _prior_positions(
            self._structure, site, keys, (particles.positions, particles.summaries, latents), self._known
        )
        particles.positions[name] = np.nan_to_num(np.asarray(drawn, self._dtype), posinf=80, neginf=-80)

    def compute(
        self,
        functions: tuple[Source | Callable[[Arrays], Any], ...],
        particles: Particles,
        more: Arrays | None = None,
    ) -> list[np.ndarray]:
        """For each particle: a table's prior, another source's logs, or a function of all values and `more`."""
        known = {**self._known, **(more or {})}
        return jax.device_get(
            _computed(self._structure, functions, particles.positions, particles.summaries, known)
        )

    def evaluated(self, function: Callable[[Arrays], Any], particles: Particles, more: Arrays) -> np.ndarray:
        """(particle, entry), of a function of all values and `more`."""
        if particles.positions or particles.summaries:
            (values,) = self.compute((function,), particles, more)
            return values.reshape(len(values), -1)
        return np.asarray(function({**self._known, **more})).reshape(1, -1)

    def log_priors(self, particles: Particles) -> np.ndarray:
        """(particle, unit): the density of the sites whose priors read `proportions`."""
        total = np.zeros((1, self.problem.num_units + 1))
        for site, prior in self.reading_summaries.items():
            unit = self.problem.units_of(site.name, site.size) + 1
            total = total + by_unit(self.evaluated(prior, particles, {}), unit, total.shape[1])
        return total[:, 1:]

    def move(
        self, particles: Particles, counts: Arrays, owners: Arrays, noise: keyed.Noise, adapt: bool
    ) -> None:
        """`counts` are those of the sources that the sites change, and `owners` has the unit of each of their rows."""
        for name, site in self._amounts.items():
            moved = site.moved(particles.positions[name], counts, self._keys[name], noise.at(3))
            particles.positions = {**particles.positions, name: moved}
        if self._amounts.keys() == self._shapes.keys():
            return
        problem, start = self.problem, particles.positions
        sizes = np.exp(self._log_step) * (0.5 + 0.7 * noise.at(0).uniform(problem.keys))
        sizes = np.pad(sizes, ((0, 0), (0, 1)))  # for the rows of no unit

        def shaped(name: str, values: np.ndarray) -> np.ndarray:
            return values.reshape(start[name].shape).astype(self._dtype)

        momenta = {name: shaped(name, noise.at(1).normal(keys)) for name, keys in self._keys.items()}
        steps = {n: shaped(n, sizes[:, unit] / np.sqrt(self._precision[n])) for n, unit in self.units.items()}
        priors = {name: problem.units_of(name, problem.graph.continuous[name].size) for name in start}
        particle = (start, momenta, steps, particles.summaries, counts)
        shared = (self._known, ({**owners, **priors}, self.units), self._scales)
        end, gradient, gain = jax.device_get(
            _trajectory(self._structure, problem.num_units, particle, *shared)
        )
        chance = np.where(np.isnan(gain), 0, np.exp(np.minimum(gain, 0)))
        accepted = np.pad(noise.at(2).uniform(problem.keys) < chance, ((0, 0), (0, 1)))
        particles.positions = {
            name: np.where(shaped(name, accepted[:, unit]), end[name], start[name])
            for name, unit in self.units.items()
        }
        if adapt:
            self._adapt(gradient, chance.mean(axis=0))

    def _adapt(self, gradient: Arrays, acceptance: np.ndarray) -> None:
        """The mean squared gradient estimates a conditional's precision, once the particles are near its mass."""
        self._num_adapted += 1
        self._log_step += (acceptance - _TARGET_ACCEPTANCE) * max(2 / np.sqrt(self._num_adapted + 1), 0.3)
        self._log_step = self._log_step.clip(max=0.5)
        for name, precision in self._precision.items():
            squares = np.square(gradient[name].reshape(-1, len(precision)), dtype=float)
            seen = np.minimum(squares, 16 * precision).mean(axis=0)
            self._precision[name] = np.maximum(precision + (seen - precision) / 5, 1e-6)

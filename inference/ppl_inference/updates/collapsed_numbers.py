"""Collapsed Gibbs for a mixture of numbers: one element at a time, with its means, its rates or both integrated out."""

import math
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from ppl_inference.compiler import powers
from ppl_inference.compiler.conjugacy import Conjugacy, Link, conjugacies
from ppl_inference.errors import refusal
from ppl_inference.graph import density, measured
from ppl_inference.graph.evidence import Child, Measurements
from ppl_inference.graph.expression import evaluate
from ppl_inference.graph.factor_graph import Graph, Measured, Structure
from ppl_inference.graph.families.conjugate import summed_to
from ppl_inference.graph.families.gamma import Gamma
from ppl_inference.graph.families.likelihoods import LIKELIHOODS
from ppl_inference.graph.families.normal import Normal
from ppl_inference.kernels import categorical, streams
from ppl_inference.kernels.chunks import add_at, take
from ppl_inference.kernels.tree import ancestry
from ppl_inference.runtime.compiling import compiled
from ppl_inference.updates.conjugate import OnStatistics, posterior
from ppl_inference.updates.elements import Conditional
from ppl_inference.updates.sweep import Sweep

type Arrays = Mapping[str, Any]

_REMEDY = "Take it out of collapse="


@jax.tree_util.register_dataclass
@dataclass(frozen=True)
class _Integrated:
    """The sites that are integrated out of a source: one in its mean, one in its rate, or both."""

    source: Measured = field(metadata={"static": True})
    mean: Conjugacy | None
    rate: Conjugacy | None

    @property
    def members(self) -> list[Conjugacy]:
        return [one for one in (self.mean, self.rate) if one]

    def owner(self, one: Conjugacy) -> Any:
        """The site's element behind each entry of its array."""
        link = next(link for link in one.links if link.evidence == Measurements(self.source))
        return _owner(link).reshape(link.node.shape)


def _owner(link: Link) -> Any:
    return np.arange(math.prod(link.node.shape)) if link.owner is None else link.owner


class CollapsedNumbers:
    """The sites are part of the chain's state, so they are drawn afresh when the scan ends."""

    def __init__(self, graph: Graph, integrated: _Integrated) -> None:
        self.graph, self.integrated, self.sites = graph, integrated, integrated.source.latents
        self.without = [one.site.name for one in integrated.members]
        self.description = (
            f"collapsed scan without {', '.join(self.without)}, by leave-one-out predictive densities"
        )
        self._rest = Conditional(
            graph, self.sites[0], skip=lambda factor: factor.source == integrated.source.name
        )
        self._all, self._mean = OnStatistics(integrated.members), OnStatistics(integrated.members[:1])

    @cached_property
    def _arranged(self) -> tuple[_Integrated, list[Any]]:
        """For each set of elements that no edge of a tree joins: the elements, and the row of each or else -1."""
        latent, (factor,) = self.graph.latents[self.sites[0]], self.graph.reading(self.integrated.source.name)
        row = np.full(latent.size, -1, np.int32)
        row[factor.terms[0].element] = factor.offset // latent.num_values
        colour = np.zeros(latent.size) if latent.tree is None else ancestry.depths(latent.tree.parents) % 2
        sets = [np.flatnonzero(colour == number).astype(np.int32) for number in np.unique(colour)]
        with jax.ensure_compile_time_eval():
            return jax.device_put((self.integrated, [(elements, row[elements]) for elements in sets]))

    def __call__(self, sweep: Sweep) -> None:
        (name,), (integrated, colours) = self.sites, self._arranged
        for elements, rows in colours:
            arguments = (self._rest.log_weights(sweep), sweep.latents[name], elements, rows)
            sweep.set_latent(name, _scan(sweep.stream(), integrated, *self._posteriors(sweep), *arguments))
        if integrated.rate:
            rate = integrated.rate.site.name
            drawn = self._posteriors(sweep)[1][1].draw(sweep.stream(), sweep.positions[rate], sweep.threaded)
            sweep.set_positions({rate: drawn})
        if integrated.mean:
            self._mean(sweep)

    def _posteriors(self, sweep: Sweep) -> Any:
        context = (self.graph.structure, sweep.positions, sweep.known)
        return _posteriors(*context, self._arranged[0], sweep.counts(self._all.sources), sweep.stream())


def collapsed_numbers(graph: Graph, names: Collection[str]) -> Iterator[CollapsedNumbers]:
    """A scan for each source out of which some of these sites are to be integrated. Refuses those that cannot be."""
    found, chosen = conjugacies(graph) if names else {}, dict[Measured, list[Conjugacy]]()
    for name in names:
        one = found.get(name)
        evidence = [link.evidence for link in one.links] if one else []
        mixed = [e.source for e in evidence if isinstance(e, Measurements) and e.source.latents]
        if one is None or one.family is None or len(mixed) != 1:
            reason = (
                "cannot be collapsed: that takes a Dirichlet or Beta table that is only indexed, or a conjugate "
                "mean or rate that a latent picks for one observed site"
            )
            raise refusal(name, reason, _REMEDY)
        chosen.setdefault(mixed[0], []).append(one)
    for source, members in chosen.items():
        means, rates = ([one for one in members if (one.family is Normal) is side] for side in (True, False))
        integrated = _Integrated(source, next(iter(means), None), next(iter(rates), None))
        if obstacle := _obstacle(graph, integrated, len(members)):
            raise refusal(members[-1].site.name, f"cannot be collapsed, since {obstacle}", _REMEDY)
        yield CollapsedNumbers(graph, integrated)


def _obstacle(graph: Graph, integrated: _Integrated, num_sites: int) -> str | None:
    source, mean, rate = integrated.source, integrated.mean, integrated.rate
    factors, observed = graph.reading(source.name), source.site.name
    term = factors[0].terms[0]
    is_plain = (
        len(factors) == len(factors[0].terms) == 1 and factors[0].weight is None and term.allowed is None
    )
    if not (is_plain and term.is_aligned and not graph.summary_of(term.latent)):
        return f"{observed!r} does not have one unweighted number or vector for each element of one latent"
    if num_sites > len(integrated.members):
        return f"another collapsed site enters the same parameter of {observed!r}"
    for one in integrated.members:
        owner = np.sort(integrated.owner(one), axis=2)
        is_shared = (np.diff(owner, axis=2) == 0).any() or (
            one is mean and owner.shape[2] < source.cells.shape[2]
        )
        if is_shared or owner.max() == one.site.size:
            return f"the coordinates of {observed!r} do not each read an element of their own"
    if rate and len(powers.powers(source.cells.rate, rate.site.name) or ()) != 1:
        return f"it sets the rate of {observed!r} for some values of the latent only"
    if mean and rate and not _is_normal_gamma(integrated, mean, rate):
        return f"the prior precision of {mean.site.name!r} is not proportional to that of {observed!r}"
    return None


def _is_normal_gamma(integrated: _Integrated, mean: Conjugacy, rate: Conjugacy) -> bool:
    priors = [
        link for link in rate.links if isinstance(link.evidence, Child) and link.evidence.site is mean.site
    ]
    if len(mean.links) != 1 or not priors or len(powers.powers(priors[0].node, rate.site.name) or ()) != 1:
        return False
    return bool((_owner(priors[0])[integrated.owner(mean)] == integrated.owner(rate)).all())


@compiled(static_argnames="structure")
def _posteriors(
    structure: Structure,
    positions: Arrays,
    inputs: Arrays,
    integrated: _Integrated,
    counts: Arrays,
    stream: Array,
) -> tuple[dict[str, Any], tuple[Any, Any]]:
    """The values about which the posteriors are taken, and those of the mean and of the rate, or None.

    The mean is moved to its posterior mean, and the rate's site to 1. With both, the mean's is that for a rate of 1,
    and the rate's has the mean integrated out.
    """
    values, mean, rate = density.constrain(structure, positions, inputs)[0], integrated.mean, integrated.rate

    def of(one: Conjugacy) -> Any:
        return posterior(one, values, [link.evidence.gathered(stream, values, counts) for link in one.links])

    if rate:
        values[rate.site.name] = jnp.ones_like(values[rate.site.name])
    of_mean = mean and of(mean)
    if mean and of_mean:
        values[mean.site.name] = of_mean.mean(values[mean.site.name])
        of_mean = of_mean._replace(pull=jnp.zeros_like(of_mean.pull))
    of_rate = rate and of(rate)
    if mean and rate and of_rate:  # integrating a mean out takes back the half that its prior gave
        link = next(link for link in rate.links if link.evidence.site is mean.site)
        halves = add_at(jnp.zeros(rate.site.size), _owner(link), 0.5).reshape(of_rate.shape.shape)
        of_rate = of_rate._replace(shape=of_rate.shape - halves)
    source = integrated.source
    return {name: values[name] for name in (*source.inputs, source.name) if name in values}, (
        of_mean,
        of_rate,
    )


@compiled
def _scan(
    stream: Array,
    integrated: _Integrated,
    values: Arrays,
    posteriors: tuple[Normal | None, Gamma | None],
    base: Array,
    current: Array,
    elements: Array,
    rows: Array,
) -> Array:
    source = integrated.source
    cells, likelihood = source.cells, LIKELIHOODS[source.site.family]
    (_, size, width), observed = (
        cells.shape,
        [jnp.asarray(a, float) for a in measured.rows_of(source, values)],
    )
    group = jnp.zeros(len(observed[0]), jnp.int32) if cells.group is None else jnp.asarray(cells.group)
    rate, *location = evaluate([node for node in (cells.rate, cells.location) if node], values)
    arrays: dict[str, Any] = {"rate": rate, "location": location[0] if location else jnp.zeros((1, 1, 1))}
    if integrated.mean and cells.location:
        name, node = integrated.mean.site.name, cells.location
        moved = jax.jvp(
            lambda x: evaluate([node], {**values, name: x})[0], [values[name]], [values[name] * 0 + 1]
        )
        arrays |= {"slope": moved[1], "mean owner": integrated.owner(integrated.mean)}
    arrays |= {"rate owner": integrated.owner(integrated.rate)} if integrated.rate else {}
    arrays = {n: jnp.broadcast_to(a, (len(a), size, a.shape[2])) for n, a in arrays.items()}

    def predicted(tallies: Sequence[Any], own: Arrays, value: Array, exposure: Array) -> tuple[Array, Gamma]:
        """The log predictive density under each of the cells in `own`, and what their rates' tallies would gain."""
        centre = own["location"]
        if tallies[0]:  # an unknown mean widens the distribution
            precision, pull = (take(part, own["mean owner"]) for part in tallies[0])
            centre = centre + own["slope"] * pull / precision
            exposure = 1 / (1 / exposure + own["rate"] * own["slope"] ** 2 / precision)
        statistics, whole = likelihood.statistics(value, exposure, centre), (len(centre), width)
        shape, cost = (
            jnp.broadcast_to(part, whole).sum(axis=1, keepdims=True) if own["rate"].shape[1] == 1 else part
            for part in statistics[:2]
        )
        gained = Gamma(*jnp.broadcast_arrays(shape, cost * own["rate"]))
        logs = jax.scipy.special.xlogy(shape, own["rate"])
        if tallies[1]:
            logs += Gamma(*(take(part, own["rate owner"]) for part in tallies[1])).log_marginal(gained)
        else:
            logs -= gained.rate
        return logs.sum(axis=1) + summed_to(likelihood.log_base(value, exposure), whole, (0, 1))[:, 0], gained

    def step(tallies: list[Any], inputs: Any) -> tuple[list[Any], Array]:
        row, old, logs, uniform = inputs
        is_seen, row = row >= 0, jnp.maximum(row, 0)
        data, own = (
            [take(array, row)[None] for array in observed],
            {
                name: take(array, take(group, row)) if len(array) > 1 else array[0]
                for name, array in arrays.items()
            },
        )

        def with_mean(tallies: list[Any], one: Arrays, sign: Any) -> list[Any]:
            if not tallies[0]:
                return tallies
            normal = likelihood.statistics(*data, one["location"]).of_mean(one["rate"])
            gained = Normal(normal.precision * one["slope"] ** 2, normal.pull * one["slope"])
            return [_added(tallies[0], one["mean owner"], gained, sign * is_seen), tallies[1]]

        def with_rate(tallies: list[Any], one: Arrays, sign: Any) -> list[Any]:
            if not tallies[1]:
                return tallies
            gained = predicted(tallies, one, *data)[1]
            return [tallies[0], _added(tallies[1], one["rate owner"], gained, sign * is_seen)]

        def at(value: Array) -> Arrays:
            return {name: take(array, value)[None] for name, array in own.items()}

        tallies = with_rate(with_mean(tallies, at(old), -1), at(old), -1)
        logs = logs[:size] + jnp.where(is_seen, predicted(tallies, own, *data)[0], 0)
        weights = categorical.weights_from_logs(logs[None])
        new, total = categorical.pick(weights, list(uniform[:, None]))
        new = jnp.where(total[0] > 0, new[0], old)
        return with_mean(with_rate(tallies, at(new), 1), at(new), 1), new

    inputs = (rows, take(current, elements), take(base, elements), streams.uniform(stream, (len(rows), 2)))
    return current.at[elements].set(lax.scan(step, list(jax.tree.map(jnp.ravel, posteriors)), inputs)[1])


def _added(tally: Any, owner: Array, gained: Any, sign: Any) -> Any:
    """What is taken away may, by rounding, be more than was there. Only a Normal's pull can be negative."""
    parts = []
    for name, total, part in zip(tally._fields, tally, gained):
        new = take(total, owner) + jnp.where(sign != 0, sign * part, 0)
        parts.append(
            total.at[owner].set(new if name == "pull" else jnp.maximum(new, 1e-7 * take(total, owner)))
        )
    return type(tally)(*parts)

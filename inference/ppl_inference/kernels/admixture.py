"""EM passes for a mixture of topics over bags of words, as sparse matrix products: what the search runs.

A *document* has shares of the topics. Its loose tokens each take a topic of their own, as in LDA, and each of its
*units*, such as a message, takes one topic for all its words. Every array is padded, and the loops run over the
real entries alone, so that one compiled pass serves a corpus, its samples, and other corpora of about its size.
"""

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jax import Array, lax

from ppl_inference.kernels.chunks import add_at, flatwise, take
from ppl_inference.kernels.sparse import sum_rows

# Over-relaxation and momentum, applied to the log counts. Together they save two passes in three.
OVERSHOOT, MOMENTUM = 0.5, 0.9
# With units, which jump between topics, those rates oscillate.
_UNIT_RATES = (0.0, 0.7)
# A run is given up if it would not reach its target in this many more passes at its present pace.
_PATIENCE = 25
_MIN_PASSES = 6
_TINY = 1e-30


class Rows(NamedTuple):
    """A sparse matrix in compressed rows."""

    columns: Any
    weights: Any
    starts: Any

    def __matmul__(self, table: Array) -> Array:
        return sum_rows(table, self.columns, self.weights, self.starts)


class Tokens(NamedTuple):
    """The counts of (document, word) pairs, in blocks that each belong to one document."""

    document: Any  # (chunk, block)
    by_document: Rows  # its entries fill the blocks in order
    by_word: Rows  # its weights are the places of its entries in `by_document`
    num_chunks: Any


class Units(NamedTuple):
    """The counts of (unit, word) pairs. A *bundle* is a word with the number of times that one unit has it."""

    document: Any
    lengths: Any  # (unit, field)
    by_unit: Rows  # over bundles
    by_word: Rows
    bundle_word: Any
    bundle_size: Any


class Bags(NamedTuple):
    """Each topic has a distribution over the words of each field."""

    field: Any  # (word, field): 1 where the word belongs
    frequency: Any  # of each word within its field
    tokens: Tokens | None
    units: Units | None


class Counts(NamedTuple):
    """Arrays with a column for each topic. As priors, they may have a single row."""

    documents: Any
    words: Any


class Effort(NamedTuple):
    """When a run stops. Objectives are in nats."""

    passes: Any
    tolerance: Any  # the gain of a pass at which it has converged
    target: Any  # the objective that it must be able to reach
    held: Any  # so many passes come first in which the topics' words do not change
    # A unit with more words than this weighs as one of this many, which smooths the objective.
    max_length: Any


class Result(NamedTuple):
    objective: Array
    counts: Counts
    beliefs: Array | None  # (unit, topic)
    passes: Any


class _Point(NamedTuple):
    """One table during a run. Counts include their prior."""

    mass: Array
    log_mass: Array
    log_result: Array  # of the last pass, before momentum


def run(
    bags: Bags, start: Counts, beliefs: Array | None, priors: Counts, in_use: Array, effort: Effort
) -> Result:
    """Raise the log-likelihood plus the sum of prior x log table. `in_use` masks the columns that hold topics."""

    rates = (OVERSHOOT, MOMENTUM) if bags.units is None else _UNIT_RATES

    def step(state: Any) -> Any:
        number, objective, pace, points, beliefs = state
        masses = Counts(*(jnp.where(prior > 0, point.mass, 0) for point, prior in zip(points, priors)))
        likelihood, counts, beliefs = _expect(bags, masses, priors, in_use, beliefs, effort.max_length)
        new = likelihood + _log_prior(bags, points, priors, in_use)
        improved = (new > objective) & (number > 0)
        documents, words = (
            _moved(*arguments, *(improved * rate for rate in rates))
            for arguments in zip(points, counts, priors)
        )
        words = jax.tree.map(lambda old, moved: jnp.where(number < effort.held, old, moved), points[1], words)
        gain = jnp.abs(new - objective)
        pace = jnp.where(number > 1, 0.6 * pace + 0.4 * gain, gain)
        return number + 1, new, pace, (documents, words), beliefs

    def goes_on(state: Any) -> Array:
        number, objective, pace, *_ = state
        promising = (pace > effort.tolerance) & (objective + _PATIENCE * pace > effort.target)
        return (number < effort.passes) & (promising | (number < effort.held + _MIN_PASSES))

    masses = [jnp.maximum(counts + prior, _TINY) for counts, prior in zip(start, priors)]
    points = tuple(_Point(mass, jnp.log(mass), jnp.log(mass)) for mass in masses)
    zero = jnp.zeros((), in_use.dtype)
    passes, objective, _, points, beliefs = lax.while_loop(goes_on, step, (0, zero, zero, points, beliefs))
    counts = (jnp.maximum(jnp.exp(p.log_result) - prior, 0) * in_use for p, prior in zip(points, priors))
    return Result(objective, Counts(*counts), beliefs, passes)


def _moved(point: _Point, counts: Array, prior: Array, overshoot: Array, momentum: Array) -> _Point:
    floor = jnp.maximum(prior, _TINY)
    result = flatwise(jnp.log, counts + floor)
    step = overshoot * (result - point.log_mass) + momentum * (result - point.log_result)
    log_mass = jnp.maximum(result + step, jnp.log(floor))
    return _Point(flatwise(jnp.exp, log_mass), log_mass, result)


def _totals(bags: Bags, words: Array) -> Array:
    """(field, topic)."""
    return jnp.maximum(jnp.matmul(bags.field.T, words, precision="highest"), _TINY)


def _log_prior(bags: Bags, points: tuple[_Point, _Point], priors: Counts, in_use: Array) -> Array:
    documents, words = points
    shares = documents.log_mass - jnp.log((documents.mass * in_use).sum(axis=1, keepdims=True))
    in_field = bags.field.sum(axis=1, keepdims=True)
    totals = jnp.matmul(bags.field, jnp.log(_totals(bags, words.mass)), precision="highest")
    topics = words.log_mass * in_field - totals
    return ((priors.documents * shares).sum(axis=0) + (priors.words * topics).sum(axis=0)) @ in_use


def _expect(
    bags: Bags, masses: Counts, priors: Counts, in_use: Array, beliefs: Any, max_length: Array
) -> tuple[Array, Counts, Any]:
    """The log-likelihood over that of the word frequencies, the expected counts, and the units' beliefs."""
    masses, parts = masses._replace(documents=masses.documents * in_use), []
    if bags.tokens is not None:
        parts.append(_expect_tokens(bags, bags.tokens, masses))
    if bags.units is not None:
        likelihood, counts, beliefs = _expect_units(bags, bags.units, masses, priors, beliefs, max_length)
        parts.append((likelihood, counts))
    return *jax.tree.map(lambda *arrays: sum(arrays[1:], arrays[0]), *parts), beliefs


def _expect_tokens(bags: Bags, tokens: Tokens, masses: Counts) -> tuple[Array, Counts]:
    """Only each pair's total needs a pass over pairs x topics. The counts then follow from two sparse products."""
    shares = masses.documents / jnp.maximum(masses.documents.sum(axis=1, keepdims=True), _TINY)
    scale = jnp.matmul(bags.field, 1 / _totals(bags, masses.words), precision="highest")
    shares, lifts = lax.optimization_barrier((shares, masses.words * scale / bags.frequency[:, None]))
    words, counts = (array.reshape(*tokens.document.shape, -1) for array in tokens.by_document[:2])

    def one_chunk(number: Array, state: tuple[Array, Array]) -> tuple[Array, Array]:
        rows = lax.optimization_barrier(take(shares, tokens.document[number]))
        totals = lax.optimization_barrier((take(lifts, words[number]) * rows[:, None]).sum(axis=-1)).ravel()
        count, totals = counts[number].ravel(), jnp.maximum(totals, 1e-20)
        likelihood = lax.optimization_barrier(jnp.log(totals) * count).sum()
        return state[0].at[number].set(count / totals), state[1].at[number].set(likelihood)

    empty = (jnp.zeros_like(counts).reshape(len(counts), -1), jnp.zeros(len(counts), counts.dtype))
    ratios, likelihoods = lax.fori_loop(0, tokens.num_chunks, one_chunk, empty)
    by_document = tokens.by_document._replace(weights=ratios.ravel())
    by_word = tokens.by_word._replace(weights=take(ratios.ravel(), tokens.by_word.weights))
    return likelihoods.sum(), Counts(shares * (by_document @ lifts), lifts * (by_word @ shares))


def _expect_units(
    bags: Bags, units: Units, masses: Counts, priors: Counts, beliefs: Array, max_length: Array
) -> tuple[Array, Counts, Array]:
    """A unit's own words would pin it to its topic, so they are left out as far as it is believed to be there."""

    def rows(array: Array, index: Array) -> Array:
        return array if len(array) == 1 else take(array, index)

    # The middle term of a bundle's rising factorial stands for each of its terms.
    size, frequency = units.bundle_size[:, None], take(bags.frequency, units.bundle_word)[:, None]
    mass = take(masses.words, units.bundle_word)
    without = jnp.maximum(mass - size, rows(priors.words, units.bundle_word))
    both = jnp.concatenate([mass, without], axis=1)
    logs = flatwise(jnp.log, jnp.where(both > 0, both + (size - 1) / 2, _TINY) / frequency)
    outside, inside = jnp.split(units.by_unit @ logs, 2, axis=1)
    totals, lengths = _totals(bags, masses.words), units.lengths
    evidence = outside + beliefs * (inside - outside)
    for field, total in enumerate(totals):
        length = lengths[:, field, None]
        evidence -= length * (jnp.log(total) + (0.5 - beliefs) * length / (total + length))

    length = lengths.sum(axis=1, keepdims=True)
    temperature, is_real = jnp.maximum(length / max_length, 1), length > 0
    shares = take(masses.documents, units.document)
    shares = jnp.where(shares > 0, jnp.maximum(shares - beliefs, rows(priors.documents, units.document)), 0)
    evidence = jnp.where(shares > 0, evidence / temperature, -1e30)
    evidence, shares = lax.optimization_barrier((evidence, shares))
    peak = evidence.max(axis=1, keepdims=True)
    weights = shares * flatwise(jnp.exp, evidence - peak)
    total = jnp.maximum(weights.sum(axis=1, keepdims=True), _TINY)
    likelihood = temperature * (peak + jnp.log(total / jnp.maximum(shares.sum(axis=1, keepdims=True), _TINY)))
    beliefs = lax.optimization_barrier(weights * (is_real / total))
    counts = Counts(
        add_at(jnp.zeros_like(masses.documents), units.document, beliefs), units.by_word @ beliefs
    )
    return jnp.where(is_real, likelihood, 0).sum(), counts, beliefs


def merge_costs(shares: Array, words: Array, sizes: Array, pairs: Array) -> Array:
    """For each of (pair, 2) topics, the log-likelihood a token that merging them would lose.

    `shares` and `words` are (topic, sampled token). The first-order term is 0 over all tokens but noisy in a sample,
    so it is left out.
    """
    totals = jnp.maximum((shares * words).sum(axis=0), _TINY)

    def cost(pair: Array) -> Array:
        first, second = pair
        weight = sizes[first] / (sizes[first] + sizes[second])
        change = (words[first] - words[second]) * (weight * shares[second] - (1 - weight) * shares[first])
        change = jnp.maximum(change / totals, -0.99)
        return (change - jnp.log(1 + change)).mean()

    return lax.map(cost, pairs)

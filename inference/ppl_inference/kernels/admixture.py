"""EM passes for a mixture of topics over bags of words: what the search runs.

A *document* has shares of the topics. Its loose tokens each take a topic of their own, as in LDA, and each of its
*units*, such as a message, takes one topic for all its words. One table holds the counts, with a row for each document
and each word. Every array is padded, and the loops run over the real entries alone, so that one compiled pass serves
all corpora of about one size.
"""

from typing import Any, NamedTuple

import jax.numpy as jnp
from jax import Array, lax

from ppl_inference.kernels import native
from ppl_inference.kernels.chunks import add_at, flatwise, pairwise_sum, take
from ppl_inference.kernels.sparse import sum_rows
from ppl_inference.runtime import hardware

# Over-relaxation and momentum, applied to the log counts. Together they save two passes in three.
OVERSHOOT, MOMENTUM = 0.5, 0.9
# With units, which jump between topics, those rates oscillate.
_UNIT_RATES = (0.0, 0.7)
_TINY = 1e-30


class Rows(NamedTuple):
    """A sparse matrix in compressed rows."""

    columns: Any
    weights: Any
    starts: Any

    def __matmul__(self, table: Array) -> Array:
        return sum_rows(table, self.columns, self.weights, self.starts)


class Tiles(NamedTuple):
    """The counts of common words in long documents, which dense products handle many times as fast."""

    counts: Any  # (tile, document, word)
    blocks: Any  # (tile, 2): the blocks of the table's rows that hold its documents and its words
    size: Any


class Tokens(NamedTuple):
    """The counts of (document, word) pairs. Those outside the tiles are in blocks that each belong to one document."""

    tiles: Tiles
    documents: Any  # (step, block)
    words: Any  # (step, entry)
    counts: Any  # (step, entry)
    num_steps: Any


class Units(NamedTuple):
    """The counts of (unit, word) pairs. A *bundle* is a word with the number of times that one unit has it."""

    document: Any
    lengths: Any  # (unit, field)
    by_unit: Rows  # over bundles
    by_word: Rows
    bundle_word: Any
    bundle_size: Any


class Bags(NamedTuple):
    """Each topic has a distribution over the words of each field. Documents and words are named by their rows."""

    field: Any  # (row, field): 1 where a word belongs
    frequency: Any  # of each word within its field, and 0 in every other row
    tokens: Tokens | None
    units: Units | None


class Counts(NamedTuple):
    """Arrays with a column for each topic. As priors, they may have a single row."""

    documents: Any
    words: Any


class Point(NamedTuple):
    """Where a run stands."""

    counts: Any  # from the last pass
    ahead: Any  # those counts, carried on by momentum, from which the next pass starts
    beliefs: Any  # (unit, topic), or None


class Heat(NamedTuple):
    """What smooths the objective, so that it has fewer optima."""

    # A token's topics are weighed by their probabilities to this power (Ueda and Nakano 1998). Their sizes make up
    # the rest, or heat would reward splitting a large topic into copies.
    power: Any = 1.0
    # A unit with more words than this weighs as one of this many.
    max_length: Any = float("inf")


class Effort(NamedTuple):
    passes: Any
    is_fresh: Any  # whether the first pass has no momentum to follow
    heat: Heat


def run(bags: Bags, start: Point, priors: Array, effort: Effort) -> tuple[Array, Point]:
    """Raise the log-likelihood plus the sum of prior x log table, and give its value as of the last pass.

    A cell whose prior is 0 is ruled out, as are all the cells of padding.
    """
    overshoot, momentum = (OVERSHOOT, MOMENTUM) if bags.units is None else _UNIT_RATES
    floor = jnp.maximum(priors, _TINY)
    ones = lax.optimization_barrier(jnp.ones(len(floor), floor.dtype))  # XLA's own sums are not vectorised

    def step(number: Array, state: Any) -> Any:
        _, before, last, beliefs = state
        is_judged = number == effort.passes - 1
        objective, mass, counts, beliefs = _expect(bags, before, priors, beliefs, effort.heat, is_judged)
        result = flatwise(jnp.log, counts + floor)
        gradient, travel = result - before, result - last
        # Momentum stops once it points downhill (O'Donoghue and Candes 2015).
        goes_on = ((ones @ (mass * gradient * travel)).sum() > 0) & ((number > 0) | ~effort.is_fresh)
        ahead = jnp.maximum(result + goes_on * (overshoot * gradient + momentum * travel), log_floor)
        return objective, ahead, result, beliefs

    log_floor, ahead, last = (flatwise(jnp.log, floor + more) for more in (0, start.ahead, start.counts))
    state = (jnp.zeros((), floor.dtype), ahead, last, start.beliefs)
    objective, ahead, last, beliefs = lax.fori_loop(0, effort.passes, step, state)
    counts, ahead = (
        jnp.where(priors > 0, jnp.maximum(jnp.exp(logs) - priors, 0), 0) for logs in (last, ahead)
    )
    return objective, Point(counts, ahead, beliefs)


def _totals(bags: Bags, mass: Array) -> Array:
    """(field, topic)."""
    precision = None if hardware.current().is_cpu else "highest"  # a CPU has it unasked, and is faster so
    return jnp.maximum(jnp.matmul(bags.field.T, mass, precision=precision), _TINY)


def _log_tables(bags: Bags, logs: Array, mass: Array, totals: Array) -> Array:
    """The logs of a document's shares of the topics, or of the topics' probabilities of a word."""
    is_word = bags.frequency > 0
    of_documents = flatwise(jnp.log, jnp.where(is_word, 1, jnp.maximum(mass.sum(axis=1), _TINY)))
    of_words = sum(bags.field[:, field, None] * total for field, total in enumerate(jnp.log(totals)))
    return logs - of_documents[:, None] - of_words


def _expect(
    bags: Bags, logs: Array, priors: Array, beliefs: Any, heat: Heat, is_judged: Array
) -> tuple[Array, Array, Array, Any]:
    """The objective, over the word frequencies' own; the masses with these logs; the expected counts; the beliefs."""
    mass = jnp.where(priors > 0, flatwise(jnp.exp, logs), 0)
    totals = _totals(bags, mass)
    tables = lax.optimization_barrier(_log_tables(bags, logs, mass, totals))
    log_prior = lax.cond(
        is_judged, lambda: (priors * tables).sum(axis=0).sum(), lambda: jnp.zeros((), mass.dtype)
    )
    likelihood, counts = jnp.zeros((), mass.dtype), jnp.zeros_like(mass)
    if bags.tokens is not None:
        sizes = totals.sum(axis=0)
        lifts = tables - flatwise(jnp.log, jnp.where(bags.frequency > 0, bags.frequency, 1))[:, None]
        rows = heat.power * lifts + (1 - heat.power) / 2 * jnp.log(sizes / sizes.sum())
        rows = flatwise(jnp.exp, jnp.where(priors > 0, rows, -jnp.inf))
        likelihood, counts = _scattered_counts(bags.tokens, rows, rows * _tile_sums(bags.tokens.tiles, rows))
        likelihood = (likelihood + _tile_likelihood(bags.tokens.tiles, rows, is_judged)) / heat.power
    if bags.units is not None:
        more, added, beliefs = _expect_units(bags, bags.units, mass, priors, beliefs, heat.max_length)
        likelihood, counts = likelihood + more, counts + added
    return likelihood + log_prior, mass, counts, beliefs


def _scattered_counts(tokens: Tokens, rows: Array, counts: Array) -> tuple[Array, Array]:
    """The log-likelihood of the pairs outside the tiles, and `counts` with theirs added."""

    @native.fused
    def expected_in(step: Array) -> tuple[Array, ...]:
        documents, words = (native.unsigned(native.at(column, step)) for column in tokens[1:3])
        count = native.at(tokens.counts, step)
        lifts = take(rows, words).reshape(len(documents), -1, rows.shape[1])
        blocks = lax.optimization_barrier(native.vectorised(lifts * take(rows, documents)[:, None]))
        product = blocks.reshape(len(words), -1)
        totals = lax.optimization_barrier(jnp.maximum(native.row_sums(product), 1e-20))
        scale = lax.optimization_barrier(count / totals)
        # Added one by one, each of a block's entries would wait for the one before to be stored.
        scales = scale.reshape(len(blocks), -1, 1)
        by_block = pairwise_sum([blocks[:, entry] * scales[:, entry] for entry in range(blocks.shape[1])])
        return documents, by_block, words, product, scale, (jnp.log(totals) * count).sum()

    def visit(step: Array, state: tuple[Array, Array]) -> tuple[Array, Array]:
        documents, by_block, words, product, scale, likelihood = expected_in(step)
        (counts,) = native.add_rows([state[1]], [words], product, scale)
        (counts,) = native.add_rows([counts], [documents], by_block)
        return native.put(state[0], step, likelihood), counts

    start = (jnp.zeros(len(tokens.words), rows.dtype), counts)
    likelihoods, counts = native.fused(lambda start: lax.fori_loop(0, tokens.num_steps, visit, start))(start)
    return likelihoods.sum(), counts


def _tile(tiles: Tiles, rows: Array, number: Array) -> tuple[Array, Array, Array, Array]:
    """Its counts, its documents' rows, its words' rows, and each pair's total."""
    blocks = rows.reshape(-1, tiles.counts.shape[1], rows.shape[1])
    shares, lifts = (blocks[tiles.blocks[number, side]] for side in range(2))
    totals = shares @ lifts.T
    return tiles.counts[number].astype(rows.dtype), shares, lifts, jnp.maximum(totals, 1e-20)


def _tile_sums(tiles: Tiles, rows: Array) -> Array:
    """Times the rows, these are the tiles' expected counts."""

    def one_tile(number: Array, sums: Array) -> Array:
        counts, shares, lifts, totals = _tile(tiles, rows, number)
        ratios = lax.optimization_barrier(counts / totals)
        # Only a CPU has tiles. Asking for a precision, which it does not need, makes these twenty times as slow.
        parts = [ratios @ lifts, ratios.T @ shares]
        return add_at(sums, tiles.blocks[number], jnp.stack(lax.optimization_barrier(parts)))

    blocks = jnp.zeros_like(rows).reshape(-1, tiles.counts.shape[1], rows.shape[1])
    return lax.fori_loop(0, tiles.size, one_tile, blocks).reshape(rows.shape)


def _tile_likelihood(tiles: Tiles, rows: Array, is_judged: Array) -> Array:
    """The logs cost as much as the rest of a tile's pass, so they are taken only when asked for."""

    def one_tile(number: Array, sums: Array) -> Array:
        counts, _, _, totals = _tile(tiles, rows, number)
        return sums + counts * jnp.log(totals)

    sums = lax.fori_loop(0, tiles.size * is_judged, one_tile, jnp.zeros(tiles.counts.shape[1:], rows.dtype))
    return sums.sum(axis=0).sum()


def _expect_units(
    bags: Bags, units: Units, mass: Array, priors: Array, beliefs: Array, max_length: Array
) -> tuple[Array, Array, Array]:
    """A unit's own words would pin it to its topic, so they are left out as far as it is believed to be there."""
    # The middle term of a bundle's rising factorial stands for each of its terms.
    size, frequency = units.bundle_size[:, None], take(bags.frequency, units.bundle_word)[:, None]
    of_word = take(mass, units.bundle_word)
    both = jnp.concatenate([of_word, jnp.maximum(of_word - size, take(priors, units.bundle_word))], axis=1)
    logs = flatwise(jnp.log, jnp.where(both > 0, both + (size - 1) / 2, _TINY) / frequency)
    outside, inside = jnp.split(units.by_unit @ logs, 2, axis=1)
    totals, lengths = _totals(bags, mass), units.lengths
    evidence = outside + beliefs * (inside - outside)
    for field, total in enumerate(totals):
        length = lengths[:, field, None]
        evidence -= length * (jnp.log(total) + (0.5 - beliefs) * length / (total + length))

    length = lengths.sum(axis=1, keepdims=True)
    temperature, is_real = jnp.maximum(length / max_length, 1), length > 0
    shares = jnp.maximum(take(mass, units.document) - beliefs, take(priors, units.document))
    evidence = jnp.where(shares > 0, evidence / temperature, -1e30)
    evidence, shares = lax.optimization_barrier((evidence, shares))
    peak = native.near_maximum(evidence)[:, None]
    weights = shares * flatwise(jnp.exp, evidence - peak)
    total = jnp.maximum(weights.sum(axis=1, keepdims=True), _TINY)
    likelihood = temperature * (peak + jnp.log(total / jnp.maximum(shares.sum(axis=1, keepdims=True), _TINY)))
    beliefs = lax.optimization_barrier(weights * (is_real / total))
    counts = add_at(units.by_word @ beliefs, units.document, beliefs)
    return jnp.where(is_real, likelihood, 0).sum(), counts, beliefs


def merge_costs(shares: Array, words: Array, sizes: Array, pairs: Array, size: Array) -> Array:
    """For the first `size` of (pair, 2) topics, what merging them would lose a token, beyond the first order.

    `shares` and `words` are (topic, sampled token). The first-order term would be noisy in a sample.
    """
    totals = jnp.maximum((shares * words).sum(axis=0), _TINY)

    def with_cost(number: Array, costs: Array) -> Array:
        first, second = pairs[number]
        weight = sizes[first] / (sizes[first] + sizes[second])
        change = (words[first] - words[second]) * (weight * shares[second] - (1 - weight) * shares[first])
        change = jnp.maximum(change / totals, -0.99)
        return costs.at[number].set((change - jnp.log(1 + change)).mean())

    return lax.fori_loop(0, size, with_cost, jnp.zeros(len(pairs), totals.dtype))

"""The tree kernels: an EM step against NumPy/SciPy, chains against hmmlearn and dynamax, extreme shapes."""

import argparse
import time
from collections.abc import Callable, Sequence
from functools import partial
from importlib.util import find_spec
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax.experimental.sparse import BCSR
from scipy import sparse

from benchmarks import tree_baselines
from ppl_inference.declare.markov_tree import MarkovTree
from ppl_inference.kernels.tree import forest, passes
from ppl_models.corpus import Corpus

PRIOR = 0.1
TOLERANCE = 0.002
EM_TARGET, CHAIN_TARGET, SHAPE_SECONDS = 4, 2, 5


class Tables(NamedTuple):
    initial: Any
    transition: Any
    words: Any  # (word, state)


class Timing(NamedTuple):
    first: float  # includes compiling
    best: float
    result: Any


def main(argv: Sequence[str] | None = None) -> int:
    """Returns 1 if any two implementations disagree. A missed speed target is printed, and is no error."""
    parser = argparse.ArgumentParser(prog="python -m benchmarks tree", description=__doc__)
    parser.add_argument("file", nargs="?", help="conversations for the EM step (default: a simulated forum)")
    parser.add_argument("--only", choices=["em", "chains", "shapes"], help="run one part")
    parser.add_argument("--topics", type=int, default=30, help="number of states (default: 30)")
    parser.add_argument("--repeats", type=int, default=7, help="runs after the first (default: 7)")
    parser.add_argument("--scale", type=float, default=1.0, help="multiplies simulated sizes (default: 1)")
    args = parser.parse_args(argv)
    if min(args.topics, args.repeats) < 1 or not args.scale >= 0.001:
        parser.error("--topics and --repeats must be at least 1, and --scale at least 0.001")

    size, errors = round(100_000 * args.scale), []
    if args.only in (None, "em"):
        parents, counts = read_forum(args.file) if args.file else simulate_forum(round(1.3 * size))
        errors += compare_em(parents, counts, args.topics, args.repeats)
    if args.only in (None, "chains"):
        for num_chains in (1, max(1, size // 100)):
            errors += compare_chains(num_chains, size // num_chains, args.topics, args.repeats)
    if args.only in (None, "shapes"):
        errors += check_shapes(size, args.topics)
    if all(error <= TOLERANCE for error in errors):
        return 0
    print(f"WRONG: results differ by more than {TOLERANCE}.")
    return 1


def read_forum(path: str) -> tuple[np.ndarray, sparse.csr_array]:
    corpus = Corpus.from_messages(path, preset="topic-flow")
    parents, words = corpus.messages.parent, corpus.words
    return parents, _count_words(words.message, words.id, (len(parents), words.vocab_size))


def simulate_forum(num_messages: int) -> tuple[np.ndarray, sparse.csr_array]:
    """Log-normal thread sizes and message lengths, Zipf's law for words, and replies to recent messages."""
    rng, vocab_size = np.random.default_rng(0), 6000
    ends = np.cumsum(4 + rng.lognormal(1.8, 1.3, num_messages).astype(int))
    node = np.arange(num_messages)
    post = np.append(0, ends)[np.searchsorted(ends, node, side="right")]
    earlier = np.maximum(post, node - rng.geometric(0.5, num_messages))
    parents = np.where(node == post, -1, np.where(rng.random(num_messages) < 0.45, post, earlier))
    message = np.repeat(node, rng.lognormal(2.5, 1.0, num_messages).astype(int))
    frequency = 1 / (10 + np.arange(vocab_size))
    word = rng.choice(vocab_size, len(message), p=frequency / frequency.sum())
    return parents, _count_words(message, word, (num_messages, vocab_size))


def compare_em(parents: np.ndarray, counts: sparse.csr_array, num_states: int, repeats: int) -> list[float]:
    """A step takes three tables to the evidence and three new tables. Both sides prepare the forest once."""
    rng = np.random.default_rng(0)
    words = (counts.sum(axis=0)[:, None] + PRIOR) * rng.gamma(2, size=(counts.shape[1], num_states))
    start = Tables(*_random_tables(rng, num_states), (words / words.sum(axis=0)).astype(np.float32))
    schedule, levels = forest.schedule(parents), tree_baselines.by_depth(parents)
    ours_data = [BCSR.from_scipy_sparse(matrix) for matrix in (counts, counts.T.tocsr())]
    by_level = counts[levels.order]

    @jax.jit
    def ours(schedule: forest.Schedule, by_message: BCSR, by_word: BCSR, tables: Tables) -> Any:
        log_initial, log_transition, log_words = map(jnp.log, tables)
        likelihood = _sparse_product(by_message, log_words)
        result = passes.posterior(schedule, log_initial[None], log_transition[None], likelihood)
        word_counts = _sparse_product(by_word, result.marginals)
        totals = Tables(result.root_counts[0], result.transition_counts[0], word_counts)
        return result.log_evidence, _maximise(totals)

    def theirs(by_word: Any) -> Any:
        likelihood = by_level @ np.log(start.words)
        evidence, marginals, roots, pairs = tree_baselines.posterior(levels, *start[:2], likelihood)
        return evidence, _maximise(Tables(roots, pairs, by_word @ marginals))

    kernel, by_row, by_column = _race(
        repeats,
        partial(ours, schedule, *ours_data, start),
        partial(theirs, by_level.T.tocsr()),
        partial(theirs, by_level.T),
    )
    baseline = min(by_row, by_column, key=lambda timing: timing.best)  # SciPy gets its better layout
    (evidence, tables), (expected_evidence, expected) = kernel.result, baseline.result
    error = np.max([abs(evidence / expected_evidence - 1), *map(_distance, tables, expected)])
    print(
        f"EM step: {len(parents):,} messages, {(parents < 0).sum():,} threads, depth {len(levels.replies)}, "
        f"{int(counts.sum()):,} tokens, {counts.shape[1]:,} words, K={num_states}"
    )
    _print_ours(kernel)
    _print_rival("NumPy/SciPy", baseline, kernel, EM_TARGET, error)
    return [error]


def compare_chains(num_chains: int, length: int, num_states: int, repeats: int) -> list[float]:
    """From log-likelihoods to the evidence, marginals and transition counts, as NumPy arrays."""
    rng, node = np.random.default_rng(0), np.arange(num_chains * length)
    initial, transition = _random_tables(rng, num_states)
    likelihood = 2 * rng.standard_normal((len(node), num_states), np.float32)
    model = MarkovTree(initial, transition, np.where(node % length == 0, -1, node - 1))
    chains = likelihood.reshape(num_chains, length, num_states)
    rivals = {"hmmlearn": _hmmlearn, "dynamax": _dynamax}
    installed = [name for name in rivals if find_spec(name)]
    ours, *others = _race(
        repeats,
        partial(model.posterior, likelihood),
        *(rivals[name](initial, transition, chains) for name in installed),
    )
    print(f"Posterior: {num_chains:,} x a chain of {length:,}, K={num_states}")
    _print_ours(ours)
    errors = []
    for name, timing in zip(installed, others):
        errors.append(_distance(ours.result.marginals, np.reshape(timing.result[1], likelihood.shape)))
        _print_rival(name, timing, ours, CHAIN_TARGET, errors[-1])
    for name in sorted(rivals.keys() - installed):
        print(f"  {name} is not installed")
    return errors


def check_shapes(size: int, num_states: int) -> list[float]:
    """One cold call in float32, checks, scheduling and compiling included, against float64."""
    rng, errors = np.random.default_rng(0), []
    initial, transition = _random_tables(rng, num_states)
    shapes = {"chain": np.arange(size) - 1, "star": np.minimum(np.arange(size), 1) - 1}
    shapes["singles"] = np.full(10 * size, -1)
    print(f"Shapes: K={num_states}")
    for name, parents in shapes.items():
        likelihood = 2 * rng.standard_normal((len(parents), num_states), np.float32)
        if name == "star":  # near-tied children keep the root uncertain, which is the hard case
            likelihood *= 0.005
        jax.clear_caches()
        (timing,) = _race(1, partial(MarkovTree(initial, transition, parents).posterior, likelihood))
        wide = [array.astype(np.float64) for array in (initial, transition, likelihood)]
        if name == "chain":
            expected = tree_baselines.chain_marginals(*wide)
        else:  # the nodes are already in order of depth
            expected = tree_baselines.posterior(tree_baselines.by_depth(parents), *wide)[1]
        errors.append(_distance(timing.result.marginals, expected))
        met = timing.first <= SHAPE_SECONDS and errors[-1] <= TOLERANCE
        print(
            f"  {name:8}{len(parents):>10,}  first call {timing.first:.2f} s, then {timing.best:.2f} s; "
            f"error {errors[-1]:.0e}; target {SHAPE_SECONDS} s and {TOLERANCE}: {_verdict(met)}"
        )
    return errors


def _hmmlearn(initial: np.ndarray, transition: np.ndarray, chains: np.ndarray) -> Callable[[], Any]:
    """Its E-step under `implementation="scaling"`, the faster of its two. It works in float64 only."""
    from hmmlearn import _hmmc as core

    initial, transition, chains = (array.astype(np.float64) for array in (initial, transition, chains))

    def one(chain: np.ndarray) -> tuple[float, np.ndarray, np.ndarray]:
        weights = np.exp(chain)
        evidence, forward, scales = core.forward_scaling(initial, transition, weights)
        backward = core.backward_scaling(initial, transition, weights, scales)
        marginals = forward * backward
        marginals /= marginals.sum(axis=1, keepdims=True)
        return evidence, marginals, core.compute_scaling_xi_sum(forward, transition, backward, weights)

    def run() -> Any:
        evidence, marginals, counts = zip(*(one(chain) for chain in chains))
        return sum(evidence), marginals, sum(counts)

    return run


def _dynamax(initial: np.ndarray, transition: np.ndarray, chains: np.ndarray) -> Callable[[], Any]:
    """The smoother of its E-step, jitted, and vectorised over the chains if there are several."""
    from dynamax.hidden_markov_model.inference import hmm_two_filter_smoother

    def one(initial: jax.Array, transition: jax.Array, chain: jax.Array) -> Any:
        result = hmm_two_filter_smoother(initial, transition, chain)
        return result.marginal_loglik, result.smoothed_probs, result.trans_probs

    if len(chains) == 1:
        return partial(jax.jit(one), initial, transition, chains[0])
    return partial(jax.jit(jax.vmap(one, (None, None, 0))), initial, transition, chains)


def _sparse_product(matrix: BCSR, dense: jax.Array) -> jax.Array:
    """JAX's product takes 11 ms with 32 columns and 27 ms with 30. SciPy's gains nothing from padding."""
    width = dense.shape[1]
    return (matrix @ jnp.pad(dense, ((0, 0), (0, -width % 8))))[:, :width]


def _count_words(message: np.ndarray, word: np.ndarray, shape: tuple[int, int]) -> sparse.csr_array:
    indices = message.astype(np.int32), word.astype(np.int32)
    return sparse.csr_array((np.ones(len(word), np.float32), indices), shape=shape)


def _random_tables(rng: np.random.Generator, num_states: int) -> tuple[np.ndarray, np.ndarray]:
    initial, *rows = rng.dirichlet(np.ones(num_states), 1 + num_states)
    return initial.astype(np.float32), (0.6 * np.eye(num_states) + 0.4 * np.array(rows)).astype(np.float32)


def _maximise(counts: Tables) -> Tables:
    smoothed = (table + PRIOR for table in counts)
    return Tables(*(table / table.sum(axis, keepdims=True) for table, axis in zip(smoothed, (0, 1, 0))))


def _race(repeats: int, *runners: Callable[[], Any]) -> list[Timing]:
    """Time the runners in turn, so that a noisy spell falls on all of them."""
    seconds, results = np.zeros((1 + repeats, len(runners))), [None] * len(runners)
    for lap in seconds:
        for index, run in enumerate(runners):
            start = time.perf_counter()
            results[index] = jax.device_get(run())
            lap[index] = time.perf_counter() - start
    return list(map(Timing, seconds[0], seconds[1:].min(axis=0), results))


def _distance(actual: np.ndarray, expected: np.ndarray) -> float:
    return float(np.abs(actual - expected).max())


def _print_ours(timing: Timing) -> None:
    print(f"  {'ppl-models':12}{1000 * timing.best:7.0f} ms  first call {timing.first:.2f} s")


def _print_rival(name: str, rival: Timing, ours: Timing, target: int, error: float) -> None:
    ratio = rival.best / ours.best
    print(
        f"  {name:12}{1000 * rival.best:7.0f} ms  first call {rival.first:.2f} s; differs by {error:.0e}; "
        f"ours is {ratio:.1f} times as fast; target {target}: {_verdict(ratio >= target)}"
    )


def _verdict(met: bool) -> str:
    return "met" if met else "MISSED"

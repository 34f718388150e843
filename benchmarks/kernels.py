"""Exact LDA sweeps and a tree's EM step on JAX's default device, and whether they agree with the CPU's.

Needs only JAX, NumPy and NumPyro: without installing, run `PYTHONPATH=inference python -m benchmarks kernels`.
"""

import argparse
import time
from collections.abc import Callable, Iterator

import jax
import jax.numpy as jnp
import numpy as np
import numpyro.distributions as dist
from numpyro import sample

from ppl_inference.compiler.trace import trace
from ppl_inference.declare.markov_tree import MarkovTree
from ppl_inference.sampling.plan import Directives, plan
from ppl_inference.updates.sweep import State, Sweep
from ppl_inference.variational.mean_field import MeanField

_WORDS, _TOKENS_A_DOCUMENT, _TOKENS_A_MESSAGE, _MESSAGES_A_THREAD = 20_000, 300, 20, 20
_REPEATS = 5

# Each item is one step done, with a way to ask for its log joint or objective.
type Steps = Iterator[Callable[[], float]]


def _table(name: str, prior: float, *shape: int) -> jax.Array:
    return sample(name, dist.Dirichlet(jnp.full(shape, prior)))


def _zipf(rng: np.random.Generator, size: int) -> np.ndarray:
    return (_WORDS ** rng.random(size, np.float32)).astype(np.int32) % _WORDS


def lda_sweeps(tokens: int, topics: int) -> Steps:
    """Each draws both tables and every token's topic, and counts them."""
    rng = np.random.default_rng(0)
    word, document = _zipf(rng, tokens), np.arange(tokens, dtype=np.int32) // _TOKENS_A_DOCUMENT

    def model() -> None:
        theta, beta = (
            _table("theta", 0.1, int(document[-1]) + 1, topics),
            _table("beta", 0.01, topics, _WORDS),
        )
        sample("w", dist.Categorical(beta[sample("z", dist.Categorical(theta[document]))]), obs=word)

    own, start = plan(trace(model), Directives()), rng.integers(topics, size=tokens, dtype=np.int32)
    work = Sweep(own.layout, State({"z": jax.device_put(start)}, {}, {}), np.array([1, 2], np.uint32))
    while True:
        work.begin(work.number + 1)
        own.run(work)
        jax.block_until_ready(work.counts(own.graph.tables))
        yield work.log_joint


def tree_steps(messages: int, topics: int) -> Steps:
    """Each goes from counts to tables, through both passes over the forest, to expected counts."""
    rng, number = np.random.default_rng(0), np.arange(messages)
    place = number % _MESSAGES_A_THREAD
    parents = np.where(place == 0, -1, number - 1 - (rng.random(messages) * place).astype(int))
    message = np.repeat(number.astype(np.int32), _TOKENS_A_MESSAGE)
    word = _zipf(rng, len(message))

    def model() -> None:
        z = sample("z", MarkovTree(_table("pi", 1.0, topics), _table("A", 1.0, topics, topics), parents))
        sample("w", dist.Categorical(_table("beta", 0.1, topics, _WORDS)[z[message]]), obs=word)

    field = MeanField(plan(trace(model), Directives()).graph)
    counts = {name: rng.standard_exponential(t.size, np.float32) for name, t in field.graph.tables.items()}
    while True:
        field.set_counts(counts)
        counts, scores = jax.block_until_ready(field.expect())
        yield lambda scores=scores: field.bound(scores)  # type: ignore[misc]


def _seconds(steps: Steps) -> float:
    """The median, after two steps that compile."""
    marks = [time.perf_counter() for _ in zip(range(_REPEATS + 2), steps)]
    return float(np.median(np.diff(marks[1:])))


def _difference(steps: Callable[[], Steps]) -> float:
    """Relative, between the default device and the CPU, after a few steps."""
    results = []
    for device in (jax.devices()[0], jax.devices("cpu")[0]):
        with jax.default_device(device):
            results.append([value() for _, value in zip(range(_REPEATS), steps())][-1])
    return abs(results[0] / results[1] - 1)


def main(argv: list[str]) -> int:
    parser = argparse.ArgumentParser(prog="python -m benchmarks kernels", description=__doc__)
    parser.add_argument("--tokens", type=int, default=50_000_000, metavar="N")
    parser.add_argument("--messages", type=int, default=1_300_000, metavar="N")
    args = parser.parse_args(argv)
    print(f"{jax.devices()[0].device_kind}, JAX {jax.__version__}", flush=True)
    for topics in (15, 100):
        rate = args.tokens / _seconds(lda_sweeps(args.tokens, topics))
        print(
            f"LDA, K={topics}, {args.tokens:,} tokens: {rate / 1e6:,.1f} million tokens a second", flush=True
        )
    print(
        f"tree EM, K=30, {args.messages:,} messages: {_seconds(tree_steps(args.messages, 30)) * 1e3:,.0f} ms"
    )
    if jax.default_backend() == "cpu":
        return 0
    lda, tree = _difference(lambda: lda_sweeps(90_000, 15)), _difference(lambda: tree_steps(4_000, 30))
    print(f"against the CPU, the log joint differs by {lda:.1e} and the EM objective by {tree:.1e}")
    return int(not (lda < 1e-2 and tree < 1e-4))

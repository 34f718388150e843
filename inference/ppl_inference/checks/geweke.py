"""A joint-distribution test of a sampler (Geweke 2004).

A draw of parameters and data from the model is an exact draw from the posterior of those data. Correct sweeps
keep it one, so no statistic of parameters and data may change in expectation. Replicates are independent and
paired, which spares any estimate of autocorrelation.
"""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from scipy import special

from ppl_inference.checks.simulate import simulate_sites
from ppl_inference.errors import refusal
from ppl_inference.graph import density
from ppl_inference.graph.factor_graph import Summary, Table
from ppl_inference.graph.families.dirichlet import as_rows
from ppl_inference.graph.sites import Part, Trace
from ppl_inference.kernels import streams
from ppl_inference.sampling.plan import Directives, Plan, plan
from ppl_inference.updates.sweep import State, Sweep

# The chance that a correct sampler fails.
_FALSE_ALARM = 1e-4
_TUNING_SWEEPS = 20
# A sweep in which the steps that only run now and then do run.
_ALL_STEPS = 2**10 - 1


@dataclass(frozen=True)
class Check:
    """`z` gives each statistic's mean change in standard errors. `frozen` lists sites that never moved."""

    z: Mapping[str, float]
    limit: float
    frozen: tuple[str, ...]

    @property
    def passed(self) -> bool:
        return not self.frozen and all(abs(z) <= self.limit for z in self.z.values())

    def __bool__(self) -> bool:
        return self.passed

    def __str__(self) -> str:
        worst = max(self.z, key=lambda name: abs(self.z[name]))
        frozen = f"; {', '.join(self.frozen)} never moved" if self.frozen else ""
        return (
            f"{'passed' if self.passed else 'FAILED'}: of {len(self.z)} statistics, {worst!r} changed most, "
            f"by {self.z[worst]:.1f} standard errors (limit {self.limit:.1f}){frozen}"
        )


def check_sampler(
    trace: Trace, directives: Directives, replicates: int = 300, sweeps: int = 3, seed: int = 0
) -> Check:
    for name, site in trace.sites.items():
        if site.is_param or name in directives.maximize or Part.SCALE in site.parts:
            raise refusal(
                name,
                "is maximised or weighted, so there is no joint distribution to test",
                "Sample it plainly",
            )
    rng = np.random.default_rng(seed)
    # Tuned on data of its own, since tuning that had seen the state would bias the sweep.
    derived, work = _replicate(trace, directives, rng, {})
    for number in range(_TUNING_SWEEPS if derived.graph.continuous else 0):
        work.begin(number, adapt=True)
        derived.run(work)
    tuning = work.tuning

    changes = []
    for _ in range(replicates):
        derived, work = _replicate(trace, directives, rng, tuning)
        before = _statistics(work)
        for number in range(sweeps):
            work.begin(_ALL_STEPS + number)
            derived.run(work)
        after = _statistics(work)
        changes.append([after[name] - value for name, value in before.items()])
    table = np.array(changes)
    error = table.std(axis=0) / np.sqrt(replicates)
    z = np.nan_to_num(table.mean(axis=0) / np.maximum(error, 1e-7), nan=np.inf)
    graph = derived.graph
    movable = [*graph.continuous, *(name for name, latent in graph.latents.items() if latent.num_values > 1)]
    frozen = tuple(name for name in movable if not error[list(before).index(f"mean of {name}")] > 0)
    return Check(dict(zip(before, z.tolist())), float(-special.ndtri(_FALSE_ALARM / 2 / len(z))), frozen)


def _replicate(
    trace: Trace, directives: Directives, rng: np.random.Generator, tuning: Any
) -> tuple[Plan, Sweep]:
    values = simulate_sites(trace, rng)
    derived = plan(trace, directives, data={name: values[name] for name in trace.observations})
    graph, other_key = derived.graph, jax.random.key(int(rng.integers(2**31)))
    latents = {name: values[name].ravel().astype(np.int32) for name in graph.latents}
    positions = {
        n: density.unconstrain(other_key, s, jnp.asarray(values[n]), values)
        for n, s in graph.continuous.items()
    }
    work = Sweep(derived.layout, State(jax.device_put(latents), positions, tuning), streams.root(rng))
    with np.errstate(divide="ignore"):
        work.set_logs({n: np.log(as_rows(t, values[n])).ravel() for n, t in graph.tables.items()})
    return derived, work


def _statistics(work: Sweep) -> dict[str, float]:
    """Bounded or tamed, so that their means are close to normal."""
    graph = work.graph
    found: dict[str, float] = {}
    for name, value in {**work.latents, **work.positions}.items():
        array = np.arcsinh(np.asarray(value, float)).ravel()
        found |= {
            f"mean of {name}": array.mean(),
            f"square of {name}": (array**2).mean(),
            f"first of {name}": array[0],
        }
    counts, logs = jax.device_get((work.counts(graph.sources), work.logs(graph.sources)))
    for name, source in graph.sources.items():
        if not isinstance(source, Summary):
            found[f"fit of {name}"] = (counts[name] * np.clip(logs[name], -8, 8)).sum()
        if isinstance(source, Table):
            found |= {
                f"square of {name}": np.exp(2 * logs[name]).mean(),
                f"first of {name}": np.exp(logs[name][0]),
            }
        found[f"clumping of {name}"] = special.gammaln(counts[name] + 1.0).sum()
    return found | {"log joint": np.arcsinh(work.log_joint() / 100)}

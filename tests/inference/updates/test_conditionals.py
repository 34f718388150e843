"""The density that a continuous site's kernel is given, against NumPyro's own."""

import jax
import jax.numpy as jnp
import numpy as np
import numpyro.distributions as dist
import pytest
from numpyro import sample
from numpyro.infer.util import log_density

from ppl_inference.compiler import recording
from ppl_inference.compiler.trace import trace
from ppl_inference.graph import expression
from ppl_inference.sampling.plan import Directives, plan
from ppl_inference.updates.continuous import Hamiltonian, _arguments
from ppl_inference.updates.sweep import State, Sweep

OWNER = np.array([0, 0, 1, 3, 3, 2, 1])


def model(size):
    mu = sample("mu", dist.Cauchy(0, 2).expand([size]))
    z = sample("z", dist.Categorical(jnp.full(size, 1 / size)).expand([2, 2])).ravel()
    s = sample("s", dist.Bernoulli(0.3).expand([7]))
    sample("y", dist.Normal(mu[z[OWNER]], 1.0 + s).mask(np.arange(7) != 2), obs=np.arange(7.0))


@pytest.mark.parametrize("size", [3, 40])
def test_an_outcome_counts_at_the_current_values_of_its_latents(size):
    own, rng = plan(trace(model, (size,)), Directives()), np.random.default_rng(0)
    (update,) = (update for update in own.updates if isinstance(update, Hamiltonian))
    latents = {"z": rng.integers(size, size=(2, 2)), "s": rng.integers(2, size=7)}
    flat = {name: jnp.ravel(value) for name, value in latents.items()}
    gaps = []
    for mu in rng.normal(size=(3, size)):
        block, *arguments = _arguments(
            update._forms[0], Sweep(own.layout, State(flat, {"mu": jnp.array(mu)}, {}), None)
        )
        truth = log_density(model, (size,), {}, latents | {"mu": jnp.array(mu)})[0]
        gaps.append(block.log_density(*arguments).sum() - truth)
    assert np.ptp(gaps) < 1e-3


def test_a_sparse_dirichlet_that_underflows_keeps_a_finite_density():
    def mixed():
        beta = sample("beta", dist.Dirichlet(jnp.full(3, 0.01)))
        sample("w", dist.Categorical(0.9 * beta + 0.1 / 3), obs=0)

    state = State({}, {"beta": jnp.array([0.0, -200.0, -1.0])}, {})
    assert np.isfinite(Sweep(plan(trace(mixed), Directives()).layout, state, None).log_joint())


def test_the_order_of_parameters_does_not_change_the_compiled_program():
    def both():
        x = recording.placeholder("x", (), float)
        return [jnp.exp(x), jnp.sin(x)]

    def steps(nodes):
        program = jax.make_jaxpr(lambda x: expression.evaluate(nodes, {"x": x}))(1.0)
        return [equation.primitive for equation in program.eqns]

    nodes = recording.record(both)
    assert steps(nodes) == steps(nodes[::-1])

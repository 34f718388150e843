"""The factor graph against NumPyro's `log_density`, however a lookup is spelled; and what is refused."""

import jax
import jax.numpy as jnp
import numpy as np
import numpyro
import numpyro.distributions as dist
import pytest
from numpyro import handlers, plate, sample
from numpyro.infer.util import log_density
from numpyro.ops.indexing import Vindex

from ppl_inference.checks.explain import explain_plan
from ppl_inference.checks.simulate import simulate_sites
from ppl_inference.compiler.build import build
from ppl_inference.compiler.trace import trace
from ppl_inference.declare.markov_tree import MarkovTree
from ppl_inference.errors import ModelError
from ppl_inference.graph import sources
from ppl_inference.graph.families.dirichlet import as_rows
from ppl_inference.sampling.plan import Directives, plan
from tests.inference.tiny import DOC, WORD, table

SIDE = np.array([1, 0, 1, 1, 0])
FIXED = np.array([[0.2, 0.3, 0.5], [0.7, 0.2, 0.1], [0.1, 0.1, 0.8]], np.float32)

SPELLINGS = {
    "index": lambda b, s, z, x: dist.Categorical(b[z]),
    "logits": lambda b, s, z, x: dist.Categorical(logits=jnp.log(b[z])),
    "log first": lambda b, s, z, x: dist.Categorical(logits=jnp.log(b)[z, :]),
    "take": lambda b, s, z, x: dist.Categorical(jnp.take(b, z, axis=0)),
    "take along": lambda b, s, z, x: dist.Categorical(
        jnp.take_along_axis(s[SIDE], z[:, None, None], 1)[:, 0]
    ),
    "narrow": lambda b, s, z, x: dist.Categorical(
        jnp.take(jnp.tile(FIXED, (40, 1)), (SIDE * 100).astype(np.int8), axis=0)
    ),
    "vindex": lambda b, s, z, x: dist.Categorical(Vindex(s)[SIDE, z, :]),
    "vmap": lambda b, s, z, x: dist.Categorical(jax.vmap(lambda k, side: s[side][k])(z, SIDE)),
    "jit": lambda b, s, z, x: dist.Categorical(jax.jit(lambda t, k: t[k])(b, z)),
    "slice first": lambda b, s, z, x: dist.Categorical(s[-1][z]),
    "two latents": lambda b, s, z, x: dist.Categorical(s[x, z]),
    "flattened": lambda b, s, z, x: dist.Categorical(s.reshape(6, 3)[3 * x + z]),
    "swapped axes": lambda b, s, z, x: dist.Categorical(jnp.swapaxes(s, 0, 1)[z, SIDE]),
    "reversed": lambda b, s, z, x: dist.Categorical(b[2 - z]),
    "negative": lambda b, s, z, x: dist.Categorical(b[z - 1]),
    "mapped": lambda b, s, z, x: dist.Categorical(b[jnp.array([1, 1, 0])[z]]),
    "modulo": lambda b, s, z, x: dist.Categorical(b[(z + SIDE) % 3]),
    "product": lambda b, s, z, x: dist.Categorical(b[z * x]),
    "permuted elements": lambda b, s, z, x: dist.Categorical(b[z[np.array([4, 4, 0, 2, 1])]]),
    "where latent": lambda b, s, z, x: dist.Categorical(jnp.where(x[:, None], b[z], s[0, 1])),
    "where data": lambda b, s, z, x: dist.Categorical(jnp.where(SIDE[:, None] > 0, b[z], s[x, 0])),
    "where own": lambda b, s, z, x: dist.Categorical(jnp.where((z == 0)[:, None], FIXED[0], b[z])),
    "where both": lambda b, s, z, x: dist.Categorical(
        jnp.where(((x == 1) & (z > 0))[:, None], b[z], FIXED[1])
    ),
    "where index": lambda b, s, z, x: dist.Categorical(b[jnp.where(x == 1, z, 2)]),
    "concatenated": lambda b, s, z, x: dist.Categorical(jnp.concatenate([b, s[0]])[z + 3 * x]),
    "stacked": lambda b, s, z, x: dist.Categorical(jnp.stack([b, s[1]])[x, z]),
    "constant": lambda b, s, z, x: dist.Categorical(jnp.asarray(FIXED.T).T[z]),
    "masked": lambda b, s, z, x: dist.Categorical(b[z]).mask((SIDE > 0) & (x == 0)),
    "to_event": lambda b, s, z, x: dist.Categorical(b[z]).to_event(1),
    "one element": lambda b, s, z, x: dist.Categorical(b[z[0]]).expand([5]),
}
NOT_CONJUGATE = {
    "blend": lambda b, s, z, x: dist.Categorical(0.3 * b[z] + 0.7 * s[0, 0]),
    "one hot": lambda b, s, z, x: dist.Categorical(jax.nn.one_hot(z, 3) @ b),
    "columns": lambda b, s, z, x: dist.Categorical(logits=jnp.log(b.T[z])),
    "reversed row": lambda b, s, z, x: dist.Categorical(b[z][:, ::-1]),
    "tempered": lambda b, s, z, x: dist.Categorical(logits=2 * jnp.log(b)[z]),
    "poisson": lambda b, s, z, x: dist.Poisson(b[z, 0] + x),
}


def spelled(emission):
    def model():
        b, s, theta = table("b", 3, 3), table("s", 2, 3, 3), table("theta", 2, 3)
        z = sample("z", dist.Categorical(theta[DOC]))
        x = sample("x", dist.Bernoulli(0.4).expand([5]))
        sample("w", emission(b, s, z, x), obs=WORD)

    return model


def by_factors(graph, values):
    values = {**values, **graph.data}
    total = graph.log_constant + sum(np.sum(s.log_prob(values, values[s.name])) for s in graph.direct)
    total += sum(np.sum(t.site.log_prob(values, values[name])) for name, t in graph.tables.items())
    for factor in graph.factors:
        source, cell, counted = graph.sources[factor.source], factor.offset, True
        for term in factor.terms:
            value = values[term.latent].ravel()[term.element]
            cell, counted = cell + term.step[value], counted & (term.allowed is None or term.allowed[value])
        is_table = source.name in graph.tables
        logs = (
            np.log(as_rows(source, values[source.name])).ravel()
            if is_table
            else sources.host_logs(source, values)
        )
        total += np.where(counted, logs[cell], 0).sum()
    return total


def assert_same_density(model, rounds=4):
    traced = trace(model)
    graph = plan(traced, Directives()).graph
    declared = jax.jit(lambda values: log_density(model, (), {}, values)[0])
    for seed in range(rounds):
        values = {
            n: v
            for n, v in simulate_sites(traced, np.random.default_rng(seed)).items()
            if n not in graph.data
        }
        assert by_factors(graph, values) == pytest.approx(float(declared(values)), rel=1e-4, abs=1e-3)
    return graph


@pytest.mark.parametrize("name", SPELLINGS)
def test_a_lookup_is_conjugate_however_it_is_spelled(name):
    assert not assert_same_density(spelled(SPELLINGS[name])).continuous


@pytest.mark.parametrize("name", NOT_CONJUGATE)
def test_a_table_that_is_computed_with_is_not_taken_for_conjugate(name):
    assert "b" in assert_same_density(spelled(NOT_CONJUGATE[name]), rounds=1).continuous


ARITHMETIC = {
    "shifted": (lambda b, s, z, x: dist.Categorical(logits=FIXED[0] + b[z]), (3, 3)),
    "softmax": (lambda b, s, z, x: dist.Categorical(jax.nn.softmax(FIXED[0] + 2 * b[z])), (3, 3)),
    "log softmax": (lambda b, s, z, x: dist.Categorical(logits=jax.nn.log_softmax(b[z] - s[1, 2])), (3, 3)),
    "normalised": (
        lambda b, s, z, x: dist.Categorical((p := b[z] * s[x, 0]) / p.sum(1, keepdims=True)),
        (3, 2, 3),
    ),
    "interaction": (lambda b, s, z, x: dist.Categorical(logits=b[z] + s[SIDE, 0] + s[SIDE, z]), (3, 2, 3)),
    "scaled": (lambda b, s, z, x: dist.Categorical(logits=b[z] / s[x, 0, 0][:, None]), (3, 2, 3)),
}


@pytest.mark.parametrize("name", ARITHMETIC)
def test_arithmetic_on_rows_is_done_once_for_each_combination_of_indices(name):
    emission, shape = ARITHMETIC[name]
    graph = assert_same_density(spelled(emission), rounds=2)
    assert [graph.sources[f.source].shape for f in graph.factors if f.site == "w"] == [shape]


FRACTIONS = np.array([0.1, 0.7, 0.4, 0.9, 0.3], np.float32)
EMISSIONS = {
    "beta": (lambda row: dist.Beta(row[:, 0], row[:, 1]), FRACTIONS),
    "von mises": (lambda row: dist.VonMises(row[:, 0], row[:, 1]), FRACTIONS),
    "negative binomial": (lambda row: dist.NegativeBinomial2(row[:, 0], row[:, 1]), WORD),
    "truncated": (lambda row: dist.TruncatedNormal(row[:, 0], row[:, 1], low=0.0), FRACTIONS),
    "covariance": (lambda row: dist.MultivariateNormal(row, row[:, :, None] * jnp.eye(3)), FIXED[WORD]),
    "low rank": (lambda row: dist.LowRankMultivariateNormal(row, row[:, :, None], row), FIXED[WORD]),
}


@pytest.mark.parametrize("name", EMISSIONS)
def test_any_distribution_may_be_emitted_by_a_tree(name):
    emission, observed = EMISSIONS[name]

    def model():
        z = sample("z", MarkovTree(FIXED[0], FIXED, np.array([-1, 0, 0, 2, -1])))
        sample("y", emission(jnp.asarray(FIXED)[z]), obs=observed)

    (factor,) = (f for f in build(trace(model)).factors if f.site == "y")
    assert factor.terms[0].element.tolist() == [0, 1, 2, 3, 4]


def test_padded_documents_in_nested_plates():
    words, present = np.array([[0, 1], [2, -1], [1, 1]]), np.array([[1, 1], [1, 0], [1, 1]], bool)

    def model():
        with plate("topic", 2):
            beta = sample("beta", dist.Dirichlet(jnp.ones(3)))
        with plate("doc", 3, dim=-2):
            theta = sample("theta", dist.Dirichlet(jnp.ones(2)))
            with plate("position", 2, dim=-1), handlers.mask(mask=present):
                sample("w", dist.Categorical(beta[sample("z", dist.Categorical(theta))]), obs=words)

    assert set(assert_same_density(model).tables) == {"beta", "theta"}


def test_a_density_ends_with_its_support_and_masked_data_keep_their_values():
    def model():
        z = sample("z", dist.Bernoulli(0.5))
        x = sample("x", dist.Uniform(0, 1.0 + 9 * z).mask(np.array([False, True])), obs=[-3.0, 5.0])
        sample("y", dist.Normal(x[0]), obs=-3.0)

    constants = plan(trace(model), Directives()).graph.constants
    np.testing.assert_allclose(constants["x density"][2:], [-np.inf, np.log(0.1)], rtol=1e-5)
    np.testing.assert_allclose(constants["y density"], -np.log(2 * np.pi) / 2, rtol=1e-5)


def test_ten_million_tokens_are_never_spread_over_the_vocabulary():
    doc, word = np.repeat(np.arange(1000, dtype=np.int32), 10_000), np.zeros(10_000_000, np.int32)

    def model():
        theta, beta = table("theta", 1000, 15), table("beta", 15, 100_000)
        sample("w", dist.Categorical(beta[sample("z", dist.Categorical(theta[doc]))]), obs=word)

    text = explain_plan(plan(trace(model), Directives()))
    assert "theta[., z] * beta[z, w]" in text
    assert "Dirichlet(prior + counts of w)" in text


def _z(size=5, values=3):
    return sample("z", dist.Categorical(jnp.full(values, 1 / values)).expand([size]))


def coupled():
    z = _z()
    sample("w", dist.Categorical(table("t", 3, 3, 3)[z[:-1], z[1:]]), obs=WORD[1:])


def summed():
    sample("w", dist.Normal(_z().sum(), 1), obs=1.0)


def too_many_values():
    sample("w", dist.Categorical(table("t", 2, 3)[_z()]), obs=WORD)


def bad_index():
    sample("w", dist.Categorical(table("t", 1, 3)[DOC]), obs=WORD)


def bad_value():
    sample("w", dist.Categorical(table("t", 3, 2)[_z()]), obs=WORD)


def unbounded():
    sample("w", dist.Normal(sample("n", dist.Poisson(2.0)), 1), obs=1.0)


def scaled_latent():
    with handlers.scale(scale=2.0):
        _z()


def subsampled():
    with plate("rows", 10, subsample_size=2):
        sample("x", dist.Normal())


def chosen_prior():
    sample("theta", dist.Dirichlet(jnp.ones((3, 2))[_z()]))


def branching():
    if sample("x", dist.Bernoulli(0.5)):
        numpyro.factor("bonus", 1.0)


def cyclic():
    sample("z", MarkovTree(table("pi", 2), table("A", 2, 2), np.array([1, 0])))


def chosen_bounds():
    sample("x", dist.Uniform(0, 1.0 + _z()))


def looping():
    rate = jax.lax.while_loop(lambda rate: rate.min() < 2, lambda rate: 2 * rate, 1.0 + _z())
    sample("w", dist.Poisson(rate), obs=WORD)


def negative_prior():
    sample("w", dist.Categorical(table("t", 3, prior=-1.0)), obs=WORD)


@pytest.mark.parametrize(
    ("model", "words"),
    [
        (coupled, "'w' reads two elements of 'z'.*MarkovTree"),
        (summed, "'w' depends on several elements of 'z'.*proportions"),
        (too_many_values, "'w' indexes an axis of length 2 with 'z' from 0 to 2"),
        (bad_index, "'w' indexes an axis of length 1 with data"),
        (bad_value, "'w' observes values from 0 to 2"),
        (unbounded, "'n' is a latent Poisson.*Categorical"),
        (scaled_latent, "'z' is latent and scaled"),
        (subsampled, "'rows' is subsampled"),
        (chosen_prior, "'theta' has a prior that depends on the discrete latent 'z'"),
        (branching, "after site 'x'.*jnp.where"),
        (cyclic, "'z' is not over a forest"),
        (chosen_bounds, "'x' has bounds that depend on the discrete latent"),
        (negative_prior, "'t' has a negative"),
        (looping, "'w' passes 'z' through JAX's 'while'"),
    ],
    ids=lambda value: getattr(value, "__name__", ""),
)
def test_a_refusal_names_the_site_the_reason_and_a_way_out(model, words):
    with pytest.raises(ModelError, match=words):
        plan(trace(model), Directives())


@pytest.mark.parametrize(
    ("directives", "words"),
    [
        ({"maximize": "nope"}, "'nope' is not a latent site"),
        ({"maximize": "z"}, "'z' is discrete"),
        ({"collapse": "z"}, "'z' cannot be collapsed"),
        ({"collapse": "b", "maximize": "b"}, "'b' cannot be collapsed"),
    ],
)
def test_a_directive_that_cannot_be_followed_is_refused(directives, words):
    with pytest.raises(ModelError, match=words):
        plan(trace(spelled(SPELLINGS["index"])), Directives(**directives))

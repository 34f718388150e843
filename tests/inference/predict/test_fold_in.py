"""Fold-in and marginal likelihoods against enumeration, quadrature and a plain sampler."""

from functools import cache, partial

import jax
import jax.numpy as jnp
import numpy as np
import numpyro.distributions as dist
import pytest
from numpyro import sample
from scipy import stats
from scipy.special import expit, logsumexp, softmax

from benchmarks.oracles import by_weighting, lda_shares
from ppl_inference import FoldIn, MarkovTree, ModelError, Units, build, evidence, proportions, trace
from ppl_inference.graph import density
from ppl_inference.predict import evidence as annealed
from tests.inference import oracle, tiny
from tests.inference.tiny import DOC, WORD, table

RNG = np.random.default_rng(0)
ONE_UNIT = Units({}, np.array([1], np.uint32))
ROWS = jnp.asarray(RNG.dirichlet(np.full(3, 0.5), (2, 2)), np.float32)
STICKY, EVEN = jnp.array([[0.9, 0.1], [0.3, 0.7]]), jnp.array([0.4, 0.6])
PARENTS, NODE = np.array([-1, 0, 0]), np.array([0, 1, 1, 2, 2])


def thread_picks_shares(seen=True):
    c = sample("c", dist.Categorical(EVEN).expand([2]))
    z = sample("z", dist.Categorical(STICKY[c[DOC]]))
    sample("w", dist.Categorical(ROWS[0][z]).mask(seen), obs=WORD)


def coupled_trees(seen=True):
    z, s = (
        sample("z", MarkovTree(EVEN, STICKY, PARENTS)),
        sample("s", MarkovTree(EVEN, STICKY[::-1], PARENTS)),
    )
    x = sample("x", dist.Bernoulli(0.7).expand([5]))
    sample(
        "w",
        dist.Categorical(jnp.where(x[:, None] == 1, ROWS[0][z[NODE]], ROWS[1][s[NODE]])).mask(seen),
        obs=WORD,
    )


def thread_picks_transitions(seen=True):
    c = sample("c", dist.Categorical(EVEN).expand([1]))
    stack = jnp.stack([STICKY, STICKY[::-1]])
    z = sample("z", MarkovTree(STICKY, stack, PARENTS, group=c[np.zeros(3, int)]))
    sample("w", dist.Categorical(ROWS[c[0 * NODE], z[NODE]]).mask(seen), obs=WORD)


def own_words(seen=True):
    """Each thread has a table over the words, of which it reads only some."""
    theta, phi = table("theta", 2, 2), table("phi", 2, 2, 6, prior=jnp.arange(1.0, 13).reshape(2, 6) / 9)
    z = sample("z", dist.Categorical(theta[DOC]))
    sample("w", dist.Categorical(phi[DOC, z]).mask(seen), obs=WORD)


def admixture(seen=True):
    z = sample("z", dist.Categorical(table("theta", 2, 2, prior=jnp.array([0.1, 0.3]))[DOC]))
    sample("w", dist.Categorical(ROWS[0][z]).mask(seen), obs=WORD)


def captions(seen=True):
    z = sample("z", dist.Categorical(table("theta", 2, 2)[DOC]))
    sample("w", dist.Categorical(ROWS[0][z]).mask(seen), obs=WORD)
    y = sample("y", dist.Categorical(0.02 + 0.96 * proportions(z, DOC, 2, 2)[np.array([0, 0, 1])]))
    sample("caption", dist.Categorical(ROWS[1][y]), obs=np.array([2, 1, 0]))


@cache
def enumerated(model):
    return oracle.enumerated(model)


@pytest.fixture(autouse=True)
def few_stages(monkeypatch):
    monkeypatch.setattr(annealed, "_STAGES", 6)
    monkeypatch.setattr(annealed, "_PARTICLES", 512)


EXACT = [thread_picks_shares, coupled_trees, thread_picks_transitions]


@pytest.mark.parametrize("model", [*EXACT, admixture, own_words, captions])
def test_a_hidden_word_gets_its_posterior_predictive(model):
    hidden = np.arange(5) == 1
    expected = np.exp(
        logsumexp(enumerated(model)[1]) - logsumexp(oracle.enumerated(partial(model, ~hidden))[1])
    )
    (found,) = FoldIn(build(trace(model)), {}, ONE_UNIT, {"w": hidden}).likelihoods([(["w"], np.array([1]))])
    assert found.item() == pytest.approx(expected, rel=1e-4 if model in (*EXACT, admixture) else 0.02)


@pytest.mark.parametrize(
    "model", [*EXACT, admixture, captions, tiny.bags, tiny.grouped_tree, tiny.two_indices]
)
def test_the_marginal_likelihood_and_the_beliefs_are_those_of_enumeration(model):
    (values, logs), graph = enumerated(model), build(trace(model))
    found = evidence(graph, {}, ONE_UNIT)
    assert (found.error.item() == 0) == (model in EXACT) and found.error.item() < 0.1
    assert found.log_likelihood.item() == pytest.approx(logsumexp(logs), abs=1e-4 if model in EXACT else 0.15)
    expected = softmax(logs) @ (values["z"] == 1)
    beliefs = FoldIn(graph, {}, ONE_UNIT).beliefs("z")[:, 1]
    np.testing.assert_allclose(beliefs, expected, atol=1e-4 if model in (*EXACT, admixture) else 0.03)


@pytest.mark.parametrize("wide", [False, True])
def test_a_threads_continuous_site_is_integrated_out(wide):
    def model():
        odds = sample("odds", dist.Normal(0.5, 2).expand([2]))
        z = sample("z", dist.Bernoulli(logits=odds[DOC]))
        sample("w", dist.Categorical(ROWS[0][z]), obs=WORD)

    share = expit(stats.norm(0.5, 2).ppf((np.arange(4000) + 0.5) / 4000))[:, None]
    each = share * np.asarray(ROWS)[0, 1, WORD] + (1 - share) * np.asarray(ROWS)[0, 0, WORD]
    units = Units({"w": DOC, "odds": np.arange(2)}, np.array([1, 2], np.uint32))
    with jax.enable_x64(wide):
        graph = build(trace(model))
        (found,) = FoldIn(graph, {}, units, {"w": np.arange(5) == 2}).likelihoods([(["w"], np.array([2]))])
        whole = None if wide else evidence(graph, {}, units)
    assert found.item() == pytest.approx(each[:, :3].prod(1).mean() / each[:, :2].prod(1).mean(), rel=0.02)
    if whole:
        expected = np.log([each[:, doc == DOC].prod(axis=1).mean() for doc in range(2)])
        np.testing.assert_allclose(whole.log_likelihood, expected, atol=0.1)


def test_proportions_may_set_the_priors_of_a_threads_own_sites():
    def model():
        z = sample("z", dist.Categorical(table("theta", 2, 2)[DOC]))
        sample("w", dist.Categorical(ROWS[0][z]), obs=WORD)
        used = proportions(z, DOC, 2, 2)
        own = sample("own", dist.Dirichlet(0.1 + 5 * used).to_event(1))
        sample("tag", dist.Categorical(own[DOC]), obs=np.array([1, 1, 1, 0, 0]))
        sample(
            "y", dist.Normal(sample("level", dist.Normal(2 * used[:, 0], 0.7)), 0.7), obs=np.array([0.0, 2])
        )

    of, hidden = {"w": DOC, "tag": DOC, "y": np.arange(2)}, {"w": np.arange(5) == 1}
    expected, graph = by_weighting(model, {}, of, hidden, 200_000), build(trace(model))
    units = Units({**of, "z": DOC, "level": np.arange(2)}, np.array([1, 2], np.uint32))
    (found,) = FoldIn(graph, {}, units, hidden).likelihoods([(["w"], np.array([1]))])
    assert np.log(found.item()) == pytest.approx(expected.hidden[0], abs=0.04)
    np.testing.assert_allclose(evidence(graph, {}, units).log_likelihood, expected.whole, atol=0.15)


def test_a_fit_in_float32_serves_under_x64():
    def model():
        correlation = sample("correlation", dist.LKJ(2, 2.0))
        x = sample("x", dist.MultivariateNormal(jnp.zeros(2), correlation))
        sample("y", dist.Normal(x[0], 1), obs=np.array(1.0))

    with jax.enable_x64(True):
        graph = build(trace(model))
        values = density.values_at(
            graph.structure, {"correlation": np.zeros(1, np.float32)}, {"x": np.zeros(2)}
        )
        prior = graph.continuous["x"].distribution({"correlation": np.eye(2, dtype=np.float32)})
        np.testing.assert_allclose(prior.covariance_matrix, values["correlation"])


def test_a_user_in_two_threads_starts_from_the_fit_in_each():
    def model():
        g = sample("g", dist.Categorical(EVEN).expand([1]))
        sample("w", dist.Categorical(ROWS[0][g[0 * DOC]]), obs=WORD)

    units, rows = Units({"w": DOC}, np.array([1, 2], np.uint32)), np.asarray(ROWS)[0][:, WORD]
    for known, prior in (([0.9, 0.1], [0.9, 0.1]), ([np.nan, np.nan], EVEN)):
        found = evidence(build(trace(model)), {"g": np.array([known])}, units).log_likelihood
        expected = [np.log(np.asarray(prior) @ rows[:, doc == DOC].prod(axis=1)) for doc in range(2)]
        np.testing.assert_allclose(found, expected, rtol=1e-5)


def test_two_spellings_of_lda_get_the_score_of_a_plain_sampler():
    """With these priors, a sentiment and then a topic is one topic among eight."""
    beta, thread = RNG.dirichlet(np.full(40, 0.15), 8) + 1e-4, np.repeat(np.arange(60), 40)
    beta /= beta.sum(axis=1, keepdims=True)
    word = np.concatenate(
        [RNG.choice(40, 40, p=theta @ beta) for theta in RNG.dirichlet(np.full(8, 0.1), 60)]
    )
    hidden, rows = np.arange(len(word)) % 2 == 0, jnp.asarray(beta, np.float32)

    def lda():
        z = sample("z", dist.Categorical(table("theta", 60, 8, prior=0.1)[thread]))
        sample("w", dist.Categorical(rows[z]), obs=word)

    def jst():
        mood = sample("mood", dist.Categorical(table("pi", 60, 2, prior=0.4)[thread]))
        z = sample("z", dist.Categorical(table("theta", 60, 2, 4, prior=0.1)[thread, mood]))
        sample("w", dist.Categorical(rows.reshape(2, 4, 40)[mood, z]), obs=word)

    shares = lda_shares(beta.T[word[~hidden]], thread[~hidden], np.full((60, 8), 0.1), 1000)
    expected = np.log((shares[thread] * beta.T[word]).sum(axis=1))[hidden].mean()
    units = Units({"w": thread}, np.arange(60, dtype=np.uint32))
    for model in (lda, jst):
        (found,) = FoldIn(build(trace(model)), {}, units, {"w": hidden}).likelihoods(
            [(["w"], np.flatnonzero(hidden))]
        )
        assert np.log(found).mean() == pytest.approx(expected, abs=0.005)


def test_a_scaled_site_has_no_marginal_likelihood():
    with pytest.raises(ModelError, match="'w' is scaled"):
        evidence(build(trace(tiny.weighted)), {}, ONE_UNIT)

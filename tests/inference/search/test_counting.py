"""Learning the number of topics."""

from types import SimpleNamespace

import jax.numpy as jnp
import numpy as np
import numpyro
import numpyro.distributions as dist
import pytest

import ppl_models as ppl
from ppl_inference import bounded_latents, build
from ppl_inference.kernels.admixture import Counts
from ppl_inference.search import counting
from ppl_inference.search.bags import Problem
from ppl_inference.search.packing import Pairs
from ppl_models.analysis.words import in_use
from ppl_models.examples import tiny_corpus
from ppl_models.models import resolve
from tests.zoo import planted


def simulated(true, bound, length, rng):
    none = np.zeros(0, np.int32)
    topics, shares = rng.dirichlet(np.full(200, 0.05), true), rng.dirichlet(np.full(true, 0.2), 200)
    bags = rng.multinomial(length, shares @ topics)
    owner, word = np.array(np.nonzero(bags), np.int32)
    priors = Counts(*(np.full((1, bound), prior, np.float32) for prior in (0.1, 0.3)))
    tokens = Pairs(owner, word, bags[owner, word].astype(np.float32))
    return Problem(tokens, Pairs.of(none, none), none, np.zeros(200, int), 200, priors)


def test_held_out_documents_set_the_number_only_where_the_evidence_merges_too_far(monkeypatch):
    rng = np.random.default_rng(0)
    problem = simulated(5, 8, 100, rng)
    assert counting._number_for_new_documents(problem, rng, lambda: None) is None
    monkeypatch.setattr(counting, "log_evidence", lambda _, solution, rng: -len(solution))
    assert counting._number_for_new_documents(problem, rng, lambda: None) == 5


@pytest.mark.parametrize("true", [1, 2, 5, 8])
def test_the_search_finds_the_number(true):
    rng, bound = np.random.default_rng(true), 8
    winner, recurrence = counting.play(simulated(true, bound, 60, rng), rng, lambda: None)
    assert (winner.sizes > 1).tolist() == (np.arange(bound) < true).tolist()
    assert not recurrence[true:].any() and (true == 1 or recurrence[:true].min() > 0.9)


def lda_with(prior):
    def model(corpus):
        with numpyro.plate("topic", 4):
            beta = numpyro.sample("beta", dist.Dirichlet(jnp.ones(corpus.words.vocab_size)))
        concentration = prior()
        with numpyro.plate("thread", corpus.num_threads):
            theta = numpyro.sample("theta", dist.Dirichlet(concentration))
        with numpyro.plate("word", len(corpus.words)):
            z = numpyro.sample("z", dist.Categorical(theta[corpus.words.thread]))
            numpyro.sample("w", dist.Categorical(beta[z]), obs=corpus.words.id)

    return model


def sticks():
    v = numpyro.sample("v", dist.Beta(1.0, 2.0).expand([3]).to_event(1))
    return jnp.append(v, 1.0) * jnp.concatenate([jnp.ones(1), jnp.cumprod(1 - v)])


def one_scale():
    return numpyro.sample("scale", dist.Beta(1.0, 1.0)) * jnp.ones(4)


@pytest.mark.parametrize(
    ("model", "expected"),
    [("hdp", True), (lda_with(sticks), True), (lda_with(one_scale), False), ("asymmetric_lda", False)],
)
def test_a_bound_is_read_from_the_declaration(model, expected):
    assert bounded_latents(build(resolve(model, {}).trace(tiny_corpus()))) == (
        {"z": "theta"} if expected else {}
    )


def test_a_fit_says_how_many_topics_it_uses(tmp_path):
    ppl.fit("hdp", planted.corpus("hdp"), num_topics=8, num_draws=20).save(tmp_path / "fit.nc")
    fit = ppl.load(tmp_path / "fit.nc")
    assert fit.num_topics_in_use == planted.K and "num_topics_in_use=3" in repr(fit)
    assert [name.startswith("unused") for name in fit.topics(1)["name"]] == [False] * 3 + [True] * 5
    verdict = str(fit.diagnose())
    assert "uses 3 of the 8 topics" in verdict and "fewer topics" not in verdict
    assert "at most 8 topics" in fit.methods()


@pytest.mark.parametrize("learns", [False, True])
@pytest.mark.parametrize("size", [1, 25, 200])
def test_many_small_topics_are_all_in_use(learns, size):
    fit = SimpleNamespace(schema=SimpleNamespace(learns_num_topics=learns))
    assert (
        in_use(fit, np.append(np.linspace(900, 1100, size), [6, 1, 0])).tolist()
        == [True] * size + [False] * 3
    )

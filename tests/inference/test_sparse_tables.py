"""Sparse Dirichlet tables, against the dense tables that they stand for."""

from functools import partial

import jax
import jax.numpy as jnp
import numpy as np
import numpyro
import numpyro.distributions as dist
import polars as pl
import pytest
from polars.testing import assert_frame_equal
from scipy import sparse

import ppl_models as ppl
from ppl_inference import Directives, SparseRows, State, Sweep, plan
from ppl_inference.checks import geweke
from ppl_inference.graph.families import sparse_dirichlet
from ppl_models.errors import WordsWithheld
from ppl_models.examples import tiny_corpus
from ppl_models.models import resolve
from tests.zoo import planted

MODEL = "special_words_lda"


@pytest.fixture(autouse=True)
def small_tables_are_sparse(monkeypatch):
    monkeypatch.setattr(sparse_dirichlet, "MIN_ENTRIES", 0)
    monkeypatch.setattr(sparse_dirichlet, "_MIN_ENTRIES_A_DRAW", 0)


def test_the_log_joint_is_the_dense_one():
    trace, rng = resolve(MODEL, {"num_topics": 3}).trace(tiny_corpus()), np.random.default_rng(0)
    dense, lumped = (plan(trace, Directives(), sparse=sites) for sites in ((), ["w"]))
    assert list(lumped.graph.sparse_tables) == ["special"] and not dense.graph.sparse_tables
    latents = {n: rng.integers(3, size=z.size, dtype=np.int32) for n, z in dense.graph.latents.items()}
    found = [
        Sweep(one.layout, State(jax.device_put(latents), {}, {}), None).log_joint() for one in (dense, lumped)
    ]
    np.testing.assert_allclose(*found, rtol=1e-6)


def test_the_sampler_passes_geweke(monkeypatch):
    monkeypatch.setattr(geweke, "plan", partial(plan, sparse=["w"]))
    result = ppl.check(MODEL, replicates=100, spread=2.0)
    assert result.passed, str(result)


def test_the_urn_has_the_moments_of_a_dirichlet_multinomial():
    prior, counts, size = np.array([0.5, 0.2, 0.3]), np.array([0, 1.5, 0]), 20_000
    urn = SparseRows(prior, sparse.csr_array(np.tile(counts, (size, 1))))
    first, _, third = urn.draw(np.tile(np.arange(size), 3), np.random.default_rng(0)).reshape(3, size)
    mass = prior + counts
    expected = (np.outer(mass, mass) + np.diag(mass)) / (mass.sum() * (mass.sum() + 1))
    np.testing.assert_allclose(np.bincount(3 * first + third) / size, expected.ravel(), atol=0.01)


def test_a_fit_finds_each_threads_words_and_keeps_them_private(tmp_path):
    corpus = planted.corpus(MODEL)
    options = {"num_topics": planted.K, "spread": 1.0, "search": False}
    fit = ppl.fit(MODEL, corpus, num_draws=20, **options)
    assert fit.schema.sites["special"].sparse and "lumped" in fit.schema.plan
    mean = fit.posterior_mean("special").values
    np.testing.assert_allclose(mean.sum(axis=1), 1, atol=1e-4)
    assert (mean.argmax(axis=1) == corpus.truth["special"].argmax(axis=1)).mean() > 0.8
    np.testing.assert_allclose(fit.summary("special")["mean"][0], mean[0].max(), rtol=1e-4)
    assert (fit.posterior_mean("x").values.argmax(axis=1) == corpus.truth["x"]).mean() > 0.85
    checks = fit.diagnose().predictive
    np.testing.assert_allclose(checks["replicated"], checks["observed"], rtol=0.1)

    fit.save(tmp_path / "fit.nc")
    longer = ppl.load(tmp_path / "fit.nc").sample_more(5)
    assert_frame_equal(
        longer.summary("special"), ppl.fit(MODEL, corpus, num_draws=25, **options).summary("special")
    )
    fit.save(tmp_path / "public.nc", text=False)
    public = ppl.load(tmp_path / "public.nc")
    assert not public.chain().sparse_means and not public.chain().sparse_layouts
    with pytest.raises(WordsWithheld):
        public.summary("special")


def words_by_author(corpus):
    words = corpus.words
    with numpyro.plate("author", corpus.num_authors):
        own = numpyro.sample("own", dist.Dirichlet(jnp.linspace(0.05, 0.5, words.vocab_size)))
    with numpyro.plate("word", len(words)):
        numpyro.sample("w", dist.Categorical(own[corpus.messages.author[words.message]]), obs=words.id)


@pytest.mark.parametrize("method", ["gibbs", "em"])
def test_a_table_for_each_author_predicts_from_all_that_they_wrote(method):
    corpus = planted.corpus("author_topic")
    fit = ppl.fit(words_by_author, corpus, method=method, num_draws=2)
    assert fit.schema.sites["own"].sparse
    mass = np.tile(np.linspace(0.05, 0.5, planted.V), (corpus.num_authors, 1))
    np.add.at(mass, (corpus.messages.author[corpus.words.message], corpus.words.id), 1)
    np.testing.assert_allclose(fit.posterior_mean("own"), mass / mass.sum(axis=1, keepdims=True), rtol=1e-3)

    new = fit.encode(corpus.table.filter(pl.col("thread_id") == corpus.thread_ids[0]).drop_nulls("author"))
    author, word, hidden = new.messages.author[new.words.message], new.words.id, new.words.hidden(0)
    np.add.at(mass, (author[~hidden], word[~hidden]), 1)
    expected = np.log(mass[author, word] / mass.sum(axis=1)[author])[hidden].sum()
    np.testing.assert_allclose(fit.score(new.table)["log_likelihood"].sum(), expected, rtol=1e-4)

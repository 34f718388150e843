"""Every model of the zoo, from its own simulation to a report, and by Geweke's test."""

import ast
from pathlib import Path

import numpy as np
import polars as pl
import pytest
from polars.testing import assert_frame_equal
from scipy.optimize import linear_sum_assignment

import ppl_inference
import ppl_models as ppl
from ppl_inference.updates import elements
from ppl_models.examples import tiny_corpus
from ppl_models.report.page import render
from tests.zoo import planted

QUICK = {"lda", "comment_lda", "topic_flow"}
# Their reports have the same parts as LDA's.
LIKE_LDA = {"asymmetric_lda", "labelled_lda", "plsa", "poisson_factorisation", "seeded_lda"}
BY_NUTS = {"correlated_topics", "dynamic_topics", "structural_topics"}
TINY = {
    "seeded_lda": {"seeds": [["rain"]], "weight": 0.3},
    "labelled_lda": {"labels": "tags"},
    "conversation_model": {"num_acts": 2},
    "mixed_topic_flow": {"focus": 1.0},
}


def marked(names):
    return [name if name in QUICK else pytest.param(name, marks=pytest.mark.slow) for name in names]


def unit(rows):
    return rows / np.linalg.norm(rows, axis=-1, keepdims=True)


def matched(found, truth):
    """For each planted row, the found one and their cosine."""
    cosines = unit(np.asarray(truth)) @ unit(np.asarray(found)).T
    rows, order = linear_sum_assignment(cosines, maximize=True)
    return order, cosines[rows, order]


def assert_own_parameters(name, fit, truth, order):
    def mean(site, **orders):
        array = fit.posterior_mean(site)
        orders = {"topic": order, "to_topic": order} | orders
        return array.isel({dim: own for dim, own in orders.items() if dim in array.dims}).values

    def close(found, expected, tolerance):
        np.testing.assert_allclose(found, expected, atol=tolerance)

    if "topical" in truth:
        close(mean("topical"), truth["topical"], 0.05)
    if name == "group_topic_flow":
        groups, _ = matched(mean("A").reshape(2, -1), truth["A"].reshape(2, -1))
        close(mean("A", group=groups), truth["A"], 0.12)
        named = len(fit.corpus.encoder.authors)
        assert (mean("g", group=groups).argmax(axis=1) == truth["g"])[:named].mean() > 0.95
    elif name == "conversation_model":
        acts, cosines = matched(mean("phi"), truth["phi"])
        assert cosines.min() > 0.9
        close(mean("A", act=acts, to_act=acts), truth["A"], 0.08)
    elif "A" in truth:
        close(mean("A"), truth["A"], 0.08)
    if name == "mixed_topic_flow":  # the diagonal of a prior makes the leading topics the same labels
        assert fit.posterior_mean("theta").dims == ("topic", "to_topic")
    if name == "stance_topic_flow":
        close(mean("A_stance"), truth["A_stance"], 0.08)
        assert (mean("s").argmax(axis=1) == truth["s"]).mean() > 0.9
    if name in ("dmr", "structural_topics"):
        close(mean("effect")[1] - mean("effect")[1].mean(), truth["effect"][1], 0.3)
        assert fit.summary("effect")["covariate"].unique().sort().to_list() == ["intercept", "score"]
    if name == "correlated_topics":  # a softmax hides what all topics share, so compare the centred logits
        centre, scale = np.eye(3) - 1 / 3, np.outer(mean("sigma"), mean("sigma"))
        found, true = (
            centre @ matrix @ centre for matrix in (mean("correlation") * scale, truth["correlation"])
        )
        close(*(m / np.sqrt(np.outer(m.diagonal(), m.diagonal())) for m in (found, true)), 0.25)
    if name == "dynamic_topics":
        close(mean("sigma"), truth["sigma"], 0.05)
        assert fit.topics(1)["era"].n_unique() == 3
        np.testing.assert_allclose(fit.topic_word(), fit.posterior_mean("beta"), rtol=1e-4)
    if name == "supervised_lda":
        close(mean("effect"), truth["effect"], 0.15)
        predicted = fit.predict_outcome(fit.corpus.table)["prediction"]
        assert np.corrcoef(predicted, truth["y"])[0, 1] > 0.9
    if name == "asymmetric_lda":
        np.testing.assert_allclose(mean("alpha"), truth["alpha"], rtol=0.35)
    if name == "mixture_of_unigrams":
        close(mean("pi"), truth["pi"], 0.04)
    if name in ("seeded_lda", "labelled_lda"):
        assert order.tolist() == [0, 1, 2]
    for site in {"gamma", "beta_comment"} & truth.keys():
        assert np.median((unit(mean(site)) * unit(truth[site])).sum(axis=-1)) > 0.9
    if name == "forum_lda":
        close(mean("shares"), truth["shares"], 0.15)
    if name == "author_topic":
        named = len(fit.corpus.encoder.authors)
        close(mean("theta")[:named], truth["theta"][:named], 0.06)
    if name == "author_recipient":
        table = fit.corpus.table
        written = table.join(table.select(parent_id="id", to_author="author"), "parent_id", "left")
        pairs = (set(rows.select("author", "to_author").rows()) for rows in (fit.summary("theta"), written))
        assert next(pairs) == next(pairs)
        assert np.corrcoef(mean("theta").ravel(), truth["theta"].ravel())[0, 1] > 0.9
    if name == "topics_over_time":
        close(mean("a") / (mean("a") + mean("b")), truth["a"] / (truth["a"] + truth["b"]), 0.06)
        predicted = fit.predict_outcome(fit.corpus.table)["prediction"]
        assert np.corrcoef(predicted, truth["t"])[0, 1] > 0.6
    if name == "pachinko":
        assert matched(mean("affinity"), truth["affinity"])[1].min() > 0.95
    if name == "cross_site_comment_lda":
        assert fit.topics(1, field="own")["name"].to_list() == ["2021", "2022", "2023"]
        assert (unit(mean("own")) * unit(truth["own"])).sum(axis=1).min() > 0.9
    if name == "link_plsa_lda":
        assert np.corrcoef(mean("theta").ravel(), truth["theta"].ravel())[0, 1] > 0.9


@pytest.mark.parametrize("name", marked(name for name in ppl.zoo.__all__ if name != "blockmodel"))
def test_from_simulation_to_report(name, tmp_path):
    corpus = planted.corpus(name)
    fit = ppl.fit(name, corpus, num_draws=40, **planted.keywords(name))
    order, cosines = matched(
        fit.topic_word().sel(era=1) if name == "dynamic_topics" else fit.topic_word(), corpus.truth["beta"]
    )
    assert cosines.min() > 0.9
    assert_own_parameters(name, fit, corpus.truth, order)

    fit.save(tmp_path / "fit.nc")
    loaded = ppl.load(tmp_path / "fit.nc")
    new = corpus.table.filter(pl.col("thread_id").is_in(corpus.thread_ids[-8:]))
    assert_frame_equal(loaded.topics(), fit.topics())
    assert (perplexity := loaded.perplexity(new)) < 0.7 * planted.V
    assert name not in QUICK or perplexity == fit.perplexity(new)
    np.testing.assert_allclose(loaded.transform(new).select(pl.selectors.float()).sum_horizontal(), 1)
    if fit.schema.observing("authors"):
        assert_frame_equal(loaded.predict_commenters(new), fit.predict_commenters(new))

    diagnosis = loaded.diagnose()
    assert len(diagnosis.topics) == planted.K
    if name not in LIKE_LDA:
        page = render(loaded, diagnosis, None)
        assert all(word in page for word in fit.topics(1)["word"])


@pytest.mark.slow
def test_blocks_that_answer_each_other_are_found_without_words():
    corpus = planted.corpus("blockmodel")
    fit, truth = ppl.fit("blockmodel", corpus, num_topics=planted.K, num_draws=40), corpus.truth
    order, cosines = matched(fit.posterior_mean("gamma").values, truth["gamma"])
    assert cosines.min() > 0.95
    np.testing.assert_allclose(fit.posterior_mean("B").values[np.ix_(order, order)], truth["B"], atol=0.06)

    new = corpus.table.filter(pl.col("thread_id").is_in(corpus.thread_ids[-30:]))
    assert fit.score(new)["tokens"].sum() == new["author"].count()
    assert 8 < fit.perplexity(new) < 21  # a block has 8 of the 24 users
    blocks = fit.transform(new).select(pl.selectors.float()).to_numpy()[:, order].argmax(axis=1)
    assert np.mean(blocks == truth["z"][-len(new) :]) > 0.95
    assert len(fit.transform(new, by="thread")) == 30
    table = render(fit, fit.diagnose(), None).partition("Who is in each topic")[2].partition("</table>")[0]
    assert all(user in table for user in fit.topics(2)["word"])


def test_a_thread_of_no_known_site_is_refused():
    corpus = tiny_corpus()
    elsewhere = corpus.encoder.encode(corpus.table.with_columns(pl.col("site").replace("north", "west")))
    with pytest.raises(ppl.InputError, match=r"column 'site' must hold one of its labels.*message 'm0'"):
        ppl.explain("cross_site_comment_lda", elsewhere)


@pytest.mark.parametrize("name", marked(name for name in ppl.zoo.__all__ if name != "plsa"))
def test_the_sampler_passes_geweke(name):
    result = ppl.check(name, replicates=40 if name in BY_NUTS else 100, **TINY.get(name, {}))
    assert result.passed, str(result)


def test_geweke_fails_for_a_broken_kernel(monkeypatch):
    exact = elements._product

    def flattened(*arguments):
        tables, rows = exact(*arguments)
        return [table**0.85 for table in tables], rows

    monkeypatch.setattr(elements, "_product", flattened)
    assert not ppl.check("lda", replicates=100)


def test_geweke_fails_for_a_kernel_that_does_nothing():
    result = ppl.check("lda", replicates=10, kernels={"z": lambda key, value, logs: value})
    assert result.frozen == ("z",) and "never moved" in str(result)


def imports(folder):
    nodes = [node for path in folder.rglob("*.py") for node in ast.walk(ast.parse(path.read_text()))]
    named = {alias.name for node in nodes if isinstance(node, ast.Import) for alias in node.names}
    return named | {node.module for node in nodes if isinstance(node, ast.ImportFrom)}


def test_the_zoo_only_declares_and_the_engine_names_no_model():
    engine, zoo = Path(ppl_inference.__file__).parent, Path(ppl.zoo.__file__).parent
    lines = [line for path in zoo.glob("*.py") for line in path.read_text().splitlines()]
    from_engine = {line.partition(" import ")[2] for line in lines if "ppl_inference" in line}
    assert from_engine <= {"MarkovTree", "proportions"}
    foreign = {"ppl_models", "polars", "arviz", "xarray", "pandas", "matplotlib"}
    assert not {name.split(".")[0] for name in imports(engine)} & foreign
    names = {
        node.id
        for path in engine.rglob("*.py")
        for node in ast.walk(ast.parse(path.read_text()))
        if isinstance(node, ast.Name)
    }
    text = "".join(path.read_text() for path in engine.rglob("*.py"))
    assert not [name for name in ppl.zoo.__all__ if name in names or f'"{name}"' in text]

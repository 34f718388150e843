"""`MarkovTree` as users meet it: a NumPyro distribution with a posterior."""

import itertools

import jax
import jax.numpy as jnp
import numpy as np
import numpyro
import pytest
from scipy import special, stats

from ppl_inference.declare.markov_tree import MarkovTree

pytestmark = pytest.mark.filterwarnings("error")

RNG = np.random.default_rng(0)
PARENTS = np.array([2, 2, -1, 0, -1])
GROUP = np.array([1, 0, 1, 2, 0])
INITIAL = RNG.dirichlet([3, 3], 3)
TRANSITION = RNG.dirichlet([3, 3], (3, 2))
LIKELIHOOD = RNG.normal(size=(5, 2))
LABELLINGS = np.array(list(itertools.product(range(2), repeat=5)))
SHARED = MarkovTree(INITIAL[0], TRANSITION[0], PARENTS)


@pytest.fixture(autouse=True, scope="module")
def compile_quickly():
    """Compiling takes most of the time here. test_tree_shapes.py runs fully optimised code."""
    before = jax.config.read("jax_disable_most_optimizations")
    jax.config.update("jax_disable_most_optimizations", True)
    yield
    jax.config.update("jax_disable_most_optimizations", before)


def log_joint(tree, likelihood=LIKELIHOOD):
    return np.asarray(tree.log_prob(LABELLINGS)) + likelihood[np.arange(5), LABELLINGS].sum(1)


def assert_frequencies(draws, probabilities):
    codes = np.asarray(draws).reshape(-1, 5) @ 2 ** np.arange(5)[::-1]
    observed = np.bincount(codes, minlength=32)
    assert stats.chisquare(observed, len(codes) * probabilities, sum_check=False).pvalue > 1e-3


def test_log_prob_follows_the_story():
    tree = MarkovTree(INITIAL, TRANSITION, PARENTS, GROUP)
    roots = INITIAL[1, 1] * INITIAL[0, 0]
    replies = TRANSITION[1, 1, 0] * TRANSITION[0, 1, 1] * TRANSITION[2, 0, 1]
    assert tree.log_prob([0, 1, 1, 1, 0]) == pytest.approx(np.log(roots * replies), abs=1e-5)
    assert np.exp(tree.log_prob(LABELLINGS)).sum() == pytest.approx(1, abs=1e-5)
    assert (tree.event_shape, tree.batch_shape, tree.is_discrete) == ((5,), (), True)


def test_states_outside_the_support_are_impossible():
    tree = MarkovTree(INITIAL[0], TRANSITION[0], PARENTS, validate_args=False)
    assert (tree.log_prob([[0, 0, 0, 0, -1], [2, 0, 0, 0, 0]]) == -np.inf).all()


@pytest.mark.parametrize(
    ("initial", "transition"),
    [(INITIAL, TRANSITION[0]), (INITIAL[0], TRANSITION), (INITIAL[0], TRANSITION[0])],
)
def test_either_table_may_be_stacked(initial, transition):
    tree = MarkovTree(initial, transition, PARENTS, GROUP)
    result = tree.posterior(LIKELIHOOD)
    assert result.log_evidence == pytest.approx(special.logsumexp(log_joint(tree)), abs=1e-5)
    np.testing.assert_allclose(
        result.marginals[:, 1], special.softmax(log_joint(tree)) @ LABELLINGS, atol=1e-5
    )
    assert (result.root_counts.shape, result.transition_counts.shape) == (initial.shape, transition.shape)
    assert (result.root_counts.sum(), result.transition_counts.sum()) == pytest.approx((2, 3))


def test_draws_follow_the_prior_and_the_posterior():
    draws = SHARED.sample(jax.random.key(0), (100, 200))
    assert draws.shape == (100, 200, 5)
    assert_frequencies(draws, np.exp(SHARED.log_prob(LABELLINGS)))
    draws = SHARED.sample_posterior(jax.random.key(1), LIKELIHOOD.astype(np.float32), (100, 200))
    assert_frequencies(draws, special.softmax(log_joint(SHARED)))
    np.testing.assert_array_equal(SHARED.most_probable(LIKELIHOOD), LABELLINGS[log_joint(SHARED).argmax()])


def test_everything_may_be_traced():
    tree, key = MarkovTree(INITIAL, TRANSITION, PARENTS, GROUP), jax.random.key(0)

    def use(tree, likelihood):
        return tree.log_prob(LABELLINGS), *tree.posterior(likelihood), tree.sample(key)

    for traced, eager in zip(jax.jit(use)(tree, LIKELIHOOD), use(tree, LIKELIHOOD)):
        np.testing.assert_allclose(traced, eager, atol=1e-5)


def test_a_model_traces_abstractly_and_keeps_its_arguments():
    def model(initial, transition, parents):
        tree = MarkovTree(initial, transition, parents)
        assert tree.initial is initial and tree.transition is transition and tree.parents is parents
        return numpyro.sample("z", tree, rng_key=jax.random.key(0))

    assert jax.eval_shape(model, INITIAL[0], TRANSITION[0], PARENTS).shape == (5,)


def test_first_use_inside_jit_leaks_no_tracer():
    tree = MarkovTree(INITIAL[0], TRANSITION[0], PARENTS)
    traced = jax.jit(lambda likelihood: tree.posterior(likelihood).log_evidence)(LIKELIHOOD)
    assert tree.posterior(LIKELIHOOD).log_evidence == pytest.approx(float(traced), abs=1e-5)


def test_large_float64_likelihoods_keep_their_precision():
    expected, large = SHARED.posterior(LIKELIHOOD), LIKELIHOOD - 1e8
    result = SHARED.posterior(large)
    assert result.log_evidence == pytest.approx(expected.log_evidence - 5e8, abs=1e-5)
    np.testing.assert_allclose(result.marginals, expected.marginals, atol=1e-6)
    traced = jax.jit(lambda initial: MarkovTree(initial, TRANSITION[0], PARENTS).posterior(large))(INITIAL[0])
    np.testing.assert_allclose(traced.marginals, expected.marginals, atol=1e-5)


def test_the_gradient_of_the_evidence_matches_enumeration():
    def exact(transition, likelihood):
        return MarkovTree(INITIAL[0], transition, PARENTS).posterior(likelihood).log_evidence

    def enumerated(transition, likelihood):
        prior = MarkovTree(INITIAL[0], transition, PARENTS).log_prob(LABELLINGS)
        return jax.nn.logsumexp(prior + likelihood[np.arange(5), LABELLINGS].sum(1))

    arguments = jnp.array(TRANSITION[0]), jnp.array(LIKELIHOOD)
    gradients = (jax.jit(jax.grad(evidence, (0, 1)))(*arguments) for evidence in (exact, enumerated))
    for actual, expected in zip(*gradients):
        np.testing.assert_allclose(actual, expected, atol=1e-5)
    with pytest.raises(NotImplementedError, match="only log_evidence"):
        jax.jit(jax.grad(lambda likelihood: SHARED.posterior(likelihood).marginals[0, 0]))(arguments[1])


def test_repeat_calls_do_not_compile(caplog):
    def use(seed):
        rng = np.random.default_rng(seed)
        tree = MarkovTree(rng.dirichlet([1, 1]), rng.dirichlet([1, 1], 2), PARENTS.copy())
        likelihood = rng.normal(size=(5, 2))
        tree.posterior(likelihood), tree.most_probable(likelihood)
        tree.sample(jax.random.key(seed), (100, 200))

    use(0)
    with jax.log_compiles():
        use(1)
        assert "Compiling" not in caplog.text
        jax.jit(lambda x: x + 1)(0)
        assert "Compiling" in caplog.text


def test_impossible_data():
    tree = MarkovTree([0.5, 0.5], np.eye(2), PARENTS)
    likelihood = np.zeros((5, 2))
    likelihood[0, 0] = likelihood[1, 1] = -np.inf
    assert tree.posterior(likelihood).log_evidence == -np.inf
    with pytest.raises(ValueError, match="tree of node 0 have probability 0"):
        tree.most_probable(likelihood)


def test_an_empty_forest():
    tree = MarkovTree(INITIAL[0], TRANSITION[0], [])
    result = tree.posterior(np.zeros((0, 2)))
    assert (result.log_evidence, result.marginals.shape, result.transition_counts.sum()) == (0, (0, 2), 0)
    assert tree.log_prob(tree.sample(jax.random.key(0))) == 0


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"initial": np.ones(3) / 3}, r"shapes are \(3,\) and \(3, 2, 2\)"),
        ({"initial": INITIAL[:2]}, "stacks 2 tables"),
        ({"initial": np.log(INITIAL)}, "initial must hold probabilities"),
        ({"transition": TRANSITION.swapaxes(1, 2)}, "transition must hold probabilities"),
        ({"parents": [1, 0, -1, -1, -1]}, "cycle"),
        ({"group": None}, "pass group="),
        ({"group": GROUP[:4]}, "shape of parents"),
        ({"group": GROUP - 1}, "Node 1 has the group -1"),
        ({"group": GROUP / 2}, "must hold integers"),
        ({"likelihood": LIKELIHOOD.T}, r"\(node, state\) = \(5, 2\)"),
        ({"likelihood": LIKELIHOOD * np.nan}, "NaN"),
    ],
)
def test_bad_input_is_explained(changes, message):
    arguments = {"initial": INITIAL, "transition": TRANSITION, "parents": PARENTS, "group": GROUP} | changes
    likelihood = arguments.pop("likelihood", LIKELIHOOD)
    with pytest.raises(ValueError, match=message):
        MarkovTree(**arguments).posterior(likelihood)

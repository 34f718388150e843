"""The tree kernels against enumeration of every labelling."""

import itertools
from functools import partial

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from scipy import special, stats

from ppl_inference.kernels.tree import forest, passes

pytestmark = pytest.mark.filterwarnings("error")

PARENTS = np.array([3, -1, 3, 1, -1, 1, 0])  # out of order, with a fork and a single node
NUM_STATES = 3
SCHEDULE = forest.schedule(PARENTS)
LABELLINGS = np.array(list(itertools.product(range(NUM_STATES), repeat=len(PARENTS))))
GROUPS = ["none", "hard", "many", "weighted"]
TABLES = ["dense", "zeros", "tiny"]

# Compiling takes most of the time here. test_tree_shapes.py runs fully optimised code.
jit = partial(jax.jit, compiler_options={"xla_backend_optimization_level": 0})
posterior = jit(passes.posterior)
most_probable = jit(passes.most_probable)
samples = jit(jax.vmap(passes.sample, in_axes=(0, None, None, None, None, None)))


def make_case(groups="none", tables="dense", seed=0):
    """Unnormalised log tables, log-likelihoods and groups."""
    rng = np.random.default_rng(seed)
    num_groups = {"none": 1, "many": 20}.get(groups, 2)
    initial = rng.normal(size=(num_groups, NUM_STATES))
    transition = rng.normal(size=(num_groups, NUM_STATES, NUM_STATES))
    likelihood = rng.normal(size=(len(PARENTS), NUM_STATES))
    if tables == "zeros":
        initial[0, 1] = transition[0, 0, 1:] = transition[-1, 1, 0] = likelihood[2, 1] = -np.inf
    if depth := {"small": 100, "tiny": 200}.get(tables):
        # Entries that underflow float32, under evidence strong enough to need them.
        transition -= depth * (1 - np.eye(NUM_STATES))
        likelihood[[2, 5, 6], [0, 1, 2]] += depth
    group = None if groups == "none" else rng.integers(num_groups, size=len(PARENTS))
    if groups == "weighted":
        group = rng.dirichlet(np.ones(num_groups), size=len(PARENTS))
        group[[0, 1]] = [0, 1]
    return initial, transition, likelihood, group


def weigh(weights, logs):
    return weights * np.where(weights > 0, logs, 0)


def enumerate_joint(initial, transition, likelihood, group):
    """Group weights (node, group), table entries (labelling, node, group), terms (labelling, node)."""
    if group is None:
        group = np.zeros(len(PARENTS), int)
    weights = group if group.ndim == 2 else np.eye(len(initial))[group]
    entries = np.where(PARENTS < 0, initial[:, LABELLINGS], transition[:, LABELLINGS[:, PARENTS], LABELLINGS])
    entries = np.moveaxis(entries, 0, -1)
    return weights, entries, weigh(weights, entries).sum(-1) + likelihood[np.arange(len(PARENTS)), LABELLINGS]


def log_joint(case):
    return enumerate_joint(*case)[2].sum(1)


@pytest.mark.parametrize("tables", TABLES)
@pytest.mark.parametrize("groups", GROUPS)
def test_posterior_matches_enumeration(groups, tables):
    case = make_case(groups, tables)
    weights, entries, terms = enumerate_joint(*case)
    probability = special.softmax(terms.sum(1))
    states, is_root = np.eye(NUM_STATES)[LABELLINGS], PARENTS < 0
    marginals = np.einsum("l,lnk->nk", probability, states)
    pairs = np.einsum("l,lni,lnj->nij", probability, states[:, PARENTS], states)

    with jax.numpy_rank_promotion("raise"):
        result = posterior(SCHEDULE, *case)

    def check(actual, expected):
        np.testing.assert_allclose(actual, expected, rtol=2e-5, atol=5e-5)

    check(result.log_evidence, special.logsumexp(terms.sum(1)))
    check(result.node_log_evidence[4], special.logsumexp(terms[:, 4]) - 6 * np.log(NUM_STATES))
    check(result.node_log_evidence.sum(), result.log_evidence)
    check(result.marginals, marginals)
    assert (result.marginals[marginals == 0] == 0).all()
    check(result.root_counts, weights[is_root].T @ marginals[is_root])
    check(result.transition_counts, np.einsum("ng,nij->gij", weights[~is_root], pairs[~is_root]))
    if groups == "weighted":
        check(result.group_log_likelihood, weigh(probability[:, None, None], entries).sum(0))
    else:
        assert result.group_log_likelihood is None


@pytest.mark.parametrize("tables", [*TABLES, "small"])
@pytest.mark.parametrize("groups", ["none", "hard", "weighted"])
def test_sampled_paths_match_enumeration(groups, tables):
    case, num_draws = make_case(groups, tables), 20_000
    draws = samples(jax.random.split(jax.random.key(0), num_draws), SCHEDULE, *case)
    assert draws.dtype == jnp.int32
    codes = np.ravel_multi_index(np.asarray(draws).T, (NUM_STATES,) * len(PARENTS))
    observed = np.bincount(codes, minlength=len(LABELLINGS))
    expected = num_draws * special.softmax(log_joint(case))

    assert observed[expected == 0].sum() == 0
    common = expected >= 5
    observed, expected = (np.append(x[common], x[~common].sum() + 1) for x in (observed, expected))
    assert stats.chisquare(observed, expected).pvalue > 1e-3


@pytest.mark.parametrize("tables", TABLES)
@pytest.mark.parametrize("groups", ["none", "hard", "weighted"])
def test_most_probable_matches_enumeration(groups, tables):
    for seed in range(5):
        case = make_case(groups, tables, seed)
        np.testing.assert_array_equal(most_probable(SCHEDULE, *case), LABELLINGS[log_joint(case).argmax()])


@pytest.mark.parametrize("tables", ["dense", "zeros"])
def test_an_impossible_tree_is_marked_and_spares_the_others(tables):
    initial, transition, likelihood, _ = make_case(tables=tables)
    possible = posterior(SCHEDULE, initial, transition, likelihood, None)
    likelihood[6] = -np.inf
    case, doomed = (initial, transition, likelihood, None), np.arange(len(PARENTS)) != 4

    result = posterior(SCHEDULE, *case)
    assert result.log_evidence == -np.inf
    assert result.node_log_evidence[4] == possible.node_log_evidence[4]
    np.testing.assert_array_equal(result.marginals, np.where(doomed[:, None], 0, possible.marginals))
    assert not result.transition_counts.any()
    np.testing.assert_array_equal(most_probable(SCHEDULE, *case) == -1, doomed)


def test_nan_is_not_hidden():
    initial, transition, likelihood, _ = make_case()
    likelihood[6, 0] = np.nan
    assert np.isnan(posterior(SCHEDULE, initial, transition, likelihood, None).log_evidence)


def test_kernels_run_inside_a_loop():
    initial, transition, likelihood, _ = make_case()

    def em_step(log_transition, key):
        result = passes.posterior(SCHEDULE, initial, log_transition, likelihood)
        states = passes.sample(key, SCHEDULE, initial, log_transition, likelihood)
        return jax.nn.log_softmax(jnp.log(result.transition_counts)), (result.log_evidence, states)

    keys = jax.random.split(jax.random.key(0), 8)
    _, (evidence, states) = jit(partial(jax.lax.scan, em_step))(jax.nn.log_softmax(transition), keys)
    assert (np.diff(evidence) > 0).all()
    assert states.min() >= 0


def test_mismatched_shapes_are_named():
    initial, transition, likelihood, group = make_case("hard")
    with pytest.raises(ValueError, match=r"log_likelihood has the shape \(6, 3\).*\(7, 3\)"):
        passes.posterior(SCHEDULE, initial, transition, likelihood[1:], group)
    with pytest.raises(ValueError, match="log_initial has the shape"):
        passes.posterior(SCHEDULE, initial, transition, likelihood)

"""The tree kernels on large, lopsided and degenerate forests, against float64 references."""

import jax
import numpy as np
import pytest
from scipy import special

from ppl_inference.declare.markov_tree import MarkovTree
from ppl_inference.kernels.tree import forest

pytestmark = pytest.mark.filterwarnings("error")

NUM_STATES = 4
INITIAL = np.random.default_rng(0).dirichlet(np.full(NUM_STATES, 3)).astype(np.float32)
TRANSITION = np.random.default_rng(1).dirichlet(np.full(NUM_STATES, 3), NUM_STATES).astype(np.float32)
CHAIN = np.array([-1, 0, 1])


def noise(num_nodes, scale=1.0):
    return scale * np.random.default_rng(2).standard_normal((num_nodes, NUM_STATES), np.float32)


def reference(parents, likelihood, transition=TRANSITION):
    """Evidence, marginals and transition counts, node by node. Parents must precede their children."""
    with np.errstate(divide="ignore"):
        log_initial, log_transition = np.log(INITIAL.astype(float)), np.log(transition.astype(float))
    beliefs, replies, roots = likelihood.astype(float), np.flatnonzero(parents >= 0), parents < 0
    for node in replies[::-1]:
        beliefs[parents[node]] += np.logaddexp.reduce(log_transition + beliefs[node], axis=1)
    marginals = special.softmax(log_initial + beliefs, axis=1)
    conditionals = special.softmax(log_transition + beliefs[:, None], axis=2)
    for node in replies:
        marginals[node] = marginals[parents[node]] @ conditionals[node]
    counts = np.einsum("ni,nij->ij", marginals[parents[replies]], conditionals[replies])
    return special.logsumexp(log_initial + beliefs[roots], axis=1).sum(), marginals, counts


def assert_matches(result, expected, tolerance=1e-5):
    evidence, marginals, counts = expected
    assert result.log_evidence == pytest.approx(evidence, rel=1e-5, abs=100 * tolerance)
    np.testing.assert_allclose(result.marginals, marginals, atol=tolerance, rtol=0)
    np.testing.assert_allclose(result.transition_counts, counts, atol=tolerance, rtol=4 * tolerance)


@pytest.fixture(scope="module")
def bushy():
    """Shallow threads beside one long chain, which takes two block widths and much padding."""
    node = np.arange(12_000)
    parents = np.where(
        node % 20 == 0, -1, node - np.random.default_rng(3).integers(1, 1 + np.maximum(node % 20, 1))
    )
    parents[8001:] = node[8000:-1]
    assert len(forest.schedule(parents).phases) == 2
    return parents


def test_a_chain_of_100_000():
    parents, likelihood = np.arange(100_000) - 1, noise(100_000)
    result = MarkovTree(INITIAL, TRANSITION, parents).posterior(likelihood)
    assert_matches(result, reference(parents, likelihood))


def test_a_star_of_100_000_near_ties():
    parents, likelihood = np.minimum(np.arange(100_000), 1) - 1, noise(100_000, 0.01)
    expected = reference(parents, likelihood)
    assert expected[1][0].max() < 0.9
    assert_matches(MarkovTree(INITIAL, TRANSITION, parents).posterior(likelihood), expected, 2e-3)


def test_a_million_single_messages():
    likelihood = noise(1_000_000)
    result = MarkovTree(INITIAL, TRANSITION, np.full(1_000_000, -1)).posterior(likelihood)
    joint = INITIAL * np.exp(likelihood.astype(float))
    marginals = joint / joint.sum(axis=1, keepdims=True)
    assert_matches(result, (np.log(joint.sum(axis=1)).sum(), marginals, 0 * TRANSITION))
    np.testing.assert_allclose(result.root_counts, marginals.sum(axis=0), rtol=1e-5)


@pytest.mark.parametrize("band", [NUM_STATES, 1], ids=["dense", "zeros"])
def test_a_padded_forest_in_any_order(bushy, band):
    transition = np.triu(np.tril(TRANSITION, band), -band)
    transition /= transition.sum(axis=1, keepdims=True)
    likelihood, order = noise(len(bushy)), np.random.default_rng(4).permutation(len(bushy))
    shuffled = np.where(bushy < 0, -1, np.argsort(order)[bushy])[order]
    assert forest.schedule(shuffled).num_slots > len(bushy)

    result = MarkovTree(INITIAL, transition, shuffled).posterior(likelihood[order])
    evidence, marginals, counts = reference(bushy, likelihood, transition)
    assert_matches(result, (evidence, marginals[order], counts))
    assert result.transition_counts.sum() == pytest.approx((bushy >= 0).sum())
    assert result.root_counts.sum() == pytest.approx((bushy < 0).sum())
    assert not result.transition_counts[transition == 0].any()


def test_identity_transitions_give_each_thread_one_state(bushy):
    # Evidence this strong makes a subtree's own favourite wrong by hundreds of nats.
    likelihood, thread = noise(len(bushy), 100), np.cumsum(bushy < 0) - 1
    totals = np.tile(np.log(INITIAL.astype(float)), (thread[-1] + 1, 1))
    np.add.at(totals, thread, likelihood)
    model = MarkovTree(INITIAL, np.eye(NUM_STATES, dtype=np.float32), bushy)

    marginals = special.softmax(totals, axis=1)[thread]
    expected = special.logsumexp(totals, axis=1).sum(), marginals, np.diag(marginals[bushy >= 0].sum(axis=0))
    assert_matches(model.posterior(likelihood), expected, 1e-4)
    np.testing.assert_array_equal(model.most_probable(likelihood), totals.argmax(axis=1)[thread])


def test_a_message_of_50_000_words():
    rng = np.random.default_rng(5)
    log_words = np.log(rng.dirichlet(np.ones(1000)))[:, None] + 0.003 * rng.normal(size=(1000, NUM_STATES))
    likelihood = noise(3)
    likelihood[1] = log_words[rng.integers(1000, size=50_000)].sum(axis=0)
    expected = reference(CHAIN, likelihood)
    assert likelihood[1].max() < -300_000 and expected[1][1].max() < 0.9
    assert_matches(MarkovTree(INITIAL, TRANSITION, CHAIN).posterior(likelihood), expected)


def test_empty_messages_pass_their_parents_topic_on():
    model, likelihood = MarkovTree(INITIAL, TRANSITION, CHAIN), np.zeros((3, NUM_STATES), np.float32)
    silent = model.posterior(likelihood)
    assert silent.log_evidence == pytest.approx(0, abs=1e-6)
    np.testing.assert_allclose(silent.marginals[2], INITIAL @ TRANSITION @ TRANSITION, atol=1e-6)

    likelihood[[0, 2]] = noise(2)
    ends = (INITIAL * np.exp(likelihood[0]))[:, None] * (TRANSITION @ TRANSITION) * np.exp(likelihood[2])
    np.testing.assert_allclose(model.posterior(likelihood).marginals[2], ends.sum(0) / ends.sum(), atol=1e-6)


def test_one_state():
    model, likelihood = MarkovTree([1.0], [[1.0]], [2, 2, -1, -1]), noise(4)[:, :1]
    assert_matches(model.posterior(likelihood), (likelihood.sum(), np.ones((4, 1)), [[2]]))
    np.testing.assert_array_equal(model.sample_posterior(jax.random.key(0), likelihood), [0, 0, 0, 0])


@pytest.mark.parametrize("shape", ["chain", "star", "comb", "broom", "staircase"])
def test_a_schedule_is_linear_in_size_and_visits_children_first(shape):
    node = np.arange(100_000)
    parents = {
        "chain": node - 1,
        "star": np.minimum(node, 1) - 1,
        "comb": np.where(node < 50_000, node - 1, node - 50_000),
        "broom": np.minimum(node, 50_000) - 1,
        "staircase": np.where(np.sqrt(node) % 1 == 0, -1, node - 1),
    }[shape]
    schedule = forest.schedule(parents)
    assert schedule.num_slots < 1.5 * len(node)
    widths = np.concatenate([np.full(len(blocks.node), blocks.node.shape[1]) for blocks in schedule.phases])
    block = np.repeat(np.arange(len(widths)), widths)[np.asarray(schedule.slot)]
    assert (block < block[parents])[parents >= 0].all()


def test_heights():
    np.testing.assert_array_equal(forest.heights([3, -1, 3, 1, -1, 1, 0]), [1, 3, 0, 2, 0, 0, 0])
    with pytest.raises(ValueError, match="node 1 is its own ancestor"):
        forest.heights([-1, 1])
    with pytest.raises(ValueError, match="Node 1 has the parent 2"):
        forest.heights([-1, 2])
    with pytest.raises(ValueError, match="must hold integers"):
        forest.heights([-1, 0.5])

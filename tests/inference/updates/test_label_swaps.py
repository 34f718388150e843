"""Swaps of labels within a slice."""

import jax
import numpy as np
import numpyro.distributions as dist
from numpyro import sample

from ppl_inference.compiler.trace import trace
from ppl_inference.sampling.plan import Directives, plan
from ppl_inference.updates.label_swaps import LabelSwap
from ppl_inference.updates.sweep import State, Sweep
from tests.inference import tiny
from tests.inference.search.test_starts import DOCUMENT, DOCUMENTS, TOPIC, WORD, WORDS, pick, table

COLLECTION = DOCUMENT // (DOCUMENTS // 2)


def swaps(model):
    derived = plan(trace(model), Directives())
    return derived, [update for update in derived.updates if isinstance(update, LabelSwap)]


def collections():
    z = pick("z", table("theta", DOCUMENTS, 4)[DOCUMENT])
    pick("w", table("special", 2, 4, WORDS)[COLLECTION, z], WORD)
    sample("shared", dist.Categorical(table("beta", 4, WORDS)[z]), obs=WORD)


def test_swaps_undo_a_permutation_of_one_collection():
    derived, (swap,) = swaps(collections)
    permuted = np.where(COLLECTION == 1, (TOPIC + 1) % 4, TOPIC).astype(np.int32)
    work = Sweep(derived.layout, State(jax.device_put({"z": permuted}), {}, {}), np.array([1, 2], np.uint32))
    swap.try_all(work, lambda _: None)
    assert len(set(zip(TOPIC, np.asarray(work.latents["z"])))) == 4


def test_the_draws_keep_their_labels_even_where_a_swap_would_gain():
    derived, (swap,) = swaps(collections)
    permuted = np.where(COLLECTION == 1, (TOPIC + 1) % 4, TOPIC).astype(np.int32)
    work = Sweep(derived.layout, State(jax.device_put({"z": permuted}), {}, {}), np.array([1, 2], np.uint32))
    for adapt in (False, True):
        for number in range(100):
            work.begin(number, adapt)
            swap(work)
        assert np.array_equal(work.latents["z"], permuted) != adapt


def test_only_tables_with_slices_get_swaps():
    assert [len(swaps(model)[1]) for model in (tiny.lda, tiny.mixture, tiny.switch, tiny.sliced)] == [
        0,
        0,
        0,
        1,
    ]

"""The tree kernels take linear time. `.ci/run` also runs this file on the oldest JAX that we allow."""

import re

import jax
import numpy as np
import pytest

from ppl_inference.kernels.tree import forest, passes

NUM_NODES, NUM_STATES = 3000, 12
GROUPS = {
    "one table": None,
    "a group for each node": np.zeros(NUM_NODES, np.int32),
    "weighted groups": np.ones((NUM_NODES, 2), np.float32),
}


def copies_in_loops(program: str, at_least: int) -> list[str]:
    """The copies of so many numbers or more that a loop of a compiled program makes at every step."""
    computations = dict(re.findall(r"^(?:ENTRY )?(%\S+) [^\n]*\{\n(.*?)^\}", program, re.M | re.S))
    bodies = re.findall(r"body=(%[^\s,]+)", program)
    assert bodies
    # Unsigned arrays are left out: they belong to the five rounds of JAX's random number generator.
    copy = re.compile(r" [fs]\d+\[([\d,]+)\]\S* copy\(")
    shapes = [shape for body in bodies for shape in copy.findall(computations[body])]
    return [shape for shape in shapes if np.prod(list(map(int, shape.split(",")))) >= at_least]


def test_a_copy_in_a_loop_is_noticed():
    def swap(_, pair):
        return pair[1], pair[0].at[0].add(1)

    program = jax.jit(lambda *pair: jax.lax.fori_loop(0, 9, swap, pair)).lower(np.ones(99), np.ones(99))
    assert copies_in_loops(program.compile().as_text(), 99)


@pytest.mark.parametrize(
    "width", [1, pytest.param(4, marks=pytest.mark.slow)], ids=["a chain", "four chains"]
)
@pytest.mark.parametrize("group", GROUPS.values(), ids=GROUPS)
def test_no_step_along_a_chain_copies_the_whole_table(group, width):
    def every_pass(*problem):
        return passes.posterior(*problem), passes.sample(jax.random.key(0), *problem)

    count = 1 if group is None else 2
    shapes = (count, NUM_STATES), (count, NUM_STATES, NUM_STATES), (NUM_NODES, NUM_STATES)
    schedule = forest.schedule(np.maximum(np.arange(NUM_NODES) - width, -1))
    program = jax.jit(every_pass).lower(schedule, *(np.zeros(shape, np.float32) for shape in shapes), group)
    assert not copies_in_loops(program.compile().as_text(), NUM_NODES)

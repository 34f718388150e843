"""The plan and the kernel sizes of an accelerator, run on whatever device there is."""

import subprocess
import sys
from pathlib import Path

import jax
import numpy as np
import pytest

import ppl_models as ppl
from benchmarks import kernels
from ppl_inference.runtime import hardware
from tests.zoo import planted
from tests.zoo.test_zoo import matched


@pytest.fixture
def accelerator(monkeypatch):
    return lambda: monkeypatch.setattr(hardware, "current", lambda: hardware._ACCELERATOR)


def test_message_topics_need_no_sequential_scan(accelerator):
    accelerator()
    text = ppl.explain("topic_flow")
    assert "collapsed scan" not in text and "the warm-up alone integrates out beta" in text
    assert "collapsed scan" in ppl.explain("topic_flow", collapse=["beta"])
    corpus = planted.corpus("topic_flow")
    fit = ppl.fit("topic_flow", corpus, num_topics=planted.K, num_draws=20)
    order, cosines = matched(fit.topic_word(), corpus.truth["beta"])
    assert cosines.min() > 0.99 and fit.chain().move_rates["z"].shape == (20,)
    np.testing.assert_allclose(fit.posterior_mean("A").values[np.ix_(order, order)], planted.CYCLE, atol=0.08)


def test_an_em_step_does_not_depend_on_the_sizes_of_blocks(accelerator):
    def objective():
        return next(kernels.tree_steps(3000, 4))()

    expected = objective()
    accelerator()
    assert objective() == pytest.approx(expected, rel=1e-6)


@pytest.mark.skipif(jax.default_backend() == "cpu", reason="needs an accelerator")
def test_the_device_agrees_with_the_cpu():
    assert kernels.main(["--tokens", "100000", "--messages", "2000"]) == 0


@pytest.mark.slow
def test_the_engine_and_its_benchmark_import_nothing_else():
    program = (
        "import pkgutil, sys, jax, numpyro, numpyro.infer, scipy.optimize, scipy.sparse\n"
        "def loaded(): return {name.split('.')[0] for name in sys.modules} - sys.stdlib_module_names\n"
        "before = loaded()\n"
        "import benchmarks.kernels, ppl_inference\n"
        "for module in pkgutil.walk_packages(ppl_inference.__path__, 'ppl_inference.'): __import__(module.name)\n"
        "print(*sorted(loaded() - before))"
    )
    run = subprocess.run([sys.executable, "-c", program], cwd=Path(__file__).parents[3], capture_output=True)
    assert run.stdout.split() == [b"benchmarks", b"ppl_inference"], run.stderr

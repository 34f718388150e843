import atexit
import gc
import os
import shutil
import tempfile

import pytest

# A cache of the run's own, which its workers and subprocesses share.
if "PPL_MODELS_CACHE" not in os.environ:
    os.environ["PPL_MODELS_CACHE"] = tempfile.mkdtemp(prefix="ppl-models-")
    atexit.register(shutil.rmtree, os.environ["PPL_MODELS_CACHE"], ignore_errors=True)
# JAX's caches hold millions of objects, and every full collection visits them all.
gc.set_threshold(100_000, 20, 50)

pytest_plugins = ["tests.fixtures"]

# These fit tiny corpora for a few sweeps, so that most of their time goes to compiling, and LLVM's optimisations
# are a third of that. The engine's own tests, and all subprocesses, run the kernels as users get them.
_UNOPTIMISED = ("analysis", "api", "cli", "comparing", "paper", "prediction", "report", "test_docs.py", "zoo")


def pytest_configure():
    from ppl_inference.runtime import compiling

    compiling.MAX_KERNELS = 2000  # or the tests would drop the kernels that they share, and trace them again


@pytest.hookimpl(tryfirst=True)
def pytest_runtest_setup(item):
    import jax

    folder = item.path.relative_to(os.path.dirname(__file__)).parts[0]
    jax.config.update("jax_disable_most_optimizations", folder in _UNOPTIMISED)

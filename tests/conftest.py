import atexit
import gc
import os
import shutil
import tempfile

# A cache of the run's own, which its workers and subprocesses share.
if "PPL_MODELS_CACHE" not in os.environ:
    os.environ["PPL_MODELS_CACHE"] = tempfile.mkdtemp(prefix="ppl-models-")
    atexit.register(shutil.rmtree, os.environ["PPL_MODELS_CACHE"], ignore_errors=True)
# JAX's caches hold millions of objects, and every full collection visits them all.
gc.set_threshold(100_000, 20, 50)

pytest_plugins = ["tests.fixtures"]


def pytest_configure():
    from ppl_inference.runtime import compiling

    compiling.MAX_KERNELS = 2000  # or the tests would drop the kernels that they share, and trace them again

"""What needs a process of its own: piled-up kernels, forks and signals."""

import os
import signal
import subprocess
import sys
import threading
import time
import zlib

import pytest

from ppl_models import compile_cache
from ppl_models.files import check_writable
from ppl_models.fitting.workers import side_by_side

LONG_LIVED = """
import multiprocessing, sys, warnings
import numpy as np, ppl_models as ppl
from jax.extend.backend import get_backend
from ppl_inference.runtime import compiling
from ppl_models.compile_cache import use_compilation_cache

compiling.MAX_KERNELS, kernel, alive = 4, compiling.compiled(lambda x: x + 1), []
for size in range(1, 21):
    use_compilation_cache()
    kernel(np.ones(size))
    alive.append(len(get_backend().live_executables()))
print(max(alive))

def work(_):
    return ppl.fit("lda", [["a"]])

if sys.platform == "linux":
    warnings.simplefilter("ignore")
    with multiprocessing.get_context("fork").Pool(1) as pool:
        pool.map(work, [0])
"""


@pytest.mark.slow
def test_kernels_do_not_pile_up_and_a_forked_pool_is_told_to_spawn():
    result = subprocess.run([sys.executable, "-c", LONG_LIVED], capture_output=True, text=True, timeout=200)
    assert 4 < int(result.stdout) < 8
    assert sys.platform != "linux" or "get_context('spawn')" in result.stderr


BUSY = """
import hashlib, signal, sys
from ppl_models.cli.signals import stop_at_once
from ppl_models.files import replacing

signal.signal(signal.SIGINT, signal.default_int_handler)
stop_at_once()
with replacing(sys.argv[1]):
    print(flush=True)
    hashlib.pbkdf2_hmac("sha256", b"", b"", 2**30)  # as long in C as a compilation or a collective
"""


@pytest.mark.skipif(os.name != "posix", reason="needs signals")
@pytest.mark.parametrize("stop", ["SIGINT", "SIGTERM", "SIGKILL"])
def test_a_signal_stops_a_busy_command_and_nothing_is_left(stop, tmp_path):
    number = getattr(signal, stop)
    with subprocess.Popen(
        [sys.executable, "-c", BUSY, tmp_path / "fit.nc"], stdout=subprocess.PIPE
    ) as process:
        try:
            process.stdout.readline()
            check_writable(tmp_path / "other.nc")
            assert len(list(tmp_path.iterdir())) == 1  # a live process keeps its file
            process.send_signal(number)
            assert process.wait(10) == (-number if stop == "SIGKILL" else 128 + number)
        finally:
            process.kill()
    if stop == "SIGKILL":
        assert list(tmp_path.iterdir())
        check_writable(tmp_path / "fit.nc")
    assert not list(tmp_path.iterdir())


@pytest.fixture
def python_s_handler():
    earlier = signal.signal(signal.SIGINT, signal.default_int_handler)
    yield
    assert signal.signal(signal.SIGINT, earlier) is signal.default_int_handler


def test_an_interrupt_that_was_swallowed_is_raised_again(python_s_handler):
    def chain(progress):
        with pytest.raises(KeyboardInterrupt):
            signal.raise_signal(signal.SIGINT)
        progress("draws")
        pytest.fail("the chain went on")

    with pytest.raises(KeyboardInterrupt), side_by_side(False, None) as run:
        run([chain])


@pytest.mark.skipif(os.name != "posix", reason="needs signals")
def test_an_interrupt_does_not_wait_for_busy_chains(python_s_handler):
    released, main = threading.Event(), threading.get_ident()

    def first(_):
        time.sleep(0.05)
        signal.pthread_kill(main, signal.SIGINT)
        released.wait(20)

    began = time.monotonic()
    with pytest.raises(KeyboardInterrupt), side_by_side(False, None) as run:
        run([first, lambda _: released.wait(20)])
    released.set()
    assert time.monotonic() - began < 10


def test_damaged_cache_entries_are_removed(tmp_path):
    whole = zlib.compress(os.urandom(999)), compile_cache.zstd.compress(os.urandom(999))
    for number, content in enumerate([*whole, b"", *(entry[:500] for entry in whole)]):
        (tmp_path / f"{number}-cache").write_bytes(content)
    compile_cache.tidy(tmp_path)
    assert sorted(path.name for path in tmp_path.glob("*-cache")) == ["0-cache", "1-cache"]
    (tmp_path / "0-cache").write_bytes(whole[0][:500])
    compile_cache.tidy(tmp_path)
    assert [path.name for path in tmp_path.glob("*-cache")] == ["1-cache"]

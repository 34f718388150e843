"""Two real processes on loopback."""

import json
import os
import signal
import socket
import subprocess
import sys
import time

import numpy as np
import pytest

import ppl_models as ppl
from ppl_models.fitting.distributed import share
from tests.zoo import planted
from tests.zoo.test_zoo import matched

PROGRAM = "import sys; from ppl_models.cli import main; sys.exit(main())"


def launch(folder, *arguments):
    """The processes cannot use the cache, so these tests spare them the time that optimising takes."""
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        address = f"127.0.0.1:{probe.getsockname()[1]}"
    command = [sys.executable, "-c", PROGRAM, "fit", "forum.parquet", "--topics", "3", "--json", *arguments]
    command += ["--coordinator", address, "--processes", "2", "--process-index"]
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
    pipes["env"] = os.environ | {"PPL_MODELS_CACHE": str(folder / "cache")}
    pipes["env"] |= {"XLA_FLAGS": "--xla_backend_optimization_level=0"}
    (folder / "elsewhere").mkdir()  # the second process needs no data
    return [
        subprocess.Popen([*command, str(index)], cwd=place, **pipes)
        for index, place in enumerate((folder, folder / "elsewhere"))
    ]


def finish(processes):
    try:
        return [process.communicate(timeout=300) for process in processes]
    finally:
        for process in processes:
            process.kill()


@pytest.mark.parametrize("count", [1, 3, 240])
def test_shares_are_whole_threads_that_add_up(count):
    corpus = planted.shape()
    shares = [share(corpus, index, count) for index in range(count)]
    assert [name for own in shares for name in own.thread_ids] == corpus.thread_ids
    np.testing.assert_array_equal(np.concatenate([own.words.id for own in shares]), corpus.words.id)
    assert all(own.num_threads and own.num_authors == corpus.num_authors for own in shares)
    assert max(len(own.words) for own in shares) < len(corpus.words) / count + 250


@pytest.mark.slow
@pytest.mark.parametrize(("model", "sites"), [("lda", ("beta", "theta")), ("topic_flow", ("beta", "A"))])
def test_two_processes_agree_with_one(model, sites, tmp_path):
    planted.corpus(model).table.write_parquet(tmp_path / "forum.parquet")
    processes = launch(tmp_path, "--model", model, "--draws", "150")
    (out, errors), (other, _) = finish(processes)
    assert [process.returncode for process in processes] == [0, 0], errors
    assert not list((tmp_path / "cache").glob("*-cache"))  # so a second run is just like the first
    assert json.loads(out)["out"] == "fit.nc" and not other

    two, one = (
        ppl.load(tmp_path / "fit.nc"),
        ppl.fit(model, tmp_path / "forum.parquet", num_topics=3, num_draws=150, search=False),
    )
    order = matched(two.topic_word(), one.topic_word())[0]
    for site in sites:
        found = two.posterior_mean(site)
        found = found.isel({dim: order for dim in found.dims if dim.endswith("topic")})
        np.testing.assert_allclose(found, one.posterior_mean(site), atol=0.02)
    spread = [fit.chain().traces["beta"].std(axis=0).mean() for fit in (two, one)]
    assert spread[0] == pytest.approx(spread[1], rel=0.1)
    joints = [fit.chain().scores for fit in (two, one)]
    assert joints[0].mean() == pytest.approx(joints[1].mean(), abs=3 * joints[1].std() + 1)


@pytest.mark.slow
def test_a_killed_process_ends_the_other_with_a_clear_error(tmp_path):
    planted.corpus("lda").table.write_parquet(tmp_path / "forum.parquet")
    (tmp_path / "mine.py").write_text(
        "import os, pathlib, ppl_models as ppl\n"
        "def model(corpus, num_topics):\n"
        "    if corpus.num_threads in range(100, 140):\n"
        "        pathlib.Path(__file__).with_name(f'started {os.getpid()}').touch()\n"
        "    ppl.zoo.lda(corpus, num_topics)\n"
    )
    first, second = launch(tmp_path, "--model", f"{tmp_path}/mine.py:model", "--draws", "1000000")
    while len(list(tmp_path.glob("started *"))) < 2 and first.poll() is None:
        time.sleep(0.1)
    time.sleep(3)
    second.terminate()  # `main` has no handler of its own, so this is what a user's script gets
    (_, errors), _ = finish([first, second])
    assert second.returncode == -signal.SIGTERM
    assert first.returncode == 1 and "another process of this fit has stopped" in errors
    assert not (tmp_path / "fit.nc").exists()

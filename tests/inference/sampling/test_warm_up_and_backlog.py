"""When a warm-up ends, and the thread that records sweeps."""

import threading

import numpy as np
import pytest

from ppl_inference.sampling import gibbs
from ppl_inference.sampling.backlog import backlog


@pytest.mark.parametrize("rise", [0, 0.02, 0.06])
def test_the_warm_up_leaves_less_drift_than_fails_a_run_of_50_draws(rise):
    """Real text has about -8 nats a token, and gains up to 0.06 for each unit in the log of the sweeps."""
    history = -8 + rise * np.log(np.arange(1, 400))
    length = next(n for n in range(300) if gibbs._has_slowed(list(history[:n])))
    draws = history[length : length + 50]
    assert draws[-16:].mean() - draws[:16].mean() < 0.001 * 50 * 2 / 3
    assert length == 10 if not rise else 10 < length < 70


def test_a_backlog_runs_behind_its_caller_and_in_order():
    started, done = threading.Event(), []
    with backlog(3) as later:
        later(lambda: done.append(started.wait(10)))
        later(lambda: done.append("second"))
        assert not done
        started.set()
    assert done == [True, "second"]


def test_a_backlog_raises_the_error_of_a_task():
    with pytest.raises(ZeroDivisionError), backlog(3) as later:
        later(lambda: 1 / 0)

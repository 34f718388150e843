"""Drawing in stretches that are saved, and going on from a saved one."""

import math
import os
import time
from functools import partial
from typing import Any

import jax

from ppl_inference import Chain, Estimate, Plan, Sweep
from ppl_models.errors import InputError
from ppl_models.fitting.workers import Run
from ppl_models.record import storage
from ppl_models.record.record import Record

_CHECKPOINT_SECONDS = 60.0
_FIRST_STRETCH = 5  # sweeps, to learn the pace


def draw(plan: Plan, seed: int, number: int, estimate: Estimate, total: int, progress: Any) -> Estimate:
    return Chain(plan, seed, number, progress).sample(estimate, total)


def sample(
    base: Record,
    plan: Plan,
    estimates: list[Estimate],
    total: int,
    run: Run,
    checkpoint: Any = None,
    began: float = 0,
) -> Record:
    """In stretches of about a minute if there is a checkpoint, which is itself a fit with fewer draws."""
    seconds = float(os.environ.get("PPL_MODELS_CHECKPOINT_SECONDS", _CHECKPOINT_SECONDS))
    stretch, seed = total if checkpoint is None else _FIRST_STRETCH, base.settings.seed
    due = began + seconds / 2
    while (done := estimates[0].num_draws) < total:
        start, target = time.monotonic(), min(done + stretch, total)
        estimates = run(
            [partial(draw, plan, seed, n, estimate, target) for n, estimate in enumerate(estimates)]
        )
        stretch = max(int(seconds * (target - done) / (time.monotonic() - start)), 1)
        if checkpoint is not None and target < total and time.monotonic() > due:
            storage.save(base.with_estimates(estimates), checkpoint, text=False)
            due = time.monotonic() + seconds / 2
    return base.with_estimates(estimates)


def resumed(
    wanted: Record, plan: Plan, checkpoint: str | os.PathLike[str], num_chains: int, num_draws: int
) -> list[Estimate]:
    earlier = storage.load(checkpoint)
    same = {
        "settings": earlier.settings == wanted.settings,
        "model": earlier.schema.plan == wanted.schema.plan,
        "number of chains": earlier.num_chains == num_chains,
        "data": earlier.corpus.fingerprint() == wanted.corpus.fingerprint(),
        "number of draws": earlier.num_draws <= num_draws,
    }
    if differences := [what for what, equal in same.items() if not equal]:
        raise InputError(
            f"{checkpoint} is from a fit with other {' and '.join(differences)}. Repeat that one, or do not resume."
        )
    first, *_ = estimates = earlier.as_sampled()
    assert first.state is not None
    log_joint = Sweep(plan.layout, jax.device_put(first.state), None).log_joint()
    if not math.isclose(log_joint, first.scores[-1], rel_tol=1e-6):
        raise InputError(
            f"a number in the model or in its columns has changed since {checkpoint}. Undo that, or do not resume."
        )
    return estimates

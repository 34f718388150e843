"""Drawing in stretches that are saved, and going on from a saved one."""

import math
import os
import time
from functools import cache, partial
from pathlib import Path
from typing import Any

import jax

from ppl_inference import Estimate, Plan, Sweep, chain_for
from ppl_models.corpus.team import Team
from ppl_models.errors import InputError
from ppl_models.files import Location, check_writable
from ppl_models.fitting.memory import result_bytes
from ppl_models.fitting.workers import Run
from ppl_models.prediction.without_words import predicts_without_words
from ppl_models.record import sealing, storage
from ppl_models.record.digest import Digest
from ppl_models.record.record import Record
from ppl_models.record.schema import Kind, Schema
from ppl_models.record.settings import Method

_CHECKPOINT_SECONDS = 60.0
_MIN_STRETCH = 5  # sweeps at first, to learn the pace


def own_checkpoint(checkpoint: Location, index: int) -> Location:
    """Each of several processes keeps its own share, and they may have one folder."""
    return f"{os.fspath(checkpoint)}.{index}" if index else checkpoint


def check_checkpoint(checkpoint: Location | None, resume: bool, method: str) -> None:
    """Before the work starts. A file that lies there already is only ever gone on from, never started over."""
    if checkpoint is None:
        if resume:
            raise InputError("resume=True needs checkpoint=, the file to go on from.")
        return
    check_writable(checkpoint)
    if exists(checkpoint) and not resume:
        raise InputError(
            f"{checkpoint} exists, and may hold an interrupted fit. Go on from it with --resume (resume=True in "
            "Python), or delete it to start again."
        )
    if exists(checkpoint) and method == Method.EM:
        raise InputError(
            f"{checkpoint} is not from EM, which writes no checkpoint. Resume by Gibbs, or delete it."
        )


def check_room(checkpoint: Location, base: Record, plan: Plan, num_chains: int, num_draws: int) -> None:
    """For a checkpoint and, beside it, the next one or the finished fit. EM has no draws, and no checkpoint."""
    corpus = base.corpus.table.estimated_size() // 2 + 2 * len(base.corpus.contents.word)
    size = int(corpus) + num_chains * result_bytes(plan.graph, num_draws)
    check_writable(checkpoint, size * (2 if num_draws and not exists(checkpoint) else 1))


def exists(checkpoint: Location) -> bool:
    """An empty file, as `tempfile` makes them, holds nothing to lose."""
    return Path(checkpoint).exists() and Path(checkpoint).stat().st_size > 0


def draw(plan: Plan, seed: int, number: int, estimate: Estimate, total: int, progress: Any) -> Estimate:
    return chain_for(plan, seed, number, progress).sample(estimate, total)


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
    due, team, seed = began + seconds / 2, Team(plan.sharing.cluster), base.settings.seed
    # A warm-up that has just been run gives a cautious guess at the pace, since its time includes the start.
    pace = 0 if estimates[0].num_draws else estimates[0].num_warmup / (time.monotonic() - began)
    stretch = total if checkpoint is None else team.send(max(int(seconds * pace / 2), _MIN_STRETCH), sender=0)
    # A whole fit from which the user goes on must not lose its text.
    is_whole = checkpoint is not None and exists(checkpoint) and storage.holds_words(checkpoint)
    digest = cache(lambda: None if is_whole else Digest(predicts_without_words(base)))
    while (done := estimates[0].num_draws) < total:
        start, target = time.monotonic(), min(done + stretch, total)
        estimates = run(
            [partial(draw, plan, seed, n, estimate, target) for n, estimate in enumerate(estimates)]
        )
        pace = (target - done) / (time.monotonic() - start)
        stretch, is_due = team.send([max(int(seconds * pace), 1), time.monotonic() > due], sender=0)
        if checkpoint is not None and target < total and is_due:
            _write(base.with_estimates(estimates), checkpoint, digest(), team)
            due = time.monotonic() + seconds / 2
    return base.with_estimates(estimates)


def _write(fit: Record, checkpoint: Location, digest: Digest | None, team: Team) -> None:
    """No process gives up its last checkpoint until all have the next, so they always have one in common."""
    if team.size == 1:
        return storage.write(fit, checkpoint, digest, quick=True)
    storage.write(fit, _next(checkpoint), digest, quick=True)
    team.each(None)
    _next(checkpoint).replace(checkpoint)


def _next(checkpoint: Location) -> Path:
    return Path(f"{os.fspath(checkpoint)}.next")


def is_in_step(checkpoint: Location, team: Team) -> bool:
    """Make the latest checkpoint that all processes have each one's own. False if none has any yet."""
    files = {
        storage.load(path).num_draws: path for path in (Path(checkpoint), _next(checkpoint)) if exists(path)
    }
    common = set.intersection(*map(set, team.each(list(files))))
    if not common and any(team.each(exists(checkpoint))):
        raise InputError(
            f"{checkpoint} and the other processes' checkpoints are not of one moment, or some are missing. Resume "
            "with the same processes in the same folders, or delete the checkpoints to start again."
        )
    if common:
        files[max(common)].replace(checkpoint)
    _next(checkpoint).unlink(missing_ok=True)
    return bool(common)


def _essence(schema: Schema) -> tuple[list[str], list[Any]]:
    """The plan, but for how latents and tables are drawn. Only the updates of continuous sites keep any tuning."""
    lines = [line for line in schema.plan.splitlines() if not line.lstrip().startswith("kernel:")]
    return lines, [site.kernels for site in schema.sites.values() if site.kind is Kind.CONTINUOUS]


def resumed(
    wanted: Record, plan: Plan, checkpoint: Location, num_chains: int, num_draws: int
) -> list[Estimate]:
    earlier = storage.load(checkpoint)
    same = {
        "settings": earlier.settings == wanted.settings,
        "model": _essence(earlier.schema) == _essence(wanted.schema),
        "number of chains": earlier.num_chains == num_chains,
        "data": earlier.corpus.fingerprint() == wanted.corpus.fingerprint(),
        "number of draws": earlier.num_draws <= num_draws,
    }
    if differences := [what for what, equal in same.items() if not equal]:
        raise InputError(
            f"{checkpoint} is from a fit with other {' and '.join(differences)}. Repeat that one, or do not resume."
        )
    if earlier.digest is not None:
        if earlier.digest.sealed is None:
            raise InputError(
                f"{checkpoint} does not hold the state of its chains, so they cannot go on. Fit again."
            )
        earlier = sealing.unsealed(earlier, wanted.corpus)
    first, *_ = estimates = earlier.as_sampled()
    assert first.state is not None
    log_joint = Sweep(plan.layout, jax.device_put(first.state), None).log_joint()
    if not math.isclose(log_joint, first.scores[-1], rel_tol=1e-6):
        raise InputError(
            f"a number in the model or in its columns has changed since {checkpoint}. Undo that, or do not resume."
        )
    return estimates

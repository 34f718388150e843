"""Did each chain run long enough?"""

from typing import Any

import numpy as np
import polars as pl

from ppl_models.analysis import assignments
from ppl_models.analysis.axes import num_observations
from ppl_models.diagnostics import series
from ppl_models.diagnostics.columns import table
from ppl_models.diagnostics.moves import Moves
from ppl_models.diagnostics.statuses import Run
from ppl_models.record.record import Record
from ppl_models.record.settings import Method

MIN_DRAWS = 50
_MAX_Z, _MAX_DEVIATIONS = 4.0, 3.0
# On real text the log joint rises like the log of the sweeps, so any run drifts by about as much as one a tenth as
# long. The limit is therefore on the pace, which more draws do lower, with a cap for long runs. It is in nats a
# token for the log joint, and in shares of all words for the topics' sizes. Under the floor nothing is worth saying.
_MAX_A_SWEEP, _MAX_IN_ALL, _FLOOR = 0.001, 0.25, 0.01
_MAX_EM_GAIN = 0.002  # in nats a token, of the last step


def chains(fit: Record, moves: Moves) -> pl.DataFrame:
    rows = []
    for number, chain in enumerate(fit.chains):
        row = {"chain": number, "best": number == fit.best_chain, "log_joint": chain.score}
        rows.append(row | (_em(fit, number) if fit.method is Method.EM else _gibbs(fit, number, moves)))
    return table("chains", rows)


def _gibbs(fit: Record, number: int, moves: Moves) -> dict[str, Any]:
    chain = fit.chains[number]
    log_joint, shares = chain.scores, assignments.topic_shares(fit, chain)
    drift = float(series.change(log_joint)) / num_observations(fit)
    z, _ = series.standardised_change(log_joint) or (None, None)
    row: dict[str, Any] = {"drift": drift, "drift_z": z, "ess": series.ess(log_joint[None, :, None])}
    clear = abs(drift) * _is_clear(log_joint)
    if shares is not None:
        change = series.change(shares)
        row |= {"share_drift": np.abs(change).sum() / 2, "share_ess": series.ess(shares[None])}
        # Along the direction of the change, the shares are one series.
        clear = max(clear, row["share_drift"] * _is_clear(shares @ change))
    if chain.num_draws < MIN_DRAWS:
        return row | {"draws": chain.num_draws, "status": Run.TOO_SHORT}
    frozen = ", ".join(moves.frozen(number)) or None
    limit = min(_MAX_A_SWEEP * chain.num_draws * 2 / 3, _MAX_IN_ALL)
    status = Run.DRIFTING if clear > limit else Run.CREEPING if clear > _FLOOR else Run.SETTLED
    return row | {"draws": chain.num_draws, "status": Run.FROZEN if frozen else status, "frozen": frozen}


def _is_clear(values: np.ndarray) -> bool:
    """Standard errors alone would not do: a slow series that is short has fewer effective draws than it shows."""
    errors, deviations = series.standardised_change(values) or (0, 0)
    return abs(errors) > _MAX_Z and abs(deviations) > _MAX_DEVIATIONS


def _em(fit: Record, number: int) -> dict[str, Any]:
    """Left to itself, EM stops where more steps would overfit, even if its objective still rises."""
    gains = np.diff(fit.chains[number].scores) / num_observations(fit)
    gain = float(gains[-1]) if len(gains) else None
    cut_short = fit.settings.num_steps is not None and (gain is None or gain > _MAX_EM_GAIN)
    return {"drift": gain, "status": Run.TOO_SHORT if cut_short else Run.SETTLED}

"""The tables of a diagnosis. Each keeps its columns when it has no rows; what cannot be known is null."""

from collections.abc import Iterable, Mapping
from typing import Any

import polars as pl

COLUMNS: dict[str, dict[str, type]] = {
    "chains": {
        "chain": int,
        "best": bool,
        "draws": int,
        "log_joint": float,
        "drift": float,
        "drift_z": float,
        "ess": float,
        "share_drift": float,
        "share_ess": float,
        "status": str,
        "frozen": str,
    },
    "rhat": {
        "quantity": str,
        "entries": int,
        "draws": int,
        "rhat": float,
        "rhat_max": float,
        "ess": float,
        "status": str,
    },
    "moves": {
        "latent": str,
        "length": str,
        "elements": int,
        "move_rate": float,
        "never_moved": float,
        "stuck": float,
    },
    "topics": {
        "topic": int,
        "name": str,
        "words": str,
        "size": float,
        "size_low": float,
        "size_high": float,
        "recurs": bool,
        "found_in": int,
        "similarity": float,
        "npmi": float,
        "exclusivity": float,
        "top_thread": str,
        "thread_share": float,
        "top_author": str,
        "author_share": float,
        "trusted": bool,
        "note": str,
    },
    "matches": {
        "other_fit": str,
        "topic": int,
        "name": str,
        "other_topic": int,
        "other_name": str,
        "similarity": float,
    },
    "sites": {"site": str, "quote": str, "except_topics": str, "reason": str},
    "disagreements": {"site": str, "entry": str, "best": float, "low": float, "high": float, "rhat": float},
    "ranges": {"quantity": str, "best": float, "low": float, "high": float},
    "predictive": {
        "check": str,
        "observed": float,
        "replicated": float,
        "low": float,
        "high": float,
        "status": str,
    },
    "variants": {
        "fit": str,
        "method": str,
        "num_topics": int,
        "chains": int,
        "draws": int,
        "outcome": str,
        "passed": bool,
        "trusted": int,
        "npmi": float,
        "exclusivity": float,
        "elpd": float,
        "elpd_diff": float,
        "elpd_se": float,
        "bad_k": float,
        "perplexity": float,
        "next_step": str,
    },
}


def table(name: str, rows: Iterable[Mapping[str, Any]] = ()) -> pl.DataFrame:
    return pl.DataFrame(list(rows), schema=COLUMNS[name]).fill_nan(None)

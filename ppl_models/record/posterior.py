"""A fit's draws, in the layout that ArviZ reads."""

from typing import NamedTuple

import numpy as np

from ppl_models.record.record import Record
from ppl_models.record.schema import variable_name
from ppl_models.record.settings import Method


class Variable(NamedTuple):
    """`chains` has an array of (draw, *dims) for each chain."""

    dims: tuple[str, ...]
    chains: list[np.ndarray]


def draw_numbers(fit: Record) -> np.ndarray:
    """The sweeps whose draws were kept. The estimate of EM counts as one draw."""
    first = fit.chains[0]
    return (
        np.zeros(1, int)
        if fit.method is Method.EM
        else np.arange(first.thin - 1, first.num_draws, first.thin)
    )


def variables(fit: Record) -> dict[str, dict[str, Variable]]:
    """Those of each group. No array is copied."""
    is_em = fit.method is Method.EM
    draws = [{n: mean[None] for n, mean in c.means.items()} if is_em else c.draws for c in fit.chains]
    sites = {
        variable_name(name): Variable(fit.schema.sites[name].dims, [chain[name] for chain in draws])
        for name in draws[0]
    }
    log_joint = [chain.scores[-1:] if is_em else chain.scores[draw_numbers(fit)] for chain in fit.chains]
    return {"posterior": sites, "sample_stats": {"lp": Variable((), log_joint)}}

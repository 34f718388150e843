from dataclasses import replace

import numpy as np
import polars as pl
import pytest

import ppl_models as ppl
from tests.analysis.planted import forum, known, planted


def test_a_topics_ranges_leave_out_the_chains_that_lack_it():
    fit = planted(
        ppl.zoo.asymmetric_lda, forum(), {"beta": known()["beta"], "alpha": np.ones(3)}, num_topics=3
    )
    best = fit.chain()

    def chain(lacks, alpha, sizes):
        beta = best.means["beta"].copy()
        beta[lacks] = 1 / beta.shape[1]
        means = best.means | {"beta": beta, "alpha": np.array(alpha)}
        return replace(
            best, means=means, usage=best.usage | {"beta": np.array(sizes)}, scores=best.scores - 1
        )

    chains = [best, chain([2], [1.1, 1.2, 9], [90.0, 120, 90]), chain([1, 2], [0.9, 7, 8], [105.0, 15, 180])]
    result = replace(fit, chains=chains, orders=[{}] * 3, declared=None).diagnose()
    ranges = result.ranges.filter(pl.col("quantity").str.starts_with("alpha"))
    assert ranges["low", "high"].rows() == [(0.9, 1.1), (1, 1.2), (None, None)]
    assert result.topics["size_low"].to_list() == pytest.approx([0.3, 1 / 3, None])
    assert result.topics["size_high"].to_list() == pytest.approx([0.35, 0.4, None])

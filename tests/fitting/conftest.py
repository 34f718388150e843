import polars as pl
import pytest

import ppl_models as ppl
from tests.zoo import planted


@pytest.fixture(scope="session")
def corpus():
    return planted.corpus("link_lda")


@pytest.fixture(scope="session")
def fit(corpus):
    return ppl.fit(ppl.zoo.link_lda, corpus, num_topics=planted.K, num_draws=20, num_chains=2)


@pytest.fixture(scope="session")
def new(corpus):
    return corpus.table.filter(pl.col("thread_id").is_in(corpus.thread_ids[-20:]))

"""Fixtures that the tests of several folders share."""

import functools
from collections.abc import Callable
from pathlib import Path

import polars as pl
import pytest

import ppl_models as ppl
from ppl_models.api import fit as fitting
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


@pytest.fixture(scope="session")
def samples() -> Path:
    return Path(__file__).parent / "reading" / "samples"


@pytest.fixture
def write(tmp_path: Path) -> Callable[..., Path]:
    def write(content: str | bytes, name: str = "forum.csv") -> Path:
        path = tmp_path / name
        path.parent.mkdir(exist_ok=True)
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        return path

    return write


@pytest.fixture
def fits(monkeypatch):
    """The name and options of each fit that a suite runs."""
    made, fit = [], fitting.fit

    @functools.wraps(fit)  # a suite reads the options from its signature when it is first imported
    def counted(model, corpus, **options):
        made.append((model.name, options))
        return fit(model, corpus, **options)

    monkeypatch.setattr(fitting, "fit", counted)
    return made

"""Columns of vectors: reading them, making them, and drawing them."""

import sys

import numpy as np
import numpyro
import numpyro.distributions as dist
import polars as pl
import pytest

import ppl_models as ppl
from ppl_models.cli import main
from ppl_models.corpus import withholding

MESSAGES = pl.DataFrame(
    {
        "id": ["a", "b", "c", "d"],
        "parent_id": [None, "a", "a", None],
        "text": ["rain bread rain", "[deleted]", "chess", "rain bread rain"],
    }
)
VECTORS = [[3.0, -4.0], None, [0.0, 0.0], [0.5, 1e-05]]


def corpus_of(messages):
    return ppl.Corpus.from_messages(messages, stop_words=False, min_count=1)


@pytest.mark.parametrize("saved", ["list", "array", "jsonl", "csv", "numpy's csv"])
def test_vectors_are_read_as_people_save_them(saved, tmp_path):
    messages = MESSAGES.with_columns(
        e=pl.Series(VECTORS, dtype=pl.Array(pl.Float32, 2) if saved == "array" else None)
    )
    if saved == "jsonl":
        messages.write_ndjson(tmp_path / "forum.jsonl")
    elif "csv" in saved:
        written = [vector and str(vector if saved == "csv" else np.array(vector)) for vector in VECTORS]
        messages.with_columns(e=pl.Series(written)).write_csv(tmp_path / "forum.csv")
    vectors = corpus_of(next(tmp_path.iterdir(), messages)).messages.vectors("e")
    assert vectors.known.tolist() == [True, False, False, True]
    np.testing.assert_allclose(vectors.value, [[3, -4], [0, 0], [0, 0], [0.5, 1e-5]])
    np.testing.assert_allclose(vectors.standard[0], np.array([0.6, -0.8]) * 2**0.5, rtol=1e-6)


def test_missing_and_mismatched_vectors_are_named():
    corpus = corpus_of(MESSAGES.with_columns(e=pl.Series(VECTORS), ragged=pl.Series([[1.5], [1.0, 2.0]] * 2)))
    with pytest.raises(ppl.InputError, match=r"no column 'embedding'.*ppl\.embed"):
        ppl.explain("embedding_flow", corpus)
    with pytest.raises(ppl.InputError, match="all of one length"):
        corpus.messages.vectors("ragged")
    with pytest.raises(ppl.InputError, match="lack the column 'e'"):
        corpus.encoder.encode(MESSAGES).messages.vectors("e")
    with pytest.raises(ppl.InputError, match="has one of 3 here"):
        corpus.encoder.encode(MESSAGES.with_columns(e=pl.Series([[1.0, 2.0, 3.5]] * 4))).messages.vectors("e")


def test_embeddings_written_as_text_are_withheld_with_the_words():
    written = [str(row) for row in np.random.default_rng(0).normal(size=(4, 12))]
    contents = corpus_of(MESSAGES.with_columns(e=pl.Series(written))).contents
    assert "e" not in withholding.without_words(contents, "").table.columns


class Lengths:
    def __init__(self, name=None):
        self.seen = []

    def encode(self, texts, **_):
        self.seen += texts
        return np.array([[len(text), 0.5] for text in texts])


def test_each_distinct_text_is_embedded_once():
    embedded = ppl.embed(MESSAGES, encoder := Lengths())
    assert encoder.seen == ["rain bread rain", "chess"]
    assert embedded["embedding"].to_list() == [[15, 0.5], None, [5, 0.5], [15, 0.5]]
    with pytest.raises(ppl.InputError, match="already"):
        ppl.embed(embedded, encoder)


def test_the_command_needs_the_extra_and_writes_the_column(tmp_path, monkeypatch, capsys):
    MESSAGES.write_csv(tmp_path / "forum.csv")
    command = ["embed", str(tmp_path / "forum.csv"), "--out", str(tmp_path / "out.parquet")]
    monkeypatch.setitem(sys.modules, "sentence_transformers", None)
    assert main(command) == 1 and ".[embeddings]" in capsys.readouterr().err
    monkeypatch.setitem(
        sys.modules, "sentence_transformers", type("Module", (), {"SentenceTransformer": Lengths})
    )
    assert main(command) == 0
    assert corpus_of(tmp_path / "out.parquet").messages.vectors("embedding").value[:, 0].tolist() == [
        15,
        0,
        5,
        15,
    ]


def test_simulated_counts_and_stacked_columns_take_their_places(caplog):
    def stacked(corpus):
        return np.stack([corpus.messages.numbers(name).value for name in "xy"], axis=1)

    def bags(corpus):
        counts = np.zeros((corpus.num_threads, corpus.words.vocab_size), int)
        np.add.at(counts, (corpus.words.thread, corpus.words.id), 1)
        return counts

    def model(corpus):
        numpyro.sample("bags", dist.Poisson(20.0), obs=bags(corpus))
        numpyro.sample(
            "places", dist.Normal(numpyro.sample("mean", dist.Normal(50, 1)), 1), obs=stacked(corpus)
        )

    real = corpus_of(MESSAGES.with_columns(x=pl.int_range(4) + 0.5, y=pl.int_range(4) * -1.5))
    drawn = ppl.simulate(model, real, given={"bags": [[7, 0, 30], [1, 9, 2]]})
    assert drawn.truth["places"].min() > 40 and "no place" not in caplog.text
    again = drawn.encoder.encode(drawn.table)
    np.testing.assert_array_equal(bags(again), [[7, 0, 30], [1, 9, 2]])
    np.testing.assert_allclose(stacked(again), drawn.truth["places"])

"""A corpus that is read in pieces and kept on disk is the corpus that is read at once."""

import gc
import pickle
import tempfile

import numpy as np
import polars as pl
import pytest

import ppl_models as ppl
from ppl_models.reading import spilling
from tests.corpus.forums import BUSY_OPTIONS, busy_forum, differences


def use_small_pieces(monkeypatch):
    monkeypatch.setattr(spilling, "PIECE_BYTES", 5_000)
    monkeypatch.setattr(spilling, "PIECE_ENTRIES", 250)


def is_mapped(address):
    files = (np.frombuffer(file, np.uint8) for file in spilling._mapped)
    return any(file.ctypes.data <= address < file.ctypes.data + len(file) for file in files)


@pytest.mark.parametrize(
    ("suffix", "options"), [("parquet", {}), ("csv", BUSY_OPTIONS), ("parquet", {"tokenizer": str.split})]
)
def test_pieces_give_the_same_corpus_on_disk(suffix, options, tmp_path, monkeypatch):
    getattr(busy_forum().reverse(), f"write_{suffix}")(path := tmp_path / f"forum.{suffix}")
    whole = ppl.Corpus.from_messages(path, **options)
    assert whole.encoder.boilerplate.bots == ("helper",) and whole.counts["repeated_messages"] >= 6
    assert not is_mapped(whole.contents.word.ctypes.data)

    use_small_pieces(monkeypatch)
    corpus = ppl.Corpus.from_messages(path, **options)
    assert not differences(corpus, whole)
    assert is_mapped(corpus.contents.word.ctypes.data) and is_mapped(corpus.words.thread.ctypes.data)
    chunks = (
        chunk.to_arrow(compat_level=pl.CompatLevel.newest()) for chunk in corpus.table["text"].get_chunks()
    )
    in_memory = {
        b.address: b.size for chunk in chunks for b in chunk.buffers()[2:] if not is_mapped(b.address)
    }
    assert sum(in_memory.values()) < corpus.table["text"].estimated_size() / 3
    np.testing.assert_array_equal(corpus.words.thread, whole.words.thread)
    reopened = ppl.Corpus.from_arrays(corpus.to_arrays(), options.get("tokenizer"))
    assert not differences(reopened, whole) and reopened.table.schema == whole.table.schema
    assert not differences(pickle.loads(pickle.dumps(corpus)), whole)


def test_the_text_of_many_small_files_goes_to_disk(tmp_path, monkeypatch):
    for number, part in enumerate(busy_forum().iter_slices(20)):
        part.write_ndjson(tmp_path / f"{number:02}.jsonl")
    whole = ppl.read(tmp_path)
    use_small_pieces(monkeypatch)
    table = ppl.read(tmp_path)
    assert table.equals(whole)
    texts = table["text"].head(20).to_arrow(compat_level=pl.CompatLevel.newest())
    assert is_mapped(texts.buffers()[2].address)
    gc.collect()
    spilling.release()
    in_use = len(spilling._mapped)
    del table, texts
    spilling.release()
    assert len(spilling._mapped) < in_use


def test_a_folder_that_cannot_take_the_corpus_is_named(tmp_path, monkeypatch):
    use_small_pieces(monkeypatch)
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path / "gone"))
    with pytest.raises(ppl.InputError, match=r"gone cannot take it.*TMPDIR"):
        ppl.Corpus.from_messages(busy_forum())

"""A corpus as numeric arrays and one JSON object, without pickle."""

import io
from collections.abc import Mapping
from dataclasses import replace
from typing import IO, Any

import numpy as np
import polars as pl

from ppl_models.corpus.arrays import owners
from ppl_models.corpus.contents import Contents
from ppl_models.corpus.encoding import Encoding
from ppl_models.corpus.history import COLUMNS, History
from ppl_models.corpus.options import Tokenizer
from ppl_models.errors import InputError
from ppl_models.reading import spilling
from ppl_models.reading.formats.frames import parquet_batches

_MASKS = ("known", "placeholder", "sentence_start")
_INDICES = ("author", "word", "responder", "word_author")


def to_arrays(contents: Contents) -> dict[str, Any]:
    spilling.tidy()
    parts = {name: getattr(contents, name) for name in (*_MASKS, *_INDICES)}
    table, encoder = contents.table, contents.encoder
    arrays: dict[str, Any] = {
        name: np.packbits(part) if name in _MASKS else _narrow(part)
        for name, part in parts.items()
        if part is not None
    }
    arrays["lengths"] = _narrow(contents.lengths)
    arrays["table"] = frame_as_bytes(table)
    history = encoder.history
    if history is not None and not history.table.equals(table.select(COLUMNS)):
        arrays["history"] = frame_as_bytes(history.table)
    arrays |= {f"drawn_{number}": array for number, array in enumerate(contents.drawn.values())}
    truth = {name: np.asarray(value) for name, value in (contents.truth or {}).items()}
    arrays |= {f"truth_{number}": array.ravel() for number, array in enumerate(truth.values())}
    arrays["meta"] = {
        "encoder": encoder.to_dict(),
        "counts": dict(contents.counts),
        "new_authors": list(contents.new_authors),
        "withheld": contents.withheld,
        "drawn": [list(key) for key in contents.drawn],
        "truth": None if contents.truth is None else [[name, list(a.shape)] for name, a in truth.items()],
    }
    return arrays


def from_arrays(arrays: Mapping[str, Any], tokenizer: Tokenizer | None) -> Contents:
    try:
        return _restore(arrays, tokenizer)
    except (KeyError, TypeError, pl.exceptions.PolarsError) as error:
        raise InputError(f"the saved corpus is damaged or incomplete ({error}); save it again.") from error


def _restore(arrays: Mapping[str, Any], tokenizer: Tokenizer | None) -> Contents:
    meta = arrays["meta"]
    table = frame_from_bytes(arrays["table"])
    history = History(frame_from_bytes(arrays["history"]) if "history" in arrays else table.select(COLUMNS))
    parts: dict[str, Any] = {
        name: _as_type(np.asarray(arrays[name]), np.int32) for name in _INDICES if name in arrays
    }
    for name in _MASKS:
        if name in arrays:
            size = len(parts["word"] if name == "sentence_start" else table)
            parts[name] = np.unpackbits(np.asarray(arrays[name], np.uint8), count=size).astype(bool)
    if meta["truth"] is not None:
        parts["truth"] = {
            name: np.asarray(arrays[f"truth_{number}"]).reshape(shape)
            for number, (name, shape) in enumerate(meta["truth"])
        }
    return Contents(
        encoder=replace(Encoding.from_dict(meta["encoder"], tokenizer), history=history),
        table=table,
        counts=meta["counts"],
        new_authors=tuple(meta["new_authors"]),
        withheld=meta.get("withheld"),
        message=owners(np.asarray(arrays["lengths"], int)),
        drawn={tuple(key): np.asarray(arrays[f"drawn_{number}"]) for number, key in enumerate(meta["drawn"])},
        **parts,
    )


def frame_as_bytes(table: pl.DataFrame) -> np.ndarray:
    if spilling.is_large(table):
        return spilling.written(lambda file: _write_in_pieces(table, file))
    parquet = io.BytesIO()
    table.write_parquet(parquet, statistics=False)
    return np.frombuffer(parquet.getvalue(), np.uint8)


def _write_in_pieces(table: pl.DataFrame, file: IO[bytes]) -> None:
    """Polars' own writer reads ahead through the whole table."""
    from pyarrow.parquet import ParquetWriter

    with ParquetWriter(
        file, table.clear().to_arrow().schema, compression="zstd", write_statistics=False
    ) as writer:
        for piece in spilling.frame_pieces(table):
            writer.write_table(piece.to_arrow())


def frame_from_bytes(array: np.ndarray) -> pl.DataFrame:
    parquet = np.asarray(array, np.uint8).tobytes()
    if len(parquet) <= spilling.PIECE_BYTES:
        return pl.read_parquet(parquet)
    return pl.concat(spilling.shelved(parquet_batches(pl.scan_parquet(parquet))))


def _narrow(indices: np.ndarray) -> np.ndarray:
    highest = max(int(indices[piece].max(initial=0)) for piece in spilling.pieces(len(indices)))
    return _as_type(indices, np.min_scalar_type(highest))


def _as_type(array: np.ndarray, dtype: Any) -> np.ndarray:
    return spilling.concatenated(
        array[piece].astype(dtype, copy=False) for piece in spilling.pieces(len(array))
    )
